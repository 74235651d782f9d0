"""Sends logs to a table, each row once, even if the command is stopped and run again.

The table drops a request whose stamp it has stored. So a receipt on this machine holds the client
id that a log is being sent under, and a second try sends the same requests under the same id.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from platformdirs import user_state_path

from qport.errors import QportError
from qport.formats.atomic import whole_file, writing
from qport.formats.csv_transitions import Log, Observations
from qport.rpc.requests import learn_request
from qport.rpc.session import Session
from qport.rpc.stream import Stream
from qport.schema.steps import Entries, Transitions
from qport_api import limits
from qport_api.columns import Bools
from qport_api.v1 import learner_pb2 as pb

_REQUEST_BYTES = 16 * 2**20


class Receipt(NamedTuple):
    """A log that was begun by a command which did not finish."""

    path: str
    digest: str
    client_id: int
    run: int


class Upload:
    """With `again`, logs that were begun earlier start from their first row."""

    def __init__(self, session: Session, logs: Sequence[Log], *, again: bool = False) -> None:
        self._session, self._logs = session, logs
        self._rows = min(limits.ENTRIES, _REQUEST_BYTES // session.reader.step_bytes)
        self._folder = user_state_path("qport", appauthor=False) / "learning"
        self._table = hashlib.sha256(session.config.table.encode()).hexdigest()[:16]
        self._digests = list(map(self._digest, logs))
        self._run = session.run
        earlier = self._earlier_receipts()
        if again:
            self._remove(earlier)
            earlier = []
        self._receipts: list[Receipt | None] = []
        for digest in self._digests:
            same = next((receipt for receipt in earlier if receipt.digest == digest), None)
            earlier = [receipt for receipt in earlier if receipt is not same]
            self._receipts.append(same)
        if earlier:
            raise QportError(
                f"{earlier[0].path} was partly learned by a command that was stopped, and does not "
                "read the same now. Nothing was learned. Put it back as it was, use a new table, "
                "or pass --again to learn all of its rows, some for a second time."
            )
        begun = list(filter(None, self._receipts))
        self.resumed = bool(begun)
        if begun:
            self._run = pb.Run(id=begun[0].run, game=session.run.game)

    def send(self) -> None:
        for place, log in enumerate(self._logs):
            receipt = self._receipts[place] or self._write_receipt(log, self._digests[place])
            self._receipts[place] = receipt
            with closing(self._open(receipt.client_id)) as stream:
                for request in self._requests(log, first_game=1 + receipt.client_id // 2):
                    stream.send(request)
                    # The next request is made while the server learns this one.
                    if stream.unanswered > 1:
                        stream.receive()
                while stream.unanswered:
                    stream.receive()

    def finish(self) -> None:
        """Forget this upload, so that the same logs can be learned anew."""
        self._remove(list(filter(None, self._receipts)))

    def _earlier_receipts(self) -> list[Receipt]:
        """Return those for these logs, unless they are for another table of the same name."""
        paths, found = {str(log.file.path.resolve()) for log in self._logs}, []
        for file in sorted(self._folder.glob(f"{self._table}-*.json")):
            receipt = Receipt(**json.loads(file.read_bytes()))
            if receipt.digest in self._digests or receipt.path in paths:
                with closing(self._open(receipt.client_id)) as stream:
                    stream.receive()
                    # A stream takes a new id if the table does not know the one that it was given.
                    if stream.client_id == receipt.client_id:
                        found.append(receipt)
        return found

    def _write_receipt(self, log: Log, digest: str) -> Receipt:
        path = str(log.file.path.resolve())
        receipt = Receipt(path, digest, self._session.register(), self._run.id)
        with writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        with whole_file(self._file(receipt)) as file:
            file.write(json.dumps(receipt._asdict()).encode())
        return receipt

    def _remove(self, receipts: Sequence[Receipt]) -> None:
        for receipt in receipts:
            self._file(receipt).unlink(missing_ok=True)

    def _file(self, receipt: Receipt) -> Path:
        return self._folder / f"{self._table}-{receipt.client_id:x}.json"

    def _open(self, client_id: int) -> Stream[pb.LearnResponse]:
        """The first request is empty, so that it can be sent just to try the id."""
        opening = pb.LearnRequest(table=self._session.config.table, run=self._run)
        stream = Stream(self._session, pb.LearnResponse, opening.SerializeToString, client_id)
        stream.send(b"")
        return stream

    def _digest(self, log: Log) -> str:
        digest = hashlib.sha256()
        for request in self._requests(log, first_game=1):
            digest.update(request)
        return digest.hexdigest()

    def _requests(self, log: Log, first_game: int) -> Iterator[bytes]:
        # An episode that stops short gets one more entry, which abandons it.
        rows = np.repeat(np.arange(len(log.actions)), 1 + log.unfinished)
        abandoned = log.lost[rows] | (np.diff(rows, prepend=-1) == 0)
        for start in range(0, len(rows), self._rows):
            batch = rows[start : start + self._rows]
            observations, legal = _columns(log.before.only(batch))
            next_observations, next_legal = _columns(log.after.only(batch))
            outcomes = Entries(
                observations=next_observations,
                rewards=log.rewards[batch],
                terminated=log.terminated[batch],
                truncated=log.truncated[batch],
                abandoned=abandoned[start : start + self._rows],
                legal=next_legal,
                figures={name: values[batch] for name, values in log.figures.items()},
            )
            games = log.games[batch] + np.uint64(first_game)
            yield learn_request(
                Transitions(games, observations, legal, log.actions[batch], outcomes)
            )


def _columns(observations: Observations) -> tuple[Any, Bools | None]:
    values, masks, mask_of = observations
    return np.asarray(values), None if masks.all() else masks[mask_of]
