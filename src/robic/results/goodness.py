"""The figures that say how well a fit does."""

from typing import Any

import numpy as np

from robic._typing import Floats
from robic.data.data import Data
from robic.families import Family

SATURATED_LOGIT = 800.0  # a probability is exactly 0 or 1 from here on
LARGEST_OFFSET = 1e9  # of a logit, so that the intercept which balances it keeps its digits


def row_quantiles(values: Floats, levels: Any, weights: Floats) -> Floats:
    """Along the first axis. Each is a row's own value, so weights give what repeated rows would."""
    if weights.min() == weights.max():  # which spares a sort
        return np.quantile(values, levels, 0, method="inverted_cdf")
    live = weights > 0
    return np.quantile(values[live], levels, 0, method="inverted_cdf", weights=weights[live])


def _null_probabilities(proportions: Floats, offset: Floats, weights: Floats) -> Floats:
    """Of the logistic model with only an intercept and this offset."""
    from scipy.optimize import brentq
    from scipy.special import expit

    offset = offset.clip(-LARGEST_OFFSET, LARGEST_OFFSET)

    def excess(intercept: float) -> float:
        return float(weights @ (expit(intercept + offset) - proportions))

    ends = -offset.max() - SATURATED_LOGIT, -offset.min() + SATURATED_LOGIT
    return expit(brentq(excess, *ends, disp=False) + offset)


@np.errstate(all="ignore")
def explained_share(data: Data, family: Family, residuals: Floats, weights: Floats) -> float:
    """R squared, against the model with only an intercept and the offset. NaN if that is exact.

    The residuals are in the units of `data.y`. A row without weight may hold anything.
    """
    live = weights > 0
    if not live.any():
        return np.nan
    y, residuals, weights = data.y[0, live], residuals[live], weights[live]
    offset = None if data.offset is None else data.offset[0, live]
    if data.precision is not None:
        weights = weights * data.precision[0, live]

    sizes = 1.0 if data.trials is None else data.trials[0, live]  # trials, or exposures
    if offset is not None and family.location_scale:
        y = y - offset
    elif offset is not None and not family.has_trials:
        sizes = np.exp(offset - offset.max())
    y, residuals, weights = y / sizes, residuals / sizes, weights * sizes

    if y.min() == y.max():
        return np.nan
    if offset is not None and family.has_trials:
        deviations = y - _null_probabilities(y, offset, weights)
    else:
        deviations = y - (weights / weights.sum()) @ y
    unit = np.abs(deviations).max()
    return float(1 - weights @ (residuals / unit) ** 2 / (weights @ (deviations / unit) ** 2))
