"""The columns that a formula reads, in a few plain types, whichever library held them."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from robic._typing import Indices
from robic.data.arrays import (
    as_column,
    as_frame,
    as_pandas,
    row_labels,
    shared_labels,
    to_floats,
    wrapped,
)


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
    """A frame's columns by name, and those of the caller's variables that have a value per row.

    Each is converted when it is first used.
    """

    def __init__(self, data: Any, caller: Mapping[str, Any]) -> None:
        # narwhals refuses a pandas frame in which two columns share a name, even unused ones.
        is_pandas = isinstance(data, pd.DataFrame)
        self.frame = data if is_pandas else as_frame(wrapped(data), series=False)
        if self.frame is None:
            raise TypeError(f"a formula needs a data frame, not {type(data).__name__}")
        labels = data.index if is_pandas else row_labels(self.frame)
        self.index = pd.RangeIndex(len(self.frame)) if labels is None else labels
        self.caller, self.names = caller, {str(name): name for name in self.frame.columns}
        self._found: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        if name in self.names:
            return True
        value: Any = self.caller.get(name)
        is_column = isinstance(value, list) or as_column(value) is not None
        shape = (len(value),) if is_column else getattr(value, "shape", None)
        return isinstance(shape, tuple) and shape[:1] == (len(self),)

    def _find(self, name: str) -> Any:
        if name in self.names:
            label, frame = self.names[name], self.frame
            value = frame[label] if isinstance(frame, pd.DataFrame) else frame.get_column(label)
            if isinstance(value, pd.DataFrame):
                raise ValueError(f"the data has more than one column {name!r}")
        elif name in self:
            value = self.caller[name]
            shared_labels({"the data": pd.DataFrame(index=self.index), name: value})
        else:
            raise ValueError(f"the data has no column {name!r}, which the model needs")
        if isinstance(value := as_pandas(value), pd.Series | pd.DataFrame):
            return value
        if np.ndim(value) > 1:
            return np.asarray(value)
        return pd.Series(value, self.index, name=name)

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
