"""SALSA (Nguyen et al. 2022) for the MIC format, a tetrahedral array. Read `salsa.py` first.

The last three planes are the eigenvector-based phase vector (EPV). Each compares one microphone with the first, and
gives the difference in metres between the sound's paths to the two.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seldkit.config.options import option
from seldkit.features.salsa import Salsa, SalsaOptions
from seldkit.features.salsa_lite import swap_path_differences
from seldkit.microphones import SPEED_OF_SOUND


@dataclass(frozen=True)
class SalsaMicOptions(SalsaOptions):
    """SALSA (Nguyen et al. 2022) has four log spectrograms and the eigenvector-based phase vector, for MIC."""

    array = "mic"
    name: str = option("salsa_mic", "the kind of feature")
    aliasing_hz: float = option(4000.0, "upper edge of the spatial planes", 0)


class SalsaMic(Salsa):
    """This extractor takes path differences from the phases of the principal eigenvector."""

    wavenumbers: Tensor
    """The radians per metre in each column of a plane, up to the aliasing edge (columns,)."""

    def __init__(self, options: SalsaMicOptions) -> None:
        super().__init__(options)
        hertz = torch.arange(1, self.spatial_bins.stop) * options.rate / options.fft
        self.register_buffer("wavenumbers", 2 * math.pi * hertz / SPEED_OF_SOUND)

    def spatial_planes(self, spectra: Tensor, is_loud: Tensor) -> Tensor:
        """Return the EPV (3, ..., frame, spatial bin) in metres, for the arguments of `Salsa.spatial_planes`."""
        return super().spatial_planes(spectra, is_loud) / self.wavenumbers[self.spatial_bins.start - 1 :]

    def spatial_cues(self, eigenvectors: Tensor) -> Tensor:
        """Return the phases (3, bin) in radians for eigenvectors (4, bin)."""
        return eigenvectors[1:].angle()

    def swap(self, features: Tensor, rotations: np.ndarray) -> Tensor:
        """Apply channel swaps (batch, 3, 3) to features (batch, 7, frame, bins), and return the same shape.

        As in the authors' augmentation, the magnitude test stays that of the microphone that was first before the swap.
        """
        return swap_path_differences(features, rotations, self.array, self.wavenumbers)
