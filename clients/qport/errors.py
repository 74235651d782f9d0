"""The one error that qport raises."""


class QportError(Exception):
    """Something that the user can put right. The message says what, and how.

    `code` is the name of the gRPC status, such as "NOT_FOUND", if the error came from a call.
    """

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
