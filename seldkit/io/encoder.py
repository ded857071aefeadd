"""The encoder from any microphone array to first-order ambisonics (FOA).

At each frequency, the encoder is a matrix (4, channels). It is designed in two steps:

1. A regularised least-squares fit finds the mixture of the microphones that is most like W, Y, Z and X, over plane
   waves from all directions.
2. Each mixture is scaled to the power that its channel has in a diffuse field, with a limit on the gain. So the
   spectrum stays right even above the frequency of spatial aliasing, where the direction is lost.

If an array cannot tell some directions apart, the fit aims at the one that it reports; see `geometry.folded_for`.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from seldkit.geometry import (
    MIC_DIRECTIONS,
    XYZ_CHANNELS,
    foa_gains,
    folded_for,
    observable,
    shape_of,
    sphere_grid,
    spiral_directions,
)
from seldkit.io.acoustics import plane_wave_responses
from seldkit.microphones import microphones_of

USABLE_DEGREES = 15
"""A frequency is usable if the mean error of direction is below this angle."""

# These were chosen by hand. Without a limit on the gain, rumble and noise would dominate Y, Z and X.
_MOST_GAIN = 20  # 26 dB, which MIC reaches at 32 Hz
_FIT_NOISE = 1e-3  # the power of each microphone's own noise and errors, relative to that of the sound
_PULL = 0.05
_UNEVENNESS = np.array([0.04, 0.025, 0.015])  # in radians
_HALF_FILTER_SECONDS = 0.025
_SIZES_IN_MIC = np.linalg.norm(np.linalg.inv(foa_gains(MIC_DIRECTIONS)), axis=1)
_VALUES_AT_ONCE = 2**21  # the responses are computed for a few frequencies at a time, to save memory


def encode(array: str, read: Callable[[int, int], np.ndarray], start: int, stop: int, rate: int) -> np.ndarray:
    """Return the samples from `start` to `stop` as FOA (samples, 4) in ACN order and SN3D.

    `read(first, last)` must return any segment (samples, channels) of the microphones, at `rate` Hz.
    """
    # The filters are applied by overlap-save. The blocks lie on a fixed grid, so that the value of a sample does not
    # depend on the segment that was asked for.
    filters, delay = _filters(array, rate)
    block_size = 2 * (filters.shape[-1] - 1)
    hop = block_size - 2 * delay
    first = start // hop * hop
    last = max(-(-stop // hop) * hop, first + hop)
    blocks = sliding_window_view(read(first - delay, last + delay), block_size, 0)[::hop]
    used = np.flatnonzero(filters.any((1, 2)))  # a flat array has no Z
    filters = filters[used]
    encoded = np.zeros((last - first, 4), np.float32)
    for index, block in enumerate(blocks):
        filtered = fft.irfft((fft.rfft(block) * filters).sum(1))
        encoded[index * hop : (index + 1) * hop, used] = filtered[:, 2 * delay :].T
    return encoded[start - first : stop - first]


def filter_delay(rate: int) -> int:
    """Return the number of samples that the encoder's filters reach to each side."""
    return round(_HALF_FILTER_SECONDS * rate)


