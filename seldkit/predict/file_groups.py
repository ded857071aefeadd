"""Sharing many audio files among workers, in groups whose windows fill about one batch.

The length of a file is estimated from its size, because opening thousands of files in advance would take long. A wrong
estimate changes only the speed.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import torch

from seldkit.inference.workers import can_fork, count_workers, map_in_processes, map_in_threads

Result = TypeVar("Result")
_BYTES_PER_SECOND = 4 * 2 * 24_000  # DCASE's audio has four channels of 16 bits at 24 kHz
_MOST_OPEN_FILES = 200  # some systems allow a process only 256
# Files are sorted by length only within stretches of this much audio, because results wait for those of earlier files.
_SORTED_SECONDS = 3600
_MOST_SECONDS_PER_THREAD = 130  # Ctrl-C cannot stop a thread, and has to wait until its group is done
_FEWEST_GROUPS_PER_PROCESS = 4  # with fewer, starting the processes takes longer than they save


def map_over_files(
    work: Callable[[list[Path]], list[Result]],
    files: Sequence[Path],
    group_seconds: float,
    readers_per_file: int,
    device: torch.device,
    may_fork: bool,
) -> Generator[Result, None, None]:
    """Yield the result for each file, in order.

    Args:
        work: A function that takes a group of files, and returns a result for each.
        files: The audio files.
        group_seconds: The most audio in a group. A longer file is a group of its own.
        readers_per_file: How many times `work` holds each file open.
        device: The device on which `work` computes.
        may_fork: Whether `work` may run in forked processes.
    """
    seconds = [_estimated_seconds(file) for file in files]
    threads = count_workers(device)
    groups = _group(seconds, group_seconds, max(_MOST_OPEN_FILES // (threads * readers_per_file), 1))
    jobs = [[files[index] for index in group] for group in groups]

    # A group runs on one worker. So the groups run in parallel only if none is a large part of all the work. Otherwise
    # they run one by one, and each uses all cores.
    longest = max((sum(seconds[index] for index in group) for group in groups), default=0)
    cores = torch.get_num_threads()
    if may_fork and can_fork(device) and sum(seconds) > _FEWEST_GROUPS_PER_PROCESS * cores * longest:
        results = map_in_processes(work, jobs)
    elif sum(seconds) >= threads * longest and longest <= max(group_seconds, _MOST_SECONDS_PER_THREAD):
        results = map_in_threads(work, jobs, threads)
    else:
        results = map_in_threads(work, jobs, workers=1)

    ready: dict[int, Result] = {}
    next_index = 0
    with closing(results):
        for group, group_results in zip(groups, results, strict=True):
            ready.update(zip(group, group_results))
            while next_index in ready:
                yield ready.pop(next_index)
                next_index += 1


def _group(seconds: Sequence[float], group_seconds: float, most_files: int) -> list[list[int]]:
    """Return the indices of the files in each group. Files of one length come together, so they can share a batch."""
    groups: list[list[int]] = []
    for stretch in _pack(range(len(seconds)), seconds, _SORTED_SECONDS, len(seconds)):
        by_length = sorted(stretch, key=lambda index: seconds[index])
        groups += sorted(_pack(by_length, seconds, group_seconds, most_files), key=min)
    return groups


def _pack(indices: Sequence[int], seconds: Sequence[float], most_seconds: float, most_files: int) -> list[list[int]]:
    """Cut a list of files' indices into parts that stay within both limits, or else hold one file."""
    parts: list[list[int]] = []
    total = 0.0
    for index in indices:
        total += seconds[index]
        if not parts or total > most_seconds or len(parts[-1]) == most_files:
            parts.append([])
            total = seconds[index]
        parts[-1].append(index)
    return parts


def _estimated_seconds(file: Path) -> float:
    try:
        return file.stat().st_size / _BYTES_PER_SECOND
    except OSError:  # the error is reported when the file is opened
        return 0.0
