"""Scenarios with one predictor, and a polynomial or any other function as the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial as PowerSeries
from numpy.polynomial import hermite_e, legendre
from numpy.polynomial.polynomial import polyval

from robic import _limits
from robic._typing import Floats
from robic.data.column_sets import ColumnSets, polynomials
from robic.scenarios.base import Scenario, checked_truth
from robic.scenarios.outliers import Rng

CENTRE, SPREAD = 0.5, 0.3  # the mean and standard deviation of x, as on the slides
TEST_REACH = 0.5  # of the uniform test distribution, on each side of the centre
NODES = 32  # exact up to degree 63, which covers the square of any polynomial allowed


@dataclass(frozen=True)
class Polynomial(Scenario):
    """One predictor, x ~ N(0.5, 0.3^2); "uniform" tests on (0, 1).

    Parameters
    ----------
    truth : sequence of float or callable, default (0, -1, 0, 6)
        The coefficients of rising powers of u = x - 0.5, or any vectorised function of x.
    **settings
        Those of `Scenario`.

    Examples
    --------
    >>> from robic.scenarios import Polynomial, Spread
    >>> Polynomial(np.sin, n=200, outliers=Spread(2)).predictors
    1
    """

    truth: Any = (0.0, -1.0, 0.0, 6.0)

    def __post_init__(self) -> None:
        if not callable(self.truth):
            _limits.set_checked(self, truth=checked_truth(self.truth, _limits.MAX_DEGREE))
        super().__post_init__()

    @property
    def predictors(self) -> int:
        """Always 1."""
        return 1

    @property
    def true_model(self) -> int | None:
        """The degree of the truth, or None for a function."""
        return None if callable(self.truth) else int(np.flatnonzero([1, *self.truth[1:]])[-1])

    @property
    def true_coef(self) -> Floats | None:
        """Of rising powers of x itself, up to the true degree. None for a function."""
        if callable(self.truth):
            return None
        return PowerSeries(self.truth)(PowerSeries([-CENTRE, 1])).trim().coef.astype(float)

    @property
    def models(self) -> ColumnSets:
        """Degrees 1 to 5, as on the slides."""
        return polynomials(range(1, 6))

    def draw_x(self, rng: Rng, count: int) -> Floats:
        """See `Scenario.draw_x`."""
        return rng.normal(CENTRE, SPREAD, (count, self.n, 1))

    def eta(self, x: Floats) -> Floats:
        """See `Scenario.eta`."""
        if callable(self.truth):
            return self.truth(x[..., 0])
        return polyval(self._centred(x[..., 0]), self.truth)

    def _centred(self, x: Floats) -> Floats:
        return x - CENTRE

    def quadrature(self) -> tuple[Floats, Floats]:
        """Gaussian quadrature, exact for the square of a polynomial of any degree allowed."""
        uniform = self.test == "uniform"
        nodes, weights = (legendre.leggauss if uniform else hermite_e.hermegauss)(NODES)
        return CENTRE + (TEST_REACH if uniform else SPREAD) * nodes[:, None], weights
