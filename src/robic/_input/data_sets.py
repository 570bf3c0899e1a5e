"""The arguments of a call become a `Problem`, for one data set or for a batch.

X and y are not scanned here: the kernels notice a bad value, and `Problem.check_values` names it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robic._input import row_options, variance_model
from robic._input.arrays import (
    as_frame,
    column_names,
    named_column,
    shared_labels,
    to_floats,
    wrapped,
)
from robic._input.formula_arguments import formula_reader, is_formula
from robic._input.levels import binomial_response
from robic._input.problem import Problem
from robic._input.schema import Schema, plain_schema
from robic._options import Options
from robic._typing import Floats
from robic.families import FAMILIES
from robic.models import Models


def _design(X: Any, n: int, intercept: bool, most_axes: int) -> tuple[Floats, Schema]:
    """X as (replicates or 1, n, width), and what its columns are called."""
    frame = None if type(X) is np.ndarray else as_frame(X)
    x = np.empty((n, 0)) if X is None else to_floats(X, "X")
    if not 1 <= x.ndim <= most_axes:
        shapes = "(n,) or (n, p)" if most_axes == 2 else "(n,), (n, p) or (R, n, p)"
        raise ValueError(f"X must have shape {shapes}, not {x.shape}")
    given = x.shape
    x = x[None, :, None] if x.ndim == 1 else x[None] if x.ndim == 2 else x
    _, rows, width = x.shape
    if rows != n:
        hint = "; one predictor per replicate has shape (R, n, 1)" if most_axes == 3 else ""
        raise ValueError(f"X has {rows} rows (shape {given}) but y has {n} rows{hint}")
    if n == 0:
        raise ValueError(f"the data is empty: n = 0 rows for p = {width + intercept} columns")
    return x, plain_schema(width, bool(intercept), None if frame is None else column_names(frame))


def _take_named(
    X: Any, arguments: dict[str, Any], taken: Sequence[str]
) -> tuple[Any, dict[str, Any], Any]:
    """X without the columns that other arguments name, those arguments, and the row labels."""
    X = wrapped(X)
    frame = as_frame(X, series=False)
    found = {name: wrapped(named_column(frame, value, name)) for name, value in arguments.items()}
    if named := {value for value in (*arguments.values(), *taken) if isinstance(value, str)}:
        X = frame.drop(list(named))
    # An option of a batch may be a frame with a row per replicate, whose labels are another matter.
    series = {k: v for k, v in found.items() if as_frame(v, series=False) is None or k == "y"}
    return X, found, shared_labels({"X": X, **series})


def _from_arrays(
    X: Any, y: Any, options: Options, per_row: dict[str, Any], taken: Sequence[str]
) -> Problem:
    labels, response = None, "y"
    if not (type(X) is type(y) is np.ndarray):
        X, per_row, labels = _take_named(X, {"y": y, **per_row}, taken)
        y = per_row.pop("y")
        if (series := as_frame(y)) is not None and (names := column_names(series)):
            response = str(names[0])
    has_trials = FAMILIES[options.family].has_trials
    values = to_floats(binomial_response(y, response) if has_trials else y, "y")
    if values.ndim != 1:
        if values.ndim != 2 or values.shape[1] != 1:
            hint = "give the successes, and trials=" if has_trials else "see fit_many"
            raise ValueError(f"y must have shape (n,), not {values.shape}; {hint}")
        values = values[:, 0]
    x, schema = _design(X, values.size, options.intercept, 2)
    data = Problem(schema, x, values[None], labels=labels, response=response)
    if per_row:
        row_options.attach(data, per_row)
    return data


def _drop_missing_rows(data: Problem, read_variance: variance_model.Read | None) -> None:
    complete = ~data.missing_rows()[0]
    if complete.all():
        return
    if not complete.any():
        raise ValueError("the data is empty: n = 0 rows remain once missing ones are dropped")
    data.keep_only(complete)
    if read_variance is not None:  # again, so that a formula learns from these rows alone
        rows = np.flatnonzero(complete)
        variance_model.attach(data, *read_variance(rows), len(complete), rows)


def one_data_set(
    X: Any, y: Any, options: Options, models: Models | None = None, taken: Sequence[str] = ()
) -> Problem:
    """Call it after `options.method()`. A formula is encoded for the `models` to come.

    The frame's `taken` columns have another use, and so are not predictors unless they are named.
    """
    has_formula = type(X) is not np.ndarray and is_formula(X)
    table, drop, read_variance = y if has_formula else X, options.missing == "drop", None
    per_row, taken = row_options.given(options, table, taken)
    if options.dispersion_kind == "model":
        read_variance = partial(variance_model.read, options.dispersion, table, drop)
    if has_formula:
        data = formula_reader().from_formulas(X, y, options, per_row, read_variance, models, taken)
    else:
        data = _from_arrays(X, y, options, per_row, taken)
        if read_variance is not None:
            variance_model.attach(data, *read_variance(None), data.y.shape[1])
    if data.scale_reader is not None and (has_formula or isinstance(y, str)):
        variance_model.refuse_response(data.response, data.scale_reader)
    if per_row or has_formula:  # a formula may give the trials
        row_options.check(data, options)
    if drop and not has_formula:  # a formula has left such rows out already
        _drop_missing_rows(data, read_variance)
    row_options.apply(data, options)
    return data


def many_data_sets(X: Any, Y: Any, options: Options) -> Problem:
    """Call it after `options.method()`. Dropped rows get a weight of 0, which keeps the shape."""
    drop, variance, labels = options.missing == "drop", None, None
    per_row, taken = row_options.given(options, X, (), is_batch=True)
    y = to_floats(Y, "Y")
    if y.ndim != 2:
        hint = "; by= splits one long data set into groups" if y.ndim == 1 else ""
        raise ValueError(f"Y must have shape (R, n), one row per replicate, not {y.shape}{hint}")
    if options.dispersion_kind == "model":
        variance = variance_model.read(options.dispersion, X, drop)
    if type(X) is not np.ndarray:
        X, per_row, labels = _take_named(X, per_row, taken)
    x, schema = _design(X, y.shape[1], options.intercept, 3)
    if len(x) not in (1, len(y)):
        raise ValueError(f"X has {len(x)} replicates but Y has {len(y)}")
    data = Problem(schema, x, y, labels=labels, response="Y", is_batch=True)
    row_options.attach(data, per_row)
    if variance is not None:
        variance_model.attach(data, *variance, y.shape[1])
    row_options.check(data, options)
    if drop and (absent := data.missing_rows()).any():
        data.weights = np.where(absent, 0.0, 1.0 if data.weights is None else data.weights)
    row_options.apply(data, options)
    return data
