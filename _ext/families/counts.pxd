# Poisson and binomial log-probabilities that stay accurate for large counts: the saddle-point
# form of Loader (2000), log p = saturated log-likelihood - half the deviance.

from libc.math cimport sqrt

from simd.lanes cimport (
    LANES, gathered, index, lane, nearest_integer, splat, vabs, vec, vmax, vmin, where_less,
    where_zero,
)
from simd.vecmath cimport (
    ATANH_RANGE, HALF_LOG_TWO_PI, LARGEST_LOG_ARGUMENT, atanh_tail, bounded_log, exp_weight, vlog,
    vlog1p,
)


cdef struct Chances:
    vec success
    vec failure
    vec log_success
    vec log_failure


cdef inline Chances logistic(vec eta) noexcept nogil:
    cdef vec odds = exp_weight(-vabs(eta)).value
    cdef vec likely = splat(1) / (1 + odds)
    cdef vec log_likely = -vlog1p(odds)
    cdef Chances chances
    chances.success = where_less(eta, splat(0), odds * likely, likely)
    chances.failure = where_less(eta, splat(0), likely, odds * likely)
    chances.log_success = log_likely + vmin(eta, splat(0))
    chances.log_failure = log_likely - vmax(eta, splat(0))
    return chances


cdef inline vec is_count(vec y) noexcept nogil:
    """1 for a non-negative integer, else 0."""
    return where_less(splat(0), vabs(nearest_integer(vabs(y)) - y), splat(0), splat(1))


cdef inline vec log_half_more(vec k) noexcept nogil:
    """The usual continuity correction, which gives a count of 0 a logarithm."""
    return vlog(vmin(k, splat(LARGEST_LOG_ARGUMENT)) + 0.5)


cdef inline double count_density_unit(double typical) noexcept nogil:
    """A count's likeliest value has a probability of about 1 / its standard deviation."""
    return sqrt(1 + typical)


cdef inline vec log_count(vec k) noexcept nogil:
    return vlog(vmin(vmax(k, splat(1)), splat(LARGEST_LOG_ARGUMENT)))


cdef inline vec half_deviance(vec k, vec mean, vec log_mean) noexcept nogil:
    """k log(k / mean) + mean - k, without cancellation where k is near the mean."""
    cdef vec gap = k - mean
    cdef vec s = gap / (k + mean)
    return where_less(
        vabs(s), splat(ATANH_RANGE), gap * s + 2 * k * atanh_tail(s),
        k * (log_count(k) - log_mean) - gap,
    )


cdef inline vec cell_deviance(vec k, vec mean, vec gap) noexcept nogil:
    """`half_deviance` for any real k >= 0 and a positive mean, given gap = k - mean precisely."""
    cdef vec s = gap / (k + mean)
    cdef vec log_ratio = bounded_log(k / mean)
    return where_less(
        vabs(s), splat(ATANH_RANGE), gap * s + 2 * k * atanh_tail(s), k * log_ratio - gap)


cdef inline vec poisson_saturated(vec k) noexcept nogil:
    """k log k - k - log k!: the log-probability of k when the mean is k."""
    # Stirling's series needs k >= 16 to reach rounding.
    cdef const double* small = [
        0.0, -1.0, -1.3068528194400546, -1.4959226032237258, -1.6328763858683832,
        -1.7403021806115442, -1.828694396641771, -1.9037903176782212, -1.9690705693065629,
        -2.0268062840554952, -2.0785616431350586, -2.12545984509181, -2.168334698205882,
        -2.207822206123445, -2.244418568125061, -2.2785183673077407, 0.0,
    ]
    cdef const double* entries[LANES]
    cdef vec limit = splat(16), capped = vmin(k, limit)
    cdef index i
    for i in range(LANES):
        entries[i] = small + <index>lane(capped, i)
    cdef vec inverse = splat(1) / vmax(k, limit)
    cdef vec t = inverse * inverse
    cdef vec series = inverse * (1 / 12.0 - t * (1 / 360.0 - t * (1 / 1260.0 - t * (
        1 / 1680.0 - t * (1 / 1188.0 - t * (691 / 360360.0))))))
    return where_less(
        k, limit, gathered(entries, 0), -HALF_LOG_TWO_PI - 0.5 * log_count(k) - series)


cdef inline vec binomial_saturated(vec k, vec trials) noexcept nogil:
    return poisson_saturated(k) + (poisson_saturated(trials - k) - poisson_saturated(trials))


cdef inline vec binomial_half_deviance(
    vec k, vec trials, const Chances* chances
) noexcept nogil:
    cdef vec log_trials = vlog(trials)
    cdef vec general = (
        half_deviance(k, trials * chances.success, log_trials + chances.log_success)
        + half_deviance(trials - k, trials * chances.failure, log_trials + chances.log_failure)
    )
    return where_zero(k, -trials * chances.log_failure, general)
