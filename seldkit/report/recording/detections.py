"""Sound events with an onset and an offset.

A model and a DCASE file give one row for each source in each 100 ms frame. `detect` joins such rows into events, and
`to_frames` turns events back into rows. `with_sources` finds the events that come from the same source, such as one
speaker. For a meeting, the table of events then shows who spoke when.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seldkit.corpus.framing import frames_of
from seldkit.events import FRAMES_PER_SECOND, Events
from seldkit.geometry import to_angles, to_vectors
from seldkit.report.recording.linking import Vector, link

MAX_GAP = 0.3
"""The default for the longest pause within one event, in seconds."""

# These values were chosen by hand. Angles are compared by their cosines, so a smaller value means a larger angle.
_MOVING_COSINE = np.cos(np.radians(10))  # An event counts as moving if it gets this far from its mean direction.
_TRAJECTORY_COSINE = np.cos(np.radians(5))  # A trajectory stays this close to the smoothed directions.
_SAME_SOURCE_COSINE = np.cos(np.radians(20))  # Events of one class that are this close share a source.
_SMOOTHING_ROWS = 5
_MAX_WAYPOINTS = 200  # This keeps a trajectory short enough for one cell of a spreadsheet.


class Waypoint(NamedTuple):
    """The direction of a moving source at one time. The angles are in degrees."""

    seconds: float
    azimuth: float
    elevation: float


@dataclass(frozen=True, slots=True)
class Detection:
    """One sound event. Times are in seconds. Angles are in degrees, and `seldkit.geometry` defines their axes."""

    onset: float
    offset: float
    name: str
    """The name of the class."""
    confidence: float | None
    """The mean activity (length of the ACCDOA vector), from 0 to 1. It is not a calibrated probability.

    Reference labels usually have no confidence, and then this is None.
    """
    azimuth: float
    elevation: float
    distance: float | None = None
    """The mean distance in metres, if it is known."""
    trajectory: tuple[Waypoint, ...] = ()
    """The path of a moving source. It is empty if the source stayed in one place."""
    source: int | None = None
    """The number of the source, such as one speaker, counted from 1. `with_sources` assigns these numbers."""
    tags: tuple[str, ...] = ()
    """Finer names from an AudioSet tagger, with the most likely first. It is empty unless tags were requested."""
    audio_file: Path | None = None
    """The WAV file that holds this event alone, if one was written."""

    @property
    def frames(self) -> np.ndarray:
        """The numbers (frames,) of the label frames in which the event is active."""
        frames = frames_of(self.onset, self.offset)
        return np.arange(frames.start, frames.stop)

    def directions_at(self, seconds: np.ndarray) -> np.ndarray:
        """Return the direction of the source as unit vectors (times, 3), at the times `seconds` (times,)."""
        waypoints = self.trajectory or [Waypoint(0, self.azimuth, self.elevation)]
        times, azimuths, elevations = np.array(waypoints).T
        return _interpolate(seconds, times, to_vectors(azimuths, elevations))


def detect(
    events: Events,
    classes: Sequence[str],
    confidence: np.ndarray | None = None,
    max_gap: float = MAX_GAP,
    end: float = np.inf,
) -> list[Detection]:
    """Join the rows of successive frames into events, and return the events in order of onset.

    Args:
        events: A row for each source in each label frame.
        classes: The names of the classes.
        confidence: The confidence (rows,) of each row, if there is one.
        max_gap: The longest pause within one event, in seconds.
        end: The length of the recording in seconds. No offset is later than this.
    """
    numbers = link(events, round(max_gap * FRAMES_PER_SECOND))
    # After this sort, the rows of each event are adjacent. So `reduceat` can process all events at once.
    order = np.lexsort((events.frame, numbers))
    rows = events[order]
    _, starts, sizes = np.unique(numbers[order], return_index=True, return_counts=True)
    stops = starts + sizes

    def mean_per_event(column: np.ndarray) -> list[float | None]:
        means = np.add.reduceat(column, starts) / sizes
        return [None if math.isnan(mean) else mean for mean in means.tolist()]

    onsets = (rows.frame[starts] / FRAMES_PER_SECOND).tolist()
    offsets = np.minimum((rows.frame[stops - 1] + 1) / FRAMES_PER_SECOND, end).tolist()
    names = [classes[label] for label in rows.label[starts]]
    confidences = mean_per_event(np.full(len(rows), np.nan) if confidence is None else confidence[order])
    distances = mean_per_event(rows.distance)

    vectors = rows.vectors
    mean_vectors = _normalize(np.add.reduceat(vectors, starts))
    azimuths, elevations = (angles.tolist() for angles in to_angles(mean_vectors))

    # Fitting a trajectory is slow, so it is tried only for events with a row that is far from their mean direction.
    cosines_to_mean = (vectors * mean_vectors.repeat(sizes, 0)).sum(1)
    may_move = np.minimum.reduceat(cosines_to_mean, starts) < _MOVING_COSINE
    trajectories: list[tuple[Waypoint, ...]] = [()] * len(starts)
    for index in np.flatnonzero(may_move):
        own_rows = slice(starts[index], stops[index])
        trajectories[index] = _fit_trajectory(rows.frame[own_rows], vectors[own_rows], mean_vectors[index])

    detections = map(Detection, onsets, offsets, names, confidences, azimuths, elevations, distances, trajectories)
    return sorted(detections, key=lambda detection: detection.onset)


def to_frames(detections: Iterable[Detection], classes: Sequence[str]) -> Events:
    """Return a row for each label frame of each event. A row's source number is the index of its event."""
    parts = []
    for index, event in enumerate(detections):
        azimuth, elevation = to_angles(event.directions_at(_frame_centres(event.frames)))
        distance = np.nan if event.distance is None else event.distance
        parts.append(Events.of(event.frames, classes.index(event.name), index, azimuth, elevation, distance))
    return Events.join(parts)


