"""What the families of whole numbers share."""

import numpy as np

from robic._typing import Floats, Mask
from robic.families.base import Family, Law, bisect

LARGEST_MEAN = 1e15  # whole numbers are exact as doubles to a little past here


class Counts(Family):
    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.rint(np.clip(y, 0, trials if self.has_trials else None))

    def mixture_quantile(self, level: float, laws: Law, weights: Floats) -> Floats:
        def reached(y: Floats) -> Mask:
            return weights @ self.tails(y, laws)[0] >= level

        top = np.minimum(self.mean(laws.eta, laws.trials).max(0), LARGEST_MEAN)
        # Ten standard deviations, and a margin for the skew of small means.
        high = np.ceil(top + 10 * np.sqrt(top) + 50)
        if self.has_trials:
            high = np.broadcast_to(laws.trials, top.shape)
        return bisect(reached, np.full_like(high, -1), high, whole=True)
