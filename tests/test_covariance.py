"""Location and covariance against independent answers: estimates, criteria and inference."""

import json
import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import robic

DIVERGENCES = ["dpd", "gamma"]
REFERENCE = json.loads((Path(__file__).parent / "data/covariance_reference.json").read_text())
HBK = np.column_stack([robic.datasets.hbk()[name] for name in ("x1", "x2", "x3")])


def sample(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    X[: n // 10] += 7
    return X @ rng.normal(size=(p, p)) + 3


def rho(X, theta, power, divergence):
    """From the definition. theta is the location and the covariance's lower triangle."""
    p = X.shape[1]
    lower = np.zeros((p, p))
    lower[np.tril_indices(p)] = theta[p:]
    covariance = lower + np.tril(lower, -1).T
    log_density = stats.multivariate_normal(theta[:p], covariance).logpdf(X)
    if power == 0:
        return -log_density
    integral = np.linalg.det(2 * np.pi * covariance) ** (-power / 2) * (1 + power) ** (-p / 2)
    if divergence == "dpd":
        return -np.expm1(power * log_density) / power + (integral - 1) / (1 + power)
    return -(np.exp(power * log_density) * integral ** (-power / (1 + power)) - 1) / power


def derivative(function, theta, step=1e-4):
    steps = step * np.eye(len(theta))
    return np.stack([function(theta + h) - function(theta - h) for h in steps], -1) / (2 * step)


@pytest.mark.parametrize("entry", REFERENCE, ids=lambda entry: entry["divergence"])
def test_reference_values(entry):
    cloud = robic.covariance(HBK, entry["beta"], entry["divergence"])
    assert_allclose(cloud.location, entry["location"], rtol=1e-7)
    assert_allclose(cloud.covariance, entry["covariance"], rtol=1e-7)
    assert_allclose([cloud.ic(), cloud.trace()], [entry["ic"], entry["trace"]], rtol=1e-7)
    assert cloud.outlier_labels == list(range(14))


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize(("n", "p"), [(30, 1), (75, 3), (301, 8), (400, 9), (5003, 13)])
def test_the_estimating_equations_hold(n, p, divergence):
    X, beta = sample(n, p), 1 / (p + 1)
    cloud = robic.covariance(X, beta, divergence)
    centred = X - cloud.location
    squares = np.einsum("ij,ji->i", centred, np.linalg.solve(cloud.covariance, centred.T))
    w = np.exp(-beta * squares / 2)
    divisor = w.sum() / (1 + beta)
    if divergence == "dpd":
        divisor = w.sum() - n * beta * (1 + beta) ** (-p / 2 - 1)
    assert_allclose(cloud.location, w @ X / w.sum(), rtol=1e-7)
    assert_allclose(cloud.covariance, (centred.T * w) @ centred / divisor, rtol=1e-7, atol=1e-8)
    assert_allclose(cloud.distances, np.sqrt(squares), rtol=1e-8)
    assert_allclose(cloud.robustness_weights, w, rtol=1e-7, atol=1e-100)
    assert_allclose(cloud.precision @ cloud.covariance, np.eye(p), atol=1e-8)
    assert cloud.outliers[: n // 10].all()


def test_beta_0_is_maximum_likelihood():
    X = sample(60, 3)
    cloud = robic.covariance(X, 0)
    assert_allclose(cloud.location, X.mean(0))
    assert_allclose(cloud.covariance, np.cov(X.T, bias=True))
    assert_allclose(cloud.location_stderr, stats.sem(X))
    assert_allclose(cloud.cutoff_for(0.01) ** 2, 59 * stats.beta(1.5, 28).isf(0.01))
    assert_allclose(cloud.cutoff_for(0.01, new_rows=True) ** 2, 61 / 19 * stats.f(3, 57).isf(0.01))
    likelihood = stats.multivariate_normal(cloud.location, cloud.covariance).logpdf(X).sum()
    assert_allclose(robic.covariance(X, robic.AIC()).criterion_values["value"], 18 - 2 * likelihood)


@pytest.mark.parametrize("divergence", DIVERGENCES)
@pytest.mark.parametrize(("beta", "B"), [(0.3, 0.7), (0.3, 0), (0, 1), ("auto", 1)])
def test_the_criterion_and_the_sandwich_match_finite_differences(beta, B, divergence):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 2)) @ [[1, 0.5], [0, 2]]
    X[:60] = 0.1 * X[:60] + [5, 0]
    cloud = robic.covariance(X, beta, divergence)
    assert cloud.set_aside[:60].all() == (beta == "auto")
    theta, fitted = np.r_[cloud.location, cloud.covariance[np.tril_indices(2)]], X[~cloud.set_aside]

    def gradients(power, at=theta):
        return derivative(lambda point: rho(fitted, point, power, divergence), at)

    own = gradients(cloud.beta)
    inverse = np.linalg.inv(derivative(lambda at: gradients(cloud.beta, at).sum(0), theta, 1e-3))
    trace = np.trace(own.T @ gradients(B) @ inverse)
    assert_allclose(own.mean(0), 0, atol=1e-7)
    assert_allclose(cloud.trace(B), trace, rtol=1e-4)
    assert_allclose(cloud.ic(B) - 2 * cloud.trace(B), 2 * rho(X, theta, B, divergence).sum())
    errors = np.r_[cloud.location_stderr, cloud.covariance_stderr[np.tril_indices(2)]]
    assert_allclose(errors, np.sqrt(np.diag(inverse @ own.T @ own @ inverse)), rtol=3e-3)


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_the_expected_trace_is_the_empirical_one_of_the_normal_law(divergence):
    nodes, weights = np.polynomial.hermite_e.hermegauss(36)
    X, weights = 3 * np.array(list(product(nodes, nodes))), 100 * np.outer(weights, weights).ravel()
    values = [
        robic.covariance(X, robic.ICB(0.5, [0.2, 0.4], penalty), divergence, weights=weights)
        for penalty in ("expected", "empirical")
    ]
    assert_allclose(*(cloud.criterion_values["value"] for cloud in values), rtol=0, atol=1e-6)


@pytest.mark.parametrize("divergence", DIVERGENCES)
def test_a_criterion_takes_the_least_of_the_separate_fits(divergence):
    betas = [0.1, 0.3, 0.5, 0.7]
    chosen = robic.covariance(HBK, robic.ICB(0.8, betas), divergence)
    values = [robic.covariance(HBK, beta, divergence).ic(0.8) for beta in betas]
    assert_allclose(chosen.criterion_values["value"], values)
    assert chosen.beta == betas[np.argmin(values)]
    assert_array_equal(chosen.covariance, robic.covariance(HBK, chosen.beta, divergence).covariance)
    assert robic.covariance(HBK * 1e30, robic.ICB(0.8, betas), divergence).beta == chosen.beta
    assert robic.covariance(HBK, robic.ConsistentICB(), divergence).outliers.sum() == 14


def test_users_criteria_see_the_same_numbers():
    class Mine(robic.Criterion):
        def evaluate(self, fits):
            return 2 * fits.loss + 2 * fits.trace + fits.k - 9

    expected = robic.covariance(HBK, robic.ICB()).criterion_values["value"]
    for rule in (Mine(), lambda cloud: cloud.ic()):
        assert_allclose(robic.covariance(HBK, rule).criterion_values["value"], expected)
    clouds = robic.covariance_many([HBK, 2 * HBK], lambda cloud: abs(cloud.beta - 0.5))
    assert pickle.loads(pickle.dumps(clouds)).beta.tolist() == [0.5, 0.5]
    with pytest.raises(robic.FitError, match="rules out every beta"):
        robic.covariance(HBK, robic.FitCriterion(lambda cloud: np.nan, [0.5]))


def test_robics_own_criterion_passes_over_a_fit_that_a_tight_cloud_has_captured():
    X = np.random.default_rng(0).normal(size=(300, 10))
    X[:60] = 0.1 * X[:60] + 3
    cloud = robic.covariance(X, robic.ConsistentICB(0.3, [0.02, 0.3]))
    assert np.isnan(cloud.criterion_values["value"][0])
    assert cloud.outliers[:60].all()
    published = robic.covariance(X, robic.ICB(0.3, [0.02, 0.3]))
    assert np.isfinite(published.criterion_values["value"]).all()


def test_the_start_picks_the_minimum():
    stars = robic.datasets.stars()
    assert robic.covariance(stars, 0.15).correlation[0, 1] > 0.4
    X = np.random.default_rng(0).normal(size=(100, 2))
    X[:30] += 10
    assert robic.covariance(X, 0.3).outliers[:30].all()
    assert not robic.covariance(X, 0.3, start="mle").outliers[:30].any()


@pytest.mark.parametrize(("n", "p"), [(20, 2), (25, 5), (100, 5), (100, 20)])
def test_flags_and_intervals_hold_their_level_in_small_samples(n, p):
    clouds = robic.covariance_many(np.random.default_rng(p).normal(size=(25_000 // n, n, p)))
    assert 0.0017 < clouds.outliers.mean() < 0.005
    if p < 20:
        low, high = np.moveaxis(clouds.conf_int(0.9), -1, 0)
        assert 0.88 < np.mean((low < 0) & (high > 0)) < 0.95
