"""Find the settings that have no effect in a given system.

An example is `augment.mixup_weight` while mixup is off. A user who changes such a setting might wrongly think that the
change was tested. So training refuses such a setting on the command line. If the setting comes from a file, the log
mentions it.
"""

from seldkit.config.schema import AugmentOptions, Config


def ineffective_settings(config: Config, has_synthetic_data: bool) -> dict[str, str]:
    """Return each training setting that differs from its default and yet has no effect, with the reason."""
    reasons = {}
    if not has_synthetic_data:
        reasons["train.synthetic_share"] = "there is no synthetic training data"
    # An augmentation plug-in gets the whole section, and may read any of its keys.
    if config.augment.name == "standard":
        reasons |= _idle_augment_settings(config.augment, has_synthetic_data)
    if len(set(config.train.schedule_factors)) == 1:
        reasons["train.schedule_at"] = "all schedule_factors are equal"
    if getattr(config.model, "elevation_offsets", False) and _swaps_flip_elevation(config):
        reasons["model.elevation_offsets"] = "half of augment.swaps turn the scene upside down, which cancels an offset"
    for section in ("features", "model"):
        for key, reason in getattr(config, section).ineffective_settings().items():
            reasons[f"{section}.{key}"] = reason

    values = config.dotted()
    defaults = config.defaults()
    return {key: reason for key, reason in reasons.items() if values[key] != defaults[key]}


def _swaps_flip_elevation(config: Config) -> bool:
    """Return True if some channel swaps of the training exchange up and down."""
    if config.augment.swaps == 1:
        return False
    from seldkit.geometry import channel_swaps  # late, because it loads NumPy

    rotations = channel_swaps(config.augment.swaps, config.features.array, config.features.microphones)
    return bool((rotations[:, 2, 2] < 0).any())


def _idle_augment_settings(augment: AugmentOptions, has_synthetic_data: bool) -> dict[str, str]:
    """Return the dotted keys that the standard augmentation does not read with these options, each with the reason."""
    reasons = {}
    if augment.swaps == 1:
        reasons["swap_synthetic"] = "augment.swaps is 1"
    elif not has_synthetic_data:
        reasons["swap_synthetic"] = "there is no synthetic training data"

    if not augment.mixup:
        reasons["mixup_weight"] = reasons["mixup_tries"] = "augment.mixup is 0"
    if not augment.frequency_masks:
        reasons["frequency_mask_bands"] = "augment.frequency_masks is 0"
    if not augment.time_masks:
        reasons["time_mask_frames"] = "augment.time_masks is 0"

    # `chance` and `augmix` are two ways of applying the same four operations.
    has_operations = augment.shift_bands or augment.frequency_masks or augment.time_masks or augment.cutout
    if not has_operations:
        reasons["chance"] = reasons["augmix"] = "no shift, mask or cutout is on"
    if augment.augmix:
        reasons["chance"] = "augment.augmix is on"
    return {f"augment.{key}": reason for key, reason in reasons.items()}
