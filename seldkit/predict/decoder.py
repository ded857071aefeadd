"""The steps between the models' outputs and the rows of a result. Files and streams share them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from seldkit.config.schema import DecodeOptions
from seldkit.errors import UserError
from seldkit.events import Events
from seldkit.inference.averaging import ensemble_mean
from seldkit.targets.multi_accdoa import activity_of, decode

Rows = tuple[Events, np.ndarray]
"""A row for each source in each label frame, and the confidence (rows,) of each row, from 0 to 1."""


@dataclass(frozen=True)
class Decoder:
    """A decoder averages the outputs of the models, and finds the sources in the mean. `Predictor` has these fields."""

    options: DecodeOptions
    thresholds: np.ndarray
    errors: Sequence[float] | None

    def __call__(self, outputs: Sequence[np.ndarray], recording: Path) -> Rows:
        """Return the rows for one multi-ACCDOA output (frame, class, track, 3 or 4) of each model."""
        if not all(np.isfinite(output).all() for output in outputs):
            raise UserError(
                f"{recording}: the model's output is not finite (NaN or Inf); "
                "check that the samples lie between -1 and 1"
            )
        mean = outputs[0] if len(outputs) == 1 else ensemble_mean(outputs, self.options, self.errors)
        events = decode(mean, self.thresholds, self.options.merge_degrees)
        return events, _confidence(mean, events, self.options.merge_degrees)


def as_measurable(events: Events, array: str, horizontal: bool) -> Events:
    """Return the events with the directions that the array can tell. A `horizontal` recording has no elevations."""
    events = events.as_told_by(array)
    return replace(events, elevation=np.zeros(len(events))) if horizontal else events


def _confidence(output: np.ndarray, rows: Events, merge_degrees: float) -> np.ndarray:
    """Return the confidence (rows,) of each decoded row, from 0 to 1.

    `output` has the shape (frame, class, track, 3 or 4). A row's confidence is the length of the longest ACCDOA vector
    that belongs to it. A vector of the row's class and frame belongs to the row if it is on the row's own track, or
    within `merge_degrees` of the row's direction.
    """
    vectors = output[rows.frame, rows.label, :, :3]  # (row, track, xyz)
    lengths = activity_of(vectors)
    along_row = (vectors * rows.vectors[:, None]).sum(-1)
    belongs_to_row = along_row >= lengths * np.cos(np.radians(merge_degrees))
    belongs_to_row[np.arange(len(rows)), rows.source] = True
    return (lengths * belongs_to_row).max(-1).clip(max=1)
