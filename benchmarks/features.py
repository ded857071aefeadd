"""Time feature extraction.

GCC-PHAT and SALSA-Lite are timed from the WAV files to the disk, with each implementation in its own process. So are
the baseline's features, but in the part "hours" of predict.py, with which they share a long run of the official code.
DCMA's features are timed in memory, on one thread, against librosa.
"""

import shutil
import timeit
from collections.abc import Iterator
from pathlib import Path

import librosa
import torch
from threadpoolctl import threadpool_limits

from benchmarks import plain
from benchmarks.common import (
    OFFICIAL_SETUP,
    RATE,
    Bench,
    Row,
    TimedProcess,
    noise,
    read_into_cache,
    run_python,
    run_seldkit,
    speedup_row,
    write_data_dir,
    write_recordings,
)
from seldkit.config import load_config
from seldkit.config.loading import SHIPPED_SYSTEMS
from seldkit.features import build_extractor

OFFICIAL_EXTRACT = """
import cls_feature_class
settings |= {"dataset_dir": sys.argv[1], "feat_label_dir": sys.argv[2]}
settings |= {"dataset": sys.argv[3], "use_salsalite": sys.argv[4] == "salsa_lite"}
extractor = cls_feature_class.FeatureClass(settings)
extractor.extract_all_feature()
"""
"""Runs the official extractor. The arguments are the corpus, the output folder, the array and the features' name."""


def measure(bench: Bench) -> Iterator[Row]:
    """Yield a row for each kind of features."""
    yield _measure_dcma()  # This comes first, because it also fills the caches of librosa and seldkit.
    yield _measure_dump(bench, "GCC-PHAT", "seldnet_gcc", minutes=60, goal=5)
    yield _measure_dump(bench, "SALSA-Lite", "seldnet_salsa_lite", minutes=60, goal=5)


def time_dump(system: str, audio: list[Path], folder: Path) -> TimedProcess:
    """Time `seldkit dump` with a shipped config. It writes `folder`/data and `folder`/dump."""
    conf = SHIPPED_SYSTEMS / f"{system}.yaml"
    options = load_config(conf).features
    build_extractor(options)  # This caches the filter bank before the timing starts.
    read_into_cache(audio)
    return run_seldkit("dump", "--conf", conf, write_data_dir(folder / "data", audio, options.array), folder / "dump")


def _measure_dump(bench: Bench, title: str, system: str, minutes: int, goal: float) -> Row:
    """Time `seldkit dump` and the other implementation on the features of one shipped config."""
    options = load_config(SHIPPED_SYSTEMS / f"{system}.yaml").features
    folder = bench.scratch / system
    audio = write_recordings(folder / f"{options.array}_dev/dev-train", bench.scaled(minutes))

    ours = time_dump(system, audio, folder)
    shutil.rmtree(folder / "dump")
    if bench.peer:
        script = OFFICIAL_SETUP + OFFICIAL_EXTRACT
        rival = run_python("-c", script, folder, folder / "theirs", options.array, options.name, cwd=bench.peer)
    else:
        rival = run_python("-m", "benchmarks.plain", options.name, audio[0].parent, folder / "theirs")
    shutil.rmtree(folder)
    return speedup_row(f"{title} of {len(audio)} minutes", ours.seconds, bench.rival, rival.seconds, goal)


def _measure_dcma() -> Row:
    """Time DCMA's features of one minute of audio, as the best of five runs."""
    extractor = build_extractor(load_config(SHIPPED_SYSTEMS / "dcma.yaml").features)
    audio = noise()
    mel_filters = librosa.filters.mel(sr=RATE, n_fft=1024, n_mels=256, fmin=20)
    with threadpool_limits(1):
        our_seconds = min(timeit.repeat(lambda: extractor(torch.from_numpy(audio)[None]), number=1, repeat=5))
        rival_seconds = min(timeit.repeat(lambda: plain.dcma_features(audio, mel_filters), number=1, repeat=5))
    return speedup_row("DCMA's features of a minute, on one thread", our_seconds, "librosa", rival_seconds, goal=5)
