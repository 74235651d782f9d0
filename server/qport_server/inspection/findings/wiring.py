"""Mistakes in connecting a game: its reward, its features or its endings never really arrive."""

import asyncio
from collections.abc import Iterator

import numpy as np

from qport_api.columns import Floats, Ints
from qport_api.display import is_ignored, show_bins
from qport_api.features import show_number
from qport_api.refusals import quoted
from qport_api.snapshots import VALUES
from qport_api.v1.tables_pb2 import Finding
from qport_server.hosting.writer import Host
from qport_server.inspection.sample import Sample
from qport_server.inspection.scan import Slice, scan
from qport_server.learners import counters
from qport_server.learners.keys import decode_keys
from qport_server.table import history
from qport_server.table.progress import ended_episodes, training_runs
from qport_server.table.table import Table

FEW_STEPS, _MANY_STEPS = 1_000, 5_000
# A feature may change only between episodes, as a randomly placed goal does.
_SOME_EPISODES = 20
# A step cost makes the learner try each action in turn, and that can find a distant goal.
_THOROUGH_TRIES = 200
# A network is given as long as a table of this size.
_STATES_OF_A_NETWORK = 100
_HIGHEST_SAFE_DISCOUNT = 0.999
# So many episodes in a row do not each beat the last by chance.
_SURE_RISE = 30


async def faults(host: Host) -> list[Finding]:
    survey = _Survey(len(host.table.spec.features))
    if sample := await Sample.of(host):
        await asyncio.to_thread(survey.look_at_sample, sample)
    else:
        await scan(host, survey.look)

    playing = any(not stream.evaluation for stream in host.streams)

    def judge(table: Table) -> list[Finding]:
        return [
            *_constant_reward(table, survey, playing),
            *_states_seen_once(table, survey),
            *_constant_features(table, survey),
            *_endless_episodes(table, playing),
            *_unbounded_values(table, survey),
        ]

    return await host.run(judge)


class _Survey:
    """What the checks need to know of the states, gathered in one scan."""

    def __init__(self, features: int) -> None:
        self.states = self.seen_once = 0
        self.largest_value = 0.0
        self.first_bins: Ints = np.zeros(features, np.int64)
        self.varies = np.zeros(features, bool)

    def look(self, states: Slice) -> None:
        if not self.varies.all():
            bins = states.bins()
            if not self.states and len(bins):
                self.first_bins = bins[0]
            self.varies |= (bins != self.first_bins).any(axis=0)
        self.states += len(states.numbers)
        self.seen_once += int((states.visits() <= 1).sum())
        self.largest_value = np.abs(states.layer(VALUES)).max(initial=self.largest_value)

    def look_at_sample(self, sample: Sample) -> None:
        """A network makes do with a feature that never changes, so only its values count."""
        self.largest_value = np.abs(sample.network.values(sample.numbers)).max(initial=0)


def _constant_reward(table: Table, survey: _Survey, playing: bool) -> Iterator[Finding]:
    reward = table.counters[counters.LOWEST_REWARD]
    # A game that planned a long search for a rare reward gets that long to find it.
    planned = table.spec.settings.epsilon_schedule.steps if playing else 0
    searching = table.counters[counters.SCHEDULED] < planned
    if searching or reward != table.counters[counters.HIGHEST_REWARD]:
        return
    evidence = (
        f"The reward never varies: all {table.transitions:,} steps earned {show_number(reward)}"
    )
    fix = (
        "Check that the game sends its reward, the last step's above all. If the goal has never "
        "been reached, also reward getting closer to it, or start some episodes near it."
    )
    states = survey.states or _STATES_OF_A_NETWORK
    thorough = table.transitions >= _THOROUGH_TRIES * states * len(table.spec.actions)
    if reward == 0:
        yield Finding(kind="constant-reward", evidence=f"{evidence}.", fix=fix)
    elif thorough and ended_episodes(table) and _episodes_look_alike(table):
        evidence += ", and nothing the player does ends an episode sooner."
        yield Finding(kind="constant-reward", evidence=evidence, fix=fix)


def _episodes_look_alike(table: Table) -> bool:
    """A steady reward still teaches, as in CartPole, if actions decide when the game ends."""
    if not table.counters[counters.TERMINATED_EPISODES]:
        return True
    # A table that has learned may play alike every time, so look at its first episodes too.
    lengths = _finished_episodes(table)[:, history.STEPS]
    return len(lengths) >= _SOME_EPISODES and not lengths.std()


def _finished_episodes(table: Table) -> Floats:
    """Return the whole episodes of the first few training runs, and of the last few."""
    runs = training_runs(table)[::-1]
    kept = [run.rows()[:, : history.COLUMNS] for run in [*runs[:5], *runs[5:][-5:]]]
    rows = np.concatenate([np.zeros((0, history.COLUMNS)), *kept])
    finished: Floats = rows[(rows[:, history.EPISODES] == 1) & (rows[:, history.ABANDONED] == 0)]
    return finished


