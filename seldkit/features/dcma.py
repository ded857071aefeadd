"""The features of DCMA-SELD (Lee et al. 2022), all computed from one STFT of first-order Ambisonics (FOA).

There are seven planes. The plane of each of the four audio channels holds its log-mel bands, then 11 spectral values,
then 12 chroma values. Each of the three intensity planes holds its mel bands, and is padded with zeros.

Every value is defined as in librosa, and the constants below are librosa's defaults.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.config.bases import IntensityOptions
from seldkit.config.options import Conflict, option
from seldkit.features.filters import decibels, filter_bank, power_spectrum
from seldkit.features.logmel_iv import IntensityExtractor, active_intensity

_SPECTRAL_VALUES = 11
_PITCH_CLASSES = 12
# Spectral contrast has seven bands, an octave apart. It compares the highest and the lowest 2 % of each band.
_CONTRAST_EDGES_HZ = (0, 200, 400, 800, 1600, 3200, 6400, np.inf)
_CONTRAST_QUANTILE = 0.02
_ROLLOFF_SHARE = 0.85
# Chroma energy normalized statistics (CENS) quantize the chroma at four thresholds, and then smooth it over time.
_CENS_THRESHOLDS = (0.05, 0.1, 0.2, 0.4)
_CENS_FRAMES = 41

_TINY = 1e-30  # our own guard against dividing by zero in digital silence


@dataclass(frozen=True)
class DcmaFeatureOptions(IntensityOptions):
    """DCMA-SELD's features are log-mels, spectral values and chroma of each channel, and the intensity's direction."""

    name: str = option("dcma", "the kind of feature")
    window: int = option(1024, "length of the Hann window in samples", 16, 16384)
    hop: int = option(600, "samples between frames; 100 ms must be a whole number of hops", 8)
    mels: int = option(256, "number of mel bands", 1, 1024)
    lowest_hz: float = option(20.0, "lower edge of the mel bands", 0, 400)
    logmel: bool = option(True, "compute the log-mel spectrograms; if false, they are zeros")
    spectral: bool = option(True, "add the spectral centroid, bandwidth, contrast in 7 bands, flatness and roll-off")
    chroma: Literal["plain", "log", "cens", "off"] = option("plain", "kind of chroma, the energy of 12 pitch classes")
    intensity: bool = option(True, "compute the intensity vector; if false, it is zeros")

    def __post_init__(self) -> None:
        super().__post_init__()
        # The highest band of spectral contrast starts at 6400 Hz, and the lowest is only 200 Hz wide.
        if self.spectral and (self.rate <= 12800 or self.rate / self.fft > 100):
            raise Conflict("spectral", "its octave bands need a rate above 12800 Hz, and FFT bins at most 100 Hz apart")

    def ineffective_settings(self) -> dict[str, str]:
        """Return the keys that have no effect with these options, each with the reason."""
        if self.logmel or self.intensity:
            return {}
        return {"lowest_hz": "features.logmel and features.intensity are off"}


class DcmaFeatures(IntensityExtractor):
    """This extractor computes DCMA-SELD's features. Each group of values can be switched off, for ablations."""

    planes = 7
    swap = IntensityExtractor.swap  # see `Extractor.has_swap_rule`
    options: DcmaFeatureOptions
    chroma_bank: Tensor

    def __init__(self, options: DcmaFeatureOptions) -> None:
        super().__init__(options, options.lowest_hz)
        self.bins = options.mels
        if options.spectral:
            self.bins += _SPECTRAL_VALUES
        if options.chroma != "off":
            self.bins += _PITCH_CLASSES
        self.context = _CENS_FRAMES // 2 if options.chroma == "cens" else 0
        self.spectral_shape = SpectralShape(options.rate, options.fft) if options.spectral else None
        # The tuning is fixed at A = 440 Hz. librosa would estimate it, which makes a frame depend on the other frames.
        self.register_buffer("chroma_bank", filter_bank("chroma", sr=options.rate, n_fft=options.fft, tuning=0))

    def describe(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Return features (7, frame, bins) for the two parts of the STFT, each (4, frame, fft / 2 + 1)."""
        options = self.options
        power = power_spectrum(real, imaginary)
        features = power.new_zeros(self.planes, power.shape[1], self.bins)
        channel_planes = features[: self.channels]
        intensity_planes = features[self.channels :]
        if options.logmel:
            channel_planes[..., : options.mels] = decibels(self.mel(power))
        if self.spectral_shape is not None:
            channel_planes[..., options.mels : options.mels + _SPECTRAL_VALUES] = self.spectral_shape(power)
        if options.chroma != "off":
            channel_planes[..., -_PITCH_CLASSES:] = self._normalize_chroma(power @ self.chroma_bank)
        if options.intensity:
            # The vector of each FFT bin is scaled to length 1 before the mel filters.
            intensity = active_intensity(real, imaginary)
            inverse_length = intensity.square().sum(0).add_(_TINY).rsqrt_()
            intensity_planes[..., : options.mels] = self.mel(intensity.mul_(inverse_length))
        return features

    def smooth(self, features: Tensor) -> Tensor:
        """Map (batch, 7, frame + 2 * context, bins) to (batch, 7, frame, bins). Only CENS chroma is smoothed."""
        if not self.context:
            return features
        # The two zeros at the ends of the Hann window are left out.
        window = torch.hann_window(_CENS_FRAMES + 2, periodic=False, device=features.device)[1:-1]
        smoothed = features[..., -_PITCH_CLASSES:].unfold(2, _CENS_FRAMES, 1) @ window
        other_values = features[:, :, self.context : -self.context, :-_PITCH_CLASSES]
        return torch.cat([other_values, F.normalize(smoothed, dim=-1)], -1)

    def _normalize_chroma(self, energy: Tensor) -> Tensor:
        """Convert the energy of each pitch class (..., 12) to the kind of chroma that the options name."""
        if self.options.chroma == "cens":
            # A pitch class gets 1/4 for each threshold that its share of the energy exceeds. `smooth` then averages
            # these values over time.
            share = energy / energy.sum(-1, keepdim=True).clamp_min(_TINY)
            return torch.stack([share > threshold for threshold in _CENS_THRESHOLDS]).sum(0) / 4
        chroma = energy / energy.amax(-1, keepdim=True).clamp_min(_TINY)
        return decibels(chroma) if self.options.chroma == "log" else chroma


class SpectralShape(nn.Module):
    """This layer describes the shape of each spectrum by 11 values."""

    hertz: Tensor
    """The frequency of each FFT bin (bin,)."""

    def __init__(self, rate: int, fft: int) -> None:
        super().__init__()
        hertz = np.fft.rfftfreq(fft, 1 / rate)
        self.register_buffer("hertz", torch.from_numpy(hertz).float())
        self.contrast_bands = []
        for low, high in pairwise(_CONTRAST_EDGES_HZ):
            # librosa starts a band one bin below its lower edge, and drops its top bin unless it is the last band.
            first = max(int((hertz < low).sum()) - 1, 0)
            stop = int((hertz <= high).sum())
            extremes = max(round(_CONTRAST_QUANTILE * (stop - first)), 1)
            if high < np.inf:
                stop -= 1
            self.contrast_bands.append((slice(first, stop), extremes))

    def forward(self, power: Tensor) -> Tensor:
        """Map power spectra (..., fft / 2 + 1) to (..., 11).

        The values are the centroid (Hz), the bandwidth (Hz), the contrast in 7 bands (dB), the flatness (0 to 1) and
        the roll-off (Hz).
        """
        magnitude = power.sqrt()
        cumulative = magnitude.cumsum(-1)
        total = cumulative[..., -1].clamp_min(_TINY)

        # The centroid and the bandwidth are the mean and the standard deviation of frequency, weighted by magnitude.
        centroid = magnitude @ self.hertz / total
        squared_offsets = (self.hertz - centroid[..., None]).square_()
        bandwidth = (squared_offsets.mul_(magnitude).sum(-1) / total).sqrt_()

        # The flatness is the geometric mean of the power, divided by its arithmetic mean.
        floored = power.clamp_min(1e-10)
        inverse_mean = floored.mean(-1).reciprocal_()
        flatness = inverse_mean * floored.log_().mean(-1).exp_()

        # The roll-off is the frequency below which 85 % of the magnitude lies.
        rolloff_bin = torch.searchsorted(cumulative, _ROLLOFF_SHARE * cumulative[..., -1:])[..., 0]
        rolloff = self.hertz[rolloff_bin.clamp_max_(len(self.hertz) - 1)]

        contrast = [_contrast(magnitude[..., bins], extremes) for bins, extremes in self.contrast_bands]
        return torch.stack([centroid, bandwidth, *contrast, flatness, rolloff], dim=-1)


def _contrast(band: Tensor, extremes: int) -> Tensor:
    """Return the spectral contrast (...) of magnitudes (..., bin), in dB.

    It is the mean of the `extremes` highest values, divided by the mean of the `extremes` lowest values.
    """
    if extremes == 1:
        return decibels(band.amax(-1)) - decibels(band.amin(-1))
    # On a CPU, NumPy's vectorised sort is several times as fast as torch's sort or topk. It cannot be exported.
    uses_numpy = band.is_cpu and not torch.compiler.is_compiling()
    ordered = torch.from_numpy(np.sort(band.numpy())) if uses_numpy else band.sort().values
    return decibels(ordered[..., -extremes:].mean(-1)) - decibels(ordered[..., :extremes].mean(-1))
