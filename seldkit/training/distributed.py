"""The process group of distributed training, and the collective operations that the trainer needs.

A rank is one process of the group. A collective operation is one in which all ranks take part. A single process is a
group of size 1. It needs no torch.distributed, and its collective operations do nothing.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

# The optimizer imports this module, whose default arguments would then hold on to the process group. The group's
# threads would live until Python exits, and can abort the process then. So it is imported before any group exists.
import torch.distributed.nn
from torch import Tensor

Item = TypeVar("Item")
RENDEZVOUS = "SELDKIT_RENDEZVOUS"
"""The environment variable with a file:// address, at which the processes meet instead of at torchrun's port."""


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that train one model. Every rank must call the same collective operations in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """True on rank 0, the main process. Only that process writes files and prints."""
        return self.rank == 0

    def local_slice(self, count: int) -> slice:
        """Return this rank's part of a sequence of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value across all ranks. The values stay on CPUs, so nothing waits for a GPU."""
        if self.size == 1:
            return list(values)
        maxima = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(maxima, dist.ReduceOp.MAX)
        return maxima.tolist()

    def on_any_rank(self, condition: bool) -> bool:
        """Return True on all ranks if the condition is true on at least one."""
        return any(self.all_reduce_max(condition))

    def gather(self, item: Item) -> list[Item]:
        """Return the items of all ranks, in the order of the ranks. Every rank gets the whole list."""
        items: list[Any] = [item] * self.size
        if self.size > 1:
            dist.all_gather_object(items, item)
        return items

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite the tensors, of any shape, with their values on rank 0."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, 0)

    def barrier(self) -> None:
        """Wait until all ranks have come here."""
        self.all_reduce_max(0)


SINGLE_PROCESS = ProcessGroup()
"""The group of a single process."""


@contextmanager
def join_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    """Join the process group that torchrun has started, for the duration of the block.

    Only the first rank that fails reports its error. The others exit silently, because their only error is the lost
    connection to that rank.
    """
    group = ProcessGroup(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    store, _, _ = next(dist.rendezvous(os.environ.get(RENDEZVOUS, "env://"), group.rank, group.size))
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=dist.PrefixStore("group", store), rank=group.rank, world_size=group.size)
    try:
        yield group
    except (Exception, KeyboardInterrupt) as error:
        with suppress(RuntimeError):  # the process that hosts the store may have ended
            failures = store.add("failures", 1)
            if failures > 1:
                status = 130 if isinstance(error, KeyboardInterrupt) else getattr(error, "status", 1)
                raise SystemExit(status) from None
        raise
    dist.destroy_process_group()
