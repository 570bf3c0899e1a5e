"""The vector exp and log against mpmath. test_builds.py repeats this on the other builds."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from robic._backend import kernels
from robic._backend.build import BUILD

LOG_2 = np.log(2)
EXACT = {"exp": mpmath.exp, "expm1": mpmath.expm1, "log": mpmath.log, "log1p": mpmath.log1p}


def evaluate(name, x):
    return kernels.elementary(name, np.array(x, float))


def around(*centres):
    """Each centre, its neighbours among the doubles, and points a little further out."""
    centres = np.hstack(centres)[:, None]
    return (centres + np.spacing(centres) * [0, 1, -1, 3, -3, 1e4, -1e4, 1e10, -1e10]).ravel()


def exponents(low):
    """From low to 700, with the points where the argument's reduction changes course."""
    rng = np.random.default_rng(0)
    tiny = 10 ** rng.uniform(-300, 0, 300)
    seams = around((np.r_[-20:20, -490, 1000] + 0.5) * LOG_2, (np.r_[-20:20] + 0.5) * LOG_2 / 16)
    x = np.r_[rng.uniform(low, 700, 3000), rng.uniform(-2, 2, 6000), tiny, -tiny, seams]
    return np.r_[x, low, 0, 700]


def positives():
    """From 1e-300 to 1e307, with the seams of log's reduction and of log1p's."""
    rng = np.random.default_rng(0)
    seams = around(2.0 ** np.r_[-990, -10:10:0.5, 1019], 2.0 ** np.r_[0.5:10] - 1)
    return np.r_[10 ** rng.uniform(-300, 307, 3000), rng.uniform(0, 3, 6000), seams, 1e-300, 1e307]


def errors_in_ulps(name, x):
    found = evaluate(name, x)
    with mpmath.workprec(120):
        exact = list(map(EXACT[name.removesuffix("_weight")], x.tolist()))
        units = np.spacing(np.abs(np.array(exact, float)))
        return np.array(
            [float(abs(a - b) / u) for a, b, u in zip(exact, found, units, strict=True)]
        )


@pytest.mark.parametrize(
    ("name", "x", "ulps"),
    [
        ("exp", exponents(-708), 2), ("expm1", exponents(-708), 3),
        ("log", positives(), 2),
        ("log1p", np.r_[positives(), 0, 1e-305, -np.geomspace(1e-20, 0.5, 999)], 3),
    ],
    ids=list(EXACT),
)  # fmt: skip
def test_errors_over_the_whole_range(name, x, ulps):
    errors = errors_in_ulps(name, x)
    assert errors.max() <= ulps, x[errors.argmax()]
    assert errors.mean() < 0.5


@pytest.mark.parametrize(
    ("name", "ulps", "with_table"), [("exp_weight", 2, 2), ("expm1_weight", 3, 40)]
)
def test_errors_of_weights(name, ulps, with_table):
    x = exponents(np.nextafter(-345, 0))
    if BUILD == "avx512":
        # The one-step reduction is as if x were off by up to half of its own rounding, and the
        # table's rounding is not small beside an expm1 of 1/32.
        ulps = np.where(np.abs(x) < 1, with_table, ulps) + np.abs(x) / 2
    excess = errors_in_ulps(name, x) - ulps
    assert excess.max() <= 0, x[excess.argmax()]


def test_the_quick_exponential_has_twelve_digits():
    x = np.r_[exponents(-345), np.arange(-640, 640) / 32]
    assert np.abs(evaluate("quick_exp2", x) / np.exp2(x) - 1).max() < 1e-12
    assert_array_equal(evaluate("quick_exp2", [-400, -1e9, -np.inf]), 2.0**-400)


def test_exp_saturates():
    assert_array_equal(evaluate("exp", [-709, -710, -1e300, -np.inf]), 0)
    assert_array_equal(evaluate("expm1", [-709, -710, -1e300, -np.inf]), -1)
    assert_array_equal(evaluate("exp", [701, 1e300, np.inf]), evaluate("exp", [700])[0])
    fading = evaluate("exp", np.linspace(-709, -708, 1000))
    assert (np.diff(fading) >= 0).all()


def test_weights_vanish_before_their_products_are_subnormal():
    below = [-345, -346, -709, -1e300, -np.inf]
    assert_array_equal(evaluate("exp_weight", below), 0)
    assert_array_equal(evaluate("expm1_weight", below), -1)
    assert evaluate("exp_weight", [np.nextafter(-345, 0)])[0] ** 2 > np.finfo(float).tiny


@pytest.mark.parametrize(
    ("name", "x", "value"),
    [
        ("exp", 0, 1), ("expm1", 0, 0), ("exp_weight", 0, 1), ("expm1_weight", 0, 0),
        ("log", 1, 0), ("log1p", 0, 0),
    ],
)  # fmt: skip
def test_exact_values_in_every_lane(name, x, value):
    for length in range(1, 18):
        assert evaluate(name, [x] * length).tolist() == [value] * length
