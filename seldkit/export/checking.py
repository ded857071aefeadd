"""Comparing an exported file with what `seldkit predict` computes in torch for the same audio."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import soundfile

from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND
from seldkit.export.graph import Graph
from seldkit.export.stream import StreamGraph
from seldkit.geometry import tells_elevation
from seldkit.inference.windows import run_on_audio
from seldkit.io.audio import Audio
from seldkit.io.conventions import Convention
from seldkit.microphones import channel_count
from seldkit.targets.multi_accdoa import decode

TOLERANCE = 1e-4
"""The largest difference that is allowed. For a distance of over a metre, it is relative."""
_CHECKED_SECONDS = (0.03, 6.57)  # neither is a whole number of frames; the model's window is the third length
_LONGEST_CHECK_SECONDS = 60
# Some steps choose between values, such as SteerNet's most active sector or SALSA's tests. At a near tie, a rounding
# error changes the choice. That happens for few signals, while a wrong graph is wrong for all of them.
_SIGNALS_PER_LENGTH = 5

Outputs = Mapping[str, np.ndarray]


def check(file: bytes, graph: Graph, stream: StreamGraph | None) -> float:
    """Return the largest difference from torch at three lengths of audio. Raise a `UserError` if it is too large."""
    session = open_session(file)
    largest = 0.0
    for seconds in (*_CHECKED_SECONDS, min(graph.window_frames / FRAMES_PER_SECOND, _LONGEST_CHECK_SECONDS)):
        for seed in range(_SIGNALS_PER_LENGTH):
            audio = noise_bursts(round(seconds * graph.rate), channel_count(graph.array), seed)
            if stream:
                outputs, expected = _run_as_stream(session, audio, graph, stream)
            else:
                outputs, expected = run_file(session, audio), run_torch(graph, audio)
            if not np.isfinite(expected).all():
                raise UserError("the model cannot be exported: its output in torch is not finite (NaN or Inf)")
            error = max(difference(outputs["accdoa"], expected), source_difference(outputs, graph))
            if error <= TOLERANCE:
                break
        else:
            raise UserError(
                f"the model cannot be exported: for {seconds:g} s of audio, the graph differs from torch by "
                f"{error:.1g}, and {TOLERANCE:g} is allowed"
            )
        largest = max(largest, error)
    return largest


def open_session(file: bytes, threads: int = 0) -> onnxruntime.InferenceSession:
    """Load the content of an ONNX file, to run it on the CPU. By default it uses all cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # spinning is slow on a busy machine
    options.log_severity_level = 4  # an error is raised anyway, so it need not be printed too
    try:
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # the errors of ONNX Runtime have no common base class
        raise UserError(f"the model cannot be exported: ONNX Runtime cannot load its graph ({error})") from None


def run_file(session: onnxruntime.InferenceSession, audio: np.ndarray, **state: np.ndarray) -> dict[str, np.ndarray]:
    """Return the outputs of a file by their names, for audio (sample, channel)."""
    names = [output.name for output in session.get_outputs()]
    try:
        return dict(zip(names, session.run(names, {"audio": audio, **state})))
    except Exception as error:
        raise UserError(
            f"the model cannot be exported: its graph fails for {len(audio)} samples, perhaps because the code has a "
            f"loop or an `if` that depends on the length ({str(error).strip()})"
        ) from None


def run_torch(graph: Graph, audio: np.ndarray) -> np.ndarray:
    """Return the multi-ACCDOA of `seldkit predict` for audio (sample, channel), in one window without TTA."""
    frames = max(-(-len(audio) // graph.frame_samples), graph.window_frames)
    options = replace(graph.options, window_seconds=frames / FRAMES_PER_SECOND, swaps=1)
    with TemporaryDirectory() as folder:
        path = Path(folder, "audio.wav")
        soundfile.write(path, audio, graph.rate, "FLOAT")
        with Audio(path, Convention(graph.array), graph.extractor.array) as reader:
            return run_on_audio(graph.model, reader, options)


def _run_as_stream(
    session: onnxruntime.InferenceSession, audio: np.ndarray, graph: Graph, stream: StreamGraph
) -> tuple[Outputs, np.ndarray]:
    """Return the joined outputs of a file that gets the audio block by block, and torch's for all of it at once."""
    frames = -(-len(audio) // graph.frame_samples)
    calls = frames + stream.delay_frames
    audio = np.pad(audio, ((0, calls * graph.frame_samples - len(audio)), (0, 0)))
    state = np.zeros(stream.state_size, np.float32)
    results = []
    for block in np.split(audio, calls):
        results.append(run_file(session, block, state=state))
        state = results[-1].pop("next_state")
    outputs = {name: np.concatenate([result[name] for result in results[-frames:]]) for name in results[0]}
    return outputs, run_torch(graph, np.pad(audio, ((stream.shift_samples, 0), (0, 0))))[:frames]


def difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest difference of two arrays, which is relative for values above 1. NaN counts as infinite."""
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return np.inf
    return float((np.abs(actual - expected) / np.maximum(np.abs(expected), 1)).max(initial=0))


def source_difference(outputs: Outputs, graph: Graph) -> float:
    """Compare the sources in a file's outputs with those that seldkit decodes from its output "accdoa"."""
    thresholds = np.array(graph.sources.thresholds)
    rows = decode(outputs["accdoa"], thresholds, graph.options.merge_degrees).as_told_by(graph.array)
    if not tells_elevation(graph.array):
        rows = replace(rows, elevation=np.zeros(len(rows)))
    is_source = np.zeros(outputs["activity"].shape, bool)
    places = rows.frame, rows.label, rows.source
    is_source[places] = True
    # An activity is at most 1, so a threshold of 1 gives no source.
    if not np.array_equal(outputs["activity"] > thresholds[:, None], is_source & (thresholds[:, None] < 1)):
        return np.inf
    error = difference(outputs["direction"][places], rows.vectors)
    if "distance" in outputs:
        error = max(error, difference(outputs["distance"][places], np.nan_to_num(rows.distance)))
    return error


def noise_bursts(samples: int, channels: int, seed: int) -> np.ndarray:
    """Return a test signal (sample, channel): two sources of noise that start and stop, over a quiet background."""
    random = np.random.default_rng(seed)
    audio = 0.003 * random.standard_normal((samples, channels))
    for burst_samples in (3100, 7700):
        levels = random.choice([0, 0.02, 0.1], samples // burst_samples + 1).repeat(burst_samples)[:samples]
        gains = np.r_[1, random.uniform(-0.7, 0.7, channels - 1)]
        audio += (levels * random.standard_normal(samples))[:, None] * gains
    return audio.astype(np.float32)
