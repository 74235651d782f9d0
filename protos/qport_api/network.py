"""A network as it is played: from an observation's raw numbers to each action's value.

The server acts by this, and so do exported policies and local games. It needs only numpy.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qport_api.columns import Bools, Floats, Ints
from qport_api.v1 import learner_pb2 as pb

Floats32 = NDArray[np.float32]

# In `Inputs.minus`, for an input that reads only one feature.
NOTHING = -1
# Added to a layer's mean square, so that a silent layer is not divided by zero.
NORM_EPSILON = np.float32(1e-5)
# Bounds on a number before it is squashed, far past where that reaches 1.
_LOWEST, _HIGHEST = np.array(-1e30), np.array(1e30)
# numpy takes longer to convert a Python number than to add it to a small array.
_ZERO, _ONE = np.array(0, np.float32), np.array(1, np.float32)
_LONGEST_HOLD = 100
_ENTRIES_AT_ONCE = 1_024


class Inputs(NamedTuple):
    """What the first layer sees. Each array has a number for each input."""

    feature: Ints
    minus: Ints
    offset: Floats
    scale: Floats
    # Whether the input only says if its feature equals `offset`.
    flag: Bools

    def encode(self, features: Floats) -> Floats32:
        """From [entries x] features to [entries x] inputs, each between -1 and 1."""
        padded = np.zeros((*features.shape[:-1], features.shape[-1] + 1))
        padded[..., :NOTHING] = features
        with np.errstate(over="ignore", invalid="ignore"):
            moved = padded.take(self.feature, -1) - padded.take(self.minus, -1) - self.offset
            bounded = np.fmax(np.fmin(moved * self.scale, _HIGHEST), _LOWEST)
        scaled: Floats32 = bounded.astype(np.float32)
        scaled /= np.abs(scaled) + _ONE
        np.copyto(scaled, np.logical_not(moved), where=self.flag)
        return scaled


class Layer(NamedTuple):
    weights: Floats32  # inputs x outputs
    biases: Floats32


@dataclass(frozen=True, eq=False)
class Network:
    """Hidden layers, then one that gives each action a typical value and the odds of surprises.

    An action's outputs are that value, then a logit for each number in `support`.
    """

    inputs: Inputs
    layers: Sequence[Layer]
    support: Floats32
    # The reward that an output of 1 stands for.
    unit: float

    def values(self, features: Floats) -> Floats:
        """From entries x features to entries x actions."""
        if len(features) == 1:
            return self.values_of_one(features[0])[None]
        if len(features) > _ENTRIES_AT_ONCE:
            parts = np.array_split(features, math.ceil(len(features) / _ENTRIES_AT_ONCE))
            return np.concatenate([self.values(part) for part in parts])
        return self.encoded_values(self.inputs.encode(features))

    def values_of_one(self, features: Floats) -> Floats:
        """numpy is twice as quick with nothing to broadcast."""
        return self.encoded_values(self.inputs.encode(features))

    def encoded_values(self, signal: Floats32) -> Floats:
        """From [entries x] inputs to [entries x] actions."""
        for weights, biases in self.layers[:-1]:
            signal = signal.dot(weights)
            signal += biases
            mean_square = (signal * signal).dot(_mean_weights(len(biases)))
            signal = (np.maximum(signal, _ZERO).T / np.sqrt(mean_square + NORM_EPSILON)).T
        weights, biases = self.layers[-1]
        width = 1 + len(self.support)
        # Turned, so that the sums below run along whole rows.
        outputs = (signal.dot(weights) + biases).reshape(-1, width).T.copy()
        odds = np.exp(outputs[1:] - np.maximum.reduce(outputs[1:]))
        means = outputs[0] + self.support.dot(odds) / np.add.reduce(odds)
        values: Floats = np.multiply(means, self.unit, dtype=float)
        return values.reshape(*signal.shape[:-1], len(biases) // width)

    def to_json(self) -> dict[str, Any]:
        """Return the "network" of an exported policy, as plain lists and numbers."""
        inputs = []
        columns = (column.tolist() for column in self.inputs)
        for feature, minus, offset, scale, flag in zip(*columns, strict=True):
            rule = {"equals": offset} if flag else {"offset": offset, "scale": scale}
            inputs.append({"feature": feature, **({"minus": minus} if minus >= 0 else {}), **rule})
        layers = [
            {"weights": [_shortest(row) for row in weights], "biases": _shortest(biases)}
            for weights, biases in self.layers
        ]
        support = _shortest(self.support)
        return {"inputs": inputs, "layers": layers, "support": support, "unit": self.unit}

    @classmethod
    def from_json(cls, network: Mapping[str, Any]) -> "Network":
        """Read what `to_json` returned. For a file from outside, call `check` next."""
        listed = network["inputs"]
        inputs = Inputs(
            feature=np.array([one["feature"] for one in listed], np.int64),
            minus=np.array([one.get("minus", NOTHING) for one in listed], np.int64),
            offset=np.array(
                [one["equals" if "equals" in one else "offset"] for one in listed], float
            ),
            scale=np.array([0 if "equals" in one else one["scale"] for one in listed], float),
            flag=np.array(["equals" in one for one in listed], bool),
        )
        layers = [
            Layer(np.array(layer["weights"], np.float32), np.array(layer["biases"], np.float32))
            for layer in network["layers"]
        ]
        return cls(inputs, layers, np.array(network["support"], np.float32), float(network["unit"]))

    def to_message(self) -> pb.Network:
        layers = [
            pb.Network.Layer(weights=weights.ravel().tolist(), biases=biases.tolist())
            for weights, biases in self.layers
        ]
        inputs = {name: column.tolist() for name, column in self.inputs._asdict().items()}
        return pb.Network(**inputs, layers=layers, support=self.support.tolist(), unit=self.unit)

    @classmethod
    def from_message(cls, message: pb.Network) -> "Network":
        inputs = Inputs(
            feature=np.array(message.feature, np.int64),
            minus=np.array(message.minus, np.int64),
            offset=np.array(message.offset, float),
            scale=np.array(message.scale, float),
            flag=np.array(message.flag, bool),
        )
        layers = [
            Layer(
                np.array(layer.weights, np.float32).reshape(-1, len(layer.biases)),
                np.array(layer.biases, np.float32),
            )
            for layer in message.layers
        ]
        return cls(inputs, layers, np.array(message.support, np.float32), message.unit)

    def check(self, *, features: int, actions: int) -> None:
        """Raise ValueError unless this can play a table of that size."""
        feature, minus, offset, scale, _ = self.inputs
        if not (
            (feature >= 0) & (minus >= NOTHING) & (np.maximum(feature, minus) < features)
        ).all():
            raise ValueError(f"an input reads a feature outside 0 to {features - 1}")
        width = len(feature)
        for number, (weights, biases) in enumerate(self.layers):
            if biases.ndim != 1 or weights.shape != (width, len(biases)):
                raise ValueError(f"layer {number} needs {width} rows, each as long as its biases")
            width = len(biases)
        if not self.layers or self.support.ndim != 1 or not len(self.support):
            raise ValueError("it needs a list of layers and a list of numbers as its support")
        if width != (needed := actions * (1 + len(self.support))):
            raise ValueError(f"the last layer has {width} outputs, but its actions need {needed}")
        arrays: list[NDArray[Any]] = [offset, scale, self.support, *chain(*self.layers)]
        if not all(np.isfinite(part).all() for part in arrays):
            raise ValueError("one of its numbers is not finite")
        if not 0 < self.unit < math.inf:
            raise ValueError(f"its unit is {self.unit}, but must be above 0")


def far_outside(features: Floats, familiar: Floats) -> Bools:
    """Whether each of these entries x features leaves the `familiar` lowest and highest values."""
    return np.asarray(((features < familiar[0]) | (features > familiar[1])).any(axis=1))


def hold_length(draw: float) -> int:
    """For how many steps to repeat a random action, given a uniform draw in [0, 1).

    Mostly 1, with a heavy tail, so that exploring goes places (Dabney et al., 2021).
    """
    return max(1, min(int(0.8 / (1.0 - draw)), _LONGEST_HOLD))


@cache
def _mean_weights(count: int) -> Floats32:
    return np.full(count, 1 / count, np.float32)


def _shortest(numbers: Floats32) -> list[float]:
    """Return floats that print with only the digits that tell 32-bit ones apart."""
    return [float(str(number)) for number in numbers]
