import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qport
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1.tables_pb2 import DeleteTableRequest
from support.harness import eventually

ACTIONS = ["left", "right"]
CORRIDOR = {"features": {"cell": 9}, "actions": ACTIONS}
MIXED = {"cell": 3, "speed": [0.1, 0.7]}


def test_the_corridor_is_learned_and_every_step_is_counted(server, table, cli):
    flags = ["corridor", "--local", "--table", table, "--seed", 1, "--json"]
    played = cli(*flags, "--games", 3).json
    summary = server.summary(table)
    assert (summary.transitions, summary.episodes) == (played["steps"], 2_000)
    judged = cli(*flags, "--evaluate").json
    assert (judged["median_steps"], judged["unseen_share"]) == (8, 0)
    assert server.summary(table).transitions == played["steps"]


entries = st.tuples(
    st.sampled_from(["act"] * 4 + ["end", "truncate", "abandon"]),
    st.integers(0, 2),
    st.tuples(st.integers(0, 2), st.sampled_from([-1.0, 0.1, 0.5, 0.7])),
    st.integers(-3, 3),
    st.sampled_from(ACTIONS),
    st.sampled_from([None, {"hits": 1}, {"hits": 2, "misses": 3}]),
)


@pytest.mark.parametrize("keyed", [False, True])
def test_the_same_moves_teach_the_same_table_as_waiting_does(server, table, keyed):
    tables = (f"{table}.{number}" for number in range(1_000))
    seen = str if keyed else tuple

    def play(script, local):
        name, running = next(tables), set()
        features = None if keyed else MIXED
        with qport.Agent(name, features=features, actions=ACTIONS, local=local) as agent:
            for kind, game, state, reward, only, figures in script:
                if kind == "act":
                    assert agent.act(seen(state), reward, legal=[only], game=game) == only
                    running.add(game)
                elif game in running:
                    running.remove(game)
                    if kind == "end":
                        agent.end(reward, game=game, figures=figures)
                    elif kind == "truncate":
                        agent.truncate(seen(state), reward, game=game, figures=figures)
                    else:
                        agent.abandon(game=game)
        episodes = [
            repr([*row, *figures])
            for run in server.runs(name)
            for row, figures in zip(
                zip(run.terminated, run.abandoned, run.scores, run.steps, strict=True),
                _figures(run),
                strict=True,
            )
        ]
        return sorted(episodes), {e[2]: server.values(name, seen(e[2])) for e in script}

    @settings(max_examples=8)
    @given(st.lists(entries, min_size=15, max_size=40))
    def check(script):
        assert play(script, local=True) == play(script, local=False)

    check()


def _figures(run):
    named = sorted((figure.name, list(figure.values)) for figure in run.figures)
    return [[(name, values[row]) for name, values in named] for row in range(len(run.steps))]


def test_the_copy_bins_numbers_as_the_server_does(server, table):
    # As a float32, 0.7 is just under the edge at 0.7, though numpy compares the two as equal.
    speeds = [-5, 0.1, np.float32(0.7), 0.7, 1e300]
    server.open(table, MIXED)
    for speed, action in ((0.0, 0), (0.5, 1), (1.0, 0)):
        server.update(table, [2, speed], action, 1.0)
    with qport.Agent(table, features=MIXED, actions=ACTIONS, local=True, evaluate=True) as agent:
        chosen = [agent.act({"speed": speed, "cell": 2}) for speed in speeds]
        assert chosen == [agent.best([2, speed]) for speed in speeds]
        assert chosen == ["left", "right", "right", "left", "left"]
        assert agent.unseen == 0
        agent.act([0, 0.5])
        assert agent.unseen == 1


def test_a_table_too_large_for_one_reply_is_whole_before_the_first_choice(server, table):
    states, actions = 5_000, [str(action) for action in range(64)]
    server.open(table, {"cell": states}, actions)
    cells = pb.Observations(features=range(states))
    lesson = pb.LearnRequest(
        table=table,
        observations=cells,
        actions=[cell % 64 for cell in range(states)],
        rewards=[1.0] * states,
        next_observations=cells,
        terminated=[True] * states,
    )
    list(server.learner.Learn(iter([lesson])))
    with qport.Agent(
        table, features={"cell": states}, actions=actions, local=True, evaluate=True
    ) as agent:
        assert all(agent.act(cell) == str(cell % 64) for cell in reversed(range(states)))


def test_what_others_teach_reaches_the_copy(server, table):
    server.open(table)
    server.update(table, 3, 0, 1.0)
    with qport.Agent(table, **CORRIDOR, local=True, evaluate=True) as agent:
        assert agent.act(3) == "left"
        server.update(table, 3, 1, 5.0)
        eventually(lambda: agent.act(3) == "right")


