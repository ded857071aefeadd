"""The events that a model found in one recording, and the ways to save, draw, separate and tag them."""

import filecmp
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seldkit.common.files import replacing
from seldkit.common.markup import plain_table
from seldkit.common.python_terms import StrPath
from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND, Events
from seldkit.io.arrays import as_file
from seldkit.io.audio import Audio
from seldkit.io.conventions import Convention
from seldkit.io.labels import write_output
from seldkit.io.layouts import Side
from seldkit.predict.event_files import event_paths, write_events
from seldkit.predict.tagging import Tagger, tag_events
from seldkit.protocols import YEARS, default_year, protocol_of
from seldkit.report.recording.detections import Detection, detect, with_sources
from seldkit.report.recording.linking import link
from seldkit.report.recording.rows import audacity_labels, event_csv, event_grid
from seldkit.report.recording.view import Annotation, View, read_annotation

if TYPE_CHECKING:
    from seldkit.predict.event_audio import EventAudio

FORMATS = {"events": ".csv", "audacity": ".txt"} | {f"dcase{year}": ".csv" for year in YEARS}
"""The output formats, each with the suffix of its files."""
_MAX_PRINTED_EVENTS = 30
_ROUNDING_SECONDS = 1e-6  # In floating point, 0.3 - 0.1 is less than 0.2.


class Recording(NamedTuple):
    """The audio that a prediction was made from. Separating and plotting read it again."""

    source: Path | np.ndarray
    """An audio file, or samples in memory."""
    rate: int
    """The sample rate in Hz of samples in memory. For a file, this value is ignored."""
    convention: Convention
    horizontal: bool = False
    """True if no elevation can be estimated, as for a flat array or for ambisonics without the channel Z."""

    def file(self) -> AbstractContextManager[Path]:
        """Return a context that gives the audio as a file. For samples in memory, the file is temporary."""
        return as_file(self.source, self.rate)


