"""SteerNet's ring of sectors: where they lie, which one must report a source, and how their reports become tracks.

SteerNet keeps x, y and z on an early axis of its tensors, and not on the last one. Arithmetic then runs over long
rows of memory, which is faster than over rows of three. `dot` and `normalize` work on such vectors.
"""

import math

import torch
from torch import Tensor

from seldkit.targets.output_format import TRACKS, Target

SECTORS = 6

# Two sectors report the same source if their directions for a class are less than 45 degrees apart.
_SAME_SOURCE_COSINE = math.cos(math.radians(45))

# Take the cosine between a source and each sector's axis. A sector's target depends on the difference between its
# cosine and the largest cosine. With these two numbers, which were chosen by hand, the target is 1 up to a difference
# of 0.07, and reaches 0 at a difference of 0.42.
_TARGET_PEAK = 1.2
_TARGET_WIDTH = 0.35


def dot(first: Tensor, second: Tensor, axis: int) -> Tensor:
    """Return the dot products of two tensors whose `axis` holds x, y and z. The result lacks that axis."""
    x, y, z = first.unbind(axis)
    other_x, other_y, other_z = second.unbind(axis)
    return (x * other_x).addcmul_(y, other_y).addcmul_(z, other_z)


def normalize(vectors: Tensor, axis: int) -> Tensor:
    """Scale the vectors along `axis` to length 1, and keep the shape. A zero vector stays zero."""
    return vectors * vectors.square().sum(axis, keepdim=True).clamp_min(1e-20).rsqrt()


def sector_axes(intensity: Tensor) -> Tensor:
    """Return the centre of each sector as a horizontal unit vector (batch, sector, xyz).

    The first sector points along the mean intensity of the whole window, so the ring rotates with the scene. The
    intensity is (batch, xyz, label frame, feature frame within the label frame, mels).
    """
    low_mels = intensity.shape[-1] // 2  # the upper half may suffer from spatial aliasing
    x, y = intensity[:, :2, ..., :low_mels].sum((2, 3, 4)).split(1, dim=1)
    return ring_axes(torch.atan2(y, x))


def ring_axes(first_azimuth: Tensor) -> Tensor:
    """Return the axes (batch, sector, xyz) of rings whose first sector lies at this azimuth (batch, 1), in radians."""
    azimuths = first_azimuth + torch.arange(SECTORS, device=first_azimuth.device) * (2 * math.pi / SECTORS)
    return torch.stack([azimuths.cos(), azimuths.sin(), torch.zeros_like(azimuths)], -1)


def ring_steps() -> Tensor:
    """Return how many steps lie between each two sectors (sector, sector), by the shorter way around the ring."""
    steps = (torch.arange(SECTORS)[:, None] - torch.arange(SECTORS)) % SECTORS
    return torch.minimum(steps, SECTORS - steps)


def sector_targets(target: Target, axes: Tensor) -> tuple[Tensor, Tensor]:
    """Convert a batch of multi-ACCDOA targets to targets for the sectors, whose axes are (batch, sector, xyz).

    A source counts fully in its nearest sector. It counts partly in a neighbouring sector, and that part grows as the
    source comes closer to the border between the two.

    Returns:
        The activity (batch, frame, sector, class), from 0 to 1.
        The position of each sector's source (batch, frame, xyz, sector, class). This is a unit vector, followed
        by the distance in metres if the target has distances.
    """
    positions = target.direction.permute(0, 1, 3, 4, 2)  # (batch, frame, track, xyz, class)
    cosines = axes[:, None, None] @ positions[:, :, :, :3]  # (batch, frame, track, sector, class)
    behind_nearest = cosines.amax(3, keepdim=True) - cosines
    membership = (_TARGET_PEAK - behind_nearest / _TARGET_WIDTH).clamp(0, 1)
    # If a sector holds several sources of one class, the source with the highest membership is its target.
    activity, track = (membership * target.activity.mT[:, :, :, None]).max(2)
    return activity, positions.transpose(2, 3).gather(3, track[:, :, None].expand(-1, -1, positions.shape[3], -1, -1))


def to_tracks(activity: Tensor, positions: Tensor) -> Tensor:
    """Convert the predictions of the sectors to multi-ACCDOA (batch, frame, class, track, xyz).

    This is non-maximum suppression. Each track takes the most active sector that is left, together with the sectors
    that point at the same source.

    Args:
        activity: (batch, frame, sector, class), from 0 to 1.
        positions: (batch, frame, xyz, sector, class), unit vectors. A fourth coordinate, for distance, is passed on.
    """
    directions = positions[:, :, :3]
    coordinates = positions.shape[2]
    tracks = []
    for _ in range(TRACKS):
        best_activity, best_sector = activity.max(2, keepdim=True)
        best_position = positions.gather(3, best_sector[:, :, None].expand(-1, -1, coordinates, -1, -1))
        is_same_source = dot(directions, best_position[:, :, :3], 2) > _SAME_SOURCE_COSINE
        merged_activity = activity * is_same_source
        # The direction is a mean over the merged sectors, weighted by the squares of their activities.
        direction = normalize((directions * merged_activity.square()[:, :, None]).sum(3), 2)
        tracks.append(torch.cat([best_activity * direction, best_position[:, :, 3:, 0]], 2))
        activity = activity - merged_activity
    return torch.stack(tracks, 2).permute(0, 1, 4, 2, 3)
