"""Open an audio file with libsndfile, and refuse the file if libsndfile would read only a part of it.

libsndfile reports no error when a header gives the wrong length. That happens when a copy was cut short, when a
recording was interrupted before its header was updated, and when a WAV file grew past 4 GiB.
"""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import soundfile

from seldkit.errors import UserError
from seldkit.io.conventions import FUMA_ORDER
from seldkit.io.recordings import SUFFIXES, is_amb

_ByteOrder = Literal["big", "little"]

_UNKNOWN_LENGTH = 2**63 - 1  # what libsndfile reports for a FLAC stream
SAMPLE_BYTES = {"PCM_U8": 1, "PCM_S8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_WAV_FORMATS = ("WAV", "WAVEX", "RF64")
# For these formats, libsndfile logs a wrong size as "NAME : DECLARED (should be ACTUAL)".
_LOGGED_SIZE_NAMES = {"CAF": "data", "W64": "riff", "AU": "Data Size"}

# What may follow the audio in a sound file. These limits were chosen by hand.
_MOST_STRAY_BYTES = 512
_MOST_PADDING_BYTES = 2**20  # some recorders fill the last cluster of their memory card with zeros
# For CAF, W64 and AU, the chunks after the audio are not parsed. So we allow a fixed number of bytes for metadata, plus
# a share of the audio's size for a preview of the waveform.
_MOST_METADATA_BYTES = 2**14
_MOST_METADATA_SHARE = 0.01


class _SizeErrors(NamedTuple):
    """The differences between a file and its header, in bytes."""

    missing: int = 0
    """Audio that the header promises and the file lacks."""
    unlisted: int = 0
    """Data at the end of the file that the header does not account for."""


def open_sound_file(path: Path) -> soundfile.SoundFile:
    """Open a file for reading. Raise a UserError unless its header gives the true length of its audio."""
    if not path.exists():
        raise UserError(f"{path}: cannot be read as audio: no such file")
    try:
        file = soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise UserError(f"{path}: cannot be read as audio by libsndfile ({cause}); {conversion_advice(path)}") from None
    fault = _length_fault(path, file)
    if fault:
        file.close()
        raise UserError(f"{path}: {fault}")
    return file


def conversion_advice(path: Path, input_options: str = "") -> str:
    """Return the advice to convert a file to WAV, with an ffmpeg command that keeps all channels in their order."""
    source = shlex.quote(str(path))
    target = shlex.quote(str(path.with_name(f"{path.stem}.converted.wav")))
    advice = f"convert it with: ffmpeg {input_options}-i {source} -vn -c:a pcm_f32le -rf64 auto {target}"
    if is_amb(path):  # only the suffix says that the audio is FuMa
        return f"{advice} (then pass --normalization fuma --order {FUMA_ORDER})"
    if path.suffix.lower() not in SUFFIXES:
        return f"{advice} (a camera's first audio stream may be stereo; for the second, add -map 0:a:1 after -vn)"
    return advice


def _length_fault(path: Path, file: soundfile.SoundFile) -> str | None:
    """Return why the length in the header cannot be trusted, or None if it can."""
    if file.frames == _UNKNOWN_LENGTH:
        return f"its header gives no length, as when it was written to a pipe; {conversion_advice(path)}"
    if file.subtype not in SAMPLE_BYTES:  # the size of compressed audio does not tell its length
        return None
    frame_bytes = file.channels * SAMPLE_BYTES[file.subtype]
    audio_bytes = file.frames * frame_bytes
    file_bytes = path.stat().st_size
    if file.format in (*_WAV_FORMATS, "AIFF"):
        with path.open("rb") as raw:
            errors = _size_errors_from_chunks(raw, file_bytes, audio_bytes)
    elif file.format in _LOGGED_SIZE_NAMES:
        errors = _size_errors_from_log(file, file_bytes, audio_bytes)
    else:
        return None

    seconds = file.frames / file.samplerate
    bytes_per_second = frame_bytes * file.samplerate
    if errors.missing >= frame_bytes:
        promised = seconds + errors.missing / bytes_per_second
        return f"cut short: its header promises {promised:.2f} s of audio, and it holds {seconds:.2f} s"
    if errors.unlisted > _MOST_STRAY_BYTES:
        held = seconds + errors.unlisted / bytes_per_second
        if file.format in _WAV_FORMATS:
            advice = conversion_advice(path, "-ignore_length 1 ")
        else:  # ffmpeg has that option only for WAV
            advice = "import it as raw data in an audio editor, and save it again"
        return (
            f"its header gives {seconds:.2f} s of audio, but it holds {held:.2f} s, "
            f"as when a recording was interrupted or grew past 4 GiB; {advice}"
        )
    return None


def means_unknown_size(declared: int) -> bool:
    """Return True if a declared size stands for "unknown".

    Programs that write to a pipe declare a size just below a multiple of 2 GiB.
    """
    return declared > 0 and -declared % 2**31 <= 2**13


def _size_errors_from_log(file: soundfile.SoundFile, file_bytes: int, audio_bytes: int) -> _SizeErrors:
    """Compare the size of a CAF, W64 or AU file with what libsndfile logged when it read the header."""
    log = file.extra_info
    wrong_size = re.search(rf"^ *{_LOGGED_SIZE_NAMES[file.format]} *: (\d+) \(should be (\d+)\)", log, re.MULTILINE)
    if wrong_size:
        declared, actual = int(wrong_size[1]), int(wrong_size[2])
        if declared > actual and not means_unknown_size(declared):
            return _SizeErrors(missing=declared - actual)
    # The log has a line "NAME : SIZE" for each chunk before the audio. In an AU file, it gives the audio's offset.
    before_audio = re.split(r"^data :", log, flags=re.MULTILINE)[0]
    header_sizes = re.findall(r"^(?:(?!riff|File).{4}|  Data Offset) : (\d+)", before_audio, re.MULTILINE)
    unlisted = file_bytes - audio_bytes - sum(map(int, header_sizes))
    if unlisted > _MOST_METADATA_BYTES + _MOST_METADATA_SHARE * audio_bytes:
        return _SizeErrors(unlisted=unlisted)
    return _SizeErrors()


def _size_errors_from_chunks(raw: BinaryIO, file_bytes: int, audio_bytes: int) -> _SizeErrors:
    """Compare the size of a WAV or AIFF file with its list of chunks. libsndfile would read `audio_bytes` of it."""
    signature = raw.read(4)
    byte_order: _ByteOrder = "big" if signature in (b"FORM", b"RIFX") else "little"
    long_size = None
    for name, start, declared in _chunks(raw, 12, file_bytes, byte_order):  # the file's own header has 12 bytes
        if name == b"ds64":  # RF64 keeps its 64-bit sizes here, and the second one is the size of the audio
            long_size = int.from_bytes(raw.read(16)[8:], byte_order)
        if name not in (b"data", b"SSND"):
            continue
        declared = long_size or declared
        if start + declared > file_bytes and not means_unknown_size(declared):
            return _SizeErrors(missing=start + declared - file_bytes)
        audio_end = start + max(declared, audio_bytes)
        # A chunk should be padded to an even size, but not every program does that. So both ends are tried.
        possible_ends = {audio_end, audio_end + audio_end % 2}
        return _SizeErrors(unlisted=min(_unlisted_bytes(raw, end, file_bytes, byte_order) for end in possible_ends))
    return _SizeErrors()


def _unlisted_bytes(raw: BinaryIO, audio_end: int, file_bytes: int, byte_order: _ByteOrder) -> int:
    """Count the bytes after the audio that are not a chunk, an ID3 tag or padding."""
    end = audio_end
    for _, start, declared in _chunks(raw, audio_end, file_bytes, byte_order):
        if start + declared <= file_bytes:
            end = start + declared + declared % 2
    raw.seek(min(end, file_bytes))
    rest = raw.read(_MOST_PADDING_BYTES + 1)
    is_padding = len(rest) <= _MOST_PADDING_BYTES and not rest.strip(b"\0")
    if is_padding or rest.startswith((b"ID3", b"TAG")):
        return 0
    return file_bytes - end


def _chunks(raw: BinaryIO, position: int, file_bytes: int, byte_order: _ByteOrder) -> Iterator[tuple[bytes, int, int]]:
    """Yield the name, the position of the content and the declared size of each chunk, from `position` on."""
    while position + 8 <= file_bytes:
        raw.seek(position)
        name = raw.read(4)
        declared = int.from_bytes(raw.read(4), byte_order)
        if not (name.isascii() and name.decode().isprintable()):
            return
        yield name, position + 8, declared
        position += 8 + declared + declared % 2
