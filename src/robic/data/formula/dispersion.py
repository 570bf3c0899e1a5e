"""A formula for log sigma."""

from typing import Any

import numpy as np

from robic._typing import Floats, Indices
from robic.data.formula.columns import Columns
from robic.data.formula.encoding import encode
from robic.data.formula.expressions import caller_names
from robic.data.formula.syntax import DOT, parse
from robic.data.formula.variables import training_frame
from robic.data.new_rows import Reader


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
    encoded = encode([parsed.terms], frame, True)
    columns = np.full((1, len(data), encoded.schema.width), np.nan)
    columns[0, frame.rows] = encoded.x
    return columns, Reader(encoded.schema, encoded.encoding, False)
