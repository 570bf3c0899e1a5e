# What the search must know of each column: how finely it is rounded, and whether it has many ties.

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs

from covariance.points cimport LEAST_CLOUD, Points
from design.dataset cimport Dataset
from simd.lanes cimport index, splat, total, vabs, vec, where_less, where_zero

cdef extern from * nogil:
    # In spreads. A column that was computed from others is off by some hundreds of roundings.
    const double LEAST_ROUNDING "1e-12"
    const double CENTRE_ROUNDINGS "8.0"  # of a large centre, which every value carries
    # A column is discrete if this share of the rows has its median, and of the others...
    const double MEDIAN_SHARE "0.3"
    const double NEXT_LEVEL_SHARE "0.125"  # ...this share is exactly one spread from it


cdef struct Columns:
    double* rounding  # of each column's values, in spreads
    bint* discrete  # it has a few levels, or is an amount that is mostly 0
    bint any_discrete


cdef inline void describe_columns(
    Columns* columns, const Dataset* data, const Points* points
) noexcept nogil:
    cdef vec size, at_median, at_next, under
    cdef bint has_levels, is_mostly_zero
    cdef double others
    cdef index g, j
    columns.any_discrete = False
    for j in range(points.p):
        columns.rounding[j] = LEAST_ROUNDING + min(
            CENTRE_ROUNDINGS * DBL_EPSILON * fabs(data.scaling.centre[j]) / data.scaling.spread[j],
            1.0)
        at_median = at_next = under = splat(0)
        for g in range(points.groups):
            size = vabs(points.x[g * points.p + j])
            at_median += where_zero(size, points.weight[g], splat(0))
            under += where_less(points.x[g * points.p + j], splat(0), points.weight[g], splat(0))
            at_next += where_less(
                vabs(size - 1), splat(columns.rounding[j]), points.weight[g], splat(0))
        others = points.total_weight - total(at_median)
        has_levels = total(at_next) >= max(NEXT_LEVEL_SHARE * others, 2.0)
        is_mostly_zero = (
            data.scaling.centre[j] == 0 and total(under) == 0
            and others >= LEAST_CLOUD * points.total_weight)
        columns.discrete[j] = (
            total(at_median) >= MEDIAN_SHARE * points.total_weight
            and (has_levels or is_mostly_zero))
        columns.any_discrete |= columns.discrete[j]
