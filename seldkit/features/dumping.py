"""Stage 3: compute the features of a data directory, and write them and their statistics as Kaldi archives.

A recording becomes a matrix with one row per frame and planes * bins columns. A long one is stored in several pieces.
All the files for one data directory together are called a dump.
"""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import torch

from seldkit.compute.device import choose_device
from seldkit.compute.parallel import advance, run_jobs, split_by_size
from seldkit.corpus.dump import DESCRIPTION, Dump
from seldkit.errors import UserError
from seldkit.features import build_extractor
from seldkit.features.extractor import FRAMES_PER_READ, Extractor
from seldkit.io.ark import PIECE_ROWS, write_matrix, write_statistics
from seldkit.io.tables import write_table


class _DumpedRecording(NamedTuple):
    """A job reports this for each recording that it has written."""

    scp_entries: dict[str, str]
    """The location of each piece, as "file:offset", by its key in feats.scp."""
    frames: int
    sums: np.ndarray
    """The sums of each column's values and of their squares (2, planes * bins)."""


def write_dump(dump: Dump, scratch: Path, jobs: int) -> None:
    """Write the files of a dump into `scratch`, which the caller then moves to `dump.folder`.

    The recordings are shared among `jobs` processes. The values do not depend on that number.
    """
    torch.set_num_threads(1)
    build_extractor(dump.options)  # so that a faulty plug-in is reported once, and not by every job
    seconds = {}
    for name in dump.data.audio:
        with dump.open(name) as audio:
            seconds[name] = audio.seconds
    total_seconds = sum(seconds.values())

    numbered_jobs = list(enumerate(split_by_size(seconds, jobs), start=1))
    work = partial(_write_ark, dump, scratch)
    recordings: dict[str, _DumpedRecording] = {}
    for result in run_jobs(work, numbered_jobs, jobs, total=int(total_seconds), desc=str(dump.folder), unit="s"):
        recordings.update(result)

    # Sorting fixes the order in which the statistics are added up, whatever the number of jobs.
    _write_tables(scratch, dict(sorted(recordings.items())))
    (scratch / DESCRIPTION).write_text(dump.description(), encoding="utf-8")
    print(f"{dump.folder}: dumped {len(recordings)} recordings, {total_seconds / 3600:.2f} h")


def _write_tables(folder: Path, recordings: dict[str, _DumpedRecording]) -> None:
    """Write the index of the archives, the length and the digest of each recording, and the statistics of all."""
    scp_entries: dict[str, str] = {}
    frames = {}
    digests = {}
    for name, recording in recordings.items():
        scp_entries.update(recording.scp_entries)
        frames[name] = recording.frames
        digests[name] = hashlib.sha256(recording.sums.tobytes()).hexdigest()[:16]
    write_table(folder / "feats.scp", scp_entries)
    write_table(folder / "utt2num_frames", frames)
    write_table(folder / "utt2digest", digests)  # `records.migration` finds the dump of an old model by these
    sums = np.sum([recording.sums for recording in recordings.values()], axis=0)
    write_statistics(folder / "cmvn.ark", sums, sum(frames.values()))


def _write_ark(dump: Dump, scratch: Path, job: tuple[int, list[str]]) -> dict[str, _DumpedRecording]:
    """Write the archive of one job, which is given as its number and the names of its recordings."""
    torch.set_num_threads(1)
    choose_device(0)  # for its settings of the memory allocator
    number, names = job
    extractor = build_extractor(dump.options)
    final_path = dump.folder.absolute() / f"feats.{number}.ark"
    with (scratch / final_path.name).open("wb") as ark:
        return {name: _write_recording(ark, final_path, name, dump, extractor) for name in names}


@torch.inference_mode()
def _write_recording(ark: BinaryIO, final_path: Path, name: str, dump: Dump, extractor: Extractor) -> _DumpedRecording:
    """Append one recording's features to `ark`. The entries for feats.scp name the archive by its `final_path`."""
    columns = extractor.planes * extractor.bins
    scp_entries = {}
    sums = np.zeros((2, columns))
    with dump.open(name) as audio:
        frames = audio.label_frames * extractor.options.frames_per_label
        for number, piece in enumerate(_split(range(frames), PIECE_ROWS)):
            matrix = np.empty((len(piece), columns), np.float32)
            for block in _split(piece, FRAMES_PER_READ):
                features = extractor.extract(audio, block.start, len(block))[0]
                # The rows share their memory with the matrix, so the features are copied only once.
                rows = torch.from_numpy(matrix[block.start - piece.start : block.stop - piece.start])
                rows.view(len(block), extractor.planes, -1).copy_(features.transpose(0, 1))
                sums += torch.stack([rows.sum(0), rows.square().sum(0)]).numpy()
                advance(len(block) / frames * audio.seconds)
            key, offset = write_matrix(ark, name, matrix, number)
            scp_entries[key] = f"{final_path}:{offset}"
    if not np.isfinite(sums).all():
        raise UserError(f"{audio.path}: its features are not finite; samples should lie between -1 and 1")
    return _DumpedRecording(scp_entries, frames, sums)


def _split(whole: range, size: int) -> Iterator[range]:
    """Cut a range into consecutive ranges of `size` items. The last one may be shorter."""
    return (whole[start : start + size] for start in range(0, len(whole), size))
