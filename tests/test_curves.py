"""Curves: against reference values, SciPy, the linear model, and derivatives known exactly."""

import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

import robic
from robic import Curve

MICHAELIS = np.loadtxt(
    Path(__file__).parent / "data/reference/michaelis.csv", delimiter=",", skiprows=1, unpack=True
)
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def michaelis(x, v, k):
    return v * x / (k + x)


def decay(x, amount, rate, floor):
    return amount * np.exp(-rate * x) + floor


def decay_jacobian(x, amount, rate, floor):
    return np.c_[np.exp(-rate * x), -amount * x * np.exp(-rate * x), np.ones_like(x)]


def hill(x, bottom, top, ec50, slope):
    return bottom + (top - bottom) / (1 + (ec50 / x) ** slope)


def peak(x, height, centre, width, base):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + base


def line(x, a, b):
    return a + b * x


DECAY, LINE, TRUTH = Curve(decay, [5, 1, 0]), Curve(line), (10, 0.6, 1)


def draw(seed=0, n=60, shift=4):
    """Every seventh row is an outlier."""
    x = np.linspace(0, 10, n)
    y = decay(x, *TRUTH) + 0.2 * np.random.default_rng(seed).normal(size=n)
    y[3::7] += shift
    return x, y


X, Y = draw()
BASE = robic.fit(X, Y, model=DECAY)


# Independent answers


@pytest.mark.parametrize(
    ("divergence", "ic", "trace", "coef", "scale"),
    [  # from the definition of rho, by automatic differentiation
        ("dpd", 13.769817286189799, 0.05331310398212183, [215.29054226241823, 0.0692429054902514],
         8.845947655905862),
        ("gamma", 24.134576999788283, 0.2689283071448422, [215.43612027488504, 0.06955012170567698],
         8.460758238268312),
    ],
)  # fmt: skip
def test_reference_values(divergence, ic, trace, coef, scale):
    curve = Curve(michaelis, [100, 1])
    fit = robic.fit(*MICHAELIS, model=curve, beta=0.25, divergence=divergence)
    assert_allclose([fit.ic(), fit.trace(), *fit.coef, fit.scale], [ic, trace, *coef, scale], 1e-7)
    assert_allclose(np.trace(fit.G() @ np.linalg.inv(fit.H())), trace, 1e-7)
    rule = robic.ICB(betas=[1, 0.25])
    assert_allclose(robic.select(*MICHAELIS, curve, rule, divergence=divergence).values[0, 1], ic)


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), ([0, 0, -1], [20, 0.5, 5])])
def test_beta_zero_is_curve_fit(bounds):
    tight = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    coef, covariance = curve_fit(decay, X, Y, [5, 0.2, 0], bounds=bounds, **tight)
    fit = robic.fit(X, Y, model=Curve(decay, [5, 0.2, 0], bounds), beta=0)
    assert_allclose(fit.coef, coef, 1e-6)
    assert_allclose(fit.cov("model"), covariance, 1e-5)
    assert ("'rate' is on its bound" in str(fit.notes)) == (bounds[0] != -np.inf)


@pytest.mark.parametrize("start", [(500, 0.0001), (450, 0.0003)])
def test_nist_misra1d(start):
    """Misra, D., NIST (1978), in the NIST Statistical Reference Datasets, with its two starts."""
    x = [
        77.6,
        114.9,
        141.1,
        190.8,
        239.9,
        289,
        332.8,
        378.4,
        434.8,
        477.3,
        536.8,
        593.1,
        689.1,
        760,
    ]
    y = [10.07, 14.73, 17.94, 23.93, 29.61, 35.18, 40.02, 44.82, 50.76, 55.05, 61.01, 66.4, 75.47,
         81.78]  # fmt: skip
    fit = robic.fit(x, y, model=Curve(lambda x, a, b: a * b * x / (1 + b * x), start), beta=0)
    assert_allclose(fit.coef, [4.3736970754e02, 3.0227324449e-04], 1e-7)
    assert_allclose(np.sqrt(np.diag(fit.cov("model"))), [3.6489174345, 2.9334354479e-06], 1e-6)


