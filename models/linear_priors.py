"""The priors in force for a linear model, once its defaults have met the data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from scipy import linalg

from .errors import InputError, name_hint
from .hyper import describe_all, format_numbers, resolve
from .linear import Linear, Regression, Scales
from .priors import FAMILIES, Gaussian, ScaledPrior
from .summary import Summary

# Under the default prior, an exact fit holds sigma near this share of sd(y).
NOISE_FLOOR = 1e-9


class Design(NamedTuple):
    """The columns of X, and the combinations of them that a standardised prior acts on."""

    columns: tuple[str, ...]
    terms: tuple[str, ...]
    intercept: bool
    basis: np.ndarray
    basis_terms: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LinearPriors:
    """coef = basis @ c. Where `penalized`, c = mean + root · weights; elsewhere c is flat."""

    family: str
    scales: Scales
    columns: tuple[str, ...]
    intercept: bool
    basis: np.ndarray
    penalized: np.ndarray
    mean: np.ndarray
    root: np.ndarray
    standardized: bool
    noise_floor: float
    notes: tuple[str, ...]

    @classmethod
    def of(cls, model: Linear, design: Design, summary: Summary) -> "LinearPriors":
        prior = model.prior
        scaled = isinstance(prior, ScaledPrior)
        default = scaled and prior.is_default
        standardized = scaled and (default if model.standardize is None else model.standardize)
        mean, root = _location_and_shape(prior, len(design.columns))
        shaped = root.ndim == 2 or bool(mean.any())
        if root.ndim == 2 and model.unpenalized:
            raise InputError("With cov, give a term a large variance instead of unpenalized.")

        # Centred columns if there is an intercept, and the columns themselves if not.
        rows = summary.factor[1:, 1:] if design.intercept else summary.uncentred()[:, 1:]
        rows = rows / np.sqrt(summary.total_weight)
        notes = _constant_columns(design, summary)
        basis, terms = design.basis, design.basis_terms
        if shaped or not standardized:
            basis, terms = np.eye(len(design.columns)), design.terms
        spreads = np.linalg.norm(rows[:, :-1] @ basis, axis=0)
        penalized = ~_flat_columns(model, design, basis, terms) & scaled
        estimable = spreads > 1e-13 * (np.linalg.norm(rows[:, :-1], axis=0) @ np.abs(basis))
        kept = estimable | (penalized & (shaped or not (standardized or default)))
        kept[~penalized & kept] = _independent(basis[:, ~penalized & kept])

        if not shaped:
            mean, root = np.zeros(len(kept)), np.ones(len(kept))
        if standardized:
            units = np.where(estimable, spreads, 1.0)
            mean, root = mean / units, (root.T / units).T
        penalized, spreads = penalized[kept], spreads[kept]
        unit = 1.0
        if not standardized and spreads[penalized].any():
            unit = float(np.sqrt(np.mean(spreads[penalized] ** 2)))
        # Sigma is the noise at weight 1, so the defaults follow the units of the weights too.
        typical_root_weight = np.sqrt(summary.total_weight / summary.rows)
        noise_unit = float(np.linalg.norm(rows[:, -1]) * typical_root_weight)
        return cls(
            family=prior.family if penalized.any() else "flat",
            scales=_scales(
                model, summary.rows, int(penalized.sum()), noise_unit, unit * typical_root_weight
            ),
            columns=design.columns,
            intercept=design.intercept,
            basis=basis[:, kept],
            penalized=penalized,
            mean=mean[kept],
            root=root if root.ndim == 2 else root[kept],
            standardized=bool(standardized),
            noise_floor=NOISE_FLOOR * noise_unit if model.sigma is None else 0.0,
            notes=notes,
        )

    def on_rows(self, X: np.ndarray, y: np.ndarray | None, weights: np.ndarray) -> Regression:
        """The plain, row-by-row problem."""
        return Regression(
            FAMILIES[self.family],
            self.scales,
            self.mean,
            self.root,
            self.penalized,
            ones=np.sqrt(weights) if self.intercept else None,
            X=X @ self.basis * np.sqrt(weights)[:, None],
            y=None if y is None else y * np.sqrt(weights),
            log_weight=np.log(weights).sum(),
        )

    def require_room_for(self, summary: Summary) -> None:
        """Refuse more rows in which a column varies that these priors left out as constant."""
        revived = ~self.basis.any(axis=1) & (summary.sds[:-1] > 0)
        if revived.any():
            raise InputError(
                f"Column {self.columns[np.argmax(revived)]!r} was constant in the first fit, which "
                "therefore has no prior for it. Fit all the rows afresh."
            )

    def names_in(self, chosen: np.ndarray) -> list[str]:
        """The columns of X that the chosen columns of the basis are made from."""
        return [self.columns[j] for j in np.flatnonzero(self.basis[:, chosen].any(axis=1))]

    def describe(self) -> dict[str, str]:
        coef = "Flat()"
        if self.family != "flat":
            scale = "scale" if self.scales.ratio is None else "ratio · sigma"
            shape = " with the stated cov" if self.root.ndim == 2 else ""
            inputs = "standardised inputs" if self.standardized else "the inputs as they are"
            mean = format_numbers(self.mean)
            coef = f"{self.family.title()}({mean}, {scale}){shape}, on {inputs}"
            if not self.penalized.all():
                coef += f"; flat for {', '.join(self.names_in(~self.penalized))}"
        intercept = {"intercept": "Flat()"} if self.intercept else {}
        return {"coef": coef, **intercept, **describe_all(self.scales.stated())}


def _scales(model: Linear, rows: int, columns: int, noise_unit: float, input_unit: float) -> Scales:
    sigma = model.sigma
    if sigma is None:
        if not noise_unit > 0:
            cause = "There is only one row" if rows == 1 else "The response is constant"
            raise InputError(
                f"{cause}, so the data say nothing about the noise. "
                "Fix it, as in Linear(sigma=1.0), or add rows that differ."
            )
        sigma = dist.Exponential(np.float64(1 / noise_unit), validate_args=False)
    scales, prior = Scales(resolve("sigma", sigma)), model.prior
    if not columns:
        return scales
    if prior.ratio is not None:
        return scales._replace(ratio=resolve("ratio", prior.ratio))
    if prior.scale is not None or getattr(prior, "cov", None) is not None:
        return scales._replace(scale=resolve("scale", 1.0 if prior.scale is None else prior.scale))
    typical = np.float64(prior.typical_ratio(rows, columns) / input_unit)
    return scales._replace(ratio=resolve("ratio", dist.HalfCauchy(typical, validate_args=False)))


def _location_and_shape(prior: object, columns: int) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(prior, Gaussian):
        return np.zeros(columns), np.ones(columns)
    if isinstance(prior.mean, dist.Distribution):
        raise InputError("The Gaussian prior's mean must be numbers, not a distribution.")
    mean = resolve("The prior's mean", prior.mean, (columns,), positive=False)
    if prior.cov is None:
        return mean, np.ones(columns)
    cov = np.asarray(prior.cov)
    if cov.shape != (columns, columns) or cov.dtype.kind not in "iuf":
        raise InputError(
            f"cov must be a {columns} × {columns} matrix of numbers, a row for each coefficient "
            f"(the intercept is not one), but has shape {cov.shape}."
        )
    if not np.isfinite(cov).all() or np.abs(cov - cov.T).max() > 1e-8 * np.abs(cov).max():
        raise InputError("cov must be finite and symmetric.")
    try:
        return mean, np.linalg.cholesky(cov.astype(float))
    except np.linalg.LinAlgError:
        raise InputError("cov must be positive definite.") from None


def _constant_columns(design: Design, summary: Summary) -> tuple[str, ...]:
    if not design.intercept or summary.rows < 2:
        return ()
    constant = np.flatnonzero(summary.sds[:-1] == 0)
    for column in constant:
        if summary.origin[column] == 1:
            raise InputError(
                f"Column {design.columns[column]!r} is all ones, which repeats the intercept. "
                "Remove it, or pass intercept=False."
            )
    return tuple(
        f"Column {design.columns[column]!r} is constant, so its effect cannot be estimated."
        for column in constant
    )


def _flat_columns(
    model: Linear, design: Design, basis: np.ndarray, terms: tuple[str, ...]
) -> np.ndarray:
    flat = np.zeros(len(terms), dtype=bool)
    for given in model.unpenalized:
        name = given
        if isinstance(given, int | np.integer) and 0 <= given < len(design.columns):
            name = design.columns[given]
        if name in design.terms:
            flat |= np.array(terms) == name
        elif name in design.columns:
            column = design.columns.index(name)
            if terms is not design.terms and design.terms.count(design.terms[column]) > 1:
                raise InputError(
                    f"A standardised prior treats the levels of {design.terms[column]!r} alike. "
                    f"Name that whole term in unpenalized, not {name!r}."
                )
            own_term = np.array(terms) == design.terms[column]
            flat |= own_term & (basis[column] != 0)
        else:
            hint = name_hint(given, design.terms)
            raise InputError(f"unpenalized names {given!r}, which is not among the terms. {hint}")
    return flat


def _independent(basis: np.ndarray) -> np.ndarray:
    """Which columns to keep, since one indicator for every level is one too many when flat."""
    kept = np.ones(basis.shape[1], dtype=bool)
    if np.count_nonzero(basis) > basis.shape[1] or basis.shape[1] > len(basis):
        factor, order = linalg.qr(basis / np.linalg.norm(basis, axis=0), mode="r", pivoting=True)
        kept[order[np.count_nonzero(np.abs(np.diagonal(factor)) > 1e-12) :]] = False
    return kept
