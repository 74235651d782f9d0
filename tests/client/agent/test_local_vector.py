"""A vector of games that acts locally teaches and chooses as one that waits does."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qport
from qport.envs.corridor import Corridors
from qport.players.local.uploader import Uploader
from qport.players.local.vector_replica import VectorReplica, bins_of, chances
from qport.players.open import open_vector_player
from qport.rpc.session import Session, SessionConfig
from qport.schema.settings import features_to_wire
from qport.schema.steps import Entries
from qport_api.features import StateSpace, bin_of
from qport_api.policy import probabilities
from qport_api.v1 import learner_pb2 as pb

ACTIONS = ["left", "right"]
SPACE = StateSpace(features_to_wire({"cell": 3, "gap": [0.1, 0.7], "speed": float}))
numbers = st.floats() | st.sampled_from([-1, 0, 0.1, 0.7, 1, 2, 3])


@given(st.lists(st.tuples(numbers, numbers, numbers), min_size=1))
def test_arrays_are_binned_as_single_numbers_are(rows):
    edges = [SPACE.edges] * 3
    expected = [list(map(bin_of, row, SPACE.sizes, edges, SPACE.first_edges)) for row in rows]
    assert bins_of(np.array(rows, float), SPACE).tolist() == expected


@given(st.lists(st.tuples(st.integers(-2, 2), st.booleans()), min_size=1), st.booleans())
def test_arrays_have_the_policy_that_single_states_have(actions, softmax):
    values, legal = zip(*actions, (0, True), strict=True)
    [policy] = chances(np.array([values], float), np.array([legal]), softmax)
    assert policy.tolist() == pytest.approx(probabilities(values, legal, softmax))


@pytest.mark.parametrize("features", [{"cell": 9}, {"cell": 9, "far": 2**31}, {}])
def test_choices_explore_break_ties_and_respect_legal_actions(features):
    def states(cells):
        if not features:
            return np.array([str(cell) for cell in cells], object)
        return np.repeat(cells, len(features)).reshape(len(cells), -1)

    replica, rng = (
        VectorReplica(StateSpace(features_to_wire(features)), 3),
        np.random.default_rng(1),
    )
    for cell, values in [(0, [1, 2, 3]), (1, [3, 3, 1]), (0, [3, 2, 1])]:
        named = {"bins": states([cell])[0].tolist()} if features else {"keys": [str(cell)]}
        replica.apply(pb.PolicyChanges(**named, values=values, visits=[1] * 3, epsilon=0.3))

    def shares(cell, legal=None):
        masks = None if legal is None else np.tile(np.array(legal, bool), (10_000, 1))
        chosen = replica.choose(replica.rows_of(states([cell] * 10_000)), masks, rng)
        return pytest.approx((np.bincount(chosen, minlength=3) / 10_000).tolist(), abs=0.02)

    assert shares(0) == [0.8, 0.1, 0.1]
    assert shares(0, [0, 1, 1]) == [0, 0.85, 0.15]
    assert shares(1) == [0.45, 0.45, 0.1]
    assert shares(2) == [1 / 3] * 3
    assert replica.unseen(replica.rows_of(states([0, 2]))).tolist() == [False, True]


def entries(cells, rewards=None, endings=None, only=None, figures=None, keyed=False):
    """`endings` are 0 to 3 for running, truncated, terminated and abandoned."""
    endings = np.array(endings or [0] * len(cells))
    return Entries(
        np.array(list(map(str, cells)), object) if keyed else np.array(cells, float)[:, None],
        np.array(rewards or [0] * len(cells), float),
        terminated=endings == 2,
        truncated=endings % 2 == 1,
        abandoned=endings == 3 if 3 in endings else None,
        legal=None if only is None else np.eye(3, 2, dtype=bool)[list(only)],
        figures={name: np.array(values, float) for name, values in (figures or {}).items()},
    )


@pytest.mark.parametrize("keyed", [False, True])
def test_the_same_moves_teach_the_same_table_as_waiting_does(server, table, keyed):
    tables = (f"{table}.{number}" for number in range(1_000))

    def play(script, local):
        name, features = next(tables), {} if keyed else {"cell": 3}
        config = SessionConfig(table=name, features=features, actions=ACTIONS, local=local)
        with Session(config) as session:
            player = open_vector_player(session, [3])
            [group] = player.groups
            for number, games in enumerate(script):
                cells, rewards, endings, only = zip(*games, strict=True)
                if number == len(script) - 2:
                    group.keep(np.array([0, 1]))
                kept = len(group.ids)
                # Only waiting records an episode that ends before its first action.
                endings = (np.array(endings[:kept]) * group.running).tolist()
                figures = {f"figure {number % 3}": rewards[:kept]} if any(endings) else None
                step = entries(cells[:kept], rewards[:kept], endings, only[:kept], figures, keyed)
                player.send(group, step)
                player.receive()
            player.close()
        [run] = server.runs(name)
        figures = [figure.values for figure in sorted(run.figures, key=lambda of: of.name)]
        episodes = zip(run.terminated, run.abandoned, run.scores, run.steps, *figures, strict=True)
        values = [server.values(name, str(cell) if keyed else cell) for cell in range(3)]
        return sorted(map(repr, episodes)), values

    ending = st.sampled_from([0, 0, 0, 1, 2, 3])
    game = st.tuples(st.integers(0, 2), st.integers(-3, 3), ending, st.integers(0, 1))

    @settings(max_examples=5)
    @given(st.lists(st.tuples(game, game, game), min_size=10, max_size=20))
    def check(script):
        assert play(script, local=True) == play(script, local=False)

    check()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (entries([0, 3]), '"cell" is 3'),
        (entries([0, 0], rewards=[math.nan, 1]), "reward is nan"),
        (entries([0, 0], only=[0, 2]), "No action is legal"),
        (entries([0, 0], endings=[0, 2], figures={"hits": [0, math.inf]}), '"hits" is inf'),
    ],
)
def test_a_bad_step_is_refused_at_its_call_and_costs_no_other(server, table, mistake, words):
    config = SessionConfig(table=table, features={"cell": 3}, actions=ACTIONS, local=True)
    with Session(config) as session:
        player = open_vector_player(session, [2])
        [group] = player.groups
        player.send(group, entries([0, 0]))
        player.receive()
        with pytest.raises(qport.QportError, match=words):
            player.send(group, mistake)
        # Nothing is read of what a game sees once it has ended.
        player.send(group, entries([math.nan, 99], [1, 2], [2, 2], only=[2, 2]))
        player.close()
    assert [list(run.scores) for run in server.runs(table)] == [[1, 2]]


def test_a_vector_learns_the_corridor_from_python_and_the_command_line(server, table, cli):
    corridor = {"features": {"cell": 9}, "actions": ACTIONS, "seed": 1}
    trained = qport.train(Corridors(256, 100), table, steps=50_000, local=True, **corridor)
    assert server.summary(table).transitions == trained.steps == 50_000
    flags = ["corridor", "--local", "--table", table, "--games", 128, "--seed", 1, "--json"]
    played = cli(*flags).json
    summary = server.summary(table)
    assert summary.transitions == 50_000 + played["steps"]
    assert summary.episodes == trained.episodes + 2_000
    judged = cli(*flags, "--evaluate").json
    assert (judged["median_steps"], judged["unseen_share"]) == (8, 0)


def test_a_kill_with_two_batches_in_flight_loses_and_doubles_nothing(start_server, monkeypatch):
    server, send, kills = start_server(), Uploader._send, []

    def send_and_kill(uploader, items):
        send(uploader, items)
        if len(uploader._in_flight) == 2 and not kills:
            kills.append(server.crash_and_restart())

    monkeypatch.setattr(Uploader, "_send", send_and_kill)
    monkeypatch.setattr("qport.players.local.uploader._BATCH_BYTES", 1)
    played = qport.train(Corridors(512, 12), "t", steps=100_000, local=True)
    summary = server.summary("t")
    assert kills
    assert (summary.transitions, summary.episodes) == (100_000, played.episodes)