@pytest.mark.parametrize("options", [{"beta": 0.5}, {"beta": 0}, {"beta": 0.3, "scale": 0.25}, {}])
def test_a_line_equals_the_linear_model(options):
    y, weights = Y - decay(X, *TRUTH) + 2 * X, np.arange(60) % 3
    ours = robic.fit(X, y, model=LINE, weights=weights, **options)
    linear = robic.fit(X, y, weights=weights, **options)
    for name in ("beta", "coef", "scale", "stderr", "robustness_weights", "efficiency", "fitted"):
        assert_allclose(getattr(ours, name), getattr(linear, name), 1e-5, 1e-9, err_msg=name)
    for name in ("ic", "trace", "G", "H", "conf_int"):
        assert_allclose(getattr(ours, name)(), getattr(linear, name)(), 1e-5, 1e-4, err_msg=name)
    assert_allclose(ours.cov("sandwich"), linear.cov("sandwich"), 1e-5)
    assert_allclose(ours.wald_test("b", 2), linear.wald_test("x0", 2), 1e-4)
    for kind in ("mean", "observation"):
        ends = (fit.predict_interval([1, 12], kind=kind) for fit in (ours, linear))
        assert_allclose(*ends, 1e-6)


@pytest.mark.parametrize(
    "rule",
    [robic.ICB(), robic.ICB(penalty="expected"), robic.GIC(), robic.AICR(0.5), robic.BIC(),
     robic.TIC(), robic.ConsistentICB(), robic.Averaged(), lambda fit: fit.ic(0.5)],
)  # fmt: skip
def test_criteria_equal_those_of_polynomials(rule):
    y = Y - decay(X, *TRUTH) + 2 * X
    square = Curve(lambda x, a, b, c: a + b * x + c * x**2, name="square")
    ours = robic.select(X, y, [LINE, square], rule)
    linear = robic.select(X, y, robic.polynomials([1, 2]), rule)
    assert_allclose(ours.values, linear.values, 1e-5)
    assert_allclose(ours.weights, linear.weights, 1e-4, 1e-12)
    assert_allclose(ours.predict([1, 5]), linear.predict([1, 5]), 1e-6)


@pytest.mark.parametrize("kind", [robic.HScore, robic.WarwickJones])
def test_published_choices_of_beta(kind):
    y, rule = Y - decay(X, *TRUTH) + 2 * X, kind([0.1, 0.2, 0.5, 1])
    assert_allclose(
        robic.select(X, y, LINE, rule).values, robic.select(X, y, None, rule).values, 1e-5
    )


def test_row_derivatives_are_those_of_rho():
    fit = robic.fit(X, Y, model=BASE.model, beta=0.15)

    def rho(theta, beta=fit.beta):
        sigma = np.exp(theta[3])
        height = (2 * np.pi * sigma**2) ** (-beta / 2)
        weight = np.exp(-beta / 2 * ((Y - decay(X, *theta[:3])) / sigma) ** 2)
        return -height * weight / beta + height / (1 + beta) ** 1.5

    theta, steps = np.append(fit.coef, np.log(fit.scale)), 1e-5 * np.eye(4)

    def gradients(theta):
        return np.transpose([rho(theta + 1e-15j * step).imag / 1e-20 for step in steps])

    hessians = np.stack([(gradients(theta + s) - gradients(theta - s)) / 2e-5 for s in steps], 1)
    assert_allclose(fit.gradients(), gradients(theta), 1e-6, 1e-7)
    assert_allclose(fit.hessians(), hessians, 1e-5, 1e-5)
    assert_allclose(fit.H(), hessians.mean(0), 1e-5, 1e-5)
    bread = np.linalg.inv(fit.H())
    assert_allclose(fit.cov("sandwich"), (bread @ fit.G(fit.beta) @ bread / 60)[:3, :3], 1e-8)


# The search and the defaults


