import asyncio

import pytest

import qport
from qport_api.v1.tables_pb2 import DeleteTableRequest
from support.harness import frozen

CORRIDOR = {"features": {"cell": 9}, "actions": ["left", "right"], "learning_rate": 1, "seed": 1}
either_way = pytest.mark.parametrize("local", [False, True])


@either_way
def test_games_in_tasks_of_their_own_share_an_agent(server, table, local):
    async def game(agent, name):
        for cell in range(5):
            assert await agent.act(cell, 1, legal=["right"], game=name) == "right"
        await agent.end(name, game=name, figures={"name": name} if name % 2 else None)

    async def main():
        async with await qport.AsyncAgent.open(table, **CORRIDOR, local=local) as agent:
            await asyncio.gather(*(game(agent, name) for name in range(20)))
            assert await agent.teach(8, "left", 3) == 3
            assert (await agent.best(8), await agent.values(8)) == ("left", {"left": 3, "right": 0})
        with pytest.raises(qport.QportError, match="closed"):
            agent.act(0)

    asyncio.run(main())
    scores = [score for run in server.runs(table) for score in run.scores]
    assert sorted(scores) == [4 + name for name in range(20)]


def test_the_loop_runs_on_while_the_server_is_frozen(server, table):
    async def main():
        async with await qport.AsyncAgent.open(table, **CORRIDOR) as agent:
            seen = {"cell": 2}
            with frozen(server):
                action = agent.act(seen)
                seen["cell"] = 3
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(asyncio.shield(action), 0.05)
                with pytest.raises(qport.QportError, match="still waiting"):
                    agent.act(seen)
                # It dies, and respawns, before its first action has come.
                agent.end(5)
                agent.act(4).cancel()
            assert (await agent.values(2))[await action] == 5

    asyncio.run(main())
    [run] = server.runs(table)
    assert (list(run.scores), list(run.abandoned)) == ([5, 0], [0, 1])


@either_way
def test_a_bad_step_fails_only_its_own_future(server, table, local):
    async def main():
        async with await qport.AsyncAgent.open(table, **CORRIDOR, local=local) as agent:
            await asyncio.gather(*(agent.act(0, game=game) for game in range(3)))
            steps = [agent.act(cell, 1, game=game) for game, cell in enumerate([1, 9, 2])]
            first, second, third = await asyncio.gather(*steps, return_exceptions=True)
            assert second.reason == "REASON_BAD_OBSERVATION"
            assert {first, third} <= {"left", "right"}
            for game in range(3):
                agent.end(2, game=game)

    asyncio.run(main())
    assert [list(run.scores) for run in server.runs(table)] == [[3, 2, 3]]


@either_way
def test_closing_reports_a_lost_ending_that_nobody_awaited(server, table, local):
    async def main():
        async with await qport.AsyncAgent.open(table, **CORRIDOR, local=local) as agent:
            await agent.act(0)
            server.tables.DeleteTable(DeleteTableRequest(table=table))
            agent.end(1)

    with pytest.raises(qport.QportError) as caught:
        asyncio.run(main())
    assert caught.value.reason == "REASON_NO_TABLE"
