"""The exponential family: waiting times with mean exp(eta). It is the gamma with alpha = 1."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats, Mask
from robic.families.base import OUTLIER_TAIL, Family, Law, exp, register
from robic.families.gamma import GAMMA_WITH_ZEROS, Gamma


class LogExponential(Gamma):
    """Fitted by the density of log y, under which a row gains no influence from a small mean."""

    name, support, fixed_alpha = "exponential", "a non-negative number", 1.0
    automatic_betas, last_resorts = Family.automatic_betas, Family.last_resorts

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES["log_exponential"]

    def wide(self) -> Family:
        return GAMMA_WITH_ZEROS

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.maximum(y, 0)

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return rng.exponential(exp(law.eta))

    def is_outlier(self, y: Floats, law: Law) -> Mask:
        # The density of y peaks at 0, so a short time is never surprising.
        return self.at_least(y, law) < 2 * OUTLIER_TAIL


LOG_EXPONENTIAL = LogExponential()


@register
class Exponential(LogExponential):
    """Fitted by the density of y, as published."""

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES["exponential"]

    def automatic_form(self) -> Family:
        return LOG_EXPONENTIAL

    def mode(self, law: Law) -> Floats:
        return np.zeros_like(law.eta)
