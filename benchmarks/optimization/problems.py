"""Functions to minimise, each with its optimum off centre.

Defaults are chosen on `TUNING` and reported on `REPORTED`. Nothing here imports an optimiser, so
each one runs in its own environment.
"""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

BUDGET = 50


@dataclass(frozen=True)
class Problem:
    """`space` maps a name to ("real" | "log" | "integer", low, high) or ("choice", options)."""

    kind: str
    space: dict[str, tuple]
    function: Callable[..., float]
    optimum: float | None = None  # unknown for real jobs, where the best value seen stands in
    noise: float = 0.0


def on_box(kind, function, bounds, optimum, noise=0.0):
    space = {f"x{index}": ("real", *pair) for index, pair in enumerate(bounds)}

    def by_name(**point):
        return float(function(np.array([point[name] for name in space])))

    return Problem(kind, space, by_name, optimum, noise)


def branin(x):
    valley = x[1] - 5.1 * x[0] ** 2 / (4 * np.pi**2) + 5 * x[0] / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x[0]) + 10


def hartmann(widths, centres, x):
    exponents = (np.array(widths) * (x - 1e-4 * np.array(centres)) ** 2).sum(axis=1)
    return -np.array([1.0, 1.2, 3.0, 3.2]) @ np.exp(-exponents)


hartmann3 = functools.partial(
    hartmann,
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
)
hartmann6 = functools.partial(
    hartmann,
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
)


def goldstein_price(x):
    a, b = x
    first = 19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2
    second = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return (1 + (a + b + 1) ** 2 * first) * (30 + (2 * a - 3 * b) ** 2 * second)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def ackley(x):
    funnel = -20 * np.exp(-0.2 * np.sqrt(np.mean(x**2)))
    return funnel - np.exp(np.mean(np.cos(2 * np.pi * x))) + 20 + np.e


def camel(x):
    a, b = x[:2]
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


def beale(x):
    return sum((c - x[0] + x[0] * x[1] ** k) ** 2 for k, c in enumerate([1.5, 2.25, 2.625], 1))


def levy(x):
    w = 1 + (x - 1) / 4
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle + last


def styblinski_tang(x):
    return (x**4 - 16 * x**2 + 5 * x).sum() / 2


def bumps(x):
    """A narrow deep well beside a wide shallow one."""
    deep = np.exp(-4 * ((x - [0.8, 0.25, 0.7, 0.15, 0.35]) ** 2).sum())
    shallow = np.exp(-2.5 * ((x - [0.15, 0.8, 0.2, 0.7, 0.9]) ** 2).sum())
    return -max(deep, 0.6 * shallow)


def mixed_branin(x, y, steps, shape):
    shift, penalty = {"a": (1.5, 6.0), "b": (0.0, 0.0), "c": (-2.0, 15.0), "d": (0.5, 3.0)}[shape]
    return float(branin([x + shift, y]) + penalty + 0.5 * (steps - 9) ** 2)


def mixed_training(rate, decay, layers, optimiser, activation):
    """A caricature of a network's loss, whose best rate depends on the optimiser."""
    best, penalty = {"sgd": (-1.3, 0.25), "adam": (-3.6, 0.0), "rms": (-3.0, 0.1)}[optimiser]
    miss = np.log10(rate) - best
    loss = np.log1p(miss**2) + 0.5 * max(miss, 0) ** 2 + 0.04 * (np.log10(decay) + 5) ** 2
    return float(loss + 0.3 * np.log(layers / 3) ** 2 + penalty + 0.15 * (activation == "tanh"))


@functools.cache
def folds(name):
    if name == "digits":
        X, y = datasets.load_digits(return_X_y=True)
        X, y = PCA(40, svd_solver="full").fit_transform(X[:500] / 16), y[:500]
    elif name == "diabetes":
        X, y = map(scale, datasets.load_diabetes(return_X_y=True))
    else:
        X, y = map(scale, datasets.make_friedman1(200, 6, noise=1.0, random_state=0))
    split = KFold(2, shuffle=True, random_state=0).split(X)
    return [(X[train], y[train], X[test], y[test]) for train, test in split]


def squared_error(model, name):
    errors = [model.fit(X, y).predict(new) - truth for X, y, new, truth in folds(name)]
    return float(np.mean(np.concatenate(errors) ** 2))


def svr_diabetes(**settings):
    return squared_error(SVR(**settings), "diabetes")


