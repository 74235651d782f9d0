"""The JSON forms of an exported table or policy, and what makes one valid."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import Message

from qport.errors import QportError
from qport_api.columns import Floats, Ints
from qport_api.network import Network
from qport_api.v1 import snapshots_pb2 as pb

Parsed = TypeVar("Parsed", bound=Message)

TABLE, POLICY = "qport-table", "qport-policy"
# A network has a version of its own, so that a reader that knows only states refuses it.
STATES_VERSION, NETWORK_VERSION = 1, 2
# The fields of SnapshotHead that each format holds.
HEAD_FIELDS = {
    TABLE: ("table", "features", "actions", "softmax", "settings", "layers", "counters"),
    POLICY: ("table", "features", "actions", "softmax"),
}
_VERSIONS = str(STATES_VERSION), str(NETWORK_VERSION)
_CHUNK_NUMBERS, _CHUNK_STATES = 65_536, 1_024


class States(NamedTuple):
    # states x features, or keys.
    names: Ints | list[str]
    # states x layers x actions
    cells: Floats


class Export:
    """An export's checked head, made from its top-level fields, however those were read."""

    def __init__(self, path: Path, fields: Mapping[str, Any]) -> None:
        self.path = path
        if fields.get("format") not in (TABLE, POLICY):
            raise QportError(
                f'{path} is not from `qport export`: its "format" is not "{TABLE}" or "{POLICY}". '
                "Name an exported JSON file."
            )
        if str(version := fields.get("version")).removesuffix(".0") not in _VERSIONS:
            raise QportError(
                f"{path} has version {version!r:.60}, and this qport reads versions "
                f"{' and '.join(_VERSIONS)}. Upgrade qport, or export the table again."
            )
        self.format: str = fields["format"]
        self.has_network = str(version).startswith(str(NETWORK_VERSION))
        # Only a policy is no use without its network: a table's is worked out from its model.
        body = "network" if self.has_network and self.format == POLICY else "states"
        for name in (*HEAD_FIELDS[self.format], body):
            if fields.get(name) is None:
                raise unreadable(path, f'"{name}" is missing')
        if not isinstance(fields.get("states", []), list):
            raise unreadable(path, '"states" must be a list')
        self.head = self.parse(pb.SnapshotHead, {n: fields[n] for n in HEAD_FIELDS[self.format]})

    def parse(self, kind: type[Parsed], fields: Any) -> Parsed:
        try:
            return json_format.ParseDict(fields, kind())
        except (json_format.ParseError, TypeError) as error:
            reason = "".join(filter(str.isprintable, str(error)[:300]))
            raise unreadable(self.path, reason.rstrip(".")) from None

    def network(self, fields: Any) -> Network:
        """Check the object that is the file's "network"."""
        try:
            with np.errstate(over="ignore"):
                network = Network.from_json(fields)
            network.check(features=len(self.head.features), actions=len(self.head.actions))
        except KeyError as name:
            raise unreadable(self.path, f'in "network", {name} is missing') from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise unreadable(self.path, f'"network" is wrong ({error!s:.200})') from None
        return network

    def states(self, items: Iterable[Any], layers: Sequence[str]) -> Iterator[States]:
        """Check the items of "states", and yield them as columns, some at a time."""
        width = len(self.head.features) + len(layers) * len(self.head.actions)
        size, first = min(_CHUNK_STATES, 1 + _CHUNK_NUMBERS // max(width, 1)), 1
        items = iter(items)
        while chunk := list(islice(items, size)):
            try:
                yield self._as_columns(chunk, layers)
            except _Misfit:
                for number, state in enumerate(chunk, first):
                    try:
                        self._as_columns([state], layers)
                    except _Misfit as rule:
                        raise unreadable(self.path, f"in state {number:,}, {rule}") from None
                raise
            first += len(chunk)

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


def read_whole(path: Path) -> dict[str, Any]:
    """Return all of a file's top-level fields at once, which takes only the standard library."""
    try:
        fields = json.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise QportError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"it is not whole JSON in UTF-8 ({error})") from None
    return fields if isinstance(fields, dict) else {}


def unreadable(path: Path, cause: str) -> QportError:
    return QportError(f"{path} cannot be read: {cause}. Correct that, or export the table again.")


class _Misfit(Exception):
    pass


def _numbers(states: list[Any], name: str, width: int, kind: str) -> Floats:
    try:
        numbers = np.array([state[name] for state in states])
        fits = numbers.dtype.kind in "if" and numbers.shape == (len(states), width)
        if fits and np.isfinite(numbers).all():
            return numbers
    except (KeyError, TypeError, ValueError):
        pass
    raise _Misfit(f'"{name}" must be a list with one number for each {kind}, {width} in all')
