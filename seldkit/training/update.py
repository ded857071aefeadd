"""One update of the weights from one batch: gradient accumulation, DDP, mixed precision and the optimizer.

DDP is torch's DistributedDataParallel, which averages the gradients of all ranks in distributed training.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, nullcontext
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from seldkit.compute.device import cpu_has_bfloat16
from seldkit.compute.products import has_fast_products
from seldkit.config.builtin import is_built_in
from seldkit.models.model import Model
from seldkit.models.network import Network
from seldkit.targets.output_format import Target
from seldkit.training.distributed import ProcessGroup
from seldkit.training.halves import Replica, SecondThread
from seldkit.training.muon import Muon
from seldkit.training.parts import Freezer, parameter_groups

_SHORTCUT_NETWORKS = ("steernet", "steernet_causal")
# With smaller batches, SteerNet's shortcuts gain no time, and batch norm would see too few crops.
_SHORTCUT_CROPS = 8
_SHORTCUT_FRAMES = 400


class Updater:
    """The optimizer of a model, with the forward and backward passes that feed it.

    Nothing here reads a value back from the device, so the CPU never has to wait for a GPU. With `train.fast_cpu`, a
    second thread takes half of each batch, and then updates the weights while the caller loads the next batch.
    """

    def __init__(self, model: Model, group: ProcessGroup) -> None:
        self.network = model.network
        self.options = model.config.train
        self.group = group
        decay = self.options.weight_decay
        parameters_by_factor = parameter_groups(self.network, self.options)
        self.rate_factors = list(parameters_by_factor)
        groups = [{"params": parameters} for parameters in parameters_by_factor.values()]
        self.optimizer: torch.optim.Optimizer
        if self.options.optimizer == "muon":
            self.optimizer = Muon(self.network, decay, groups)
        else:
            self.optimizer = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        if self.options.compile:
            self.network.compile(dynamic=False)
        self.bfloat16 = _trains_in_bfloat16(model)
        self._loss: nn.Module = _Loss(model, self.bfloat16)
        if group.size > 1:
            # The search for unused parameters is slow, and only a plug-in or a frozen part may have any.
            may_have_unused = bool(self.options.frozen_until) or not is_built_in("model", model.config.model.name)
            self._loss = DistributedDataParallel(self._loss, find_unused_parameters=may_have_unused)
        # Freeze only after DDP is set up. DDP never exchanges the gradients of parameters that are frozen at its setup.
        self.freezer = Freezer(self.network, self.options)
        self.freezer.apply(budget_used=0)
        self.loss_term_sums: dict[str, Tensor] = {}
        """This rank's share of each named term of the loss, summed over the steps since the dict was last cleared."""
        self.in_halves = _trains_in_halves(model, group)
        self._second_thread = SecondThread()
        self._update: Future[None] | None = None

    @property
    def uses_fast_products(self) -> bool:
        """True if this training should run inside `fast_products`. In bfloat16, that would only slow the optimizer."""
        is_eager_float32 = not self.bfloat16 and not self.options.compile
        return self.network.mean.is_cpu and self.options.fast_cpu and is_eager_float32 and has_fast_products()

    def step(
        self, features: Tensor, target: Target, learning_rate: float, on_update: Callable[[], None] | None = None
    ) -> Tensor:
        """Update the weights from this rank's features (crop, plane, frame, bins) and their target.

        The result is a scalar on the device. Its sum over all ranks is the mean loss of the global batch.

        `on_update` is called once the weights are updated. If it is given, both may happen after this method returns.
        The next step may then follow at once, but call `close` before any other use of the weights.
        """
        self._wait_for_update()
        for parameter_group, factor in zip(self.optimizer.param_groups, self.rate_factors):
            parameter_group["lr"] = learning_rate * factor
        self.optimizer.zero_grad()
        if not self.in_halves:
            loss = self.accumulate_gradients(features, target)
            self._apply_gradients(on_update)
            return loss
        with nullcontext() if on_update else closing(self):
            loss = self._accumulate_halves(features, target)
            self._update = self._second_thread.submit(self._apply_gradients, on_update)
        return loss

    def close(self) -> None:
        """Wait until the weights are updated, and end the second thread. A later step starts that thread again."""
        self._second_thread.close()
        self._wait_for_update()

    def _apply_gradients(self, on_update: Callable[[], None] | None) -> None:
        if self.options.clip_norm:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.options.clip_norm, foreach=True)
        self.optimizer.step()
        if on_update:
            on_update()

    @cached_property
    def _replica(self) -> Replica:
        return Replica(self.network)

    def _wait_for_update(self) -> None:
        update, self._update = self._update, None
        if update is not None:
            update.result()

    def _accumulate_halves(self, features: Tensor, target: Target) -> Tensor:
        """Do the same as `accumulate_gradients` with two micro-batches, but run both at the same time."""

        def accumulate(network: Network, inputs: Tensor, *labels: Tensor) -> Tensor:
            loss = network.loss(inputs, Target(*labels), self.bfloat16) * (len(inputs) / self.options.batch_size)
            loss.backward()
            return loss.detach()

        first_half, second_half = _split(features, target, 2)
        second_loss = self._second_thread.submit(accumulate, self._replica.refreshed(), *second_half)
        return accumulate(self.network, *first_half) + second_loss.result()

    def accumulate_gradients(self, features: Tensor, target: Target) -> Tensor:
        """Add up the gradients of micro-batches of at most `train.piece_size` crops, and return the loss.

        The shapes of the arguments and the result are those of `step`.
        """
        count = math.ceil(len(features) / (self.options.piece_size or len(features)))
        total = features.new_zeros(())
        for number, (inputs, *labels) in enumerate(_split(features, target, count), 1):
            share = len(inputs) / self.options.batch_size
            with self._gradient_sync(enabled=number == count):
                loss = self._loss(inputs, *labels) * share
                (loss * self.group.size).backward()  # DDP averages over the ranks, and we need their sum
            total += loss.detach()
            for name, term in self.network.loss_terms.items():
                self.loss_term_sums[name] = self.loss_term_sums.get(name, 0) + term * share
        return total

    def _gradient_sync(self, enabled: bool) -> AbstractContextManager[Any]:
        """Return a context in which DDP exchanges gradients only if `enabled`. Once for each step is enough."""
        if isinstance(self._loss, DistributedDataParallel) and not enabled:
            return self._loss.no_sync()
        return nullcontext()


