"""A cache for what a feature must know of a whole recording, such as its highest level.

A recording is read in many blocks, and is opened again for each crop. Without a cache, each of these reads would need
another pass over the recording.
"""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from seldkit.config.bases import FeatureOptions
from seldkit.io.audio import Audio

Value = TypeVar("Value")


class RecordingCache(Generic[Value]):
    """A cache keeps one value for each of the `size` recordings that were used last. Threads may share it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._values: dict[object, Value] = {}  # in the order of their last use
        self._lock = threading.Lock()

    def get(self, audio: Audio, options: FeatureOptions, compute: Callable[[], Value]) -> Value:
        """Return the value for this recording and these features. Call `compute` if the file is new or has changed."""
        if not audio.is_file:  # a part of a stream is never read again
            return compute()
        status = audio.path.stat()
        key = (audio.path.absolute(), status.st_ino, status.st_ctime_ns, status.st_size, audio.convention, options)
        value = self._values.get(key)
        if value is None:
            value = compute()
        with self._lock:
            self._values[key] = self._values.pop(key, value)
            if len(self._values) > self.size:
                del self._values[next(iter(self._values))]
        return value
