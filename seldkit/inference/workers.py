"""Workers that run several jobs in parallel on a CPU.

For one batch, each layer has too little work for torch to spread well over all cores. It is faster to run several
batches at once, each on some of the cores.

Threads suit jobs that spend their time inside torch. Only one thread can run Python code at a time, because of the
global interpreter lock (GIL). So jobs with many small steps run faster in processes.
"""

import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import torch

from seldkit.compute.parallel import map_in_forks, map_lazily

Job = TypeVar("Job")
Result = TypeVar("Result")
_MAX_WORKERS = 8  # more threads would only wait for the GIL


def count_workers(device: torch.device) -> int:
    """Return how many batches should run in parallel on this device."""
    return min(torch.get_num_threads(), _MAX_WORKERS) if device.type == "cpu" else 1


def map_in_threads(work: Callable[[Job], Result], jobs: Sequence[Job], workers: int) -> Generator[Result, None, None]:
    """Yield `work(job)` for each job, in order. The jobs run on threads that divide torch's cores among them."""
    workers = min(workers, len(jobs))
    if workers < 2:
        yield from map(work, jobs)
        return
    cores = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(cores // workers,))
    try:
        yield from map_lazily(pool, work, jobs, ahead=2 * workers)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def can_fork(device: torch.device) -> bool:
    """Return True if `map_in_processes` is safe to call from here, and has several cores to use."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return sys.platform == "linux" and is_main_thread and count_workers(device) > 1


def map_in_processes(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Generator[Result, None, None]:
    """Yield `work(job)` for each job, in order. The jobs run in forked processes, one on each core."""
    return map_in_forks(partial(_on_one_core, work), jobs, min(torch.get_num_threads(), len(jobs)))


@contextmanager
def one_thread() -> Iterator[None]:
    """Let torch use only one thread during the block."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _on_one_core(work: Callable[[Job], Result], job: Job) -> Result:
    # A forked process does not inherit the threads of torch, and would wait for them for ever if it used them.
    torch.set_num_threads(1)
    return work(job)
