"""Decides which requests' steps a table keeps, so that keeping them costs a fast game little."""

from time import monotonic

# A table that is no faster keeps every step, whatever that costs.
_STEPS_A_SECOND, _MOST_SAVED_STEPS = 12_000, 65_536
# A faster one keeps this many bytes of them, counted before compression.
_BYTES_A_SECOND, _MOST_SAVED_BYTES = 3 * 2**20, 24 * 2**20
# Once those are spent, it waits for this many, so that what it keeps is in long stretches.
_RESUME_BYTES = 2**20


class Thinning:
    """Two token buckets. All steps draw on the first, and those kept beyond it on the second."""

    def __init__(self) -> None:
        self._steps, self._bytes = float(_MOST_SAVED_STEPS), float(_MOST_SAVED_BYTES)
        self._filled_at = monotonic()
        self._paused = False

    def pauses(self) -> bool:
        now = monotonic()
        seconds, self._filled_at = now - self._filled_at, now
        self._steps = min(_MOST_SAVED_STEPS, self._steps + seconds * _STEPS_A_SECOND)
        self._bytes = min(_MOST_SAVED_BYTES, self._bytes + seconds * _BYTES_A_SECOND)
        self._paused = self._steps < 0 and self._bytes < (_RESUME_BYTES if self._paused else 0)
        return self._paused

    def spend(self, steps: int, row_bytes: int) -> None:
        if not steps:
            return
        if self._steps < 0 and not self._paused:
            self._bytes -= steps * row_bytes
        # It owes for one request at most, so a table that slows down keeps all again at once.
        self._steps = max(self._steps, 0) - steps
