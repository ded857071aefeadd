"""Measure streaming: its accuracy against `predict`, its share of a core in real time, and its memory over a day.

  python -m benchmarks.stream accuracy MODEL DATA_DIR [--delay SECONDS]
  python -m benchmarks.stream cpu MODEL DATA_DIR [--seconds 60]
  python -m benchmarks.stream memory MODEL DATA_DIR [--hours 24]

DATA_DIR is a labelled data directory of 16-bit audio. The last two parts play its recordings, again and again, to the
command `seldkit stream`, and read that process's figures from Linux's /proc.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

import seldkit
from seldkit.compute.device import choose_device
from seldkit.corpus.datadir import DataDir
from seldkit.events import FRAMES_PER_SECOND
from seldkit.predict.frames import as_events
from seldkit.scoring import score

PROTOCOL = 2023
_WARM_UP_FRAMES = 150  # these include the check of the format


def measure_accuracy(args: argparse.Namespace, data: DataDir) -> None:
    """Print the metrics of `predict` and of a stream on the same recordings. Each recording is a new stream."""
    predictor = seldkit.load(args.model, device=choose_device(0))
    references = data.references(PROTOCOL)
    offline, live = {}, {}
    for name in references:
        audio, rate = soundfile.read(str(data.audio[name]), dtype="float32")
        offline[name] = predictor.predict(audio, rate, check=False).frames
        stream = predictor.stream(rate, delay=args.delay, check=False)
        live[name] = as_events(stream.feed(audio) + stream.finish(), predictor.classes)

    # The model may know more classes than the data, or order them differently.
    for title, outputs in ("predict", offline), (f"stream, delay {stream.delay:g} s", live):
        renamed = {name: _in_classes(rows, predictor.classes, data.classes) for name, rows in outputs.items()}
        metrics = score(references, renamed, PROTOCOL, len(data.classes)).overall
        print(f"{title}: " + ", ".join(f"{key} {value:.3f}" for key, value in metrics.items()))


def measure_cpu(args: argparse.Namespace, data: DataDir) -> None:
    """Print the share of one core that the command uses while the audio arrives in real time."""
    blocks = _endless_blocks(data)
    with _command(args, data, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"".join(itertools.islice(blocks, _WARM_UP_FRAMES)))
        process.stdin.flush()
        for _ in range(_WARM_UP_FRAMES - FRAMES_PER_SECOND):
            process.stdout.readline()
        time.sleep(1)
        os.set_blocking(process.stdout.fileno(), False)

        cpu_before = _cpu_seconds(process)
        start = time.monotonic()
        for frame in range(1, args.seconds * FRAMES_PER_SECOND + 1):
            process.stdin.write(next(blocks))
            process.stdin.flush()
            time.sleep(max(start + frame / FRAMES_PER_SECOND - time.monotonic(), 0))
            process.stdout.read()
        print(f"{100 * (_cpu_seconds(process) - cpu_before) / args.seconds:.1f} % of one core")


def measure_memory(args: argparse.Namespace, data: DataDir) -> None:
    """Print the memory of the command after each hour of audio, which it gets as fast as it can take it."""
    blocks = _endless_blocks(data)
    with _command(args, data, stdout=subprocess.DEVNULL) as process:
        for hour in range(1, args.hours + 1):
            process.stdin.writelines(itertools.islice(blocks, 3600 * FRAMES_PER_SECOND))
            resident_pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            print(f"after {hour} h: {resident_pages * os.sysconf('SC_PAGE_SIZE') / 2**20:.1f} MB", flush=True)


def _in_classes(rows: seldkit.Events, names: list[str], wanted: list[str]) -> seldkit.Events:
    """Return the rows whose class is in `wanted`, with labels that count in that list."""
    rows = rows[np.array([name in wanted for name in names])[rows.label]]
    return replace(rows, label=np.array([wanted.index(names[label]) for label in rows.label], int))


@contextmanager
def _command(args: argparse.Namespace, data: DataDir, stdout: int) -> Iterator[subprocess.Popen]:
    info = soundfile.info(str(next(iter(data.audio.values()))))
    options = ["--raw=s16le", f"--rate={info.samplerate}", f"--channels={info.channels}", "--ngpu=0"]
    if args.delay:
        options.append(f"--delay={args.delay}")
    command = [sys.executable, "-m", "seldkit", "stream", args.model, "-", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout) as process:
        try:
            yield process
        finally:
            process.kill()


def _endless_blocks(data: DataDir) -> Iterator[bytes]:
    """Yield 16-bit samples in blocks of one label frame."""
    for path in itertools.cycle(map(str, data.audio.values())):
        size = soundfile.info(path).samplerate // FRAMES_PER_SECOND
        for block in soundfile.blocks(path, size, dtype="int16", fill_value=0):
            yield block.tobytes()


def _cpu_seconds(process: subprocess.Popen) -> float:
    """Return the user and system time of all threads of a running process."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    """Run one part."""
    parts = {"accuracy": measure_accuracy, "cpu": measure_cpu, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--delay", type=float, help="the delay in seconds (default: the model's)")
    parser.add_argument("--seconds", type=int, default=60, help="the length of the part cpu")
    parser.add_argument("--hours", type=int, default=24, help="the length of the part memory")
    args = parser.parse_args()
    parts[args.part](args, DataDir.read(args.data))


if __name__ == "__main__":
    main()
