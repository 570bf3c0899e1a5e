# Responses that share one value, as in a rating or a response that is mostly zero. A Gaussian fit
# can close in on them until its sigma is 0, so beta="auto" has to look for them.

from libc.math cimport fabs

from fitting.path_state cimport BetaPath, Trial, model_rows
from fitting.residuals cimport find_residuals
from objective.gaussian_passes cimport INLIER_BOUND
from objective.model cimport resolution
from runtime.quantiles cimport WeightedValue, sort_weighted
from simd.lanes cimport LANES, index, vec
from starts.pilots cimport set_scale_of_outliers
from sums.rows cimport Rows, at_row

cdef extern from * nogil:
    const double TIED_SHARE "0.25"  # above DPD's bound for a collapse onto ties at beta = 0.4


cdef inline bint find_tied_value(
    BetaPath* path, const Trial* fit, WeightedValue* items, double* value
) noexcept nogil:
    """Whether over TIED_SHARE of the sample has one response, which goes in `value`.

    Rows that `fit` rejects are left out, so a fill value does not count. `fit` may be NULL.
    """
    cdef const Rows* rows = &path.starts.rows
    cdef vec* residual = path.residuals[0]
    cdef index row, first = 0, count = 0
    cdef double run = 0, most = max(TIED_SHARE * rows.total_weight, 2.0)
    cdef bint found = False
    if fit != NULL:
        find_residuals(rows, fit.theta, fit.theta, residual)
    for row in range(rows.groups * LANES):
        if at_row(rows.weight, row) > 0 and (
            fit == NULL or fabs(at_row(residual, row)) <= INLIER_BOUND
        ):
            items[count] = WeightedValue(at_row(rows.y, row), at_row(rows.weight, row))
            count += 1
    sort_weighted(items, count)
    for row in range(count):
        if items[row].value != items[first].value:
            first, run = row, 0
        run += items[row].weight
        if run > most and row > first:  # one heavy row is no tie
            found, most, value[0] = True, run, items[row].value
    return found


cdef inline void start_from_tied_value(BetaPath* path, double value) noexcept nogil:
    """Sets theta to the flat fit at `value`, with the sigma of the rows off it."""
    cdef Rows rows = model_rows(path)
    cdef index j
    for j in range(path.p):
        path.theta[j] = 0
    path.theta[0] = value * rows.intercept
    path.theta[path.p] = resolution(&path.model, path.p, path.theta)
    set_scale_of_outliers(&rows, path.basis.leverage, path.theta)
