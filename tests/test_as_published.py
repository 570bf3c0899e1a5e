"""A number for beta, a published criterion or a user's own gives exactly its estimator."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from support import draw

import robic
from robic import scenarios
from robic.sklearn import DivergenceRegressor

pytestmark = pytest.mark.filterwarnings("ignore::robic.FitWarning")
COUNTS = np.arange(400)[:, None]


def dpd(density, integral, beta):
    return np.sum(integral / (1 + beta) - density**beta / beta)


def normal_loss(residuals, log_sigma, beta):
    sigma = np.exp(log_sigma)
    integral = (2 * np.pi * sigma**2) ** (-beta / 2) / np.sqrt(1 + beta)
    return dpd(stats.norm.pdf(residuals, 0, sigma), integral, beta)


def linear_loss(theta, X, y, family, beta):
    eta = theta[0] + X @ theta[1 : X.shape[1] + 1]
    if family == "gaussian":
        return normal_loss(y - eta, theta[-1], beta)
    if family == "poisson":
        integral = (stats.poisson.pmf(COUNTS, np.exp(eta)) ** (1 + beta)).sum(0)
        return dpd(stats.poisson.pmf(y, np.exp(eta)), integral, beta)
    chance = special.expit(eta)
    integral = chance ** (1 + beta) + (1 - chance) ** (1 + beta)
    return dpd(np.where(y, chance, 1 - chance), integral, beta)


def least(loss, starts, *arguments):
    return min((optimize.minimize(loss, each, arguments) for each in starts), key=lambda r: r.fun)


class OwnLoss(robic.Criterion):
    B, betas = 1.0, (1.0,)

    def evaluate(self, fits):
        return fits.loss


def with_bad_leverage(family, seed, share=0.1):
    X, y, coef, options = draw(family, 80, 2, seed)
    bad = slice(int(share * 80))
    X[bad], y[bad] = 0.3 * X[bad] + [2.5, -2.5], 0
    return X, y, coef, options["family"]


@pytest.mark.parametrize("beta", [0.1, 0.25, 0.6])
@pytest.mark.parametrize("kind", ["gaussian", "poisson", "bernoulli"])
def test_lowest_is_the_least_loss_that_scipy_reaches(kind, beta):
    for seed in range(2):
        X, y, coef, family = with_bad_leverage(kind, seed)
        log_sigma = [0.0] * (kind == "gaussian")
        mle = robic.fit(X, y, family=family, beta=0).coef
        best = least(linear_loss, [[*coef, *log_sigma], [*mle, *log_sigma]], X, y, family, beta)
        fit = robic.fit(X, y, family=family, beta=beta, start="lowest")
        assert_allclose(fit.coef, best.x[:3], atol=2e-4)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(["gaussian", "poisson"]),
    st.integers(0, 10_000),
    st.floats(0.05, 0.7),
    st.floats(0.02, 0.3),
)
def test_no_start_ends_below_the_lowest(kind, seed, beta, share):
    X, y, _, family = with_bad_leverage(kind, seed, share)

    def loss(start):
        fit = robic.fit(X, y, family=family, beta=beta, start=start)
        return linear_loss([*fit.coef, np.log(fit.scale)], X, y, family, beta)

    assert loss("lowest") <= min(loss("robust"), loss("mle")) + 1e-7


@pytest.mark.parametrize("family", ["exponential", "gamma"])
@pytest.mark.parametrize("divergence", ["dpd", "gamma"])
def test_lowest_passes_over_degenerate_minima_and_no_others(family, divergence):
    X, Y = np.zeros((150, 30, 2)), np.zeros((150, 30))
    for seed in range(150):
        X[seed], Y[seed], _, _ = draw(family, 30, 2, seed, 0.3)
    X[::2, :9, 0] += 4
    options = {"family": family, "divergence": divergence}

    def losses(start):
        picks = robic.select_many(X, Y, [[0, 1]], OwnLoss(), start=start, **options)
        return np.where(picks.status == "converged", picks.values[:, 0, 0], np.inf)

    assert (losses("lowest") <= np.minimum(losses("robust"), losses("mle")) + 1e-6).all()


def test_the_lowest_of_a_batch_and_of_a_selection_is_that_of_single_fits():
    X, Y = (np.array([with_bad_leverage("gaussian", r)[k] for r in range(20)]) for k in (0, 1))
    single = [robic.fit(x, y, beta=0.1, start="lowest").coef for x, y in zip(X, Y, strict=True)]
    assert_allclose(robic.fit_many(X, Y, beta=0.1, start="lowest").coef, single, 1e-6)
    picks = robic.select_many(X, Y, [[0, 1]], robic.ICB(1, (0.1,)), start="lowest")
    assert_allclose(picks.coef, single, 1e-6)


def test_the_lowest_loss_of_the_stars_follows_the_giants():
    stars = robic.datasets.stars()
    x, y = np.asarray(stars["log_temperature"]), np.asarray(stars["log_light"])
    best = least(linear_loss, [[-8, 3, -1], [7, -0.4, -1]], x[:, None], y, "gaussian", 0.2)
    for model in (None, robic.Curve(lambda x, a, b: a + b * x, [0, 1])):
        fit = robic.fit(x, y, beta=0.2, start="lowest", model=model)
        assert fit.coef[1] < 0 and np.allclose(fit.coef, best.x[:2], atol=1e-3)


@pytest.mark.parametrize("beta", [0.1, 0.2, 0.5])
def test_the_lowest_of_a_density_and_of_a_covariance(beta):
    y = np.random.default_rng(0).normal(size=100) + 8 * (np.arange(100) < 25)
    best = least(lambda t: normal_loss(y - t[0], t[1], beta), [[0, 0], [2, 1.3]])
    expected = [best.x[0], np.exp(best.x[1])]
    law = robic.fit(None, y, beta=beta, start="lowest", model=robic.Density(stats.norm))
    assert_allclose(law.coef, expected, atol=1e-4)
    cloud = robic.covariance(y[:, None], beta, divergence="dpd", start="lowest")
    assert_allclose([cloud.location[0], cloud.covariance[0, 0] ** 0.5], expected, atol=1e-4)


@pytest.mark.parametrize("start", ["robust", "mle", "lowest"])
def test_bad_leverage_points_drop_no_replicate(start):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 100, 2))
    Y = (X.sum(2) > rng.logistic(size=(200, 100))) * (np.arange(100) >= 5)
    X[:, :5] += 5
    fits = robic.fit_many(X, Y, family="binomial", beta=0.25, start=start)
    assert (fits.status == "converged").mean() > 0.99
    for r in range(5):
        found = optimize.minimize(linear_loss, fits.coef[r], (X[r], Y[r], "binomial", 0.25))
        assert_allclose(fits.coef[r], found.x, atol=1e-4)


def contaminated_counts(rng):
    x = rng.normal(size=100)
    return x, np.where(np.arange(100) < 20, rng.poisson(12, 100), rng.poisson(np.exp(1 + x / 2)))


SPELLED_OUT = {
    "number": 0.25, "ICB": robic.ICB(), "GIC": robic.GIC(), "AICR": robic.AICR(0.25),
    "own": lambda fit: fit.ic(0.5),
}  # fmt: skip


def test_only_robics_own_rules_change_the_family_and_the_study_says_so():
    rules = SPELLED_OUT | {"auto": "auto"}
    study = robic.simulate(contaminated_counts, None, rules, family="poisson", replicates=30, rng=0)
    widened = (study.family["auto"] == "negbin").sum()
    assert widened and all(set(study.family[rule]) == {"poisson"} for rule in SPELLED_OUT)
    for r in range(5):
        fit = robic.fit(*study.data(r), family="poisson")
        assert fit.family == study.family["auto"][r]
    summary = study.summary()
    assert_allclose(summary["family_negbin"], [0] * len(SPELLED_OUT) + [widened])
    assert "negbin" in summary.to_latex(["rule", "scale"])


def test_an_estimator_with_a_number_for_beta_keeps_its_family():
    x, y = contaminated_counts(np.random.default_rng(1))
    fitted = DivergenceRegressor(beta=0.25, family="poisson").fit(x[:, None], y)
    best = least(linear_loss, [[1, 0.5]], x[:, None], y, "poisson", 0.25)
    assert_allclose([fitted.intercept_, *fitted.coef_], best.x, atol=1e-4)


def sometimes(X, y):
    if y[-1] > np.median(y):
        raise ArithmeticError("no fit")
    return robic.fit(X, y, beta=0)


def test_every_table_shows_the_failures(tmp_path):
    scenario, rules = scenarios.Linear((1, 2), n=30), {"sound": 0.2, "frail": sometimes}
    options = {"measures": "all", "replicates": 20, "rng": 0}
    study = robic.simulate(scenario, None, rules, checkpoint=tmp_path / "study", **options)
    failed = sum(y[-1] > np.median(y) for _, y in map(study.data, range(20)))
    swept = robic.sweep(scenario, None, rules, over={"n": [30]}, **options)
    for result in (study, robic.load_study(tmp_path / "study"), swept):
        for table in (result.summary(), result.coefficients(), result.support()):
            assert 0 < max(table.where(rule="frail")["failures"]) < 20
            assert "failures" in table.to_latex(["rule"]) and "failures" in str(table)
    assert study.summary()["failures"] == [0, failed]
    assert "fail" in study.coefficients().pivot("name", "rule", "bias").to_latex()


def test_a_study_without_failures_has_plain_tables():
    study = robic.simulate(scenarios.Linear((1, 2), n=30), None, 0.2, measures="all", replicates=9)
    assert "failures" not in study.coefficients().to_latex()


def test_a_single_fit_warns_where_a_more_robust_one_differs_and_a_batch_agrees():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    y = (X.sum(1) > rng.logistic(size=100)) * (np.arange(100) >= 5)
    X[:5] += 5
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = robic.fit(X, y, family="binomial", beta=0.1)
    assert "try beta='auto'" in str(caught[0].message) and fit.status == "converged"
    assert_array_equal(robic.fit_many(X, [y], family="binomial", beta=0.1).coef[0], fit.coef)
