"""SALSA (Nguyen et al. 2022), the spatial cue-augmented log-spectrogram, for FOA. `salsa_mic.py` has it for MIC.

There are seven planes. The first four are the log spectrograms of W, Y, Z and X, on a linear frequency axis. The last
three are the eigenvector-based intensity vector (EIV) along Y, Z and X. It is a unit vector that points at the source,
and comes from the principal eigenvector of the channels' covariance over seven frames.

The EIV is zero except in the time-frequency bins that hold a single source. Such a bin passes two tests:

1. The magnitude test: the bin stands out from the noise floor. See `noise_floor.py`.
2. The coherence test: the largest eigenvalue of the covariance is more than five times the second largest.
"""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seldkit.config.bases import FeatureOptions
from seldkit.config.options import option
from seldkit.features.extractor import NO_LOCK, Extractor
from seldkit.features.filters import decibels, power_spectrum
from seldkit.features.logmel_iv import swap_intensity
from seldkit.features.noise_floor import NoiseTracker
from seldkit.features.recording_cache import RecordingCache
from seldkit.features.salsa_lite import require_rising_edges
from seldkit.io.audio import Audio

_COHERENCE_RATIO = 5
_BINS_PER_GROUP = 8  # above `linear_hz`, this many FFT bins are averaged
_FRAMES_PER_BLOCK = 100  # the covariances of this many frames stay in a CPU's cache
_TINY = 1e-30  # a guard against dividing by zero in digital silence

_trackers: RecordingCache[NoiseTracker] = RecordingCache(128)  # a tracker holds 7 MB for each hour of audio


