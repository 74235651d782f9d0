"""Gives a table its one writer at a time."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

# Far more than there are cores, so that a short job does not queue behind other tables' long ones.
_THREADS = 48


def use_many_threads() -> None:
    """For all that this event loop hands to a thread."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "table"))


class Turn:
    """Runs work in the order that it came: on the event loop, or in a thread if it is slow."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def take(self, work: Callable[[], Result], is_slow: Callable[[], bool]) -> Result:
        if not (self._lock.locked() or is_slow()):
            return work()
        await self._lock.acquire()
        if not is_slow():
            try:
                return work()
            finally:
                self._lock.release()
        running = asyncio.get_running_loop().run_in_executor(None, work)
        running.add_done_callback(self._release)
        # The thread keeps its turn even if the caller is cancelled.
        return await asyncio.shield(running)

    async def take_in_thread(self, work: Callable[[], Result]) -> Result:
        return await self.take(work, lambda: True)

    def _release(self, running: asyncio.Future[Result]) -> None:
        running.exception()  # Otherwise asyncio logs one that a cancelled caller never saw.
        self._lock.release()