@pytest.mark.parametrize(
    ("function", "truth", "x"),
    [(decay, TRUTH, X), (hill, (5, 100, 1, 1.2), np.geomspace(0.01, 100, 60)),
     (peak, (8, 5, 0.8, 1), X), (michaelis, (200, 1), X)],
)  # fmt: skip
def test_rough_starts_find_the_good_fit(function, truth, x):
    rng, mean, found = np.random.default_rng(1), function(x, *truth), 0
    sigma = 0.03 * np.ptp(mean)
    for _ in range(40):
        y = mean + sigma * rng.normal(size=60)
        y[rng.choice(60, 12, replace=False)] += sigma * rng.uniform(8, 40, 12)
        start = truth * 2 ** rng.uniform(-1, 1, len(truth))
        fitted = robic.fit(x, y, model=Curve(function, start)).fitted
        found += np.sqrt(np.mean((fitted - mean) ** 2)) < sigma
    assert found >= 38


def test_the_true_curve_is_chosen():
    selection = robic.select(X, Y, [LINE, DECAY, Curve(lambda x, a, b: a / (b + x))])
    assert selection.model == "decay"
    assert selection.models == ["line", "decay", "model 2"]
    assert_allclose(selection.coef, robic.fit(X, Y, model=DECAY, beta=selection.beta).coef, 1e-6)
    assert "Chosen: decay" in repr(selection)
    assert "follow a pattern along x" in str(robic.fit(X, Y, model=LINE, beta=0.1).notes)


@pytest.mark.parametrize("shift", [0, 1])
def test_data_without_noise_is_an_exact_fit(shift):
    bad = np.arange(60) % 7 == 0
    fit = robic.fit(X, decay(X, *TRUTH) + shift * bad, model=DECAY)
    assert (fit.status, fit.scale) == ("exact_fit", 0)
    assert_allclose(fit.coef, TRUTH, 1e-10)
    assert_array_equal(fit.outliers, bad & bool(shift))


def bell(x, height, centre, width):
    return peak(x, height, centre, width, 0)


def test_a_peak_is_not_given_up_for_its_zero_tails():
    x, curve = np.arange(101.0), Curve(bell, [30, 43, 5])
    assert_allclose(robic.fit(x, bell(x, 50, 40, 3), model=curve).coef, [50, 40, 3], 1e-9)
    counts = np.random.default_rng(0).poisson(bell(x, 50, 40, 4))
    fit = robic.fit(x, counts, model=curve)
    assert_allclose(fit.coef, [50, 40, 4], 0.1)
    assert not fit.outliers[35:46].any()
    assert robic.select(x, counts, [curve, LINE]).model == "bell"
    with pytest.raises(robic.FitError, match="tied responses"):
        robic.fit(x, counts, model=curve, beta=0.5)


def test_noise_that_grows_with_the_curve():
    mean = 100 * np.exp(-0.7 * X)
    y = mean * (1 + 0.1 * np.random.default_rng(0).normal(size=60))
    curve = Curve(lambda x, a, k: a * np.exp(-k * x), [50, 1])
    fit = robic.fit(X, y, model=curve)
    assert (abs(fit.coef - [100, 0.7]) < 3 * fit.stderr).all()
    assert fit.outliers.sum() <= 1
    assert_allclose(fit.scales[:30], 0.1 * mean[:30], 0.5)
    low, high = fit.predict_interval(X).T
    assert 0.88 < np.mean((low < y) & (y < high)) < 1
    assert np.ptp(robic.fit(X, y, model=curve, dispersion=False).scales) == 0


@pytest.mark.parametrize("fill", [-999, 1e300])
def test_fill_values(fill):
    x, y = draw(shift=0)
    y[::3] = fill
    fit = robic.fit(x, y, model=DECAY)
    assert_array_equal(fit.outliers, y == fill)
    assert_allclose(fit.coef, TRUTH, 0.1)


def test_a_guess_of_the_wrong_size():
    assert_allclose(robic.fit(X, 1e9 * Y, model=Curve(decay)).coef / [1e9, 1, 1e9], BASE.coef, 1e-6)


def test_large_data_is_searched_on_a_sample():
    (x, y), sizes = draw(n=20_000), []

    def counted(x, *theta):
        sizes.append(len(x))
        return decay(x, *theta)

    fit = robic.fit(x, y, model=Curve(counted, [5, 1, 0]))
    assert sizes.count(20_000) <= 60
    assert len(sizes) < 300
    coupled = robic.fit(x, y, model=Curve(lambda _, *theta: decay(x, *theta), [5, 1, 0]))
    assert_allclose(fit.coef, coupled.coef, 1e-6)
    assert_allclose(fit.coef, TRUTH, 0.01)


