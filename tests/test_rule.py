"""The rule behind every default: its accuracy on random settings, and what it promises."""

import numpy as np
import pandas as pd
import pytest
import random_settings
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import FAMILIES, draw

import robic
from robic.engine import settings as rule

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)
MOST_RISK = {"clean": 1.08, "wrong law": 1.05, "contaminated": 1.45}


def excess_risk(kind, count):
    """The most by which a group's risk passes its bound, on a seed that nothing was tuned on."""
    risks = random_settings.summarise(random_settings.score(kind, 11, count, draws=8)).risk
    return (risks / pd.Series(MOST_RISK)).max()


@pytest.mark.parametrize(
    ("kind", "count"), [("regressions", 60), ("curves", 30), ("densities", 24), ("covariances", 30)]
)
def test_the_risk_on_random_settings(kind, count):
    assert excess_risk(kind, count) < 1


@pytest.mark.parametrize(
    "wrong",
    [{"group_cost": 200}, {"overlap": 0.001}, {"mild_beta": 0.6}],
    ids=str,
)
def test_that_score_notices_a_badly_wrong_setting(wrong, monkeypatch):
    monkeypatch.setattr(rule, "SETTINGS", rule.SETTINGS._replace(**wrong))
    assert excess_risk("regressions", 60) > 1


def decay(x, amount, rate, floor):
    return amount * np.exp(-rate * x) + floor


def calls():
    """For each kind of model, a fit to data whose first tenth is bad."""
    rng, x = np.random.default_rng(0), np.linspace(0, 5, 100)
    noise = rng.normal(size=100) + 15 * (np.arange(100) < 10)
    x, X = rng.permutation(x), np.c_[rng.normal(size=100), noise]
    curve, law = robic.Curve(decay, [20, 1, 0]), robic.Density(stats.logistic)
    return {
        "line": lambda **options: robic.fit(x, 2 * x + noise, **options),
        "curve": lambda **options: robic.fit(x, decay(x, 30, 1, 2) + noise, model=curve, **options),
        "density": lambda **options: robic.fit(None, noise, model=law, **options),
        "covariance": lambda **options: robic.covariance(X, **options),
    }


@pytest.mark.parametrize("kind", calls())
def test_a_given_beta_and_weights_reproduce_the_automatic_fit(kind):
    fit = calls()[kind]
    automatic = fit()
    assert_array_equal(automatic.set_aside, np.arange(100) < 10)
    again = fit(beta=automatic.beta, weights=1 - automatic.set_aside)
    assert_allclose(again.coef, automatic.coef, atol=1e-6)
    assert_allclose(again.stderr, automatic.stderr, rtol=1e-4)


@pytest.mark.parametrize("beta", ["auto", 0.4])
@pytest.mark.parametrize("kind", calls())
def test_outliers_are_where_the_probability_passes_a_half(kind, beta):
    result = calls()[kind](beta=beta)
    probability = result.outlier_probability
    assert_array_equal(result.outliers, probability > 0.5)
    assert probability[:10].min() > 0.99 and 0 <= np.median(probability) < 0.05
    assert result.set_aside.any() == (beta == "auto")


@quick
@given(seeds, st.sampled_from(FAMILIES))
def test_the_coding_of_the_columns_hardly_matters(seed, family):
    X, y, _, options = draw(family, 200, 3, seed, 0.1)
    rng = np.random.default_rng(seed)
    plain = robic.fit(X, y, **options)
    recoded = robic.fit(X @ rng.normal(size=(3, 3)) + rng.normal(size=3), y, **options)
    assert (plain.set_aside != recoded.set_aside).sum() <= 1


def test_the_order_of_many_rows_does_not_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 2))
    y = X.sum(1) + rng.standard_t(5, 30_000) + 6 * (np.arange(30_000) < 4000)
    plain, order = robic.fit(X, y), rng.permutation(30_000)
    assert (abs(robic.fit(X[order], y[order]).coef - plain.coef) < 0.1 * plain.stderr).all()


def test_a_paired_design_keeps_its_coverage():
    rng, treated = np.random.default_rng(0), np.arange(30) % 2
    X = np.c_[treated, np.eye(15).repeat(2, 0)[:, 1:]]
    Y = treated + 3 * rng.normal(size=(200, 15)).repeat(2, 1) + rng.normal(size=(200, 30))
    low, high = robic.fit_many(X, Y).conf_int()[:, 1].T
    assert 0.9 < np.mean((low < 1) & (high > 1)) < 0.99


def test_clustered_errors_beside_many_dummies_are_those_of_statsmodels():
    import statsmodels.api as sm

    rng, unit = np.random.default_rng(0), np.arange(30).repeat(6)
    X, y = np.c_[rng.normal(size=180), np.eye(30)[unit][:, 1:]], rng.normal(size=180)
    peer = sm.OLS(y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": unit})
    assert robic.fit(X, y, beta=0, cluster=unit).stderr[1] == pytest.approx(peer.bse[1])


def test_clean_plates_keep_their_wells():
    def logistic(x, bottom, top, ec50, hill):
        return bottom + (top - bottom) / (1 + (ec50 / x) ** hill)

    dose = np.geomspace(0.01, 10, 7).repeat(3)
    mean = logistic(dose, 0.05, 2, 0.4, 1.3)
    Y = mean * np.random.default_rng(0).normal(1, 0.05, (100, 21))
    fits = robic.fit_many(dose, Y, model=robic.Curve(logistic, [0, 2, 1, 1]))
    assert np.mean([fit.outliers.sum() >= 3 for fit in fits]) < 0.1


def test_zeros_that_carry_rounding_errors_are_still_ties():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.maximum(x + rng.normal(size=300) - 0.4, 0)
    rounded = robic.fit(x, y + 1e-15 * rng.normal(size=300))
    assert_allclose(rounded.coef, robic.fit(x, y).coef, rtol=1e-6)
    assert rounded.scale > 0.3


@pytest.mark.parametrize("fill", [1e3, 1e9, 1e99, 1e300])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "exponential"])
def test_the_size_of_a_fill_value_in_a_predictor_does_not_matter(family, fill):
    X, y, truth, options = draw(family, 600)
    X[:50, 0] = fill
    assert_allclose(robic.fit(X, y, **options).coef, truth, atol=0.15)


def test_outliers_that_grow_with_the_mean_are_no_trend_in_sigma():
    fit = robic.fit("calls ~ year", robic.datasets.phones())
    assert fit.outlier_labels == list(range(13, 21)) and np.ptp(fit.scales) == 0
