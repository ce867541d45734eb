"""Simulated functions on the unit cube, with structure that a few hundred rows can miss."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, sin

ROWS, HELD_OUT = 1520, 1000


class Function(NamedTuple):
    """`f` takes the columns. `scales` are the finest along the first inputs; no other matters."""

    inputs: int
    noise: float
    scales: list[float]
    f: Callable[[np.ndarray], np.ndarray]


def bump(width, *offsets):
    return exp(-sum(each**2 for each in offsets) / (2 * width**2))


def rough(x, octaves):
    """A Weierstrass function, which is as rough as Brownian motion down to its last octave."""
    return sum(sin(5 * 2**k * x + k * k) / 2 ** (k / 2) for k in range(octaves))


FUNCTIONS = {
    "smooth 1": Function(1, 0.3, [0.4], lambda x: sin(6 * x[0])),
    "ripple 1": Function(1, 0.3, [0.02], lambda x: sin(6 * x[0]) + 0.25 * sin(200 * x[0])),
    "slow ripple 1": Function(1, 0.4, [0.05], lambda x: 3 * x[0] + 0.2 * sin(70 * x[0])),
    "fine ripple 1": Function(1, 0.4, [0.008], lambda x: cos(4 * x[0]) + 0.4 * sin(450 * x[0])),
    "faint ripple 1": Function(1, 0.3, [0.03], lambda x: sin(5 * x[0]) + 0.1 * sin(150 * x[0])),
    "chirp 1": Function(1, 0.4, [0.02], lambda x: sin(90 * x[0] ** 2)),
    "burst 1": Function(1, 0.3, [0.02], lambda x: x[0] + bump(0.08, x[0] - 0.6) * sin(160 * x[0])),
    "bumps 1": Function(
        1, 0.3, [0.015], lambda x: x[0] + sum(bump(0.008, x[0] - at) for at in (0.2, 0.55, 0.7))
    ),
    "step 1": Function(1, 0.3, [0.05], lambda x: sin(3 * x[0]) + (x[0] > 0.4)),
    "rough 1": Function(1, 0.4, [0.02], lambda x: rough(x[0], 7)),
    "smooth 2": Function(2, 0.3, [0.6, 0.8], lambda x: sin(4 * x[0]) * cos(3 * x[1])),
    "ripple 2": Function(2, 0.4, [0.05, 3], lambda x: 2 * x[1] + 0.35 * sin(70 * x[0])),
    "egg box 2": Function(
        2, 0.6, [0.13, 0.13], lambda x: x[0] + 0.6 * sin(20 * x[0]) * sin(20 * x[1])
    ),
    "bump 2": Function(
        2, 0.4, [0.12, 0.12], lambda x: x[0] + 1.5 * bump(0.06, x[0] - 0.3, x[1] - 0.6)
    ),
    "chirp 2": Function(2, 0.5, [0.07, 2], lambda x: sin(25 * x[0] ** 2) * (0.5 + x[1])),
    "rough 2": Function(2, 0.5, [0.06, 2], lambda x: rough(x[0], 5) + x[1]),
    "weak input 3": Function(3, 0.4, [0.5, 0.3], lambda x: sin(5 * x[0]) + 0.12 * sin(9 * x[1])),
    "ripple 3": Function(3, 0.4, [0.03], lambda x: sin(4 * x[0]) + 0.3 * sin(120 * x[0])),
    "interaction 3": Function(
        3, 0.7, [0.3, 0.3, 3], lambda x: x[2] + 0.6 * sin(10 * x[0]) * sin(10 * x[1])
    ),
    "ridge 3": Function(3, 0.5, [0.3, 0.3], lambda x: np.tanh(12 * (x[0] - x[1]))),
    "bump 4": Function(
        4, 0.4, [0.25, 0.25, 4], lambda x: x[2] + bump(0.12, x[0] - 0.5, x[1] - 0.4)
    ),
    "ripple 4": Function(4, 0.5, [0.07, 3], lambda x: 2 * x[1] + 0.4 * sin(50 * x[0])),
    "three-way 4": Function(
        4, 0.8, [0.4, 0.4, 0.4], lambda x: sin(6.3 * x[0]) * sin(6.3 * x[1]) * sin(6.3 * x[2])
    ),
    "Friedman 5": Function(
        5,
        2.0,
        [1, 1, 2, 8, 15],
        lambda x: 10 * sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4],
    ),
    "interaction 5": Function(
        5, 1.0, [0.35, 0.35, 2], lambda x: 2 * x[2] + sin(8 * x[0] - 4) * sin(8 * x[1] - 4)
    ),
    "weak input 5": Function(5, 0.5, [0.4, 0.3], lambda x: sin(8 * x[0]) + 0.15 * sin(12 * x[1])),
    "chirp 6": Function(6, 0.6, [0.06], lambda x: 0.7 * sin(30 * x[0] ** 2)),
    "rough 6": Function(6, 0.5, [0.04], lambda x: rough(x[0], 6)),
    "smooth 8": Function(
        8, 0.5, [1, 3, 5, 8], lambda x: sin(3 * x[0]) + x[1] ** 2 + x[2] / 2 + x[3] / 4
    ),
    "ripple 8": Function(8, 0.4, [0.04], lambda x: 2 * x[0] + 0.35 * sin(90 * x[0])),
    "interaction 8": Function(8, 0.7, [0.2, 0.2], lambda x: sin(13 * x[0]) * sin(13 * x[1])),
    "rotated 8": Function(8, 0.5, [1.5] * 8, lambda x: sin(1.5 * x.sum(axis=0))),
}


def simulate(name, rows, seed):
    """X, y and the true function."""
    function = FUNCTIONS[name]
    rng = np.random.default_rng([seed, *name.encode()])
    X = rng.uniform(size=(rows, function.inputs))
    truth = function.f(X.T)
    return X, truth + function.noise * rng.normal(size=rows), truth
