"""The one routine for confidence intervals, of single fits, batches, bootstraps and studies."""

from typing import NamedTuple

import numpy as np

from robic._typing import Floats
from robic.inference.student import t_quantile, t_quantiles


class StandardErrors(NamedTuple):
    """The first three have one shape, whose last axis is the parameters."""

    coef: Floats
    stderr: Floats  # 0 for an absent column or an exact fit; NaN where aliased or failed
    dof: Floats  # at least 1
    bounds: Floats | None = None  # (2, parameters): the ends of each one's range

    @np.errstate(all="ignore")
    def conf_int(self, level: float) -> Floats:
        """(..., 2). Student's, in the log of a parameter with one bound, or the logit with two."""
        coef, ends = self.coef, np.empty((*self.coef.shape, 2))
        margin = (t_quantiles if coef.ndim > 1 else t_quantile)(self.dof, level) * self.stderr
        np.subtract(coef, margin, out=ends[..., 0])
        np.add(coef, margin, out=ends[..., 1])
        if self.bounds is None:
            return ends
        low, high = self.bounds[..., None]
        above, below = coef[..., None] - low, high - coef[..., None]
        growth = np.exp(margin[..., None] * (1 / above + 1 / below) * [-1, 1])
        bounded = np.select(
            [np.isinf(high), np.isinf(low)],
            [low + above * growth, high - below / growth],
            low + (high - low) / (1 + below / above / growth),
        )
        is_free = np.isinf(low) & np.isinf(high) | (margin == 0)[..., None]
        return np.where(is_free, ends, bounded)
