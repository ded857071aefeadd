"""SteerNet's input: planes that stay the same when the scene is rotated, mirrored or made louder.

The convolutions see only these planes, so they cannot depend on where a source is. The intensity vectors, which hold
the directions, bypass the convolutions. In training, the levels and the vectors are first distorted, to imitate an
imperfect microphone.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.features.filters import FLOOR_DB
from seldkit.features.logmel_iv import IntensityExtractor
from seldkit.geometry import XYZ_CHANNELS
from seldkit.models.steernet.sectors import dot

INVARIANT_PLANES = 4
_LOWEST_RELATIVE_DB = -40

# The simulated spatial aliasing starts at a random mel band, and grows to its full strength over the next bands. These
# three numbers are fractions of the mel axis. With the default features, 0.42 is near 1.6 kHz.
_LOWEST_ALIASING_ONSET = 0.42
_ALIASING_ONSET_RANGE = 0.45
_ALIASING_RAMP = 0.16


class InvariantInputs(nn.Module):
    """This layer splits FOA features into four invariant planes and the intensity vectors. It learns nothing."""

    band_weights: Tensor
    """The sum of each mel filter (mels,). A mel band, divided by this, is a weighted mean of its FFT bins."""

    def __init__(self, extractor: IntensityExtractor, padded_mels: int) -> None:
        super().__init__()
        self.mels = extractor.options.mels
        self.padded_mels = padded_mels
        self.frames_per_label = extractor.options.frames_per_label
        self.register_buffer("band_weights", extractor.mel.bank.sum(0).clamp_min(1e-8))

    @torch.no_grad()
    def forward(
        self, features: Tensor, typical_level: Tensor, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the invariant planes and the intensity vectors.

        Args:
            features: (batch, 7, feature frame, bins), not standardized. The trainer may leave out the levels of Y, Z
                and X, which are not used.
            typical_level: (1, bins), the mean level of the W channel in the training data, in dB.
            generator: The source of the distortions in training. None means torch's own generator.

        Returns:
            The planes (batch, 4, feature frame, padded mels): the level, its change over time, the length of the
            intensity vector, and how steady the direction of that vector is.
            The intensity (batch, xyz, label frame, feature frame within the label frame, padded mels).
        """
        features = features[..., : self.mels]
        level = self._relative_level(features[:, 0], typical_level[..., : self.mels])
        # The last three of these planes hold the intensity, in the channel order Y, Z, X.
        spatial = features[:, :7][:, -3:]
        intensity = torch.stack([spatial[:, channel] for channel in XYZ_CHANNELS], 1).div_(self.band_weights)
        if self.training:
            level, intensity = vary_microphone(level, intensity, generator)
        padding = self._padding(level.shape[1])
        if any(padding):
            level = F.pad(level, padding)
            intensity = F.pad(intensity, padding)

        # The change marks onsets and offsets.
        change = self._change(level).abs_()
        # The vector is long where one plane wave dominates, and short in diffuse sound.
        length = dot(intensity, intensity, 1).sqrt_()
        # The steadiness is high where the vector keeps its direction throughout a label frame.
        intensity = intensity.unflatten(2, (-1, self.frames_per_label))
        steadiness = dot(intensity, intensity.mean(3, keepdim=True), 1).flatten(1, 2)

        # The factors and offsets were chosen by hand, to give each plane a mean near 0 and a spread near 1.
        planes = [level.mul_(0.1), change.mul_(0.25).sub_(0.7), length.mul_(4).sub_(1.5), steadiness.mul_(6).sub_(0.5)]
        return torch.stack(planes, 1), intensity

    def patch_power(self, features: Tensor, typical_level: Tensor) -> Tensor:
        """Return the power of the W channel in each patch (batch, label frame, band), for the arguments of `forward`.

        A power of 1 is the mean level of the training data. Unlike the planes, this depends on the recording's gain.
        """
        decibels = features[:, 0, :, : self.mels] - typical_level[..., : self.mels].mean()
        power = F.pad(10 ** (decibels / 10), self._padding(decibels.shape[1]))
        return F.avg_pool2d(power, (self.frames_per_label, 2))

    def _padding(self, feature_frames: int) -> tuple[int, int, int, int]:
        """Return the argument of `F.pad` that completes the mel bands and the last label frame."""
        missing_frames = -feature_frames % self.frames_per_label
        return 0, self.padded_mels - self.mels, 0, missing_frames

    def _relative_level(self, level: Tensor, typical_level: Tensor) -> Tensor:
        """Subtract the typical spectrum, and then the crop's own mean, from levels in dB (batch, feature frame, mels).

        Subtracting the mean removes the recording's gain. Frames of digital silence are left out of the mean, because
        they stay at the floor whatever the gain is.
        """
        relative = level - typical_level
        is_audible = (level.amax(2, keepdim=True) > FLOOR_DB).to(level.dtype)
        per_frame = torch.cat([relative.mean(2, keepdim=True) * is_audible, is_audible], 2)
        total, audible_frames = self._sum_over_time(per_frame).split(1, 2)
        return relative.sub_(total / audible_frames.clamp_min(1)).clamp_min_(_LOWEST_RELATIVE_DB)

    def _sum_over_time(self, values: Tensor) -> Tensor:
        """Sum values (batch, feature frame, value) over the whole window, to (batch, 1, value)."""
        return values.sum(1, keepdim=True)

    def _change(self, level: Tensor) -> Tensor:
        """Return the difference of each level (batch, feature frame, mels) from the one before it."""
        return level.diff(dim=1, prepend=level[:, :1])


def vary_microphone(level: Tensor, intensity: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    """Distort each crop as if another imperfect microphone array had recorded it.

    Each crop gets its own frequency response, its own loss of directivity, and its own spatial aliasing. In a band with
    aliasing, the intensity vector keeps only a small part of its true value, and gets an error that changes with
    frequency. The strengths of all these effects were chosen by hand.

    Args:
        level: (batch, feature frame, mels), in dB.
        intensity: (batch, xyz, feature frame, mels).
        generator: The source of the random numbers. None means torch's own generator.

    Returns:
        The new level and the new intensity, with the same shapes.
    """
    batch, _, mels = level.shape

    def random_curves(count: int, knots: int) -> Tensor:
        """Return curves over frequency (batch, count, mels): straight lines between `knots` Gaussian values."""
        values = level.new_empty(batch, count, knots).normal_(generator=generator)
        return F.interpolate(values, mels, mode="linear", align_corners=True)

    response, blur = random_curves(2, knots=6).split(1, dim=1)

    # The aliasing (batch, 1, mels) rises from 0 to 1 above its onset. Squaring makes low onsets more frequent.
    draws = level.new_empty(batch, 1, 1).uniform_(generator=generator)
    onset = _LOWEST_ALIASING_ONSET + _ALIASING_ONSET_RANGE * draws.square()
    frequency = torch.arange(mels, device=level.device) / mels
    aliasing = ((frequency - onset) / _ALIASING_RAMP).clamp(0, 1)
    ripple, crosstalk = (random_curves(10, knots=14) * aliasing).split([1, 9], dim=1)

    # Each mel band multiplies its vectors by a 3 x 3 matrix. Full aliasing keeps a quarter of the true vector.
    true_part = torch.eye(3, device=level.device).view(9, 1) * (1 - 0.75 * aliasing)
    shortening = (1 - 0.25 * blur.abs()).clamp_min(0.2)
    matrices = ((true_part + 0.4 * crosstalk) * shortening).view(batch, 3, 3, 1, mels)

    gain_db = 3 * response + 4 * ripple
    return level + gain_db, dot(matrices, intensity[:, None], 2)
