"""Each finding, on a game that is broken in that way."""

import numpy as np
import pytest

from qport_api.v1 import learner_pb2 as pb
from support.harness import eventually


class Walk:
    """Many healthy corridors with a goal in cell 5. Each test breaks one thing."""

    games, ticks, limit = 100, 100, 30

    def __init__(self):
        self.features, self.settings = {"cell": 6}, {}

    def observe(self, cells, tick):
        return {"features": cells}

    def reward(self, cells, tick):
        return np.where(cells == 5, 1.0, -0.01)

    def is_over(self, cells, steps):
        return cells == 5

    def train(self, server, table):
        server.open(table, self.features, seed=1, **self.settings)
        cells, steps = np.zeros(self.games, int), np.zeros(self.games, int)
        with server.play(table, seed=1) as stream:
            for tick in range(self.ticks):
                over, late = self.is_over(cells, steps), steps >= self.limit
                actions = stream.step(
                    **self.observe(cells, tick),
                    rewards=self.reward(cells, tick),
                    terminated=over.tolist(),
                    truncated=late.tolist(),
                )
                moved = np.clip(cells + 2 * np.array(actions) - 1, 0, 5)
                cells, steps = np.where(over | late, 0, [moved, steps + 1])


@pytest.fixture
def findings(server, table, cli):
    def train_and_ask(**changes):
        game = Walk()
        vars(game).update(changes)
        game.train(server, table)
        found = cli("show", table, "--json").json["findings"]
        assert all(finding["fix"] for finding in found)
        return [(finding["kind"], finding["evidence"]) for finding in found]

    return train_and_ask


def kinds(cli, table):
    return [finding["kind"] for finding in cli("show", table, "--json").json["findings"]]


def never(cells, steps):
    return cells < 0


def beside(other):
    return lambda cells, tick: {"features": np.column_stack([cells, other(cells, tick)]).ravel()}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"settings": {"discount": 1}},
        {"settings": {"algorithm": pb.ALGORITHM_POLICY_GRADIENT, "discount": 1}},
        {"reward": lambda cells, _: np.full(len(cells), -1.0)},
        {"reward": lambda cells, _: np.ones(len(cells))},
        {"is_over": never},
        {"features": {"cell": 6, "only": 1}, "observe": beside(lambda cells, _: 0 * cells)},
        {"ticks": 8, "reward": lambda cells, _: 0.0 * cells},
    ],
    ids=["plain", "undiscounted", "preferences", "step cost", "survival", "only time limits",
         "one-valued feature", "too early to tell"],
)  # fmt: skip
def test_healthy_game_has_no_finding(findings, changes):
    assert findings(**changes) == []


@pytest.mark.parametrize(
    "game",
    [
        ("corridor", "--games", 100),
        ("gym", "CartPole-v1", "--learner", "q-learning", "--steps", 6_000, "--games", 32),
    ],
)
def test_shipped_game_has_no_finding(server, table, cli, game):
    cli(*game, "--table", table, "--seed", 1)
    assert kinds(cli, table) == []


def test_forgotten_reward_is_named_with_its_fix(findings, cli, table):
    [(kind, evidence)] = findings(reward=lambda cells, _: 0.0 * cells)
    assert kind == "constant-reward" and evidence.endswith("steps earned 0.")
    shown = cli("show", table).output
    assert "The reward never varies" in shown and "Check that the game sends its reward" in shown


def test_missing_reward_is_not_named_while_planned_exploring_goes_on(server, table, cli):
    server.open(table, epsilon=1, epsilon_schedule=pb.Schedule(end=0, steps=10**6))
    with server.play(table) as stream:
        for _ in range(2):
            stream.step(features=[0, 1] * 1_000)
    assert eventually(lambda: kinds(cli, table)) == ["constant-reward"]
    with server.play(table) as stream:
        stream.step(features=[0])
        assert kinds(cli, table) == []


def test_thousands_of_games_are_not_judged_on_their_first_steps(server, table, cli):
    server.open(table)
    with server.play(table) as stream:
        for _ in range(2):
            stream.step(features=[0] * 6_000)
        stream.step()
        assert kinds(cli, table) == []
    assert "endless-episodes" in eventually(lambda: kinds(cli, table))


