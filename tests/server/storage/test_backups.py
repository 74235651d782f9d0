"""`qport-server --back-up` and `--restore`."""

import os
import shutil

import pytest
from click.testing import CliRunner

from qport_server.cli import main
from qport_server.storage import backups
from qport_server.storage.disk import DRAFT, beside
from qport_server.storage.errors import FolderError
from qport_server.storage.folder import DataFolder
from support.stored import COUNTING, add_table, as_if_killed, catalog_of, count, count_up

pytestmark = pytest.mark.anyio


def qport_server(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.output


def counts(folder):
    return {name: count(host.table) for name, host in catalog_of(folder).hosts.items()}


@pytest.fixture
async def catalog(data):
    catalog = catalog_of(data)
    for name in "a", "b":
        await count_up(await add_table(catalog, name), 3)
    return catalog


def test_a_backup_of_a_running_server_holds_what_it_acknowledged(start_server, tmp_path):
    server, backup = start_server(), tmp_path / "backup"
    for table in "Maze", "maze":
        server.open(table, **COUNTING)
        server.update(table, 0, 0, len(table) + table.islower())
    assert "(tables: 2)" in qport_server("--data", server.data, "--back-up", backup)
    assert "new folder" in qport_server("--data", server.data, "--back-up", backup, fails=True)
    assert "Stop it" in qport_server("--data", server.data, "--restore", backup, fails=True)
    if os.name == "posix":
        assert {path.stat().st_mode & 0o077 for path in (backup, *backup.rglob("*"))} == {0}
    assert counts(backup) == {"Maze": 4, "maze": 5}


async def test_a_flipped_bit_fails_the_backup_unless_it_changes_nothing(catalog, data, tmp_path):
    await catalog.delete("b")
    await catalog.close()
    path, backup, failures = catalog["a"].file.path, tmp_path / "backup", 0
    sound = path.read_bytes()
    in_use = [place for place, byte in enumerate(sound) if byte]
    for place in in_use[::11]:
        damaged = bytearray(sound)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        try:
            backups.back_up(DataFolder(data), backup)
        except FolderError as error:
            assert f"No backup was made, because {path}" in str(error)
            assert list(tmp_path.iterdir()) == [data]
            failures += 1
        else:
            assert counts(backup) == {"a": 3}, place
            shutil.rmtree(backup)
    assert failures > 10


async def test_an_interrupted_backup_leaves_nothing(catalog, data, tmp_path, monkeypatch):
    def copy_only_one(source, target):
        monkeypatch.setattr(backups, "_copy", interrupt)
        copy(source, target)

    def interrupt(*_):
        assert not (tmp_path / "backup").exists()
        raise KeyboardInterrupt

    copy = backups._copy
    monkeypatch.setattr(backups, "_copy", copy_only_one)
    qport_server("--data", data, "--back-up", tmp_path / "backup", fails=True)
    assert list(tmp_path.iterdir()) == [data]


async def test_one_command_restores_a_killed_table_and_can_be_undone(catalog, data, tmp_path):
    qport_server("--data", data, "--back-up", tmp_path / "backup")
    for host in catalog.hosts.values():
        await count_up(host, 50)
    killed = as_if_killed(data)
    said = qport_server("--data", killed, "--restore", tmp_path / "backup", "--table", "a")
    assert counts(killed) == {"a": 3, "b": 53}
    qport_server("--data", killed, "--restore", said.split()[-1].rstrip("."))
    assert counts(killed) == {"a": 53, "b": 53}
    qport_server("--data", tmp_path / "new", "--restore", tmp_path / "backup")
    assert counts(tmp_path / "new") == {"a": 3, "b": 3}


async def test_trying_one_backup_after_another_keeps_the_live_table(catalog, data, tmp_path):
    for day in "monday", "tuesday":
        qport_server("--data", data, "--back-up", tmp_path / day)
        await count_up(catalog["a"], 10)
    killed = as_if_killed(data)
    first, _ = (
        qport_server("--data", killed, "--restore", tmp_path / day, "--table", "a")
        for day in ("monday", "tuesday")
    )
    assert counts(killed)["a"] == 13
    qport_server("--data", killed, "--restore", first.split()[-1].rstrip("."))
    assert counts(killed)["a"] == 23


async def test_clearing_up_drafts_spares_a_table_that_is_named_like_one(catalog, data):
    names = "a.sqlite3-draft", "a.sqlite3-restored-draft-checkpoints", "a-draft"
    for name in names:
        await count_up(await add_table(catalog, name), 2)
    killed = DataFolder(as_if_killed(data))
    (leftover := beside(killed.path_of("a"), DRAFT)).touch()
    killed.claim()
    killed.release()
    assert counts(killed.path) == {"a": 3, "b": 3} | dict.fromkeys(names, 2)
    assert not leftover.exists()


async def test_a_damaged_backup_or_a_wrong_name_restores_nothing(catalog, data, tmp_path):
    backup = tmp_path / "backup"
    qport_server("--data", data, "--back-up", backup)
    await count_up(catalog["a"], 1)
    await count_up(catalog["b"], 1)
    await catalog.close()
    [*_, last] = DataFolder(backup).tables().values()
    last.write_bytes(last.read_bytes()[:-2000])
    restoring = "--data", data, "--restore", backup
    assert "Nothing was changed" in qport_server(*restoring, fails=True)
    assert 'no table "c"' in qport_server(*restoring, "--table", "c", fails=True)
    assert counts(data) == {"a": 4, "b": 4}
