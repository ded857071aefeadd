"""Measure the sound field of a four-channel recording, using only the parts that are clearly louder than the noise.

The unit of measurement is a time-frequency cell: one label frame (100 ms) by one band of 100 Hz. The spatial covariance
matrix (4, 4) of a cell holds the power of each channel, and the cross-power of each pair of channels. A cell is called
direct if a single plane wave explains most of its power; see `directness`.

The thresholds in this module were chosen by hand. `benchmarks/audio_check.py` measures how well they work.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from seldkit.corpus.eigenvalues import hermitian_eigenvalues
from seldkit.events import FRAMES_PER_SECOND
from seldkit.io.audio import Audio

BINS_PER_CELL = 10
CELL_HERTZ = np.arange(150, 3000, 100)
"""The centre frequency of each band. Rumble and wind lie below these bands. Above them, real microphones are poor."""

# Which frames are measured.
_SCANNED_SECONDS = 600
_LOUDEST_FRAMES = 100
_SPREAD_FRAMES = 200
_FEWEST_FRAMES_FOR_NOISE = 5

# Which cells count as sound.
_NOISE_QUANTILE = 0.2  # this share of a band's cells, the quietest ones, is taken as its noise
_SIGNAL_TO_NOISE = 8  # a cell needs this many times the power of the noise (9 dB)
_STEADY_SOURCE_DIRECTNESS = 0.82  # quiet cells that are more direct than this hold a source, and not noise
_FAINTEST_CELL = 1e-5  # relative to the strongest cell; anything fainter may be spectral leakage from another band

# Limits on the share of clipped samples in any one channel.
_CLIPPED_FRAME = 0.002  # above this, the frame is not measured
_CLIPPED_RECORDING = 0.001  # above this, the user is told


@dataclass(frozen=True)
class SoundField:
    """The measurements of one recording.

    The channels are those that `Audio` returns. For FOA with the right convention, they are W, Y, Z, X in SN3D.
    """

    cells: np.ndarray
    """The covariance (cells, 4, 4) of each cell that holds a sound, minus the covariance of the noise."""
    bands: np.ndarray
    """The band (cells,) of each cell, as an index into `CELL_HERTZ`."""
    sound_frames: int
    """The number of label frames that these cells come from."""
    broadband: np.ndarray
    """The mean power (4,) of each channel, noise included, in the bands that hold more than a single tone."""
    clipped: np.ndarray
    """The share (4,) of each channel's samples that are clipped."""

    @property
    def is_clipped(self) -> bool:
        """True if so many samples are clipped that the user should know."""
        return bool(self.clipped.max() > _CLIPPED_RECORDING)

    @classmethod
    def measure(cls, audio: Audio) -> Self:
        """Measure up to 300 frames: the loudest ones, and others that are spread evenly over the recording."""
        spread, loudest = choose_frames(audio)
        frames = np.union1d(spread, loudest)
        blocks = read_frames(audio, frames)
        clipped_by_frame = _clipped_shares(blocks)
        # Averages use only the evenly spread frames, because the loudest frames are not typical.
        is_spread = np.isin(frames, spread)
        clipped = clipped_by_frame[is_spread].mean(0)

        # Digital silence says nothing about the noise, and clipping changes the relations between the channels.
        is_usable = blocks.any((1, 2)) & (clipped_by_frame.max(1) < _CLIPPED_FRAME)
        if np.count_nonzero(is_usable & is_spread) < _FEWEST_FRAMES_FOR_NOISE:
            return cls(np.zeros((0, 4, 4)), np.zeros(0, int), 0, np.zeros(4), clipped)
        spectra = _group_by_cell(frame_spectra(blocks))[is_usable]
        is_spread = is_spread[is_usable]
        cells = (spectra.conj().swapaxes(-1, -2) @ spectra).astype(complex)

        noise = _measure_noise(spectra[is_spread], cells[is_spread])
        power = total_power(cells)
        is_sound = (power > noise.threshold) & (power > _FAINTEST_CELL * power.max())
        is_sound[~_has_direction(cells, is_sound)] = False
        bands = np.nonzero(is_sound)[1]
        sound_frames = int(is_sound.any(1).sum())
        broadband = channel_powers(cells[is_spread][:, noise.is_broadband]).sum(1).mean(0)
        return cls(cells[is_sound] - noise.covariance[bands], bands, sound_frames, broadband, clipped)


