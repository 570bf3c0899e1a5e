"""The binomial family: successes among some trials, with log-odds eta."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.families.base import FAMILIES, Family, Law, exp, register
from robic.families.counts import Counts


def chance(eta: Floats) -> Floats:
    return 1 / (1 + exp(-eta))


@register
class Binomial(Counts):
    name, support = "binomial", "a whole number from 0 to trials (1 by default)"
    link = "logit"
    has_trials = True

    def kernel(self, trials_given: bool) -> "kernels.KernelFamily":
        return kernels.FAMILIES["binomial" if trials_given else "bernoulli"]

    def wide(self) -> Family | None:
        return FAMILIES["betabinomial"]

    def mean(self, eta: Floats, trials: Floats | float) -> Floats:
        return trials / (1 + exp(-eta))

    def variance(self, law: Law) -> Floats:
        return self.mean(law.eta, law.trials) * chance(-law.eta)

    def mode(self, law: Law) -> Floats:
        return np.minimum(np.floor(self.mean(law.eta, law.trials + 1)), law.trials)

    def draw(self, rng: "np.random.Generator", law: Law) -> Floats:
        return rng.binomial(np.asarray(law.trials, np.int64), chance(law.eta)).astype(float)

    def at_most(self, y: Floats, law: Law) -> Floats:
        return self.at_least(law.trials - y, law._replace(eta=-law.eta))

    def at_least(self, y: Floats, law: Law) -> Floats:
        from scipy.special import betainc

        return np.where(y > 0, betainc(np.maximum(y, 1), law.trials - y + 1, chance(law.eta)), 1.0)
