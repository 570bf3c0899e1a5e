"""The Gaussian family: mean eta, and standard deviation sigma."""

import numpy as np

from robic._typing import Floats, Mask
from robic.families.base import Family, Law, bisect, register

OUTLIER_BOUND = 3  # sigmas: the same rule as OUTLIER_TAIL, without SciPy


@register
class Gaussian(Family):
    name, support = "gaussian", "any finite number"
    link = "identity"

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return y

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return eta

    def variance(self, law: Law) -> Floats:
        return np.broadcast_to(np.square(law.dispersion), law.eta.shape)

    def mode(self, law: Law) -> Floats:
        return law.eta

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return law.eta + law.dispersion * rng.standard_normal(law.eta.shape)

    def at_most(self, y: Floats, law: Law) -> Floats:
        from scipy.special import ndtr

        return ndtr((y - law.eta) / law.dispersion)

    def at_least(self, y: Floats, law: Law) -> Floats:
        return self.at_most(-y, law._replace(eta=-law.eta))

    def mixture_quantile(self, level: float, laws: Law, weights: Floats) -> Floats:
        reach = 10 * laws.dispersion  # past any level that a double can tell from 0 or 1
        low, high = laws.eta.min(0) - reach, laws.eta.max(0) + reach
        return bisect(lambda y: weights @ self.at_most(y, laws) >= level, low, high)

    def is_outlier(self, y: Floats, law: Law) -> Mask:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.abs(y - law.eta) > OUTLIER_BOUND * law.dispersion
