"""A fitted linear predictor: coefficients in standardised coordinates, and how to apply them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from robic._core.backend import kernels
from robic._core.solve import user_coefficients
from robic._input.candidates import Candidates
from robic._input.new_rows import NewRows, Reader
from robic._typing import Columns, Floats
from robic.families import Family

BLOCK = 4096  # rows of the design that exist at a time


@dataclass(slots=True)
class LinearPredictor:
    """It holds none of the training rows, so it is small to keep and to pickle."""

    reader: Reader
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

    def read(self, X: Any, offset: Any, trials: Any, family: Family) -> NewRows:
        return self.reader.read(X, self.candidates.predictors(self.columns), offset, trials, family)

    def predict(self, X: Any, offset: Any, trials: Any, family: Family) -> Floats:
        rows = self.read(X, offset, trials, family)
        return rows.with_gaps(family.mean(self.eta(rows.x, rows.offset), rows.trials))
