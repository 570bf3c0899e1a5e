"""A column keeps its type, its gaps and the order of its levels, whichever library holds it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import robic

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 120))
IS_CASE = RNG.logistic(size=120) < X
ORDER = ["control", "case"]  # not the alphabet's
STATE = pd.Categorical.from_codes(IS_CASE * 1, ORDER)


def arrow_backed(values):
    return pa.table({"v": pa.array(values)}).to_pandas(types_mapper=pd.ArrowDtype)["v"]


HOLDERS = {
    "pandas": pd.Series,
    "arrow array": pa.array,
    "chunked array": lambda values: pa.chunked_array([values[:50], values[50:]]),
    "arrow-backed pandas": arrow_backed,
}
STATES = {name: hold(STATE) for name, hold in HOLDERS.items() if name != "chunked array"} | {
    "categorical": STATE,
    "chunked array": pa.chunked_array([pa.array(STATE[:50]), pa.array(STATE[50:])]),
    "enum": pl.Series(STATE.tolist(), dtype=pl.Enum(ORDER)),
}


@pytest.mark.parametrize("holder", STATES)
def test_the_declared_order_decides_the_success_and_the_reference(holder):
    state, expected = STATES[holder], robic.fit(X, IS_CASE, family="binomial").coef
    assert_allclose(robic.fit(X, state, family="binomial").coef, expected)
    columns = {"x": X, "y": Y, "state": state}
    assert_allclose(robic.fit("state ~ x", columns, family="binomial").coef, expected)
    fit = robic.fit("y ~ state", columns, beta=0)
    assert fit.names == ["Intercept", "state[T.case]"]
    assert_allclose(fit.predict(columns), np.where(IS_CASE, Y[IS_CASE].mean(), Y[~IS_CASE].mean()))


@pytest.mark.parametrize(
    "frame",
    [
        pa.table,
        pa.record_batch,
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["table", "record batch", "arrow-backed pandas"],
)
def test_categories_of_integers_stay_a_factor(frame):
    site = pd.Categorical(np.arange(120) % 3, [2, 0, 1])
    fit = robic.fit("y ~ site", frame({"site": pa.array(site), "y": Y}), beta=0)
    assert fit.names == ["Intercept", "site[T.0]", "site[T.1]"]


@pytest.mark.parametrize("hold", [*HOLDERS.values(), pl.Series], ids=[*HOLDERS, "polars"])
def test_a_null_cluster_is_missing(hold):
    labels = [None] * 20 + (np.arange(100) // 5).tolist()
    fit = robic.fit(X, Y, cluster=hold(labels), missing="drop")
    assert_allclose(fit.stderr, robic.fit(X[20:], Y[20:], cluster=labels[20:]).stderr)


def test_times_that_differ_by_nanoseconds_are_different_clusters():
    codes = np.arange(120) // 5
    times = pl.Series(codes * 250).cast(pl.Datetime("ns"))
    assert_allclose(robic.fit(X, Y, cluster=times).stderr, robic.fit(X, Y, cluster=codes).stderr)


@pytest.mark.parametrize("dtype", [pl.Int128, pl.Binary, pl.Object, pl.Null], ids=str)
def test_a_column_that_is_not_used_is_not_converted(dtype):
    d = pl.DataFrame({"x": X, "y": Y, "other": pl.Series([None] * 120, dtype=dtype)})
    assert_allclose(robic.fit("y ~ x", d).coef, robic.fit(X, Y).coef)


def test_the_widest_integers_are_numbers():
    wide = pl.Series("k", range(120), pl.Int128)
    expected = robic.fit(np.arange(120), Y).coef
    assert_allclose(robic.fit("y ~ k", {"k": wide, "y": Y}).coef, expected)
    for X_given in (wide, wide.to_frame()):
        assert_allclose(robic.fit(X_given, Y).coef, expected)
