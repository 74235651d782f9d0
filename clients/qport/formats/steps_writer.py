"""Writes a table's kept steps as a recording."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from qport.formats.recording import RecordingRows
from qport.schema.steps import Transition
from qport_api.endings import ABANDONED, TERMINATED, TRUNCATED
from qport_api.v1.learner_pb2 import LearnRequest, Observations
from qport_api.v1.tables_pb2 import TableSummary


def write_steps(file: BinaryIO, table: TableSummary, parts: Iterable[LearnRequest]) -> int:
    """Return how many steps were written."""
    names = [feature.name for feature in table.features]
    rows, count = RecordingRows(names, table.actions, itertools.count(1)), 0
    file.write(rows.header.encode())
    for part in parts:
        lines = rows.lines(_transitions(part))
        file.write("".join(lines).encode())
        count += len(lines)
    return count


def _transitions(part: LearnRequest) -> Iterator[Transition]:
    entries = len(part.actions)
    endings = np.zeros(entries, int)
    flags = {TRUNCATED: part.truncated, TERMINATED: part.terminated, ABANDONED: part.abandoned}
    for ending, flagged in flags.items():
        endings[np.flatnonzero(flagged)] = ending
    return zip(
        part.game_ids or [0] * entries,
        *_columns(part.observations, entries),
        part.actions,
        part.rewards or [0.0] * entries,
        *_columns(part.next_observations, entries),
        endings.tolist(),
        [None] * entries,
        strict=True,
    )


def _columns(observations: Observations, entries: int) -> tuple[Any, Any]:
    def rows(column: Any) -> Any:
        return np.reshape(column, (entries, -1)).tolist() if column else [None] * entries

    return observations.keys or rows(observations.features), rows(observations.legal)
