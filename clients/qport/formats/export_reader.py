"""Reads an exported table a piece at a time, so that its size is no limit."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import ijson

from qport.errors import QportError
from qport.formats.export_format import HEAD_FIELDS, POLICY, TABLE, Export, unreadable
from qport_api.columns import pack
from qport_api.v1 import snapshots_pb2 as pb

_LISTS = ("runs", "model", "states")
_DEPTH, _READ_BYTES = 32, 8_192


class ExportFile(Export):
    """An export that stays on the disk, and is read again for each of its lists."""

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(path, self._read_fields())

    def parts(self) -> Iterator[bytes]:
        """Yield every SnapshotPart after the head, serialized."""
        for run in self._items("runs"):
            yield pb.SnapshotPart(run=self.parse(pb.SnapshotRun, run)).SerializeToString()
        for column in self._items("model"):
            try:
                yield pb.SnapshotPart(model=pb.SnapshotColumn(**column)).SerializeToString()
            except (TypeError, ValueError):
                raise unreadable(
                    self.path, 'each item of "model" must have a name and values'
                ) from None
        for names, cells in self.states(self._every_state(), self.head.layers):
            if isinstance(names, list):
                named = pb.SnapshotStates(keys=names).SerializeToString()
            else:
                named = pack(pb.SnapshotStates, bins=names)
            yield pack(pb.SnapshotPart, states=named + pack(pb.SnapshotStates, cells=cells))

    def _every_state(self) -> Iterator[Any]:
        # Unlike `_items`, this reads to the end, so it notices a file that was cut short.
        with self._open() as file:
            yield from ijson.items(file, "states.item", use_float=True)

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
                    raise unreadable(self.path, f'"{name}" must be a list')
                wanted = HEAD_FIELDS[POLICY if fields.get("format") == POLICY else TABLE]
                if fields.keys() >= {"format", "version", "states", *wanted}:
                    break
        return fields

    def _items(self, name: str) -> Iterator[Any]:
        with self._open() as file:
            events = ijson.parse(file, use_float=True)
            yield from ijson.items(iter(events.__next__, (name, "end_array", None)), f"{name}.item")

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
            raise unreadable(
                self.path, f"it is not whole JSON in UTF-8 ({reason.rstrip('.')}{where})"
            ) from None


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
