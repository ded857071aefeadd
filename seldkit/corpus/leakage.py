"""Leakage: finding the recordings of a set that a model was trained on, under any name and in any dataset.

A model stores two hashes for each of its recordings. The first covers all the samples. The second covers the label
file, and finds the same scene as recorded by another microphone array.

An older model, from seldkit 0.1.0, stores weaker hashes. They cover only a file's name, its size and some bytes from
its middle.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from seldkit.common.progress import progress
from seldkit.compute.parallel import map_over_reads
from seldkit.corpus.datadir import DataDir
from seldkit.errors import UserError
from seldkit.io.conventions import ORDERS
from seldkit.microphones import kind_of
from seldkit.records import Record, digest_of, digests_of, middle_sample, same_content, sampled_part

_BLOCK_FRAMES = 2**18
_MIDDLE_BYTES = 2**14
_LARGEST_HEADER = 64  # bytes; a label file of this size may hold no event at all
_MOST_BYTE_VALUES_IN_SILENCE = 16  # one constant 32-bit value in each of four channels


@dataclass(frozen=True)
class RecordingHashes:
    """The hashes of one recording. A hash is None if it would not be unique, as for silence."""

    samples: int | None
    array: str
    label_file: int | None
    audio_file: int | None
    """Only older models store this hash."""
    is_silent_in_the_middle: bool

    @property
    def stored(self) -> list[int]:
        """The hashes that a model stores."""
        values = [] if self.samples is None else [self.samples]
        if self.label_file is not None:
            values.append(_hash_with_array(self.label_file, self.array))
        return values

    def is_among(self, known: frozenset[int], same_array: bool) -> bool:
        """Return whether the hashes in `known` include this recording. See `shared_recordings`."""
        if self.samples in known:
            return True
        # Equal labels count only for another array. With the same array, the same recording would also have equal
        # samples, and that was tested above.
        if self.label_file is not None:
            other_arrays = [array for array in ORDERS if array != self.array]
            if any(_hash_with_array(self.label_file, array) in known for array in other_arrays):
                return True
        # The remaining cases are for older models, whose label hashes do not name the array.
        has_same_labels = self.label_file in known
        if self.audio_file in known and (has_same_labels or not self.is_silent_in_the_middle):
            return True
        return has_same_labels and not same_array


def hashes_of(data: DataDir) -> dict[str, RecordingHashes]:
    """Return the hashes of every recording of a set, by the recording's name."""
    hashes = {}
    recordings = progress(data.audio.items(), desc=f"hashing {data.name}", unit="file", delay=1)
    for (name, audio), samples in zip(recordings, map_over_reads(sound_hash, list(data.audio.values()))):
        hashes[name] = RecordingHashes(
            samples=samples,
            array=kind_of(data.convention.array),
            label_file=_file_hash(data.labels[name]) if data.labels else None,
            audio_file=_file_hash(audio),
            is_silent_in_the_middle=_is_silence(_read_middle(audio)),
        )
    return hashes


def all_hashes(sets: Iterable[Mapping[str, RecordingHashes]]) -> frozenset[int]:
    """Return the hashes that a model stores for these sets. Each set is a result of `hashes_of`."""
    return frozenset(value for hashes in sets for recording in hashes.values() for value in recording.stored)


def shared_recordings(
    hashes: Mapping[str, RecordingHashes], known: frozenset[int], same_array: bool = False
) -> list[str]:
    """Return the names of the recordings whose hashes are in `known`.

    Set `same_array` if it is certain that `known` comes from the same microphone array as these recordings. This
    matters only for older models.
    """
    return [name for name, recording in hashes.items() if recording.is_among(known, same_array)]


def copies_of_inputs(record: Record, kinds: Sequence[str], data: DataDir) -> list[str]:
    """Return the names of the set's recordings that are copies of the audio files that a record lists.

    The hashes in a model of seldkit 0.1.0 do not match a renamed file, but the digests in its training record do.
    """
    digests = dict(zip(data.audio, digests_of(data.audio.values())))
    samples = {sampled_part(digest) for digest in digests.values()}
    known = set()
    for kind in kinds:
        files = record.inputs.get(kind, {})
        for place, recorded in zip(record.locate(files), files.values()):
            if recorded in samples and same_content(recorded, digest_of(place)):
                # An old record hashes only a part of the file, but the file still exists, so hash all of it.
                known.add(digest_of(place))
            else:
                known.add(recorded)

    copies = []
    for name, digest in digests.items():
        path = data.audio[name]
        is_whole_copy = digest in known and sound_hash(path) is not None
        has_same_sample = sampled_part(digest) in known and not _is_silence(middle_sample(path))
        if is_whole_copy or has_same_sample:
            copies.append(name)
    return copies


def sound_hash(path: Path) -> int | None:
    """Hash a file's samples at 16 bits, whatever its name, header and format. Return None for digital silence."""
    return _hash_samples(path, digest_of(path))


@cache
def _hash_samples(path: Path, file_digest: str) -> int | None:
    """Do the work of `sound_hash`. `file_digest` is only a cache key, so that an edited file is hashed again."""
    import numpy as np
    import soundfile

    digest = hashlib.sha256()
    is_silent = True
    try:
        with soundfile.SoundFile(path) as file:
            is_16_bit = file.subtype == "PCM_16"  # a float file that is read as integers is all zeros
            for block in file.blocks(_BLOCK_FRAMES, dtype="int16" if is_16_bit else "float32"):
                if not is_16_bit:
                    block = np.nan_to_num(block * 32768).round().clip(-32768, 32767).astype("int16")
                is_silent = is_silent and not block.any()
                digest.update(block.data)
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path}: cannot be read as audio: {error.error_string}") from None
    return None if is_silent else _as_integer(digest.digest())


def _file_hash(path: Path) -> int | None:
    """Hash the name, the size and the middle of a file, exactly as seldkit 0.1.0 did."""
    size = path.stat().st_size
    if size <= _LARGEST_HEADER:
        return None
    return _as_integer(hashlib.sha256(ascii((path.name, size)).encode() + _read_middle(path)).digest())


def _hash_with_array(label_hash: int, array: str) -> int:
    return _as_integer(hashlib.sha256(f"{label_hash} {array}".encode()).digest())


def _as_integer(digest: bytes) -> int:
    """Keep seven bytes, so that the hash fits the int64 tensor in a model file."""
    return int.from_bytes(digest[:7])


def _read_middle(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _MIDDLE_BYTES, 0) // 2)
        return file.read(_MIDDLE_BYTES)


def _is_silence(audio_bytes: bytes) -> bool:
    return len(set(audio_bytes)) <= _MOST_BYTE_VALUES_IN_SILENCE
