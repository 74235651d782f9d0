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
                   "10,4,false,down,1,,,yes\n11,0,false,UP,1,,,yes\n")  # fmt: skip
    assert "--feature x=5 --feature armed=2 --actions down,up" in result.stderr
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
