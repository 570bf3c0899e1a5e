"""The rows given to `predict` are read as the training rows were."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robic._input.arrays import as_frame, to_floats, wrapped
from robic._input.schema import Schema, read_predictors
from robic._typing import Floats
from robic.families import Family

if TYPE_CHECKING:
    from robic._input.formulas import Encoding


class Reader(NamedTuple):
    """All that a fit must remember of its input in order to predict."""

    schema: Schema
    encoding: "Encoding | None"
    needs_offset: bool

    def read(
        self, X: Any, needed: Sequence[int], offset: Any, trials: Any, family: Family
    ) -> tuple[Floats, Floats, Floats]:
        """New predictors, offsets and trials, each with one entry per row."""
        X = wrapped(X)
        if self.encoding is not None:
            x = self.encoding.read(X, needed)
        else:
            x = read_predictors(X, self.schema, needed)
        if not np.isfinite(x).all():
            for row, column in np.argwhere(~np.isfinite(x[:, needed]))[:1].tolist():
                label = self.schema.label(needed[column])
                raise ValueError(f"column {label!r} of X is not finite in row {row}")
        if offset is None and self.needs_offset:
            raise ValueError(
                "the fit has an offset, so new rows need one: pass offset= (0 for none)"
            )
        if trials is not None and not family.has_trials:
            raise ValueError(f"trials applies to the binomial family, not to {family.name!r}")

        def per_row(value: Any, name: str, default: float) -> Floats:
            frame = as_frame(X, series=False)
            if isinstance(value, str) and frame is not None and value in frame.columns:
                value = frame.get_column(value)
            array = to_floats(default if value is None else value, name)
            if array.shape not in ((), (len(x),)) or not np.isfinite(array).all():
                raise ValueError(f"{name} must be finite, with one value or one per row ({len(x)})")
            return np.broadcast_to(array, len(x))

        return x, per_row(offset, "offset", 0.0), per_row(trials, "trials", 1.0)
