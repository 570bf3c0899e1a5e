# Cheap signs in the best account so far that another could beat it. They only save time.

from libc.math cimport sqrt

from rule.mixture cimport Mixture
from rule.subject cimport Subject
from simd.lanes cimport index, splat, total, vec, where_less, where_zero

cdef extern from * nogil:
    const double DOUBTFUL_SCORE "2.0"  # with less, the wider law gains under 2
    const double FEW_ROWS "60.0"  # in fewer, that score misses a dispersion too often
    const double NEAR_SQUARE "50.0"  # of a residual; a tail reaches no farther without a high score
    const double DOUBTFUL_OUTLIERS "0.15"  # times the root of n; fewer near ones hide no dispersion
    const double DOUBTFUL_UNITY "2.6"  # a third of the rows at 5 sigma give under 2


cdef struct Shape:
    # Of an account's residuals.
    double near_outliers  # their weight
    double unity  # of the good rows: see `unity_of`
    double dispersion_score


cdef inline double unity_of(vec count, vec second, vec third, vec fourth) noexcept nogil:
    """Kurtosis less squared skewness, from sums of powers: 3 if normal, and 1 at two points."""
    cdef double squares = total(second)
    return total(count) * (total(fourth) - total(third) ** 2 / squares) / squares ** 2


cdef inline Shape shape_of(const Mixture* mixture) noexcept nogil:
    cdef const Subject* subject = mixture.subject
    cdef vec zero = splat(0), near = zero, count = zero, second = zero, third = zero, fourth = zero
    cdef vec weight, square
    cdef index g
    for g in range(subject.groups):
        weight = where_less(mixture.square[g], splat(NEAR_SQUARE), subject.frequency[g], zero)
        near += weight * (1 - mixture.good[g])
        weight, square = weight * mixture.good[g], where_zero(weight, zero, mixture.square[g])
        count += weight
        second += weight * square
        third += weight * square * mixture.deleted[g] * mixture.height[g]
        fourth += weight * square * square
    cdef double unity = unity_of(count, second, third, fourth)
    return Shape(total(near), unity, mixture.rows.dispersion_score)


cdef inline bint may_hide_group(const Shape* shape) noexcept nogil:
    return not shape.unity > DOUBTFUL_UNITY


cdef inline bint may_hide_dispersion(const Shape* shape, double rows) noexcept nogil:
    return rows < FEW_ROWS or shape.dispersion_score > DOUBTFUL_SCORE or (
        shape.near_outliers > DOUBTFUL_OUTLIERS * sqrt(rows))
