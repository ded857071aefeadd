"""SteerNet's sector pooling: the sectors compete for the patches, and each pools the features of its own patches.

A patch is one label frame of 100 ms by one band of two mels. A patch is so small that one source usually dominates
it. A sector that pools only the patches from its own direction therefore receives mostly one source.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.features.filters import transposed
from seldkit.models.steernet.sectors import SECTORS, dot

_TRUST_HIDDEN = 32


class Patches(NamedTuple):
    """This is the result of `Competition` for all patches of a batch."""

    vectors: Tensor
    """The intensity vector of each patch (batch, frame, xyz, band)."""
    shares: Tensor
    """The share of each patch that each sector gets (batch, frame, sector, band). A patch's shares add up to 1."""
    trust: Tensor
    """Logits (batch, 1 or frame, 1, band) of how reliable the directions of each band are in this window."""


class Competition(nn.Module):
    """This layer gives each patch one intensity vector, and shares the patch among the sectors by that vector."""

    def __init__(self, channels: int, bands: int, frames_per_label: int) -> None:
        super().__init__()
        # A cell is one feature frame by one mel. The layer gives a weight to each cell, and a sharpness to the patch.
        # The higher the sharpness, the more of the patch goes to the nearest sector.
        cells_per_patch = 2 * frames_per_label
        self.cells = nn.Linear(channels, cells_per_patch + 1)

        first = nn.Linear(2 * bands, _TRUST_HIDDEN)
        last = nn.Linear(_TRUST_HIDDEN, 2 * bands)
        last.weight.data *= 0.1  # so that all bands start with about the same trust
        self.trust = nn.Sequential(first, nn.ReLU(), last)

    def forward(self, patch_features: Tensor, intensity: Tensor, axes: Tensor) -> Patches:
        """Return the vector of each patch, its shares, and the trust in each band.

        Args:
            patch_features: (batch, frame, band, channel), the output of the first convolution.
            intensity: (batch, xyz, frame, feature frame within the frame, mels).
            axes: (batch, sector, xyz), the centres of the sectors.
        """
        # The cells become (batch, frame, xyz, cell, band). With bands last, the softmax and the sum run over long rows.
        batch, _, frames, _, mels = intensity.shape
        cells = transposed(intensity.reshape(-1, mels // 2, 2)).view(batch, 3, frames, -1, mels // 2).transpose(1, 2)
        logits = self.cells(patch_features).mT.contiguous().to(cells.dtype)
        # The vector of a patch is a weighted mean of its cells. The network can thus prefer the cleanest cells.
        cell_weights = logits[:, :, None, :-1].softmax(3)
        vectors = (cell_weights * cells).sum(3)

        statistics = self._band_statistics(vectors.detach())
        band_sharpness, trust = self.trust(statistics).chunk(2, -1)
        # The sharpness is the inverse temperature of the softmax. The constants make it start near 8.
        sharpness = 8 * F.softplus(logits[:, :, -1:] + (band_sharpness + 0.5))
        alignment = axes[:, None] @ vectors
        return Patches(vectors, (alignment * sharpness).softmax(2), trust)

    def _band_statistics(self, vectors: Tensor) -> Tensor:
        """Summarize the vectors (batch, frame, xyz, band) in two numbers per band (batch, 1 or frame, 1, 2 * band).

        The first is the mean length of the band's vectors. The second is their mean cosine to the vectors of the lower
        half of the bands. A band with spatial aliasing has short vectors that disagree with the low bands.
        """
        low_bands = vectors[..., : vectors.shape[-1] // 2].mean(3, keepdim=True)
        lengths = dot(vectors, vectors, 2).sqrt_()
        per_frame = [torch.ones_like(lengths), lengths, dot(vectors, low_bands, 2), lengths * low_bands.norm(dim=2)]
        frames, length, dot_product, length_product = self._sum_over_time(torch.stack(per_frame, 2)).split(1, 2)
        agreement = dot_product / (length_product + 1e-6)
        # The factors and offsets were chosen by hand, to bring both numbers to a range around zero.
        return torch.cat([8 * length / frames - 2, 4 * agreement - 2], 3)

    def _sum_over_time(self, values: Tensor) -> Tensor:
        """Sum values (batch, frame, ...) over the whole window, to (batch, 1, ...)."""
        return values.sum(1, keepdim=True)


class SectorPooling(nn.Module):
    """This layer sums the maps of the convolutions over frequency, weighted by each sector's shares of the patches."""

    def __init__(self, channels: tuple[int, ...], bands: int, hidden: int) -> None:
        """`channels` gives the number of channels of each map.

        The first map has `bands` / 2 bands, and each later map has half as many as the one before.
        """
        super().__init__()
        sizes = [bands // 2**depth * width for depth, width in enumerate(channels, start=1)]
        # Each band of each map has its own projection (channel, hidden). They are stacked in one matrix per map.
        self.band_weights = nn.ParameterList(torch.randn(size, hidden) / size**0.5 for size in sizes)
        self.spectrum = nn.Linear(2 * bands, hidden)
        self.norm = nn.LayerNorm(hidden)

    def forward(self, maps: list[Tensor], level: Tensor, shares: Tensor) -> Tensor:
        """Return the state of each sector (batch, frame, sector, hidden).

        Args:
            maps: The outputs of the convolutions, each (batch, channel, frame, its own number of bands).
            level: (batch, frame, 1, band), the scaled level of each patch.
            shares: (batch, frame, sector, band), from `Competition`.
        """
        # The state starts from the sector's own spectrum: its share of each band, and that share times the band's
        # level. The factor of 3 was chosen by hand.
        shares = shares.to(maps[0].dtype)
        level = level.to(shares.dtype)
        own_spectrum = 3 * torch.cat([shares - 1 / SECTORS, shares * level], -1)
        states = self.spectrum(own_spectrum).flatten(0, 1)

        shares = SECTORS * shares.flatten(0, 1)  # (batch * frame, sector, band), with a mean of 1
        for feature_map, weights in zip(maps, self.band_weights):
            # Each band is projected once, before it is shared among the sectors. So each sector adds little work.
            # Going through whole rows gives the gradient the memory layout of the map, which is faster later on.
            _, channels, _, bands = feature_map.shape
            rows = feature_map.permute(0, 2, 3, 1).reshape(-1, bands * channels)
            by_band = rows.unflatten(1, (bands, channels)).transpose(0, 1)  # (band, batch * frame, channel)
            projected = _dense(by_band).bmm(weights.unflatten(0, (bands, channels)))
            # This map has half as many bands as the one before, so neighbouring shares are averaged.
            shares = (shares[..., 0::2] + shares[..., 1::2]) / 2
            states = states.baddbmm(shares, _dense(projected.transpose(0, 1)))
        return self.norm(states).unflatten(0, (len(level), -1))


def _dense(matrices: Tensor) -> Tensor:
    """Copy matrices in bfloat16 to contiguous memory. Otherwise each product with them would make a slower copy."""
    return matrices.contiguous() if matrices.dtype == torch.bfloat16 else matrices
