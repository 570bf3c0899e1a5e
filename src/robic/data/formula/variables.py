"""The variables of a formula, such as `g` or `np.log(x)`, and the rows on which all have a value.

Every side of every formula goes into one `ModelFrame`, so that they leave out the same rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.parser.types import Factor
from formulaic.transforms import C

from robic._typing import Indices, Mask
from robic.data.arrays import to_floats
from robic.data.formula.columns import Columns, normalised
from robic.data.formula.expressions import Categorised, Expression, compiled

PROBE_ROWS = 64  # a quarter of these try out an expression: enough to differ, and quick
PROBE_TOLERANCE = 1e-9  # of the largest value: well above the rounding of a spline basis
SHOWN_LEVELS = 10  # in an error


def _take(data: Any, rows: Indices | Mask) -> Any:
    if isinstance(data, dict):
        return {key: column[rows] for key, column in data.items()}
    return data[rows]


@dataclass(frozen=True)
class Values:
    """A variable on some rows."""

    data: Any  # a Categorical, an array, or a dict of columns
    coding: Categorised | None = None  # of a Categorical
    metadata: Any = None  # formulaic's, on the result of one of its transforms

    @property
    def is_categorical(self) -> bool:
        return isinstance(self.data, pd.Categorical)

    @property
    def matrix(self) -> Any:
        data = self.data
        array = np.column_stack(list(data.values())) if isinstance(data, dict) else np.asarray(data)
        return array[:, None] if array.ndim == 1 else array

    @property
    def width(self) -> int:
        """Its columns, with none left out for the intercept."""
        return len(self.data.categories) if self.is_categorical else self.matrix.shape[1]

    @property
    def spans_intercept(self) -> bool:
        source = self.coding or self.metadata
        return self.is_categorical if source is None else source.spans_intercept

    def gaps(self) -> Mask:
        return self.data.isna() if self.is_categorical else pd.isna(self.matrix).any(1)

    def for_formulaic(self) -> Any:
        if self.coding is not None:
            return C(self.data, self.coding.contrasts, spans_intercept=self.spans_intercept)
        if self.metadata is not None:
            return FactorValues(self.data, metadata=self.metadata)
        return pd.Series(self.data) if self.is_categorical else self.data


def _series(data: Any) -> Any:
    return normalised(data if isinstance(data, pd.Series) else pd.Series(data))


def _as_values(result: Any, name: str) -> Values:
    if isinstance(result, Categorised):
        return Values(pd.Categorical(_series(result.data)), result._replace(data=None))
    if isinstance(result, FactorValues):
        values = Values(result.__wrapped__, metadata=result.__formulaic_metadata__)
        if isinstance(values.data, dict):
            return replace(values, data={k: np.asarray(v) for k, v in values.data.items()})
        return replace(values, data=np.asarray(values.data))
    if isinstance(result, dict | pd.DataFrame):
        return Values({key: to_floats(column, name) for key, column in result.items()})
    if np.ndim(result) == 0:
        raise ValueError(f"{name!r} must have a value for each row, but is {result!r}")
    if np.ndim(result) > 1:
        return Values(to_floats(result, name))
    column = _series(result)
    if column.dtype.kind in "biuf":
        return Values(column.to_numpy(float))
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        raise TypeError(
            f"column {name!r} holds dates or times; convert it to a number, such as days since a "
            f"date, or write C({name}) for a level per value"
        )
    if column.dtype == object and any(isinstance(value, Number) for value in column.dropna()):
        if not (odd := [value for value in column.dropna() if not isinstance(value, Number)]):
            return Values(to_floats(column, name))  # integers of over 64 bits
        raise TypeError(
            f"column {name!r} mixes numbers with values such as {odd[0]!r}; "
            f"clean it, or write C({name}) for a level per value"
        )
    return Values(pd.Categorical(column))


def _level_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass
class Variable:
    """How one factor of a formula is computed. It holds no rows."""

    name: str
    expression: Expression | None  # None for a plain column
    levels: Any = None  # an Index, once the training rows have shown it to be categorical
    uses_other_rows: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.name,) if self.expression is None else self.expression.columns

    @property
    def sees_every_row(self) -> bool:
        return self.expression is not None and compiled(self.name).sees_every_row

    def evaluate(self, data: Columns, rows: Indices, learn: bool = False) -> Values:
        columns = {name: data.at(name, rows) for name in self.columns}
        if self.expression is None:
            return _as_values(columns[self.name], self.name)
        values = _as_values(self.expression.evaluate(columns, len(rows), learn), self.name)
        if (count := len(values.gaps())) != len(rows):
            raise ValueError(f"{self.name!r} has {count} values for {len(rows)} rows")
        return values

    def probe(self, data: Columns, rows: Indices, values: Values) -> None:
        """Finds out if a row's value changes with the other rows, as a rank or a lag does."""
        present = np.flatnonzero(~values.gaps())
        sample = present[:: max(len(present) // PROBE_ROWS, 1)]
        # The second quarter by value has another mean, median and range than the whole.
        key = values.data.codes if values.is_categorical else values.matrix[:, 0]
        sample = sample[np.argsort(key[sample], kind="stable")]
        sample = sample[len(sample) // 4 : len(sample) // 2 + 1]
        try:
            alone, together = self.evaluate(data, rows[sample]).matrix, values.matrix[sample]
        except (ValueError, TypeError):
            self.uses_other_rows = True
            return
        if alone.dtype == together.dtype == float and alone.shape == together.shape:
            rounding = PROBE_TOLERANCE * np.abs(together[np.isfinite(together)]).max(initial=0)
            self.uses_other_rows = not np.allclose(alone, together, rtol=0, atol=rounding)
        else:
            self.uses_other_rows = not np.array_equal(alone, together)

    def learn_levels(self, values: Values) -> Values:
        if not values.is_categorical:
            return values
        if values.coding is not None and values.coding.levels is not None:
            self.levels = pd.Index(list(values.coding.levels))
            return self.conformed(values)
        categories = values.data.categories
        self.levels = categories[np.bincount(values.data.codes, minlength=len(categories)) > 0]
        return values if len(self.levels) == len(categories) else self.conformed(values)

    def conformed(self, values: Values) -> Values:
        """With the training rows' type and levels, whatever type the values came in."""
        if self.levels is None:
            if not values.is_categorical:
                return values
            return Values(to_floats(np.asarray(values.data, object), f"column {self.name!r}"))
        codes, found = pd.factorize(values.data)
        # A level may come back in another type, as 20, 20.0 or "20".
        known = {_level_text(level): code for code, level in enumerate(self.levels)}
        known |= {level: code for code, level in enumerate(self.levels)}
        matches = [known.get(level, known.get(_level_text(level))) for level in found.tolist()]
        if None in matches:
            more = ", ..." if len(self.levels) > SHOWN_LEVELS else ""
            raise ValueError(
                f"{self.name!r} has the level {found.tolist()[matches.index(None)]!r}, which is "
                f"not among those of the fit: {self.levels[:SHOWN_LEVELS].tolist()}{more}"
            )
        codes = np.array(matches)[codes]
        return replace(values, data=pd.Categorical.from_codes(codes, self.levels))


def new_variable(factor: Factor, data: Columns) -> Variable:
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return Variable(factor.expr, None)
    names = dict.fromkeys(compiled(factor.expr).values.values())
    columns = tuple(name for name in names if name in data)
    return Variable(factor.expr, Expression(factor.expr, columns, data.caller))


class ModelFrame(NamedTuple):
    variables: dict[str, Variable]
    values: dict[str, Values]  # on the rows below; empty if there are none
    rows: Indices


def _gap_error(what: str, row: int, data: Columns) -> ValueError:
    (label,) = data.index[[row]].tolist()
    return ValueError(
        f"{what} has a missing value in row {label!r}; missing='drop' leaves such rows out"
    )


def _complete_rows(
    variables: Sequence[Variable], data: Columns, usable: Mask, drop: bool, learn: bool
) -> ModelFrame:
    """Evaluates the variables, and keeps the `usable` rows on which all of them have a value."""
    by_name, usable = {variable.name: variable for variable in variables}, usable.copy()
    read = (name for each in variables if not each.sees_every_row for name in each.columns)
    for name in dict.fromkeys(read):
        if (column := data.whole(name)).ndim == 1:
            gaps = np.asarray(pd.isna(column.array))
            if not drop and gaps.any():
                raise _gap_error(f"column {name!r}", int(gaps.argmax()), data)
            usable &= ~gaps
    complete, evaluated = np.flatnonzero(usable), []
    if not len(complete):
        return ModelFrame(by_name, {}, complete)

    # A term may have gaps of its own, as log(x) has where x is negative.
    for variable in variables:
        rows = np.arange(len(data)) if variable.sees_every_row else complete
        values = variable.evaluate(data, rows, learn)
        if (gaps := values.gaps()).any():
            if not drop:
                raise _gap_error(f"the term {variable.name!r}", rows[gaps][0], data)
            usable[rows[gaps]] = False
        if learn and variable.expression is not None:
            variable.probe(data, rows, values)
        evaluated.append((variable, rows, values))
    if not usable.any():
        return ModelFrame(by_name, {}, complete[:0])

    kept = {}
    for variable, rows, values in evaluated:
        if not usable[rows].all():
            values = replace(values, data=_take(values.data, usable[rows]))
        kept[variable.name] = variable.learn_levels(values) if learn else variable.conformed(values)
    return ModelFrame(by_name, kept, np.flatnonzero(usable))


def training_frame(
    factors: Iterable[Factor], data: Columns, usable: Mask, drop: bool
) -> ModelFrame:
    """Without `drop`, a gap is an error. Rows that are not `usable` are left out in any case."""
    variables = [new_variable(factor, data) for factor in dict.fromkeys(factors)]
    frame = _complete_rows(variables, data, usable, drop, learn=True)
    if not len(frame.rows):
        raise ValueError("the data is empty: n = 0 complete rows")
    return frame


def new_frame(variables: Sequence[Variable], data: Columns) -> ModelFrame:
    return _complete_rows(variables, data, np.ones(len(data), bool), drop=True, learn=False)
