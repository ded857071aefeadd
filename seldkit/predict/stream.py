"""Find sound events in live audio: blocks of samples go in, and each label frame comes out as soon as it is final."""

import math
import sys
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND, Events
from seldkit.geometry import tells_elevation
from seldkit.inference.live import make_runner, plan_steps
from seldkit.io.arrays import require_rate
from seldkit.io.conventions import Convention
from seldkit.io.live_audio import LiveAudio
from seldkit.models.model import Model
from seldkit.predict.decoder import Decoder, as_measurable
from seldkit.predict.frames import Frame, Source
from seldkit.predict.stream_check import CHECKED_FRAMES, StreamCheck
from seldkit.report.recording.linking import Tracker

_FIRST_WARNING_SECONDS = 1.0  # one slow step, such as the first, is made up for by the later ones


class Stream:
    """One live recording. `Predictor.stream` makes it, and explains the arguments.

    The results do not depend on how the audio is cut into blocks.
    """

    def __init__(
        self,
        models: Sequence[Model],
        decoder: Decoder,
        name: str,
        rate: int,
        convention: Convention,
        delay: float | None,
        check: bool,
        max_gap: float,
    ) -> None:
        require_rate(rate)
        if not 0 <= max_gap < math.inf:
            raise UserError(f"max_gap: expected seconds from 0 up, got {max_gap}")
        self._schedule = plan_steps(models, delay)
        self.delay = self._schedule.delay / FRAMES_PER_SECOND
        """A sound at time t is reported, at the latest, by the block that reaches t + delay. It is in seconds."""
        self.behind = 0.0
        """The seconds by which computing would now lag behind a live source. It grows if the model is too slow."""
        self._classes = models[0].classes
        self._decoder = decoder
        self._runners = [make_runner(model, self._schedule) for model in models]
        kept_frames = max(CHECKED_FRAMES, *(runner.kept_frames for runner in self._runners))
        self._audio = LiveAudio(name, int(rate), convention, kept_frames)
        self._tracker = Tracker(round(max_gap * FRAMES_PER_SECOND))
        self._final_frames = 0
        self._has_ended = False
        self._has_failed = False
        self._is_horizontal = convention.is_horizontal or not tells_elevation(convention.array)
        self._check = StreamCheck(models[0].extractor.array) if check else None
        self._next_warning = _FIRST_WARNING_SECONDS

    def __str__(self) -> str:
        return f"results come every {self._schedule.hop / FRAMES_PER_SECOND:g} s, with a delay of {self.delay:g} s"

    def feed(self, block: ArrayLike) -> list[Frame]:
        """Take the next samples (samples, channels), and return the frames that have become final.

        Floats have a full scale of 1, and int16 and int32 use their whole range. The caller may reuse the array.
        """
        if self._has_ended or self._has_failed:
            raise UserError(f"{self._audio.path}: has been finished, or has failed; call stream() for a new one")
        self._audio.add(np.asarray(block))
        frames = []
        self._has_failed = True  # until all steps are done, because a stream cannot go on after half a step
        while self._audio.advance():
            if self._audio.frames % self._schedule.hop == 0:
                started = time.perf_counter()
                frames += self._step(self._audio.frames - self._schedule.lookahead)
                self._note_speed(time.perf_counter() - started)
        self._has_failed = False
        return frames

    def finish(self) -> list[Frame]:
        """End the recording, and return its last frames, which were still waiting for later audio."""
        if self._has_ended or self._has_failed:
            return []
        self._has_ended = True
        self._audio.advance(ends=True)
        return self._step(self._audio.frames) if self._audio.frames else []

    def _step(self, stop: int) -> list[Frame]:
        """Run the models, and return the frames before `stop` that have not been returned yet."""
        frames = range(self._final_frames, stop)
        outputs = [runner.step(self._audio, frames) for runner in self._runners]
        if not frames:
            return []
        events, confidence = self._decoder(outputs, self._audio.path)
        if self._check:
            self._check.update(self._audio, len(set(events.frame.tolist())), self._has_ended)
        self._final_frames = stop
        events = as_measurable(events.shifted(frames.start), self._audio.convention.array, self._is_horizontal)
        return self._to_frames(frames, events, confidence)

    def _to_frames(self, frames: range, events: Events, confidence: np.ndarray) -> list[Frame]:
        """Give each row its identity, and group the rows by frame. `confidence` is (rows,)."""
        sources: dict[int, list[Source]] = {frame: [] for frame in frames}
        for row, number in enumerate(self._tracker.link(events).tolist()):
            distance = float(events.distance[row])
            source = Source(
                id=number,
                name=self._classes[events.label[row]],
                confidence=float(confidence[row]),
                azimuth=float(events.azimuth[row]),
                elevation=None if self._is_horizontal else float(events.elevation[row]),
                distance=None if math.isnan(distance) else distance,
            )
            sources[events.frame[row]].append(source)
        return [Frame(frame, tuple(found)) for frame, found in sources.items()]

    def _note_speed(self, seconds: float) -> None:
        """Count the time of a step against that of its audio, and warn each time that the lag has doubled."""
        budget = self._schedule.hop / FRAMES_PER_SECOND
        self.behind = max(self.behind + seconds - budget, 0.0)
        if self.behind == 0:
            self._next_warning = _FIRST_WARNING_SECONDS
        elif self.behind > self._next_warning:
            self._next_warning = 2 * self.behind
            print(
                f"warning: {self._audio.path}: cannot keep up with live audio, and is {self.behind:.1f} s behind, as "
                f"the last {budget:g} s took {seconds:.2f} s; choose a longer delay, a shorter decode.window_seconds, "
                "or a causal model",
                file=sys.stderr,
            )
