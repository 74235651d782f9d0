"""Writes files for the user: none is destroyed unasked, and none is left half written."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from qport.errors import QportError


@contextmanager
def whole_file(path: Path, *, overwrite: bool = False) -> Iterator[BinaryIO]:
    """Yield a draft to write to, which becomes `path` only if the block ends without an error."""
    with writing(path):
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, holds nothing to destroy.
            with path.open("wb") as stream:
                yield stream
            return
        _check_free(path, overwrite)
        target = path.resolve()
        draft = target.with_name(f".qport-{secrets.token_hex(6)}.part")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            _check_free(path, overwrite)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explain a failure to write to `path`."""
    try:
        yield
    except OSError as error:
        raise QportError(
            f"Cannot write {path}: {error.strerror or error}. Name a file in a folder that exists, "
            "can be written to and has room."
        ) from None


def _check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise QportError(
            f"{path} exists, and was left as it is. Name another file, or pass --overwrite."
        )
