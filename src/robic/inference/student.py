"""Student's t: its degrees of freedom, quantiles and tails.

SciPy's functions would take as long as the fits of a batch, so many values come from series.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from robic._backend import kernels
from robic._typing import Floats

LARGEST_DOF = 1e12  # Student's t is normal there, and SciPy loses digits beyond
SMALLEST_P = float(np.finfo(float).tiny)  # a p-value that underflows is reported as this bound
DOF_SHIFT = kernels.INFERENCE_CONSTANTS["dof_shift"]  # see inference/student.pxd
DEGREE = 31  # of the series, which then matches SciPy to 1e-12 from a level of 0.001 up
# From here Hill's series matches SciPy's tail to 1e-11 of itself up to t = 15, and to 1e-6 beyond.
LEAST_DOF_FOR_SERIES = 1000
FARTHEST_T = 100  # the tail has underflowed there, at those degrees of freedom


def residual_dof(inliers: Any, rank: Any) -> Any:
    return np.minimum(np.maximum(inliers - rank, 1.0), LARGEST_DOF)


def bounded_dof(dof: Any, most: Any) -> Any:
    """NaN, where a contrast has no variance, takes the most."""
    return np.fmax(np.fmin(dof, most), 1)


def t_quantile(dof: Any, level: float) -> Any:
    """For a two-sided interval."""
    from scipy.special import stdtrit

    return stdtrit(dof, (1 + level) / 2)


@lru_cache(maxsize=64)
def _series(level: float) -> Floats:
    def function(position: Any) -> Any:
        dof = 2 * (1 + DOF_SHIFT) / (position + 1) - DOF_SHIFT
        return np.log(t_quantile(dof, level)) * dof / (dof + DOF_SHIFT)

    with np.errstate(divide="ignore", invalid="ignore"):
        return np.polynomial.chebyshev.chebinterpolate(function, DEGREE)


def t_quantiles(dof: Floats, level: float) -> Floats:
    """`t_quantile` at many degrees of freedom, each of which is at least 1."""
    series = _series(level)
    if not np.isfinite(series).all():  # the level is 0 or 1 to rounding
        return t_quantile(dof, level)
    return kernels.t_quantiles(series, dof.ravel()).reshape(dof.shape)


def t_tail(dof: float, t: Floats) -> Floats:
    """P(T > t), for t >= 0. The series turns t into a normal score (Hill 1970, Algorithm 395)."""
    from scipy.special import ndtr, stdtr

    if dof < LEAST_DOF_FOR_SERIES:
        return stdtr(dof, -t)
    dof = min(dof, LARGEST_DOF)
    y, b = (dof - 0.5) * np.log1p(np.minimum(t, FARTHEST_T) ** 2 / dof), 48 * (dof - 0.5) ** 2
    correction = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3
    return ndtr(-np.sqrt(y) * (1 + correction / b))


def t_tests(coef: Floats, stderr: Floats, dof: Floats) -> dict[str, Floats]:
    """The columns t and p, two-sided, for a coefficient of 0. NaN without a sampling error."""
    from scipy.special import stdtr

    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        t = np.where(stderr > 0, coef / stderr, np.nan)
    return {"t": t, "p": np.maximum(2 * stdtr(dof, -np.abs(t)), SMALLEST_P)}
