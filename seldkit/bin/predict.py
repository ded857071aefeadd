"""Run a trained model on your own recordings, and write a table of events for each recording.

  seldkit predict {shipped_model} meeting.wav --out results --plot --separate
  seldkit predict exp/steernet/model.pt garden.wav more/ --out results --plot

If a recording cannot be processed, the command names it, goes on with the others, and exits with status 1.
"""

import sys
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from seldkit.bin.channel_options import add_channel_options, seconds
from seldkit.bin.model_options import add_model_options, channel_options, decoding_overrides, load_predictor
from seldkit.bin.parser import Parser
from seldkit.common.markup import one_line
from seldkit.errors import UserError, short_list
from seldkit.io.recordings import find_recordings, output_names, stated_convention
from seldkit.predict.event_files import is_event_file
from seldkit.predict.prediction import FORMATS, Prediction, check_format, check_separable
from seldkit.predict.tagging import load_tagger
from seldkit.pretrained import MODELS

if TYPE_CHECKING:
    from seldkit.predict.predictor import Predictor

_PREDICT_OPTIONS = ("check", "max_gap", "min_seconds", "tags", "tagger")


def main(argv: list[str]) -> None:
    """Run `seldkit predict`."""
    args, overrides = _parser().parse_with_overrides(argv)
    decoding = decoding_overrides(overrides)
    if (args.tags or args.tagger) and args.format != "events":
        raise UserError(f"the format {args.format} has no column for tags; leave out --format to get tags")
    names = output_names(_find_recordings(args.audio))
    predictor = _load_predictor(args, decoding)
    # The folder is made only after the model is loaded. If --out had the name of a shipped model, the new folder would
    # otherwise be taken for that model.
    args.out.mkdir(parents=True, exist_ok=True)
    _check_conventions(predictor, list(names), args)

    failed = []
    options = channel_options(args) | {key: getattr(args, key) for key in _PREDICT_OPTIONS}
    with closing(predictor.predict_files(names, processes=True, **options)) as results:
        for number, (path, result) in enumerate(zip(names, results), 1):
            try:
                if isinstance(result, UserError):
                    raise result
                written = _save(result, args.out / names[path], args)
            except UserError as error:
                if len(names) == 1:
                    raise
                failed.append(path.name)
                print(f"seldkit predict: {error}", file=sys.stderr)
                continue
            counter = f"[{number}/{len(names)}] " if len(names) > 1 else ""
            print(one_line(f"{counter}{', '.join(written)}: {_count_by_class(result)}"), flush=True)
    if failed:
        raise UserError(f"{len(failed)} of {len(names)} recordings failed: {short_list(failed)}")


def _find_recordings(paths: list[Path]) -> list[Path]:
    """Return the named files, and the audio files in the named folders except for events that an earlier run wrote."""
    recordings = [file for file in find_recordings(paths) if file in paths or not is_event_file(file)]
    if not recordings:
        raise UserError(f"{short_list(paths)}: holds no recording, but only events that seldkit has separated")
    return recordings


def _load_predictor(args: Namespace, decoding: dict[str, str]) -> "Predictor":
    """Load the models and any tagger. An unsuitable option is then reported once, and not once for every file."""
    predictor = load_predictor(args, decoding)
    check_format(args.format, predictor.has_distance)
    if args.separate or args.tags or args.tagger:
        check_separable(predictor.array)
    if args.tags or args.tagger:
        load_tagger(args.tagger)
    return predictor


def _check_conventions(predictor: "Predictor", recordings: list[Path], args: Namespace) -> None:
    """Raise an error for a bad channel option or convention.yaml, which would otherwise be reported for every file."""
    options = channel_options(args)
    one_per_folder = {path.parent: path for path in recordings}
    for path in one_per_folder.values():
        stated_convention(path, predictor.array, **options)


def _save(prediction: Prediction, stem: Path, args: Namespace) -> list[str]:
    """Write everything that the options ask for, and return the paths of the table, the picture and the page."""
    table = f"{stem}{FORMATS[args.format]}"
    prediction.save(table, args.format, args.force, args.separate, root=args.out)
    plots = [f"{stem}.png", f"{stem}.html"] if args.plot else []
    for path in plots:
        prediction.plot(path, force=args.force)
    return [table, *plots]


def _count_by_class(prediction: Prediction) -> str:
    """Return a text such as "music (3), knock (1)"."""
    counts = Counter(event.name for event in prediction.detections)
    if not counts:
        return "no events"
    return short_list(f"{name} ({count})" for name, count in counts.most_common())


def _parser() -> Parser:
    parser = Parser("predict", __doc__.format(shipped_model=MODELS[0]))
    add_model_options(parser)
    add = parser.add_argument
    add("audio", type=Path, nargs="+", metavar="AUDIO", help="audio files, or folders to search for them")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    add(
        "--format",
        choices=FORMATS,
        default="events",
        metavar="FORMAT",
        help="events (the default) is a row for each event, audacity is a label track for Audacity, "
        "and dcase2020 to dcase2025 are the output formats of those years",
    )
    add("--plot", action="store_true", help="also write a picture, and a web page that plays the recording")
    add("--separate", action="store_true", help="also write each event alone, as a mono WAV file")
    add("--tags", action="store_true", help="add finer names from the tagger YAMNet, which is downloaded once (4 MB)")
    add(
        "--tagger",
        metavar="NAME",
        help="add finer names from this tagger: a .tflite file, or a Hugging Face audio classifier's name or folder",
    )
    add("--force", action="store_true", help="replace tables that differ, and files that seldkit did not make")
    add("--min-seconds", type=seconds, default=0.0, metavar="SECONDS", help="leave out events shorter than this")
    add_channel_options(parser, "the model's; an foa model takes any microphone array")
    return parser
