"""The waveform as a feature, alone or beside another feature.

The samples are cut into frames, and stored as extra planes after those of the other feature. So the waveform is dumped,
cropped, swapped and cut into windows by the same code as any feature. Frame t holds the samples from t * hop up to
(t + 1) * hop. If a plane has fewer than `hop` bins, one audio channel takes several planes, and zeros fill the last
one.

A network gets the samples back from `Network.waveform`.
"""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seldkit.config.bases import FeatureOptions
from seldkit.config.options import option
from seldkit.features.extractor import NO_LOCK, Extractor, pick_planes, source_channels
from seldkit.io.audio import Audio


@dataclass(frozen=True)
class WaveformOptions(FeatureOptions):
    """The waveform alone is for a network that learns its own features."""

    has_spectrogram = False
    name: str = option("waveform", "the kind of feature")
    waveform: Literal["first", "all"] = option("all", "audio channels whose samples the network gets")

    def ineffective_settings(self) -> dict[str, str]:
        """Return the keys of the STFT, each with the reason why it has no effect."""
        return dict.fromkeys(["fft", "window"], "the waveform alone needs no STFT")


class WaveformLayout(NamedTuple):
    """A layout says where the samples lie in the features."""

    first_plane: int
    channels: int
    hop: int

    def unpack(self, features: Tensor) -> Tensor:
        """Return the waveform (batch, channel, sample) that features (batch, plane, frame, bins) hold."""
        planes = features[:, self.first_plane :].unflatten(1, (self.channels, -1))
        frames = planes.transpose(2, 3).flatten(3)  # (batch, channel, frame, padded hop)
        return frames[..., : self.hop].flatten(2)


class Waveform(Extractor):
    """This extractor gives the planes of the extractor `beside`, if there is one, and then those of the waveform."""

    def __init__(self, options: FeatureOptions, beside: Extractor | None = None) -> None:
        super().__init__(options)
        self.beside = beside
        self.context = beside.context if beside else 0
        self.bins = beside.bins if beside else options.hop
        kept_channels = self.channels if options.waveform == "all" else 1
        self.layout = WaveformLayout(beside.planes if beside else 0, kept_channels, options.hop)
        self._planes_per_channel = math.ceil(options.hop / self.bins)
        self.planes = self.layout.first_plane + kept_channels * self._planes_per_channel

    @property
    def spectral(self) -> Extractor:
        """This is the extractor of the planes beside the waveform."""
        return self.beside or self

    @torch.no_grad()
    def forward(self, waveform: Tensor) -> Tensor:
        """Return features (batch, plane, frame, bins) for audio (batch, sample, channel), cut as `read` cuts it."""
        planes = self.waveform_planes(waveform)
        if self.beside is None:
            return planes
        return torch.cat([self.beside(waveform[:, : self.beside.samples_for(planes.shape[2])]), planes], 1)

    def waveform_planes(self, waveform: Tensor) -> Tensor:
        """Return only those planes of `forward` that hold the samples."""
        return self._pack(self.without_margins(waveform).mT[:, : self.layout.channels])

    def extract(self, audio: Audio, first: int, frames: int, lock: AbstractContextManager = NO_LOCK) -> Tensor:
        """Return features (1, plane, frame, bins) of a part of a recording. `beside` may read other parts of it too."""
        hop = self.options.hop
        with lock:
            samples = audio.read(first * hop, (first + frames) * hop, self.options.rate)
        planes = self._pack(torch.from_numpy(samples).to(self.window.device).T[None, : self.layout.channels])
        if self.beside is None:
            return planes
        return torch.cat([self.beside.extract(audio, first, frames, lock), planes], 1)

    def samples_for(self, frames: int) -> int:
        """Return the number of samples for this many frames. The last hop may end later than the last STFT window."""
        return max(super().samples_for(frames), self.lead_samples + frames * self.options.hop)

    def swap(self, features: Tensor, rotations: np.ndarray) -> Tensor:
        """Apply channel swaps (batch, 3, 3) to features (batch, plane, frame, bins), and return the same shape."""
        first_plane = self.layout.first_plane
        source, sign = (values[:, : self.layout.channels] for values in source_channels(self.array, rotations))
        # All planes of one audio channel move together.
        count = self._planes_per_channel
        planes = first_plane + (count * source[..., None] + np.arange(count)).reshape(len(source), -1)
        swapped = pick_planes(features, planes, sign.repeat(count, axis=1))
        if self.beside is None:
            return swapped
        return torch.cat([self.beside.swap(features[:, :first_plane], rotations), swapped], 1)

    @property
    def has_swap_rule(self) -> bool:
        """This is true if `swap` can be used. Only in FOA does the first channel stay the same under every swap."""
        has_needed_channels = self.options.waveform == "all" or self.array == "foa"
        return has_needed_channels and (self.beside is None or self.beside.has_swap_rule)

    def spectrograms(self, features: Tensor) -> Tensor:
        """Return a view of the spectrograms in features (batch, plane, frame, bins). The waveform is left out."""
        planes = features[:, : self.layout.first_plane]
        return self.beside.spectrograms(planes) if self.beside else planes

    def _pack(self, samples: Tensor) -> Tensor:
        """Cut a waveform (batch, channel, sample) into planes (batch, plane, frame, bins)."""
        hop = self.options.hop
        frames = F.pad(samples.unflatten(2, (-1, hop)), (0, self._planes_per_channel * self.bins - hop))
        return frames.unflatten(3, (-1, self.bins)).transpose(2, 3).flatten(1, 2)
