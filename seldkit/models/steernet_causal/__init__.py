"""The causal SteerNet, for live audio. It looks ahead by a fixed time, and keeps its state between blocks.

It has the steps of SteerNet, in the same order. Each layer that uses the whole window is replaced by one from
`layers.py`, which uses only the past. The sectors cannot follow the mean intensity either, because each one carries a
state through time. So they stand still, and the network is equivariant only to rotations by multiples of 60 degrees.
"""

import math
from dataclasses import dataclass
from typing import cast

from torch import Tensor, nn

from seldkit.config.options import option
from seldkit.features.extractor import Extractor
from seldkit.features.logmel_iv import IntensityExtractor
from seldkit.models.causal import CausalNetwork
from seldkit.models.steernet import SteerNet, SteerNetOptions
from seldkit.models.steernet.context import SectorExchange
from seldkit.models.steernet.sectors import ring_axes
from seldkit.models.steernet_causal.layers import (
    CausalCompetition,
    CausalDirectionHead,
    CausalInputs,
    CausalLstm,
    DelayedBlend,
    LongMemory,
    causal_convolution,
)


@dataclass(frozen=True)
class CausalSteerNetOptions(SteerNetOptions):
    """The causal SteerNet is for live audio. Its delay is 0.1 s for the frame itself, plus the lookahead."""

    name: str = option("steernet_causal", "the network")
    lookahead: int = option(1, "label frames of 100 ms that the network hears after the one that it answers for", 0, 10)


class CausalSteerNet(SteerNet, CausalNetwork):
    """This SteerNet answers for each label frame from the past and the next `lookahead` frames."""

    equivariant = False

    def __init__(self, options: CausalSteerNetOptions, extractor: Extractor, classes: int) -> None:
        super().__init__(options, extractor, classes)
        self.lookahead = options.lookahead
        hidden = options.hidden
        padded_mels = self.invariants.padded_mels
        bands = padded_mels // 2

        self.invariants = CausalInputs(cast(IntensityExtractor, extractor.spectral), padded_mels)
        self.middle = causal_convolution(self.middle)
        self.top = causal_convolution(self.top)
        self.competition = CausalCompetition(options.width, bands, self.frames_per_label)
        self.context = nn.Sequential(DelayedBlend(hidden, self.lookahead), SectorExchange(hidden))
        for _ in range(options.layers):
            self.context.extend([CausalLstm(hidden), LongMemory(hidden), SectorExchange(hidden)])
        self.steering = CausalDirectionHead(options.width, hidden, bands, classes, self.lookahead)
        if self.ranging is not None:
            self.ranging.layers[0] = CausalLstm(hidden)

    def _predict_sectors(self, features: Tensor, bfloat16: bool) -> tuple[Tensor, Tensor, Tensor]:
        logits, positions, axes = super()._predict_sectors(features, bfloat16)
        return self.aligned(logits), self.aligned(positions), axes

    def _place_sectors(self, intensity: Tensor) -> Tensor:
        """Put the first sector at the front. In training, each crop's ring is rotated at random, as augmentation."""
        first_azimuth = intensity.new_zeros(len(intensity), 1)
        if self.training:
            first_azimuth = 2 * math.pi * first_azimuth.uniform_(generator=self.generator)
        return ring_axes(first_azimuth)
