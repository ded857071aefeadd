"""What all subcommands share: the argument parser, common options, and error messages of one line."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NoReturn

from seldkit.errors import UserError
from seldkit.protocols import YEARS, default_year

_DOTTED_OPTION = re.compile(r"--[\w-]+\.[\w.-]+(=.*)?", re.DOTALL)
"""Matches --train.epochs and --train.epochs=50."""
_INTERRUPTED_STATUS = 130
"""The exit status that shells use for Ctrl-C: 128 plus the number of SIGINT."""


class Parser(argparse.ArgumentParser):
    """An argument parser that refuses abbreviated options, and reports a mistake in one line."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            f"seldkit {command}",
            description=description,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        """Raise a UserError, where argparse would print the whole usage text and exit."""
        raise UserError(f"{message}; see --help")

    def parse_with_overrides(self, argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
        """Return the command's own arguments, and the dotted options such as `--train.epochs 50` for `load_config`.

        A dotted option may stand anywhere on the command line.
        """
        own, overrides = [], []
        words = iter(argv)
        for word in words:
            if not _DOTTED_OPTION.fullmatch(word):
                own.append(word)
                continue
            overrides.append(word)
            if "=" not in word:
                overrides.extend(islice(words, 1))  # The next word, if there is one, is the option's value.
        return self.parse_args(own), overrides

    def add_force(self) -> None:
        """Add the option --force."""
        self.add_argument("--force", action="store_true", help="redo the step even if it is up to date")

    def add_jobs(self) -> None:
        """Add the option --nj, the number of parallel jobs."""
        from seldkit.compute.parallel import cores

        self.add_argument(
            "--nj", type=positive, default=cores(), help="number of parallel jobs (default: one per CPU core)"
        )

    def add_launcher(self) -> None:
        """Add the option --cmd, which sends the work to a cluster."""
        self.add_argument("--cmd", metavar="LAUNCHER", help="submit the work through a launcher, such as run-slurm")

    def add_gpus(self, several: bool = False) -> None:
        """Add the option --ngpu. Unless the command can use `several` GPUs, it takes only 0 or 1."""
        self.add_argument(
            "--ngpu",
            type=non_negative,
            choices=None if several else (0, 1),
            help="number of GPUs to use (default: 1 if there is a GPU, otherwise 0)",
        )

    def add_protocol(self) -> None:
        """Add the option --protocol, with a default year."""
        self.add_argument(
            "--protocol",
            type=int,
            choices=YEARS,
            default=default_year(),
            metavar="YEAR",
            help="the DCASE year whose label format and metrics apply (default: %(default)s)",
        )

    def add_plugins(self) -> None:
        """Add the option --plugin."""
        self.add_argument(
            "--plugin",
            type=_allow_plugin,
            action="append",
            metavar="FILE",
            help="a plug-in that the config or model names, or a folder of plug-ins; may be repeated",
        )

    def add_config(self, required: bool = True) -> None:
        """Add the options --conf and --plugin, and explain the dotted options at the end of --help."""
        self.add_argument("--conf", type=Path, required=required, help="the system's YAML config file")
        self.add_plugins()
        self.epilog = (
            "A dotted option, such as --train.epochs 50, overrides the config.\n`seldkit config --help` lists them all."
        )


def decoding_overrides(overrides: list[str]) -> dict[str, str]:
    """Return the values of the --decode.* options, by their keys without "decode."."""
    from seldkit.config.loading import parse_overrides

    decoding = {}
    for key, setting in parse_overrides(overrides).items():
        if not key.startswith("decode."):
            raise UserError(f"--{key}: with a trained model, only --decode.* options are allowed")
        decoding[key.removeprefix("decode.")] = setting.text
    return decoding


def non_negative(text: str) -> int:
    """Convert an option's value to an integer that is 0 or more."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def positive(text: str) -> int:
    """Convert an option's value to an integer that is 1 or more."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")
    return int(text)


def _allow_plugin(path: str) -> str:
    """Allow a plug-in to be loaded. This happens during parsing, so that it comes before any config is read."""
    from seldkit.config.plugins import allow

    allow([path])
    return path


@contextmanager
def plain_errors(program: str) -> Iterator[None]:
    """Turn bad input, an error of the file system or Ctrl-C into a one-line message and a non-zero exit status."""
    try:
        yield
    except UserError as error:
        print(f"{program}: {error}", file=sys.stderr)
        sys.exit(error.status)
    except BrokenPipeError:
        # The program that read the output has ended, as in `seldkit ... | head`. Python flushes stdout on exit, which
        # would fail again, so stdout is sent to /dev/null.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        sys.exit(f"{program}: {cause}")
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED_STATUS)
