"""One location and covariance. All else is computed when first asked for."""

from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._input.problem import Problem
from robic._typing import Floats, Mask
from robic.criteria.base import AUTO_BETA, Criterion
from robic.errors import Status
from robic.families import FAMILIES
from robic.multivariate import notes
from robic.multivariate.cutoffs import THREE_SIGMA, shape_efficiency
from robic.multivariate.metric import Metric, cholesky_factor
from robic.multivariate.plane import Plane
from robic.multivariate.solutions import Solutions
from robic.multivariate.summary import summarise
from robic.results.student import t_quantile
from robic.results.tables import Report, Table


def correlation_of(covariance: Floats) -> Floats:
    """On the last two axes. NaN for a constant column."""
    spread = np.sqrt(covariance.diagonal(0, -2, -1))
    with np.errstate(invalid="ignore", divide="ignore"):
        return (covariance / spread[..., None] / spread[..., None, :]).clip(-1, 1)


def location_interval(location: Floats, stderr: Floats, rows: Any, level: float) -> Floats:
    margin = t_quantile(np.maximum(rows - 1, 1), _limits.level(level)) * stderr
    return np.stack([location - margin, location + margin], -1)


class Covariance:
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
    divergence : str

    Examples
    --------
    >>> cloud = robic.covariance(robic.datasets.stars(), beta=0.5)
    >>> cloud.correlation.round(1)
    array([[1. , 0.7],
           [0.7, 1. ]])
    >>> cloud.mahalanobis([[4.4, 5.0], [3.5, 6.0]]) > cloud.cutoff_for(new_rows=True)
    array([False,  True])
    """

    def __init__(
        self, data: Problem, solution: Solutions, plane: Plane | None, rule: Criterion
    ) -> None:
        # With a plane, the solution is that of its free columns.
        self._data, self._solution, self._plane = data, solution, plane
        self._rule = rule._for_results()
        self._fit = fit = solution.estimates
        self.location, self.covariance = fit.location[0].copy(), fit.covariance[0].copy()
        self.beta = fit.beta.item()
        self.status = Status.CONVERGED
        self.divergence = "gamma" if fit.gamma else "dpd"
        if plane is not None:
            self.status, self.location = Status.EXACT_FIT, plane.point(self.location)
            with np.errstate(over="ignore", invalid="ignore"):  # `fit_rows` reports that
                root = plane.basis @ cholesky_factor(fit.whitening)[0]
                self.covariance = root @ root.T

    @property
    def _x(self) -> Floats:
        return self._data.x[0]

    @property
    def _metric(self) -> Metric:
        return Metric(self._fit.location, self._fit.whitening, self._plane)

    @cached_property
    def _frequencies(self) -> Floats:
        return self._data.frequencies()

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [self._data.schema.name(column) for column in range(len(self.location))]

    @property
    def n(self) -> float:
        """The number of rows; with frequencies, their total."""
        return float(np.ravel(self._data.row_counts(self._frequencies.sum()))[0])

    @property
    def rank(self) -> int:
        """Of the covariance: p, or the dimension of an exact fit's plane."""
        return self._fit.p

    @property
    def correlation(self) -> Floats:
        """The correlation matrix, (p, p). NaN for a constant column."""
        return correlation_of(self.covariance)

    @property
    def precision(self) -> Floats:
        """The inverse of the covariance, (p, p). For an exact fit, that of its free columns."""
        whitening = self._fit.whitening[0]
        if self._plane is not None:
            whitening = whitening @ np.eye(len(self.location))[self._plane.free]
        return whitening.T @ whitening

    @property
    def efficiency(self) -> float:
        """What beta costs on normal data: the efficiency of the covariance's shape, from 0 to 1."""
        return shape_efficiency(self._fit.beta, self.rank).item()

    # Per row

    @property
    def row_labels(self) -> Any:
        """The frame's index, or positions in the input, (n,). Dropped rows are left out."""
        return np.arange(len(self._x)) if self._data.labels is None else self._data.labels

    @cached_property
    def squared_distances(self) -> Floats:
        """The square of each row's Mahalanobis distance, (n,)."""
        if self._plane is None:
            return self._fit.squared_distances[0].copy()
        return self._metric.squared_distances(self._x)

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
        rows = self._data.reader().read(X, columns, None, None, FAMILIES["gaussian"])
        return rows.with_gaps(np.sqrt(self._metric.squared_distances(rows.x)))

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
        return np.sqrt(self._fit.squared_cutoff(_limits.level(rate, "rate"), new_rows)).item()

    @cached_property
    def cutoff(self) -> float:
        """The distance beyond which a row is flagged. One normal row in 370 passes it."""
        return self.cutoff_for()

    @property
    def outliers(self) -> Mask:
        """Which rows lie beyond the `cutoff`, (n,)."""
        return self.distances > self.cutoff

    @property
    def outlier_labels(self) -> list[Any]:
        """The labels of the outlying rows."""
        return self.row_labels[self.outliers].tolist()

    @property
    def set_aside(self) -> Mask:
        """Which rows beta="auto" left out of the fit, (n,): a near cloud, or copies of one row."""
        return self._fit.set_aside[0].copy()

    @property
    def robustness_weights(self) -> Floats:
        """exp(-beta distance^2 / 2), (n,); 0 for a row that is set aside or off the plane."""
        is_out = self.set_aside | np.isinf(self.squared_distances)
        return np.where(is_out, 0.0, np.exp(-self.beta / 2 * self._fit.squared_distances[0]))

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

    def ic(self, B: float = 1.0) -> float:
        """The criterion IC_B = 2 sum(rho_B) + 2 tr(G inverse(H)).

        Parameters
        ----------
        B : float, default 1.0
            The power of the judging loss.

        Returns
        -------
        float
            Minus infinity for an exact fit.
        """
        B = _limits.power(B, "B")
        return self._fit.ic(B).item() if self._plane is None else -np.inf

    def trace(self, B: float = 1.0) -> float:
        """The criterion's penalty, tr(G inverse(H)).

        Parameters
        ----------
        B : float, default 1.0
            The power of the judging loss.

        Returns
        -------
        float
        """
        if self._plane is not None:
            raise ValueError("an exact fit has a singular covariance, where rho has no derivatives")
        return self._fit.trace(B).item()

    @property
    def criterion_values(self) -> Table | None:
        """Where a criterion chose beta, its value at each one; NaN where not admissible."""
        if (values := self._solution.values) is None:
            return None
        return Table(beta=np.array(self._rule.betas), value=values[0].copy())

    # Inference

    @cached_property
    def _stderr(self) -> Floats:
        return self._fit.stderr(np.eye(self.rank) if self._plane is None else self._plane.basis)[0]

    @property
    def location_stderr(self) -> Floats:
        """The standard error of each entry of `location`, (p,), from the sandwich."""
        return self._stderr[0].copy()

    @property
    def covariance_stderr(self) -> Floats:
        """The standard error of each entry of `covariance`, (p, p), from the sandwich."""
        return self._stderr[1:].copy()

    def conf_int(self, level: float = 0.95) -> Floats:
        """Confidence intervals for the location.

        Parameters
        ----------
        level : float, default 0.95
            The coverage of each, between 0 and 1.

        Returns
        -------
        ndarray of shape (p, 2)
            The lower and the upper ends.
        """
        return location_interval(self.location, self.location_stderr, self._fit.bulk_weight, level)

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
        return float(self._frequencies @ self.outliers / self._frequencies.sum())

    def _plane_notes(self) -> list[str]:
        if self._plane is None:
            return []
        off = np.isinf(self.squared_distances)
        return notes.plane_notes(self._plane, self.names, off, self._frequencies)

    @cached_property
    def notes(self) -> list[str]:
        """Constant, collinear and tied columns, rows set aside, and the signs of a poor fit."""
        fit, names = self._fit, self.names
        if self._plane is not None:
            names = [names[column] for column in self._plane.free]
        fitted = fit.fitted_frequencies[0]
        in_tail = self.outliers & (self.distances < 2 * self.cutoff)
        return [
            *self._plane_notes(),
            *notes.column_notes(
                names, self._solution.discrete[0], fit.covariance[0], fit.whitening[0]
            ),
            *notes.row_notes(
                float(self._frequencies @ self.set_aside),
                fitted @ in_tail / fitted.sum(),
                self._flagged_share,
            ),
        ]

    def _origin_of_beta(self) -> str:
        if self._solution.values is not None:
            return f"chosen by {type(self._rule).__name__}"
        return "chosen automatically" if self._rule == AUTO_BETA else "as given"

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
        return summarise(self, _limits.level(level), self._flagged_share, self._origin_of_beta())

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
