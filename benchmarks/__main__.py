"""Time seldkit and other implementations of the same work in one run, and print a Markdown table.

Run it from the clone, on a machine that has nothing else to do:

  python -m benchmarks [--peer DIR] [PART...]

DIR is a checkout of the official baseline, github.com/sharathadavanne/seld-dcase2023. Without it, seldkit is compared
with benchmarks/plain.py, and scoring is timed alone. All parts together take about 25 minutes on two cores, and 15 GB
of disk under TMPDIR.
"""

import argparse
import multiprocessing
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.common import Bench, Row

# The module and the function of each part. A module is imported only when one of its parts runs.
PARTS = {
    "hours": ("predict", "measure_hours"),
    "batching": ("predict", "measure_batching"),
    "features": ("features", "measure"),
    "training": ("training", "measure"),
    "steernet": ("training", "measure_steernet"),
    "waiting": ("steps", "measure_waiting"),
    "gpu": ("steps", "measure_gpu"),
    "library": ("library", "measure"),
    "predict": ("predict", "measure"),
    "separation": ("commands", "measure_separation"),
    "scoring": ("scoring", "measure"),
    "simulate": ("commands", "measure_simulation"),
    "growth": ("commands", "measure_growth"),
}


def main() -> None:
    """Run the parts one after the other, and stop at the first one that fails.

    Each part gets a process of its own. A part may replace modules with mocks, or change the settings of torch and of
    the memory allocator, and that must not reach the next part.
    """
    args = _parse_arguments()
    _print_row(Row("Work", "seldkit", "Against", "Ratio", "Goal"))
    print("|---" * len(Row._fields) + "|", flush=True)
    for part in args.parts or PARTS:
        process = multiprocessing.get_context("fork").Process(target=_run_part, args=(part, args))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"the part {part} failed")


def _run_part(part: str, args: argparse.Namespace) -> None:
    """Run a part in a temporary folder, and print its rows as they are measured."""
    module, function = PARTS[part]
    measure = getattr(import_module(f"benchmarks.{module}"), function)
    with tempfile.TemporaryDirectory() as scratch:
        options = args.peer, args.size, args.scene_peer, args.sounds or "", args.peer_intervals, args.earlier
        for row in measure(Bench(Path(scratch), *options)):
            _print_row(row)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    add("--peer", type=_absolute, metavar="DIR", help="a checkout of the official baseline")
    add("--peer-intervals", action="store_true", help="also time the official jackknife intervals, which take minutes")
    add(
        "--earlier", type=_absolute, metavar="DIR", help="a checkout of seldkit's commit 4511f03, for the part steernet"
    )
    add("--scene-peer", type=_absolute, metavar="SCRIPT", help="a simulator to run as SCRIPT DIR --train N --test 0")
    add("--sounds", type=_absolute, metavar="DIR", help="the sounds to simulate from (default: the built-in ones)")
    add("--size", type=float, default=1.0, help="multiply the amount of audio by this factor")
    args = parser.parse_args()
    for part in args.parts:
        if part not in PARTS:
            parser.error(f"there is no part {part}; choose from {', '.join(PARTS)}")
    return args


def _absolute(text: str) -> Path:
    return Path(text).absolute()


def _print_row(row: Row) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
