"""One kernel call, which fits some models on some replicates."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from robic._backend import kernels, parallel
from robic._method import LARGEST_SCALE, GivenStart, Method
from robic._typing import Columns, Floats
from robic.data.candidates import Candidates
from robic.data.data import Data
from robic.engine.plan import Plan
from robic.models.linear import separation
from robic.models.linear.plan import kernel_plan
from robic.models.linear.predictor import identity_scaling
from robic.models.linear.whitening import WhitenedFits, whitened

SHARED_ROWS = 40_000  # from here a pass over one data set outlasts the start of a thread


def lent_threads(data: Data, n_jobs: int) -> AbstractContextManager[parallel.Enlist | None]:
    """For a kernel to share out the rows of each data set, where there are enough of them."""
    is_large = data.y.shape[1] >= SHARED_ROWS
    return parallel.spare_threads(parallel.thread_count(n_jobs) if is_large else 1)


def _given_start(method: Method, start: GivenStart, data: Data, width: int) -> Floats:
    """The coefficients; then the dispersion, or with a variance model those of log sigma."""
    theta, estimated = start.theta, method.estimates_dispersion
    scale_columns = 0 if data.scale_x is None else data.scale_x.shape[2]
    if len(theta) != width + estimated + scale_columns:
        last = "log(scale)" if method.family.location_scale else "log(alpha)"
        last = f"{1 + scale_columns} of log(scale)" if scale_columns else last
        content = f"{width} coefficients" + (f" and then {last}" if estimated else "")
        raise ValueError(f"start must hold {content}, not {len(theta)} numbers")
    if scale_columns:
        return np.array(theta)
    bound = np.log(LARGEST_SCALE)
    return np.array([*theta[:width], np.exp(np.clip(theta[-1], -bound, bound) * estimated)])


def fit_models(
    data: Data, candidates: Candidates, columns: Columns, plan: Plan, n_jobs: int
) -> kernels.FitArrays:
    """`columns` is some of the candidates' table: models that are `separation.alike_models`."""
    method = plan.method
    if data.cells is not None and (
        found := separation.find(data, method.family, candidates, columns[:1])
    ):
        others = separation.without_limit_rows(data, found.directions)
        fits = fit_models(others, candidates, columns, plan, n_jobs)
        # The model with no columns costs nothing, and tells how the kernels scale all the rows.
        nothing = np.full_like(columns[:1], -1)
        whole = fit_models(data._replace(cells=None), candidates, nothing, plan, n_jobs)
        separation.restore_rows(fits, whole, columns, found, plan, int(data.schema.intercept))
        return fits
    if data.precision is not None:
        return _fit_whitened(data, candidates, columns, plan, n_jobs)
    given = None
    if isinstance(method.start, GivenStart):
        given = _given_start(method, method.start, data, columns.shape[1])
    job = kernel_plan(plan, data), data, columns, candidates.polynomial, method.known_scale, given
    if data.y.shape[1] < SHARED_ROWS:  # even an empty `with` shows in the smallest fits
        return kernels.fit(*job, data.is_batch, None, parallel.check_cancelled)
    with lent_threads(data, n_jobs) as enlist:
        return kernels.fit(*job, data.is_batch, enlist, parallel.check_cancelled)


def _fit_whitened(
    data: Data, candidates: Candidates, columns: Columns, plan: Plan, n_jobs: int
) -> Any:
    if any(request.measure == "total_variance" for grid in plan.grids for request in grid.requests):
        raise ValueError("WarwickJones does not apply with weight_kind='precision'")
    scaling, off_centre = kernels.robust_scaling(data, candidates.polynomial)
    if isinstance(plan.method.start, GivenStart):  # which is in the user's units
        scaling[...] = identity_scaling(data.x.shape[2])
    rows = whitened(data, candidates, scaling)
    fits = fit_models(rows, Candidates(rows.schema, candidates.columns), columns, plan, n_jobs)
    return WhitenedFits(fits, columns, scaling, off_centre)
