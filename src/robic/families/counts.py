"""What the families of whole numbers share."""

from collections.abc import Callable

import numpy as np

from robic._typing import Floats, Mask
from robic.families.base import Family, Law, bisect

LARGEST_ETA = 34.5  # a mean of 1e15: whole numbers are exact as doubles to a little past here


class Counts(Family):
    fixed_alpha = 0.0

    def nearest_possible(self, y: Floats, trials: float) -> Floats:
        return np.rint(np.clip(y, 0, trials if self.has_trials else None))

    def least_response(self, reached: Callable[[Floats], Mask], laws: Law) -> Floats:
        top = laws._replace(eta=np.minimum(laws.eta.max(0), LARGEST_ETA))
        if self.has_trials:
            high = np.broadcast_to(laws.trials, top.eta.shape)
        else:
            mean, variance = self.mean(top.eta, 1.0) + 1e-300, self.variance(top)
            # Ten standard deviations, and fifty lengths of an exponential tail.
            high = np.ceil(mean + 10 * np.sqrt(variance) + 50 * np.maximum(variance / mean, 1))
        return bisect(reached, np.full_like(high, -1), high, whole=True) + 0.0  # not -0
