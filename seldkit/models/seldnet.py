"""SELDnet, the official baseline network of DCASE 2023 and 2024.

It has three convolutional blocks, a bidirectional GRU, two layers of self-attention, and a multi-ACCDOA head. The
default sizes, the pooling and the numbers of layers are those of the official baseline. The two years differ only in
the head: see `model.head`.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from seldkit.config.bases import MultiAccdoaOptions
from seldkit.config.options import Conflict, option
from seldkit.errors import UserError
from seldkit.features.extractor import Extractor
from seldkit.models.layers import MultiAccdoaHead, pooled_convolution
from seldkit.models.network import Network
from seldkit.models.pooled_block import convolve_pool_normalize
from seldkit.targets.multi_accddoa import MultiAccddoa
from seldkit.targets.multi_accdoa import MultiAccdoa
from seldkit.targets.output_format import TRACKS

FREQUENCY_POOLS = (4, 4, 2)
_GRU_LAYERS = 2
_ATTENTION_LAYERS = 2


@dataclass(frozen=True)
class SeldNetOptions(MultiAccdoaOptions):
    """SELDnet is the official baseline of DCASE 2023."""

    name: str = option("seldnet", "the network")
    width: int = option(64, "channels of each convolution", 1, 1024)
    hidden: int = option(128, "size of the recurrent, attention and linear layers", 1, 4096)
    heads: int = option(8, "attention heads", 1)
    dropout: float = option(0.05, "dropout in every layer", 0, 0.9)
    head: Literal["tanh", "linear"] = option(
        "tanh", "tanh is the head of 2023, with distance as a log; linear is that of 2024, with distance in metres"
    )

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise Conflict("hidden", f"must be a multiple of model.heads, which is {self.heads}")


class SeldNet(Network):
    """SELDnet is a convolutional recurrent network with self-attention."""

    def __init__(self, options: SeldNetOptions, extractor: Extractor, classes: int) -> None:
        super().__init__(options, extractor, classes)
        width = options.width
        hidden = options.hidden
        dropout = options.dropout
        # The first block pools time to the label rate. All three blocks pool frequency.
        self.convolutions = nn.Sequential(
            pooled_convolution(extractor.planes, width, (self.frames_per_label, FREQUENCY_POOLS[0]), dropout),
            pooled_convolution(width, width, (1, FREQUENCY_POOLS[1]), dropout),
            pooled_convolution(width, width, (1, FREQUENCY_POOLS[2]), dropout),
        )
        bands = math.ceil(extractor.bins / math.prod(FREQUENCY_POOLS))
        self.gru = nn.GRU(width * bands, hidden, _GRU_LAYERS, batch_first=True, dropout=dropout, bidirectional=True)
        attention_layers = [_SelfAttention(hidden, options.heads, dropout) for _ in range(_ATTENTION_LAYERS)]
        self.attention = nn.Sequential(*attention_layers)
        head_type = MultiAccdoaHead
        if options.head == "linear":
            if self.format_type is not MultiAccdoa:
                raise UserError("model.head: linear gives only multi-ACCDOA; leave out either it or model.output")
            head_type = _LinearHead
            if options.distance:
                self.format = MultiAccddoa(classes, distance=True)
        self.head = nn.Sequential(nn.Linear(hidden, hidden), head_type(hidden, self.format))

    def forward(self, features: Tensor) -> Tensor:
        """Map features (batch, plane, frame, bins) to multi-ACCDOA (batch, label frame, class, track, xyz)."""
        maps = self._convolve(self.standardized(features))
        sequence = maps.transpose(1, 2).flatten(2)  # (batch, label frame, channel * band)
        # In mixed precision, cuDNN would run the GRU in float16, whose gradients underflow.
        with torch.autocast(maps.device.type, enabled=False):
            states, _ = self.gru(sequence.float())
            forwards, backwards = states.tanh().chunk(2, dim=-1)
        # The official baseline multiplies the two directions of the GRU, instead of concatenating them.
        return self.head(self.attention(forwards * backwards))

    def _convolve(self, features: Tensor) -> Tensor:
        """Map features (batch, plane, frame, bins) to maps (batch, channel, label frame, band).

        The result equals `self.convolutions(features)`. In training on a CPU, the first block uses a faster method.
        """
        first_block: Any = self.convolutions[0]
        convolution, norm, pool, relu, dropout = first_block
        is_cpu_training = self.training and norm.training and features.is_cpu  # a frozen norm is in evaluation mode
        if not is_cpu_training or features.requires_grad or torch.compiler.is_compiling():
            return self.convolutions(features)
        maps = dropout(relu(convolve_pool_normalize(features, convolution, norm, pool)))
        return self.convolutions[1:](maps)


class _LinearHead(MultiAccdoaHead):
    """This is the output layer of the official baseline of 2024, which has no activation."""

    def forward(self, states: Tensor) -> Tensor:
        """Map states (..., inputs) to vectors (..., class, track, xyz). A fourth value is the distance in metres."""
        vectors = self.directions(states).unflatten(-1, (-1, TRACKS, 3))
        if self.ranges is None:
            return vectors
        return torch.cat([vectors, self.ranges(states).unflatten(-1, (-1, TRACKS, 1))], -1)


class _SelfAttention(nn.Module):
    """This is multi-head self-attention with a residual connection, followed by layer normalization."""

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attend = nn.MultiheadAttention(size, heads, dropout, batch_first=True)
        self.norm = nn.LayerNorm(size)

    def forward(self, states: Tensor) -> Tensor:
        """Return new states (batch, label frame, size) for states of that shape."""
        # A CPU has no fused attention with dropout. Its code that also returns the weights is then the faster one.
        is_unfused = self.training and states.is_cpu
        attended, _ = self.attend(states, states, states, need_weights=is_unfused, average_attn_weights=False)
        return self.norm(states + attended)
