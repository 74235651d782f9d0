"""The steps that a table keeps, and reading them back."""

import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qport_api.v1 import checkpoints_pb2
from qport_api.v1 import learner_pb2 as pb
from qport_server.hosting import thinning
from qport_server.storage.room import Share
from support.harness import refusal
from support.stored import COUNTING, add_many, add_table, as_if_killed, catalog_of, kept, numbered

pytestmark = pytest.mark.anyio


def read(server, table, **fields):
    request = checkpoints_pb2.ReadStepsRequest(table=table, **fields)
    steps = pb.LearnRequest()
    for reply in server.checkpoints.ReadSteps(request):
        steps.MergeFrom(reply.steps)
    return steps


def test_played_steps_come_back_raw_but_not_resends_or_evaluations(server, table, cli):
    client = server.learner.OpenTable(
        pb.OpenTableRequest(
            table=table,
            features=[pb.Feature(name="x", bins=pb.Feature.Bins(edges=[0]))],
            actions=["left", "right"],
            register_client=True,
        )
    ).client_id
    with server.play(table) as stream:
        stream.step(features=[0.1], legal=[False, True])
        stream.step(features=[-1e-300], rewards=[0.3], legal=[True, False])
        stream.step(features=[7], rewards=[-2], terminated=[True])
    for _ in range(2):
        server.update(
            table, 5, 1, 4, 6, truncated=True, stamp=pb.Stamp(client_id=client, sequence=1)
        )
    with server.play(table, evaluate=True) as stream:
        stream.step(features=[0])
        stream.step(features=[0], rewards=[9])

    steps = read(server, table)
    assert (steps.observations.features, steps.actions) == ([0.1, -1e-300, 5], [1, 0, 1])
    assert steps.observations.legal == [False, True, True, False, True, True]
    assert (steps.rewards, steps.next_observations.features) == ([0.3, -2, 4], [-1e-300, 0, 6])
    assert (steps.terminated, steps.truncated) == ([False, True, False], [False, False, True])
    assert steps.game_ids[0] == steps.game_ids[1] != steps.game_ids[2] == 0
    assert cli("show", table, "--json").json["kept_steps"] == 3
    assert "3 of those steps" in cli("show", table).output


STEP = st.tuples(
    st.text("ab\0é", min_size=1, max_size=3) | st.text("k", min_size=1, max_size=700),
    st.integers(0, 69),
    st.sampled_from(["", "", "terminated", "truncated", "abandoned"]),
    st.booleans(),
)


def test_any_kept_steps_teach_a_new_table_the_same(server, table):
    names = (f"{table}.{number}" for number in range(10_000))

    @given(st.lists(st.lists(STEP, min_size=1, max_size=6), min_size=1, max_size=4))
    @settings(max_examples=8)
    def check(batches):
        first, second = next(names), next(names)
        for name in first, second:
            server.open(name, {}, list(map(str, range(70))), algorithm=pb.ALGORITHM_EXPECTED_SARSA)
        for batch in batches:
            keys, actions, endings, barred = zip(*batch * 30, strict=True)
            legal = [
                not (bar and a > action)
                for action, bar in zip(actions, barred, strict=True)
                for a in range(70)
            ]
            request = pb.LearnRequest(
                table=first,
                observations=pb.Observations(keys=keys, legal=legal),
                next_observations=pb.Observations(keys=keys[::-1], legal=legal),
                actions=actions,
                rewards=range(len(keys)),
                game_ids=[1] * len(keys),
                **{flag: [ending == flag for ending in endings] for flag in endings if flag},
            )
            list(server.learner.Learn(iter([request])))
        for reply in server.checkpoints.ReadSteps(checkpoints_pb2.ReadStepsRequest(table=first)):
            reply.steps.table = second
            list(server.learner.Learn(iter([reply.steps])))
        played, taught = [
            [(run.scores, run.steps, run.abandoned) for run in server.runs(name)]
            for name in (first, second)
        ]
        assert played == taught
        for key in {step[0] for batch in batches for step in batch}:
            assert server.values(first, key) == server.values(second, key)

    check()


def test_a_sample_is_even_repeatable_and_bounded(server, table):
    server.open(table, **COUNTING)
    assert read(server, table, sample=5).rewards == []
    for start in 0, 35_000:
        request = numbered(range(start, start + 35_000))
        request.table = table
        list(server.learner.Learn(iter([request])))
    sample = read(server, table, sample=7_000, seed=1).rewards
    assert sample == read(server, table, sample=7_000, seed=1).rewards == sorted(set(sample))
    assert np.histogram(sample, 7, (0, 70_000))[0] == pytest.approx([1_000] * 7, rel=0.1)
    assert refusal(read, server, table, sample=70_000)[0] == "RESOURCE_EXHAUSTED"


