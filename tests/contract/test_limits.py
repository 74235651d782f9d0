"""What the server does at each limit that can be lowered for a test, and under many clients."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import qport
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1 import tables_pb2
from qport_api.v1.learner_pb2_grpc import LearnerServiceStub
from support.harness import Server, eventually, open_request, refusal
from support.web import through

COUNTING = {"actions": ["go"], "learning_rate": 1, "discount": 1}


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    limits = {
        "tables": 2,
        "streams": 3,
        "states": 5,
        "table-megabytes": 1,
        "memory-megabytes": 20,
        "clients": 2,
        "games": 8,
        "runs": 2,
    }
    flags = [f"--max-{name}={limit}" for name, limit in limits.items()]
    server = Server(tmp_path_factory.mktemp("small") / "data", *flags).start()
    yield server
    assert server.stop() == 0


@pytest.fixture
def small(small_server, door):
    small_server.open("t", **COUNTING)
    yield through(door, small_server)
    for table in small_server.tables.ListTables(tables_pb2.ListTablesRequest()).tables:
        small_server.tables.DeleteTable(tables_pb2.DeleteTableRequest(table=table.name))


def register(server, table):
    request = open_request(table, {"cell": 9}, ["go"])
    request.register_client = True
    return server.learner.OpenTable(request).client_id


def test_tables_and_streams_past_their_limits_are_refused_by_name(small):
    small.open("second")
    assert "--max-tables" in refusal(small.open, "third")[1]
    streams = [small.play("t") for _ in range(3)]
    for stream in streams:
        stream.step(features=[0])
    with small.play("t") as extra:
        assert "--max-streams" in refusal(extra.step, features=[0])[1]
    for stream in streams:
        stream.close()


def test_a_request_that_would_pass_the_limit_on_states_adds_none_of_them(small):
    with small.play("t") as stream:
        stream.step(features=[0, 1, 2, 3, 3, 3, 3])
        status, message = refusal(stream.step, features=[4, 5, 0, 0, 0, 0, 0])
    assert (status, small.summary("t").states) == ("RESOURCE_EXHAUSTED", 4)
    assert "--max-states" in message
    assert small.update("t", 4, 0, 1).value == 1


def test_a_table_past_its_memory_is_refused_by_name(start_server):
    small = start_server("--max-table-megabytes=1")
    small.open("wide", actions=list(map(str, range(4096))), algorithm=pb.ALGORITHM_PLANNER)
    with small.play("wide") as stream:
        assert "--max-table-megabytes" in refusal(stream.step, features=range(9))[1]
    assert small.summary("wide").states == 0


@pytest.mark.parametrize("door", ["grpc"])
def test_what_a_stream_remembers_of_its_games_counts_as_memory(small):
    small.open("wide", {f"x{place}": 1 for place in range(1024)})
    with small.play("wide", evaluate=True) as stream:
        assert "--max-memory-megabytes" in refusal(stream.step, features=[0] * 1024 * 3_000)[1]


def test_a_resend_from_the_longest_idle_client_is_refused_once_it_is_forgotten(small):
    first, second = register(small, "t"), register(small, "t")
    for client in second, first:
        small.update("t", 0, 0, 1, 0, stamp=pb.Stamp(client_id=client, sequence=1))
    register(small, "t")
    assert small.update("t", 0, 0, 1, 0, stamp=pb.Stamp(client_id=first, sequence=1)).resent
    stamp = pb.Stamp(client_id=second, sequence=1)
    assert refusal(small.update, "t", 0, 0, 1, 0, stamp=stamp)[0] == "FAILED_PRECONDITION"
    assert small.values("t", 0) == [2]


@pytest.mark.parametrize("door", ["grpc"])
def test_an_agent_that_was_forgotten_while_paused_carries_on(small):
    with qport.Agent("t", features={"cell": 9}, actions=["go"], server=small.address) as agent:
        agent.act(0)
        agent.act(0, 1)
        for _ in range(2):
            register(small, "t")
        agent.act(0, 1)
        agent.end(5)
    assert small.summary("t").transitions == 3
    assert (list(small.runs("t")[0].scores), list(small.runs("t")[0].steps)) == ([7], [3])


@pytest.mark.parametrize("streamed", [False, True])
def test_the_longest_idle_games_are_abandoned_first(small, streamed):
    with small.play("t") as stream:

        def step(game, ending=False):
            if streamed:
                stream.step(features=[0], game_ids=[game], rewards=[game], terminated=[ending])
            else:
                small.update("t", 0, 0, game, None if ending else 0, game_id=game)

        for game in [*range(1, 10), 1, 10]:
            for _ in range(1 + (streamed and game in (2, 3))):
                step(game)
        [run] = small.runs("t")
        assert (sorted(run.scores), list(run.abandoned)) == ([2, 3], [1, 1])
        step(1, ending=True)
        assert small.runs("t")[0].scores[-1] == 3 - streamed


def test_the_longest_idle_run_makes_way_for_a_new_one(small):
    for run in 1, 2, 1, 3:
        small.update("t", 0, 0, run, game_id=1, run=pb.Run(id=run))
    assert [(run.run.id, list(run.scores)) for run in small.runs("t")] == [(1, [1, 1]), (3, [3])]
    assert small.summary("t").episodes == 4


@pytest.mark.parametrize("door", ["grpc"])
def test_eight_processes_updating_one_cell_lose_nothing(server, table):
    server.open(table, **COUNTING)
    script = f"""
import sys, grpc
from qport_api.v1 import learner_pb2 as pb, learner_pb2_grpc as rpc
channel = grpc.insecure_channel("{server.address}", [("grpc.enable_http_proxy", 0)])
cell = pb.Observation(features=[0])
step = pb.Transition(observation=cell, reward=1, next_observation=cell)
print(flush=True), sys.stdin.read()
for _ in range(100):
    rpc.LearnerServiceStub(channel).Update(pb.UpdateRequest(table="{table}", transition=step))
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(8)]
    for worker in workers:
        worker.stdout.readline()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(subprocess.Popen.communicate, workers))
    assert server.values(table, 0) == [800]


@pytest.mark.parametrize("door", ["grpc"])
def test_a_thousand_streams_are_open_at_once_and_all_are_served(server, table):
    server.open(table, **COUNTING)

    async def play():
        async with grpc.aio.insecure_channel(
            server.address, [("grpc.enable_http_proxy", 0)]
        ) as channel:
            calls = [LearnerServiceStub(channel).Play() for _ in range(1000)]

            async def step(call):
                await call.write(pb.PlayRequest(table=table, features=[0], rewards=[1]))
                await call.read()

            for _ in range(2):
                await asyncio.gather(*map(step, calls))

    asyncio.run(play())
    assert server.values(table, 0) == [1000]


@pytest.mark.parametrize("door", ["grpc", "binary"])
def test_a_client_that_stops_reading_stalls_only_itself(server, table):
    server.open(table, **COUNTING)
    request = pb.PlayRequest(table=table, features=[0] * 50_000)
    unread = server.learner.Play(request for _ in range(2_000))
    eventually(lambda: server.summary(table).transitions)
    # Writers take turns, so a stream that was still served would keep up with these.
    for count in range(1, 601):
        assert server.update(table, 1, 0, 1, 1).value == count
    assert server.summary(table).transitions < 300 * 50_000
    unread.cancel()
