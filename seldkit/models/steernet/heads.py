"""SteerNet's heads for the direction and the distance of each class in each sector."""

import torch
from torch import Tensor, nn

from seldkit.models.steernet.context import SectorLstm
from seldkit.models.steernet.pooling import Patches
from seldkit.models.steernet.sectors import SECTORS, normalize

_KEY_SIZE = 16
# Even a frame in which a class seems silent gets this weight, so that every class has a direction and a gradient.
_LEAST_FRAME_WEIGHT = 0.02
# The distance head measures a sector's level in this many equal parts of the bands.
_FREQUENCY_RANGES = 4


class DirectionHead(nn.Module):
    """This head computes each direction as a weighted sum of the intensity vectors of the patches.

    The network predicts only the weights, which a rotation does not change. So the sum rotates with the vectors.
    """

    def __init__(self, channels: int, hidden: int, bands: int, classes: int) -> None:
        super().__init__()
        # The scales of the initial values were chosen by hand. They are small, so that all bands start about equal.
        self.key = nn.Linear(channels, _KEY_SIZE)
        self.band_key = nn.Parameter(0.3 * torch.randn(bands, _KEY_SIZE))
        self.class_query = nn.Parameter(0.1 * torch.randn(classes, _KEY_SIZE))
        self.sector_query = nn.Linear(hidden, _KEY_SIZE)
        # If this becomes negative, the patches of other sectors are subtracted, which removes the bias towards their
        # sources.
        self.share_offset = nn.Parameter(torch.zeros(()))
        # These are the logs of two decay rates per frame. The time constants start at about 0.16 s and 0.74 s.
        self.log_decays = nn.Parameter(torch.tensor([-0.5, -2.0]))
        self.controls = nn.Linear(hidden, 4)
        self.controls.weight.data *= 0.1

    def forward(
        self, patch_features: Tensor, patches: Patches, states: Tensor, activity: Tensor, axes: Tensor
    ) -> Tensor:
        """Return the direction of each class in each sector, as unit vectors (batch, frame, xyz, sector, class).

        Args:
            patch_features: (batch, frame, band, channel), the output of the first convolution.
            patches: The vectors, the shares and the trust, from `Competition`.
            states: (batch, frame, sector, hidden).
            activity: (batch, frame, sector, class), from 0 to 1.
            axes: (batch, sector, xyz), the centres of the sectors.
        """
        # Each sector sets four controls in each frame. Each control is (batch, frame, 1, sector, 1).
        controls = self.controls(states).to(axes.dtype)
        confidence, stillness, axial_gain, vertical_gain = controls[:, :, None].split(1, -1)

        # 1. Sum over the bands.
        per_frame = self._sum_over_bands(patch_features, patches, states)

        # 2. Sum over nearby frames, mostly over those in which the class is active. There is a short-term sum and a
        # long-term sum. The second suits only a source that stands still, so each sector predicts how much of it to
        # add.
        frame_weights = (activity[:, :, None] + _LEAST_FRAME_WEIGHT) * confidence.sigmoid()
        short_memory, long_memory = self._sum_over_time(per_frame * frame_weights)
        vectors = short_memory.addcmul(long_memory, (stillness - 1).exp())

        # 3. Correct two known biases. A reflection from the floor moves the elevation towards the horizon, so the
        # vertical part is scaled. The patches that a sector receives are biased towards its axis, so the part along
        # that axis is scaled too.
        axis = axes.mT[:, None, :, :, None]
        vertical = torch.eye(3, device=axes.device)[2, :, None, None]
        stretched = vectors * (1 + vertical_gain * vertical)
        along_axis = (vectors * axis).sum(2, keepdim=True)
        return normalize(stretched + along_axis * (axial_gain * axis), 2)

    def _sum_over_bands(self, patch_features: Tensor, patches: Patches, states: Tensor) -> Tensor:
        """Return the weighted sums (batch, frame, xyz, sector, class) of the patches' vectors in each frame.

        The weight of a patch is the product of three factors: the sector's share of the patch, a gate that depends on
        the sector's state, and an attention weight that depends on the class.
        """
        keys = self.key(patch_features)
        keys = (keys + self.band_key.to(keys.dtype)).mT  # (batch, frame, key, band)
        # The queries of the sectors and of the classes meet the keys in one product, which is faster than two.
        class_queries = self.class_query.to(keys.dtype).expand(*keys.shape[:2], -1, -1)
        scores = torch.cat([self.sector_query(states) / _KEY_SIZE**0.5, class_queries], 2) @ keys
        sector_scores, class_scores = scores.to(patches.shares.dtype).split([SECTORS, len(self.class_query)], 2)
        gates = (sector_scores + patches.trust).sigmoid()
        sector_weights = (patches.shares + self.share_offset) * gates  # (batch, frame, sector, band)
        weighted = (sector_weights[:, :, None] * patches.vectors[:, :, :, None]).flatten(2, 3)
        class_weights = class_scores.softmax(-1)  # (batch, frame, class, band)
        return (weighted @ class_weights.mT).unflatten(2, (3, -1))

    def _sum_over_time(self, vectors: Tensor) -> tuple[Tensor, ...]:
        """Smooth (batch, frame, ...) with two windows that decay exponentially on both sides. Return both results."""
        time = torch.arange(vectors.shape[1], device=vectors.device)
        frames_apart = (time[:, None] - time).abs()
        windows = (-self.log_decays.exp()[:, None, None] * frames_apart).exp()  # (2, frame, frame)
        smoothed = windows.flatten(0, 1) @ vectors.flatten(2)
        return smoothed.view(len(vectors), 2, *vectors.shape[1:]).unbind(1)


