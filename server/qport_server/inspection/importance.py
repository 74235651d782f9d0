"""WeighFeatures: permutation importance (Breiman, 2001), measured by the table's own values.

Each state gets one feature from another state. The importance is the value that it would lose by
taking the action which is best for that mixture.
"""

import asyncio
from functools import partial

import numpy as np

from qport_api.columns import Floats, Ints
from qport_api.v1 import tables_pb2 as pb
from qport_server.hosting.writer import Host
from qport_server.inspection.sample import Sample
from qport_server.inspection.scan import Slice, give_way, scan
from qport_server.inspection.states import Leaders
from qport_server.table.table import Table

_FEWEST_STATES, _MOST_STATES = 64, 1_000
_MIXTURES = 16_000


async def weigh_features(host: Host) -> pb.WeighFeaturesResponse:
    features = len(host.table.spec.features)
    if not features:
        return pb.WeighFeaturesResponse()
    states = min(max(_MIXTURES // features, _FEWEST_STATES), _MOST_STATES)
    if sample := await Sample.of(host):
        regrets = await asyncio.to_thread(_network_regrets, sample, states)
    else:
        regrets = await _tabular_regrets(host, states)
    total = sum(regrets)
    return pb.WeighFeaturesResponse(shares=[regret / (total or 1) for regret in regrets])


def _network_regrets(sample: Sample, states: int) -> list[float]:
    if not len(sample.numbers):
        return [0.0] * len(sample.features)
    drawn = np.random.default_rng(0).integers(len(sample.numbers), size=(2, states))
    own, others = sample.only(drawn[0]), sample.only(drawn[1])
    values, regrets = own.tried_values(), []
    for feature in range(len(sample.features)):
        mixed = own.numbers.copy()
        mixed[:, feature] = others.numbers[:, feature]
        regrets.append(_regret(values, sample.network.values(mixed).T))
    return regrets


async def _tabular_regrets(host: Host, states: int) -> list[float]:
    leaders = Leaders(pb.ListStatesRequest(), states)
    await scan(host, leaders.look)

    def draw(table: Table) -> tuple[Ints, Ints, Floats] | None:
        numbers = leaders.still_in(table)
        if not (visits := Slice(table, numbers).visits()).any():
            return None
        drawn = np.random.default_rng(0).choice(numbers, (2, states), p=visits / visits.sum())
        own, others = Slice(table, drawn[0]), Slice(table, drawn[1])
        return own.bins(), others.bins(), own.tried_values()

    def regret(feature: int, bins: Ints, others: Ints, values: Floats, table: Table) -> float:
        mixed, learner = bins.copy(), table.tabular
        mixed[:, feature] = others[:, feature]
        numbers, _ = learner.states.find(learner.codec.encode_bins(mixed), np.ones(states, bool))
        return _regret(values, Slice(table, numbers.clip(min=0)).tried_values())

    drawn, regrets = await host.run(draw), []
    for feature in range(len(host.table.spec.features)):
        regrets.append(await host.run(partial(regret, feature, *drawn)) if drawn else 0.0)
        await give_way()
    return regrets


def _regret(values: Floats, mixed: Floats) -> float:
    """Both are actions x states. A mixture that the table has never met says nothing."""
    mixed = np.where(np.isfinite(values), mixed, -np.inf)
    known = np.flatnonzero(np.isfinite(mixed).any(axis=0))
    lost = values.max(axis=0)[known] - values[mixed.argmax(axis=0)[known], known]
    return float(lost.sum()) / max(len(known), 1)
