"""Put samples from memory into a temporary file, so that `Audio` reads arrays and files in the same way."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from seldkit.errors import UserError
from seldkit.io.audio import RATES
from seldkit.microphones import MOST_CHANNELS

_SAMPLES_PER_WRITE = 2**18  # writing in blocks avoids a copy of the whole array


@contextmanager
def as_file(audio: Path | np.ndarray, rate: int) -> Iterator[Path]:
    """Provide the path of a file that holds the audio, valid until the `with` block ends.

    If `audio` is already a path, it is used as it is. An array (samples, channels) or (channels, samples) at `rate` Hz
    is written to a temporary file. Floats have a full scale of 1, and integers use their whole range.
    """
    if isinstance(audio, Path):
        yield audio
        return
    samples = _with_time_first(audio)
    require_rate(rate)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "array")
        _write(path, samples, int(rate))
        try:
            yield path
        except UserError as error:
            # The user has never seen the temporary file, so messages speak of the array.
            raise UserError(str(error).replace(str(path), "the array")) from None


def require_rate(rate: float) -> None:
    """Raise a UserError unless a caller's argument `rate` is a sample rate that is accepted."""
    if not (float(rate).is_integer() and int(rate) in RATES):
        raise UserError(f"rate: expected a whole number of Hz from {RATES[0]} to {RATES[-1]}, got {rate}")


def require_sample_type(audio: np.ndarray, name: object) -> None:
    """Raise a UserError unless the full scale of these samples is known from their type."""
    if audio.dtype not in (np.float32, np.float64, np.int16, np.int32):
        raise UserError(f"{name}: expected float32, float64, int16 or int32 samples, got {audio.dtype}")


def _with_time_first(audio: np.ndarray) -> np.ndarray:
    """Return the audio as (samples, channels). The longer axis is taken to be time."""
    require_sample_type(audio, "the array")
    samples = audio[:, None] if audio.ndim == 1 else audio
    if samples.ndim != 2 or not 0 < min(samples.shape) <= MOST_CHANNELS:
        raise UserError(f"the array: expected the shape (samples, channels) or the reverse, got {audio.shape}")
    return samples if len(samples) >= samples.shape[1] else samples.T


def _write(path: Path, samples: np.ndarray, rate: int) -> None:
    """Write samples (samples, channels) as RF64, which is WAV without the limit of 4 GiB."""
    subtype = "FLOAT" if samples.dtype.kind == "f" else "PCM_32"
    with soundfile.SoundFile(path, "w", rate, samples.shape[1], subtype, format="RF64") as file:
        for first in range(0, len(samples), _SAMPLES_PER_WRITE):
            file.write(samples[first : first + _SAMPLES_PER_WRITE])
