"""A bad request gets a status that names the value and the rule, and changes nothing."""

from math import inf, nan

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st

from qport_api.v1 import learner_pb2 as pb
from support.harness import open_request, refusal

INVALID, LIMIT, CONFLICT = "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"
FEATURES = {"cell": 9, "speed": [0.0, 1.0]}


def snapshot(server, table):
    summary = server.summary(table)
    return summary.transitions, summary.states, summary.episodes, server.values(table, [0, 0])


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"table": "../up"}, INVALID, '"../up" cannot name a table'),
        ({"table": "C:\\tables"}, INVALID, "cannot name a table"),
        ({"table": ""}, INVALID, '"" cannot name a table'),
        ({"table": "x" * 100_000}, INVALID, "1 to 128"),
        ({"actions": []}, INVALID, "at least one"),
        ({"actions": ["a", "a"]}, INVALID, '2 actions are named "a"'),
        ({"actions": ["\x1b[2J"]}, INVALID, r'"\x1b[2J" cannot be'),
        ({"actions": list(map(str, range(4097)))}, LIMIT, "limit is 4,096"),
        ({"features": {f"f{i}": 2 for i in range(1025)}}, LIMIT, "limit is 1,024"),
        ({"features": {"x": 0}}, INVALID, '"x" has no values'),
        ({"features": {"x": []}}, INVALID, '"x" has no values'),
        ({"features": {"x": [2, 1]}}, INVALID, "edge 1 after 2"),
        ({"features": {"x": [1, 1]}}, INVALID, "edge 1 after 1"),
        ({"features": {"x": [nan]}}, INVALID, "edge nan"),
        ({"features": {"x": [0, inf]}}, INVALID, "edge inf"),
        ({"features": {"x": range(10_001)}}, LIMIT, "limit is 10,000"),
        ({"learning_rate": 0}, INVALID, "learning_rate is 0, but must be above 0"),
        ({"discount": 1.5}, INVALID, "discount is 1.5, but must be from 0 to 1"),
        ({"epsilon": nan}, INVALID, "epsilon is nan"),
        ({"epsilon_schedule": pb.Schedule(end=2, steps=1)}, INVALID, "epsilon_schedule is 2"),
        ({"epsilon_schedule": pb.Schedule()}, INVALID, "takes 0 steps"),
        ({"algorithm": 77}, INVALID, "Algorithm 77"),
        ({"features": {"x": float}, "algorithm": 1}, INVALID, '"x" is real, but the learner'),
        ({"trace_decay": 0.5}, INVALID, "q-learning does not use trace_decay"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_is_not_created(server, table, change, code, words):
    request = open_request(**{"table": table, "features": FEATURES, "actions": "ab"} | change)
    status, message = refusal(server.learner.OpenTable, request)
    assert status == code
    assert words in message
    assert refusal(server.summary, table)[0] == "NOT_FOUND"


@pytest.mark.parametrize("door", ["grpc", "binary"])
def test_a_setting_that_the_server_does_not_know_is_refused(server, table):
    request = open_request(table, FEATURES, "ab")
    request.settings.MergeFromString(b"\xf8\x01\x01")
    assert "field number 31" in refusal(server.learner.OpenTable, request)[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"features": {"cell": 8}}, '"cell" (count 9) as feature 0, not "cell" (count 8)'),
        ({"features": {}}, 'the feature "cell" (count 9), which was left out'),
        ({"actions": ["left", "right", "up"]}, 'has no action "up"'),
        ({"actions": ["right", "left"]}, '"left" as action 0, not "right"'),
        ({"epsilon": 0.2}, "epsilon 0.1, not 0.2"),
        ({"epsilon_schedule": pb.Schedule(steps=5)}, "qport copy"),
    ],
)
def test_joining_with_another_shape_or_setting_is_refused(server, table, change, words):
    server.open(table)
    status, message = refusal(server.open, table, **change)
    assert status == CONFLICT
    assert words in message


