"""For a game loop on asyncio, which must never block."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from qport.agent import Agent, BaseAgent
from qport.errors import CLOSED, QportError
from qport.players import exits
from qport.schema.steps import Entry
from qport_api import limits
from qport_api.endings import RUNNING

Result = TypeVar("Result")

_MOST_UNANSWERED = 2 * limits.ENTRIES


class AsyncAgent(BaseAgent["asyncio.Future[str]", "asyncio.Future[None]"]):
    """An `Agent` that does its waiting in a thread of its own.

        async with await qport.AsyncAgent.open("maze", actions=["left", "right"]) as agent:
            action = await agent.act("start")

    `act`, `end`, `truncate` and `abandon` take their step at once, and return a future. Await it,
    or play on until it is `done()`. The steps of one turn of the event loop share a message.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent._player)
        self._agent, self._loop = agent, asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "qport-agent")
        self._unanswered: deque[tuple[Entry, asyncio.Future[Any]]] = deque()
        # An entry waits for this turn of the loop to end, and then for the thread to take it.
        self._turn: list[Entry] = []
        self._unsent: deque[Entry] = deque()
        self._deciding: dict[Hashable, asyncio.Future[str]] = {}
        # Nobody need await an ending, so a failure that loses steps is raised by every later call.
        self._failure: Exception | None = None
        # The same goes for a refused ending, which closing raises if nobody has looked at it.
        self._refused_ending: asyncio.Future[None] | None = None
        self._closing: asyncio.Future[None] | None = None

    @classmethod
    async def open(cls, table: str, **arguments: Any) -> AsyncAgent:
        """Create or join the table. The arguments are those of `Agent`."""
        agent = cls(await asyncio.to_thread(Agent, table, **arguments))
        exits.update_signals()
        return agent

    async def teach(
        self,
        observation: Any,
        action: str,
        reward: float,
        next_observation: Any = None,
        *,
        next_legal: Iterable[str] | None = None,
    ) -> float:
        step = observation, action, reward, next_observation
        return await self._in_turn(partial(self._agent.teach, *step, next_legal=next_legal))

    async def best(self, observation: Any, *, legal: Iterable[str] | None = None) -> str:
        return await self._in_turn(partial(self._agent.best, observation, legal=legal))

    async def values(self, observation: Any) -> dict[str, float]:
        return await self._in_turn(partial(self._agent.values, observation))

    async def close(self) -> None:
        """Deliver everything, and disconnect. Unfinished episodes count as abandoned."""
        if not self._closing:
            self._closing = self._in_turn(self._agent.close)
            self._thread.shutdown(wait=False)
        await asyncio.shield(self._closing)
        exits.update_signals()
        if self._failure:
            raise self._failure
        if self._refused_ending and _unheard(self._refused_ending):
            await self._refused_ending

    async def __aenter__(self) -> AsyncAgent:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _act(self, entry: Entry) -> asyncio.Future[str]:
        game = entry[0]
        if (earlier := self._deciding.get(game)) and not earlier.done():
            raise QportError(
                f"Game {game!r} is still waiting for its last action. Await that first, or give "
                "each character its own `game` id.",
                "FAILED_PRECONDITION",
            )
        self._deciding[game] = action = self._take(entry)
        return action

    def _end(self, entry: Entry) -> asyncio.Future[None]:
        done = self._take(entry)
        self._deciding.pop(entry[0], None)
        return done

    def _take(self, entry: Entry) -> asyncio.Future[Any]:
        if self._failure or self._closing:
            raise self._failure or QportError(CLOSED)
        if len(self._unanswered) >= _MOST_UNANSWERED:
            raise QportError(
                f"{_MOST_UNANSWERED:,} steps are waiting for the server, which is the limit. "
                "Await one of them before taking more.",
                "RESOURCE_EXHAUSTED",
            )
        if not self._turn:
            self._loop.call_soon(self._send)
        self._turn.append(entry)
        answer = self._loop.create_future()
        self._unanswered.append((entry, answer))
        return answer

    def _in_turn(self, call: Callable[[], Result]) -> asyncio.Future[Result]:
        """Run a call in the thread, after the steps taken so far."""
        if self._closing:
            raise QportError(CLOSED)
        self._send()
        return self._loop.run_in_executor(self._thread, call)

    def _send(self) -> None:
        if self._turn:
            self._unsent.extend(self._turn)
            self._turn = []
            self._thread.submit(self._play)

    def _play(self) -> None:
        """In the thread: play all the steps that have gathered since the last reply."""
        entries = [self._unsent.popleft() for _ in range(len(self._unsent))]
        answers: list[Any] = []
        if not self._failure:
            try:
                answers = self._player.step_many(entries)
            except Exception as failure:
                self._failure = failure
        with suppress(RuntimeError):  # The event loop has closed.
            self._loop.call_soon_threadsafe(self._settle, answers or [self._failure] * len(entries))

    def _settle(self, answers: list[int | Exception]) -> None:
        for answer in answers:
            entry, future = self._unanswered.popleft()
            if future.cancelled():
                continue
            if not isinstance(answer, Exception):
                future.set_result(self._actions[answer] if entry[3] == RUNNING else None)
                continue
            future.set_exception(answer)
            if answer is self._failure:
                future.exception()  # Or asyncio would log it again for each ending.
            elif entry[3] != RUNNING and not _unheard(self._refused_ending):
                self._refused_ending = future


def _unheard(future: asyncio.Future[None] | None) -> bool:
    """Whether it failed, and nobody has awaited or read it. Only this flag tells."""
    return future is not None and future._log_traceback
