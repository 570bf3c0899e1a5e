"""The normal score of each value's quantile, which is a law's residual."""

import numpy as np

from robic._backend import kernels
from robic._typing import Floats
from robic.models.density.search import LawSearch, Trial

RESOLVED_TAIL = 1e-6  # the quadrature gives the distribution function only so far out
LEAST_LOG_DENSITY = -1e6  # stands for that of an impossible value


def _log_tail(y: Floats, log_density: Floats, edge: float, top: float, end: float) -> Floats:
    """Of values past an edge, where the log-density is `top`, and short of the support's end.

    It is the density times the length in which that falls by e, or the length that is left.
    """
    fall = abs(y - edge) / np.maximum(top - log_density, 1)
    return np.minimum(log_density + np.log(np.fmin(fall, abs(end - y))), np.log(RESOLVED_TAIL))


def normal_scores(
    search: LawSearch, trial: Trial, rows: "kernels.LawRows", y: Floats
) -> tuple[Floats, Floats] | None:
    """Of the rows' values y; and their log-densities, plus half of the scores' squares."""
    from scipy.special import ndtri, ndtri_exp  # slow to import

    solver, parameters = search.solver, search.parameters(trial)
    solver.place(trial.position, 1)
    if solver.log_integral(0) == np.inf:
        return None
    log_density = np.fmax(solver.describe(rows)[0], LEAST_LOG_DENSITY)
    (nodes, levels), (loc, scale) = solver.nodes(), search.law.layout.loc_and_scale(parameters)
    resolved = (levels > RESOLVED_TAIL) & (levels < 1 - RESOLVED_TAIL)
    if not resolved.any():
        return None
    nodes = loc + scale * nodes[resolved]
    scores = np.interp(y, nodes, ndtri(levels[resolved]))
    for side, edge, end in zip((-1, 1), nodes[[0, -1]], search.sample.support, strict=True):
        if (past := side * y > side * edge).any():
            top = search.law.log_density(edge[None], parameters).item()
            end += side * search.sample.discrete
            tail = _log_tail(y[past], log_density[past], edge, top, end)
            scores[past] = -side * ndtri_exp(tail)
    return scores, log_density + scores**2 / 2
