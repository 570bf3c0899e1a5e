"""Formulas and a frame become a `Problem`: parse, evaluate the variables, then encode the terms."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robic._input import variance_model
from robic._input.arrays import as_frame, named_column, per_row, shared_labels
from robic._input.columns import Columns
from robic._input.encoding import encode, numbers, total
from robic._input.expressions import caller_names
from robic._input.levels import successes
from robic._input.new_rows import Reader
from robic._input.problem import Problem
from robic._input.schema import Term
from robic._input.syntax import DOT, Parsed, parse
from robic._input.variables import ModelFrame, Values, new_variable, training_frame
from robic._input.weights import has_counts
from robic._options import Options
from robic._typing import Floats, Indices, Mask
from robic.families import FAMILIES, Family
from robic.models import Models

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


def _attach_cells(data: Problem, variables: dict[str, Values], family: Family) -> None:
    factors = data.factors = dict(data.categories or {})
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

    if terms := data.factor_terms():
        data.cells = np.column_stack([codes(term) for term in terms]).astype(float)[None]
        data.largest_response = 1.0 if family.has_trials else np.inf


def from_formulas(
    formulas: str | Sequence[str],
    table: Any,
    options: Options,
    row_options: dict[str, Any],
    read_variance: variance_model.Read | None,
    models: Models | None,
    taken: Sequence[str],
) -> Problem:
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
    design = encode([each.terms for each in parsed], frame, intercept, offsets, models)
    arrays: dict[str, Any] = {name: array[:, frame.rows] for name, array in given.items()}
    if offsets:
        arrays["offset"] = arrays.get("offset", 0) + total(frame, offsets)[None]
    if trials is not None:
        if "trials" in given:
            raise ValueError("give successes + failures as the response, or trials=, but not both")
        arrays["trials"] = trials[None]
    kept = np.zeros(n, bool)
    kept[frame.rows] = True
    problem = Problem(
        design.schema,
        design.x[None],
        y[None],
        **arrays,
        labels=data.index[frame.rows] if len(frame.rows) < n else data.index,
        response=response[0],
        offset_is_implied="offset" not in given,
        encoding=design.encoding,
        formula_models=dict(zip(formulas, design.models, strict=True)),
        categories={
            name: values.data
            for name, values in frame.values.items()
            if values.is_categorical and name not in response
        },
        sources=_sources(frame, data, {*response, *(set(design.encoding.names) & set(data.names))}),
        kept_rows=kept,
    )
    if has_counts(family := FAMILIES[options.family]):
        variables = {name: frame.values[name] for name in frame.values if name not in response}
        _attach_cells(problem, variables, family)
    if read_variance is not None:
        variance_model.attach(problem, *read_variance(frame.rows), n, frame.rows)
    return problem


def variance_columns(
    formula: str, table: Any, drop: bool, rows: Indices | None
) -> tuple[Floats, Reader]:
    """The predictors of log sigma, (1, n, columns), with NaN in the rows that are dropped."""
    data, parsed = Columns(table, caller_names()), parse(formula)
    if parsed.offsets or not parsed.intercept or any(f.expr == DOT for f in parsed.predictors):
        raise ValueError(
            f"dispersion={formula!r} must list its terms and keep the intercept, with no offset"
        )
    usable = np.zeros(len(data), bool)
    usable[slice(None) if rows is None else rows] = True
    frame = training_frame(parsed.predictors, data, usable, drop)
    design = encode([parsed.terms], frame, True)
    columns = np.full((1, len(data), design.schema.width), np.nan)
    columns[0, frame.rows] = design.x
    return columns, Reader(design.schema, design.encoding, False)
