"""All augmentations of a config, in order. They turn a batch of crops, as read from disk, into features and a target.

The order is: channel swapping (ACS), mixup, the plug-in, and then the operations of `augment.py`. The random choices
for swapping and mixup come from `planner.py`. All other random numbers come from torch's generator for the model's
device.
"""

import numpy as np
from torch import Tensor

from seldkit.compute.device import upload
from seldkit.config.plugins import plugin_function
from seldkit.config.schema import AugmentOptions
from seldkit.features.extractor import Extractor, pick_planes, source_channels
from seldkit.models.model import Model
from seldkit.targets.output_format import Target
from seldkit.training.augment import augment, index_target, remix
from seldkit.training.planner import BatchPlan


def needs_audio(options: AugmentOptions, extractor: Extractor) -> bool:
    """Return True if the augmentation cannot work on features.

    Mixup needs the audio, because features in dB do not add up. Channel swapping needs the audio too if the extractor
    has no usable `swap` method.
    """
    return bool(options.mixup) or (options.swaps > 1 and not extractor.has_swap_rule)


class Augmenter:
    """The augmentation of a model's config. Call `features`, `with_target` and `finish`, in that order."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.extractor = model.extractor
        self.options = model.config.augment
        self._plugin = plugin_function(self.options, "augment")

    def features(self, matrices: Tensor, plan: BatchPlan, is_audio: bool) -> Tensor:
        """Return features (crop, plane, frame, bins) after channel swapping and mixup.

        `matrices` holds audio (crop + partner, sample, channel), or else features (crop, frame, plane * bins). A
        partner is the second crop that mixup adds to a crop.
        """
        if is_audio:
            return self.extractor(self._swap_and_mix(matrices, plan))
        features = matrices.unflatten(2, (self.extractor.planes, -1)).transpose(1, 2)
        if self.options.swaps > 1:
            return self.extractor.swap(features, plan.rotations)
        return features

    def with_target(self, features: Tensor, plan: BatchPlan) -> tuple[Tensor, Target]:
        """Encode the labels of the plan as a target, and apply the augmentation plug-in if there is one.

        Return the features (crop, plane, frame, bins) and the target (crop, label frame, ...).
        """
        crop_frames = self.model.config.train.crop_frames
        # The crops are encoded as one long recording, which is then cut into (crop, label frame, ...).
        target = self.model.network.format.encode(plan.events, len(features) * crop_frames, features.device)
        target = Target(*(tensor.unflatten(0, (-1, crop_frames)) for tensor in target))
        if self._plugin:
            features, target = self._plugin(features, target, self.options)
        return features, target

    def finish(self, features: Tensor, target: Target, overlays: np.ndarray, own_count: int) -> tuple[Tensor, Target]:
        """Apply the operations of `augment.py` in place, and return the first `own_count` crops.

        The features are (crop, plane, frame, bins), and the target is (crop, label frame, ...). `BatchPlan` explains
        `overlays` (count,) and `own_count`.
        """
        features = augment(features, self.extractor, self.options)
        features, target = remix(features, target, self.extractor, self.options, overlays)
        return features[:own_count], index_target(target, slice(own_count))

    def _swap_and_mix(self, audio: Tensor, plan: BatchPlan) -> Tensor:
        """Rotate each crop and each partner of mixup, and return their mixtures (crop, sample, channel)."""
        # Channels are picked by index. A matrix product would add noise on a GPU, where it is computed in TF32.
        channels, signs = source_channels(self.extractor.array, plan.rotations)
        if plan.gains is not None:
            signs = signs * plan.gains[:, None]
        rotated = pick_planes(audio.mT[..., None], channels, signs)[..., 0]
        if plan.mixed_into is None:
            return rotated.mT
        crops, partners = rotated.tensor_split([len(rotated) - len(plan.mixed_into)])
        return crops.index_add_(0, upload(plan.mixed_into, audio.device), partners).mT
