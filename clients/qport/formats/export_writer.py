"""Writes a snapshot as it arrives: whole as JSON, as a policy alone, or as CSV."""

import csv
import io
import json
from collections.abc import Iterable
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from google.protobuf import json_format
from google.protobuf.message import Message

from qport.errors import QportError
from qport.formats.cells import UNSAFE_CELL, text_cell
from qport.formats.export_format import (
    HEAD_FIELDS,
    NETWORK_VERSION,
    POLICY,
    STATES_VERSION,
    TABLE,
    States,
)
from qport.formats.samples import Samples, network_samples
from qport_api.best import best_actions
from qport_api.display import show_bins
from qport_api.network import Network
from qport_api.snapshots import VALUES, VISITS, is_count
from qport_api.v1 import snapshots_pb2 as pb
from qport_api.v1.learner_pb2 import Feature

Parts = Iterable[pb.SnapshotPart]


def write_table(file: BinaryIO, head: pb.SnapshotHead, parts: Parts) -> int:
    """Each of these writers returns how many states it wrote."""
    lists, count = _Lists(file, head, TABLE, ["runs", "model", "states"]), 0
    for part in parts:
        if part.HasField("run"):
            lists.add("runs", _json(_as_dict(part.run)))
        elif part.HasField("model"):
            values = np.asarray(part.model.values).tolist()
            lists.add("model", _json({"name": part.model.name, "values": values}))
        else:
            states = _read(head, part)
            lists.add("states", _state_lines(states, head.layers))
            count += len(states.cells)
    lists.finish()
    return count


def write_policy(file: BinaryIO, head: pb.SnapshotHead, parts: Parts) -> int:
    if head.HasField("network"):
        tolerance, answered = network_samples(head)
        lists = _Lists(file, head, POLICY, ["samples"], tolerance=tolerance)
        lists.add("samples", b",\n".join(map(_json, answered)))
        lists.finish()
        return 0
    lists, samples, count = _Lists(file, head, POLICY, ["states", "samples"]), Samples(head), 0
    for part in parts:
        names, cells = _read(head, part)
        # A state whose values are all zero gives the same answers when it is left out.
        kept = np.flatnonzero(cells[:, VALUES].any(axis=1))
        states = States(
            [names[n] for n in kept] if isinstance(names, list) else names[kept], cells[kept]
        )
        if len(kept):
            lists.add("states", _state_lines(states, ["values"]))
            samples.watch(states)
            count += len(kept)
    for sample in samples.answered():
        lists.add("samples", _json(sample))
    lists.finish()
    return count


def write_csv(file: BinaryIO, head: pb.SnapshotHead, parts: Parts) -> int:
    if head.HasField("network"):
        raise QportError(
            f'Table "{head.table}" has a network, and so no states to list as CSV. Name a .json '
            "or .onnx file, or pass --steps for the steps that it learned from."
        )
    header = [*([feature.name for feature in head.features] or ["key"]), "best action"]
    header += [f"{kind} of {action}" for kind in ("value", "visits") for action in head.actions]
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(text_cell, header))
    # Without the byte-order mark, Excel garbles any name that is not ASCII.
    file.write(line.getvalue().encode("utf-8-sig"))
    actions = pl.Series([text_cell(action) for action in head.actions])
    ranges = [_ranges(feature) for feature in head.features]
    count = 0
    for part in parts:
        names, cells = _read(head, part)
        if isinstance(names, list):
            columns = [pl.Series(names).str.replace(f"^({UNSAFE_CELL})", "'${1}")]
        else:
            columns = [
                pl.Series(bins) if feature.count else texts[bins]
                for feature, texts, bins in zip(head.features, ranges, names.T, strict=True)
            ]
        values, visits = cells[:, VALUES], cells[:, VISITS].astype(np.int64)
        best = best_actions(values, cells[:, VISITS])
        undecided = np.flatnonzero(best.sum(axis=1) != 1)
        columns.append(actions[best.argmax(axis=1)].scatter(undecided, None))
        columns += map(pl.Series, chain(values.T, visits.T))
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
        file.write(frame.write_csv(include_header=False).encode())
        count += len(cells)
    return count


class _Lists:
    """A JSON object that starts with the head's fields, and goes on with lists, an item a line."""

    def __init__(
        self, file: BinaryIO, head: pb.SnapshotHead, form: str, names: list[str], **more: Any
    ) -> None:
        known = _as_dict(head)
        known["counters"] = {
            name: int(value) if is_count(name) else value
            for name, value in sorted(head.counters.items())
        }
        fields = {"format": form, "version": STATES_VERSION} | {
            n: known[n] for n in HEAD_FIELDS[form]
        }
        if head.HasField("network"):
            network = Network.from_message(head.network).to_json()
            fields |= {"version": NETWORK_VERSION, "network": network, **more}
        file.write(b"{\n" + b",\n".join(b"%s: %s" % (_json(n), _json(fields[n])) for n in fields))
        self._file, self._unopened, self._closing = file, names, b""

    def add(self, name: str, items: bytes) -> None:
        """Add to a list, and close those before it."""
        while name in self._unopened:
            self._open_next()
        self._file.write((b"\n" if self._closing == b"]" else b",\n") + items)
        self._closing = b"\n]"

    def finish(self) -> None:
        while self._unopened:
            self._open_next()
        self._file.write(self._closing + b"\n}\n")

    def _open_next(self) -> None:
        self._file.write(b"%s,\n%s: [" % (self._closing, _json(self._unopened.pop(0))))
        self._closing = b"]"


def _read(head: pb.SnapshotHead, part: pb.SnapshotPart) -> States:
    cells = np.asarray(part.states.cells).reshape(-1, len(head.layers), len(head.actions))
    if head.features:
        return States(np.asarray(part.states.bins, np.int64).reshape(len(cells), -1), cells)
    return States(list(part.states.keys), cells)


def _state_lines(states: States, layers: Iterable[str]) -> bytes:
    columns = {"state": pl.Series(states.names)}
    for place, name in enumerate(layers):
        layer = states.cells[:, place]
        columns[name] = pl.Series(layer.astype(np.int64) if place == VISITS else layer.copy())
    return pl.DataFrame(columns).write_ndjson().encode()[:-1].replace(b"\n", b",\n")


def _ranges(feature: Feature) -> pl.Series:
    bins = range(0 if feature.count else len(feature.bins.edges) + 1)
    return pl.Series([show_bins(feature, number, number + 1) for number in bins])


def _as_dict(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()
