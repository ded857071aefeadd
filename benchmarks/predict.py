"""Time inference. These are the parts "hours", "batching" and "predict".

Whole processes are timed, with their start-up, and with the WAV files in the page cache. seldkit's process ends with
the CSV files written, while the other implementation stops at the output of its network, which is always SELDnet. It
always gets files of a minute, because it holds a whole recording in memory.

Most rows use noise and an untrained network, with a threshold at which about two classes are active at a time. Its
output flickers, and gives about a thousand events in a minute. That is the worst case for linking and writing events.
So the part "hours" also times a trained SteerNet on simulated scenes. The other implementation does the same work for
any sound, and is timed only on the noise.
"""

import shutil
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import torch

from benchmarks import plain
from benchmarks.common import (
    CLASSES,
    OFFICIAL_SETUP,
    Bench,
    Row,
    TimedProcess,
    duration,
    read_into_cache,
    run_python,
    run_seldkit,
    speedup_row,
    untrained_model,
    write_recordings,
)
from benchmarks.features import OFFICIAL_EXTRACT, time_dump
from benchmarks.steps import simulate_and_dump
from seldkit.compute.device import choose_device
from seldkit.config.loading import SHIPPED_SYSTEMS
from seldkit.inference.windows import run_on_audio, run_windows
from seldkit.io.audio import Audio

# A minute is 12 chunks of 5 s. A chunk has 7 planes of 250 frames and 64 mel bands, and gives 50 label frames of
# 117 values: 13 classes, each with 3 tracks of x, y and z.
_OFFICIAL_NETWORK = """
import torch, seldnet_model
network = seldnet_model.SeldModel((12, 7, 250, 64), (12, 50, 117), settings).eval()
torch.set_grad_enabled(False)
"""
_OFFICIAL_CLOCK = """
print(time.time())
"""
_OFFICIAL_PREDICT = """
for entry in os.scandir(extractor.get_unnormalized_feat_dir()):
    network(torch.tensor(numpy.load(entry.path).reshape(-1, 250, 7, 64).transpose(0, 2, 1, 3)).float().contiguous())
"""
_OFFICIAL_TIME_NETWORK = """
features = torch.randn(12, 7, 250, 64)
print(numpy.median(timeit.repeat(lambda: network(features), number=1, repeat=20)))
"""
_LABEL_FRAMES = 600  # in one minute
_FRAMES_PER_LABEL = 5


def measure_hours(bench: Bench) -> Iterator[Row]:
    """Time the baseline's features, and the default system from WAV to CSV, on ten hours of audio."""
    scratch = bench.scratch
    minutes = bench.scaled(600)
    audio = write_recordings(scratch / "foa_dev/dev-test", minutes)
    rival_features, rival_predict = _time_rival(bench)
    ours = time_dump("seldnet", audio, scratch)
    shutil.rmtree(scratch / "dump")
    yield speedup_row(f"Baseline features of {minutes} minutes", ours.seconds, bench.rival, rival_features, goal=12)
    shutil.rmtree(audio[0].parent)

    model, scenes = _train_on_scenes(scratch)
    yield from _measure_wav_to_csv(bench, "`steernet`, trained", model, scenes, minutes, rival_predict, goal=8)
    model = save_untrained("steernet", scratch)
    yield from _measure_wav_to_csv(bench, "`steernet`, untrained", model, None, minutes, rival_predict, goal=8)


