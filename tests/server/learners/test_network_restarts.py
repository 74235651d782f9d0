"""A network carries on exactly after a kill, though its weights are seldom saved."""

import asyncio

import numpy as np
import pytest

from qport_api.refusals import Refusal
from qport_api.v1 import learner_pb2 as pb
from qport_server.capacity import Capacity
from qport_server.learners.network import learner, replay
from qport_server.steps.learn import teach
from support.harness import open_request
from support.network import lesson, network_table
from support.stored import TRAINING, add_table, as_if_killed, catalog_of

GAMES = 3


def test_a_killed_network_plays_and_learns_as_its_twin_and_learns_a_resend_once(start_server):
    server = start_server()

    def play(table, kills):
        """Each game walks along a line, and earns by where it is."""
        request = open_request(table, {"x": float}, ["left", "right"], seed=1)
        request.register_client = True
        client = server.learner.OpenTable(request).client_id
        stream, places, actions, chosen = server.play(table, seed=1), np.zeros(GAMES), None, []
        for sequence in range(1, 81):
            earlier = places.copy()
            if actions:
                places += np.array(actions) - 0.4
            stamp = pb.Stamp(client_id=client, sequence=sequence)
            step = {"features": places, "rewards": np.sin(places), "stamp": stamp}
            reply = stream.step(**step)
            if sequence in kills:
                server.crash_and_restart()
                standing = pb.Observations(features=earlier)
                games = pb.RunningGames(
                    game_ids=range(GAMES), observations=standing, actions=actions
                )
                stream = server.play(table, seed=1, resume=games)
                assert stream.step(**step) == reply
            chosen.append(actions := reply)
        stream.close()
        return chosen, server.values(table, 0.5), server.summary(table).transitions

    unbroken = play("twin", kills=())
    assert play("killed", kills=(40,)) == unbroken
    assert any(unbroken[1])


def test_a_restart_at_any_point_repeats_the_training_though_the_ring_has_turned(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(replay, "_MOST_ROWS", 256)
    monkeypatch.setattr(learner, "_ROUNDS_BETWEEN_SAVES", 3)
    random, places = np.random.default_rng(1), np.zeros(GAMES + 1)

    def some_steps(count):
        games, steps = random.integers(GAMES + 1, size=count), []
        for game in games:
            steps.append((places[game], (places[game] + random.integers(3)) % 9))
            places[game] = steps[-1][1]
        seen, after = np.array(steps).T
        actions, ended = random.integers(2, size=count), random.random(count) < 0.1
        return lesson(seen, actions, after - 4, after, terminated=ended, game_ids=games)

    def state(table):
        return {name: column.tolist() for name, column in table.learner.state_dict().items()}

    async def run():
        folder = tmp_path / "data"
        settings = {"actions": ["a", "b"], "algorithm": pb.ALGORITHM_NETWORK, "seed": 1}
        host, redone = await add_table(catalog_of(folder), **settings), 0
        for number, count in enumerate([300, *[3] * 20, 20, 5, 5, 200, 1]):
            steps = some_steps(count)
            await host.write(
                lambda table, steps=steps: teach(table, steps, TRAINING), count, TRAINING
            )
            expected = await host.run(state)
            restarted = catalog_of(as_if_killed(folder, f"killed-{number}"))
            redone += restarted["t"].table.owes_work
            assert await restarted["t"].run(state) == expected
        assert redone > 10

    asyncio.run(run())


@pytest.mark.parametrize("limit", ["memory", "table"])
def test_steps_past_a_limit_on_memory_are_refused(limit):
    table = network_table(1_000, capacity=Capacity(**{f"{limit}_megabytes": 12}))
    with pytest.raises(Refusal, match=f"--max-{limit}-megabytes"):
        teach(table, lesson(np.zeros((600, 1_000)), [0] * 600, [0] * 600), TRAINING)
    assert not table.transitions
