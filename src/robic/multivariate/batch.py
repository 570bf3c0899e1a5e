"""Locations and covariances of many data sets: arrays with one row per replicate."""

from collections.abc import Callable
from functools import cached_property
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robic._input.problem import Problem
from robic._typing import Floats, Mask
from robic.criteria.base import Criterion
from robic.errors import CONVERGED, EXACT_FIT, STATUSES, FitError
from robic.multivariate.result import Covariance, correlation_of, location_interval
from robic.multivariate.solutions import Solutions, one_replicate, with_nan
from robic.results.batch import count_statuses


class Covariances:
    """A location and a covariance for each of R data sets, as `robic.covariance_many` returns them.

    A failed replicate has NaN, and its status says why. `clouds[r]` is replicate r's `Covariance`.
    It keeps a copy of the data.

    Attributes
    ----------
    location : ndarray of shape (R, p)
    covariance : ndarray of shape (R, p, p)
    beta : ndarray of shape (R,)
    """

    def __init__(
        self, data: Problem, solutions: Solutions, exact: dict[int, Covariance], rule: Criterion
    ) -> None:
        self._data, self._solutions, self._exact = data, solutions, exact
        self._rule = rule._for_results()
        self._fits = fits = with_nan(solutions.estimates, solutions.status != CONVERGED)
        self.location = self._with_exact(fits.location, lambda cloud: cloud.location)
        self.covariance = self._with_exact(fits.covariance, lambda cloud: cloud.covariance)
        self.beta = self._with_exact(fits.beta, lambda cloud: cloud.beta)

    def _with_exact(self, values: Floats, of_exact: Callable[[Covariance], Any]) -> Floats:
        """A copy, with the values of the exact fits, and NaN for the failures."""
        values = values.copy()
        values[self._solutions.status > EXACT_FIT] = np.nan
        for replicate, cloud in self._exact.items():
            values[replicate] = of_exact(cloud)
        return values

    @cached_property
    def status(self) -> NDArray[np.str_]:
        """The `Status` of each replicate, (R,), as text."""
        return np.array(STATUSES)[self._solutions.status]

    @property
    def correlation(self) -> Floats:
        """The correlation matrices, (R, p, p)."""
        return correlation_of(self.covariance)

    @cached_property
    def squared_distances(self) -> Floats:
        """The square of each row's Mahalanobis distance, (R, n). NaN for a dropped row."""
        return self._with_exact(self._fits.squared_distances, lambda cloud: cloud.squared_distances)

    @property
    def distances(self) -> Floats:
        """Each row's Mahalanobis distance, (R, n)."""
        return np.sqrt(self.squared_distances)

    @cached_property
    def cutoff(self) -> Floats:
        """As `Covariance.cutoff`, (R,)."""
        return self._with_exact(np.sqrt(self._fits.squared_cutoff()), lambda cloud: cloud.cutoff)

    @property
    def outliers(self) -> Mask:
        """Which rows lie beyond the `cutoff`, (R, n)."""
        return self.distances > self.cutoff[:, None]

    @cached_property
    def _stderr(self) -> Floats:
        return self._with_exact(
            self._fits.stderr(np.eye(self._fits.p)), lambda cloud: cloud._stderr
        )

    @property
    def location_stderr(self) -> Floats:
        """The standard errors of `location`, (R, p)."""
        return self._stderr[:, 0].copy()

    @property
    def covariance_stderr(self) -> Floats:
        """The standard errors of `covariance`, (R, p, p)."""
        return self._stderr[:, 1:].copy()

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals for the locations.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of each, between 0 and 1.

        Returns
        -------
        ndarray of shape (R, p, 2)
        """
        rows = self._with_exact(self._fits.bulk_weight, lambda cloud: cloud._fit.bulk_weight[0])
        return location_interval(self.location, self.location_stderr, rows[:, None], level)

    def ic(self, B: float = 1.0) -> Floats:
        """The criterion IC_B of each replicate; minus infinity for an exact fit.

        Parameters
        ----------
        B : float, default 1.0
            The power of the judging loss.

        Returns
        -------
        ndarray of shape (R,)
        """
        return self._with_exact(self._fits.ic(B), lambda cloud: -np.inf)

    def trace(self, B: float = 1.0) -> Floats:
        """The criterion's penalty for each replicate; NaN for an exact fit.

        Parameters
        ----------
        B : float, default 1.0
            The power of the judging loss.

        Returns
        -------
        ndarray of shape (R,)
        """
        return self._fits.trace(B)

    def __len__(self) -> int:
        return len(self.beta)

    def __getitem__(self, replicate: int) -> Covariance:
        replicate = range(len(self))[index(replicate)]
        if replicate in self._exact:
            return self._exact[replicate]
        if (status := self._solutions.status[replicate]) != CONVERGED:
            raise FitError(
                f"replicate {replicate} has no fit: {STATUSES[status]}", STATUSES[status]
            )
        return Covariance(*one_replicate(self._data, self._solutions, replicate), None, self._rule)

    def __repr__(self) -> str:
        statuses = count_statuses(self._solutions.status)
        return f"<Covariances of {len(self):,} replicates: {statuses}>"
