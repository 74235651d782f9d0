"""Asks the server about its tables, and gives the answers in the form that --json prints."""

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any
from urllib.parse import unquote

import numpy as np

from qport.errors import QportError
from qport.inspection.curves import Curves, Selection
from qport.inspection.filters import read_conditions
from qport.rpc.connection import Connection
from qport.schema.settings import features_from_wire, settings_as_json, settings_from_wire
from qport_api.best import best_actions, softmax, tried_values
from qport_api.columns import Floats
from qport_api.display import is_ignored, show_bins
from qport_api.v1 import tables_pb2 as pb
from qport_api.v1.checkpoints_pb2 import Checkpoint, ListCheckpointsRequest
from qport_api.v1.checkpoints_pb2_grpc import CheckpointServiceStub
from qport_api.v1.learner_pb2 import ALGORITHM_NETWORK, Feature

Json = dict[str, Any]

ORDERS = {
    "visits": pb.STATE_ORDER_UNSPECIFIED,
    "highest": pb.STATE_ORDER_HIGHEST_VALUE,
    "lowest": pb.STATE_ORDER_LOWEST_VALUE,
}


class Inspector:
    """Reads a server's tables. Calls are not retried: make them inside `connection.once()`."""

    def __init__(self, connection: Connection) -> None:
        self._stub = connection.tables
        self._checkpoints = CheckpointServiceStub(connection.channel)

    def tables(self) -> list[Json]:
        return list(map(_summary, self._stub.ListTables(pb.ListTablesRequest(scores=True)).tables))

    def pulse(self, seconds: float) -> list[Json]:
        """List the tables with no scores, which waits for none of them, or give up in time."""
        reply = self._stub.ListTables(pb.ListTablesRequest(), timeout=seconds)
        return list(map(_summary, reply.tables))

    def table(self, name: str) -> Json:
        table = self._get(name)
        kinds = features_from_wire(table.features)
        return _summary(table) | {
            "features": {name: "float" if kind is float else kind for name, kind in kinds.items()},
            "actions": list(table.actions),
            "runs": list(map(_run, self._runs(name))),
        }

    def importance(self, name: str) -> dict[str, float]:
        """Return each feature's share, the largest first. Ignored features are left out."""
        shares = self._stub.WeighFeatures(pb.WeighFeaturesRequest(table=name)).shares
        pairs = sorted(zip(self._get(name).features, shares, strict=True), key=lambda one: -one[1])
        return {feature.name: share for feature, share in pairs if not is_ignored(feature)}

    def diagnosis(self, name: str) -> Json:
        reply = self._stub.Diagnose(pb.DiagnoseRequest(table=name))
        findings = [
            {"kind": one.kind, "evidence": one.evidence, "fix": one.fix} for one in reply.findings
        ]
        return {"findings": findings, "unjudged": reply.unjudged or None}

    def states(
        self, name: str, where: Sequence[str], key_part: str, order: str | None, limit: int
    ) -> Json:
        """With no `order`, give the most visited, or all in the features' order if they fit."""
        table = self._get(name)
        spans = read_conditions(table.features, where)
        reply = self._stub.ListStates(
            pb.ListStatesRequest(
                table=name,
                spans=spans,
                key_part=key_part,
                order=ORDERS[order or "visits"],
                limit=limit,
            )
        )
        listed = _observations(table, reply) if _is_network(table) else _states(table, reply)
        if not order and len(listed) == reply.matching:
            listed.sort(key=lambda row: row[0])
        return {"matching": reply.matching, "listed": [state for _, state in listed]}

    def policy_map(self, name: str, axes: Sequence[str], where: Sequence[str]) -> Json:
        """Each grid is a list of rows along the last axis, with None in an unvisited square.

        A square's "best" lists the actions that lead it. On a tie, "actions" has None.
        """
        table = self._get(name)
        names = [feature.name for feature in table.features]
        if unknown := [axis for axis in axes if axis not in names]:
            raise QportError(f'Table "{name}" has no feature {unknown[0]!r}. Pick another.')
        positions = [names.index(axis) for axis in axes]
        spans = read_conditions(table.features, where)
        reply = self._stub.MapPolicy(pb.MapPolicyRequest(table=name, axes=positions, spans=spans))
        labels = [
            _labels(table.features[position], axis)
            for position, axis in zip(positions, reply.axes, strict=True)
        ]
        shape = len(labels[1]) if len(labels) > 1 else 1, len(labels[0])
        visited = np.reshape(reply.visits, shape) > 0
        best = np.reshape(reply.best, (*shape, len(table.actions)))
        shown = dict.fromkeys(("visits", "values", "shares"), visited)
        shown["actions"] = best.sum(axis=2) == 1
        grids = {
            name: np.where(has, np.reshape(getattr(reply, name), shape), np.array(None)).tolist()
            for name, has in shown.items()
        }
        grids["best"] = [[np.flatnonzero(flags).tolist() or None for flags in row] for row in best]
        if table.preferences:
            grids["probabilities"] = np.reshape(reply.probabilities, best.shape).round(4).tolist()
        merged = [int(np.diff(axis.bounds).max(initial=1)) for axis in reply.axes]
        return {"labels": labels, "bins_per_square": merged} | grids

    def curves(self, name: str, selection: Selection) -> Curves:
        return Curves(self._episodes(name, selection.numbers(name, self._runs(name))))

    def evaluations(self, name: str, most: int) -> list[pb.ListEpisodesResponse]:
        """Return the latest evaluation runs."""
        numbers = [run.number for run in self._runs(name) if run.evaluation][-most:]
        return self._episodes(name, numbers) if numbers else []

    def checkpoints(self, name: str) -> Sequence[Checkpoint]:
        return self._checkpoints.ListCheckpoints(ListCheckpointsRequest(table=name)).checkpoints

    def _episodes(self, name: str, numbers: Sequence[int]) -> list[pb.ListEpisodesResponse]:
        return list(self._stub.ListEpisodes(pb.ListEpisodesRequest(table=name, numbers=numbers)))

    def _get(self, name: str) -> pb.TableSummary:
        return self._stub.GetTable(pb.GetTableRequest(table=name)).table

    def _runs(self, name: str) -> Sequence[pb.RunSummary]:
        return self._stub.ListRuns(pb.ListRunsRequest(table=name)).runs


