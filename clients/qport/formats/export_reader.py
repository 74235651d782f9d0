"""Reads an exported table or policy a piece at a time, so that its size is no limit."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import ijson
import numpy as np
from google.protobuf import json_format
from google.protobuf.message import Message

from qport.errors import QportError
from qport_api.columns import Floats, Ints, pack
from qport_api.v1 import snapshots_pb2 as pb

Parsed = TypeVar("Parsed", bound=Message)

TABLE, POLICY, VERSION = "qport-table", "qport-policy", 1
# The fields of SnapshotHead that each format holds.
HEAD_FIELDS = {
    TABLE: ("table", "features", "actions", "softmax", "settings", "layers", "counters"),
    POLICY: ("table", "features", "actions", "softmax"),
}
_LISTS = ("runs", "model", "states")
_CHUNK_NUMBERS, _CHUNK_STATES = 65_536, 1_024
_DEPTH, _READ_BYTES = 32, 8_192


class States(NamedTuple):
    # states x features, or keys.
    names: Ints | list[str]
    # states x layers x actions
    cells: Floats


class ExportFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        fields = self._read_fields()
        if fields.get("format") not in (TABLE, POLICY):
            raise QportError(
                f'{path} is not from `qport export`: its "format" is not "{TABLE}" or "{POLICY}". '
                "Name an exported JSON file."
            )
        if fields.get("version") not in (VERSION, str(VERSION)):
            raise QportError(
                f"{path} has version {fields.get('version')!r:.60}, and this qport reads version "
                f"{VERSION}. Upgrade qport, or export the table again."
            )
        self.format: str = fields["format"]
        for name in (*HEAD_FIELDS[self.format], "states"):
            if fields.get(name) is None:
                raise self.fault(f'"{name}" is missing')
        self.head = self._parse(pb.SnapshotHead, {n: fields[n] for n in HEAD_FIELDS[self.format]})

    def parts(self) -> Iterator[bytes]:
        """Yield every SnapshotPart after the head, serialized."""
        for run in self._items("runs"):
            yield pb.SnapshotPart(run=self._parse(pb.SnapshotRun, run)).SerializeToString()
        for column in self._items("model"):
            try:
                yield pb.SnapshotPart(model=pb.SnapshotColumn(**column)).SerializeToString()
            except (TypeError, ValueError):
                raise self.fault('each item of "model" must have a name and values') from None
        for names, cells in self.states(self.head.layers):
            if isinstance(names, list):
                named = pb.SnapshotStates(keys=names).SerializeToString()
            else:
                named = pack(pb.SnapshotStates, bins=names)
            yield pack(pb.SnapshotPart, states=named + pack(pb.SnapshotStates, cells=cells))

    def states(self, layers: Sequence[str]) -> Iterator[States]:
        width = len(self.head.features) + len(layers) * len(self.head.actions)
        size, first = min(_CHUNK_STATES, 1 + _CHUNK_NUMBERS // max(width, 1)), 1
        # Unlike `_items`, this reads to the end, so it notices a file that was cut short.
        with self._open() as file:
            items = ijson.items(file, "states.item", use_float=True)
            while chunk := list(islice(items, size)):
                try:
                    yield self._as_columns(chunk, layers)
                except _Misfit:
                    for number, state in enumerate(chunk, first):
                        try:
                            self._as_columns([state], layers)
                        except _Misfit as rule:
                            raise self.fault(f"in state {number:,}, {rule}") from None
                    raise
                first += len(chunk)

    def fault(self, what: str) -> QportError:
        return QportError(
            f"{self.path} cannot be read: {what}. Correct that, or export the table again."
        )

    def _read_fields(self) -> dict[str, Any]:
        """Read the top-level fields other than lists, and stop as soon as all are known."""
        fields: dict[str, Any] = {}
        with self._open() as file:
            events = ijson.parse(file, use_float=True)
            for prefix, event, name in events:
                if prefix or event != "map_key":
                    continue
                if name not in _LISTS:
                    fields[name] = next(ijson.items(events, name))
                elif next(events)[1] == "start_array":
                    fields[name] = []
                else:
                    raise self.fault(f'"{name}" must be a list')
                wanted = HEAD_FIELDS[POLICY if fields.get("format") == POLICY else TABLE]
                if fields.keys() >= {"format", "version", "states", *wanted}:
                    break
        return fields

    def _items(self, name: str) -> Iterator[Any]:
        with self._open() as file:
            events = ijson.parse(file, use_float=True)
            yield from ijson.items(iter(events.__next__, (name, "end_array", None)), f"{name}.item")

    def _as_columns(self, states: list[Any], layers: Sequence[str]) -> States:
        actions = len(self.head.actions)
        cells = np.empty((len(states), len(layers), actions))
        for place, layer in enumerate(layers):
            cells[:, place] = _numbers(states, layer, actions, "action")
        if not self.head.features:
            if all(isinstance(state, dict) and type(state.get("state")) is str for state in states):
                return States([state["state"] for state in states], cells)
            raise _Misfit('"state" must be a key, as text, since the table has no features')
        bins = _numbers(states, "state", len(self.head.features), "feature")
        if (bins != bins.clip(0, 2**32 - 1).round()).any():
            raise _Misfit('"state" must hold whole numbers from 0 up')
        return States(bins.astype(np.int64), cells)

    def _parse(self, kind: type[Parsed], fields: Any) -> Parsed:
        try:
            return json_format.ParseDict(fields, kind())
        except (json_format.ParseError, TypeError) as error:
            reason = "".join(filter(str.isprintable, str(error)[:300]))
            raise self.fault(reason.rstrip(".")) from None

    @contextmanager
    def _open(self) -> Iterator["_Shallow"]:
        try:
            with self.path.open("rb") as file:
                if file.read(3) != codecs.BOM_UTF8:
                    file.seek(0)
                yield _Shallow(file)
        except OSError as error:
            raise QportError(f"Cannot read {self.path}: {error.strerror or error}.") from None
        except (ijson.JSONError, UnicodeError) as error:
            text = error.args[0]
            reason, _, near = (
                text.decode(errors="replace") if isinstance(text, bytes) else str(error)
            ).partition("\n")
            near = " ".join(near.partition("(right here)")[0].split())
            where = f", near {near!r}" if near else ""
            raise self.fault(
                f"it is not whole JSON in UTF-8 ({reason.rstrip('.')}{where})"
            ) from None


class _Misfit(Exception):
    pass


def _numbers(states: list[Any], name: str, width: int, kind: str) -> Floats:
    try:
        numbers = np.array([state[name] for state in states])
        if numbers.dtype.kind in "if" and numbers.shape == (len(states), width):
            return numbers
    except (KeyError, TypeError, ValueError):
        pass
    raise _Misfit(f'"{name}" must be a list with one number for each {kind}, {width} in all')


class _Shallow:
    """A file that refuses deep nesting, on which ijson's memory would grow with the square."""

    _ESCAPE = re.compile(rb'\\["\\]')
    _PLAIN = bytes(set(range(256)) - set(b'"[]{}'))

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._depth, self._in_text = file, 0, 0

    def read(self, size: int) -> bytes:
        data = self._file.read(min(size, _READ_BYTES))
        if (unescaped := self._ESCAPE.sub(b"", data)).endswith(b"\\"):
            data += self._file.read(1)
        pieces = unescaped.translate(None, self._PLAIN).split(b'"')
        brackets = b"".join(pieces[self._in_text :: 2])
        self._in_text = (self._in_text + len(pieces) - 1) % 2
        self._depth += 2 * (brackets.count(b"[") + brackets.count(b"{")) - len(brackets)
        if self._depth > _DEPTH:
            raise ijson.JSONError(f"it nests more than {_DEPTH} deep")
        return data
