"""`qport tables`, `qport show`, and the calls behind them."""

import asyncio
import operator
import threading

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from qport.inspection.filters import read_conditions
from qport.inspection.inspector import Inspector
from qport.rpc.connection import Connection
from qport_api.display import show_bins
from qport_api.v1 import learner_pb2 as pb
from qport_api.v1 import tables_pb2
from qport_server.services.tables import TableService
from qport_server.steps import learn
from support.harness import eventually, open_request, refusal
from support.stored import TRAINING, add_table, catalog_of, numbered


def teach(server, table, states, actions, rewards):
    """With a learning rate of 1, each of these last steps sets its value to its reward."""
    seen = pb.Observations(features=np.ravel(states))
    request = pb.LearnRequest(
        table=table,
        observations=seen,
        next_observations=seen,
        actions=actions,
        rewards=rewards,
        terminated=[True] * len(actions),
    )
    list(server.learner.Learn(iter([request])))


@pytest.fixture
def small(server, table):
    server.open(table, {"lane": 3, "speed": [0.5, 2]}, learning_rate=1)
    states = [(2, 9), (2, 9), (2, 9), (0, 1), (0, 1), (1, 0)]
    teach(server, table, states, [0, 1, 1, 0, 1, 0], [1, 5, 5, 3, 3, -4])
    return table


def test_states_come_by_name_and_range_with_values_best_action_and_visits(small, cli):
    listed = cli("show", small, "--json").json["listed"]
    assert [state["ranges"] for state in listed] == [
        {"lane": "0", "speed": "[0.5, 2)"},
        {"lane": "1", "speed": "< 0.5"},
        {"lane": "2", "speed": ">= 2"},
    ]
    assert listed[2]["values"] == {"left": 1, "right": 5}
    assert listed[2]["visits"] == {"left": 1, "right": 2}
    # The untried "right" of the second state has a zero, but may well be illegal there.
    assert [state["best"] for state in listed] == [["left", "right"], ["left"], ["right"]]
    rows = [line.split() for line in cli("show", small).output.splitlines()]
    assert ["lane", "speed", "best", "left", "right", "visits"] in rows
    assert ["1", "<", "0.5", "left", "-4", "-", "1"] in rows


@pytest.mark.parametrize(
    ("flags", "lanes"),
    [
        (["--sort", "visits"], [2, 0, 1]),
        (["--sort", "lowest"], [1, 0, 2]),
        (["--sort", "highest", "--limit", 2], [2, 0]),
        (["--limit", 0], []),
        (["--where", "speed >= 0.5"], [0, 2]),
        (["--where", "speed<2", "--where", "lane=1..2"], [1]),
        (["--where", "speed<2 AND lane>0"], [1]),
        (["--where", "speed<2,lane>0; lane<9 && lane>-1 lane=1,"], [1]),
        (["--where", "lane>7"], []),
    ],
)
def test_states_can_be_sorted_and_filtered(small, cli, flags, lanes):
    listed = cli("show", small, *flags, "--json").json["listed"]
    assert [state["bins"]["lane"] for state in listed] == lanes


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--where", "sped=1"], "features (lane, speed)"),
        (["--where", "speed=nan"], "not a condition"),
        (["--where", "speed<0,5"], '"lane>=1 and speed<3"'),
        (["--where", "lane=0 or lane=1"], "not a condition"),
        (["--key", "a"], "no keys to search"),
    ],
)
def test_bad_filter_is_explained(small, cli, flags, words):
    assert words in cli("show", small, *flags, fails=True).output


def test_missing_table_is_explained(server, cli):
    assert 'There is no table "nowhere"' in cli("show", "nowhere", fails=True).output


def test_new_table_shows_that_it_is_empty(server, table, cli):
    server.open(table)
    assert "It has met no state yet." in cli("show", table).output


def test_large_table_is_searched_whole_but_never_dumped(server, table, cli):
    server.open(table, {"x": 300, "y": 100}, learning_rate=1)
    rewards = np.random.default_rng(1).permutation(30_000)
    states = np.column_stack(np.divmod(np.arange(30_000), 100))
    teach(server, table, states, rewards % 2, rewards)
    assert "20 of 30,000 states" in cli("show", table).output
    shown = cli("show", table, "--where", "y<50", "--sort", "highest", "--json").json
    assert shown["matching"] == 15_000
    best = [max(state["values"].values()) for state in shown["listed"]]
    assert best == sorted(rewards[states[:, 1] < 50], reverse=True)[:20]

    with Connection() as connection:
        found = Inspector(connection).policy_map(table, ["x", "y"], [])
    assert found["labels"][0][:2] == ["0..2", "3..5"] and found["labels"][1][-1] == "99"
    assert np.allclose(found["values"], rewards.reshape(100, 3, 100).mean(axis=1).T)


