"""A table's file is never blended with a -wal that was written for another copy of it."""

import os
import shutil
from pathlib import Path

import pytest

from qport_api.refusals import Refusal
from qport_server.storage.backups import back_up
from qport_server.storage.folder import DataFolder
from support.stored import add_one, add_table, as_if_killed, catalog_of, count, count_up

pytestmark = pytest.mark.anyio

# Format 1, after `kill -9`. Both tables had 3 steps in "closed", and 4 in "backup".
KILLED = Path(__file__).parents[2] / "fixtures" / "format-1-killed"


def counts(folder):
    return {name: count(host.table) for name, host in catalog_of(folder).hosts.items()}


def copy_over(source, folder):
    """As a user would, and a moment after the last write."""
    for path in source.glob("*.sqlite3"):
        copy = Path(shutil.copyfile(path, folder / path.name))
        os.utime(copy, (copy.stat().st_atime, copy.stat().st_mtime + 1))


@pytest.mark.parametrize("steps_after", [1, 40, 400])
@pytest.mark.parametrize("kind", ["backup", "closed file"])
async def test_a_copy_put_over_a_killed_tables_file_is_served_as_it_is(
    data, tmp_path, monkeypatch, kind, steps_after
):
    monkeypatch.setattr("qport_server.storage.room._ONE_WAL_BYTES", 2**20)
    host = await add_table(catalog_of(data))
    await count_up(host, 30)
    await host.rest()
    if kind == "backup":
        back_up(DataFolder(data), tmp_path / "copy")
    else:
        shutil.copytree(data, tmp_path / "copy")
    await count_up(host, steps_after)

    assert counts(as_if_killed(data, "untouched")) == {"t": 30 + steps_after}
    killed = as_if_killed(data)
    copy_over(tmp_path / "copy", killed)
    back_up(DataFolder(killed), tmp_path / "second backup")
    assert counts(tmp_path / "second backup") == {"t": 30}
    assert counts(killed) == {"t": 30}
    assert len(list(killed.glob("*-stale-wal"))) == 1


@pytest.mark.parametrize("resting", [True, False])
async def test_a_backup_put_over_a_running_tables_file_is_taken_up(data, tmp_path, resting):
    host = await add_table(catalog_of(data))
    await count_up(host, 3)
    back_up(DataFolder(data), tmp_path / "backup")
    await count_up(host, 100)
    if resting:
        await host.rest()
    before = host.table
    copy_over(tmp_path / "backup", data)
    host.file.watch()
    assert await host.write(add_one) == 4
    with pytest.raises(Refusal, match="its file was replaced"):
        host.check_current(before)
    assert counts(as_if_killed(data)) == {"t": 4}


async def test_a_file_deleted_under_the_server_is_written_again(data):
    host = await add_table(catalog_of(data))
    await count_up(host, 3)
    host.file.path.unlink()
    host.file.watch()
    await count_up(host, 1)
    assert counts(as_if_killed(data)) == {"t": 4}


def test_format_1_keeps_the_steps_in_its_own_wal(data):
    shutil.copytree(KILLED / "data", data)
    assert counts(data) == counts(data) == {"later": 66, "grown": 5}


@pytest.mark.parametrize(
    ("copy", "expected"),
    [("backup", {"later": 4, "grown": 4}), ("closed", {"later": 3, "grown": 5})],
)
def test_format_1_is_not_blended_either(data, copy, expected):
    shutil.copytree(KILLED / "data", data)
    copy_over(KILLED / copy, data)
    assert counts(data) == expected


async def test_a_format_1_backup_is_not_blended_with_a_later_formats_wal(data):
    shutil.copytree(KILLED / "data", data)
    await count_up(catalog_of(data)["later"], 5)
    killed = as_if_killed(data)
    for path in (KILLED / "backup").iterdir():
        shutil.copy2(path, killed)
    assert counts(killed) == {"later": 4, "grown": 4}


def test_an_upgrade_that_fails_leaves_the_old_file_whole(data, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    shutil.copytree(KILLED / "data", data)
    with monkeypatch.context() as patch:
        patch.setattr("qport_server.storage.disk.sync_file", fail)
        assert counts(data) == {"later": 66, "grown": 5}
    for path in (KILLED / "data").iterdir():
        assert (data / path.name).read_bytes() == path.read_bytes()
