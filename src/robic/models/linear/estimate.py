"""One estimate on its data: each row's law, and rho and its derivatives, row by row and summed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robic._backend import kernels
from robic._method import Method
from robic._typing import Columns, Floats, Mask
from robic.criteria.evidence import Request
from robic.data.data import Data
from robic.data.weights import without
from robic.families import Law
from robic.models.linear.plan import losses_of
from robic.models.linear.predictor import LinearPredictor
from robic.models.linear.separation import limit_loss, without_limit_rows
from robic.models.linear.variance import Trend, VarianceModel
from robic.models.linear.whitening import whitened, whitened_scaling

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


class KernelFit(NamedTuple):
    """A finished fit on its one data set, as the kernels take it. Its arrays are contiguous."""

    losses: kernels.Losses
    beta: float
    data: Data
    polynomial: bool
    scaling: Floats
    log_unit: float
    known_scale: float | None
    columns: Columns
    coef: Floats  # standardised; NaN where aliased
    dispersion: float
    scale_coef: Floats | None


@dataclass
class Estimate:
    """Everything is computed when first asked for."""

    linear: LinearPredictor
    data: Data
    method: Method
    beta: float
    dispersion: float  # standardised. An exact fit's sigma is the resolution of the data.
    log_unit: float  # of the standardised response: see `DataSummary` in the kernels
    total_weight: float
    variance: VarianceModel | None = None  # then the dispersion is the geometric mean of the sigmas
    # What the rule decided, where it had a say
    set_aside: Mask | None = None
    outlier_probability: Floats | None = None
    trend: Trend | None = None  # it gives the rows' sigmas, but has no part in the loss

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "kernel"}

    def _column(self, values: Floats | None, default: float) -> Floats:
        return np.broadcast_to(default, self.data.y.shape[1]) if values is None else values[0]

    @cached_property
    def frequency(self) -> Floats:
        """0 in a row at its limit, which says nothing of the other coefficients."""
        weights = self._column(self.data.weights, 1.0)
        return weights if self.linear.directions is None else np.where(self.at_limit, 0.0, weights)

    @cached_property
    def fitted_frequency(self) -> Floats:
        if self.set_aside is None:
            return self.frequency
        return np.where(self.set_aside, 0.0, self.frequency)

    @cached_property
    def at_limit(self) -> Mask:
        return self.linear.at_limit(self.data.x[0])

    @cached_property
    def draws(self) -> Floats:
        """How many observations each row counts for in a standard error."""
        is_sampled = self.data.weight_kind == "sampling"
        return (self.fitted_frequency > 0).astype(float) if is_sampled else self.fitted_frequency

    @cached_property
    def root_precision(self) -> Floats | float:
        """What the kernels' rows are multiplied by."""
        return 1.0 if self.data.precision is None else np.sqrt(self.data.precision[0])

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

    @property
    def alpha(self) -> float:
        return float(self.method.family.alpha(self.dispersion))

    @cached_property
    def scale_columns(self) -> Floats:
        """(n, columns) of the variance model, which must exist."""
        assert self.data.scale_x is not None
        return self.data.scale_x[0]

    @cached_property
    def scale_ratio(self) -> Floats | float:
        """Each row's sigma over the typical one."""
        if self.trend is not None:
            return self.trend_at(self.data.x[0], self.offset) / self.user_sigma
        if self.variance is None:
            return 1 / self.root_precision
        return self.variance.scales(self.scale_columns) / self.user_sigma

    @np.errstate(over="ignore", invalid="ignore")
    def trend_at(self, x: Floats, offset: Floats) -> Floats:
        """Sigma in the user's units, at points (m, predictors)."""
        assert self.trend is not None
        spread = self.linear.spread.item()
        return spread * self.trend.scales(self.linear.standardised(x[None])[0] + offset / spread)

    @cached_property
    def dispersion_design(self) -> Floats:
        """The derivatives of each row's log dispersion in the last entries of theta."""
        n = self.data.y.shape[1]
        if self.variance is not None:
            columns = np.column_stack([np.ones(n), self.scale_columns])
            return np.nan_to_num(columns[:, ~np.isnan(self.variance.coef)])
        return np.ones((n, int(self.method.estimates_dispersion and self.dispersion > 0)))

    @cached_property
    def response_and_law(self) -> tuple[Floats, Law]:
        """Standardised, so that a huge mean does not cost the residuals their digits."""
        linear, data = self.linear, self.data
        if not self.method.family.location_scale:
            return data.y[0], Law(linear.eta(data.x, self.offset)[0], self.trials, self.dispersion)
        with np.errstate(over="ignore", invalid="ignore"):
            y = (data.y - self.offset - linear.centre) / linear.spread
        return y[0], Law(linear.standardised(data.x)[0], 1.0, self.dispersion * self.scale_ratio)

    def mean(self) -> Floats:
        """Of each row's response; of its count, if it was given as a rate or a proportion."""
        return self.method.family.mean(self.linear.eta(self.data.x, self.offset)[0], self.trials)

    def pearson_residuals(self) -> Floats:
        family, (y, law) = self.method.family, self.response_and_law
        with np.errstate(all="ignore"):
            if family.location_scale:  # the square of a tiny sigma would underflow
                return (y - law.eta) / law.dispersion
            return (y - family.mean(law.eta, law.trials)) / np.sqrt(family.variance(law))

    def kernel_fit(self) -> KernelFit:
        linear = self.linear
        data, scale_coef = without(self.data, self.set_aside), None
        if self.variance is not None:
            scale_coef = self.variance.coef
        if linear.directions is not None:
            data = without_limit_rows(data, linear.directions)
        polynomial, scaling = linear.candidates.polynomial, linear.scaling
        if data.precision is not None:
            data = whitened(data, linear.candidates, scaling)
            polynomial, scaling = False, whitened_scaling(linear.candidates, scaling)
        return KernelFit(
            losses_of(self.method, data.trials is not None), self.beta, data, polynomial,
            np.ascontiguousarray(scaling), self.log_unit, self.method.known_scale, linear.columns,
            np.ascontiguousarray(linear.coef[0]), self.dispersion, scale_coef,
        )  # fmt: skip

    @cached_property
    def kernel(self) -> kernels.KernelEstimate:
        return kernels.KernelEstimate(self.kernel_fit())

    def statistics(self, request: Request) -> dict[str, float]:
        power = request.power or 0.0
        found = self.kernel.statistics(request.measure, power)
        if self.set_aside is not None and self.set_aside.any():  # they are judged too
            return found | {"loss": replace(self, set_aside=None).statistics(request)["loss"]}
        if self.linear.directions is not None:
            unit, rows = np.array([[self.log_unit], [self.total_weight - self.frequency.sum()]])
            found["loss"] += limit_loss(self.method.divergence, power, unit, rows).item()
        return found

    def terms(self, power: float, y: Floats | None = None) -> Terms:
        """At the observed responses, or at other standardised ones."""
        return Terms(**self.kernel.row_terms(power, y))

    @cached_property
    def own(self) -> Terms:
        return self.terms(self.beta)

    @cached_property
    def inliers(self) -> Mask:
        if self.outlier_probability is not None:
            return self.outlier_probability <= 0.5
        inliers = ~self.method.family.is_outlier(*self.response_and_law)
        return inliers if self.set_aside is None else inliers & ~self.set_aside

    def relative_weights(self) -> Floats:
        live = self.fitted_frequency > 0
        mode = np.where(live, self.method.family.mode(self.response_and_law[1]), 0)
        top = self.terms(self.beta, mode * self.root_precision).weight
        weights = np.minimum(self.own.weight / np.maximum(top, 1e-300), 1) * live
        return np.where(self.at_limit & (self._column(self.data.weights, 1.0) > 0), 1.0, weights)

    def unit_factor(self, power: float) -> float:
        """Takes derivatives of rho from the terms' units to the user's."""
        log_unit = self.log_unit
        if self.method.family.location_scale:
            log_unit += np.log(self.sigma) + HALF_LOG_TWO_PI
        with np.errstate(over="ignore"):
            return float(np.exp(-self.method.divergence.unit_exponent(power) * log_unit))

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        """Z and T, where Z = design @ T is orthonormal under the mean robustness weights."""
        return self.kernel.basis()

    def _products(self, design: Floats, weights: Floats) -> Floats:
        """sum(frequency * weights * z z')."""
        return kernels.products(design, self.fitted_frequency * weights)

    def _bordered(self, inner: Floats, lower: Floats, upper: Floats, corner: Floats) -> Floats:
        """`_products` over all of theta, with each block's own weights."""
        mean, dispersion = self.user_designs
        if not dispersion.shape[1]:
            return self._products(mean, inner)
        below, beside = (
            (dispersion.T * (self.fitted_frequency * weights)) @ mean for weights in (lower, upper)
        )
        return np.block(
            [[self._products(mean, inner), beside.T], [below, self._products(dispersion, corner)]]
        )

    @np.errstate(all="ignore")  # in extreme units it overflows
    def mean_hessian(self) -> Floats:
        own = self.own
        total = self._bordered(own.h_eta_eta, own.h_eta_scale, own.h_eta_scale, own.h_scale_scale)
        return total * (self.unit_factor(self.beta) / self.total_weight)

    @np.errstate(all="ignore")
    def mean_gradient_products(self, power: float) -> Floats:
        """Of each row's gradient at beta with its gradient at `power`."""
        left, right = self.own, self.terms(power)
        total = self._bordered(
            left.score * right.score, left.scale_score * right.score,
            left.score * right.scale_score, left.scale_score * right.scale_score,
        )  # fmt: skip
        return total * (self.unit_factor(self.beta) / self.total_weight) * self.unit_factor(power)

    @cached_property
    def user_designs(self) -> tuple[Floats, Floats]:
        """The columns of eta over sigma, and those of the log dispersion.

        They turn the terms into derivatives in theta.
        """
        with np.errstate(over="ignore"):
            design = self.linear.design(self.data.x[0], standardised=False) / self.user_sigma
            design *= np.reshape(self.root_precision, (-1, 1))
        return np.fmax(np.fmin(design, LARGEST), -LARGEST), self.dispersion_design

    @property
    def _is_fitted(self) -> Mask:
        return ~self.at_limit if self.set_aside is None else ~(self.at_limit | self.set_aside)

    def row_gradients(self, power: float) -> Floats:
        terms, factor = self.terms(power), -self.unit_factor(power) * self._is_fitted
        return kernels.row_gradients(
            np.hstack(self.user_designs), self.rank, factor * terms.score,
            factor * terms.scale_score,
        )  # fmt: skip

    def row_hessians(self, power: float) -> Floats:
        terms, factor = self.terms(power), self.unit_factor(power) * self._is_fitted
        return kernels.row_hessians(
            np.hstack(self.user_designs), self.rank, factor * terms.h_eta_eta,
            factor * terms.h_eta_scale, factor * terms.h_scale_scale,
        )  # fmt: skip
