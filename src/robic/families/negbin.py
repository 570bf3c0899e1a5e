"""The negative binomial family: counts with mean mu = exp(eta), and variance mu + alpha mu^2."""

import numpy as np

from robic._typing import Floats
from robic.families.base import Law, exp, register
from robic.families.binomial import chance
from robic.families.poisson import Poisson

LARGEST_PLAIN_ODDS = 5.0  # log-odds; beyond, a chance has lost over two digits of its complement


def _tail(y: Floats, law: Law, upper: bool) -> Floats:
    """P(Y > y) or P(Y <= y), to full relative precision however small it is."""
    from scipy.special import betainc, betaincc

    odds, size = law.eta + np.log(law.dispersion), 1 / law.dispersion
    odds, a, b = (odds, y + 1, size) if upper else (-odds, size, y + 1)
    found = np.asarray(betainc(a, b, chance(odds)))
    return betaincc(b, a, chance(-odds), out=found, where=odds > LARGEST_PLAIN_ODDS)


@register
class NegativeBinomial(Poisson):
    name = "negbin"

    def wide(self) -> None:
        return None

    def variance(self, law: Law) -> Floats:
        return exp(law.eta) + law.dispersion * exp(2 * law.eta)

    def mode(self, law: Law) -> Floats:
        return np.floor(np.minimum(exp(law.eta), 1e300) * np.maximum(1 - law.dispersion, 0))

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        if not law.dispersion:
            return super().draw(rng, law)
        means = rng.gamma(1 / law.dispersion, law.dispersion * exp(law.eta))
        return rng.poisson(means).astype(float)

    def at_most(self, y: Floats, law: Law) -> Floats:
        if not law.dispersion:
            return super().at_most(y, law)
        return _tail(y, law, upper=False)

    def at_least(self, y: Floats, law: Law) -> Floats:
        if not law.dispersion:
            return super().at_least(y, law)
        return np.where(y > 0, _tail(np.maximum(y - 1, 0), law, upper=True), 1.0)
