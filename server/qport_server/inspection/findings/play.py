"""A table's latest kept steps, linked into their episodes and valued as the table stands."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qport_api.columns import Bools, Floats, Ints, Words
from qport_api.endings import RUNNING, TERMINATED
from qport_api.network import Network
from qport_api.v1.learner_pb2 import OpenTableRequest
from qport_server.hosting.step_reader import StepReader
from qport_server.hosting.writer import Host
from qport_server.inspection.sample import Sample, bins_of
from qport_server.inspection.scan import give_way
from qport_server.learners.network import NetworkLearner
from qport_server.learners.transitions import NO_ACTION, Observations, Transitions
from qport_server.table.kept_steps import STEPS, Contents
from qport_server.table.table import Table

NO_STEP = -1

_MOST_STEPS, _MOST_NETWORK_STEPS, _MOST_NUMBERS = 100_000, 30_000, 2_000_000
# A long episode is cut into parts, which count as independent of each other.
_LONGEST_PART = 200
_NEIGHBOURHOODS = 32
# A reward that is discounted below this no longer counts.
_NEGLIGIBLE = 1e-3

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Play:
    """Each array has a row for each step, oldest first."""

    spec: OpenTableRequest
    # Whether the learner has states, and whether it has values, and not preferences.
    tabular: bool
    valued: bool
    # The steps that the table had learned before these, or None if some in between were not kept.
    start: int | None
    features: Floats  # steps x features
    bins: Ints  # steps x features
    # Numbered from 0. A network's are neighbourhoods of like observations.
    states: Ints
    actions: Ints
    rewards: Floats
    terminated: Bools
    # The game's next step in the same episode, or NO_STEP.
    following: Ints
    # Steps with the same number are from one episode, and so are not independent.
    episodes: Ints
    # The values of the action taken, of the best one, and of the best in the next state.
    # All are 0 unless it is `valued`.
    values: Floats
    best_values: Floats
    next_values: Floats

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def targets(self) -> Floats:
        """What Q-learning moves each step's value towards."""
        return self.rewards + self.spec.settings.discount * self.next_values

    def discounted(self, terms: Floats, factor: float) -> Floats:
        """Add to each step's term those of the rest of its episode, by doubling the reach."""
        sums, ahead = np.append(terms, 0), np.append(self.following, NO_STEP)
        while factor > _NEGLIGIBLE and (ahead != NO_STEP).any():
            sums, ahead, factor = sums + factor * sums[ahead], ahead[ahead], factor**2
        return sums[:-1]


def numbered(*columns: Ints | Bools | Words) -> Ints:
    """Number the distinct combinations of these columns from 0."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, ranks = np.unique(column, return_inverse=True)
        numbers = np.unique(numbers * len(distinct) + ranks, return_inverse=True)[1]
    return numbers


async def latest_play(host: Host) -> Play | None:
    """Return None if the table keeps no step."""
    table = host.table
    network = isinstance(table.learner, NetworkLearner)
    width = table.kept_steps.row_bytes // 8 + len(table.spec.actions) // 8
    most = min(_MOST_NETWORK_STEPS if network else _MOST_STEPS, 2 * _MOST_NUMBERS // max(width, 1))
    (blocks, tail), kept, learned = await host.write(
        lambda table: (table.kept_steps.contents(), len(table.kept_steps), table.transitions)
    )
    wanted = np.cumsum(blocks[::-1, STEPS])[::-1] - blocks[:, STEPS] < most
    parts, sample = [], await Sample.of(host)
    async for steps in StepReader(host, Contents(blocks[wanted], tail)).in_order():
        if sample:
            parts.append(await asyncio.to_thread(_network_columns, steps, sample.network))
        else:
            parts.append(await host.run(partial(_tabular_columns, steps), slow=True))
        await give_way()
    if not any((part["actions"] != NO_ACTION).any() for part in parts):
        return None
    return await asyncio.to_thread(_link, table, parts, learned if kept >= learned else None)


def _network_columns(steps: Transitions, network: Network) -> Columns:
    return _columns(steps, lambda seen: network.values(seen.features))


def _tabular_columns(steps: Transitions, table: Table) -> Columns:
    learner = table.tabular
    states, _ = learner.states.find(
        learner.codec.encode(steps.observations), steps.observations.present
    )
    columns = _columns(steps, lambda seen: learner.values(seen) * (not learner.softmax))
    return columns | {"states": states}


def _columns(steps: Transitions, values_of: Callable[[Observations], Floats]) -> Columns:
    before, after = steps.observations, steps.next_observations
    values, later = values_of(before), values_of(after)
    return {
        "games": steps.games,
        "endings": steps.endings,
        "actions": steps.actions,
        "rewards": steps.rewards,
        "features": before.features,
        "values": values[np.arange(len(values)), steps.actions],
        "best_values": np.where(before.legal, values, -np.inf).max(axis=1),
        "next_values": np.where(after.legal, later, -np.inf).max(axis=1) * after.present,
    }


def _link(table: Table, parts: Sequence[Columns], learned: int | None) -> Play:
    spec = table.spec
    for part in parts:  # A key's words are no features.
        part["features"] = part["features"][:, : len(spec.features)]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    # An entry with no action abandons its game's episode, so it goes only once that is known.
    order = np.argsort(joined["games"], kind="stable")
    games, running = joined["games"][order], joined["endings"][order] == RUNNING
    acted = joined["actions"] != NO_ACTION
    linked = (games[1:] == games[:-1]) & (games[1:] != 0) & running[:-1] & acted[order[1:]]
    following, episodes = np.full(len(order), NO_STEP), np.empty(len(order), np.int64)
    following[order[:-1][linked]] = (np.cumsum(acted) - 1)[order[1:][linked]]
    episodes[order] = np.cumsum(
        np.append(True, ~linked) | (np.arange(len(order)) % _LONGEST_PART == 0)
    )

    steps = {name: column[acted] for name, column in joined.items()}
    features, tabular = steps["features"], "states" in steps
    return Play(
        spec=spec,
        tabular=tabular,
        valued=not table.learner.softmax,
        start=None if learned is None else learned - len(features),
        features=features,
        bins=bins_of(spec.features, features) if spec.features else features.astype(np.int64),
        states=numbered(steps["states"] if tabular else _neighbourhoods(features)),
        actions=steps["actions"],
        rewards=steps["rewards"],
        terminated=steps["endings"] == TERMINATED,
        following=following[acted],
        episodes=episodes[acted],
        values=steps["values"],
        best_values=steps["best_values"],
        next_values=steps["next_values"],
    )


def _neighbourhoods(features: Floats) -> Ints:
    """Return the nearest of a few observations, by ranks, which no unit or outlier sways."""
    random = np.random.default_rng(0)
    scale = np.sort(features[random.integers(len(features), size=256)], axis=0)
    ranks = np.column_stack([*map(np.searchsorted, scale.T, features.T)]).astype(np.float32)
    centres = ranks[random.integers(len(ranks), size=_NEIGHBOURHOODS)]
    nearest: Ints = ((centres**2).sum(axis=1) - 2 * ranks @ centres.T).argmin(axis=1)
    return nearest
