"""Curves whose start is absent, poor or on a jump: find the fit, or say that it was not found."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import robic
from robic import Curve

X = np.linspace(0, 30, 240)


def bell(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def wave(x, size, speed, phase):
    return size * np.sin(speed * x + phase)


def step(x, at, before, after):
    return np.where(x < at, before, after)


def noisy(function, truth, sigma, seed=0):
    return function(X, *truth) + np.random.default_rng(seed).normal(0, sigma, len(X))


@pytest.mark.parametrize("beta", [0, "auto"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("function", "bounds"),
    [(bell, ([0.5, 0, 0.2], [5, 30, 1])), (wave, ([0.5, 0.5, -1.5], [5, 8, 1.5]))],
)
def test_finite_bounds_are_searched(function, bounds, seed, beta):
    low, high = np.array(bounds, float)
    truth = low + np.random.default_rng(seed).uniform(0.1, 0.9, 3) * (high - low)
    y = noisy(function, truth, 0.05, seed)
    fit = robic.fit(X, y, model=Curve(function, bounds=bounds), beta=beta)
    assert_allclose(fit.coef, curve_fit(function, X, y, truth)[0], atol=0.03 if beta else 1e-5)


@pytest.mark.parametrize(
    ("function", "start", "truth"),
    [(bell, None, [0.7, 17.3, 0.3]), (wave, [1.5, 5.9, 0], [2, 2.6, 0.6])],
)
@pytest.mark.filterwarnings("ignore:the data cannot tell apart")
def test_a_fit_that_explains_nothing_is_never_quiet(function, start, truth):
    with pytest.warns(robic.FitWarning, match="explains next to nothing.*bounds"):
        robic.fit(X, noisy(function, truth, 0.02), model=Curve(function, start))


def test_a_level_line_through_noise_is_no_missed_fit():
    def line(x, a, b):
        return a + b * x

    assert not robic.fit(X, noisy(line, [1, 0], 1), model=Curve(line)).notes


@pytest.mark.parametrize("guess", [X[60], X[75], 9.0])
def test_a_jump_on_an_x_makes_no_exact_fit(guess):
    with pytest.warns(robic.FitWarning, match="'at'"):  # which has no derivative
        fit = robic.fit(X, noisy(step, [8.3, -4, 1], 0.3), model=Curve(step, [guess, -3, 1]))
    assert fit.status == "converged" and fit.scale == pytest.approx(0.3, rel=0.15)
    assert_allclose(fit.coef, [8.3, -4, 1], 0.04)


def test_a_linear_factor_may_be_far_from_its_start():
    year = np.arange(1990.0, 2021)
    y = 50 * np.exp(0.08 * (year - 1990)) + np.random.default_rng(0).normal(0, 8, 31)
    growth = Curve(lambda year, factor, rate: factor * np.exp(rate * year), [1, 0.08])
    rate = curve_fit(lambda t, a, b: a * np.exp(b * t), year - 1990, y, [50, 0.08])[0][1]
    assert robic.fit(year, y, model=growth, beta=0).coef[1] == pytest.approx(rate, rel=1e-4)
