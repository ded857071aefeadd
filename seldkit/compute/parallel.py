"""Running jobs in parallel, in worker processes or on a cluster. The jobs share a progress bar, and stop together."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import (
    FIRST_EXCEPTION,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from seldkit.common.progress import progress
from seldkit.compute.cluster import Cluster
from seldkit.errors import UserError

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_READERS = 4  # more would make a hard disk jump between files
_done: Any = None  # in a worker process, this is the shared counter behind the progress bar
_inherited_work: Any = None  # in a worker process of `map_in_forks`, this is the function to run
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def run_jobs(work: Callable[[Job], Result], jobs: Sequence[Job], workers: int, **bar_options: Any) -> list[Result]:
    """Return `work(job)` for each job, in order, computed by at most `workers` processes.

    `work` may call `advance` to move the progress bar, and `bar_options` go to tqdm. The first failure ends all
    workers.
    """
    cluster = _cluster.get()
    if jobs and cluster:
        return cluster.map(work, jobs, workers, bar_options.get("desc", ""))
    done = multiprocessing.Value("d", 0)
    with _worker_pool(min(workers, len(jobs)), "lower --nj", done=done) as pool:
        with _interrupts_blocked():
            futures = [pool.submit(work, job) for job in jobs]
        with progress(**bar_options) as bar:
            pending = set(futures)
            while pending:
                finished, pending = wait(pending, 0.2, FIRST_EXCEPTION)
                for future in finished:
                    future.result()  # this raises the job's exception, if it has one
                # Read the counter without its lock, because a killed worker may never release the lock.
                bar.update(int(done.get_obj().value) - bar.n)
    return [future.result() for future in futures]


def map_in_forks(work: Callable[[Job], Result], jobs: Sequence[Job], workers: int) -> Generator[Result, None, None]:
    """Yield `work(job)` for each job, in order, computed by `workers` forked copies of this process.

    The copies inherit `work` with everything that it refers to, such as a model. Only jobs and results are pickled.
    """
    with _worker_pool(workers, "use fewer cores, as with OMP_NUM_THREADS=2", work=work) as pool:
        yield from map_lazily(pool, _run_inherited_work, jobs, ahead=4 * workers)


def map_over_reads(read: Callable[[Job], Result], files: Sequence[Job]) -> Iterator[Result]:
    """Yield `read(file)` for each file, in order. Threads read several files at once, which makes hashing faster."""
    threads = min(cores(), _MOST_READERS, len(files))
    if threads < 2:
        yield from map(read, files)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from map_lazily(pool, read, files, ahead=2 * threads)


def map_lazily(pool: Executor, work: Callable[[Job], Result], jobs: Sequence[Job], ahead: int) -> Iterator[Result]:
    """Yield `work(job)` for each job, in order. Only `ahead` jobs start in advance, so results do not fill memory."""
    submitted: deque[Future[Result]] = deque()
    for job in jobs:
        with _interrupts_blocked():
            submitted.append(pool.submit(work, job))
        if len(submitted) > ahead:
            yield submitted.popleft().result()
    while submitted:
        yield submitted.popleft().result()


def advance(units: float = 1) -> None:
    """Move the progress bar of `run_jobs` from inside a job. Outside a worker process, this does nothing."""
    if _done is not None:
        with _done.get_lock():
            _done.value += units


@contextmanager
def jobs_on(launcher: str | None, log: Path, gpus: int = 0) -> Iterator[None]:
    """Inside this `with` block, `run_jobs` submits its jobs through `launcher`, a command such as run-slurm.

    If `launcher` is None, the jobs run on this machine.
    """
    token = _cluster.set(Cluster(launcher, log, gpus) if launcher else None)
    try:
        yield
    finally:
        _cluster.reset(token)


def split_by_size(sizes: Mapping[str, float], jobs: int) -> list[list[str]]:
    """Split the names into at most `jobs` sorted lists of about equal total size.

    Starting with the largest, each name goes to the list with the smallest total so far.
    """
    shares: list[list[str]] = [[] for _ in range(min(jobs, len(sizes)))]
    totals = [0.0] * len(shares)
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        smallest = totals.index(min(totals))
        shares[smallest].append(name)
        totals[smallest] += sizes[name]
    return [sorted(share) for share in shares]


def cores() -> int:
    """Return the number of CPU cores that are available to this process."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _worker_pool(workers: int, memory_advice: str, done: Any = None, work: Any = None) -> Iterator[Executor]:
    """Yield a pool of processes, and kill them if the block fails. See `_start_worker` for `done` and `work`."""
    earlier_children = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork" if work else None)
    with ProcessPoolExecutor(max(workers, 1), context, _start_worker, (done, work)) as pool:
        try:
            yield pool
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - earlier_children:
                worker.kill()
            if isinstance(error, BrokenExecutor):
                raise UserError(f"a worker process was killed; if memory ran out, {memory_advice}") from None
            raise


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Block Ctrl-C while workers are started. It stays blocked in them, so that only the parent reports it."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _start_worker(done: Any, work: Any) -> None:
    """Prepare a new worker process, which ignores Ctrl-C, and exits when its parent does.

    `done` is the shared counter of `run_jobs`, and `work` is the function of `map_in_forks`.
    """
    global _done, _inherited_work
    _done = done
    _inherited_work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run_inherited_work(job: Any) -> Any:
    return _inherited_work(job)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)
