"""Runs a user's own Python file, and reports its mistakes by file and line."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from qport.errors import QportError


class UserFile:
    def __init__(self, path: str | PathLike[str], source: bytes | None = None) -> None:
        self.path = Path(path).absolute()
        try:
            self._source = self.path.read_bytes() if source is None else source
        except OSError as error:
            raise QportError(f"Cannot read {path}: {error.strerror}.") from None
        with self.blamed():
            code = ast.parse(self._source, self.path)
            # Comments, spacing and line endings do not make it another hunter.
            digest = hashlib.sha256(ast.unparse(code).encode()).hexdigest()[:8]
            self.label = f"{self.path.stem[:40]}-{digest}"
            self.module = sys.modules[f"qport_user_{digest}"] = ModuleType(f"qport_user_{digest}")
            self.module.__file__ = str(self.path)
            exec(compile(code, self.path, "exec"), vars(self.module))

    def call(self, function: str, *arguments: Any) -> Any:
        with self.blamed():
            return getattr(self.module, function)(*arguments)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn any exception into a QportError that points into the file."""
        try:
            yield
        except QportError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self.path)]
            where = f", line {lines[-1]}" if lines else ""
            raise QportError(f"{self.path.name}{where}: {type(error).__name__}: {error}") from error

    def __reduce__(self) -> tuple[type, tuple[Path, bytes]]:
        # A worker may be on another machine, or start after the file was edited.
        return UserFile, (self.path, self._source)
