"""Running a model over a recording of any length, in sliding windows and with test-time augmentation (TTA).

TTA runs the network once for each channel swap, rotates each output back, and averages them. A rotation here is the
matrix (3, 3) of a channel swap, and may include a reflection. Windows are ranges of label frames.

The result is always multi-ACCDOA: each class has a few tracks, and each track has a vector that points to a source.
The length of the vector is the activity. The shape is (label frame, class, track, 3 or 4). The last axis holds x, y
and z, and then the distance in metres if the model gives it.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from seldkit.config.schema import DecodeOptions
from seldkit.corpus.dump import Dump
from seldkit.events import FRAMES_PER_SECOND
from seldkit.features.extractor import Extractor
from seldkit.geometry import channel_matrix, channel_swaps
from seldkit.inference.averaging import Average
from seldkit.inference.folding import for_inference
from seldkit.inference.open_set import CONTEXT_FRAMES, classify_sources
from seldkit.inference.workers import count_workers, map_in_threads, prefetched
from seldkit.io.audio import Audio
from seldkit.models.model import Model

_FEATURE_VALUES_PER_BATCH = {"cpu": 2**21, "gpu": 2**24}  # these are 18 and 149 windows of the baseline
_LABEL_FRAMES_PER_READ = {"cpu": 100, "gpu": 3000}

FeatureReader = Callable[[range, np.ndarray], Iterator[Tensor]]
"""A function that takes a range of label frames and rotations (count, 3, 3). Several threads may call it at once.

