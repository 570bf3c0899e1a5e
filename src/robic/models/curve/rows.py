"""A curve's rows of positive weight, with the kernels' solver on them, and parts of those rows.

In theta, the parameters are followed by sigma in the rows' `unit`.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from robic._method import LARGEST_SCALE, SMALLEST_SCALE, Method
from robic._typing import Floats, Indices, Mask
from robic.criteria.evidence import Request
from robic.data.data import Data
from robic.engine import settings
from robic.errors import CONVERGED, EXACT_FIT
from robic.models.curve.function import CurveFunction, arranged
from robic.models.curve.tangent import Tangent
from robic.models.linear.variance import Trend

SAMPLE_ROWS = 800  # a search need only find the basin, and these pin it to a tenth of sigma
PATTERN_PREDICTORS = 8  # along which the search looks for a pattern in the residuals
SAME_VALUES = 1e-4  # relative; a solver of differential equations agrees with itself this well


class Verdicts(NamedTuple):
    """What the rule decided."""

    outlier_probability: Floats  # of each row of the data
    trend: Trend | None  # in the rows' unit

    @property
    def set_aside(self) -> Mask:
        return self.outlier_probability > 0.5


class Minimum(NamedTuple):
    """Where a descent ended."""

    status: int
    beta: float
    theta: Floats
    roles: tuple[str, ...]  # of each parameter: see `Role` in curves/descent.pxd
    holds_scale: bool  # sigma was not estimated
    precision: float  # of the function
    verdicts: Verdicts | None = None
    # Of the user's model for log sigma, in their units. Sigma is then the rows' geometric mean.
    scale_coef: Floats | None = None

    @property
    def set_aside(self) -> Mask | None:
        return None if self.verdicts is None else self.verdicts.set_aside


@cache
def _places() -> Floats:
    """From 0 to 1, one at random in each stretch, so that no period in the rows matters."""
    return (np.arange(SAMPLE_ROWS) + np.random.default_rng(0).random(SAMPLE_ROWS)) / SAMPLE_ROWS


class CurveRows:
    """All the rows of positive weight, or a `part`: some of the data's rows, and their weights."""

    def __init__(
        self,
        function: CurveFunction,
        data: Data,
        method: Method,
        unit: float,
        part: tuple[Indices | slice, Floats | None] | None = None,
    ) -> None:
        self.function, self.data, self.method, self.unit = function, data, method, unit
        if part is None and data.weights is not None:
            live = np.flatnonzero(data.weights[0])
            part = live, data.weights[0, live]
        self.where: Indices | slice = slice(None) if part is None else part[0]
        self.weights = None if part is None else part[1]
        self.predictors, self.y = data.x[0, self.where], data.y[0, self.where]
        if data.offset is not None:
            self.y = self.y - data.offset[0, self.where]
        self.x = arranged(self.predictors, data.design.orientation)
        self.units: Floats | float = unit  # of each row
        if data.precision is not None:
            self.units = unit / np.sqrt(data.precision[0, self.where])
        self.solver = function.solver(method, self.x, self.y, self.weights, self.units)

    def __len__(self) -> int:
        return len(self.y)

    @property
    def frequency(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def known_scale(self) -> float:
        """In the rows' unit; 0 where there is none."""
        known = self.method.known_scale
        return 0.0 if known is None else min(max(known / self.unit, SMALLEST_SCALE), LARGEST_SCALE)

    def _in_data(self, places: Indices | int) -> Indices:
        """From positions among these rows to those in the whole data."""
        return np.asarray(places if isinstance(self.where, slice) else self.where[places])

    def values_at_start(self) -> Floats:
        return self.function.values_at_start(
            self.x, len(self), lambda row: self.data.row_info.describe_row(int(self._in_data(row)))
        )

    def values(self, parameters: Floats) -> Floats:
        return self.function.values(self.x, len(self), parameters)

    def residuals(self, theta: Floats) -> Floats:
        return (self.y - self.values(theta[:-1])) / self.units

    def tangent(self, theta: Floats) -> Tangent:
        values, design, _ = self.solver.tangent(theta)
        return Tangent(design, self.y / self.units - values, self.weights)

    def anew(self, function: CurveFunction) -> "CurveRows":
        """The same rows, for another start."""
        return CurveRows(function, self.data, self.method, self.unit, (self.where, self.weights))

    def without(self, set_aside: Mask | None) -> "CurveRows":
        """Some rows of the data lose their weight. The function still sees them, since it may
        couple its rows."""
        if set_aside is None or not set_aside.any():
            return self
        part = self.where, self.frequency * ~set_aside[self.where]
        kept = CurveRows(self.function, self.data, self.method, self.unit, part)
        kept.solver.precision = self.solver.precision
        return kept

    def part(self, places: Indices, weights: Floats | None) -> "CurveRows | None":
        """Some of these rows. None for a function that gives other values on them alone: one that
        couples its rows, as a convolution does, or that holds arrays of their length."""
        whole, chosen = self.values_at_start()[places], (self._in_data(places), weights)
        try:
            part = CurveRows(self.function, self.data, self.method, self.unit, chosen)
            values = part.values_at_start()
        except Exception:
            return None
        return part if (abs(values - whole) <= SAME_VALUES * abs(whole).max()).all() else None

    def sample(self) -> "CurveRows":
        """For the search. Small data is its own sample."""
        if len(self) < 2 * SAMPLE_ROWS:
            return self
        if self.weights is None:
            return self.part((_places() * len(self)).astype(np.intp), None) or self
        cumulative = self.weights.cumsum()
        drawn = cumulative.searchsorted(_places() * cumulative[-1])
        places, counts = np.unique(drawn, return_counts=True)
        return (2 * len(places) > SAMPLE_ROWS and self.part(places, counts.astype(float))) or self

    def begin(self) -> Floats:
        """The user's start, with the scale of its residuals. It checks the function there."""
        theta, failure = np.append(self.function.start, 0.0), None
        try:
            self.solver.begin(theta)
        except Exception as error:
            failure = error
        if failure is not None:  # outside the handler, so that the user sees one error and not two
            self.values_at_start()  # which says what is wrong, if the start is to blame
            raise failure
        if self.function.jacobian is not None:
            self.function.check_jacobian(self.method, self.x, self.y, self.unit)
        return theta

    def search(self, guess: Floats) -> Floats:
        """After `begin`. The basin of the good fit, with its S-scale."""
        theta, orders = guess.copy(), self.predictors.T[:PATTERN_PREDICTORS].argsort(kind="stable")
        self.solver.search(theta, np.ascontiguousarray(orders))
        return theta

    def judge(self, robust: Floats, guess: Floats) -> tuple[Floats, Verdicts]:
        """By the rule. Also gives a rough fit to the good rows, whose sigma is 0 if it has none."""
        theta, data, probability = robust.copy(), self.data, np.zeros(self.data.shape[1])
        offset = np.zeros(len(self)) if data.offset is None else data.offset[0, self.where]
        probability[self.where], trend = self.solver.judge(
            settings.SETTINGS, theta, guess, offset, self.known_scale, self.method.adapts_dispersion
        )
        return theta, Verdicts(probability, None if trend is None else Trend(**trend))

    def descend(self, start: Floats, beta: float, held_scale: float = 0.0) -> Minimum:
        theta, scale = start.copy(), held_scale or self.known_scale
        theta[-1] = scale or theta[-1]
        status, roles = self.solver.descend(theta, beta, bool(scale))
        return Minimum(status, beta, theta, roles, bool(scale), self.solver.precision)

    def loss(self, found: Minimum) -> float:
        """At its own beta: -inf for an exact fit, and +inf for a failure."""
        if found.status != CONVERGED:
            return -np.inf if found.status == EXACT_FIT else np.inf
        return self.statistics(found, [Request("expected_trace", found.beta)])[0]["loss"]

    def statistics(
        self, found: Minimum, requests: Sequence[Request]
    ) -> tuple[dict[str, float], ...]:
        """A parameter that cannot move has no empirical trace. It pays the expected one, or a
        model would lose nothing by parameters that do nothing."""
        fixed = sum(role in ("bounded", "aliased") for role in found.roles)
        units = [Request("expected_trace", request.power) for request in requests if fixed]
        every = self.solver.statistics(
            found.theta, found.beta, found.holds_scale, [*requests, *units]
        )
        for own, unit in zip(every, every[len(requests) :], strict=False):
            own["empirical_trace"] += fixed * unit["coefficient_trace"]
        return tuple(every[: len(requests)])
