"""Inputs that break other packages."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import case, draw, flagged

import robic

BASE = [0.9677, 1.9958]


def test_base():
    fit = robic.fit(*case("base"), beta=0.5)
    assert_allclose([*fit.coef, fit.scale], [*BASE, 0.2376], atol=5e-5)
    assert flagged(robic.fit(*case("base"))) == [5, 15]


@pytest.mark.parametrize(
    ("name", "coef", "rows"),
    [("exact", [1, 2], []), ("exact_outliers", [1, 2], [5, 15]), ("constant_y", [7, 0], [])],
)
def test_exact_fits(name, coef, rows):
    X, y = case(name)
    fit = robic.fit(X, y)
    assert (fit.status, fit.scale, fit.beta, flagged(fit)) == ("exact_fit", 0, 0.15, rows)
    assert_allclose(fit.coef, coef, atol=1e-12)
    assert fit.ic() == -np.inf and not fit.stderr.any()
    assert robic.select(X, y, robic.polynomials([3, 2, 1])).model == 1
    assert robic.select(X, y, robic.polynomials([3, 1]), robic.Averaged()).coef[2:].tolist() == [
        0,
        0,
    ]
    assert robic.fit(X, y, beta=0).status == ("converged" if rows else "exact_fit")


@pytest.mark.parametrize(("n", "beta"), [(21, "auto"), (22, "auto"), (5001, 0.4)])
@pytest.mark.parametrize("unit", [1e-100, 0.1, 1e100])
def test_the_barest_majority_makes_an_exact_fit(n, beta, unit):
    rng = np.random.default_rng(n)
    X, off = rng.normal(size=(n, 2)), n - (n + 4) // 2
    y = X @ [0.3, -1.7] + 1e6
    y[:off] += rng.uniform(3, 30, off) * rng.choice([-1, 1], off)
    fit = robic.fit(X, y * unit, beta=beta)
    assert fit.status == "exact_fit" and flagged(fit) == list(range(1, off + 1))


def test_ties_make_no_exact_fit():
    X, y = case("ties")
    fit = robic.fit(X, y)
    assert fit.status == "converged" and fit.scale > 0 and (fit.stderr > 0).all()
    assert any("60% of the responses are" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("name", "factor"), [("y_1e-12", 1e-12), ("y_plus_1e9", 1), ("timestamp_ms", 1 / 60_000)]
)
def test_units_and_offsets(name, factor):
    fit, base = robic.fit(*case(name)), robic.fit(*case("base"))
    assert (fit.beta, flagged(fit)) == (base.beta, flagged(base))
    assert_allclose(
        [fit.coef[1], fit.stderr[1]], factor * np.r_[base.coef[1], base.stderr[1]], rtol=1e-5
    )


def test_raw_powers_of_years():
    X, y = case("year_cubic")
    centred = robic.fit((X[:, :1] - 2010) ** [1, 2, 3], y, beta=robic.ICB())
    assert_allclose(centred.coef[3], 0.0095, atol=1e-4)
    selected = robic.select(X[:, 0], y, robic.polynomials([3])).best
    for fit in (robic.fit(X, y, beta=robic.ICB()), selected):
        assert_allclose(
            [fit.coef[3], fit.stderr[3]], [centred.coef[3], centred.stderr[3]], rtol=1e-6
        )
        assert_allclose(fit.fitted, centred.fitted, atol=1e-7)


@pytest.mark.parametrize("name", ["duplicate_col", "constant_col"])
def test_aliased_columns(name):
    X, y = case(name)
    with pytest.warns(robic.FitWarning, match="aliased.*'x1'"):
        fit = robic.fit(X, y, beta=0.5)
    assert_allclose(fit.coef, [*BASE, np.nan], atol=5e-5)
    assert_allclose(fit.stderr, [*robic.fit(*case("base"), beta=0.5).stderr, np.nan])
    assert_allclose(fit.predict(X), fit.fitted)
    for rule in (robic.BIC(), robic.ConsistentICB()):
        assert_allclose(*robic.select(X, y, robic.nested(), rule).values)


def test_aliasing_up_to_rounding_and_among_many_columns():
    X, y, _, _ = draw("gaussian", 300, 6, contamination=0.1)
    groups = np.eye(3)[np.arange(300) % 3]
    wide = np.c_[X[:, :3], 0.1 * X[:, 0] + 1e9, X[:, :3] @ [1, 2, 3], groups, X[:, 3:], 0 * y]
    with pytest.warns(robic.FitWarning, match="aliased"):
        fit = robic.fit(wide, y, beta=0.5)
    assert np.flatnonzero(np.isnan(fit.coef)).tolist() == [4, 5, 8, 12]
    assert_allclose(fit.fitted, robic.fit(np.c_[X, groups[:, :2]], y, beta=0.5).fitted)


@pytest.mark.parametrize(
    ("name", "sizes"), [("n_eq_p", "n = 2.*p = 2"), ("p_gt_n", "n = 3.*p = 5")]
)
def test_too_few_rows(name, sizes):
    X, y = case(name)
    with pytest.raises(ValueError, match=sizes):
        robic.fit(X, y)
    with pytest.warns(robic.FitWarning, match="too few rows"):
        selection = robic.select(X, y, [[], range(X.shape[1])])
    assert selection.model == () and "too few rows" in selection.table()["skipped"][1]


def test_leverage():
    fit = robic.fit(*case("leverage"))
    assert abs(fit.coef[1] - 1.99) < 0.01 and flagged(fit) == [17, 18, 19, 20]


@pytest.mark.parametrize("fill", [9.9e9, -1e15, 9.97e36, 1e200, 1e300, -1.7e308])
@pytest.mark.parametrize("place", ["y", "x", "row"])
@pytest.mark.parametrize("rows", [1, 15])
def test_fill_values_act_like_moderate_outliers(fill, place, rows):
    X, y, _, _ = draw("gaussian", 80, 3)

    def spoilt(value):
        X2, y2 = X.copy(), y.copy()
        X2[:rows, : {"y": 0, "x": 1, "row": 3}[place]] = value
        y2[: rows * (place != "x")] = -value
        return X2, y2

    fit, moderate = robic.fit(*spoilt(fill), beta=0.5), robic.fit(*spoilt(500), beta=0.5)
    assert fit.status == "converged" and fit.outliers[:rows].all()
    for name in ("coef", "scale", "stderr", "outliers"):
        assert_allclose(getattr(fit, name), getattr(moderate, name), rtol=1e-6)
    assert_allclose(fit.ic(), moderate.ic())
    assert np.isfinite(fit.gradients()).all() and np.isfinite(fit.H()).all()


def test_fill_values_in_a_polynomial():
    x = np.linspace(0, 1, 60)
    y = 6 * (x - 0.5) ** 3 - x + np.random.default_rng(0).normal(0, 0.03, 60)
    x[7] = 1e300
    selection = robic.select(x, y, robic.polynomials(range(1, 6)), robic.ConsistentICB())
    assert selection.model == 3 and selection.best.outliers[7]
    assert_allclose(selection.coef[3], 6, atol=0.5)


@pytest.mark.parametrize("fill", [1e15, 1e300])
def test_least_squares_gives_fill_values_their_full_weight(fill):
    X, y = case("base")
    X[4], spoilt = fill, np.where(np.arange(20) == 4, fill, y)
    rest = np.delete(y, 4)
    fit = robic.fit(X, y, beta=0)
    assert_allclose(fit.coef, [rest.mean(), (y[4] - rest.mean()) / fill])
    assert_allclose(robic.fit(None, spoilt, beta=0, family="exponential").predict(), fill / 20)
    assert_allclose(robic.fit(None, spoilt, beta=0).scale, fill * 19**0.5 / 20)
    assert_allclose(robic.fit(None, spoilt, beta=0.5, start="mle").coef, np.median(rest), rtol=0.2)


def test_many_small_groups():
    X, y = case("twenty_levels")
    fit = robic.fit(X, y)
    assert abs(fit.coef[1] - 1.99) < 0.01 and flagged(fit) == list(range(1, 56, 9))
    with pytest.raises(robic.FitError, match=r"collapsed.*lower beta"):
        robic.fit(X, y, beta=0.5)
    selection = robic.select(X, y)
    assert_array_equal(np.isnan(selection.values), selection.statuses == "collapsed")


@pytest.mark.parametrize("n", [600, 50_000])
def test_rare_groups_are_fitted_in_data_of_any_size(n):
    rng = np.random.default_rng(0)
    group = np.r_[np.repeat(np.arange(1, 25), 7), np.zeros(n - 168, int)]
    X = np.c_[rng.normal(size=n), np.eye(25)[group, 1:]]
    slopes = np.r_[2, rng.normal(0, 40, 24)]
    y = X @ slopes + rng.normal(size=n)
    bad = np.arange(n) % 7 < 2
    fit = robic.fit(X, y + 25 * bad, beta=0.3)
    assert fit.outliers[bad].all() and abs(fit.coef[1:] - slopes).max() < 2


def test_a_level_of_two_rows_warns():
    with pytest.warns(robic.FitWarning, match="at most 2 rows.*'x1'"):
        first, second = (robic.fit(*case("two_row_level")) for _ in range(2))
    assert_array_equal(first.coef, second.coef)


@pytest.mark.parametrize(("p", "share"), [(4, 0.3), (10, 0.2), (20, 0.15)])
@pytest.mark.parametrize(("n", "draws"), [(200, 40), (5000, 10), (100_000, 1)])
@pytest.mark.parametrize("spread", [0.1, 1])
def test_breakdown(p, share, n, draws, spread):
    rng, bad = np.random.default_rng(n + p), int(share * n)
    X = rng.normal(size=(draws, n, p))
    Y = X.sum(2) + rng.normal(size=(draws, n))
    X[:, :bad], Y[:, :bad] = (
        rng.normal(5, spread, (draws, bad, p)),
        rng.normal(0, spread, (draws, bad)),
    )
    slopes = robic.fit_many(X, Y, beta=0.5).coef[:, 1:]
    assert (abs(slopes.mean(1) - 1) < 0.2).mean() >= 0.95


def test_one_huge_count():
    X, y = case("glm_poisson_spike")
    for count in (1000, 1e15, 1e300):
        fit = robic.fit(X, np.r_[y[:-1], count], family="poisson")
        assert abs(fit.coef[1] - 0.1) < 0.01 and flagged(fit) == [20]


@pytest.mark.parametrize("family", ["poisson", "bernoulli", "binomial", "exponential"])
@pytest.mark.parametrize("distance", [25, 1e300])
def test_leverage_clusters_do_not_capture_other_families(family, distance):
    X, y, truth, options = draw(family, 600)
    X[:50], y[:50] = [distance, 0], 0 if family != "exponential" else 0.5
    # A short time is the exponential's likeliest, so only the fit on log y can see this cloud.
    fit = robic.fit(X, y, beta="auto" if family == "exponential" else 0.7, **options)
    assert_allclose(fit.coef, truth, atol=0.3)
    assert fit.robustness_weights[:50].max() < 0.05
    assert_allclose(robic.fit(X, y, beta=0.7, **options).coef, truth, atol=0.3)


@pytest.mark.parametrize("beta", [0, 0.5, "auto"])
@pytest.mark.parametrize("start", ["robust", "mle"])
def test_separation(beta, start):
    X, y, _, _ = draw("poisson", 3000)
    group = np.arange(3000) < 4
    separated = [
        (*case("glm_separated"), "binomial"),
        (np.c_[X, group], (y > 1) | group, "binomial"),
        (np.c_[X, group], y * ~group, "poisson"),
        (None, np.zeros(9), "poisson"),
    ]
    for predictors, response, family in separated:
        with pytest.raises(robic.FitError, match="separated"):
            robic.fit(predictors, response, family=family, beta=beta, start=start)


def test_separation_but_for_one_row_is_never_a_runaway():
    selection = robic.select(*case("glm_separated_but_one"), family="binomial")
    assert abs(selection.coef[1]) < 1 and set(selection.statuses[0]) == {"converged", "separated"}


def test_exponential_spikes_are_not_selected():
    samples = [draw("exponential", 100, 4, seed) for seed in range(100)]
    X, Y = (np.array([sample[part] for sample in samples]) for part in (0, 1))
    assert abs(robic.fit_many(X, Y, family="exponential").coef - samples[0][2]).max() < 2


def test_a_saddle_is_not_a_minimum():
    y = np.r_[np.linspace(-1, 1, 20) - 10, np.linspace(-1, 1, 20) + 10]
    fits = robic.select(None, np.r_[y, 0.0], criterion=robic.AICR(0.5), scale=4, start="mle")
    assert abs(fits.coef[0]) > 9


@pytest.mark.filterwarnings("ignore::robic.FitWarning")
def test_fill_values_beside_nearly_collinear_columns_end():
    for seed in range(300):
        X, y, _, _ = draw("gaussian", 7, 2 + seed % 4, seed)
        X[:, 1] = X[:, 0] + 10.0 ** -(8 + seed % 7) * X[:, 1]
        y[:3] = [1e290, 1e300, 1e300]
        (status,) = robic.fit_many(X, [y], beta=0.5).status
        assert status in ("collapsed", "converged", "not_converged")


def test_a_long_grid_for_counts_needs_little_address_space():
    script = (
        "import resource, numpy as np, robic; resource.setrlimit(resource.RLIMIT_AS, (2**31,) * 2);"
        "rule = robic.ICB(betas=np.linspace(0.1, 1, 2000));"
        "print(*robic.fit(None, [3, 4, 5, 4], family='poisson', beta=rule).predict())"
    )
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("AddressSanitizer reserves terabytes")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    mean = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert_allclose(float(mean), 4, atol=0.4)