def test_choices_explore_break_ties_and_respect_legal_actions(server, table):
    actions = ["a", "b", "c"]
    server.open(table, actions=actions, epsilon=0.3)
    # Cell 0 has one best action, and cell 1 has two. All are well tried.
    cells = pb.Observations(features=[0, 0, 0, 1, 1, 1] * 1_000)
    lesson = pb.LearnRequest(
        table=table,
        observations=cells,
        actions=[0, 1, 2] * 2_000,
        rewards=[3, 2, 1, 3, 3, 1] * 1_000,
        next_observations=cells,
        terminated=[True] * 6_000,
    )
    list(server.learner.Learn(iter([lesson])))

    def shares(agent, cell, legal=None):
        """Each action starts an episode that is then abandoned, so the values stay as they are."""
        chosen = [agent.act(cell, legal=legal, game=game) for game in range(2_000)]
        for game in range(2_000):
            agent.abandon(game=game)
        return pytest.approx([chosen.count(action) / 2_000 for action in actions], abs=0.04)

    with qport.Agent(table, features={"cell": 9}, actions=actions, local=True, seed=1) as agent:
        assert shares(agent, 0) == [0.8, 0.1, 0.1]
        assert shares(agent, 0, legal=["b", "c"]) == [0, 0.85, 0.15]
        assert shares(agent, 1) == [0.45, 0.45, 0.1]


def test_two_agents_keep_their_episodes_apart(server, table):
    with (
        qport.Agent(table, **CORRIDOR, local=True) as one,
        qport.Agent(table, **CORRIDOR, local=True) as other,
    ):
        for agent, reward in [(one, 1.0), (other, 10.0)] * 3:
            agent.act(0, reward)
        eventually(lambda: server.summary(table).transitions == 4)
        one.end(1.0)
        other.end(10.0)
    assert sorted(score for run in server.runs(table) for score in run.scores) == [3, 30]


@pytest.mark.parametrize(
    ("features", "mistake", "message"),
    [
        ({"cell": 9}, lambda agent: agent.act(9), '"cell" is 9'),
        ({"cell": 9}, lambda agent: agent.truncate(1.5), '"cell" is 1.5'),
        ({"cell": [0.5]}, lambda agent: agent.act(math.nan), "finite number"),
        ({"cell": 9}, lambda agent: agent.act(1, math.inf), "The reward is inf"),
        ({"cell": 9}, lambda agent: agent.end(math.nan), "The reward is nan"),
        ({"cell": 9}, lambda agent: agent.act(1, legal=[]), "No action is legal"),
        ({"cell": 9}, lambda agent: agent.end(figures={"hits": math.nan}), '"hits" is nan'),
        ({"cell": 9}, lambda agent: agent.end(figures={"": 1}), "figure's name"),
        ({"cell": 9}, lambda agent: agent.end(figures=dict.fromkeys(range(33), 1)), "33 figures"),
        ({}, lambda agent: agent.act(""), "key is empty"),
        ({}, lambda agent: agent.act("é" * 513), "takes 1,026 bytes"),
        ({}, lambda agent: agent.act("\udc80"), "not valid text"),
    ],
)
def test_a_bad_step_is_refused_at_its_call_and_costs_no_other(
    server, table, features, mistake, message
):
    good = 0 if features else "start"
    with qport.Agent(table, features=features, actions=ACTIONS, local=True) as agent:
        agent.act(good)
        agent.act(good, 1.0)
        with pytest.raises(qport.QportError, match=re.escape(message)):
            mistake(agent)
        agent.end(2.0)
    [run] = server.runs(table)
    assert (list(run.steps), list(run.scores)) == ([2], [3])


@pytest.mark.parametrize("learner", ["policy-gradient", "expected-sarsa"])
def test_a_learner_that_needs_a_fresh_policy_says_so_but_can_be_evaluated(server, table, learner):
    with pytest.raises(qport.QportError, match=f"{learner}, which learns wrongly"):
        qport.Agent(table, **CORRIDOR, local=True, learner=learner)
    for _ in range(200):
        server.update(table, 0, 0, -1.0)
        server.update(table, 0, 1, 1.0)
    with qport.Agent(table, **CORRIDOR, local=True, evaluate=True, seed=1) as agent:
        share = sum(agent.act(0) == "right" for _ in range(2_000)) / 2_000
    assert share == pytest.approx(server.select(table, 0).probabilities[1], abs=0.05)


def test_a_refusal_in_the_background_reaches_the_game_and_says_what_was_lost(server, table):
    agent = qport.Agent(table, **CORRIDOR, local=True)
    server.tables.DeleteTable(DeleteTableRequest(table=table))
    with pytest.raises(qport.QportError, match="last steps were not learned") as caught, agent:
        eventually(lambda: not agent.act(0))
    assert caught.value.code == "NOT_FOUND"


def test_closing_reports_steps_that_could_not_be_delivered(server, table):
    agent = qport.Agent(table, **CORRIDOR, local=True)
    server.tables.DeleteTable(DeleteTableRequest(table=table))
    agent.act(0)
    with pytest.raises(qport.QportError, match="last steps were not learned"):
        agent.close()


def test_teach_learns_a_step_that_the_agent_did_not_choose(server, table):
    with qport.Agent(table, **CORRIDOR, local=True, learning_rate=0.5, discount=0.5) as agent:
        assert agent.teach(7, "right", 8.0) == 4
        assert agent.teach(6, "right", 0.0, 7) == 1
    with pytest.raises(qport.QportError, match="closed"):
        agent.teach(7, "right", 8.0)
