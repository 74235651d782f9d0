import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.harness import refusal

LOG = """\
episode,lane,speed,action,reward,next_lane,next_speed,terminated
1,0,-0.75,left,1.5,1,0.5,false
1,1,0.5,right,-2.125,,,true
2,0,-0.75,right,4,1,0.75,false
2,1,0.75,left,8,,,true
"""
SHAPE = "--feature", "lane=2", "--feature", "speed=-0.5,0.5", "--actions", "left,right"
SETTINGS = "--learning-rate", 1, "--discount", 0.5
VALUES = [[1.5, 4], [8, -2.125]]


@pytest.fixture
def learn(cli, table):
    def run(text, *flags, fails=False):
        Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli("learn", "log.csv", "--table", table, *flags, fails=fails)

    return run


def each_line(change):
    return "\n".join(map(change, LOG.splitlines()))


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        LOG.replace(",", ";").replace(".", ","),
        LOG.replace(",", ";"),
        LOG.replace(",", "\t"),
        LOG.replace(",", "\t").replace(".", ","),
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        LOG.upper(),
        LOG.title().replace("_", " ").replace(",", ", "),
        'Play test, 3 May: "the boss\n\n' + LOG.replace("\n", "\n\n,,,\n"),
        each_line(lambda line: ",".join(f'"{cell}"' for cell in reversed(line.split(",")))),
        each_line(lambda line: line + ",,"),
        LOG.replace("terminated", "done").replace("true", "1").replace("false", "0.0"),
        LOG.replace("left", "0").replace("right", "1"),
        LOG.replace("\n2,0", f"\n{LOG.splitlines()[0]}\n2,0"),
        LOG.replace("next_", "other_"),
        LOG.replace("next_", "new_"),
        LOG.replace(",lane,speed,", ",old_lane,old_speed,").replace("next_", "new "),
        LOG.replace("next_lane,next_speed", "lane',speed'").replace("action,reward", "a,r"),
        LOG.replace("terminated", "game_over").replace("episode", "# ep"),
        each_line(lambda line: line.partition(",")[2]),
    ],
)
def test_log_as_people_save_it_gives_the_clean_files_table(learn, server, table, text):
    learn(text, *SHAPE, *SETTINGS)
    assert [server.values(table, state) for state in ([0, -1], [1, 1])] == VALUES
    assert list(server.runs(table)[0].scores) == [-0.625, 12]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("left,8", "jump,8", "Line 5, column 4 ('action') is 'jump', but the table's actions are"),
        (",8,", ",nan,", "Line 5, column 5 ('reward') is 'nan'"),
        (",8,", ",,", "Line 5, column 5 ('reward') is empty"),
        (",8,", ',"8,000",', "Line 5, column 5 ('reward') is '8,000', but its comma may mark"),
        (
            "2,1,",
            "2,2,",
            "Line 5, column 2 ('lane') is '2', but must be a whole number from 0 to 1",
        ),
        ("4,1,0.75", "4,1,", "Line 4, column 7 ('next_speed') is empty"),
        ("8,,,true", "8,,,maybe", "Line 5, column 8 ('terminated') is 'maybe'"),
        ("8,,,true", "8", "Line 5, column 8 ('terminated') is empty"),
        (",8,", ",8,5,", "Line 5, column 9 is 'true', but the header has only 8 columns"),
        ("left,8", '"left,8', "Line 5, column 4 has a stray quotation mark"),
        ("\n2,0,-0.75,right", '\n\n"2\n",0,0,left,0,0,0,0\n2,0,x,right', "Line 7, column 3"),
        ("next_speed", "other", "no column 'next_speed'"),
        ("terminated", "over", "no column 'terminated'"),
        ("\n2,0", "\nepisode,speed,lane,action,reward,x,y,z\n2,0", "Line 4, column 2"),
        ("episode", "reward", "Columns 1 and 5 are both named 'reward'"),
        ("episode", "," * 30_000, "more than the limit of 20,000"),
        ("reward", "points", "is a header with the columns 'action' and 'reward'"),
    ],
)
def test_bad_row_is_located_and_nothing_is_learned(learn, server, table, old, new, message):
    assert message in learn(LOG.replace(old, new), *SHAPE, fails=True).stderr
    assert refusal(server.summary, table)[0] == "NOT_FOUND"


