"""Read and write label files: DCASE's CSV files of 2020 to 2025, both references and outputs.

A label file has a row for each active source in each frame of 100 ms. A reference holds the ground truth, and an output
holds a system's predictions. The module `layouts` lists their columns. All of seldkit reads and writes label files
through this module.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seldkit.errors import UserError
from seldkit.events import Events
from seldkit.geometry import to_angles
from seldkit.io.distance_units import (
    UNITS_PER_METRE,
    SetUnits,
    apparent_unit,
    are_usual_centimetres,
    doubt_about_unit,
    judge_set,
)
from seldkit.io.headings import Column
from seldkit.io.label_checks import (
    Values,
    check_ranges,
    check_source_counts,
    doubt_about_directions,
    layout_advice,
    look_like_source_numbers,
)
from seldkit.io.layouts import CARTESIAN, OPTIONAL_COLUMNS, SUBMISSION, Side, stated_columns
from seldkit.io.text_tables import TextTable
from seldkit.protocols import protocol_of

_STEREO_HEADER = "frame,class,source,azimuth,distance,onscreen\n"


class _LabelFile(NamedTuple):
    """One parsed file. Its unit of distance and its columns may still need a check against the whole set."""

    events: Events
    """The distances are in metres if the file states their unit. Otherwise they are as they were written."""
    presumed_unit: str = ""
    """The unit that the year's layout gives distances. It is empty if the file states a unit or has no distances."""
    is_presumed_submission: bool = False
    """Whether the file was read as frame,class,azimuth,elevation only because it has four columns."""


