"""Jobs that fail, wait or take long, on a table's one writer."""

import asyncio
import errno
import os
import threading
from functools import partial

import pytest

from qport_api.refusals import Refusal, invalid
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1.learner_pb2 import ALGORITHM_NETWORK
from qport_server.learners.network.trainer import Trainer
from qport_server.storage.errors import StorageError
from support.stored import (
    EVALUATION,
    TRAINING,
    add_one,
    add_table,
    as_if_killed,
    catalog_of,
    count,
    count_up,
)

pytestmark = pytest.mark.anyio


def learn_and_raise(error, table):
    add_one(table)
    raise error


def on_the_event_loop(_):
    return threading.current_thread() is threading.main_thread()


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (OverflowError(), "INTERNAL"),
        (MemoryError(), "RESOURCE_EXHAUSTED"),
        (invalid("Too late."), "INVALID_ARGUMENT"),
    ],
)
@pytest.mark.parametrize("company", [0, 2])
async def test_any_failure_after_learning_puts_the_table_back(data, error, code, company):
    host = await add_table(catalog_of(data))
    await count_up(host, 3)
    jobs = [add_one] * company + [partial(learn_and_raise, error)]
    *others, failed = await asyncio.gather(*map(host.write, jobs), return_exceptions=True)
    assert failed.code == code
    # They were to share its commit, and are told to send their steps again.
    assert [other.code for other in others] == ["UNAVAILABLE"] * company
    assert await host.write(add_one) == 4
    assert count(catalog_of(as_if_killed(data))["t"].table) == 4


async def test_a_failure_within_a_commit_puts_the_table_back(data):
    host = await add_table(catalog_of(data))
    await count_up(host, 3)
    host.table.tabular.cells.watchers.append(lambda _: 1 / 0)
    with pytest.raises(Refusal, match="ZeroDivisionError"):
        await host.write(add_one)
    assert await host.write(add_one) == 4


async def test_a_refusal_that_changed_nothing_disturbs_nobody(data):
    def refuse(_):
        raise invalid("No.")

    host = await add_table(catalog_of(data))
    await count_up(host, 1)
    jobs = add_one, refuse, add_one
    first, _, last = await asyncio.gather(*map(host.write, jobs), return_exceptions=True)
    assert (first, last) == (2, 3)


async def test_nothing_is_acknowledged_while_the_disk_fails_to_sync(data, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    host = await add_table(catalog_of(data))
    await count_up(host, 3)
    with monkeypatch.context() as patch:
        patch.setattr("qport_server.storage.table_file.sync_file", fail)
        with pytest.raises(StorageError):
            host.file.sync()
        for _ in range(2):
            with pytest.raises(Refusal, match="Check its disk"):
                await host.write(add_one)
        assert await host.run(count) == 3
    assert await host.write(add_one) == 4


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder.")
async def test_a_new_file_and_its_name_are_synced(data, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    host = await add_table(catalog_of(data))
    assert synced[-1] == data.stat().st_ino
    assert host.file.path.stat().st_ino in synced or os.uname().sysname == "Darwin"


async def test_owed_work_follows_the_reply_and_precedes_the_next_job(data):
    host, replied, order = await add_table(catalog_of(data)), threading.Event(), []
    learner = host.table.learner

    def catch_up():
        assert replied.wait(60)
        order.append("caught up")
        learner.owes_work = False

    def owe(table):
        learner.owes_work = True
        return add_one(table)

    learner.catch_up = catch_up
    assert await host.write(owe) == 1
    next_job = asyncio.create_task(host.run(lambda _: order.append("next job")))
    await asyncio.sleep(0)
    replied.set()
    await next_job
    assert order == ["caught up", "next job"]


async def test_a_heavy_batch_leaves_the_event_loop_however_quick_the_last_ones_were(data):
    host = await add_table(catalog_of(data), actions=["go"], algorithm=pb.ALGORITHM_PLANNER)
    await count_up(host, 1)
    for run in EVALUATION, TRAINING:
        await host.write(add_one if run is TRAINING else count, 60_000, run)
        assert not await host.write(on_the_event_loop, 1_000, TRAINING)


async def test_deleting_a_busy_table_holds_up_no_other(data):
    catalog, began, may_end = catalog_of(data), threading.Event(), threading.Event()
    busy = await add_table(catalog, "busy")
    job = asyncio.create_task(busy.run(lambda _: (began.set(), may_end.wait(60)), slow=True))
    await asyncio.to_thread(began.wait)
    queued = asyncio.create_task(busy.write(add_one))
    deleting = asyncio.create_task(catalog.delete("busy"))
    again = asyncio.create_task(add_table(catalog, "busy"))

    await count_up(await add_table(catalog, "other"), 2)
    await catalog.delete("other")
    assert not (job.done() or deleting.done() or again.done())
    may_end.set()
    with pytest.raises(Refusal, match="was deleted"):
        await queued
    await deleting
    assert await (await again).write(add_one) == 1


async def test_a_network_trains_after_its_reply_and_holds_up_no_other_table(data, monkeypatch):
    catalog, began, may_end = catalog_of(data), threading.Event(), threading.Event()
    network = await add_table(catalog, "network", actions=["go"], algorithm=ALGORITHM_NETWORK)
    monkeypatch.setattr(Trainer, "train", lambda *_: (began.set(), may_end.wait(60)))
    await count_up(network, 1)
    assert await asyncio.to_thread(began.wait, 60)
    queued = asyncio.create_task(count_up(network, 1))

    await count_up(await add_table(catalog, "other"), 2)
    assert not queued.done()
    may_end.set()
    await queued
