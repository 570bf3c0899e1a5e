"""The exponential family: waiting times with mean exp(eta)."""

import numpy as np

from robic._typing import Floats, Mask
from robic.families.base import OUTLIER_TAIL, Family, Law, bisect, exp, register


@register
class Exponential(Family):
    name, support = "exponential", "a non-negative number"

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.maximum(y, 0)

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return exp(eta)

    def variance(self, law: Law) -> Floats:
        return exp(2 * law.eta)

    def mode(self, law: Law) -> Floats:
        return np.zeros_like(law.eta)

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return rng.exponential(exp(law.eta))

    def tails(self, y: Floats, law: Law) -> tuple[Floats, Floats]:
        with np.errstate(divide="ignore"):
            ratio = exp(np.log(y) - law.eta)
        return -np.expm1(-ratio), np.exp(-ratio)

    def mixture_quantile(self, level: float, laws: Law, weights: Floats) -> Floats:
        def reached(log_y: Floats) -> Mask:
            return weights @ self.tails(exp(log_y), laws)[0] >= level

        # Each bound leaves a tail under 1e-17.
        return exp(bisect(reached, laws.eta.min(0) - 40, laws.eta.max(0) + 4, whole=False))

    def is_outlier(self, y: Floats, law: Law) -> Mask:
        # The density peaks at 0, so a short time is never surprising.
        return self.tails(y, law)[1] < 2 * OUTLIER_TAIL
