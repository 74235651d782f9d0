import codecs
import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import qport
from qport.envs.corridor import CORRIDOR
from qport.formats.csv_file import CsvFile
from qport.rpc.session import SessionConfig
from qport.training.tally import Tally
from support.playing import FEATURES, play


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def learned(document):
    return [state for state in document["states"] if any(state["visits"])]


@pytest.mark.parametrize(
    ("features", "options"),
    [
        (FEATURES, {}),
        (FEATURES, {"learner": "expected-sarsa"}),
        (FEATURES, {"learner": "policy-gradient"}),
        (FEATURES, {"local": True}),
        ({}, {"actions": ["=go|stop", 'Go, "now"', "-1"]}),
    ],
)
def test_learning_a_recording_gives_the_table_that_played_it(cli, export, table, features, options):
    play(table, features, record="play.csv", discount=0.9, **options)
    cli("learn", "play.csv", "--table", f"{table}.2", "--like", table)
    original, taught = export(table), export(f"{table}.2")
    assert sorted(learned(taught), key=str) == sorted(learned(original), key=str)
    assert taught["settings"] == original["settings"]

    def finished(run):
        columns = run["abandoned"], run["scores"], run["steps"], run["figures"][0]["sums"]
        return [rest for abandoned, *rest in zip(*columns, strict=True) if not abandoned]

    assert finished(taught["runs"][0]) == finished(original["runs"][0])


def test_recording_of_games_side_by_side_gives_their_table(cli, export, table):
    flags = "--games", 8, "--episodes", 30, "--max-steps", 25
    played = cli("corridor", "--table", table, *flags, "--record", "play.csv", "--json").json
    cli("learn", "play.csv", "--table", f"{table}.2", "--like", table)
    rows = rows_of("play.csv")
    assert (len(rows), len({row["episode"] for row in rows})) == (played["steps"], 30)
    assert learned(export(f"{table}.2")) == learned(export(table))


def test_features_may_have_the_names_of_other_columns(cli, export, table):
    features = {"reward": 2, "piece": 2, "next_piece": 2, "x": 2, "X": 2}
    with qport.Agent(table, features=features, actions=["go"], record="play.csv") as agent:
        agent.act([1, 0, 1, 0, 1])
        agent.act([0, 1, 0, 1, 0], 5)
        agent.end(7)
    cli("learn", "play.csv", "--table", f"{table}.2", "--like", table)
    assert learned(export(f"{table}.2")) == learned(export(table))


def test_episode_is_in_the_file_as_soon_as_it_ends(table):
    with qport.Agent(table, features={"cell": 9}, actions=["go"], record="play.csv") as agent:
        agent.act(0)
        agent.act(1, -0.5)
        agent.end(2, figures={"damage": 3})
        assert Path("play.csv").read_text().splitlines() == [
            "episode,cell,legal,action,reward,next_cell,next_legal,figures,terminated,truncated",
            "1,0,,go,-0.5,1,,,false,false",
            "1,1,,go,2,,,damage=3,true,false",
        ]


def test_crash_in_the_middle_of_a_row_costs_only_that_row(cli, server, table):
    with qport.Agent(table, actions=["go"], record="play.csv") as agent:
        agent.act("start")
        agent.end(1)
        finished = Path("play.csv").stat().st_size
        agent.act('é,\n"')
        agent.end(12)
    data = Path("play.csv").read_bytes()
    for length in range(finished + 1, len(data) - 1):
        mark = b"" if length % 3 else codecs.BOM_UTF8
        Path("torn.csv").write_bytes(mark + data[:length] + bytes(length % 2))
        assert len(CsvFile(Path("torn.csv"))) == 1, data[:length]
    assert "cut off" in cli("learn", "torn.csv", "--table", f"{table}.2").stderr
    assert server.values(f"{table}.2", "start") == [0.1]
    Path("whole.csv").write_bytes(data[:-1])
    assert len(CsvFile(Path("whole.csv"))) == 2


def test_recording_never_replaces_a_file(cli, table):
    Path("play.csv").write_text("precious")
    failure = cli("corridor", "--table", table, "--record", "play.csv", fails=True)
    assert "exists, and was left" in failure.stderr
    assert Path("play.csv").read_text() == "precious"


def test_threads_of_one_run_share_a_recording(table):
    config = SessionConfig(
        table=table, features=CORRIDOR.features, actions=CORRIDOR.actions, record=Path("a")
    )
    tallies = [Tally(steps=100) for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda tally: CORRIDOR.play(config, tally), tallies))
    rows, reached = rows_of("a"), {}
    assert len(rows) == 300
    for row in rows:
        assert row["cell"] == reached.get(row["episode"], "0")
        reached[row["episode"]] = row["next_cell"]
