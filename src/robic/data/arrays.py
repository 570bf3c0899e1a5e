"""Anything array-like, data frames included, becomes float64 with NaN for missing values."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from robic._typing import Floats

_FLOAT = np.dtype(np.float64)
_PLAIN = (np.ndarray, list, tuple, range, int, float, str, type(None))


def as_frame(value: Any, series: bool = True) -> Any:
    """The narwhals view of a data frame or series, or None for anything else."""
    if isinstance(value, _PLAIN):
        return None
    import narwhals.stable.v2 as nw

    pa = nw.dependencies.get_pyarrow()
    if pa and isinstance(value, pa.Array | pa.RecordBatch):  # narwhals takes only the chunked kinds
        value = pa.chunked_array([value]) if isinstance(value, pa.Array) else pa.table(value)
    frame = value
    if not isinstance(frame, nw.DataFrame | nw.Series):
        frame = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return (
        frame if isinstance(frame, nw.DataFrame | nw.Series if series else nw.DataFrame) else None
    )


def as_column(value: Any) -> Any:
    """Any library's column as a narwhals Series without row labels; None for anything else.

    This is the way in for every column. A categorical one then has its levels in a declared order.
    """
    if isinstance(value, _PLAIN):
        return None
    import narwhals.stable.v2 as nw

    pd = nw.dependencies.get_pandas()
    is_unnamed = pd and isinstance(value, pd.api.extensions.ExtensionArray | pd.Index)
    column = as_frame(pd.Series(value) if is_unnamed and not hasattr(value, "levels") else value)
    if not isinstance(column, nw.Series):
        return None
    if pd and isinstance(getattr(column.to_native(), "dtype", None), pd.ArrowDtype):
        return as_frame(column.to_native().array.__arrow_array__()).alias(column.name)
    if column.implementation.is_polars() and column.dtype == nw.Categorical:
        return column.cast(nw.String)  # unlike an Enum's, its order is an accident of the process
    return column


def as_pandas(value: Any) -> Any:
    """A column in one of pandas' own types, with the same values and levels.

    Only a pandas Series has row labels, so any other column becomes an array.
    """
    import narwhals.stable.v2 as nw
    import pandas as pd

    if isinstance(value, pd.Series) and not isinstance(value.dtype, pd.ArrowDtype):
        return value
    if (column := as_column(value)) is None:
        return value
    if column.dtype in (nw.Int128, nw.UInt128):
        values = np.array(column.to_list(), object)
    elif column.dtype.is_integer() and column.null_count():
        # As floats they would lose digits, and their levels be named 1.0 and 2.0.
        values = pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    else:
        values = column.to_native()
        values = values.array if isinstance(values, pd.Series) else values.to_pandas().array
    if isinstance(value, pd.Series):
        return pd.Series(values, value.index, name=value.name)
    return values


def wrapped(value: Any) -> Any:
    """The narwhals view, which is slow to make, of a frame or a dict; anything else as it is."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Mapping):
        import pandas as pd

        one_row = all(map(pd.api.types.is_scalar, value.values()))
        value = pd.DataFrame([value] if one_row else {k: as_pandas(v) for k, v in value.items()})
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
    import narwhals.stable.v2 as nw

    return nw.maybe_get_index(frame)


def shared_labels(named: dict[str, Any]) -> Any:
    """pandas users expect rows to be matched by label, so labels that differ are refused."""
    found = {name: index for name in named if (index := row_labels(named[name])) is not None}
    first = next(iter(found), "")
    for name, index in found.items():
        if len(index) == len(found[first]) and not index.equals(found[first]):
            raise ValueError(f"{name} and {first} have different row labels; align them first")
    return found.get(first)


def named_column(frame: Any, value: Any, name: str) -> Any:
    """An argument may name a column of the frame."""
    if not isinstance(value, str):
        return value
    if frame is None or value not in frame.columns:
        raise ValueError(f"{name}={value!r} is not a column of the data frame")
    return frame.get_column(value)


def has_numpy_type(dtype: Any) -> bool:
    """Whether NumPy holds the numbers of a narwhals type exactly."""
    import narwhals.stable.v2 as nw

    return dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))


def _column_to_floats(column: Any, name: str) -> Floats:
    import narwhals.stable.v2 as nw

    dtype, where = column.dtype, f"column {column.name!r} of {name}"
    if dtype.is_numeric() or dtype == nw.Boolean:
        return column.cast(nw.Float64).to_numpy()
    present, values = ~column.is_null().to_numpy(), np.full(len(column), np.nan)
    if dtype != nw.Object and present.any():  # nothing but gaps has no type to speak of
        advice = (
            "convert it to a number, such as seconds since a date"
            if dtype.is_temporal()
            else "encode it, or use a formula such as 'y ~ x + C(group)'"
        )
        raise TypeError(f"{where} has type {dtype}; {advice}")
    if present.any():
        values[present] = to_floats(column.to_numpy()[present], where)
    return values


def _frame_to_array(frame: Any, name: str) -> Any:
    import narwhals.stable.v2 as nw

    is_series = isinstance(frame, nw.Series)
    if not is_series and frame.implementation.is_pandas():
        # The schema costs several Python calls per column, which outlast a search of a wide table.
        native = frame.to_native()
        if all(isinstance(t, np.dtype) and t.kind in "biuf" for t in set(native.dtypes.tolist())):
            return native.to_numpy(float)
    dtypes = [frame.dtype] if is_series else frame.schema.dtypes()
    if not dtypes:
        return np.empty((len(frame), 0))
    if all(map(has_numpy_type, dtypes)):
        array = frame.to_numpy()
        if array.dtype != object:  # as nullable columns are
            return array
    if is_series:
        return _column_to_floats(frame, name)
    return np.stack([_column_to_floats(column, name) for column in frame.iter_columns()], 1)


def to_floats(value: Any, name: str) -> Floats:
    """Copies only where it must, and never writes to `value`."""
    if type(value) is np.ndarray and value.dtype is _FLOAT and value.flags.aligned:
        return value
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if (frame := as_column(value)) is not None or (frame := as_frame(value)) is not None:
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


def per_row(value: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """An option with one value, one per row, or one per row of each replicate."""
    array = to_floats(value, name)
    if array.shape == (shape[1], 1) and shape[0] == 1:
        array = array[:, 0]
    if array.shape not in ((), shape[1:], shape):
        expected = f"{shape[1:]} or {shape}" if shape[0] > 1 else shape[1:]
        raise ValueError(f"{name} must have shape {expected}, not {array.shape}")
    return np.broadcast_to(array, shape if array.ndim == 2 else (1, shape[1]))
