"""Audio from a pipe equals what libsndfile reads from a file, whatever length the header declares."""

import io
import struct

import numpy as np
import pytest
import soundfile

from seldkit.errors import UserError
from seldkit.io.pipes import RAW_FORMATS, Pipe, SampleFormat

AUDIO = np.random.default_rng(0).uniform(-0.9, 0.9, (3000, 4))
RATE = 11025


def encoded(format="WAV", subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, AUDIO, RATE, subtype, format=format)
    return file.getvalue()


def decoded(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


def piped(content, raw=None):
    pipe = Pipe(io.BytesIO(content), "pipe", raw)
    assert pipe.format[1:] == (RATE, 4)
    blocks = list(pipe)
    pipe.check_complete()
    return np.concatenate(blocks)


def patched(content, offset, format, value):
    return content[:offset] + struct.pack(format, value) + content[offset + struct.calcsize(format) :]


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_a_finished_file_ends_before_its_later_chunks(format, subtype):
    content = encoded(format, subtype)
    with_chunk = content + b"LIST\x40\0\0\0" + 64 * b"x"
    if format != "RF64":
        with_chunk = patched(with_chunk, 4, "<I", len(with_chunk) - 8)
    for stream in (content, with_chunk, content + b"TAG" + 125 * b"x"):
        np.testing.assert_array_equal(piped(stream), decoded(content))


@pytest.mark.parametrize("size", [1004, 1102 * 12, 2**32 - 2**20])
def test_audio_goes_on_after_a_size_that_has_wrapped_around(size):
    content = encoded(subtype="PCM_24")
    stream = patched(patched(content, 40, "<I", size), 4, "<I", size + 36)
    np.testing.assert_array_equal(piped(stream), decoded(content))


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF], ids=["zero", "sox", "arecord", "ffmpeg"])
def test_a_stream_of_unknown_length_is_read_up_to_its_last_whole_sample(size):
    content = encoded()
    stream = patched(content, 40, "<I", size) + b"abc"
    with_odd_chunk = stream[:36] + b"note\x03\0\0\0abc\0" + stream[36:]
    np.testing.assert_array_equal(piped(with_odd_chunk), decoded(content))


@pytest.mark.parametrize("subtype", RAW_FORMATS.values())
def test_raw_samples(subtype):
    found = piped(encoded("RAW", subtype), SampleFormat(subtype, RATE, 4))
    np.testing.assert_array_equal(found, decoded(encoded("WAV", subtype)))


@pytest.mark.parametrize(
    "content, raw, message",
    [
        (b"", None, "ended before any audio came"),
        (encoded()[:30], None, "ended before any audio came"),
        (encoded()[:44], None, "ended before any audio came"),
        (encoded()[:9000], None, "ended after 0.1 s, but its header gives 0.3 s"),
        (2 * encoded(), None, "second WAV file"),
        (encoded("AIFF"), None, "has no WAV header"),
        (encoded("FLAC"), SampleFormat("PCM_16", RATE, 4), "compressed audio"),
        (encoded("RAW"), SampleFormat("PCM_16", RATE, 10**8), "has 100000000 channels"),
        (encoded(), SampleFormat("PCM_16", RATE, 4), "is not raw"),
        (encoded("WAV", "ULAW"), None, "compressed audio"),
        (patched(encoded(), 16, "<I", 2**30), None, "header is damaged"),
        (patched(encoded(), 22, "<H", 0), None, "header is damaged"),
        (patched(encoded(), 24, "<I", 5), None, "sample rate, 5 Hz"),
        (patched(encoded("WAV", "PCM_32"), 34, "<H", 24), None, "S24_3LE"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(content, raw, message):
    with pytest.raises(UserError, match=f"^pipe: .*{message}"):
        piped(content, raw)
