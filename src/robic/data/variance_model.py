"""A formula or an array given as `dispersion` becomes the predictors of log sigma."""

from collections.abc import Callable
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats, Indices
from robic.data.arrays import as_frame, column_names, shared_labels, to_floats, wrapped
from robic.data.data import Data
from robic.data.formula_arguments import formula_extra
from robic.data.new_rows import Reader
from robic.data.schema import plain_schema

# `read`, with every argument set but `rows`.
Read = Callable[[Indices | None], tuple[Floats, Reader]]


def read(
    dispersion: Any, table: Any, drop: bool, rows: Indices | None = None
) -> tuple[Floats, Reader]:
    """The predictors, (replicates or 1, n, columns), and what makes them for new rows.

    A formula learns its levels from the given `rows`, or from all. A row that it drops has NaN.
    """
    if isinstance(dispersion, str):
        if as_frame(wrapped(table), series=False) is None:
            raise ValueError("a dispersion formula needs the data as a frame; or pass an array")
        with formula_extra():
            from robic.data.formula.dispersion import variance_columns
        return variance_columns(dispersion, table, drop, rows)
    dispersion = wrapped(dispersion)
    shared_labels({"the data": table, "dispersion": dispersion})
    columns, frame = to_floats(dispersion, "dispersion"), as_frame(dispersion)
    if not 1 <= columns.ndim <= 3:
        raise ValueError(f"dispersion must have shape (n,) or (n, q), not {columns.shape}")
    columns = columns[None, :, None] if columns.ndim == 1 else np.array(columns, ndmin=3, copy=None)
    schema = plain_schema(columns.shape[2], True, None if frame is None else column_names(frame))
    return columns, Reader(schema, None, False, "dispersion")


def attach(
    data: Data, columns: Floats, reader: Reader, n: int, kept: slice | Indices = slice(None)
) -> Data:
    """`columns` is for all n rows of the input, of which `data` has `kept` some."""
    if columns.shape[1] != n or len(columns) not in (1, len(data.y)):
        shape = columns.shape[1:] if len(columns) == 1 else columns.shape
        hint = "; one column per replicate has shape (R, n, 1)" if len(data.y) > 1 else ""
        raise ValueError(f"dispersion must have the data's {n} rows, not shape {shape}{hint}")
    width = columns.shape[2]
    _limits.integer(width, "the number of dispersion columns", 0, _limits.MAX_COLUMNS)
    if not width:  # "~ 1" has none, and means one sigma
        return data
    return data._replace(design=data.design._replace(scale_reader=reader), scale_x=columns[:, kept])


def refuse_response(response: str, reader: Reader) -> None:
    if reader.encoding and response in reader.encoding.sources(range(reader.schema.width)):
        raise ValueError(f"a dispersion formula cannot use the response {response!r}")
