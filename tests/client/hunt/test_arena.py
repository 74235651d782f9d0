import pickle
from math import hypot

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from qport.hunt import raw
from qport.hunt.arena import Arena, Arenas, arena_game
from qport.hunt.facts import ACTIONS, BACK, FRONT, Body, Facts
from qport.hunt.fight import Fight
from qport.hunt.hunters import load_hunter
from qport.hunt.monsters import BARROTH, MONSTERS, TIGREX
from qport.hunt.tracker import Tracker
from qport.hunt.view import Tell


def facts(hunter, monster=(20, 20), tick=0, life=144, monster_life=3572, y=0, yaw=0, pitch=0):
    return Facts(
        tick,
        Body(hunter[0], 0, hunter[1], 0, 0, life),
        Body(monster[0], y, monster[1], yaw, pitch, monster_life),
    )


def tracking(name="six-state", monster=BARROTH, attack=None):
    return Tracker(load_hunter(name, monster.name, attack), monster.width)


@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
@pytest.mark.parametrize("monster", MONSTERS)
@pytest.mark.parametrize("hunter", ["six-state", "expert", "raw"])
def test_the_arena_passes_gymnasiums_checker_even_after_pickling(monster, hunter):
    game = pickle.loads(pickle.dumps(arena_game(MONSTERS[monster], load_hunter(hunter, monster))))
    check_env(game.make())


@pytest.mark.parametrize(
    ("hunter", "steps"),
    [
        ((20, 10), [(0, 1), (0, -1), (1, 0), (-1, 0)]),
        ((30, 24.9), [(-1, 0), (1, 0), (0, 1), (0, -1)]),
        ((30, 25.1), [(-1, -1), (1, 1), (-1, 1), (1, -1)]),
    ],
)
def test_moves_follow_the_nearest_of_eight_directions_to_the_monster(hunter, steps):
    tracker = tracking()
    tracker.start(facts(hunter))
    orders = [tracker.act(action) for action in range(len(ACTIONS))]
    assert [(order.x - hunter[0], order.z - hunter[1]) for order in orders] == steps


@given(st.floats(1.3, 39.7), st.floats(1.3, 39.7), st.floats(3.7, 37.3), st.floats(3.7, 37.3))
def test_some_move_is_always_offered_and_none_leaves_the_ground(x, z, monster_x, monster_z):
    tracker = tracking()
    legal = tracker.start(facts((x, z), (monster_x, monster_z))).legal
    assert legal.any()
    for action, offered in enumerate(legal):
        order = tracker.act(action)
        assert 1 < order.x < 40 and 1 < order.z < 40
        assert (hypot(order.x - x, order.z - z) > 0.9) == offered


@pytest.mark.parametrize(
    ("attack", "distance", "swings"),
    [
        ("close", 4.9, [True] * 4),
        ("close", 5.5, [False] * 4),
        ("always", 5.5, [True] * 4),
        ("always", 5.7, [False] * 4),
        ("charged", 5.5, [True, False, True, False]),
    ],
)
def test_the_attack_rule_goes_by_where_the_move_ends(attack, distance, swings):
    tracker, seen = tracking(attack=attack), []
    for tick in (0, 5, 10, 15):
        (tracker.see if tick else tracker.start)(facts((21 + distance, 20), tick=tick))
        order = tracker.act(FRONT)
        seen.append(order.swing)
    assert (seen, order.yaw) == (swings, approx(90))


@pytest.mark.parametrize(
    ("life", "monster_life", "reward", "over"),
    [
        (144, 3572, -1, False),
        (144, 3000, 149, False),
        (100, 3000, 49, False),
        (144, 0, 1649, True),
        (0, 3572, -1101, True),
    ],
)
def test_the_six_state_hunter_is_paid_for_hits_wounds_and_the_ending(
    life, monster_life, reward, over
):
    tracker = tracking()
    tracker.start(facts((24, 20)))
    seen = tracker.see(facts((24, 20), tick=5, life=life, monster_life=monster_life))
    assert (seen.reward, seen.terminated) == (reward, over)
    assert seen.figures["flawless"] == (reward == 1649)


@pytest.mark.parametrize(("yaw", "facing"), [(-90, 1), (270, 1), (-50, 1), (-40, 0), (90, 0)])
def test_facing_goes_by_the_bearing_whatever_the_range_of_the_yaw(yaw, facing):
    assert tracking().start(facts((24, 20), yaw=yaw)).observation.tolist() == [4, facing]


def test_a_wound_before_the_first_decision_spoils_a_flawless_kill():
    tracker = tracking()
    tracker.start(facts((24, 20), life=133))
    figures = tracker.see(facts((24, 20), tick=5, life=133, monster_life=0)).figures
    assert figures == {"damage": 3572, "life_lost": 11, "kill": 1, "flawless": 0}


