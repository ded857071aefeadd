"""The base classes of all features: framing, the STFT, and channel swapping (ACS) on features.

Features are arrays (plane, frame, bins). A plane is one input channel of a network, such as the log-mel spectrogram of
one audio channel. Its last axis is called bins, whether it holds mel bands, FFT bins or lags.
"""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seldkit.compute.device import upload
from seldkit.config.bases import FeatureOptions, MelOptions
from seldkit.errors import UserError
from seldkit.features.filters import MelFilter, transposed
from seldkit.features.recording_cache import RecordingCache
from seldkit.geometry import channel_matrix
from seldkit.io.audio import Audio
from seldkit.microphones import channel_count

_FRAMES_PER_BLOCK = 84  # the spectra of this many frames stay in a CPU's cache, and six blocks make a read
FRAMES_PER_READ = 500
"""A recording is read in parts of this many frames, so that a long one needs little memory."""
NO_LOCK = nullcontext()
"""This stands in for a lock where only one thread reads a recording."""
_peaks: RecordingCache[Tensor] = RecordingCache(100_000)


class Extractor(nn.Module):
    """An extractor computes features from audio. A subclass writes `describe`, and may also write `swap`.

    Augmentation assumes that the first planes are levels, one plane for each audio channel. `augment.gain_db` and
    `augment.overlay` are refused unless these levels are in dB.
    """

    planes: int
    """The number of planes that `describe` returns. `build_extractor` measures it."""
    bins: int
    """The length of the last axis that `describe` returns. `build_extractor` measures it."""
    context = 0
    """The number of extra frames that `smooth` needs on each side."""
    frames_last = False
    """If true, the frames of each FFT bin lie side by side in the memory of the STFT. This suits the mel filters.

    It changes only the speed, and no shape.
    """
    window: Tensor
    """The Hann window, centred between zeros (fft,)."""

    def __init__(self, options: FeatureOptions) -> None:
        super().__init__()
        self.options = options
        self.array = options.input_array
        self.channels = channel_count(self.array)
        zeros = options.fft - options.window
        self.register_buffer("window", F.pad(torch.hann_window(options.window), (zeros // 2, zeros - zeros // 2)))

    @property
    def spectral(self) -> "Extractor":
        """This is the extractor without any planes that hold the waveform. Usually it is this extractor itself."""
        return self

    def describe(self, real: Tensor, imaginary: Tensor) -> Tensor:
        """Return features (plane, frame, bins) for the two parts of the STFT, each (channel, frame, fft / 2 + 1).

        The features of a frame must depend on that frame alone.
        """
        raise NotImplementedError

    def smooth(self, features: Tensor) -> Tensor:
        """Map (batch, plane, frame + 2 * context, bins) to (batch, plane, frame, bins).

        A feature that combines neighbouring frames does so here. All others return their input.
        """
        return features

    @torch.no_grad()
    def forward(self, waveform: Tensor) -> Tensor:
        """Return features (batch, plane, frame, bins) for audio (batch, sample, channel), cut as `read` cuts it."""
        # The frames are (channel, batch, frame, fft).
        frames = transposed(waveform).transpose(0, 1).unfold(-1, self.options.fft, self.options.hop)
        if waveform.is_cuda or torch.compiler.is_compiling():  # an exported graph has no loop over blocks
            features = self._describe_frames((frames * self.window).flatten(1, 2))
        else:
            blocks = []
            for clip in frames.unbind(1):
                for block in clip.split(_FRAMES_PER_BLOCK, dim=1):
                    blocks.append(self._describe_frames(block * self.window))
            features = torch.cat(blocks, dim=1)
        # Either way, the features are (plane, batch * frame, bins) so far.
        return self.smooth(features.unflatten(1, (len(waveform), -1)).transpose(0, 1))

    def _describe_frames(self, windowed: Tensor) -> Tensor:
        """Return features (plane, frame, bins) for windowed frames of audio (channel, frame, fft)."""
        spectra = torch.view_as_real(torch.fft.rfft(windowed))  # (channel, frame, bin, real or imaginary)
        # Arithmetic is much faster if the real parts lie together in memory, and so do the imaginary parts.
        if self.frames_last and spectra.is_cpu and not torch.compiler.is_compiling():
            real, imaginary = transposed(spectra.flatten(2)).unflatten(1, (-1, 2)).permute(2, 0, 3, 1)
        else:
            real, imaginary = transposed(spectra.reshape(1, -1, 2)).view(2, *spectra.shape[:3])
        return self.describe(real, imaginary)

    def extract(self, audio: Audio, first: int, frames: int, lock: AbstractContextManager = NO_LOCK) -> Tensor:
        """Return features (1, plane, frame, bins) for `frames` frames of a recording, starting at frame `first`.

        Unlike `forward`, this method can take the rest of the recording into account. `features.top_db` needs that, and
        SALSA overrides the method for its noise floor. Threads that share `audio` must pass the same `lock`.
        """
        with lock:
            waveform = self._read_waveform(audio, first, frames)
            floor = self._level_floor(audio) if self.options.top_db else None
        features = self(waveform)
        if floor is not None:
            features[:, : self.channels].clamp_(min=floor[:, None, None])
        return features

    def _read_waveform(self, audio: Audio, first: int, frames: int) -> Tensor:
        """Return the result of `read` on this extractor's device, as (1, sample, channel)."""
        return torch.from_numpy(self.read(audio, first, frames)).to(self.window.device)[None]

    def _level_floor(self, audio: Audio) -> Tensor:
        """Return the level (channel,) in dB that lies `features.top_db` below each channel's peak in the recording.

        The official baseline has such a floor, so its weights need it too. It is off by default, because it makes a
        frame depend on the rest of its recording, and needs one more pass over the audio.
        """
        if not self.has_swap_rule:  # channel swapping would then work on crops of audio, whose floor is not known
            raise UserError(f"features {self.options.name}: features.top_db needs an extractor with a swap method")
        peaks = _peaks.get(audio, self.options, lambda: self._peak_levels(audio))
        return peaks.to(self.window.device) - self.options.top_db

    def _peak_levels(self, audio: Audio) -> Tensor:
        """Return the highest level (channel,) of a recording in dB. As in the baseline, only whole hops count."""
        frames = max(round(audio.seconds * self.options.rate) // self.options.hop, 1)
        peaks = []
        for first in range(0, frames, FRAMES_PER_READ):
            features = self(self._read_waveform(audio, first, min(FRAMES_PER_READ, frames - first)))
            peaks.append(features[0, : self.channels].amax((1, 2)))
        return torch.stack(peaks).amax(0).cpu()

    def read(self, audio: Audio, first: int, frames: int) -> np.ndarray:
        """Read the samples (sample, channel) that `forward` needs for `frames` frames, starting at frame `first`.

        Frame t is centred on sample t * hop.
        """
        start = first * self.options.hop - self.lead_samples
        return audio.read(start, start + self.samples_for(frames), self.options.rate)

    @property
    def lead_samples(self) -> int:
        """This is the number of samples that `read` takes before the centre of the first frame."""
        return self.context * self.options.hop + self.options.fft // 2

    def samples_for(self, frames: int) -> int:
        """Return the number of samples from which `forward` computes this many frames."""
        return (frames + 2 * self.context - 1) * self.options.hop + self.options.fft

    def without_margins(self, waveform: Tensor) -> Tensor:
        """Cut audio (batch, sample, channel) from `read` down to the samples from the first frame's centre on.

        The result has one hop of samples for each frame, or fewer if the last hop ends after the last window.
        """
        frames = (waveform.shape[1] - self.samples_for(1)) // self.options.hop + 1
        return waveform[:, self.lead_samples : self.lead_samples + frames * self.options.hop]

    def swap(self, features: Tensor, rotations: np.ndarray) -> Tensor:
        """Return the features (batch, plane, frame, bins) that each crop would have after a channel swap of its audio.

        Each swap is given as the matrix that rotates or mirrors the directions, so `rotations` is (batch, 3, 3).
        """
        raise NotImplementedError

    @property
    def has_swap_rule(self) -> bool:
        """This is true if `swap` can be used. Otherwise, channels are swapped on the waveform, which is slower.

        A `swap` method is correct only for the planes that it was written for. So if a class overrides `describe`, its
        parent's `swap` is not used. To use it anyway, write `swap = Parent.swap` in the class.
        """
        for ancestor in type(self).__mro__:
            if "swap" in vars(ancestor):
                return ancestor is not Extractor
            if "describe" in vars(ancestor):
                break
        return False

    def spectrograms(self, features: Tensor) -> Tensor:
        """Return a view of the part of features (batch, plane, frame, bins) whose last axis is frequency.

        Frequency shifts, SpecAugment and cutout change only this part.
        """
        return features


class MelExtractor(Extractor):
    """This extractor has a mel filter bank, `self.mel`, which maps spectra (..., fft / 2 + 1) to (..., mels)."""

    options: MelOptions

    def __init__(self, options: MelOptions, lowest_hz: float = 0.0, highest_hz: float = 0.0) -> None:
        super().__init__(options)
        self.mel = MelFilter(options.rate, options.fft, options.mels, lowest_hz, highest_hz)


def source_channels(array: str, rotations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what the channel swaps (batch, 3, 3) do to the audio channels of an array.

    Returns:
        For each new channel, the index of the old channel that it comes from (batch, channel).
        The sign by which that old channel is multiplied (batch, channel).
    """
    matrix = channel_matrix(array, rotations)
    return np.abs(matrix).argmax(-1), matrix.sum(-1)


def pick_planes(features: Tensor, planes: np.ndarray, signs: np.ndarray | None = None) -> Tensor:
    """Reorder the planes of features (batch, plane, frame, bins), with a separate order for each crop.

    Plane p of crop b in the result is `features[b, planes[b, p]] * signs[b, p]`. The arrays `planes` and `signs` are
    both (batch, new plane), and the result is (batch, new plane, frame, bins).
    """
    plane_index = upload(planes, features.device)
    crop_index = torch.arange(len(planes), device=features.device)[:, None]
    picked = features[crop_index, plane_index]
    if signs is None:
        return picked
    factors = upload(signs.astype(np.float32), features.device).to(picked.dtype)
    return picked.mul_(factors[..., None, None])
