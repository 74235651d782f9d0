"""The hunt and users' missions as games, with settings that suit a run of a few thousand steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from qport.errors import QportError
from qport.hunt.cooling import Cooling
from qport.hunt.facts import ACTIONS, DECISION_TICKS, MAX_DECISIONS
from qport.hunt.hunters import is_file, learner_for, load_hunter
from qport.malmo.env import MissionEnv
from qport.malmo.minecraft import Minecraft
from qport.malmo.mission import tick_seconds
from qport.malmo.task import Task
from qport.malmo.task_env import TaskEnv
from qport.schema.settings import Settings
from qport.training.game import Game

EPISODES = 40
# The arena's --delay that is most like the bridge's.
ARENA_DELAY = 3
_MISSION_MAX_STEPS = 500
_COOLING = Cooling(learning_rate=(0.5, 0.1), epsilon=(0.1, 0.01), share=0.75, trace_decay=None)
# Guesses, for schedules and the expected time. The fight's is the published median kill.
_FIGHT_STEPS, _MISSION_STEPS, _START_SECONDS = 120, 15, 3


@dataclass(frozen=True)
class Job:
    """A game, an environment's maker for each Minecraft, and how long playing should take."""

    game: Game
    makers: Sequence[Callable[[], MissionEnv]]
    episode_steps: int
    step_seconds: float
    steps: int = 0

    def sized(self, episodes: int | None, steps: int | None, max_steps: int | None) -> "Job":
        """Fit a new table's schedules to the run's budget."""
        length = min(self.episode_steps, max_steps or self.episode_steps)
        total = int(
            min((episodes or (math.inf if steps else EPISODES)) * length, steps or math.inf)
        )
        game = replace(self.game, learner_defaults=_COOLING.defaults(total))
        return replace(self, game=game, episode_steps=length, steps=total)

    def on_stand_in(self) -> "Job":
        """Rename the game, so that its default table is not the one that Minecraft teaches."""
        return replace(self, game=replace(self.game, name=f"stand-in-{self.game.name}"))

    def expected_time(self) -> str:
        seconds = self.steps * (self.step_seconds + _START_SECONDS / self.episode_steps)
        minutes = math.ceil(seconds / len(self.makers) / 60)
        return (
            f"Expect about {minutes:,} min in Minecraft, at {1 / self.step_seconds:.3g} decisions "
            f"a second and {self.episode_steps} an episode. Ctrl-C stops and keeps what is learned."
        )


def hunt_game(monster: str, name: str, attack: str | None, minecrafts: Sequence[Minecraft]) -> Job:
    from qport.hunt.tracker import FIGURES  # These load the compiler, which only a hunt needs.
    from qport.malmo.hunting import HuntEnv

    hunter = load_hunter(name, monster, attack)
    makers = [partial(HuntEnv, minecraft, monster, hunter) for minecraft in minecrafts]
    game = Game(
        name=f"malmo-{hunter.title(monster)}",
        features=hunter.features,
        actions=ACTIONS,
        make=makers[0],
        defaults=Settings(
            learner=learner_for(hunter.features, "q-learning"), discount=hunter.discount
        ),
        episodes=EPISODES,
        max_steps=MAX_DECISIONS,
        figures=FIGURES,
    )
    return Job(game, makers, _FIGHT_STEPS, DECISION_TICKS / 20)


def mission_game(
    path: Path,
    observe: Sequence[str],
    actions: Sequence[str],
    hunter: str | None,
    ticks: int,
    minecrafts: Sequence[Minecraft],
) -> Job:
    if hunter and not is_file(hunter):
        raise QportError(f'With a mission, --hunter takes a FILE.py, not "{hunter}".')
    task = Task(path, observe, actions, Path(hunter) if hunter else None)
    makers = [partial(TaskEnv, minecraft, task, ticks) for minecraft in minecrafts]
    game = Game(
        name=f"malmo-{task.label}" + (f"-ticks{ticks}" if ticks != DECISION_TICKS else ""),
        features=task.features,
        actions=task.actions,
        make=makers[0],
        # It needs the fewest steps, and here steps are what take the time.
        defaults=Settings(learner=learner_for(task.features, "planner")),
        episodes=EPISODES,
        max_steps=_MISSION_MAX_STEPS,
        figures={name: f"mean_{name}" for name in task.figures},
    )
    return Job(game, makers, _MISSION_STEPS, ticks * tick_seconds(task.mission))
