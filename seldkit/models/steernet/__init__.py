"""SteerNet, an equivariant network: if the scene rotates about the vertical axis, so do the predicted directions.

SteerNet divides the horizon into six sectors. Each small patch of the spectrogram goes mostly to the sector at which
its intensity vector points. So a sector usually receives only one source. One small network, the same for all sectors,
then follows each sector over time. No layer outputs a direction directly. Instead, a direction is a weighted sum of
measured intensity vectors, so the network localizes from its first training steps.

`SteerNet._predict_sectors` shows all steps in order. Their layers are in these files:

    inputs.py   input planes that no rotation or gain changes
    sectors.py  where the sectors lie, their training targets, and how their predictions become tracks
    pooling.py  sharing the patches among the sectors, and pooling one state for each sector
    context.py  context over time and between sectors
    heads.py    the direction, the offset of elevation and the distance of each class in each sector

In the shapes of these files, "frame" is a label frame of 100 ms, and a "band" is two neighbouring mel bands. A "patch"
is one frame by one band. A "window" is all the audio that the network sees at once. Sizes and weights were chosen by
hand on simulated scenes, unless a comment gives a reason.
"""

import math
from dataclasses import dataclass
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.config.bases import MultiAccdoaOptions
from seldkit.config.options import Conflict, option
from seldkit.features.extractor import Extractor
from seldkit.features.filters import transposed
from seldkit.features.logmel_iv import IntensityExtractor
from seldkit.models.layers import convolution
from seldkit.models.network import Network
from seldkit.models.steernet.context import context_layers
from seldkit.models.steernet.heads import DirectionHead, DistanceHead, ElevationOffsets
from seldkit.models.steernet.inputs import INVARIANT_PLANES, InvariantInputs
from seldkit.models.steernet.pooling import Competition, SectorPooling
from seldkit.models.steernet.sectors import sector_axes, sector_targets, to_tracks
from seldkit.targets.multi_accdoa import squared_log_distance_error
from seldkit.targets.output_format import Target

# Most classes are silent in most sectors, so training starts from an activity of sigmoid(-3.5), about 3 %.
_INITIAL_ACTIVITY_LOGIT = -3.5

# The weights of two terms of the loss. The third term, the cross-entropy of each class over all sectors, has weight 1.
_SECTOR_WEIGHT = 3
_LOCALIZATION_WEIGHT = 6
# Where a class has two sources at once, they get this much extra weight. Otherwise, the network often misses the weaker
# source.
_PAIR_WEIGHT = 2
# A square root has an infinite gradient at zero, so this is added under the root of the localization error.
_ROOT_OFFSET = 1e-3


@dataclass(frozen=True)
class SteerNetOptions(MultiAccdoaOptions):
    """SteerNet is our own network. It is equivariant to rotations about the vertical axis."""

    needs_intensity = True
    name: str = option("steernet", "the network")
    width: int = option(32, "channels of the first convolution; later ones have up to twice as many", 2, 1024)
    hidden: int = option(80, "size of each sector's state", 2, 4096)
    layers: int = option(1, "context blocks; each has an LSTM, attention, and an exchange between sectors", 1, 16)
    elevation_offsets: bool = option(False, "learn how far each class's labels lie above or below its sound")

    def __post_init__(self) -> None:
        if self.hidden % 2:
            raise Conflict("hidden", "must be even, because each direction of the bidirectional LSTM gets half of it")
        if self.output != "multi_accdoa":
            raise Conflict("output", "SteerNet always trains activity by cross-entropy; leave this option out")


