"""Plays any Gymnasium environment on a table, until the budget is spent.

Two things are read from `info` besides a mask of the legal actions: "abandoned" (the game broke),
and on an episode's last step, the figures asked for.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from qport.errors import QportError
from qport.players.open import open_player, open_vector_player
from qport.players.single import Player
from qport.players.vector import VectorPlayer
from qport.rpc.session import Session
from qport.training.adapter import Adapter, as_number
from qport.training.env_faults import explaining_faults
from qport.training.spaces import AnyEnv, AnyVectorEnv
from qport.training.tally import Tally
from qport_api.columns import Bools, Ints
from qport_api.endings import ABANDONED, RUNNING, TERMINATED, TRUNCATED


def play(
    envs: Sequence[AnyEnv] | Sequence[AnyVectorEnv],
    session: Session,
    tally: Tally,
    figures: Collection[str] = (),
    max_steps: int | None = None,
) -> None:
    """Play the environments in turn. Vector ones must apply `max_steps` themselves."""
    player: VectorPlayer | Player
    turn: Callable[[int, Any], Iterator[bool]]
    if vectors := [env for env in envs if isinstance(env, VectorEnv)]:
        player = open_vector_player(session, [env.num_envs for env in vectors])
        turn = partial(_play_vector, player, session, tally, figures)
    else:
        player = open_player(session)
        turn = partial(_play_single, player, session, tally, figures, max_steps)
    with explaining_faults(envs[0]), closing(player):
        try:
            _in_turn([turn(place, env) for place, env in enumerate(envs)])
        finally:
            tally.unseen += player.unseen


def _in_turn(games: list[Iterator[bool]]) -> None:
    while len(games) > 1:
        games = [game for game in games if next(game, False)]
    for game in games:
        deque(game, maxlen=0)


def _seed(session: Session, place: int) -> int | None:
    """Give each environment a seed that runs with nearby seeds do not share."""
    if session.seed is None:
        return None
    purpose = [session.seed, place, session.config.evaluate]
    return int(np.random.SeedSequence(purpose).generate_state(1)[0])


def _play_single(
    player: Player,
    session: Session,
    tally: Tally,
    figures: Collection[str],
    max_steps: int | None,
    place: int,
    env: AnyEnv,
) -> Iterator[bool]:
    adapter, seed = Adapter(env, session.config), _seed(session, place)
    read, step, for_env = session.reader.observation, player.step, adapter.actions.for_env
    flatten = adapter.flatten if adapter.nested else None
    # This loop sets the pace of a local game, so it makes no call that it can do without.
    plain_actions, always_masked = adapter.actions.first == 0, adapter.masks_outside_info
    while tally.start():
        observation, info = env.reset(seed=seed)
        seed, score, steps, ending = None, 0.0, 0, RUNNING
        first = read(flatten(observation) if flatten else observation)
        action = step((place, first, 0.0, RUNNING, adapter.legal(observation, info), None))
        while ending == RUNNING:
            yield True
            if not tally.take_step():
                return
            chosen = action if plain_actions else for_env(action)
            observation, earned, terminated, truncated, info = env.step(chosen)
            if info and info.get("abandoned"):
                step((place, None, 0.0, ABANDONED, None, None))
                tally.abandon(episodes=1, steps=1)
                break
            reward = earned if type(earned) is float else as_number("The reward", earned)
            score += reward
            steps += 1
            seen = legal = None
            if not terminated:
                seen = read(flatten(observation) if flatten else observation)
                if info or always_masked:
                    legal = adapter.legal(observation, info)
            if terminated or truncated or steps == max_steps:
                ending = TERMINATED if terminated else TRUNCATED
                named = {name: as_number(name, info[name]) for name in figures if name in info}
                step((place, seen, reward, ending, legal, named))
                tally.finish(score, steps, named)
            else:
                action = step((place, seen, reward, RUNNING, legal, None))


def _play_vector(
    player: VectorPlayer,
    session: Session,
    tally: Tally,
    figures: Collection[str],
    place: int,
    env: AnyVectorEnv,
) -> Iterator[bool]:
    if env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP) != AutoresetMode.NEXT_STEP:
        raise QportError(
            f"The environment's autoreset mode is {env.metadata['autoreset_mode']}, but qport "
            "needs each episode's true last observation. Use AutoresetMode.NEXT_STEP, the default."
        )
    group, size = player.groups[place], env.num_envs
    adapter = Adapter(env, session.config)
    observations, info = env.reset(seed=_seed(session, place))
    step = observations, np.zeros(size), np.zeros(size, bool), np.zeros(size, bool), info
    # The environment's games that are still being played. The others idle, unreported.
    playing = np.arange(size)
    while True:
        entries = adapter.entries(step, figures)
        if (kept := _within_budget(group.running, tally)) is not None:
            group.keep(kept)
            playing = playing[kept]
        if not len(playing):
            return
        player.send(group, entries if len(playing) == size else entries.only(playing))
        yield True
        was_running = group.running
        sent, finished = player.receive()
        if sent.abandoned is not None:
            tally.abandon(int(sent.abandoned.sum()), int((sent.abandoned & was_running).sum()))
        if len(finished):
            named = {name: values[finished] for name, values in sent.figures.items()}
            tally.finish_many(group.scores[finished], group.steps[finished], named)
        actions = group.actions.copy()  # The environment may write into it.
        if len(playing) < size:
            idle = np.zeros(size, np.int64)
            actions = idle if entries.legal is None else entries.legal.argmax(axis=1)
            actions[playing] = group.actions
        step = env.step(adapter.actions.for_env(actions))


def _within_budget(running: Bools, tally: Tally) -> Ints | None:
    """Count the next step in. Return which games may take it, or None if all may."""
    stepping = int(np.count_nonzero(running))
    steps = tally.take_steps(stepping)
    starts = tally.start(len(running) - stepping)
    if steps + starts == len(running):
        return None
    return np.sort(np.append(np.flatnonzero(running)[:steps], np.flatnonzero(~running)[:starts]))
