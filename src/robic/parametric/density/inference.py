"""Covariances of a law's parameters. Everything is counted in the steps of its coordinates."""

from functools import cached_property

import numpy as np

from robic._core.backend import kernels
from robic._input.problem import Problem
from robic._typing import Floats
from robic.parametric.density.search import Trial
from robic.results.dependence import score_products
from robic.results.inference import LEAST_ROOM
from robic.results.matrices import matrix_root
from robic.results.student import bounded_dof, residual_dof


class LawInference:
    """Held parameters count as known."""

    def __init__(
        self, solver: "kernels.LawSolver", trial: Trial, rows: "kernels.LawRows", weights: Floats
    ) -> None:
        self.size, self.beta, self.weights = trial.position.shape[1], trial.beta, weights
        self.free = np.setdiff1d(np.arange(self.size), trial.held)
        block = np.ix_(self.free, self.free)
        log_density, accepted, _ = solver.describe(rows)
        self.inliers = float(accepted.sum() if self.beta else weights.sum())
        robustness = np.exp(self.beta * (log_density - log_density.max()))
        self.leverage = robustness / (weights @ robustness)
        self.hessian = solver.hessian(rows, self.beta, trial.kinked)[block]
        scores = solver.row_derivatives(rows, self.beta, False)[0][self.free]
        self.influence = np.linalg.solve(self.hessian, scores)  # (free, rows)
        # Of one row, under the law: the covariance at beta, and at 0.
        self.expected, self.ideal = (
            _sandwich(solver.expected_products(power), block) for power in (self.beta, 0.0)
        )

    @cached_property
    def _inflated(self) -> Floats:
        """Undoes each row's pull on its own fit, as for a regression."""
        room = np.maximum(1 - self.leverage, LEAST_ROOM)
        return self.influence * room ** (-(1 + min(self.beta, 1)) / 2)

    def covariance(self, kind: str) -> Floats:
        if kind == "model":
            return self.expected / self.inliers
        influence = self._inflated if kind == "robust" else self.influence
        return (influence * self.weights) @ influence.T

    def root(self, kind: str) -> Floats:
        """F, where F F' is the covariance. A held parameter has a row of NaN."""
        root = np.full((self.size, max(len(self.free), 1)), np.nan)
        if len(self.free):
            root[self.free] = matrix_root(self.covariance(kind))
        return root

    @cached_property
    def dof(self) -> Floats:
        """Satterthwaite's, from how much the squared influences vary."""
        squares = self._inflated**2
        squares /= (squares @ self.weights)[:, None]
        spread = squares**2 @ self.weights - 1 / self.weights.sum()
        most = residual_dof(self.inliers, len(self.free))
        dof = np.full(self.size, most)
        dof[self.free] = bounded_dof(2 / np.maximum(spread, 0), most)
        return dof

    def efficiency(self) -> float:
        """The geometric mean over the parameters, on clean data."""
        if not np.isfinite(self.expected).all():
            return 0.0
        loss = np.linalg.slogdet(self.expected)[1] - np.linalg.slogdet(self.ideal)[1]
        return float(np.exp(-max(loss, 0) / max(len(self.free), 1)))


class SampledLawInference(LawInference):
    """With clusters, lags or sampling weights, which merged rows cannot carry.

    A parameter's error is that of the mean of the rows' influences on it.
    """

    def use_rows(self, data: Problem, weights: Floats, scores: Floats) -> None:
        """`scores` is (parameters, n), for the rows of `data`."""
        influence = np.linalg.solve(self.hessian, np.where(weights > 0, scores[self.free], 0))
        self.plain = score_products(data, influence.T)
        self.dof, self.errors = np.ones(self.size), np.empty(len(self.free))
        for at, own in enumerate(influence):
            self.errors[at], dof = kernels.error_of_mean(
                data, weights, weights.sum() * own, self.beta
            )
            self.dof[self.free[at]] = np.fmax(dof, 1)

    def covariance(self, kind: str) -> Floats:
        if kind != "robust":
            return self.plain if kind == "sandwich" else super().covariance(kind)
        growth = self.errors / np.sqrt(self.plain.diagonal())
        return self.plain * growth * growth[:, None]


def _sandwich(products: tuple[Floats, Floats] | None, block: tuple) -> Floats:
    if products is None:
        return np.full((len(block[0]),) * 2, np.inf)
    bread = np.linalg.pinv(products[1][block], hermitian=True)
    return bread @ products[0][block] @ bread
