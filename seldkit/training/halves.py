"""Training on the two halves of a batch at the same time, in two threads on a CPU.

SteerNet's layers are too small for torch to spread each of them well over several cores. It is faster to give each half
of the batch its own share of the cores. As in distributed training, batch norm then sees only the crops of its half.

The results do not depend on which thread is faster. Each half has its own random generator and its own batch norm
statistics, and the sum of two gradients is the same in either order.
"""

import copy
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar, cast

import torch

from seldkit.models.network import Network

Result = TypeVar("Result")


class SecondThread:
    """A thread that takes half of torch's cores from the calling thread, from the first `submit` until `close`."""

    def __init__(self) -> None:
        self._cores = torch.get_num_threads()
        self._pool: ThreadPoolExecutor | None = None

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Start `work(*arguments)` in the second thread, and return at once."""
        if self._pool is None:
            torch.set_num_threads(self._cores // 2)  # a new thread starts with this number too
            self._pool = ThreadPoolExecutor(1)
        return self._pool.submit(work, *arguments)

    def close(self) -> None:
        """Wait for all work to end, and give all cores back to the calling thread."""
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None
            torch.set_num_threads(self._cores)


class Replica:
    """A copy of a network for the second thread. It shares the parameters, and so adds to the same gradients.

    The network must draw all its random numbers from its attribute `generator`.
    """

    def __init__(self, network: Network) -> None:
        shared = {id(parameter): parameter for parameter in network.parameters()}
        self._copy = copy.deepcopy(network, memo=shared)
        self._generator = torch.Generator()
        cast(Any, self._copy).generator = self._generator
        self._modules = list(zip(self._copy.modules(), network.modules()))
        self._buffers = list(zip(self._copy.buffers(), network.buffers()))

    def refreshed(self) -> Network:
        """Return the copy, with the network's present modes and statistics, and with a new seed.

        The seed comes from torch's own generator, so a checkpoint needs to hold nothing of the copy.
        """
        for module, original in self._modules:
            module.training = original.training
        for buffer, original_buffer in self._buffers:
            buffer.copy_(original_buffer)
        self._generator.manual_seed(int(torch.randint(2**62, ())))
        return self._copy