def measure_batching(bench: Bench) -> Iterator[Row]:
    """Time `seldkit decode` and `seldkit predict` on 3,000 clips of 5 s, against one file of the same total length."""
    clips = bench.scaled(3000)
    folders = [bench.scratch / "clips", bench.scratch / "long"]
    for folder, count in zip(folders, (clips, 1)):
        # Both systems have the baseline's features.
        time_dump("seldnet", write_recordings(folder / "audio", count, clips * 5 // count), folder)

    for system in ("steernet", "seldnet"):
        model = save_untrained(system, bench.scratch)
        times = {
            "decode": [_time_decode(model, folder).seconds for folder in folders],
            "predict": [time_predict(model, folder / "audio").seconds for folder in folders],
        }
        for command, (on_clips, on_one_file) in times.items():
            work = f"`seldkit {command}`, `{system}`, {clips:,} clips of 5 s"
            ratio = f"{on_clips / on_one_file:.2f} times as long"
            yield Row(work, duration(on_clips), f"{duration(on_one_file)}, one file", ratio, "at most 1.2")


def measure(bench: Bench) -> Iterator[Row]:
    """Time SELDnet from WAV to CSV on an hour of audio, and then the networks of SELDnet and SteerNet alone."""
    audio = write_recordings(bench.scratch / "foa_dev/dev-test", bench.scaled(60))
    _, rival_seconds = _time_rival(bench)
    model = save_untrained("seldnet", bench.scratch)
    yield from _measure_wav_to_csv(bench, "`seldnet`, untrained", model, None, len(audio), rival_seconds, goal=4)
    yield from _measure_networks(bench)


def save_untrained(system: str, folder: Path) -> Path:
    """Save an untrained model of a shipped config in `folder`, with a threshold that suits the noise."""
    model = untrained_model(system)
    (sample,) = write_recordings(folder / system, 1)
    with Audio(sample, array="foa") as recording:
        vectors = run_on_audio(model, recording, model.config.decode)
    activity = np.linalg.norm(vectors, axis=-1).max(-1)  # (frames, classes)
    options = replace(model.config.decode, threshold=float(np.quantile(activity, 1 - 2 / len(CLASSES))))
    path = folder / system / "model.pt"
    replace(model, config=replace(model.config, decode=options)).save(path)
    return path


def time_predict(model: Path, audio: Path) -> TimedProcess:
    """Time `seldkit predict` on a file or folder."""
    read_into_cache(audio.iterdir() if audio.is_dir() else [audio])
    process = run_seldkit("predict", model, audio, "--ngpu", 0, "--out", model.parent / "events")
    shutil.rmtree(model.parent / "events")
    return process


def _train_on_scenes(folder: Path) -> tuple[Path, np.ndarray]:
    """Train SteerNet briefly on simulated scenes. Return its model file, and the audio (samples, 4) of those scenes."""
    dump = simulate_and_dump(folder, "steernet", minutes=20)
    conf = SHIPPED_SYSTEMS / "steernet.yaml"
    run_seldkit("train", "--conf", conf, "--train.epochs=20", "--train", dump.data.folder, dump.folder, folder / "exp")
    scenes = [soundfile.read(path, dtype="float32")[0] for path in dump.data.audio.values()]
    return folder / "exp/model.pt", np.concatenate(scenes)


def _time_decode(model: Path, folder: Path) -> TimedProcess:
    """Time `seldkit decode` on the set that `time_dump` left in `folder`."""
    read_into_cache((folder / "dump").glob("*.ark"))
    process = run_seldkit("decode", folder / "data", folder / "dump", model, "--ngpu", 0, "--out", folder / "exp")
    shutil.rmtree(folder / "exp")
    return process


def _time_rival(bench: Bench) -> tuple[float, float]:
    """Return the seconds until the other implementation has stored the features, and until its network has run.

    The official code stores all features before it imports torch, so one run gives both times.
    """
    output = bench.scratch / "theirs"
    if bench.peer:
        script = OFFICIAL_SETUP + OFFICIAL_EXTRACT + _OFFICIAL_CLOCK + _OFFICIAL_NETWORK + _OFFICIAL_PREDICT
        whole = run_python("-c", script, bench.scratch, output, "foa", "logmel_iv", cwd=bench.peer)
        feature_seconds = whole.seconds - (time.time() - whole.last_number())
    else:
        command = ["-m", "benchmarks.plain", "logmel_iv", bench.scratch / "foa_dev/dev-test", output]
        feature_seconds = run_python(*command).seconds
        shutil.rmtree(output)
        whole = run_python(*command, "--predict")
    shutil.rmtree(output, ignore_errors=True)
    return feature_seconds, whole.seconds


def _measure_wav_to_csv(
    bench: Bench, title: str, model: Path, sound: np.ndarray | None, minutes: int, rival_seconds: float, goal: float
) -> Iterator[Row]:
    """Time `seldkit predict` on files of a minute, and on one long file. See `write_recordings` for `sound`."""
    folder = bench.scratch / "recordings"
    for count, files in ((minutes, f"{minutes} files of a minute"), (1, f"one file of {minutes} minutes")):
        write_recordings(folder, count, 60 * minutes // count, sound)
        ours = time_predict(model, folder)
        shutil.rmtree(folder)
        yield speedup_row(f"WAV to CSV, {title}, {files}", ours.seconds, bench.rival, rival_seconds, goal)


def _measure_networks(bench: Bench) -> Iterator[Row]:
    """Time each network on the features of one minute. As in the official baseline, the windows do not overlap."""
    choose_device(0)
    features = torch.randn(1, 7, _LABEL_FRAMES * _FRAMES_PER_LABEL, 64)
    if bench.peer:
        script = OFFICIAL_SETUP + _OFFICIAL_NETWORK + _OFFICIAL_TIME_NETWORK
        rival_seconds = run_python("-c", script, cwd=bench.peer).last_number()
    else:
        _, forward = plain.seldnet()
        batch = torch.randn(12, 7, 250, 64)
        with torch.no_grad():
            rival_seconds = _median_seconds(lambda: forward(batch))

    def read_features(span: range, rotations: np.ndarray) -> list[torch.Tensor]:
        return [features[:, :, _FRAMES_PER_LABEL * span.start : _FRAMES_PER_LABEL * span.stop]]

    def time_network(system: str) -> float:
        model = untrained_model(system)
        options = replace(model.config.decode, overlap=0)
        return _median_seconds(lambda: run_windows(model, read_features, _LABEL_FRAMES, options))

    for system, goal in (("seldnet", 2.5), ("steernet", 3)):
        work = f"The network of `{system}` on a minute"
        yield speedup_row(work, time_network(system), f"{bench.rival} SELDnet", rival_seconds, goal)


def _median_seconds(work: Callable[[], object]) -> float:
    return float(np.median(timeit.repeat(work, number=1, repeat=20)))
