"""The arguments of a call become `Data`, for one data set or for a batch.

X and y are not scanned here: the kernels notice a bad value, and `checks.check_values` names it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from robic._typing import Floats
from robic.data import row_options, variance_model
from robic.data.arrays import (
    as_frame,
    column_names,
    named_column,
    shared_labels,
    to_floats,
    wrapped,
)
from robic.data.column_sets import ColumnSets
from robic.data.data import Data
from robic.data.design import Design, RowInfo, plain_design
from robic.data.formula_arguments import formula_extra, is_formula
from robic.data.levels import binomial_response
from robic.data.options import DEFAULT_OPTIONS, Options
from robic.data.schema import Schema
from robic.families import FAMILIES

NO_RESPONSE = np.empty((1, 0))


def _predictors(X: Any, n: int | None, intercept: bool, most_axes: int) -> tuple[Floats, Design]:
    """X as (replicates or 1, n, width), and what its columns are called. n is that of any y."""
    frame = None if type(X) is np.ndarray else as_frame(X)
    x = np.empty((n, 0)) if X is None and n is not None else to_floats(X, "X")
    if not 1 <= x.ndim <= most_axes:
        shapes = "(n,) or (n, p)" if most_axes == 2 else "(n,), (n, p) or (R, n, p)"
        raise ValueError(f"X must have shape {shapes}, not {x.shape}")
    given = x.shape
    x = x[None, :, None] if x.ndim == 1 else x[None] if x.ndim == 2 else x
    _, rows, width = x.shape
    if n not in (rows, None):
        hint = "; one predictor per replicate has shape (R, n, 1)" if most_axes == 3 else ""
        raise ValueError(f"X has {rows} rows (shape {given}) but y has {n} rows{hint}")
    if rows == 0:
        raise ValueError(f"the data is empty: n = 0 rows for p = {width + intercept} columns")
    if frame is None:
        return x, plain_design(width, bool(intercept))
    return x, Design(Schema(width, bool(intercept), column_names(frame)))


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


def _responses(y: Any, name: str, options: Options) -> Floats:
    """(1, n)."""
    has_trials = FAMILIES[options.family].has_trials
    values = to_floats(binomial_response(y, name) if has_trials else y, "y")
    if values.ndim == 1:
        return values[None]
    if values.ndim != 2 or values.shape[1] != 1:
        hint = "give the successes, and trials=" if has_trials else "see fit_many"
        raise ValueError(f"y must have shape (n,), not {values.shape}; {hint}")
    return values.T


def _from_arrays(
    X: Any, y: Any, options: Options, per_row: dict[str, Any], taken: Sequence[str]
) -> Data:
    labels, response = None, "y"
    if not (type(X) is np.ndarray and (y is None or type(y) is np.ndarray)):
        X, per_row, labels = _take_named(X, {"y": y, **per_row}, taken)
        y = per_row.pop("y")
        if (series := as_frame(y)) is not None and (names := column_names(series)):
            response = str(names[0])
    values = NO_RESPONSE if y is None else _responses(y, response, options)
    x, design = _predictors(X, None if y is None else values.size, options.intercept, 2)
    data = Data(design if response == "y" else design._replace(response=response), x, values)
    if labels is not None:
        data = data._replace(row_info=RowInfo(labels))
    return row_options.attach(data, per_row) if per_row else data


def _without_missing_rows(data: Data, read_variance: variance_model.Read | None) -> Data:
    complete = ~data.missing_rows()[0]
    if complete.all():
        return data
    if not complete.any():
        raise ValueError("the data is empty: n = 0 rows remain once missing ones are dropped")
    data = data.only_rows(complete)
    if read_variance is None:
        return data
    rows = np.flatnonzero(complete)  # read again, so that a formula learns from these rows alone
    return variance_model.attach(data, *read_variance(rows), len(complete), rows)


def one_data_set(
    X: Any, y: Any, options: Options, models: ColumnSets | None = None, taken: Sequence[str] = ()
) -> Data:
    """Call it after `options.method()`. y is None for a model without a response.

    A formula is encoded for the `models` to come. The frame's `taken` columns have another use, and
    so are not predictors unless they are named.
    """
    if options is DEFAULT_OPTIONS and type(X) is np.ndarray:  # the rest shows in a small fit
        return _from_arrays(X, y, options, {}, taken)
    has_formula = is_formula(X)
    table, drop, read_variance = y if has_formula else X, options.missing == "drop", None
    per_row, taken = row_options.given(options, table, taken)
    if options.dispersion_kind == "model":
        read_variance = partial(variance_model.read, options.dispersion, table, drop)
    if has_formula:
        with formula_extra():
            from robic.data.formula.reading import from_formulas
        data = from_formulas(X, y, options, per_row, read_variance, models, taken)
    else:
        data = _from_arrays(X, y, options, per_row, taken)
        if read_variance is not None:
            data = variance_model.attach(data, *read_variance(None), data.x.shape[1])
    if data.design.scale_reader is not None and (has_formula or isinstance(y, str)):
        variance_model.refuse_response(data.design.response, data.design.scale_reader)
    if per_row or has_formula:  # a formula may give the trials
        row_options.check(data, options)
    if drop and not has_formula:  # a formula has left such rows out already
        data = _without_missing_rows(data, read_variance)
    return row_options.apply(data, options)


def _batch_responses(Y: Any, X: Any) -> Floats:
    if Y is None:
        if len(shape := np.shape(X)) != 3 or not shape[0]:
            hint = "; by= splits one long table into groups" if len(shape) == 2 else ""
            raise ValueError(f"X must have shape (R, n, p) with R at least 1, not {shape}{hint}")
        return np.empty((shape[0], 0))
    y = to_floats(Y, "Y")
    if y.ndim != 2:
        hint = "; by= splits one long data set into groups" if y.ndim == 1 else ""
        raise ValueError(f"Y must have shape (R, n), one row per replicate, not {y.shape}{hint}")
    return y


def many_data_sets(X: Any, Y: Any, options: Options) -> Data:
    """As `one_data_set`. Dropped rows get a weight of 0, which keeps the shape."""
    drop, variance, labels = options.missing == "drop", None, None
    per_row, taken = row_options.given(options, X, (), is_batch=True)
    y = _batch_responses(Y, X)
    if options.dispersion_kind == "model":
        variance = variance_model.read(options.dispersion, X, drop)
    if type(X) is not np.ndarray:
        X, per_row, labels = _take_named(X, per_row, taken)
    x, design = _predictors(X, None if Y is None else y.shape[1], options.intercept, 3)
    if len(x) not in (1, len(y)):
        raise ValueError(f"X has {len(x)} replicates but Y has {len(y)}")
    data = Data(design._replace(response="Y"), x, y, is_batch=True, row_info=RowInfo(labels))
    data = row_options.attach(data, per_row)
    if variance is not None:
        data = variance_model.attach(data, *variance, x.shape[1])
    row_options.check(data, options)
    if drop and (absent := data.missing_rows()).any():
        given = 1.0 if data.weights is None else data.weights
        data = data._replace(weights=np.where(absent, 0.0, given))
    return row_options.apply(data, options)
