"""The beta-binomial family: a binomial whose chance is drawn from a beta distribution.

With pi = chance(eta), that has the parameters pi / alpha and (1 - pi) / alpha.
"""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.families.base import Law, register
from robic.families.binomial import Binomial, chance

# The trapezoid rule in asinh(distance from the mode), which reaches 18 standard deviations.
# It is within 1e-7 of a direct sum.
STEPS = np.linspace(-3.6, 3.6, 41)
SMALLEST_SHAPE = 1e-300  # where the chance underflows


def _shapes(law: Law) -> tuple[Floats, Floats]:
    a, b = (chance(sign * law.eta) / law.dispersion for sign in (1, -1))
    return np.maximum(a, SMALLEST_SHAPE), np.maximum(b, SMALLEST_SHAPE)


def _mean_of_beta_cdf(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """P(Beta(c, d) < Beta(a, b)), by quadrature over the log-odds of the latter, the narrower."""
    from scipy.special import betainc, log_expit

    mode, spread = np.log(a / b), np.sqrt(1 / a + 1 / b)
    total = mass = np.zeros_like(mode)
    for step in STEPS:
        odds = mode + spread * np.sinh(step)
        fall = a * (log_expit(odds) - log_expit(mode)) + b * (log_expit(-odds) - log_expit(-mode))
        weight = np.exp(np.minimum(fall, 0)) * np.cosh(step)
        total, mass = total + weight * betainc(c, d, chance(odds)), mass + weight
    return total / mass


@register
class BetaBinomial(Binomial):
    name, support = "betabinomial", "a whole number from 0 to trials"
    most_terms = len(STEPS) * Binomial.most_terms  # `at_least` calls SciPy at each step

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES[self.name]

    def wide(self) -> None:
        return None

    def variance(self, law: Law) -> Floats:
        correlation = law.dispersion / (1 + law.dispersion)
        return super().variance(law) * (1 + (law.trials - 1) * correlation)

    def mode(self, law: Law) -> Floats:
        if not law.dispersion:
            return super().mode(law)
        a, b = _shapes(law)
        with np.errstate(divide="ignore", invalid="ignore"):
            inner = np.minimum(np.floor((law.trials + 1) * (a - 1) / (a + b - 2)), law.trials)
        return np.where(np.minimum(a, b) > 1, inner, law.trials * (a > b))

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        if not law.dispersion:
            return super().draw(rng, law)
        return rng.binomial(np.asarray(law.trials, np.int64), rng.beta(*_shapes(law))).astype(float)

    def at_least(self, y: Floats, law: Law) -> Floats:
        """The chance exceeds the y-th smallest of the trials' uniform variables, a beta too."""
        if not law.dispersion:
            return super().at_least(y, law)
        a, b, c, d = np.broadcast_arrays(*_shapes(law), np.maximum(y, 1), law.trials - y + 1)
        swap = 1 / a + 1 / b > 1 / c + 1 / d
        # Mirrored, the same event has the two variables in each other's places.
        found = _mean_of_beta_cdf(*np.where(swap, [d, c, b, a], [a, b, c, d]))
        return np.where(y > 0, found, 1.0)
