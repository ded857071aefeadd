"""The audio reader that all of seldkit uses. It chooses tracks, converts the channels to our order, and resamples."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self

import numpy as np
import soundfile
import soxr

from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND
from seldkit.io.containers import conversion_advice, open_sound_file
from seldkit.io.conventions import ARRAY_ADVICE, FUMA_ORDER, TRACKS_ADVICE, Convention, can_be_read_as
from seldkit.io.label_checks import MOST_FRAMES
from seldkit.io.recordings import is_amb
from seldkit.microphones import USUAL_TRACKS, array_name, channel_count, is_dcase_format

RATES = range(1000, 768_001)
"""The sample rates, in Hz, that are accepted."""
AMB_ADVICE = "an .amb file is always read as FuMa, so if it holds another format, first rename it to end in .wav"

LOUDEST_SAMPLE = 100  # a recorder that writes floats may pass full scale, but not by 40 dB
_RESAMPLING_MARGIN = 1000  # samples at the lower rate, which is far more than the resampling filter needs
_MOST_LOADED_BYTES = 2**27  # almost six minutes of DCASE's audio
_MOST_LOADED_GROWTH = 8  # relative to the size of the file, by which a caller can then judge the memory
_SAMPLES_PER_LOAD = 2**15  # this many stay in a CPU's cache while they are converted
# The numbers of channels in ambisonics of orders 2 to 7. The first four channels are FOA.
_HIGHER_ORDER_CHANNELS = tuple((order + 1) ** 2 for order in range(2, 8))
# The number of channels in an .amb file tells its kind. W, X and Y come first, and then Z if there is one.
_AMB_CHANNELS_WITH_Z = (4, 6, 8, 9, 11, 16)
_AMB_CHANNELS_WITHOUT_Z = (3, 5, 7)


class Audio:
    """An open audio file, from which any segment can be read at any sample rate. Use it in a `with` block.

    `convention` says what the file holds, and `array` is the format that `read` should return: that same array, or
    "foa". If only one of them is given, the stored array and the returned array are the same. If neither is given,
    the channels are returned as they are stored.

    `rate`, `samples` and `stored_channels` describe the file. `channels` is the number of channels that `read` returns.
    """

    is_file = True
    """This is False for a part of a stream, whose `path` is only a name for messages."""

    def __init__(self, path: Path, convention: Convention | None = None, array: str | None = None) -> None:
        if convention is None and array:
            convention = Convention(array)
        if convention and array and not can_be_read_as(convention.array, array):
            held, wanted = array_name(convention.array), array_name(array)
            raise UserError(f"{path}: is {held} audio, from which {wanted} cannot be made")
        self.path = path
        self.rate, self.samples, self.stored_channels, self._subtype = self._open()
        try:
            self._check_length()
            self.convention = self._adapt_to_file(convention) if convention else None
            self._tracks = self._choose_tracks()
        except UserError:
            self._close()
            raise
        self.channels: int = channel_count(array or convention.array) if convention else self.stored_channels
        self._unencoded_channels = channel_count(convention.array) if convention else self.stored_channels
        self._array_to_encode = convention.array if convention and array not in (None, convention.array) else None
        self._mixing = None  # for speed, audio that is already in our convention is not multiplied
        if self.convention and not np.array_equal(self.convention.mixing, np.eye(self._unencoded_channels)):
            self._mixing = self.convention.mixing
        self._loaded: np.ndarray | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._close()

    def unencoded(self) -> "Audio":
        """Open the same audio again, so that `read` returns its microphones and does not encode them as FOA."""
        return Audio(self.path, self.convention)

    @property
    def seconds(self) -> float:
        """The length of the recording in seconds."""
        return self.samples / self.rate

    @property
    def label_frames(self) -> int:
        """The number of 100 ms label frames. A last frame that is not complete counts too."""
        return _divide_rounding_up(self.samples * FRAMES_PER_SECOND, self.rate)

    @property
    def is_horizontal(self) -> bool:
        """True for ambisonics that is stored without Z."""
        return self.convention is not None and self.convention.is_horizontal

    @property
    def is_encoded(self) -> bool:
        """True if `read` encodes the file's microphones as FOA."""
        return self._array_to_encode is not None

    @property
    def is_amb(self) -> bool:
        """True for an .amb file. Ambisonics in such a file is always FuMa."""
        return is_amb(self.path)

    @property
    def has_unread_tracks(self) -> bool:
        """True if the file has more channels than are read."""
        return self.convention is not None and self.stored_channels > self.convention.stored_channels

    def load_if_short(self) -> None:
        """Decode a short file now and keep its samples in memory, for a caller that will read it more than once.

        After this, `read` may return a view of those samples, which the caller must not change.
        """
        size = 4 * self.samples * self._unencoded_channels
        if size > min(_MOST_LOADED_BYTES, _MOST_LOADED_GROWTH * self.path.stat().st_size):
            return
        # The samples of each channel lie together in memory, as the STFT needs them.
        loaded = np.empty((self.samples, self._unencoded_channels), np.float32, order="F")
        for first in range(0, self.samples, _SAMPLES_PER_LOAD):
            last = min(first + _SAMPLES_PER_LOAD, self.samples)
            loaded[first:last] = self._read_inside(first, last)
        self._loaded = loaded

    def read(self, start: int, stop: int, rate: int) -> np.ndarray:
        """Return the samples from `start` to `stop`, counted at `rate` Hz, as float32 (samples, channels).

        Full scale is 1. Samples before the start or after the end of the file are zero.
        """
        if not self._array_to_encode:
            return self._read_resampled(start, stop, rate)
        from seldkit.io.encoder import encode  # imported late, because SciPy is slow to load

        encoded = encode(self._array_to_encode, partial(self._read_resampled, rate=rate), start, stop, rate)
        # The encoding filters ring beyond both ends of the file.
        end_of_file = _divide_rounding_up(self.samples * rate, self.rate)
        encoded[: max(-start, 0)] = 0
        encoded[max(end_of_file - start, 0) :] = 0
        return encoded

    def _open(self) -> tuple[int, int, int, str]:
        """Open the file, and return its sample rate, its numbers of samples and channels, and the type of a sample."""
        self._file = open_sound_file(self.path)
        return self._file.samplerate, self._file.frames, self._file.channels, self._file.subtype

    def _close(self) -> None:
        self._file.close()

    def _read_resampled(self, start: int, stop: int, rate: int) -> np.ndarray:
        if rate == self.rate:
            return self._read_at_own_rate(start, stop)
        # A period is the shortest time that holds a whole number of samples at both rates. Only whole periods are
        # resampled, so that the value of a sample does not depend on the segment that was asked for.
        periods_per_second = math.gcd(rate, self.rate)
        new_period = rate // periods_per_second
        stored_period = self.rate // periods_per_second
        margin = _RESAMPLING_MARGIN // min(new_period, stored_period) + 1
        first = start // new_period - margin
        last = _divide_rounding_up(stop, new_period) + margin
        stored = self._read_at_own_rate(first * stored_period, last * stored_period)
        resampled = soxr.resample(stored, self.rate, rate)
        return resampled[start - first * new_period : stop - first * new_period]

    def _read_at_own_rate(self, start: int, stop: int) -> np.ndarray:
        first, last = max(start, 0), min(stop, self.samples)
        if first >= last:
            return np.zeros((stop - start, self._unencoded_channels), np.float32)
        samples = self._read_inside(first, last) if self._loaded is None else self._loaded[first:last]
        if (first, last) == (start, stop):
            return samples
        padded = np.zeros_like(samples, shape=(stop - start, samples.shape[1]))
        padded[first - start : last - start] = samples
        return padded

    def _read_inside(self, first: int, last: int) -> np.ndarray:
        """Return the samples (samples, channels) from `first` to `last` inside the file, in our order and scale."""
        as_integers = self._subtype == "PCM_16"  # this is three times as fast as reading floats
        samples = self._decode(first, last, "int16" if as_integers else "float32")
        samples = np.ascontiguousarray(samples[:, self._tracks])
        if as_integers:
            samples = np.multiply(samples, np.float32(2**-15), dtype=np.float32)
        elif not -LOUDEST_SAMPLE <= samples.min() <= samples.max() <= LOUDEST_SAMPLE:  # NaN fails this test too
            self._check_extreme_samples(samples, first)
        if self._mixing is not None:
            samples = samples @ self._mixing.T
        return samples

    def _decode(self, first: int, last: int, dtype: str) -> np.ndarray:
        """Return the stored samples (samples, stored channels) from `first` to `last`, which lie inside the file."""
        try:
            self._file.seek(first)
            samples = self._file.read(last - first, dtype, always_2d=True)
        except soundfile.LibsndfileError:
            samples = np.empty(0)
        if len(samples) < last - first:
            cause = "it cannot seek in every Ogg file" if self._file.format == "OGG" else "it is damaged or cut short"
            place = f"{first / self.rate:.1f} to {last / self.rate:.1f} s"
            advice = conversion_advice(self.path)
            raise UserError(f"{self.path}: libsndfile fails to decode {place}, because {cause}; {advice}")
        return samples

    def _check_extreme_samples(self, samples: np.ndarray, first: int) -> None:
        peaks = np.abs(samples).max(1)
        peak = peaks.max()
        place = f"{self.path}: a sample at {(first + peaks.argmax()) / self.rate:.1f} s"
        if not np.isfinite(peak):
            raise UserError(f"{place} is NaN or infinite")
        if self.convention:  # without a convention any level is allowed, because the caller scales the sound
            raise UserError(f"{place} reaches {peak:.0f}, and full scale is 1; divide 16-bit values by 32768")

    def _check_length(self) -> None:
        if not self.samples:
            raise UserError(f"{self.path}: holds no audio")
        if self.rate not in RATES:
            raise UserError(f"{self.path}: its sample rate, {self.rate} Hz, is not from {RATES[0]} to {RATES[-1]}")
        if self.label_frames > MOST_FRAMES:
            raise UserError(f"{self.path}: its header gives a length of over {MOST_FRAMES // FRAMES_PER_SECOND} s")

    def _adapt_to_file(self, stated: Convention) -> Convention:
        """Return the stated convention, corrected for this file.

        An .amb file is FuMa, three-channel FuMa has no Z, and some devices write other tracks beside their microphones.
        """
        if stated.array != "foa":
            return replace(stated, tracks=stated.tracks or USUAL_TRACKS.get((stated.array, self.stored_channels), ""))
        available = len(stated.track_indices) or self.stored_channels
        if self.is_amb:
            order = "WXY" if available in _AMB_CHANNELS_WITHOUT_Z else FUMA_ORDER
            self._check_options_for_amb(stated, order)
            return replace(stated, order=order, normalization="fuma")
        if available == 3 and stated.order == FUMA_ORDER:
            return replace(stated, order="WXY")
        return stated

    def _check_options_for_amb(self, stated: Convention, amb_order: str) -> None:
        """Refuse command-line options that contradict FuMa.

        A convention.yaml may contradict FuMa, because it also describes the other files of the set.
        """
        clashes = []
        if "normalization" in stated.keys_from_options and stated.normalization != "fuma":
            clashes.append(f"--normalization {stated.normalization}")
        if "order" in stated.keys_from_options and stated.order not in (amb_order, FUMA_ORDER):
            clashes.append(f"--order {stated.order}")
        if clashes:
            raise UserError(f"{self.path}: cannot be read with {' '.join(clashes)}; {AMB_ADVICE}")

    def _choose_tracks(self) -> slice | list[int]:
        """Return the indices of the file's channels that the convention describes."""
        if self.convention is None:
            return slice(None)
        array = self.convention.array
        needed = self.convention.stored_channels
        chosen = self.convention.track_indices
        found = "has 1 channel" if self.stored_channels == 1 else f"has {self.stored_channels} channels"
        if chosen:
            if max(chosen) >= self.stored_channels:
                raise UserError(f"{self.path}: {found}, so there is no track {max(chosen) + 1}")
            if len(chosen) == needed:
                return chosen
            found = f"{len(chosen)} of its tracks were chosen"
        elif self.stored_channels == needed or self._is_higher_order(self.convention):
            return slice(needed)

        available = len(chosen) or self.stored_channels
        advice = ""
        if available > needed:
            advice = f"; look up which tracks the recorder used, and {TRACKS_ADVICE}"
        elif array == "foa" and available == 3:
            advice = (
                "; for horizontal ambisonics give its order and normalization, "
                "as in --order WXY --normalization fuma, or the same keys in a convention.yaml"
            )
        if not is_dcase_format(array):
            raise UserError(f"{self.path}: {found}, but the array {array_name(array)} has {needed} microphones{advice}")
        if available > 1 and array != "stereo":
            advice += f"; {ARRAY_ADVICE}"
        raise UserError(f"{self.path}: {found}, but {needed} are needed for {array}{advice}")

    def _is_higher_order(self, convention: Convention) -> bool:
        """Return True if the file has as many channels as ambisonics of a higher order has."""
        if convention.array != "foa":
            return False
        if self.is_amb:
            return self.stored_channels in _AMB_CHANNELS_WITH_Z + _AMB_CHANNELS_WITHOUT_Z
        return not convention.is_horizontal and self.stored_channels in _HIGHER_ORDER_CHANNELS


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
