import pytest

from qport_api.v1.tables_pb2 import ListTablesRequest

QUICK = ("--steps", 100, "--seeds", 2, "--episodes", 2, "--max-steps", 12)


@pytest.fixture(autouse=True)
def elsewhere(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_scores_each_entrant_along_the_way_and_leaves_no_table(server, cli, tmp_path):
    result = cli("compare", "corridor", "planner", "q-learning, Epsilon=1", *QUICK, "--json").json
    planner, wanderer = result["learners"]
    assert result["steps"] == list(range(10, 101, 10))
    assert [scores[-1] for scores in planner["scores"]] == pytest.approx([0.93, 0.93])
    assert any(scores[0] < 0 for scores in planner["scores"])
    assert wanderer["settings"]["epsilon"] == 1
    assert (tmp_path / result["chart"]).read_bytes().startswith(b"\x89PNG")
    tables = server.tables.ListTables(ListTablesRequest()).tables
    assert not [table for table in tables if table.name.startswith("compare-")]


def test_it_prints_a_table_and_keeps_an_earlier_chart(cli, tmp_path):
    earlier = tmp_path / "compare-FrozenLake-v1.png"
    earlier.write_text("mine")
    flags = ("compare", "FrozenLake-v1", "planner", "--steps", 4, "--seeds", 1, "--episodes", 1)
    output = cli(*flags).output
    assert output.splitlines()[1].split() == ["planner", *["0"] * 5]
    assert "compare-FrozenLake-v1.2.png" in output
    assert "--overwrite" in cli(*flags, "--output", earlier, fails=True).output
    assert earlier.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["sarsa"], "expected-sarsa"),
        (["planner,learning-rate=0.5"], "does not use learning_rate"),
        (["planner,speed=2"], "speed"),
        (["planner,seed=2"], "Pass --seed"),
        (["--bins", "3"], "does not use --bins"),
        (["--output", "chart.txt"], ".png"),
    ],
)
def test_a_mistake_is_refused_before_any_run(cli, tmp_path, arguments, reason):
    assert reason in cli("compare", "corridor", *arguments, fails=True).output
    assert not list(tmp_path.iterdir())


def test_it_takes_the_arenas_flags(cli):
    flags = ("--monster", "tigrex", "--games", 2, "--points", 1, "--json")
    result = cli("compare", "arena", "planner", *QUICK, *flags).json
    assert result["game"] == "arena-tigrex-six-state"
    assert len(result["learners"][0]["scores"]) == 2