@cache
def _design(array: str, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies (bins,) that are 10 Hz apart, and the encoder's complex matrix (bins, 4, channels) at each."""
    microphones = microphones_of(array)
    hertz = fft.rfftfreq(4 * filter_delay(rate), 1 / rate)
    # The higher the frequency and the larger the array, the faster the responses change with the direction.
    directions, weights = sphere_grid(int(np.clip(np.pi * hertz[-1] * microphones.longest_delay + 4, 8, 32)))
    if shape_of(array).kind == "horizontal":
        # A flat array cannot be right for all elevations at once, and most sources are near the horizon.
        weights = weights * (1 - directions[:, 2] ** 2) ** 2
        weights /= weights.sum()
    wanted = foa_gains(folded_for(array, directions)).T
    # Four microphones that span a volume leave no choice: only one mixture is free of the other three channels.
    has_no_choice = microphones.channels == 4 and shape_of(array).kind == "solid"
    fit = _Fit(directions, wanted)

    matrices = []
    for part in np.array_split(hertz, -(-len(hertz) * microphones.channels * len(directions) // _VALUES_AT_ONCE)):
        responses = plane_wave_responses(microphones, directions, part.clip(1))  # at 0 Hz, nothing differs
        weighted = (responses.conj() * weights.astype(responses.real.dtype)).swapaxes(1, 2)
        covariance = (responses @ weighted).astype(complex)  # that of a diffuse field (bins, channels, channels)
        if has_no_choice:
            mixtures = np.linalg.pinv((wanted @ weighted).conj().swapaxes(1, 2))
        else:
            inverses = np.linalg.inv(covariance + _FIT_NOISE * np.eye(microphones.channels))
            mixtures = np.stack([fit.next_mixtures(*values) for values in zip(responses, weighted, inverses)])
        matrices.append(_equalised(mixtures, covariance, wanted**2 @ weights))
    return hertz, np.concatenate(matrices)


class _Fit:
    """The least-squares fit of the gains `wanted` (4, count) for plane waves from `directions` (count, 3).

    A phase that all four channels share changes neither the levels nor the intensity vector. So the fit may choose that
    phase freely for each direction. This matters at frequencies where no mixture gives the pressure at the centre, as
    in a ring that is about one wavelength across. Each frequency starts from the phases that the one below it reached.
    """

    def __init__(self, directions: np.ndarray, wanted: np.ndarray) -> None:
        self._wanted = wanted.astype(np.complex64)
        self._phases = np.ones(len(directions), np.complex64)
        # A weak pull keeps the phase at that of the centre for as long as this costs nothing. It is a little uneven,
        # so that a symmetric array does not depend on rounding errors to choose between equally good phases.
        self._pull = (_PULL * np.exp(1j * directions @ _UNEVENNESS)).astype(np.complex64)

    def next_mixtures(self, responses: np.ndarray, weighted: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """Return the mixtures (4, channels) for the next higher frequency.

        Args:
            responses: The responses (channels, count) to the plane waves.
            weighted: Their conjugates (count, channels), times the weight of each direction.
            inverse: The inverse (channels, channels) of their regularised covariance.
        """
        mixtures = (self._wanted * self._phases) @ weighted @ inverse
        reached = (mixtures.astype(responses.dtype) @ responses * self._wanted).sum(0) + self._pull
        self._phases = reached / np.abs(reached)
        return mixtures


def _equalised(mixtures: np.ndarray, covariance: np.ndarray, wanted_power: np.ndarray) -> np.ndarray:
    """Scale mixtures (bins, 4, channels) to `wanted_power` (4,) in a field of covariance (bins, channels, channels)."""
    # First bring each mixture to the size that it has in MIC. The gain on the microphones' own noise then has the same
    # limit in every array. A channel that is not wanted, such as Z of a horizontal array, stays silent.
    sizes = np.linalg.norm(mixtures, axis=2, keepdims=True) + 1e-30
    mixtures = mixtures * np.where(wanted_power > 0, _SIZES_IN_MIC, 0)[:, None] / sizes
    power = ((mixtures @ covariance) * mixtures.conj()).sum(2).real.clip(0) / (wanted_power + 1e-30)
    # The constant in the denominator is Tikhonov regularisation, which keeps the gain below _MOST_GAIN.
    return mixtures * (np.sqrt(power) / (power + (0.5 / _MOST_GAIN) ** 2))[..., None]


def filter_taps(array: str, rate: int) -> np.ndarray:
    """Return the impulse responses (4, channels, taps) of the encoder. The middle tap is at time zero."""
    delay = filter_delay(rate)
    _, matrices = _design(array, rate)
    # Delay the impulse responses to make them causal, cut them, and fade their outer quarters (a Tukey window).
    taps = np.roll(fft.irfft(matrices.transpose(1, 2, 0)), delay, axis=-1)[..., : 2 * delay + 1]
    taps *= np.sin(np.pi / 2 * np.minimum(2 - 2 * np.abs(np.linspace(-1, 1, 2 * delay + 1)), 1)) ** 2
    return taps


@cache
def _filters(array: str, rate: int) -> tuple[np.ndarray, int]:
    """Return the spectra (4, channels, bins) of the filters for one block, and their delay in samples."""
    delay = filter_delay(rate)
    block_size = 2 ** (8 * delay).bit_length()  # a power of two, and over four times the length of a filter
    return fft.rfft(filter_taps(array, rate), block_size).astype(np.complex64), delay


class Accuracy(NamedTuple):
    """How well the encoder of an array works at each frequency, for plane waves within 45 degrees of the horizon."""

    hertz: np.ndarray
    """The frequencies (bins,), about a sixth of an octave apart."""
    degrees: np.ndarray
    """The mean angle (bins,) between the intensity vector and the source, as far as the array can tell it."""
    noise_gain_db: np.ndarray
    """The largest gain (bins,) with which the microphones' own noise reaches a channel."""
    band: tuple[float, float] | None
    """The lowest and the highest frequency of the longest run of usable frequencies, or None if there is none."""


@cache
def accuracy(array: str) -> Accuracy:
    """Predict the accuracy for an array whose microphones differ from their description by 0.2 dB and 1 degree."""
    bins = np.unique(np.rint(100 * 2 ** (np.arange(-24, 22) / 6)).astype(int))  # from 60 Hz to 11 kHz
    hertz, matrices = (values[bins] for values in _design(array, 24000))
    microphones = microphones_of(array)
    directions = spiral_directions(400)
    directions = directions[np.abs(directions[:, 2]) < 0.5**0.5]
    # Without such errors, the lowest frequencies would seem to be perfect.
    gain_db, phase = np.random.default_rng(0).normal(size=(2, microphones.channels, len(directions)))
    errors = 10 ** (0.2 * gain_db / 20) * np.exp(1j * np.radians(phase))
    foa = matrices @ (plane_wave_responses(microphones, directions, hertz) * errors)
    intensity = (foa[:, :1].conj() * foa[:, 1:]).real.swapaxes(1, 2)[..., XYZ_CHANNELS]
    cosines = (observable(array, intensity) * observable(array, directions)).sum(-1)
    degrees = np.degrees(np.arccos(cosines.clip(-1, 1))).mean(1)

    edges = np.flatnonzero(np.diff(np.r_[0, degrees < USABLE_DEGREES, 0])).reshape(-1, 2)
    band = None
    if len(edges):
        first, stop = edges[np.diff(edges).argmax()]
        band = (float(hertz[first]), float(hertz[stop - 1]))
    with np.errstate(divide="ignore"):  # the encoder is zero at frequencies that measured responses do not reach
        return Accuracy(hertz, degrees, 20 * np.log10(np.linalg.norm(matrices, axis=2).max(1)), band)
