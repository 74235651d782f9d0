"""A Play stream: builds a batch from each game's last step, learns it, then chooses."""

import numpy as np

from qport_api import limits
from qport_api.columns import Endings, Ints, Words, pack
from qport_api.endings import ABANDONED, RUNNING, TERMINATED
from qport_api.refusals import invalid
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.base import VISITS
from qport_server.learners.batch import Batch
from qport_server.learners.rng import signed
from qport_server.steps import decode
from qport_server.storage.arrays import TrackedArrays
from qport_server.table.table import Table

_REMEMBERED_GROUPS = 64
# Thousands of unfinished games would push a run's last real episodes out of its history.
_LISTED_ABANDONED = 100


class Playing:
    def __init__(self, table: Table, first: pb.PlayRequest) -> None:
        self.table = table
        self.run = decode.read_run(first.run, first.evaluate)
        self.can_resume = first.HasField("stamp")
        self._resume = first.resume if first.HasField("resume") else None
        self._seed = signed(first.seed) if first.HasField("seed") else None
        self._games = table.new_games(TrackedArrays())
        self._requests = 0
        # The numbers of the games in requests without ids, by first_game_id.
        self._groups: dict[int, Ints] = {}

    def step(self, request: pb.PlayRequest) -> bytes:
        """Answer a request with a serialized PlayResponse."""
        table, greedy = self.table, self.run.evaluation
        if self._resume is not None:
            self._restore(self._resume)
        endings = decode.read_endings(request, decode.count_entries(table, request))
        seen = decode.read_observations(table, request, endings, TERMINATED)
        games = self._numbers(request, len(endings))
        states, actions, repeat = self._games.recall(games)
        if repeat >= 0:
            raise invalid(
                f"Game {request.game_ids[repeat]} is in the request twice, but a game takes one "
                "step in a request. Give each game its own id."
            )
        rewards = decode.read_rewards(request.rewards, actions, endings)
        if figures := decode.read_figures(request.figures, endings):
            table.history.check_room(self.run, figures)
        stamp = request.stamp
        resent = table.stamps.is_resend(stamp)
        next_states = table.find_states(seen.names, endings, TERMINATED, add=not greedy)

        legal = self._games.swap_legal(games, seen.legal, table.all_legal)
        batch = Batch(games, states, legal, actions, rewards, next_states, seen.legal, endings)
        table.absorb(batch, self._games, self.run, figures, stamp, resent)
        self._requests += 1
        chance = (
            None if self._seed is None else (self._seed, signed(stamp.sequence) or self._requests)
        )
        chosen = table.choose(next_states, seen.legal, endings, greedy=greedy, chance=chance)
        self._games.remember(games, next_states, chosen, endings)
        if self._games.crowded:
            self.abandon(keep=self._games.limit)
        reply = pack(pb.PlayResponse, actions=chosen)
        return reply + self._unseen(next_states, endings) if greedy else reply

    def abandon(self, keep: int = 0) -> None:
        """Record unfinished episodes as abandoned, all but the `keep` that were heard last."""
        self.table.record(self._games.tidy(keep)[:_LISTED_ABANDONED], self.run, {})
        self._groups.clear()

    def _numbers(self, request: pb.PlayRequest, entries: int) -> Ints:
        if request.game_ids or not entries:
            return self._number(decode.required("game_ids", request.game_ids, entries, np.uint64))
        first = request.first_game_id
        if first not in self._groups:
            if len(self._groups) >= _REMEMBERED_GROUPS:
                self._groups.clear()
            self._groups[first] = self._number(np.arange(first, first + entries, dtype=np.uint64))
        if len(games := self._groups[first]) != entries:
            raise invalid(
                f"The request has {entries:,} entries and no game_ids, so it must hold the same "
                f"{len(games):,} games as before. Send game_ids for games that come and go."
            )
        return games

    def _number(self, ids: Words) -> Ints:
        return self._games.numbers(ids, np.zeros(len(ids), np.uint8))

    def _restore(self, running: pb.RunningGames) -> None:
        table, count = self.table, len(running.game_ids)
        endings = np.zeros(count, np.uint8)
        seen = decode.read_observations(table, running.observations, endings, ABANDONED)
        actions = decode.read_actions(table, running.actions, seen.legal, endings)
        scores = decode.column("scores", running.scores, count, np.float64)
        for score in scores[~(np.abs(scores) <= limits.MAGNITUDE**2)]:
            raise decode.out_of_range("A score to resume", score)
        steps = decode.column("steps", running.steps, count, np.uint64)
        # The states exist already, unless a power cut took the last second.
        states = table.find_states(seen.names, endings, ABANDONED, add=not self.run.evaluation)
        games = self._number(np.asarray(running.game_ids, np.uint64))
        self._games.remember(games, states, actions, endings)
        self._games.resume(games, scores, steps)
        self._games.swap_legal(games, seen.legal, table.all_legal)
        self._resume = None

    def _unseen(self, states: Ints, endings: Endings) -> bytes:
        visited = self.table.cells.rows[states[endings == RUNNING], VISITS].any(axis=1)
        return pb.PlayResponse(unseen=len(visited) - int(visited.sum())).SerializeToString()
