"""Does what its standard input says, with `Agent` or `AsyncAgent`. See ../driver.py."""

import asyncio
import inspect
import json
import sys
import tempfile
import time
from pathlib import Path

import qport

OPEN = {"Agent": qport.Agent, "AsyncAgent": qport.AsyncAgent.open}[sys.argv[1]]


async def settled(result):
    """Take what either agent returns."""
    return await result if inspect.isawaitable(result) else result


class Verbs:
    def __init__(self):
        self.asked = []

    async def open(self, table, features, label="driver", **options):
        sys.argv[0] = label  # An agent labels its run with the script's name.
        features = {name: float if kind == "real" else kind for name, kind in features.items()}
        self.agent = await settled(OPEN(table, features=features, **options))
        return {"created": self.agent.created, "transitions": self.agent.transitions}

    async def act(self, key=None, features=None, **step):
        self.asked.append(self.agent.act(features or key, **step))

    async def truncate(self, key=None, features=None, **step):
        self.agent.truncate(features or key, **step)

    async def end(self, **step):
        self.agent.end(**step)

    async def abandon(self, game):
        self.agent.abandon(game=game)

    async def wait(self):
        asked, self.asked = self.asked, []
        actions = await asyncio.gather(*map(settled, asked))
        return {"actions": actions, "unseen": self.agent.unseen}

    async def corridor(self, games, steps):
        started = time.perf_counter()
        await asyncio.gather(*(self.walk(game, steps) for game in range(games)))
        return {"seconds": time.perf_counter() - started}

    async def walk(self, game, steps):
        agent, cell = self.agent, 0
        for _ in range(steps):
            action = await settled(agent.act(cell, -1, game=game))
            cell = max(0, cell + (1 if action == "right" else -1))
            if cell == 8:
                agent.end(-1, game=game)
                cell = 0
                action = None
        if action:
            await settled(agent.truncate(cell, -1, game=game))

    async def close(self):
        await settled(self.agent.close())

    async def load(self, policy):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "policy.json")).write_text(policy, "utf-8")
            self.policy = qport.Policy(path)

    async def choose(self, times, key=None, features=None, legal=None):
        policy, seen = self.policy, features or key
        return {
            "values": list(policy.values(seen).values()),
            "probabilities": list(policy.probabilities(seen, legal=legal).values()),
            "actions": [policy.act(seen, legal=legal) for _ in range(times)],
        }


async def main():
    verbs = Verbs()
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        results = []
        for command in json.loads(line):
            try:
                results.append(await getattr(verbs, command.pop("do"))(**command) or {})
            except qport.QportError as error:
                results.append({"error": str(error), "code": error.code, "reason": error.reason})
        print(json.dumps(results), flush=True)


asyncio.run(main())
