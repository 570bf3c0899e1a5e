"""The gamma family: positive responses with mean mu = exp(eta), and variance alpha mu^2."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.families.base import (
    BISECTIONS,
    Family,
    Law,
    exp,
    register,
)

TINY = np.finfo(float).tiny
QUANTILE_TOLERANCE = 1e-12  # on log y


def _standardised(y: Floats, law: Law) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):  # a row without weight may be negative
        return exp(np.log(y) - law.eta - np.log(law.dispersion))


@register
class Gamma(Family):
    name, support = "gamma", "a positive number; family='exponential' accepts zeros"
    link = "log"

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
        """By Newton's method in log y, kept between the quantiles of the mixture's members."""
        from scipy.special import gammainc, gammaincinv, gammaln

        shape = 1 / laws.dispersion
        log_scales = laws.eta - np.log(shape)
        own = log_scales + np.log(max(gammaincinv(shape, level), TINY))
        low, high, log_y = own.min(0), own.max(0), weights @ own
        with np.errstate(all="ignore"):
            for _ in range(BISECTIONS):
                log_x = log_y - log_scales
                excess = weights @ gammainc(shape, exp(log_x)) - level
                density = weights @ exp(shape * log_x - exp(log_x) - gammaln(shape))
                low, high = np.where(excess < 0, log_y, low), np.where(excess < 0, high, log_y)
                before, log_y = log_y, log_y - excess / density
                log_y = np.where((low <= log_y) & (log_y <= high), log_y, (low + high) / 2)
                if not (abs(log_y - before) > QUANTILE_TOLERANCE).any():
                    break
        return exp(log_y)


class GammaWithZeros(Gamma):
    """Where the exponential widens to. A zero counts as half of the least positive response."""

    support = "a non-negative number"

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES["gamma_with_zeros"]

    def tail(self, y: Floats, law: Law, under: float = 0.5) -> Floats:
        return super().tail(np.where(y > 0, y, y[y > 0].min(initial=np.inf) / 2), law, under)


GAMMA_WITH_ZEROS = GammaWithZeros()
