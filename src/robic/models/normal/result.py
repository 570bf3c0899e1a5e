"""One location and covariance. All else is computed when first asked for."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats, Mask
from robic.criteria.evidence import Request
from robic.data.data import Data
from robic.engine.rules import AutoBeta
from robic.errors import Status
from robic.families import FAMILIES
from robic.inference.intervals import StandardErrors
from robic.models.normal import notes
from robic.models.normal.clouds import Clouds
from robic.models.normal.cutoffs import THREE_SIGMA, shape_efficiency
from robic.models.normal.errors import Influences, location_errors, scatter_errors
from robic.models.normal.metric import Metric, cholesky_factor
from robic.models.normal.parameters import NAME, packed, parameter_bounds, unpacked
from robic.models.normal.plane import Plane
from robic.results import Result
from robic.results.origin import Origin
from robic.results.summary import describe_outliers
from robic.results.tables import Report, Table

SHOWN_CORRELATIONS = 10  # columns; a wider table does not fit on a line


def correlation_of(covariance: Floats) -> Floats:
    """On the last two axes. NaN for a constant column."""
    spread = np.sqrt(covariance.diagonal(0, -2, -1))
    with np.errstate(invalid="ignore", divide="ignore"):
        return (covariance / spread[..., None] / spread[..., None, :]).clip(-1, 1)


class Covariance(Result):
    """A location and a covariance, as `robic.covariance` returns them. It keeps a copy of the rows.

    In shapes, n counts the rows and p the columns.

    Attributes
    ----------
    location : ndarray of shape (p,)
    covariance : ndarray of shape (p, p)
    beta : float
        The robustness level.
    status : Status
        "converged", or "exact_fit" where all or most rows lie on a plane. The covariance is then
        singular, distances are measured within the plane, and `notes` gives its equations.

    Examples
    --------
    >>> cloud = robic.covariance(robic.datasets.stars(), beta=0.5)
    >>> cloud.correlation.round(1)
    array([[1. , 0.7],
           [0.7, 1. ]])
    >>> cloud.mahalanobis([[4.4, 5.0], [3.5, 6.0]]) > cloud.cutoff_for(new_rows=True)
    array([False,  True])
    """

    family = NAME

    def __init__(
        self, data: Data, clouds: Clouds, discrete: Any, plane: Plane | None, origin: Origin,
        values: Table | None = None,
    ) -> None:  # fmt: skip
        # With a plane, `clouds` is the fit of its free columns, of which some are `discrete`.
        status = Status.CONVERGED if plane is None else Status.EXACT_FIT
        super().__init__(data, origin.asked, clouds.beta.item(), status, origin)
        self.clouds, self._discrete, self._plane, self._values = clouds, discrete, plane, values
        self.location, self.covariance = clouds.location[0].copy(), clouds.covariance[0].copy()
        if plane is not None:
            self.location = plane.point(self.location)
            with np.errstate(over="ignore", invalid="ignore"):  # the model reports that
                root = plane.basis @ cholesky_factor(clouds.whitening)[0]
                self.covariance = root @ root.T
            self.origin = origin._replace(warnings=["; ".join(self._plane_notes())])

    @property
    def _x(self) -> Floats:
        return self.data.x[0]

    @property
    def metric(self) -> Metric:
        """:meta private:"""
        return Metric(self.clouds.location, self.clouds.whitening, self._plane)

    @property
    def basis(self) -> Floats:
        """Takes the columns of `clouds` to the user's.

        :meta private:
        """
        return np.eye(self.rank) if self._plane is None else self._plane.basis

    @property
    def coef(self) -> Floats:
        """The `location`, which `stderr`, `cov`, `conf_int` and `wald_test` are about."""
        return self.location

    @property
    def parameters(self) -> Floats:
        """:meta private:"""
        return packed(self.location, self.covariance)

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [self.data.schema.name(column) for column in range(len(self.location))]

    @property
    def rank(self) -> int:
        """Of the covariance: p, or the dimension of an exact fit's plane."""
        return self.clouds.p

    @property
    def correlation(self) -> Floats:
        """The correlation matrix, (p, p). NaN for a constant column."""
        return correlation_of(self.covariance)

    @property
    def precision(self) -> Floats:
        """The inverse of the covariance, (p, p). For an exact fit, that of its free columns."""
        whitening = self.clouds.whitening[0]
        if self._plane is not None:
            whitening = whitening @ np.eye(len(self.location))[self._plane.free]
        return whitening.T @ whitening

    @property
    def efficiency(self) -> float:
        """What beta costs on normal data: the efficiency of the covariance's shape, from 0 to 1."""
        return shape_efficiency(self.clouds.beta, self.rank).item()

    # Per row

    @cached_property
    def squared_distances(self) -> Floats:
        """The square of each row's Mahalanobis distance, (n,)."""
        if self._plane is None:
            return self.clouds.squared_distances[0].copy()
        return self.metric.squared_distances(self._x)

    @property
    def distances(self) -> Floats:
        """Each row's Mahalanobis distance, (n,). Infinite off an exact fit's plane."""
        return np.sqrt(self.squared_distances)

    def mahalanobis(self, X: Any) -> Floats:
        """The Mahalanobis distances of new rows. They are not squared.

        Parameters
        ----------
        X : array of shape (m, p), frame or Series
            Frames and Series are matched by name.

        Returns
        -------
        ndarray of shape (m,)
            NaN for a row with a missing value.
        """
        columns = list(range(len(self.location)))
        rows = self.data.reader().read(X, columns, None, None, FAMILIES["gaussian"])
        return rows.with_gaps(np.sqrt(self.metric.squared_distances(rows.x)))

    def cutoff_for(self, rate: float = THREE_SIGMA, *, new_rows: bool = False) -> float:
        """The distance that a given share of normal rows passes, at this sample size and beta.

        Parameters
        ----------
        rate : float, default 0.0027
            The share, between 0 and 1. The default is that beyond 3 sigma.
        new_rows : bool, default False
            For rows that were not fitted, which tend to lie farther out.

        Returns
        -------
        float
        """
        return np.sqrt(self.clouds.squared_cutoff(_limits.level(rate, "rate"), new_rows)).item()

    @cached_property
    def cutoff(self) -> float:
        """The distance beyond which a row is flagged. One normal row in 370 passes it."""
        return self.cutoff_for()

    @property
    def outliers(self) -> Mask:
        """Which rows lie beyond the `cutoff`, (n,)."""
        return self.distances > self.cutoff

    @property
    def outlier_probability(self) -> Floats:
        """Of each row, (n,), from the chance of its distance. It passes a half at the `cutoff`."""
        from scipy.special import chdtrc, chdtri  # slow to import

        rank = max(self.rank, 1)
        with np.errstate(all="ignore"):
            stretch = chdtri(rank, THREE_SIGMA) / np.float64(self.cutoff) ** 2
            return self._probability_from(chdtrc(rank, stretch * self.squared_distances) / 2)

    @property
    def set_aside(self) -> Mask:
        """Which rows beta="auto" left out of the fit, (n,)."""
        return self.clouds.set_aside[0].copy()

    @property
    def robustness_weights(self) -> Floats:
        """exp(-beta distance^2 / 2), (n,); 0 for a row that is set aside or off the plane."""
        is_out = self.set_aside | np.isinf(self.squared_distances)
        return np.where(is_out, 0.0, np.exp(-self.beta / 2 * self.clouds.squared_distances[0]))

    def rows(self) -> Table:
        """The results for each row.

        Returns
        -------
        Table
            With the columns row (its label), distance, weight and outlier.
        """
        return Table(
            row=self.row_labels.tolist(), distance=self.distances, weight=self.robustness_weights,
            outlier=self.outliers,
        )  # fmt: skip

    # The criterion

    @property
    def _log_unit(self) -> float:
        return self.clouds.log_unit.item()

    def statistics(self, request: Request) -> Mapping[str, float]:
        """:meta private:"""
        B = self.beta if request.power is None else request.power
        trace = getattr(self.clouds, request.measure)(B).item()
        own = {request.measure: trace, "coefficient_trace": trace / self.clouds.parameters}
        return {"loss": self.clouds.loss(B).item(), **own}

    def _require_derivatives(self) -> None:
        if self._plane is not None:
            raise ValueError("an exact fit has a singular covariance, where rho has no derivatives")

    @property
    def criterion_values(self) -> Table | None:
        """Where a criterion chose beta, its value at each one; NaN where not admissible."""
        return self._values

    # Inference

    @cached_property
    def _location_errors(self) -> Floats:
        return location_errors(self.clouds, self.basis)[:, 0]

    @cached_property
    def _scatter_errors(self) -> Floats:
        return scatter_errors(self.clouds, self.basis)[:, 0]

    @cached_property
    def stderr(self) -> Floats:
        """As `location_stderr`."""
        return self.location_stderr

    @property
    def _coefficient_dof(self) -> Floats:
        return self._location_errors[1]

    def _covariance_root(self, kind: str) -> Floats:
        if not self.rank:
            return np.zeros((len(self.location), 1))
        self.clouds.check_hessian_size()
        return Influences(self.clouds, np.zeros(1, np.intp), self.basis).location_root(kind)

    @property
    def parameter_errors(self) -> StandardErrors:
        """:meta private:"""
        stderr, dof = np.hstack([self._location_errors, self._scatter_errors])
        return StandardErrors(self.parameters, stderr, dof, parameter_bounds(len(self.location)))

    @property
    def location_stderr(self) -> Floats:
        """The standard error of each entry of `location`, (p,)."""
        return self._location_errors[0].copy()

    @property
    def covariance_stderr(self) -> Floats:
        """The standard error of each entry of `covariance`, (p, p)."""
        return unpacked(self._scatter_errors[0], len(self.location))

    # Display

    def table(self, level: float = 0.95) -> Table:
        """Each column's location, with its standard error and interval, and its scale.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Table
            With the columns column, location, stderr, low, high and scale (a standard deviation).
        """
        low, high = self.conf_int(level).T
        return Table(
            column=self.names, location=self.location, stderr=self.location_stderr, low=low,
            high=high, scale=np.sqrt(self.covariance.diagonal()),
        )  # fmt: skip

    @property
    def _flagged_share(self) -> float:
        return float(self.frequencies @ self.outliers / self.total_weight)

    def _plane_notes(self) -> list[str]:
        if self._plane is None:
            return []
        off = np.isinf(self.squared_distances)
        return notes.plane_notes(self._plane, self.names, off, self.frequencies)

    @cached_property
    def notes(self) -> list[str]:
        """Constant, collinear and tied columns, rows set aside, and the signs of a poor fit."""
        fit, names = self.clouds, self.names
        if self._plane is not None:
            names = [names[column] for column in self._plane.free]
        fitted = fit.fitted_frequencies[0]
        in_tail = self.outliers & (self.distances < 2 * self.cutoff)
        return [
            *self._plane_notes(),
            *notes.column_notes(names, self._discrete, fit.covariance[0], fit.whitening[0]),
            *notes.row_notes(
                float(self.frequencies @ self.set_aside),
                fitted @ in_tail / fitted.sum(),
                self._flagged_share,
            ),
        ]

    def _describe_choice_of_beta(self) -> str:
        if self._values is not None:
            return f"chosen by {type(self.origin.rule.criterion).__name__}"
        return "chosen automatically" if isinstance(self.origin.rule, AutoBeta) else "as given"

    def describe_state(self) -> str:
        """:meta private:"""
        return (
            f"status {self.status}, {self._flagged_share:.1%} of rows flagged beyond a distance of "
            f"{self.cutoff:.3g}{self.data.describe_dropped_rows('; ')}"
        )

    def summary(self, level: float = 0.95) -> Report:
        """The estimates, the outlying rows, and the `notes`.

        With more than 10 columns it leaves out the correlations and the standard errors.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        Report
            It prints as text, and shows as HTML in a notebook.
        """
        names, level = self.names, _limits.level(level)
        scale = np.sqrt(self.covariance.diagonal())
        tables: list[str | Table] = [Table(column=names, location=self.location, scale=scale)]
        if len(names) <= SHOWN_CORRELATIONS:
            correlations = Table(zip(names, self.correlation.round(3), strict=True))
            tables = [
                self.table(level),
                *self.data.describe_errors(),
                f"Intervals are at {100 * level:g}%. Correlations:",
                Table({"": names} | correlations),
            ]
        return Report(
            f"Location and covariance: {self.divergence}, n = {self.n:g}, p = {len(names)}",
            [
                f"beta {self.beta:g} (efficiency {self.efficiency:.1%}), "
                + self._describe_choice_of_beta(),
                self.describe_state(),
                *tables,
                describe_outliers(self.outlier_labels),
                *(f"Note: {note}." for note in self.notes),
            ],
        )