For each rotation, it yields the features (1, plane, frame, bins) of those frames. The first rotation is the identity.
"""


def run_on_set(model: Model, dump: Dump, names: Sequence[str], options: DecodeOptions) -> Callable[[str], np.ndarray]:
    """Return a function that takes a recording's name, and returns its output (label frame, class, track, 3 or 4).

    Call that function in the order of `names`. If no recording has enough windows to keep all cores busy, several
    recordings run in parallel.
    """
    folded_model = replace(model, network=for_inference(model.network))
    run = partial(run_on_dump, folded_model, dump, options=options)
    workers = count_workers(model.device)
    window_length = window_frames(model, options)
    if all(dump.label_frames(name) <= (workers - 1) * window_length for name in names):
        return prefetched(run, names, workers)
    return run


def run_on_dump(model: Model, dump: Dump, name: str, options: DecodeOptions) -> np.ndarray:
    """Return the output (label frame, class, track, 3 or 4) for one recording, from its dumped features."""
    if len(_tta_rotations(model, options)) > 1 and not model.extractor.has_swap_rule:
        with dump.open(name) as audio:  # these features cannot be swapped, but their audio can
            return run_on_audio(model, audio, options)
    frames_per_label = dump.options.frames_per_label
    read_lock = threading.Lock()

    def read_features(span: range, rotations: np.ndarray) -> Iterator[Tensor]:
        with read_lock:
            rows = dump.reader.read(name, span.start * frames_per_label, span.stop * frames_per_label)
        features = torch.from_numpy(rows).to(model.device).unflatten(1, (model.extractor.planes, -1)).transpose(0, 1)
        return swap_features(model.extractor, features[None], rotations)

    seconds = dump.data.seconds[name] if options.pads else None
    return run_windows(model, read_features, dump.label_frames(name), options, seconds=seconds)


def run_on_audio(model: Model, audio: Audio, options: DecodeOptions, part: range | None = None) -> np.ndarray:
    """Return the output (label frame, class, track, 3 or 4) for audio that is opened in the model's array format.

    With `part`, only those label frames are returned, as in `run_windows`.
    """
    extractor = model.extractor
    frames_per_label = extractor.options.frames_per_label
    block_frames = _LABEL_FRAMES_PER_READ[_device_kind(model)]
    read_lock = threading.Lock()

    def read_features(span: range, rotations: np.ndarray) -> Iterator[Tensor]:
        # Each part is given by its first feature frame and its number of feature frames.
        parts = [
            (start * frames_per_label, min(block_frames, span.stop - start) * frames_per_label)
            for start in span[::block_frames]
        ]
        if extractor.has_swap_rule or len(rotations) == 1:
            features = torch.cat([extractor.extract(audio, *frames, read_lock) for frames in parts], 2)
            yield from swap_features(extractor, features, rotations)
            return
        # These features cannot be swapped directly. So the audio is swapped, and they are computed for each rotation.
        with read_lock:
            blocks = [torch.from_numpy(extractor.read(audio, *frames)).to(model.device)[None] for frames in parts]
        for matrix in torch.from_numpy(channel_matrix(extractor.array, rotations)).to(blocks[0]):
            yield torch.cat([extractor(block @ matrix.T) for block in blocks], 2)

    return run_windows(model, read_features, audio.label_frames, options, part, audio.seconds)


@torch.no_grad()
def run_windows(
    model: Model,
    read_features: FeatureReader,
    frames: int,
    options: DecodeOptions,
    part: range | None = None,
    seconds: float | None = None,
) -> np.ndarray:
    """Return the output (label frame, class, track, 3 or 4) for a recording of `frames` label frames.

    With `part`, only those frames are returned. They are the same as in the output of the whole recording, because the
    windows stay in the same places. `seconds` is the exact length of the recording, if its last frame may be partial.
    """
    if options.pads:
        read_features = _with_padding(read_features, model, seconds or frames / FRAMES_PER_SECOND)
    part = part or range(frames)
    if options.other_class not in model.classes:
        return _average_windows(model, read_features, frames, options, part)
    # Giving uncertain sources to `other_class` (open-set decoding) also needs the frames before and after `part`.
    wider = range(max(part.start - CONTEXT_FRAMES, 0), min(part.stop + CONTEXT_FRAMES, frames))
    output = _average_windows(model, read_features, frames, options, wider)
    output = classify_sources(output, model.classes.index(options.other_class))
    return output[part.start - wider.start : part.stop - wider.start]


def plan_windows(frames: int, length: int, overlap: float, pads: bool = False) -> list[range]:
    """Return windows of `length` label frames that cover a recording. Neighbours overlap by the fraction `overlap`.

    The last window ends where the recording ends, so nothing is padded and nothing is left out. With `pads`, it keeps
    its regular place instead, and may reach past the end.
    """
    if not pads:
        length = min(length, frames)
    hop = max(round(length * (1 - overlap)), 1)
    last_start = frames - length
    if pads:
        last_start = max(math.ceil(last_start / hop), 0) * hop
    starts = [*range(0, last_start, hop), last_start]
    return [range(start, start + length) for start in starts]


def _with_padding(read_features: FeatureReader, model: Model, seconds: float) -> FeatureReader:
    """Return a reader that can read past the end of a recording of this length, as the official baseline does.

    Every frame after the last whole hop is the mean of the training features, which the network standardizes to zero.
    """
    options = model.extractor.options
    whole_hops = round(seconds * options.rate) // options.hop
    label_frames = math.ceil(whole_hops / options.frames_per_label)

    def read_padded(span: range, rotations: np.ndarray) -> Iterator[Tensor]:
        padding = model.network.mean[None].expand(-1, -1, len(span) * options.frames_per_label, -1)
        real_frames = whole_hops - span.start * options.frames_per_label
        if real_frames <= 0:
            yield from [padding] * len(rotations)
            return
        for features in read_features(range(span.start, min(span.stop, label_frames)), rotations):
            yield torch.cat([features[:, :, :real_frames], padding[:, :, real_frames:]], 2)

    return read_padded


def _average_windows(
    model: Model, read_features: FeatureReader, frames: int, options: DecodeOptions, part: range
) -> np.ndarray:
    """Run the network on the windows that touch `part`, and return their mean for those frames."""
    rotations = _tta_rotations(model, options)
    frames_per_label = model.extractor.options.frames_per_label
    network = for_inference(model.network)
    all_windows = plan_windows(frames, window_frames(model, options), options.overlap, options.pads)
    windows = [window for window in all_windows if window.stop > part.start and window.start < part.stop]

    @torch.inference_mode()
    def run_batch(batch: list[range]) -> list[np.ndarray]:
        """Return one output (window, label frame, class, track, 3 or 4) for each rotation."""
        span = range(batch[0].start, batch[-1].stop)
        starts = [(window.start - span.start) * frames_per_label for window in batch]
        length = len(batch[0]) * frames_per_label
        outputs = []
        for features, rotation in zip(read_features(span, rotations), rotations):
            inputs = torch.cat([features.narrow(2, start, length) for start in starts])
            output = network.format.to_multi_accdoa(network(inputs)).cpu().numpy()
            output[..., :3] = output[..., :3] @ rotation  # on row vectors, this is the inverse rotation
            if model.extractor.array == "stereo":
                fold_for_stereo(output)
            outputs.append(output)
        return outputs

    # The middle of a window has the most context, and weighs most. The Hann window's two zeros are cut off.
    weights = np.hanning(len(windows[0]) + 2)[1:-1].astype(np.float32)
    first = windows[0].start
    average = Average(windows[-1].stop - first, len(model.classes), options)
    workers = count_workers(model.device)
    batches = _split_into_batches(model, windows, workers)
    with closing(map_in_threads(run_batch, batches, workers)) as results:
        for batch, outputs in zip(batches, results):
            # `Average` matches the tracks of each output to those added before, so the order matters. Adding window by
            # window gives the same order for any batch size.
            for index, window in enumerate(batch):
                for output in outputs:
                    average.add(output[index], window.start - first, weights)
    return average.result()[part.start - first : part.stop - first]


def window_frames(model: Model, options: DecodeOptions) -> int:
    """Return the length of a window in label frames. By default, it is the length of the model's training crops."""
    return math.ceil(round(FRAMES_PER_SECOND * options.window_seconds, 6)) or model.config.train.crop_frames


