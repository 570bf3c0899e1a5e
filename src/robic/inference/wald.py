"""The Wald statistic of some linear restrictions."""

from typing import NamedTuple

import numpy as np

from robic._typing import Floats
from robic.inference.matrices import norms


class WaldTest(NamedTuple):
    """The outcome of `Fit.wald_test`.

    Attributes
    ----------
    statistic : float
        Chi-squared with `df` degrees of freedom in large samples.
    df : int
        The number of restrictions.
    pvalue : float
    """

    statistic: float
    df: int
    pvalue: float


@np.errstate(over="ignore")  # a hypothesis may be infinitely far
def wald_statistic(root: Floats, distance: Floats) -> float:
    """Of some contrasts, whose covariance is root root'."""
    size = norms(root)
    if not np.isfinite(size).all():
        raise ValueError("fill values leave the covariance of the restrictions undefined")
    size = np.where(size > 0, size, 1)
    solution, _, rank, _ = np.linalg.lstsq(root / size[:, None], distance / size)
    if rank < len(root):
        raise ValueError("the restrictions are not linearly independent")
    return float(solution @ solution)
