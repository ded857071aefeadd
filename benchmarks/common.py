"""What the speed benchmarks share: their settings, the rows of the table, timed processes, and audio to run on."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

RATE = 24000
CLASSES = [f"class{number}" for number in range(13)]
ROOT = Path(__file__).resolve().parents[1]

OFFICIAL_SETUP = """
import os, sys, time, timeit, unittest.mock, numpy
numpy.float, numpy.int = float, int
sys.modules["IPython"] = unittest.mock.MagicMock(get_ipython=lambda: None, version_info=(9, 0))
import parameters
settings = parameters.get_params("3") | {"quick_test": False}
"""
"""The start of every script that runs in the official baseline's checkout.

That code uses names that NumPy has removed, and imports IPython without needing it. Task 3 is FOA with multi-ACCDOA.
"""

# The peak memory of a child process starts from that of its parent. So this small process starts the real one,
# and then prints its peak in kilobytes as the last line.
_MEASURE_MEMORY = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_maxrss)
sys.exit(bool(status))
"""


@dataclass(frozen=True)
class Bench:
    """The settings of one part of the benchmark. `python -m benchmarks --help` describes the options behind them."""

    scratch: Path
    """An empty folder, which is deleted after the part."""
    peer: Path | None
    """A checkout of the official baseline."""
    size: float
    scene_peer: Path | None
    sounds: str
    peer_intervals: bool
    earlier: Path | None = None
    """A checkout of seldkit's commit 4511f03."""

    def scaled(self, count: int) -> int:
        """Multiply a number of files or minutes by the option --size. The result is at least 2."""
        return max(round(count * self.size), 2)

    @property
    def rival(self) -> str:
        """The name of the implementation that seldkit is compared with."""
        return "official" if self.peer else "plain"


class Row(NamedTuple):
    """One row of the printed table."""

    work: str
    ours: str
    against: str = ""
    ratio: str = ""
    goal: str = ""


class TimedProcess(NamedTuple):
    """The wall-clock time, memory and standard output of a process that has ended."""

    seconds: float
    megabytes: float
    """The peak memory of the largest among the process and its children."""
    stdout: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"

    def last_number(self) -> float:
        """Return the number that the process printed last."""
        return float(self.stdout.split()[-1])


def speedup_row(work: str, our_seconds: float, rival: str, rival_seconds: float, goal: float) -> Row:
    """Return a row that compares two times. `goal` is the speed-up that seldkit should reach."""
    speedup = rival_seconds / our_seconds
    return Row(work, duration(our_seconds), f"{duration(rival_seconds)}, {rival}", f"{speedup:,.1f}x", f"{goal:,g}x")


def duration(seconds: float) -> str:
    """Format a time in seconds, or in milliseconds if it is under one second."""
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def run_python(*arguments: object, cwd: Path | None = None) -> TimedProcess:
    """Run Python in a new process and time it, including its start-up. If it fails, exit with its error output."""
    os.sync()  # Otherwise this process could have to wait for the disk writes of the one before.
    command = [sys.executable, "-S", "-c", _MEASURE_MEMORY, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=cwd or ROOT, stdout=subprocess.PIPE, stderr=errors, text=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            errors.seek(0)
            sys.exit(errors.read())
    stdout, _, kilobytes = done.stdout.rstrip().rpartition("\n")
    return TimedProcess(seconds, int(kilobytes) / 1024, stdout)


def run_seldkit(*arguments: object) -> TimedProcess:
    """Run a seldkit command in a new process and time it."""
    return run_python("-m", "seldkit", *arguments)


def noise() -> np.ndarray:
    """Return one minute of FOA noise, with shape (samples, 4), whose level changes every second."""
    rng = np.random.default_rng(0)
    channel_gains = [1, 0.577, 0.577, 0.577]  # In a diffuse field, Y, Z and X each have a third of the power of W.
    levels = rng.uniform(0.05, 1, 60).repeat(RATE)[:, None] * channel_gains
    return (rng.standard_normal((60 * RATE, 4)) * levels / 20).astype(np.float32)


def write_recordings(folder: Path, count: int, seconds: int = 60, sound: np.ndarray | None = None) -> list[Path]:
    """Write 16-bit WAV files and return their paths. Together, they repeat `sound` (samples, 4), or else `noise`."""
    folder.mkdir(parents=True)
    paths = [folder / f"mix{index}.wav" for index in range(count)]
    sound = noise() if sound is None else sound
    sound_seconds = cycle((sound * 2**15).astype(np.int16).reshape(-1, RATE, 4))
    file_format = "WAV" if seconds * RATE * 4 * 2 < 2**31 else "RF64"  # RF64 is WAV without a limit on the size
    for path in paths:
        with soundfile.SoundFile(path, "w", RATE, 4, "PCM_16", format=file_format) as file:
            for second in islice(sound_seconds, seconds):
                file.write(second)
    return paths


def read_into_cache(files: Iterable[Path]) -> None:
    """Read files, so that a timed process finds them in the page cache. The system may have dropped idle ones."""
    for path in files:
        with path.open("rb") as file:
            while file.read(2**24):
                pass


def write_data_dir(folder: Path, audio: list[Path], array: str = "foa", labels: Path | None = None) -> Path:
    """Write a data directory and return its path. If `labels` is given, every recording uses that one file."""
    folder.mkdir(parents=True)
    (folder / "wav.scp").write_text("".join(f"{path.stem} {path}\n" for path in audio))
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in CLASSES))
    (folder / "convention.yaml").write_text(f"array: {array}\n")
    if labels:
        (folder / "labels.scp").write_text("".join(f"{path.stem} {labels}\n" for path in audio))
    return folder


def untrained_model(system: str):
    """Return the model of a shipped config, with random weights and in evaluation mode."""
    # These imports are late, so that a timed process that needs no torch does not pay for importing it.
    import torch

    from seldkit.config import load_config
    from seldkit.config.loading import SHIPPED_SYSTEMS
    from seldkit.models.model import Model

    torch.manual_seed(0)
    model = Model.create(load_config(SHIPPED_SYSTEMS / f"{system}.yaml"), CLASSES)
    model.network.eval()
    return model
