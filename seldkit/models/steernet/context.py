"""SteerNet's context layers, which pass information over time and between sectors.

Every layer here is residual, and maps states (batch, frame, sector, hidden) to states of the same shape. All sectors
share the same weights, and a layer knows only how far apart two sectors are. This keeps the network equivariant.

In mixed precision, the states are in bfloat16. A gain is converted to their type, or else they would become float32.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.models.steernet.sectors import SECTORS, ring_steps

_KEY_SIZE = 32
# For speed, the LSTM takes one step per 200 ms, and attention has one key per 500 ms.
_FRAMES_PER_LSTM_STEP = 2
_FRAMES_PER_KEY = 5


def context_layers(hidden: int, blocks: int) -> nn.Sequential:
    """Return an exchange between sectors, followed by the given number of blocks.

    Each block has an LSTM, attention, and another exchange. The layers keep the shape (batch, frame, sector, hidden).
    """
    layers: list[nn.Module] = [SectorExchange(hidden)]
    for _ in range(blocks):
        layers += [SectorLstm(hidden), RingAttention(hidden), SectorExchange(hidden)]
    return nn.Sequential(*layers)


class SectorExchange(nn.Module):
    """This feed-forward layer sees a sector's own state, those of its two neighbours, and the mean of all sectors."""

    neighbours: Tensor
    """A matrix (sector, sector) that takes the mean of each sector's two neighbours."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden)
        self.own = nn.Linear(hidden, hidden)
        self.overall = nn.Linear(hidden, hidden, bias=False)
        self.neighbour_gain = nn.Parameter(torch.zeros(hidden))
        self.out = nn.Linear(hidden, hidden)
        self.register_buffer("neighbours", (ring_steps() == 1) / 2, persistent=False)

    def forward(self, states: Tensor) -> Tensor:
        """Return new states (batch, frame, sector, hidden) for states of that shape."""
        normed = self.norm(states)
        own = self.own(normed)
        mixed = own.addcmul(self.neighbours @ own, self.neighbour_gain.to(own.dtype))
        mixed.add_(self.overall(normed.mean(2, keepdim=True)))
        return states + self.out(mixed.relu_())


class SectorLstm(nn.Module):
    """This bidirectional LSTM runs over time, in each sector separately."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(hidden, hidden // 2, bidirectional=True)

    def forward(self, states: Tensor) -> Tensor:
        """Return new states (batch, frame, sector, hidden) for states of that shape."""
        frames = states.shape[1]
        steps = _average_frames(states, _FRAMES_PER_LSTM_STEP).transpose(0, 1)  # (step, batch, sector, hidden)
        outputs, _ = self.lstm(steps.flatten(1, 2))  # each sector is one more sequence in the batch
        outputs = outputs.view(steps.shape).transpose(0, 1)
        return states + outputs.repeat_interleave(_FRAMES_PER_LSTM_STEP, 1)[:, :frames]


class RingAttention(nn.Module):
    """This self-attention has one head, and spans all frames and all sectors of a window.

    Learned biases make it prefer near frames and near sectors. A source that moves into another sector can thus keep
    its history.
    """

    steps: Tensor
    """The number of steps around the ring between each pair of sectors, as one-hot vectors (sector, sector, 4)."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden)
        self.query = nn.Linear(hidden, _KEY_SIZE)
        self.memory = nn.Linear(hidden, _KEY_SIZE + hidden)  # a key, followed by a value
        # At the start, a score falls by 1 for each step around the ring, and by 0.2 for each 500 ms.
        self.ring_bias = nn.Parameter(-torch.arange(SECTORS // 2 + 1.0))
        self.time_bias = nn.Parameter(torch.tensor(-0.2))
        self.gain = nn.Parameter(torch.full((hidden,), 0.5))
        self.register_buffer("steps", F.one_hot(ring_steps()).float(), persistent=False)

    def forward(self, states: Tensor) -> Tensor:
        """Return new states (batch, frame, sector, hidden) for states of that shape."""
        normed = self.norm(states)
        memory = self.memory(_average_frames(normed, _FRAMES_PER_KEY))
        bias = self._bias(states.shape[1], memory.shape[1])

        # Frames and sectors are flattened into one sequence.
        queries = self.query(normed).flatten(1, 2)
        memory = memory.flatten(1, 2)
        keys = memory[..., :_KEY_SIZE]
        values = memory[..., _KEY_SIZE:]
        scores = (queries @ (keys * _KEY_SIZE**-0.5).mT).add_(bias.to(queries.dtype))
        attended = scores.softmax(-1) @ values
        return states.addcmul(attended.view_as(states), self.gain.to(states.dtype))

    def _bias(self, frames: int, key_frames: int) -> Tensor:
        """Return the bias of the attention scores (frame * sector, key frame * sector).

        The bias depends on how far a key is from a query, both in time and around the ring of sectors.
        """
        # Both times are the centres of their frames, counted in key frames.
        query_time = (torch.arange(frames, device=self.steps.device) + 0.5) / _FRAMES_PER_KEY
        key_time = torch.arange(key_frames, device=self.steps.device) + 0.5
        by_time = self.time_bias * (query_time[:, None] - key_time).abs()
        by_sector = self.steps @ self.ring_bias
        bias = by_time[:, None, :, None] + by_sector[:, None]  # (frame, sector, key frame, sector)
        return bias.flatten(2).flatten(0, 1)


def _average_frames(states: Tensor, group_size: int) -> Tensor:
    """Average states (batch, frame, sector, hidden) to (batch, group, sector, hidden), over groups of frames.

    If the last group is too short, it is padded with copies of the last frame.
    """
    groups = (states.shape[1] + group_size - 1) // group_size
    missing = groups * group_size - states.shape[1]
    if torch.compiler.is_compiling() or missing:  # an exported graph must work for any number of frames
        states = torch.cat([states, states[:, -1:].expand(-1, missing, -1, -1)], 1)
    return states.unflatten(1, (groups, group_size)).mean(2)
