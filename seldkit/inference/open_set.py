"""Open-set decoding: a source that the network detects but cannot classify goes to a class such as `other`.

For an unknown sound, a network spreads its activity over several classes, and changes its choice from frame to frame.
So the vectors of all classes are clustered by direction. The total activity of a cluster says whether there is a
source. If one class has more than half of that activity, summed over the nearby frames, the source gets that class.
Otherwise it gets the class `other`.

The constants were chosen by hand.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from seldkit.targets.output_format import TRACKS

CONTEXT_FRAMES = 10
"""The number of label frames on either side that help to classify a source."""
_CLUSTERS = 5  # in each frame
_CANDIDATES = 16  # only the strongest vectors of a frame are used, as the others add up to nearly nothing
_SAME_DIRECTION_COSINE = math.cos(math.radians(30))
_CONFIDENT_ACTIVITY = 0.8  # above this, a vector keeps its class, whatever else is in its cluster
_MIN_CLASS_SHARE = 0.5  # a cluster gets a class only if that class has more than this share of its activity


def classify_sources(output: np.ndarray, other: int) -> np.ndarray:
    """Return a multi-ACCDOA output in which each source has one class. Unclear sources get the class index `other`.

    Input and result have the shape (frame, class, track, 3 or 4): x, y, z, and the distance in metres if the model
    gives it. A frame is a label frame of 100 ms.
    """
    return classify_tensor(torch.from_numpy(output), other).numpy()


def classify_tensor(output: Tensor, other: int) -> Tensor:
    """Do what `classify_sources` does, on a tensor. No shape depends on a value, so this can be exported."""
    classes = output.shape[1]

    # Keep the strongest vectors (frame, vector, 3 or 4) of each frame, of whatever class.
    vectors = output.flatten(1, 2)
    activity, strongest = vectors[..., :3].norm(dim=-1).topk(min(_CANDIDATES, classes * TRACKS))
    vectors = _pick(vectors, strongest)
    labels = strongest // TRACKS
    directions = F.normalize(vectors[..., :3], dim=-1)

    # Cluster them by direction, and choose a class for each cluster.
    centres, in_cluster = _cluster_by_direction(directions, activity)
    weights = in_cluster * activity[:, None]  # (frame, cluster, vector)
    class_activity = weights @ (labels[..., None] == torch.arange(classes)).to(weights)  # (frame, cluster, class)
    pooled = _pool_over_time(class_activity, _pick(directions, centres))
    has_clear_class = pooled.amax(-1) > _MIN_CLASS_SHARE * pooled.sum(-1)
    cluster_labels = torch.where(has_clear_class, pooled.argmax(-1), other)

    # Merge each cluster into one vector. It has the mean direction, the total activity up to 1, and the distance of
    # the cluster's strongest vector.
    total = weights.sum(-1)
    merged_vectors = F.normalize(weights @ directions, dim=-1) * total.clamp_max(1)[..., None]
    merged = torch.cat([merged_vectors, _pick(vectors, centres)[..., 3:]], -1)

    # A confident vector stays as it is. A merged vector is used only for a cluster that has no confident one.
    is_confident = activity > _CONFIDENT_ACTIVITY
    uses_merged = (total > 0) & (weights.amax(-1) <= _CONFIDENT_ACTIVITY)
    is_source = torch.cat([is_confident, uses_merged], 1)
    source_labels = torch.cat([labels, cluster_labels], 1)

    # Put each source on the next free track of its class. The ranks (frame, class, source) count from 1.
    in_class = (source_labels[:, None] == torch.arange(classes)[:, None]) & is_source[:, None]
    ranks = in_class.cumsum(-1) * in_class
    on_track = ranks[:, :, None] == torch.arange(1, TRACKS + 1)[:, None]  # (frame, class, track, source)
    return (on_track.flatten(1, 2).to(output) @ torch.cat([vectors, merged], 1)).reshape(output.shape)


def _pick(vectors: Tensor, indices: Tensor) -> Tensor:
    """Return the vectors (frame, count, value) that the indices (frame, count) choose from (frame, vector, value)."""
    return vectors.gather(1, indices[..., None].expand(-1, -1, vectors.shape[-1]))


def _cluster_by_direction(directions: Tensor, activity: Tensor) -> tuple[Tensor, Tensor]:
    """Cluster the vectors of each frame, given their directions (frame, vector, 3) and activity (frame, vector).

    The strongest vector that is left becomes the centre of the next cluster, and takes all vectors near it. The result
    is the index of each centre (frame, cluster), and a mask (frame, cluster, vector) of the vectors in each cluster.
    """
    unassigned = activity > 0
    centres = []
    masks = []
    for _ in range(_CLUSTERS):
        centre = (activity * unassigned).argmax(1, keepdim=True)
        cosines = (_pick(directions, centre) @ directions.mT)[:, 0]
        in_cluster = unassigned & (cosines > _SAME_DIRECTION_COSINE)
        unassigned = unassigned & ~in_cluster
        centres.append(centre)
        masks.append(in_cluster)
    return torch.cat(centres, 1), torch.stack(masks, 1)


def _pool_over_time(class_activity: Tensor, directions: Tensor) -> Tensor:
    """Add to each cluster's activity the activity of the clusters in nearby frames that lie in the same direction.

    `class_activity` and the result have the shape (frame, cluster, class). `directions` (frame, cluster, 3) holds the
    unit vector of each cluster. Within its own frame, a cluster is in the same direction only as itself.
    """

    def nearby(values: Tensor) -> Tensor:
        """Map (frame, cluster, value) to (frame, value, cluster of a nearby frame)."""
        padded = F.pad(values, (0, 0, 0, 0, CONTEXT_FRAMES, CONTEXT_FRAMES)).flatten(0, 1)
        return padded.unfold(0, (2 * CONTEXT_FRAMES + 1) * _CLUSTERS, _CLUSTERS)

    same_direction = directions @ nearby(directions) > _SAME_DIRECTION_COSINE
    return same_direction.to(class_activity) @ nearby(class_activity).mT
