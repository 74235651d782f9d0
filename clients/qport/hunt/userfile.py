"""Runs a user's own Python file, and reports its mistakes by file and line."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from types import ModuleType

from qport.errors import QportError


class UserFile:
    """A file run as `module`. Its `label` changes with its code, and with the code beside it."""

    def __init__(self, path: str | PathLike[str], source: bytes | None = None) -> None:
        self.path = Path(path).absolute()
        try:
            self._source = self.path.read_bytes() if source is None else source
        except OSError as error:
            raise QportError(f"Cannot read {path}: {error.strerror}.") from None
        self._neighbours: dict[Path, ast.Module] = {}
        with self.blamed():
            self._code = ast.parse(self._source, self.path)
            self._find_neighbours(self._code, self.path)
            # Comments, spacing and line endings do not make it another hunter.
            text = "\n".join(map(ast.unparse, [self._code, *self._neighbours.values()]))
            digest = hashlib.sha256(text.encode()).hexdigest()[:8]
            self.label = f"{self.path.stem[:40]}-{digest}"
            self.module = sys.modules[f"qport_user_{digest}"] = ModuleType(f"qport_user_{digest}")
            self.module.__file__ = str(self.path)
            # Last, so that nothing in the user's folder can stand in for a library of qport's.
            if self._neighbours and str(self.path.parent) not in sys.path:
                sys.path.append(str(self.path.parent))
            exec(compile(self._code, self.path, "exec"), vars(self.module))

    def check_names(self, known: Collection[str]) -> None:
        """Refuse a file that defines none of the `known` names, or seems to misspell one."""
        absent = {name.lower(): name for name in known if not hasattr(self.module, name)}
        for name in _unused_names(self._code):
            meant = [key for key in absent if name.lower().endswith(key)]
            meant += get_close_matches(name.lower(), absent, cutoff=0.85)
            if meant and name not in known:
                raise QportError(
                    f"{self.path.name} defines {name}, which nothing uses. Rename it to "
                    f"{absent[meant[0]]}, or to _{name} if it is not meant for qport."
                )
        if not any(hasattr(self.module, name) for name in known):
            raise QportError(
                f"{self.path.name} defines nothing that qport uses. Define any of "
                f"{', '.join(known)}."
            )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn any exception into a QportError that points into the user's code."""
        try:
            yield
        except QportError:
            raise
        except Exception as error:
            where = self.path.name
            for frame in traceback.extract_tb(error.__traceback__):
                if (path := Path(frame.filename)) in (self.path, *self._neighbours):
                    where = f"{path.name}, line {frame.lineno}"
            raise QportError(f"{where}: {type(error).__name__}: {error}") from error

    def _find_neighbours(self, code: ast.Module, importer: Path) -> None:
        """Parse the modules in the file's folder that `code` imports, and those that they do."""
        for level, name in _imports(code):
            place = importer.parents[level - 1] if level else self.path.parent
            for part in name.split("."):
                place /= part
                for path in place.with_suffix(".py"), place / "__init__.py":
                    if path.is_file() and path not in self._neighbours:
                        self._neighbours[path] = ast.parse(path.read_bytes(), path)
                        self._find_neighbours(self._neighbours[path], path)

    def __reduce__(self) -> tuple[type, tuple[Path, bytes]]:
        # A worker may be on another machine, or start after the file was edited.
        return UserFile, (self.path, self._source)


def _imports(code: ast.Module) -> Iterator[tuple[int, str]]:
    """Each dotted name that may be a module, after the number of dots that lead it."""
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = f"{node.module}." if node.module else ""
            yield from ((node.level, package + alias.name) for alias in node.names)


def _unused_names(code: ast.Module) -> list[str]:
    """The public functions and variables that the file defines, and never reads itself."""
    defined: list[str] = []
    for node in code.body:
        if isinstance(node, ast.FunctionDef):
            defined.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            defined += [target.id for target in targets if isinstance(target, ast.Name)]
    names = [node for node in ast.walk(code) if isinstance(node, ast.Name)]
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return [name for name in defined if name not in read and not name.startswith("_")]
