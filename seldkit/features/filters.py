"""Operations on spectra that several features use: power, decibels, and librosa's filter banks as torch layers."""

from contextlib import suppress
from importlib import import_module

import numpy as np
import torch
from torch import Tensor, nn

from seldkit.common.files import cache_folder, replacing

FLOOR_DB = -100.0
"""The level of digital silence. It equals a power of 1e-10, which is also librosa's lower limit."""
_MELS_PER_BLOCK = 16  # chosen by hand


def power_spectrum(real: Tensor, imaginary: Tensor) -> Tensor:
    """Return the squared magnitude of spectra (..., bin), which are given as their real and imaginary parts."""
    return (real * real).addcmul_(imaginary, imaginary)


def decibels(power: Tensor) -> Tensor:
    """Convert powers of any shape to dB, with a fixed floor of -100 dB.

    librosa's default floor lies 80 dB under the peak. That would make a frame depend on the other frames.
    """
    return power.clamp_min(10 ** (FLOOR_DB / 10)).log10_().mul_(10)


def filter_bank(kind: str, **settings: float) -> Tensor:
    """Return `librosa.filters.<kind>(**settings)` as a matrix (FFT bin, band).

    The matrix is cached on disk, because importing librosa takes seconds.
    """
    name = "_".join([kind, *(f"{key}{value}" for key, value in settings.items())])
    path = cache_folder() / f"{name}.npy"
    with suppress(OSError, ValueError, EOFError):  # the file may be missing or damaged
        return torch.from_numpy(np.load(path))
    build_bank = getattr(import_module("librosa.filters"), kind)
    bank = np.ascontiguousarray(build_bank(**settings).T)
    with suppress(OSError), replacing(path) as scratch:  # the home folder may be read-only
        np.save(scratch, bank)
    return torch.from_numpy(bank)


class MelFilter(nn.Module):
    """This layer applies librosa's mel filter bank.

    Nearly all of the bank is zero. For speed, each block of mel bands is multiplied only by the FFT bins that it uses.
    """

    bank: Tensor
    """The whole filter bank (FFT bin, mels)."""

    def __init__(self, rate: int, fft: int, mels: int, lowest: float = 0.0, highest: float = 0.0) -> None:
        """`lowest` and `highest` are the outer edges of the bands in Hz. A `highest` of 0 means half the rate."""
        super().__init__()
        edges = {"fmin": lowest, "fmax": highest} if highest else {"fmin": lowest}
        self.register_buffer("bank", filter_bank("mel", sr=rate, n_fft=fft, n_mels=mels, **edges))
        self.blocks = []
        for first in range(0, mels, _MELS_PER_BLOCK):
            bands = slice(first, first + _MELS_PER_BLOCK)
            used_bins = self.bank[:, bands].any(1).nonzero().flatten().tolist()
            # Very narrow bands may hold no FFT bin at all. Their filters are all zero, so any bin can be used.
            bins = slice(used_bins[0], used_bins[-1] + 1) if used_bins else slice(0, 1)
            self.blocks.append((bins, bands))

    def forward(self, spectra: Tensor) -> Tensor:
        """Map spectra (..., fft / 2 + 1) to mel bands (..., mels)."""
        rows = spectra.flatten(0, -2)
        filtered = [rows[:, bins] @ self.bank[bins, bands].contiguous() for bins, bands in self.blocks]
        return torch.cat(filtered, dim=1).unflatten(0, spectra.shape[:-1])