def read_frames(audio: Audio, frames: np.ndarray) -> np.ndarray:
    """Return the samples (frames, samples, channels) of the label frames (frames,), at the file's own sample rate."""
    size = audio.rate // FRAMES_PER_SECOND
    # The samples of each channel lie together in memory, which makes the work on them several times as fast.
    blocks = np.empty((audio.channels, len(frames), size), np.float32).transpose(1, 2, 0)
    # The frames that lie in one second are read at once, because each read has a fixed cost.
    numbered_starts = enumerate((frames * audio.rate // FRAMES_PER_SECOND).tolist())
    for _, group in groupby(numbered_starts, lambda numbered: numbered[1] // audio.rate):
        starts = dict(group)
        first = min(starts.values())
        samples = audio.read(first, max(starts.values()) + size, audio.rate)
        for number, start in starts.items():
            blocks[number] = samples[start - first : start - first + size]
    return blocks


def frame_spectra(blocks: np.ndarray) -> np.ndarray:
    """Return the spectra (frames, bins, channels) of label frames (frames, samples, channels). A bin is 10 Hz wide."""
    size = blocks.shape[1]
    # NumPy computes in float32, which is faster, only if it also divides by the size. The window makes up for that.
    window = (size * np.hanning(size)).astype(np.float32)
    return np.fft.rfft(blocks * window[:, None], axis=1, norm="forward")


def channel_powers(covariances: np.ndarray) -> np.ndarray:
    """Return the power (..., channels) of each channel: the diagonal of covariances (..., channels, channels)."""
    return np.einsum("...ii->...i", covariances).real


def total_power(covariances: np.ndarray) -> np.ndarray:
    """Return the power (...) of all channels together, for covariances (..., channels, channels)."""
    return channel_powers(covariances).sum(-1)


def directness(covariances: np.ndarray) -> np.ndarray:
    """Return the share (...) of the power in covariances (..., 4, 4) that a single plane wave explains.

    This is the largest eigenvalue over the sum of all four: 1 for a plane wave, and 0.25 for independent noise.
    """
    eigenvalues = hermitian_eigenvalues(covariances).clip(0)
    return eigenvalues.max(0) / (eigenvalues.sum(0) + 1e-30)


def choose_frames(audio: Audio) -> tuple[np.ndarray, np.ndarray]:
    """Return evenly spread label frames, and the loudest frames found in up to ten minutes of the recording."""
    whole_frames = max(audio.samples * FRAMES_PER_SECOND // audio.rate, 1)
    spread = _spread_evenly(whole_frames, _SPREAD_FRAMES)
    if len(spread) == whole_frames:
        return spread, spread
    size = audio.rate // FRAMES_PER_SECOND
    seconds = _spread_evenly(whole_frames // FRAMES_PER_SECOND, _SCANNED_SECONDS)
    powers = []
    for start in (seconds * audio.rate).tolist():
        blocks = audio.read(start, start + FRAMES_PER_SECOND * size, audio.rate).reshape(FRAMES_PER_SECOND, size, -1)
        powers.append(np.einsum("fsc,fsc->f", blocks, blocks))
    scanned = (seconds[:, None] * FRAMES_PER_SECOND + np.arange(FRAMES_PER_SECOND)).ravel()
    return spread, scanned[np.argsort(np.concatenate(powers))[-_LOUDEST_FRAMES:]]


def _spread_evenly(count: int, most: int) -> np.ndarray:
    """Return at most `most` evenly spaced indices from 0 to `count` - 1."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _clipped_shares(blocks: np.ndarray) -> np.ndarray:
    """Return the share (frames, channels) of the samples that are stuck at their channel's highest or lowest value."""
    shares = np.zeros((len(blocks), blocks.shape[2]))
    for channel in range(blocks.shape[2]):
        samples = np.ascontiguousarray(blocks[..., channel])
        for limit in (samples.max(), samples.min()):
            is_at_limit = samples == limit
            if limit == 0 or np.count_nonzero(is_at_limit) < 10:
                continue
            at_limit = np.count_nonzero(is_at_limit, axis=1)
            # The top of a faint, slow wave is flat too, but such a wave has far more samples just below its top.
            near_limit = np.count_nonzero(samples / limit > 0.98) - at_limit.sum()
            # A square wave, or noise in the last bit, is always at its limit but takes only a few values.
            has_many_values = len(np.unique(samples[at_limit > 0, ::7])) > 50
            if at_limit.sum() > 2 * near_limit and has_many_values:
                shares[:, channel] += at_limit / samples.shape[1]
    return shares


def _group_by_cell(spectra: np.ndarray) -> np.ndarray:
    """Reshape spectra (frames, bins, channels) to (frames, bands, bins, channels). Bands above Nyquist are zero."""
    wanted = spectra[:, BINS_PER_CELL : BINS_PER_CELL * (len(CELL_HERTZ) + 1)]
    missing_bins = BINS_PER_CELL * len(CELL_HERTZ) - wanted.shape[1]
    wanted = np.pad(wanted, ((0, 0), (0, missing_bins), (0, 0)))
    return wanted.reshape(len(spectra), len(CELL_HERTZ), BINS_PER_CELL, -1)


class _Noise(NamedTuple):
    """The background noise of a recording, in each band."""

    covariance: np.ndarray
    """The covariance (bands, 4, 4) of the noise."""
    threshold: np.ndarray
    """The power (bands,) above which a cell counts as sound."""
    is_broadband: np.ndarray
    """True (bands,) where the power is spread over the band's bins. It is false for hum and other tones."""


def _measure_noise(spectra: np.ndarray, cells: np.ndarray) -> _Noise:
    """Estimate the noise from spectra (frames, bands, bins, 4) and their covariances (frames, bands, 4, 4)."""
    power = total_power(cells)
    is_quiet = power <= np.quantile(power, _NOISE_QUANTILE, axis=0)
    weights = is_quiet / is_quiet.sum(0)
    noise = np.einsum("fb,fbij->bij", weights, cells)
    power_by_bin = np.einsum("fb,fbkc->bk", weights, np.abs(spectra) ** 2)
    is_broadband = np.quantile(power_by_bin, 0.25, axis=1) > 0.15 * power_by_bin.mean(1)

    # A source that never pauses, such as a fan, is in the quiet cells too. It differs from noise by being direct.
    # The very quietest cells are those where the source is weak by chance. So directness is measured in the quieter
    # half of all cells.
    is_lower_half = power <= np.median(power, axis=0)
    weights = is_lower_half / is_lower_half.sum(0)
    direct_share = np.zeros(is_lower_half.shape)
    direct_share[is_lower_half] = directness(cells[is_lower_half])
    # Rumble or a tone leaks into other bands and looks direct there. So only bands within 30 dB of the strongest count.
    is_strong = total_power(noise) > 1e-3 * total_power(noise).max()
    has_steady_source = is_broadband & is_strong & ((weights * direct_share).sum(0) > _STEADY_SOURCE_DIRECTNESS)

    # In a band with a steady source, the source's plane wave fills one of the four dimensions of the covariance. The
    # noise is estimated from the power in the other three.
    hiss = (weights * (1 - direct_share) * power).sum(0) / 3
    noise[has_steady_source] = hiss[has_steady_source, None, None] * np.eye(4)
    threshold = total_power(noise) * np.where(has_steady_source, 2, _SIGNAL_TO_NOISE)
    return _Noise(noise, threshold, is_broadband)


def _has_direction(cells: np.ndarray, is_loud: np.ndarray) -> np.ndarray:
    """Return True (frames,) where a frame's loud cells are more direct than hiss or wind, which can be loud too."""
    direct_share = np.zeros(is_loud.shape)
    direct_share[is_loud] = directness(cells[is_loud])
    count = is_loud.sum(1).clip(1)
    # A few cells can be direct by chance, so they must pass a higher threshold.
    return direct_share.sum(1) / count > 0.6 + 0.25 / np.sqrt(count)
