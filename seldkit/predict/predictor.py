"""Run trained models on a user's own audio, with the same windows, averaging and decoding as stage 5."""

import json
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from seldkit.common.progress import progress
from seldkit.common.python_terms import StrPath, in_python_terms
from seldkit.config.schema import DecodeOptions
from seldkit.corpus.audio_check import check_recording
from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND, Events
from seldkit.geometry import tells_elevation
from seldkit.inference.batches import frames_per_batch
from seldkit.inference.folding import for_inference
from seldkit.inference.windows import audio_excerpt, run_together
from seldkit.inference.workers import can_fork, count_workers, map_in_processes, map_in_threads
from seldkit.io.audio import Audio
from seldkit.io.conventions import Convention
from seldkit.io.recordings import stated_convention
from seldkit.microphones import array_name, kind_of
from seldkit.models.model import Model
from seldkit.predict.decoder import Decoder, Rows, as_measurable
from seldkit.predict.file_groups import map_over_files
from seldkit.predict.prediction import Prediction, Recording, check_separable
from seldkit.predict.stream import Stream
from seldkit.predict.tagging import Tagger, load_tagger
from seldkit.report.recording.detections import MAX_GAP

# To save memory, the outputs are decoded in chunks of this many label frames. This does not change the result.
_CHUNK_FRAMES = 300 * FRAMES_PER_SECOND
_FEWEST_CHUNKS_PER_WORKER = 4


class _Request(NamedTuple):
    """The keyword arguments of `Predictor.predict`, which explains them."""

    array: StrPath | ArrayLike | None = None
    order: str | None = None
    normalization: str | None = None
    tracks: str | None = None
    check: bool = True
    max_gap: float = MAX_GAP
    min_seconds: float = 0.0
    tags: bool = False
    tagger: StrPath | None = None


class _Input(NamedTuple):
    """A recording that is open, and has passed the check of its format."""

    recording: Recording
    readers: list[Audio]
    """One reader for each model, because each model reads the recording in its own format."""
    tagger: Tagger | None


