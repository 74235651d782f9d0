"""When checkpoints are made and dropped, and what a crash, a backup or a failure does to them."""

import asyncio
import threading
from itertools import pairwise

import pytest

from qport_api.refusals import Refusal
from qport_api.v1 import checkpoints_pb2 as pb
from qport_server.hosting import checkpointing, retention
from qport_server.hosting.checkpoints import Moment
from qport_server.storage import backups, checkpoint_files
from qport_server.storage.change_log import ChangeLog
from qport_server.storage.errors import FolderError
from qport_server.storage.folder import DataFolder
from qport_server.storage.pin import Pin
from qport_server.table.history import RunLabel
from support.stored import add_many, add_table, as_if_killed, catalog_of, count, count_up, kept

pytestmark = pytest.mark.anyio


async def counts(host):
    """Return what each of its checkpoints had counted up to."""
    listed = await host.checkpoints.listed()
    return [count((await host.checkpoints.load(str(one.number)))[1]) for one in listed]


async def test_checkpoints_come_at_widening_intervals(data, monkeypatch):
    monkeypatch.setattr(checkpointing, "_TIME_SHARE", 1e9)
    host = await add_table(catalog_of(data))
    for _ in range(24):
        await add_many(host, [1] * 500)
        await host.checkpoints.finish()
    assert await counts(host) == [1_000, 2_000, 3_000, 4_000, 5_000, 6_500, 8_500, 11_000]


async def test_checkpoints_wait_until_their_time_is_earned(data, monkeypatch):
    now = [0]
    monkeypatch.setattr(checkpointing, "monotonic", lambda: now[0])
    host = await add_table(catalog_of(data))
    for now[0] in 0, 0, 3_600, 3_600:
        await add_many(host, [1] * 2_000)
        await host.checkpoints.finish()
    assert await counts(host) == [6_000]


async def test_a_game_plays_on_while_its_run_s_checkpoint_is_written(data, monkeypatch):
    host, may_read, read = await add_table(catalog_of(data)), threading.Event(), Pin.read
    monkeypatch.setattr(Pin, "read", lambda pin: may_read.wait(60) and read(pin))
    await count_up(host, 3)
    for run in 1, 1, 2:
        await host.checkpointing.before_learning(RunLabel(run, "", False))
        await count_up(host, 10)
    may_read.set()
    assert await counts(host) == [3, 23]


def test_thinning_keeps_the_spread_the_newest_the_saved_the_best_and_the_undo():
    kinds = {5: pb.CHECKPOINT_KIND_SAVED, 6: pb.CHECKPOINT_KIND_BEFORE_ROLLBACK}
    held = []
    for number in range(1, 500):
        kind = kinds.get(number, pb.CHECKPOINT_KIND_BEFORE_RUN)
        held.append(pb.Checkpoint(number=number, kind=kind, transitions=1_000 * number, bytes=1))
        if number in (7, 8):
            held[-1].evaluations.add(episodes=100 if number == 7 else 1, mean_score=number)
        while surplus := retention.next_to_drop(held, [], most_bytes=100):
            held.remove(surplus)
    numbers = [one.number for one in held]
    assert len(numbers) == 32 + 3
    assert {5, 6, 7, *range(492, 500)} <= set(numbers)
    assert max(later / earlier for earlier, later in pairwise(numbers)) <= 2
    while surplus := retention.next_to_drop(held, [499], most_bytes=0):
        held.remove(surplus)
    assert [one.number for one in held] == [5, 6, 7, 499]


def test_only_the_games_evaluated_last_keep_their_best():
    levels = [
        pb.Checkpoint(number=level, evaluations=[pb.Evaluation(game=str(level), time=level)])
        for level in range(1, 46)
    ]
    assert retention.droppable(levels, ()) == levels[:-8]


async def test_the_limit_on_disk_drops_automatic_ones_and_refuses_further_saved_ones(data):
    host = await add_table(catalog_of(data))
    await count_up(host, 1)
    size = (await host.checkpoints.save("first")).bytes
    host.file.room.checkpoints.level = 3 * size
    for run in range(1, 5):
        await count_up(host, 1)
        await host.checkpointing.before_learning(RunLabel(run, "", False))
        await host.checkpoints.finish()
    assert [one.transitions for one in await host.checkpoints.listed()] == [1, 4, 5]
    await host.checkpoints.save("second")
    await host.checkpoints.save("third")
    with pytest.raises(Refusal, match="--max-checkpoint-megabytes"):
        await host.checkpoints.save("fourth")
    assert await counts(host) == [1, 5, 5]


