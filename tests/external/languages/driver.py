"""Runs the same commands with each language's client.

A driver is a program that finds the server in QPORT_SERVER: HOST:PORT for gRPC, and
ws://HOST:PORT/v1 for the WebSocket door. It reads a JSON list of commands from each line, runs them
as one frame, and prints one line with a list of results. Each command names its verb in "do":

| Verb     | Fields                                                   | Result                    |
|----------|----------------------------------------------------------|---------------------------|
| open     | table, features, actions; any of learner, discount,      | created, transitions      |
|          | seed, evaluate, label and patience (in seconds)          |                           |
| act      | features or key, reward; any of legal and game           |                           |
| truncate | as act, and figures                                      |                           |
| end      | reward; any of figures and game                          |                           |
| abandon  | game                                                     |                           |
| wait     |                                                          | actions, unseen           |
| corridor | games, steps                                             | seconds                   |
| close    |                                                          |                           |
| load     | policy: the text of an export                            |                           |
| choose   | features or key, times; maybe legal                      | values, probabilities,    |
|          |                                                          | actions                   |

A feature is a count, a list of edges or "real", and features come in alphabetical order. Only
"open", "wait", "corridor" and "close" need wait for the server. "wait" gives the actions asked for
since the last one, or the first failure among them. "corridor" plays that many corridors of nine
cells, as in drivers/obey.ts. "choose" asks the loaded policy for its values and probabilities, in
the order of its actions, and for an action that many times.

A command that fails gives {"error": message, "code": gRPC status, "reason": "REASON_..."}, where
the status is a name or a number.
"""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import grpc

ROOT = Path(__file__).parents[3]
CODES = {code.value[0]: code.name for code in grpc.StatusCode}
WAIT, CLOSE = {"do": "wait"}, {"do": "close"}


class Program(NamedTuple):
    """How to start a driver, and whether its client uses the WebSocket door."""

    command: Sequence[str | Path]
    web: bool = False

    def door(self, server):
        """Return the HOST:PORT at which this client reaches the server."""
        return server.web_address if self.web else server.address


def built(language, web=False):
    """A driver that `make test-languages` builds."""
    return Program([Path(__file__).parent / "build" / language / "driver"], web)


class Failure(NamedTuple):
    code: str
    reason: str
    message: str


class Driver:
    """A running driver, whose client talks to the door at `address`."""

    def __init__(self, program, address):
        self.process = subprocess.Popen(
            program.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            env=os.environ | {"QPORT_SERVER": f"ws://{address}/v1" if program.web else address},
        )

    def send(self, *commands):
        print(json.dumps(commands), file=self.process.stdin, flush=True)

    def results(self):
        return json.loads(self.process.stdout.readline())

    def receive(self):
        """Return the last result of a frame in which nothing may fail."""
        results = self.results()
        assert [result for result in results if "error" in result] == []
        return results[-1]

    def run(self, *commands):
        self.send(*commands)
        return self.receive()

    def refusal(self, *commands):
        """Return the frame's first failure."""
        self.send(*commands)
        failures = [result for result in self.results() if "error" in result]
        assert failures, "Nothing was refused."
        code, reason, message = (failures[0][name] for name in ["code", "reason", "error"])
        return Failure(CODES.get(code, code), reason, message)

    def kill(self):
        self.process.kill()
        self.process.communicate()


def open_table(table, features=None, actions=("left", "right"), **options):
    features = {"cell": 9} if features is None else features
    return {"do": "open", "table": table, "features": features, "actions": actions, **options}


def observation(state):
    """The state is a cell, a key, or features by name."""
    if isinstance(state, str):
        return {"key": state}
    return {"features": state if isinstance(state, dict) else {"cell": state}}


def act(state, reward=0, **fields):
    return {"do": "act", **observation(state), "reward": reward, **fields}


def truncate(state, reward=0, **fields):
    return act(state, reward, **fields) | {"do": "truncate"}


def end(reward=0, **fields):
    return {"do": "end", "reward": reward, **fields}


def abandon(game=0):
    return {"do": "abandon", "game": game}


def corridor(games, steps):
    return {"do": "corridor", "games": games, "steps": steps}


def load(policy):
    return {"do": "load", "policy": policy}


def choose(state, times=1, **fields):
    return {"do": "choose", **observation(state), "times": times, **fields}
