"""The log-density of Tukey's lambda law. SciPy's loses its digits in the tails, and differences in
the parameters would be noise."""

import numpy as np

from robic._typing import Floats

REACH = 16.0  # of asinh(logit), so up to a logit of 4e6
BISECTIONS, NEWTON_STEPS = 14, 3  # the first leave 1e-3, and each of the others squares that


def _quantile(logit: Floats, shape: Floats) -> tuple[Floats, Floats, Floats]:
    """With the logs of the probabilities below and above it."""
    below = -np.log1p(np.exp(-logit))
    return np.exp(shape * below) * -np.expm1(-shape * logit) / shape, below, below - logit


@np.errstate(all="ignore")
def tukey_log_density(x: Floats, shape: Floats) -> Floats:
    """The law is defined by its quantiles, so this solves for the logit of the level of |x|."""
    x, shape = np.broadcast_arrays(np.abs(x), np.where(shape == 0, 1e-100, shape))
    low, width = np.zeros(x.shape), REACH
    for _ in range(BISECTIONS):
        width /= 2
        low += width * (_quantile(np.sinh(low + width), shape)[0] < x)
    logit, ends = np.sinh(low + width / 2), (np.sinh(low), np.sinh(low + width))
    for _ in range(NEWTON_STEPS):
        value, below, above = _quantile(logit, shape)
        slope = np.exp(shape * below + above) + np.exp(shape * above + below)
        logit = np.fmax(np.fmin(logit + (x - value) / slope, ends[1]), ends[0])
    _, below, above = _quantile(logit, shape)
    return np.where(shape * x < 1, -np.logaddexp((shape - 1) * below, (shape - 1) * above), -np.inf)