async def test_every_acknowledged_step_outlasts_a_kill_and_only_the_tail_is_in_memory(
    data, monkeypatch
):
    monkeypatch.setattr("qport_server.storage.blocks._SPOOL_BYTES", 10_000)
    host, sent = await add_table(catalog_of(data)), 0
    for place, count in enumerate([1, 3_000, 1, 700, 50_000, 1]):
        await add_many(host, range(sent, sent + count))
        sent += count
        restarted = catalog_of(as_if_killed(data, f"killed {place}"))["t"]
        assert await kept(restarted) == list(range(sent))
        assert restarted.table.arrays.total_bytes() < 300_000
    assert host.table.kept_steps.disk_bytes < 10 * sent


async def test_the_last_steps_stay_and_the_oldest_go(data):
    host = await add_table(catalog_of(data, kept_steps=10_000))
    for start in range(0, 100_000, 5_000):
        await add_many(host, range(start, start + 5_000))
    rewards = await kept(catalog_of(as_if_killed(data))["t"])
    assert 10_000 <= len(rewards) < 20_000
    assert rewards == list(range(100_000 - len(rewards), 100_000))


async def test_all_tables_share_the_limit_on_disk_and_the_largest_gives_way(data):
    catalog, rng = catalog_of(data, step_megabytes=1), np.random.default_rng(1)
    hosts = [await add_table(catalog, name) for name in ("old", "small", "new")]
    syncing = asyncio.create_task(catalog.keep_synced())
    for host, count in zip(hosts, [140_000, 8_000, 140_000], strict=True):
        for _ in range(4):
            await add_many(host, rng.random(count // 4))
    while sum(host.table.kept_steps.disk_bytes for host in hosts) > 2**20:
        await asyncio.sleep(0.05)
    syncing.cancel()
    old, small, new = [len(await kept(host)) for host in hosts]
    assert (small, min(old, new) > 30_000, max(old, new) < 90_000) == (8_000, True, True)
    for host in hosts:
        await host.rest()
    # The newest steps of each are in its log, which takes a few hundred kilobytes more.
    assert sum(path.stat().st_size for path in data.glob("*.sqlite3")) < 2.5 * 2**20


@given(st.lists(st.integers(0, 2**21), min_size=1, max_size=6))
def test_a_share_is_the_highest_level_at_which_all_tables_fit(held):
    share = Share(megabytes=2)
    share.divide(held, free_bytes=2**40)
    assert sum(min(size, share.level) for size in held) <= 2**21
    assert share.level >= max(held) or sum(min(size, share.level + 1) for size in held) > 2**21


@pytest.mark.parametrize("row_bytes", [56, 16_424])
@pytest.mark.parametrize("batch", [1_000, 65_536])
def test_ten_thousand_steps_a_second_are_never_thinned(monkeypatch, row_bytes, batch):
    clock = iter(np.arange(1_000) * batch / 10_000)
    monkeypatch.setattr(thinning, "monotonic", lambda: next(clock))
    allowance = thinning.Thinning()
    for _ in range(999):
        assert not allowance.pauses()
        allowance.spend(batch, row_bytes)


@pytest.mark.parametrize("batch", [64, 1_024, 65_536])
def test_a_faster_game_keeps_a_few_megabytes_a_second(monkeypatch, batch):
    clock = iter(np.arange(0, 61, batch / 100_000))
    monkeypatch.setattr(thinning, "monotonic", lambda: next(clock))
    allowance, megabytes = thinning.Thinning(), 0
    for _ in range(6_000_000 // batch):
        megabytes += 0 if allowance.pauses() else batch * 200 / 2**20
        allowance.spend(batch, 200)
    assert 3 <= megabytes / 60 <= 4


@pytest.mark.parametrize("restart", [False, True])
async def test_a_faster_game_is_thinned_and_no_episode_spans_a_gap(data, monkeypatch, restart):
    now = [0]
    monkeypatch.setattr(thinning, "monotonic", lambda: now[0])
    monkeypatch.setattr(thinning, "_MOST_SAVED_BYTES", -1)
    host = await add_table(catalog_of(data))
    for place, now[0] in enumerate([0, 0, 0, 4]):
        if place == 3 and restart:
            host = catalog_of(as_if_killed(data))["t"]
        await add_many(host, range(40_000 * place, 40_000 * (place + 1)))
    assert await kept(host) == [*range(80_000), *range(120_000, 160_000)]
    games = await kept(host, "games")
    assert games[0] == games[79_999] != games[80_000] == games[-1]
    assert host.table.transitions == 160_000
