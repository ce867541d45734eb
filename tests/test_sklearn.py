import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated import regression, wave
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from priorly.sklearn import (
    BayesianGPRegressor,
    BayesianLinearRegression,
    BayesianLogisticRegression,
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::priorly.FailedChecksWarning")
@parametrize_with_checks(
    [BayesianLinearRegression(), BayesianGPRegressor(num_chains=1, num_samples=20, num_warmup=10)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::priorly.FailedChecksWarning")
@parametrize_with_checks([BayesianLogisticRegression(num_chains=1, num_samples=50, num_warmup=20)])
def test_classifier_checks(estimator, check):
    check(estimator)


def test_a_pipeline_that_adds_a_column_of_ones():
    X, y = regression(60, 1)
    y = y + X[:, 0] ** 2
    pipeline = make_pipeline(PolynomialFeatures(), BayesianLinearRegression("laplace"))
    assert cross_val_score(pipeline, X, y, cv=3).min() > 0.8
    mean, sd = pipeline.fit(X, y).predict(X, return_std=True)
    assert_allclose(mean, pipeline[0].transform(X) @ pipeline[1].coef_ + pipeline[1].intercept_)
    assert np.median(sd) == pytest.approx(0.7, abs=0.2)


def test_gp_returns_the_fits_own_predictions():
    X, y = wave()
    pipeline = make_pipeline(StandardScaler(), BayesianGPRegressor()).fit(X, y)
    expected = pipeline[1].fit_.predict(pipeline[0].transform(X))
    assert_allclose(pipeline.predict(X, return_std=True), [expected["mean"], expected["sd"]])
    assert pipeline.score(X, y) > 0.8
