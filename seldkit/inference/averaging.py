"""The mean of several multi-ACCDOA outputs: of overlapping windows, of test-time augmentation (TTA), or of an ensemble.

A multi-ACCDOA output has three vectors for each class, called tracks, and their order is arbitrary. A mean by track
number can therefore blend two sources of one class into a direction where there is no source. So by default, tracks
that repeat one source are first merged. The tracks are then reordered to match the mean of the earlier outputs.

An output has the shape (frame, class, track, 3 or 4): x, y and z, and then the distance in metres if the model gives
it. The length of (x, y, z) is the activity. A frame is a label frame of 100 ms. A cell is one class in one frame.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from seldkit.config.schema import DecodeOptions
from seldkit.inference.weights import member_weights
from seldkit.targets.multi_accdoa import activity_of, group_tracks
from seldkit.targets.output_format import TRACKS

_PERMUTATIONS = np.array(list(permutations(range(TRACKS))))
# Two tracks of one output are the same source if they are closer than this. It is the default of decode.merge_degrees.
_DUPLICATE_DEGREES = 15
# If sources of two outputs are further apart than this, they go to separate tracks, as long as a track is free.
_MATCH_DEGREES = 45  # chosen by hand
_MIN_ACTIVITY = 0.05  # a cell with less activity counts as silent, and its tracks are not matched; chosen by hand


class Average:
    """A running weighted mean of outputs. A frame that gets only one output keeps it unchanged."""

    def __init__(self, frames: int, classes: int, options: DecodeOptions) -> None:
        self._mean = np.zeros((frames, classes, TRACKS, 3), np.float32)
        self._weights = np.zeros(frames, np.float32)
        self._counts = np.zeros(frames, int)
        self._matches_tracks = options.averaging != "plain"

    def add(self, output: np.ndarray, first: int = 0, weights: np.ndarray | float = 1.0) -> None:
        """Add an output (frame, class, track, 3 or 4) that starts at label frame `first`.

        `weights` is one weight for the whole output, or an array (frame,).
        """
        if output.shape[-1] > 3:
            # Distances are weighted by activity. So two values are averaged, distance times activity and activity,
            # and `result` divides them.
            activity = activity_of(output)[..., None]
            output = np.concatenate([output[..., :3], output[..., 3:] * activity, activity], -1)
        self._mean = _pad_values(self._mean, output.shape[-1])
        output = _pad_values(output, self._mean.shape[-1])

        span = slice(first, first + len(output))
        mean = self._mean[span]  # `mean` and `counts` are views, so changing them changes the stored arrays
        counts = self._counts[span, None]
        if self._matches_tracks and counts.any():
            # A frame's first output was stored unchanged. Its duplicate tracks are merged when a second one is added.
            unmerged = _active_cells(mean) & (counts == 1)
            to_match = _active_cells(output) & (counts > 0)
            mean[unmerged] = _merge_duplicates(mean[unmerged])
            output = output.copy()
            output[to_match] = _match_tracks(_merge_duplicates(output[to_match]), mean[to_match])
        self._weights[span] += weights
        mean += (weights / self._weights[span])[:, None, None, None] * (output - mean)
        counts += 1

    def result(self) -> np.ndarray:
        """Return the mean (frame, class, track, 3 or 4). It has distances in metres if any output had them."""
        if self._mean.shape[-1] == 3:
            return self._mean
        metres = self._mean[..., 3:4] / np.maximum(self._mean[..., 4:], 1e-30)
        return np.concatenate([self._mean[..., :3], metres], -1)


def ensemble_mean(
    outputs: Sequence[np.ndarray],
    options: DecodeOptions,
    errors: Sequence[float] | None = None,
    known_classes: Sequence[Sequence[bool]] | None = None,
) -> np.ndarray:
    """Return the mean of the outputs (frame, class, track, 3 or 4) that an ensemble's members give for a recording.

    The result has the same shape. `errors` (member,) come from `member_errors`, and set the weights. `known_classes`
    (member, class) is True where a member knows a class. A class is averaged only over the members that know it, so
    even a weak member decides a class that it alone knows.
    """
    frames, classes = outputs[0].shape[:2]
    known = np.ones((len(outputs), classes), bool) if known_classes is None else np.array(known_classes)
    width = max(output.shape[-1] for output in outputs)
    mean = np.zeros((frames, classes, TRACKS, width), np.float32)
    # The classes are grouped by which members know them, and each group is averaged in one pass.
    for members in np.unique(known.T, axis=0):
        labels = np.flatnonzero((members == known.T).all(1))
        average = Average(frames, len(labels), options)
        indices = np.flatnonzero(members).tolist()
        weights = member_weights([errors[index] if errors else 0 for index in indices])
        for index, weight in zip(indices, weights):
            if weight:
                average.add(outputs[index][:, labels], weights=weight)
        mean[:, labels] = _pad_values(average.result(), width)
    return mean


def _merge_duplicates(tracks: np.ndarray) -> np.ndarray:
    """Merge the tracks (cell, track, value) that repeat one source.

    The first of them gets their mean direction and their highest activity. The others become zero.
    """
    activity = activity_of(tracks)
    # Weak tracks are not merged, because a weak track between two strong sources would link them into one group.
    is_weak = activity < activity.max(-1, keepdims=True) / 2
    weak = tracks * is_weak[..., None]
    groups = group_tracks((tracks - weak)[..., :3], _DUPLICATE_DEGREES)
    sums = groups @ tracks
    highest = (groups * activity[:, None]).max(-1, keepdims=True)
    return weak + sums * (highest / np.maximum(activity_of(sums)[..., None], 1e-12))


def _match_tracks(tracks: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the tracks (cell, track, value) in the order that best fits a reference of the same shape."""
    # The similarity of two vectors a and b is |a| |b| (cos(angle) - cos(_MATCH_DEGREES)). At a larger angle it is
    # negative, so a match with an empty track, whose similarity is 0, is better.
    dot_products = reference[..., :3] @ tracks[..., :3].swapaxes(1, 2)
    activity_products = activity_of(reference)[:, :, None] * activity_of(tracks)[:, None]
    similarity = dot_products - np.cos(np.radians(_MATCH_DEGREES)) * activity_products
    best = similarity[:, np.arange(TRACKS), _PERMUTATIONS].sum(-1).argmax(1)
    return np.take_along_axis(tracks, _PERMUTATIONS[best, :, None], axis=1)


def _active_cells(output: np.ndarray) -> np.ndarray:
    """Return a mask (frame, class) of the cells that are not silent. Matching only those saves most of the work."""
    vectors = output[..., :3]
    return np.einsum("fctx,fctx->fc", vectors, vectors) > _MIN_ACTIVITY**2


def _pad_values(output: np.ndarray, width: int) -> np.ndarray:
    """Pad the last axis with zeros up to `width`, for an ensemble in which only some members give distances."""
    if output.shape[-1] >= width:
        return output
    return np.pad(output, [(0, 0), (0, 0), (0, 0), (0, width - output.shape[-1])])
