"""Uses all that qport-client offers. Its arguments are a table's name and an exported policy."""

import asyncio
import multiprocessing
import sys
from pathlib import Path

import qport

TABLE, POLICY = sys.argv[1:]
WALK = {"features": {"x": 5, "gap": [0.5]}, "actions": ["left", "right"], "seed": 1}


def walk(agent):
    for _ in range(10):
        for x in range(4):
            agent.act({"x": x, "gap": 0.7}, -1, legal=["right"])
        agent.end(10, figures={"coins": 2})


def work():
    walk(qport.Agent(TABLE, **WALK, local=True))


def refusal(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except qport.QportError as error:
        return error.reason
    return None


async def walk_without_blocking():
    async with await qport.AsyncAgent.open(TABLE, **WALK) as agent:
        await asyncio.gather(*(agent.act((3, 1), legal=["right"], game=game) for game in range(5)))
        for game in range(5):
            agent.end(10, game=game)


if __name__ == "__main__":
    epsilon = qport.Schedule(1.0, 0.1, 100)
    with qport.Agent(TABLE, **WALK, epsilon=epsilon, record="walk.csv") as agent:
        walk(agent)
        assert refusal(agent.act, (5, 0)) == "REASON_BAD_OBSERVATION"
        assert agent.teach((4, 0), "left", 10) == 1
        assert (agent.best((3, 1)), agent.settings["epsilon"]) == ("right", epsilon)
    assert len(Path("walk.csv").read_text().splitlines()) == 1 + 40
    assert refusal(qport.Agent, TABLE, actions=["go"]) == "REASON_TABLE_DIFFERS"
    asyncio.run(walk_without_blocking())
    worker = multiprocessing.Process(target=work)
    worker.start()
    worker.join()
    assert qport.Policy(POLICY).act({"cell": 3}) == "right"
    # Never closed.
    judge = qport.Agent(TABLE, **WALK, local=True, evaluate=True)
    assert (judge.act((3, 1)), judge.unseen) == ("right", 0)
    work()
