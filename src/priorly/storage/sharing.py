"""A fit without its rows, for sharing."""

from dataclasses import replace

import numpy as np

from priorly.models import InputError, Summary, with_ones

from ..binding import Problem, observed


def _reveals_a_row(problem: Problem, summary: Summary) -> bool:
    """Sums of products give away any row of leverage 1, such as the only one of its level."""
    rows = observed(problem.rows)
    factor = summary.moved_to(summary.means).factor[:, :-1]
    lengths = np.maximum(np.linalg.norm(factor, axis=0), 1e-300)
    X = rows.X[:, : len(problem.encoding.columns)]
    centred = with_ones(X - summary.means[:-1]) * np.sqrt(rows.size)[:, None]
    leverages = np.sum((centred / lengths @ np.linalg.pinv(factor / lengths, 1e-10)) ** 2, axis=1)
    # A large table's sample may miss such a row, but not that its indicator is 1 only once.
    squares = np.sum(summary.uncentred()[:, 1:-1] ** 2, axis=0)
    sums = summary.means[:-1] * summary.total_weight
    is_lone = np.isclose(sums, squares) & (squares > 0) & (sums < 1.5 * rows.size.max(initial=1))
    return bool(leverages.max(initial=0) > 0.99 or is_lone.any())


def without_rows(problem: Problem) -> Problem:
    """The sums of products stay, unless they would give away a row."""
    if problem.model.row_variables:
        raise InputError("A GP predicts from its rows, so it cannot be saved without them.")
    summary = problem.summary
    if summary is not None:
        # Its origin is made of the rows' own values.
        summary = None if _reveals_a_row(problem, summary) else summary.moved_to(summary.means)
    model = replace(problem.model, terms=tuple(x.without_rows() for x in problem.model.terms))
    return replace(problem, model=model, rows=problem.rows.at(slice(0)), summary=summary)
