"""Data augmentation of a batch of features, on the training device. Each crop gets its own random draws.

`augment` applies the operations that keep the labels: gain, frequency shift, SpecAugment, cutout and AugMix. `remix`
applies those that change the labels: time stretching, and overlaying one crop on another. Channel swapping (ACS) and
mixup come earlier, in `augmenter.py`.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seldkit.compute.device import upload
from seldkit.config.schema import AugmentOptions
from seldkit.features.extractor import Extractor
from seldkit.targets.output_format import TRACKS, Target

# AugMix (Hendrycks et al. 2020) blends three chains of one to three operations.
_AUGMIX_CHAINS = 3
_MAX_CHAIN_LENGTH = 3
_CUTOUT_HOLES = 8
_CUTOUT_HOLE_SIZE = 8  # in feature frames, and in bands
_OVERLAY_GAIN_DB = 5  # the largest random gain of an overlaid crop; chosen by hand
_LOG_POWER_PER_DB = math.log(10) / 10  # converts decibels to the natural logarithm of power


def augment(features: Tensor, extractor: Extractor, options: AugmentOptions) -> Tensor:
    """Augment features (batch, plane, frame, bins) in place, and return them. Their labels stay valid.

    Only the bins that run along frequency are changed. The first planes hold the level of each channel in dB. The
    others hold spatial features, such as the intensity vector.
    """
    mels = extractor.spectrograms(features)
    channels = _count_levels(features, extractor)
    operations = _SpecAugment(mels, channels, options)
    if options.gain_db:
        gain_db = operations.uniform(-options.gain_db, options.gain_db)
        mels[:, :channels] += gain_db[..., None, None]
    if options.augmix:
        _augmix(mels, operations)
    else:
        operations.apply(mels, operations.choose_independently())
    return features


def remix(
    features: Tensor, target: Target, extractor: Extractor, options: AugmentOptions, partners: np.ndarray
) -> tuple[Tensor, Target]:
    """Stretch and overlay the crops of a batch, and return their new features and target.

    Both `features` (batch, plane, frame, bins) and `target` may be changed in place. `partners` (count,) holds indices
    into the batch: crop `partners[i]` is added to crop `i`.
    """
    if options.stretch > 1:
        features, target = _stretch_time(features, target, options.stretch)
    count = len(partners)
    if count:
        added = upload(partners, features.device)
        mels = extractor.spectrograms(features)
        _overlay_features(mels[:count], mels[added], _count_levels(features, extractor))
        _overlay_labels(index_target(target, slice(count)), index_target(target, added))
    return features, target


def without_directional_levels(features: Tensor, extractor: Extractor) -> Tensor:
    """Copy features (batch, plane, frame, bins), and leave out the levels of all channels but the first.

    `augment` and `remix` accept the result, and give the planes that are left the same values as they would otherwise.
    """
    return torch.cat([features[:, :1], features[:, extractor.channels :]], 1)


def _count_levels(features: Tensor, extractor: Extractor) -> int:
    """Return how many planes of the features (batch, plane, frame, bins) hold levels."""
    return extractor.channels if features.shape[1] >= extractor.planes else 1


def index_target(target: Target, index: slice | Tensor | tuple[Tensor, Tensor]) -> Target:
    """Apply one index to the leading axes (batch, frame) of each tensor of a target. A slice gives views."""
    return Target(*(tensor[index] for tensor in target))


class _SpecAugment:
    """Four random operations on spectrograms: a frequency shift, SpecAugment's frequency and time masks, and cutout.

    A choice of operations is a boolean tensor (4, batch, 1), in that order. It says which ones each crop gets.
    """

    def __init__(self, mels: Tensor, channels: int, options: AugmentOptions) -> None:
        self.batch, _, self.frames, self.bands = mels.shape
        self.channels = channels
        self.options = options
        self.device = mels.device
        self.enabled = [options.shift_bands, options.frequency_masks, options.time_masks, options.cutout]

    def choose_independently(self) -> Tensor:
        """Return a choice in which each crop gets each operation with the probability `augment.chance`."""
        return torch.rand(len(self.enabled), self.batch, 1, device=self.device) < self.options.chance

    def choose_chain(self) -> Tensor:
        """Return a choice of one to three operations for each crop, which is one chain of AugMix."""
        # Sorting random keys shuffles the operations. A disabled one has a key above 1, so that it comes last.
        keys = torch.stack([self.uniform(0, 1) + (0 if enabled else 1) for enabled in self.enabled])
        positions = keys.argsort(0).argsort(0)
        chain_length = self.uniform(0, _MAX_CHAIN_LENGTH).floor() + 1
        return positions < chain_length

    def apply(self, mels: Tensor, choice: Tensor) -> Tensor:
        """Apply the chosen operations to (batch, plane, frame, band) in place, and return it."""
        options = self.options
        gets_shift, gets_frequency_masks, gets_time_masks, gets_cutout = choice
        if options.shift_bands:
            source_bands = self._shifted_bands(gets_shift)
            mels.copy_(mels.gather(3, source_bands[:, None, None].expand_as(mels)))
        if options.frequency_masks or options.time_masks or options.cutout:
            # A crop that gets no masks has masks of size zero.
            widths = self._integers(options.frequency_mask_bands, options.frequency_masks) * gets_frequency_masks
            lengths = self._integers(options.time_mask_frames, options.time_masks) * gets_time_masks
            mask = self._stripes(lengths, widths)
            if options.cutout:
                mask |= self._cutout() & gets_cutout[..., None]
            # Masked levels become the mean of the crop, which keeps its loudness. Masked spatial features become zero.
            weight = mask[:, None].to(mels.dtype)
            levels = mels[:, : self.channels]
            levels.lerp_(levels.mean((2, 3), keepdim=True), weight)
            mels[:, self.channels :] *= 1 - weight
        return mels

    def uniform(self, low: float, high: float) -> Tensor:
        """Return a uniform random number for each crop, with shape (batch, 1)."""
        return torch.empty(self.batch, 1, device=self.device).uniform_(low, high)

    def _integers(self, highest: int, count: int = 1) -> Tensor:
        """Return random integers (batch, count) from 0 up to and including `highest`."""
        return torch.randint(highest + 1, (self.batch, count), device=self.device)

    def _shifted_bands(self, gets_shift: Tensor) -> Tensor:
        """Return the band (batch, band) that each band is copied from, after a random shift up or down."""
        top = self.bands - 1
        max_shift = min(self.options.shift_bands, top)
        shift = (self._integers(2 * max_shift) - max_shift) * gets_shift
        source = torch.arange(self.bands, device=self.device) + shift
        return top - (top - source.abs()).abs()  # reflect at the lowest band, and then at the highest

    def _cutout(self) -> Tensor:
        """Return a mask (batch, frame, band) of a rectangle, two stripes or eight holes, as in SALSA (Nguyen 2022)."""
        area = self.uniform(0.02, 0.3)  # as a share of the spectrogram
        aspect = self.uniform(-math.log(3), math.log(3)).exp()
        rectangle = self._boxes((area * aspect).sqrt() * self.frames, (area / aspect).sqrt() * self.bands)
        stripes = self._stripes(self._integers(round(0.15 * self.frames)), self._integers(round(0.2 * self.bands)))
        kind = self._integers(2)[..., None]
        hole_sizes = torch.full((self.batch, _CUTOUT_HOLES), _CUTOUT_HOLE_SIZE, device=self.device)
        holes = self._boxes(hole_sizes, hole_sizes)
        return torch.where(kind == 0, rectangle, torch.where(kind == 1, stripes, holes))

    def _stripes(self, lengths: Tensor, widths: Tensor) -> Tensor:
        """Return a mask (batch, frame, band) of time masks with these lengths and frequency masks with these widths."""
        masked_frames = _random_spans(lengths, self.frames).any(1)
        masked_bands = _random_spans(widths, self.bands).any(1)
        return masked_frames[:, :, None] | masked_bands[:, None]

    def _boxes(self, lengths: Tensor, widths: Tensor) -> Tensor:
        """Return a mask (batch, frame, band) of rectangles with these lengths and widths (batch, count)."""
        frames = _random_spans(lengths, self.frames).mT.float()
        bands = _random_spans(widths, self.bands).float()
        return frames @ bands > 0  # the product counts the rectangles that cover each point


def _random_spans(sizes: Tensor, axis_length: int) -> Tensor:
    """Return masks (batch, count, axis_length). Each covers one span of `sizes` (batch, count) at a random place."""
    sizes = sizes[..., None].float().round().clamp_max(axis_length)
    starts = (torch.rand_like(sizes) * (axis_length - sizes + 1)).floor()
    positions = torch.arange(axis_length, device=sizes.device)
    return (positions >= starts) & (positions < starts + sizes)


def _augmix(mels: Tensor, operations: _SpecAugment) -> None:
    """Blend spectrograms (batch, plane, frame, band) with augmented copies of themselves, in place."""
    # Exponential draws, divided by their sum, are AugMix's Dirichlet(1) weights.
    weights = mels.new_empty(_AUGMIX_CHAINS, len(mels), 1, 1, 1).exponential_().add_(1e-12)
    blend = torch.zeros_like(mels)
    for weight in weights / weights.sum(0):
        augmented = operations.apply(mels.clone(), operations.choose_chain())
        blend.addcmul_(augmented, weight)
    # A uniform draw is AugMix's Beta(1, 1) weight between the original and the blend.
    mels.lerp_(blend, operations.uniform(0, 1)[..., None, None])


def _stretch_time(features: Tensor, target: Target, max_factor: float) -> tuple[Tensor, Target]:
    """Play each crop at a random speed, by dropping or repeating frames. A crop that ends too early starts again."""
    batch, planes, frames, _ = features.shape
    frames_per_label = frames // target.activity.shape[1]
    speeds = features.new_empty(batch, 1).uniform_(-math.log(max_factor), math.log(max_factor)).exp()
    frame_centres = torch.arange(frames, device=features.device) + 0.5
    source_frames = (frame_centres * speeds).long() % frames
    # Each label frame follows the feature frame in its middle.
    source_labels = source_frames[:, frames_per_label // 2 :: frames_per_label] // frames_per_label
    # A row is one frame of one plane. Copying whole rows is faster than indexing each value.
    first_rows = frames * torch.arange(batch * planes, device=features.device).view(batch, planes, 1)
    source_rows = first_rows + source_frames[:, None]
    stretched = features.flatten(0, 2).index_select(0, source_rows.flatten()).view(features.shape)
    crops = torch.arange(batch, device=features.device)[:, None]
    return stretched, index_target(target, (crops, source_labels))


def _overlay_features(mels: Tensor, added: Tensor, channels: int) -> None:
    """Change `mels` (count, plane, frame, band) in place, to approximate the features of a sum of two sounds.

    `added` holds the features of the second sound, and has the same shape.
    """
    levels = mels[:, :channels]
    added_levels = added[:, :channels]
    # The gain halves the difference in level, so that neither crop hides the other.
    difference_db = (levels[:, :1] - added_levels[:, :1]).mean((2, 3), keepdim=True)
    gain_db = difference_db / 2 + torch.empty_like(difference_db).uniform_(-_OVERLAY_GAIN_DB, _OVERLAY_GAIN_DB)
    log_ratios = (added_levels + gain_db - levels).mul_(_LOG_POWER_PER_DB)  # log(b / a), for powers a and b
    # Each intensity vector counts by its share of the power in the channel W: b / (a + b) = sigmoid(log(b / a)).
    mels[:, channels:].lerp_(added[:, channels:], log_ratios[:, :1].sigmoid())
    # The powers of unrelated sounds add up: log(a + b) = log(a) + softplus(log(b / a)).
    levels.add_(F.softplus(log_ratios), alpha=1 / _LOG_POWER_PER_DB)


def _overlay_labels(target: Target, added: Target) -> None:
    """Put the added sources on the free multi-ACCDOA tracks of their class, in place. Drop any that get no track."""
    added.direction[..., 3:] = 0  # the gain has changed their level, so their distances count as unknown
    activity = torch.cat([target.activity, added.activity], 3)
    direction = torch.cat([target.direction, added.direction], 3)
    # A stable sort puts the active tracks first, with the crop's own sources before the added ones.
    kept = activity.argsort(dim=3, descending=True, stable=True)[..., :TRACKS]
    target.activity.copy_(activity.gather(3, kept))
    target.direction.copy_(direction.take_along_dim(kept[..., None], 3))
