"""A client may have a bad entry refused in the reply, while its other games play on."""

from math import inf, nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qport_api.v1 import learner_pb2 as pb
from support.harness import refusal


def exchange(stream, **fields):
    stream.send(**fields)
    return next(stream.replies)


@pytest.mark.parametrize(
    ("change", "reason", "words"),
    [
        ({"features": [1, 9, 1]}, pb.REASON_BAD_OBSERVATION, 'Feature "cell" is 9'),
        ({"rewards": [1, nan, 1]}, pb.REASON_BAD_REWARD, "The reward is nan"),
        ({"legal": [True] * 2 + [False] * 2 + [True] * 2}, pb.REASON_NO_LEGAL_ACTION, "No action"),
        (
            {"truncated": [False, True, False], "figures": [pb.Figure(name="x", values=[inf] * 3)]},
            pb.REASON_BAD_FIGURE,
            'The figure "x" is inf',
        ),
        (
            {"terminated": [False, True, False], "figures": [pb.Figure(name="", values=[0] * 3)]},
            pb.REASON_BAD_FIGURE,
            '"" cannot be',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_the_bad_entry_is_refused_and_its_game_can_try_again(
    server, table, change, reason, words
):
    server.open(table)
    with server.play(table, refuse_in_reply=True) as stream:
        stream.step(features=[0, 0, 0])
        reply = exchange(stream, **{"features": [1, 1, 1], "rewards": [1, 50, 1]} | change)
        [refused] = reply.refusals
        assert (refused.entry, refused.code, refused.reason) == (1, "INVALID_ARGUMENT", reason)
        assert refused.message.startswith(words)
        assert (server.summary(table).transitions, server.runs(table)) == (2, [])
        stream.step(features=[2, 2, 2], rewards=[10, 20, 30], terminated=[True] * 3)
    [run] = server.runs(table)
    assert (list(run.scores), list(run.steps)) == ([11, 20, 31], [2, 1, 2])


def test_a_bad_key_is_refused_and_starts_no_episode(server, table):
    server.open(table, {})
    with server.play(table, refuse_in_reply=True) as stream:
        reply = exchange(stream, keys=["", "fine", "k" * 1025])
        assert [(why.entry, why.code) for why in reply.refusals] == [
            (0, "INVALID_ARGUMENT"),
            (2, "RESOURCE_EXHAUSTED"),
        ]
    assert (server.summary(table).states, list(server.runs(table)[0].abandoned)) == (1, [1])


def test_columns_of_the_wrong_length_still_end_the_stream(server, table):
    server.open(table)
    with server.play(table, refuse_in_reply=True) as stream:
        assert refusal(stream.step, features=[0, 0], rewards=[1])[0] == "INVALID_ARGUMENT"


def test_a_refused_entry_is_as_though_it_had_not_been_sent(server, table):
    entry = st.tuples(st.sampled_from([0, 1, 2, 9]), st.sampled_from([0, 1, nan]), st.booleans())
    requests = st.lists(st.dictionaries(st.integers(0, 2), entry), max_size=8)
    settings_ = {"actions": ["go"], "algorithm": pb.ALGORITHM_EXPECTED_SARSA}
    lenient, strict = f"{table}-lenient", f"{table}-strict"
    for name in lenient, strict:
        server.open(name, **settings_)

    def columns(entries):
        cells, rewards, ends = zip(*entries.values(), strict=True) if entries else ([], [], [])
        return {"game_ids": list(entries), "features": cells, "rewards": rewards, "truncated": ends}

    @given(requests)
    @settings(max_examples=15)
    def play(requests):
        with server.play(lenient, refuse_in_reply=True) as first, server.play(strict) as second:
            for entries in requests:
                refused = {why.entry for why in exchange(first, **columns(entries)).refusals}
                good = [item for at, item in enumerate(entries.items()) if at not in refused]
                second.step(**columns(dict(good)))

    play()
    assert server.summary(strict).transitions > 0
    for cell in range(3):
        assert server.values(lenient, cell) == server.values(strict, cell)
    assert server.runs(lenient) == server.runs(strict)
