"""The causal forms of those layers of SteerNet that use the whole window. The shapes have the same names as there."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.features.logmel_iv import IntensityExtractor
from seldkit.models.causal import DecayingSum, Delay, ForwardLstm, WithEarlierFrames
from seldkit.models.steernet.heads import DirectionHead
from seldkit.models.steernet.inputs import InvariantInputs
from seldkit.models.steernet.pooling import Competition, Patches

# The mean level and the statistics of the bands forget with this time constant. It is half a training crop, so that
# their values in an endless stream are like those in training.
_STATISTICS_FRAMES = 50


class _RecentSum(DecayingSum):
    """This layer takes the place of a sum over the whole window."""

    def forward(self, values: Tensor) -> Tensor:  # type: ignore[override]
        """Map values (batch, frame, ...) to the sum of the last seconds at each frame, with the same shape."""
        return super().forward(values, values.new_full((1,), 1 / _STATISTICS_FRAMES))[:, 0]


class CausalInputs(InvariantInputs):
    """These inputs have a level that is relative to the last seconds."""

    def __init__(self, extractor: IntensityExtractor, padded_mels: int) -> None:
        super().__init__(extractor, padded_mels)
        self.recent_sum = _RecentSum()
        self.previous = Delay(1)

    def _sum_over_time(self, values: Tensor) -> Tensor:
        feature_frames = values.shape[1]
        step = self.frames_per_label
        by_label_frame = F.pad(values, (0, 0, 0, -feature_frames % step)).unflatten(1, (-1, step)).sum(2)
        return self.recent_sum(by_label_frame).repeat_interleave(step, 1)[:, :feature_frames]

    def _change(self, level: Tensor) -> Tensor:
        return level - self.previous(level)


def causal_convolution(block: nn.Sequential) -> nn.Sequential:
    """Change a block from `convolution`, so that it sees a frame and the two before it, and not its two neighbours."""
    cast(nn.Conv2d, block[0]).padding = (0, 1)
    return nn.Sequential(WithEarlierFrames(2, axis=2), *block)


class CausalCompetition(Competition):
    """This competition judges each band by the last seconds."""

    def __init__(self, channels: int, bands: int, frames_per_label: int) -> None:
        super().__init__(channels, bands, frames_per_label)
        self.recent_sum = _RecentSum()

    def _sum_over_time(self, values: Tensor) -> Tensor:
        return self.recent_sum(values)


class DelayedBlend(nn.Module):
    """This layer blends the state of the newest frame with that of the frame for which the network now answers."""

    def __init__(self, hidden: int, lookahead: int) -> None:
        super().__init__()
        self.delay = Delay(lookahead)
        self.newest = nn.Linear(hidden, hidden, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        """Return new states (batch, frame, sector, hidden) for states of that shape."""
        return self.delay(states) + self.newest(states)


class CausalLstm(ForwardLstm):
    """This LSTM runs forwards over the frames, in each sector separately."""

    def forward(self, states: Tensor) -> Tensor:
        """Return new states (batch, frame, sector, hidden) for states of that shape."""
        steps = states.transpose(0, 1)
        outputs = super().forward(steps.flatten(1, 2))  # each sector is one more sequence in the batch
        return states + outputs.view(steps.shape).transpose(0, 1)


class LongMemory(nn.Module):
    """This layer takes the place of attention. It adds weighted means of a sector's past states to its present one.

    The layer chooses how much each frame counts. So it can remember, through a pause, who was speaking in a sector.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(hidden)
        self.write = nn.Linear(hidden, 1 + hidden // 2)  # the logit of the frame's weight, followed by a value
        # These are the logs of two decay rates per frame. The time constants start at about 0.7 s and 3 s.
        self.log_decays = nn.Parameter(torch.tensor([-2.0, -3.5]))
        self.sum = DecayingSum()
        self.read = nn.Linear(hidden, hidden)

    def forward(self, states: Tensor) -> Tensor:
        """Return new states (batch, frame, sector, hidden) for states of that shape."""
        written = self.write(self.norm(states))
        weights = written[..., :1].sigmoid()
        sums = self.sum(torch.cat([weights, weights * written[..., 1:]], -1), decay_rates(self.log_decays))
        # The 1 makes a mean fade to zero if no recent frame has counted.
        means = sums[..., 1:] / (sums[..., :1] + 1)  # (batch, rate, frame, sector, value)
        return states + self.read(means.movedim(1, 3).flatten(3))


class CausalDirectionHead(DirectionHead):
    """This head sums the intensity vectors of the frame for which the network answers, and of the frames before it."""

    def __init__(self, channels: int, hidden: int, bands: int, classes: int, lookahead: int) -> None:
        super().__init__(channels, hidden, bands, classes)
        self.delay_features = Delay(lookahead)
        self.delay_vectors = Delay(lookahead)
        self.delay_shares = Delay(lookahead)
        self.sum = DecayingSum()

    def _sum_over_bands(self, patch_features: Tensor, patches: Patches, states: Tensor) -> Tensor:
        delayed = Patches(self.delay_vectors(patches.vectors), self.delay_shares(patches.shares), patches.trust)
        return super()._sum_over_bands(self.delay_features(patch_features), delayed, states)

    def _sum_over_time(self, vectors: Tensor) -> tuple[Tensor, ...]:
        return self.sum(vectors, decay_rates(self.log_decays)).unbind(1)


def decay_rates(log_decays: Tensor) -> Tensor:
    """Return decay rates per frame for their logs.

    A memory may not be much longer than a training crop. Its sums would otherwise grow, in a long stream, to values
    that training has never seen.
    """
    return log_decays.exp().clamp_min(1 / _STATISTICS_FRAMES)
