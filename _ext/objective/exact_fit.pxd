# Telling an exact fit, where most rows truly lie on one hyperplane, from a collapse onto a few.

from libc.math cimport fabs

from objective.gaussian_passes cimport INLIER_BOUND
from objective.model cimport Model, eta_rounding, pass_input, run_pass
from objective.passes cimport NEWTON_INLIERS, PassInput
from runtime.status cimport COLLAPSED, EXACT_FIT, Status
from simd.lanes cimport LANES, index, lane, vec
from sums.products cimport total_at
from sums.rows cimport Rows, at_row, design_row, majority, predict

cdef extern from * nogil:
    # If eta is rounded by more than this share of a typical response, a few huge rows have drowned
    # the digits of the others, which then only seem to lie on the fit.
    const double DROWNED "1e-6"


cdef inline bint is_same_row(const Rows* rows, index first, index second) noexcept nogil:
    cdef index j
    for j in range(rows.p - 1, -1, -1):
        if design_row(rows, first)[j * LANES] != design_row(rows, second)[j * LANES]:
            return False
    return at_row(rows.y, first) == at_row(rows.y, second)


cdef inline bint rests_on_few_rows(
    Model* model, const Rows* rows, const double* theta
) noexcept nogil:
    """At most p distinct rows are inliers, and some row is not. Any p rows lie on some fit."""
    cdef index* distinct = model.spare_rows
    cdef index g, i, k, count = 0
    cdef bint known, some_outlier = False
    cdef vec eta
    for g in range(rows.groups):
        predict(rows, g, 1, theta, &eta)
        for i in range(LANES):
            if lane(rows.weight[g], i) == 0:
                continue
            if not fabs(lane(rows.y[g] - eta, i)) <= INLIER_BOUND * theta[rows.p]:
                some_outlier = True
                continue
            known = False
            for k in range(count):
                known = known or is_same_row(rows, distinct[k], g * LANES + i)
            if not known:
                if count == rows.p:
                    return False
                distinct[count] = g * LANES + i
                count += 1
    return some_outlier


cdef inline Status judge_vanished_scale(
    Model* model, const Rows* rows, const double* theta
) noexcept nogil:
    """For a sigma that is down to the resolution of the data."""
    cdef index p = rows.p
    cdef PassInput at = pass_input(model, model.family, &model.likelihood, theta[p])
    if not eta_rounding(p, theta) < DROWNED * model.basis.data.typical:
        return COLLAPSED
    run_pass(model, rows, theta, model.family.passes.newton, &at, model.spare_sums)
    if model.spare_sums[total_at(p, NEWTON_INLIERS)] < majority(rows):
        return COLLAPSED
    return COLLAPSED if rests_on_few_rows(model, rows, theta) else EXACT_FIT