def _split(features: Tensor, target: Target, count: int) -> Iterator[tuple[Tensor, ...]]:
    """Split a batch into `count` micro-batches. Each holds its features, followed by the tensors of its target."""
    return zip(*(tensor.tensor_split(count) for tensor in (features, *target)))


class _Loss(nn.Module):
    """The network and its loss as one module, because DDP sees only what passes through `forward`."""

    def __init__(self, model: Model, bfloat16: bool) -> None:
        super().__init__()
        self.model = model
        self.network = model.network  # this registers the parameters
        self.mixed_precision = bfloat16

    def forward(self, features: Tensor, *labels: Tensor) -> Tensor:
        """Return the scalar mean loss of features (crop, plane, frame, bins), given the tensors of their `Target`."""
        return self.model.loss(features, Target(*labels), self.mixed_precision)


def _trains_in_bfloat16(model: Model) -> bool:
    """Return True if the forward pass of training runs in mixed precision, on the model's present device."""
    if model.network.mean.is_cuda:
        return model.config.train.bfloat16 and has_bfloat16(model.device)
    return takes_steernet_shortcuts(model) and cpu_has_bfloat16()


def _trains_in_halves(model: Model, group: ProcessGroup) -> bool:
    """Return True if the two halves of each batch run at the same time. `halves.py` explains why."""
    options = model.config.train
    is_split_already = group.size > 1 or 0 < options.piece_size < options.batch_size
    has_second_core = torch.get_num_threads() > 1
    return takes_steernet_shortcuts(model) and has_second_core and not is_split_already and not options.compile


def takes_steernet_shortcuts(model: Model) -> bool:
    """Return True if SteerNet's shortcuts of `train.fast_cpu` apply to the model, on its present device."""
    config = model.config
    crops = config.train.batch_size
    is_large = crops >= _SHORTCUT_CROPS and crops * config.train.crop_frames >= _SHORTCUT_FRAMES
    is_steernet = config.model.name in _SHORTCUT_NETWORKS and config.loss.name == "standard"
    return model.device.type == "cpu" and config.train.fast_cpu and is_steernet and is_large


def has_bfloat16(device: torch.device) -> bool:
    """Return False for a GPU below compute capability 8, where bfloat16 is emulated and cuDNN cannot use it."""
    return device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)
