"""Rho and its derivatives at one estimate, row by row and summed."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robic._core.backend import kernels
from robic._core.solve import mass_tables
from robic._input.problem import Problem
from robic._options import Method
from robic._typing import Floats
from robic.results.predictor import LinearPredictor


class Terms(NamedTuple):
    """Per row, as in `_ext/divergences.pxd`: relative to a unit, with eta counted in sigmas."""

    rho: Floats
    weight: Floats
    pull: Floats
    bend: Floats
    working: Floats
    scale_pull: Floats
    scale_bend: Floats
    cross: Floats


@dataclass
class Estimate:
    curve: LinearPredictor
    data: Problem
    method: Method
    beta: float
    sigma: float  # standardised; for an exact fit, the size of rounding
    density_unit: float  # its log, outside the Gaussian family

    def _column(self, values: Floats | None, default: float) -> Floats:
        return np.broadcast_to(default, self.data.y.shape[1]) if values is None else values[0]

    @cached_property
    def frequency(self) -> Floats:
        return self._column(self.data.weights, 1.0)

    @cached_property
    def count(self) -> float:
        return float(self.frequency.sum())

    @cached_property
    def trials(self) -> Floats:
        return self._column(self.data.trials, 1.0)

    @cached_property
    def offset(self) -> Floats:
        return self._column(self.data.offset, 0.0)

    @property
    def step(self) -> float:
        """The unit that derivatives count eta in."""
        return self.sigma * self.curve.spread

    @property
    def log_unit(self) -> float:
        if self.method.family.has_scale:
            return math.log(self.sigma) + math.log(self.curve.spread) + math.log(2 * math.pi) / 2
        return self.density_unit

    @cached_property
    def response_and_eta(self) -> tuple[Floats, Floats]:
        """For the Gaussian, the residuals in sigmas and zeros."""
        curve, data = self.curve, self.data
        if not self.method.family.has_scale:
            return data.y[0], np.clip(curve.eta(data.x[0], self.offset), -1e290, 1e290)
        with np.errstate(over="ignore", invalid="ignore"):
            y = (data.y[0] - self.offset - curve.centre) / curve.spread
            z = (y - curve.standardised(data.x[0])) / self.sigma
        return z, np.broadcast_to(0.0, z.shape)

    @cached_property
    def _safe_rows(self) -> tuple[Floats, Floats, Floats]:
        """Rows of weight 0 may hold anything, and the kernels need possible values."""
        (y, eta), trials = self.response_and_eta, self.trials
        if self.data.weights is None:
            return y, eta, trials
        live = self.frequency > 0
        return np.where(live, y, 0), np.where(live, eta, 0), np.where(live, trials, 1)

    @property
    def _family(self) -> tuple[int, bool]:
        code = self.method.family.kernel_code(self.data.trials is not None)
        return code, self.method.gamma

    def terms(self, power: float, y: Floats | None = None) -> Terms:
        """At the observed responses, or at others."""
        tables, (observed, eta, trials) = mass_tables(self.method), self._safe_rows
        y = observed if y is None else y
        return Terms(
            *kernels.row_terms(*self._family, power, tables, self.density_unit, y, eta, trials)
        )

    def relative_weights(self) -> Floats:
        _, eta, trials = self._safe_rows
        top = self.terms(self.beta, self.method.family.mode(eta, trials)).weight
        return np.minimum(self.own.weight / np.maximum(top, 1e-300), 1) * (self.frequency > 0)

    @cached_property
    def own(self) -> Terms:
        return self.terms(self.beta)

    def expected(self, power: float, judging: float) -> Floats:
        """Per row, the model's expectation of the product of two pulls."""
        tables, (_, eta, trials) = mass_tables(self.method), self._safe_rows
        return kernels.expected_terms(
            *self._family, power, judging, tables, self.density_unit, eta, trials
        )

    def size(self, power: float) -> float:
        """Takes derivatives of rho to the user's units."""
        with np.errstate(over="ignore"):
            return float(np.exp(-self.method.decay(power) * self.log_unit))

    @cached_property
    def basis(self) -> tuple[Floats, Floats]:
        """Z and T, where Z = design @ T is orthonormal under the fit's weights."""
        design = self.curve.design(self.data.x[0])
        weight = self.frequency * self.own.weight
        # A rejected row adds nothing to any sum of this fit, whatever fill value it holds.
        np.copyto(design, 0, where=((weight == 0) & ~(np.abs(design).max(1) < 1e100))[:, None])
        design *= (gain := 1 / np.maximum(np.abs(design[weight > 0]).max(0), 1e-300))
        transform = np.diag(gain)
        for _ in range(4):
            gram = self.products(design, weight, weighted=True)
            norms = np.sqrt(gram.diagonal())
            # Shifted Cholesky QR: the shift lets a nearly singular matrix through, and the next
            # round removes what it left.
            factor = np.linalg.cholesky(gram / np.outer(norms, norms) + 1e-12 * np.eye(len(gram)))
            correction = np.linalg.inv(factor).T / norms[:, None]
            design, transform = design @ correction, transform @ correction
            if factor.diagonal().min() > 1e-3:
                break
        return design, transform

    def products(self, design: Floats, square: Floats, weighted: bool = False) -> Floats:
        """sum(frequency * square * z z')."""
        weights = np.broadcast_to(square if weighted else self.frequency * square, (3, len(square)))
        return kernels.products(design, weights)[:-1, :-1]

    def _summed(
        self, design: Floats, square: Floats, lower: Floats, upper: Floats, corner: Floats
    ) -> Floats:
        if not self.method.free_scale:
            return self.products(design, square)
        matrix = kernels.products(design, np.array([square, lower, upper]) * self.frequency)
        matrix[-1, -1] = self.frequency @ corner
        return matrix

    def hessian(self, design: Floats) -> Floats:
        own = self.own
        return self._summed(design, own.bend, own.cross, own.cross, own.scale_bend)

    def gradient_products(self, design: Floats, left: Terms, right: Terms) -> Floats:
        return self._summed(
            design, left.pull * right.pull, left.scale_pull * right.pull,
            left.pull * right.scale_pull, left.scale_pull * right.scale_pull,
        )  # fmt: skip

    def trace(self, judging: Terms) -> float:
        """tr(G inverse(H)), relative to the unit."""
        design = self.basis[0]
        products = self.gradient_products(design, self.own, judging)
        return kernels.trace_of_ratio(
            np.ascontiguousarray(products), np.ascontiguousarray(self.hessian(design))
        )

    def criterion(self, power: float) -> float:
        judging = self.terms(power)
        total = float(self.frequency @ judging.rho)
        if power == 0 and total > 1e149:  # the kernels clamp residuals beyond 1e75 sigma
            return math.inf
        value = 2 * total + 2 * self.trace(judging)
        return float(self.method.rescaled(value, power, self.log_unit, self.count))

    @cached_property
    def user_design(self) -> Floats:
        """In units of `step`, so that it turns derivatives in eta into those in theta."""
        with np.errstate(over="ignore"):
            design = self.curve.user_design(self.data.x[0]) / self.step
        return np.fmax(np.fmin(design, 1e308), -1e308)

    def row_gradients(self, power: float) -> Floats:
        terms, size = self.terms(power), -self.size(power)
        scale = size * terms.scale_pull if self.method.free_scale else None
        return kernels.row_gradients(self.user_design, size * terms.pull, scale)

    def row_hessians(self, power: float) -> Floats:
        terms, size = self.terms(power), self.size(power)
        if not self.method.free_scale:
            return kernels.row_hessians(self.user_design, size * terms.bend, None, None)
        return kernels.row_hessians(
            self.user_design, size * terms.bend, size * terms.cross, size * terms.scale_bend
        )
