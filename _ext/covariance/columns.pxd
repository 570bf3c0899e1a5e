# What the search must know of each column: how finely it is rounded, and whether it has many ties.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from covariance.points cimport LEAST_CLOUD, Points
from design.dataset cimport Dataset
from rule.ties cimport TIE_TOLERANCE, tie_tolerance
from runtime.quantiles cimport keep_between, weighted_median
from simd.lanes cimport LANES, index, splat, total, vabs, vec, where_less, where_zero

cdef extern from * nogil:
    # In spreads. A column that was computed from others is off by some hundreds of roundings.
    const double LEAST_ROUNDING "1e-12"
    const double CENTRE_ROUNDINGS "8.0"  # of a large centre, which every value carries
    # A column is discrete if this share of the rows has its median, unless the others are few. Even
    # then it is, if of those...
    const double MEDIAN_SHARE "0.3"
    const double NEXT_LEVEL_SHARE "0.125"  # ...this share is exactly one spread from it


cdef struct Columns:
    double* rounding  # of each column's values, in spreads
    bint* discrete  # it has a few levels, or one value in many rows
    bint any_discrete


cdef inline void merge_rounded_ties(Points* points, Dataset* data, double reach) noexcept nogil:
    """Where a column's spread is only the rounding of its tied rows, the others give a new one."""
    cdef vec* size = points.distance
    cdef vec* column
    cdef double tolerance, spread
    cdef index g, j, count, p = points.p
    for j in range(p if reach * TIE_TOLERANCE > 1 else 0):
        column, spread = points.x + j, data.scaling.spread[j]
        for g in range(points.groups):
            size[g], points.member[g] = vabs(column[g * p]) * spread, points.weight[g]
        tolerance = tie_tolerance(size, points.weight, points.groups)
        if spread < tolerance:
            count = keep_between(
                <double*>size, <double*>points.member, points.groups * LANES, tolerance, INFINITY)
            data.scaling.spread[j] = weighted_median(<double*>size, <double*>points.member, count)
            for g in range(points.groups):
                column[g * p] = where_less(
                    vabs(column[g * p]), splat(tolerance / spread), splat(0),
                    column[g * p] * (spread / data.scaling.spread[j]))


cdef inline void describe_columns(
    Columns* columns, const Dataset* data, const Points* points
) noexcept nogil:
    cdef vec size, at_median, at_next
    cdef bint has_levels
    cdef double others
    cdef index g, j
    columns.any_discrete = False
    for j in range(points.p):
        columns.rounding[j] = LEAST_ROUNDING + min(
            CENTRE_ROUNDINGS * DBL_EPSILON * fabs(data.scaling.centre[j]) / data.scaling.spread[j],
            1.0)
        at_median = at_next = splat(0)
        for g in range(points.groups):
            size = vabs(points.x[g * points.p + j])
            at_median += where_zero(size, points.weight[g], splat(0))
            at_next += where_less(
                vabs(size - 1), splat(columns.rounding[j]), points.weight[g], splat(0))
        others = points.total_weight - total(at_median)
        has_levels = total(at_next) >= max(NEXT_LEVEL_SHARE * others, 2.0)
        columns.discrete[j] = (
            total(at_median) >= MEDIAN_SHARE * points.total_weight
            and (has_levels or others >= LEAST_CLOUD * points.total_weight))
        columns.any_discrete |= columns.discrete[j]
