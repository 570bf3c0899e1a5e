"""What a fit is given with its new rows, besides X."""

from typing import Any, NamedTuple

from robic._typing import Floats
from robic.data.arrays import as_frame, named_column, shared_labels, to_floats, wrapped
from robic.data.data import Data


class RowOptions(NamedTuple):
    """What the user gave for the new rows beside X, as it was given."""

    offset: Any
    trials: Any
    dispersion: Any
    weights: Any


def read_responses(X: Any, y: Any, data: Data) -> Floats:
    """(m,), from values or the name of a column of X, which is transformed as the response was."""
    if isinstance(y, str) and data.design.encoding is not None:
        response = data.design.encoding.variables[data.design.response]
        if response.expression is not None and (
            y == data.design.response or [y] == [*response.columns]
        ):
            return data.design.encoding.transformed(X, data.design.response)
    X = wrapped(X)
    y = wrapped(named_column(as_frame(X, series=False), y, "y"))
    shared_labels({"X": X, "y": y})
    if y is None:
        raise TypeError("y must hold the new responses, or name their column in X")
    values = to_floats(y, "y")
    if values.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must have shape (m,), not {values.shape}")
    return values.reshape(-1)
