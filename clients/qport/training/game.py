"""Describes a game well enough for the command line to play it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit

from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import Features, Settings
from qport.training.loop import AnyEnv, AnyVectorEnv, play
from qport.training.tally import Tally
from qport_api import limits

# From this many games up, it pays to step one half while the server answers the other.
_PIPELINED_GAMES = 2_048


@dataclass(frozen=True, kw_only=True)
class Game:
    """To be played by worker processes, it must be picklable."""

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

    def play(self, config: SessionConfig, tally: Tally) -> None:
        """Open the table, and play until the tally's budget is spent."""
        games = int(min(self.games, max(1, tally.episode_budget)))
        with Session(config) as session, ExitStack() as opened:
            if games == 1 or config.local:
                singles = [opened.enter_context(self.make()) for _ in range(games)]
                play(singles, session, tally, self.figures, self.max_steps)
            else:
                parts = max(1 + (games >= _PIPELINED_GAMES), -(-games // limits.ENTRIES))
                sizes = [(games + part) // parts for part in range(parts)]
                vectors = [opened.enter_context(closing(self._vector(size))) for size in sizes]
                play(vectors, session, tally, self.figures)

    def _vector(self, size: int) -> AnyVectorEnv:
        if self.make_vector:
            return self.make_vector(size, self.max_steps)
        limit = self.max_steps
        return SyncVectorEnv(
            [lambda: TimeLimit(self.make(), limit) if limit else self.make()] * size
        )
