"""Read audio from a pipe, as arecord, sox and ffmpeg write it: a WAV stream, or raw samples.

libsndfile decodes the samples, but does not read the pipe. It would stop at the length in the WAV header, and a program
that writes to a pipe can only put a made-up length there.
"""

import io
import math
import struct
from collections.abc import Iterator
from itertools import count
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile

from seldkit.errors import UserError
from seldkit.events import FRAMES_PER_SECOND
from seldkit.io.audio import RATES
from seldkit.io.containers import SAMPLE_BYTES, means_unknown_size
from seldkit.io.live_audio import first_sample
from seldkit.microphones import MOST_CHANNELS

RAW_FORMATS = {"u8": "PCM_U8", "s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32", "f32le": "FLOAT"}
"""The formats of raw samples by their names in ffmpeg, each with its name in libsndfile."""

# The keys are the format tag of a WAV file (1 for integers, 3 for floats) and the bits of a sample.
_WAV_SUBTYPES = {
    **{(1, 8): "PCM_U8", (1, 16): "PCM_16", (1, 24): "PCM_24", (1, 32): "PCM_32"},
    **{(3, 32): "FLOAT", (3, 64): "DOUBLE"},
}
_EXTENSIBLE_TAG = 0xFFFE
_MOST_CHUNK_BYTES = 2**26  # of a chunk before the audio
# A larger size in a header may be made up, even if it does not look so. sox scales a made-up size when it resamples.
_MOST_TRUSTED_BYTES = 2**28
_WAITING_BLOCKS = 300  # these are 30 s, which is more than loading a model takes
_NO_AUDIO = "ended before any audio came; check the program that writes it"
_COMPRESSED = "holds compressed audio; convert it with: ffmpeg -i FILE -f wav -"


class SampleFormat(NamedTuple):
    """How the samples of a stream are stored. They are always interleaved and little-endian."""

    subtype: str
    """The type of a sample, by its name in libsndfile."""
    rate: int
    channels: int


