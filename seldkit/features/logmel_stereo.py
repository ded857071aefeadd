"""Features for stereo: log-mel spectrograms, and the balance and the correlation of the two channels.

There are four planes. The first two are the log-mel spectrograms of the left channel L and the right channel R. The
other two are computed in each FFT bin, and are then mel-filtered:

    balance     = (|L|^2 - |R|^2)   / (|L|^2 + |R|^2)
    correlation = 2 Re(conj(L) * R) / (|L|^2 + |R|^2)

Stereo that is made from first-order Ambisonics (FOA) by the mid-side method has L = W + Y and R = W - Y. Its balance is
the intensity along Y, divided by the energy.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seldkit.config.bases import MelOptions
from seldkit.config.options import option
from seldkit.features.extractor import MelExtractor, pick_planes, source_channels
from seldkit.features.filters import decibels, power_spectrum

_BALANCE_PLANE = 2
_CORRELATION_PLANE = 3


@dataclass(frozen=True)
class LogmelStereoOptions(MelOptions):
    """The features for stereo are two log-mel spectrograms, and the balance and the correlation of the channels."""

    array = "stereo"
    name: str = option("logmel_stereo", "the kind of feature")


class LogmelStereo(MelExtractor):
    """This extractor computes log-mel spectrograms, the balance and the correlation."""

    frames_last = True

    def describe(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Return features (4, frame, mels) for the two parts of the STFT, each (2, frame, fft / 2 + 1)."""
        power = power_spectrum(real, imaginary)
        balance = power[0] - power[1]
        correlation = 2 * (real[0] * real[1] + imaginary[0] * imaginary[1])
        total_power = power.sum(0).add_(1e-8)  # the offset keeps digital silence finite
        spatial = torch.stack([balance, correlation]).div_(total_power)
        return torch.cat([decibels(self.mel(power)), self.mel(spatial)])

    def swap(self, features: Tensor, rotations: np.ndarray) -> Tensor:
        """Apply channel swaps (batch, 3, 3) to features (batch, 4, frame, mels), and return the same shape."""
        source, _ = source_channels("stereo", rotations)
        spatial_planes = np.tile([_BALANCE_PLANE, _CORRELATION_PLANE], (len(rotations), 1))
        planes = np.hstack([source, spatial_planes])
        # Exchanging left and right mirrors the y axis. This negates the balance, and keeps the correlation.
        signs = np.ones(planes.shape)
        signs[:, _BALANCE_PLANE] = rotations[:, 1, 1]
        return pick_planes(features, planes, signs)
