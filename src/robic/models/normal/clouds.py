"""Locations and covariances of full rank, with their data, and all that follows from them.

Every array has a leading axis of replicates. Results are NaN for a replicate without a fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from robic import _limits
from robic._backend import kernels
from robic._backend.parallel import check_cancelled
from robic._typing import Floats, Indices, Mask
from robic.data.data import Data
from robic.engine.choice import Choice
from robic.families import Divergence
from robic.models.normal.cutoffs import THREE_SIGMA, fitted_row_cutoff, new_row_cutoff
from robic.models.normal.metric import log_unit, squared_distances

MAX_HESSIAN_COLUMNS = 100  # H then has 5,150 rows, and takes 200 MB
HESSIAN_NUMBERS = 2**20  # of the replicates that are handled at once
# Rows beyond this cut-off are outliers beyond doubt, and do not count towards the fit's precision.
SURELY_OUTLYING = 1e-4


def expected_trace(beta: Floats, B: float, divergence: Divergence, p: int) -> Floats:
    """tr(G inverse(H)) under the fitted law, where its density at the centre is 1.

    By symmetry, the location, the shape and the size each contribute a multiple of their dimension.
    """
    own, judge, joint = 1 / (1 + beta), 1 / (1 + B), 1 / (1 + beta + B)
    ratio = joint / own
    location_and_shape = ratio ** (p / 2 + 1) * (p + (p * (p + 1) / 2 - 1) * ratio)
    if divergence is Divergence.GAMMA:
        size = ratio ** (p / 2) * (joint**2 + p / 2 * (joint - own) * (joint - judge)) / own**2
        return (location_and_shape + size) * judge ** (-p / 2 * B * judge)
    size = ratio ** (p / 2) * (joint**2 + p / 2 * (1 - joint) ** 2)
    size -= judge ** (p / 2) * p / 2 * (1 - own) * (1 - judge)
    return location_and_shape + size / (own**2 + p / 2 * (1 - own) ** 2)


@dataclass(eq=False)
class Clouds:
    data: Data
    divergence: Divergence
    beta: Floats
    location: Floats
    covariance: Floats
    whitening: Floats  # lower triangular: the inverse of the covariance's Cholesky factor
    set_aside: Mask  # (R, n): the rows that were not fitted

    @property
    def x(self) -> Floats:
        return self.data.x

    @property
    def p(self) -> int:
        return self.x.shape[2]

    @property
    def parameters(self) -> int:
        return self.p * (self.p + 3) // 2

    @cached_property
    def frequencies(self) -> Floats:
        return np.broadcast_to(
            1.0 if self.data.weights is None else self.data.weights, self.x.shape[:2]
        )

    @cached_property
    def fitted_frequencies(self) -> Floats:
        return np.where(self.set_aside, 0.0, self.frequencies)

    @cached_property
    def log_unit(self) -> Floats:
        """Statistics are relative to the density at the centre."""
        return log_unit(self.whitening)

    def kernel_rows(self, which: Indices, weights: Floats) -> "kernels.FittedRows":
        x = self.x if len(which) == len(self.x) else self.x[which]
        location, whitening = self.location[which], self.whitening[which]
        return kernels.FittedRows(x, weights[which], location, whitening, check_cancelled)

    def per_replicate(
        self, compute: Callable[[Indices], Floats], shape: tuple[int, ...], step: int | None = None
    ) -> Floats:
        """Calls `compute` on the replicates that have a fit, `step` of them at a time."""
        result = np.full((len(self.x), *shape), np.nan)
        fitted = np.flatnonzero(~np.isnan(self.location).any(1))
        step = step or len(self.x)
        for first in range(0, len(fitted), max(step, 1)):
            result[fitted[first : first + step]] = compute(fitted[first : first + step])
        return result

    def without(self, dropped: Mask) -> "Clouds":
        """With NaN in place of the fits of some replicates."""
        return replace(
            self,
            location=np.where(dropped[:, None], np.nan, self.location),
            whitening=np.where(dropped[:, None, None], np.nan, self.whitening),
        )

    # Distances

    @cached_property
    def squared_distances(self) -> Floats:
        return squared_distances(self.x, self.location, self.whitening)

    @cached_property
    def bulk_weight(self) -> Floats:
        """Of the rows that the fit rests on."""
        everything = self.fitted_frequencies.sum(1)
        if not self.p:
            return everything
        far = new_row_cutoff(SURELY_OUTLYING, everything, self.beta, self.p)
        is_lost = (self.squared_distances > far[:, None]) & (self.beta > 0)[:, None]
        return everything - (self.fitted_frequencies * is_lost).sum(1)

    def squared_cutoff(self, rate: float = THREE_SIGMA, new_rows: bool = False) -> Floats:
        if not self.p:
            return np.zeros(len(self.x))
        cutoff = new_row_cutoff if new_rows else fitted_row_cutoff
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            values = cutoff(rate, self.bulk_weight, self.beta, self.p)
        return np.where(np.isnan(self.log_unit), np.nan, values)

    # The criterion's ingredients, relative to `log_unit`

    def loss(self, B: float) -> Floats:
        """The sum of rho_B over all the rows, those set aside included."""
        return self.per_replicate(
            lambda which: self.kernel_rows(which, self.frequencies).losses(self.divergence, B), ()
        )

    def check_hessian_size(self) -> None:
        if self.p > MAX_HESSIAN_COLUMNS:
            raise ValueError(
                f"standard errors and the empirical trace need at most {MAX_HESSIAN_COLUMNS} "
                f"columns (the limit), not {self.p}; ICB(penalty='expected') has no such limit"
            )

    def empirical_trace(self, B: float) -> Floats:
        def compute(which: Indices) -> Floats:
            rows = self.kernel_rows(which, self.fitted_frequencies)
            H, G = rows.information(self.divergence, self.beta[which], np.full(len(which), B))
            return np.linalg.solve(H, G).trace(0, 1, 2)

        self.check_hessian_size()
        return self.per_replicate(compute, (), max(HESSIAN_NUMBERS // self.parameters**2, 1))

    def expected_trace(self, B: float) -> Floats:
        return expected_trace(self.beta, B, self.divergence, self.p)

    def in_units(self, values: Floats, B: float, log_unit: Floats, rows: Any = 0.0) -> Floats:
        """Twice the loss of so many rows, plus any multiple of a trace, in another unit."""
        rows = np.broadcast_to(rows, len(values))
        return kernels.to_user_units(values, self.divergence, B, log_unit, rows)

    # As the user sees them

    def trace(self, B: float) -> Floats:
        B = _limits.power(B, "B")
        return self.in_units(self.empirical_trace(B), B, self.log_unit)

    def ic(self, B: float) -> Floats:
        B = _limits.power(B, "B")
        value = 2 * (self.loss(B) + self.empirical_trace(B))
        return self.in_units(value, B, self.log_unit, self.frequencies.sum(1))


def with_own_rows(data: Data) -> Data:
    """The kernels count the replicates of x, which those of a bootstrap share."""
    if len(data.x) == len(data.y):
        return data
    return data._replace(x=np.broadcast_to(data.x, (len(data.y), *data.x.shape[1:])))


def clouds_of(choice: Choice) -> Clouds:
    """The chosen fits. An exact one's whitening matrix describes its plane."""
    own, data = choice.scores.per_model, with_own_rows(choice.data)
    set_aside = choice.scores.per_replicate["set_aside"]
    if set_aside.shape[1] > data.x.shape[1]:  # one replicate of a batch, without its dropped rows
        set_aside = set_aside[:, data.row_info.kept_rows]
    return Clouds(
        data, choice.method.divergence, own["beta"][:, 0], own["location"][:, 0],
        own["covariance"][:, 0], own["whitening"][:, 0], set_aside,
    )  # fmt: skip
