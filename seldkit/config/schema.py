"""The sections of a config, and the options for the loss, augmentation, training and decoding.

The options of a network or a feature are in its own file, and those of simulation are in `simulate.py`. The first line
of each docstring and the help text of each option are what `seldkit config --help` prints.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

from seldkit.config.bases import FeatureOptions, ModelOptions
from seldkit.config.options import Conflict, Options, option
from seldkit.config.simulate import SimulateOptions

BUDGETS = ("train.epochs", "train.max_minutes")
"""The two ways to limit the length of training. Exactly one of them is above zero."""
TRAINED_SECTIONS = ("features", "model", "loss", "augment", "train")
"""The sections that decide which weights training produces."""


@dataclass(frozen=True)
class LossOptions(Options):
    """The loss is the network's own, unless loss.name names a plug-in."""

    name: str = option("standard", "standard, or the name of a plug-in")


@dataclass(frozen=True)
class AugmentOptions(Options):
    """Augmentation is drawn anew for each training crop. A plug-in is applied in addition to these."""

    name: str = option("standard", "standard, or the name of a plug-in")
    swaps: Literal[1, 2, 8, 16] = option(1, "channel swaps (ACS) to draw from; 1 is none; MIC has 8, and stereo 2")
    swap_synthetic: bool = option(True, "also swap the channels of synthetic scenes")
    mixup: float = option(0.0, "probability of adding another crop's audio and labels; training then reads audio", 0, 1)
    mixup_weight: tuple[float, float] = option((0.5, 0.8), "range of the first crop's share of the amplitude", 0, 1)
    mixup_tries: int = option(
        200, "most crops to try, to find one with which the mixture has at most 3 sources", 1, 10000
    )
    gain_db: float = option(0.0, "largest change of the level, in dB", 0, 60)
    shift_bands: int = option(0, "largest shift along frequency, in bands", 0)
    frequency_masks: int = option(0, "number of frequency masks (SpecAugment)", 0, 100)
    frequency_mask_bands: int = option(9, "largest width of a frequency mask, in bands", 1)
    time_masks: int = option(0, "number of time masks (SpecAugment)", 0, 100)
    time_mask_frames: int = option(10, "largest length of a time mask, in feature frames", 1)
    cutout: bool = option(False, "mask a rectangle, stripes or small holes")
    chance: float = option(
        1.0, "without AugMix, the probability of applying the shift, each kind of mask, and cutout", 0, 1
    )
    augmix: bool = option(False, "AugMix: blend a crop with three random chains of the shift, the masks and cutout")
    stretch: float = option(1.0, "largest factor by which a crop is made faster or slower", 1, 4)
    overlay: float = option(
        0.0, "share of the crops in a batch that get another crop's features and labels added", 0, 1
    )


