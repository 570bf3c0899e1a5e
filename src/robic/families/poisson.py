"""The Poisson family: counts with mean exp(eta)."""

import numpy as np

from robic._typing import Floats
from robic.families.base import FAMILIES, Family, Law, exp, register
from robic.families.counts import Counts


@register
class Poisson(Counts):
    name, support = "poisson", "a non-negative whole number"
    link = "log"

    def wide(self) -> Family | None:
        return FAMILIES["negbin"]

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return exp(eta)

    def variance(self, law: Law) -> Floats:
        return exp(law.eta)

    def mode(self, law: Law) -> Floats:
        return np.floor(np.minimum(exp(law.eta), 1e300))

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return rng.poisson(exp(law.eta)).astype(float)

    def at_most(self, y: Floats, law: Law) -> Floats:
        from scipy.special import gammaincc

        return gammaincc(y + 1, exp(law.eta))

    def at_least(self, y: Floats, law: Law) -> Floats:
        from scipy.special import gammainc

        return np.where(y > 0, gammainc(np.maximum(y, 1), exp(law.eta)), 1.0)
