"""What the families of whole numbers share. Each is one of Polya's urn laws."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.families.base import Family, Law

LARGEST_ETA = 34.5  # a mean of 1e15: whole numbers are exact as doubles to a little past here
MOST_PROBES = 160  # enough to step across any such range, and to bisect it again


class Counts(Family):
    fixed_alpha = 0.0
    most_terms = 400  # of a tail; SciPy's functions take about as long as summing so many

    def _summed_tails(self, y: Floats, laws: Law, weights: Floats) -> Floats:
        """P(Y <= y) and P(Y >= y) in a mixture, (2, m). NaN where that needs over `most_terms`."""
        trials, alpha = np.broadcast_to(laws.trials, y.shape), float(self.alpha(laws.dispersion))
        return kernels.count_tails(
            self.kernel(trials_given=True), y, laws.eta, trials.astype(float, copy=False), alpha,
            weights, self.most_terms,
        )  # fmt: skip

    def smaller_tail(self, y: Floats, laws: Law, weights: Floats, under: float = 0.5) -> Floats:
        tails = np.minimum(*self._summed_tails(y, laws, weights))
        if len(long := np.flatnonzero(np.isnan(tails))):
            tails[long] = super().smaller_tail(y[long], laws.of_rows(long), weights, under)
        return tails

    def _mixture_at_most(self, y: Floats, laws: Law, weights: Floats) -> Floats:
        tails = self._summed_tails(y, laws, weights)[0]
        if len(long := np.flatnonzero(np.isnan(tails))):
            tails[long] = weights @ self.at_most(y[long], laws.of_rows(long))
        return tails

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.rint(np.clip(y, 0, trials if self.has_trials else None))

    def _guess_and_bound(self, level: float, laws: Law, weights: Floats) -> tuple[Floats, Floats]:
        """The Cornish-Fisher quantile, and a count that is above the true one."""
        from scipy.special import ndtri

        laws = laws._replace(eta=np.clip(laws.eta, -LARGEST_ETA, LARGEST_ETA))
        means, variances = self.mean(laws.eta, laws.trials), self.variance(laws)
        mean, z = weights @ means, ndtri(level)
        variance = weights @ (variances + (means - mean) ** 2)
        # The third cumulant over the second: exact for a binomial, Poisson or negative binomial.
        skew = 2 * variance / mean - 1
        guess = np.ceil(mean + z * np.sqrt(variance) + (z * z - 1) / 6 * skew - 0.5)
        if self.has_trials:
            return guess, np.broadcast_to(laws.trials, mean.shape).astype(float)
        # Ten standard deviations, and fifty lengths of an exponential tail.
        return guess, np.ceil((means + 10 * np.sqrt(variances) + 50 * variances / means).max(0))

    def mixture_quantile(self, level: float, laws: Law, weights: Floats) -> Floats:
        """Steps from a guess, ever longer, and then bisects. Most rows take two probes."""
        probe, high = self._guess_and_bound(level, laws, weights)
        low = np.full_like(high, -1)
        for step in 2.0 ** np.arange(MOST_PROBES):
            (rows,) = np.nonzero(high - low > 1)
            if not len(rows):
                break
            at = np.fmin(np.fmax(probe[rows], low[rows] + 1), high[rows] - 1)
            enough = self._mixture_at_most(at, laws.of_rows(rows), weights) >= level
            high[rows[enough]], low[rows[~enough]] = at[enough], at[~enough]
            middle = np.floor((low[rows] + high[rows]) / 2)
            probe[rows] = np.where(enough, np.fmax(at - step, middle), np.fmin(at + step, middle))
        return high + 0.0  # not -0
