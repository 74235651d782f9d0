"""A copy of a table's network, and the exploring that goes with it."""

from collections.abc import Callable

import numpy as np

from qport.players.local.vector_replica import draw_from
from qport_api.columns import Bools, Floats, Ints
from qport_api.network import Network, far_outside, hold_length
from qport_api.policy import choose
from qport_api.v1.learner_pb2 import PolicyChanges


class NetworkReplica:
    """One thread may choose while another applies changes: the network is replaced whole.

    As on the server, a game holds each random action for a while. A hold is an action and how many
    more steps it lasts, and the caller keeps one for each running episode.
    """

    def __init__(self) -> None:
        self._epsilon = 0.0
        self._network: Network
        # The lowest and highest familiar value of each feature.
        self._familiar: Floats

    def apply(self, changes: PolicyChanges) -> bool:
        self._epsilon = changes.epsilon
        if changes.HasField("network"):
            self._network = Network.from_message(changes.network)
            self._familiar = np.reshape(changes.familiar, (2, -1))
        return True

    def unseen(self, observations: Floats) -> Bools:
        return far_outside(observations, self._familiar)

    def choose(
        self, observation: Floats, legal: list[bool], hold: list[int], draw: Callable[[], float]
    ) -> int:
        """For one game, whose observation is 1 x features."""
        action, steps = hold
        if steps > 1 and legal[action]:
            hold[1] -= 1
            return action
        values, epsilon, luck = self._network.values(observation)[0].tolist(), self._epsilon, draw()
        action = choose(values, legal, epsilon, False, luck)
        hold[:] = action, hold_length(draw()) if luck < epsilon else 0
        return action

    def choose_many(
        self, observations: Floats, legal: Bools | None, holds: Ints, rng: np.random.Generator
    ) -> Ints:
        """`holds` is games x 2."""
        held, steps = holds.T
        holding = steps > 1
        if legal is not None:
            holding &= legal[np.arange(len(held)), held]
        exploring = np.flatnonzero(~holding & (rng.random(len(held)) < self._epsilon))
        values = self._network.values(observations)
        values[exploring] = 0.0
        actions = np.where(holding, held, draw_from(values, legal, False, rng))
        held[:], steps[:] = actions, np.where(holding, steps - 1, 0)
        steps[exploring] = list(map(hold_length, rng.random(len(exploring)).tolist()))
        return actions