@pytest.mark.parametrize(
    ("change", "tell"),
    [
        ({"yaw": 40}, Tell.TURN),
        ({"yaw": 40, "pitch": 10}, Tell.STARE),
        ({"monster": (22, 20)}, Tell.RUN),
        ({"monster": (22, 20), "y": 1}, Tell.JUMP),
        ({"monster": (15, 20), "y": 3}, Tell.RETREAT),
    ],
)
def test_the_expert_remembers_the_last_tell_until_the_next_fight(change, tell):
    hunter = load_hunter("expert", "tigrex")
    tracker = Tracker(hunter, TIGREX.width)

    def memory(seen):
        named = dict(zip(hunter.features, seen.observation, strict=True))
        return named["tell"], named["since_tell"]

    tracker.start(facts((28, 20)))
    assert memory(tracker.see(facts((28, 20), tick=4, **change))) == (tell, 0)
    assert memory(tracker.see(facts((28, 20), tick=10, **change))) == (tell, 6)
    assert memory(tracker.start(facts((28, 20)))) == (Tell.NONE, 0)


@pytest.mark.parametrize(
    ("hunter", "yaw", "lane"),
    [((20, 30), 0, -2.95), ((24, 30), 0, 1.05), ((20, 15), 0, 2.05), ((15, 25), 45, -4.172)],
)
def test_the_lane_is_what_the_square_hitbox_would_sweep(hunter, yaw, lane):
    observation = tracking("raw").start(facts(hunter, yaw=yaw)).observation
    assert dict(zip(raw.FEATURES, observation, strict=True))["lane"] == approx(lane, abs=0.001)


def test_the_raw_hunter_has_no_bins_and_the_same_features_for_every_monster():
    barroth, tigrex = (load_hunter("raw", monster).features for monster in MONSTERS)
    assert barroth == tigrex
    assert all(kind is float or isinstance(kind, int) for kind in barroth.values())


@settings(max_examples=20)
@given(
    st.integers(0, 2**32), st.sampled_from([BARROTH, TIGREX]), st.sampled_from(["expert", "raw"])
)
def test_a_fight_driven_from_outside_shows_the_hunter_what_the_arena_does(seed, monster, name):
    """The tracker is given only the facts, so no feature can hold the monster's hidden move."""
    hunter = load_hunter(name, monster.name)
    arenas, tracker = Arenas(1, monster=monster, hunter=hunter), Tracker(hunter, monster.width)
    observations, _ = arenas.reset(seed=seed)
    fight = Fight(monster)
    for name in fight.state.dtype.names:
        fight.state[name] = arenas.fights[0][name]
    seen = tracker.start(fight.facts())
    for action in np.random.default_rng(seed).integers(4, size=40):
        assert seen.observation.tolist() == observations[0].tolist()
        observations, rewards, terminated, *_ = arenas.step([action])
        order = tracker.act(action)
        fight.teleport(order.x, order.z)
        fight.face(order.yaw)
        if order.swing:
            fight.swing()
        fight.tick(int(arenas.fights["tick"][0] - fight.state["tick"]))
        seen = tracker.see(fight.facts())
        assert (seen.reward, seen.terminated) == (rewards[0], terminated[0])
        if seen.terminated:
            break


@pytest.mark.parametrize("monster", [BARROTH, TIGREX])
def test_under_random_play_all_stay_inside_the_walls_and_every_ending_restarts(monster):
    arenas, random = Arenas(200, 150, monster=monster), np.random.default_rng(0)
    arenas.reset(seed=0)
    ended, endings = np.zeros(200, bool), np.zeros(2)
    for _ in range(400):
        _, rewards, terminated, truncated, info = arenas.step(random.integers(4, size=200))
        assert not (rewards[ended].any() or info["damage"][ended].any())
        for body in arenas.fights["hunter"], arenas.fights["monster"]:
            assert (
                np.abs([body["x"] - 20.5, body["z"] - 20.5]) <= 19.501 - body["width"] / 2
            ).all()
        assert info["damage"] == approx(monster.life - arenas.fights["monster"]["life"])
        assert info["life_lost"] == approx(144 - arenas.fights["hunter"]["life"])
        ended = terminated | truncated
        endings += terminated.sum(), truncated.sum()
    assert endings.all()


@pytest.mark.parametrize(("delay", "period"), [(0, 5), (3, 5), (7, 8)])
def test_a_late_observation_is_that_many_ticks_old(delay, period):
    arenas = Arenas(1, delay=delay)
    arenas.reset(seed=0)
    before = arenas.fights["tick"].item()
    arenas.step([BACK])
    now = arenas.fights["tick"].item()
    assert (now - before, now - arenas.trackers.views["tick"].item()) == (period, delay)


def test_an_action_that_does_not_exist_is_refused():
    arena = Arena()
    arena.reset()
    with pytest.raises(ValueError, match="from 0 to 3"):
        arena.step(4)
