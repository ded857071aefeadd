"""Running a model over recordings of any length, in sliding windows and with test-time augmentation (TTA).

TTA runs the network once for each channel swap, rotates each output back, and averages them. A rotation here is the
matrix (3, 3) of a channel swap, and may include a reflection. Windows are ranges of label frames.

The result is always multi-ACCDOA: each class has a few tracks, and each track has a vector that points to a source.
The length of the vector is the activity. The shape is (label frame, class, track, 3 or 4). The last axis holds x, y
and z, and then the distance in metres if the model gives it.
"""

import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seldkit.compute.products import fast_products
from seldkit.config.schema import DecodeOptions
from seldkit.corpus.dump import Dump
from seldkit.events import FRAMES_PER_SECOND
from seldkit.features.extractor import Extractor
from seldkit.geometry import channel_matrix, channel_swaps
from seldkit.inference.averaging import Average
from seldkit.inference.batches import Window, frames_per_batch, group_windows
from seldkit.inference.folding import for_inference
from seldkit.inference.open_set import CONTEXT_FRAMES, classify_sources
from seldkit.inference.shards import sections_of
from seldkit.inference.workers import count_workers, map_in_threads
from seldkit.io.audio import Audio
from seldkit.models.model import Model
from seldkit.models.network import Network

_LABEL_FRAMES_PER_READ = {"cpu": 100, "gpu": 3000}
# Where the windows of two jobs overlap, both compute the features. So if windows overlap, a job has several batches.
_BATCHES_PER_OVERLAPPING_JOB = 4

FeatureReader = Callable[[range, np.ndarray], Iterator[Tensor]]
"""A function that takes a range of label frames and rotations (count, 3, 3). Several threads may call it at once.

For each rotation, it yields the features (1, plane, frame, bins) of those frames. The first rotation is the identity.
"""


class Excerpt(NamedTuple):
    """A recording, or a part of one, to run a model on."""

    read_features: FeatureReader
    frames: int
    """The length of the whole recording in label frames."""
    part: range | None = None
    """The label frames that are wanted. The default is all of them.

    Their output is the same as in that of the whole recording, because the windows stay in the same places.
    """
    seconds: float | None = None
    """The exact length of the recording, if its last label frame may be partial."""
    section: str = ""
    """Only neighbouring excerpts with the same value share batches. See `shards.sections_of`."""


def run_on_set(model: Model, dump: Dump, names: Sequence[str], options: DecodeOptions) -> Callable[[str], np.ndarray]:
    """Return a function that takes a recording's name, and returns its output (label frame, class, track, 3 or 4).

    Call that function once for each name, in the order of `names`. Recordings share batches, so an output may be ready
    before it is asked for, and is then kept in memory.
    """
    section_of = {name: first for first, section in sections_of(dump).items() for name in section}
    excerpts = [_dumped_excerpt(model, dump, name, options)._replace(section=section_of[name]) for name in names]
    results = run_together(model, excerpts, options)
    ready: dict[str, np.ndarray] = {}

    def output_of(name: str) -> np.ndarray:
        while name not in ready:
            index, output = next(results)
            ready[names[index]] = output
        if name == names[-1]:
            results.close()  # this ends the worker threads
        return ready.pop(name)

    return output_of


def run_on_dump(model: Model, dump: Dump, name: str, options: DecodeOptions) -> np.ndarray:
    """Return the output (label frame, class, track, 3 or 4) for one recording, from its dumped features."""
    ((_, output),) = run_together(model, [_dumped_excerpt(model, dump, name, options)], options)
    return output


def run_on_audio(model: Model, audio: Audio, options: DecodeOptions, part: range | None = None) -> np.ndarray:
    """Return the output (label frame, class, track, 3 or 4) for audio that is opened in the model's array format.

    With `part`, only those label frames are returned. See `Excerpt`.
    """
    ((_, output),) = run_together(model, [audio_excerpt(model, audio, part)], options)
    return output


def run_windows(
    model: Model,
    read_features: FeatureReader,
    frames: int,
    options: DecodeOptions,
    part: range | None = None,
    seconds: float | None = None,
) -> np.ndarray:
    """Return the output (label frame, class, track, 3 or 4) for one recording. `Excerpt` explains the arguments."""
    ((_, output),) = run_together(model, [Excerpt(read_features, frames, part, seconds)], options)
    return output


