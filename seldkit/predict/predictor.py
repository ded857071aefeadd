"""Run trained models on a user's own audio, with the same windows, averaging and decoding as stage 5."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from seldkit.common.progress import progress
from seldkit.common.python_terms import StrPath
from seldkit.config.schema import DecodeOptions
from seldkit.corpus.audio_check import check_recording
from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND, Events
from seldkit.geometry import tells_elevation
from seldkit.inference.averaging import ensemble_mean
from seldkit.inference.folding import for_inference
from seldkit.inference.windows import run_on_audio
from seldkit.io.audio import Audio
from seldkit.io.recordings import stated_convention
from seldkit.microphones import array_name, kind_of
from seldkit.models.model import Model
from seldkit.predict.prediction import Prediction, Recording, check_separable
from seldkit.predict.tagging import load_tagger
from seldkit.report.recording.detections import MAX_GAP
from seldkit.targets.multi_accdoa import decode

# To save memory, the outputs are decoded in chunks of this many label frames. This does not change the result.
_CHUNK_FRAMES = 300 * FRAMES_PER_SECOND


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
        file = source if isinstance(source, Path) else None
        convention = stated_convention(
            file, self.array, array=_array_text(array), order=order, normalization=normalization, tracks=tracks
        )
        if rate is None:
            rate = self.models[0].config.features.rate
        recording = Recording(source, rate, convention)

        loaded_tagger = None
        if tags or tagger:  # A tagger that cannot be used should fail before the long work.
            check_separable(convention.array)
            loaded_tagger = load_tagger(os.fspath(tagger) if tagger else None)

        with ExitStack() as stack:
            path = stack.enter_context(recording.file())
            # Each model reads the recording in its own format.
            readers = [stack.enter_context(Audio(path, convention, model.extractor.array)) for model in self.models]
            horizontal = check_recording(readers[0]) if check else readers[0].is_horizontal
            frames, confidence = self._decode(readers)
        frames = frames.as_told_by(convention.array)
        if horizontal or not tells_elevation(convention.array):
            frames = replace(frames, elevation=np.zeros(len(frames)))
            recording = recording._replace(horizontal=True)

        prediction = Prediction(
            recording=recording,
            seconds=readers[0].seconds,
            classes=self.classes,
            frames=frames,
            confidence=confidence,
            has_distance=self.has_distance,
            max_gap=max_gap,
            min_seconds=min_seconds,
            rate=readers[0].rate,
        )
        return prediction.tagged(loaded_tagger) if loaded_tagger else prediction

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

    def _decode(self, readers: Sequence[Audio]) -> tuple[Events, np.ndarray]:
        """Return a row for each source in each label frame of the recording, and the confidence (rows,) of each."""
        frames = range(readers[0].label_frames)
        decoded = []
        confidences = []
        with progress(total=len(frames), desc=readers[0].path.name, unit="frame", delay=1) as bar:
            for first in frames[::_CHUNK_FRAMES]:
                output = self._run_models(readers, frames[first : first + _CHUNK_FRAMES])
                rows = decode(output, self.thresholds, self.options.merge_degrees)
                decoded.append(rows.shifted(first))
                confidences.append(_confidence(output, rows, self.options.merge_degrees))
                bar.update(len(output))
        return Events.join(decoded), np.concatenate(confidences)

    def _run_models(self, readers: Sequence[Audio], frames: range) -> np.ndarray:
        """Return the mean output of the models for these label frames, as multi-ACCDOA (frame, class, track, value)."""
        outputs = [
            run_on_audio(model, audio, model.config.decode, frames) for model, audio in zip(self._fast_models, readers)
        ]
        if not all(np.isfinite(output).all() for output in outputs):
            raise UserError(
                f"{readers[0].path}: the model's output is not finite (NaN or Inf); "
                "check that the samples lie between -1 and 1"
            )
        return outputs[0] if len(outputs) == 1 else ensemble_mean(outputs, self.options, self.errors)


def _array_text(array: StrPath | ArrayLike | None) -> str:
    """Return the argument `array` as the text that the option --array would have."""
    if array is None or isinstance(array, str | os.PathLike):
        return os.fspath(array or "")
    return json.dumps({"microphones": np.asarray(array, object).tolist()}, default=lambda value: value.tolist())


def _confidence(output: np.ndarray, rows: Events, merge_degrees: float) -> np.ndarray:
    """Return the confidence (rows,) of each decoded row, from 0 to 1.

    `output` has the shape (frame, class, track, 3 or 4). A row's confidence is the length of the longest ACCDOA vector
    that belongs to it. A vector of the row's class and frame belongs to the row if it is on the row's own track, or
    within `merge_degrees` of the row's direction.
    """
    vectors = output[rows.frame, rows.label, :, :3]  # (row, track, xyz)
    lengths = np.linalg.norm(vectors, axis=-1)
    along_row = (vectors * rows.vectors[:, None]).sum(-1)
    belongs_to_row = along_row >= lengths * np.cos(np.radians(merge_degrees))
    belongs_to_row[np.arange(len(rows)), rows.source] = True
    return (lengths * belongs_to_row).max(-1).clip(max=1)