class LabelSet:
    """The references, or the outputs, of a set of recordings.

    If the files do not state the unit of their distances, it is inferred once from all of them together.
    """

    def __init__(self, paths: Mapping[str, Path], side: Side, num_classes: int, columns: str | None = None) -> None:
        """Take the label files by recording name. No file is read yet.

        `columns`, such as "frame,class,azimuth,elevation,m", overrides both the year's layouts and any header.
        """
        self.paths = paths
        self.side = side
        self._num_classes = num_classes
        self._stated_columns = stated_columns(columns, side) if columns else None
        self._read_ahead: dict[str, _LabelFile] = {}
        self._reference_units: SetUnits | None = None
        self._has_checked_presumed_units = False

    def read(self, name: str) -> Events:
        """Return one recording's events, in degrees and metres.

        If the unit of the distances is unclear, they become NaN. In a year that scores distance, an unclear unit raises
        a UserError instead.
        """
        file = self._read_ahead.pop(name) if name in self._read_ahead else self._parse(name)
        if self.side.is_reference and file.is_presumed_submission:
            self._refuse_source_numbers_as_azimuths(name, file)
        if not file.presumed_unit:
            return file.events
        unit = self._unit_for_scoring(name, file) if self.side.needs_distance else self._unit_if_clear(name, file)
        if not unit:
            return replace(file.events, distance=np.full(len(file.events), np.nan))
        return replace(file.events, distance=file.events.distance / UNITS_PER_METRE[unit])

    @property
    def remarks(self) -> tuple[str, ...]:
        """Notes on how the references' distances were interpreted, to be shown with the scores."""
        units = self._reference_units
        if units and units.unit == "m":
            return ("the references' distances are small and have decimals, so they were read as metres",)
        if units and units.unit == "cm" and units.is_unusual and self.side.needs_distance:
            return (
                "the references' distances were read as centimetres, though most are under 100 or they have decimals; "
                f"if they are metres, {self.side.advice}",
            )
        return ()

    def _parse(self, name: str) -> _LabelFile:
        return _parse(self.paths[name], self.side, self._num_classes, self._stated_columns)

    def _all_files(self, name: str, file: _LabelFile) -> Iterator[tuple[Path, _LabelFile]]:
        """Yield every file of the set. The `file` of the recording `name` has been parsed already."""
        for other_name, path in self.paths.items():
            if other_name == name:
                yield path, file
                continue
            other = self._read_ahead.get(other_name) or self._parse(other_name)
            if self.side.needs_distance:  # The file is about to be scored, so do not parse it twice.
                self._read_ahead[other_name] = other
            yield path, other

    def _may_be_metres_or_centimetres(self, file: _LabelFile) -> bool:
        """Return whether the unit must be inferred from the values.

        The datasets give references in centimetres, but scene generators such as SpatialScaper write metres.
        """
        return self.side.is_reference and file.presumed_unit == "cm"

    def _judge_references(self, name: str, file: _LabelFile) -> SetUnits:
        """Infer the unit of distance from all references of the set. The first call reads all files."""
        if self._reference_units is None:
            distances = {}
            for path, other in self._all_files(name, file):
                if self._may_be_metres_or_centimetres(other):
                    distances[path] = other.events.distance
            self._reference_units = judge_set(distances)
        return self._reference_units

    def _unit_for_scoring(self, name: str, file: _LabelFile) -> str:
        """Return the unit of a file's distances, or refuse the set if the unit would be a guess."""
        if not self._may_be_metres_or_centimetres(file):
            self._check_presumed_units(name, file)
            return file.presumed_unit
        units = self._judge_references(name, file)
        if units.unit:
            return units.unit
        advice = f"{self.side.advice}, with cm or m for the distance"
        if len(units.apparent) > 1:
            raise UserError(
                f"{units.apparent['m']}: its distances look like metres, and those of {units.apparent['cm']} like "
                f"centimetres; {advice}"
            )
        raise UserError(f"{self.paths[name]}: the set's distances could be centimetres or metres; {advice}")

    def _unit_if_clear(self, name: str, file: _LabelFile) -> str:
        """Return the unit of a file's distances, or "" if it is in doubt. This is used if distance is not scored.

        A training set may mix real recordings in centimetres with synthetic ones in metres. So a file keeps its own
        unit if its distances show that unit clearly.
        """
        distances = file.events.distance
        if not self._may_be_metres_or_centimetres(file):
            return "" if doubt_about_unit(distances, file.presumed_unit) else file.presumed_unit
        own_unit = apparent_unit(distances)
        if own_unit == "m" or are_usual_centimetres(distances):
            return own_unit
        units = self._judge_references(name, file)
        return own_unit if own_unit in units.confirmed else units.unit

    def _check_presumed_units(self, name: str, file: _LabelFile) -> None:
        """Refuse the set if the year's layout fixes the unit of distance, and the values do not fit that unit."""
        if self._has_checked_presumed_units:
            return
        distances_by_unit: dict[str, dict[Path, np.ndarray]] = {}
        for path, other in self._all_files(name, file):
            if other.presumed_unit and not self._may_be_metres_or_centimetres(other):
                distances_by_unit.setdefault(other.presumed_unit, {})[path] = other.events.distance
        for unit, distances in distances_by_unit.items():
            doubt = doubt_about_unit(np.concatenate(list(distances.values())), unit)
            if doubt:
                raise UserError(f"{next(iter(distances))}: in this set, {doubt}; {self.side.advice}, with cm or m")
        self._has_checked_presumed_units = True

    def _refuse_source_numbers_as_azimuths(self, name: str, file: _LabelFile) -> None:
        """Refuse references of four columns that seem to be frame,class,source,azimuth, with no elevation."""
        if look_like_source_numbers(file.events.azimuth) and self._third_columns_look_like_sources:
            raise UserError(
                f"{self.paths[name]}: four columns are read as frame,class,azimuth,elevation, but the third looks like "
                f"source numbers; add the elevation, or if the third is the azimuth, {self.side.advice}"
            )

    @cached_property
    def _third_columns_look_like_sources(self) -> bool:
        """Whether the azimuths of all four-column files together look like source numbers.

        One file is not enough to decide, because its azimuths may look like that by chance.
        """
        files = map(self._parse, self.paths)
        azimuths = [file.events.azimuth for file in files if file.is_presumed_submission]
        return look_like_source_numbers(np.concatenate(azimuths))


