"""The likelihood of a model with groups, with their effects integrated out at their mode.

That is exact under Gaussian noise, and otherwise Laplace's approximation. The effects are
whitened, so that a singular covariance is no special case: Bates, Mächler, Bolker and Walker,
"Fitting linear mixed-effects models using lme4".
"""

from typing import NamedTuple, cast

import jax
import numpy as np
from scipy import linalg, sparse

from ..columns import Observed
from ..errors import InputError
from ..hyperparameters import Hyper, Values, is_inferred
from ..likelihoods import Likelihood
from ..model import Model
from ..runtime import Array, compiled, to_numpy
from ..terms.coefficients import Coefficients
from ..terms.group import Group
from ..terms.offset import Offset

# The largest factor is eliminated level by level. These are the other effects and coefficients.
MAX_DENSE = 2500


@compiled
def _derivatives(likelihood: Likelihood, values: Values, eta: Array, rows: Observed) -> tuple:
    """The log likelihood, with its first and second derivative in each row's eta."""

    def total(eta: Array) -> Array:
        each = likelihood.log_density(eta, rows.y, rows.size, values)
        return (each if rows.counts is None else each * rows.counts).sum()

    (value, first), (_, second) = jax.jvp(jax.value_and_grad(total), (eta,), (0 * eta + 1,))
    return value, first, second


class Mode(NamedTuple):
    """`weights` are the intercept's and the basis's. `curvature` is theirs, if they were free."""

    weights: np.ndarray
    white: np.ndarray
    log_likelihood: float
    curvature: np.ndarray


