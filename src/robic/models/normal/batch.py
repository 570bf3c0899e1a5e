"""Locations and covariances of many data sets: arrays with one row per replicate."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from robic._typing import Floats, Mask
from robic.inference.intervals import StandardErrors
from robic.models.normal.clouds import Clouds
from robic.models.normal.parameters import unpacked
from robic.models.normal.result import Covariance, correlation_of
from robic.results.batch import Batch
from robic.results.collector import Collector
from robic.results.tables import Table


class Covariances(Batch[Covariance]):
    """A location and a covariance for each of R data sets, as `robic.covariance_many` returns them.

    A failed replicate has NaN, and its status says why. `clouds[r]` is replicate r's `Covariance`.
    Where groups differ in size, n is the largest, and the others' rows end in NaN or False.

    Attributes
    ----------
    location : ndarray of shape (R, p)
        Also called `coef`.
    covariance : ndarray of shape (R, p, p)
    beta, n : ndarray of shape (R,)
    """

    def __init__(self, collected: Collector) -> None:
        super().__init__(collected)
        p = collected.reader.schema.width
        self.location = self.coef = collected.coef[:, :p].copy()
        self.covariance = unpacked(collected.coef[:, p:], p)

    def _gathered(self, of_estimates: Callable[[Any], Floats], *least: int) -> Floats:
        """(R, ...), from each part's own array."""
        found = list(self._collected.each(lambda part: of_estimates(part.estimates)))
        shape = np.max([least, *(own.shape[1:] for _, own in found)], 0).astype(int)
        values = np.full((len(self), *shape), np.nan)
        for which, own in found:
            values[which, *map(slice, own.shape[1:])] = own
        return values

    def _each(
        self, of_clouds: Callable[[Clouds], Floats], of_exact: Callable[[Covariance, Floats], Any],
        *least: int,
    ) -> Floats:  # fmt: skip
        return self._gathered(lambda estimates: estimates.each(of_clouds, of_exact), *least)

    @property
    def correlation(self) -> Floats:
        """The correlation matrices, (R, p, p)."""
        return correlation_of(self.covariance)

    @cached_property
    def squared_distances(self) -> Floats:
        """The square of each row's Mahalanobis distance, (R, n). NaN for a dropped row."""
        return self._each(
            lambda clouds: clouds.squared_distances,
            lambda cloud, x: cloud.metric.squared_distances(x),
            0,
        )

    @property
    def distances(self) -> Floats:
        """Each row's Mahalanobis distance, (R, n)."""
        return np.sqrt(self.squared_distances)

    @cached_property
    def cutoff(self) -> Floats:
        """As `Covariance.cutoff`, (R,)."""
        return self._each(
            lambda clouds: np.sqrt(clouds.squared_cutoff()), lambda cloud, x: cloud.cutoff
        )

    @property
    def outliers(self) -> Mask:
        """Which rows lie beyond the `cutoff`, (R, n)."""
        return self.distances > self.cutoff[:, None]

    def _errors_of(self, estimates: Any, n_jobs: int) -> StandardErrors:
        return estimates.location_errors()

    @property
    def location_stderr(self) -> Floats:
        """The standard errors of `location`, (R, p)."""
        return self.stderr.copy()

    @cached_property
    def covariance_stderr(self) -> Floats:
        """The standard errors of `covariance`, (R, p, p)."""
        p = self.location.shape[1]
        return unpacked(self._gathered(lambda own: own.scatter_errors()[0], p * (p + 1) // 2), p)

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
        return self._each(lambda clouds: clouds.ic(B), lambda cloud, x: -np.inf)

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
        return self._each(lambda clouds: clouds.trace(B), lambda cloud, x: np.nan)

    def table(self, level: float = 0.95) -> Table:
        """A tidy table, with a row for each column of each replicate.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Table
            The group's label, as in `Fits.table`; and then the columns of `Covariance.table`.
        """
        (count, p), ends = self.location.shape, self.conf_int(level)
        return self._labelled(
            np.arange(count).repeat(p), column=self.names * count, location=self.location.ravel(),
            stderr=self.stderr.ravel(), low=ends[..., 0].ravel(), high=ends[..., 1].ravel(),
            scale=np.sqrt(self.covariance.diagonal(0, 1, 2)).ravel(),
        )  # fmt: skip
