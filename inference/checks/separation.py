"""Coefficients that the rows bound on one side only, so that their prior decides their size.

Konis, "Linear programming algorithms for detecting separated data in binary logistic regression
models".
"""

import numpy as np
import scipy

from priorly.models import Columns, Likelihood, Observed

_MAX_COLUMNS = 200
_NAMED = 5
_CONSEQUENCE = (
    "so the data set no limit to the effect. Its sign can be trusted more than its size, which "
    "comes from the prior."
)


def separating_direction(X: np.ndarray, sides: np.ndarray) -> np.ndarray | None:
    """Weights of the columns along which no row's likelihood falls, and some row's rises.

    `sides` is each row's `Likelihood.unbounded_side`. The programme starts from a few rows, and
    takes in those that its solution violates.
    """
    if not sides.any():
        return None
    gain, batch = sides @ X, 100 + 5 * X.shape[1]
    used = np.unique(np.linspace(0, len(X) - 1, batch).astype(int))
    while True:
        free, held = used[sides[used] != 0], used[sides[used] == 0]
        found = scipy.optimize.linprog(
            -gain,
            A_ub=-X[free] * sides[free, None],
            b_ub=np.zeros(len(free)),
            A_eq=X[held],
            b_eq=np.zeros(len(held)),
            bounds=(-1, 1),
        )
        if not found.success or -found.fun < 1e-5:
            return None
        moved = X @ found.x
        violation = np.where(sides == 0, np.abs(moved), -sides * moved)
        violation[used] = 0
        if violation.max() < 1e-7:
            return found.x
        used = np.union1d(used, np.argsort(-violation)[:batch])


def _separates_alone(x: np.ndarray, sides: np.ndarray, intercept: bool) -> bool:
    def rises(x: np.ndarray) -> bool:
        below, above = x[sides <= 0].max(initial=-np.inf), x[sides >= 0].min(initial=np.inf)
        return below <= above if intercept else below <= 0 <= above

    return bool(np.ptp(x)) and (rises(x) or rises(-x))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    return ", ".join(map(repr, names[:_NAMED])) + more


def separation_notes(likelihood: Likelihood, rows: Observed, columns: Columns) -> tuple[str, ...]:
    """`rows` must be all the rows."""
    X, names, seen = rows.X[:, : len(columns.names)], np.array(columns.names), rows.size > 0
    if likelihood.is_gaussian or not seen.any():
        return ()
    X, sides = X[seen], likelihood.unbounded_side(rows.y, rows.size)[seen]
    if abs(sides.sum()) == len(sides):
        return ("Every row has the same extreme response, so only the priors limit the fit.",)
    counts = np.ones(len(X)) if rows.counts is None else rows.counts[seen]
    is_lone = (counts @ (X != 0) == 1) & (counts.sum() > 2)
    is_alone = np.array([_separates_alone(x, sides, columns.intercept) for x in X.T], dtype=bool)
    notes = []
    if lone := names[is_lone].tolist():
        notes.append(
            f"Only one row differs from 0 in {_listed(lone)}, so that row and the prior decide "
            "the coefficient."
        )
    if alone := names[is_alone & ~is_lone].tolist():
        notes.append(f"The responses are separated by {_listed(alone)}, {_CONSEQUENCE}")
    if not is_alone.any() and 0 < X.shape[1] <= min(_MAX_COLUMNS, len(X) - 2):
        X = (X - columns.intercept * X.mean(axis=0)) / np.where(np.ptp(X, axis=0), X.std(axis=0), 1)
        found = separating_direction(
            np.hstack([X, np.ones((len(X), int(columns.intercept)))]), sides
        )
        if found is not None:
            sizes = np.abs(found[: len(names)]) * (np.ptp(X, axis=0) > 0)
            leading = names[np.argsort(-sizes)[: np.sum(sizes > 0.1 * sizes.max())]].tolist()
            notes.append(
                f"The responses are separated by {_listed(leading)} together, {_CONSEQUENCE}"
            )
    return tuple(notes)
