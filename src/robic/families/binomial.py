"""The binomial family: successes among some trials, with log-odds eta."""

import numpy as np

from robic._core.backend import kernels
from robic._typing import Floats
from robic.families.base import Law, exp, register
from robic.families.counts import Counts


def chance(eta: Floats) -> Floats:
    return 1 / (1 + exp(-eta))


@register
class Binomial(Counts):
    name, support = "binomial", "a whole number from 0 to trials (1 by default)"
    has_trials = True

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES["binomial" if trials_given else "bernoulli"]

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return trials / (1 + exp(-eta))

    def variance(self, law: Law) -> Floats:
        return self.mean(law.eta, law.trials) * chance(-law.eta)

    def mode(self, law: Law) -> Floats:
        return np.minimum(np.floor(self.mean(law.eta, law.trials + 1)), law.trials)

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return rng.binomial(np.asarray(law.trials, np.int64), chance(law.eta)).astype(float)

    def tails(self, y: Floats, law: Law) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        def at_least(k: Floats, eta: Floats) -> Floats:
            return np.where(k > 0, betainc(np.maximum(k, 1), law.trials - k + 1, chance(eta)), 1.0)

        return at_least(law.trials - y, -law.eta), at_least(y, law.eta)