def test_text_that_is_not_utf8_is_located(learn):
    text = LOG.replace("left,8", "à gauche,8").encode("latin-1")
    assert "Line 5 is not UTF-8" in learn(text, fails=True).stderr


def test_bad_row_past_the_first_request_or_in_a_later_file_teaches_nothing(cli, server, table):
    server.open(table)
    good = "cell,action,reward,next_cell,done\n" + "0,left,1,1,false\n" * 70_000
    Path("good.csv").write_text(good)
    Path("bad.csv").write_text(good + "9,left,1,1,false\n")
    failure = cli("learn", "good.csv", "bad.csv", "--table", table, fails=True)
    assert "bad.csv: Line 70,002, column 1" in failure.stderr
    assert server.summary(table).transitions == 0
    cli("learn", "good.csv", "good.csv", "--table", table)
    assert server.summary(table).transitions == 140_000


def test_action_must_be_legal(learn):
    text = "key,legal,action,reward,done\nhall,left|up,right,0,true\n"
    assert "one of the row's legal actions" in learn(text, fails=True).stderr


def test_log_alone_gives_counted_features_and_actions(learn, server, table):
    result = learn("time,x,armed,action,reward,x_next,nextArmed,done\n9,1,TRUE,Up,1,4,false,no\n"
                   "10,4,false,down,1,,,yes\n11,0,false,Up,1,,,yes\n")  # fmt: skip
    assert "--feature x=5 --feature armed=2 --actions down,Up" in result.stderr
    assert "not used: 'time'" in result.stderr
    assert server.values(table, [1, 1]) == [0, 0.1]


def test_real_numbers_need_bins(learn):
    assert "--feature speed=" in learn(LOG, fails=True).stderr


def test_log_without_next_columns_follows_each_episode(learn, server, table):
    rows = "2,b,0,4,1", "1,a,0,0,0", "3,c,0,9,0", "1,b,0,4,1"
    result = learn("\n".join(["episode,state,action,reward,done", *rows]), *SETTINGS)
    assert [server.values(table, key) for key in "abc"] == [[2], [4], [0]]
    assert "left out: 1" in result.stderr


def test_like_takes_no_values_and_lets_the_planner_do_more(cli, learn, server, table):
    server.open(f"{table}.old", discount=0.5)
    server.update(f"{table}.old", 8, 0, 1)
    steps = "".join(f"{cell},right,0,{cell + 1},false\n" for cell in range(3))
    text = f"cell,action,reward,next_cell,terminated\n{steps}3,right,8,,true\n"
    learn(text, "--like", f"{table}.old", "--learner", "planner")
    assert server.values(table, 0)[1] == pytest.approx(1)
    assert server.values(table, 8) == [0, 0]


def looping(ending):
    """One state that pays 1 and leads back to itself, so it is worth 2 unless the game ends."""
    return "".join(f"0,0,1,0,{ending}\n" for _ in range(60))


@pytest.mark.parametrize(
    ("columns", "ending", "value"),
    [
        ("done,truncated", "true,true", 2),
        ("done,truncated", "true,false", 1),
        ("dones,timeouts", "1,1", 2),
        ("done,TimeLimit.truncated", "True,True", 2),
        ("terminated,truncated", "true,true", 1),
        ("terminated,done", "false,true", 2),
        ("terminals,timeouts", "1,0", 1),
    ],
)
def test_a_time_limit_is_told_from_an_ending(learn, server, table, columns, ending, value):
    learn(f"state,action,reward,next_state,{columns}\n{looping(ending)}", *SETTINGS)
    assert server.values(table, 0) == [pytest.approx(value)]
    assert server.summary(table).episodes == 60


