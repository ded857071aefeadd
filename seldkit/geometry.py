"""The axes, the order of the channels, and audio channel swapping (ACS). They are defined only here.

x points to the front, y to the left and z up. Azimuth runs counter-clockwise from the front, and elevation upwards,
both in degrees. First-order ambisonics (FOA) uses the ACN channel order and SN3D normalization: the channels are W, Y,
Z, X, and a sound from the unit vector (x, y, z) has the gains 1, y, z, x in them.

A rotation is a matrix (3, 3) that acts on (x, y, z). Here it may also include a reflection. A channel swap is a
rotation that can be applied to a recording just by exchanging and negating its channels.

An `array` is a string that names or describes a format or a microphone array; see `microphones`.
"""

from functools import cache
from itertools import permutations, product
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from seldkit.microphones import FORMATS, MicrophoneArray, microphones_of

FOA_CHANNELS = "WYZX"
FOA_AXES = [1, 2, 0]
"""The axis of each channel after W, so that `xyz[..., FOA_AXES]` is in the order of the channels."""
XYZ_CHANNELS = [2, 0, 1]
"""The inverse of `FOA_AXES`, so that `channels_after_w[..., XYZ_CHANNELS]` is in the order x, y, z."""

_GOLDEN_ANGLE = 137.508
_POINTING_METRES = 0.03  # in comparing microphones, a unit vector along the axis of one counts like this distance


def to_vectors(azimuth: ArrayLike, elevation: ArrayLike) -> np.ndarray:
    """Return unit vectors (..., 3) for azimuths and elevations (...) in degrees."""
    phi, theta = np.broadcast_arrays(np.radians(azimuth), np.radians(elevation))
    return np.stack([np.cos(phi) * np.cos(theta), np.sin(phi) * np.cos(theta), np.sin(theta)], axis=-1)


