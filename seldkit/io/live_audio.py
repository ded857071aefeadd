"""The latest audio of a stream. It is kept in memory in label frames, and is read as if it were a short file."""

from collections import deque
from itertools import islice
from pathlib import Path

import numpy as np

from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND
from seldkit.io.arrays import require_sample_type
from seldkit.io.audio import LOUDEST_SAMPLE, Audio
from seldkit.io.conventions import Convention
from seldkit.microphones import MOST_CHANNELS


def first_sample(frame: int, rate: int) -> int:
    """Return the index of the first sample of a label frame."""
    return frame * rate // FRAMES_PER_SECOND


class LiveAudio:
    """This buffer cuts blocks of any size into label frames, and keeps the latest `kept_frames` of them."""

    def __init__(self, name: str, rate: int, convention: Convention, kept_frames: int) -> None:
        """`name` stands for the stream in messages, and `rate` is in Hz."""
        self.path = Path(name)
        self.rate = rate
        self.convention = convention
        self.frames = 0
        """The number of label frames that `advance` has completed."""
        self._kept: deque[np.ndarray] = deque(maxlen=kept_frames)
        self._waiting: deque[np.ndarray] = deque()
        self._samples = 0
        self._channels = 0

    def add(self, block: np.ndarray) -> None:
        """Add a copy of a block (samples, channels). A block that is refused leaves the buffer as it was."""
        require_sample_type(block, self.path)
        if block.ndim != 2 or not 0 < block.shape[1] <= MOST_CHANNELS:
            raise UserError(f"{self.path}: expected a block with the shape (samples, channels), got {block.shape}")
        if self._channels not in (0, block.shape[1]):
            raise UserError(f"{self.path}: had {self._channels} channels so far, but this block has {block.shape[1]}")
        if not len(block):
            return
        samples = block.astype(np.float32, order="C")
        if block.dtype.kind == "i":
            samples /= -np.iinfo(block.dtype).min
        if not self._channels or not np.abs(samples).max() <= LOUDEST_SAMPLE:
            # Reading raises the usual errors for the number of channels, and for samples that are NaN or far too large.
            _Excerpt(self, samples, self._samples, 1, None).read(0, len(samples), self.rate)
        self._channels = block.shape[1]
        self._waiting.append(samples)
        self._samples += len(samples)

    def advance(self, ends: bool = False) -> bool:
        """Complete one more label frame if its samples have arrived, and return whether they have.

        If the stream `ends`, a part of a frame is enough.
        """
        start = first_sample(self.frames, self.rate)
        missing = first_sample(self.frames + 1, self.rate) - start
        available = self._samples - start
        if available < (1 if ends else missing):
            return False
        parts = []
        while missing and self._waiting:
            block = self._waiting.popleft()
            if len(block) > missing:
                self._waiting.appendleft(block[missing:])
            parts.append(block[:missing])
            missing -= len(parts[-1])
        self._kept.append(np.concatenate(parts))
        self.frames += 1
        return True

    def latest(self, frames: int, array: str) -> Audio:
        """Return the last `frames` label frames, or as many as there are, as a recording in the format `array`."""
        kept = list(islice(reversed(self._kept), frames))[::-1]
        return _Excerpt(self, np.concatenate(kept), first_sample(self.frames - len(kept), self.rate), len(kept), array)


class _Excerpt(Audio):
    """This part of a stream gets the same choice of tracks, conversion and resampling as a file."""

    is_file = False

    def __init__(self, stream: LiveAudio, samples: np.ndarray, start: int, frames: int, array: str | None) -> None:
        """`start` is the index in the stream of the first of the `samples` (samples, channels)."""
        self._samples = samples
        self._start = start
        self._frames = frames
        self._stream = stream
        super().__init__(stream.path, stream.convention, array)

    @property
    def label_frames(self) -> int:
        """The number of label frames. It is not computed, because at 11,025 Hz the frames differ in length."""
        return self._frames

    def unencoded(self) -> Audio:
        """Return the same samples, without encoding the microphones as FOA."""
        return _Excerpt(self._stream, self._samples, self._start, self._frames, None)

    def _open(self) -> tuple[int, int, int, str]:
        return self._stream.rate, len(self._samples), self._samples.shape[1], "FLOAT"

    def _close(self) -> None:
        pass

    def _decode(self, first: int, last: int, dtype: str) -> np.ndarray:
        return self._samples[first:last]

    def _check_extreme_samples(self, samples: np.ndarray, first: int) -> None:
        super()._check_extreme_samples(samples, self._start + first)
