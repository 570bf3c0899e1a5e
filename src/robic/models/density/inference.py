"""Covariances of a law's parameters. Everything is counted in the steps of its coordinates."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.data.data import Data
from robic.inference.dependence import score_root
from robic.inference.influences import Errors, FittedSample, Influence
from robic.inference.matrices import matrix_root
from robic.models.density.law import Layout
from robic.models.density.search import Trial


class Rows(NamedTuple):
    """The same rows in two forms."""

    kernel: "kernels.LawRows"
    data: Data  # of which the weights, the clusters and the lags count


class LawInference:
    """Held parameters count as known."""

    def __init__(
        self, solver: "kernels.LawSolver", trial: Trial, layout: Layout, merged: Rows, drawn: Rows,
        log_density: Callable[[Floats], Floats],
    ) -> None:  # fmt: skip
        """The `merged` rows were fitted. The `drawn` ones are those, or else the user's own."""
        self.size, beta = trial.position.shape[1], trial.beta
        self.free = np.setdiff1d(np.arange(self.size), trial.held)
        block, weights = np.ix_(self.free, self.free), drawn.data.frequencies()
        self._hessian = solver.hessian(merged.kernel, beta, trial.kinked)[block]
        # A law without shapes is a regression on a constant, and its location comes first.
        self._has_intercept = layout.loc is None and not layout.shapes and 0 not in trial.held
        is_curved = self._has_intercept and not trial.kinked
        scores, hessians = solver.row_derivatives(drawn.kernel, beta, is_curved)
        self._scores = np.where(weights > 0, scores[self.free], 0).T
        self._curvature = None if hessians is None else np.where(weights > 0, hessians[0, 0], 0)

        heights, accepted, _ = solver.describe(merged.kernel)
        self.inliers = draws = float((accepted if beta else weights).sum())
        y, inside = drawn.data.y[0], merged.data.y[0, (accepted > 0) | (not beta)]
        if drawn.data.weight_kind == "sampling":
            draws = float(((weights > 0) & (y >= inside.min()) & (y <= inside.max())).sum())
        heights = heights if drawn is merged else log_density(y)
        robustness = np.exp(beta * np.fmin(heights - heights[weights > 0].max(), 0))
        self._sample = FittedSample(
            drawn.data,
            np.nan_to_num(robustness, nan=1.0)[None],
            np.array([beta]),
            np.array([draws]),
        )
        self._products = [solver.expected_products(power) for power in (beta, 0.0)]
        self._block = block

    @cached_property
    def expected(self) -> Floats:
        """The covariance from one row, under the law."""
        return _sandwich(self._products[0], self._block)

    def errors_of(self, contrasts: Floats) -> tuple[Influence, Errors]:
        """Of some combinations, (m, free parameters)."""
        through = np.linalg.solve(self._hessian, contrasts.T)
        own = (self._scores @ through)[None]
        found = self._sample.of_others(Influence(own), len(self.free))
        if not (self._has_intercept and len(moved := np.flatnonzero(contrasts[:, 0]))):
            return Influence(own), found
        others, through, curvature = np.zeros(own.shape), through[:, moved], None
        own[..., moved] = self._scores[:, :1] @ through[:1]
        others[..., moved] = self._scores[:, 1:] @ through[1:]
        if self._curvature is not None:
            share = through[0] ** 2 / (contrasts[moved].T * through).sum(0)
            curvature = self._curvature[None, :, None] * share
        found.stderr[:, moved], found.dof[:, moved], _ = self._sample.of_locations(
            Influence(own[..., moved], others[..., moved], curvature)
        )
        return Influence(own, others), found

    @cached_property
    def _errors(self) -> tuple[Influence, Errors]:
        return self.errors_of(np.eye(len(self.free)))

    def _free_root(self, kind: str) -> Floats:
        if kind == "model":
            return matrix_root(self.expected / self.inliers)
        if kind == "robust":
            return self._sample.root(*self._errors)
        return score_root(self._sample.data, np.linalg.solve(self._hessian, self._scores.T).T)

    def root(self, kind: str) -> Floats:
        """F, where F F' is the covariance. A held parameter has a row of NaN."""
        own = self._free_root(kind) if len(self.free) else np.empty((0, 1))
        root = np.full((self.size, own.shape[1]), np.nan)
        root[self.free] = own
        return root

    @cached_property
    def dof(self) -> Floats:
        dof = np.full(self.size, max(self.inliers, 1))
        if len(self.free):
            dof[self.free] = self._errors[1].dof[0]
        return dof

    def efficiency(self) -> float:
        """The geometric mean over the parameters, on clean data."""
        if not np.isfinite(self.expected).all():
            return 0.0
        ideal = _sandwich(self._products[1], self._block)
        loss = np.linalg.slogdet(self.expected)[1] - np.linalg.slogdet(ideal)[1]
        return float(np.exp(-max(loss, 0) / max(len(self.free), 1)))


@np.errstate(all="ignore")
def _sandwich(products: tuple[Floats, Floats] | None, block: tuple) -> Floats:
    if products is None:
        return np.full((len(block[0]),) * 2, np.inf)
    bread = np.linalg.pinv(products[1][block], hermitian=True)
    return bread @ products[0][block] @ bread
