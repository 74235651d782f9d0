"""What can go wrong with a file, each with its true cause and the way out."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager


class StorageError(Exception):
    """A file could not be read or written."""

    def __init__(self, cause: object, advice: str) -> None:
        super().__init__(cause)
        self.advice = advice


class DamagedFile(StorageError):
    def __init__(self, cause: object) -> None:
        super().__init__(cause, "Stop the server, and restore the table with its --restore.")


class NewerFormat(StorageError):
    def __init__(self, found: int, known: int) -> None:
        super().__init__(
            f"it has format {found}, and this qport reads format {known}", "Upgrade qport."
        )


class FolderError(Exception):
    """A sentence for whoever ran `qport-server`."""


_FREE_SPACE = "Free some space on its disk."
_MORE_FILES = "Raise its limit on open files (ulimit -n), or connect fewer clients."
_ALLOW_ACCESS = "Let the server's user read and write the data folder and its files."
_CHECK_DISK = "Check its disk, which may be failing or full."
_ADVICE_BY_ERRNO = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _FREE_SPACE),
    **dict.fromkeys((errno.EMFILE, errno.ENFILE), _MORE_FILES),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), _ALLOW_ACCESS),
    errno.ENOENT: "Put the file and its folder back.",
}
_ADVICE_BY_SQLITE_CODE = {
    sqlite3.SQLITE_FULL: _FREE_SPACE,
    # SQLite reports a quota, or a limit on the size of files, as it does a failing disk.
    sqlite3.SQLITE_IOERR: "Free some space on its disk or in its quota, or check the disk.",
    sqlite3.SQLITE_READONLY: _ALLOW_ACCESS,
    sqlite3.SQLITE_CANTOPEN: _ALLOW_ACCESS,
    sqlite3.SQLITE_BUSY: "Close the other program that has the file open.",
}
_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR


@contextmanager
def explaining() -> Iterator[None]:
    """Turn the errors of SQLite and of the system into a StorageError."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise explained(error) from error
    except UnicodeDecodeError as error:  # In SQLite's message, which quotes the damaged schema.
        raise DamagedFile("its schema is malformed") from error


def explained(error: sqlite3.Error | OSError) -> StorageError:
    if isinstance(error, OSError):
        return StorageError(
            error.strerror or error, _ADVICE_BY_ERRNO.get(error.errno or 0, _CHECK_DISK)
        )
    # The sqlite3 module's own errors, such as text that is not UTF-8, have no code.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    if code in _DAMAGE_CODES:
        return DamagedFile(error)
    if code == sqlite3.SQLITE_CANTOPEN:
        try:
            # SQLite does not say why. If no file at all opens, the system does.
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as cause:
            return explained(cause)
    return StorageError(error, _ADVICE_BY_SQLITE_CODE.get(code, _CHECK_DISK))
