"""A Malmo mission as a Gymnasium environment: one mission an episode."""

import logging
import threading
from abc import abstractmethod
from typing import Any
from xml.etree.ElementTree import Element

import gymnasium
import numpy as np

from qport.errors import QportError
from qport.malmo.minecraft import Minecraft, reason
from qport.malmo.session import Session
from qport.malmo.wire import Broken
from qport_api.limits import KEY_BYTES

Start = tuple[Any, dict[str, Any]]
Step = tuple[Any, float, bool, bool, dict[str, Any]]

log = logging.getLogger(__name__)

# Abandoned episodes cost no budget, so without this a run that always breaks would never end.
MAX_BROKEN_IN_A_ROW = 20


class MissionEnv(gymnasium.Env[Any, Any]):
    """A mission that breaks ends its episode with info["abandoned"], never as a win or a loss."""

    def __init__(self, minecraft: Minecraft, mission: Element, actions: int, features: int) -> None:
        """With no `features`, an observation is the name of a state."""
        self.action_space = gymnasium.spaces.Discrete(actions)
        numbers = gymnasium.spaces.Box(-np.inf, np.inf, (features,), np.float64)
        self.observation_space = numbers if features else gymnasium.spaces.Text(KEY_BYTES)
        self._minecraft = minecraft
        self._mission = mission
        self._session: Session | None = None
        self._observation: Any = None
        self._broken_in_a_row = 0
        # Ctrl-C closes the environment from another thread than the one that plays it.
        self._in_use = threading.Lock()

    @abstractmethod
    def set_up(self, session: Session) -> Start:
        """Prepare a mission that has just begun, and return its first observation and info."""

    @abstractmethod
    def play(self, session: Session, action: int) -> Step:
        """Take one step. Raise Broken if it cannot be trusted."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Start:
        super().reset(seed=seed)
        with self._in_use:
            if self._session:  # The last episode was cut short by the caller, and did not break.
                self._broken_in_a_row = 0
            self._end_mission()
            self._session, (self._observation, info) = self._minecraft.start(
                self._mission, lambda session: (session, self.set_up(session))
            )
            return self._observation, info

    def step(self, action: int) -> Step:
        with self._in_use:
            if self._session is None:
                raise gymnasium.error.ResetNeeded("No mission is running. Call reset() first.")
            try:
                step = self.play(self._session, int(action))
            except (Broken, OSError) as error:
                return self._abandon(reason(error))
            self._observation, _, terminated, truncated, _ = step
            if terminated or truncated:
                self._broken_in_a_row = 0
                self._end_mission()
            return step

    def close(self) -> None:
        """End the mission, so that the mod is free for the next agent."""
        self._minecraft.stop.set()
        with self._in_use:
            self._end_mission()

    def _abandon(self, problem: str) -> Step:
        self._end_mission()
        self._broken_in_a_row += 1
        if self._broken_in_a_row >= MAX_BROKEN_IN_A_ROW:
            raise QportError(
                f"{self._minecraft} broke {self._broken_in_a_row} episodes in a row, the last "
                f"because {problem}. What was learned is kept."
            )
        log.warning("%s: %s. The episode is abandoned.", self._minecraft, problem)
        return self._observation, 0.0, False, True, {"abandoned": True}

    def _end_mission(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()
