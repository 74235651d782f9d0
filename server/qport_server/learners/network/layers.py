"""The network as it is trained: its parameters, its gradient and its optimiser."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qport_api.jit import vectorized
from qport_api.network import NORM_EPSILON, Floats32, Layer

_MOMENTUM, _VARIANCE_MOMENTUM = 0.9, 0.999
_WEIGHT_DECAY = 0.03
# Anything smaller is set to zero, since arithmetic on denormal numbers is slow.
_TINY = np.float32(1e-24)
_ZERO, _ONE = np.float32(0), np.float32(1)


class Parameters:
    """All layers' weights and biases in one array, `flat`, with a view of each layer."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.flat = np.zeros(sum((wide + 1) * out for wide, out in pairwise(sizes)), np.float32)
        self.layers, start = [], 0
        for inputs, outputs in pairwise(sizes):
            block = self.flat[start : start + (inputs + 1) * outputs].reshape(-1, outputs)
            self.layers.append(Layer(weights=block[:-1], biases=block[-1]))
            start += block.size

    def move_towards(self, other: "Parameters", share: float) -> None:
        _move_towards(self.flat, other.flat, np.float32(share))


class Activations(NamedTuple):
    """What `backward` needs of a hidden layer."""

    normalized: Floats32  # steps x width, before the ReLU
    gains: Floats32  # For each step, one over the deviation that was divided out.
    outputs: Floats32


def forward(parameters: Parameters, inputs: Floats32) -> tuple[Floats32, list[Activations]]:
    """Return steps x outputs. Each hidden layer is linear, then LayerNorm, then ReLU."""
    hidden, signal = [], inputs
    for weights, biases in parameters.layers[:-1]:
        sums = signal @ weights
        signal, gains = np.empty_like(sums), np.empty(len(sums), np.float32)
        _normalize(sums, biases, gains, signal)
        hidden.append(Activations(sums, gains, signal))
    weights, biases = parameters.layers[-1]
    return signal @ weights + biases, hidden


def backward(
    parameters: Parameters,
    inputs: Floats32,
    hidden: Sequence[Activations],
    *,
    slopes: Floats32,
    gradient: Parameters,
) -> None:
    """Given the loss's slope along each of `forward`'s outputs, write its `gradient`."""
    ones = np.ones(len(inputs), np.float32)
    for number in reversed(range(len(parameters.layers))):
        signal = hidden[number - 1].outputs if number else inputs
        np.matmul(signal.T, slopes, out=gradient.layers[number].weights)
        np.matmul(ones, slopes, out=gradient.layers[number].biases)
        if number:
            slopes = slopes @ parameters.layers[number].weights.T
            _unnormalize(slopes, hidden[number - 1].normalized, hidden[number - 1].gains)


class Adam:
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    def __init__(self, size: int) -> None:
        self.mean, self.variance = np.zeros((2, size), np.float32)

    def step(self, weights: Floats32, gradient: Floats32, *, rate: float, number: int) -> None:
        """`number` counts the steps, from 1."""
        correction = math.sqrt(1 - _VARIANCE_MOMENTUM**number) / (1 - _MOMENTUM**number)
        rates = np.float32(rate * correction), np.float32(rate * _WEIGHT_DECAY)
        _adam(weights, gradient, self.mean, self.variance, rates)


@vectorized
def _normalize(sums: Floats32, biases: Floats32, gains: Floats32, outputs: Floats32) -> None:
    steps, width = sums.shape
    for step in range(steps):
        mean = variance = _ZERO
        for unit in range(width):
            sums[step, unit] += biases[unit]
            mean += sums[step, unit]
        mean /= np.float32(width)
        for unit in range(width):
            sums[step, unit] -= mean
            variance += sums[step, unit] * sums[step, unit]
        gain = gains[step] = _ONE / np.sqrt(variance / np.float32(width) + NORM_EPSILON)
        for unit in range(width):
            sums[step, unit] *= gain
            outputs[step, unit] = max(sums[step, unit], _ZERO)


@vectorized
def _unnormalize(slopes: Floats32, normalized: Floats32, gains: Floats32) -> None:
    """Take the slopes back through the ReLU and LayerNorm."""
    steps, width = slopes.shape
    for step in range(steps):
        mean = along = _ZERO
        for unit in range(width):
            slopes[step, unit] *= np.float32(normalized[step, unit] > 0)
            mean += slopes[step, unit]
            along += slopes[step, unit] * normalized[step, unit]
        mean, along, gain = mean / np.float32(width), along / np.float32(width), gains[step]
        for unit in range(width):
            slopes[step, unit] = gain * (slopes[step, unit] - mean - along * normalized[step, unit])


@vectorized
def _adam(
    weights: Floats32,
    gradient: Floats32,
    mean: Floats32,
    variance: Floats32,
    rates: tuple[np.float32, np.float32],
) -> None:
    rate, decay = rates
    for place in range(len(weights)):
        slope = gradient[place]
        first = mean[place] + np.float32(1 - _MOMENTUM) * (slope - mean[place])
        second = variance[place] + np.float32(1 - _VARIANCE_MOMENTUM) * (
            slope * slope - variance[place]
        )
        mean[place] = first if abs(first) > _TINY else _ZERO
        variance[place] = max(second, _TINY)
        weights[place] -= rate * first / (np.sqrt(second) + np.float32(1e-8))
        weights[place] -= decay * weights[place]


@vectorized
def _move_towards(weights: Floats32, goals: Floats32, share: np.float32) -> None:
    for place in range(len(weights)):
        moved = weights[place] + share * (goals[place] - weights[place])
        weights[place] = moved if abs(moved) > _TINY else _ZERO
