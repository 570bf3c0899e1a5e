# The Gaussian's wider law: log sigma is linear in an index of the fitted mean.
#
# The index is linear in the mean near its median, and logarithmic far from it. So one slope serves
# noise that grows gently, and noise in proportion to a power of a tall peak.

from libc.math cimport INFINITY, fabs

from runtime.quantiles cimport keep_between, weighted_median
from simd.lanes cimport (
    LANES, index, largest, splat, total, vabs, vec, vmax, vmin, where_less, where_zero
)
from simd.vecmath cimport NEAR_ZERO, vexp, vlog1p

cdef enum:
    MOST_SLOPE_STEPS = 8

cdef extern from * nogil:
    const double STEEPEST "2.0"  # twice the slope of a constant relative error
    const double SETTLED_SLOPE "0.02"
    const double LONGEST_SLOPE_STEP "0.5"
    # Of the index's unit over the range of the means. It bounds the ratio of the weights.
    const double LEAST_UNIT "1e-3"
    const double LARGEST_MEAN "1e150"


cdef struct Trend:
    # log sigma = intercept + slope t, where t = sign(u) log(1 + |u|) and u = (mean - centre) / unit
    double centre
    double unit
    double lowest  # a mean is first brought into the range of the good rows'
    double highest
    double intercept
    double slope


cdef struct TrendRows:
    index groups
    const vec* weight
    const vec* mean
    const vec* residual
    const vec* room  # the share of a residual's variance that the fit leaves
    vec* index


cdef inline double median_of(
    const vec* weight, index groups, vec* values, vec* scratch
) noexcept nogil:
    """Overwrites the values."""
    cdef index g
    for g in range(groups):
        values[g], scratch[g] = where_zero(weight[g], splat(INFINITY), values[g]), weight[g]
    cdef index count = keep_between(
        <double*>values, <double*>scratch, groups * LANES, -INFINITY, INFINITY)
    return weighted_median(<double*>values, <double*>scratch, count)


cdef inline bint find_index(
    Trend* trend, const TrendRows* rows, double sigma, vec* scratch
) noexcept nogil:
    """From a fit with one sigma. Returns whether the means vary."""
    cdef vec* values = rows.index
    cdef vec low = splat(LARGEST_MEAN), high = -low, count = splat(0), spread = count, mean, u
    cdef index g
    for g in range(rows.groups):
        values[g] = vmax(vmin(rows.mean[g], splat(LARGEST_MEAN)), splat(-LARGEST_MEAN))
        low = vmin(where_zero(rows.weight[g], low, values[g]), low)
        high = vmax(where_zero(rows.weight[g], high, values[g]), high)
    trend.lowest, trend.highest, trend.slope = -largest(-low), largest(high), 0
    if not trend.highest - trend.lowest > LEAST_UNIT * sigma:
        return False
    trend.centre = median_of(rows.weight, rows.groups, values, scratch)
    for g in range(rows.groups):
        values[g] = vmin(vabs(rows.mean[g] - trend.centre), splat(LARGEST_MEAN))
        count += rows.weight[g]
        spread += rows.weight[g] * values[g]
    # Where most means are equal, as on the floor under a peak, those within the noise are too.
    trend.unit = max(
        median_of(rows.weight, rows.groups, values, scratch),
        min(sigma, total(spread) / total(count)), LEAST_UNIT * (trend.highest - trend.lowest))
    for g in range(rows.groups):
        mean = vmax(vmin(rows.mean[g], splat(trend.highest)), splat(trend.lowest))
        u = (mean - trend.centre) * (1 / trend.unit)
        values[g] = where_less(u, splat(0), splat(-1), splat(1)) * vlog1p(vabs(u))
    return True


cdef inline void fit_slope(Trend* trend, const TrendRows* rows) noexcept nogil:
    """By Newton's method on the restricted likelihood, with the intercept profiled out."""
    cdef vec zero = splat(0), count = zero, centre = zero, squares, first, second, t, square
    cdef double mean, step
    cdef index g
    for g in range(rows.groups):
        count += rows.weight[g] * rows.room[g]
        centre += rows.weight[g] * rows.room[g] * rows.index[g]
    for _ in range(MOST_SLOPE_STEPS):
        squares = first = second = zero
        for g in range(rows.groups):
            t = rows.index[g]
            square = rows.weight[g] * rows.residual[g] * rows.residual[g]
            square *= vexp(-2 * trend.slope * t)
            squares += square
            first += square * t
            second += square * t * t
        mean = total(first) / total(squares)
        step = (mean - total(centre) / total(count)) / (
            2 * max(total(second) / total(squares) - mean * mean, NEAR_ZERO))
        if not fabs(step) < INFINITY:
            return
        step = max(min(step, LONGEST_SLOPE_STEP), -LONGEST_SLOPE_STEP)
        trend.slope = max(min(trend.slope + step, STEEPEST), -STEEPEST)
        if fabs(step) < SETTLED_SLOPE or fabs(trend.slope) == STEEPEST:
            return
