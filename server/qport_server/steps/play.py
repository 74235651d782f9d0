"""A Play stream: makes transitions of each game's last step and its new entry, then chooses."""

import secrets
from functools import partial
from typing import NamedTuple

import numpy as np

from qport_api.columns import Ints, Words, pack
from qport_api.endings import RUNNING, TERMINATED
from qport_api.refusals import invalid
from qport_api.v1 import learner_pb2 as pb
from qport_server.learners.rng import signed
from qport_server.learners.transitions import NO_ACTION, Transitions
from qport_server.steps.decode import Decoder, read_run, required
from qport_server.steps.last_steps import LastSteps
from qport_server.storage.arrays import TrackedArrays
from qport_server.storage.index import NONE
from qport_server.table.episodes import RunningEpisodes
from qport_server.table.table import Table

_REMEMBERED_GROUPS, _FEW_IDS = 256, 16
# More than the rewards of any episode can add up to.
_LARGEST_SCORE = 1e120


class _Games(NamedTuple):
    """The games of a request's entries."""

    slots: Ints  # In this stream.
    keys: Words  # In the table.


class PlayStream:
    """One stream's games. They are not stored: after a break, the client says where they stood."""

    def __init__(
        self, table: Table, first: pb.PlayRequest, checkpoint: Table | None = None
    ) -> None:
        """An evaluation of a `checkpoint` takes its choices, and is recorded in the table."""
        self.table, self._checkpoint = table, checkpoint
        self.run = read_run(first.run, first.evaluate)
        self._client = first.stamp.client_id
        # A client's games have the same keys on its next stream, so the learner still knows them.
        self._first_key = np.uint64(self._client or secrets.randbits(64))
        self._seed = signed(first.seed) if first.HasField("seed") else None
        self._lenient = first.refuse_in_reply
        self._running = RunningEpisodes(TrackedArrays(), table.capacity.games)
        self._last = LastSteps(table.all_legal, table.capacity.memory)
        self._requests = 0
        # The games of recent requests: by first_game_id, or by their ids if those are few.
        self._groups: dict[int | tuple[int, ...], _Games] = {}
        self._resumed = len(first.resume.game_ids) > 0
        if first.HasField("resume"):
            self._resume(first.resume)

    def step(self, request: pb.PlayRequest) -> bytes:
        """Answer a request with a serialized PlayResponse."""
        table, stamp, greedy = self.table, request.stamp, self.run.evaluation
        decoder = Decoder(table, request, lenient=self._lenient)
        slots, transitions = self._transitions(request, decoder)
        seen, endings = transitions.next_observations, transitions.endings
        figures = decoder.figures(request.figures, endings, self.run)
        if decoder.refusals:
            slots = _leave_out(list(decoder.refusals), slots, transitions)

        add_rewards = partial(self._running.add_rewards, slots)
        if not table.apply(
            transitions, run=self.run, stamp=stamp, figures=figures, add_rewards=add_rewards
        ):
            # The games were resumed from before this resend, so they still have to move along.
            add_rewards(transitions)
            self._resumed = True
        if not self._requests and self._client:
            self._take_over()
        self._requests += 1

        number = signed(stamp.sequence) or self._requests
        draw_key = None if self._seed is None else (self._seed, number)
        policy = self._checkpoint or table
        actions = policy.choose(seen, transitions.games, greedy=greedy, draw_key=draw_key)
        self._last.remember(slots, seen, actions, endings)
        if self._running.crowded:
            self._evict()
        reply = pack(pb.PlayResponse, actions=actions)
        if greedy or decoder.refusals:
            unseen = policy.learner.unfamiliar(seen)[endings == RUNNING].sum() if greedy else 0
            refusals = [why.as_message(entry) for entry, why in sorted(decoder.refusals.items())]
            reply += pb.PlayResponse(unseen=int(unseen), refusals=refusals).SerializeToString()
        return reply

    def move_to(self, table: Table) -> None:
        """Carry on with the table that a rollback has put in this one's place."""
        self.table = table
        self._last.forget_places()

    def close(self) -> None:
        """Record the unfinished episodes as abandoned, unless another stream plays them on."""
        table, client = self.table, self._client
        if not self._requests or (client and not table.interruptions.release(client, self)):
            return
        if client and client not in table.stamps:
            return  # It was forgotten, and resumes them under a new id.
        episodes, _ = self._running.abandon(keep=0)
        table.record(episodes, self.run, {})
        if client and len(episodes):
            table.interruptions.note(client, table.history.run(self.run).last_rows(episodes))

    def _transitions(self, request: pb.PlayRequest, decoder: Decoder) -> tuple[Ints, Transitions]:
        endings = decoder.endings(request)
        after = decoder.observations(request, present=endings < TERMINATED)
        slots, keys = self._games_of(request, decoder.entries)
        self._last.reserve(len(self._running.array.rows), after)
        before, actions, repeat = self._last.recall(slots, endings)
        if repeat >= 0:
            raise invalid(
                f"Game {request.game_ids[repeat]} is in the request twice, but a game takes one "
                "step in a request. Give each game its own id."
            )
        rewards = decoder.rewards(request.rewards, acted=before.present)
        return slots, Transitions(keys, before, actions, rewards, after, endings)

    def _games_of(self, request: pb.PlayRequest, entries: int) -> _Games:
        ids = request.game_ids
        if len(ids) > _FEW_IDS or len(ids) not in (0, entries):
            return self._games(required("game_ids", ids, entries, np.uint64))
        group = tuple(ids[:]) if ids or not entries else request.first_game_id
        if (games := self._groups.get(group)) is None:
            if len(self._groups) >= _REMEMBERED_GROUPS:
                self._groups.clear()
            named = group if isinstance(group, tuple) else np.arange(group, group + entries)
            games = self._groups[group] = self._games(np.array(named, np.uint64))
        if len(games.slots) != entries:
            raise invalid(
                f"The request has {entries:,} entries and no game_ids, so it must hold the same "
                f"{len(games.slots):,} games as before. Send game_ids for games that come and go."
            )
        return games

    def _games(self, ids: Words) -> _Games:
        slots = self._running.slots(ids, np.ones(len(ids), bool))
        return _Games(slots, ids + self._first_key)

    def _resume(self, games: pb.RunningGames) -> None:
        decoder = Decoder(self.table, games.observations, most=self.table.capacity.games * 2)
        ids = required("game_ids", games.game_ids, decoder.entries, np.uint64)
        seen = decoder.observations(games.observations, present=np.ones(len(ids), bool))
        actions = decoder.actions(games.actions, seen)
        scores = decoder.column("scores", games.scores, np.float64)
        if len(wild := scores[~(np.abs(scores) <= _LARGEST_SCORE)]):
            raise invalid(
                f"A score to resume is {wild[0]}, but it must be a finite number within "
                f"{_LARGEST_SCORE} of 0. Send the sum of the episode's rewards.",
                pb.REASON_BAD_REWARD,
            )
        slots = self._games(ids).slots
        self._last.reserve(len(self._running.array.rows), seen)
        self._running.resume(slots, scores, decoder.column("steps", games.steps, np.float64))
        self._last.remember(slots, seen, actions, np.full(len(ids), RUNNING, np.uint8))

    def _take_over(self) -> None:
        """Become the client's stream. If this carries on its last one, that abandoned nothing."""
        abandonment = self.table.interruptions.claim(self._client, self)
        if abandonment and self._resumed:
            self.table.history.retract(abandonment)
        elif abandonment:
            self.table.kept_steps.new_stretch()  # Its games' keys now belong to new episodes.

    def _evict(self) -> None:
        episodes, kept = self._running.abandon(keep=self._running.limit)
        self.table.record(episodes, self.run, {})
        if len(episodes):
            self.table.kept_steps.new_stretch()
        self._last.keep(kept)
        self._groups.clear()


def _leave_out(entries: list[int], slots: Ints, transitions: Transitions) -> Ints:
    """Make these entries belong to no game and teach nothing. Return the slots that are left."""
    slots, transitions.games = slots.copy(), transitions.games.copy()
    slots[entries] = transitions.games[entries] = NONE
    transitions.actions[entries], transitions.endings[entries] = NO_ACTION, RUNNING
    for observations in transitions.observations, transitions.next_observations:
        observations.present[entries] = False
    return slots