@dataclass(frozen=True)
class TrainOptions(Options):
    """Training runs for a budget of epochs or minutes. The learning rate depends on how much of it is spent."""

    epochs: int = option(100, "budget in epochs; each draws as many seconds as the training data holds", 0)
    max_minutes: float = option(0.0, "budget in minutes, in place of epochs", 0)
    passes: int = option(1, "passes over the data in each epoch; use 8 to count 8 channel swaps as new data", 1)
    synthetic_share: float = option(
        0.0, "share of each batch that comes from synthetic sets; 0 samples all sets by their duration", 0, 0.95
    )
    class_balance: float = option(
        0.0, "share of the crops that are drawn around an event, with every class equally often", 0, 1
    )
    batch_size: int = option(16, "crops per update of the weights", 1, 65536)
    piece_size: int = option(0, "crops per forward pass, for gradient accumulation; 0 means the whole batch", 0)
    crop_seconds: float = option(5.0, "length of a training crop", 0.1, 600)
    seed: int = option(0, "seed of the initial weights and of every random draw", 0, 2**32 - 1)
    optimizer: Literal["adamw", "muon"] = option(
        "adamw", "optimizer; muon orthogonalizes the updates of weight matrices"
    )
    learning_rate: float = option(1e-3, "peak learning rate", 0)
    rate_factors: tuple[str, ...] = option(
        (), "parameter groups: factors on the learning rate of parts of the network, such as encoder=0.1"
    )
    frozen_until: tuple[str, ...] = option(
        (), "parts that are frozen until a share of the budget is used, such as encoder=0.5; 1 is the whole run"
    )
    warmup_steps: int = option(0, "steps over which the learning rate rises from zero", 0)
    schedule_at: tuple[float, ...] = option((0.0,), "points of the schedule, as rising shares of the budget", 0, 1)
    schedule_factors: tuple[float, ...] = option(
        (1.0,), "factor on the learning rate at each point; linear in between", 0
    )
    weight_decay: float = option(0.0, "decoupled weight decay", 0)
    ema_decay: float = option(0.0, "decay per step of a moving average (EMA) of the weights; 0 means none", 0, 1)
    swa_from: float = option(1.0, "share of the budget from which the weights are averaged (SWA); 1 means never", 0, 1)
    bfloat16: bool = option(False, "use mixed precision on a GPU")
    fast_cpu: bool = option(
        True, "on a CPU, take shortcuts: faster matrix products, and for SteerNet half batches and mixed precision"
    )
    compile: bool = option(False, "run the network through torch.compile, which takes minutes to start")
    device_share: float = option(
        0.3, "keep the training data on the GPU if it fits in this share of its free memory", 0, 1
    )
    clip_norm: float = option(0.0, "largest norm of the gradient; 0 means no clipping", 0)

    def __post_init__(self) -> None:
        if bool(self.epochs) == bool(self.max_minutes):
            raise Conflict("epochs", "give a budget above zero in either train.epochs or train.max_minutes")
        if not self.schedule_at or list(self.schedule_at) != sorted(self.schedule_at):
            raise Conflict("schedule_at", "expected shares in rising order")
        if len(self.schedule_at) != len(self.schedule_factors):
            raise Conflict("schedule_factors", f"expected {len(self.schedule_at)} values, one for each of schedule_at")
        if self.ema_decay and self.swa_from < 1:
            raise Conflict("swa_from", "average the weights by either train.ema_decay or train.swa_from, not by both")
        self.parts("rate_factors")
        if any(share > 1 for share in self.parts("frozen_until").values()):
            raise Conflict("frozen_until", "expected shares of the budget, from 0 to 1")

    def parts(self, key: str) -> dict[str, float]:
        """Return the entries PART=NUMBER of `rate_factors` or `frozen_until`, as a number for each part."""
        numbers = {}
        for entry in getattr(self, key):
            part, _, text = (word.strip() for word in entry.partition("="))
            try:
                number = float(text)
            except ValueError:
                number = math.nan
            if not part or not 0 <= number < math.inf:
                raise Conflict(key, f"expected a part and a number of at least 0, such as encoder=0.5, got {entry!r}")
            if part in numbers:
                raise Conflict(key, f"names {part} twice")
            numbers[part] = number
        return numbers

    @property
    def crop_frames(self) -> int:
        """This is the length of a training crop, in label frames of 100 ms."""
        return round(10 * self.crop_seconds)


@dataclass(frozen=True)
class DecodeOptions(Options):
    """Decoding converts a network's outputs to events. These options can change without training again."""

    threshold: float = option(0.5, "activity above which a source is reported", 0, 1)
    merge_degrees: float = option(15.0, "merge the tracks of one class that are closer than this angle", 0, 180)
    tune: bool = option(False, "tune a threshold for each class on the validation set, starting from decode.threshold")
    window_seconds: float = option(0.0, "audio that the network sees at once; 0 means train.crop_seconds", 0, 600)
    overlap: float = option(0.0, "share by which consecutive windows overlap", 0, 0.9)
    last_window: Literal["shifted", "padded"] = option(
        "shifted", "the last window is shifted to end with the recording, or is padded as in the official baseline"
    )
    swaps: Literal[1, 2, 8, 16] = option(1, "test-time augmentation (TTA): channel swaps to average over")
    averaging: Literal["matched", "equal", "plain"] = option(
        "matched", "matched pairs tracks by direction and weights members; equal only pairs; plain does neither"
    )
    other_class: str = option("", "class that gets the sources whose class is uncertain, if the model has that class")

    @property
    def pads(self) -> bool:
        """This is true if the last window may reach past the end of the recording."""
        return self.last_window == "padded"


@dataclass(frozen=True)
class Config:
    """A config describes one system. Each field is one section of the YAML file."""

    simulate: SimulateOptions
    features: FeatureOptions
    model: ModelOptions
    loss: LossOptions
    augment: AugmentOptions
    train: TrainOptions
    decode: DecodeOptions

    def dotted(self, *sections: str) -> dict[str, Any]:
        """Return the values of these sections by dotted keys, such as "train.epochs". No sections means all."""
        values: dict[str, Any] = {}
        for section in sections or vars(self):
            values |= getattr(self, section).dotted(section)
        return values

    def defaults(self) -> dict[str, Any]:
        """Return the default of every dotted key, for the network, features and plug-ins that this config names."""
        values: dict[str, Any] = {}
        for section, options in vars(self).items():
            values |= options.defaults(section)
        return values
