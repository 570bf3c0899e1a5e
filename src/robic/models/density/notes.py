"""Signs that a law does not suit its sample."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.models.density.sample import SortedSample
from robic.results import Fit

MANY_OUTLIERS = 0.25  # of the rows
# Cramer and von Mises's statistic passes this in under 0.1% of samples once a law is fitted...
CHANCE_MISFIT = 0.45
LEAST_MISFIT = 0.02**2  # ...and the distribution functions must be two points apart, to matter
MANY_TIES = 0.2  # of the rows, at one value


def is_misfit(misfit: float, inliers: float) -> bool:
    return misfit > max(CHANCE_MISFIT / max(inliers, 1), LEAST_MISFIT)


def adequacy_notes(
    fit: Fit, sample: SortedSample, solver: "kernels.LawSolver", expected: Floats
) -> list[str]:
    """The solver stands at the fit, whose covariance under the law is `expected`."""
    name, notes = fit.family, []
    if (share := fit.frequencies @ fit.outliers / fit.total_weight) > MANY_OUTLIERS:
        notes.append(f"{share:.0%} of the rows are flagged, so {name} describes only a core")
    with np.errstate(all="ignore"):
        _, accepted, misfit = solver.describe(sample.condensed)
    if is_misfit(misfit, accepted.sum()):
        notes.append(
            f"the rows that are not flagged do not follow {name}: the distribution functions "
            f"differ by {np.sqrt(misfit):.2f} on average; compare other laws with select"
        )
    at = sample.weights.argmax()
    if not sample.discrete and sample.weights[at] > max(MANY_TIES * fit.total_weight, 3):
        notes.append(
            f"{sample.weights[at] / fit.total_weight:.0%} of the rows are tied at {sample.y[at]:g}"
        )
    if fit.beta and not np.isfinite(expected).all():
        notes.append(
            "the density's pole gives the estimate an infinite variance at this beta, so the "
            "standard errors are too small; lower beta"
        )
    return notes
