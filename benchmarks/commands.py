"""Time whole seldkit commands, each in its own process. These are the parts "simulate", "separation" and "growth"."""

import shutil
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import soundfile

from benchmarks.common import (
    RATE,
    Bench,
    Row,
    TimedProcess,
    duration,
    run_python,
    run_seldkit,
    speedup_row,
    write_data_dir,
    write_recordings,
)
from benchmarks.predict import save_untrained, time_predict
from seldkit.config.loading import SHIPPED_SYSTEMS


def measure_simulation(bench: Bench) -> Iterator[Row]:
    """Time `seldkit simulate` on FOA scenes of one minute, and the simulator of --scene-peer. Both use every core."""
    scenes = bench.scaled(300)
    folder = bench.scratch / "scenes"
    process = run_seldkit("simulate", f"--simulate.scenes={scenes}", f"--simulate.sounds={bench.sounds}", folder)
    our_seconds = process.seconds / scenes
    shutil.rmtree(folder)
    work = f"Simulating a minute, in a run of {scenes}"
    if bench.scene_peer:
        rival_scenes = bench.scaled(140)
        rival = run_python(bench.scene_peer, folder, "--train", rival_scenes, "--test", 0)
        yield speedup_row(work, our_seconds, bench.scene_peer.name, rival.seconds / rival_scenes, goal=3)
    else:
        yield Row(work, duration(our_seconds))


def measure_separation(bench: Bench) -> Iterator[Row]:
    """Time `seldkit predict everyday` with and without --separate, on an hour of simulated scenes.

    The scenes have up to three sources at once, and hardly any silence. A second recording of a tenth of the length
    shows whether memory grows with the recording.
    """
    scenes = bench.scratch / "scenes"
    longest = bench.scaled(60)
    run_seldkit("simulate", scenes, "--simulate.scenes", min(longest, 20), f"--simulate.sounds={bench.sounds}")
    scene_files = sorted(scenes.glob("foa_dev/*/*.wav"))
    for minutes in (max(longest // 10, 1), longest):
        recording = bench.scratch / f"minutes{minutes}.wav"
        with soundfile.SoundFile(recording, "w", RATE, 4, "PCM_16") as file:
            for scene in islice(cycle(scene_files), minutes):
                file.write(soundfile.read(scene, dtype="int16")[0])
        command = ["predict", "everyday", recording, "--ngpu", 0]
        plain = run_seldkit(*command, "--out", bench.scratch / "plain")
        separated = run_seldkit(*command, "--out", bench.scratch / "separated", "--separate")
        ratio = f"{separated.seconds / plain.seconds:.1f} times as long"
        yield Row(f"`everyday --separate`, {minutes} minutes", str(separated), f"{plain}, without", ratio, "at most 3")


def measure_growth(bench: Bench) -> Iterator[Row]:
    """Measure the time and peak memory of each stage on 18 minutes of audio, and on ten times as much.

    The large corpus comes in two forms: as files of one minute, and as one recording of three hours.
    """
    help_seconds = min(run_seldkit("--help").seconds for _ in range(5))
    yield Row("`seldkit --help`", duration(help_seconds), goal="200 ms")

    small_minutes = bench.scaled(18)
    large_minutes = 10 * small_minutes
    on_small_corpus = _run_stages(bench.scratch / "small", small_minutes, 1)
    for corpus, files, minutes in (
        (f"{large_minutes} files", large_minutes, 1),
        (f"one file of {large_minutes} minutes", 1, large_minutes),
    ):
        for stage, large in _run_stages(bench.scratch / str(files), files, minutes).items():
            small = on_small_corpus[stage]
            ratio = (
                f"{large.seconds / small.seconds:.1f}x the time, {large.megabytes / small.megabytes:.2f}x the memory"
            )
            yield Row(f"{stage}, {corpus}", str(large), f"{small}, {small_minutes} files", ratio, "10x, 1x")


def _run_stages(folder: Path, files: int, minutes: int) -> dict[str, TimedProcess]:
    """Write a corpus of `files` recordings of `minutes` each, and run SELDnet through every stage on it."""
    audio = write_recordings(folder / "audio", files, 60 * minutes)
    # One source is always active. It moves by one degree a frame, and changes its class every three seconds.
    labels = folder / "labels.csv"
    labels.write_text("".join(f"{frame},{frame // 30 % 13},0,{frame % 180},0\n" for frame in range(600 * minutes)))
    data = write_data_dir(folder / "data", audio, labels=labels)
    dump = folder / "dump"
    experiment = folder / "exp"
    conf = ["--conf", SHIPPED_SYSTEMS / "seldnet.yaml"]
    return {
        "Dump": run_seldkit("dump", *conf, data, dump),
        "An epoch": run_seldkit("train", *conf, "--train.epochs=1", "--ngpu=0", "--train", data, dump, experiment),
        "Decode": run_seldkit("decode", "--ngpu=0", data, dump, experiment),
        "Report": run_seldkit("report", "--protocol", 2023, data, experiment),
        "Predict": time_predict(save_untrained("seldnet", folder), folder / "audio"),
    }
