"""The linear predictors of finished fits. Every prediction in robic is made here."""

from dataclasses import dataclass, replace

import numpy as np

from robic._backend import kernels
from robic._typing import Columns, Floats, Indices, Mask
from robic.data.candidates import Candidates

LIMIT_ETA = 1000.0  # stands for infinity: the mean there is exactly its limit
NEGLIGIBLE_SHARE = 1e-6  # of a direction, which is a whole number of 1s in a row that it moves


def signs_of(moves: Floats) -> Floats:
    """(R, 2 rounds, m) becomes (R, m): the sign of the moves in the first round that has any.

    NaN where its two directions, towards no events and towards only successes, disagree.
    """
    signs = np.where(np.abs(moves) > NEGLIGIBLE_SHARE, np.sign(moves), 0)
    down, up = signs[:, ::2], signs[:, 1::2]
    signs = np.where(down * up < 0, np.nan, np.sign(down + up))
    return np.take_along_axis(signs, (signs != 0).argmax(1)[:, None], 1)[:, 0]


def limit_signs(directions: Floats, x: Floats) -> Floats:
    """(R, m), at points (R or 1, m, predictors): the sign of an infinite eta, and else 0."""
    used = np.flatnonzero(directions[..., 1:].any((0, 1)))  # the others may hold anything
    return signs_of(directions[..., :1] + directions[..., used + 1] @ x[..., used].mT)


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
    # Where some levels have no events: see separation.py.
    directions: Floats | None = None
    limits: Floats | None = None  # like `coef`: infinite, NaN if undetermined, and 0 if neither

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

    def coefficients(self) -> Floats:
        """(R, columns), in the user's units."""
        coef = self.to_user(self.coef)
        if self.limits is None:
            return coef
        has_fit = ~np.isnan(coef).all(1, keepdims=True)
        return np.where((self.limits != 0) & has_fit, self.limits, coef)

    def at_limit(self, x: Floats) -> Mask:
        """(m,), of the first data set: which of the points (m, predictors) have an infinite eta."""
        if self.directions is None:
            return np.zeros(len(x), bool)
        return limit_signs(self.directions[:1], x[None])[0] != 0

    def replicates(self, which: Indices) -> "LinearPredictor":
        some = replace(self, scaling=self.scaling[which], coef=self.coef[which])
        if self.directions is not None and self.limits is not None:
            some.directions, some.limits = self.directions[which], self.limits[which]
        return some

    def standardised(self, x: Floats) -> Floats:
        """(R, m), at points (R or 1, m, predictors): eta less the centre, over the spread."""
        coef = np.ascontiguousarray(self.coef)
        return kernels.predict(coef, self.columns, self.scaling, *self._layout, x)

    def eta(self, x: Floats, offset: Floats | float = 0.0) -> Floats:
        """(R, m), in the user's units."""
        with np.errstate(over="ignore"):
            eta = self.centre + self.spread * self.standardised(x) + offset
        if self.directions is None:
            return eta
        signs = limit_signs(self.directions, x)
        return np.where((signs == 0) | np.isnan(eta), eta, LIMIT_ETA * signs)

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