def _states_seen_once(table: Table, survey: _Survey) -> Iterator[Finding]:
    if survey.seen_once < max(0.9 * survey.states, 0.5 * table.transitions):
        return
    fix = "Leave out of the key whatever does not repeat, such as a time, a score or an id."
    if (space := table.space).names:
        size, name = max(zip(space.sizes, space.names, strict=True))
        fix = (
            "Use fewer features or coarser bins, and leave out clocks, scores and ids. "
            f"The finest feature is {quoted(name)}, with {size:,} values."
        )
    yield Finding(
        kind="states-seen-once",
        evidence=f"Almost every state was seen only once: {survey.seen_once:,} of "
        f"{survey.states:,}, in {table.transitions:,} steps. What is learned is never used again.",
        fix=fix,
    )


def _constant_features(table: Table, survey: _Survey) -> Iterator[Finding]:
    if table.transitions < _MANY_STEPS and ended_episodes(table) < _SOME_EPISODES:
        return
    space = table.space
    if not space.names and survey.states == 1:
        (key,) = decode_keys(table.tabular.states.names(np.array([1])))
        yield Finding(
            kind="constant-feature",
            evidence=f"The key never changes: it was {quoted(key)} at every step.",
            fix="Build the key afresh at each step, from what the player needs to know.",
        )
    for position in np.flatnonzero(~survey.varies).tolist() if survey.states else ():
        feature, only = space.features[position], int(survey.first_bins[position])
        if is_ignored(feature):
            continue
        name, span = quoted(feature.name), show_bins(feature, only, only + 1)
        if feature.count:
            evidence = f"Feature {name} never changes: it was {span} at every step."
            fix = "Check that the game updates it, or leave it out."
        else:
            evidence = f"Feature {name} always falls in one bin: {span}."
            fix = "Move its edges to where its values lie, and check its units. Or leave it out."
        yield Finding(kind="constant-feature", evidence=evidence, fix=fix)


def _endless_episodes(table: Table, playing: bool) -> Iterator[Finding]:
    # Transitions without a game id belong to no episode, and may well include endings.
    has_games = playing or training_runs(table) or len(table.running.array.rows) > 1
    if table.transitions >= _MANY_STEPS and has_games and not ended_episodes(table):
        yield Finding(
            kind="endless-episodes",
            evidence=f"Episodes never end: none was terminated or truncated in "
            f"{table.transitions:,} steps.",
            fix="Send `terminated` at a win or a loss (in Python, agent.end), and `truncated` at "
            "a time limit (agent.truncate, or --max-steps).",
        )


def _unbounded_values(table: Table, survey: _Survey) -> Iterator[Finding]:
    discount, largest = table.spec.settings.discount, survey.largest_value
    reward = np.abs(table.counters[[counters.LOWEST_REWARD, counters.HIGHEST_REWARD]]).max()
    if _rewards_only_grow(table):
        evidence = (
            f"in each of the last {_SURE_RISE} episodes the rewards were larger than in the one "
            f"before, and they have reached {reward:,.6g}."
        )
        fix = "Send what each step earned, and not a running total such as the game's score."
    elif table.learner.softmax or not reward:
        return
    elif discount > _HIGHEST_SAFE_DISCOUNT:
        earned = np.abs(_finished_episodes(table)[:, history.SCORE]).max(initial=reward)
        if largest <= 10 * earned:
            return
        evidence = (
            f"one has reached {largest:,.6g} in size, yet no step or finished episode was worth "
            f"more than {earned:,.6g}. With a discount of {show_number(discount)}, a reward that "
            "can be repeated adds up for ever."
        )
        fix = "Use a discount such as 0.99, or make sure that every episode terminates."
    # Measured by the highest discount, because a copy may hold values that were learned with it.
    elif largest > 10 * reward / (1 - _HIGHEST_SAFE_DISCOUNT):
        evidence = (
            f"one has reached {largest:,.6g} in size, which rewards of at most {reward:,.6g} "
            "cannot add up to."
        )
        fix = "Start a new table, with a lower learning rate or trace decay."
    else:
        return
    evidence = f"Values are growing without bound: {evidence}"
    yield Finding(kind="unbounded-values", evidence=evidence, fix=fix)


def _rewards_only_grow(table: Table) -> bool:
    """Learning raises the rewards too, but with ups and downs."""
    episodes = _finished_episodes(table)[-_SURE_RISE - 1 :]
    sizes = np.abs(episodes[:, history.SCORE]) / np.maximum(episodes[:, history.STEPS], 1)
    return len(sizes) > _SURE_RISE and bool((np.diff(sizes) > 0).all())
