"""Asks the server about its tables, and gives the answers in the form that --json prints."""

from collections.abc import Sequence
from itertools import compress, pairwise
from typing import Any
from urllib.parse import unquote

import numpy as np

from qport.errors import QportError
from qport.inspection.curves import Curves, Selection
from qport.inspection.filters import read_condition
from qport.rpc.connection import Connection
from qport.schema.settings import features_from_wire, settings_as_json, settings_from_wire
from qport_api.best import best_actions
from qport_api.display import show_bins
from qport_api.policy import probabilities
from qport_api.v1 import tables_pb2 as pb
from qport_api.v1.learner_pb2 import Feature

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

    def tables(self) -> list[Json]:
        return list(map(_summary, self._stub.ListTables(pb.ListTablesRequest(scores=True)).tables))

    def table(self, name: str) -> Json:
        table = self._get(name)
        return _summary(table) | {
            "features": features_from_wire(table.features),
            "actions": list(table.actions),
            "runs": list(map(_run, self._runs(name))),
        }

    def findings(self, name: str) -> list[Json]:
        return [
            {"kind": finding.kind, "evidence": finding.evidence, "fix": finding.fix}
            for finding in self._stub.Diagnose(pb.DiagnoseRequest(table=name)).findings
        ]

    def states(
        self, name: str, where: Sequence[str], key_part: str, order: str | None, limit: int
    ) -> Json:
        """With no `order`, give the most visited, or all in the features' order if they fit."""
        table = self._get(name)
        spans = [read_condition(table.features, condition) for condition in where]
        reply = self._stub.ListStates(
            pb.ListStatesRequest(
                table=name,
                spans=spans,
                key_part=key_part,
                order=ORDERS[order or "visits"],
                limit=limit,
            )
        )
        values, visits = (
            np.reshape(column, (-1, len(table.actions))).tolist()
            for column in (reply.values, reply.visits)
        )
        places = list(reply.keys) or np.reshape(reply.bins, (-1, len(table.features) or 1)).tolist()
        rows = list(zip(places, values, visits, strict=True))
        if not order and len(rows) == reply.matching:
            rows.sort()
        return {"matching": reply.matching, "listed": [_state(table, *row) for row in rows]}

    def policy_map(self, name: str, axes: Sequence[str], where: Sequence[str]) -> Json:
        """Each grid is a list of rows along the last axis, with None in an unvisited square.

        A square's "best" lists the actions that lead it. On a tie, "actions" has None.
        """
        table = self._get(name)
        names = [feature.name for feature in table.features]
        if unknown := [axis for axis in axes if axis not in names]:
            raise QportError(f'Table "{name}" has no feature {unknown[0]!r}. Pick another.')
        positions = [names.index(axis) for axis in axes]
        spans = [read_condition(table.features, condition) for condition in where]
        reply = self._stub.MapPolicy(pb.MapPolicyRequest(table=name, axes=positions, spans=spans))
        labels = [
            [show_bins(table.features[position], *span) for span in pairwise(axis.bounds)]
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
        return {"labels": labels} | grids

    def curves(self, name: str, selection: Selection) -> Curves:
        numbers = selection.numbers(name, self._runs(name))
        request = pb.ListEpisodesRequest(table=name, numbers=numbers)
        return Curves(list(self._stub.ListEpisodes(request)))

    def _get(self, name: str) -> pb.TableSummary:
        return self._stub.GetTable(pb.GetTableRequest(table=name)).table

    def _runs(self, name: str) -> Sequence[pb.RunSummary]:
        return self._stub.ListRuns(pb.ListRunsRequest(table=name)).runs


def _summary(table: pb.TableSummary) -> Json:
    return {
        "table": table.name,
        "settings": settings_as_json(settings_from_wire(table.settings)),
        "preferences": table.preferences,
        "steps": table.transitions,
        "states": table.states,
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


def _state(
    table: pb.TableSummary, place: str | list[int], values: list[float], visits: list[float]
) -> Json:
    def by_action(numbers: Sequence[float]) -> Json:
        return dict(zip(table.actions, numbers, strict=True))

    best = best_actions(np.array(values), np.array(visits))
    state: Json = {"key": place} if isinstance(place, str) else _bins(table.features, place)
    state |= {
        "values": by_action(values),
        "visits": by_action(list(map(int, visits))),
        "best": list(compress(table.actions, best)),
    }
    if table.preferences:
        tried = [count > 0 for count in visits]
        chances = probabilities(values, tried, softmax=True) if any(tried) else [0.0] * len(tried)
        state["probabilities"] = by_action(chances)
    return state


def _bins(features: Sequence[Feature], bins: list[int]) -> Json:
    pairs = list(zip(features, bins, strict=True))
    return {
        "bins": {feature.name: index for feature, index in pairs},
        "ranges": {feature.name: show_bins(feature, index, index + 1) for feature, index in pairs},
    }
