# One descent from `path.theta` to full accuracy. It is repeated where rounding, and not the data,
# would decide the result.

from libc.math cimport INFINITY

from design.basis cimport LARGEST_ENTRY, Basis, from_columns, reweigh_basis, to_columns
from fitting.path_state cimport BetaPath, model_rows
from objective.divergences cimport Loss
from objective.model cimport estimates_scale, pass_input
from objective.passes cimport WeightsInput, fill_weights
from objective.regression cimport descend
from optimize.newton cimport Optimiser
from runtime.linalg cimport largest_entry, packed
from runtime.status cimport CONVERGED, NOT_CONVERGED, SEPARATED, Status
from simd.lanes cimport index
from sums.rows cimport Rows
from sums.sweep cimport sweep

cdef extern from * nogil:
    const double TOLERANCE "1e-7"  # the last step is taken too, which squares the error
    # The last step, times the squared ratio of the pivots, is 10 to 100 times a criterion's error.
    const double STALE_HESSIAN "1e-6"
    const double RANKING_TOLERANCE "1e-3"  # leaves the loss right to about 1e-6 per row
    const double ILL_CONDITIONED "1e8"  # a Hessian with this inflation has lost half its digits


cdef inline bint uses_clamped_row(const BetaPath* path) noexcept nogil:
    """A fill value that the basis cut short has weight, so the fit is not that of the data."""
    cdef index j
    if not path.basis.has_far_rows:
        return False
    for j in range(path.p):
        # The diagonal holds the inverse of each pivot.
        if path.fit.optimiser.last.hessian[packed(j) + j] < 1 / LARGEST_ENTRY:
            return True
    return False


cdef inline bint is_hessian_stale(const BetaPath* path) noexcept nogil:
    """It is from before the last step, which matters to a trace where it is nearly singular."""
    cdef const Optimiser* optimiser = &path.fit.optimiser
    cdef index j, k = path.p + path.q + estimates_scale(&path.model)
    cdef double inverse_pivot, least = INFINITY, most = 0
    for j in range(k):
        inverse_pivot = optimiser.last.hessian[packed(j) + j]
        least, most = min(least, inverse_pivot), max(most, inverse_pivot)
    return (most / least) ** 2 * largest_entry(optimiser.direction, k) > STALE_HESSIAN


cdef inline Status descend_safely(BetaPath* path, const Loss* loss) noexcept nogil:
    """Descends on all rows; again, in a basis made for the fit, if the first served it badly."""
    cdef Basis* basis = path.basis
    cdef double* theta = path.theta
    cdef Rows rows = model_rows(path)
    cdef Status status = descend(&path.fit, &rows, loss, theta, TOLERANCE)
    if status == CONVERGED and path.plan.requests and is_hessian_stale(path):
        status = descend(&path.fit, &rows, loss, theta, TOLERANCE)
    cdef bint served_badly = status == NOT_CONVERGED or (status == SEPARATED and basis.has_far_rows)
    if status == CONVERGED:
        served_badly = path.fit.optimiser.inflation > ILL_CONDITIONED or uses_clamped_row(path)
    if not served_badly or loss.power.value == 0:
        return status

    cdef WeightsInput weights = WeightsInput(
        pass_input(&path.model, path.model.family, loss, theta[path.p + path.q]), basis.row_weight)
    sweep(basis.sweeper, &rows, theta, fill_weights, &weights, NULL)
    to_columns(basis, path.p, theta, path.width, path.columns)
    path.history.count = 0
    if not reweigh_basis(basis, path.p):
        return SEPARATED if status == SEPARATED else NOT_CONVERGED
    from_columns(basis, path.p, path.columns, theta)
    rows = model_rows(path)
    status = descend(&path.fit, &rows, loss, theta, TOLERANCE)
    return NOT_CONVERGED if status == CONVERGED and uses_clamped_row(path) else status
