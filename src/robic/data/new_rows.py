"""The rows given to `predict` are read as the training rows were."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robic._typing import Floats, Indices, Mask
from robic.data.arrays import (
    as_frame,
    named_column,
    row_labels,
    shared_labels,
    to_floats,
    wrapped,
)
from robic.data.schema import Schema
from robic.families import Family

if TYPE_CHECKING:
    from robic.data.formula.encoding import Encoding


class NewRows(NamedTuple):
    """The complete ones among the rows."""

    x: Floats
    offset: Floats
    trials: Floats
    complete: Mask  # over all the rows

    def with_gaps(self, results: Floats) -> Floats:
        """Results for the complete rows, spread over all the rows with NaN for the others."""
        if len(results) == len(self.complete):
            return results
        spread = np.full((len(self.complete), *results.shape[1:]), np.nan)
        spread[self.complete] = results
        return spread

    def repeated(self, times: int) -> "NewRows":
        parts: list[Any] = [np.repeat(part, times, 0) for part in self]
        return NewRows(*parts)


def _series_as_table(series: Any, wanted: Sequence[Hashable], known: Sequence[Hashable]) -> Any:
    """A Series is a column if it has that column's name, or a row if it is labelled by columns."""
    labels, name = row_labels(series), series.name
    # Where the columns are numbered, a number could as well be the label of a row.
    telling = len(known) > 1 or all(isinstance(column, str) for column in known)
    if list(wanted) == [name] and (isinstance(name, str) or not telling):
        return series.to_frame()
    if labels is not None and telling and known and all(c in labels for c in wanted or known):
        return wrapped({column: [series.to_native()[column]] for column in labels})
    if isinstance(name, str) and name:
        return series.to_frame()
    if labels is not None and len(known) > 1 and labels.inferred_type == "string":
        absent = next(column for column in wanted or known if column not in labels)
        raise ValueError(f"X has no column {absent!r}, which the model needs")
    return series  # nothing to match by


def _predictors(X: Any, schema: Schema, needed: Sequence[int], argument: str) -> Floats:
    """(m, width). A frame is matched by name and need only hold `needed`."""
    frame = as_frame(X, series=False)
    if frame is not None and schema.names is not None:
        x, present = np.zeros((len(frame), schema.width)), set(frame.columns)
        for column in needed:
            name = schema.names[column]
            if name not in present:
                raise ValueError(f"{argument} has no column {name!r}, which the model needs")
            x[:, column] = to_floats(frame.get_column(name), argument)
        return x
    if X is None and not needed:
        return np.zeros((1, schema.width))
    x = to_floats(X, argument)
    if x.ndim < 2:
        x = x.reshape(-1, 1) if schema.width <= 1 else x.reshape(1, -1)
    if schema.width == 0:
        return x[:, :0]
    if x.ndim != 2 or x.shape[1] != schema.width:
        count = "1 column" if schema.width == 1 else f"{schema.width} columns"
        raise ValueError(f"{argument} must have {count}, as in the fit, not shape {x.shape}")
    return x


def per_new_row(X: Any, value: Any, name: str, default: float, rows: int) -> Floats:
    if value is None:
        return np.full(rows, default)
    value = named_column(as_frame(X, series=False), value, name)
    array = to_floats(value, name)
    if array.shape not in ((), (rows,)) or np.isinf(array).any():
        raise ValueError(f"{name} must be finite, with one value or one per row ({rows})")
    shared_labels({"X": X, name: value})
    return np.broadcast_to(array, rows)


def positive_per_new_row(X: Any, value: Any, name: str, rows: int) -> Floats:
    """Exposures or precision weights, which are 1 by default."""
    values = per_new_row(X, value, name, 1.0, rows)
    if (values <= 0).any():
        raise ValueError(f"{name} must be positive, not {np.nanmin(values):g}")
    return values


class Reader(NamedTuple):
    """All that a fit must remember of its input in order to predict."""

    schema: Schema
    encoding: "Encoding | None"
    needs_offset: bool
    argument: str = "X"  # that holds the new rows, for errors
    per_unit: bool = False  # the response was given as rates or proportions, and so is predicted

    def _table(self, X: Any, needed: Sequence[int]) -> Any:
        X, names = wrapped(X), self.schema.names
        if names is None or as_frame(X) is None or as_frame(X, series=False) is not None:
            return X
        if self.encoding is None:
            return _series_as_table(X, [names[column] for column in needed], names)
        sources = self.encoding.sources
        return _series_as_table(X, sources(needed), sources(range(len(names))))

    def mean_trials(self, trials: Floats) -> Floats | float:
        """What a probability is multiplied by, to be in the units of the response."""
        return 1.0 if self.per_unit else trials

    def levels_at(self, X: Any, variable: str) -> Indices:
        assert self.encoding is not None
        return self.encoding.levels_at(
            self._table(X, self.encoding.columns_with(variable)), variable
        )

    def read(
        self, X: Any, needed: Sequence[int], offset: Any, trials: Any, family: Family
    ) -> NewRows:
        """Only the `needed` predictors are read, and only their gaps count."""
        if offset is None and self.needs_offset:
            raise ValueError(
                "the fit has an offset, so new rows need one: pass offset= (0 for none)"
            )
        if trials is not None and not family.has_trials:
            raise ValueError(f"trials applies to the binomial families, not to {family.name!r}")
        X = self._table(X, needed)
        if self.encoding is None:
            x, own_offset = _predictors(X, self.schema, needed, self.argument), np.zeros(1)
        else:
            x, own_offset = self.encoding.read(X, needed)
        offsets = own_offset + per_new_row(X, offset, "offset", 0.0, len(x))
        sizes = per_new_row(X, trials, "trials", 1.0, len(x))
        complete = ~np.isnan(offsets + sizes)
        if not np.isfinite(x).all():
            if (infinite := np.isinf(x[:, needed])).any():
                row, column = np.argwhere(infinite)[0].tolist()
                label = self.schema.label(needed[column])
                raise ValueError(f"column {label!r} of {self.argument} is not finite in row {row}")
            complete &= ~np.isnan(x[:, needed]).any(1)
        if complete.all():
            return NewRows(x, offsets, sizes, complete)
        return NewRows(x[complete], offsets[complete], sizes[complete], complete)