def ridge_friedman(**settings):
    return squared_error(KernelRidge(**settings), "friedman")


def svc_digits(components, **settings):
    # Without a cap, some polynomial kernels train for minutes.
    warnings.simplefilter("ignore", ConvergenceWarning)
    model = SVC(coef0=1.0, max_iter=2000, **settings)
    wrong = [
        model.fit(X[:, :components], y).predict(new[:, :components]) != truth
        for X, y, new, truth in folds("digits")
    ]
    return float(np.mean(np.concatenate(wrong)))


BRANIN_BOX, BRANIN_LEAST = [(-5, 10), (0, 15)], 0.39788735772973816
HARTMANN3_LEAST, CAMEL_LEAST = -3.862779787332663, -1.0316284534898774

REPORTED = {
    "branin": on_box("smooth", branin, BRANIN_BOX, BRANIN_LEAST),
    "hartmann3": on_box("smooth", hartmann3, [(0, 1)] * 3, HARTMANN3_LEAST),
    "hartmann6": on_box("smooth", hartmann6, [(0, 1)] * 6, -3.322368011415515),
    "ackley4": on_box("rugged", ackley, [(-10, 25)] * 4, 0.0),
    "goldstein_price": on_box("heavy-tailed", goldstein_price, [(-2, 2)] * 2, 3.0),
    "rosenbrock4": on_box("heavy-tailed", rosenbrock, [(-5, 3)] * 4, 0.0),
    "noisy_branin": on_box("noisy", branin, BRANIN_BOX, BRANIN_LEAST, noise=5.0),
    "noisy_hartmann3": on_box("noisy", hartmann3, [(0, 1)] * 3, HARTMANN3_LEAST, noise=0.2),
    "mixed_branin": Problem(
        "mixed",
        {
            "x": ("real", -5, 10),
            "y": ("real", 0, 15),
            "steps": ("integer", 1, 12),
            "shape": ("choice", ["a", "b", "c", "d"]),
        },
        mixed_branin,
        BRANIN_LEAST,
    ),
    "hartmann3_in_15": on_box(
        "irrelevant inputs", lambda x: hartmann3(x[[2, 7, 11]]), [(0, 1)] * 15, HARTMANN3_LEAST
    ),
    "svr_diabetes": Problem(
        "real",
        {"C": ("log", 1e-3, 1e2), "gamma": ("log", 1e-4, 1e1), "epsilon": ("log", 1e-3, 2)},
        svr_diabetes,
    ),
    "svc_digits": Problem(
        "real",
        {
            "C": ("log", 1e-3, 1e3),
            "gamma": ("log", 1e-4, 1e2),
            "components": ("integer", 2, 40),
            "kernel": ("choice", ["rbf", "poly", "sigmoid"]),
        },
        svc_digits,
    ),
}

TUNING = {
    "camel": on_box("smooth", camel, [(-2, 3), (-1, 2)], CAMEL_LEAST),
    "bumps5": on_box("smooth", bumps, [(0, 1)] * 5, -1.0),
    "styblinski_tang3": on_box("rugged", styblinski_tang, [(-5, 5)] * 3, -39.16616570377142 * 3),
    "levy4": on_box("rugged", levy, [(-10, 5)] * 4, 0.0),
    "beale": on_box("heavy-tailed", beale, [(-4.5, 4.5)] * 2, 0.0),
    "noisy_camel": on_box("noisy", camel, [(-2, 1.5), (-1, 1.3)], CAMEL_LEAST, noise=0.3),
    "mixed_training": Problem(
        "mixed",
        {
            "rate": ("log", 1e-5, 1),
            "decay": ("log", 1e-6, 1e-1),
            "layers": ("integer", 1, 10),
            "optimiser": ("choice", ["sgd", "adam", "rms"]),
            "activation": ("choice", ["tanh", "relu"]),
        },
        mixed_training,
        0.0,
    ),
    "camel_in_12": on_box(
        "irrelevant inputs", camel, [(-2, 1.5), (-1, 1.3)] + [(0, 1)] * 10, CAMEL_LEAST
    ),
    "ridge_friedman": Problem(
        "real",
        {
            "alpha": ("log", 1e-6, 1e2),
            "gamma": ("log", 1e-4, 1e1),
            "kernel": ("choice", ["rbf", "laplacian"]),
        },
        ridge_friedman,
    ),
}

SETS = {"reported": (REPORTED, 20), "tuning": (TUNING, 10)}  # the problems, and how many seeds
