"""The columns that a formula reads, in a few plain types, whichever library held them."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from robic._input.arrays import as_frame, shared_labels, to_floats, wrapped
from robic._typing import Indices


def _is_gappy_integer(column: Any) -> bool:
    return column.dtype.is_signed_integer() and column.null_count() > 0


def to_pandas(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        return data
    frame = as_frame(wrapped(data), series=False)
    if frame is None:
        raise TypeError(f"a formula needs a data frame, not {type(data).__name__}")
    if frame.implementation.is_polars():
        # Unlike an Enum's, the order of these categories is an accident of the process.
        frame = frame.with_columns(nw.selectors.categorical().cast(nw.String))
    # Or they would turn into floats, and their levels be named 1.0 and 2.0.
    nullable = {c.name: "Int64" for c in frame.iter_columns() if _is_gappy_integer(c)}
    return frame.to_pandas().astype(nullable) if nullable else frame.to_pandas()


def normalised(column: Any) -> Any:
    """A Series as float64, int64, bool, times, categories or text. Numbers with gaps are floats."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        is_float = dtype.kind == "f" or (dtype == np.uint64 and column.max() >= 2**63)
        wide = float if is_float else np.int64
        return column if dtype == wide else column.astype(wide)
    if isinstance(
        dtype, pd.CategoricalDtype | pd.StringDtype | pd.DatetimeTZDtype | pd.PeriodDtype
    ) or (isinstance(dtype, np.dtype) and dtype.kind in "bmM"):
        return column
    objects = column.astype(object)
    present = objects.dropna()
    kind = pd.api.types.infer_dtype(present)
    if kind in ("date", "datetime"):
        return pd.to_datetime(objects)
    if kind == "timedelta":
        return pd.to_timedelta(objects)
    if kind in ("integer", "boolean") and len(present) == len(objects):
        return objects.infer_objects()
    if kind == "boolean" or all(isinstance(value, Number) for value in present):
        return pd.Series(to_floats(objects, "the data"), column.index, name=column.name)
    return objects


class Columns:
    """A frame's columns by name, and those of the caller's variables that have a value per row."""

    def __init__(self, data: Any, caller: Mapping[str, Any]) -> None:
        self.frame, self.caller = to_pandas(data), caller
        self.names = {str(name): name for name in self.frame.columns.tolist()}
        self._found: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        if name in self.names:
            return True
        value = self.caller.get(name)
        shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", None)
        return isinstance(shape, tuple) and shape[:1] == (len(self),)

    def _find(self, name: str) -> Any:
        if name in self.names:
            column = self.frame[self.names[name]]
            if column.ndim > 1:
                raise ValueError(f"the data has more than one column {name!r}")
            return column
        if name not in self:
            raise ValueError(f"the data has no column {name!r}, which the model needs")
        value = self.caller[name]
        shared_labels({"the data": self.frame, name: value})
        if isinstance(value, pd.Series | pd.DataFrame):
            return value
        return pd.Series(value, self.frame.index) if np.ndim(value) == 1 else np.asarray(value)

    def whole(self, name: str) -> Any:
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def at(self, name: str, rows: Indices) -> Any:
        """Types are settled after the rows are, so that integers with gaps stay integers."""
        column = self.whole(name)
        if len(rows) < len(self):
            column = column.take(rows, axis=0)
        return normalised(column) if isinstance(column, pd.Series) else column
