"""The calls that wrote the checkpoints in tests/data/studies-v2 and tests/data/sweeps-v1.

Each takes `replicates` and `checkpoint`. The files hold these functions' names and results, so
none of them may change.
"""

from functools import partial

import numpy as np
from scipy import stats

import robic
from robic import scenarios

SAVED = 6  # replicates in each file


def least_squares(X, y):
    design = np.column_stack([np.ones(len(y)), X])
    coef, squares, *_ = np.linalg.lstsq(design, y)
    return coef, np.linalg.inv(design.T @ design) * squares / (len(y) - len(coef))


def first_column_only(X, y):
    return robic.select(X, y, [[0]], robic.AICR(0.5))


def slope_error(result, truth):
    return result.coef[1] - truth[1]


def wide_table(rng):
    X = rng.normal(size=(80, 70))
    mean = 5 * X[:, 3] - 5 * X[:, 66]
    return X[:60], mean[:60] + rng.normal(size=60), X[60:], mean[60:]


def decay(x, top, rate):
    return top * np.exp(-rate * x)


def assay(rng):
    x = rng.uniform(0, 4, 60)
    return x[:40], decay(x[:40], 3, 0.7) + rng.normal(0, 0.1, 40), x[40:], decay(x[40:], 3, 0.7)


def measurements(rng):
    return None, rng.normal(2, 1, 60)


def cloud(rng):
    return rng.normal(size=(60, 2)), None


def robust_covariance(X):
    return robic.covariance(X, beta=0.3).covariance


def log_volume(result, truth):
    return np.linalg.slogdet(result.fit)[1]


def shifted_mean(rng, effect):
    return scenarios.Sample(None, effect + rng.normal(size=30), truth=[effect])


def noisy_line(rng, noise):
    x = rng.normal(size=30)
    return x, x + noise * rng.normal(size=30), x, x


LINE = scenarios.Linear((1, 2, 0), n=60)
# One of each kind of study, and a sweep, in format 2.
STUDIES = {
    "measures.robic": partial(
        robic.simulate, LINE, [[0, 1], [1]],
        {"AICR": robic.AICR(0.5), "OLS": least_squares, "narrow": first_column_only},
        measures=["intervals", slope_error], level=0.9,
    ),
    "options.robic": partial(
        robic.simulate, LINE, None, 0.5, measures="intervals", divergence="gamma",
        weights=1 + np.arange(60) % 3, weight_kind="sampling", cluster=np.arange(60) // 2,
    ),
    "counts.robic": partial(
        robic.simulate, scenarios.overdispersed_counts(), robic.nested(), robic.AICR(0.3)
    ),
    "sparse.robic": partial(robic.simulate, wide_table, robic.sparse(max_size=2), robic.BIC()),
    "curve.robic": partial(
        robic.simulate, assay, robic.Curve(decay, start=[1, 1]), 0.3, measures="intervals",
        truth=[3, 0.7],
    ),
    "density.robic": partial(
        robic.simulate, measurements, robic.Density(stats.norm), 0.3, measures="coefficients",
        truth=[2, 1],
    ),
    "covariance.robic": partial(
        robic.simulate, cloud, None, robust_covariance, measures=log_volume, truth=np.eye(2)
    ),
    "sweep": partial(
        robic.sweep, shifted_mean, None, over={"effect": [1, 0], "beta": [0.5]}, measures="all"
    ),
}  # fmt: skip

# Their files are in format 1, and name no cell.
OLD_SWEEPS = {
    "scenario": partial(
        robic.sweep, scenarios.shift(n=40), robic.polynomials([1, 3]), robic.AICR(0.5),
        over={"contamination": [0, 0.1], "divergence": ["dpd", "gamma"]},
    ),
    "generator": partial(robic.sweep, noisy_line, None, robic.AIC(), over={"noise": [1, 2]}),
}  # fmt: skip
