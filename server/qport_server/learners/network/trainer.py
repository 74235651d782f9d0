"""Trains the network on the replay buffer, a round of updates at a time."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qport_api.columns import Floats
from qport_api.network import Floats32, Inputs, Layer, Network
from qport_api.v1.learner_pb2 import OpenTableRequest
from qport_server.learners.network.layers import Adam, Parameters, backward, forward
from qport_server.learners.network.replay import ACTION, BACK, ENDED, REWARD, ReplayBuffer
from qport_server.learners.network.rule import SHARED, TYPICAL, lambda_returns, loss_gradient
from qport_server.learners.network.scaling import Scaling
from qport_server.learners.rng import LEARNING

HIDDEN = (64, 64)
# The support has this many sizes of surprise on each side of zero.
_SIZES = 4
_VALUE_OUTPUTS = 2 + 2 * _SIZES
# The changes of the first features are predicted, as many as fit in this many outputs.
_MOST_PREDICTIONS = 128
# Their weight in the loss. It fades after this many rounds, so that the values get all the room.
_PREDICTING, _PREDICTING_ROUNDS = 0.3, 10_000
_BATCH, _UPDATES_A_ROUND = 128, 4
# How far the target network moves in a round.
_TARGET_RATE = 0.4
# The weights that play greedily are an average over this share of all rounds, up to a limit.
_AVERAGED_SHARE, _MOST_AVERAGED_ROUNDS = 0.04, 250
# An error is a surprise from this many times the median one.
_SURPRISING = 4
# The L1 penalty on the first layer, which lets it ignore inputs that do not matter. It
# fades after this many rounds, when there are steps enough to tell faint effects from none.
_SPARSITY, _SPARSE_ROUNDS = 0.03, 5_000
# The trace fades over this many mean TD errors of gap to the best action.
_TOLERATED_GAP = 3.0
_STATISTICS_RATE = 0.02
_OBSERVATIONS_TO_FIT = 2_048
_LONGEST_BETWEEN_FITS = 512
_LARGEST_WEIGHT = 1e15
# Rewards below this count as none, since dividing by them could overflow.
_LEAST_REWARD = 1e-150
_LEAST_CHANGE = np.float32(1e-6)


@dataclass
class Progress:
    """The trainer's single numbers. Sizes are in the game's rewards."""

    rounds: float = 0
    # The round in which to fit the scales again, and the first row that was never looked at.
    next_fit: float = 0
    unseen_row: float = 0
    # What an output of 1 stands for.
    unit: float = 1
    largest_reward: float = 0
    # Errors up to this size are usual, and the rest is a surprise.
    threshold: float = 1
    # How many steps had news: another reward than the step before, or a reward at the end.
    events: float = 0
    last_reward: float = 0
    # Running averages: the mean and median size of a TD error, and the returns' size and deviation.
    td_error: float = 0
    median_error: float = 0
    size: float = 0
    spread: float = 0


class Trainer:
    """Holds all that training changes. A round depends only on that and on the stored steps."""

    def __init__(self, spec: OpenTableRequest, replay: ReplayBuffer) -> None:
        self._replay, self._settings = replay, spec.settings
        self.scaling, self.progress = Scaling(spec.features), Progress()
        self._predicted = min(len(spec.features), _MOST_PREDICTIONS // (1 + len(spec.actions)))
        self._head = (1 + len(spec.actions), _VALUE_OUTPUTS + self._predicted)
        sizes = len(self.scaling.gains), *HIDDEN, math.prod(self._head)
        self.online, self.target, self.average, self._gradient = (
            Parameters(sizes) for _ in range(4)
        )
        self._adam = Adam(len(self.online.flat))
        self._support = np.linspace(-1, 1, 1 + 2 * _SIZES)
        self._initialize()

    def network(self, parameters: Parameters) -> Network:
        """Return a copy that only plays. LayerNorm's mean and the shared outputs are folded in."""
        *hidden, (weights, biases) = parameters.layers
        hidden[0] = Layer(hidden[0].weights * self.scaling.gains[:, None], hidden[0].biases)
        layers = [Layer(_centred(layer.weights), _centred(layer.biases)) for layer in hidden]
        layers.append(Layer(self._with_shared(weights), self._with_shared(biases)))
        inputs = Inputs(*(column.copy() for column in self.scaling.inputs))  # type: ignore[arg-type]
        return Network(inputs, layers, self._support.astype(np.float32), self.progress.unit)

    def train(self, oldest: int, end: int, learning_rate: float) -> None:
        """Do one round, on the replay buffer's rows from `oldest` up to `end`."""
        progress = self.progress
        self._look_at_new_rows(oldest, end)
        if progress.largest_reward < _LEAST_REWARD:
            return  # Every value is zero so far, and is already right.
        if progress.rounds >= progress.next_fit:
            self._fit_scales(oldest, end)
        random = self._random(1 + int(progress.rounds))
        inputs, actions, returns, changes = self._draw_targets(oldest, end, random)
        errors = np.empty(len(returns))
        weight = _PREDICTING / math.sqrt(max(self._predicted, 1)) * self._faded(_PREDICTING_ROUNDS)
        scales = progress.threshold / progress.unit, self._support, weight
        for update in range(_UPDATES_A_ROUND):
            batch = slice(update * _BATCH, (update + 1) * _BATCH)
            outputs, hidden = forward(self.online, inputs[batch])
            slopes = np.zeros((_BATCH, *self._head), np.float32)
            targets = actions[batch], returns[batch], changes[batch]
            loss_gradient(outputs.reshape(slopes.shape), targets, scales, slopes, errors[batch])
            flat = slopes.reshape(outputs.shape)
            backward(self.online, inputs[batch], hidden, slopes=flat, gradient=self._gradient)
            number = int(progress.rounds) * _UPDATES_A_ROUND + update + 1
            self._adam.step(
                self.online.flat, self._gradient.flat, rate=learning_rate, number=number
            )
        first, penalty = self.online.layers[0].weights, _SPARSITY * learning_rate * _UPDATES_A_ROUND
        penalty *= self._faded(_SPARSE_ROUNDS)
        first -= first.clip(-penalty, penalty)
        progress.rounds += 1
        self.target.move_towards(self.online, _TARGET_RATE)
        averaged = min(_AVERAGED_SHARE * progress.rounds, _MOST_AVERAGED_ROUNDS)
        self.average.move_towards(self.online, 1 / max(averaged, 1))
        self._track(np.abs(errors), returns)

    def state_dict(self) -> dict[str, Floats]:
        state = {name: array.astype(float) for name, array in self._arrays().items()}
        return state | {name: np.array([one], float) for name, one in asdict(self.progress).items()}

    def load_state_dict(self, columns: Mapping[str, Floats]) -> None:
        for name, array in self._arrays().items():
            array[:] = columns[name]
        self.progress = Progress(*(columns[field.name].item() for field in fields(Progress)))

    def check(self, columns: Mapping[str, Floats]) -> None:
        """Raise ValueError unless training could go on from this `state_dict`."""
        for name, own in self.state_dict().items():
            if len(columns[name]) != len(own) or not np.isfinite(columns[name]).all():
                raise ValueError(f"{name!r} needs {len(own):,} finite numbers")
        for name, array in self._arrays().items():
            if array.dtype != float and np.abs(columns[name]).max() > _LARGEST_WEIGHT:
                raise ValueError(f"a number in {name!r} is larger than {_LARGEST_WEIGHT:g}")
        for name in "adam.variance", *(asdict(self.progress).keys() - {"last_reward"}):
            if columns[name].min() < 0 or (name in ("unit", "threshold") and not columns[name]):
                raise ValueError(f"a number in {name!r} is too low")
        if columns["support"][_SIZES] or np.diff(columns["support"]).min() <= 0:
            raise ValueError("'support' must rise, with 0 in the middle")

    def _arrays(self) -> dict[str, NDArray[Any]]:
        inputs = {f"inputs.{name}": array for name, array in self.scaling.inputs._asdict().items()}
        return inputs | {
            "lowest": self.scaling.lowest,
            "highest": self.scaling.highest,
            "support": self._support,
            "online": self.online.flat,
            "target": self.target.flat,
            "average": self.average.flat,
            "adam.mean": self._adam.mean,
            "adam.variance": self._adam.variance,
        }

    def _faded(self, rounds: int) -> float:
        """1 for this many rounds, and then ever less."""
        return min(1, rounds / (self.progress.rounds + 1)) ** 2

    def _random(self, number: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, LEARNING, number])

    def _initialize(self) -> None:
        """Every value starts at zero, and a surprise is the less likely the larger it is."""
        random = self._random(0)
        first, *others, last = self.online.layers
        for weights, _ in first, *others:
            weights[:] = random.normal(size=weights.shape) / math.sqrt(len(weights))
        first.weights[:] *= 0.7
        first.biases[:] = random.normal(0, 0.6, len(first.biases))
        logits = last.biases.reshape(self._head)[SHARED, 1:_VALUE_OUTPUTS]
        logits[:] = -2 * np.abs(np.arange(-_SIZES, _SIZES + 1))
        self.target.flat[:] = self.average.flat[:] = self.online.flat

    def _with_shared(self, outputs: Floats32) -> Floats32:
        groups = outputs.reshape(-1, *self._head)[..., :_VALUE_OUTPUTS]
        folded: Floats32 = groups[:, 1:] + groups[:, SHARED, None]
        return folded.reshape(*outputs.shape[:-1], -1)

    def _look_at_new_rows(self, oldest: int, end: int) -> None:
        progress = self.progress
        rows = self._replay.rows(max(oldest, int(progress.unseen_row)), end)
        rewards, ended = rows[rows[:, BACK] > 0, REWARD : ENDED + 1].T
        if not len(rewards):
            return
        progress.unseen_row = end
        self.scaling.widen(rows[:, self._replay.features])
        changed = rewards != np.append(progress.last_reward, rewards[:-1])
        progress.events += np.count_nonzero(changed | (ended * rewards != 0))
        progress.last_reward = float(rewards[-1])
        if (largest := float(np.abs(rewards).max())) > 2 * progress.largest_reward:
            progress.largest_reward, progress.next_fit = largest, progress.rounds

    def _fit_scales(self, oldest: int, end: int) -> None:
        """Size the inputs and outputs to the stored steps: often at first, then seldom."""
        progress = self.progress
        progress.next_fit = progress.rounds + min(1 + progress.rounds // 8, _LONGEST_BETWEEN_FITS)
        self.scaling.fit(self._replay.observations(oldest, end, _OBSERVATIONS_TO_FIT))
        rewards = np.abs(self._replay.rows(oldest, end, REWARD))
        if rewards.max() >= _LEAST_REWARD:
            progress.largest_reward = float(rewards.max())
        reward = max(float(rewards.mean()), progress.largest_reward / len(rewards))
        unit = max(progress.spread, reward, min(progress.size, 10 * reward))
        # The values stay as they are (van Hasselt et al., 2016), unless rewards have collapsed.
        for parameters in self.online, self.target, self.average:
            for outputs in parameters.layers[-1]:
                outputs.reshape(-1, *self._head)[..., TYPICAL] *= min(progress.unit / unit, 10)
        progress.unit = unit
        progress.threshold = max(_SURPRISING * progress.median_error or unit, unit / 100)
        least = 2 * progress.threshold
        # An ending that was not foreseen is a surprise as large as the values.
        most = 2 * max(progress.largest_reward, progress.size, 2 * progress.spread, 2 * least)
        sizes = np.geomspace(least / unit, most / unit, _SIZES)
        self._support[:] = *-sizes[::-1], 0, *sizes

    def _draw_targets(
        self, oldest: int, end: int, random: np.random.Generator
    ) -> tuple[Floats32, NDArray[np.int64], Floats, Floats32]:
        """Return the inputs, actions, returns and changes of a round's steps, shuffled."""
        replay, progress, settings = self._replay, self.progress, self._settings
        steps = _BATCH * _UPDATES_A_ROUND
        rows, starts = replay.sample(oldest, end, steps=steps, seed=int(random.integers(2**63)))
        inputs = self.scaling.inputs.encode(rows[:, replay.features])
        values = self.network(self.target).encoded_values(inputs) / progress.unit
        taken = rows[starts + 1, : replay.features.start]
        actions, rewards = taken[:, ACTION].astype(np.int64), taken[:, REWARD] / progress.unit
        gap = _TOLERATED_GAP * progress.td_error / progress.unit + 1e-9
        returns = np.empty(steps)
        lambda_returns(
            (values, replay.legal(rows)),
            (starts, actions, rewards, taken[:, ENDED] > 0),
            (settings.discount, settings.trace_decay, gap),
            returns,
        )
        order = random.permutation(steps)
        starts = starts[order]
        changes = np.diff(inputs[:, : self._predicted], axis=0)[starts]
        changes /= np.abs(changes).mean(axis=0) + _LEAST_CHANGE
        return inputs[starts] * self.scaling.gains, actions[order], returns[order], changes

    def _track(self, errors: Floats, returns: Floats) -> None:
        progress = self.progress
        share, unit, middle = (
            max(_STATISTICS_RATE, 1 / progress.rounds),
            progress.unit,
            len(errors) // 2,
        )
        median = float(np.partition(errors, middle)[middle])
        spread = float(np.abs(returns - returns.mean()).mean())
        progress.td_error += share * (unit * float(errors.mean()) - progress.td_error)
        progress.median_error += share * (unit * median - progress.median_error)
        progress.size += share * (unit * abs(float(returns.mean())) - progress.size)
        progress.spread += share * (unit * spread - progress.spread)


def _centred(outputs: Floats32) -> Floats32:
    centred: Floats32 = outputs - outputs.sum(axis=-1, keepdims=True) / outputs.shape[-1]
    return centred
