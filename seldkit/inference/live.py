"""Running a model on a stream, in steps.

A step comes after every `hop` label frames of audio. It gives the outputs of all frames but the last `lookahead`, which
still wait for more audio. So the first sample of a frame waits for at most `hop + lookahead` frames: that is the delay.

No step waits for samples after its last frame. Where a filter or an STFT window reaches past that point, it reads
zeros, as at the end of a file. The delay therefore holds for any features, sample rate and microphone array.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND
from seldkit.inference.open_set import CONTEXT_FRAMES, classify_sources
from seldkit.inference.windows import run_on_audio, window_frames
from seldkit.inference.workers import one_thread
from seldkit.io.live_audio import LiveAudio
from seldkit.models.causal import BlockStep, CausalNetwork
from seldkit.models.model import Model

DEFAULT_DELAY = 0.5
"""The delay in seconds of a model that is not causal."""
LONGEST_DELAY = 60


class Schedule(NamedTuple):
    """When the steps of a stream come, in label frames. The top of this file explains both values."""

    hop: int
    lookahead: int

    @property
    def delay(self) -> int:
        """This is the delay in label frames."""
        return self.hop + self.lookahead


class Runner(Protocol):
    """A runner runs one model on one stream."""

    kept_frames: int
    """The number of label frames of audio that `step` reads."""

    def step(self, audio: LiveAudio, frames: range) -> np.ndarray:
        """Return the multi-ACCDOA output (frame, class, track, 3 or 4) of the label frames that become final."""


def keeps_state(model: Model) -> bool:
    """Return True if the model runs block by block. Test-time augmentation needs whole windows."""
    return isinstance(model.network, CausalNetwork) and model.config.decode.swaps == 1


def plan_steps(models: Sequence[Model], delay: float | None) -> Schedule:
    """Return the steps for these models, with a delay of at most `delay` seconds. None is the default delay."""
    causal = [model.network for model in models if isinstance(model.network, CausalNetwork)]
    lookahead = max((network.lookahead for network in causal), default=0)
    shortest = (lookahead + 1) / FRAMES_PER_SECOND
    all_keep_state = all(map(keeps_state, models))
    if delay is None:
        delay = shortest if all_keep_state else max(shortest, DEFAULT_DELAY)
    if not shortest <= round(delay, 6) <= LONGEST_DELAY:
        raise UserError(
            f"--delay: this model needs a delay from {shortest:g} to {LONGEST_DELAY} seconds, got {delay:g}"
        )
    frames = math.floor(round(delay * FRAMES_PER_SECOND, 5))
    if not all_keep_state:
        # A network is least sure at the end of its window. But more lookahead leaves a shorter hop, and so more steps.
        lookahead = max(lookahead, frames // 2)
    return Schedule(frames - lookahead, lookahead)


def make_runner(model: Model, schedule: Schedule) -> Runner:
    """Return a runner for a new stream. The model should come from `for_inference`."""
    return _BlockRunner(model, schedule) if keeps_state(model) else _WindowRunner(model, schedule)


class _WindowRunner:
    """This runner treats the latest window of audio as a whole recording. It works with any model."""

    def __init__(self, model: Model, schedule: Schedule) -> None:
        self._model = model
        self.kept_frames = max(window_frames(model, model.config.decode), schedule.delay)

    def step(self, audio: LiveAudio, frames: range) -> np.ndarray:
        if not frames:
            return np.empty(0)
        window = audio.latest(self.kept_frames, self._model.extractor.array)
        first = audio.frames - window.label_frames
        part = range(frames.start - first, frames.stop - first)
        return run_on_audio(self._model, window, self._model.config.decode, part)


class _BlockRunner:
    """This runner gives a causal network only the new frames. The network's states hold what it needs of the past."""

    def __init__(self, model: Model, schedule: Schedule) -> None:
        self._model = model
        self._network = cast(CausalNetwork, model.network)
        self._hop = schedule.hop
        extractor = model.extractor
        # The STFT of the new frames starts before them. One more frame serves the resampler and the array's encoder.
        self._margin = math.ceil(extractor.lead_samples * FRAMES_PER_SECOND / extractor.options.rate) + 1
        self.kept_frames = self._margin + schedule.hop

        shape = (1, extractor.planes, schedule.hop * extractor.options.frames_per_label, extractor.bins)
        features = torch.zeros(shape, device=model.device)
        self._any_step = BlockStep(self._network, features).eval()
        self._states = self._any_step.first_states
        self._whole_step = _traced(self._any_step, (features, *self._states))
        self._heard_frames = 0
        self._outputs = np.empty((0, *self._network.format.frame_shape), np.float32)
        self._kept_outputs = CONTEXT_FRAMES + schedule.delay

    def step(self, audio: LiveAudio, frames: range) -> np.ndarray:
        if audio.frames > self._heard_frames:
            with one_thread():  # a step is so small that more threads would only spin, which costs CPU time
                self._hear(audio)
        outputs = self._outputs
        other_class = self._model.config.decode.other_class
        if other_class in self._model.classes:
            outputs = classify_sources(outputs, self._model.classes.index(other_class))
        # The index counts from the end, where -1 is the frame before `answered`. Later frames are asked for only when
        # the stream ends. They repeat the last output, as at the end of a file.
        answered = self._heard_frames - self._network.lookahead
        return outputs[[min(frame - answered, -1) for frame in frames]]

    @torch.inference_mode()
    def _hear(self, audio: LiveAudio) -> None:
        """Run the network on the frames that it has not heard yet, and store its outputs."""
        extractor = self._model.extractor
        frames_per_label = extractor.options.frames_per_label
        new_frames = audio.frames - self._heard_frames
        excerpt = audio.latest(self._margin + new_frames, extractor.array)
        first = excerpt.label_frames - new_frames
        features = extractor.extract(excerpt, first * frames_per_label, new_frames * frames_per_label)
        step = self._whole_step if new_frames == self._hop else self._any_step
        output, *self._states = step(features, *self._states)
        output = self._network.format.to_multi_accdoa(output)[0].cpu().numpy()
        self._outputs = np.concatenate([self._outputs, output])[-self._kept_outputs :]
        self._heard_frames = audio.frames


def _traced(step: BlockStep, inputs: tuple[Tensor, ...]) -> Callable[..., tuple[Tensor, ...]]:
    """Return a faster form of the step, for inputs of exactly these shapes.

    A step on one frame is hundreds of tiny operations, so most of its time is spent in Python. A trace runs them three
    times as fast. torch calls tracing deprecated, but its successor needs a C++ compiler and a minute to start.
    """
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        return torch.jit.freeze(torch.jit.trace(step, inputs, check_trace=False))
