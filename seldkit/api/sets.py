"""Open the features of data directories, either from a dump or by computing them from the audio when they are read."""

import os
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np
import torch

from seldkit.api.configs import require_config, require_type
from seldkit.common.python_terms import StrPath
from seldkit.compute.parallel import cores
from seldkit.config import Config
from seldkit.config.naming import dump_name
from seldkit.corpus.datadir import DataDir
from seldkit.corpus.dump import Dump
from seldkit.errors import UserError
from seldkit.features import build_extractor
from seldkit.features.dumping import write_dump
from seldkit.features.extractor import FRAMES_PER_READ
from seldkit.io.ark import ArkReader
from seldkit.protocols import default_year, protocol_of

DataDirs = StrPath | DataDir | Iterable[StrPath | DataDir]


def read_sets(argument: str, sets: DataDirs | None) -> list[DataDir]:
    """Return `sets` as a list of data directories, reading any that is a path. Messages call the value `argument`."""
    if sets is None:
        return []
    items = list(sets) if isinstance(sets, Iterable) and not isinstance(sets, str) else [sets]
    for item in items:
        require_type(argument, item, str | os.PathLike | DataDir, "a data directory or its path")
    return [item if isinstance(item, DataDir) else DataDir.read(Path(item)) for item in items]


def read_training_sets(data: DataDirs) -> list[DataDir]:
    """Return the data directories in the argument `data`. Stop if there is none."""
    sets = read_sets("data", data)
    if not sets:
        raise UserError("data: is empty; give at least one data directory")
    return sets


def read_validation_set(valid: StrPath | DataDir | None) -> DataDir | None:
    """Return the data directory in the argument `valid`, or None if there is none."""
    sets = read_sets("valid", valid)
    if len(sets) > 1:
        raise UserError(f"valid: expected one data directory, got {len(sets)}; join them with seldkit combine")
    return sets[0] if sets else None


def choose_protocol(config: Config, protocol: int | None) -> int:
    """Return the year whose label files and rules apply. The default is the one that the commands use."""
    require_config(config)
    if protocol is None:
        return default_year(stereo=config.features.array == "stereo")
    return protocol_of(protocol).year


def open_features(config: Config, data: DataDir, dumpdir: StrPath | None) -> Dump:
    """Return the features of a set. With `dumpdir`, use the dump there that run.sh would use, and make it if needed."""
    if dumpdir is None:
        return ComputedFeatures(data, data.folder, config.features)
    if (Path(dumpdir) / "feats.scp").exists():
        raise UserError(f"dumpdir: {dumpdir} is the dump of one set; give the folder of all dumps, such as 'dump'")
    dump = Dump.find(data, Path(dumpdir, dump_name(config.features)), config.features, claim=True)
    if not dump.step.is_current():
        threads = torch.get_num_threads()
        try:
            dump.update(partial(write_dump, dump, jobs=cores()), force=False)
        finally:
            torch.set_num_threads(threads)  # dumping sets it to 1, which would slow the caller's training
    return dump


class ComputedFeatures(Dump):
    """A stand-in for a dump that writes nothing to disk. It computes the features from the audio at every read."""

    @cached_property
    def reader(self) -> ArkReader:
        """An object that reads the features with the methods of an `ArkReader`."""
        return cast(ArkReader, _ComputingReader(self))

    def require(self) -> None:
        """Stop if the data directory is out of date. The features are not stored, so they cannot be out of date."""
        self.step.check_upstream()

    def statistics(self, columns: int) -> np.ndarray:
        """Return the statistics (2, columns + 1) that a dump would hold. This reads all of the audio once."""
        statistics = np.zeros((2, columns + 1))
        for name in self.data.audio:
            for start in range(0, self.reader.shape(name)[0], FRAMES_PER_READ):
                rows = self.reader.read(name, start, start + FRAMES_PER_READ).astype(np.float64)
                statistics[:, :-1] += [rows.sum(0), np.square(rows).sum(0)]
                statistics[0, -1] += len(rows)
            if not np.isfinite(statistics).all():
                audio = self.data.audio[name]
                raise UserError(f"{audio}: its features are not finite; samples should lie between -1 and 1")
        return statistics


class _ComputingReader:
    """A reader that computes the feature matrix (frame, plane * bins) of a named recording from its audio."""

    def __init__(self, features: Dump) -> None:
        self._open = features.open
        self._extractor = build_extractor(features.options)
        self._frames = {}
        for name in features.data.audio:
            with self._open(name) as audio:
                self._frames[name] = audio.label_frames * features.options.frames_per_label

    def shape(self, name: str) -> tuple[int, int]:
        """Return the number of rows and the number of columns of a recording's feature matrix."""
        return self._frames[name], self._extractor.planes * self._extractor.bins

    read = ArkReader.read

    def read_into(self, out: np.ndarray, name: str, start: int) -> None:
        """Fill `out` (frame, plane * bins) with the features of a recording from frame `start` on."""
        planes = torch.from_numpy(out).unflatten(1, (self._extractor.planes, -1))
        with self._open(name) as audio:
            for first in range(0, len(out), FRAMES_PER_READ):
                block = planes[first : first + FRAMES_PER_READ]
                block.copy_(self._extractor.extract(audio, start + first, len(block))[0].transpose(0, 1))