def run_together(
    model: Model, excerpts: Sequence[Excerpt], options: DecodeOptions
) -> Generator[tuple[int, np.ndarray], None, None]:
    """Yield the index and the output (label frame, class, track, 3 or 4) of each excerpt, as soon as it is complete.

    The windows of different excerpts share batches. This changes their outputs only by rounding errors.
    """
    with torch.no_grad():
        network = for_inference(model.network)
    means = [_MeanOfWindows(model, excerpt, options) for excerpt in excerpts]
    readers = [_with_padding(excerpt, model) if options.pads else excerpt.read_features for excerpt in excerpts]
    run_job = partial(_run_job, model, network, readers, _tta_rotations(model, options))

    windows = [Window(index, frames) for index, mean in enumerate(means) for frames in mean.windows]
    workers = count_workers(model.device)
    batches_per_job = _BATCHES_PER_OVERLAPPING_JOB if options.overlap else 1
    jobs = []
    for _, of_section in groupby(windows, lambda window: excerpts[window.recording].section):
        jobs += group_windows(list(of_section), batches_per_job * frames_per_batch(model), workers)
    with closing(map_in_threads(run_job, jobs, workers)) as results:
        for job, outputs in zip(jobs, results):
            # `Average` matches the tracks of each output to those added before, so the order matters. Adding window by
            # window gives the same order for any batch size.
            for window, output in zip(job, outputs):
                mean = means[window.recording]
                mean.add(window.frames, output)
                if window.frames == mean.windows[-1]:
                    yield window.recording, mean.finish()


def audio_excerpt(model: Model, audio: Audio, part: range | None = None) -> Excerpt:
    """Return an excerpt whose features are computed from audio, which is opened in the model's array format."""
    extractor = model.extractor
    frames_per_label = extractor.options.frames_per_label
    block_frames = _LABEL_FRAMES_PER_READ["cpu" if model.device.type == "cpu" else "gpu"]
    read_lock = threading.Lock()

    def read_features(span: range, rotations: np.ndarray) -> Iterator[Tensor]:
        # Each block is given by its first feature frame and its number of feature frames.
        blocks = [
            (start * frames_per_label, min(block_frames, span.stop - start) * frames_per_label)
            for start in span[::block_frames]
        ]
        if extractor.has_swap_rule or len(rotations) == 1:
            features = torch.cat([extractor.extract(audio, *frames, read_lock) for frames in blocks], 2)
            return swap_features(extractor, features, rotations)
        # These features cannot be swapped directly. So the audio is swapped, and they are computed for each rotation.
        with read_lock:
            waveforms = [torch.from_numpy(extractor.read(audio, *frames)).to(model.device)[None] for frames in blocks]
        matrices = torch.from_numpy(channel_matrix(extractor.array, rotations)).to(waveforms[0])
        return (torch.cat([extractor(waveform @ matrix.T) for waveform in waveforms], 2) for matrix in matrices)

    return Excerpt(read_features, audio.label_frames, part, audio.seconds)


def _dumped_excerpt(model: Model, dump: Dump, name: str, options: DecodeOptions) -> Excerpt:
    """Return an excerpt that is a whole recording of a dump."""
    frames_per_label = dump.options.frames_per_label

    def read_features(span: range, rotations: np.ndarray) -> Iterator[Tensor]:
        if len(rotations) > 1 and not model.extractor.has_swap_rule:
            with dump.open(name) as audio:  # these features cannot be swapped, but their audio can
                return audio_excerpt(model, audio).read_features(span, rotations)
        rows = dump.reader.read(name, span.start * frames_per_label, span.stop * frames_per_label)
        features = torch.from_numpy(rows).to(model.device).unflatten(1, (model.extractor.planes, -1)).transpose(0, 1)
        return swap_features(model.extractor, features[None], rotations)

    return Excerpt(read_features, dump.label_frames(name), seconds=dump.data.seconds[name] if options.pads else None)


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


def _with_padding(excerpt: Excerpt, model: Model) -> FeatureReader:
    """Return a reader that can read past the end of the excerpt's recording, as the official baseline does.

    Every frame after the last whole hop is the mean of the training features, which the network standardizes to zero.
    """
    options = model.extractor.options
    seconds = excerpt.seconds or excerpt.frames / FRAMES_PER_SECOND
    whole_hops = round(seconds * options.rate) // options.hop
    label_frames = math.ceil(whole_hops / options.frames_per_label)

    def read_padded(span: range, rotations: np.ndarray) -> Iterator[Tensor]:
        padding = model.network.mean[None].expand(-1, -1, len(span) * options.frames_per_label, -1)
        real_frames = whole_hops - span.start * options.frames_per_label
        if real_frames <= 0:
            yield from [padding] * len(rotations)
            return
        for features in excerpt.read_features(range(span.start, min(span.stop, label_frames)), rotations):
            yield torch.cat([features[:, :, :real_frames], padding[:, :, real_frames:]], 2)

    return read_padded


