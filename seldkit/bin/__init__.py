"""The `seldkit` command.

Each subcommand is a module in this package with a function `main(argv)`. A module is imported only when its
subcommand is called, so that `seldkit --help` stays fast.
"""

import io
import os
import sys
from importlib import import_module

from seldkit import __version__
from seldkit.errors import suggestion

COMMANDS = {
    "demo": "copy the demo recipe to a folder and run it",
    "init": "copy a recipe out of the package",
    "predict": "run a model on your own recordings",
    "stream": "run a model on live audio from a pipe",
    "export": "write a model as an ONNX file, which runs without Python",
    "plot": "draw a recording's events, or make a page that plays them",
    "array": "show what a microphone array can do",
    "download": "download and unpack a corpus (stage 0)",
    "simulate": "write a corpus of synthetic scenes (stage 2)",
    "prepare": "write the data directories of a corpus (stage 1)",
    "validate": "check a data directory",
    "import": "convert tables of events with times in seconds to frame labels",
    "stats": "print and draw statistics of a set's labels",
    "split": "split a data directory by room, once or into cross-validation folds",
    "subset": "select some recordings of a data directory",
    "combine": "merge several data directories into one",
    "dump": "compute features and their statistics (stage 3)",
    "train": "train a model (stage 4)",
    "decode": "run a model on a set's dumped features (stage 5)",
    "ensemble": "average the outputs of several experiments (stage 5)",
    "report": "score an experiment and draw its pictures (stage 6)",
    "score": "score output files as a year's official scorer does",
    "compare": "compare experiments and folders of outputs in one table",
    "analyze": "show precision, recall and confusions of an experiment's saved outputs",
    "sweep": "run a grid of config values, and rank them on the validation set",
    "across": "run several systems through several recipes, and compare them",
    "submit": "make and check a package for the DCASE challenge",
    "convert": "make a model from weights of the official baseline",
    "recipe": "for internal use by a recipe's run.sh and table.sh",
    "config": "print a config with its bases and overrides applied",
    "info": "describe a config or a trained model",
}


def main(argv: list[str] | None = None) -> None:
    """Run the subcommand that the first argument names. By default, the arguments are those of this process."""
    if argv is None:
        argv = sys.argv[1:]
    name = argv[0] if argv else "--help"
    if name in ("-h", "--help"):
        print("usage: seldkit COMMAND [--help] ...\n\nSound event localization and detection (SELD).\n")
        for command, summary in COMMANDS.items():
            print(f"  {command:10}{summary}")
    elif name == "--version":
        print(f"seldkit {__version__}")
    elif name in COMMANDS:
        _run(name, argv[1:])
    else:
        sys.exit(f"seldkit: unknown command {name}{suggestion(name, COMMANDS)}; see seldkit --help")


def _run(name: str, argv: list[str]) -> None:
    from seldkit.bin.parser import plain_errors

    # By default, torch's idle OpenMP threads busy-wait for a long time. That makes training several times slower
    # when another process needs one of the cores. The variable must be set before torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A cluster's locale may have no degree sign.
    with plain_errors(f"seldkit {name}"):
        import_module(f"seldkit.bin.{name}").main(argv)
