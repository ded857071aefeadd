"""The multi-ACCDOA output format (Shimada et al. 2022), and the decoding of such outputs to events.

ACCDOA stands for activity-coupled Cartesian direction of arrival: a vector points at a source, and its length is the
source's activity. Multi-ACCDOA has three such vectors, or tracks, for each class.

    output            (..., frame, class, track, xyz)
    target.activity   (..., frame, class, track)
    target.direction  (..., frame, class, track, xyz)

With distance, the last axis has a fourth value. In a network's output, this is the natural log of the distance in
metres. In a target, it is the distance in metres, or 0 if the distance is unknown.
"""

from functools import cache
from itertools import product
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seldkit.compute.device import CPU
from seldkit.errors import UserError
from seldkit.events import Events
from seldkit.geometry import to_angles
from seldkit.targets.output_format import TRACKS, OutputFormat, Target, scatter


class MultiAccdoa(OutputFormat):
    """Multi-ACCDOA is trained with auxiliary duplicating permutation-invariant training (ADPIT)."""

    @property
    def coordinates(self) -> int:
        """This is the number of values in a position: x, y and z, and perhaps the distance."""
        return 4 if self.distance else 3

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The output for one label frame is (class, track, 3), or (class, track, 4) with distance."""
        return self.classes, TRACKS, self.coordinates

    def track_groups(self, events: Events) -> np.ndarray:
        """Return a group number for each label row (rows,). The rows of one frame and class compete for the tracks."""
        return events.frame * self.classes + events.label

    def encode(self, events: Events, frames: int, device: torch.device = CPU) -> Target:
        """Return the activity (frame, class, track) and the direction (frame, class, track, xyz) of these rows."""
        kept, track = self.assign_tracks(events)
        positions = kept.vectors
        if self.distance:
            positions = np.column_stack([positions, np.nan_to_num(kept.distance)])
        index = (kept.frame, kept.label, track)
        activity = scatter((frames, self.classes, TRACKS), index, np.ones(len(kept)), device)
        direction = scatter((frames, self.classes, TRACKS, self.coordinates), index, positions, device)
        return Target(activity, direction)

    def loss(self, output: Tensor, target: Target) -> Tensor:
        """Return the scalar ADPIT loss of an output (..., frame, class, track, xyz), as a mean squared error."""
        return least_squared_distance(output, target).mean() / 3  # the mean over x, y and z, instead of their sum

    def to_multi_accdoa(self, output: Tensor) -> Tensor:
        """Return the output (..., frame, class, track, xyz), with its distance converted from a log to metres."""
        if not self.distance:
            return output
        return torch.cat([output[..., :3], output[..., 3:].exp()], -1)


def least_squared_distance(output: Tensor, target: Target) -> Tensor:
    """Return the ADPIT error (..., frame, class) of an output (..., frame, class, track, xyz).

    Each track is assigned one source of its class. Every source must get a track, and any spare track repeats a source.
    The result is the mean squared Euclidean distance between the tracks and their sources, under the best such
    assignment. A silent class counts as one source whose vector is zero.
    """
    if output.shape[-1] > target.direction.shape[-1]:
        raise UserError("least_squared_distance needs a multi-ACCDOA output; set model.output to multi_accdoa")
    return best_assignment(squared_errors(output, target), target)


def best_assignment(errors: Tensor, target: Target) -> Tensor:
    """Map the error of each pair (..., track, source) to the mean error (...) under ADPIT's best assignment."""
    weights, source_counts = _adpit_assignments(errors.device)
    by_assignment = errors.flatten(-2) @ weights
    is_possible = source_counts == target.activity.sum(-1, keepdim=True).clamp_min(1)
    return torch.where(is_possible, by_assignment, torch.inf).min(-1).values


def squared_errors(positions: Tensor, target: Target) -> Tensor:
    """Compare the position (..., track, xyz) of every track with every source, and return (..., track, source)."""
    tracks = positions[..., :, None, :]
    sources = target.direction[..., None, :, :]
    errors = (tracks[..., :3] - sources[..., :3]).square().sum(-1)
    has_distance = positions.shape[-1] > 3
    if has_distance:
        errors = errors + squared_log_distance_error(tracks[..., 3], sources[..., 3])
    return errors


