"""Decoding a set in parallel jobs, such as a Slurm array. Each job takes one part (shard) of the set."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from seldkit.common.files import scratch_folder
from seldkit.compute.parallel import run_jobs, split_by_size
from seldkit.corpus.dump import Dump
from seldkit.inference.outputs import OutputOf

Runner = Callable[[list[str]], OutputOf]
"""A function that takes the names of a shard's recordings, and returns a function from a name to its raw output."""
_SECTIONS = 32


def sections_of(dump: Dump) -> dict[str, list[str]]:
    """Cut the list of a set's recordings into sections, each under its first name. A long recording stands alone.

    Only the recordings of one section share batches, and a shard holds whole sections. The rounding errors of an output
    depend on its batch, so they would otherwise change with the number of jobs.
    """
    most_frames = sum(map(dump.label_frames, dump.data.audio)) / _SECTIONS
    sections: dict[str, list[str]] = {}
    frames = math.inf
    for name in dump.data.audio:
        frames += dump.label_frames(name)
        if frames > most_frames:
            section = sections[name] = []
            frames = dump.label_frames(name)
        section.append(name)
    return sections


@contextmanager
def decoded_in_shards(runner: Runner, dump: Dump, jobs: int, folder: Path) -> Iterator[OutputOf]:
    """Decode the set in `jobs` jobs, and yield a function from a recording's name to its raw output.

    An output has the shape (label frame, class, track, 3 or 4). Until the block ends, the outputs are kept under
    `folder`, which all machines must be able to reach.
    """
    sections = sections_of(dump)
    sizes = {first: sum(map(dump.label_frames, names)) for first, names in sections.items()}
    shares = [[name for first in share for name in sections[first]] for share in split_by_size(sizes, jobs)]
    with scratch_folder(folder / f"outputs.{dump.data.name}.partial") as scratch:
        files = {name: Path(scratch, f"{number}.npy") for number, name in enumerate(dump.data.audio)}
        shards = [{name: files[name] for name in share} for share in shares]
        run_jobs(partial(_decode_shard, runner), shards, jobs, desc=f"decoding {dump.data.name}")
        yield lambda name: np.load(files[name])


def _decode_shard(runner: Runner, files: dict[str, Path]) -> None:
    """Save the raw output of each recording to its file. This is the work of one job."""
    output_of = runner(list(files))
    for name, path in files.items():
        np.save(path, output_of(name))
