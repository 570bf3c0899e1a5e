"""The standard errors and degrees of freedom of every replicate's chosen fit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robic._core import parallel, separation
from robic._core.backend import kernels
from robic._core.choice import Winners
from robic._core.plan import divergence_of
from robic._core.solve import lent_threads
from robic._core.whitening import whitened, whitened_scaling
from robic._input.problem import Problem
from robic._typing import Codes, Floats, Indices
from robic.errors import CONVERGED, EXACT_FIT
from robic.families.base import OUTLIER_TAIL
from robic.results.assembly import estimate_of
from robic.results.inference import Inference
from robic.results.student import bounded_dof, residual_dof, t_quantiles


class StandardErrors(NamedTuple):
    """Each is (R, all of the candidates' columns)."""

    stderr: Floats  # 0 for an absent column or an exact fit; NaN where aliased or failed
    dof: Floats

    def conf_int(self, coef: Floats, level: float) -> Floats:
        ends = np.empty((*coef.shape, 2))
        with np.errstate(over="ignore", invalid="ignore"):
            margin = t_quantiles(self.dof, level) * self.stderr
            np.subtract(coef, margin, out=ends[..., 0])
            np.add(coef, margin, out=ends[..., 1])
        return ends


class Finished(NamedTuple):
    """As `Finished` in the kernels: contiguous arrays with a row per replicate."""

    model: Indices
    status: Codes
    scaling: Floats
    user_scaling: Floats
    log_unit: Floats
    coef: Floats
    dispersion: Floats
    beta_index: Indices
    betas: Floats  # the distinct ones
    scale_coef: Floats | None
    decision: NDArray[np.void] | None
    trend: Floats | None


def _finished(winners: Winners) -> Finished:
    scores, beta = winners.scores, np.where(winners.status == CONVERGED, winners.beta, 0)
    betas = np.unique(beta)
    optional = (scores.scale_coef, scores.decision, scores.trend)
    arrays = (
        winners.model, winners.status, scores.data.scaling, scores.data.scaling,
        scores.data.log_unit, scores.coef[:, 0], scores.dispersion, betas.searchsorted(beta),
        betas,
        *(None if array is None else array[:, 0] for array in optional),
    )  # fmt: skip
    return Finished._make(None if a is None else np.ascontiguousarray(a) for a in arrays)


def standard_errors(data: Problem, winners: Winners, n_jobs: int = 1) -> StandardErrors:
    """`data` holds just the winners' replicates. Only one with many rows can use more threads."""
    method, scores, status = winners.method, winners.scores, winners.status
    candidates, finished = winners.candidates, _finished(winners)
    fitted, polynomial = data, candidates.polynomial
    models = candidates.columns[winners.model]
    if found := separation.find(data, candidates, models):
        fitted = separation.without_limit_rows(data, found.directions)
    if data.precision is not None:
        fitted, polynomial = whitened(data, candidates, finished.scaling), False
        finished = finished._replace(scaling=whitened_scaling(candidates, finished.scaling))
    with lent_threads(data, n_jobs) as enlist:
        stderr, dof, sure_inliers = kernels.standard_errors(
            divergence_of(method, data.trials is not None), fitted, polynomial, candidates,
            method.known_scale, finished, OUTLIER_TAIL, enlist, parallel.check_cancelled,
        )  # fmt: skip
    stderr[status > EXACT_FIT] = np.nan
    if found:
        limits = separation.coefficient_limits(data, models, found, candidates.all_columns)
        stderr[limits != 0] = np.nan
    for replicate in np.flatnonzero(status == EXACT_FIT).tolist():
        columns = winners.candidates.model(winners.model[replicate])
        stderr[replicate, columns[np.isnan(scores.coef[replicate, 0, : len(columns)])]] = np.nan

    all_rows = data.row_counts(scores.data.rows)
    rows = np.where(winners.beta == 0, all_rows, sure_inliers)
    most = residual_dof(rows[:, None], scores.rank)
    if not method.family.location_scale:
        # Only a lower bound on the inliers is known, which settles it unless the cap is reached.
        capped = (~(dof <= most) & ~np.isnan(stderr)).any(1) & (rows < all_rows)
        capped |= found.directions.any((1, 2)) if found else False
        for replicate in np.flatnonzero(capped & (status == CONVERGED)).tolist():
            estimate = estimate_of(data.one(replicate), winners.alone(replicate))
            most[replicate] = Inference(estimate, False).residual_dof
    return StandardErrors(stderr, bounded_dof(dof, most))
