"""Scenarios with several normal predictors, which may be correlated, and a linear truth."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._typing import Floats
from robic.data.arrays import to_floats
from robic.data.column_sets import ColumnSets, all_subsets
from robic.scenarios.base import NOISE_LAWS, OPTIONAL, Scenario, checked_truth
from robic.scenarios.outliers import Rng, Shift

TEST_REACH = 2  # of the uniform test distribution, on each side of 0
LEAST_TEST_PAIRS = 128  # of points and their mirror images; stored studies depend on it
ROUNDING = 1e-6  # a correlation matrix computed in single precision is symmetric to about here


@dataclass(frozen=True)
class Linear(Scenario):
    """Standard normal predictors; "uniform" tests on independent ones on (-2, 2).

    Parameters
    ----------
    truth : sequence of float, default (1, 1, 1, 1, 0, 0, 0)
        The intercept, then one slope per predictor.
    correlation : float or array of shape (p, p), default 0
        Of every pair of predictors, or their correlation matrix.
    autocorrelation : float, optional
        Predictors i and j have the correlation a = autocorrelation ** abs(i - j). With a number c
        as `correlation` too, they have c + (1 - c) a.
    **settings
        Those of `Scenario`, with the defaults `Shift(10)`, noise 1 and `test="train"`.

    Examples
    --------
    >>> robic.scenarios.Linear((1, 2, 0, -1), correlation=0.5).true_model
    (0, 2)
    """

    truth: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0)
    correlation: Any = 0.0
    autocorrelation: float | None = dataclasses.field(default=None, kw_only=True, metadata=OPTIONAL)
    outliers: Any = dataclasses.field(default=Shift(10.0), kw_only=True)
    noise: float = dataclasses.field(default=1.0, kw_only=True)
    test: str = dataclasses.field(default="train", kw_only=True)

    def __post_init__(self) -> None:
        _limits.set_checked(self, truth=checked_truth(self.truth, _limits.MAX_COLUMNS))
        if np.iterable(self.correlation) and not isinstance(self.correlation, str):
            _limits.set_checked(self, correlation=self._checked_matrix())
        else:
            _limits.set_checked(
                self, correlation=_limits.real(self.correlation, "correlation", 0, 1)
            )
        if self.autocorrelation is not None:
            _limits.set_checked(
                self, autocorrelation=_limits.real(self.autocorrelation, "autocorrelation", -1, 1)
            )
        super().__post_init__()

    def _checked_matrix(self) -> tuple[tuple[float, ...], ...]:
        """As tuples, so that scenarios can be compared and hashed."""
        matrix, p = to_floats(self.correlation, "correlation"), self.predictors
        if self.autocorrelation is not None:
            raise ValueError("autocorrelation does not apply where correlation is a matrix")
        if matrix.shape != (p, p):
            raise ValueError(f"correlation must have the shape {(p, p)}, not {matrix.shape}")
        proper = np.where(np.eye(p), 1, matrix.T)
        if not np.isfinite(matrix).all() or not np.allclose(matrix, proper, 0, ROUNDING):
            raise ValueError("correlation must be finite and symmetric, with 1 on its diagonal")
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise ValueError("correlation must be positive definite") from None
        return tuple(map(tuple, matrix.tolist()))

    @property
    def predictors(self) -> int:
        """The number of slopes."""
        return len(self.truth) - 1

    @property
    def true_model(self) -> tuple[int, ...]:
        """The columns whose slopes are not 0."""
        return tuple(np.flatnonzero(self.truth[1:]).tolist())

    @property
    def true_coef(self) -> Floats:
        """The intercept and the slopes."""
        return np.array(self.truth)

    @property
    def models(self) -> ColumnSets:
        """Every subset of the predictors."""
        return all_subsets()

    @cached_property
    def _cholesky(self) -> Floats:
        return np.linalg.cholesky(self.correlation)

    def _correlated(self, normal: Floats) -> Floats:
        """The predictors, from p + 1 independent columns: a common factor, and one of their own."""
        common, own = normal[..., :1], normal[..., 1:]
        if isinstance(self.correlation, tuple):
            return own @ self._cholesky.T
        if carried := self.autocorrelation:
            own, fresh = own.copy(), (1 - carried**2) ** 0.5
            for j in range(1, self.predictors):
                own[..., j] = carried * own[..., j - 1] + fresh * own[..., j]
        return (1 - self.correlation) ** 0.5 * own + self.correlation**0.5 * common

    def draw_x(self, rng: Rng, count: int) -> Floats:
        """See `Scenario.draw_x`."""
        return self._correlated(rng.standard_normal((count, self.n, self.predictors + 1)))

    def eta(self, x: Floats) -> Floats:
        """See `Scenario.eta`."""
        return self.truth[0] + np.einsum("...j,j", x, self.truth[1:])

    def quadrature(self) -> tuple[Floats, Floats]:
        """A fixed sample with the exact mean and covariance, and so exact for linear errors."""
        # Four pairs per predictor keep the covariance that is divided out well conditioned.
        shape = (max(LEAST_TEST_PAIRS, 4 * self.predictors), self.predictors + 1)
        half = NOISE_LAWS["normal" if self.test == "train" else "uniform"](
            np.random.default_rng(0), shape
        )
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
        points = np.concatenate([half, -half])
        x = (
            self._correlated(points)
            if self.test == "train"
            else points[:, 1:] * (TEST_REACH / 3**0.5)
        )
        return x, np.ones(len(x))

    def _mean_variance(self, points: Floats, weights: Floats) -> float:
        """From the predictors' moment-generating function, since the points match two moments."""
        slopes = 2 * self._noise_slopes
        if self.test == "train":
            growth = np.exp(weights @ (points @ slopes) ** 2 / 2)
        else:
            reach = TEST_REACH * slopes[slopes != 0]
            growth = np.prod(np.sinh(reach) / reach)
        return float(self.noise**2 * growth)