def read_reference(path: Path, protocol: int, num_classes: int, columns: str | None = None) -> Events:
    """Return the events of one reference, in degrees and metres. Use `LabelSet` to judge several files together."""
    return LabelSet({"": path}, Side(protocol, is_reference=True), num_classes, columns).read("")


def read_output(path: Path, protocol: int, num_classes: int, columns: str | None = None) -> Events:
    """Return the events of one system output, in degrees and metres. Use `LabelSet` to judge several files together."""
    return LabelSet({"": path}, Side(protocol, is_reference=False), num_classes, columns).read("")


def write_reference(path: Path, events: Events, protocol: int) -> None:
    """Write a reference as the datasets do, in whole degrees and centimetres.

    If distances are optional in the year's layout (2023), they are written only if all of them are known.
    """
    side = Side(protocol, is_reference=True)
    has_all_distances = not np.isnan(events.distance).any()
    if side.needs_distance and not has_all_distances:
        raise UserError(f"{path}: {side} needs a distance in every row")
    if side.protocol.stereo:
        write_output(path, events, protocol)
        return
    columns = [events.azimuth, events.elevation]
    if side.protocol.has_distance_column and has_all_distances:
        columns.append(100 * events.distance)
    _write_text(path, _lines(events, [np.rint(column) for column in columns], "%d"))


def write_output(path: Path, events: Events, protocol: int) -> None:
    """Write a system output in the layout that the year's official scorer reads. An unknown distance becomes 0."""
    _write_text(path, output_header(protocol) + output_lines(events, protocol))


def output_header(protocol: int) -> str:
    """Return the line that starts a system output of this year. Most years have none."""
    return _STEREO_HEADER if protocol_of(protocol).stereo else ""


def output_lines(events: Events, protocol: int) -> str:
    """Return the lines that `write_output` writes after the header."""
    rules = protocol_of(protocol)
    if rules.stereo:
        return _stereo_lines(events)
    columns = list(events.vectors.T)
    if rules.has_distance_column:
        columns.append(np.nan_to_num(events.distance))
    return _lines(events, columns, "%.6f")


def write_submission(path: Path, events: Events, protocol: int) -> None:
    """Write an output in the challenge's submission format.

    Up to 2023, that format has only frame, class, azimuth and elevation, as whole numbers.
    """
    if protocol_of(protocol).submits_whole_degrees:
        rows = np.rint([events.frame, events.label, events.azimuth, events.elevation]).T
        np.savetxt(path, rows, fmt="%d", delimiter=",")
    else:
        write_output(path, events, protocol)


