"""scikit-learn estimators.

They take no `sample_weight`. For repeated rows, use `counts` in `priorly.fit`.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from priorly.fitting import fit
from priorly.models import GP, Linear, numerics

__all__ = ["BayesianGPRegressor", "BayesianLinearRegression", "BayesianLogisticRegression"]

_SAMPLING = ("sampler", "num_chains", "num_samples", "num_warmup")


class _Estimator(BaseEstimator):
    def _model(self) -> Linear | GP:
        raise NotImplementedError

    def _inputs(self, X: np.ndarray) -> np.ndarray:
        return X

    def _sample(self, X: np.ndarray, y: np.ndarray) -> None:
        seed = int(check_random_state(self.random_state).randint(2**31))
        options = {name: getattr(self, name) for name in _SAMPLING}
        self.fit_ = fit(
            self._model(), self._inputs(X), y.astype(float), seed=seed, progress=False, **options
        )

    def _new(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._inputs(validate_data(self, X, reset=False, dtype=np.float64))


class _Linear(_Estimator):
    def _inputs(self, X: np.ndarray) -> np.ndarray:
        return np.where(self._repeats_intercept, 0.0, X)

    def _sampled_means(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
        """Of the coefficients and the intercept."""
        # Transformers such as PolynomialFeatures add a column of ones, which the user cannot see.
        self._repeats_intercept = (X == 1).all(axis=0) & bool(self.fit_intercept)
        self._sample(X, y)
        draws = self.fit_.pooled()
        coef = draws["coef"].mean(axis=0) * ~self._repeats_intercept
        return coef, float(np.mean(draws.get("intercept", 0.0)))


class _Regressor(RegressorMixin, _Estimator):
    def _validated(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        return validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, dtype=np.float64)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean, and with `return_std` the sd of a new observation, noise included."""
        X = self._new(X)
        found = self.fit_.predict(X)
        mean, sd = (found[name].to_numpy(copy=True) for name in ("mean", "sd"))
        return (mean, sd) if return_std else mean


class BayesianLinearRegression(_Regressor, _Linear):
    """`priorly.Linear` as an estimator. `fit_` is the full fit, with its verdict."""

    def __init__(
        self,
        prior: Any = "gaussian",
        *,
        sigma: Any = None,
        fit_intercept: bool = True,
        standardize: bool | None = None,
        sampler: Any = "auto",
        num_chains: int = 4,
        num_samples: int | None = None,
        num_warmup: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.prior, self.sigma = prior, sigma
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.sampler, self.num_chains, self.random_state = sampler, num_chains, random_state
        self.num_samples, self.num_warmup = num_samples, num_warmup

    def _model(self) -> Linear:
        return Linear(
            self.prior, sigma=self.sigma, intercept=self.fit_intercept, standardize=self.standardize
        )

    def fit(self, X: Any, y: Any) -> Self:
        self.coef_, self.intercept_ = self._sampled_means(*self._validated(X, y))
        return self


class BayesianLogisticRegression(ClassifierMixin, _Linear):
    """`priorly.Linear(likelihood="bernoulli")` as a classifier of two classes.

    Its probabilities average over the posterior. `fit_` is the full fit, with its verdict.
    """

    def __init__(
        self,
        prior: Any = "gaussian",
        *,
        fit_intercept: bool = True,
        standardize: bool | None = None,
        sampler: Any = "auto",
        num_chains: int = 4,
        num_samples: int | None = None,
        num_warmup: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.prior, self.fit_intercept, self.standardize = prior, fit_intercept, standardize
        self.sampler, self.num_chains, self.random_state = sampler, num_chains, random_state
        self.num_samples, self.num_warmup = num_samples, num_warmup

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _model(self) -> Linear:
        return Linear(
            self.prior,
            likelihood="bernoulli",
            intercept=self.fit_intercept,
            standardize=self.standardize,
        )

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        classes, events = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} class(es). "
                "For more than two, wrap this in OneVsRestClassifier."
            )
        coef, intercept = self._sampled_means(X, events)
        self.classes_, self.coef_, self.intercept_ = classes, coef[None], np.array([intercept])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._new(X)
        with numerics():
            return self.fit_.predictor.chances(X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class BayesianGPRegressor(_Regressor):
    """`priorly.GP` as an estimator. `fit_` is the full fit, with its verdict."""

    def __init__(
        self,
        kernel: Any = None,
        *,
        sigma: Any = None,
        mean: Any = None,
        likelihood: Any = "gaussian",
        approximation: str = "auto",
        sampler: Any = "auto",
        num_chains: int = 4,
        num_samples: int | None = None,
        num_warmup: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.kernel, self.sigma, self.mean = kernel, sigma, mean
        self.likelihood, self.approximation = likelihood, approximation
        self.sampler, self.num_chains, self.random_state = sampler, num_chains, random_state
        self.num_samples, self.num_warmup = num_samples, num_warmup

    def _model(self) -> GP:
        return GP(
            self.kernel,
            sigma=self.sigma,
            mean=self.mean,
            likelihood=self.likelihood,
            approximation=self.approximation,
        )

    def fit(self, X: Any, y: Any) -> Self:
        self._sample(*self._validated(X, y))
        return self
