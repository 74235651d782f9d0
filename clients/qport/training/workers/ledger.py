"""Lends a run's budget to its workers, so that the totals come out exact."""

from qport.training.tally import Tally
from qport.training.workers.job import Amount, Report


class Ledger:
    """Who holds how much of the budget, and how much is left to lend."""

    def __init__(self, tally: Tally, workers: int) -> None:
        self._tally, self._workers = tally, workers
        # What each playing worker may use without asking, its running episodes included.
        self.loans: dict[int, Amount] = {}
        # The loans of workers that died. Only the server knows how much of them was used.
        self.in_doubt: list[Amount] = []

    @property
    def spent(self) -> bool:
        return min(self._left()) <= 0

    def take(self, worker: int, report: Report) -> Amount | None:
        """Count the report in, and return the worker's next loan, unless it has finished."""
        self._tally.merge(report.played)
        if report.need is None:
            self.loans.pop(worker, None)
            return None
        self.loans[worker] = Amount(episodes=report.running)
        loan = Amount(*map(self._lend, self._left(), report.need, report.wish))
        self.loans[worker] = Amount(report.running + loan.episodes, loan.steps)
        return loan

    def write_off(self, worker: int) -> None:
        if worker in self.loans:
            self.in_doubt.append(self.loans.pop(worker))

    def settle(self, learned: Amount) -> None:
        """With no loans out, adopt what the server has learned since the run began."""
        # The table's steps may include another run's, but these workers took no more than lent.
        lent = self._tally.steps + sum(loan.steps for loan in self.in_doubt)
        self._tally.episodes, self._tally.steps = learned.episodes, min(learned.steps, lent)
        self.in_doubt.clear()

    def _left(self) -> tuple[float, float]:
        tally, out = self._tally, [*self.loans.values(), *self.in_doubt]
        return (
            tally.episode_budget - tally.episodes - sum(loan.episodes for loan in out),
            tally.step_budget - tally.steps - sum(loan.steps for loan in out),
        )

    def _lend(self, left: float, need: int, wish: int) -> int:
        # Loans shrink toward the end, so that the workers finish together.
        fair = min(wish, left / (2 * self._workers))
        return int(max(0, min(left, max(need, fair))))
