"""What to learn on a user's own mission: its states, actions, reward and ending."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

from qport.errors import QportError
from qport.hunt.userfile import UserFile
from qport.malmo import mission
from qport.malmo.keys import Key, state_name
from qport.malmo.wire import Observation
from qport.schema.observations import read_number
from qport.schema.settings import Features

_FILE_FUNCTIONS = ("features", "reward", "ended", "commands")
_FILE_VALUES = ("FEATURES", "FIGURES", "ACTIONS", "OBSERVE", "START")
_RESERVED_FIGURES = {"score", "abandoned", "action_mask"}
_DEFAULT_KEYS = ("XPos", "ZPos")
_DISCRETE_ACTIONS = ("movenorth 1", "movesouth 1", "moveeast 1", "movewest 1")
_CONTINUOUS_ACTIONS = ("move 1; turn 0", "move 0; turn 1", "move 0; turn -1")


class Task:
    """A mission file, the flags, and the user's Python file if there is one. Flags win."""

    def __init__(
        self, path: Path, observe: Sequence[str], actions: Sequence[str], hunter: Path | None
    ) -> None:
        self.mission = mission.load(path)
        self._file = UserFile(hunter) if hunter else None
        if self._file:
            self._file.check_names(_FILE_FUNCTIONS + _FILE_VALUES)
        if not mission.pays_rewards(self.mission) and not self._defines("reward"):
            raise QportError(
                f"{path} pays no reward, so there is nothing to learn. Add a RewardFor... handler, "
                "or give --hunter a Python file that defines reward(now, before)."
            )
        usual_keys, usual_actions = self._usual()
        self.actions = list(actions or self._texts("ACTIONS") or usual_actions)
        if not self.actions:
            raise QportError(
                f"{path} has no movement commands to use as actions. Name the actions, as in "
                '--action "jump 1" --action "jump 0".'
            )
        self._keys = [Key.parse(key) for key in observe or self._texts("OBSERVE") or usual_keys]
        self.features: Features = self._table("FEATURES")
        if self.features and not self._defines("features"):
            raise QportError(f"{hunter} has FEATURES, so it must define features(now, before).")
        self.figures: Mapping[str, Callable[..., float]] = self._table("FIGURES")
        if taken := self.figures.keys() & _RESERVED_FIGURES:
            raise QportError(f"A figure cannot be named {min(taken)!r}, which qport uses itself.")
        self.start = self._to_send(self._texts("START"))
        self._commands = [self._to_send([action]) for action in self.actions]
        mission.add_producers(self.mission, (key.path[0] for key in self._keys))
        mission.require(self.mission, "ChatCommands")
        # Another state, action or reward must not share a table by accident.
        source = self._file.label if self._file else ""
        world = [tostring(part) for part in self.mission if part.tag.endswith("Section")]
        rules = repr([world, self._keys, self.actions, source])
        self.label = f"{path.stem[:60]}-{hashlib.sha256(rules.encode()).hexdigest()[:6]}"

    def state(self, now: Observation, before: Observation) -> Any:
        if not self._defines("features"):
            return state_name(self._keys, now)
        state = self._call(self._value("features"), now, before)
        return state if self.features or isinstance(state, str) else repr(state)

    def reward(self, now: Observation, before: Observation) -> float:
        if not self._defines("reward"):
            return float(now["MissionReward"])
        return _finite("What reward() returned", self._call(self._value("reward"), now, before))

    def ended(self, now: Observation, before: Observation) -> bool:
        return self._defines("ended") and bool(self._call(self._value("ended"), now, before))

    def measure(self, now: Observation, before: Observation) -> dict[str, float]:
        """This step's share of each figure."""
        return {
            name: _finite(f"Figure {name!r}", self._call(function, now, before))
            for name, function in self.figures.items()
        }

    def commands(self, action: int, now: Observation) -> list[str]:
        if not self._defines("commands"):
            return self._commands[action]
        returned = self._call(self._value("commands"), now, self.actions[action])
        return self._to_send(_as_texts("What commands() returned", returned))

    def _to_send(self, texts: Sequence[str]) -> list[str]:
        commands = commands_in(texts)
        return [command for command in commands if not mission.does_nothing(self.mission, command)]

    def _usual(self) -> tuple[Sequence[str], Sequence[str]]:
        """The keys and actions that suit the mission's way of moving."""
        handlers = mission.agent_handlers(self.mission)
        for tag, keys, actions in (
            ("DiscreteMovementCommands", _DEFAULT_KEYS, _DISCRETE_ACTIONS),
            ("DiscreteMovementCommands", (*_DEFAULT_KEYS, "Yaw"), ("move 1", "turn 1", "turn -1")),
            ("ContinuousMovementCommands", (*_DEFAULT_KEYS, "Yaw:45"), _CONTINUOUS_ACTIONS),
        ):
            handler, verbs = handlers.find(tag), [c.split()[0] for c in commands_in(actions)]
            if handler is not None and all(mission.allows(handler, verb) for verb in verbs):
                return keys, actions
        return _DEFAULT_KEYS, ()

    def _value(self, name: str) -> Any:
        return getattr(self._file.module, name, None) if self._file else None

    def _defines(self, name: str) -> bool:
        return self._value(name) is not None

    def _texts(self, name: str) -> list[str]:
        return _as_texts(name, self._value(name) or [])

    def _table(self, name: str) -> Mapping[str, Any]:
        table = self._value(name) or {}
        if not isinstance(table, Mapping):
            raise QportError(f"{name} is {table!r}, but must be a dict with an entry per name.")
        return table

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the user's code. A key that it misses may yet come, so KeyError passes through."""
        assert self._file is not None
        try:
            with self._file.blamed():
                return function(*arguments)
        except QportError as error:
            if isinstance(error.__cause__, KeyError):
                raise error.__cause__ from None
            raise


def commands_in(texts: Sequence[str]) -> list[str]:
    """Split "move 1; turn 0" into commands. "wait" is none, and chat keeps its semicolons."""
    commands = []
    for text in texts:
        if not text.isprintable():
            raise QportError(
                f"The command {text!r} holds a line break or another control character. "
                "Separate commands with semicolons."
            )
        parts = [text] if text.lstrip().lower().startswith("chat ") else text.split(";")
        commands += [" ".join(part.split()) for part in parts]
    return [command for command in commands if command.lower() not in ("", "wait")]


def _as_texts(what: str, value: Any) -> list[str]:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise QportError(f"{what} is {value!r}, but must be a list of strings.")
    return list(texts)


def _finite(what: str, value: Any) -> float:
    if not math.isfinite(number := read_number(what, value)):
        raise QportError(f"{what} is {value!r}, but must be a finite number.")
    return number
