"""Formulas and a frame become `Data`: parse, evaluate the variables, then encode the terms."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robic._typing import Floats, Indices, Mask
from robic.data import variance_model
from robic.data.arrays import as_frame, named_column, per_row, shared_labels
from robic.data.column_sets import ColumnSets
from robic.data.data import Data
from robic.data.design import Design, RowInfo
from robic.data.formula.columns import Columns
from robic.data.formula.encoding import encode, numbers, total
from robic.data.formula.expressions import caller_names
from robic.data.formula.syntax import DOT, Parsed, parse
from robic.data.formula.variables import ModelFrame, Values, new_variable, training_frame
from robic.data.levels import successes
from robic.data.options import Options
from robic.data.schema import Term
from robic.families import FAMILIES, Family

INDICATOR = pd.CategoricalDtype([0, 1])


def _parse(text: str, data: Columns, taken: Collection[str]) -> Parsed:
    """A dot stands for the columns that are not `taken` and have no other part in the model."""
    parsed = parse(text)
    if not parsed.response:
        raise ValueError(f"formula {text!r} must have the form 'response ~ terms'")
    if all(factor.expr != DOT for factor in parsed.predictors):
        return parsed
    used = set(taken)
    for factor in (*parsed.response, *parsed.offsets):
        used.update(new_variable(factor, data).columns)
    return parse(text, tuple(name for name in data.names if name not in used))


def _response(
    frame: ModelFrame, names: Sequence[str], family: Family
) -> tuple[Floats, Floats | None]:
    """The response, and the trials if it is given as successes + failures."""
    values = frame.values[names[0]]
    if family.has_trials and len(names) == 2:
        return numbers(frame, names[0]), total(frame, names)
    if family.has_trials and len(names) == 1 and values.is_categorical:
        return successes(values.data.codes, values.data.categories.tolist(), names[0]), None
    if len(names) > 1 or values.is_categorical or values.width > 1:
        raise ValueError(
            f"the response {' + '.join(names)} must be one column of numbers; only "
            "family='binomial' takes two levels, successes + failures, or trials="
        )
    return numbers(frame, names[0]), None


def _sources(frame: ModelFrame, data: Columns, held: Collection[str]) -> dict[str, Floats]:
    """The numeric columns of the data behind the variables that are not `held` as they are."""
    names = {
        column
        for name, variable in frame.variables.items()
        if name not in held
        for column in variable.columns
    }
    columns = {name: data.at(name, frame.rows) for name in sorted(names)}
    return {
        name: np.array(column, float)
        for name, column in columns.items()
        if column.ndim == 1 and column.dtype.kind in "if"
    }


def _parse_alike(
    formulas: Sequence[str], data: Columns, taken: Collection[str], intercept: bool
) -> list[Parsed]:
    """Formulas that are compared may differ only in their terms."""
    first, *others = parsed = [_parse(text, data, taken) for text in formulas]
    for other in others:
        if (other.response, set(other.offsets)) != (first.response, set(first.offsets)):
            raise ValueError("formulas must share their response, and any offset(...)")
        if intercept and other.intercept != first.intercept:
            raise ValueError("all of the formulas, or none, must have an intercept")
    return parsed


def _option_arrays(options: dict[str, Any], data: Columns, table: Any) -> dict[str, Floats]:
    """Options with a value per row, or the name of a column, as arrays (1, n)."""
    arrays = {}
    for name, value in options.items():
        column = named_column(as_frame(data.frame), value, name)
        shared_labels({"the data": table, name: column})
        arrays[name] = per_row(column, name, (1, len(data)))
    return arrays


def _rows_with_options(
    arrays: dict[str, Floats], read_variance: variance_model.Read | None, n: int
) -> Mask:
    """Those in which no option is missing."""
    usable = np.ones(n, bool)
    for array in arrays.values():
        usable &= ~np.isnan(array[0])
    if read_variance is not None and (columns := read_variance(None)[0]).shape[1] == n:
        usable &= ~np.isnan(columns[0]).any(1)
    return usable


def _with_cells(data: Data, variables: dict[str, Values]) -> Data:
    factors = dict(data.row_info.categories or {})
    for name, values in variables.items():
        if not values.is_categorical and values.width == 1:
            column = values.matrix[:, 0]
            if ((column == 0) | (column == 1)).all():
                codes_of_rows = column.astype(np.int8)
                factors[name] = pd.Categorical.from_codes(codes_of_rows, dtype=INDICATOR)

    def codes(term: Term) -> Indices:
        first, *others = (factors[name].codes for name in sorted(term.factors))
        if not others:
            return first
        return np.unique([first, *others], return_inverse=True, axis=1)[1].ravel()

    data = data._replace(row_info=data.row_info._replace(factors=factors))
    if not (terms := data.factor_terms()):
        return data
    return data._replace(cells=np.column_stack([codes(term) for term in terms]).astype(float)[None])


def from_formulas(
    formulas: str | Sequence[str],
    table: Any,
    options: Options,
    row_options: dict[str, Any],
    read_variance: variance_model.Read | None,
    models: ColumnSets | None,
    taken: Sequence[str],
) -> Data:
    """One formula, or several that are the candidates. See `data_sets.one_data_set`."""
    formulas = [formulas] if isinstance(formulas, str) else formulas
    data, drop = Columns(table, caller_names()), options.missing == "drop"
    taken = [*taken, *(value for value in row_options.values() if isinstance(value, str))]
    parsed = _parse_alike(formulas, data, taken, options.intercept)
    first, n = parsed[0], len(data)

    given = _option_arrays(row_options, data, table)
    usable = _rows_with_options(given, read_variance, n) if drop else np.ones(n, bool)
    factors = [*first.response, *(factor for each in parsed for factor in each.predictors)]
    frame = training_frame(factors, data, usable, drop)

    response = [factor.expr for factor in first.response]
    offsets = tuple(factor.expr for factor in first.offsets)
    y, trials = _response(frame, response, FAMILIES[options.family])
    intercept = bool(options.intercept) and first.intercept
    encoded = encode([each.terms for each in parsed], frame, intercept, offsets, models)
    arrays: dict[str, Any] = {name: array[:, frame.rows] for name, array in given.items()}
    if offsets:
        arrays["offset"] = arrays.get("offset", 0) + total(frame, offsets)[None]
    if trials is not None:
        if "trials" in given:
            raise ValueError("give successes + failures as the response, or trials=, but not both")
        arrays["trials"] = trials[None]
    kept = np.zeros(n, bool)
    kept[frame.rows] = True
    design = Design(
        encoded.schema,
        response[0],
        offset_is_implied="offset" not in given,
        encoding=encoded.encoding,
        formula_models=dict(zip(formulas, encoded.models, strict=True)),
    )
    held = {*response, *(set(encoded.encoding.names) & set(data.names))}
    variables = {name: frame.values[name] for name in frame.values if name not in response}
    row_info = RowInfo(
        labels=data.index[frame.rows] if len(frame.rows) < n else data.index,
        categories={name: each.data for name, each in variables.items() if each.is_categorical},
        sources=_sources(frame, data, held),
        kept_rows=kept,
        dropped_counts=np.array([n - len(frame.rows)]),
    )
    found = Data(design, encoded.x[None], y[None], **arrays, row_info=row_info)
    if FAMILIES[options.family].has_counts:
        found = _with_cells(found, variables)
    if read_variance is not None:
        found = variance_model.attach(found, *read_variance(frame.rows), n, frame.rows)
    return found
