"""Export every shipped system to ONNX, and compare the file with `seldkit predict` in its results and in its speed.

  python -m benchmarks.export                       # all systems, which takes about 15 minutes
  python -m benchmarks.export steernet everyday --audio meeting.wav
  python -m benchmarks.export exp/steernet --data data/test    # the manual's example on long recordings

Only `everyday` is trained. The other networks get random weights, which are scaled so that their outputs vary with the
audio and cross the threshold. Times are CPU seconds on one thread.
"""

import argparse
import io
import runpy
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import torch

import seldkit
from benchmarks.common import CLASSES, RATE
from seldkit.config.loading import SHIPPED_SYSTEMS
from seldkit.corpus.datadir import DataDir
from seldkit.events import Events
from seldkit.export.checking import difference, noise_bursts, open_session, run_file, run_torch
from seldkit.export.graph import Graph
from seldkit.geometry import to_angles
from seldkit.inference.systems import read_system
from seldkit.microphones import channel_count
from seldkit.models.model import Model
from seldkit.predict.predictor import Predictor
from seldkit.protocols import protocol_of
from seldkit.scoring import score
from tests.guides import write_files

VARIANTS = {
    "steernet with distance": "steernet --model.distance=true --model.elevation_offsets=true",
    "steernet on respeaker6": "steernet --features.microphones=respeaker6",
    "seldnet_gcc on respeaker6": "seldnet_gcc --features.microphones=respeaker6",
    "seldnet_salsa_lite on binaural": "seldnet_salsa_lite --features.microphones=binaural",
    "baseline of 2024": "seldnet --features.top_db=80 --model.head=linear --model.distance=true "
    "--decode.last_window=padded",
    "dcma with lstm3 and cens": "dcma_narrow --model.decoder=lstm3 --features.chroma=cens",
}
SYSTEMS = {path.stem: path.stem for path in sorted(SHIPPED_SYSTEMS.glob("*.yaml"))} | VARIANTS
SECONDS = (0.05, 1.234, 4.9)


def lively_model(system: str, classes: list[str] = CLASSES) -> Model:
    """Return a model with random weights, whose outputs depend on the audio and are often active.

    `system` is the name of a shipped config, followed by dotted options.
    """
    name, *overrides = system.split()
    torch.manual_seed(0)
    model = Model.create(read_system(SHIPPED_SYSTEMS / f"{name}.yaml", overrides), classes)
    extractor, network = model.extractor, model.network
    samples = extractor.samples_for(10 * extractor.options.frames_per_label)
    crops = np.stack([noise_bursts(samples, extractor.channels, seed) for seed in (10, 11)])
    features = extractor(torch.from_numpy(crops))
    with torch.no_grad():
        network.mean.copy_(features.mean((0, 2))[:, None])
        network.deviation.copy_(features.std((0, 2))[:, None].clamp_min(1e-2))
        # A gain that starts at zero would hide its whole branch, and a bias of activity would make all sources silent.
        for name, parameter in network.named_parameters():
            if not parameter.any():
                parameter.normal_(std=0.1)
            if name.endswith(("activity.bias", "activities.bias")):
                parameter.fill_(-0.5)
        for layer in network.modules():
            if hasattr(layer, "running_mean"):
                layer.momentum = 0.9
        network.train()(features)  # this sets the statistics of the batch norms
    network.eval()
    return model