def _write_text(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", newline="\n")


def _stereo_lines(events: Events) -> str:
    columns = [events.azimuth, 100 * events.distance, events.onscreen]
    return _lines(events, [np.rint(np.nan_to_num(column)) for column in columns], "%d")


def _lines(events: Events, columns: list[np.ndarray], number_format: str) -> str:
    """Return a line for each row: its frame, class and source, followed by its values in the `columns` (rows,)."""
    row_format = ",".join(["%d", "%d", "%d", *(number_format for _ in columns)]) + "\n"
    cells = np.column_stack([events.frame, events.label, events.source, *columns]).ravel().tolist()
    # Formatting the whole file in one operation is much faster than formatting each row.
    file_format = row_format * len(events)
    return file_format % tuple(cells)


def _parse(path: Path, side: Side, num_classes: int, stated: list[Column] | None) -> _LabelFile:
    """Read and check one file. `stated` are the columns that the user has stated, if any."""
    table = TextTable(path, "frame", "class", optional=OPTIONAL_COLUMNS, headerless=True)
    first_row = table.first_row()
    if stated:
        columns, presumed_unit = stated, side.unit
    else:
        columns, presumed_unit = _find_columns(table, first_row, side)
    if not first_row:
        return _LabelFile(Events.of())

    values = table.numbers(columns)
    is_layout_presumed = not stated and not table.columns
    if is_layout_presumed and _holds_unit_vectors(values):
        values = dict(zip(CARTESIAN, values.values()))
    names_with_unit = set()
    for column in columns:
        if column.unit:
            names_with_unit.add(column.name)
            # Divide, so that 150 cm gives exactly the same number as 150 / 100.
            values[column.name] = values[column.name] / (1 / column.scale)

    check_ranges(table, values, side, num_classes)
    check_source_counts(table, values, num_classes)
    header_names_vectors = bool(table.columns) and "azimuth" not in values
    if not (stated or header_names_vectors or "azimuth" in names_with_unit):
        doubt = doubt_about_directions(values)
        if doubt:
            raise table.error(0, f"{doubt}; {layout_advice(values, side)}")

    states_distance_unit = "distance" in names_with_unit
    distance = _read_distances(table, values, side, states_distance_unit)
    if states_distance_unit or np.isnan(distance).all():
        presumed_unit = ""
    is_presumed_submission = is_layout_presumed and tuple(values) == SUBMISSION
    return _LabelFile(_to_events(values, distance), presumed_unit, is_presumed_submission)


def _find_columns(table: TextTable, first_row: list[str], side: Side) -> tuple[list[Column], str]:
    """Return a file's columns, by its header or else by their number, and the presumed unit of its distances."""
    if table.columns:
        columns = [column if column.is_understood else Column("", column.heading) for column in table.columns]
        fault = side.fault(columns)
        if fault:
            raise UserError(f"{table.place}: this line is taken for the header, but it has {fault}; {side.advice}")
        return columns, side.unit
    if not first_row:
        return [], ""
    if len(first_row) > 3 and first_row == [str(index) for index in range(len(first_row))]:
        cause = "this line seems to number the columns, as pandas does; remove it"
        raise table.error(0, f"{cause}, or if it is a label, {side.advice}")
    for layout in side.layouts:
        if len(layout) == len(first_row):
            columns = [Column("distance" if name in UNITS_PER_METRE else name, name) for name in layout]
            return columns, "m" if "m" in layout else "cm"
    expected = " or ".join(",".join(layout) for layout in side.layouts)
    raise table.error(0, f"{len(first_row)} columns, but {side} is {expected}; for another layout, {side.advice}")


def _holds_unit_vectors(values: Values) -> bool:
    """Return whether the columns that were read as azimuth, elevation and distance are really a unit vector.

    An output of 2020 to 2022 has as many columns as a reference with distances, and users may pass such an output as a
    reference.
    """
    if list(values)[3:] != ["azimuth", "elevation", "distance"]:
        return False
    x, y, z = list(values.values())[3:]
    return x.dtype.kind == "f" and bool(np.all(np.abs(x**2 + y**2 + z**2 - 1) < 0.01))


def _read_distances(table: TextTable, values: Values, side: Side, is_unit_stated: bool) -> np.ndarray:
    """Return the distances (rows,), or a single NaN (1,) if the file has none.

    If distance is not scored, placeholders such as 0 or -1 become NaN.
    """
    distance = values.get("distance", np.array([np.nan]))
    if not side.needs_distance:
        return np.where(np.isfinite(distance) & (distance > 0), distance, np.nan)
    is_output_with_filler = side.is_reference and "x" in values and not distance.any()
    if "distance" not in values or is_output_with_filler:
        raise table.error(0, f"this file is an output without distances, which {side} needs")
    if distance.min() < 0 and not is_unit_stated:
        raise table.error(int(distance.argmin()), f"a distance is {distance.min():g}; {layout_advice(values, side)}")
    return distance


def _to_events(values: Values, distance: np.ndarray) -> Events:
    if "azimuth" in values:
        direction = values["azimuth"], values.get("elevation", 0)
    else:
        direction = to_angles(np.array([values[axis] for axis in "xyz"]).T)
    source = values.get("source", 0)
    onscreen = values.get("onscreen", np.nan)
    return Events.of(values["frame"], values["class"], source, *direction, distance, onscreen)