@dataclass(frozen=True)
class SalsaOptions(FeatureOptions):
    """SALSA (Nguyen et al. 2022) has four log spectrograms and the eigenvector-based intensity vector, for FOA."""

    name: str = option("salsa", "the kind of feature")
    fft: int = option(512, "FFT size in samples", 16, 16384)
    window: int = option(512, "length of the Hann window in samples", 16, 16384)
    hop: int = option(300, "samples between frames; 100 ms must be a whole number of hops", 8)
    lowest_hz: float = option(50.0, "lower edge of the spatial planes", 0)
    aliasing_hz: float = option(9000.0, "upper edge of the spatial planes", 0)
    linear_hz: float = option(9000.0, "above this frequency, the spectrograms average groups of 8 FFT bins", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_rising_edges(self, self.lowest_hz, self.aliasing_hz, "linear_hz")

    def bin_of(self, hertz: float) -> int:
        """Return the index of the last FFT bin that is not above this frequency."""
        return int(hertz * self.fft / self.rate)


class Salsa(Extractor):
    """This extractor computes SALSA. Column k of every plane is FFT bin k + 1, because the bin at 0 Hz is left out."""

    context = 3  # the covariance takes this many frames on each side
    options: SalsaOptions

    def __init__(self, options: SalsaOptions) -> None:
        super().__init__(options)
        self.spatial_bins = slice(max(options.bin_of(options.lowest_hz), 1), options.bin_of(options.aliasing_hz))

    @torch.no_grad()
    def forward(self, waveform: Tensor) -> Tensor:
        """Return features (batch, 7, frame, bins) for audio (batch, sample, 4), cut as `read` cuts it.

        Each crop counts as a recording of its own, so the noise floor starts at its first frame. For a part of a longer
        recording, use `extract`.
        """
        first_channels = self.without_margins(waveform)[..., 0].cpu().numpy()
        frames = first_channels.shape[1] // self.options.hop

        def magnitude_test(samples: np.ndarray) -> np.ndarray:
            return self._new_tracker(len(samples)).passes(lambda start, stop: samples[start:stop], 0, frames)

        return self._in_blocks(waveform, np.stack([magnitude_test(samples) for samples in first_channels]))

    @torch.no_grad()
    def extract(self, audio: Audio, first: int, frames: int, lock: AbstractContextManager = NO_LOCK) -> Tensor:
        """Return features (1, 7, frame, bins) of a part of a recording, with the noise floor of the whole recording."""
        rate = self.options.rate
        samples = math.ceil(audio.samples * rate / audio.rate)
        with lock:
            waveform = self._read_waveform(audio, first, frames)
            tracker = _trackers.get(audio, self.options, lambda: self._new_tracker(samples))
            is_loud = tracker.passes(lambda start, stop: audio.read(start, stop, rate)[:, 0], first, frames)
        return self._in_blocks(waveform, is_loud[None])

    def describe(self, real: Tensor, imaginary: Tensor, is_loud: Tensor | None = None) -> Tensor:
        """Return features (7, ..., frame, bins) for the two parts of the STFT, each (4, ..., frame + 6, fft / 2 + 1).

        `is_loud` (..., frame, spatial bin) is the result of the magnitude test. Without it, all bins pass that test.
        """
        own_frames = slice(self.context, -self.context)
        levels = self._levels(power_spectrum(real[..., own_frames, :], imaginary[..., own_frames, :]))
        spectra = torch.complex(real[..., self.spatial_bins], imaginary[..., self.spatial_bins])
        if is_loud is None:
            is_loud = torch.ones_like(spectra[0, ..., own_frames, :], dtype=torch.bool)
        margins = self.spatial_bins.start - 1, levels.shape[-1] - (self.spatial_bins.stop - 1)
        return torch.cat([levels, F.pad(self.spatial_planes(spectra, is_loud), margins)])

    def spatial_planes(self, spectra: Tensor, is_loud: Tensor) -> Tensor:
        """Return the cues (3, ..., frame, spatial bin) for the complex STFT (4, ..., frame + 6, spatial bin)."""
        offsets = range(2 * self.context + 1)
        if torch.compiler.is_compiling():  # the shapes in an exported graph cannot depend on which bins are loud
            neighbours = [spectra.narrow(-2, offset, is_loud.shape[-2]).flatten(1) for offset in offsets]
            return torch.where(is_loud, self._coherent_cues(neighbours).unflatten(1, is_loud.shape), 0)

        # Only the loud bins are analysed. They are gathered along one axis, and put back afterwards.
        (earliest,) = F.pad(is_loud, (0, 0, 0, 2 * self.context)).flatten().nonzero(as_tuple=True)
        rows = spectra.flatten(1)
        bins = spectra.shape[-1]
        cues = self._coherent_cues([rows[:, offset * bins :].index_select(1, earliest) for offset in offsets])
        planes = cues.new_zeros(len(cues), *is_loud.shape)
        planes[:, is_loud] = cues
        return planes

    def spatial_cues(self, eigenvectors: Tensor) -> Tensor:
        """Return the EIV (3, bin) for eigenvectors (4, bin)."""
        intensity = eigenvectors[1:].real
        return intensity * intensity.square().sum(0).add_(_TINY).rsqrt_()

    def _coherent_cues(self, neighbours: list[Tensor]) -> Tensor:
        """Return the cues (3, bin) for the spectra (4, bin) of seven frames. A bin that is not coherent gets zeros."""
        eigenvectors, is_coherent = principal_eigenvectors(neighbours)
        return torch.where(is_coherent, self.spatial_cues(eigenvectors), 0)

    def swap(self, features: Tensor, rotations: np.ndarray) -> Tensor:
        """Apply channel swaps (batch, 3, 3) to features (batch, 7, frame, bins), and return the same shape."""
        return swap_intensity(features, rotations)

    def _new_tracker(self, samples: int) -> NoiseTracker:
        return NoiseTracker(samples, self.window.cpu(), self.options.hop, self.spatial_bins)

    def of_loud_bins(self, waveform: Tensor, is_loud: Tensor) -> Tensor:
        """Map audio (batch, sample, 4) and its magnitude test (batch, frame, bin) to (batch, 7, frame, bins)."""
        frames = waveform.permute(2, 0, 1).contiguous().unfold(-1, self.options.fft, self.options.hop)
        spectra = torch.fft.rfft(frames * self.window)
        return self.describe(spectra.real, spectra.imag, is_loud).transpose(0, 1)

    def _in_blocks(self, waveform: Tensor, is_loud: np.ndarray) -> Tensor:
        """Return the result of `of_loud_bins`. On a CPU, it is computed for a few frames at a time."""
        size = is_loud.shape[1] if waveform.is_cuda else _FRAMES_PER_BLOCK
        blocks = []
        for index, loud_bins in enumerate(torch.from_numpy(is_loud).to(waveform.device).split(size, 1)):
            samples = waveform[:, index * size * self.options.hop :][:, : self.samples_for(loud_bins.shape[1])]
            blocks.append(self.of_loud_bins(samples, loud_bins))
        return torch.cat(blocks, dim=2)

    def _levels(self, power: Tensor) -> Tensor:
        """Map power spectra (..., fft / 2 + 1) to dB (..., bins). The bins above `linear_hz` are averaged in groups."""
        stop = self.options.bin_of(self.options.linear_hz) + 1
        # As in the authors' code, the bin at half the rate is in no group, and zeros complete the last group.
        high = power[..., stop:-1]
        groups = math.ceil(high.shape[-1] / _BINS_PER_GROUP)
        high = F.pad(high, (0, groups * _BINS_PER_GROUP - high.shape[-1])).unflatten(-1, (groups, _BINS_PER_GROUP))
        return decibels(torch.cat([power[..., 1:stop], high.mean(-1)], dim=-1))


def principal_eigenvectors(frames: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Analyse the covariance of the channels over some frames, each a complex spectrum (channel, bin).

    Calling an eigensolver for each bin would be slow. Here each step works on the matrices of all bins at once.

    Returns:
        The principal eigenvector times the conjugate of its first element (channel, bin). It is valid only where the
        coherence test is passed.
        Whether each bin passes the coherence test (bin,).
    """
    covariance = _sum_of_outer_products(frames)
    covariance = covariance * _trace(covariance).add(_TINY).reciprocal()
    # Squaring a matrix squares its eigenvalues. In a coherent bin, the second one is below 1/5 of the first, and so
    # below 1/5^8 of it after three squarings. What remains is u u^H, the projection on the principal eigenvector u.
    projection = covariance
    for _ in range(3):
        projection = _sum_of_outer_products(list(projection.unbind(1)))
    projection = projection * _trace(projection).add(_TINY).reciprocal()
    largest = (covariance * projection.transpose(0, 1)).sum((0, 1)).real

    # Without its principal part, the covariance must have all eigenvalues below `limit`. That is so if `excess`, with
    # `limit` added to its diagonal, is positive definite. Gaussian elimination then finds only positive pivots.
    limit = largest / _COHERENCE_RATIO
    excess = projection * largest - covariance
    is_coherent = torch.ones_like(largest, dtype=torch.bool)
    while len(excess):
        pivot = excess[0, 0].real + limit
        is_coherent &= pivot > 0
        excess = excess[1:, 1:] - excess[1:, :1] * (excess[:1, 1:] * pivot.reciprocal())
    return projection[:, 0], is_coherent


def _sum_of_outer_products(vectors: list[Tensor]) -> Tensor:
    """Return the sum of v v^H as (row, column, bin), for complex vectors v, each (row, bin)."""
    total = vectors[0][:, None] * vectors[0].conj_physical()
    for vector in vectors[1:]:
        total.addcmul_(vector[:, None], vector.conj_physical())
    return total


def _trace(matrices: Tensor) -> Tensor:
    """Return the real trace (bin,) of Hermitian matrices (row, column, bin)."""
    return matrices.diagonal().transpose(0, 1).sum(0).real
