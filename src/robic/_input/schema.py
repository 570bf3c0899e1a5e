"""What the predictors are called, how they group into terms, and how new ones are read."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from robic._input.arrays import as_frame, to_floats
from robic._typing import Floats


class Term(NamedTuple):
    """Columns that enter or leave a model together."""

    label: Hashable
    columns: tuple[int, ...]
    factors: frozenset[str] = frozenset()  # a term needs those whose factors are among its own


class Schema(NamedTuple):
    """Hashable, so that resolved candidate models can be cached."""

    width: int
    intercept: bool
    names: tuple[Hashable, ...] | None = None
    formula_terms: tuple[Term, ...] | None = None

    def label(self, column: int) -> Hashable:
        return column if self.names is None else self.names[column]

    def name(self, column: int) -> str:
        return f"x{column}" if self.names is None else str(self.names[column])

    @property
    def terms(self) -> tuple[Term, ...]:
        if self.formula_terms is not None:
            return self.formula_terms
        return tuple(Term(self.label(column), (column,)) for column in range(self.width))


plain_schema = lru_cache(maxsize=64)(Schema)


def read_predictors(X: Any, schema: Schema, needed: Sequence[int]) -> Floats:
    """New predictors, (m, width). A frame is matched by name and need only hold `needed`."""
    frame = as_frame(X, series=False)
    if frame is not None and schema.names is not None:
        x = np.zeros((len(frame), schema.width))
        for column in needed:
            name = schema.names[column]
            if name not in frame.columns:
                raise ValueError(f"X has no column {name!r}, which the model needs")
            x[:, column] = to_floats(frame.get_column(name), "X")
        return x
    if X is None and not needed:
        return np.zeros((1, schema.width))
    x = to_floats(X, "X")
    if x.ndim < 2:
        x = x.reshape(-1, 1) if schema.width <= 1 else x.reshape(1, -1)
    if schema.width == 0:
        return x[:, :0]
    if x.ndim != 2 or x.shape[1] != schema.width:
        raise ValueError(f"X must have {schema.width} columns, as in the fit, not shape {x.shape}")
    return x
