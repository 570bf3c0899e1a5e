"""How much of a response a fit explains."""

import numpy as np

from robic._typing import Floats


@np.errstate(all="ignore")
def explained_share(y: Floats, residuals: Floats, weights: Floats) -> float:
    """Of the weighted variance of y, in any units. NaN where there is none."""
    y, residuals, weights = (values[weights > 0] for values in (y, residuals, weights))
    if not len(y) or y.min() == y.max():
        return np.nan
    deviations = y - (weights / weights.sum()) @ y
    unit = np.abs(deviations).max()
    return float(1 - weights @ (residuals / unit) ** 2 / (weights @ (deviations / unit) ** 2))
