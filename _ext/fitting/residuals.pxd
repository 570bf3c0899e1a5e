# Comparisons of two fits of a location-scale family by their standard residuals, on the sample.
#
# They turn on one question: are the rows that one fit gives up a group of outliers, or a tail?

from libc.math cimport fabs, log

from objective.gaussian_passes cimport INLIER_BOUND, standard_residual
from simd.lanes cimport clamp, index, splat, total, vabs, vec, where_less
from simd.vecmath cimport NEAR_ZERO, exp_weight, vexp
from starts.adequacy cimport GAP_SHARE
from starts.leverage cimport HIGH_LEVERAGE_WEIGHT, LEAST_CLOUD
from sums.rows cimport Rows, coefficient_count, predict, predict_log_scale_ratio

cdef extern from * nogil:
    # In sigmas. Rows past the first are doubtful, and those past the second clearly outliers.
    const double DOUBTFUL "2.0"
    const double CLEAR "5.0"
    # The next three, like GAP_SHARE, were set on real tables.
    const double ONE_SIDED "0.4"  # the mean sign
    # The excess over DOUBTFUL has a squared coefficient of variation near 1 in a tail, and less in
    # a cluster. The more of the rows a group holds, the tighter it must be.
    const double BUNCHED "0.5"
    const double BUNCHED_PER_SHARE "0.14"
    const double TILTING_SHARE "0.04"  # fewer rows cannot tilt a robust fit


cdef struct Band:
    # Sums over some doubtful rows.
    vec weight
    vec sign
    vec short_of_clear
    vec excess
    vec squared_excess


cdef inline Band empty_band() noexcept nogil:
    cdef Band band
    band.weight = band.sign = band.short_of_clear = band.excess = band.squared_excess = splat(0)
    return band


cdef inline vec within(vec residual, double bound, vec value) noexcept nogil:
    """The value where |residual| is at most the bound, and 0 elsewhere."""
    return where_less(splat(bound), vabs(residual), splat(0), value)


cdef inline vec beyond(vec residual, double bound, vec value) noexcept nogil:
    return where_less(splat(bound), vabs(residual), value, splat(0))


cdef inline void add_to_band(Band* band, vec residual, vec weight) noexcept nogil:
    cdef vec excess = vabs(residual) - DOUBTFUL
    band.weight += weight
    band.sign += where_less(residual, splat(0), -weight, weight)
    band.short_of_clear += within(residual, CLEAR, weight)
    band.excess += weight * excess
    band.squared_excess += weight * excess * excess


cdef inline double mean_sign(const Band* band) noexcept nogil:
    """The absolute value of the residuals' mean sign; 1 for no rows."""
    return fabs(total(band.sign)) / total(band.weight) if total(band.weight) > 0 else 1


cdef inline bint has_gap(const Band* band) noexcept nogil:
    return total(band.short_of_clear) < GAP_SHARE * total(band.weight)


cdef inline bint is_group(const Band* band, const Rows* rows) noexcept nogil:
    """The rows lie beyond a gap, or bunch together, as a tail does not."""
    cdef double weight = total(band.weight)
    cdef double limit = min(BUNCHED, BUNCHED_PER_SHARE * rows.total_weight / (weight + NEAR_ZERO))
    return has_gap(band) or (
        weight * total(band.squared_excess) < (1 + limit) * total(band.excess) ** 2)


cdef inline double least_cloud(const Rows* rows) noexcept nogil:
    """The weight of the smallest group that could tilt a fit."""
    return max(TILTING_SHARE * rows.total_weight, LEAST_CLOUD)


cdef inline void find_residuals(
    const Rows* rows, const double* coef, const double* scale_theta, vec* out
) noexcept nogil:
    """The residuals from the mean at `coef`, in the sigmas of `scale_theta`."""
    cdef vec ratio, inverse_sigma = splat(1 / scale_theta[coefficient_count(rows)])
    cdef index g
    predict(rows, 0, rows.groups, coef, out)
    for g in range(rows.groups):
        ratio = splat(1)
        if rows.q:
            predict_log_scale_ratio(rows, g, 1, scale_theta, &ratio)
            ratio = vexp(-ratio)
        out[g] = standard_residual(rows.y[g], out[g], inverse_sigma * ratio)


cdef inline double log_core_scale(
    const Rows* rows, const vec* residual, double sigma, double beta
) noexcept nogil:
    """The gamma-divergence's update of sigma. Unlike DPD's, outliers do not inflate it."""
    cdef vec weight, weights = splat(0), squares = splat(0)
    cdef index g
    for g in range(rows.groups):
        weight = rows.weight[g] * exp_weight(-0.5 * beta * residual[g] * residual[g]).value
        weights += weight
        squares += weight * residual[g] * residual[g]
    return log(sigma) + 0.5 * log((1 + beta) * total(squares) / total(weights) + NEAR_ZERO)


cdef inline bint follows_cloud(
    const Rows* rows, const vec* mallows_weight, const vec* own, const vec* other, double absorbed,
    bint needs_gap,
) noexcept nogil:
    """Whether a remote group makes up half of the weight that a fit has `absorbed`.

    That is the weight of its inliers beyond a rival's. `own` and `other` are their residuals.
    """
    cdef Band band = empty_band()
    cdef vec f, flagged = splat(0)
    cdef index g
    for g in range(rows.groups):
        f = rows.weight[g]
        f = where_less(mallows_weight[g], HIGH_LEVERAGE_WEIGHT * f, f, splat(0))
        f = within(own[g], INLIER_BOUND, beyond(other[g], DOUBTFUL, f))
        add_to_band(&band, other[g], f)
        flagged += beyond(other[g], INLIER_BOUND, f)
    return total(flagged) >= max(least_cloud(rows), 0.5 * absorbed) and (
        mean_sign(&band) >= ONE_SIDED and (has_gap(&band) if needs_gap else is_group(&band, rows)))


cdef inline double extra_squares(const Rows* rows, const vec* own, const vec* other) noexcept nogil:
    """A fit's sum of squares less a rival's, on the rival's inliers and over its mean square."""
    cdef vec f, moved, count = splat(0), squares = splat(0), moved_squares = splat(0)
    cdef index g
    for g in range(rows.groups):
        f, moved = within(other[g], INLIER_BOUND, rows.weight[g]), clamp(own[g], 2 * CLEAR)
        count += f
        squares += f * other[g] * other[g]
        moved_squares += f * moved * moved
    return (total(moved_squares) / (total(squares) + NEAR_ZERO) - 1) * total(count)
