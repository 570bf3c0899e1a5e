"""The figures that say how well a fit does."""

from typing import Any

import numpy as np

from robic._typing import Floats


def row_quantiles(values: Floats, levels: Any, weights: Floats) -> Floats:
    """Along the first axis. Each is a row's own value, so weights give what repeated rows would."""
    if weights.min() == weights.max():  # which spares a sort
        return np.quantile(values, levels, 0, method="inverted_cdf")
    live = weights > 0
    return np.quantile(values[live], levels, 0, method="inverted_cdf", weights=weights[live])


@np.errstate(all="ignore")
def explained_share(y: Floats, residuals: Floats, weights: Floats) -> float:
    """Of the weighted variance of y, in any units. NaN where there is none."""
    y, residuals, weights = (values[weights > 0] for values in (y, residuals, weights))
    if not len(y) or y.min() == y.max():
        return np.nan
    deviations = y - (weights / weights.sum()) @ y
    unit = np.abs(deviations).max()
    return float(1 - weights @ (residuals / unit) ** 2 / (weights @ (deviations / unit) ** 2))