@dataclass(frozen=True, repr=False)
class Predictor:
    """A trained model, or an ensemble, that finds the sound events in recordings. `seldkit.load` makes one."""

    models: Sequence[Model]
    """The models. Each one runs with the `decode` section of its own config."""
    options: DecodeOptions
    """The options for the steps after the models have run: averaging their outputs, and merging tracks."""
    thresholds: np.ndarray
    """The detection threshold of each class, with the shape (class,)."""
    errors: Sequence[float] | None = None
    """The error of each model, which sets its weight in the mean. Without them, all models count equally."""

    def __repr__(self) -> str:
        networks = " + ".join(model.config.model.name for model in self.models)
        return f"<Predictor: {networks} on {array_name(self.array)}, for {', '.join(self.classes)}>"

    @property
    def classes(self) -> list[str]:
        """The names of the classes."""
        return self.models[0].classes

    @property
    def has_distance(self) -> bool:
        """True if every model estimates distances."""
        return all(model.config.model.distance for model in self.models)

    @property
    def array(self) -> str:
        """The audio format that is assumed by default: "foa", "stereo", or the array that a model was trained on.

        An ensemble of FOA and MIC models takes MIC audio, because FOA can be computed from MIC.
        """
        arrays = [model.config.features.microphones or model.extractor.array for model in self.models]
        return next((array for array in arrays if kind_of(array) == "mic"), arrays[0])

    def predict(
        self,
        audio: StrPath | ArrayLike,
        rate: int | None = None,
        *,
        array: StrPath | ArrayLike | None = None,
        order: str | None = None,
        normalization: str | None = None,
        tracks: str | None = None,
        check: bool = True,
        max_gap: float = MAX_GAP,
        min_seconds: float = 0.0,
        tags: bool = False,
        tagger: StrPath | None = None,
    ) -> Prediction:
        """Find the sound events in one recording.

        The arguments `array`, `order`, `normalization` and `tracks` describe the channels. They can also be stated in a
        convention.yaml, in the file's folder or a folder above it. An argument overrides the value in that file.

        Args:
            audio: An audio file, or samples with the shape (samples, channels) or (channels, samples).
            rate: The sample rate of those samples in Hz. The default is the rate of the model.
            array: The audio format: "foa", "stereo", or a microphone array. That is given by its name, by its YAML
                file, or by the positions (microphones, 3) of its microphones in metres.
            order: The order of the channels, such as "WXYZ".
            normalization: The normalization of ambisonics: "sn3d", "n3d" or "fuma".
            tracks: The channels to use from a file that has more, such as "3-6".
            check: Whether to refuse audio whose channels are clearly not what is stated.
            max_gap: The longest pause within one event, in seconds.
            min_seconds: Events that are shorter than this are left out.
            tags: Whether to give each event finer names from the audio tagger YAMNet.
            tagger: Another tagger to use: a .tflite file, or the name or folder of a Hugging Face audio classifier.
        """
        source = Path(audio) if isinstance(audio, str | os.PathLike) else np.asarray(audio)
        request = _Request(array, order, normalization, tracks, check, max_gap, min_seconds, tags, tagger)
        with self._open(source, rate, request) as opened:
            rows = self._decode_in_chunks(opened, may_fork=False)
        return self._prediction(opened, rows, request)

    def predict_files(
        self, files: Iterable[StrPath], *, processes: bool = False, **options: Any
    ) -> Generator[Prediction | UserError, None, None]:
        """Yield the prediction for each audio file, in order. A bad file gives its error, and does not stop the others.

        This is faster than calling `predict` for each file, because short files share batches and run in parallel.

        Args:
            files: The audio files.
            processes: Whether to use forked processes instead of threads, which is faster. This applies only on Linux,
                with the models on the CPU, and without tags.
            options: The keyword arguments of `predict`, which apply to every file.
        """
        request = _Request(**options)
        paths = [Path(file) for file in files]
        seconds_per_batch = max(map(frames_per_batch, self.models)) / FRAMES_PER_SECOND
        may_fork = processes and not (request.tags or request.tagger)  # a tagger's threads would not survive a fork
        work = partial(self._predict_group, request, may_fork)
        return map_over_files(work, paths, seconds_per_batch, len(self.models), self.models[0].device, may_fork)

    @in_python_terms({"--delay": "delay"})
    def stream(
        self,
        rate: int | None = None,
        *,
        delay: float | None = None,
        array: StrPath | ArrayLike | None = None,
        order: str | None = None,
        normalization: str | None = None,
        tracks: str | None = None,
        check: bool = True,
        max_gap: float = MAX_GAP,
    ) -> Stream:
        """Start a live recording. Pass its blocks to `feed`, and call `finish` at its end.

        Args:
            rate: The sample rate of the blocks in Hz. The default is the rate of the model.
            delay: The longest time in seconds from a sound to its result, not counting the time to compute. The default
                is 0.5, or the shortest delay of a causal model. A longer delay needs less computing.
            array: This and the later arguments are those of `predict`.
        """
        convention = stated_convention(
            None, self.array, array=_array_text(array), order=order, normalization=normalization, tracks=tracks
        )
        rate = self.models[0].config.features.rate if rate is None else rate
        return self.open_stream("the stream", rate, convention, delay, check, max_gap)

    def open_stream(
        self, name: str, rate: int, convention: Convention, delay: float | None, check: bool, max_gap: float
    ) -> Stream:
        """Do the work of `stream`, for a convention that is already known. `name` stands for the stream in messages."""
        return Stream(self._fast_models, self._decoder, name, rate, convention, delay, check, max_gap)

    @property
    def _decoder(self) -> Decoder:
        return Decoder(self.options, self.thresholds, self.errors)

    def export(self, path: StrPath, *, array: StrPath | ArrayLike | None = None, stream: bool = False) -> float:
        """Write the model as an ONNX file, and return its largest difference from torch. See docs/export.md.

        `array` is the audio format that the file takes, as in `predict`. With `stream`, the file of a causal model
        takes 100 ms at a time, and has its state as an input and an output.
        """
        from seldkit.export.writing import export_model

        if len(self.models) > 1:
            raise UserError("an ensemble cannot be exported; export each of its models")
        stated = stated_convention(None, self.array, array=_array_text(array))
        return export_model(self.models[0], self.thresholds, stated.array, Path(path), stream)

    @cached_property
    def _fast_models(self) -> list[Model]:
        """The models with their networks prepared for inference, which gives the same outputs in less time."""
        return [replace(model, network=for_inference(model.network)) for model in self.models]

    def _predict_group(self, request: _Request, may_fork: bool, files: list[Path]) -> list[Prediction | UserError]:
        """Return the prediction or the error for each of a few files, whose windows share batches."""
        results: dict[int, Prediction | UserError] = {}
        with ExitStack() as stack:
            inputs = {}
            for index, file in enumerate(files):
                try:
                    inputs[index] = stack.enter_context(self._open(file, None, request))
                except UserError as error:
                    results[index] = UserError(*error.args)  # without its traceback, which would keep the audio

            decoded = {}
            if len(inputs) > 1:
                # If a file turns out to be damaged, each file is decoded alone below, so that only that one fails.
                with suppress(UserError):
                    decoded = dict(zip(inputs, self._decode([opened.readers for opened in inputs.values()])))
            for index, opened in inputs.items():
                try:
                    rows = decoded.get(index) or self._decode_in_chunks(opened, may_fork)
                    prediction = self._prediction(opened, rows, request)
                    prediction.detections  # noqa: B018 (link the events here, where the groups run in parallel)
                    results[index] = prediction
                except UserError as error:
                    results[index] = UserError(*error.args)
        return [results[index] for index in range(len(files))]

    @contextmanager
    def _open(self, source: Path | np.ndarray, rate: int | None, request: _Request) -> Iterator[_Input]:
        """Open a file or samples in memory, and check the format of the audio."""
        convention = stated_convention(
            source if isinstance(source, Path) else None,
            self.array,
            array=_array_text(request.array),
            order=request.order,
            normalization=request.normalization,
            tracks=request.tracks,
        )
        recording = Recording(source, self.models[0].config.features.rate if rate is None else rate, convention)
        tagger = None
        if request.tags or request.tagger:  # A tagger that cannot be used should fail before the long work.
            check_separable(convention.array)
            tagger = load_tagger(os.fspath(request.tagger) if request.tagger else None)

        with recording.file() as path, self._readers(path, convention) as readers:
            horizontal = readers[0].is_horizontal
            if request.check:
                readers[0].load_if_short()  # otherwise the check and the features would each decode it
                horizontal = check_recording(readers[0])
            horizontal = horizontal or not tells_elevation(convention.array)
            yield _Input(recording._replace(horizontal=horizontal), readers, tagger)

    @contextmanager
    def _readers(self, path: Path, convention: Convention) -> Iterator[list[Audio]]:
        """Open a file once for each model."""
        with ExitStack() as stack:
            yield [stack.enter_context(Audio(path, convention, model.extractor.array)) for model in self.models]

    def _prediction(self, opened: _Input, rows: Rows, request: _Request) -> Prediction:
        frames, confidence = rows
        prediction = Prediction(
            recording=opened.recording,
            seconds=opened.readers[0].seconds,
            classes=self.classes,
            frames=as_measurable(frames, opened.recording.convention.array, opened.recording.horizontal),
            confidence=confidence,
            has_distance=self.has_distance,
            max_gap=request.max_gap,
            min_seconds=request.min_seconds,
            rate=opened.readers[0].rate,
        )
        return prediction.tagged(opened.tagger) if opened.tagger else prediction

    def _decode_in_chunks(self, opened: _Input, may_fork: bool) -> Rows:
        """Return the rows of one recording of any length."""
        path = opened.readers[0].path
        frames = range(opened.readers[0].label_frames)
        chunks = [frames[first : first + _CHUNK_FRAMES] for first in frames[::_CHUNK_FRAMES]]

        # Many chunks run in parallel. A few would leave cores idle, so then the batches of each chunk run in parallel.
        device = self.models[0].device
        workers = count_workers(device)
        if len(chunks) < _FEWEST_CHUNKS_PER_WORKER * workers:
            workers = 1

        def decode_chunk(chunk: range) -> Rows:
            # Workers cannot share an open file, so each opens it again.
            files = self._readers(path, opened.recording.convention) if workers > 1 else nullcontext(opened.readers)
            with files as readers:
                ((events, confidence),) = self._decode([readers], chunk)
            return events.shifted(chunk.start), confidence

        if workers > 1 and may_fork and can_fork(device):
            results = map_in_processes(decode_chunk, chunks)
        else:
            results = map_in_threads(decode_chunk, chunks, workers)
        decoded = []
        with closing(results), progress(total=len(frames), desc=path.name, unit="frame", delay=1) as bar:
            for chunk, rows in zip(chunks, results):
                decoded.append(rows)
                bar.update(len(chunk))
        events, confidences = zip(*decoded)
        return Events.join(events), np.concatenate(confidences)

    def _decode(self, recordings: Sequence[Sequence[Audio]], frames: range | None = None) -> list[Rows]:
        """Return the rows of these label frames, or of all, for recordings that have one reader for each model."""
        by_model = []
        for model, audios in zip(self._fast_models, zip(*recordings)):
            excerpts = [audio_excerpt(model, audio, frames) for audio in audios]
            by_model.append(dict(run_together(model, excerpts, model.config.decode)))
        return [
            self._decoder([outputs[index] for outputs in by_model], readers[0].path)
            for index, readers in enumerate(recordings)
        ]


def _array_text(array: StrPath | ArrayLike | None) -> str:
    """Return the argument `array` as the text that the option --array would have."""
    if array is None or isinstance(array, str | os.PathLike):
        return os.fspath(array or "")
    return json.dumps({"microphones": np.asarray(array, object).tolist()}, default=lambda value: value.tolist())
