"""Runs the same commands with each language's client.

A driver reads a JSON list of commands from each line, runs them as one frame, and prints a list
of results. "act", "end", "truncate" and "abandon" do not wait for the server. "wait" returns the
actions asked for since the last one. "corridor" plays `games` corridors for `steps` steps each,
with a reward of -1 a step. A command that fails gives {"error": message, "code": gRPC code}.
"""

import json
import subprocess
from pathlib import Path

import grpc

ROOT = Path(__file__).parents[3]
LANGUAGES = ["typescript", "go", "java"]
CODES = {code.value[0]: code.name for code in grpc.StatusCode}
WAIT, CLOSE = {"do": "wait"}, {"do": "close"}


class Driver:
    def __init__(self, language):
        program = Path(__file__).parent / "build" / language / "driver"
        assert program.exists(), "Run these tests with `make test-languages`."
        self.process = subprocess.Popen(
            program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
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
        """Return the status name and the message of the frame's first failure."""
        self.send(*commands)
        failures = [result for result in self.results() if "error" in result]
        assert failures, "Nothing was refused."
        return CODES[failures[0]["code"]], failures[0]["error"]

    def kill(self):
        self.process.kill()
        self.process.communicate()


def open_table(table, features=None, actions=("left", "right"), **options):
    features = {"cell": 9} if features is None else features
    return {"do": "open", "table": table, "features": features, "actions": actions, **options}


def act(state, reward=0, **fields):
    """The state is a cell, a key, or features by name."""
    if isinstance(state, str):
        return {"do": "act", "key": state, "reward": reward, **fields}
    features = state if isinstance(state, dict) else {"cell": state}
    return {"do": "act", "features": features, "reward": reward, **fields}


def truncate(state, reward=0, **fields):
    return act(state, reward, **fields) | {"do": "truncate"}


def end(reward=0, **fields):
    return {"do": "end", "reward": reward, **fields}


def abandon(**fields):
    return {"do": "abandon", **fields}


def corridor(games, steps):
    return {"do": "corridor", "games": games, "steps": steps}
