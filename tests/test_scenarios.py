import json
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, linalg, stats

import robic
from robic import scenarios
from robic.studies.settings import restore

# Each scenario as a format 2 checkpoint describes it, with the sums of x and of y in three
# replicates from seed 1, and its least PMSE. Never regenerate it.
STORED = json.loads((Path(__file__).parent / "data/scenarios.json").read_text())
MATRIX = [[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]]
LAGS = linalg.toeplitz(range(3))


def one_large(scenario, n=100_000):
    x, y = scenario.replace(n=n, contamination=0).draw(np.random.default_rng(0), 1)
    return x[0], y[0]


@pytest.mark.parametrize("name", STORED)
def test_a_stored_scenario_keeps_its_settings_and_its_data(name):
    scenario = restore(STORED[name]["scenario"])
    assert name not in scenarios.NAMED or scenario == scenarios.NAMED[name]()
    x, y = scenario.draw(np.random.default_rng(1), 3)
    assert_allclose([x.sum(), y.sum(), scenario.test_points[3]], STORED[name]["sums"], rtol=1e-10)


@pytest.mark.parametrize("name", scenarios.NAMED)
def test_maximum_likelihood_on_clean_rows_finds_the_stated_truth(name):
    scenario = scenarios.NAMED[name]()
    assert getattr(scenarios, name)() == scenario == pickle.loads(pickle.dumps(scenario))
    assert not scenario.calls_user_code
    x, y = one_large(scenario, 5000)
    if isinstance(scenario, scenarios.Polynomial):
        x = x ** np.arange(1, scenario.true_model + 1)
    trials = {"trials": scenario.trials} if scenario.trials > 1 else {}
    fit = robic.fit(x, y, beta=0, family=scenario.family, **trials)
    assert np.abs((fit.coef - scenario.true_coef) / fit.stderr).max() < 4.5
    if scenario.family in ("negbin", "betabinomial", "gamma"):
        assert_allclose(fit.dispersion, scenario.alpha, rtol=0.1)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=8))
def test_a_polynomials_true_coefficients_are_those_of_raw_powers(truth):
    scenario, x = scenarios.Polynomial(truth), np.linspace(-1, 2, 9)
    assert len(scenario.true_coef) == scenario.true_model + 1
    assert_allclose(np.polyval(scenario.true_coef[::-1], x), scenario.eta(x[:, None]), atol=1e-10)


def test_a_function_has_no_true_coefficients():
    assert scenarios.Polynomial(np.sin).true_coef is None


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ({"autocorrelation": 0.7}, 0.7**LAGS),
        ({"autocorrelation": -1}, (-1.0) ** LAGS),
        ({"autocorrelation": -0.5, "correlation": 0.2}, 0.2 + 0.8 * (-0.5) ** LAGS),
        ({"correlation": np.array(MATRIX, np.float32)}, MATRIX),
    ],
)
def test_predictors_have_the_stated_correlations(setting, expected):
    scenario = scenarios.Linear((0, 1, 1, 1), **setting)
    assert_allclose(np.cov(one_large(scenario)[0].T), expected, atol=0.02)
    points, _, weights, _ = scenario.test_points
    assert_allclose(points.T * weights @ points, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("scenario", "centre", "slopes"),
    [
        (scenarios.unequal_variance(), 0, [0.5, 0, 0, 0]),
        (scenarios.Linear((1, 2, 0), noise=3, noise_slope=[0.2, -0.6]), 0, [0.2, -0.6]),
        (scenarios.shift(noise_slope=2), 0.5, [2]),
    ],
)
def test_the_noise_has_the_stated_scale_in_each_row(scenario, centre, slopes):
    x, y = one_large(scenario)
    sigma = scenario.noise * np.exp((x - centre) @ slopes)
    assert_allclose(scenario.noise_at(x), sigma)
    assert stats.kstest((y - scenario.eta(x)) / sigma, "norm").pvalue > 0.01


@pytest.mark.parametrize(
    ("scenario", "law"),
    [
        (scenarios.shift(noise_slope=3), stats.uniform(-0.5, 1)),
        (scenarios.shift(noise_slope=3, test="train"), stats.norm(0, 0.3)),
        (scenarios.unequal_variance(noise_slope=1.5), stats.norm()),
        (scenarios.unequal_variance(noise_slope=1.5, test="uniform"), stats.uniform(-2, 4)),
        (scenarios.Linear((0, 1, 1), 0.5, noise_slope=(1, 1)), stats.norm(0, 3**0.5)),
    ],
)
def test_the_least_pmse_is_the_mean_variance(scenario, law):
    slope = np.max(scenario.noise_slope)
    ends = np.clip(law.support(), -30, 30)
    growth = integrate.quad(lambda u: np.exp(2 * slope * u) * law.pdf(u), *ends)[0]
    assert_allclose(scenario.test_points[3], scenario.noise**2 * growth, rtol=1e-7)


def test_a_checkpoint_holds_the_new_settings(tmp_path):
    scenario = scenarios.Linear((0, 1, 1, 0), MATRIX, noise_slope=(0.5, 0, 0), n=30)
    options = {"rules": robic.AIC(), "replicates": 2, "checkpoint": tmp_path / "study.robic"}
    study = robic.simulate(scenario, **options)
    assert_array_equal(robic.load_study(options["checkpoint"]).data(1)[1], study.data(1)[1])
    with pytest.raises(ValueError, match="noise_slope"):
        robic.simulate(scenario.replace(noise_slope=None), **options)


def test_a_subclass_counts_as_the_users_code():
    @dataclass(frozen=True)
    class Own(scenarios.Linear):
        sigma: float = 2.0

    assert Own().calls_user_code
    assert_array_equal(one_large(Own(), 5)[1], one_large(scenarios.Linear(), 5)[1])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"noise_slope": 1, "family": "poisson"}, "Gaussian family"),
        ({"noise_slope": (1, 1)}, "one slope per predictor"),
        ({"noise_slope": 1, "truth": (1,)}, "one slope per predictor"),
        ({"noise_slope": np.nan}, "noise_slope must be a finite"),
        ({"noise_slope": "steep"}, "noise_slope must be a number"),
        ({"noise_slope": (2, -2, 0)}, "total size of noise_slope"),
        ({"autocorrelation": 1.1}, "autocorrelation must be"),
        ({"autocorrelation": 0.5, "correlation": MATRIX}, "does not apply"),
        ({"correlation": np.eye(2)}, "shape"),
        ({"correlation": 2 * np.eye(3)}, "diagonal"),
        ({"correlation": np.triu(MATRIX)}, "symmetric"),
        ({"correlation": np.full((3, 3), np.nan)}, "finite"),
        ({"correlation": 1.9 * np.eye(3) - 0.9}, "positive definite"),
    ],
)
def test_bad_settings_are_refused_by_name(setting, message):
    with pytest.raises((ValueError, TypeError), match=message):
        scenarios.Linear(**{"truth": (0, 1, 1, 1)} | setting)
