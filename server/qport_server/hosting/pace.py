"""Foresees which requests would keep the event loop, and so every other table, waiting."""

from qport_api.v1.learner_pb2 import OpenTableRequest

_QUICK_SECONDS = 0.002
# Of backups by the planner, or of values in new states.
_QUICK_UNITS = 100_000


class Pace:
    """How long one table takes for an entry. Learning and evaluating can be far apart."""

    def __init__(self, spec: OpenTableRequest) -> None:
        self._seconds = {False: 1e-4, True: 1e-4}
        self._most_units = spec.settings.planning_steps + len(spec.actions)

    def is_slow(self, entries: int, *, learns: bool) -> bool:
        # A run of familiar steps says nothing about the first surprising one.
        if learns and entries * self._most_units > _QUICK_UNITS:
            return True
        return entries * self._seconds[learns] > _QUICK_SECONDS

    def note(self, seconds: float, entries: int, *, learned: bool) -> None:
        if entries:
            self._seconds[learned] = seconds / entries
