"""One linear fit's covariances, their degrees of freedom, and the laws of its tests.

docs/inference.md gives the formulas. The default covariance and its degrees of freedom are found
in the kernels' inference/, which batches use too.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robic._backend import kernels
from robic._typing import Floats, Mask
from robic.families.base import OUTLIER_TAIL
from robic.inference.matrices import inverse, matrix_root, norms
from robic.inference.student import bounded_dof, residual_dof
from robic.inference.wald import WaldTest, wald_statistic
from robic.models.linear.estimate import Estimate

LEAST_ROOM = kernels.INFERENCE_CONSTANTS["least_room"]  # see inference/sandwich.pxd
# Each further restriction costs this many degrees of freedom. Hotelling's 1 holds for a Wishart
# matrix; with 0.7, joint tests keep their level from 5 to 50 rows per coefficient.
DOF_PER_RESTRICTION = 0.7
# A contrast's unbounded dof is under this where the fit absorbs 90% of its clusters' errors.
ABSORBED_DOF = 0.35
MOST_ROWS_FOR_OWN_DOF = 1000  # beyond, a typical t quantile is within 0.5% of the normal


@dataclass
class Inference:
    """Works in the kernels' coordinates, where the design is well conditioned, and converts last.

    A contrast is a row of multipliers of the coefficients, in those coordinates unless it is said
    to be the user's.
    """

    estimate: Estimate
    exact: bool

    @property
    def rank(self) -> int:
        return self.estimate.rank

    @cached_property
    def _default(self) -> kernels.FitCovariance:
        estimate, linear = self.estimate, self.estimate.linear
        return kernels.FitCovariance(
            estimate.kernel_fit(), linear.candidates, linear.scaling, OUTLIER_TAIL
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_default"}

    @property
    def room(self) -> Floats:
        """One less the weighted leverage of each row, or of one copy of it."""
        return self._default.room

    @property
    def inflation(self) -> Floats:
        """Undoes the shrinkage of a residual towards its own fit."""
        return self._default.inflation

    # Covariances

    def stderr(self) -> Floats:
        return norms(self.user_root("robust")) if self.exact else self._default.stderr.copy()

    def _products(self, weights: Floats) -> Floats:
        """sum(frequency * weights * z z')."""
        return self._default.products(self.estimate.fitted_frequency * weights)

    def _expected_products(self, power: float, other: float, rows: Mask | bool) -> Floats:
        """Of the scores of the losses at two powers, under the model, over some rows."""
        expected = self.estimate.kernel.expected_products(power, other)
        return self._products(np.where(rows, expected, 0))

    def _model_based(self) -> Floats:
        estimate, beta = self.estimate, self.estimate.beta
        if estimate.method.family.location_scale and estimate.variance is None:
            own, f = estimate.own, estimate.fitted_frequency
            inflation = (f @ own.score**2) * (f @ own.weight) / (f @ own.h_eta_eta) ** 2
            inflation *= f.sum() / (f.sum() - self.rank)
            return inflation * inverse(self._products(own.weight))
        kept = estimate.inliers | (beta == 0)
        bread = inverse(self._expected_products(beta, 0, kept))
        return bread @ self._expected_products(beta, beta, kept) @ bread

    def root(self, kind: str) -> Floats:
        """F, where F F' is the covariance of the standardised coefficients that are not aliased."""
        if self.exact:
            return np.zeros((self.rank, self.rank))
        default = self._default
        with np.errstate(all="ignore"):
            if kind == "model":
                covariance = self._model_based()
            else:
                covariance = default.matrix if kind == "robust" else default.plain_matrix()
            return default.to_standardised @ matrix_root(covariance)

    @cached_property
    def default_root(self) -> Floats:
        return self.root("robust")

    def _to_user(self, rows: Floats) -> Floats:
        """From a row per standardised coefficient. Aliased ones get a row of NaN."""
        linear = self.estimate.linear
        padded = np.full((1, self.rank, len(linear.columns)), np.nan)
        padded[0][:, ~np.isnan(linear.coef[0])] = rows.T
        return linear.to_user(padded, differences=True)[0].T

    def user_root(self, kind: str) -> Floats:
        """As `root`, for the user's coefficients."""
        return self._to_user(self.default_root if kind == "robust" else self.root(kind))

    # Degrees of freedom

    @cached_property
    def residual_dof(self) -> float:
        """The inliers less the rank."""
        estimate = self.estimate
        if estimate.beta and estimate.method.family.location_scale and not self.exact:
            return residual_dof(self._default.sure_inliers, self.rank)
        inliers = estimate.inliers if estimate.beta else True
        return residual_dof((estimate.draws * inliers).sum(), self.rank)

    def _bounded(self, dof: Any) -> Any:
        """By `residual_dof`. For counts that is slow to find, and a lower bound often serves."""
        most = residual_dof(self._default.sure_inliers, self.rank)
        if not (self.estimate.beta and np.all(dof <= most)):
            most = self.residual_dof
        return bounded_dof(dof, most)

    @cached_property
    def coefficient_dof(self) -> Floats:
        if self.exact:
            return np.ones(len(self.estimate.linear.columns))
        return self._bounded(self._default.dof)

    def _separate_dof(self, contrasts: Floats) -> Floats:
        """Satterthwaite's, of each contrast alone."""
        return self._bounded(self._default.separate_dof(np.ascontiguousarray(contrasts)))

    def _principal_axes(self, contrasts: Floats) -> Floats:
        """Of the covariance of some contrasts, in a basis where the design is orthonormal."""
        root = np.nan_to_num(self._default.gram_root)
        contrasts = (root @ np.linalg.qr(np.linalg.lstsq(root, contrasts.T)[0])[0]).T
        axes = np.linalg.eigh(np.nan_to_num(contrasts @ self._default.matrix @ contrasts.T))[1]
        return np.ascontiguousarray(axes.T @ contrasts)

    def _joint_dof(self, contrasts: Floats) -> float:
        """Of the covariance of some contrasts. It does not depend on how they are written."""
        if len(contrasts) == 1:
            return self._separate_dof(contrasts).item()
        if self.estimate.data.is_dependent:
            return float(1 / np.mean(1 / self._separate_dof(self._principal_axes(contrasts))))
        return self._default.joint_dof(np.ascontiguousarray(np.linalg.qr(contrasts.T)[0].T))

    def absorbed_coefficients(self) -> Mask:
        """Those that single clusters decide, whose residuals then say nothing of their errors."""
        if self.estimate.data.cluster is None:
            return np.zeros(len(self.estimate.linear.columns), bool)
        return self._default.dof < ABSORBED_DOF

    @cached_property
    def _pooled_dof(self) -> float:
        dof = self._joint_dof(np.eye(self.rank))
        if self.estimate.data.is_dependent:  # the mean at the centre is then often least certain
            dof = min(dof, self._joint_dof(self._default.gram_root.T[:1]))
        return self._bounded(dof)

    def mean_dof(self, x: Floats) -> Floats | float:
        """Of the mean at points (m, predictors). Each costs a pass, so large fits pool them."""
        if self.exact or not len(x):
            return self.residual_dof
        if len(self.estimate.frequency) > MOST_ROWS_FOR_OWN_DOF:
            return self._pooled_dof
        with np.errstate(all="ignore"):
            contrasts = self.estimate.linear.design(x) @ self._default.to_standardised
        return self._separate_dof(contrasts)

    def _from_user(self, contrasts: Floats) -> Floats:
        """Only their directions are kept."""
        found = contrasts @ np.nan_to_num(self._to_user(self._default.to_standardised))
        return found / np.maximum(norms(found), 1e-300)[:, None]

    # What follows from them

    @np.errstate(invalid="ignore")  # fill values can leave it undefined
    def efficiency(self) -> float:
        """Of the coefficients on clean data, relative to maximum likelihood."""
        estimate, beta = self.estimate, self.estimate.beta
        if estimate.method.family.location_scale:
            return (1 + beta**2 / (1 + 2 * beta)) ** -1.5
        information, bread, meat = (
            np.linalg.slogdet(self._expected_products(power, other, estimate.inliers)).logabsdet
            for power, other in ((0, 0), (beta, 0), (beta, beta))
        )
        return math.exp(min(float(2 * bread - meat - information) / self.rank, 0))

    def _clustered_reference(self, contrasts: Floats, kind: str) -> tuple[float, float]:
        clusters, count = self._default.cluster_count, len(contrasts)
        if count >= clusters:
            raise ValueError(f"a test of {count} restrictions needs more than {count} clusters")
        if kind == "sandwich":
            return 1, clusters - 1
        dof = self._default.separate_dof(self._principal_axes(self._from_user(contrasts)))
        if count > 1 and (dof < ABSORBED_DOF).any():
            raise ValueError(
                "single clusters decide part of these restrictions, as they do their own dummies, "
                "so there is no clustered test of them; fit without cluster= to test them"
            )
        # Hotelling's test, on fewer degrees of freedom where the clusters are unequal.
        dof = bounded_dof(1 / np.mean(1 / self._bounded(dof)), clusters - count)
        return (clusters - count) / (clusters - 1), dof

    def _reference(self, contrasts: Floats, kind: str) -> tuple[float, float]:
        """What the Wald statistic over its df is multiplied by, and the dof of its F law."""
        data = self.estimate.data
        if data.cluster is not None and kind != "model":
            return self._clustered_reference(contrasts, kind)
        if kind != "robust":
            return 1, self.residual_dof if self.estimate.method.estimates_dispersion else np.inf
        dof = self._joint_dof(self._from_user(contrasts))
        cost = DOF_PER_RESTRICTION * (len(contrasts) - 1)
        # Windows overlap, so there are as many as rows, and a restriction uses up none of them.
        dof = self._bounded(dof - cost if data.hac is None else dof)
        return dof / (dof + cost), dof

    def wald(self, contrasts: Floats, distance: Floats, kind: str) -> WaldTest:
        """Of the user's contrasts, whose estimates lie at `distance` from the hypothesis."""
        from scipy.special import chdtrc, fdtrc

        if self.exact:
            raise ValueError("an exact fit has no sampling error to test against")
        df, (factor, dof) = len(contrasts), self._reference(contrasts, kind)
        statistic = wald_statistic(contrasts @ np.nan_to_num(self.user_root(kind)), distance)
        pvalue = chdtrc(df, statistic) if dof == np.inf else fdtrc(df, dof, statistic / df * factor)
        return WaldTest(statistic, df, float(pvalue))
