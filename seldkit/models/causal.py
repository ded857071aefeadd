"""Causal networks, and the layers with which they remember the past.

The output of a causal network for one step depends only on that step and the earlier ones. So it can run on a stream
block by block, if each layer that looks back keeps its state from one block to the next. Every state here is one tensor
of a fixed shape. At the start of a recording, a state is None, which means the same as zeros.
"""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from seldkit.models.network import Network


class CausalNetwork(Network):
    """A causal network looks back only through subclasses of `Remembering`, and looks ahead by a fixed time.

    Its layers see frame t + `lookahead` before they answer for frame t. A subclass passes its outputs through
    `aligned`, so that `forward` has the same meaning as in any other network.
    """

    lookahead = 0
    """The number of later label frames that the output for a frame depends on."""
    keeps_state = False

    def stateful(self) -> Self:
        """Return a copy for one stream. Each call of the copy continues where the call before it ended.

        The outputs of the copy come `lookahead` label frames late. So its first `lookahead` outputs mean nothing.
        """
        network = copy.deepcopy(self)
        for module in network.modules():
            if isinstance(module, CausalNetwork | Remembering):
                module.keeps_state = True
        return network

    def aligned(self, late: Tensor) -> Tensor:
        """Move outputs (batch, label frame, ...) earlier by `lookahead`. The last output is repeated to fill the end.

        A copy from `stateful` leaves its outputs as they are, because its later frames have not arrived yet.
        """
        if self.keeps_state:
            return late
        frames = late.shape[1]
        return late[:, (torch.arange(frames, device=late.device) + self.lookahead).clamp_max(frames - 1)]


class Remembering(nn.Module):
    """This is the base class of layers that look back. Unless `keeps_state` is set, each call is a new recording."""

    keeps_state = False
    state: Tensor | None = None

    def remember(self, state: Tensor) -> None:
        """Store the state for the next call, if this layer belongs to a stream."""
        if self.keeps_state:
            vars(self)["state"] = state  # this skips the checks of nn.Module, which would be slow on a stream


class WithEarlierFrames(Remembering):
    """This layer puts the last `count` frames of the past before its input. Time is the axis `axis`."""

    def __init__(self, count: int, axis: int = 1) -> None:
        super().__init__()
        self.count = count
        self.axis = axis

    def forward(self, frames: Tensor) -> Tensor:
        """Return the input, made `count` frames longer at its start."""
        if self.state is None:
            later_axes = frames.ndim - self.axis - 1
            extended = nn.functional.pad(frames, [0, 0] * later_axes + [self.count, 0])
        else:
            extended = torch.cat([self.state, frames], self.axis)
        self.remember(extended.narrow(self.axis, frames.shape[self.axis], self.count))
        return extended


class Delay(WithEarlierFrames):
    """This layer delays its input by `count` frames."""

    def forward(self, frames: Tensor) -> Tensor:
        """Return a tensor of the same shape, in which frame t is frame t - `count` of the input."""
        return super().forward(frames).narrow(self.axis, 0, frames.shape[self.axis])


class DecayingSum(Remembering):
    """This layer sums the past with weights that fall exponentially. It is a low-pass filter of first order."""

    def forward(self, values: Tensor, rates: Tensor) -> Tensor:
        """Map values (batch, frame, ...) to sums (batch, rate, frame, ...), one for each decay rate per frame (rate,).

        In the sum at frame t, the value of an earlier frame s has the weight exp(-rate * (t - s)).
        """
        rows = values.flatten(2)[:, None]
        rates = rates[:, None, None]
        time = torch.arange(values.shape[1], device=values.device)[:, None]
        weights = (-rates * (time - time.T).abs()).exp().tril()  # (rate, frame, earlier frame)
        sums = (weights.flatten(0, 1) @ rows[:, 0]).unflatten(1, (len(rates), -1))
        if self.state is not None:
            sums = sums.addcmul(self.state, (-rates * (time + 1)).exp())
        self.remember(sums[:, :, -1:])
        return sums.unflatten(3, values.shape[2:])


class ForwardLstm(Remembering):
    """This LSTM runs forwards in time. Its state holds the hidden state and the cell state."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(size, size)

    def forward(self, steps: Tensor) -> Tensor:
        """Map (step, sequence, size) to outputs of the same shape."""
        outputs, state = self.lstm(steps, None if self.state is None else self.state.split(1))
        self.remember(torch.cat(state))
        return outputs
