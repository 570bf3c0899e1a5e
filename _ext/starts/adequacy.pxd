# How well a fit describes the data, for families other than location-scale ones.
#
# The sums here do not depend on beta or the divergence, so they compare any two fits of a model.
# The chief one is minus twice the log-likelihood, with each row's deviance capped, and without the
# rows of high leverage: outliers cost every fit the same, and a remote cloud has no vote.

from libc.math cimport log

from families.family cimport Assessment, Density, Family, Observations
from objective.passes cimport observe
from runtime.context cimport ROW_WORK, Context, poll
from runtime.quantiles cimport WEIGHT_SLACK
from simd.lanes cimport index, splat, total, vec, vmin, where_less, where_zero
from sums.rows cimport BLOCK, Rows, blocks_of, majority, predict

cdef extern from * nogil:
    const double DEVIANCE_CAP "9.0"  # three standard deviations
    const double VOTING_WEIGHT "0.01"  # a Mallows weight, at three times the majority's distance^2
    const double GAP_SHARE "0.2"  # with fewer of the doubtful rows short of clear, there is a gap
    # In caps of deviance. A fit to the core of a long-tailed law leaves many rows short of this,
    # even in a small sample, unless it rejects over MOST_FAR_SHARE of them.
    const double FAR_DEVIANCE "6.0"
    const double MOST_FAR_SHARE "0.35"
    const double KEPT_INFORMATION "0.5"  # a fit with less than this share of a rival's is too sure


cdef struct Adequacy:
    double capped_loss
    double inliers  # the weight of the rows under the cap
    bint has_far_outliers  # they are a clear minority, and lie beyond a wide gap
    double information  # of the voting rows, each up to 1; it vanishes as a fit nears separation


cdef inline double deviance_cap(const Family* family, const Rows* rows) noexcept nogil:
    """Higher where events are rare, or a fit would gain by rejecting every one of them."""
    if not family.discrete:
        return DEVIANCE_CAP
    cdef vec above = splat(0), below = splat(0), trials = splat(1)
    cdef index g
    for g in range(rows.groups):
        if rows.trials != NULL:
            trials = rows.trials[g]
        above += where_zero(rows.y[g], splat(0), rows.weight[g])
        below += rows.weight[g] * family.in_support(rows.y[g] + 1, trials)
    cdef double events = max(min(total(above), total(below)), 1.0)
    return DEVIANCE_CAP + 2 * log(max(rows.total_weight / events, 1.0))


cdef inline Adequacy measure_adequacy(
    Context* context, const Family* family, const Rows* rows, const vec* mallows_weight,
    double cap, const double* theta,
) noexcept nogil:
    cdef vec eta[BLOCK]
    cdef Density density[BLOCK]
    cdef Assessment found[BLOCK]
    cdef Observations seen
    cdef vec f, vote, deviance, zero = splat(0), most = splat(cap)
    cdef vec capped = zero, inliers = zero, information = zero, far = zero
    cdef index block, first, groups, g
    for block in range(blocks_of(rows.groups)):
        first = block * BLOCK
        groups = min(<index>BLOCK, rows.groups - first)
        predict(rows, first, groups, theta, eta)
        seen = observe(rows, first, groups, eta, theta[rows.p])
        family.log_density(&seen, density)
        family.assess(&seen, density, found)
        for g in range(groups):
            f, deviance = rows.weight[first + g], vmin(found[g].deviance, most)
            vote = where_less(VOTING_WEIGHT * f, mallows_weight[first + g], f, zero)
            capped += vote * (deviance - 2 * found[g].saturated)
            information += vote * vmin(density[g].information, splat(1))
            inliers += where_less(deviance, most, f, zero)
            far += where_less(found[g].deviance, FAR_DEVIANCE * most, zero, f)
    poll(context, rows.groups * 8 * (rows.p + ROW_WORK))
    cdef double outliers = rows.total_weight - total(inliers)
    cdef bint has_far_outliers = (
        0 < (1 - GAP_SHARE) * outliers < total(far) * WEIGHT_SLACK
        and outliers * WEIGHT_SLACK < MOST_FAR_SHARE * rows.total_weight)
    return Adequacy(total(capped), total(inliers), has_far_outliers, total(information))


cdef inline bint describes_minority(const Adequacy* fit, const Rows* rows) noexcept nogil:
    return fit.inliers < majority(rows) * WEIGHT_SLACK


cdef inline bint is_outdone(const Adequacy* fit, const Adequacy* other, index p) noexcept nogil:
    """On clean data a fit at beta = 1 is behind the likelihood's by about p. Twice that, and the
    noise of a few rows, is more than robustness costs."""
    return fit.capped_loss > other.capped_loss + 2 * p + 6


cdef inline bint is_inadequate(
    const Family* family, const Adequacy* fit, const Adequacy* best, index p
) noexcept nogil:
    """A large alpha takes in many far outliers for less than the cap, and is no better for it."""
    return is_outdone(fit, best, p) and not (family.has_dispersion and fit.has_far_outliers)


cdef inline bint nearly_separates(
    const Adequacy* fit, const Adequacy* likelihood, index p
) noexcept nogil:
    """It has set rows aside until the rest are all but certain, and is worse for it."""
    return fit.information < KEPT_INFORMATION * likelihood.information and (
        is_outdone(fit, likelihood, p))