@pytest.mark.parametrize(
    ("state", "action", "reward", "after", "words"),
    [
        ([9, 0], 0, 0, None, '"cell" is 9, but it is counted'),
        ([-1, 0], 0, 0, None, '"cell" is -1'),
        ([0, 0], 0, 0, [1.5, 0], '"cell" is 1.5'),
        ([0, inf], 0, 0, None, '"speed" is inf'),
        ([0, 0, 0, 0], 0, 0, None, "2 features"),
        ([0, 0], 0, 0, [], "but 0 were sent"),
        ("board", 0, 0, None, "a key was sent"),
        ([0, 0], 2, 0, None, "Action 2 is not in the table"),
        ([0, 0], 0, nan, None, "reward is nan"),
        ([0, 0], 0, -1e101, None, "reward is -1e+101"),
        ([0, 0], 0, 0, pb.Observation(features=[0, 0], legal_actions=[5]), "Legal action 5"),
        (pb.Observation(features=[0, 0], legal_actions=[1]), 0, 0, None, "not among"),
    ],
)
def test_a_bad_update_changes_nothing(server, table, state, action, reward, after, words):
    server.open(table, FEATURES)
    before = snapshot(server, table)
    status, message = refusal(server.update, table, state, action, reward, after, game_id=1)
    assert status == INVALID
    assert words in message
    assert snapshot(server, table) == before


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"features": [1, 0, nan, 0]}, INVALID, 'Entry 1: Feature "cell" is nan'),
        ({"features": [1, 0, 1]}, INVALID, "but 3 were sent"),
        ({"features": [1, 0], "rewards": [1]}, INVALID, "same 2 games as before"),
        ({"features": [0] * 2 * 65_537}, LIMIT, "limit is 65,536"),
        ({"keys": ["a", "b"]}, INVALID, "a key was sent"),
        ({"rewards": [1, inf]}, INVALID, "Entry 1: The reward is inf"),
        ({"rewards": [1]}, INVALID, "rewards has 1 values"),
        ({"terminated": [True] * 3}, INVALID, "terminated has 3 values"),
        ({"legal": [True] * 3}, INVALID, "legal has 3 values"),
        ({"legal": [True, True, False, False]}, INVALID, "Entry 1: No action is legal"),
        ({"game_ids": [0]}, INVALID, "game_ids has 1 values"),
        ({"game_ids": [1, 1]}, INVALID, "Game 1 is in the request twice"),
        ({"stamp": pb.Stamp(client_id=5)}, INVALID, "sequence 0"),
        ({"stamp": pb.Stamp(client_id=5, sequence=1)}, CONFLICT, "does not know client 5"),
        (
            {"truncated": [False, True], "figures": [pb.Figure(name="hits", values=[0, nan])]},
            INVALID,
            'figure "hits" is nan',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_bad_entry_means_that_none_of_the_request_is_learned(
    server, table, change, code, words
):
    server.open(table, FEATURES)
    with server.play(table) as stream:
        stream.step(features=[0, 0, 0, 0])
        before = snapshot(server, table)
        request = {"features": [1, 0, 2, 0], "rewards": [1, 1]} | change
        status, message = refusal(stream.step, **request)
    assert status == code
    assert words in message
    assert snapshot(server, table) == before


def test_a_key_must_be_neither_empty_nor_too_long(server, table):
    server.open(table, {})
    server.update(table, "k" * 1024, 0, 1)
    assert "key is empty" in refusal(server.update, table, "", 0, 1)[1]
    assert "no features" in refusal(server.update, table, 0, 0, 1)[1]
    status, message = refusal(server.update, table, "é" * 513, 0, 1)
    assert status == LIMIT
    assert "1,026 bytes" in message


def test_a_refusal_carries_a_stable_reason(server, table):
    server.open(table)
    for call, reason in (
        (lambda: server.select("missing", 0), "NO_TABLE"),
        (lambda: server.select(table, 9), "BAD_OBSERVATION"),
        (lambda: server.update(table, 0, 2, 0), "BAD_ACTION"),
        (lambda: server.open(table, actions="a"), "TABLE_DIFFERS"),
        (lambda: server.open(table, epsilon=1), "SETTING_DIFFERS"),
        (lambda: list(server.learner.Play(iter([pb.PlayRequest(table="/")]))), "BAD_REQUEST"),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            call()
        assert dict(caught.value.trailing_metadata())["qport-reason"] == f"REASON_{reason}"


def test_an_unknown_table_is_not_found_by_any_call(server):
    with server.play("missing") as stream:
        for status, message in (
            refusal(server.select, "missing", 0),
            refusal(server.update, "missing", 0, 0, 0),
            refusal(stream.step, features=[0]),
        ):
            assert status == "NOT_FOUND"
            assert 'no table "missing"' in message


@pytest.mark.parametrize("door", ["grpc"])
def test_bytes_that_are_no_message_or_too_many_are_refused(server):
    call = server.channel.unary_unary("/qport.v1.LearnerService/Update")
    assert refusal(call, b"\xff\xff\xff")[0] == INVALID
    status, message = refusal(call, bytes(64 * 2**20 + 1))
    assert status == LIMIT
    assert str(64 * 2**20) in message


NUMBERS = st.sampled_from([0, 1, 0, 1, 2, 0.5, -1, 1e99, 1e308, "NaN", "-Infinity"])
WHOLE = st.sampled_from([0, 1, 0, 1, 2, 2**31 - 1])
TEXT = st.sampled_from(["a", "b", "", "\0", "é"])


def arbitrary(descriptor):
    """Any message of this kind, as a dict, with values that are often almost right."""
    fields = {}
    for field in descriptor.fields:
        plain = {
            field.TYPE_DOUBLE: NUMBERS,
            field.TYPE_BOOL: st.booleans(),
            field.TYPE_STRING: TEXT,
        }
        value = (
            arbitrary(field.message_type) if field.message_type else plain.get(field.type, WHOLE)
        )
        lists = st.lists(value, min_size=2, max_size=2) | st.lists(value, max_size=4)
        fields[field.name] = lists if field.is_repeated else value
    if descriptor.name == "Feature":
        return st.one_of(
            st.fixed_dictionaries({"name": TEXT, kind: fields[kind]})
            for kind in ("count", "bins", "real")
        )
    chosen = st.lists(st.sampled_from(list(fields)), max_size=4, unique=True)
    return chosen.flatmap(lambda names: st.fixed_dictionaries({n: fields[n] for n in names}))


OBSERVATION, COLUMNS = {"features": [0]}, {"features": [0, 1]}
SOUND = {
    "OpenTable": {"features": [{"name": "x", "count": 2}], "actions": ["left", "right"]},
    "SelectAction": {"observation": OBSERVATION},
    "Update": {"transition": {"observation": OBSERVATION, "next_observation": OBSERVATION}},
    "Play": COLUMNS,
    "Learn": {"observations": COLUMNS, "next_observations": COLUMNS, "actions": [0, 1]},
}


@pytest.mark.parametrize("method", SOUND)
def test_any_request_gets_a_result_or_a_named_refusal(server, table, method):
    server.open(table, {"x": 2})
    kind, call, outcomes = getattr(pb, f"{method}Request"), getattr(server.learner, method), set()

    @given(arbitrary(kind.DESCRIPTOR))
    @settings(max_examples=40)
    def send(fields):
        request = ParseDict(SOUND[method] | fields | {"table": table}, kind())
        before = server.summary(table).transitions
        answered = 0
        try:
            for _ in call(iter([request] * 2)) if method in ("Play", "Learn") else [call(request)]:
                answered += 1
            outcomes.add("OK")
        except grpc.RpcError as error:
            if error.code().name != "NOT_FOUND" or not fields.get("checkpoint"):
                outcomes.add(error.code().name)
            assert len(error.details()) > 40
            assert answered or server.summary(table).transitions == before
        assert outcomes <= {"OK", INVALID, LIMIT, CONFLICT}

    send()
    assert {"OK", INVALID} <= outcomes
    assert all(abs(value) < inf for x in (0, 1) for value in server.values(table, x))
