"""The law of a Gaussian fit's noise, as its own residuals show it. See docs/inference.md."""

from typing import NamedTuple

import numpy as np

from robic._typing import Floats
from robic.families.gaussian import OUTLIER_BOUND
from robic.inference.student import t_quantile
from robic.models.linear.inference import LEAST_ROOM, Inference

# Residuals are detached where more lie beyond a cut than this many times those in the band just
# inside it. For a band from cut / 1.5, even Cauchy's tail gives only 2.
DETACHED_RATIO, BAND = 3, 1.5
CUT_TAIL = 0.01  # nearer a cut than this, the remaining residuals understate the tail
PRIOR_ROWS = 40  # Student's quantile counts for this many rows, beside the residuals' own
LEAST_TAIL_SLOPE = 0.5  # past the data, a tail grows at least half as fast as the normal's


class NoiseSample(NamedTuple):
    """The residuals that are not detached from the rest, in sigmas and corrected for leverage."""

    ascending: Floats
    weights: Floats
    spread: float  # their root mean square
    dof: float
    is_cut: tuple[bool, bool]  # whether detached residuals were left out below, and above

    def interval(self, tail: float) -> Floats:
        """The quantiles of a new residual that leave `tail` on each side."""
        lower = self._upper_quantile(
            -self.ascending[::-1], self.weights[::-1], tail, self.is_cut[0]
        )
        upper = self._upper_quantile(self.ascending, self.weights, tail, self.is_cut[1])
        return np.array([-lower, upper])

    def _upper_quantile(self, ascending: Floats, weights: Floats, tail: float, cut: bool) -> float:
        """The rows' own quantile, shrunk to Student's. Past the data it follows Student's shape."""
        ranks = np.cumsum(weights)
        count = ranks[-1]
        # The farthest tail that the data can speak for has two rows in it, or is the quartile.
        supported = max(tail, min(2 / (count + 1), 0.25), CUT_TAIL * cut)
        rank = min(max((count + 1) * (1 - supported), 1), count)
        below, above = ascending.take(ranks.searchsorted([rank // 1, rank // 1 + 1]), mode="clip")
        near, far = self.spread * t_quantile(self.dof, 1 - 2 * np.array([supported, tail]))
        share = count / (count + PRIOR_ROWS)
        value = share * (below + rank % 1 * (above - below)) + (1 - share) * near
        if supported == tail:
            return value
        return value + max(value / near, LEAST_TAIL_SLOPE) * (far - near)


def _detachment(residuals: Floats, weights: Floats) -> float:
    """The cut beyond which the upper residuals are outliers rather than a tail."""
    cut = float(OUTLIER_BOUND)
    while True:
        near = residuals > cut / BAND
        residuals, weights = residuals[near], weights[near]
        beyond = weights @ (residuals > cut)
        if not beyond:
            return np.inf
        if beyond > DETACHED_RATIO * (weights.sum() - beyond):
            return cut
        cut *= BAND


def noise_sample(inference: Inference) -> NoiseSample | None:
    """None if the residuals say nothing."""
    estimate = inference.estimate
    residuals, f = estimate.pearson_residuals(), estimate.frequency
    low, high = _detachment(-residuals, f), _detachment(residuals, f)
    kept = (-low <= residuals) & (residuals <= high) & (inference.room > LEAST_ROOM) & (f > 0)
    residuals, f = residuals[kept] * inference.inflation[kept], f[kept]
    if not residuals.any():
        return None
    order, count = np.argsort(residuals), f.sum()
    return NoiseSample(
        residuals[order], f[order], np.sqrt(f @ residuals**2 / count),
        max(count - inference.rank, 1), (low < np.inf, high < np.inf),
    )  # fmt: skip
