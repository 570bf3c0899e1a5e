"""Standard errors, intervals, predictions and single fits of a batch."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import FAMILIES, NARROW, WIDE_FAMILIES, at_rows, cubic_sample, draw

import robic
from robic._backend import kernels
from robic.inference.student import t_quantiles

pytestmark = pytest.mark.filterwarnings("ignore::robic.FitWarning")
KINDS = [*FAMILIES, *WIDE_FAMILIES, "variance"]


def batch(family, n=80, p=2, count=4, contamination=0.1):
    X, Y, _, options = zip(
        *(draw(family, n, p, s, contamination) for s in range(count)), strict=True
    )
    stacked = {
        name: np.array([each[name] for each in options]) if isinstance(value, np.ndarray) else value
        for name, value in options[0].items()
    }
    return np.array(X), np.array(Y), stacked


def assert_like_its_fits(fits):
    ends = fits.conf_int(0.9)
    assert np.isin(fits.status, ["converged", "exact_fit"]).any()
    for i in np.flatnonzero(np.isin(fits.status, ["converged", "exact_fit"])):
        fit = fits[i]
        held = np.isin(fits.names, fit.names)
        assert (fit.beta, fit.family, fit.status) == (fits.beta[i], fits.family[i], fits.status[i])
        assert_allclose(fits.coef[i, held], fit.coef, 1e-12)
        assert_allclose(fits.stderr[i, held], fit.stderr, 1e-8)
        assert_allclose(np.diff(ends[i, held]), np.diff(fit.conf_int(0.9)), 1e-8)
        assert not (fits.stderr[i, ~held].any() or ends[i, ~held].any())


@pytest.mark.parametrize("beta", [0, 0.3, "auto"])
@pytest.mark.parametrize("family", KINDS)
def test_a_batch_has_the_inference_of_separate_calls(family, beta):
    X, Y, options = batch(family)
    fits = robic.fit_many(X, Y, beta=beta, **options)
    assert_like_its_fits(fits)
    alone = robic.fit(X[2], Y[2], beta=beta, **at_rows(options, 2))
    assert_allclose(fits.conf_int()[2], alone.conf_int(), 1e-5, 1e-7)
    assert_allclose(fits.predict(X[0, :5])[2], alone.predict(X[0, :5]), 1e-5, 1e-7)
    assert_array_equal(fits[2].outliers, alone.outliers)
    assert fits[-2].notes == alone.notes


@pytest.mark.parametrize("n, p", [(30, 2), (700, 12), (9000, 1)])
def test_at_beta_zero_it_is_hc2_with_satterthwaites_dof(n, p):
    X, Y, _ = batch("gaussian", n, p, 2)
    fits, design = robic.fit_many(X, Y, beta=0), sm.add_constant(X[1])
    ols = sm.OLS(Y[1], design).fit(cov_type="HC2")
    influence = np.linalg.pinv(design) ** 2
    dof = np.minimum(influence.sum(1) ** 2 / (influence**2).sum(1), n - p - 1)
    assert_allclose(fits.stderr[1], ols.bse, 1e-7)
    assert_allclose(fits.conf_int()[1, :, 1], ols.params + stats.t.ppf(0.975, dof) * ols.bse, 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "betabinomial", "variance"])
@pytest.mark.parametrize(
    "case", ["weights", "no intercept", "aliased", "collinear", "fill value", "shared", "lone row"]
)
def test_awkward_designs(family, case):
    X, Y, options = batch(family, p=3)
    rng = np.random.default_rng(0)
    if case == "weights":
        options |= {"weights": rng.integers(0, 4, Y.shape) / 2, "offset": X[0, :, 0] / 9}
    elif case == "no intercept":
        X, options["intercept"] = X + 1, False
    elif case == "aliased":
        X[1:3, :, 1] = X[1:3, :, 0]
    elif case == "collinear":
        X = X + 1e4 * X[..., :1]
    elif case == "fill value":
        X[::2, 0] = 1e12
    elif case == "shared":
        X = X[0]
    else:
        X[..., 2] = np.arange(80) == 40
    assert_like_its_fits(robic.fit_many(X, Y, beta=0.2, divergence="gamma", **options))


@pytest.mark.parametrize("wide", WIDE_FAMILIES)
def test_some_replicates_widen(wide):
    X, Y, options = batch(wide, 200, contamination=0)
    narrow = batch(NARROW[wide], 200, contamination=0)
    Y[::2] = narrow[1][::2]
    if "trials" in options:
        options["trials"][::2] = narrow[2]["trials"][::2]
    fits = robic.fit_many(X, Y, **options | {"family": NARROW[wide]})
    assert list(fits.family) == [NARROW[wide], wide] * 2
    assert_like_its_fits(fits)
    assert_allclose(fits.predict(X[1])[1], fits[1].predict(X[1]))


def test_what_auto_decides_about_the_scale():
    X, Y, _ = batch("variance", 300)
    Y[0] = X[0, :, 0] + np.random.default_rng(0).normal(size=300)
    Y[1] = np.where(np.arange(300) % 25 < 12, 0, np.exp(2 * (Y[0] - X[0, :, 0])))
    Y[2:] = X[2:, :, 0] + np.exp(X[2:, :, 0] / 2) * (Y[0] - X[0, :, 0])
    fits = robic.fit_many(X, Y)
    assert [np.ptp(fits[r].scales) > 0 for r in (0, 2, 3)] == [False, True, True]
    assert_like_its_fits(fits)
    assert_like_its_fits(robic.fit_many(X, Y, scale=2))


@pytest.mark.parametrize("family", [f for f in KINDS if f not in ("gaussian", "variance")])
def test_the_cap_on_the_dof_counts_the_inliers_exactly(family):
    # With an intercept alone and a tiny beta, Satterthwaite's figure is near every row's count.
    _, Y, options = batch(family, 60, 2, 6, 0.05)
    fits = robic.fit_many(None, Y, beta=0.002, dispersion=False, **options)
    assert_like_its_fits(fits)


@pytest.mark.parametrize("family", [*FAMILIES, *WIDE_FAMILIES])
def test_the_kernels_count_of_inliers_is_a_close_lower_bound(family, monkeypatch):
    X, Y, options = batch(family, 1000, count=2, contamination=0.02)
    if family == "gamma":
        Y[1] = np.random.default_rng(0).gamma(0.3, size=1000)
    fits, found = robic.fit_many(X, Y, beta=0.1, dispersion=False, **options), []
    original = kernels.standard_errors
    monkeypatch.setattr(
        kernels, "standard_errors", lambda *given: found.append(original(*given)) or found[-1]
    )
    fits.conf_int()
    sure, inliers = np.hstack([each[2] for each in found]), [(~fit.outliers).sum() for fit in fits]
    assert ((sure <= inliers) & (sure > 0.85 * np.array(inliers))).all()


def test_exact_and_failed_replicates():
    X, Y, _ = batch("gaussian")
    X[0, :, 1], Y[0], Y[1, 3] = X[0, :, 0], 2 * X[0, :, 0], np.nan
    fits = robic.fit_many(X, Y, beta=0.5)
    assert list(fits.status[:2]) == ["exact_fit", "invalid"]
    assert_array_equal(fits.stderr[:2], [[0, 0, np.nan], [np.nan] * 3])
    assert np.isnan(fits.conf_int()[1]).all() and np.isnan(fits.predict(X[0])[1]).all()
    assert_like_its_fits(fits)
    with pytest.raises(robic.FitError, match="too few rows"):
        robic.fit_many(X[:, :2], Y[:, :2])[0]
    with pytest.raises(ValueError, match=r"missing \(NaN\) in row 3"):
        fits[1]
    dropped = robic.fit_many(X, Y, beta=0.5, missing="drop")
    assert_array_equal(dropped[1].row_labels, np.delete(np.arange(80), 3))
    assert_like_its_fits(dropped)


@pytest.mark.parametrize("models", [robic.all_subsets(), robic.stepwise(), [[2, 0], [1]]], ids=str)
def test_selections_have_the_chosen_models_errors(models):
    X, Y, _ = batch("gaussian", 60, 3, 8)
    Y[::2] += 0.4 * X[::2, :, 1]
    selections = robic.select_many(X, Y, models, robic.ConsistentICB())
    for i, fit in enumerate(selections):
        at = [selections.names.index(name) for name in fit.names]
        assert_allclose(selections.conf_int()[i, at], fit.conf_int(), 1e-9)
        assert not np.delete(selections.conf_int()[i], at, 0).any()
        assert_allclose(selections.predict(X)[i], fit.predict(X[i]))
    assert len(selections.table()["term"]) == np.count_nonzero(selections.coef)


def test_polynomials_in_a_year():
    x, Y = cubic_sample(6)
    assert_like_its_fits(robic.select_many(2000 + x[..., None], Y, robic.polynomials([1, 3, 4])))


def test_an_average_predicts_and_has_no_errors():
    X, Y, _ = batch("gaussian")
    arguments = robic.all_subsets(), robic.Averaged()
    selections, alone = robic.select_many(X, Y, *arguments), robic.select(X[1], Y[1], *arguments)
    assert_allclose(selections.predict(X[0])[1], alone.predict(X[0]), 1e-5, 1e-7)
    assert_allclose(selections[1].coef, alone.best.coef, 1e-5)
    with pytest.raises(ValueError, match="average of models"):
        selections.conf_int()


def test_new_rows_of_every_shape():
    X, Y, options = batch("binomial")
    frame = pd.DataFrame(X[0], columns=["a", "b"])
    fits = robic.fit_many(frame, Y, offset=0.1, **options)
    new, offset, trials = X[:, :3].copy(), Y[:, :3] / 9, options["trials"][:, :3]
    new[1, 0, 0] = np.nan
    for rows, shift in ((new, offset), (new, offset[0]), (new[1], offset), (new[0], 0.5)):
        expected = [
            fit.predict(x, offset=o, trials=t)
            for fit, x, o, t in zip(
                fits,
                np.broadcast_to(rows, new.shape),
                np.broadcast_to(shift, (4, 3)),
                trials,
                strict=True,
            )
        ]
        assert_allclose(fits.predict(rows, offset=shift, trials=trials), expected)
    assert_allclose(fits.predict(frame[["b", "a"]], offset=0), fits.predict(X[0], offset=0))
    for call, message in (
        (lambda: fits.predict(X[0]), "need one"),
        (lambda: fits.predict(X[:2], offset=0), "2 replicates"),
        (lambda: fits.predict(X[0], offset=Y[:2]), "offset must have shape"),
        (lambda: fits.conf_int(95), "between 0 and 1"),
        (lambda: fits[4], "no replicate 4"),
        (lambda: fits[1:], "position"),
    ):
        with pytest.raises((ValueError, IndexError, TypeError), match=message):
            call()


def test_results_are_their_own_whatever_the_threads():
    x, Y = cubic_sample(6000)
    X, weights = x[..., None] ** [1, 2, 3], np.ones(100)
    expected = robic.fit_many(X, Y, beta=0.5, n_jobs=1).conf_int()
    fits = robic.fit_many(X, Y, beta=0.5, n_jobs=3)
    weighted = robic.fit_many(X[:3], Y[:3], beta=0.5, weights=weights)
    X[:], Y[:], weights[:] = 0, 0, 0
    assert_array_equal(pickle.loads(pickle.dumps(fits)).conf_int(), expected)
    assert_allclose(weighted.conf_int(), expected[:3], 1e-5)
    assert_allclose(pickle.loads(pickle.dumps(fits[5999])).conf_int(), expected[5999])
    truth = [-0.25, 3.5, -9, 6]
    assert_allclose(
        ((expected[..., 0] < truth) & (expected[..., 1] > truth)).mean(0), 0.95, 0, 0.02
    )


def test_sliding_windows_are_copied_without_being_spread_out():
    series = np.random.default_rng(0).normal(size=2000)
    windows = np.lib.stride_tricks.sliding_window_view(series, 500)
    fits = robic.fit_many(None, windows, beta=0)
    expected = stats.sem(windows, 1)
    series[:] = 0
    assert_allclose(fits.stderr[:, 0], expected)
    assert fits._collected.parts[0].estimates._task.data.y.strides == (8, 8)


def test_a_batch_without_its_data_still_predicts():
    X, Y, _ = batch("gaussian")
    fits = robic.fit_many(X, Y, keep_data=False)
    assert_array_equal(fits.predict(X), robic.fit_many(X, Y).predict(X))
    for call in (fits.conf_int, lambda: fits[0]):
        with pytest.raises(ValueError, match="keep_data=True"):
            call()
    assert robic.fit_many(X[:0], Y[:0]).conf_int().shape == (0, 3, 2)


@pytest.mark.parametrize("level", [1e-3, 0.5, 0.95, 1 - 1e-9, 1e-300])
def test_the_series_for_students_quantile(level):
    pytest.importorskip("scipy", "1.17", "older quantiles have only ten digits")
    dof = np.r_[np.linspace(1, 30, 301), np.geomspace(30, 1e12, 100)]
    assert_allclose(t_quantiles(dof, level), stats.t.ppf((1 + level) / 2, dof), 1e-11, 1e-15)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(-140, 140), st.integers(-140, 140), st.floats(-1e3, 1e3))
def test_errors_follow_the_units(x_power, y_power, shift):
    X, Y, _ = batch("gaussian", 40)
    plain = robic.fit_many(X, Y, beta=0.4)
    scaled = robic.fit_many((X + shift) * 10.0**x_power, Y * 10.0**y_power, beta=0.4)
    widths = [np.diff(fits.conf_int()[:, 1:]) for fits in (scaled, plain)]
    assert_allclose(widths[0], widths[1] * 10.0 ** (y_power - x_power), 1e-5)


@pytest.mark.parametrize("family", ["poisson", "bernoulli", "binomial", "negbin"])
@pytest.mark.parametrize("fill", [-1e9, -1e30])
def test_a_zero_with_fill_values_adds_no_precision(family, fill):
    X, y, _, options = draw(family, 100, 3, 1)
    expected = robic.fit(X[1:], y[1:], beta=0.25, **at_rows(options, slice(1, None))).stderr
    X[0], y[0] = fill, 0
    assert_allclose(robic.fit(X, y, beta=0.25, **options).stderr, expected, 1e-5)
    assert_allclose(robic.fit_many(X, [y], beta=0.25, **options).stderr[0], expected, 1e-5)