class Event(Detection):
    """An event that a model found. It can separate its own audio from the recording."""

    # This is not a dataclass field, so an event can be copied, pickled or turned into a dict without its recording.
    _separate: Callable[[], np.ndarray] | None = None

    def audio(self) -> np.ndarray:
        """Return this event alone, from its onset to its offset: float32 (samples,) at the recording's sample rate."""
        if self._separate is None:
            raise UserError("a copy of an event has no audio; call audio() on the original event in the prediction")
        return self._separate()


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """The result of `Predictor.predict` for one recording. Iterating over it gives its `events`."""

    recording: Recording
    seconds: float
    """The length of the recording in seconds."""
    classes: list[str]
    frames: Events
    """A row for each source in each 100 ms label frame, as stage 5 decodes them."""
    confidence: np.ndarray
    """The confidence (rows,) of each row of `frames`, from 0 to 1."""
    has_distance: bool
    max_gap: float
    """The longest pause within one event, in seconds."""
    min_seconds: float
    """Events shorter than this many seconds are left out of `events`, but their rows stay in `frames`."""
    rate: int
    """The sample rate in Hz of the recording, and so of the separated events."""
    tags: list[tuple[str, ...]] | None = None
    """The tags of each event, which are finer names from an AudioSet tagger. It is None if tags were not requested."""
    _audio_files: list[Path] = field(default_factory=list)
    """The files to which `save` last wrote the separated events. The web page of `plot` reads these files."""

    @cached_property
    def detections(self) -> list[Detection]:
        """The `events` without their tags and audio. They are made by linking the rows of `frames` over time."""
        linked = detect(self.frames, self.classes, self.confidence, self.max_gap, self.seconds)
        kept = [event for event in linked if event.offset - event.onset >= self.min_seconds - _ROUNDING_SECONDS]
        return with_sources(kept)

    @cached_property
    def events(self) -> list[Event]:
        """The events, in order of onset."""
        events = []
        for index, detection in enumerate(self.detections):
            values = {attribute.name: getattr(detection, attribute.name) for attribute in fields(detection)}
            values["tags"] = self.tags[index] if self.tags else ()
            event = Event(**values)
            object.__setattr__(event, "_separate", partial(self._separate_event, index))  # The dataclass is frozen.
            events.append(event)
        return events

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    def __len__(self) -> int:
        return len(self.events)

    def __repr__(self) -> str:
        """Return the first events as a table. The class comes first, and the long trajectories are left out."""
        events = self.events[:_MAX_PRINTED_EVENTS]
        grid = event_grid(events, self._lacks_elevation, self.has_distance, self._extra_columns(has_audio=False))
        header = grid[0]
        order = [header.index("class")]
        order += [index for index, column in enumerate(header) if column not in ("class", "trajectory")]
        text = plain_table([[row[index] for index in order] for row in grid])
        if len(self) > len(events):
            text += f"\n... and {len(self) - len(events)} more"
        return text

    def tagged(self, tagger: Tagger) -> "Prediction":
        """Return a copy of this prediction whose events have tags. The tagger gets each separated event alone."""
        with closing(_separator(self).pieces("tagging")) as pieces:
            return replace(self, tags=tag_events(tagger, pieces, self.rate))

    def save(
        self,
        path: StrPath,
        format: str = "events",
        force: bool = False,
        separate: bool = False,
        root: StrPath | None = None,
    ) -> None:
        """Write the events to a file.

        Args:
            path: The file to write.
            format: "events", "audacity", or a DCASE year's format such as "dcase2023".
            force: Whether to replace an existing file with other content. Such a file could hold the user's labels.
            separate: Whether to write each event as a WAV file too, into a folder beside `path`.
            root: The table gives the paths of the WAV files relative to this folder. The default is the folder
                of `path`.
        """
        path = Path(path)
        check_format(format, self.has_distance)
        source = self.recording.source
        if isinstance(source, Path) and path.exists() and source.exists() and path.samefile(source):
            raise UserError(f"{path}: is the recording itself; write the events to another file")

        audio_files = event_paths(path, self.events) if separate else []
        relative_files = [Path(os.path.relpath(file, root or path.parent)) for file in audio_files]
        # The table is written under a temporary name and renamed last, so it never lists a missing WAV file.
        with replacing(path) as scratch:
            self._write_table(scratch, format, relative_files if separate else None)
            if not force and path.exists() and not filecmp.cmp(scratch, path, shallow=False):
                raise UserError(
                    f"{path}: exists and differs from the new result, so it is kept (it may hold your labels, or come "
                    "from a run with other options); write to another place, or add --force to replace it"
                )
            if separate:
                with closing(_separator(self).pieces("separating")) as pieces:
                    write_events(path, self.events, pieces, self.rate, force)
                self._audio_files[:] = [file.absolute() for file in audio_files]

    def plot(
        self,
        path: StrPath,
        reference: StrPath | None = None,
        start: float = 0.0,
        end: float | None = None,
        protocol: int | None = None,
        azimuth: str | None = None,
        force: bool = False,
    ) -> None:
        """Draw the recording with its events as a picture, or write a web page that plays it.

        Args:
            path: A .png, .pdf or .svg file for the picture, or an .html file for the page.
            reference: A file of labels to compare with, either a table of events or a DCASE label file.
            start: The start of the part to show, in seconds.
            end: The end of that part, in seconds. The default is the end of the recording.
            protocol: The DCASE year whose format the reference has.
            azimuth: "clockwise" or "counterclockwise", for the reference. The default is the recording's convention.
            force: Whether to replace a file that seldkit did not make.
        """
        from seldkit.report.recording.rendering import render  # This import is late because it loads matplotlib.

        classes = list(self.classes)  # The reference may add classes to this copy.
        # `Convention` raises an error if the value of `azimuth` is not valid.
        azimuth_sense = Convention(azimuth=azimuth or self.recording.convention.azimuth).azimuth
        labels = None
        if reference:
            side = Side(protocol or default_year(self._is_stereo), is_reference=True)
            source = self.recording.source
            audio_file = source if isinstance(source, Path) else None
            labels = read_annotation(Path(reference), side, classes, audio_file, azimuth_sense)
            labels = labels.as_told_by(self.recording.convention.array)

        events = self._events_with_files([file if file.exists() else None for file in self._audio_files])
        output = Annotation(self._frames_without_short_events(), events)
        with self.recording.file() as file, Audio(file, self.recording.convention) as audio:
            render(View(audio, classes, output, labels, start, end), Path(path), force)

    @property
    def _is_stereo(self) -> bool:
        return self.recording.convention.array == "stereo"

    @property
    def _lacks_elevation(self) -> bool:
        return self._is_stereo or self.recording.horizontal

    def _separate_event(self, index: int) -> np.ndarray:
        return _separator(self).sound(index)

    def _frames_without_short_events(self) -> Events:
        """Return the rows of `frames` that belong to `events`, so that a picture agrees with the table."""
        if not self.min_seconds:
            return self.frames
        event_of_row = link(self.frames, round(self.max_gap * FRAMES_PER_SECOND))
        onsets = np.full(len(self.frames), np.inf)
        offsets = np.zeros(len(self.frames))
        np.minimum.at(onsets, event_of_row, self.frames.frame / FRAMES_PER_SECOND)
        np.maximum.at(offsets, event_of_row, (self.frames.frame + 1) / FRAMES_PER_SECOND)
        is_kept = np.minimum(offsets, self.seconds) - onsets >= self.min_seconds - _ROUNDING_SECONDS
        return self.frames[is_kept[event_of_row]]

    def _events_with_files(self, files: Sequence[Path | None] | None) -> list[Event]:
        """Return the events, each with its file of separated audio if any files are given."""
        if not files:
            return self.events
        return [replace(event, audio_file=file) for event, file in zip(self.events, files)]

    def _extra_columns(self, has_audio: bool) -> list[str]:
        columns = []
        if has_audio:
            columns.append("audio")
        if self.tags is not None:
            columns.append("tags")
        return columns

    def _write_table(self, path: Path, format: str, audio_files: list[Path] | None) -> None:
        if format == "events":
            extra_columns = self._extra_columns(has_audio=audio_files is not None)
            events = self._events_with_files(audio_files) if extra_columns else self.detections
            text = event_csv(events, self._lacks_elevation, self.has_distance, extra_columns)
            path.write_text(text, "utf-8", newline="\n")
        elif format == "audacity":
            path.write_text(audacity_labels(self.events, self._lacks_elevation), "utf-8", newline="\n")
        else:
            write_output(path, self.frames, _year_of(format))