def _split_into_batches(model: Model, windows: list[range], workers: int) -> list[list[range]]:
    """Split the windows into as few batches as the size limit allows. Each worker gets about the same work."""
    extractor = model.extractor
    values_per_window = len(windows[0]) * extractor.options.frames_per_label * extractor.planes * extractor.bins
    max_batch_size = max(_FEATURE_VALUES_PER_BATCH[_device_kind(model)] // values_per_window, 1)
    batches_per_worker = math.ceil(len(windows) / (max_batch_size * workers))
    count = min(batches_per_worker * workers, len(windows))
    edges = [len(windows) * index // count for index in range(count + 1)]
    return [windows[start:stop] for start, stop in pairwise(edges)]


def _tta_rotations(model: Model, options: DecodeOptions) -> np.ndarray:
    """Return the rotations (count, 3, 3) to average over. An equivariant network gives the same output for all."""
    features = model.config.features
    return channel_swaps(1 if model.network.equivariant else options.swaps, features.array, features.microphones)


def fold_for_stereo(output: np.ndarray | Tensor) -> None:
    """Fold vectors (..., 3 or 4) in place, because stereo cannot tell front from back, nor up from down."""
    output[..., 0] = abs(output[..., 0])  # type: ignore[assignment]
    output[..., 2] = 0


def swap_features(extractor: Extractor, features: Tensor, rotations: np.ndarray) -> Iterator[Tensor]:
    """Yield the features (1, plane, frame, bins) under each rotation. The first rotation is the identity."""
    yield features
    for rotation in rotations[1:]:
        yield extractor.swap(features, rotation[None])


def _device_kind(model: Model) -> str:
    return "cpu" if model.device.type == "cpu" else "gpu"
