"""Why a request is turned down. Each message names the value, the rule and the way out."""

from collections.abc import Sequence

from qport_api.v1 import learner_pb2 as pb

# The trailing metadata in which gRPC carries a refusal's reason.
REASON_KEY = "qport-reason"
# The gRPC status code of each reason that is not INVALID_ARGUMENT.
_CODES = {
    pb.REASON_NO_TABLE: "NOT_FOUND",
    pb.REASON_NO_CHECKPOINT: "NOT_FOUND",
    pb.REASON_TABLE_DIFFERS: "FAILED_PRECONDITION",
    pb.REASON_SETTING_DIFFERS: "FAILED_PRECONDITION",
    pb.REASON_CLIENT_FORGOTTEN: "FAILED_PRECONDITION",
    pb.REASON_PAST_LIMIT: "RESOURCE_EXHAUSTED",
    pb.REASON_BAD_TOKEN: "UNAUTHENTICATED",
    pb.REASON_STOPPING: "UNAVAILABLE",
    pb.REASON_CANNOT_STORE: "UNAVAILABLE",
    pb.REASON_TABLE_DAMAGED: "DATA_LOSS",
    pb.REASON_TABLE_EXISTS: "ALREADY_EXISTS",
    pb.REASON_CHECKPOINT_EXISTS: "ALREADY_EXISTS",
    pb.REASON_SERVER_FAULT: "INTERNAL",
}


class Refusal(Exception):
    """A reason for programs, and a sentence for people. It is raised before anything changes."""

    def __init__(self, reason: pb.Reason.ValueType, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = _CODES.get(reason, "INVALID_ARGUMENT")

    def at(self, entry: int, entries: int) -> "Refusal":
        """Say which entry is at fault, where there are several."""
        return Refusal(self.reason, f"Entry {entry}: {self}") if entries > 1 else self

    def as_message(self, entry: int = 0) -> pb.Refusal:
        return pb.Refusal(code=self.code, reason=self.reason, message=str(self), entry=entry)


def invalid(message: str, reason: pb.Reason.ValueType = pb.REASON_BAD_REQUEST) -> Refusal:
    return Refusal(reason, f"{message} Nothing was changed.")


def past_limit(message: str) -> Refusal:
    return invalid(message, pb.REASON_PAST_LIMIT)


def stopping() -> Refusal:
    return Refusal(pb.REASON_STOPPING, "The server is stopping. Wait for it to return.")


def quoted(text: str) -> str:
    """Quote a client's text, briefly: a long status does not fit in gRPC's metadata."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:60])
    return f'"{shown}..."' if len(text) > 60 else f'"{shown}"'


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
    return ", ".join(map(quoted, names[:6])) + more or "none"
