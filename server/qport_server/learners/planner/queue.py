"""A priority queue of states, as a tournament: node n holds the higher of nodes 2n and 2n + 1.

The second half holds each state's priority. Ties go to the lowest state, so the order depends on
the priorities alone, and a queue that is rebuilt from them carries on exactly as the old one.
"""

import numpy as np

from qport_api.columns import Floats
from qport_api.jit import inlined


def new_queue(priorities: Floats) -> Floats:
    """Return a queue with room for at least these states."""
    level = 1 << len(priorities).bit_length()
    queue = np.zeros(2 * level)
    queue[level : level + len(priorities)] = priorities
    while level := level // 2:
        queue[level : 2 * level] = queue[2 * level : 4 * level].reshape(-1, 2).max(axis=1)
    return queue


@inlined
def set_priority(queue: Floats, state: int, priority: float) -> None:
    node = len(queue) // 2 + state
    while node and queue[node] != priority:
        queue[node] = priority
        priority = max(priority, queue[node ^ 1])
        node >>= 1


@inlined
def most_urgent(queue: Floats) -> int:
    """Return the state with the highest priority, or 0 if none has any."""
    node = 1
    while node < len(queue) // 2:
        node = 2 * node + (queue[2 * node + 1] > queue[2 * node])
    return node - len(queue) // 2
