"""scikit-learn's nearest tuned point estimate: a time for scale, with no posterior."""

import numpy as np
from sklearn import gaussian_process, linear_model
from sklearn.gaussian_process import kernels


def point(problem, plan):
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(problem.X.shape[1]), nu=2.5)
    estimator = {
        "flat": linear_model.LinearRegression(),
        "gaussian": linear_model.BayesianRidge(),
        "laplace": linear_model.LassoCV(),
        "horseshoe": linear_model.ARDRegression(),
        "gp": gaussian_process.GaussianProcessRegressor(kernel + kernels.WhiteKernel()),
        "bernoulli": gaussian_process.GaussianProcessClassifier(kernel),
    }[problem.model]

    def fit(seed):
        estimator.fit(problem.X, problem.y)

    return {type(estimator).__name__: fit}
