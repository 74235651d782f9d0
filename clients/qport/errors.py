"""The one error that qport raises."""

CLOSED = "This agent is closed. Play inside its `with` block, or open another."
# The server's sentence suits every client, so each adds its own way out.
_ADVICE = {
    "REASON_TABLE_DIFFERS": "In Python, change `features`, `actions`, `learner` or `table`.",
    "REASON_SETTING_DIFFERS": "In Python, drop that keyword argument, or pass another `table`.",
}


class QportError(Exception):
    """Something that the user can put right. The message says what, and how.

    If the error came from a call, `code` is the name of its gRPC status, such as "NOT_FOUND". If
    the server refused, or would have, `reason` is the name of its Reason, such as
    "REASON_NO_TABLE". Unlike the wording, these never change.
    """

    def __init__(self, message: str, code: str | None = None, reason: str | None = None) -> None:
        super().__init__(message)
        # Without the advice for Python, for a caller such as the command line that has its own.
        self.message = message
        self.code, self.reason = code, reason

    def __str__(self) -> str:
        advice = _ADVICE.get(self.reason or "")
        return f"{self.message} {advice}" if advice else self.message