class Penalty(NamedTuple):
    """The priors of a term's intercept and weights."""

    term: Coefficients
    scale: float

    @property
    def _level(self) -> tuple[float, float]:
        """The precision and the mean of the first weight's prior, if it is an intercept's."""
        prior: Hyper = getattr(self.term.intercept, "prior", None)
        return (float(prior.scale) ** -2, float(prior.loc)) if is_inferred(prior) else (0.0, 0.0)

    def _flats(self, weights: np.ndarray) -> int:
        return len(weights) - len(self.term.errors) + self.term.flats

    def __call__(self, weights: np.ndarray) -> float:
        (precision, mean), own = self._level, weights[self._flats(weights) :]
        log_prior = np.sum(self.term.prior.log_density(own, self.scale)) if len(own) else 0.0
        return float(precision * np.sum((weights[:1] - mean) ** 2) / 2 - log_prior)

    def step(self, weights: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """To the mode of the prior times a quadratic log likelihood."""
        (precision, mean), flats = self._level, self._flats(weights)
        shift, curvature = gradient + curvature @ weights, curvature.copy()
        curvature[:1, :1] += precision
        shift[:1] += precision * mean
        given = linalg.solve(
            curvature[:flats, :flats], np.c_[curvature[:flats, flats:], shift[:flats]]
        )
        left = np.c_[curvature[flats:, flats:], shift[flats:]] - curvature[flats:, :flats] @ given
        if self.term.prior.is_gaussian:
            own = np.linalg.solve(left[:, :-1] + np.eye(len(left)) / self.scale**2, left[:, -1])
        else:
            squares, axes = np.linalg.eigh(left[:, :-1])
            kept = squares > 1e-12 * squares[-1]
            roots, axes = np.sqrt(squares[kept]), axes[:, kept]
            A, b = (axes * roots).T, left[:, -1] @ axes / roots
            own = self.term.prior.mode(A, b, 1.0, self.scale)
        return np.append(given[:, -1] - given[:, :-1] @ own, own) - weights


class Laplace:
    """eta = offset + D · weights + Z · white. Each search starts from the last mode."""

    def __init__(self, model: Model, rows: Observed) -> None:
        self.model, self.term = model, cast(Coefficients, model.terms[0])
        term, level = self.term, self.term.intercept
        groups = (each for each in model.terms if isinstance(each, Group))
        self.groups = sorted(groups, key=lambda each: -each.information.size)
        offsets = [each.column for each in model.terms if isinstance(each, Offset)]
        if len(model.terms) > 1 + len(offsets) + len(self.groups):
            raise InputError("With s(), gp() or a formula for sigma, there is no point estimate.")
        X = rows.X[:, : len(term.centre)] - (0.0 if level is None else level.means)
        self.offset, self.D = (
            X @ term.centre + rows.X[:, offsets].sum(axis=1),
            X @ term.basis.matrix,
        )
        start = np.zeros(len(term.errors))
        if level is not None and level.is_fixed:
            self.offset = self.offset + level.prior
        elif level is not None:
            self.D, start = (
                np.column_stack([np.ones(len(X)), self.D]),
                np.append(level.guess, start),
            )
        self.width, sizes = len(start), [each.information.size for each in self.groups]
        if (dense := sum(sizes[1:]) + self.width) > MAX_DENSE:
            raise InputError(
                f"A point estimate takes {MAX_DENSE:,} coefficients and effects beside those of "
                f"the largest factor, and this model has {dense:,}."
            )
        per_row = self.width + sum(len(each.names) for each in self.groups)
        # Rough seconds for one step.
        self.cost = len(X) * (1e-7 * len(self.groups) + 2e-9 * per_row**2) + 3e-11 * dense**3
        self._designs = [each.design(rows.X) for each in self.groups]
        self._rows, self._ends = jax.device_put(rows._replace(X=None)), np.cumsum(sizes)
        self._last = Mode(start, np.zeros(sum(sizes)), -np.inf, np.zeros((0, 0)))

    def _whitened(self, values: Values) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each group: where each row's effects lie among its own, and their multipliers."""
        return [
            (
                levels[:, None] * Z.shape[1] + np.arange(Z.shape[1]),
                (Z - x.centre) @ x.centred_root(values),
            )
            for x, (levels, Z) in zip(self.groups, self._designs, strict=True)
        ]

    def mode(
        self, values: Values, weights: np.ndarray | None = None, penalty: Penalty | None = None
    ) -> Mode:
        """Of the effects, and of the weights unless they are given, by Newton's method."""
        parts, likelihood = self._whitened(values), self.model.likelihood
        first = _by_rows(parts[:1], self._ends[:1])
        rest = _by_rows(parts[1:], self._ends[1:] - self._ends[0], len(self.D))
        own, split = {name: values[name] for name in likelihood.parameters}, self._ends[0]
        D = self.D if weights is None else self.D[:, :0]
        weights, white = self._last.weights if weights is None else weights, self._last.white

        def at(weights: np.ndarray, white: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            eta = self.offset + self.D @ weights + first @ white[:split] + rest @ white[split:]
            total, slopes, bends = to_numpy(_derivatives(likelihood, own, eta, self._rows))
            height = total - white @ white / 2 - (penalty(weights) if penalty else 0.0)
            # A heavy-tailed likelihood curves the wrong way at its outliers.
            return height, slopes, np.maximum(-bends, 0.0)

        height, slopes, precisions = at(weights, white)
        for _ in range(100 if np.isfinite(height) else 0):
            try:
                system = _System(first, parts[0][1].shape[1], rest, D, precisions)
                gradient = np.append(slopes @ first, slopes @ rest) - white
                along, across = system.step(gradient, slopes @ D, weights, penalty)
            except (np.linalg.LinAlgError, ValueError):
                break
            gain = across @ across + along @ system.curvature @ along
            along = along if D.size else 0 * weights
            for length in 0.5 ** np.arange(30):
                found = at(weights + length * along, white + length * across)
                if found[0] >= height - 1e-11 * (1 + abs(height)):
                    break
            else:
                break
            weights, white = weights + length * along, white + length * across
            height, slopes, precisions = found
            if (
                gain < 1e-17
                or (likelihood.is_gaussian and penalty is None)
                or length * gain < 1e-19
            ):
                log_likelihood = height - system.log_determinant / 2
                self._last = Mode(weights, white, log_likelihood, system.curvature)
                return self._last
        return self._last._replace(log_likelihood=-np.inf)

    def sites(self, values: Values, mode: Mode) -> Values:
        """The coefficients and the effects in the user's units."""
        term, level = self.term, self.term.intercept
        coef = term.centre + term.basis.matrix @ mode.weights[self.width - len(term.errors) :]
        found = {"coef": coef}
        if level is not None and not level.is_fixed:
            found["intercept"] = mode.weights[0] - level.means @ coef
        for each, white in zip(self.groups, np.split(mode.white, self._ends[:-1]), strict=True):
            effects = white.reshape(each.information.shape) @ each.centred_root(values).T
            found[each.effects_name] = each.uncentred(effects)
        return found


def _by_rows(
    parts: list[tuple[np.ndarray, np.ndarray]], ends: np.ndarray, rows: int = 0
) -> sparse.csr_array:
    if not parts:
        return sparse.csr_array((rows, 0))
    starts = np.append(0, ends[:-1])
    places = np.hstack([own + start for (own, _), start in zip(parts, starts, strict=True)])
    entries = np.hstack([own for _, own in parts])
    pointers = np.arange(0, entries.size + 1, entries.shape[1])
    return sparse.csr_array((entries.ravel(), places.ravel(), pointers), (len(entries), ends[-1]))


class _System:
    """The curvature in the `first` factor's effects, the `rest`, and the weights of `D`.

    Each is eliminated in turn. The first's block is diagonal, in blocks of `size`.
    """

    def __init__(
        self,
        first: sparse.csr_array,
        size: int,
        rest: sparse.csr_array,
        D: np.ndarray,
        precisions: np.ndarray,
    ) -> None:
        Z, levels = first.data.reshape(-1, size), first.indices[::size] // size
        count, weighted = first.shape[1] // size, precisions[:, None] * D
        sums = [np.bincount(levels, precisions * a * b, count) for a in Z.T for b in Z.T]
        roots = np.linalg.cholesky(np.eye(size) + np.transpose(sums).reshape(count, size, size))
        inverses = np.linalg.inv(roots) if size > 1 else 1 / roots
        self._whiten = sparse.bsr_array((inverses, np.arange(count), np.arange(count + 1))).tocsr()
        heavier = sparse.diags_array(precisions) @ rest
        self._to_rest = self._whiten @ (heavier.T @ first).T
        self._to_weights = self._whiten @ (first.T @ weighted)
        left = (rest.T @ heavier).toarray() - (self._to_rest.T @ self._to_rest).toarray()
        self._root = np.linalg.cholesky(left + np.eye(len(left)))
        self._between = self._solve(rest.T @ weighted - self._to_rest.T @ self._to_weights)
        explained = self._to_weights.T @ self._to_weights + self._between.T @ self._between
        self.curvature = D.T @ weighted - explained
        diagonals = np.diagonal(roots, axis1=1, axis2=2), np.diagonal(self._root)
        self.log_determinant = 2 * sum(np.log(each).sum() for each in diagonals)

    def _solve(self, right: np.ndarray, trans: int = 0) -> np.ndarray:
        if not right.size:
            return right
        return linalg.solve_triangular(self._root, right, trans, lower=True, check_finite=False)

    def step(
        self, gradient: np.ndarray, own: np.ndarray, weights: np.ndarray, penalty: Penalty | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """In the weights and the effects. `gradient` is the effects', and `own` the weights'."""
        first = self._whiten @ gradient[: self._whiten.shape[0]]
        rest = self._solve(gradient[len(first) :] - first @ self._to_rest)
        own = own - first @ self._to_weights - rest @ self._between
        if penalty is None or not len(own):
            along = np.linalg.solve(self.curvature, own)
        else:
            along = penalty.step(weights, own, self.curvature)
        rest = self._solve(rest - self._between @ along, 1)
        first = (first - self._to_rest @ rest - self._to_weights @ along) @ self._whiten
        return along, np.append(first, rest)
