"""What both ends know of a snapshot's numbers."""

# Every tabular learner has these layers. VALUES is what clients see and the greedy policy follows.
VALUES, VISITS = 0, 1


def is_count(counter: str) -> bool:
    """Whether the counter of this name is a whole number."""
    return not counter.endswith("_reward")
