"""Log-densities that stand in for SciPy's own, of the standard laws.

For most of these SciPy first copies the shapes to the size of x, and so repeats its special
functions for every row. Its Tukey's lambda law loses its digits in the tails, where differences in
the parameters would be noise. Outside the support, any value that is not finite will do.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from robic._typing import Floats

NEARLY_ZERO = 1e-100  # for a shape of 0, where a formula holds only in the limit
REACH = 16.0  # of asinh(logit), so up to a logit of 4e6
BISECTIONS, NEWTON_STEPS = 14, 3  # the first leave 1e-3, and each of the others squares that


def _student(x: Floats, df: Floats) -> Floats:
    constant = np.log(special.poch(df / 2, 0.5)) - np.log(np.pi * df) / 2
    return constant - (df + 1) / 2 * np.log1p(x * x / df)


def _lognormal(x: Floats, s: Floats) -> Floats:
    log_x = np.log(x)
    return -0.5 * (log_x / s) ** 2 - log_x - np.log(s * np.sqrt(2 * np.pi))


def _generalised_pareto(x: Floats, c: Floats) -> Floats:
    c = np.where(c == 0, NEARLY_ZERO, c)
    return -(1 + 1 / c) * np.log1p(c * x)


def _generalised_extreme(x: Floats, c: Floats) -> Floats:
    c = np.where(c == 0, NEARLY_ZERO, c)
    log_tail = np.log1p(-c * x) / c
    return (1 - c) * log_tail - np.exp(log_tail)


def _tukey_quantile(logit: Floats, shape: Floats) -> tuple[Floats, Floats, Floats]:
    """With the logs of the probabilities below and above it."""
    below = -np.log1p(np.exp(-logit))
    return np.exp(shape * below) * -np.expm1(-shape * logit) / shape, below, below - logit


def _tukey(x: Floats, shape: Floats) -> Floats:
    """The law is defined by its quantiles, so this solves for the logit of the level of |x|."""
    x, shape = np.broadcast_arrays(np.abs(x), np.where(shape == 0, NEARLY_ZERO, shape))
    low, width = np.zeros(x.shape), REACH
    for _ in range(BISECTIONS):
        width /= 2
        low += width * (_tukey_quantile(np.sinh(low + width), shape)[0] < x)
    logit, ends = np.sinh(low + width / 2), (np.sinh(low), np.sinh(low + width))
    for _ in range(NEWTON_STEPS):
        value, below, above = _tukey_quantile(logit, shape)
        slope = np.exp(shape * below + above) + np.exp(shape * above + below)
        logit = np.fmax(np.fmin(logit + (x - value) / slope, ends[1]), ends[0])
    _, below, above = _tukey_quantile(logit, shape)
    return np.where(shape * x < 1, -np.logaddexp((shape - 1) * below, (shape - 1) * above), -np.inf)


# By the law's class, which a pickle keeps and a user's subclass does not share.
FORMULAS: dict[type, Callable[[Floats, Floats], Floats]] = {
    type(stats.t): _student,
    type(stats.lognorm): _lognormal,
    type(stats.genpareto): _generalised_pareto,
    type(stats.genextreme): _generalised_extreme,
    type(stats.tukeylambda): _tukey,
}