def test_a_peak_too_narrow_for_the_sample():
    x = np.linspace(0, 10, 20_000)
    y = peak(x, 10, 5, 0.005, 1) + 0.2 * np.random.default_rng(0).normal(size=len(x))
    fit = robic.fit(x, y, model=Curve(peak, [5, 5.004, 0.008, 0]))
    assert_allclose(fit.coef, [10, 5, 0.005, 1], 0.05)


# Invariance


@quick
@given(
    st.integers(0, 10**6), st.floats(-100, 100), st.floats(-6, 6), st.sampled_from([0.3, "auto"])
)
def test_units_and_order(seed, y_digits, x_digits, beta):
    (x, y), unit, x_unit = draw(seed), 10**y_digits, 10**x_digits
    order = np.random.default_rng(seed).permutation(60)
    units, options = np.array([unit, 1 / x_unit, unit]), {"beta": beta, "dispersion": False}
    first = robic.fit(x, y, model=DECAY, **options)
    curve = Curve(decay, [5, 1, 0] * units)
    second = robic.fit(x[order] * x_unit, y[order] * unit, model=curve, **options)
    assert_allclose(second.coef / units, first.coef, 1e-5)
    assert_allclose(second.stderr / units, first.stderr, 1e-4)
    assert_array_equal(second.outliers, first.outliers[order])


@quick
@given(st.integers(0, 10**6))
def test_weights_are_frequencies(seed):
    (x, y), weights = draw(seed), np.random.default_rng(seed).integers(0, 3, 60)
    gappy = np.where(weights, x, np.nan)
    weighted = robic.fit(gappy, y, model=DECAY, beta=0.4, weights=weights)
    repeated = robic.fit(x.repeat(weights), y.repeat(weights), model=DECAY, beta=0.4)
    assert_allclose([*weighted.coef, weighted.ic()], [*repeated.coef, repeated.ic()], 1e-5)
    assert_allclose(weighted.stderr, repeated.stderr, 1e-4)
    assert_allclose(weighted.H(), repeated.H(), 1e-4, 1e-5)


def test_large_offsets_cost_no_digits():
    lifted = robic.fit(X, Y + 1e7, model=Curve(decay, [5, 1, 1e7]))
    assert_allclose(lifted.coef - [0, 0, 1e7], BASE.coef, 1e-5)
    y = Y - decay(X, *TRUTH) + peak(X, 8, 5, 1, 0)
    plain, stamped = (
        robic.fit(X + epoch, y, model=Curve(peak, [5, epoch + 6, 2, 0])) for epoch in (0, 1.7e9)
    )
    assert_allclose(stamped.coef - [0, 1.7e9, 0, 0], plain.coef, 1e-5, 1e-6)
    assert_allclose(stamped.stderr, plain.stderr, 1e-4)


def test_forms_of_input():
    frame = pd.DataFrame({"t": [*X, 1], "y": [*Y, np.nan]}, index=range(100, 161))
    for data in [(frame, "y"), ("y ~ t", frame), (frame["t"].tolist(), frame["y"].tolist())]:
        fit = robic.fit(*data, model=DECAY, missing="drop")
        assert_allclose(fit.coef, BASE.coef)
    fit = robic.fit(frame, "y", model=DECAY, missing="drop")
    assert fit.outlier_labels == list(range(103, 160, 7))
    assert_allclose(fit.predict({"t": [0, np.nan]}), [BASE.fitted[0], np.nan])
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    with pytest.raises(ValueError, match=r"missing \(NaN\)"):
        robic.fit(frame, "y", model=DECAY)


