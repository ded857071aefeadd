"""Operations on spectra that several features use: power, decibels, and librosa's filter banks as torch layers."""

from contextlib import suppress
from importlib import import_module

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.common.files import cache_folder, replacing

FLOOR_DB = -100.0
"""The level of digital silence. It equals a power of 1e-10, which is also librosa's lower limit."""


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


def transposed(matrices: Tensor) -> Tensor:
    """Return matrices (batch, row, column) as (batch, column, row), with the values of each new row side by side."""
    if not matrices.is_cpu or torch.compiler.is_compiling():
        return matrices.mT.contiguous()
    if matrices.stride(1) == 1:
        return matrices.mT
    # A channel shuffle is a transposition. In the channels-last format it is three times as fast as `contiguous`.
    batch, rows, columns = matrices.shape
    pixels = matrices.reshape(batch, 1, 1, rows * columns).permute(0, 3, 1, 2)
    return F.channel_shuffle(pixels, rows).reshape(batch, columns, rows)


class MelFilter(nn.Module):
    """This layer applies librosa's mel filter bank.

    Nearly all of the bank is zero. So on a CPU, each mel band adds up only the FFT bins that it uses.
    """

    bank: Tensor
    """The whole filter bank (FFT bin, mels)."""
    used_bins: Tensor
    """The FFT bin of each weight that is not zero (weight,), for one band after the other."""
    weights: Tensor
    """The values of those weights (weight,)."""
    band_starts: Tensor
    """The index of each band's first weight (mels,)."""

    def __init__(self, rate: int, fft: int, mels: int, lowest: float = 0.0, highest: float = 0.0) -> None:
        """`lowest` and `highest` are the outer edges of the bands in Hz. A `highest` of 0 means half the rate."""
        super().__init__()
        edges = {"fmin": lowest, "fmax": highest} if highest else {"fmin": lowest}
        self.register_buffer("bank", filter_bank("mel", sr=rate, n_fft=fft, n_mels=mels, **edges))
        bands, bins = self.bank.T.nonzero(as_tuple=True)
        self.register_buffer("used_bins", bins.contiguous(), persistent=False)
        self.register_buffer("weights", self.bank[bins, bands], persistent=False)
        self.register_buffer("band_starts", (bands < torch.arange(mels)[:, None]).sum(1), persistent=False)

    def forward(self, spectra: Tensor) -> Tensor:
        """Map spectra (..., fft / 2 + 1) to mel bands (..., mels)."""
        if not spectra.is_cpu or torch.compiler.is_compiling() or spectra.ndim != 3:
            return spectra @ self.bank
        # For each band, `embedding_bag` computes a weighted sum of some rows of a plane (FFT bin, frame).
        filtered = [
            F.embedding_bag(self.used_bins, plane, self.band_starts, mode="sum", per_sample_weights=self.weights)
            for plane in transposed(spectra)
        ]
        return torch.stack(filtered).mT
