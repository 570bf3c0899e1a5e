"""The gamma family: positive responses with mean mu = exp(eta), and variance alpha mu^2."""

import numpy as np

from robic._core.backend import kernels
from robic._typing import Floats, Mask
from robic.families.base import WIDE_BETAS, WIDE_LAST_RESORTS, Family, Law, bisect, exp, register

TINY = np.finfo(float).tiny
# In lengths of an exponential tail: each bound of a search leaves a tail under 1e-17.
TAIL_LENGTHS = 40


def _standardised(y: Floats, law: Law) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):  # a row without weight may be negative
        return exp(np.log(y) - law.eta - np.log(law.dispersion))


@register
class Gamma(Family):
    name, support = "gamma", "a positive number; family='exponential' accepts zeros"
    automatic_betas, last_resorts = WIDE_BETAS, WIDE_LAST_RESORTS

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.maximum(y, TINY)

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return exp(eta)

    def variance(self, law: Law) -> Floats:
        return law.dispersion * exp(2 * law.eta)

    def mode(self, law: Law) -> Floats:
        """Of log y, whose density is the one that is fitted."""
        return np.minimum(exp(law.eta), 1e300)

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return np.maximum(rng.gamma(1 / law.dispersion, law.dispersion * exp(law.eta)), TINY)

    def at_most(self, y: Floats, law: Law) -> Floats:
        from scipy.special import gammainc

        return gammainc(1 / law.dispersion, _standardised(y, law))

    def at_least(self, y: Floats, law: Law) -> Floats:
        from scipy.special import gammaincc

        return gammaincc(1 / law.dispersion, _standardised(y, law))

    def mixture_quantile(self, level: float, laws: Law, weights: Floats) -> Floats:
        reach = TAIL_LENGTHS * np.maximum(laws.dispersion, 1)
        low, high = laws.eta.min(0) - reach, laws.eta.max(0) + np.log(2 * reach)
        return exp(
            bisect(lambda log_y: weights @ self.at_most(exp(log_y), laws) >= level, low, high)
        )


class GammaWithZeros(Gamma):
    """Where the exponential widens to. A zero counts as half of the least positive response."""

    support = "a non-negative number"

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES["gamma_with_zeros"]

    def is_outlier(self, y: Floats, law: Law) -> Mask:
        return super().is_outlier(np.where(y > 0, y, y[y > 0].min(initial=np.inf) / 2), law)


GAMMA_WITH_ZEROS = GammaWithZeros()
