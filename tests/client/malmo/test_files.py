"""Mission files and observation keys, before anything is sent."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qport import QportError
from qport.malmo import mission, wire
from qport.malmo.keys import Key, state_name
from qport.malmo.task import Task, commands_in

NO_REWARD = [("RewardForSendingCommand", "A"), ("RewardForTouching", "B"), ("RewardForMis", "C")]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"\n\n  {text}".encode(),
        lambda text: text.replace("Cliff walk", "Falaise\u00a0dorée").encode(),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: text.replace(f' xmlns="{wire.NAMESPACE}"', "").encode(),
        lambda text: text.replace("<About>", "<!-- {old} %s\n --><About>").encode(),
        lambda text: text.replace("<Discrete", "<VideoProducer/><Discrete").encode(),
    ],
)
def test_a_file_saved_another_way_is_the_same_mission(cliff, saved):
    path = cliff()
    clean = Task(path, [], [], None).label
    path.write_bytes(saved(path.read_text()))
    assert Task(path, [], [], None).label == clean


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ([("</AgentSection>", "</AgentSection><AgentSection/>")], "has 2 agents"),
        ([('x="0.5"', 'x="{start_x}"')], "template: '{start_x}'"),
        ([('x="0.5"', 'x="%.1f"')], "template: '%.1f'"),
        ([("<DrawingDecorator>", "<DrawingDecorator>$(MAZE)")], "template: '$(MAZE)'"),
        ([('x="0.5"', "x={0}")], "template: '{0}'"),
        ([("</Name>", "")], "line 40, is broken XML: mismatched tag"),
        ([("<!-- A", '<!DOCTYPE m [<!ENTITY a "b">]><!-- A')], "defines entities"),
        ([("Mission xmlns", "Quest xmlns"), ("</Mission>", "</Quest>")], "not a mission"),
        ([("AgentHandlers", "Handlers")], "lacks AgentSection/AgentHandlers"),
        ([("Cliff walk", "<a>" * 5000 + "</a>" * 5000)], "too deeply"),
        ([("Cliff walk", "x" * mission.MAX_BYTES)], "is over"),
        (NO_REWARD, "pays no reward"),
        ([("<DiscreteMovementCommands/>", "")], "no movement commands"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused_with_its_cause(cliff, changes, cause):
    with pytest.raises(QportError) as refused:
        Task(cliff(*changes), [], [], None)
    assert cause in str(refused.value)


def test_a_lone_agent_takes_no_turns(cliff):
    moves = "<DiscreteMovementCommands/>"
    task = Task(cliff((moves, f"<TurnBasedCommands>{moves}</TurnBasedCommands>")), [], [], None)
    assert (
        task.label == Task(cliff((moves, ""), ("</AgentH", f"{moves}</AgentH")), [], [], None).label
    )


def test_default_actions_are_ones_that_the_mission_allows(cliff):
    allowed = '<ModifierList type="allow-list"><command>move</command><command>turn</command>'
    path = cliff(("Commands/>", f"Commands>{allowed}</ModifierList></DiscreteMovementCommands>"))
    assert Task(path, [], [], None).actions == ["move 1", "turn 1", "turn -1"]


def test_other_keys_or_actions_mean_another_table(cliff):
    choices = [([], []), (["Yaw"], []), ([], ["jump 1"])]
    assert len({Task(cliff(), *choice, None).label for choice in choices}) == 3


@given(
    st.text(st.characters(categories=["L", "P", "S", "Zs"], exclude_characters="￾") | st.just("\n"))
)
def test_any_text_in_a_mission_travels_as_one_line_of_ascii(text):
    root = wire.parse_xml("<Mission/>")
    root.text = root.attrib["note"] = text
    line = wire.xml_line(root)
    assert line.isascii()
    assert "\n" not in line
    arrived = wire.parse_xml(line)
    assert (arrived.text or "") == arrived.get("note") == text


@given(st.lists(st.binary(max_size=40), max_size=5), st.integers(1, 30))
def test_frames_arrive_whole_however_they_are_split(payloads, size):
    stream = b"".join(len(payload).to_bytes(4, "big") + payload for payload in payloads)
    buffer, frames = bytearray(), []
    for start in range(0, len(stream), size):
        buffer += stream[start : start + size]
        frames += wire.take_frames(buffer)
    assert (frames, buffer) == (payloads, b"")


@pytest.mark.parametrize(
    ("key", "observation", "name"),
    [
        ("XPos", {"XPos": -0.5}, "XPos=-1"),
        ("Life:5", {"Life": 19.5}, "Life=15"),
        ("Yaw", {"Yaw": -90.001}, "Yaw=270"),
        ("Yaw", {"Yaw": 359.9}, "Yaw=0"),
        ("floor.1", {"floor": ["air", "lava"]}, "floor.1=lava"),
        ("LineOfSight.type", {}, "LineOfSight.type=none"),
        ("mobs", {"mobs": [{"x": 3.5, "id": "a"}, {"x": 1.2, "id": "b"}]}, "mobs=(1),(3)"),
    ],
)
def test_a_state_is_named_after_its_keys(key, observation, name):
    assert state_name([Key.parse(key)], observation) == name


def test_long_states_fit_a_table_and_stay_apart():
    names = {state_name([Key.parse("g")], {"g": ["stône"] * 500 + [last]}) for last in "ab"}
    assert len(names) == 2
    assert all(len(name.encode()) <= 1024 for name in names)


def test_a_line_break_cannot_smuggle_in_a_command():
    assert commands_in(["move 1;  turn 0", "wait", "chat a;b"]) == ["move 1", "turn 0", "chat a;b"]
    with pytest.raises(QportError, match="line break"):
        commands_in(["chat hello\nquit"])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("FEATURES = {'x': 3}", "must define features"),
        (
            "def get_reward(now, before): return 1",
            "nothing uses. Rename it to reward",
        ),
        ("START = []\nActions = ['jump 1']", "Rename it to ACTIONS"),
        ("def score(now, before): return 1", "defines nothing that qport uses"),
        ("", "defines nothing that qport uses"),
        ("ACTIONS = [1, 2]", "must be a list of strings"),
        ("FIGURES = ['life']", "must be a dict"),
        ("FIGURES = {'score': max}", "cannot be named 'score'"),
    ],
)
def test_a_python_file_of_the_wrong_shape_is_refused(cliff, tmp_path, source, cause):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(QportError, match=cause):
        Task(cliff(), [], [], tmp_path / "mine.py")


def test_a_python_file_may_have_helpers_with_any_name(cliff, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def get_reward(now): return 1\n"
        "def _old_reward(now): return 2\n"
        "def ended(now, before): return get_reward(now) > 0\n"
    )
    assert Task(cliff(), [], [], tmp_path / "mine.py").ended({}, {})
