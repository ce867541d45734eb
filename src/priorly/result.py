"""What every fit offers, whatever its model."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from priorly.data import Encoding, Rows
from priorly.inference import Convergence, Loo, Sampled, Verdict, by_parameter
from priorly.models import InputError, interval_ends, numerics

from .effects import effect_grid
from .prediction import Predicts
from .problems import sizes
from .views import View

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


AnyFit = TypeVar("AnyFit", bound="Fit")


class FailedChecksWarning(UserWarning):
    """A fit failed its checks, and its results should not be relied on."""


@dataclass(eq=False, repr=False)
class Fit(Predicts):
    """A posterior, with its verdict.

    `rows` holds the encoded rows that row-wise results use: all, or a sample of a large table.
    """

    encoding: Encoding
    rows: Rows
    num_rows: int
    fingerprint: str
    sampled: Sampled
    seed: int

    @property
    def title(self) -> str:
        """The model in a few words."""
        raise NotImplementedError

    @property
    def priors(self) -> dict[str, str]:
        """The priors in force, in words."""
        raise NotImplementedError

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """For each variable that has several values, their names."""
        raise NotImplementedError

    def _model_notes(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _map_comparison(self, prob: float) -> pd.DataFrame:
        raise NotImplementedError

    def _leave_one_out(self) -> tuple[np.ndarray, str]:
        raise NotImplementedError

    def _importances(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def log_prior(self) -> np.ndarray:
        """The log density of the outermost priors, by chain and draw, for sensitivity analysis."""
        raise NotImplementedError

    def exact_quantiles(self, probs: Any) -> pd.DataFrame | None:
        """Each parameter's exact quantiles, a column for each of `probs`, where they exist."""
        return None

    @property
    def sampler(self) -> str:
        return self.sampled.sampler

    @property
    def shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        return next(iter(self.sampled.posterior.values())).shape[:2]

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know about the data and the computation."""
        notes = list(self._model_notes())
        if self.rows.dropped:
            notes.append(f"Dropped {self.rows.dropped:,} row(s) with missing values.")
        notes += self.encoding.notes
        if invalid := int(np.sum(self.sampled.stats.get("invalid_proposals", 0))):
            notes.append(f"Rejected {invalid:,} proposal(s) whose density could not be computed.")
        return tuple(notes)

    def check(self) -> Verdict:
        """The verdict: `.passed`, and `.table` with a row for each check."""
        return self.sampled.verdict

    def _heading(self) -> str:
        chains, draws = self.shape
        lines = [
            repr(self.check()),
            f"{self.title}, for {self.encoding.response}, on {self.num_rows:,} rows.",
            f"Sampler: {self.sampler}, {chains} chains of {draws:,} draws, seed {self.seed}.",
            "Priors:",
            *(f"  {name}: {prior}" for name, prior in self.priors.items()),
            *self.notes,
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _num_draws(self) -> int:
        return int(np.prod(self.shape))

    def pooled(self) -> dict[str, np.ndarray]:
        """Each variable's draws, with the chains joined."""
        count = self._num_draws()
        return {
            name: each.reshape(count, *each.shape[2:])
            for name, each in self.sampled.posterior.items()
        }

    def parameters(self) -> dict[str, np.ndarray]:
        """Draws by chain for each row of the summary. A latent `f` is left to `idata`."""
        posterior = self.sampled.posterior
        shown = {name: each for name, each in posterior.items() if name != "f"} or posterior
        return dict(zip(*by_parameter(shown, self.labels), strict=True))

    def _by_name(self, values: dict[str, np.ndarray]) -> dict[str, float]:
        if not values:
            return {}
        shaped = {name: np.asarray(each)[None, None] for name, each in values.items()}
        names, flat = by_parameter(shaped, self.labels)
        return dict(zip(names, flat.ravel(), strict=True))

    @cached_property
    def _convergence(self) -> pd.DataFrame:
        found = Convergence.of(self.parameters(), {})
        columns = {"ess_bulk": found.ess_bulk, "ess_tail": found.ess_tail, "r_hat": found.rhat}
        return pd.DataFrame(columns, index=found.names)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """A row for each parameter, with its central `prob` interval and diagnostics."""
        parameters = self.parameters()
        values = np.reshape(list(parameters.values()), (len(parameters), -1))
        frame = _described(values, prob, pd.Index(list(parameters), name="parameter"))
        frame["prob_positive"] = (values > 0).mean(axis=1)
        return View.of(
            frame.join(self._convergence), self._heading(), f"{100 * prob:g}% intervals."
        )

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws as ArviZ holds them."""
        return self.build_idata()

    def build_idata(self) -> "xr.DataTree":
        from arviz_base import from_dict

        dimensions = {name: ["term" if name == "coef" else f"{name}_input"] for name in self.labels}
        coordinates = {dimensions[name][0]: list(own) for name, own in self.labels.items()}
        groups = {
            "posterior": self.sampled.posterior,
            "sample_stats": self.sampled.stats,
            "observed_data": {"y": self.rows.y},
        }
        return from_dict(
            {name: group for name, group in groups.items() if group},
            sample_dims=["chain", "draw"],
            dims=dimensions | {"f": ["row"], "y": ["row"]},
            coords=coordinates,
            attrs={"posterior": {"priorly": self._heading(), "inference_library": "priorly"}},
            index_origin=0,
            check_conventions=False,
        )

    @numerics()
    def compare_map(self, prob: float = 0.95) -> pd.DataFrame:
        """Point estimates beside the posterior. `gap` is (mean - map) in posterior sds.

        `attrs["finding"]` says in words what the posterior changed.
        """
        frame = self._map_comparison(prob)
        return View.of(frame, self._heading(), frame.attrs["method"], frame.attrs["finding"])

    @cached_property
    def _loo(self) -> Loo:
        values, method = self._leave_one_out()
        return Loo(values[0], values[1], values[2], self.num_rows, method)

    @numerics()
    def loo(self) -> Loo:
        """Each row's density given the others. Their sum, `.elpd`, estimates predictive skill."""
        return self._loo

    @numerics()
    def relevance(self, prob: float = 0.95) -> pd.DataFrame:
        """For each input, the sd of the part of the function that involves it, over the sd of y.

        For binary or count data it is the sd itself, in log odds or log rate.
        """
        importances = self._importances()
        if not importances:
            raise InputError("The model has no inputs.")
        index = pd.Index(list(importances), name="input")
        frame = _described(np.array(list(importances.values())), prob, index)
        return View.of(frame.sort_values("mean", ascending=False), self._heading())

    def effect(self, name: str, by: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """The mean response along one input, with the others at typical values.

        The index holds the input's values, and those of `by` if it is given.
        """
        grid = effect_grid(self.encoding, name, by)
        return self.predict(grid, prob, "mean").set_axis(
            grid.set_index([name, by] if by else name).index
        )

    @numerics()
    def replicates(self, count: int = 50, max_rows: int = 500) -> tuple[np.ndarray, np.ndarray]:
        """The response at up to `max_rows` fitted rows, and `count` simulations of it."""
        rng = np.random.default_rng(self.seed)
        chosen = np.sort(rng.permutation(len(self.rows.y))[:max_rows])
        X, size = self.rows.X[chosen], sizes(self.rows)[chosen]
        return self.rows.y[chosen], self.predictor.draws(rng, X, size, count, "observation")

    def plot_effect(self, name: str, by: str | None = None, prob: float = 0.95) -> "Figure":
        """A figure of `effect`."""
        from priorly import reports

        return reports.plot_effect(self, name, by=by, prob=prob)

    def report(self, path: str | PathLike = "report.html") -> Path:
        """Write one self-contained HTML page."""
        from priorly import reports

        return reports.write_report(self, path)

    def save(self, path: str | PathLike) -> Path:
        """Write one netCDF file, which `priorly.load` and ArviZ open."""
        from .saving import save

        return save(self, path)


def _described(values: np.ndarray, prob: float, index: pd.Index) -> pd.DataFrame:
    low, high = interval_ends(prob)
    lower, median, upper = np.quantile(values, [low, 0.5, high], axis=1)
    columns = {"mean": values.mean(axis=1), "sd": values.std(axis=1, ddof=1), "median": median}
    return pd.DataFrame(columns | {"lower": lower, "upper": upper}, index=index)


def warn_if_failed(fit: AnyFit) -> AnyFit:
    if not fit.check().passed:
        # Past this function, its caller and that one's `numerics` scope.
        warnings.warn(repr(fit.check()), FailedChecksWarning, stacklevel=4)
    return fit
