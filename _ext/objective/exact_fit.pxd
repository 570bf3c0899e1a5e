# Telling an exact fit, where the data truly has no noise, from other ways in which most of the
# weight can lie on one hyperplane: a few heavy or repeated rows, or a response with many ties.

from libc.math cimport INFINITY, fabs

from objective.gaussian_passes cimport INLIER_BOUND
from objective.model cimport Model, eta_rounding
from runtime.quantiles cimport WEIGHT_SLACK, lower_median, sort
from runtime.status cimport COLLAPSED, EXACT_FIT, Status
from simd.lanes cimport LANES, index, lane, vec
from simd.vecmath cimport NEAR_INFINITY
from sums.rows cimport Rows, at_row, coefficient_count, design_row, majority, predict

cdef enum:
    EXAMINED = 1024  # responses on the fit, and as many off it: enough to show ties
    FEW_OFF = 2  # so few rows off the fit are outliers, whatever the response

cdef extern from * nogil:
    # If eta is rounded by more than this share of a typical response, a few huge rows have drowned
    # the digits of the others, which then only seem to lie on the fit.
    const double DROWNED "1e-6"
    const double NEXT_LEVEL "1.5"  # steps of a rounded response; a nearer row is its next value
    const double CONSTANT_OFF_SHARE "0.1"  # a response with more other values is not a constant


cdef enum Plane:
    MINORITY  # holds less than the majority of the weight
    FEW_ROWS  # any p distinct rows lie on some hyperplane
    TIES
    NOISELESS


cdef struct Side:
    # The rows on a fit, or those off it.
    index rows
    double weight
    index examined
    double y[EXAMINED]


cdef struct Census:
    Side on
    Side off
    index distinct  # rows on the fit, up to p + 1
    double nearest  # of the rows off it
    double distances[EXAMINED]


cdef inline bint is_same_row(const Rows* rows, index first, index second) noexcept nogil:
    cdef index j
    for j in range(rows.p - 1, -1, -1):
        if design_row(rows, first)[j * LANES] != design_row(rows, second)[j * LANES]:
            return False
    return at_row(rows.y, first) == at_row(rows.y, second)


cdef inline void count_distinct(
    Model* model, const Rows* rows, index row, Census* census
) noexcept nogil:
    cdef index k
    if census.distinct > rows.p:
        return
    for k in range(census.distinct):
        if is_same_row(rows, model.spare_rows[k], row):
            return
    if census.distinct < rows.p:
        model.spare_rows[census.distinct] = row
    census.distinct += 1


cdef inline void take_census(
    Model* model, const Rows* rows, const double* theta, Census* census
) noexcept nogil:
    cdef double distance, bound = INLIER_BOUND * theta[coefficient_count(rows)]
    cdef index g, i, stride = rows.groups * LANES // EXAMINED + 1
    cdef Side* side
    cdef vec eta
    census.on.rows = census.on.examined = census.off.rows = census.off.examined = 0
    census.on.weight, census.off.weight, census.distinct, census.nearest = 0, 0, 0, INFINITY
    for g in range(rows.groups):
        predict(rows, g, 1, theta, &eta)
        for i in range(LANES):
            if lane(rows.weight[g], i) == 0:
                continue
            distance = fabs(lane(rows.y[g] - eta, i))
            if not distance < NEAR_INFINITY:  # NaN too
                distance = NEAR_INFINITY
            side = &census.on if distance <= bound else &census.off
            if side == &census.on:
                count_distinct(model, rows, g * LANES + i, census)
            else:
                census.nearest = min(census.nearest, distance)
            if side.rows % stride == 0:
                side.y[side.examined] = lane(rows.y[g], i)
                if side == &census.off:
                    census.distances[side.examined] = distance
                side.examined += 1
            side.rows += 1
            side.weight += lane(rows.weight[g], i)


cdef inline bint is_on_few_rows(Model* model, const Rows* rows, const double* theta) noexcept nogil:
    cdef Census census
    take_census(model, rows, theta, &census)
    return census.distinct <= rows.p and census.off.rows > 0


cdef inline index count_levels(double* values, index count, double* least_step) noexcept nogil:
    """Distinct values. Also lowers `least_step` to the least gap between two of them."""
    cdef index i, levels = 1
    sort(values, count)
    for i in range(1, count):
        if values[i] > values[i - 1]:
            levels, least_step[0] = levels + 1, min(least_step[0], values[i] - values[i - 1])
    return levels


cdef inline Plane classify_plane(
    Model* model, const Rows* rows, const double* theta
) noexcept nogil:
    """By the inliers of theta."""
    cdef Census census
    cdef double both[2 * EXAMINED]
    cdef double step = INFINITY
    cdef index i
    take_census(model, rows, theta, &census)
    if census.on.weight < majority(rows) * WEIGHT_SLACK:
        return MINORITY
    if census.on.rows <= rows.p:
        return FEW_ROWS
    if census.off.rows == 0 or max(<double>census.off.rows, census.off.weight) <= FEW_OFF:
        return NOISELESS
    cdef index levels = count_levels(census.on.y, census.on.examined, &step)
    if levels > 1 and census.distinct <= rows.p:
        return FEW_ROWS
    if 2 * levels > census.on.examined:
        return NOISELESS

    for i in range(census.on.examined):
        both[i] = census.on.y[i]
    for i in range(census.off.examined):
        both[census.on.examined + i] = census.off.y[i]
    count_levels(both, census.on.examined + census.off.examined, &step)
    if census.nearest <= NEXT_LEVEL * step:
        return TIES
    # A constant has few outliers, and a gap before them. A response that is mostly 0 has neither.
    if levels == 1 and not (
        census.off.weight <= CONSTANT_OFF_SHARE * rows.total_weight
        and 2 * census.nearest > lower_median(census.distances, census.off.examined)
    ):
        return TIES
    return NOISELESS


cdef inline Status judge_vanished_scale(
    Model* model, const Rows* rows, const double* theta
) noexcept nogil:
    """For a sigma that is down to the resolution of the data."""
    if not eta_rounding(rows.p, theta) < DROWNED * model.basis.data.typical:
        return COLLAPSED
    return EXACT_FIT if classify_plane(model, rows, theta) == NOISELESS else COLLAPSED