def test_several_predictors_keep_their_shape():
    z = np.random.default_rng(0).uniform(size=60)
    by_row = Curve(lambda x, a, k, c, d: decay(x[:, 0], a, k, c) + d * x[:, 1])
    by_column = Curve(lambda x, a, k, c, d: decay(x[0], a, k, c) + d * x[1])
    rows = robic.fit(np.c_[X, z], Y + 3 * z, model=by_row)
    columns = robic.fit((X, z), Y + 3 * z, model=by_column)
    assert_allclose(rows.coef, [*TRUTH, 3], 0.2)
    assert_allclose(columns.predict_interval((X, z)), rows.predict_interval(np.c_[X, z]))
    with pytest.raises(ValueError, match=r"must return shape \(60,\), not \(2,\)"):
        robic.fit(np.c_[X, z], Y, model=by_column)


# The user's function


def test_a_jacobian():
    fit = robic.fit(X, Y, model=Curve(decay, [5, 1, 0], jac=decay_jacobian))
    assert_allclose([*fit.coef, *fit.stderr, fit.ic()], [*BASE.coef, *BASE.stderr, BASE.ic()], 1e-6)
    wrong = Curve(decay, [5, 1, 0], jac=lambda *at: decay_jacobian(*at) * [1, -1, 1])
    with pytest.raises(ValueError, match="disagrees with the curve's own slope in 'rate'"):
        robic.fit(X, Y, model=wrong)


def test_single_precision():
    fit = robic.fit(X, Y, model=Curve(lambda *at: decay(*at).astype("f"), [5, 1, 0]))
    assert_allclose([*fit.coef, *fit.stderr], [*BASE.coef, *BASE.stderr], 2e-3)


def test_a_failure_shortens_the_step():
    def raises(x, amount, square, floor):
        return decay(x, amount, math.sqrt(square), floor)

    for function in (raises, lambda x, a, square, c: decay(x, a, np.sqrt(square), c)):
        fit = robic.fit(X, Y, model=Curve(function, [5, 9, 0]))
        assert_allclose(fit.coef, BASE.coef ** [1, 2, 1], 1e-6)


def test_the_end_of_a_curve_acts_as_a_bound():
    def cut(x, amount, rate, floor):
        return decay(x, amount, rate, floor) * (1 if rate <= 0.5 else np.nan)

    def watched(x, amount, rate, floor):
        assert rate <= 0.5
        return decay(x, amount, rate, floor)

    bounded = robic.fit(X, Y, model=Curve(watched, [5, 0.2, 0], (-99, [99, 0.5, 99])), beta=0.3)
    with pytest.warns(robic.FitWarning, match="no step in 'rate'"):
        assert_allclose(
            robic.fit(X, Y, model=Curve(cut, [5, 0.2, 0]), beta=0.3).coef, bounded.coef, 1e-4
        )


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_other_errors_stop_the_fit(error):
    calls = []

    def fails_later(x, *theta):
        calls.append(theta)
        if len(calls) >= 20:
            raise error
        return decay(x, *theta)

    with pytest.raises(error):
        robic.fit(X, Y, model=Curve(fails_later, [5, 1, 0]))
    assert len(calls) == 20


