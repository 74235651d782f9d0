"""The names that people use for learners, and the range of each setting."""

import math

from qport_api.v1.learner_pb2 import Algorithm, Settings

# The lowest and highest value of each setting, and the rule in words.
RANGES = {
    "learning_rate": (math.ulp(0), 1, "above 0 and at most 1"),
    "discount": (0, 1, "from 0 to 1"),
    "epsilon": (0, 1, "from 0 to 1"),
    "trace_decay": (0, 1, "from 0 to 1"),
    "planning_steps": (1, 100_000, "from 1 to 100,000"),
}


def learner_name(algorithm: Algorithm.ValueType) -> str:
    """ALGORITHM_Q_LEARNING is "q-learning"."""
    return Algorithm.Name(algorithm).removeprefix("ALGORITHM_").lower().replace("_", "-")


ALGORITHMS = {learner_name(algorithm): algorithm for algorithm in Algorithm.values() if algorithm}


def carried_over(old: Settings, algorithm: Algorithm.ValueType) -> Settings:
    """Return what a table that is made from another starts with, where nothing else is asked for.

    Another learner does better with its own rates, so it gets only the discount and the seed.
    """
    if algorithm in (0, old.algorithm):
        return old
    return Settings(algorithm=algorithm, discount=old.discount, seed=old.seed)
