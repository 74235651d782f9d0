import pytest

import qport
from external.languages.driver import CLOSE, WAIT, Driver, act, built, corridor, open_table
from support.harness import eventually

PROGRAMS = [built("typescript"), built("browser", web=True), built("go"), built("java")]


@pytest.fixture
def clients(server):
    started = [Driver(program, program.door(server)) for program in PROGRAMS]
    yield started
    for client in started:
        client.kill()


def test_five_clients_train_one_table_at_once_through_both_doors(server, clients, table):
    games, steps, discount = 8, 1500, 0.9
    for client in clients:
        client.run(open_table(table, discount=discount, seed=1))
    with qport.Agent(table, features={"cell": 9}, actions=["left", "right"], seed=1) as python:
        for client in clients:
            client.send(corridor(games, steps), CLOSE)
        eventually(lambda: len(server.runs(table)) == len(clients))
        cell = 0
        action = python.act([cell])
        for _ in range(steps):
            cell = max(0, cell + (1 if action == "right" else -1))
            if cell == 8:
                python.end(-1)
                cell = 0
            action = python.act([cell], -1)
    for client in clients:
        client.receive()

    assert server.summary(table).transitions == (len(clients) * games + 1) * steps
    runs = server.runs(table)
    assert len(runs) == len(clients) + 1
    for run in runs:
        assert [-score for score in run.scores] == pytest.approx(run.steps)
    walk = [-(1 - discount ** (8 - cell)) / (1 - discount) for cell in range(8)]
    assert [server.values(table, cell)[1] for cell in range(8)] == pytest.approx(walk)
    for client in clients:
        client.run(open_table(table, evaluate=True))
        policy = client.run(*(act(cell, game=cell) for cell in range(8)), WAIT)
        assert policy["actions"] == ["right"] * 8
