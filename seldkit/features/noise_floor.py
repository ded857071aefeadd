"""SALSA's magnitude test, which finds the time-frequency bins that stand out from the noise floor.

The floor of each frequency bin takes one small step per frame towards the magnitude of the first channel. So the floor
of a frame depends on all frames before it. The tracker therefore always runs from the start of a recording, in blocks
whose places are fixed. Its answer is then the same for any part of the recording that is asked for, in any order.

All numbers here are those of the authors' code. They count frames, whatever the hop.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seldkit.features.filters import power_spectrum

_RISE = 1.02
_SLOW_RISE = 1.002  # a long sound must not pull the floor up to its own level
_FALL = 0.98
_FRAMES_OF_FAST_RISE = 3
# The index into these steps is the number of frames for which a bin has been above its floor.
_STEPS = (_FALL, *[_RISE] * _FRAMES_OF_FAST_RISE, _SLOW_RISE)
_LOWEST_FLOOR = 1e-6
_MARGIN = 1.5  # a bin passes the test if its magnitude is this many times the floor
_OPENING_FRAMES = 5  # the floor starts at half the mean magnitude of these
_FRAMES_PER_BLOCK = 200

SampleReader = Callable[[int, int], np.ndarray]
"""A function that returns the samples (sample,) of the first channel from a start up to a stop."""


class NoiseTracker:
    """A tracker follows the noise floor of one recording, and keeps one bit for each bin that it has tested."""

    def __init__(self, samples: int, window: Tensor, hop: int, bins: slice) -> None:
        """`samples` is the length of the recording, `window` is (fft,), and `bins` are the FFT bins to test."""
        self.samples = samples
        self.window = window
        self.hop = hop
        self.bins = bins
        self._floor = np.zeros(bins.stop - bins.start)
        self._frames_above = np.zeros(len(self._floor), int)  # for how long each bin has been above its floor
        self._blocks: list[np.ndarray] = []
        self._lock = threading.Lock()  # several threads may each have opened the recording

    def passes(self, read: SampleReader, first: int, frames: int) -> np.ndarray:
        """Return which bins pass the test (frame, bin), for `frames` frames that start at frame `first`."""
        first_block, skipped = divmod(first, _FRAMES_PER_BLOCK)
        last_block = (first + frames - 1) // _FRAMES_PER_BLOCK
        with self._lock:
            while len(self._blocks) <= last_block:
                self._blocks.append(np.packbits(self._test_next_block(read), axis=1))
        packed = np.concatenate(self._blocks[first_block : last_block + 1])[skipped : skipped + frames]
        return np.unpackbits(packed, axis=1, count=len(self._floor)).astype(bool)

    def _test_next_block(self, read: SampleReader) -> np.ndarray:
        """Move the floor through the next block, and return which of its bins pass the test (frame, bin)."""
        first = len(self._blocks) * _FRAMES_PER_BLOCK

        def samples_at(positions: Tensor) -> Tensor:
            start, stop = int(positions.min()), int(positions.max()) + 1
            return torch.from_numpy(read(start, stop)[positions.numpy() - start])

        block = _magnitudes(samples_at, self.samples, self.window, self.hop, first, _FRAMES_PER_BLOCK, self.bins)
        magnitudes = block.numpy()  # the steps of the loop are small, and NumPy takes less time for each
        floor = self._floor if first else _opening_floor(magnitudes)
        frames_above = self._frames_above
        steps = np.array(_STEPS)
        floors = np.empty_like(magnitudes)
        for frame, magnitude in enumerate(magnitudes):
            floor, frames_above = _next_floor(floor, frames_above, magnitude, steps)
            floors[frame] = floor
        # The state changes only now, so that Ctrl-C during the loop leaves a tracker that can be used again.
        self._floor, self._frames_above = floor, frames_above
        return magnitudes > _MARGIN * floors


def magnitude_test(samples: Tensor, window: Tensor, hop: int, bins: slice, frames: int) -> Tensor:
    """Return what `NoiseTracker.passes` returns for the first frames of a recording, whose first channel is `samples`.

    This is for an exported graph, in which the loop over the frames must be one operator.
    """
    from torch._higher_order_ops import scan

    magnitudes = _magnitudes(samples.__getitem__, samples.shape[0], window, hop, 0, frames + _OPENING_FRAMES, bins)
    steps = magnitudes.new_tensor(_STEPS)

    def step(state: tuple[Tensor, Tensor], magnitude: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor]:
        floor, frames_above = _next_floor(*state, magnitude, steps)
        return (floor, frames_above), floor.clone()

    floor = _opening_floor(magnitudes)
    _, floors = scan(step, (floor, torch.zeros_like(floor, dtype=torch.int64)), magnitudes)
    return (magnitudes > _MARGIN * floors).narrow(0, 0, frames)


def _opening_floor(magnitudes: Any) -> Any:
    """Return the floor (bin,) before the first frame, given the magnitudes (frame, bin) from that frame on."""
    return magnitudes[:_OPENING_FRAMES].mean(0) / 2


def _next_floor(floor: Any, frames_above: Any, magnitude: Any, steps: Any) -> tuple[Any, Any]:
    """Move the floor (bin,) by one frame, and count the frames above it. The arguments are arrays, or all tensors."""
    frames_above = (frames_above + (frames_above < len(_STEPS) - 1)) * (magnitude > floor)
    return (floor * steps[frames_above]).clip(_LOWEST_FLOOR, None), frames_above


def _magnitudes(
    samples_at: Callable[[Tensor], Tensor], samples: int, window: Tensor, hop: int, first: int, frames: int, bins: slice
) -> Tensor:
    """Return the magnitudes (frame, bin) in float64, for `frames` frames that start at frame `first`.

    `samples_at` returns the samples at given positions in the recording, whose length is `samples`.
    """
    fft = len(window)

    def power_of(start: int, count: int) -> Tensor:
        """Return the power spectra (frame, bin) of these frames. The recording is mirrored at both of its ends."""
        positions = torch.arange((count - 1) * hop + fft) + (start * hop - fft // 2)
        positions = (samples - 1 - (positions.abs() - (samples - 1)).abs()).clamp_min(0)
        spectra = torch.fft.rfft(samples_at(positions).double().unfold(0, fft, hop) * window.double())
        return power_spectrum(spectra.real[:, bins], spectra.imag[:, bins])

    # The magnitude is the root mean square of a frame and the two frames before it. In the authors' code, the last two
    # frames of the recording stand before its first frame. The floor never quite forgets how it started, so we start it
    # in the same way.
    power = torch.cat([power_of(first - 2 if first else samples // hop - 1, 2), power_of(first, frames)])
    return ((power[2:] + power[1:-1] + power[:-2]) / 3).sqrt()
