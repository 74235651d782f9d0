"""Backs up a data folder, and restores tables from a backup."""

import os
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from qport_server.storage import blocks, database, pairing
from qport_server.storage.change_log import checked_entries
from qport_server.storage.checkpoint_files import CHECKPOINTS, CheckpointFolder
from qport_server.storage.disk import DRAFT, beside, remove, sync_file, sync_folder
from qport_server.storage.errors import DamagedFile, FolderError, StorageError, explaining
from qport_server.storage.folder import DataFolder
from qport_server.storage.table_file import JOURNALS, REPLACED


def back_up(folder: DataFolder, target: Path) -> int:
    """Copy every table into a new folder, also while a server runs. Return how many.

    Each copy is checked, and the folder appears whole or not at all.
    """
    if not (paths := folder.tables().values()):
        raise FolderError(f"There are no tables in {folder.path}. Pass the server's --data.")
    target = target.resolve()
    if target.exists():
        raise FolderError(f"{target} exists already. Name a new folder.")
    draft = target.with_name(f".{target.name}{DRAFT}")
    try:
        with explaining():
            remove(draft)
            draft.mkdir(mode=0o700, parents=True)
            if folder.secured:
                DataFolder(draft).access.mkdir(mode=0o700)
        copied = sum(_back_up_table(path, draft / path.name) for path in paths)
        with explaining():
            draft.rename(target)
    except StorageError as error:
        raise FolderError(f"Cannot create {target} ({error}). {error.advice}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync_folder(target.parent)
    return copied


def restore(folder: DataFolder, backup: Path, names: Sequence[str]) -> list[str]:
    """Put the backup's tables, or only those named, into a folder that this process has claimed.

    Return what was done to each. None is restored unless all of them are sound.
    """
    source = DataFolder(backup)
    held = source.tables()
    if backup.is_file():
        neighbours = DataFolder(backup.parent).tables()
        held = {name: path for name, path in neighbours.items() if path.name == backup.name}
    if not held or source.path == folder.path:
        raise FolderError(f"{backup} is not a backup. Name a folder that --back-up made.")
    if missing := [name for name in names if name not in held]:
        raise FolderError(f'{backup} has no table "{missing[0]}". It has {", ".join(held)}.')
    drafts = {name: beside(folder.path_of(name), f"-restored{DRAFT}") for name in names or held}
    try:
        for name, draft in drafts.items():
            try:
                _copy_table(held[name], draft)
            except StorageError as error:
                advice = "Use another backup." if isinstance(error, DamagedFile) else error.advice
                raise FolderError(
                    f"Cannot restore {held[name]} ({error}). Nothing was changed. {advice}"
                ) from None
        if source.secured:
            folder.access.mkdir(mode=0o700, exist_ok=True)
        return [_put_in_place(name, draft, folder.path_of(name)) for name, draft in drafts.items()]
    finally:
        for draft in drafts.values():
            remove(draft)
            remove(beside(draft, CHECKPOINTS))


def set_checkpoints_aside(path: Path, kept: Path | None = None) -> None:
    """Make way for another table's at this path. `kept` holds the file that was replaced."""
    if (checkpoints := beside(path, CHECKPOINTS)).exists():
        with explaining():
            checkpoints.rename((kept or _folder_for_replaced(path)) / checkpoints.name)


def _folder_for_replaced(path: Path) -> Path:
    """A new one each time, since people try one backup after another."""
    (parent := beside(path, REPLACED)).mkdir(mode=0o700, exist_ok=True)
    folder = next(new for number in count(1) if not (new := parent / str(number)).exists())
    folder.mkdir(mode=0o700)
    return folder


def _back_up_table(source: Path, target: Path) -> bool:
    try:
        _copy_table(source, target)
    except StorageError as error:
        if not source.exists():
            remove(beside(target, CHECKPOINTS))
            return False  # It was deleted meanwhile.
        advice = error.advice
        if isinstance(error, DamagedFile):
            advice = "It is damaged: restore it from an earlier backup, or move it away."
        raise FolderError(
            f"No backup was made, because {source} cannot be copied ({error}). {advice}"
        ) from None
    return True


def _copy_table(source: Path, target: Path) -> None:
    # The checkpoints first, so that none is newer than the table.
    originals, copies = CheckpointFolder(source), CheckpointFolder(target)
    for number in originals.numbers():
        try:
            copies.create()
            about = originals.about(number)
            _copy(originals.file_of(number), copies.file_of(number), unshared=True)
            copies.describe(about)
        except StorageError as error:
            if number in originals.numbers():  # Otherwise the server has just dropped it.
                damaged = isinstance(error, DamagedFile)
                advice = originals.removal_advice(number) if damaged else error.advice
                raise StorageError(f"checkpoint {number}: {error}", advice) from error
    if (last := originals.next_number() - 1) >= copies.next_number():
        copies.create()
        copies.retire(last)
    _copy(source, target)


def _copy(source: Path, target: Path, *, unshared: bool = False) -> None:
    with explaining(), closing(_open(source, unshared)) as table, database.drafting(target) as copy:
        table.backup(copy)
        # The source's mode came along, and a file in it cannot be read from a read-only folder.
        copy.execute("PRAGMA journal_mode = OFF")
        found = database.checked_format(copy)
        database.check_pages(copy, "integrity_check(1)")
        if "spec" not in {name for _, names, _ in checked_entries(copy) for name in names}:
            raise DamagedFile("it holds no table")
        if found > 1:
            blocks.check_all(copy)
            pairing.new_token(copy)  # So that no -wal of the source's passes for the copy's.


def _open(source: Path, unshared: bool) -> sqlite3.Connection:
    database.check_length(source)
    if unshared or pairing.has_foreign_wal(source):
        return database.open_unshared(source, with_wal=False)
    # Reading beside a server takes a -shm file, which a read-only folder has no room or need for.
    if os.access(source.parent, os.W_OK):
        return database.connect(source, "mode=ro")
    return database.open_unshared(source, with_wal=True)


def _put_in_place(name: str, draft: Path, path: Path) -> str:
    done, kept = f'Restored table "{name}".', None
    try:
        with explaining():
            if path.exists():
                kept = _folder_for_replaced(path)
                for part in path, beside(path, "-wal"):
                    with suppress(FileNotFoundError):
                        sync_file(Path(shutil.copy(part, kept)))
                done += f" To undo that, restore from {kept}."
            draft.replace(path)
            for ending in JOURNALS:
                remove(beside(path, ending))
            set_checkpoints_aside(path, kept)
            with suppress(FileNotFoundError):
                beside(draft, CHECKPOINTS).rename(beside(path, CHECKPOINTS))
    except StorageError as error:
        raise FolderError(f"Cannot replace {path} ({error}). {error.advice}") from None
    sync_folder(path.parent)
    return done
