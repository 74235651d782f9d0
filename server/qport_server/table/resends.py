"""Recognises resends, by the highest sequence number stored for each client."""

import secrets
from collections import OrderedDict

import numpy as np

from qport_api.refusals import Refusal, invalid
from qport_api.v1.learner_pb2 import REASON_CLIENT_FORGOTTEN, Stamp
from qport_server.storage.arrays import TrackedArrays

_CLIENT, _SEQUENCE, _HEARD = range(3)


class Stamps:
    """A row for each client, up to a limit. The longest idle makes room for a new one."""

    def __init__(self, arrays: TrackedArrays, limit: int) -> None:
        self._array = arrays.open("clients", (3,), np.uint64)
        self._limit = limit
        order = np.argsort(self._array.used[:, _HEARD])
        clients = self._array.used[order, _CLIENT].tolist()
        # The longest idle comes first.
        self._rows: OrderedDict[int, int] = OrderedDict(zip(clients, order.tolist(), strict=True))
        self._clock = int(self._array.used[:, _HEARD].max(initial=0))

    def __contains__(self, client: int) -> bool:
        return client in self._rows

    def register(self) -> int:
        """Return a new client id. Only the server makes them, so a forgotten one never passes."""
        if len(self._rows) >= self._limit:
            _, row = self._rows.popitem(last=False)
        else:
            row = self._array.size
            self._array.resize(row + 1)
        client = 1 + secrets.randbelow(2**64 - 1)
        self._rows[client] = row
        self._array.rows[row, _CLIENT] = client
        self._write(row, 0)
        return client

    def is_resend(self, stamp: Stamp) -> bool:
        client, sequence = stamp.client_id, stamp.sequence
        if not client and not sequence:
            return False
        if not client or not sequence:
            raise invalid(
                f"The stamp has client_id {client} and sequence {sequence}, and neither may be 0. "
                "Get an id from OpenTable with register_client, and count requests from 1."
            )
        if client not in self._rows:
            raise Refusal(
                REASON_CLIENT_FORGOTTEN,
                f"The table does not know client {client}: it remembers the {self._limit:,} that "
                "it heard from last. It cannot tell whether this is a resend, so nothing was "
                "learned. Open the table again for a new client_id.",
            )
        return bool(sequence <= self._array.rows.item(self._rows[client], _SEQUENCE))

    def accept(self, stamp: Stamp) -> None:
        if client := stamp.client_id:
            self._rows.move_to_end(client)
            self._write(self._rows[client], stamp.sequence)

    def _write(self, row: int, sequence: int) -> None:
        self._clock += 1
        self._array.rows[row, _SEQUENCE] = sequence
        self._array.rows[row, _HEARD] = self._clock
        self._array.touch(row, row + 1)
