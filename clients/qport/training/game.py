"""Describes a game well enough for qport to make it and play it."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial

from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformReward

from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import Features, Settings
from qport.training.adapter import as_number
from qport.training.loop import play
from qport.training.spaces import AnyEnv, AnyVectorEnv
from qport.training.tally import Tally
from qport_api import limits

# From this many games up, it pays to step one half while the server answers the other.
_PIPELINED_GAMES = 2_048
# With fewer than this acting locally, single environments are faster than a vector of them.
_LOCAL_VECTOR_GAMES = 64


@dataclass(frozen=True, kw_only=True)
class Game:
    """How to make a Gymnasium environment, and the table and budget that suit it.

        game = qport.Game(name="maze", features={"cell": 25}, actions=["left", "right"], make=Maze)
        qport.train(game, "maze", steps=10_000)

    To be played by worker processes, it must be picklable.
    """

    # The game and its variant, with a hash of any file of the user's: it names the default table.
    name: str
    features: Features
    actions: Sequence[str]
    make: Callable[[], AnyEnv]
    # Given how many games, and the steps after which an episode is truncated.
    make_vector: Callable[[int, int | None], AnyVectorEnv] | None = None
    defaults: Settings = field(default_factory=Settings)
    # Further defaults, by the name of the learner that they are for.
    learner_defaults: Mapping[str, Settings] = field(default_factory=dict)
    # The budget that training needs.
    episodes: int | None = None
    steps: int | None = None
    # How many games to play side by side, and when to truncate an episode.
    games: int = 1
    max_steps: int | None = None
    # The keys of `info` to chart for each episode, each with the --json key of its mean.
    figures: Mapping[str, str] = field(default_factory=dict)

    def defaults_for(self, learner: str | None) -> Settings:
        learner = learner or self.defaults.get("learner", "q-learning")
        return self.defaults | self.learner_defaults.get(learner, Settings())

    def play(self, config: SessionConfig, tally: Tally) -> None:
        """Open the table, and play until the tally's budget is spent."""
        with Session(config) as session:
            self.play_on(session, tally)

    def play_on(self, session: Session, tally: Tally) -> None:
        games = int(min(self.games, max(1, tally.episode_budget)))
        with ExitStack() as opened:
            fast_vector = self.make_vector and games >= _LOCAL_VECTOR_GAMES
            if games == 1 or (session.config.local and not fast_vector):
                singles = [opened.enter_context(self.make()) for _ in range(games)]
                play(singles, session, tally, self.figures, self.max_steps)
            else:
                pipelined = games >= _PIPELINED_GAMES and not session.config.local
                parts = max(2 if pipelined else 1, math.ceil(games / limits.ENTRIES))
                sizes = [(games + part) // parts for part in range(parts)]
                vectors = [opened.enter_context(closing(self.side_by_side(size))) for size in sizes]
                play(vectors, session, tally, self.figures)

    def side_by_side(self, games: int) -> AnyVectorEnv:
        if self.make_vector:
            return self.make_vector(games, self.max_steps)
        return SyncVectorEnv([self._make_for_vector] * games, copy=False)

    def _make_for_vector(self) -> AnyEnv:
        env = TransformReward(self.make(), partial(as_number, "The reward"))
        return TimeLimit(env, self.max_steps) if self.max_steps else env
