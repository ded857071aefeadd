"""The official baseline's features for first-order Ambisonics (FOA): log-mel spectrograms and the intensity vector.

There are seven planes. The first four are the log-mel spectrograms of W, Y, Z and X. The last three are the intensity
vector along Y, Z and X, which points towards the source of the sound.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seldkit.config.bases import IntensityOptions, MelOptions
from seldkit.config.options import Conflict, option
from seldkit.features.extractor import MelExtractor, pick_planes, source_channels
from seldkit.features.filters import decibels, power_spectrum


@dataclass(frozen=True)
class LogmelIvOptions(IntensityOptions):
    """The official baseline's features for FOA are four log-mel spectrograms and the intensity vector."""

    can_overlay = True
    name: str = option("logmel_iv", "the kind of feature")
    highest_hz: float = option(0.0, "upper edge of the mel bands; 0 means half the sample rate", 0)
    top_db: float = option(0.0, "floor of the levels in dB below a recording's peak; 0 is none, the baseline has 80", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        lowest = 2 * self.mels * self.rate / self.fft  # below this, some bands would hold no FFT bin
        if self.highest_hz and not lowest <= self.highest_hz <= self.rate / 2:
            raise Conflict("highest_hz", f"must be 0, or lie between {lowest:g} and {self.rate / 2:g} Hz")


class IntensityExtractor(MelExtractor):
    """This is the base class of features with seven planes: W, Y, Z and X in dB, then the intensity along Y, Z and X.

    Each plane starts with its mel bands. Other values may follow them.
    """

    def swap(self, features: Tensor, rotations: np.ndarray) -> Tensor:
        """Apply channel swaps (batch, 3, 3) to features (batch, 7, frame, bins), and return the same shape."""
        return swap_intensity(features, rotations)

    def spectrograms(self, features: Tensor) -> Tensor:
        """Return a view of the mel bands (batch, 7, frame, mels) of features (batch, 7, frame, bins)."""
        return features[..., : self.options.mels]


class LogmelIv(IntensityExtractor):
    """The intensity is divided by the energy in each FFT bin, and is then mel-filtered, as in the official baseline."""

    frames_last = True
    swap = IntensityExtractor.swap  # see `Extractor.has_swap_rule`

    def __init__(self, options: MelOptions) -> None:
        super().__init__(options, highest_hz=options.highest_hz)

    def describe(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Return features (7, frame, mels) for the two parts of the STFT, each (4, frame, fft / 2 + 1)."""
        power = power_spectrum(real, imaginary)
        # The energy is |W|^2 + (|Y|^2 + |Z|^2 + |X|^2) / 3 + 1e-8, which is the official baseline's formula.
        w, y, z, x = power.unbind()
        energy = torch.add(w, (y + z).add_(x), alpha=1 / 3).add_(1e-8)
        intensity = active_intensity(real, imaginary).div_(energy)
        return torch.cat([decibels(self.mel(power)), self.mel(intensity)])


def active_intensity(real: Tensor, imaginary: Tensor) -> Tensor:
    """Return Re(conj(W) * [Y, Z, X]) as (3, frame, bin), for the two parts of a FOA STFT, each (4, frame, bin)."""
    return (real[0] * real[1:]).addcmul_(imaginary[0], imaginary[1:])


def swap_intensity(features: Tensor, rotations: np.ndarray) -> Tensor:
    """Apply channel swaps (batch, 3, 3) to the levels of FOA and an intensity vector (batch, 7, frame, bins)."""
    source, sign = source_channels("foa", rotations)
    # The intensity of channel c is plane c + 3. It takes the channel's sign, while a level has no sign.
    planes = np.hstack([source, source[:, 1:] + 3])
    signs = np.hstack([np.ones_like(sign), sign[:, 1:]])
    return pick_planes(features, planes, signs)
