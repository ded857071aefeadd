"""Digests: short strings that identify a file by its content, and never by its path or date.

| Kind of file           | Digest                                                           |
| ---------------------- | ---------------------------------------------------------------- |
| text or a model        | a hash of the whole file                                         |
| a Kaldi table (.scp)   | a hash of its keys, each with the last two parts of its path     |
| audio or an archive    | SIZE:CRC#HASH, where the CRC covers 4096 bytes from the middle   |
| a folder               | the names of its entries                                         |

In SIZE:CRC#HASH, the CRC is a quick checksum, and the HASH covers the whole file. The first release of seldkit
recorded only SIZE:CRC, so compare digests with `same_content` and not with ==. Paths are strings here, because one run
may look at 100,000 files, and strings are several times faster than `Path`.
"""

import hashlib
import os
import stat
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from seldkit.common.progress import progress
from seldkit.records.dry_runs import cached_in_dry_run

ABSENT = "absent"
"""The digest of a file that does not exist."""
_SMALL_KINDS = {"", ".csv", ".json", ".pt", ".py", ".scp", ".txt", ".unannotated", ".yaml"}
_COARSEST_CLOCK = 2 * 10**9  # nanoseconds; some file systems store times only in steps of 2 seconds
_MANY_FILES = 100  # reading more files than this shows a progress bar
_SAMPLE_BYTES = 4096

known_digests: dict[str, str] = {}
"""A cache from a file's status (its inode, size and dates) to its digest.

As in git's index, a file whose status is known is not read again. A new status alone does not make a result stale.
"""


def digest_of(path: Path | str) -> str:
    """Return the digest of a file or folder, or ABSENT."""
    return digests_of([path])[0]


def digests_of(paths: Iterable[Path | str], statuses: dict[str, str] | None = None) -> list[str]:
    """Return the digest of each path.

    If `statuses` is given, the entry {status of the file: digest} is added to it for each file, except for very new
    ones. A later run can use these entries as a cache; see `known_digests`.
    """
    texts = list(map(str, paths))
    seen = _seen_files()
    for path in texts:
        if path not in seen:
            seen[path] = _look_up(path)

    unread = [path for path in texts if seen[path][0] is None]
    for path, digest in _read_digests(unread):
        status = seen[path][1]
        seen[path] = digest, status
        if status:
            known_digests[status] = digest

    found = [seen[path] for path in texts]
    if statuses is not None:
        statuses.update((status, digest) for digest, status in found if status)
    return [digest for digest, _ in found]


def same_content(one: str, other: str) -> bool:
    """Return whether two digests describe the same content. If one has only SIZE:CRC, only that part is compared."""
    return one == other or one.startswith(f"{other}#") or other.startswith(f"{one}#")


def sampled_part(digest: str) -> str:
    """Return the SIZE:CRC of an audio file's digest, which is all that the first release recorded."""
    return digest.partition("#")[0]


def middle_sample(path: Path | str) -> bytes:
    """Return the bytes that the CRC in an audio file's digest covers."""
    with open(path, "rb") as file:
        return os.pread(file.fileno(), _SAMPLE_BYTES, os.fstat(file.fileno()).st_size // 2)


def summarize(digests: Iterable[str]) -> str:
    """Return one digest for a list of files, given their digests. Compare two such results with `same_content`."""
    parts = [digest.partition("#") for digest in digests]
    summary = short_digest([sampled for sampled, _, _ in parts])
    is_from_first_release = any(":" in sampled and not whole for sampled, _, whole in parts)
    return summary if is_from_first_release else f"{summary}#{short_digest(parts)}"


def short_digest(value: object) -> str:
    """Return eight hexadecimal digits that identify a value by its repr()."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def is_small_kind(path: str) -> bool:
    """Return True for text and models, and False for audio, pictures and archives of matrices."""
    return os.path.splitext(path)[1].lower() in _SMALL_KINDS


def visible_names(folder: str) -> set[str]:
    """Return the names in a folder, without hidden ones. A missing folder has none."""
    if not os.path.isdir(folder):
        return set()
    return {name for name in os.listdir(folder) if name[0] != "."}


@cached_in_dry_run
def _seen_files() -> dict:
    """Return a dict from path to (digest, status). A dry run shares one dict; otherwise each call gets an empty one."""
    return {}


def _look_up(path: str) -> tuple[str | None, str]:
    """Return (digest, status) without reading the file.

    The digest is None if the file must be read. The status is "" if it cannot serve as a key of `known_digests`.
    """
    try:
        facts = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT, ""
    if stat.S_ISDIR(facts.st_mode):
        return "/".join(sorted(visible_names(path))), ""
    if abs(time.time_ns() - facts.st_ctime_ns) < _COARSEST_CLOCK:
        return None, ""  # the file has just changed, and another edit right now might not change its dates
    status = f"{facts.st_ino:x} {facts.st_size:x} {facts.st_mtime_ns:x} {facts.st_ctime_ns:x}"
    return known_digests.get(status), status


def _read_digests(paths: list[str]) -> Iterable[tuple[str, str]]:
    """Return each path with its digest. Long work shows a progress bar."""
    if len(paths) > 1 and not is_small_kind(paths[0]):  # for small files, threads would only wait for each other
        from seldkit.compute.parallel import map_over_reads  # imported late, as a skipped step reads no audio

        digests = map_over_reads(_read_digest, paths)
    else:
        digests = map(_read_digest, paths)
    return zip(progress(paths, desc="reading", unit="file", delay=1) if len(paths) > _MANY_FILES else paths, digests)


def _read_digest(path: str) -> str:
    with open(path, "rb") as file:
        if path.endswith(".scp"):
            return _table_digest(file.read())
        whole = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    if is_small_kind(path):
        return whole
    return f"{os.path.getsize(path)}:{zlib.crc32(middle_sample(path)):x}#{whole}"


def _table_digest(table: bytes) -> str:
    """Return a hash of a Kaldi table's keys and file names, ignoring the corpus's location and the order of lines."""
    rows = []
    for line in table.splitlines():
        name = line.split()[:1]
        folder_and_file = line.strip().split(b"/")[-2:]
        rows.append(name + folder_and_file)
    return hashlib.sha256(repr(sorted(rows)).encode()).hexdigest()[:16]