async def test_a_kill_at_any_point_of_a_rollback_leaves_one_table_or_the_other(data, monkeypatch):
    host, killed = await add_table(catalog_of(data)), []
    await add_many(host, [1] * 5_000)
    await host.checkpoints.finish()
    await host.checkpoints.save("good")
    await add_many(host, [2] * 900)

    def kill_around(owner, name):
        def wrapped(*arguments):
            killed.append(as_if_killed(data, f"killed {len(killed)}"))
            original(*arguments)
            killed.append(as_if_killed(data, f"killed {len(killed)}"))

        original = getattr(owner, name)
        patch.setattr(owner, name, wrapped)

    with monkeypatch.context() as patch:
        kill_around(ChangeLog, "write_whole")
        kill_around(checkpoint_files.CheckpointFolder, "describe")
        kill_around(host.file, "replace_all")
        await host.checkpoints.roll_back("good")
    outcomes = []
    for folder in killed:
        restarted = catalog_of(folder)["t"]
        outcomes.append((count(restarted.table), sum(await kept(restarted))))
        assert set(await counts(restarted)) <= {5_000, 6_800}
    assert outcomes == [(6_800, 6_800)] * 7 + [(5_000, 5_000)]
    await restarted.checkpoints.roll_back("undo")
    assert (count(restarted.table), sum(await kept(restarted))) == (6_800, 6_800)


async def test_kept_steps_follow_a_rollback_and_its_undoing(data):
    host = await add_table(catalog_of(data))
    await add_many(host, [1] * 6_000)
    await host.checkpoints.save("good")
    await add_many(host, [2] * 12_000)
    wrong = (await host.checkpoints.roll_back("good")).undo
    await add_many(host, [3] * 7_000)
    assert await kept(host) == [1] * 6_000 + [3] * 7_000
    await host.checkpoints.roll_back(str(wrong.number))
    assert await kept(catalog_of(as_if_killed(data))["t"]) == [1] * 6_000 + [2] * 12_000


async def test_a_rollback_that_cannot_be_stored_changes_nothing(data):
    host = await add_table(catalog_of(data))
    await host.checkpoints.save("empty")
    await count_up(host, 3)
    host.file._connection.execute("PRAGMA query_only = ON")
    with pytest.raises(Refusal, match="Nothing was changed"):
        await host.checkpoints.roll_back("empty")
    host.file._connection.execute("PRAGMA query_only = OFF")
    await count_up(host, 1)
    restarted = catalog_of(as_if_killed(data))["t"]
    assert (count(restarted.table), await counts(restarted)) == (4, [0])


async def test_backups_hold_checkpoints_and_steps_and_deleting_removes_them(
    data, tmp_path, monkeypatch
):
    monkeypatch.setattr(checkpointing, "_TIME_SHARE", 1e9)
    catalog, backup = catalog_of(data), tmp_path / "backup"
    host = await add_table(catalog)
    await count_up(host, 3)
    await host.checkpoints.save("three")
    await add_many(host, [1] * 9_000)
    await host.checkpoints.finish()
    backups.back_up(DataFolder(data), backup)
    host.checkpoints.start(host.checkpoints.save("under way"))
    await asyncio.sleep(0)
    await catalog.delete("t")
    assert list(data.iterdir()) == []

    backups.restore(DataFolder(data), backup, [])
    restored = catalog_of(data)["t"]
    assert (await counts(restored), len(await kept(restored))) == ([3, 9_003], 9_003)


@pytest.mark.parametrize("part", ["1.sqlite3", "1.about"])
async def test_a_damaged_checkpoint_is_never_restored_or_backed_up(data, tmp_path, part):
    host = await add_table(catalog_of(data))
    await host.checkpoints.save("early")
    await count_up(host, 3)
    [path] = data.glob(f"*/{part}")
    path.write_bytes(
        path.read_bytes().replace(b"early", b"earlx").replace(b"cell\x10", b"cell\x11")
    )
    restarted = catalog_of(killed := as_if_killed(data))["t"]
    with pytest.raises(Refusal, match=r"is damaged|no checkpoint"):
        await restarted.checkpoints.roll_back("1")
    assert count(restarted.table) == 3
    with pytest.raises(FolderError, match=r"Remove .*1.about and 1.sqlite3"):
        backups.back_up(DataFolder(killed), tmp_path / "backup")
    for path in list(killed.glob("*/1.*")):
        path.unlink()
    assert backups.back_up(DataFolder(killed), tmp_path / "backup") == 1


async def test_a_number_never_comes_to_name_another_checkpoint(data, tmp_path):
    host = await add_table(catalog_of(data))
    for number in 1, 2:
        assert (await host.checkpoints.save("")).number == number
        await host.checkpoints.delete(str(number))
    backups.back_up(DataFolder(data), tmp_path / "backup")
    for folder in as_if_killed(data), tmp_path / "backup":
        assert (await catalog_of(folder)["t"].checkpoints.save("")).number == 3


async def test_a_checkpoint_of_equally_many_other_steps_does_not_pass_for_the_table(data):
    def twin_after_restart(name):
        restarted = catalog_of(as_if_killed(data, name))["t"]
        return restarted.checkpoints.twin_of(Moment.of(restarted.table))

    host = await add_table(catalog_of(data))
    await host.checkpoints.save("start")
    assert twin_after_restart("first").name == "start"
    await add_many(host, [1] * 5)
    await host.checkpoints.roll_back("start")
    await add_many(host, [2] * 5)
    assert twin_after_restart("second") is None