def test_parameters_that_cannot_be_told_apart():
    curve = Curve(lambda x, a, b, k, c, idle: decay(x, a * b, k, c), [2, 2, 1, 0, 1], name="wide")
    with pytest.warns(robic.FitWarning) as caught:
        fit = robic.fit(X, Y, model=curve)
    assert "apart the parameters 'a', 'b':" in str(caught[0].message)
    assert "does not depend on 'idle'" in str(caught[1].message)
    assert_allclose(fit.stderr, [np.nan, np.nan, *BASE.stderr[1:], np.nan], 1e-5)
    assert_allclose(fit.predict_interval(X), BASE.predict_interval(X), 1e-5)
    assert robic.select(X, Y, [curve, DECAY]).model == "decay"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Curve(decay, [1, 1]), "cannot take x and the 2 parameters"),
        (lambda: Curve(decay, [1, 1, np.nan]), "finite guess"),
        (lambda: Curve(decay, [1, 1, 1], (2, 3)), "start of 'amount', 1, is outside"),
        (lambda: Curve(decay, bounds=([0, 0], 1)), "bounds must be"),
        (lambda: Curve(lambda x, *p: x, np.ones(201)), "at most 200"),
        (lambda: robic.fit(X, Y, model=decay), "must be a robic.Curve"),
        (lambda: robic.fit(None, Y, model=DECAY), "needs at least one predictor"),
        (lambda: robic.fit(X[:3], Y[:3], model=DECAY), "too few rows"),
        (lambda: robic.fit(X, Y, model=DECAY, family="poisson"), "family does not apply"),
        (lambda: robic.fit(X, Y, model=DECAY, intercept=False), "intercept does not apply"),
        (lambda: robic.fit(X, Y, model=DECAY, start=[1, 2]), "start must hold 3"),
        (lambda: robic.fit(X, Y, model=Curve(lambda x, a: np.log(x - a))), "nan in row 0"),
        (lambda: robic.fit(X, Y, model=Curve(lambda x, a: x[1:])), r"not \(59,\)"),
        (lambda: robic.fit(X, Y, model=Curve(lambda x, a: 1j * x)), "real numbers"),
        (lambda: robic.fit(X, Y, model=Curve(lambda x, a: math.log(-a))), "at its start"),
        (lambda: robic.fit(X, Y, model=Curve(lambda x, a: x)), "not depend on any parameter"),
        (lambda: robic.select(X, Y, [DECAY, DECAY]), "distinct names"),
        (lambda: robic.select(X, Y, [DECAY, [0]]), "only with others"),
        (lambda: BASE.predict(X, trials=1), "trials does not apply"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


# Batches


def test_a_batch_equals_single_calls():
    responses = np.array([draw(seed)[1] for seed in range(3)])
    responses[1, 5] = np.nan
    with pytest.warns(robic.FitWarning, match="1 of 3 replicates failed"):
        fits = robic.fit_many(X, responses, model=DECAY)
    assert fits.status.tolist() == ["converged", "invalid", "converged"]
    assert_array_equal(fits.coef[0], BASE.coef)
    assert_allclose(fits.conf_int()[0], BASE.conf_int())
    assert_allclose(fits.predict([1, 2])[:2], [BASE.predict([1, 2]), [np.nan] * 2])
    chosen = robic.select_many(X, responses, [LINE, DECAY], robic.Averaged(), missing="drop")
    single = robic.select(X, responses[1], [LINE, DECAY], robic.Averaged(), missing="drop")
    assert_array_equal(chosen.values[1], single.values)
    assert_array_equal(chosen.predict([1, 2])[1], single.predict([1, 2]))
    assert chosen.names[1:3] == ["line.b", "decay.amount"]


def test_groups():
    frame = pd.DataFrame({"t": [*X, *X[:50]], "y": [*Y, *Y[:50]], "well": ["a"] * 60 + ["b"] * 50})
    fits = robic.fit_many(frame, "y", by="well", model=DECAY)
    shorter = robic.fit(X[:50], Y[:50], model=DECAY)
    assert_array_equal(fits.coef, [BASE.coef, shorter.coef])
    assert_allclose(fits.predict(frame, by="well"), [*BASE.fitted, *shorter.fitted])


def test_a_run_of_outliers_does_not_pass_for_the_flank_of_a_peak():
    rng, x, good = np.random.default_rng(11), np.linspace(0, 20, 50), 0
    mean, sigma = peak(x, 8, 10, 1.5, 1), 0.24
    for _ in range(40):
        y = mean + sigma * rng.standard_normal(50)
        y[29:39] += sigma * rng.uniform(10, 20, 10)
        fitted = robic.fit(x, y, model=Curve(peak, [5, 9, 2.5, 0.5])).fitted
        good += np.sqrt(np.mean(np.delete(fitted - mean, range(29, 39)) ** 2)) < sigma
    assert good >= 36


def test_a_few_near_outliers_are_not_absorbed_in_a_small_sample():
    rng, x, flagged = np.random.default_rng(5), np.linspace(0.02, 1.1, 20), 0
    curve, bad = Curve(michaelis, [100, 1]), np.arange(20) % 5 == 3
    for _ in range(40):
        y = michaelis(x, 200, 0.1) + 4 * rng.standard_normal(20) + 28 * bad
        flagged += robic.fit(x, y, model=curve).outliers[bad].all()
    assert flagged >= 36
