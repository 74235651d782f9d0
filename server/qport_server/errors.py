"""Why a request is turned down. Each message names the value, the rule and the way out."""

from collections.abc import Sequence

from grpc import StatusCode


class Refusal(Exception):
    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def invalid(message: str) -> Refusal:
    return Refusal(StatusCode.INVALID_ARGUMENT, f"{message} Nothing was changed.")


def past_limit(message: str) -> Refusal:
    return Refusal(StatusCode.RESOURCE_EXHAUSTED, f"{message} Nothing was changed.")


def quoted(text: str) -> str:
    """Quote a client's text, briefly: a long status does not fit in gRPC's metadata."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:60])
    return f'"{shown}..."' if len(text) > 60 else f'"{shown}"'


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 6:,} more" if len(names) > 6 else ""
    return ", ".join(map(quoted, names[:6])) + more or "none"
