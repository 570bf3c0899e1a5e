"""Covariances of the coefficients, and the intervals and tests that follow from them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robic._typing import Floats, Mask
from robic.families import Law
from robic.results.estimate import Estimate

KINDS = ("robust", "sandwich", "model")
MILD_BETA = 0.07
CLEAR_OUTLIER = 7  # sigmas
SMALL_SAMPLE = 100  # rows per coefficient


class WaldTest(NamedTuple):
    """The outcome of `Fit.wald_test`.

    Attributes
    ----------
    statistic : float
        Chi-squared with `df` degrees of freedom in large samples.
    df : int
        The number of restrictions.
    pvalue : float
    """

    statistic: float
    df: int
    pvalue: float


def _root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


def _raised(base: Floats, other: Floats, most: float) -> Floats:
    """`base`, raised to `other` in each direction where that is larger, by at most a factor."""
    values, vectors = np.linalg.eigh(other + base)
    root = vectors * np.sqrt(np.maximum(values, 1e-14 * values[-1] + 1e-300))
    inverse = np.linalg.inv(root)
    shares, directions = np.linalg.eigh(inverse @ other @ inverse.T)
    root = root @ directions
    return (root * np.clip(shares, 1 - shares, most * (1 - shares))) @ root.T


def norms(rows: Floats) -> Floats:
    """Without overflow or underflow, in any units."""
    return np.hypot.reduce(rows, axis=-1, initial=0.0)


@dataclass
class Inference:
    """Works in the fit's orthonormal basis, in units of sigma, and converts last."""

    estimate: Estimate
    exact: bool

    @property
    def rank(self) -> int:
        return self.estimate.rank

    @cached_property
    def _inliers(self) -> Mask:
        estimate = self.estimate
        return ~estimate.method.family.is_outlier(*estimate.response_and_law)

    @cached_property
    def dof(self) -> float:
        """For t quantiles; infinite where the family has no scale to estimate."""
        estimate = self.estimate
        if not estimate.method.estimates_dispersion:
            return np.inf
        inliers = self._inliers if estimate.beta else True
        return max(float((estimate.frequency * inliers).sum()) - self.rank, 1.0)

    def quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(min(self.dof, 1e12), (1 + level) / 2))

    def _leverage(self, working: Floats) -> tuple[Floats, Floats]:
        """Each row's weighted leverage, and the inverse of the weighted cross-products."""
        estimate, design = self.estimate, self.estimate.basis[0]
        inverse: Any = np.linalg.pinv(estimate.products(design, working), hermitian=True)
        return np.einsum("ij,ij->i", design @ inverse, design * working[:, None]), inverse

    def _sandwich(self, inflation: Floats | float) -> Floats:
        estimate, design, p = self.estimate, self.estimate.basis[0], self.rank
        own = estimate.own
        scores = own._replace(score=own.score * inflation)
        bread = np.linalg.pinv(estimate.hessian(design), 1e-30, hermitian=True)[:p]
        return bread @ estimate.gradient_products(design, scores, scores) @ bread.T

    def _model_based(self) -> Floats:
        estimate, design = self.estimate, self.estimate.basis[0]
        own, beta, f = estimate.own, estimate.beta, estimate.frequency
        if estimate.method.family.location_scale:
            inflation = (f @ own.score**2) * (f @ own.weight) / (f @ own.h_eta_eta) ** 2
            inflation *= estimate.total_weight / (estimate.total_weight - self.rank)
            return inflation * np.linalg.inv(estimate.products(design, own.weight))
        bend, square = (
            np.where(self._inliers | (beta == 0), estimate.kernel.expected_products(beta, power), 0)
            for power in (0, beta)
        )
        bread = np.linalg.pinv(estimate.products(design, bend), hermitian=True)
        return bread @ estimate.products(design, square) @ bread

    def _through_a_mild_fit(self) -> Floats:
        """The variance of a fit at a small beta, plus the square of its distance from this one.

        A large beta also rejects the tails of noisy regions. The sandwich cannot see those rows,
        though they move the estimate from sample to sample; a milder fit still does.
        """
        estimate, design = self.estimate, self.estimate.basis[0]
        z, f = estimate.pearson_residuals(), estimate.frequency
        y, law = estimate.response_and_law
        if estimate.beta > MILD_BETA:
            y = np.where(np.abs(z) < CLEAR_OUTLIER, y, np.copysign(1e300, -law.eta))
        mild = estimate.terms(min(estimate.beta, MILD_BETA), np.where(f > 0, y, 0))
        leverage, inverse = self._leverage(mild.weight)
        bread = inverse * (f @ mild.weight) / max(f @ mild.h_eta_eta, 0.5 * (f @ mild.weight))
        score = mild.score
        if estimate.data.schema.intercept:  # outliers on one side only shift the mild fit
            score = score - mild.weight * (f @ score) / (f @ mild.weight)
        distance = bread @ (design.T @ (f * score))
        meat = estimate.products(design, (mild.score / np.maximum(1 - leverage, 0.05)) ** 2)
        return bread @ meat @ bread + np.outer(distance, distance)

    def _robust(self) -> Floats:
        room = np.maximum(1 - self._leverage(self.estimate.own.irls_weight)[0], 1e-3)
        sandwich, gaussian = self._sandwich(room**-0.5), self.estimate.method.family.location_scale
        # Both corrections fade with the rows per coefficient, and leave the sandwich.
        smallness = SMALL_SAMPLE * self.rank / self.estimate.total_weight
        steadied = sandwich + min(0.25 * smallness, 0.5) * (self._model_based() - sandwich)
        if not gaussian:
            return _raised(steadied, sandwich, 2)
        return _raised(steadied, self._through_a_mild_fit(), 1 + smallness / self.efficiency() ** 2)

    def root(self, kind: str) -> Floats:
        """F, where F F' is the covariance of the standardised coefficients that are not aliased."""
        if self.exact:
            return np.zeros((self.rank, self.rank))
        forms = {"robust": self._robust, "sandwich": lambda: self._sandwich(1.0)}
        covariance = forms.get(kind, self._model_based)()
        return self.estimate.sigma * self.estimate.basis[1] @ _root(covariance)

    @cached_property
    def default_root(self) -> Floats:
        return self.root("robust")

    def user_root(self, kind: str) -> Floats:
        """The same for the user's coefficients, with rows of NaN for aliased ones."""
        linear = self.estimate.linear
        padded = np.full((1, self.rank, len(linear.columns)), np.nan)
        root = self.default_root if kind == "robust" else self.root(kind)
        padded[0][:, ~np.isnan(linear.coef[0])] = root.T
        return linear.to_user(padded, differences=True)[0].T

    def two_sided_p(self, t: Floats) -> Floats:
        from scipy.special import stdtr

        return 2 * stdtr(min(self.dof, 1e12), -t)

    def interval(
        self, x: Floats, offset: Floats, trials: Floats, level: float, of_mean: bool
    ) -> Floats:
        estimate, linear, family = self.estimate, self.estimate.linear, self.estimate.method.family
        eta = linear.eta(x[None], offset)[0]
        error = linear.spread.item() * norms(linear.design(x) @ self.default_root)
        if not of_mean and not family.location_scale:
            nodes, weights = np.polynomial.hermite_e.hermegauss(31)
            laws = Law(eta + nodes[:, None] * error, trials, estimate.dispersion)
            tails = (1 - level) / 2, (1 + level) / 2
            ends = [family.mixture_quantile(tail, laws, weights / weights.sum()) for tail in tails]
            return np.column_stack(ends)
        if not of_mean and not self.exact:
            # An estimated sigma is too small by the share of the rows that the fit used up.
            error = np.hypot(error, estimate.user_sigma * np.sqrt(1 + self.rank / self.dof))
        margin = self.quantile(level) * error
        return np.column_stack([family.mean(eta + sign * margin, trials) for sign in (-1, 1)])

    def efficiency(self) -> float:
        """Of the coefficients on clean data, relative to maximum likelihood."""
        estimate, beta = self.estimate, self.estimate.beta
        if estimate.method.family.location_scale:
            return (1 + beta**2 / (1 + 2 * beta)) ** -1.5
        design = estimate.basis[0]
        information, bend, square = (
            np.linalg.slogdet(
                estimate.products(
                    design, np.where(self._inliers, estimate.kernel.expected_products(*pair), 0)
                )
            )
            for pair in ((0, 0), (beta, 0), (beta, beta))
        )
        return math.exp(
            min((2 * float(bend[1]) - float(square[1] + information[1])) / self.rank, 0)
        )

    def wald(self, contrasts: Floats, distance: Floats, kind: str) -> WaldTest:
        from scipy.special import chdtrc, fdtrc

        root = contrasts @ np.nan_to_num(self.user_root(kind))
        df, size = len(root), norms(root)
        if self.exact:
            raise ValueError("an exact fit has no sampling error to test against")
        scaled = root / np.where(size > 0, size, 1)[:, None]
        solution, _, rank, _ = np.linalg.lstsq(scaled, distance / np.where(size > 0, size, 1))
        if rank < df:
            raise ValueError("the restrictions are not linearly independent")
        statistic = float(solution @ solution)
        finite = np.isfinite(self.dof)
        pvalue = fdtrc(df, self.dof, statistic / df) if finite else chdtrc(df, statistic)
        return WaldTest(statistic, df, float(pvalue))
