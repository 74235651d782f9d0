"""What the well-known environments need in order to learn with no flags."""

from dataclasses import dataclass, replace

from qport.envs import aliased


@dataclass(frozen=True, kw_only=True)
class Preset:
    """An environment's budget, names, bins and schedules. The defaults are for an unknown one."""

    # The training budget, and those of the planner and the network.
    steps: int = 100_000
    planner_steps: int = 50_000
    network_steps: int = 50_000
    # How many games to play side by side in a long run.
    games: int = 1
    # For an environment with no time limit of its own.
    max_steps: int = 1_000
    # Names for the numbers of an observation, and for the actions.
    features: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    bins: str | None = None
    # Where the schedules of the learners without a model start and end.
    learning_rate: tuple[float, float] = (0.5, 0.01)
    epsilon: tuple[float, float] = (1.0, 0.1)


_LAKE = Preset(games=16, features=("cell",), actions=("left", "down", "right", "up"))
_CLIFF = replace(_LAKE, actions=("up", "right", "down", "left"), max_steps=200)
_CART_POLE = Preset(
    steps=300_000,
    planner_steps=100_000,
    network_steps=10_000,
    games=16,
    features=("position", "speed", "angle", "spin"),
    actions=("left", "right"),
    bins="1,-1.5:1.5:3,-0.21:0.21:4,-1.5:1.5:6",
    learning_rate=(0.2, 0.002),
)

PRESETS = {
    "Taxi-v4": Preset(
        steps=150_000,
        planner_steps=10_000,
        games=16,
        actions=("south", "north", "east", "west", "pick up", "drop off"),
    ),
    "FrozenLake-v1": replace(_LAKE, steps=100_000, planner_steps=10_000),
    "FrozenLake8x8-v1": replace(_LAKE, steps=400_000, planner_steps=40_000),
    "CliffWalking-v1": replace(_CLIFF, steps=20_000, planner_steps=1_000),
    "CliffWalkingSlippery-v1": replace(_CLIFF, steps=150_000, planner_steps=15_000),
    "Blackjack-v1": Preset(
        steps=200_000,
        planner_steps=100_000,
        games=16,
        features=("total", "dealer", "usable ace"),
        actions=("stick", "hit"),
        learning_rate=(0.05, 0.002),
        epsilon=(1.0, 0.3),
    ),
    "CartPole-v0": _CART_POLE,
    "CartPole-v1": _CART_POLE,
    "MountainCar-v0": Preset(
        steps=500_000,
        planner_steps=150_000,
        network_steps=20_000,
        games=16,
        features=("position", "speed"),
        actions=("left", "coast", "right"),
        bins="20",
        learning_rate=(0.3, 0.005),
        epsilon=(0.1, 0.02),
    ),
    aliased.ID: Preset(steps=10_000, planner_steps=10_000, actions=("left", "right")),
}