@pytest.mark.parametrize(
    ("logged", "actions"),
    [
        ("2 1 2", "1 2"),
        ("10 -1.0 2 -1", "-1 2 10"),
        ("a A", "A a"),
        ("caf\xe9 cafe\u0301", "caf\xe9"),
    ],
)
def test_the_actions_are_just_those_logged(learn, server, table, logged, actions):
    learn("state,action,reward,done\n" + "".join(f"0,{name},-1,1\n" for name in logged.split()))
    assert list(server.summary(table).actions) == actions.split()
    assert max(server.values(table, 0)) < 0


@pytest.mark.parametrize(
    "header",
    [
        "state,action,reward,new_state,done",
        "s,a,r,sp,done",
        "S,A,R,S',D",
        "obs,act,rew,next_obs,done",
        "old_state,action,reward,new_state,done",
        "currentState,action,reward,nextState,isDone",
        "s_t,a_t,r_t,s_t+1,done",
        "state_before,action,reward,state_after,terminal",
    ],
)
def test_rows_out_of_order_follow_their_next_column(learn, server, table, header):
    learn(f"{header}\n1,0,8,3,1\n2,0,-8,3,1\n0,0,0,1,0\n2,0,-8,3,1\n", *SETTINGS)
    assert server.values(table, 0) == [4]


def test_a_log_with_no_endings_is_learned(learn, server, table):
    result = learn("s,a,r,sp\n2,1,8,3\n1,2,0,2\n", *SETTINGS)
    assert [server.values(table, state) for state in (1, 2)] == [[0, 4], [8, 0]]
    assert "goes on after every row" in result.stderr


def test_the_next_action_of_a_sarsa_log_is_no_feature(learn):
    text = "state,action,reward,next_state,next_action,done\n0,1,1,1,0,1\n"
    assert "it has: --feature state=2 --actions 1" in learn(text).stderr


def test_traces_stop_where_the_following_row_is_another_games(learn, server, table):
    flags = "--learner", "expected-sarsa", "--trace-decay", 1
    learn("s,a,r,sp,done\n0,0,0,1,0\n2,0,8,3,1\n", *flags, *SETTINGS)
    assert [server.values(table, state) for state in (0, 2)] == [[0], [8]]


@pytest.mark.parametrize(
    ("column", "cells"),
    [("legal", ("left", "right")), ("legal_actions", ("[0]", "['right']")),
     ("action_mask", ("[1 0]", "[False True]"))],
)  # fmt: skip
def test_legal_actions_also_limit_the_row_before(learn, server, table, column, cells):
    rows = f"0,{cells[0]},left,0,1,0\n1,{cells[1]},right,-8,,1\n" * 2
    learn(f"x,{column},action,reward,next_x,done\n{rows}", *SETTINGS, "--actions", "left,right")
    assert server.values(table, 0) == [-4, 0]


@pytest.mark.parametrize(
    ("header", "rows", "cause", "way_out"),
    [
        ("state,a,r,done,end_state", "0,0,0,0,2 1,0,1,1,3", "after the action", "end_state"),
        ("state,a,r,done,prev_state", "1,0,0,0,0 2,0,1,1,1", "after the action", "prev_state"),
        ("state,a,r,done,goal", "0,0,0,0,2 1,0,1,1,0 2,0,1,1,1", "after the action", "goal"),
        ("state,a,r,done,step", "1,0,0,0,2 0,0,0,0,1 2,0,1,1,3", "Sort the rows", "step"),
        ("state,a,r,done,env_id", "0,0,0,0,7 0,0,0,0,8 1,0,1,1,7", "own 'episode'", "env_id"),
        ("s,a,r,sp,over", "0,0,1,0,true", "'over' may be it", "over"),
        ("s,a,r,sp,episode", "0,0,1,0,1", "or a time limit", "episode"),
        ("s,a,r,sp,s_prime,done", "0,0,1,0,1,1", "'sp' and 's_prime'", "sp"),
    ],
)  # fmt: skip
def test_a_log_that_can_be_read_two_ways_is_refused(learn, header, rows, cause, way_out):
    text = "\n".join([header, *rows.split()])
    assert cause in learn(text, "--feature", "state=4", fails=True).stderr
    learn(text, "--feature", "state=4", "--ignore", way_out)


