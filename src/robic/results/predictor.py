"""A fitted linear predictor: coefficients in standardised coordinates, and how to apply them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robic._core.backend import kernels
from robic._core.solve import user_coefficients
from robic._input.arrays import as_frame, to_floats, wrapped
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._input.schema import read_predictors
from robic._typing import Columns, Floats
from robic.families import Family

BLOCK = 4096  # rows of the design that exist at a time


@dataclass(slots=True)
class LinearPredictor:
    data: Problem
    candidates: Candidates
    columns: Columns
    frames: Floats  # (1, 2, predictors + 1)
    coef: Floats  # standardised; NaN where aliased

    @property
    def centre(self) -> float:
        return float(self.frames[0, 0, -1])

    @property
    def spread(self) -> float:
        return float(self.frames[0, 1, -1])

    def to_user(self, coef: Floats, differences: bool = False) -> Floats:
        return user_coefficients(self.candidates, self.columns, self.frames, coef, differences)

    def design(self, x: Floats, frames: Floats | None = None) -> Floats:
        """Standardised, without the aliased columns."""
        return kernels.design(
            x, self.columns[~np.isnan(self.coef)], self.frames[0] if frames is None else frames,
            self.candidates.schema.intercept, self.candidates.polynomial,
        )  # fmt: skip

    def user_design(self, x: Floats) -> Floats:
        identity = np.zeros_like(self.frames[0])
        identity[1] = 1
        return self.design(x, identity)

    def standardised(self, x: Floats) -> Floats:
        """The predictor less the response's centre, over its spread."""
        coef, values = self.coef[~np.isnan(self.coef)], np.empty(len(x))
        with np.errstate(over="ignore", invalid="ignore"):
            for first in range(0, len(x), BLOCK):
                values[first : first + BLOCK] = self.design(x[first : first + BLOCK]) @ coef
        # Fill values can overflow with both signs; either way the row is infinitely far off.
        return np.fmax(np.fmin(values, 1e306), -1e306)

    def eta(self, x: Floats, offset: Floats | float) -> Floats:
        with np.errstate(over="ignore"):
            return self.centre + self.spread * self.standardised(x) + offset

    def read(
        self, X: Any, offset: Any, trials: Any, family: Family
    ) -> tuple[Floats, Floats, Floats]:
        """New predictors, offsets and trials, each with one entry per row."""
        X = wrapped(X)
        data, needed = self.data, self.candidates.predictors(self.columns)
        if data.encoding is not None:
            x = data.encoding.read(X, needed)
        else:
            x = read_predictors(X, data.schema, needed)
        if not np.isfinite(x).all():
            for row, column in np.argwhere(~np.isfinite(x[:, needed]))[:1].tolist():
                label = data.schema.label(needed[column])
                raise ValueError(f"column {label!r} of X is not finite in row {row}")
        if offset is None and data.offset is not None:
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

    def predict(self, X: Any, offset: Any, trials: Any, family: Family) -> Floats:
        x, offsets, sizes = self.read(X, offset, trials, family)
        return family.mean(self.eta(x, offsets), sizes)
