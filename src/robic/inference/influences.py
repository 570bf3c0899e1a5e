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


class Influence(NamedTuple):
    """Of one copy of each row on some parameters. Each is (R, n, parameters)."""

    own: Floats  # the part that is corrected for leverage: of a location, that of its own score
    others: Floats | None = None
    curvature: Floats | None = None  # the row's share of a location's Hessian, if rho is smooth


class Errors(NamedTuple):
    """Of some parameters, on each of R data sets."""

    stderr: Floats  # (R, parameters)
    dof: Floats
    inflation: Floats  # (R, n): each row's correction for leverage


class FittedSample(NamedTuple):
    """Rows with their fit."""

    data: Data  # of which the weights, the clusters and the lags count
    robustness: Floats  # (R, n): the rows' robustness weights, up to a factor
    beta: Floats  # (R,)
    inliers: Floats  # (R,): their number

    def _errors(self, influence: Influence, of_locations: bool, fitted: int) -> Errors:
        stderr, dof, inflation = kernels.influence_errors(
            self, influence, of_locations, check_cancelled
        )
        most = residual_dof(self.inliers[:, None], fitted)
        return Errors(stderr, bounded_dof(dof, most), inflation)

    def of_locations(self, influence: Influence) -> Errors:
        return self._errors(influence, True, 1)

    def of_others(self, influence: Influence, fitted: int) -> Errors:
        """Of scales and shapes, where so many parameters were `fitted` to each row's value."""
        return self._errors(influence, False, fitted)

    @np.errstate(all="ignore")
    def root(self, influence: Influence, errors: Errors) -> Floats:
        """F, where F F' is the default covariance, for one data set."""
        corrected = influence.own[0] * errors.inflation.T
        if influence.others is not None:
            corrected += influence.others[0]
        root = score_root(self.data, corrected)
        return root * np.nan_to_num(errors.stderr[0] / norms(root))[:, None]
