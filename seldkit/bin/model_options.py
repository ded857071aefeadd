"""The command-line options that `predict` and `stream` share: which models to run, and how to decode their outputs."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from seldkit.bin.channel_options import seconds
from seldkit.bin.parser import Parser
from seldkit.compute.startup import import_torch
from seldkit.config.loading import parse_overrides
from seldkit.errors import UserError
from seldkit.pretrained import MODELS
from seldkit.report.recording.detections import MAX_GAP

if TYPE_CHECKING:
    from seldkit.predict.predictor import Predictor


def add_model_options(parser: Parser) -> None:
    """Add the argument MODEL, and the options that `load_predictor` and the decoding of events need."""
    add = parser.add_argument
    add(
        "model",
        type=Path,
        metavar="MODEL",
        help=f"a shipped model ({', '.join(MODELS)}), a model file, or the folder of an experiment",
    )
    add = parser.add_argument_group("decoding").add_argument
    add(
        "--with",
        dest="others",
        type=Path,
        action="append",
        default=[],
        metavar="MODEL",
        help="average the outputs with those of this model, as an ensemble; can be repeated",
    )
    add("--thresholds", type=Path, metavar="FILE", help="a threshold for each class, as decode.tune writes them")
    add(
        "--max-gap",
        type=seconds,
        default=MAX_GAP,
        metavar="SECONDS",
        help=f"the longest pause within one event (default: {MAX_GAP})",
    )
    add(
        "--no-check", dest="check", action="store_false", help="go on even if the channels seem to be in another format"
    )
    parser.add_plugins()
    parser.add_gpus()
    parser.epilog = (
        "You can also give any --decode.* option, such as --decode.threshold 0.4, "
        "or --decode.swaps 8 for test-time augmentation (TTA)."
    )


def decoding_overrides(overrides: list[str]) -> dict[str, str]:
    """Return the values of the --decode.* options, by their keys without "decode."."""
    decoding = {}
    for key, setting in parse_overrides(overrides).items():
        if not key.startswith("decode."):
            raise UserError(f"--{key}: with a trained model, only --decode.* options are allowed")
        decoding[key.removeprefix("decode.")] = setting.text
    return decoding


def channel_options(args: Namespace) -> dict[str, str | None]:
    """Return the values of the options from `add_channel_options`, by their names."""
    return {key: getattr(args, key) for key in ("array", "order", "normalization", "tracks")}


def load_predictor(args: Namespace, decoding: dict[str, str]) -> "Predictor":
    """Load the models that the options name. This imports torch."""
    import_torch()
    from seldkit.compute.device import choose_device
    from seldkit.predict.loading import load_models

    return load_models([args.model, *args.others], decoding, args.thresholds, choose_device(args.ngpu))
