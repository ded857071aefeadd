"""Track sources over time: decide which rows of successive frames belong to the same event.

A row is one source in one label frame of 100 ms. A track, in this module, is an event that may still continue.

The tracker works on Python lists and not on arrays, because NumPy is slow for single vectors of three values.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, groupby
from operator import itemgetter

import numpy as np

from seldkit.events import Events

Vector = list[float]
"""A unit vector [x, y, z]."""

# Both values were chosen by hand.
_MAX_STEP_COSINE = math.cos(math.radians(40))  # A row further than this from every track starts a new one.
_SMOOTHING = 0.5  # The old direction keeps this weight at each update, so one stray frame cannot pull a track away.


@dataclass(slots=True, eq=False)
class _Track:
    """An event that may still continue."""

    number: int
    last_frame: int
    direction: Vector

    def cosine(self, vector: Vector) -> float:
        return self.direction[0] * vector[0] + self.direction[1] * vector[1] + self.direction[2] * vector[2]

    def update(self, frame: int, vector: Vector) -> None:
        x = _SMOOTHING * self.direction[0] + (1 - _SMOOTHING) * vector[0]
        y = _SMOOTHING * self.direction[1] + (1 - _SMOOTHING) * vector[1]
        z = _SMOOTHING * self.direction[2] + (1 - _SMOOTHING) * vector[2]
        length = math.hypot(x, y, z)
        self.direction = [x / length, y / length, z / length]
        self.last_frame = frame


def link(events: Events, gap: int) -> np.ndarray:
    """Return an event number (rows,) for each row, counting from 0. An event may pause for up to `gap` label frames.

    Only the class, the frame and the direction of a row are used. The multi-ACCDOA track on which the network gave a
    row is ignored, because a source can change its track from one frame to the next.
    """
    return Tracker(gap).link(events)


class Tracker:
    """A tracker links the rows of one recording, which may come in several parts, as in a stream."""

    def __init__(self, gap: int) -> None:
        """An event may pause for up to `gap` label frames."""
        self._gap = gap
        self._tracks: dict[int, list[_Track]] = {}  # by class
        self._new_numbers = count()

    def link(self, events: Events) -> np.ndarray:
        """Return an event number (rows,) for each row. The rows must lie in later frames than all earlier parts."""
        numbers = np.empty(len(events), int)
        vectors = events.vectors
        for label in np.unique(events.label).tolist():
            rows = np.flatnonzero(events.label == label)
            rows = rows[np.argsort(events.frame[rows], kind="stable")]
            # The rows are converted one at a time, so that a long recording never has all of them as lists.
            frames_and_vectors = zip(map(int, events.frame[rows]), map(np.ndarray.tolist, vectors[rows]))
            numbers[rows] = list(self._link_class(label, frames_and_vectors))
        return numbers

    def _link_class(self, label: int, rows: Iterable[tuple[int, Vector]]) -> Iterator[int]:
        """Yield the event number of each row. The rows are (frame, direction), in order of frame."""
        tracks = self._tracks.get(label, [])
        for frame, rows_of_frame in groupby(rows, itemgetter(0)):
            vectors = [vector for _, vector in rows_of_frame]
            tracks = [track for track in tracks if frame - track.last_frame <= self._gap + 1]
            assigned = _assign(tracks, vectors)
            for index, vector in enumerate(vectors):
                if index in assigned:
                    track = assigned[index]
                    track.update(frame, vector)
                else:
                    track = _Track(next(self._new_numbers), frame, vector)
                    tracks.append(track)
                yield track.number
        self._tracks[label] = tracks


def _assign(tracks: list[_Track], vectors: list[Vector]) -> dict[int, _Track]:
    """Return the track that each vector continues, by the vector's index. The closest pairs are assigned first."""
    if len(tracks) == len(vectors) == 1:  # the usual case needs no sorting
        return {0: tracks[0]} if tracks[0].cosine(vectors[0]) > _MAX_STEP_COSINE else {}
    pairs = [(track.cosine(vector), index, track) for index, vector in enumerate(vectors) for track in tracks]
    assigned: dict[int, _Track] = {}
    for cosine, index, track in sorted(pairs, key=itemgetter(0), reverse=True):
        if cosine > _MAX_STEP_COSINE and index not in assigned and track not in assigned.values():
            assigned[index] = track
    return assigned
