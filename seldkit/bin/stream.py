"""Run a trained model on live audio, and write the result for each 100 ms as soon as it is final.

  arecord -c 4 -r 48000 -f S16_LE | seldkit stream {shipped_model} -
  ffmpeg -v error -re -i meeting.flac -f wav - | seldkit stream exp/steernet_causal - --format dcase2023

The audio is a WAV stream, or raw samples with --raw, --rate and --channels.
"""

import signal
import sys
from argparse import Namespace
from pathlib import Path
from typing import BinaryIO

from seldkit.bin.channel_options import add_channel_options, seconds
from seldkit.bin.model_options import add_model_options, channel_options, decoding_overrides, load_predictor
from seldkit.bin.parser import Parser, positive
from seldkit.errors import UserError
from seldkit.io.pipes import RAW_FORMATS, Pipe, SampleFormat
from seldkit.io.recordings import stated_convention
from seldkit.predict.frames import STREAM_FORMATS, FrameWriter
from seldkit.predict.prediction import check_format
from seldkit.pretrained import MODELS


def main(argv: list[str]) -> None:
    """Run `seldkit stream`."""
    args, overrides = _parser().parse_with_overrides(argv)
    decoding = decoding_overrides(overrides)
    if "overlap" in decoding:
        raise UserError("--decode.overlap: has no effect on a stream, whose windows follow from --delay")
    raw_format = _raw_format(args)
    path = None if args.audio == "-" else Path(args.audio)
    # The pipe is opened first, so that the audio which arrives while the model loads is not lost.
    pipe = Pipe(_open(path), str(path or "standard input"), raw_format)
    predictor = load_predictor(args, decoding)
    if args.format != "json":
        check_format(args.format, predictor.has_distance)
    convention = stated_convention(path, predictor.array, **channel_options(args))
    stream = predictor.open_stream(pipe.name, pipe.format.rate, convention, args.delay, args.check, args.max_gap)
    print(f"{pipe.name}: {pipe.format.channels} channels at {pipe.format.rate} Hz; {stream}", file=sys.stderr)

    writer = FrameWriter(sys.stdout, args.format, predictor.classes)
    _stop_at_first_interrupt(pipe)
    try:
        for block in pipe:
            writer.write(stream.feed(block))
        writer.write(stream.finish())
    except UserError as error:
        if not raw_format:
            raise
        # Raw samples that are read as another type give audio that is wrong in many ways.
        raise UserError(f"check --raw and --channels, because with these values, {error}") from None
    if pipe.was_stopped:
        raise KeyboardInterrupt
    pipe.check_complete()


def _stop_at_first_interrupt(pipe: Pipe) -> None:
    """Let Ctrl-C end the input, so that the audio which has arrived still gets its results. A second one aborts."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipe.stop()

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # a shell makes its background jobs ignore Ctrl-C
        signal.signal(signal.SIGINT, stop)


def _raw_format(args: Namespace) -> SampleFormat | None:
    """Return the format that the options state for raw samples, or None for a WAV stream."""
    if args.raw and args.rate and args.channels:
        return SampleFormat(RAW_FORMATS[args.raw], args.rate, args.channels)
    if args.raw or args.rate or args.channels:
        raise UserError("raw samples need all of --raw, --rate and --channels, and a WAV stream needs none of them")
    return None


def _open(path: Path | None) -> BinaryIO:
    """Open a file or a named pipe, or standard input for None. It stays open until the program ends."""
    if path:
        return path.open("rb")
    if sys.stdin.isatty():
        raise UserError("standard input is a terminal; pipe audio into this command, as --help shows")
    # At exit, Python would abort if a thread was still reading from sys.stdin itself.
    return open(sys.stdin.fileno(), "rb", closefd=False)


def _parser() -> Parser:
    parser = Parser("stream", __doc__.format(shipped_model=MODELS[0]))
    add_model_options(parser)
    add = parser.add_argument
    add("audio", metavar="AUDIO", help="- for standard input, or a named pipe or file")
    add(
        "--format",
        choices=STREAM_FORMATS,
        default="json",
        metavar="FORMAT",
        help="json (the default) is a line for each frame, and dcase2020 to dcase2025 are the formats of those years",
    )
    add(
        "--delay",
        type=seconds,
        metavar="SECONDS",
        help="the longest time from a sound to its result, not counting the time to compute; a longer delay needs "
        "less computing (default: 0.5, or the shortest delay of a causal model)",
    )
    raw = parser.add_argument_group("raw samples", "Channels are interleaved, and le means little-endian.")
    raw.add_argument("--raw", choices=RAW_FORMATS, help="the type of a sample")
    raw.add_argument("--rate", type=positive, metavar="HZ", help="the sample rate")
    raw.add_argument("--channels", type=positive, metavar="N", help="the number of channels")
    add_channel_options(parser, "the model's; an foa model takes any microphone array")
    return parser
