"""What a worker does, and what it tells the team."""

import sys
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from qport.errors import QportError
from qport.rpc.session import SessionConfig
from qport.training.game import Game
from qport.training.tally import Tally
from qport_api.columns import Floats, Ints

# How long a loan is meant to last, which is also how soon progress shows and Ctrl-C is heard.
_SHORTEST_LOAN, _LONGEST_LOAN = 0.25, 2.0


class Job(NamedTuple):
    game: Game
    config: SessionConfig


class Amount(NamedTuple):
    """A part of a run's budget."""

    episodes: int = 0
    steps: int = 0


class Report(NamedTuple):
    """What was played since the last report. The rest of the last loan is handed back."""

    played: Tally
    # Episodes that have started and not ended.
    running: int = 0
    # The least that keeps every game going, and what would last a while. None when it is all over.
    need: Amount | None = None
    wish: Amount = Amount()
    error: Exception | None = None


def work(receive: Callable[[], Any], send: Callable[[Report], None]) -> None:
    """Receive a job, then trade reports for loans until one is too small to go on."""

    def borrow(report: Report) -> Any:
        send(report)
        return receive()

    tally = _BorrowingTally(borrow)
    error: Exception | None = None
    try:
        game, config = receive()
        tally.steps_at_once = 1 if config.local else game.games
        game.play(config, tally)
    except QportError as fault:
        error = fault
    except Exception:
        # As text, because the exception itself may not survive pickling.
        error = RuntimeError(f"A worker failed.\n{traceback.format_exc()}")
    sys.stdout.flush()  # The process is ended as soon as it has reported.
    send(Report(tally.take_news(), error=error))


class _BorrowingTally(Tally):
    """Takes out a new loan when the game asks for more than is left of the last one."""

    def __init__(self, borrow: Callable[[Report], Amount]) -> None:
        super().__init__(steps=0)
        self.steps_at_once = 1
        self._borrow = borrow
        self._news = Tally()
        self._spare_episodes = self._reported_steps = 0
        self._lent_at, self._loan_seconds = time.monotonic(), _SHORTEST_LOAN

    def take_step(self) -> bool:
        if self.steps >= self.step_budget:
            self._renew(episodes=0)
        return super().take_step()

    def take_steps(self, wanted: int) -> int:
        if self.step_budget - self.steps < self.steps_at_once:
            self._renew(episodes=0)
        return super().take_steps(wanted)

    def start(self, wanted: int = 1) -> int:
        if wanted and (self._spare_episodes < wanted or self.steps >= self.step_budget):
            self._renew(wanted)
        granted = min(wanted, self._spare_episodes) if self.steps < self.step_budget else 0
        self._spare_episodes -= granted
        self.started += granted
        return granted

    def finish(self, score: float, steps: int, figures: Mapping[str, float] | None) -> None:
        self._news.finish(score, steps, figures)

    def finish_many(self, scores: Floats, steps: Ints, figures: Mapping[str, Floats]) -> None:
        self._news.finish_many(scores, steps, figures)

    def take_news(self) -> Tally:
        news, self._news = self._news, Tally()
        news.steps, self._reported_steps = self.steps - self._reported_steps, self.steps
        news.unseen, self.unseen = self.unseen, 0
        self.episodes += news.episodes
        return news

    def _renew(self, episodes: int) -> None:
        news, asked_at = self.take_news(), time.monotonic()
        pace = self._loan_seconds / max(asked_at - self._lent_at, 1e-3)
        wish = Amount(int(news.episodes * pace), int(news.steps * pace))
        need = Amount(episodes, self.steps_at_once)
        loan = self._borrow(Report(news, self.started - self.episodes, need, wish))
        self._spare_episodes, self.step_budget = loan.episodes, self.steps + loan.steps
        self._lent_at = time.monotonic()
        # On a slow link, longer loans keep the time spent waiting for them small.
        self._loan_seconds = min(
            max(_SHORTEST_LOAN, 30 * (self._lent_at - asked_at)), _LONGEST_LOAN
        )
