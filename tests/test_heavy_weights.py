"""Weights that put most of the data on a few rows."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import draw

import robic


def test_one_huge_weight_in_data_that_is_subsampled():
    X, y, _, _ = draw("gaussian", 5000)
    weights = np.r_[1e9, np.ones(4999)]
    with pytest.raises(robic.FitError, match="collapsed"):
        robic.fit(X, y, beta=0.5, weights=weights)
    fit = robic.fit(X, y, beta=1e-9, weights=weights)
    assert_allclose(fit.coef, sm.WLS(y, sm.add_constant(X), weights).fit().params, rtol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("live", [12, 700])
def test_zero_weights_that_leave_few_of_many_rows(family, live):
    X, y, _, options = draw(family, 4000, contamination=0.001)
    weights = np.where(np.arange(4000) < live, 3, 0)
    kept = robic.fit(X[:live], y[:live], beta=0.3, weights=weights[:live], **options)
    assert_allclose(robic.fit(X, y, beta=0.3, weights=weights, **options).coef, kept.coef, 1e-6)


def test_no_more_rows_than_coefficients_cannot_give_a_scale():
    X, y, _, _ = draw("gaussian", 2000)
    with pytest.raises(robic.FitError) as caught:
        robic.fit(X, y, weights=50.0 * (np.arange(2000) < 2))
    assert caught.value.status == "invalid"


def test_a_few_heavy_rows_make_no_exact_fit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 50, 1))
    Y, weights = X[..., 0] + rng.normal(size=(300, 50)), rng.lognormal(0, 2, (300, 50))
    with pytest.warns(robic.FitWarning, match="collapsed"):
        fits = robic.fit_many(X, Y, beta=0.1, weights=weights, weight_kind="frequency")
    assert "exact_fit" not in fits.status and (fits.status == "converged").mean() > 0.9


def test_repeated_rows_count_once_towards_an_exact_fit():
    X, y, _, _ = draw("gaussian", 30, 1)
    counts = np.r_[20, 20, np.ones(28, int)]
    weighted = robic.fit(X, y, beta=0.1, weights=counts)
    repeated = robic.fit(X.repeat(counts, 0), y.repeat(counts), beta=0.1)
    assert weighted.status == repeated.status == "converged"
    assert_allclose(weighted.coef, repeated.coef)


def test_weights_leave_a_real_exact_fit_exact():
    x = np.arange(20.0)
    y = np.where(x % 7 == 3, 50, 1 + 2 * x)
    fit = robic.fit(x, y, weights=np.random.default_rng(0).lognormal(0, 1, 20) + 5 * (y != 50))
    assert fit.status == "exact_fit"
    assert_allclose(fit.coef, [1, 2])