@pytest.mark.parametrize("is_over", [never, lambda cells, steps: steps == 10])
def test_step_cost_is_named_when_nothing_ends_an_episode_sooner(findings, is_over):
    [(kind, evidence)] = findings(reward=lambda cells, _: -np.ones(len(cells)), is_over=is_over)
    assert kind == "constant-reward" and "earned -1" in evidence


def test_clock_in_the_features_makes_states_seen_once(findings, cli, table):
    clock = beside(lambda cells, tick: tick * len(cells) + np.arange(len(cells)))
    [(kind, _)] = findings(features={"cell": 6, "clock": 10**6}, observe=clock)
    assert kind == "states-seen-once"
    assert (
        'The finest feature is "clock"' in cli("show", table, "--json").json["findings"][0]["fix"]
    )


def test_clock_in_the_key_makes_states_seen_once(findings):
    def keys(cells, tick):
        return {"keys": [f"{cell} at {tick} in {game}" for game, cell in enumerate(cells)]}

    assert [kind for kind, _ in findings(features={}, observe=keys)] == ["states-seen-once"]


def test_feature_that_never_changes_is_named(findings):
    stuck = beside(lambda cells, _: 0 * cells + 2)
    assert findings(features={"cell": 6, "ammo": 5}, observe=stuck) == [
        ("constant-feature", 'Feature "ammo" never changes: it was 2 at every step.')
    ]


def test_feature_in_the_wrong_units_is_named(findings):
    pixels = beside(lambda cells, _: 100 + 32 * cells)
    assert findings(features={"cell": 6, "x": [0.25, 0.5, 0.75]}, observe=pixels) == [
        ("constant-feature", 'Feature "x" always falls in one bin: >= 0.75.')
    ]


def test_key_that_never_changes_is_named(findings):
    # A blind player's score may well have fallen too.
    (kind, evidence), *_ = findings(
        features={}, observe=lambda cells, _: {"keys": ["a"] * len(cells)}
    )
    assert kind == "constant-feature" and '"a"' in evidence


def test_game_that_never_says_it_ended_is_named(findings):
    assert [kind for kind, _ in findings(is_over=never, limit=10**9)] == ["endless-episodes"]


@pytest.mark.parametrize(("game", "found"), [(0, []), (7, ["endless-episodes"])])
def test_only_transitions_with_a_game_id_are_expected_to_end(server, table, cli, game, found):
    server.open(table)
    cells = pb.Observations(features=[0, 1] * 3_000)
    request = pb.LearnRequest(table=table, observations=cells, next_observations=cells)
    request.MergeFrom(
        pb.LearnRequest(actions=[0] * 6_000, rewards=[0, 1] * 3_000, game_ids=[game] * 6_000)
    )
    list(server.learner.Learn(iter([request])))
    assert kinds(cli, table) == found


def test_undiscounted_reward_that_repeats_makes_values_unbounded(findings):
    [(kind, evidence)] = findings(is_over=never, settings={"discount": 1, "learning_rate": 0.5})
    assert kind == "unbounded-values" and "discount of 1" in evidence


def test_running_total_as_reward_makes_values_unbounded(record, table, cli):
    record(table, np.cumsum(np.random.default_rng(1).random(1_500)).tolist())
    found = {one["kind"]: one for one in cli("show", table, "--json").json["findings"]}
    assert "not a running total" in found["unbounded-values"]["fix"]


def test_diverging_learner_makes_values_unbounded(server, table, cli):
    settings = {"learning_rate": 1, "trace_decay": 1, "epsilon": 0}
    server.open(table, algorithm=pb.ALGORITHM_EXPECTED_SARSA, **settings)
    random, count = np.random.default_rng(1), 4_000
    cells = random.integers(9, size=count + 1)
    request = pb.LearnRequest(
        table=table,
        observations=pb.Observations(features=cells[:-1]),
        next_observations=pb.Observations(features=cells[1:]),
        actions=random.integers(2, size=count),
        rewards=random.random(count),
        game_ids=[1] * count,
    )
    list(server.learner.Learn(iter([request])))
    [finding] = cli("show", table, "--json").json["findings"]
    assert finding["kind"] == "unbounded-values" and "cannot add up to" in finding["evidence"]
