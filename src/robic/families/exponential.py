"""The exponential family: waiting times with mean exp(eta). It is the gamma with alpha = 1."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.families.base import Family, Law, exp, register
from robic.families.gamma import GAMMA_WITH_ZEROS, Gamma


@register
class Exponential(Gamma):
    """Fitted by the density of y, as published."""

    name, support, fixed_alpha = "exponential", "a non-negative number", 1.0

    def account_kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES["log_exponential"]

    def wide(self) -> Family:
        return GAMMA_WITH_ZEROS

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.maximum(y, 0)

    def mode(self, law: Law) -> Floats:
        return np.zeros_like(law.eta)

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return rng.exponential(exp(law.eta))

    def tail(self, y: Floats, law: Law, under: float = 0.5) -> Floats:
        # The density of y peaks at 0, so a short time is never surprising.
        return self.at_least(y, law) / 2