def squared_log_distance_error(log_metres: Tensor, true_metres: Tensor) -> Tensor:
    """Return the squared error of predicted logs of distance. The shapes of the two arguments must broadcast.

    Logs are compared because the metric for distance is a relative error. The result is zero wherever `true_metres`
    is 0, which means that the distance is unknown.
    """
    is_known = true_metres > 0
    return (log_metres - true_metres.clamp_min(1e-3).log()).square() * is_known


@cache
def _adpit_assignments(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the 13 assignments of ADPIT: one for a single source, six for two sources, and six for three.

    Returns:
        A matrix (track * source, 13) whose columns average the errors of each assignment's three pairs.
        The number of sources in each assignment (13,).
    """
    # An assignment lists the source of each track. It must use all of the sources from 0 up to its highest.
    valid = [sources for sources in product(range(TRACKS), repeat=TRACKS) if len(set(sources)) == max(sources) + 1]
    assignments = torch.tensor(valid)
    weights = F.one_hot(assignments).flatten(1).T / TRACKS
    source_counts = assignments.amax(1) + 1
    return weights.to(device), source_counts.to(device)


def activity_of(tracks: np.ndarray) -> np.ndarray:
    """Return the activity (...) of tracks (..., 3 or 4), which is the length of their x, y and z."""
    # `np.linalg.norm` gives the same values, but is slow on such a short axis.
    return np.sqrt(tracks[..., 0] ** 2 + tracks[..., 1] ** 2 + tracks[..., 2] ** 2)


def decode(output: np.ndarray, threshold: float | np.ndarray, merge_degrees: float) -> Events:
    """Convert multi-ACCDOA vectors to label rows.

    Args:
        output: (frame, class, track, xyz). A fourth value on the last axis is the distance in metres.
        threshold: A track is active if its vector is longer than this. It is one number, or one per class (class,).
        merge_degrees: Active tracks of one class that are closer than this angle become one source.
    """
    is_active = activity_of(output) > np.asarray(threshold)[..., None]
    # A cell is one class in one frame. Only the cells with an active track are processed.
    frame, label = np.nonzero(is_active.any(-1))
    tracks = output[frame, label] * is_active[frame, label, :, None]  # (cell, track, xyz)

    # Each group of tracks becomes one source, which has the direction of their sum and the mean of their distances.
    groups = group_tracks(tracks[..., :3], merge_degrees)
    cell, first_track = np.nonzero(groups.any(-1))
    sums = (groups @ tracks)[cell, first_track]
    azimuth, elevation = to_angles(sums[:, :3])
    distance = np.full(len(sums), np.nan)
    if output.shape[-1] > 3:
        metres = sums[:, 3] / groups[cell, first_track].sum(-1)
        distance = np.where(metres > 0, metres, np.nan)
    return Events.of(frame[cell], label[cell], first_track, azimuth, elevation, distance)


def group_tracks(vectors: Any, merge_degrees: float, library: ModuleType = np) -> Any:
    """Group the tracks (..., track, xyz) that are closer than `merge_degrees`, directly or through the third track.

    The result is a boolean array (..., track, track). Entry [i, j] is true if track i is the first track of a group and
    track j belongs to that group. A track whose vector is zero belongs to no group. `library` is NumPy for an array of
    vectors, and torch for a tensor.
    """
    lengths = library.linalg.norm(vectors, axis=-1, keepdims=True)
    units = vectors / lengths.clip(min=1e-12)
    cosines = units @ units.swapaxes(-1, -2)
    is_close = (cosines > np.cos(np.radians(merge_degrees))) | (library.eye(TRACKS) > 0)
    is_close &= (lengths > 0) & (lengths > 0).swapaxes(-1, -2)
    links = library.asarray(is_close, dtype=library.float32)
    is_linked = links @ links > 0  # the product adds the links through a third track
    is_first_of_group = (is_linked * 1).argmax(-1) == library.arange(TRACKS)
    return is_linked & is_first_of_group[..., None]