def with_sources(events: Sequence[Detection]) -> list[Detection]:
    """Return the events with source numbers, which count from 1. The events must be in order of onset.

    An event joins the nearest source of its class that is within 20 degrees and is silent at the event's onset.
    If there is none, the event starts a new source. A source that moves during an event keeps its number.
    """
    means = to_vectors([event.azimuth for event in events], [event.elevation for event in events])
    moves = _large_moves(events)
    new_numbers = count(1)
    sources_of_class: dict[str, _Sources] = defaultdict(_Sources)
    numbered = []
    for index, (event, mean) in enumerate(zip(events, means)):
        sources = sources_of_class[event.name]
        move = moves.get(index)
        cosines = sources.units.dot(mean)
        if move is not None:
            cosines = np.maximum(cosines, sources.units.dot(move[0]))
        source = sources.nearest_silent(cosines, event.onset)
        if source is None:
            source = sources.add(next(new_numbers))

        if move is None:
            seconds = event.offset - event.onset
            total = [old + new * seconds for old, new in zip(sources.sums[source], mean.tolist())]
        else:
            total = move[1].tolist()
        sources.update(source, total, event.offset)
        numbered.append(replace(event, source=sources.numbers[source]))
    return numbered


def _large_moves(events: Sequence[Detection]) -> dict[int, np.ndarray]:
    """Return the first and the last direction (2, 3) of each event that ends far from its start, by its index.

    The estimated direction varies even for a static source, so only a large change counts as a move.
    """
    ends = {
        index: (event.trajectory[0], event.trajectory[-1]) for index, event in enumerate(events) if event.trajectory
    }
    _, azimuths, elevations = np.reshape(list(ends.values()), (-1, 2, 3)).transpose(2, 0, 1)
    vectors = to_vectors(azimuths, elevations)
    return {index: pair for index, pair in zip(ends, vectors) if pair[0].dot(pair[1]) < _SAME_SOURCE_COSINE}


class _Sources:
    """What `with_sources` knows so far about the sources of one class. A long recording can have hundreds."""

    def __init__(self) -> None:
        self.numbers: list[int] = []
        self.sums: list[Vector] = []
        """For each source, the sum of the unit vectors of its events, each weighted by the event's duration.

        After an event in which the source moved, the sum starts again from that event's last direction.
        """
        self.units = np.zeros((0, 3))
        """Those sums as unit vectors (source, 3)."""
        self._offsets = np.zeros(0)  # the end of each source's latest event, in seconds

    def nearest_silent(self, cosines: np.ndarray, onset: float) -> int | None:
        """Return the index of the close source with the largest of `cosines` (source,) that ended before `onset`."""
        if not self.numbers:
            return None
        cosines = cosines * (self._offsets <= onset)
        nearest = int(cosines.argmax())
        return nearest if cosines[nearest] > _SAME_SOURCE_COSINE else None

    def add(self, number: int) -> int:
        """Add a source that has no events yet, and return its index."""
        self.numbers.append(number)
        self.sums.append([0.0, 0.0, 0.0])
        self.units = np.vstack([self.units, np.zeros(3)])
        self._offsets = np.append(self._offsets, 0)
        return len(self.numbers) - 1

    def update(self, index: int, total: Vector, offset: float) -> None:
        """Store a source's new sum of unit vectors, and the end of its latest event."""
        length = math.hypot(*total) or 1
        self.sums[index] = total
        self.units[index] = [value / length for value in total]
        self._offsets[index] = offset


def _fit_trajectory(frames: np.ndarray, vectors: np.ndarray, mean_vector: np.ndarray) -> tuple[Waypoint, ...]:
    """Return waypoints for one event's frames (rows,) and directions (rows, 3), or none if the event stays in place."""
    if len(frames) <= _SMOOTHING_ROWS:
        return ()
    # Smooth with a moving average, computed from cumulative sums. The first and last rows are repeated as padding.
    half = _SMOOTHING_ROWS // 2
    padded = vectors[np.arange(-half - 1, len(frames) + half).clip(0, len(frames) - 1)]
    sums = np.cumsum(padded, axis=0)
    smoothed = _normalize(sums[_SMOOTHING_ROWS:] - sums[:-_SMOOTHING_ROWS])
    if (smoothed @ mean_vector).min() > _MOVING_COSINE:
        return ()

    # Start with the two ends, and keep adding the row that is furthest from the path until all rows are close to it.
    times = _frame_centres(frames)
    kept = [0, len(frames) - 1]
    while len(kept) < _MAX_WAYPOINTS:
        cosines = (_interpolate(times, times[kept], smoothed[kept]) * smoothed).sum(1)
        if cosines.min() > _TRAJECTORY_COSINE:
            break
        kept = sorted([*kept, int(cosines.argmin())])
    waypoints = np.column_stack([times[kept], *to_angles(smoothed[kept])])
    return tuple(Waypoint(*values) for values in waypoints.tolist())


def _frame_centres(frames: np.ndarray) -> np.ndarray:
    """Return the middle of each label frame, in seconds."""
    return (frames + 0.5) / FRAMES_PER_SECOND


def _interpolate(times: np.ndarray, known_times: np.ndarray, known_vectors: np.ndarray) -> np.ndarray:
    """Return unit vectors (times, 3) on the great circles between the known vectors (known, 3)."""
    return _normalize(np.stack([np.interp(times, known_times, axis) for axis in known_vectors.T], axis=1))


def _normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale vectors (..., 3) to length 1. A zero vector stays zero."""
    return vectors / np.sqrt(np.square(vectors).sum(-1, keepdims=True) + 1e-24)
