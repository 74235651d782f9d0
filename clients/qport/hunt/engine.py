"""One tick of a fight: the monster plays a frame of its move, and everything moves."""

import math

from qport.hunt.geometry import EYE_HEIGHT, clamp, heading, wrap, yaw_toward
from qport.hunt.monsters import Shape
from qport.hunt.physics import ROCK_BLAST, distance, fall_and_slide, fly, hurt_hunter
from qport.hunt.records import Record, Records
from qport.hunt.state import ROCKS, draw
from qport_api.jit import inlined

WEAK_TICKS = 80
NECK = 75.0
ROCK_START = 2.0
# Minecraft sends an angle as one byte.
ANGLE_STEP = 360 / 256


@inlined
def tick(fight: Record, moves: Records) -> None:
    if fight.monster.life > 0:
        if fight.move < 0 or _is_over(fight, moves[fight.move]):
            _choose(fight, moves)
        move = moves[fight.move]
        if fight.frame < move.ticks:
            _steer(fight, move)
            _push_off(fight, move)
            _strike(fight, move.hit)
            if fight.frame == move.hurl.frame:
                _hurl(fight, move.hurl)
        fight.frame += 1
    fall_and_slide(fight.monster)
    fall_and_slide(fight.hunter)
    for index in range(ROCKS):
        rock = fight.rocks[index]
        if rock.flying:
            fly(fight, rock)
    fight.tick += 1


@inlined
def show(fight: Record, moves: Records, facts: Record) -> None:
    """Write down what Minecraft would show. The move, its frame and the head stay hidden."""
    hunter, monster = fight.hunter, fight.monster
    facts.tick = fight.tick
    _show_body(hunter, facts.hunter)
    _show_body(monster, facts.monster)
    if fight.move >= 0 and moves[fight.move].look:
        drop = monster.y + 0.85 * monster.height - hunter.y - EYE_HEIGHT
        span = math.sqrt((hunter.x - monster.x) ** 2 + (hunter.z - monster.z) ** 2)
        facts.monster.pitch = _as_sent(math.degrees(math.atan2(drop, span)))
    facts.rocks = 0
    for index in range(ROCKS):
        facts.rocks += fight.rocks[index].flying


@inlined
def _show_body(body: Record, shown: Record) -> None:
    shown.x, shown.y, shown.z, shown.life = body.x, body.y, body.z, body.life
    shown.yaw, shown.pitch = _as_sent(body.yaw), 0.0


@inlined
def _as_sent(angle: float) -> float:
    return math.floor(angle / ANGLE_STEP) * ANGLE_STEP


@inlined
def _is_over(fight: Record, move: Record) -> bool:
    run = move.run
    slowing = run.stride > 0 and (fight.passed or fight.travelled > run.limit)
    stride_ends = slowing and fight.frame % run.stride < 1
    return bool(stride_ends or fight.frame >= move.ticks + move.idle_ticks)


@inlined
def _choose(fight: Record, moves: Records) -> None:
    hunter, monster = fight.hunter, fight.monster
    allowed = -1
    if fight.move >= 0:
        allowed = moves[fight.move].followers
        if moves[fight.move].run.dead_stop:
            monster.vx = monster.vz = 0.0
    gap = distance(hunter, monster)
    total = 0.0
    for index in range(len(moves)):
        move = moves[index]
        if allowed >> index & 1 and gap <= move.within:
            weight = move.weight * draw(fight) if move.fickle else move.weight
            total += weight
            # Replacing the pick with this chance is a weighted draw in a single pass.
            if total == 0 or draw(fight) * total < weight:
                fight.move = index
    fight.frame, fight.travelled, fight.passed = 0, 0.0, False
    if moves[fight.move].weight > 0:
        fight.mark_x, fight.mark_z = hunter.x, hunter.z


@inlined
def _turned(yaw: float, goal: float, rate: float) -> float:
    return wrap(yaw + clamp(wrap(goal - yaw), -rate, rate))


@inlined
def _steer(fight: Record, move: Record) -> None:
    hunter, monster = fight.hunter, fight.monster
    before = monster.yaw
    turn = move.turn if fight.frame <= move.turn.last else move.later_turn
    if turn.rate > 0 and turn.first <= fight.frame <= turn.last:
        x, z = (hunter.x, hunter.z) if turn.live else (fight.mark_x, fight.mark_z)
        monster.yaw = _turned(before, yaw_toward(x - monster.x, z - monster.z), turn.rate)
    if move.look:
        goal = yaw_toward(hunter.x - monster.x, hunter.z - monster.z)
        fight.head = _turned(fight.head, goal, 15.0)
        fight.passed = fight.passed or abs(wrap(goal - fight.head)) > 90
    else:
        fight.head = _turned(fight.head, monster.yaw, 10.0)
    if abs(monster.yaw - before) > 1e-6 or monster.vx != 0 or monster.vz != 0:
        fight.head = _turned(monster.yaw, fight.head, NECK)


@inlined
def _push_off(fight: Record, move: Record) -> None:
    monster, run, leap = fight.monster, move.run, move.leap
    if fight.frame == leap.frame:
        x, z = heading(fight.head)
        speed = leap.speed + leap.per_block * distance(fight.hunter, monster)
        monster.vx, monster.vy, monster.vz = speed * x, leap.up, speed * z
    elif run.thrust > 0 and run.first <= fight.frame <= run.last:
        x, z = heading(fight.head)
        monster.vx += run.thrust * x
        monster.vz += run.thrust * z
        fight.travelled += math.sqrt(monster.vx**2 + monster.vz**2)


@inlined
def _strike(fight: Record, hit: Record) -> None:
    if not hit.first <= fight.frame <= hit.last:
        return
    hunter, monster = fight.hunter, fight.monster
    dx, dy, dz = hunter.x - monster.x, hunter.y - monster.y, hunter.z - monster.z
    lands = False
    if hit.shape == Shape.CONTACT:
        touch = (hunter.width + monster.width) / 2
        lands = abs(dx) < touch and abs(dz) < touch and -hunter.height < dy < monster.height
    elif hit.shape == Shape.ARC:
        off_centre = abs(wrap(yaw_toward(dx, dz) - monster.yaw))
        lands = distance(hunter, monster) <= hit.reach and off_centre <= hit.angle
    elif hit.shape == Shape.ROAR and abs(dx) < hit.reach and abs(dz) < hit.reach:
        fight.weak_until = fight.tick + WEAK_TICKS
    if lands and hurt_hunter(fight, hit.damage):
        hunter.vx *= hit.throw
        hunter.vz *= hit.throw
        if fight.frame >= hit.shove_from:
            hunter.vx += hit.shove
            hunter.vy += hit.lift
            hunter.vz += hit.shove


@inlined
def _hurl(fight: Record, hurl: Record) -> None:
    monster = fight.monster
    ahead_x, ahead_z = heading(fight.head)
    level = hurl.speed * math.cos(math.radians(hurl.elevation))
    for index in range(ROCKS):
        rock = fight.rocks[index]
        rock.x, rock.z = monster.x + ROCK_START * ahead_x, monster.z + ROCK_START * ahead_z
        rock.y, rock.flying = monster.y, True
        x, z = heading(fight.head + (index - 1) * hurl.spread)
        rock.vx, rock.vz = level * x, level * z
        rock.vy = hurl.speed * math.sin(math.radians(hurl.elevation))
        rock.damage = hurl.least + draw(fight) * (hurl.most - hurl.least)
        # A rock starts in the floor, which counts as its first impact.
        if distance(rock, fight.hunter) <= ROCK_BLAST:
            hurt_hunter(fight, rock.damage)
