"""When to check that a stream is in its stated format. A file is checked as a whole, but a stream has no end."""

from seldkit.corpus.audio_check import check_recording
from seldkit.io.live_audio import LiveAudio

CHECKED_FRAMES = 100
"""A check looks at this many of the latest label frames."""
_FRAMES_WITH_SOURCES = 50


class StreamCheck:
    """This check runs on the first ten seconds, or at the end of a shorter stream.

    A stream often starts with silence, which shows no fault. The check is then repeated once, when the model has found
    five seconds of sound. More checks would only add chances to stop a good stream.
    """

    def __init__(self, array: str) -> None:
        """`array` is the format in which the model reads the audio."""
        self._array = array
        self._frames_with_sources = 0
        self._has_run = False
        self._is_done = False

    def update(self, audio: LiveAudio, frames_with_sources: int, ends: bool) -> None:
        """Count the new frames that hold a source. If a check is due, raise a UserError for a wrong format."""
        if self._is_done:
            return
        self._frames_with_sources += frames_with_sources
        has_enough_sound = self._frames_with_sources >= _FRAMES_WITH_SOURCES
        is_due = has_enough_sound if self._has_run else ends or audio.frames >= CHECKED_FRAMES
        if not is_due:
            return
        self._has_run = True
        self._is_done = has_enough_sound
        # A silent channel Z gets only a note. It may carry sound later on, so the stream keeps its elevations.
        check_recording(audio.latest(CHECKED_FRAMES, self._array))
