"""Where a curve's descents begin: the user's guess, the search's basin, and least squares."""

from functools import cached_property

import numpy as np

from robic._method import GivenStart, Start
from robic._typing import Floats, Mask
from robic.engine.rules import AUTO_BETA
from robic.errors import CONVERGED, EXACT_FIT
from robic.models.curve.rows import CurveRows, Minimum
from robic.models.curve.tangent import Tangent
from robic.models.linear.adequacy import TIED_SHARE, tied_response

LEAST_TELLING_ROWS = 12  # of the sample, for each parameter; with fewer the search takes all rows
CLEARLY_LOWER = 1 - 1e-6  # one sum of squares beside another, beyond the tolerance of a descent
CLEARLY_CLOSER = 0.95  # one S-scale beside another, beyond the tolerance of the search
OFF_IN_SIZE = 10  # a guess whose residuals, or whose range, differ so much from the spread of y
LINEAR_SHARE = 1e-3  # a linear parameter's tangent errs by less, even if it is noisy
ON_THE_TIES = 0.25  # in sigmas of the other rows; noise would leave the tied rows 0.67 away


def linear_parameters(rows: CurveRows, guess: Floats) -> Mask:
    """A set in which the curve is linear: the tangent at the guess foretells a long move in all of
    them at once."""
    values, design, units = rows.solver.tangent(guess)
    start, lower, upper = rows.function.limits
    move = np.zeros(len(start))
    for j in np.flatnonzero(units):
        target = np.clip(start[j] + (abs(start[j]) or abs(units[j])), lower[j], upper[j])
        move[j] = target - start[j]
        expected = design @ (move / np.where(units != 0, units, 1))
        moved = np.append(start + move, guess[-1])
        if not (move[j] and rows.solver.is_finite_at(moved)) or (
            abs(rows.values(moved[:-1]) / rows.units - values - expected).max()
            > LINEAR_SHARE * abs(expected).max()
        ):
            move[j] = 0
    return move != 0


def _rescaled_guess(rows: CurveRows, guess: Floats) -> Floats | None:
    """For a guess that is far off in size, such as all ones: with the parameters in which the
    curve is linear set by a robust linear fit. Steps in the others would be far too long."""
    values, design, units = rows.solver.tangent(guess)
    if guess[-1] < OFF_IN_SIZE and np.ptp(values) > 1 / OFF_IN_SIZE:
        return None
    if not (linear := linear_parameters(rows, guess)).any():
        return None
    start, lower, upper = rows.function.limits
    # The rest of the curve comes from a call, since a guess that is far too large would swamp it.
    design, nearest_zero = design[:, linear], np.where(linear, np.clip(0, lower, upper), start)
    if not rows.solver.is_finite_at(np.append(nearest_zero, guess[-1])):
        return None
    others = rows.values(nearest_zero) / rows.units - design @ (nearest_zero / units)[linear]
    tangent = Tangent(design, rows.y / rows.units - others, rows.weights)
    fits = tangent.fit(rows.method._replace(known_scale=None), AUTO_BETA, 1.0)
    found = fits.coef.ravel() * fits.scaling[0, 1, -1] / fits.scaling[0, 1, :-1] * units[linear]
    rescaled = guess.copy()
    rescaled[:-1][linear] = np.where(np.isnan(found), 0, found).clip(lower[linear], upper[linear])
    is_usable = fits.status.item() <= EXACT_FIT and rows.solver.is_finite_at(rescaled)
    return rescaled[:-1] if is_usable else None


class CurveStarts:
    """`sample` is the rows that the search sees. Finding `basin` may widen it to all of them, and
    sets `tied_scale`."""

    def __init__(self, rows: CurveRows, given_scale: float) -> None:
        self.rows, self.sample, self.given_scale = rows, rows.sample(), given_scale
        self.guess = self.sample.begin()
        rows.solver.precision = self.sample.solver.precision
        self.tied_scale = 0.0  # that of the other rows, where the curve runs through many ties

    def _search_past_ties(self) -> Floats | None:
        """Where many responses are equal, as zero counts are, a flat curve fits those exactly."""
        rows, weights = self.sample, self.sample.frequency
        value, count = tied_response(rows.y, weights)
        if count <= max(TIED_SHARE * weights.sum(), 2, weights.max()):
            return None
        others = np.flatnonzero(rows.y != value)
        if min(len(others), weights[others].sum()) < 2 * len(self.guess):
            return None
        if (untied := rows.part(others, weights[others])) is None:
            return None
        theta = untied.search(untied.begin())
        if not np.isfinite(residuals := rows.residuals(theta)).all():
            return None
        is_on_ties = np.median(abs(residuals[rows.y == value])) < ON_THE_TIES * theta[-1]
        if is_on_ties and untied.descend(theta, 1.0).status != EXACT_FIT:
            self.tied_scale = theta[-1]
        return theta

    def _search(self) -> Floats:
        if (theta := self._search_past_ties()) is not None:
            return theta
        rescaled, theta = _rescaled_guess(self.sample, self.guess), self.sample.search(self.guess)
        if rescaled is None:
            return theta
        rows = self.sample.anew(self.sample.function.starting_at(rescaled))
        rival = rows.search(rows.begin())
        return rival if rival[-1] < CLEARLY_CLOSER * theta[-1] else theta

    def _sample_suffices(self, theta: Floats) -> bool:
        """Not if the curve is undefined at other rows, or a parameter rests on few of the sample's,
        as for a narrow peak."""
        squares = self.sample.tangent(theta).design ** 2
        is_telling = squares.sum(0) ** 2 > LEAST_TELLING_ROWS * (squares**2).sum(0)
        return bool(is_telling.all()) and self.rows.solver.is_finite_at(theta)

    @cached_property
    def basin(self) -> Floats:
        """For descents at a positive beta."""
        if isinstance(self.rows.method.start, GivenStart):
            return np.append(self.guess[:-1], self.given_scale or self.guess[-1])
        if self.rows.method.start is Start.MLE:
            return self.least_squares.theta
        theta = self._search()
        if self.sample is self.rows or self._sample_suffices(theta):
            return theta
        self.sample = self.rows
        return self._search()

    def _squares(self, found: Minimum) -> float:
        if found.status > EXACT_FIT:
            return np.inf
        return float(self.rows.frequency @ self.rows.residuals(found.theta) ** 2)

    @cached_property
    def least_squares(self) -> Minimum:
        """From the guess, as `curve_fit` descends, unless the search's basin has a lower one."""
        found = self.rows.descend(self.guess, 0.0)
        if not self.rows.method.searches_for_starts or found.status == EXACT_FIT:
            return found
        rival = self.rows.descend(self.basin, 0.0)
        is_lower = self._squares(rival) < CLEARLY_LOWER * self._squares(found)
        return rival if is_lower or found.status != CONVERGED else found

    def fit_afresh(self, beta: float) -> Minimum:
        if not beta:
            return self.least_squares
        found = self.rows.descend(self.basin, beta)
        if self.rows.method.start is not Start.LOWEST:
            return found
        starts = self.rows.descend(self.guess, 0.0).theta, self.least_squares.theta, self.guess
        rivals = [self.rows.descend(start, beta) for start in starts]
        return min([found, *rivals], key=self.rows.loss)
