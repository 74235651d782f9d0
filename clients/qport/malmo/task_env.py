"""Plays a user's own mission."""

from collections import Counter

from qport.errors import QportError
from qport.malmo.env import MissionEnv, Start, Step
from qport.malmo.minecraft import Minecraft
from qport.malmo.mission import TIME_UP
from qport.malmo.session import Ignored, Session
from qport.malmo.task import Task
from qport.malmo.wire import Broken, Observation


class TaskEnv(MissionEnv):
    """A step takes at least `ticks` game ticks."""

    def __init__(self, minecraft: Minecraft, task: Task, ticks: int) -> None:
        super().__init__(minecraft, task.mission, len(task.actions), len(task.features))
        self._task = task
        self._ticks = ticks
        self._before: Observation = {}
        self._figures: Counter[str] = Counter()
        self._accepted: set[int] = set()

    def set_up(self, session: Session) -> Start:
        session.act(self._task.start, self._ticks)

        def first(observation: Observation) -> Start:
            self._before = _with_outcome(observation, session, 0.0)
            return self._task.state(self._before, self._before), {}

        # The statistics are the last keys to arrive.
        session.read(lambda observation: observation["XPos"])
        start = session.read(first)
        if session.ending:
            raise Broken(f"the mission ended before the first decision, with {session.ending}")
        session.take_reward()  # No action earned it.
        self._figures.clear()
        return start

    def play(self, session: Session, action: int) -> Step:
        task, before, paid = self._task, self._before, 0.0
        self._act(session, action)

        def judge(observation: Observation) -> Step:
            nonlocal paid
            paid += session.take_reward()
            now = _with_outcome(observation, session, paid)
            state, reward = task.state(now, before), task.reward(now, before)
            ending = session.ending
            truncated = ending is not None and TIME_UP in ending.text and not session.died
            terminated = task.ended(now, before) or (ending is not None and not truncated)
            self._figures.update(task.measure(now, before))
            self._before = now
            return state, reward, terminated, truncated and not terminated, dict(self._figures)

        return session.read(judge)

    def _act(self, session: Session, action: int) -> None:
        try:
            commands = self._task.commands(action, self._before)
        except KeyError as error:
            raise Broken(f"commands() needs {error}, which the observation lacks") from error
        try:
            session.act(commands, self._ticks)
        except Ignored as error:
            if action in self._accepted:
                raise
            raise QportError(
                f"{self._minecraft}: {error}. Check its spelling, and that the mission has a "
                "handler for it which does not deny it."
            ) from error
        self._accepted.add(action)


def _with_outcome(observation: Observation, session: Session, paid: float) -> Observation:
    """Add what the mod reports on its other sockets."""
    ending = session.ending
    codes = [code for code in ending.text.split(";") if code != TIME_UP] if ending else []
    return observation | {"MissionReward": paid, "MissionEnd": ";".join(codes) if ending else None}
