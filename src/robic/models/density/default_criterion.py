"""What `select` does by default with densities: IC_B, in a form that can judge every candidate.

A row's loss at B follows p(y) ** B. Near a pole that has a huge or an infinite variance, so at
B = 1 a few rows would decide, or the law would have no finite loss at all. A smaller B mends that,
but then a law gains by stretching over a group of outliers. So the outliers of the best law
are set aside first.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robic._typing import Floats, Mask
from robic.criteria import ICB
from robic.data.data import Data
from robic.data.weights import without
from robic.models.density.automatic import AutomaticFit, weight_spread

POWERS = (1.0, 0.5, 0.25, 0.1, 0.05, 0.02, 0.01, 0.005)
# Of the weights p(y) ** B, as `weight_spread` has it. At B = 1 it is 0.14 for a normal law, 0.29
# for an exponential and 0.41 for Cauchy's, so that these keep the published criterion.
MOST_JUDGING_SPREAD = 0.5

Pilots = Callable[[Data], list[AutomaticFit]]  # of each law that has one


@dataclass(frozen=True)
class DensityICB(ICB):
    """Stands for the `ICB` that `settle` gives, once it has seen the data."""

    def settle(self, data: Data, pilots_of: Pilots) -> tuple[Data, ICB]:
        pilots = pilots_of(data)
        if _judging_power(pilots) < 1 and (set_aside := _outliers_of_best(pilots, data.y[0])).any():
            data = without(data, set_aside)
            data = data._replace(row_info=data.row_info._replace(set_aside=set_aside))
            pilots = pilots_of(data)
        B = _judging_power(pilots)
        # The grid shrinks with B, since a pole spoils a fit at a large beta in the same way.
        return data, ICB(B, tuple(round(B * beta, 6) for beta in self.betas))


def _judging_power(pilots: list[AutomaticFit]) -> float:
    """The largest B whose weights are fairly even under each of these fits."""
    for B in POWERS:
        if all(weight_spread(pilot.search, B) < MOST_JUDGING_SPREAD for pilot in pilots):
            break
    return B


def _outliers_of_best(pilots: list[AutomaticFit], y: Floats) -> Mask:
    """The laws' accounts compete as those of one law do.

    A value outside the support sways no fit, and stays for the warning about it.
    """
    best = max(pilots, key=lambda pilot: pilot.score)
    if best.outlier_probability is None:
        return np.zeros(1, bool)
    low, high = best.search.sample.support
    return (best.outlier_probability > 0.5) & (low <= y) & (y <= high)
