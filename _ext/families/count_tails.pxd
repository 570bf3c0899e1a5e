# Both tails of short laws of counts, with one row in each lane.
#
# The Poisson, binomial, negative binomial and beta-binomial are Polya's urn laws. With alpha at 0
# for the first two, the ratio of the probability of k + 1 to that of k is
#
#     without trials    (1 + alpha k) mean / ((k + 1) (1 + alpha mean))
#     with m trials     (p + alpha k) (m - k) / ((k + 1) (q + alpha (m - k - 1)))
#
# The tail on the far side from the mean is summed outwards from y, so it keeps its digits however
# small it is. The other follows, since the two add up to 1 plus the probability of y.

from libc.math cimport NAN

from families.counts cimport Chances, logistic
from families.family cimport Density, Family, Observations
from simd.lanes cimport clamp, index, largest, splat, vec, vmax, vmin, where_less, where_zero
from simd.vecmath cimport vexp
from sums.rows cimport Saturated

cdef enum:
    TERMS_PER_CHECK = 4  # for the end of the tail

cdef extern from * nogil:
    const double NEGLIGIBLE_SHARE "1e-17"  # of a term in the sum
    const double RATIO_ETA_RANGE "200.0"  # beyond, a ratio is 0 or infinite to rounding


cdef struct Urn:
    bint has_trials
    double alpha
    vec trials
    vec success  # p; without trials, the mean
    vec failure  # q; without trials, 1 + alpha mean


cdef struct Tails:
    vec at_most
    vec at_least


cdef inline vec next_ratio(const Urn* urn, vec count, vec is_upper) noexcept nogil:
    """Of the probability one step further out, to that of `count`. 0 at an end of the support."""
    cdef vec k = count - (1 - is_upper), above, below, room = count
    if urn.has_trials:
        above = (urn.success + urn.alpha * k) * (urn.trials - k)
        below = (k + 1) * (urn.failure + urn.alpha * (urn.trials - k - 1))
        room = where_zero(is_upper, count, urn.trials - count)
    else:
        above, below = (1 + urn.alpha * k) * urn.success, (k + 1) * urn.failure
        room = where_zero(is_upper, count, splat(1))
    return where_zero(
        room, splat(0), where_zero(is_upper, below, above) / where_zero(is_upper, above, below))


cdef inline vec relative_tail(
    const Urn* urn, vec y, vec is_upper, vec wanted, index most_terms
) noexcept nogil:
    """The tail over the probability of y. NaN where it is not wanted, or needs more terms."""
    cdef vec term = wanted, tail = splat(1), count = y, step = 2 * is_upper - 1
    for _ in range(most_terms // TERMS_PER_CHECK):
        for _ in range(TERMS_PER_CHECK):
            term = where_zero(term, splat(0), term * next_ratio(urn, count, is_upper))
            tail += term
            count += step
        if not largest(term - NEGLIGIBLE_SHARE * tail) > 0:
            break
    tail = where_less(term, NEGLIGIBLE_SHARE * tail, tail, splat(NAN))
    return where_zero(wanted, splat(NAN), tail)


cdef inline Tails urn_tails(
    const Family* family, vec y, vec eta, vec trials, double alpha, index most_terms
) noexcept nogil:
    """NaN where y is not in the support, eta is NaN, or the law is too long."""
    cdef Urn urn = Urn(family.has_trials, alpha, trials, splat(0), splat(0))
    cdef Chances chances
    cdef vec mean
    if family.has_trials:
        chances = logistic(clamp(eta, RATIO_ETA_RANGE))
        urn.success, urn.failure, mean = chances.success, chances.failure, trials * chances.success
    else:
        urn.success = mean = vexp(clamp(eta, RATIO_ETA_RANGE))
        urn.failure = 1 + alpha * mean

    cdef vec wanted = where_less((y - y) + (eta - eta), splat(1), splat(1), splat(0))  # are finite
    wanted *= family.in_support(where_zero(wanted, splat(0), y), trials)
    y, eta = where_zero(wanted, splat(0), y), where_zero(wanted, splat(0), eta)
    cdef Saturated saturated = family.saturated(y, trials)
    cdef Observations row = Observations(1, &y, &trials, &saturated, NULL, &eta, alpha, NULL, NULL)
    cdef Density density
    family.log_density(&row, &density)

    cdef vec is_upper = where_less(mean, y, splat(1), splat(0)), own = vexp(density.log.value)
    cdef vec far = vmin(splat(1), own * relative_tail(&urn, y, is_upper, wanted, most_terms))
    cdef vec near = vmin(splat(1), vmax(own, 1 - far + own))
    return Tails(where_zero(is_upper, far, near), where_zero(is_upper, near, far))
