"""A few near outliers in a small sample, which the linear model's rule for beta lets pass.

That rule must guard against the tight cores that chance forms in a wide regression. A curve's
search has already found a fit through the bulk of the rows, so this asks a narrower question: do
the rows that it rejects form a group on one side, too far off to be chance?
"""

import math
from typing import NamedTuple

import numpy as np

from robic._typing import Floats, Mask
from robic.families.gaussian import OUTLIER_BOUND

MOST_ROWS_PER_PARAMETER = 15  # with more, the linear model's rule finds such a group itself
REJECTED = 2.5  # in S-scales, which a fifth of outliers make about 1.4 sigmas
LEVEL = 0.03  # of Bonferroni's bound; 0.1 finds hardly more, and costs skewed noise more


class Group(NamedTuple):
    rows: Mask
    frequency: Floats  # of all the rows
    other_squares: float  # the other rows' sum of squares about the search's fit
    other_dof: float

    @property
    def other_sigma(self) -> float:
        return math.sqrt(self.other_squares / self.other_dof)

    def is_absorbed(self, residuals: Floats, sigma: float) -> bool:
        """Whether a fit accepts most of the group, at a cost in squares that chance cannot explain.

        It is the F test for a shift in each of its rows, times the number of such groups.
        """
        accepted = abs(residuals) <= OUTLIER_BOUND * sigma
        n, m = self.frequency.sum(), float(self.frequency @ self.rows)
        if self.frequency @ (accepted & self.rows) < m / 2:
            return False
        from scipy.special import fdtrc  # slow to import

        cost = float(self.frequency[accepted] @ residuals[accepted] ** 2) - self.other_squares
        chance = fdtrc(m, self.other_dof, max(cost, 0) / m / self.other_sigma**2)
        # Of the ways to choose the rows, times the chance that their signs agree.
        log_groups = math.lgamma(n + 1) - math.lgamma(m + 1) - math.lgamma(n - m + 1)
        log_groups += (1 - m) * math.log(2)
        return bool(np.log(chance) + log_groups < math.log(LEVEL))


def find_group(residuals: Floats, scale: float, frequency: Floats, p: int) -> Group | None:
    """From the residuals of the search's fit, and their S-scale."""
    if (n := frequency.sum()) > MOST_ROWS_PER_PARAMETER * p:
        return None
    rejected = abs(residuals) > REJECTED * scale
    if (m := frequency @ rejected) < 2 or n - m - p < 2:
        return None
    if abs(frequency @ (np.sign(residuals) * rejected)) < m * (1 - 1e-9):
        return None  # they lie on both sides
    squares = float(frequency[~rejected] @ residuals[~rejected] ** 2)
    return Group(rejected, frequency, squares, n - m - p) if squares > 0 else None