class Pipe:
    """A stream of audio that is read once, from its start to its end. Iterating gives blocks of one label frame.

    Each block is float32 (samples, channels). A thread reads ahead, because a recorder loses audio if nobody empties
    its pipe while a model is loading or computing.
    """

    def __init__(self, file: BinaryIO, name: str, raw: SampleFormat | None = None) -> None:
        """Read the WAV header, unless `raw` states the format. `name` stands for the stream in messages."""
        self.name = name
        self._file = file
        self._declared_bytes = math.inf
        self._audio_is_last = False  # True if the header says that no chunk follows the audio
        self._bytes_read = 0
        self._unread = self._read_header_bytes(12)
        self._check_signature(is_raw=raw is not None)
        self.format = raw or self._read_wav_chunks()
        if self.format.rate not in RATES:
            raise UserError(f"{name}: its sample rate, {self.format.rate} Hz, is not from {RATES[0]} to {RATES[-1]}")
        if self.format.channels > MOST_CHANNELS:
            raise UserError(f"{name}: has {self.format.channels} channels, and at most {MOST_CHANNELS} are allowed")
        self.was_stopped = False
        self._blocks: SimpleQueue[bytes | Exception] = SimpleQueue()
        self._free_places = Semaphore(_WAITING_BLOCKS)
        Thread(target=self._read_ahead, daemon=True).start()

    def __iter__(self) -> Iterator[np.ndarray]:
        subtype, rate, channels = self.format
        settings = {"samplerate": rate, "channels": channels, "subtype": subtype, "endian": "LITTLE"}
        while data := self._blocks.get():
            if isinstance(data, Exception):
                raise data
            self._free_places.release()
            yield soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True, format="RAW", **settings)[0]

    def stop(self) -> None:
        """End the iteration after the blocks that have arrived so far. A signal handler may call this."""
        self.was_stopped = True
        self._blocks.put(b"")

    def check_complete(self) -> None:
        """After the iteration, raise a `UserError` if there was no audio, or clearly less than the header gives."""
        subtype, rate, channels = self.format
        bytes_per_second = rate * channels * SAMPLE_BYTES[subtype]
        seconds = self._bytes_read / bytes_per_second
        declared_seconds = self._declared_bytes / bytes_per_second
        if not self._bytes_read:
            raise UserError(f"{self.name}: {_NO_AUDIO}")
        if self._declared_bytes <= _MOST_TRUSTED_BYTES and seconds + 1 / FRAMES_PER_SECOND < declared_seconds:
            raise UserError(f"{self.name}: ended after {seconds:.1f} s, but its header gives {declared_seconds:.1f} s")

    def _check_signature(self, is_raw: bool) -> None:
        """Raise a `UserError` unless the first bytes suit the stated kind of stream."""
        is_wav = self._unread.startswith((b"RIFF", b"RF64")) and self._unread.endswith(b"WAVE")
        if self._unread.startswith((b"fLaC", b"OggS")):
            raise UserError(f"{self.name}: {_COMPRESSED}")
        if is_wav and is_raw:
            raise UserError(f"{self.name}: has a WAV header, so it is not raw; leave out --raw, --rate and --channels")
        if not is_wav and not is_raw:
            raise UserError(
                f"{self.name}: has no WAV header; describe raw samples as in --raw s16le --rate 48000 --channels 4, "
                "or convert another format with: ffmpeg -i FILE -f wav -"
            )

    def _read_ahead(self) -> None:
        """Put the bytes of each label frame into the queue. Empty bytes mark the end."""
        subtype, rate, channels = self.format
        try:
            for frame in count():
                samples = first_sample(frame + 1, rate) - first_sample(frame, rate)
                self._free_places.acquire()
                data = self._read_audio(samples * channels * SAMPLE_BYTES[subtype])
                self._bytes_read += len(data)
                self._blocks.put(data)
                if not data:
                    return
        except Exception as error:  # otherwise the iteration would wait for ever
            self._blocks.put(error)

    def _read_audio(self, size: int) -> bytes:
        """Return the next `size` bytes of samples, or fewer at the end of the audio."""
        declared_size = int(min(size, self._declared_bytes - self._bytes_read))
        data = self._unread + self._file.read(declared_size - len(self._unread))
        self._unread = b""
        if len(data) == declared_size < size and self._audio_is_last:
            # The audio may go on after its declared end, because sox lets a size of over 4 GiB wrap around.
            self._audio_is_last = False
            more = self._file.read(size - len(data))
            if more.startswith(b"RIFF"):
                raise UserError(f"{self.name}: holds a second WAV file; join the files with sox, or send raw samples")
            if not more.startswith((b"ID3", b"TAG")):  # some programs append such tags without saying so
                self._declared_bytes = math.inf
                return data + more
        return data

    def _read_header_bytes(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(data) < size:
            raise UserError(f"{self.name}: {_NO_AUDIO}")
        return data

    def _read_wav_chunks(self) -> SampleFormat:
        """Read up to the first sample of a WAV stream, and return the format of the samples."""
        # The size of the whole file counts from the word WAVE, and each chunk uses up a part of it.
        bytes_after = int.from_bytes(self._unread[4:8], "little") - 4
        self._unread = b""
        chunks = {}
        while True:
            name, size = struct.unpack("<4sI", self._read_header_bytes(8))
            bytes_after -= 8 + size
            if name == b"data":
                break
            if size > _MOST_CHUNK_BYTES:
                raise UserError(f"{self.name}: its WAV header is damaged")
            content = self._read_header_bytes(size + size % 2)  # a chunk is padded to an even size
            if name in (b"fmt ", b"ds64"):
                chunks[name] = content
        if b"ds64" in chunks:  # RF64 keeps its 64-bit sizes here, and the second one is the size of the audio
            size = int.from_bytes(chunks[b"ds64"][8:16], "little")
        if size and not means_unknown_size(size):
            self._declared_bytes = size
            self._audio_is_last = bytes_after % 2**32 < 8  # a chunk needs 8 bytes, so these can only be padding
        return self._parse_format(chunks.get(b"fmt ", b""))

    def _parse_format(self, chunk: bytes) -> SampleFormat:
        """Return the format that the content of the chunk "fmt " describes."""
        tag, channels, rate, _, bytes_per_instant, bits = struct.unpack("<HHIIHH", chunk[:16].ljust(16, b"\0"))
        if not channels:
            raise UserError(f"{self.name}: its WAV header is damaged")
        if tag == _EXTENSIBLE_TAG:
            tag = int.from_bytes(chunk[24:26], "little")
        if (tag, bits) not in _WAV_SUBTYPES:
            raise UserError(f"{self.name}: {_COMPRESSED}")
        if bytes_per_instant != channels * bits // 8:
            raise UserError(
                f"{self.name}: its {bits}-bit samples are padded, and the header does not say on which side; "
                "with arecord, use -f S24_3LE or -f S32_LE"
            )
        return SampleFormat(_WAV_SUBTYPES[tag, bits], rate, channels)
