"""Public tables, read in place from beside the checkout, and simulated ones."""

import numpy as np
import pandas as pd

from .environments import REFERENCE


def table(path, response, drop=(), rows=None):
    frame = pd.read_csv(REFERENCE / path).drop(columns=list(drop)).dropna()[:rows]
    if "date" in frame:
        frame["date"] = (pd.to_datetime(frame["date"]) - pd.Timestamp(0)).dt.days
    y = pd.get_dummies(frame[[response]], drop_first=True).to_numpy(float)[:, 0]
    return pd.get_dummies(frame.drop(columns=response), drop_first=True).to_numpy(float), y


def coarse_counts(path, width):
    """Counts added up `width` bins at a time. An incomplete last bin is left out."""
    X, y = table(path, "count")
    kept = len(y) // width * width
    return X[:kept].reshape(-1, width).mean(1)[:, None], y[:kept].reshape(-1, width).sum(1)


def sparse_linear(rows, columns, correlation=0.0, seed=0):
    """Five coefficients are not zero. Neighbouring columns have the stated correlation."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((columns, rows))
    for j in range(1, columns if correlation else 0):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    signal = np.array([2, -1.5, 1, -1, 0.5]) @ X[np.arange(5) * columns // 5]
    return X.T, signal + rng.standard_normal(rows)


def waves(X):
    """Their size falls from one column to the next, and the first two columns interact."""
    order = np.arange(X.shape[1])
    return np.sin(2 * X + order) @ (1 / (1 + order)) + X[:, 0] * X[:, min(1, order[-1])] / 2


def smooth_function(rows, columns, seed=0, likelihood="gaussian"):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, columns))
    f = waves(X)
    if likelihood == "bernoulli":
        return X, 1.0 * (rng.logistic(size=rows) < f)
    if likelihood == "poisson":
        return X, rng.poisson(np.exp(f))
    return X, f + 0.3 * rng.standard_normal(rows)


def _binary(rng, table, eta):
    return table.assign(y=(rng.logistic(size=len(table)) < eta) * 1)


def logistic(rows, columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return _binary(rng, table, table.to_numpy() @ rng.normal(size=columns) / columns**0.5 - 0.5)


def small_groups(groups, size, sd):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(groups).repeat(size), "x": rng.normal(size=groups * size)})
    return _binary(rng, table, table["x"] / 2 + rng.normal(0, sd, groups).repeat(size))


def grouped(name, factors):
    table = pd.read_csv(next((REFERENCE / "mixed").glob(f"{name}.csv*")))
    return table.astype(dict.fromkeys(factors, "category"))


def frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)