@lru_cache(maxsize=1)
def _separator(prediction: Prediction) -> "EventAudio":
    """Return the object that separates the events of a prediction.

    Only the latest such object is cached, because each one keeps a temporary file if its recording is in memory.
    """
    from seldkit.predict.event_audio import EventAudio  # This import is late because it loads torch.

    recording = prediction.recording
    check_separable(recording.convention.array)
    stack = ExitStack()
    file = stack.enter_context(recording.file())
    separator = EventAudio(prediction.events, partial(Audio, file, recording.convention, "foa"))
    weakref.finalize(separator, stack.close)  # A temporary file is deleted together with the separator.
    return separator


def check_separable(array: str) -> None:
    """Raise an error if events cannot be separated from audio in this format."""
    if array == "stereo":
        raise UserError(
            "events cannot be separated or tagged in stereo audio; that needs ambisonics (FOA) or a microphone array"
        )


def check_format(format: str, has_distance: bool) -> None:
    """Raise an error if the output format is unknown, or if it needs distances and the model gives none."""
    if format not in FORMATS:
        raise UserError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    if format.startswith("dcase") and protocol_of(_year_of(format)).scores_distance and not has_distance:
        raise UserError(
            f"the format {format} needs distances, which this model does not give; "
            "choose another format, or train a model with --model.distance true"
        )


def _year_of(dcase_format: str) -> int:
    return int(dcase_format.removeprefix("dcase"))