class ElevationOffsets(nn.Module):
    """This layer raises or lowers the directions of each class by a learned angle.

    Labels often mark another point than the one that the sound comes from, such as a player's head and not the
    instrument. No weighting of the measured intensity can reach that point. An offset in azimuth would make no sense,
    because a mirrored scene is as likely as the original.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.radians = nn.Parameter(torch.zeros(classes))

    def forward(self, directions: Tensor) -> Tensor:
        """Return new unit vectors (batch, frame, xyz, sector, class) for unit vectors of that shape."""
        horizontal, height = directions.split([2, 1], 2)
        radius = horizontal.square().sum(2, keepdim=True).clamp_min(1e-6).sqrt()
        cosine = self.radians.cos()
        sine = self.radians.sin()
        # This rotates the point (radius, height) in the vertical plane that holds the direction.
        new_radius = radius * cosine - height * sine
        new_height = height * cosine + radius * sine
        return torch.cat([horizontal * (new_radius / radius), new_height], 2)


class DistanceHead(nn.Module):
    """This head predicts distance from a sector's state and its absolute level.

    Loudness is the best cue for distance. So distance is the only output that depends on the recording's gain.
    """

    def __init__(self, hidden: int, classes: int) -> None:
        super().__init__()
        self.levels = nn.Linear(_FREQUENCY_RANGES + 1, hidden)
        self.norm = nn.LayerNorm(hidden)
        self.layers = nn.Sequential(
            SectorLstm(hidden), nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, classes)
        )

    def forward(self, power: Tensor, shares: Tensor, states: Tensor) -> Tensor:
        """Return the natural log of the distance in metres (batch, frame, sector, class).

        Args:
            power: (batch, frame, band), the power of each patch relative to the training data.
            shares: (batch, frame, sector, band), from `Competition`.
            states: (batch, frame, sector, hidden).
        """
        with torch.no_grad():
            range_power = (shares * power[:, :, None]).unflatten(-1, (_FREQUENCY_RANGES, -1)).sum(-1)
            total_power = range_power.sum(-1, keepdim=True)
            log_power = torch.cat([range_power, total_power], -1).add_(1e-6).log10_()
        # The offset of 2, which is 20 dB, was chosen by hand.
        return self.layers(self.norm(states) + self.levels(log_power - 2))
