"""The Poisson family: counts with mean exp(eta)."""

import numpy as np

from robic._typing import Floats
from robic.families.base import Law, exp, register
from robic.families.counts import Counts


@register
class Poisson(Counts):
    name, support = "poisson", "a non-negative whole number"

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return exp(eta)

    def variance(self, law: Law) -> Floats:
        return exp(law.eta)

    def mode(self, law: Law) -> Floats:
        return np.floor(np.minimum(exp(law.eta), 1e300))

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return rng.poisson(exp(law.eta)).astype(float)

    def tails(self, y: Floats, law: Law) -> tuple[Floats, Floats]:
        from scipy.special import gammainc, gammaincc

        mean = exp(law.eta)
        return gammaincc(y + 1, mean), np.where(y > 0, gammainc(np.maximum(y, 1), mean), 1.0)
