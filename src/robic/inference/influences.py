"""Standard errors from each row's influence, for a model without predictors.

A location is a regression on a constant, so the kernels treat it as they do an intercept, and one
sample has the same errors by every route. docs/inference.md gives the formulas.
"""

from typing import NamedTuple

import numpy as np

from robic._backend import kernels
from robic._backend.parallel import check_cancelled
from robic._typing import Floats
from robic.data.data import Data
from robic.inference.dependence import score_root
from robic.inference.matrices import norms
from robic.inference.student import bounded_dof, residual_dof


class Errors(NamedTuple):
    """Of some parameters, on each of R data sets."""

    stderr: Floats  # (R, parameters)
    dof: Floats
    influence: Floats  # (R, n, parameters), corrected for leverage


class FittedSample(NamedTuple):
    """Rows with their fit. An influence, (R, n, parameters), is that of one copy of each row."""

    data: Data  # of which the weights, the clusters and the lags count
    robustness: Floats  # (R, n): the rows' robustness weights, up to a factor
    beta: Floats  # (R,)
    inliers: Floats  # (R,): their number

    def _weights(self) -> Floats:
        data = self.data
        return np.broadcast_to(1.0, (1, data.shape[1])) if data.weights is None else data.weights

    def _sandwich(self, own: Floats, others: Floats | None, curvature: Floats | None) -> Errors:
        """Only the `own` part of the influence is corrected for leverage."""
        steady = np.broadcast_to(self.robustness[..., None], own.shape)
        stderr, dof, inflation = kernels.influence_errors(
            self.data, self._weights(), self.robustness, own,
            np.broadcast_to(0.0, own.shape) if others is None else others,
            steady if curvature is None else curvature, self.beta, check_cancelled,
        )  # fmt: skip
        corrected = own * inflation[..., None]
        return Errors(stderr, dof, corrected if others is None else corrected + others)

    def of_locations(self, own: Floats, others: Floats, curvature: Floats | None) -> Errors:
        """`own` is the part of the influence that the location's score makes, and `curvature` is
        the row's share of the location's Hessian, if rho is smooth."""
        found = self._sandwich(own, others, curvature)
        return found._replace(dof=bounded_dof(found.dof, residual_dof(self.inliers[:, None], 1)))

    @np.errstate(all="ignore")
    def of_others(self, influence: Floats, fitted: int) -> Errors:
        """Of scales and shapes, where so many parameters were `fitted` to each row's value.

        Their influences are far from normal, so the degrees of freedom follow from how much the
        squares vary, wherever the rows are independent draws.
        """
        found = self._sandwich(influence, None, None)
        dof, weights = found.dof, self._weights()[:, None]
        if not self.data.is_dependent and self.data.weight_kind == "frequency":
            squares = (found.influence / found.stderr[:, None]) ** 2
            dof = 2 / np.maximum((weights @ squares**2)[:, 0] - 1 / weights.sum(2), 0)
        return found._replace(dof=bounded_dof(dof, residual_dof(self.inliers[:, None], fitted)))

    @np.errstate(all="ignore")
    def root(self, errors: Errors) -> Floats:
        """F, where F F' is the default covariance, for one data set."""
        root = score_root(self.data, errors.influence[0])
        return root * np.nan_to_num(errors.stderr[0] / norms(root))[:, None]