def test_words_that_differ_only_in_case_are_not_guessed_at(learn, server, table):
    text = "state,action,reward,done\n0,Up,1,1\n0,UP,1,1\n"
    assert "--actions up. If not, pass --actions UP,Up" in learn(text, fails=True).stderr
    learn(text, "--actions", "up")
    assert server.values(table, 0) == [pytest.approx(0.19)]


def test_a_feature_given_with_like_changes_only_that_one(learn, server, table):
    server.open(f"{table}.old", {"lane": 2, "speed": [0]})
    flags = "--like", f"{table}.old", "--feature"
    assert "no feature 'sped'" in learn(LOG, *flags, "sped=-1,1", fails=True).stderr
    learn(LOG, *flags, "speed=-1,1")
    lane, speed = server.summary(table).features
    assert (lane.count, list(speed.bins.edges)) == (2, [-1, 1])


# Runs `qport`, which signals itself as it is about to send its second long request.
STOPPING = """
import os, sys
from qport.cli import main
from qport.rpc.stream import Stream

send, long = Stream.send, []

def stopping(stream, request):
    long.extend([request] if len(request) > 1000 else [])
    if len(long) == 2:
        while stream.unanswered:
            stream.receive()
        os.kill(os.getpid(), int(sys.argv[1]))
    send(stream, request)

Stream.send = stopping
main(sys.argv[2:])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals.")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_stopped_and_run_again_it_learns_each_row_once(cli, export, server, table, stop):
    header = "cell,action,reward,next_cell,done\n"
    long = header + "".join(
        f"{n % 7},go,{n % 5},{(n + 1) % 7},{n % 9 == 8}\n" for n in range(70_000)
    )
    Path("short.csv").write_text(header + "0,go,1,1,true\n")
    Path("long.csv").write_text(long)
    command = ["learn", "short.csv", "long.csv", "--seed", "1", "--table"]
    stopping = [sys.executable, "-c", STOPPING, str(getattr(signal, stop).value)]
    assert subprocess.run([*stopping, *command, table], capture_output=True).returncode
    assert server.summary(table).transitions == 65_537

    Path("long.csv").write_text(long + "0,go,1,1,true\n")
    assert "does not read the same now" in cli(*command, table, fails=True).stderr
    Path("long.csv").write_text(long)
    cli(*command, table)
    cli(*command, f"{table}.whole")
    resumed, whole = export(table), export(f"{table}.whole")
    assert (resumed["states"], resumed["counters"]) == (whole["states"], whole["counters"])
    assert len(resumed["runs"]) == 1
    # Once it has finished, the same command is a second pass.
    cli(*command, table)
    assert server.summary(table).transitions == 2 * 70_001


@pytest.mark.parametrize("way", ["a new table", "--again"])
def test_a_stopped_log_can_be_learned_from_its_start(cli, learn, server, table, monkeypatch, way):
    with monkeypatch.context() as patch:
        patch.setattr("qport.training.upload.Upload.finish", lambda upload: None)
        learn(LOG, *SHAPE)
    if way == "--again":
        learn(LOG, *SHAPE, way)
    else:
        cli("delete", table, "--yes")
        learn(LOG, *SHAPE)
    assert server.summary(table).transitions == (8 if way == "--again" else 4)