def _is_network(table: pb.TableSummary) -> bool:
    return table.settings.algorithm == ALGORITHM_NETWORK


def _summary(table: pb.TableSummary) -> Json:
    return {
        "table": table.name,
        "settings": settings_as_json(settings_from_wire(table.settings)),
        "preferences": table.preferences,
        "steps": table.transitions,
        "kept_steps": table.kept_steps,
        "states": None if _is_network(table) else table.states,
        "td_error": table.td_error if table.HasField("td_error") else None,
        "episodes": table.episodes,
        "recent_score": table.recent_score if table.recent_episodes else None,
        "recent_episodes": table.recent_episodes,
        "clients": [
            {
                "id": client.id,
                "address": unquote(client.peer.partition(":")[2]),
                "game": client.game,
                "evaluation": client.evaluation,
                "observations": client.entries,
            }
            for client in table.clients
        ],
    }


def _run(run: pb.RunSummary) -> Json:
    episodes = run.terminated + run.truncated
    return {
        "run": run.number,
        "game": run.run.game,
        "evaluation": run.evaluation,
        "episodes": episodes,
        "terminated": run.terminated,
        "abandoned": run.abandoned,
        "mean_score": run.mean_score if episodes else None,
        "mean_steps": run.mean_steps if episodes else None,
    }


def _labels(feature: Feature, axis: pb.MapPolicyResponse.Axis) -> list[str]:
    if feature.real:
        feature = Feature(bins=Feature.Bins(edges=axis.edges))
    return [show_bins(feature, *span) for span in pairwise(axis.bounds)]


def _states(table: pb.TableSummary, reply: pb.ListStatesResponse) -> list[tuple[Any, Json]]:
    """Return each state after what to sort it by."""
    places = list(reply.keys) or np.reshape(reply.bins, (-1, len(table.features) or 1)).tolist()
    columns = np.reshape([reply.values, reply.visits], (2, -1, len(table.actions)))
    listed = []
    for place, values, visits in zip(places, *columns, strict=True):
        state: Json = {"key": place} if isinstance(place, str) else _bins(table.features, place)
        state |= _values(table, values, visits) | {"visits": _by_action(table, visits.astype(int))}
        listed.append((place, state))
    return listed


def _observations(table: pb.TableSummary, reply: pb.ListStatesResponse) -> list[tuple[Any, Json]]:
    """The same, for a network."""
    names = [feature.name for feature in table.features]
    places = np.reshape(reply.features, (-1, len(names))).tolist()
    columns = np.reshape([reply.values, reply.legal], (2, -1, len(table.actions)))
    listed = []
    for place, values, legal in zip(places, *columns, strict=True):
        numbers = dict(zip(names, place, strict=True))
        state = {"features": numbers, "ranges": {name: f"{numbers[name]:.5g}" for name in names}}
        listed.append((place, state | _values(table, values, legal)))
    return listed


def _values(table: pb.TableSummary, values: Floats, visits: Floats) -> Json:
    known = {
        "values": _by_action(table, values),
        "valued": list(compress(table.actions, visits)),
        "best": list(compress(table.actions, best_actions(values, visits))),
    }
    if table.preferences:
        known["probabilities"] = _by_action(table, softmax(tried_values(values, visits)))
    return known


def _by_action(table: pb.TableSummary, numbers: Floats) -> Json:
    return dict(zip(table.actions, numbers.tolist(), strict=True))


def _bins(features: Sequence[Feature], bins: list[int]) -> Json:
    pairs = list(zip(features, bins, strict=True))
    return {
        "bins": {feature.name: index for feature, index in pairs},
        "ranges": {feature.name: show_bins(feature, index, index + 1) for feature, index in pairs},
    }
