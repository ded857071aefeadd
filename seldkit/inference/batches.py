"""Grouping the windows of many recordings into batches for a network, and the batches into jobs for the workers.

The windows of a batch may come from different recordings, but they all have the same length. A shorter window is never
padded to fit a batch, because the network would see the padding, and its output would change.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from seldkit.models.model import Model

_FEATURE_VALUES_PER_CPU_BATCH = 2**21  # these are 18 windows of the baseline
_FEATURE_VALUES_PER_GPU_BATCH = 2**24  # these are 149


class Window(NamedTuple):
    """A part of a recording that the network sees at once."""

    recording: int
    """The index of the recording among those that are decoded together."""
    frames: range
    """The label frames of the window."""


def frames_per_batch(model: Model) -> int:
    """Return the number of label frames that fill a batch on the model's device."""
    extractor = model.extractor
    values = _FEATURE_VALUES_PER_CPU_BATCH if model.device.type == "cpu" else _FEATURE_VALUES_PER_GPU_BATCH
    return max(values // (extractor.options.frames_per_label * extractor.planes * extractor.bins), 1)


def group_windows(windows: Sequence[Window], most_frames: int, workers: int = 1) -> list[list[Window]]:
    """Split the windows into groups of one length. A group has at most `most_frames` label frames, or one window.

    The windows of a recording keep their order, and the groups are sorted by their first recording. Each of the
    `workers` gets about the same work.
    """
    by_length = defaultdict(list)
    for window in windows:
        by_length[len(window.frames)].append(window)
    total_frames = sum(len(window.frames) for window in windows)

    groups = []
    for length, same_length in by_length.items():
        own_workers = max(round(workers * len(same_length) * length / total_frames), 1)
        groups += _split_evenly(same_length, max(most_frames // length, 1), own_workers)
    return sorted(groups, key=lambda group: group[0].recording)


def _split_evenly(items: list[Window], most: int, workers: int) -> list[list[Window]]:
    """Split a list into parts of about equal size, each with at most `most` items. Each worker gets as many parts."""
    parts_per_worker = math.ceil(len(items) / (most * workers))
    count = min(parts_per_worker * workers, len(items))
    edges = [len(items) * index // count for index in range(count + 1)]
    return [items[start:stop] for start, stop in pairwise(edges)]