class SteerNet(Network):
    """SteerNet predicts the activity and the direction of each class in each sector, and outputs multi-ACCDOA."""

    equivariant = True
    generator: torch.Generator | None = None
    """The source of all random numbers in training. None means torch's own generator. See `training/halves.py`."""

    def __init__(self, options: SteerNetOptions, extractor: Extractor, classes: int) -> None:
        super().__init__(options, extractor, classes)
        spectral = cast(IntensityExtractor, extractor.spectral)  # `needs_intensity` has made sure of this
        hidden = options.hidden
        stem_channels = options.width
        middle_channels = options.width * 3 // 2
        top_channels = options.width * 2
        # Each of the three convolutions halves the frequency axis, so the mel bands are padded to a multiple of 8.
        padded_mels = 8 * math.ceil(spectral.options.mels / 8)
        bands = padded_mels // 2
        step = self.frames_per_label

        # The names of these attributes are the keys of the weights in model files, so they cannot change.
        self.invariants = InvariantInputs(spectral, padded_mels)
        # The first convolution strides straight to the label rate. This is what makes the network fast.
        self.stem = convolution(INVARIANT_PLANES, stem_channels, kernel=(step, 4), stride=(step, 2), padding=(0, 1))
        self.middle = convolution(stem_channels, middle_channels, stride=(1, 2))
        self.top = convolution(middle_channels, top_channels, stride=(1, 2))
        self.competition = Competition(stem_channels, bands, step)
        self.listening = SectorPooling((middle_channels, top_channels), bands, hidden)
        self.context = context_layers(hidden, options.layers)
        self.activity = nn.Linear(hidden, classes)
        nn.init.constant_(self.activity.bias, _INITIAL_ACTIVITY_LOGIT)
        self.steering = DirectionHead(stem_channels, hidden, bands, classes)
        self.offsets = ElevationOffsets(classes) if options.elevation_offsets else nn.Identity()
        self.ranging = DistanceHead(hidden, classes) if options.distance else None

    def forward(self, features: Tensor) -> Tensor:
        """Map features (batch, 7, feature frame, bins) to multi-ACCDOA (batch, frame, class, track, xyz).

        With `model.distance`, the last axis has a fourth value, the natural log of the distance in metres.
        """
        return self.output(features, bfloat16=False)

    def output(self, features: Tensor, bfloat16: bool) -> Tensor:
        """Return what `forward` returns, with the same shapes. If asked, run in mixed precision."""
        logits, positions, _ = self._predict_sectors(features, bfloat16)
        return to_tracks(logits.sigmoid(), positions)

    def loss(self, features: Tensor, target: Target, bfloat16: bool = False) -> Tensor:
        """Return the scalar loss for features (batch, 7, feature frame, bins) and a multi-ACCDOA target.

        The loss is computed on the sectors, before they become tracks. The direction of a source decides which sector
        must report it, so no permutation-invariant training is needed.
        """
        logits, positions, axes = self._predict_sectors(features, bfloat16)
        true_activity, true_positions = sector_targets(target, axes)
        has_second_source = target.activity[:, :, None, :, 1]
        weights = 1 + _PAIR_WEIGHT * true_activity * has_second_source

        # Near the border of two sectors, a target lies between 0 and 1. The entropy of the target is subtracted, so
        # that a perfect prediction still has zero loss.
        entropy = torch.special.entr(true_activity) + torch.special.entr(1 - true_activity)
        sector_loss = F.binary_cross_entropy_with_logits(logits, true_activity, reduction="none") - entropy
        # A class is active if any sector reports it. This term rewards the right class even in the wrong sector.
        class_loss = F.binary_cross_entropy_with_logits(logits.amax(2), target.activity[..., 0])

        detection = _SECTOR_WEIGHT * sector_loss
        localization = _LOCALIZATION_WEIGHT * true_activity.square() * _localization_error(positions, true_positions)
        return class_loss + (weights * (detection + localization)).mean()

    def compile(self, *args: Any, **options: Any) -> None:
        """Apply `torch.compile` to the part that `forward` and `loss` share, because `loss` does not call `forward`."""
        self._predict_sectors = torch.compile(self._predict_sectors, *args, **options)  # type: ignore[method-assign]

    def _predict_sectors(self, features: Tensor, bfloat16: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Run the network on features (batch, 7, feature frame, bins), up to the prediction of each sector.

        Returns:
            The logits of activity (batch, frame, sector, class).
            The positions (batch, frame, xyz, sector, class). These are unit vectors. With `model.distance`, the
                xyz axis has a fourth value, the log of the distance in metres.
            The axes of the sectors (batch, sector, xyz).
        """
        # 1. Separate what a rotation leaves unchanged (the planes) from what it rotates (the intensity vectors).
        typical_level = self.mean[0]
        planes, intensity = self.invariants(features, typical_level, self.generator)
        patch_level = F.avg_pool2d(planes[:, :1], (self.frames_per_label, 2)).transpose(1, 2)

        # 2. Describe the sound with three convolutions.
        with torch.autocast(features.device.type, torch.bfloat16, enabled=bfloat16):
            stem = self.stem(_channels_last(planes))
            middle = self.middle(stem)
            top = self.top(middle)
        # On a GPU, mixed precision ends here. cuDNN would run the LSTM in float16, whose gradients underflow.
        stays_in_bfloat16 = bfloat16 and not features.is_cuda
        if not stays_in_bfloat16:
            stem, middle, top = (maps.to(planes.dtype) for maps in (stem, middle, top))
        patch_features = stem.permute(0, 2, 3, 1)

        # 3. Place the sectors, and share each patch among them by its direction.
        axes = self._place_sectors(intensity)
        with torch.autocast(features.device.type, torch.bfloat16, enabled=stays_in_bfloat16):
            patches = self.competition(patch_features, intensity, axes)

            # 4. Pool each sector's patches into one state per frame, and add context.
            states = self.listening([middle, top], patch_level, patches.shares)
            states = self.context(self._add_to_states(states, features, bfloat16))

            # 5. Predict the activity, the direction and perhaps the distance of each class in each sector.
            logits = self.activity(states).to(planes.dtype)
            positions = self.offsets(self.steering(patch_features, patches, states, logits.detach().sigmoid(), axes))
        if self.ranging is not None:
            power = self.invariants.patch_power(features, typical_level)
            log_distance = self.ranging(power, patches.shares, states.to(planes.dtype))
            positions = torch.cat([positions, log_distance[:, :, None]], 2)
        return logits, positions, axes

    def _place_sectors(self, intensity: Tensor) -> Tensor:
        """Return the axes of the sectors (batch, sector, xyz), for the intensity that `InvariantInputs` gives."""
        return sector_axes(intensity)

    def _add_to_states(self, states: Tensor, features: Tensor, bfloat16: bool) -> Tensor:
        """Return the states (batch, frame, sector, hidden) unchanged. A subclass may add information to them."""
        return states


def _channels_last(planes: Tensor) -> Tensor:
    """Return planes (batch, plane, frame, mels) in the channels-last memory format, which suits convolutions."""
    return transposed(planes.flatten(2)).mT.unflatten(2, planes.shape[2:])


def _localization_error(positions: Tensor, true_positions: Tensor) -> Tensor:
    """Return the Euclidean error (batch, frame, sector, class) of positions (batch, frame, xyz, sector, class).

    If the network predicts distance, the log of the distance is a fourth coordinate. That coordinate is ignored where
    the label has no distance.
    """
    squared_error = (positions[:, :, :3] - true_positions[:, :, :3]).square().sum(2)
    has_distance = positions.shape[2] > 3
    if has_distance:
        squared_error = squared_error + squared_log_distance_error(positions[:, :, 3], true_positions[:, :, 3])
    return (squared_error + _ROOT_OFFSET).sqrt() - _ROOT_OFFSET**0.5
