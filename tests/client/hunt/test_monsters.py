"""Pins the arena to the figures of the mod and of Minecraft, most of which it has to derive."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from math import hypot

import pytest
from pytest import approx

from qport.hunt.fight import Fight
from qport.hunt.monsters import BARROTH, TIGREX, Hit, Monster, Move, Shape

MIDDLE = 20.5


def staged(monster, *names, at=(MIDDLE, MIDDLE), hunter=(0, 0)):
    """A fight in which the monster has only these moves, and the hunter stands at this offset."""
    moves = tuple(move._replace(within=99) for move in monster.moves if move.name in names)
    if len(moves) == 1:
        moves = (moves[0]._replace(followers=()),)
    fight = Fight(replace(monster, moves=moves))
    fight.state["monster"]["x"], fight.state["monster"]["z"] = at
    fight.teleport(at[0] + hunter[0], at[1] + hunter[1])
    return fight


def watch(fight, ticks):
    """The facts after each frame."""
    return [fight.tick() or fight.facts() for _ in range(ticks)]


def blows(fight, ticks, pinned=False):
    """The life that the hunter loses, by frame."""
    start, found = fight.facts().hunter, {}
    for frame in range(ticks):
        if pinned:
            fight.teleport(start.x, start.z)
        before = fight.facts().hunter.life
        fight.tick()
        if lost := before - fight.facts().hunter.life:
            found[frame] = round(lost, 1)
    return found


def moves_played(monster, distance, count):
    """The moves chosen, each cut short, with the hunter held at this distance."""
    fight, played = Fight(monster, seed=1), []
    body, hunter = fight.state["monster"], fight.state["hunter"]
    while len(played) <= count:
        body["x"], body["y"], body["z"], hunter["life"] = 5, 0, MIDDLE, 144
        fight.teleport(5 + distance, MIDDLE)
        fight.tick()
        move = monster.moves[fight.state["move"]]
        played.append(move.name)
        fight.state["frame"] = move.ticks + move.idle_ticks
    return played


@pytest.mark.parametrize(
    ("monster", "name", "ticks"),
    [
        (BARROTH, "ram run", 131),
        (BARROTH, "stomp", 87),
        (BARROTH, "head slam", 62),
        (BARROTH, "ram", 76),
        (BARROTH, "roar", 106),
        (BARROTH, "breathe", 62),
        (TIGREX, "back off", 26),
        (TIGREX, "bite", 86),
        (TIGREX, "claw swipe", 42),
        (TIGREX, "tail swipe", 61),
        (TIGREX, "ground hurl", 61),
        (TIGREX, "jump", 51),
        (TIGREX, "roar", 71),
        (TIGREX, "breathe", 61),
    ],
)
def test_a_move_lasts_its_length_and_any_idle_tick(monster, name, ticks):
    fight = staged(monster, name, hunter=(12, 0))
    fight.tick(ticks)
    assert fight.state["frame"] == ticks
    fight.tick()
    assert fight.state["frame"] == 1


@pytest.mark.parametrize(
    ("distance", "weights"),
    [
        (4, {"back off": 12, "bite": 10, "claw swipe": 10, "tail swipe": 10}),
        (10.5, {"back off": 12}),
        (12, {}),
    ],
)
def test_tigrex_draws_the_moves_in_range_by_weight(distance, weights):
    weights |= {"ground hurl": 7, "jump": 5, "charge": 4, "roar": 2.5, "breathe": 2}
    counts = Counter(moves_played(TIGREX, distance, 6000))
    assert counts.pop("charge run") == approx(counts.pop("charge brake"), abs=1)
    shares = {name: count / counts.total() for name, count in counts.items()}
    total = sum(weights.values())
    assert shares == approx({name: weight / total for name, weight in weights.items()}, abs=0.02)


def test_barroth_follows_each_move_only_with_its_successors():
    everything = {move.name for move in BARROTH.moves}
    followers = {name: set() for name in everything}
    for move, following in pairwise(moves_played(BARROTH, 4, 4000)):
        followers[move].add(following)
    assert followers == dict.fromkeys(["stomp", "head slam", "breathe"], everything) | {
        "ram run": {"ram", "stomp", "roar"},
        "ram": {"ram run", "stomp", "roar"},
        "roar": {"ram run", "ram"},
    }


def test_far_from_the_hunter_barroth_alternates_running_and_roaring():
    assert set(pairwise(moves_played(BARROTH, 16, 40)[10:])) == {
        ("ram run", "roar"),
        ("roar", "ram run"),
    }


def test_ram_run_winds_up_then_runs_straight_to_the_wall_without_aiming():
    seen = [facts.monster for facts in watch(staged(BARROTH, "ram run", hunter=(9, 0)), 131)]
    assert seen[20].z == MIDDLE < seen[21].z
    assert seen[35].z - seen[34].z == approx(0.77, abs=0.01)
    assert seen[-1].z == approx(40 - 5.3 / 2)
    assert seen[-1].yaw == approx(-13.1, abs=1.5)


@pytest.mark.parametrize(
    ("monster", "name", "hunter", "expected"),
    [
        (BARROTH, "stomp", (2.9, 2.9), dict.fromkeys(range(10), 8.8)),
        (BARROTH, "stomp", (3.0, 0), {}),
        (BARROTH, "ram", (2.9, 0), dict.fromkeys(range(10), 9.0)),
        (BARROTH, "ram run", (0, -2.9), dict.fromkeys(range(10), 8.2)),
        (BARROTH, "head slam", (1, 1), {}),
        (BARROTH, "roar", (1, 1), {}),
        (TIGREX, "bite", (0, -5.9), {12: 9.5}),
        (TIGREX, "bite", (0, 6.1), {}),
        (TIGREX, "claw swipe", (0, -6.9), {5: 10.9}),
        (TIGREX, "claw swipe", (0, 7.1), {}),
        (TIGREX, "tail swipe", (8.9, 0), {12: 11.2}),
        (TIGREX, "tail swipe", (9.1, 0), {}),
        (TIGREX, "jump", (0, 2.5), dict.fromkeys(range(10), 12.2)),
        (TIGREX, "back off", (0, 2), {}),
    ],
)
def test_a_hit_lands_on_its_frames_within_its_shape(monster, name, hunter, expected):
    """Malmo leaves the hunter one tick of invulnerability, so contact hurts on every frame."""
    frames = 10 if len(expected) == 10 else 25  # Any more contact would kill it.
    assert blows(staged(monster, name, hunter=hunter), frames, pinned=True) == expected


@pytest.mark.parametrize(
    ("name", "sidestep", "hurt"),
    [
        ("claw swipe", (3, 2), True),
        ("claw swipe", (3, 1.5), False),
        ("tail swipe", (3, 0.1), True),
        ("tail swipe", (3, -0.1), False),
        ("bite", (0, -3), True),
    ],
)
def test_swipes_aim_at_where_the_hunter_first_stood(name, sidestep, hurt):
    fight = staged(TIGREX, name, hunter=(0, 4))
    fight.tick()
    fight.teleport(MIDDLE + sidestep[0], MIDDLE + sidestep[1])
    assert bool(blows(fight, 20)) == hurt


def test_stomp_turns_after_the_hunter_and_only_a_stare_shows_as_pitch():
    stomp = watch(staged(BARROTH, "stomp", hunter=(-5, 0)), 4)
    assert [facts.monster.yaw for facts in stomp] == approx([30, 60, 90, 90], abs=1.5)
    assert stomp[-1].monster.pitch == 0
    assert watch(staged(BARROTH, "ram", hunter=(-5, 0)), 1)[0].monster.pitch > 0


@pytest.mark.parametrize(("name", "blocks"), [("bite", 2), ("claw swipe", 4)])
def test_a_hit_throws_the_hunter_away(name, blocks):
    seen = [facts.hunter for facts in watch(staged(TIGREX, name, hunter=(0, 4)), 40)]
    assert seen[-1].z - MIDDLE - 4 == approx(blocks, abs=0.2)
    assert sum(body.y > 0 for body in seen) + 1 == 11


def test_back_off_flies_far_and_high():
    fight = staged(TIGREX, "back off", at=(MIDDLE, 30), hunter=(0, 5))
    seen = [facts.monster for facts in watch(fight, 26)]
    fight.state["frame"] = -99  # Holds off the next leap.
    seen += [facts.monster for facts in watch(fight, 20)]
    assert 30 - seen[-1].z == approx(23.5, abs=0.3)
    assert max(body.y for body in seen) == approx(8.2, abs=0.05)
    assert sum(body.y > 0 for body in seen) + 1 == 29


@pytest.mark.parametrize("distance", [5, 15])
def test_jump_lands_just_past_the_hunter(distance):
    fight = staged(TIGREX, "jump", hunter=(0, distance))
    seen = [facts.monster for facts in watch(fight, 51)]
    assert (seen[-1].z - MIDDLE) / distance == approx(1.11, abs=0.01)
    assert max(body.y for body in seen) == approx(1.6, abs=0.05)
    assert seen[19].y == 0 < seen[20].y


def test_charge_winds_up_runs_past_the_hunter_and_brakes():
    fight = staged(TIGREX, "charge", "charge run", "charge brake", at=(MIDDLE, 4), hunter=(0, 14))
    seen = watch(fight, 58)
    speeds = [0] + [
        hypot(after.monster.x - before.monster.x, after.monster.z - before.monster.z)
        for before, after in pairwise(seen)
    ]
    assert speeds[10] == 0 < speeds[11]
    assert (speeds[19], speeds[57]) == approx((1.23, 0.62), abs=0.03)
    assert 144 - next(f.hunter.life for f in seen if f.hunter.life < 144) == approx(11.56)
    assert watch(fight, 1)[0].monster[:3] == seen[-1].monster[:3]


@pytest.mark.parametrize(
    ("distance", "frames"),
    [(4, [21, 22]), (6, [22, 23]), (9, []), (20, []), (29, [34, 35]), (33, [])],
)
def test_rocks_hurt_near_the_throw_and_where_they_land(distance, frames):
    lost = blows(staged(TIGREX, "ground hurl", at=(MIDDLE, 4), hunter=(0, distance)), 60)
    assert list(lost) == frames
    # Rocks that strike on the same tick count as the hardest of them.
    assert all(10.8 <= life <= 13.2 for life in lost.values())


def test_three_rocks_are_listed_while_they_fly():
    fight = staged(TIGREX, "ground hurl", at=(MIDDLE, 4), hunter=(0, 15))
    heights = [fight.tick() or [rock.y for rock in fight.rocks()] for _ in range(60)]
    assert [frame for frame, rocks in enumerate(heights) if len(rocks) == 3] == list(range(21, 35))
    assert max(map(max, filter(None, heights))) == approx(3.8, abs=0.2)


def damage_of_swing(fight):
    before = fight.facts().monster.life
    fight.swing()
    return before - fight.facts().monster.life


@pytest.mark.parametrize(("wait", "damage"), [(3, 87), (4, 139), (5, 169), (10, 324), (12, 386)])
def test_the_sword_charges_from_its_last_swing_even_a_miss(wait, damage):
    fight = staged(BARROTH, "breathe", hunter=(4, 0))
    fight.face(-90)
    assert damage_of_swing(fight) == 0
    fight.tick(wait)
    fight.face(90)
    assert damage_of_swing(fight) == approx(damage, abs=0.6)


def test_swinging_at_every_decision_lands_every_second_swing():
    fight = staged(BARROTH, "breathe", hunter=(4, 0))
    dealt = [(damage_of_swing(fight), fight.tick(5))[0] for _ in range(5)]
    assert dealt == approx([386, 0, 169, 0, 169], abs=0.6)


@pytest.mark.parametrize(
    ("hunter", "yaw", "lands"),
    [
        ((5.6, 0), 90, True),
        ((5.7, 0), 90, False),
        ((4.2, 4.2), 135, True),
        ((4.3, 4.3), 135, False),
    ],
)
def test_the_sword_reaches_three_blocks_to_the_hitbox_and_under_six_in_all(hunter, yaw, lands):
    fight = staged(BARROTH, "breathe", hunter=hunter)
    fight.face(yaw)
    assert (damage_of_swing(fight) > 0) == lands


@pytest.mark.parametrize(
    ("away", "ticks", "damage"), [(10.5, 89, 0.28), (10.5, 90, 386), (10.7, 20, 386)]
)
def test_a_roar_blunts_the_sword_for_eighty_ticks(away, ticks, damage):
    fight = staged(TIGREX, "roar", hunter=(away, away))
    fight.tick(11)
    fight.teleport(MIDDLE + 12, MIDDLE)
    fight.tick(ticks - 11)
    fight.teleport(MIDDLE + 4, MIDDLE)
    assert damage_of_swing(fight) == approx(damage, rel=0.01)


def test_a_new_monster_is_only_data():
    spin = Move("spin", ticks=30, weight=1, hit=Hit(Shape.ARC, 100, first=7, last=7, reach=4))
    fight = Fight(Monster("top", life=500, width=2, height=2, moves=(spin,)))
    assert blows(fight, 60, pinned=True) == {7: 13.6, 37: 13.6}
