"""The results of a stream, frame by frame, and how they are written as lines of text."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from seldkit.events import FRAMES_PER_SECOND, Events
from seldkit.io.labels import output_header, output_lines
from seldkit.protocols import YEARS

STREAM_FORMATS: dict[str, int | None] = {"json": None} | {f"dcase{year}": year for year in YEARS}
"""The formats in which a stream can be written. Each DCASE format has its year."""


@dataclass(frozen=True, slots=True)
class Source:
    """One sound in one label frame. Angles are in degrees, and `seldkit.geometry` defines their axes."""

    id: int
    """This number stays the same for as long as the sound lasts, and is never used again. It counts from 0."""
    name: str
    """The name of the class."""
    confidence: float
    azimuth: float
    elevation: float | None
    """It is None if the microphones cannot tell elevations."""
    distance: float | None
    """The distance in metres, if the model gives one."""


@dataclass(frozen=True, slots=True)
class Frame:
    """The final result for one label frame of 100 ms."""

    index: int
    sources: tuple[Source, ...]
    """The sounds in this frame. There are none in silence."""

    @property
    def time(self) -> float:
        """This is the start of the frame, in seconds from the first sample of the stream."""
        return self.index / FRAMES_PER_SECOND


class FrameWriter:
    """This writer prints frames in one of `STREAM_FORMATS`, and passes them on at once."""

    def __init__(self, file: TextIO, format: str, classes: Sequence[str]) -> None:
        self._file = file
        self._year = STREAM_FORMATS[format]
        self._classes = classes
        if self._year:
            file.write(output_header(self._year))

    def write(self, frames: Sequence[Frame]) -> None:
        """Write a line of JSON for each frame, or a DCASE row for each source in each frame."""
        if self._year:
            self._file.write(output_lines(as_events(frames, self._classes), self._year))
        else:
            self._file.writelines(map(_json_line, frames))
        self._file.flush()


def as_events(frames: Sequence[Frame], classes: Sequence[str]) -> Events:
    """Return a row for each source in each frame, as the scorer takes them."""
    sources = [source for frame in frames for source in frame.sources]
    return Events.of(
        frame=[frame.index for frame in frames for _ in frame.sources],
        label=[classes.index(source.name) for source in sources],
        source=[source.id for source in sources],
        azimuth=[source.azimuth for source in sources],
        elevation=[source.elevation or 0.0 for source in sources],
        distance=[source.distance or np.nan for source in sources],
    )


def _json_line(frame: Frame) -> str:
    sources = []
    for source in frame.sources:
        fields = {"id": source.id, "class": source.name, "confidence": round(source.confidence, 3)}
        fields["azimuth"] = round(source.azimuth, 1)
        if source.elevation is not None:
            fields["elevation"] = round(source.elevation, 1)
        if source.distance is not None:
            fields["distance"] = round(source.distance, 2)
        sources.append(fields)
    return json.dumps({"frame": frame.index, "time": frame.time, "sources": sources}) + "\n"
