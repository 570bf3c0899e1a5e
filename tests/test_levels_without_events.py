"""A level with no events is fitted by its limit, and the rest of the model as if it were absent."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import robic

pytestmark = pytest.mark.filterwarnings("ignore:there are:robic.FitWarning")
LEVELS = pd.DataFrame({"x": 0.0, "z": 0.0, "g": list("abcd")})


def table(empty="c", n=300, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({name: rng.normal(size=n) for name in "xz"})
    d["g"], d["h"] = rng.choice(list("abcd"), n), rng.choice(list("uv"), n)
    d["site"], d["trials"] = rng.integers(3, size=n), rng.integers(3, 9, n)
    has_events = d.g != empty
    d["count"] = rng.poisson(np.exp(1.5 + 0.5 * d.x)) * has_events
    d["wins"] = rng.binomial(d.trials, special.expit(d.x)) * has_events
    d["won"] = (d.x > rng.logistic(size=n)) * has_events * 1
    return d


def glm(formula, d):
    return smf.glm(formula, d, family=sm.families.Poisson()).fit()


@pytest.mark.parametrize("beta", [0, 0.3, "auto"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("count", {"family": "poisson"}),
        ("count", {"family": "negbin", "cluster": "trials"}),
        ("count", {"family": "poisson", "weights": "trials", "divergence": "gamma"}),
        ("won", {"family": "binomial"}),
        ("wins", {"family": "betabinomial", "trials": "trials"}),
    ],
)
def test_the_other_levels_have_the_fit_to_their_own_rows(response, options, beta):
    d, formula = table(), f"{response} ~ x + g"
    with pytest.warns(robic.FitWarning, match="no events in level 'c' of 'g'"):
        fit = robic.fit(formula, d, beta=beta, **options)
    rest = robic.fit(formula, d[d.g != "c"], beta=fit.beta, **options)
    assert fit.coef[3] == -np.inf and np.isnan(fit.stderr[3])
    assert_allclose(np.delete(fit.coef, 3), rest.coef, atol=1e-6)
    assert_allclose(np.delete(fit.stderr, 3), rest.stderr, rtol=1e-5)
    assert fit.predict(LEVELS)[2] == 0 and not fit.outliers[d.g == "c"].any()
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(LEVELS), fit.predict(LEVELS))


@pytest.mark.parametrize("empty", "ac")
@pytest.mark.parametrize(
    "terms", ["x + g", "0 + g + x", "x * g", "x + g * h", "C(g, Sum) + x", "I(g == 'c') + x"]
)
def test_the_means_are_those_that_statsmodels_creeps_towards(terms, empty):
    d = table(empty)
    fit = robic.fit(f"count ~ {terms}", d, family="poisson", beta=0)
    assert_allclose(fit.predict(d), glm(f"count ~ {terms}", d).fittedvalues, 1e-6, 1e-8)


def test_an_empty_reference_level_says_how_to_get_finite_contrasts():
    d = table("a")
    with pytest.warns(robic.FitWarning, match="Treatment"):
        fit = robic.fit("count ~ g + x", d, family="poisson", beta=0)
    assert fit.coef[:4].tolist() == [-np.inf, np.inf, np.inf, np.inf]
    other = robic.fit("count ~ C(g, Treatment('b')) + x", d, family="poisson", beta=0)
    assert np.isinf(other.coef).tolist() == [False, True, False, False, False]
    with pytest.raises(ValueError, match="infinite coefficient"):
        fit.wald_test("g")


def test_slopes_that_are_contrasts_with_an_empty_level_have_no_estimate():
    d = table("a")
    fit = robic.fit("count ~ z + x * g", d, family="poisson", beta=0)
    is_open = ["x" in name for name in fit.names]
    assert np.isnan(fit.coef).tolist() == is_open and np.isfinite(fit.stderr).sum() == 1
    assert fit.coef[1] == pytest.approx(glm("count ~ z + x * g", d[d.g != "a"]).params["z"])
    with pytest.warns(robic.FitWarning):
        fits = robic.fit_many("count ~ z + x * g", [d, d], family="poisson", beta=0)
    assert_allclose([fits.coef[1], fits.stderr[1]], [fit.coef, fit.stderr], rtol=1e-6)


def test_a_cell_between_two_opposite_limits_has_no_prediction():
    d = table("c").query("not (g == 'c' and site == 0)")
    d = d.assign(won=d.won | (d.site == 0))
    new = {"g": ["c", "c", "a"], "site": [0, 1, 0]}
    for response, expected in [("won", [np.nan, 0, 1]), ("I(1 - won)", [np.nan, 1, 0])]:
        fit = robic.fit(f"{response} ~ g + C(site)", d, family="binomial")
        assert_array_equal(fit.predict(new), expected)


def test_an_empty_level_is_not_blamed_for_another_separation():
    d = table()
    with pytest.raises(robic.FitError, match="Here column 'x' splits"):
        robic.fit("won ~ x + g", d.assign(won=(d.x > 0) * (d.g != "c")), family="binomial")


def test_successes_cells_and_indicators():
    d = table(None)
    d["won"] |= d.g == "d"
    with pytest.warns(robic.FitWarning, match="only successes in level 'd'"):
        assert robic.fit("won ~ x + g", d, family="binomial").predict(LEVELS)[3] == 1
    d["treated"] = (d.g == "b") & (d.h == "v")
    d.loc[d.treated, "count"] = 0
    with pytest.warns(robic.FitWarning, match=r"level \('b', 'v'\) of 'g:h'"):
        robic.fit("count ~ g * h", d, family="poisson")
    with pytest.warns(robic.FitWarning, match="level 1 of 'treated'"):
        assert robic.fit("count ~ x + treated", d, family="poisson").coef[2] == -np.inf


def test_aic_compares_models_with_and_without_the_factor_as_statsmodels_does():
    d, formulas = table(), ["count ~ x", "count ~ x + g", "count ~ z + g", "count ~ x + z + h"]
    selection = robic.select(formulas, d, criterion=robic.AIC(), family="poisson")
    assert_allclose(selection.values[:, 0], [glm(each, d).aic for each in formulas], rtol=1e-8)


@pytest.mark.parametrize("B", [0.2, 1])
def test_the_criterion_is_the_sum_of_the_losses_of_all_rows(B):
    d, criterion = table(), robic.ICB(B, (0.3,))
    selection = robic.select(["count ~ x + g", "count ~ x"], d, None, criterion, family="poisson")
    fit = selection.best
    mean = fit.predict(d)
    integral = (stats.poisson.pmf(np.arange(200)[:, None], mean) ** (1 + B)).sum(0)
    losses = (1 - stats.poisson.pmf(d["count"], mean) ** B) / B + (integral - 1) / (1 + B)
    expected = 2 * losses.sum() + 2 * fit.trace(B)
    assert_allclose([selection.values[0, 0], fit.ic(B)], expected, rtol=1e-7)
    without = robic.fit("count ~ x", d, family="poisson", beta=criterion)
    assert selection.values[1, 0] == pytest.approx(without.ic(B))


@pytest.mark.parametrize("models", [robic.all_subsets(), robic.stepwise(), robic.sparse()], ids=str)
def test_searches_keep_the_factor(models):
    selection = robic.select("count ~ x + z + g", table(), models, family="poisson")
    assert {"x", "g[T.c]"} <= set(selection.best.names) and selection.predict(LEVELS)[2] == 0


def test_one_group_of_a_batch():
    d = table(None)
    d.loc[(d.g == "c") & (d.site == 1), "count"] = 0
    with pytest.warns(robic.FitWarning, match="in 1 of 3 groups a level has no events"):
        fits = robic.fit_many("count ~ x + g", d, family="poisson", by="site")
    for site in range(3):
        one = robic.fit("count ~ x + g", d[d.site == site], family="poisson")
        assert_allclose([fits.coef[site], fits.stderr[site]], [one.coef, one.stderr], rtol=1e-6)
    assert np.isinf(fits.coef).sum() == 1


def test_the_bootstrap_gives_intervals_for_the_rest():
    fit = robic.fit("count ~ x + g", table(), family="poisson")
    assert_allclose(robic.bootstrap(fit, 300, rng=0).stderr, fit.stderr, rtol=0.25)
