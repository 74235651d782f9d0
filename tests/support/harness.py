"""A real server process that tests can stop, kill and restart, and shorthand for talking to it."""

import queue
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import grpc
import psutil
import pytest

from qport_api import wire
from qport_api.v1 import checkpoints_pb2_grpc, learner_pb2_grpc, tables_pb2, tables_pb2_grpc
from qport_api.v1 import learner_pb2 as pb


class Server:
    def __init__(self, data, *flags):
        self.data, self.flags = data, flags
        self.address = self.web_address = "127.0.0.1:0"
        self.log = data.with_name(data.name + ".log")

    def start(self):
        """Start on a free port, or again on the same one."""
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [
                    *server_command(self.address, self.data),
                    "--web",
                    self.web_address,
                    *map(str, self.flags),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.greeting = ""
        while not (line := self.process.stdout.readline()).startswith("Listening on "):
            assert line, f"The server did not start: {self.log.read_text()}"
            self.greeting += line
        self.address = line.split()[2]
        self.web_address = re.search(r"wss?://(\S+)/v1", self.greeting)[1]
        options = [*wire.CLIENT_OPTIONS, ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(self.address, options)
        self.learner = learner_pb2_grpc.LearnerServiceStub(self.channel)
        self.checkpoints = checkpoints_pb2_grpc.CheckpointServiceStub(self.channel)
        self.tables = tables_pb2_grpc.TableServiceStub(self.channel)
        return self

    def stop(self):
        """Stop cleanly, and return the exit code."""
        self.process.stdin.close()
        code = self.process.wait(60)
        self.process.stdout.close()
        self.channel.close()
        return code

    def kill(self):
        self.process.kill()
        self.stop()

    def crash_and_restart(self):
        self.kill()
        self.start()

    def open(self, table, features=None, actions=("left", "right"), **settings):
        """Open a table. Features default to nine cells, and settings are those of the contract."""
        settings.setdefault("seed", 1)
        features = {"cell": 9} if features is None else features
        return self.learner.OpenTable(open_request(table, features, actions, **settings))

    def update(self, table, state, action, reward, next_state=None, **fields):
        """Send one transition, which is terminated if it has no next state."""
        transition = pb.Transition(
            observation=observation(state),
            action=action,
            reward=reward,
            next_observation=None if next_state is None else observation(next_state),
            terminated=next_state is None,
            truncated=fields.pop("truncated", False),
        )
        return self.learner.Update(pb.UpdateRequest(table=table, transition=transition, **fields))

    def select(self, table, state, greedy=True):
        request = pb.SelectActionRequest(table=table, observation=observation(state), greedy=greedy)
        return self.learner.SelectAction(request)

    def values(self, table, state):
        return list(self.select(table, state).values)

    def summary(self, table):
        return self.tables.GetTable(tables_pb2.GetTableRequest(table=table)).table

    def runs(self, table):
        return list(self.tables.ListEpisodes(tables_pb2.ListEpisodesRequest(table=table)))

    def play(self, table, **first):
        return PlayStream(self.learner, table=table, **first)


class PlayStream:
    def __init__(self, stub, **first):
        self._first = first
        self._requests = queue.SimpleQueue()
        self.replies = stub.Play(iter(self._requests.get, None))

    def send(self, **fields):
        self._requests.put(pb.PlayRequest(**self._first, **fields))
        self._first = {}

    def step(self, **fields):
        self.send(**fields)
        return list(next(self.replies).actions)

    def close(self):
        self._requests.put(None)
        if not self.replies.done():
            assert list(self.replies) == []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def server_command(address, data):
    flags = ["--listen", address, "--data", str(data), "--stop-with-stdin"]
    return [sys.executable, "-m", "qport_server", *flags]


def open_request(table, features, actions, **settings):
    return pb.OpenTableRequest(
        table=table,
        features=[feature(name, kind) for name, kind in features.items()],
        actions=actions,
        settings=pb.Settings(**settings),
    )


def feature(name, kind):
    if kind is float:
        return pb.Feature(name=name, real=True)
    if isinstance(kind, int):
        return pb.Feature(name=name, count=kind)
    return pb.Feature(name=name, bins=pb.Feature.Bins(edges=kind))


def observation(state):
    """Take an Observation, a key, a number or a list of numbers."""
    if isinstance(state, pb.Observation):
        return state
    if isinstance(state, str):
        return pb.Observation(key=state)
    return pb.Observation(features=state if isinstance(state, list | tuple) else [state])


def refusal(call, *arguments, **keywords):
    """Return the name of the status with which the call fails, and its message."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **keywords)
    return caught.value.code().name, caught.value.details()


@contextmanager
def frozen(server):
    """The server stands still inside the block, with its connections open."""
    process = psutil.Process(server.process.pid)
    process.suspend()
    try:
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return result
