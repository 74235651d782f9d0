"""What a server finds on its disk, after a crash or a mishap."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from qport_api.v1 import learner_pb2 as pb
from support.harness import open_request, refusal, server_command

COUNTING = {"actions": ["go"], "learning_rate": 1, "discount": 1}


def file_of(server, table):
    [path] = server.data.glob(f"*-{table}.sqlite3")
    return path


def test_a_killed_server_comes_back_with_everything(start_server):
    server = start_server()
    request = open_request("t", {}, ["go"], learning_rate=1, discount=0)
    request.settings.learning_rate_schedule.MergeFrom(pb.Schedule(end=0.2, steps=8))
    request.register_client = True
    client = server.learner.OpenTable(request).client_id
    labels = {"run": pb.Run(id=3, game="chess"), "figures": [pb.Figure(name="hits", values=[4])]}
    server.update("t", "won", 0, 5, game_id=1, **labels)
    stamp = pb.Stamp(client_id=client, sequence=1)
    server.update("t", "unfinished", 0, 10, "won", game_id=2, stamp=stamp)
    before = server.summary("t"), server.runs("t")

    server.crash_and_restart()
    assert f"{server.data.resolve()} (tables: 1)" in server.greeting
    assert (server.summary("t"), server.runs("t")) == before
    resend = server.update("t", "unfinished", 0, 10, "won", game_id=2, stamp=stamp)
    assert (resend.resent, resend.value) == (True, 9)
    assert server.update("t", "new", 0, 1, game_id=2).value == pytest.approx(0.8)
    assert (server.runs("t")[1].scores, server.runs("t")[1].steps) == ([11], [2])


def test_a_play_request_resent_on_a_new_stream_is_learned_once(server, table):
    request = open_request(table, {"cell": 9}, **COUNTING)
    request.register_client = True
    client = server.learner.OpenTable(request).client_id
    stamps = [pb.Stamp(client_id=client, sequence=number) for number in (1, 2, 3)]
    with server.play(table) as stream:
        stream.step(features=[0], stamp=stamps[0])
        stream.step(features=[0], rewards=[1], stamp=stamps[1])
    running = pb.RunningGames(game_ids=[0], observations=pb.Observations(features=[0]), actions=[0])
    with server.play(table, resume=running) as stream:
        stream.step(features=[0], rewards=[1], stamp=stamps[1])
        stream.step(features=[0], rewards=[1], truncated=[True], stamp=stamps[2])
    assert server.values(table, 0) == [2]
    assert (server.runs(table)[0].scores[-1], server.runs(table)[0].steps[-1]) == (2, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="Sets another process's limit on file size.")
def test_a_full_disk_acknowledges_nothing_and_recovers_when_space_returns(start_server):
    server = start_server()
    server.open("t", **COUNTING)
    process = psutil.Process(server.process.pid)
    with server.play("t") as stream:
        stream.step(features=[0])
        stream.step(features=[0], rewards=[1])
        process.rlimit(psutil.RLIMIT_FSIZE, (2_000, psutil.RLIM_INFINITY))
        for status, message in (
            refusal(stream.step, features=[5], rewards=[1]),
            refusal(server.update, "t", 0, 0, 1, 0),
            refusal(server.open, "another"),
        ):
            assert status == "UNAVAILABLE"
            assert "Free some space" in message
    assert (server.values("t", 0), server.summary("t").states) == ([1], 1)

    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert server.update("t", 0, 0, 1, 0).value == 2
    assert server.open("another").created
    server.crash_and_restart()
    assert server.values("t", 0) == [2]


def test_damaged_files_are_reported_and_left_while_other_tables_serve(start_server):
    server = start_server()
    damages = {
        "flipped": lambda data: data.replace(b"needle", b"noodle"),
        "cut": lambda data: data[:-2000],
        "emptied": lambda data: b"",
        "overwritten": lambda data: b"not a database" * 500,
    }
    for table in "sound", *damages:
        server.open(table, {})
        server.update(table, "needle", 0, 10)
    server.stop()
    for table, damage in damages.items():
        file_of(server, table).write_bytes(damage(file_of(server, table).read_bytes()))
    damaged = {table: file_of(server, table).read_bytes() for table in damages}

    server.start()
    assert server.values("sound", "needle") == [1, 0]
    for table in damages:
        assert f"{file_of(server, table)}, is damaged" in server.log.read_text()
        assert refusal(server.open, table, {})[0] == "DATA_LOSS"
    server.stop()
    assert {table: file_of(server, table).read_bytes() for table in damages} == damaged


def test_a_newer_format_is_refused_untouched(server, table, tmp_path):
    server.open(table)
    newer = shutil.copy(file_of(server, table), tmp_path)
    with closing(sqlite3.connect(newer)) as connection:
        connection.execute("PRAGMA user_version = 99")
    [path] = tmp_path.iterdir()
    before = path.read_bytes()
    result = subprocess.run(server_command("127.0.0.1:0", tmp_path), input=b"", capture_output=True)
    assert result.returncode == 1
    assert b"it has format 99, and this qport reads format 2" in result.stderr
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="Reads POSIX permissions.")
def test_the_data_folder_is_private(server, table):
    server.open(table)
    server.update(table, 0, 0, 1)
    for path in server.data, *server.data.iterdir():
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
