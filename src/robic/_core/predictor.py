"""The linear predictors of finished fits. Every prediction in robic is made here."""

from dataclasses import dataclass

import numpy as np

from robic._core.backend import kernels
from robic._input.candidates import Candidates
from robic._typing import Columns, Floats


def identity_scaling(predictors: int) -> Floats:
    """The scaling under which standardised coordinates are the user's own."""
    return np.array([[np.zeros(predictors + 1), np.ones(predictors + 1)]])


@dataclass(slots=True)
class LinearPredictor:
    """Coefficients of the same columns, on each of R data sets.

    They stay in standardised coordinates, since raw powers of a year or a timestamp would cancel.
    """

    candidates: Candidates
    columns: Columns
    scaling: Floats  # (R, 2, predictors + 1): centres, then spreads; the response is last
    coef: Floats  # (R, columns); NaN where aliased

    @property
    def centre(self) -> Floats:
        """(R, 1): of the response."""
        return self.scaling[:, 0, -1:]

    @property
    def spread(self) -> Floats:
        return self.scaling[:, 1, -1:]

    @property
    def _layout(self) -> tuple[bool, bool]:
        return self.candidates.schema.intercept, self.candidates.polynomial

    def to_user(self, coef: Floats, differences: bool = False) -> Floats:
        """From standardised coefficients (R, ..., columns). `differences` leaves out the shift."""
        converted = np.array(coef, order="C")
        kernels.to_user_coefficients(
            converted.reshape(len(self.scaling), -1, len(self.columns)), self.columns, self.scaling,
            *self._layout, differences,
        )  # fmt: skip
        return converted

    def standardised(self, x: Floats) -> Floats:
        """(R, m), at points (R or 1, m, predictors): eta less the centre, over the spread."""
        coef = np.ascontiguousarray(self.coef)
        return kernels.predict(coef, self.columns, self.scaling, *self._layout, x)

    def eta(self, x: Floats, offset: Floats | float = 0.0) -> Floats:
        """(R, m), in the user's units."""
        with np.errstate(over="ignore"):
            return self.centre + self.spread * self.standardised(x) + offset

    def eta_and_error(self, x: Floats, offset: Floats, root: Floats) -> tuple[Floats, Floats]:
        """Of the first data set, at points (m, predictors), in the user's units.

        `root` times its transpose is the covariance of the coefficients that are not aliased.
        """
        kept = ~np.isnan(self.coef[0])
        eta, error = kernels.predict_with_errors(
            self.coef[0, kept], np.ascontiguousarray(root.T), self.columns[kept], self.scaling,
            *self._layout, x,
        )  # fmt: skip
        with np.errstate(over="ignore"):
            return self.centre[0] + self.spread[0] * eta + offset, self.spread[0] * error

    def design(self, x: Floats, standardised: bool = True) -> Floats:
        """Of the first data set, at points (m, predictors), without the aliased columns."""
        scaling = self.scaling if standardised else identity_scaling(x.shape[1])
        return kernels.design(self.columns[~np.isnan(self.coef[0])], scaling, *self._layout, x)
