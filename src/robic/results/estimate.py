"""One estimate on its data: each row's law, and rho and its derivatives, row by row and summed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robic._core.backend import kernels
from robic._core.plan import divergence_of
from robic._core.predictor import LinearPredictor
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Floats
from robic.criteria.base import Request
from robic.families import Law

LARGEST = np.finfo(float).max
HALF_LOG_TWO_PI = np.log(2 * np.pi) / 2


class Terms(NamedTuple):
    """Per row, as `Terms` in the kernels: relative to a unit, with eta counted in sigmas."""

    rho: Floats
    weight: Floats
    score: Floats
    h_eta_eta: Floats
    irls_weight: Floats
    scale_score: Floats
    h_eta_scale: Floats
    h_scale_scale: Floats


@dataclass
class Estimate:
    """Everything is computed when first asked for."""

    linear: LinearPredictor
    data: Problem
    method: Method
    beta: float
    dispersion: float  # standardised. An exact fit's sigma is the resolution of the data.
    log_unit: float  # of the standardised response: see `DataSummary` in the kernels
    total_weight: float

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "kernel"}

    def _column(self, values: Floats | None, default: float) -> Floats:
        return np.broadcast_to(default, self.data.y.shape[1]) if values is None else values[0]

    @cached_property
    def frequency(self) -> Floats:
        return self._column(self.data.weights, 1.0)

    @cached_property
    def trials(self) -> Floats:
        return self._column(self.data.trials, 1.0)

    @cached_property
    def offset(self) -> Floats:
        return self._column(self.data.offset, 0.0)

    @cached_property
    def rank(self) -> int:
        return int((~np.isnan(self.linear.coef)).sum())

    @property
    def sigma(self) -> float:
        """Standardised: what derivatives count eta in."""
        return self.dispersion if self.method.family.location_scale else 1.0

    @property
    def user_sigma(self) -> float:
        return self.sigma * self.linear.spread.item()

    @cached_property
    def response_and_law(self) -> tuple[Floats, Law]:
        """Standardised, so that a huge mean does not cost the residuals their digits."""
        linear, data = self.linear, self.data
        if not self.method.family.location_scale:
            return data.y[0], Law(linear.eta(data.x, self.offset)[0], self.trials, self.dispersion)
        with np.errstate(over="ignore", invalid="ignore"):
            y = (data.y - self.offset - linear.centre) / linear.spread
        return y[0], Law(linear.standardised(data.x)[0], 1.0, self.dispersion)

    def pearson_residuals(self) -> Floats:
        family, (y, law) = self.method.family, self.response_and_law
        with np.errstate(all="ignore"):
            if family.location_scale:  # the square of a tiny sigma would underflow
                return (y - law.eta) / law.dispersion
            return (y - family.mean(law.eta, law.trials)) / np.sqrt(family.variance(law))

    @cached_property
    def kernel(self) -> kernels.KernelEstimate:
        linear, kept = self.linear, ~np.isnan(self.linear.coef[0])
        return kernels.KernelEstimate(
            divergence_of(self.method, self.data.trials is not None), self.beta, self.data,
            linear.columns[kept], linear.candidates.polynomial, self.method.known_scale,
            linear.coef[0, kept], self.dispersion,
        )  # fmt: skip

    def statistics(self, request: Request) -> dict[str, float]:
        return self.kernel.statistics(request.measure, request.power or 0.0)

    def terms(self, power: float, y: Floats | None = None) -> Terms:
        """At the observed responses, or at other standardised ones."""
        return Terms(**self.kernel.row_terms(power, y))

    @cached_property
    def own(self) -> Terms:
        return self.terms(self.beta)

    def relative_weights(self) -> Floats:
        live = self.frequency > 0
        mode = np.where(live, self.method.family.mode(self.response_and_law[1]), 0)
        top = self.terms(self.beta, mode).weight
        return np.minimum(self.own.weight / np.maximum(top, 1e-300), 1) * live

    def unit_factor(self, power: float, of_terms: bool = True) -> float:
        """Takes derivatives of rho to the user's units, from the terms' or the statistics'."""
        log_unit = self.log_unit
        if of_terms and self.method.family.location_scale:
            log_unit += np.log(self.sigma) + HALF_LOG_TWO_PI
        with np.errstate(over="ignore"):
            return float(np.exp(-self.method.unit_exponent(power) * log_unit))

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        """Z and T, where Z = design @ T is orthonormal under the mean robustness weights."""
        return self.kernel.basis()

    def products(self, design: Floats, weights: Floats) -> Floats:
        """sum(frequency * weights * z z')."""
        stacked = np.broadcast_to(self.frequency * weights, (3, len(weights)))
        return kernels.products(design, stacked)[:-1, :-1]

    def _bordered(
        self, design: Floats, inner: Floats, lower: Floats, upper: Floats, corner: Floats
    ) -> Floats:
        """`products`, with a row and a column for the dispersion where that is estimated."""
        if not self.method.estimates_dispersion:
            return self.products(design, inner)
        matrix = kernels.products(design, np.array([inner, lower, upper]) * self.frequency)
        matrix[-1, -1] = self.frequency @ corner
        return matrix

    def hessian(self, design: Floats) -> Floats:
        own = self.own
        return self._bordered(
            design, own.h_eta_eta, own.h_eta_scale, own.h_eta_scale, own.h_scale_scale
        )

    def gradient_products(self, design: Floats, left: Terms, right: Terms) -> Floats:
        return self._bordered(
            design, left.score * right.score, left.scale_score * right.score,
            left.score * right.scale_score, left.scale_score * right.scale_score,
        )  # fmt: skip

    @cached_property
    def user_design(self) -> Floats:
        """Over sigma, so that it turns derivatives in eta into those in theta."""
        with np.errstate(over="ignore"):
            design = self.linear.design(self.data.x[0], standardised=False) / self.user_sigma
        return np.fmax(np.fmin(design, LARGEST), -LARGEST)

    def row_gradients(self, power: float) -> Floats:
        terms, factor = self.terms(power), -self.unit_factor(power)
        scale = factor * terms.scale_score if self.method.estimates_dispersion else None
        return kernels.row_gradients(self.user_design, factor * terms.score, scale)

    def row_hessians(self, power: float) -> Floats:
        terms, factor = self.terms(power), self.unit_factor(power)
        if not self.method.estimates_dispersion:
            return kernels.row_hessians(self.user_design, factor * terms.h_eta_eta, None, None)
        return kernels.row_hessians(
            self.user_design, factor * terms.h_eta_eta, factor * terms.h_eta_scale,
            factor * terms.h_scale_scale,
        )  # fmt: skip