def test_map_weighs_states_by_their_visits(small):
    with Connection() as connection:
        inspector = Inspector(connection)
        flat = inspector.policy_map(small, ["speed"], [])
        narrowed = inspector.policy_map(small, ["speed", "lane"], ["lane>=1"])
        assert inspector.policy_map(small, ["lane"], ["lane>5"])["visits"] == [[]]
    assert (flat["actions"], flat["values"]) == ([[0, None, 1]], [[-4, 3, 5]])
    assert narrowed["labels"] == [["< 0.5", "[0.5, 2)", ">= 2"], ["1", "2"]]
    assert narrowed["visits"] == [[1, None, None], [None, None, 3]]


def test_square_takes_the_action_of_its_most_visited_states(server, table):
    server.open(table, {"x": 1, "y": 3}, learning_rate=1)
    teach(server, table, [(0, 0), (0, 1), *[(0, 2)] * 6], [0, 0, *[1] * 6], [8, 8, *[4] * 6])
    reply = server.tables.MapPolicy(tables_pb2.MapPolicyRequest(table=table, axes=[0]))
    assert (reply.actions, reply.shares, reply.values) == ([1], [0.75], [5])


def test_show_the_csv_and_the_map_agree_on_what_is_best(server, table, cli, tmp_path):
    server.open(table, {"x": 4}, ["a", "b", "c"], learning_rate=1)
    # Action c is never legal. In state 1 the others tie, and state 3 is met but never left.
    teach(server, table, [(0,), (0,), (1,), (1,)], [0, 1, 0, 1], [-2, -1, -1, -1])
    server.update(table, 2, 0, 0, 3)
    listed = cli("show", table, "--json").json["listed"]
    assert [state["best"] for state in listed] == [["b"], ["a", "b"], ["a"], []]
    cli("export", table, "-o", tmp_path / "table.csv")
    rows = sorted((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()[1:])
    assert [row.split(",")[1] for row in rows] == ["b", "", "a", ""]
    with Connection() as connection:
        found = Inspector(connection).policy_map(table, ["x"], [])
    assert found["best"] == [[[1], [0, 1], [0], None]]
    assert (found["actions"], found["shares"]) == ([[1, None, 0, None]], [[1, 0.5, 1, None]])


@pytest.mark.parametrize("axes", [[], [0, 0], [0, 1, 0], [2]])
def test_map_with_bad_axes_is_refused(server, small, axes):
    request = tables_pb2.MapPolicyRequest(table=small, axes=axes)
    assert refusal(server.tables.MapPolicy, request)[0] == "INVALID_ARGUMENT"


def test_keys_are_searched_and_names_stay_text(server, table, cli):
    server.open(table, {}, ["[bold]up", ":smile:"])
    for key in ["[red]é board", "other", "\x1b[2Jé"]:
        server.update(table, key, 0, 1)
    shown = cli("show", table, "--key", "é").output
    assert all(text in shown for text in ["[red]é board", r"'\x1b[2Jé'", "[bold]up", ":smile:"])
    assert "other" not in shown and "\x1b" not in shown
    assert "--key" in cli("show", table, "--where", "x=1", fails=True).output


def test_table_with_many_actions_lists_only_the_best_values(server, table, cli):
    server.open(table, actions=[f"a{number}" for number in range(500)], learning_rate=1)
    teach(server, table, [0] * 4, [7, 8, 9, 400], [1, 2, 3, 4])
    assert "a400 4, a9 3, a8 2 " in cli("show", table).output


def test_preferences_are_called_so_and_come_with_probabilities(server, table, cli):
    server.open(table, algorithm=pb.ALGORITHM_POLICY_GRADIENT)
    teach(server, table, [0, 0], [0, 1], [1, -1])
    [state] = cli("show", table, "--json").json["listed"]
    chances = pytest.approx(list(server.select(table, 0).probabilities))
    assert list(state["probabilities"].values()) == chances
    with Connection() as connection:
        mapped = Inspector(connection).policy_map(table, ["cell"], [])["probabilities"][0][0]
    assert mapped == pytest.approx(list(state["probabilities"].values()), abs=1e-4)
    assert "The values are preferences" in cli("show", table).output


def test_recent_score_leaves_out_abandoned_episodes_evaluations_and_other_games(record, table, cli):
    record(table, [50] * 10, game="arena")
    record(table, [1, None], run=2)
    record(table, [None, 3], run=3)
    record(table, [99], run=4, evaluate=True)
    shown = cli("show", table, "--json").json
    assert (shown["recent_score"], shown["recent_episodes"]) == (2, 2)
    assert [(run["run"], run["mean_score"], run["abandoned"]) for run in shown["runs"]] == [
        (1, 50, 0), (2, 1, 1), (3, 3, 1), (4, 99, 0),
    ]  # fmt: skip


def test_recent_score_is_of_the_latest_episodes_of_runs_that_overlapped(record, table, cli):
    for run, scores in [(1, [0] * 100), (2, [0] * 100), (1, [6] * 50), (2, [8] * 50)]:
        record(table, scores, run=run)
    assert cli("show", table, "--json").json["recent_score"] == 7


def test_recent_score_outlasts_thousands_of_games_stopping(record, table, cli):
    record(table, [0] * 1_500 + [7] * 200 + [None] * 2_000)
    assert cli("show", table, "--json").json["recent_score"] == 7


def test_tables_lists_progress_and_the_clients_connected_now(server, record, table, cli):
    def listed():
        return next(one for one in cli("tables", "--json").json["tables"] if one["table"] == table)

    record(table, [0] * 20 + [4] * 100)
    with server.play(table, run=pb.Run(id=9, game="maze"), evaluate=True) as stream:
        stream.step(features=[0, 1, 2])
        [client] = eventually(lambda: [one for one in listed()["clients"] if one["observations"]])
        assert (client["game"], client["evaluation"], client["observations"]) == ("maze", True, 3)
        rows = [line.split() for line in cli("tables").output.splitlines()]
        assert [table, "q-learning", "120", "1", "120", "4", "1"] in rows
    eventually(lambda: not listed()["clients"])


def test_busy_table_is_listed_with_the_score_that_it_gave_last(tmp_path):
    async def list_while_busy():
        catalog, freed = catalog_of(tmp_path / "data"), threading.Event()
        host, service = await add_table(catalog), TableService(catalog)
        last_step = numbered([4])
        last_step.terminated.append(True)
        await host.write(lambda table: learn.teach(table, last_step, TRAINING), 1, TRAINING)
        request = tables_pb2.ListTablesRequest(scores=True)
        await service.list_tables(request, None)
        busy = asyncio.create_task(host.run(lambda _: freed.wait(60), slow=True))
        await asyncio.sleep(0)
        listed = await service.list_tables(request, None)
        freed.set()
        assert await busy and listed.tables[0].recent_score == 4

    asyncio.run(list_while_busy())


TESTS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@given(st.sampled_from(list(TESTS)), st.integers(-4, 16))
def test_condition_keeps_the_bins_that_hold_a_value_meeting_it(sign, halves):
    features = open_request("t", {"n": 5, "n>": [1, 2.5, 4]}, ["a"]).features
    meets = [x for x in np.arange(-5, 10, 0.25) if TESTS[sign](x, halves / 2)]
    counted, cut = read_conditions(features, [f"n {sign}{halves / 2} and n>{sign}{halves / 2}"])
    assert set(range(counted.start, counted.stop)) == set(meets) & set(range(5))
    assert cut.feature == 1
    assert set(range(cut.start, cut.stop)) == set(np.digitize(meets, [1, 2.5, 4]))


def test_names_may_hold_what_joins_conditions():
    features = open_request("t", {"x, y": 5, "up and down": 5, "x": 5}, ["a"]).features
    spans = read_conditions(features, ["x=1, x, y=2 and up and down=3"])
    assert [(span.feature, span.start) for span in spans] == [(2, 1), (0, 2), (1, 3)]


def test_importance_goes_to_the_feature_that_decides_the_best_action(server, table, cli):
    server.open(table, {"noise": 3, "side": 2, "unused": 1}, learning_rate=1)
    steps = [(noise, side, action) for noise in range(3) for side in (0, 1) for action in (0, 1)]
    states = [(noise, side, 0) for noise, side, _ in steps]
    rewards = [10 * noise + (side == action) for noise, side, action in steps]
    teach(server, table, states, [action for *_, action in steps], rewards)
    assert list(cli("show", table, "--json").json["importance"].items()) == [
        ("side", 1),
        ("noise", 0),
    ]


@given(st.sets(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
@example({1000.0001, 1000.0002, 1000.0003})
def test_rounded_edges_still_tell_every_bin_apart(edges):
    feature = pb.Feature(bins=pb.Feature.Bins(edges=sorted(edges)))
    lows = {show_bins(feature, first + 1, len(edges) + 1) for first in range(len(edges))}
    assert len(lows) == len(edges)


def test_edges_are_shown_without_rounding_noise():
    feature = pb.Feature(bins=pb.Feature.Bins(edges=[-0.1, 1.4e-17, 0.1 + 0.2]))
    assert show_bins(feature, 2, 3) == "[0, 0.3)"