def measure(name: str, recording: np.ndarray | None, folder: Path) -> list[str]:
    """Export one system, and return its row of the table."""
    if name not in SYSTEMS:
        predictor = seldkit.load(name, device="cpu", swaps=1)
    else:
        lively_model(SYSTEMS[name]).save(folder / "model.pt")
        predictor = seldkit.load(folder / "model.pt", device="cpu", swaps=1)
    path = folder / "model.onnx"
    export_seconds = _cpu_seconds(lambda: predictor.export(path))
    session = open_session(path.read_bytes(), threads=1)
    graph = Graph(predictor.models[0], predictor.thresholds, predictor.array)

    channels = channel_count(predictor.array)
    if recording is None or channels > recording.shape[1]:
        recording = noise_bursts(round(SECONDS[-1] * RATE), channels, seed=20)
    errors = []
    for seconds in SECONDS:
        audio = np.ascontiguousarray(recording[: round(seconds * RATE), :channels])
        outputs = run_file(session, audio)
        errors.append(difference(outputs["accdoa"], run_torch(graph, audio)))

    audio = audio[: graph.window_frames * graph.frame_samples]
    times = [
        [_cpu_seconds(lambda: run_file(session, audio)), _cpu_seconds(lambda: run_torch(graph, audio))]
        for _ in range(2)
    ]
    milliseconds = 1000 * np.min(times, axis=0) * RATE / len(audio)
    return [
        name,
        *(f"{error:.0e}" for error in errors),
        _same_sources(predictor, audio, run_file(session, audio)["activity"]),
        *(f"{value:.0f}" for value in milliseconds),
        f"{export_seconds:.0f} s",
        f"{path.stat().st_size / 1e6:.1f}",
    ]


def measure_example(model: str, data: DataDir, folder: Path) -> None:
    """Print the SELD error of the manual's example beside that of `predict`."""
    predictor = seldkit.load(model, device="cpu")
    predictor.export(folder / "model.onnx")
    write_files("docs/export.md", folder)
    references = data.references(2023)
    exported, predicted = {}, {}
    for name in references:
        audio, rate = soundfile.read(str(data.audio[name]), dtype="float32")
        audio.tofile(folder / "meeting.f32")
        with chdir(folder), redirect_stdout(io.StringIO()) as printed:
            runpy.run_path("run_model.py")
        rows = np.array([line.split(",") for line in printed.getvalue().splitlines()]).reshape(-1, 5)
        frames = rows[:, 0].astype(int)
        labels = np.array([predictor.classes.index(label) for label in rows[:, 1]], int)
        exported[name] = Events.of(frames, labels, np.zeros_like(frames), *to_angles(rows[:, 2:].astype(float)))
        predicted[name] = predictor.predict(audio, rate, check=False).frames
    for label, hypotheses in ("the example", exported), ("predict", predicted):
        scores = score(references, hypotheses, 2023, len(predictor.classes)).overall
        print(f"SELD error of {label}: {protocol_of(2023).error(scores):.3f}")


def _same_sources(predictor: Predictor, audio: np.ndarray, activity: np.ndarray) -> str:
    """Return how many sources both the file and `predict` report, out of those that either reports."""
    rows = predictor.predict(audio, check=False).frames
    predicted = set(zip(rows.frame, rows.label, rows.source))
    exported = set(zip(*np.nonzero(activity > predictor.thresholds[:, None])))
    return f"{len(predicted & exported)} of {len(predicted | exported)}"


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    """Print a row for each system as soon as it is measured."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("systems", nargs="*", default=["everyday", *SYSTEMS], help="names of rows, or model files")
    parser.add_argument("--audio", type=Path, help="5 s or more at 24 kHz, of which a system takes the first channels")
    parser.add_argument("--data", type=Path, help="a labelled data directory, to score one trained model on")
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.data:
        with TemporaryDirectory() as folder:
            measure_example(args.systems[0], DataDir.read(args.data), Path(folder))
        return
    recording = soundfile.read(args.audio, dtype="float32")[0] if args.audio else None
    columns = ["System", *(f"{seconds} s" for seconds in SECONDS), "Same sources"]
    columns += ["ONNX Runtime, ms/s", "torch, ms/s", "Export", "MB"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name in args.systems:
        with TemporaryDirectory() as folder:
            print(f"| {' | '.join(measure(name, recording, Path(folder)))} |", flush=True)


if __name__ == "__main__":
    main()
