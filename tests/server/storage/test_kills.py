"""Kills the server at random moments under every kind of load. `make test-kills` does it 200 times.

With learning rate, discount and reward all 1, a step from a state to itself adds exactly 1, so
each client's own state counts the steps that were learned from it. A network plays beside them,
and must end as a twin does that was never killed.
"""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.vector import VectorEnv
from websockets.exceptions import WebSocketException

import qport
from qport.players.teacher import Teacher
from qport.rpc.session import Session, SessionConfig
from qport.training.loop import play
from qport.training.tally import Tally
from qport_api.v1 import learner_pb2 as pb
from support.harness import eventually, observation
from support.web import WebStub

KILLS = int(os.environ.get("QPORT_KILLS", 3))
SHAPE = {"features": {"client": 5}, "actions": ["stay"]}
COUNTING = {"learning_rate": 1, "discount": 1}
UNARY, WAITING, LOCAL, WEB, CROWD = range(5)
LENGTH = 7


class Standing(VectorEnv):
    """Games that stay where they are, and are truncated every LENGTH steps."""

    num_envs, single_action_space = 50, Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return np.full(50, CROWD), {}

    def step(self, actions):
        self.clock = (self.clock + 1) % (LENGTH + 1)
        return np.full(50, CROWD), np.ones(50), np.zeros(50), np.full(50, self.clock == LENGTH), {}


def coin_agent(table):
    return qport.Agent(table, features={"side": float}, actions=["heads", "tails"], seed=1)


def call_a_coin(agent, flip):
    side = flip * flip % 7 - 2
    agent.end(float((agent.act(side) == "heads") == (side > 0)))


@pytest.mark.timeout(300 + 30 * KILLS)
def test_no_acknowledged_step_is_lost_or_doubled(start_server):
    server, done, tally = start_server(), threading.Event(), Tally()
    sent, flips = [0, 0, 0, 0], [0]
    config = SessionConfig(table="t", **SHAPE, settings=COUNTING)

    def update():
        with Session(config) as session:
            teacher = Teacher(session)
            while not done.is_set():
                sent[UNARY] += 1
                assert teacher.teach(UNARY, "stay", 1, UNARY, None) == sent[UNARY]

    def act(client):
        with qport.Agent("t", **SHAPE, **COUNTING, local=client == LOCAL) as agent:
            while not done.is_set():
                for _ in range(LENGTH):
                    agent.act(client, 1)
                agent.truncate(client, 1)
                sent[client] += LENGTH
                time.sleep(0.001)

    def web():
        with Session(config) as session:
            stamp = pb.Stamp(client_id=session.register())
        here = observation(WEB)
        step = pb.Transition(observation=here, reward=1, next_observation=here)
        # A step that is in doubt is sent again, also after the last kill.
        while not done.is_set() or stamp.sequence > sent[WEB]:
            with suppress(OSError, WebSocketException):
                door = WebStub(server, text=False)
                while not done.is_set() or stamp.sequence > sent[WEB]:
                    stamp.sequence = sent[WEB] + 1
                    reply = door.Update(pb.UpdateRequest(table="t", transition=step, stamp=stamp))
                    sent[WEB] += 1
                    assert reply.value == sent[WEB]
            time.sleep(0.05)

    def network():
        with coin_agent("coin") as agent:
            while not done.is_set():
                call_a_coin(agent, flips[0])
                flips[0] += 1

    def player():
        with Session(config) as session:
            play([Standing(), Standing()], session, tally)

    jobs = [update], [act, WAITING], [act, LOCAL], [web], [player], [network]
    with ThreadPoolExecutor(len(jobs)) as pool:
        loads = [pool.submit(*job) for job in jobs]

        def learned():
            for load in loads:
                assert not load.done(), load.result()
            return np.array([*(server.values("t", client) for client in range(5)), flips])

        rng = random.Random(1)
        try:
            server.open("t", **SHAPE, **COUNTING)
            for _ in range(KILLS):
                before = learned()
                eventually(lambda before=before: (learned() > before).all())
                time.sleep(rng.uniform(0, 0.3))
                server.crash_and_restart()
        finally:
            done.set()
            tally.stop()
    for load in loads:
        load.result()

    sent.append(tally.steps)
    print(f"{KILLS} kills; steps of Update, Play, Learn, WebSocket and a pipelined Play: {sent}")
    assert [server.values("t", client)[0] for client in range(5)] == sent
    assert server.summary("t").transitions == sum(sent)
    assert server.summary("t").episodes == tally.episodes + (sent[WAITING] + sent[LOCAL]) // LENGTH
    for run in server.runs("t"):
        finished = np.asarray(run.abandoned) == 0
        assert {*np.asarray(run.steps)[finished], *np.asarray(run.scores)[finished]} == {LENGTH}

    print(f"Steps of the network: {flips[0]}")
    with coin_agent("twin") as agent:
        for flip in range(flips[0]):
            call_a_coin(agent, flip)
    assert server.summary("coin").transitions == flips[0]
    assert server.values("coin", 1) == server.values("twin", 1) != [0, 0]
