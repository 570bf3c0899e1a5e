"""The Gaussian's model for log sigma: how it is given, and what it gives at new rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import draw

import robic
from robic.sklearn import DivergenceRegressor


def table(n=120, seed=0):
    X, y, _, _ = draw("variance", n, seed=seed)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})


def assert_same(fit, expected):
    for name in ("coef", "scale_coef", "scales", "stderr"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-6, err_msg=name)


def test_every_way_to_give_the_model():
    frame = table()
    X, y = frame[["a", "b"]].to_numpy(), frame["y"].to_numpy()
    expected = robic.fit(X, y, dispersion=X[:, 0])
    assert_allclose(expected.scales, np.exp(expected.scale_coef @ [np.ones(120), X[:, 0]]))
    assert expected.scale == pytest.approx(np.exp(np.log(expected.scales).mean()))
    ends = expected.predict_interval(X[:5], dispersion=X[:5, 0])
    for data in (frame, pl.DataFrame(frame.to_dict("list")), frame.to_dict("list")):
        for fit in (
            robic.fit("y ~ a + b", data, dispersion="~ a"),
            robic.fit(data, "y", dispersion=" ~a"),
        ):
            assert_same(fit, expected)
            assert_allclose(fit.predict_interval(data)[:5], ends, rtol=1e-6)
    for columns in (frame["a"], frame[["a"]], frame["a"].tolist(), pl.Series("a", X[:, 0])):
        fit = robic.fit("y ~ a + b", frame, dispersion=columns)
        assert_same(fit, expected)
        assert_allclose(fit.predict_interval(frame, dispersion=columns)[:5], ends, rtol=1e-6)


def test_a_constant_model_is_one_scale():
    frame = table()
    expected = robic.fit("y ~ a", frame, dispersion=False)
    assert_same(robic.fit("y ~ a", frame, dispersion="~ 1"), expected)
    assert_allclose(expected.scale_coef, [np.log(expected.scale)])


def test_groups_have_their_own_standard_deviations():
    frame = table().assign(group=np.repeat(["p", "q", "r"], 40))
    frame["y"] *= np.repeat([1, 5, 30], 40)
    fit = robic.fit("y ~ group", frame, dispersion="~ group", beta=0)
    assert_allclose(fit.scales[::40], frame.groupby("group")["y"].std(ddof=0), rtol=1e-7)
    widths = np.diff(fit.predict_interval({"group": ["r", "p"]})).ravel()
    assert widths[0] / widths[1] == pytest.approx(fit.scales[-1] / fit.scales[0], rel=0.01)


def test_an_aliased_column_is_left_out_with_a_warning():
    frame = table()
    with pytest.warns(robic.FitWarning, match="aliased.*2 \\* a"):
        fit = robic.fit("y ~ a + b", frame, dispersion="~ a + I(2 * a)")
    expected = robic.fit("y ~ a + b", frame, dispersion="~ a")
    assert_allclose(fit.scale_coef, [*expected.scale_coef, np.nan], rtol=1e-6)
    assert_allclose(fit.predict_interval(frame), expected.predict_interval(frame), rtol=1e-6)


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("as_formula", [False, True])
def test_missing_rows(as_formula, as_array):
    frame = table().set_axis(np.arange(120) + 500)
    frame.loc[503, "a"] = frame.loc[507, "b"] = frame.loc[509, "y"] = np.nan

    def fit(data, **options):
        arguments = ("y ~ b", data) if as_formula else (data[["b"]], data["y"])
        if not (as_formula or as_array):
            arguments = (data, "y")
        return robic.fit(*arguments, dispersion=data["a"] if as_array else "~ a", **options)

    dropped = fit(frame, missing="drop")
    assert_same(dropped, fit(frame.dropna()))
    assert_array_equal(dropped.row_labels, frame.dropna().index)
    ends = dropped.predict_interval(frame, dispersion=frame["a"] if as_array else None)
    assert np.flatnonzero(np.isnan(ends).any(1)).tolist() == [3, 7]
    with pytest.raises(ValueError, match=r"503.*missing='drop'"):
        fit(frame.drop([507, 509]))


def test_dropped_rows_leave_no_trace_in_the_formula():
    frame = table().assign(group=["lost"] * 4 + ["p", "q"] * 58)
    frame.loc[:3, "y"] = np.nan
    options = {"dispersion": "~ center(a) + group", "missing": "drop"}
    assert_same(*(robic.fit("y ~ a + b", rows, **options) for rows in (frame, frame.dropna())))
    frame, options["dispersion"] = frame.drop(columns="group"), "~ center(a)"
    assert_same(*(robic.fit(rows, "y", **options) for rows in (frame, frame.dropna())))


def test_batches_share_the_columns_or_have_their_own():
    draws = [draw("variance", seed=seed) for seed in range(3)]
    X, Y = (np.array([each[part] for each in draws]) for part in (0, 1))
    Z = X[:, :, :1].copy()
    Z[1, 4] = np.nan
    for columns in (Z, Z[0, :, 0]):
        fits = robic.fit_many(X, Y, dispersion=columns, missing="drop")
        for r in range(3):
            own = columns[r] if columns.ndim == 3 else columns
            fit = robic.fit(X[r], Y[r], dispersion=own, missing="drop")
            assert_allclose([*fits.coef[r], fits.scale[r]], [*fit.coef, fit.scale], rtol=1e-6)


@pytest.mark.parametrize("dispersion", ["auto", "~ a"])
def test_prediction_intervals_hold_at_both_ends(dispersion):
    new = table(6000, seed=1)
    low, high = robic.fit("y ~ a + b", table(800), dispersion=dispersion).predict_interval(new).T
    for end in (new["a"] < -1, new["a"] > 1):
        assert 0.91 < new["y"].between(low, high)[end].mean() < 0.995


def test_the_fit_keeps_its_own_copy():
    X, y, _, _ = draw("variance")
    columns = X[:, 0].copy()
    fit, expected = (robic.fit(X, y, dispersion=each) for each in (columns, X[:, 0]))
    columns[:] = 0
    assert_same(fit, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"dispersion": value}, "dispersion must be 'auto', False")
          for value in (True, None, 0.5, 0, "a", "y ~ a", "Auto")),
        ({"dispersion": "~ absent"}, "absent"),
        ({"dispersion": "~ a - 1"}, "keep the intercept"),
        ({"dispersion": "~ ."}, "list its terms"),
        ({"dispersion": "~ offset(a)"}, "no offset"),
        ({"dispersion": "~ y"}, "response"),
        ({"dispersion": np.ones(7)}, "120 rows"),
        ({"dispersion": np.array(1.0)}, "shape"),
        ({"dispersion": np.ones((2, 120, 1))}, "shape"),
        ({"dispersion": ["a", "b"]}, "dispersion"),
        ({"dispersion": np.r_[np.inf, np.arange(119)]}, "dispersion is inf in row 0"),
        ({"dispersion": pd.Series(np.arange(120.0))[::-1]}, "dispersion"),
        ({"dispersion": "~ a", "scale": 1}, "not both"),
        ({"dispersion": "~ a", "family": "gamma"}, "gaussian family"),
    ],
)  # fmt: skip
def test_bad_models(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        robic.fit("y ~ a + b", table(), **options)


def test_a_formula_needs_a_frame():
    with pytest.raises(ValueError, match="needs the data as a frame"):
        robic.fit(*draw("variance")[:2], dispersion="~ x0")


def test_too_few_rows_for_the_variance_model():
    X, y, _, _ = draw("variance", 6)
    with pytest.raises(robic.FitError, match="dispersion"):
        robic.fit(X, y, dispersion=np.eye(6)[:, :4])


def test_a_row_with_a_scale_of_its_own():
    (X, y, _, _), alone = draw("gaussian"), np.arange(120) == 0
    with pytest.warns(robic.FitWarning, match="at most 2 rows.*dispersion model: 'x0'"):
        robic.fit(X, y, dispersion=alone, beta=0.2)
    with pytest.raises(robic.FitError, match="a dispersion model collapses"):
        robic.fit(np.c_[X, alone], y, dispersion=alone, beta=0.2)


def test_bad_columns_at_new_rows():
    X, y, _, options = draw("variance")
    fit = robic.fit(X, y, **options)
    assert fit.predict_interval(X[:3], kind="mean").shape == (3, 2)
    for columns, message in (
        (None, "pass dispersion="),
        (X[:2, 0], "one row per new row"),
        (X[:3], "dispersion must have 1 column"),
        ([0, np.inf, 1], "of dispersion is not finite"),
    ):
        with pytest.raises(ValueError, match=message):
            fit.predict_interval(X[:3], dispersion=columns)
    with pytest.raises(ValueError, match="dispersion"):
        robic.fit(X, y).predict_interval(X[:3], dispersion=X[:3, 0])


def test_a_model_without_predictors_predicts_at_the_rows_of_its_dispersion():
    X, y, coef, _ = draw("variance")
    fit = robic.fit(None, y - X @ coef[1:], dispersion=X[:, 0])
    widths = np.diff(fit.predict_interval(dispersion=[-1, 0, 1])).ravel()
    assert len(widths) == 3 and (np.diff(widths) > 0).all()


def test_one_number_serves_every_new_row():
    X, y, _, options = draw("variance")
    fit = robic.fit(X, y, **options)
    assert_array_equal(*(fit.predict_interval(X[:3], dispersion=z) for z in (0.5, [0.5] * 3)))


def test_errors_name_the_form_that_is_needed():
    frame = table()
    X, Y = frame[["a", "b"]], np.array([frame["y"]] * 2)
    with pytest.raises(TypeError, match="dispersion is a formula"):
        robic.fit(frame, "y", dispersion="~ a").predict_interval(X.to_numpy())
    with pytest.raises(ValueError, match=r"shape \(R, n, 1\)"):
        robic.fit_many(X, Y, dispersion=Y)
    with pytest.raises(robic.FitError, match="too few rows"):
        DivergenceRegressor(dispersion="~ a").fit(X[:4], Y[0, :4])


def test_a_steep_variance_reaches_the_minimum_near_the_truth():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 100, 1))
    Y = 0.4 * x[..., 0] + np.exp(1.5 * x[..., 0]) * rng.normal(size=(60, 100))
    with pytest.warns(robic.FitWarning):  # a few draws have no minimum there
        found, expected = (
            robic.fit_many(x, Y, beta=0.4, dispersion=x, start=start)
            for start in ("robust", [0, 0.4, 0, 1.5])
        )
    assert "not_converged" not in found.status
    assert np.isclose(found.coef, expected.coef, 1e-5).all(1).mean() > 0.9
