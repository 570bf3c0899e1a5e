"""One kernel call: fits some models on some replicates, and scores them by each criterion."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from robic._core import parallel, separation
from robic._core.backend import kernels
from robic._core.evidence import GridEvidence
from robic._core.plan import Plan
from robic._core.predictor import identity_scaling
from robic._core.scores import DataSummary, Scores, join_models
from robic._core.whitening import WhitenedFits, whitened
from robic._input.candidates import Candidates
from robic._input.problem import Problem
from robic._typing import Columns, Floats
from robic.criteria import FixedBeta

SHARED_ROWS = 40_000  # from here a pass over one data set outlasts the start of a thread


def lent_threads(data: Problem, n_jobs: int) -> AbstractContextManager[parallel.Enlist | None]:
    """For a kernel to share out the rows of each data set, where there are enough of them."""
    is_large = data.y.shape[1] >= SHARED_ROWS
    return parallel.spare_threads(parallel.thread_count(n_jobs) if is_large else 1)


def fit_models(
    data: Problem, candidates: Candidates, columns: Columns, plan: Plan, n_jobs: int
) -> kernels.FitArrays:
    """`columns` is some of the candidates' table: models that are `separation.alike_models`."""
    if data.cells is not None and (found := separation.find(data, candidates, columns[:1])):
        others = separation.without_limit_rows(data, found.directions)
        fits = fit_models(others, candidates, columns, plan, n_jobs)
        # The model with no columns costs nothing, and tells how the kernels scale all the rows.
        nothing = np.full_like(columns[:1], -1)
        whole = fit_models(replace(data, cells=None), candidates, nothing, plan, n_jobs)
        separation.restore_rows(fits, whole, columns, found, plan, int(data.schema.intercept))
        return fits
    if data.precision is not None:
        return _fit_whitened(data, candidates, columns, plan, n_jobs)
    method, given = plan.method, None
    if method.start == "given":
        scale_columns = 0 if data.scale_x is None else data.scale_x.shape[2]
        given = method.given_start(len(candidates), columns.shape[1], scale_columns)
    job = (
        plan.kernel,
        data,
        columns,
        candidates.polynomial,
        method.known_scale,
        given,
        data.is_batch,
    )
    if data.y.shape[1] < SHARED_ROWS:  # even an empty `with` shows in the smallest fits
        return kernels.fit(*job, None, parallel.check_cancelled)
    with lent_threads(data, n_jobs) as enlist:
        return kernels.fit(*job, enlist, parallel.check_cancelled)


def _fit_whitened(
    data: Problem, candidates: Candidates, columns: Columns, plan: Plan, n_jobs: int
) -> Any:
    if any(request.measure == "total_variance" for grid in plan.grids for request in grid.requests):
        raise ValueError("WarwickJones does not apply with weight_kind='precision'")
    scaling, off_centre = kernels.robust_scaling(data, candidates.polynomial)
    if plan.method.start == "given":  # which is in the user's units
        scaling[...] = identity_scaling(data.x.shape[2])
    rows = whitened(data, candidates, scaling)
    fits = fit_models(rows, Candidates(rows.schema, candidates.columns), columns, plan, n_jobs)
    return WhitenedFits(fits, columns, scaling, off_centre)


def _at_best_beta(per_fit: Floats, scores: Scores) -> Floats:
    """(R, M, betas, ...) becomes (R, M, ...)."""
    if per_fit.shape[2] == 1:
        return per_fit[:, :, 0]
    return per_fit[*np.indices(scores.beta_index.shape, sparse=True), scores.beta_index]


def score_models(
    data: Problem, candidates: Candidates, columns: Columns, plan: Plan, n_jobs: int
) -> list[Scores]:
    """By each of the plan's criteria."""
    if data.cells is not None and len(groups := separation.alike_models(data, columns)) > 1:
        parts = [score_models(data, candidates, columns[own], plan, n_jobs) for own in groups]
        order = np.argsort(np.concatenate(groups))
        return [join_models(scores).in_order(order) for scores in zip(*parts, strict=True)]
    fits, found = fit_models(data, candidates, columns, plan, n_jobs), []
    summary = DataSummary(fits.summary, fits.scaling, fits.rows_off_centre)
    arrays = fits.arrays if isinstance(fits, WhitenedFits) else fits
    for number, criterion in enumerate(plan.criteria):
        grid = plan.grids[number]
        evidence = GridEvidence(fits, grid, plan.method, candidates, columns, data)
        values = criterion.values(evidence)
        best = kernels.best_betas(
            arrays, values, grid.slots.start, criterion.betas, criterion._is_guarded
        )
        scores = Scores(*best, fits.rank, summary, fits.decision, fits.trend)
        if type(criterion) is FixedBeta:
            scores.reviewed_status = fits.reviewed_status
        if fits.scale_coef is not None:
            scores.scale_coef = _at_best_beta(fits.scale_coef[:, :, grid.slots], scores)
        if (request := criterion.unit_request) is not None:
            traces = evidence.statistics(request)["coefficient_trace"]
            scores.coefficient_trace = _at_best_beta(traces, scores)
        found.append(scores)
    return found
