"""Anything array-like, data frames included, becomes float64 with NaN for missing values."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from robic._typing import Floats

_FLOAT = np.dtype(np.float64)
_PLAIN = (np.ndarray, list, tuple, range, int, float, str, type(None))


def as_frame(value: Any, series: bool = True) -> Any:
    """The narwhals view of a data frame or series, or None for anything else."""
    if isinstance(value, _PLAIN):
        return None
    import narwhals as nw

    frame = value
    if not isinstance(frame, nw.DataFrame | nw.Series):
        frame = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return (
        frame if isinstance(frame, nw.DataFrame | nw.Series if series else nw.DataFrame) else None
    )


def wrapped(value: Any) -> Any:
    """A frame's narwhals view, which is slow to make; anything else as it is."""
    frame = as_frame(value)
    return value if frame is None else frame


def column_names(frame: Any) -> tuple[Hashable, ...] | None:
    if hasattr(frame, "columns"):
        return tuple(frame.columns)
    return (frame.name,) if frame.name not in (None, "") else None


def row_labels(value: Any) -> Any:
    """A pandas index, or None."""
    frame = as_frame(value)
    if frame is None:
        return None
    import narwhals as nw

    return nw.maybe_get_index(frame)


def _frame_to_array(frame: Any, name: str) -> Any:
    import narwhals as nw

    schema = frame.schema if isinstance(frame, nw.DataFrame) else {frame.name: frame.dtype}
    for column, dtype in schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean or dtype == nw.Object):
            advice = (
                "convert it to a number, such as seconds since a date"
                if dtype.is_temporal()
                else "encode it, or use a formula such as 'y ~ x + C(group)'"
            )
            raise TypeError(f"column {column!r} of {name} has type {dtype}; {advice}")
    array = frame.to_numpy() if schema else np.empty((len(frame), 0))
    if array.dtype != object or nw.Object in schema.values():
        return array
    # Nullable and mixed columns arrive as objects unless they are cast first.
    if isinstance(frame, nw.Series):
        return frame.cast(nw.Float64).to_numpy()
    return np.stack([column.cast(nw.Float64).to_numpy() for column in frame.iter_columns()], 1)


def to_floats(value: Any, name: str) -> Floats:
    """Copies only where it must, and never writes to `value`."""
    if type(value) is np.ndarray and value.dtype is _FLOAT and value.flags.aligned:
        return value
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if (frame := as_frame(value)) is not None:
        value = _frame_to_array(frame, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind not in "biufO" or value is None:
        raise TypeError(
            f"{name} must hold real numbers, not {array.dtype if array.ndim else value}"
        )
    if np.ma.is_masked(value):
        array = np.where(value.mask, np.nan, array)
    try:
        return np.require(array, _FLOAT, "A")
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
