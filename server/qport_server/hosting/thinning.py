"""Decides which requests' steps a table keeps, so that keeping them costs a fast game little."""

from time import monotonic

# A second earns this many steps, or as many as make these bytes uncompressed if that is more.
_STEPS_A_SECOND, _BYTES_A_SECOND = 12_000, 6 * 2**20
_MOST_SAVED_SECONDS = 5.0
# Once the allowance is spent, it waits for this much, so that what it keeps is in long stretches.
_RESUME_SECONDS = 0.25


class Thinning:
    """An allowance of steps, counted in the seconds that earn them."""

    def __init__(self) -> None:
        self._seconds, self._counted_at = _MOST_SAVED_SECONDS, monotonic()
        self._paused = False

    def pauses(self) -> bool:
        now = monotonic()
        self._seconds = min(_MOST_SAVED_SECONDS, self._seconds + now - self._counted_at)
        self._counted_at = now
        self._paused = self._seconds < (_RESUME_SECONDS if self._paused else 0)
        return self._paused

    def spend(self, steps: int, row_bytes: int) -> None:
        if not self._paused:
            self._seconds -= steps / max(_STEPS_A_SECOND, _BYTES_A_SECOND / row_bytes)
