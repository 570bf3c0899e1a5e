"""Intervals and tests. benchmarks/coverage.py measures their levels more finely."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import FAMILIES, cubic_sample, draw

import robic
from robic.families import Law
from robic.families.gamma import Gamma


def test_intervals_hold_their_level_for_polynomial_terms():
    truth, hits = np.array([-0.25, 3.5, -9, 6]), []
    for x, y in zip(*cubic_sample(1000), strict=True):
        low, high = robic.fit(x[:, None] ** [1, 2, 3], y).conf_int().T
        hits.append((low < truth) & (truth < high))
    assert_allclose(np.mean(hits, 0), 0.95, atol=0.02)


def test_intervals_survive_unequal_variance():
    rng, hits = np.random.default_rng(0), []
    for _ in range(1000):
        x = rng.uniform(-1, 1, 150)
        y = np.exp(0.8 * x) * rng.normal(size=150) + 20 * (np.arange(150) < 15)
        low, high = robic.fit(x[:, None] ** [1, 2], y, beta=0.5).conf_int().T
        hits.append((low < 0) & (high > 0))
    assert np.mean(hits, 0).min() > 0.9


def test_the_default_becomes_the_sandwich_in_large_samples():
    X, y, _, _ = draw("gaussian", 100_000)
    fit = robic.fit(X, y + 3 * (X[:, 0] > 1.5), beta=0.5)
    assert_allclose(fit.stderr**2, fit.cov("sandwich").diagonal(), rtol=0.02)


@pytest.mark.parametrize("family", FAMILIES)
def test_prediction_intervals_hold_new_clean_rows(family):
    X, y, _, options = draw(family, 1500, contamination=0.05)
    fit = robic.fit(X, y, beta=0.4, divergence="gamma", **options)
    X, y, _, options = draw(family, 4000, seed=1)
    trials = options.get("trials")
    low, high = fit.predict_interval(X, 0.9, trials=trials).T
    # Whole counts make an interval hold more than its level, and its interior less.
    assert ((low < y) & (y < high)).mean() < 0.92 and ((low <= y) & (y <= high)).mean() > 0.88
    low, high = fit.predict_interval(X, kind="mean", trials=trials).T
    assert ((low < fit.predict(X, trials=trials)) & (fit.predict(X, trials=trials) < high)).all()


def test_the_interval_for_the_mean_at_the_origin_is_the_intercepts():
    fit = robic.fit(*draw("gaussian", contamination=0.1)[:2])
    assert_allclose(fit.predict_interval([[0, 0]], kind="mean"), fit.conf_int()[:1])


def test_wald_tests():
    X, y, _, _ = draw("poisson", p=3)
    fit = robic.fit(X, y, family="poisson", beta=0.3)
    contrasts, value = np.array([[0, 1, 0, -1], [0, 0, 1, 0]]), [0, -0.4]
    gap = contrasts @ fit.coef - value
    statistic = gap @ np.linalg.solve(contrasts @ fit.cov() @ contrasts.T, gap)
    test = fit.wald_test(contrasts, value)
    assert_allclose(test[:2], [statistic, 2])
    assert stats.chi2.sf(statistic, 2) < test.pvalue < stats.chi2.sf(statistic, 2) + 0.01
    test = fit.wald_test(contrasts, value, kind="sandwich")
    assert_allclose(test.pvalue, stats.chi2.sf(test.statistic, 2))
    gaussian = robic.fit(X, y)
    assert_allclose(gaussian.wald_test("x1").pvalue, gaussian.table()["p"][2])
    for restrictions, message in (
        ("x9", "no coefficient"),
        ([1, 0], "4 columns"),
        (["x1", "x1"], "independent"),
    ):
        with pytest.raises(ValueError, match=message):
            fit.wald_test(restrictions)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_outliers_and_weights_follow_the_fitted_distribution(family):
    X, y, _, options = draw(family, 400, contamination=0.1)
    fit, trials = robic.fit(X, y, beta=0.5, **options), options.get("trials")
    law = stats.poisson(fit.fitted) if trials is None else stats.binom(trials, fit.fitted / trials)
    assert (fit.outliers == (np.minimum(law.cdf(y), law.sf(y - 1)) < stats.norm.sf(3))).all()
    top = law.pmf(np.arange(99)[:, None]).max(0)
    assert_allclose(fit.robustness_weights, (law.pmf(y) / top) ** 0.5, atol=1e-12)


def test_a_light_row_of_high_leverage_leaves_finite_errors():
    X, y, _, _ = draw("gaussian", 30)
    X[0], weights = [1e4, 0], np.r_[1e-3, np.ones(29)]
    fit = robic.fit(X, y, beta=0, weights=weights, weight_kind="frequency")
    assert fit.inference.room.min() < -100
    assert ((fit.stderr > 0) & (fit.stderr < 1)).all()


@pytest.mark.parametrize("alpha", [1e-3, 0.4, 6])
def test_a_gamma_mixtures_quantile_has_its_level(alpha):
    eta = np.array([[0, -3, 5, -4], [0, -2.9, 6, 0], [0, -2.8, 7, 4]])
    weights = np.array([0.2, 0.5, 0.3])
    for level in (0.001, 0.4, 0.975):
        found = Gamma().mixture_quantile(level, Law(eta, 1, alpha), weights)
        members = stats.gamma(1 / alpha, scale=alpha * np.exp(eta))
        assert_allclose(weights @ members.cdf(found), level, 1e-9)


@pytest.mark.parametrize("p", [3, 12])
def test_a_joint_test_is_the_documented_one(p):
    rng, n, q = np.random.default_rng(p), 90, 3
    X = np.column_stack([np.ones(n), rng.standard_t(4, size=(n, p))])
    fit, contrasts = robic.fit(X[:, 1:], rng.normal(size=n), beta=0), rng.normal(size=(q, p + 1))
    a = X @ np.linalg.solve(X.T @ X, contrasts.T)
    shares = (a @ np.linalg.inv(a.T @ a) * a).sum(1)
    dof, test = q * (q + 1) / 2 / (shares @ shares) - 0.7 * (q - 1), fit.wald_test(contrasts)
    ratio = test.statistic / q * dof / (dof + 0.7 * (q - 1))
    assert test.pvalue == pytest.approx(stats.f.sf(ratio, q, dof), rel=1e-9)
