"""Prediction at new rows, which fits, exact posteriors and point estimates share."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np
import pandas as pd

from priorly.data import Encoding, NewRows, Rows, chunks
from priorly.data.read.tables import is_path, with_numbers
from priorly.inference import require_count
from priorly.models import (
    InputError,
    Observed,
    Predictor,
    Selection,
    check_target,
    interval_ends,
    numerics,
)
from priorly.models.prediction.by_groups import GroupPredictor

from ..binding import Roles, observed, require_roles
from .views import View

_OF_GROUPS = {
    "own": ", in each row's own group",
    "typical": ", in the typical group, whose effects are zero",
    "average": ", averaged over the population of groups",
}


class Predicts:
    """In each method, `new` is a table, matched by name, a file's path, or an array.

    `weights`, `exposure` or `trials` describe the new rows. They default to the column that the
    fit used, which is required wherever it changes the answer. `counts` never does: each result
    is for one occurrence of its row.

    `groups` is "own" for the effects of each row's level, and a fresh effect for a new label;
    "typical" for effects of zero; or "average" for the mean over the population of groups. The
    last two need no group column.
    """

    encoding: Encoding
    predictor: Predictor

    def _heading(self) -> str:
        return "\n".join(self.encoding.notes)

    def _roles(self, roles: Roles) -> dict[str, Any]:
        require_roles(self.predictor.likelihood, **roles)
        return dict(roles)

    def _inside(self, rows: Rows | NewRows) -> Observed:
        self.predictor.require_inside(rows.X)
        return observed(rows)

    def _what(self, of: str | None, default: str, component: str | None) -> tuple:
        """The last arguments of the predictor's methods."""
        check_target(of or default)
        if component is None:
            return (of or default,)
        self.predictor.require_component(component)
        if of == "observation" or (of == "mean" and not self.predictor.likelihood.is_additive):
            raise InputError("A component is a part of the latent function. Leave `of` out.")
        return "latent", component

    @numerics()
    def predict(
        self,
        new: Any,
        prob: float = 0.95,
        of: str | None = None,
        *,
        component: str | None = None,
        groups: str = "own",
        **roles: Unpack[Roles],
    ) -> pd.DataFrame:
        """The mean, sd and central `prob` interval for each row.

        An ordered response also has each level's probability, in columns such as "P(low)".

        Args:
            of: "observation" (the default) for a new response, noise included; "mean" for its
                expectation, which is a probability or a rate for binary or count data; "latent"
                for the function before its link.
            component: an s() or gp() of the formula, or the name of one term of a GP's sum of
                kernels, to predict that alone.
        """
        what = self._what(of, "observation", component)
        interval_ends(prob)
        predictor = GroupPredictor.around(self.predictor, groups)
        if is_path(new) and all(np.ndim(each) == 0 for each in self._roles(roles).values()):
            options = {"component": component, "groups": groups, **roles}
            frame = pd.concat(
                part for _, part in self.predict_chunks(new, prob=prob, of=of, **options)
            )
        else:
            rows = self.encoding.new_rows(
                new, what[0], "typical" if component else groups, **self._roles(roles)
            )
            X, _, size, *_ = self._inside(rows)
            prediction = predictor.predict(X, size, prob, *what)
            frame = pd.DataFrame(prediction._asdict(), index=rows.index)
            if self.predictor.likelihood.response == "ordered" and what[0] != "latent":
                levels = [f"P({each})" for each in self.encoding.response_levels or ()]
                frame[levels] = predictor.chances(X)
            frame.attrs["notes"] = rows.notes
        subject = f"the component {component!r}" if component else f"the {what[0]}"
        subject += _OF_GROUPS[groups] if self.encoding.groups else ""
        return View.of(
            frame,
            self._heading(),
            *frame.attrs["notes"],
            f"{100 * prob:g}% intervals for {subject}.",
        )

    def predict_chunks(
        self, source: Any, **options: Any
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Each piece of a file or folder with its predictions, in memory that rows do not add
        to."""
        done = 0
        for chunk in chunks(source):
            index = pd.RangeIndex(done, done + len(chunk))
            yield with_numbers(chunk, source), self.predict(chunk, **options).set_axis(index)
            done += len(chunk)

    @numerics()
    def draws(
        self,
        new: Any,
        of: str | None = None,
        *,
        component: str | None = None,
        num_draws: int | None = None,
        seed: int = 0,
        groups: str = "own",
        **roles: Unpack[Roles],
    ) -> np.ndarray:
        """Draws by rows, for contrasts and sums. `of` is "mean" unless stated.

        Draw k is the same function in every call with the same `num_draws` and `seed`, so results
        of separate calls can be combined. A smaller `num_draws` takes evenly spaced ones.
        """
        what = self._what(of, "mean", component)
        count = self._num_draws() if num_draws is None else num_draws
        require_count("num_draws", count, 1)
        rows = self.encoding.new_rows(
            new, what[0], "typical" if component else groups, **self._roles(roles)
        )
        X, _, size, *_ = self._inside(rows)
        require_count("seed", seed, 0)
        predictor = GroupPredictor.around(self.predictor, groups)
        return predictor.draws(Selection(count, self._num_draws(), seed), X, size, *what)

    def _num_draws(self) -> int:
        return 4000

    @numerics()
    def log_predictive(
        self, new: Any, y: Any = None, *, groups: str = "own", **roles: Unpack[Roles]
    ) -> np.ndarray:
        """The log density of each row's response: `y`, or else the one in `new`."""
        predictor = GroupPredictor.around(self.predictor, groups)
        rows = self.encoding.scored_rows(new, y, groups, **self._roles(roles))
        return predictor.log_predictive(self._inside(rows))
