"""Write a model as one ONNX file, which takes audio and gives the activity and the direction of each source.

  seldkit export {shipped_model} {shipped_model}.onnx
  seldkit export exp/steernet robot.onnx --array respeaker4 --decode.threshold 0.4

The file runs with ONNX Runtime alone, in C++, Java, Python and other languages. It is checked against torch before it
is kept. An earlier export of the same name is replaced, and any other file is left alone. See docs/export.md.
"""

import sys
from pathlib import Path

from seldkit.bin.model_options import decoding_overrides
from seldkit.bin.parser import Parser
from seldkit.errors import UserError
from seldkit.io.array_files import ARRAY_HELP
from seldkit.pretrained import MODELS

_NOT_IN_GRAPH = ("swaps", "overlap", "averaging")  # a file runs the network only once for each call
_NOT_IN_STREAM = ("window_seconds", "last_window")


def main(argv: list[str]) -> None:
    """Run `seldkit export`."""
    args, overrides = _parser().parse_with_overrides(argv)
    decoding = decoding_overrides(overrides)
    for key in (*_NOT_IN_GRAPH, *(_NOT_IN_STREAM if args.stream else ())):
        if key in decoding:
            raise UserError(f"--decode.{key}: has no effect on an exported file; leave it out")

    from seldkit.compute.device import CPU
    from seldkit.predict.loading import load_models

    predictor = load_models([args.model], decoding, args.thresholds, CPU)
    if predictor.options.swaps > 1 and not predictor.models[0].network.equivariant:
        print(f"{args.model}: uses test-time augmentation (decode.swaps), which the file leaves out", file=sys.stderr)
    if sys.stderr.isatty():
        print(f"{args.model}: exporting, which can take a minute", file=sys.stderr)
    error = predictor.export(args.file, array=args.array, stream=args.stream)
    print(
        f"{args.file}: {args.file.stat().st_size / 1e6:.1f} MB; differs from torch by at most {error:.0e} in the check"
    )


def _parser() -> Parser:
    parser = Parser("export", __doc__.format(shipped_model=MODELS[0]))
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a shipped model, a model file, or the folder of an experiment")
    add("file", type=Path, metavar="FILE.onnx", help="the file to write")
    add("--array", help=f"the audio that the file takes: {ARRAY_HELP} (default: the model's)")
    add(
        "--stream", action="store_true", help="for a causal model: take 100 ms at a time, and pass the state in and out"
    )
    add("--thresholds", type=Path, metavar="FILE", help="a threshold for each class, as decode.tune writes them")
    parser.add_plugins()
    parser.epilog = (
        "You can also give --decode.* options, such as --decode.threshold 0.4 or --decode.window_seconds 10."
    )
    return parser