def to_angles(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the azimuths and elevations (...) in degrees of vectors (..., 3) of any length. A zero vector gives 0."""
    x, y, z = np.moveaxis(np.asarray(vectors, np.float64), -1, 0)
    # Keep this order of operations, which is that of the official scorers. Its rounding decides whether an error of
    # exactly 20 degrees counts as correct.
    azimuth = np.arctan2(y, x) * 180 / np.pi
    elevation = np.arctan2(z, np.sqrt(x**2 + y**2)) * 180 / np.pi
    return azimuth, elevation


def spiral_directions(count: int) -> np.ndarray:
    """Return unit vectors (count, 3) that cover the sphere evenly, on a Fibonacci spiral."""
    heights = np.linspace(-1 + 1 / count, 1 - 1 / count, count)
    return to_vectors(_GOLDEN_ANGLE * np.arange(count), np.degrees(np.arcsin(heights)))


def sphere_grid(rings: int) -> tuple[np.ndarray, np.ndarray]:
    """Return unit vectors (2 * rings^2, 3), and the weights (2 * rings^2,) that give a mean over the sphere.

    This is Gauss-Legendre quadrature, which is exact for spherical harmonics below the order 2 * rings.
    """
    heights, weights = np.polynomial.legendre.leggauss(rings)
    directions = to_vectors(np.arange(2 * rings) * 180 / rings, np.degrees(np.arcsin(heights))[:, None])
    return directions.reshape(-1, 3), weights.repeat(2 * rings) / (4 * rings)


def wrapped(azimuth: np.ndarray) -> np.ndarray:
    """Return azimuths (...) wrapped into -180 to 180 degrees, with the same rounding as in the official scorer."""
    return (azimuth + 180) % 360 - 180


def folded(azimuth: np.ndarray) -> np.ndarray:
    """Return azimuths (...) mirrored into -90 to 90 degrees, because stereo cannot tell front from back."""
    azimuth = wrapped(azimuth)
    mirrored = np.copysign(180, azimuth) - azimuth
    return np.where(np.abs(azimuth) > 90, mirrored, azimuth)[()]  # [()] gives a scalar for a scalar input


def observable_azimuth(azimuth: np.ndarray, stereo: bool) -> np.ndarray:
    """Return azimuths (...) in the range that the array can tell apart, in degrees.

    The range is -90 to 90 for stereo, and -180 to 180 for the other arrays.
    """
    return folded(azimuth) if stereo else wrapped(azimuth)


def centred_positions(array: MicrophoneArray) -> np.ndarray:
    """Return the positions (channels, 3) in metres from the array's centre: that of its sphere, or else their mean."""
    positions = np.array(array.microphones)
    return positions if array.sphere else positions - positions.mean(0)


class Shape(NamedTuple):
    """The shape of an array, which decides the angles that it can tell."""

    kind: Literal["solid", "horizontal", "plane", "line"]
    """A "plane" is flat but not horizontal, like an array on a wall."""
    front: np.ndarray = np.zeros(3)
    """For a plane or a line, the unit vector at a right angle to it on whose side all sources are reported."""
    axis: np.ndarray = np.zeros(3)
    """For a line, the unit vector along it."""


@cache
def shape_of(array: str) -> Shape:
    """Return the shape of an array. FOA and stereo count as solid, because stereo has label files of its own."""
    if array in FORMATS:
        return Shape("solid")
    # Directional microphones also tell directions by their levels, so their axes count like positions.
    vectors = _placements(microphones_of(array))
    vectors = (vectors - vectors.mean(1, keepdims=True)).reshape(-1, 3)
    _, sizes, axes = np.linalg.svd(vectors / np.sqrt(microphones_of(array).channels))
    # The array extends along an axis if it spreads over 5 mm there, or over a tenth of its largest spread.
    dimensions = np.count_nonzero(sizes > min(0.005, 0.1 * sizes[0]))
    if dimensions == 3:
        return Shape("solid")
    if dimensions == 2 and abs(axes[2, 2]) > np.cos(np.radians(10)):
        return Shape("horizontal")
    # The reported side is the front. If the array itself extends to the front, it is the left.
    across = axes[dimensions:].T @ axes[dimensions:]
    front = across[0] if across[0, 0] > 0.01 else across[1]
    front = front / np.linalg.norm(front)
    if dimensions == 2:
        return Shape("plane", front)
    return Shape("line", front, axes[0] * np.sign(axes[0, np.abs(axes[0]).argmax()]))


def folded_for(array: str, directions: Any, library: ModuleType = np) -> Any:
    """Map unit vectors (..., 3) that an array cannot tell apart to the same vector (..., 3).

    A horizontal array loses z, so its vectors get shorter. A plane cannot tell its two sides apart. A line tells only
    the angle from its axis. `library` is NumPy for an array of directions, and torch for a tensor.
    """
    kind, front, axis = shape_of(array)
    if library is not np:
        front, axis = directions.new_tensor(front.tolist()), directions.new_tensor(axis.tolist())
    if kind == "horizontal":
        return directions * library.asarray([1, 1, 0])
    if kind == "plane":
        return directions - 2 * (directions @ front).clip(max=0)[..., None] * front
    if kind == "line":
        along = (directions @ axis).clip(-1, 1)[..., None]
        return along * axis + library.sqrt(1 - along**2) * front
    return directions


def observable(array: str, vectors: np.ndarray) -> np.ndarray:
    """Return the unit vectors (..., 3) that an array reports for sources along vectors (..., 3) of any length."""
    return to_vectors(*to_angles(folded_for(array, to_vectors(*to_angles(vectors)))))


def what_it_tells(array: str) -> str:
    """Return the end of a sentence about an array, which says what angles it can tell."""
    kind, front, axis = shape_of(array)
    side = f"on the side of {_vector_text(front)}"
    return {
        "solid": "tells azimuth and elevation",
        "horizontal": "is flat, so it tells only the azimuth",
        "plane": f"is flat, so it reports every source {side}",
        "line": f"is a line, so it tells only the angle from {_vector_text(axis)}, and reports every source {side}",
    }[kind]


def _vector_text(vector: np.ndarray) -> str:
    return "({:g}, {:g}, {:g})".format(*vector.round(2) + 0.0)


def tells_elevation(array: str) -> bool:
    """Return False if the shape of an array puts all the directions that it reports on the horizon."""
    kind, front, axis = shape_of(array)
    is_level_line = kind == "line" and abs(front[2]) + abs(axis[2]) < 0.01
    return not (kind == "horizontal" or is_level_line)


MIC_DIRECTIONS = np.array(microphones_of("mic").microphones) / microphones_of("mic").sphere
"""The directions (4, 3) of the four microphones of MIC, in the order of the channels, as in the DCASE datasets."""


def foa_gains(vectors: np.ndarray) -> np.ndarray:
    """Return the gains (..., 4) of the FOA channels for plane waves that come from the unit vectors (..., 3)."""
    return np.concatenate([np.ones_like(vectors[..., :1]), vectors[..., FOA_AXES]], axis=-1)


def foa_matrix(rotations: np.ndarray) -> np.ndarray:
    """Return the matrices (..., 4, 4) that apply any rotations (..., 3, 3) to the channels of FOA audio."""
    matrix = np.zeros((*rotations.shape[:-2], 4, 4), rotations.dtype)
    matrix[..., 0, 0] = 1  # W has no direction
    matrix[..., 1:, 1:] = rotations[..., FOA_AXES, :][..., FOA_AXES]
    return matrix


def foa_turns(azimuth: np.ndarray | float, elevation: np.ndarray | float) -> np.ndarray:
    """Return the FOA matrices (..., 4, 4) that rotate a sound from straight ahead to these angles (...) in degrees."""
    front = to_vectors(azimuth, elevation)
    left = to_vectors(azimuth + 90, 0 * elevation)
    up = to_vectors(azimuth, elevation + 90)
    return foa_matrix(np.stack([front, left, up], axis=-1)).astype(np.float32)


def channel_matrix(array: str, rotations: np.ndarray) -> np.ndarray:
    """Return the matrices (..., channel, channel) that apply the array's channel swaps (..., 3, 3) to its audio."""
    if array == "foa":
        return foa_matrix(rotations)
    # Left and right of stereo move like two ears.
    placements = _placements(microphones_of("binaural" if array == "stereo" else array))
    moved = placements @ rotations[..., None, :, :].swapaxes(-1, -2)
    distances = np.linalg.norm(placements[:, :, None] - moved[..., None, :, :], axis=-1).max(-3)
    # Entry (i, j) is 1 if the rotation moves microphone j to the place of microphone i. The tolerance allows for
    # positions that were rounded.
    is_close = distances < 0.04 * np.linalg.norm(placements, axis=-1).max()
    return (is_close & (distances == distances.min(-1, keepdims=True))).astype(rotations.dtype)


def _placements(array: MicrophoneArray) -> np.ndarray:
    """Return the vectors (1 or 2, channels, 3) in metres that rotate with an array: its positions and any axes."""
    axes = [_POINTING_METRES * np.array(array.pointing)] if array.pointing else []
    return np.stack([centred_positions(array), *axes])


SIGNED_PERMUTATIONS = np.array(
    [np.diag(signs)[list(order)] for order in permutations(range(3)) for signs in product((1.0, -1.0), repeat=3)]
)
"""All matrices (48, 3, 3) that exchange and negate the axes. The identity comes first."""


_UPRIGHT = SIGNED_PERMUTATIONS[SIGNED_PERMUTATIONS[:, 2, 2] != 0]


def channel_swaps(count: int, array: str = "foa", microphones: str = "") -> np.ndarray:
    """Return at most `count` channel swaps (swaps, 3, 3), starting with the identity. All keep the vertical axis.

    An array of microphones has the swaps that map it onto itself: MIC has 8, and a regular ring of six has 12. Stereo
    has 2. For FOA, `count` is one of:

    - 16: all turns by a multiple of 90 degrees, with and without mirroring.
    - 8: those of the 16 that are also the swaps of MIC.
    - 2: the identity, and the swap that exchanges left and right.
    - 1: only the identity.

    If the audio comes from another array, `microphones` names that. Its FOA gets only the swaps that keep the labels
    among the directions that the array reports.
    """
    if array not in FORMATS:
        return _symmetries(microphones or array)[:count]
    if array == "stereo":
        count = min(count, 2)
    swaps = _UPRIGHT if count == len(_UPRIGHT) else _symmetries("mic")[:count]
    return swaps[_keeps_reported_side(microphones or array, swaps)]


@cache
def _symmetries(array: str) -> np.ndarray:
    """Return the rotations (count, 3, 3) that map an array onto itself, one for each order of its channels."""
    microphones = microphones_of(array)
    if microphones.responses:  # measured microphones differ from each other
        return _UPRIGHT[:1]
    # A symmetry moves the outermost microphone to the azimuth of another one, by a turn or by a mirroring.
    vectors = _placements(microphones).reshape(-1, 3)
    azimuths, _ = to_angles(vectors)
    outermost = azimuths[np.linalg.norm(vectors[:, :2], axis=1).argmax()]
    candidates = [_UPRIGHT]
    for y_sign, z_sign in product((1, -1), repeat=2):
        angles = azimuths - y_sign * outermost
        up = np.broadcast_to([0, 0, z_sign], (len(angles), 3))
        candidates.append(np.stack([to_vectors(angles, 0), y_sign * to_vectors(angles + 90, 0), up], axis=-1))
    rotations = np.concatenate(candidates)
    rotations = rotations[_keeps_reported_side(array, rotations)]

    by_order: dict[bytes, np.ndarray] = {}
    for rotation, matrix in zip(rotations, channel_matrix(array, rotations)):
        if (matrix.sum(0) == 1).all() and (matrix.sum(1) == 1).all():
            by_order.setdefault(matrix.tobytes(), rotation)
    return np.stack(list(by_order.values()))


def _keeps_reported_side(array: str, rotations: np.ndarray) -> np.ndarray:
    """Return True (count,) for the rotations (count, 3, 3) after which an array's labels need no new folding."""
    reported = observable(array, spiral_directions(20)) @ rotations.swapaxes(1, 2)
    return np.abs(observable(array, reported) - reported).max((1, 2)) < 0.05
