"""Data as users hold it, and clear refusals."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import case, draw

import robic

X, Y = (np.round(8 * array) for array in draw("gaussian", 50, contamination=0.1)[:2])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"0" + array.tobytes(), offset=1).reshape(array.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "integer": lambda a: a.astype(np.int16),
    "float32": lambda a: a.astype(np.float32),
    "long double": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f8"),
    "object": lambda a: a.astype(object),
    "read-only": read_only,
    "unaligned": unaligned,
    "strided": lambda a: a.repeat(2, 0)[::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
    "nullable": lambda a: pd.DataFrame(a).astype("Int64"),
    "polars": lambda a: pl.DataFrame(a.reshape(len(a), -1), orient="row"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_array_gives_the_same_fit(form):
    expected, held = robic.fit(X, Y), form(X.copy())
    fit = robic.fit(held, form(Y))
    assert_array_equal(fit.coef, expected.coef)
    assert_allclose(fit.predict(held), expected.fitted)
    assert_array_equal(
        robic.fit_many(held, form(np.array([Y, Y]))).coef, robic.fit_many(X, [Y, Y]).coef
    )
    assert_array_equal(np.asarray(held, float), X)


def test_booleans():
    fit = robic.fit(X > 0, Y > 8, family="binomial", beta=0)
    assert_array_equal(
        fit.coef, robic.fit(1.0 * (X > 0), 1.0 * (Y > 8), family="binomial", beta=0).coef
    )


def test_a_result_ignores_later_changes_to_the_input_and_pickles():
    x, y = X.copy(), Y.copy()
    selection = robic.select(x, y, robic.nested(), robic.Averaged())
    x[:], y[:] = 0, 0
    expected = robic.select(X, Y, robic.nested(), robic.Averaged())
    for held in (selection, pickle.loads(pickle.dumps(expected))):
        assert_array_equal(held.best.residuals, expected.best.residuals)
        assert repr(held) == repr(expected)
    picks = robic.select_many(X, [Y], robic.nested())
    assert_array_equal(pickle.loads(pickle.dumps(picks)).status, picks.status)


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (ValueError, "X has 49 rows.*y has 50", {"X": X[1:]}),
        (ValueError, "X must have shape", {"X": X[None]}),
        (ValueError, "y must have shape", {"y": X}),
        (ValueError, "empty", {"X": X[:0], "y": []}),
        (ValueError, "not a rectangular", {"X": [[1], [1, 2]]}),
        (TypeError, "X must hold real numbers", {"X": X.astype(str)}),
        (TypeError, "y must hold real numbers", {"y": Y + 1j}),
        (TypeError, "y must hold real numbers", {"y": None}),
        (TypeError, "column 'g' of X.*formula", {"X": pd.DataFrame({"g": ["a"] * 50})}),
        (
            TypeError,
            "column 't'.*number",
            {"X": pd.DataFrame({"t": pd.date_range("2020", periods=50)})},
        ),
        (ValueError, "column 1 of X is inf in row 0", {"X": X * [1, 1] + [0, np.inf]}),
        (ValueError, "offset is missing", {"offset": np.full(50, np.nan)}),
        (ValueError, "beta must be.*not -0.1", {"beta": -0.1}),
        (ValueError, "beta must be", {"beta": np.nan}),
        (ValueError, "beta must be", {"beta": "best"}),
        (TypeError, "beta must be a number", {"beta": [0.1]}),
        (ValueError, "family must be one of", {"family": "normal"}),
        (ValueError, "divergence must be one of", {"divergence": "kl"}),
        (ValueError, "scale must be", {"scale": 0}),
        (ValueError, "scale applies", {"scale": 1, "family": "poisson"}),
        (ValueError, "start must hold 3 coefficients and then log", {"start": [0, 0, 0]}),
        (ValueError, "weights must be non-negative.*row 2", {"weights": 1 - np.arange(50)}),
        (ValueError, r"weights must have shape \(50,\)", {"weights": [1, 2]}),
        (
            ValueError,
            "n is their total",
            {"weights": np.full(50, 0.02), "weight_kind": "frequency"},
        ),
        (ValueError, "trials applies", {"trials": 3}),
        (ValueError, "trials must be a whole", {"trials": 2.5, "family": "binomial"}),
        (
            ValueError,
            "is -1 in row 3.*poisson",
            {"y": [1, 2, 0, -1] + [1] * 46, "family": "poisson"},
        ),
        (ValueError, "is 0.5 in row 0", {"y": [0.5] * 50, "family": "poisson"}),
        (ValueError, "is 2 in row 2.*trials", {"y": np.arange(50), "family": "binomial"}),
        (ValueError, "exponential response", {"y": -abs(Y), "family": "exponential"}),
        (ValueError, "missing must be", {"missing": "none"}),
        (ValueError, "n_jobs", {"n_jobs": 0}),
        (ValueError, "intercept or at least one", {"X": None, "intercept": False}),
        (ValueError, "different row labels", {"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}),
        (ValueError, "gaussian family only", {"beta": robic.HScore(), "family": "poisson"}),
    ],
)
def test_refusals_name_the_cause(error, message, changes):
    with pytest.raises(error, match=message):
        robic.fit(**{"X": X, "y": Y} | changes)


def test_missing_values():
    x, y = case("nan_y")
    with pytest.raises(ValueError, match=r"'y' is missing \(NaN\) in row 4"):
        robic.fit(x, y)
    with pytest.raises(ValueError, match="'y' is inf in row 4"):
        robic.fit(*case("inf_y"), missing="drop")
    expected = robic.fit(np.delete(x, 4, 0), np.delete(y, 4))
    for response in (
        y,
        np.ma.array(np.nan_to_num(y), mask=np.isnan(y)),
        pl.Series(y, nan_to_null=True),
    ):
        fit = robic.fit(x, response, missing="drop")
        assert_array_equal(fit.coef, expected.coef)
        assert fit.row_labels.tolist() == [*range(4), *range(5, 20)]
    assert_allclose(robic.fit_many(x, [y], missing="drop").coef[0], expected.coef)


def test_dropped_rows_are_the_same_for_every_candidate():
    holed = X.copy()
    holed[7, 1] = np.nan
    expected = robic.select(np.delete(X, 7, 0), np.delete(Y, 7), robic.nested())
    assert_array_equal(
        robic.select(holed, Y, robic.nested(), missing="drop").values, expected.values
    )


def test_limits_refuse_before_allocating():
    def endless(*shape):
        return np.broadcast_to(0.0, shape)

    with pytest.raises(ValueError, match=r"columns must be at most 1,000"):
        robic.fit(endless(10**8, 5000), endless(10**8))
    with pytest.raises(ValueError, match="stepwise"):
        robic.select(endless(100, 60), endless(100), robic.all_subsets())
    with pytest.raises(ValueError, match="over the limit"):
        robic.select_many(endless(10), endless(10**10, 10), robic.polynomials(range(5)))
    with pytest.raises(ValueError, match="degree must be at most 30"):
        robic.polynomials(range(10**12))
    with pytest.raises(MemoryError):
        robic.fit(endless(10**15, 2), endless(10**15))