class _MeanOfWindows:
    """This class chooses the windows that an excerpt needs, and averages their outputs."""

    def __init__(self, model: Model, excerpt: Excerpt, options: DecodeOptions) -> None:
        self._classes = model.classes
        self._options = options
        self._part = excerpt.part or range(excerpt.frames)
        # Giving uncertain sources to `other_class` (open-set decoding) also needs the frames before and after the part.
        context = CONTEXT_FRAMES if options.other_class in model.classes else 0
        self._needed = range(max(self._part.start - context, 0), min(self._part.stop + context, excerpt.frames))
        self.windows = [
            window
            for window in plan_windows(excerpt.frames, window_frames(model, options), options.overlap, options.pads)
            if window.stop > self._needed.start and window.start < self._needed.stop
        ]
        self._average: Average | None = None  # it exists only from the first window to the last, to save memory

    def add(self, window: range, outputs: np.ndarray) -> None:
        """Add the outputs (rotation, label frame, class, track, 3 or 4) of the next window."""
        first = self.windows[0].start
        if self._average is None:
            self._average = Average(self.windows[-1].stop - first, len(self._classes), self._options)
        for output in outputs:
            self._average.add(output, window.start - first, _frame_weights(len(window)))

    def finish(self) -> np.ndarray:
        """Return the output (label frame, class, track, 3 or 4) of the excerpt. Call this after the last window."""
        assert self._average is not None
        first = self.windows[0].start
        output = self._average.result()[self._needed.start - first : self._needed.stop - first]
        self._average = None
        if self._options.other_class in self._classes:
            output = classify_sources(output, self._classes.index(self._options.other_class))
        return output[self._part.start - self._needed.start : self._part.stop - self._needed.start]


@torch.inference_mode()
def _run_job(
    model: Model, network: Network, readers: Sequence[FeatureReader], rotations: np.ndarray, job: list[Window]
) -> np.ndarray:
    """Run the network on windows of one length, and return (window, rotation, label frame, class, track, 3 or 4).

    `network` is the model's network after folding, and `readers` has one reader for each recording.
    """
    frames_per_label = model.extractor.options.frames_per_label
    # The features of a recording are read once for all of its windows, because those may overlap.
    first_frames = {}
    rotated_features = {}
    for recording, own_windows in groupby(job, lambda window: window.recording):
        frames = [window.frames for window in own_windows]
        first_frames[recording] = frames[0].start
        rotated_features[recording] = iter(readers[recording](range(frames[0].start, frames[-1].stop), rotations))

    def cut(features: dict[int, Tensor], window: Window) -> Tensor:
        start = window.frames.start - first_frames[window.recording]
        return features[window.recording].narrow(2, start * frames_per_label, len(window.frames) * frames_per_label)

    batches = group_windows(job, frames_per_batch(model))
    outputs = []
    for rotation in rotations:
        features = {recording: next(rotated) for recording, rotated in rotated_features.items()}
        with fast_products(model.device.type == "cpu"):
            by_batch = [network(torch.cat([cut(features, window) for window in batch])) for batch in batches]
        output = network.format.to_multi_accdoa(torch.cat(by_batch)).cpu().numpy()
        if len(rotations) > 1:
            output[..., :3] = output[..., :3] @ rotation  # on row vectors, this is the inverse rotation
        if model.extractor.array == "stereo":
            fold_for_stereo(output)
        outputs.append(output)
    return np.stack(outputs, 1)


@cache
def _frame_weights(frames: int) -> np.ndarray:
    """Return the weight (frames,) of each frame of a window. The middle has the most context, and weighs most."""
    return np.hanning(frames + 2)[1:-1].astype(np.float32)  # the two zeros of the Hann window are cut off


def window_frames(model: Model, options: DecodeOptions) -> int:
    """Return the length of a window in label frames. By default, it is the length of the model's training crops."""
    return math.ceil(round(FRAMES_PER_SECOND * options.window_seconds, 6)) or model.config.train.crop_frames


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
