# A cut through the valley between the bulk and a near cloud.
#
# Distances cannot separate a cloud that overlaps the bulk's outer shell, but its own direction
# can. A mixture of two normal laws is fitted to the projection by EM, which also turns the
# direction to Fisher's discriminant. The cut stands if there is a second mode.

from libc.math cimport INFINITY, exp, log, sqrt

from covariance.columns cimport Columns
from covariance.ellipsoid cimport DISCRETE_BLUR, Ellipsoid
from covariance.points cimport LEAST_CLOUD, Points, project_points, select_members, weight_inside
from covariance.projections cimport (
    Pursuit, mean_multiple_of_z, measure_along, normalise, project
)
from runtime.linalg cimport dot, packed
from simd.lanes cimport index, splat, total, vabs, vec, vmax, where_less
from simd.vecmath cimport exp_weight, vlog1p

cdef enum:
    MOST_EM_STEPS = 40
    BISECTIONS = 30  # of the span between the two centres, to find the cut

cdef extern from * nogil:
    const double STILL "1e-5"  # a rise of the mean log-likelihood that ends EM
    # Of the bulk's variance. A few rows that coincide by chance must not look like a cloud.
    const double LEAST_VARIANCE_RATIO "0.1"
    const double LEAST_VARIANCE "1e-20"
    # Twice the log-likelihood ratio must pass this, and so much more for each column, since the
    # search finds deeper chance valleys in more of them. It is divided by the bulk's share, since
    # a wrong cut does more harm the more it takes.
    const double LEAST_EVIDENCE "7.0"
    const double EVIDENCE_PER_COLUMN "5.0"
    # Of the cloud's peak. A fifth of the rows, with the bulk's spread, pass from 3.5 sigma on.
    const double DEEP_VALLEY "0.75"
    # Of the rows. A larger mode behind a shallow valley is mostly the shoulder of a skewed law.
    const double LARGEST_SHALLOW_CLOUD "0.25"
    const double COUNT_NOISE "0.05"  # what a height from counts of rows may be too large by
    const double NEARBY "0.5"  # times the bulk's variance: a window narrower than its valley
    const double NEAREST_CUT "2.0"  # in the bulk's sigma; a nearer one would take its tail too


cdef struct Component:
    double share
    double centre
    double variance


cdef struct Mixture:
    Component bulk
    Component cloud


cdef struct Cut:
    # The bulk has normal'x <= offset.
    double* normal
    double offset
    bint is_deep  # a shallower valley is trusted only beside a bulk that looks normal


cdef inline double log_peak(const Component* part) noexcept nogil:
    """Log-densities here leave out the normal law's constant."""
    return log(part.share) - 0.5 * log(part.variance)


cdef inline double fall(const Component* part, double t) noexcept nogil:
    return 0.5 * (t - part.centre) * (t - part.centre) / part.variance


cdef inline void to_normal(
    const Ellipsoid* whole, const double* direction, double* normal
) noexcept nogil:
    """direction'z is normal'x, apart from a constant."""
    cdef index i, j
    for j in range(whole.p):
        normal[j] = 0
        for i in range(j, whole.p):
            normal[j] += direction[i] * whole.whitening[packed(i) + j]


cdef inline double blur_along(const Columns* columns, const double* normal, index p) noexcept nogil:
    cdef double variance = LEAST_VARIANCE
    cdef index j
    for j in range(p):
        variance += (DISCRETE_BLUR * normal[j]) ** 2 if columns.discrete[j] else 0
    return variance


cdef inline void fit_components(const Pursuit* pursuit, double blur, Mixture* out) noexcept nogil:
    """The M step. `multiplier` holds each row's weight in the cloud."""
    cdef Component* part
    cdef vec weight, weights, values, squares, offset
    cdef index g, which
    for which in range(2):
        part = &out.cloud if which else &out.bulk
        weights = values = squares = splat(0)
        for g in range(pursuit.points.groups):
            weight = pursuit.multiplier[g] if which else pursuit.pool[g] - pursuit.multiplier[g]
            offset = pursuit.projection[g]
            weights += weight
            values += weight * offset
            squares += weight * offset * offset
        part.share = total(weights) / pursuit.pool_weight
        part.centre = total(values) / total(weights)
        part.variance = max(total(squares) / total(weights) - part.centre ** 2, 0.0) + blur
    out.cloud.variance = max(out.cloud.variance, LEAST_VARIANCE_RATIO * out.bulk.variance)


cdef inline double assign_rows(Pursuit* pursuit, const Mixture* mixture) noexcept nogil:
    """The E step. Returns the mean log-likelihood."""
    cdef double bulk_peak = log_peak(&mixture.bulk), cloud_peak = log_peak(&mixture.cloud)
    cdef double bulk_rate = 0.5 / mixture.bulk.variance, cloud_rate = 0.5 / mixture.cloud.variance
    cdef vec offset, in_bulk, in_cloud, odds, chance, likelihood = splat(0)
    cdef index g
    for g in range(pursuit.points.groups):
        offset = pursuit.projection[g] - mixture.bulk.centre
        in_bulk = bulk_peak - bulk_rate * offset * offset
        offset = pursuit.projection[g] - mixture.cloud.centre
        in_cloud = cloud_peak - cloud_rate * offset * offset
        odds = exp_weight(-vabs(in_cloud - in_bulk)).value
        chance = where_less(in_bulk, in_cloud, splat(1), odds) / (1 + odds)
        pursuit.multiplier[g] = pursuit.pool[g] * chance
        likelihood += pursuit.pool[g] * (vmax(in_bulk, in_cloud) + vlog1p(odds))
    return total(likelihood) / pursuit.pool_weight


cdef inline double boundary(const Mixture* mixture) noexcept nogil:
    """The point between the centres at which both components are equally likely."""
    cdef double middle, low = mixture.bulk.centre, high = mixture.cloud.centre
    cdef double lead = log_peak(&mixture.bulk) - log_peak(&mixture.cloud)
    for _ in range(BISECTIONS):
        middle = 0.5 * (low + high)
        if fall(&mixture.bulk, middle) - fall(&mixture.cloud, middle) < lead:
            low = middle
        else:
            high = middle
    return middle


cdef inline double weight_near(Pursuit* pursuit, double place, double variance) noexcept nogil:
    """Of the rows whose projection is near the place."""
    measure_along(pursuit, place)
    return weight_inside(pursuit.points, pursuit.pool, NEARBY * variance)


cdef inline double valley_height(
    Pursuit* pursuit, const Mixture* mixture, double place
) noexcept nogil:
    """Over the cloud's peak. The rows are counted too, since a broad shoulder fools the mixture."""
    cdef double variance = mixture.bulk.variance
    cdef double counted = weight_near(pursuit, place, variance)
    counted /= weight_near(pursuit, mixture.cloud.centre, variance)
    if not counted < INFINITY:
        return INFINITY
    return max(2 * exp(-fall(&mixture.cloud, place)), counted - COUNT_NOISE)


cdef inline bint find_cut(
    Pursuit* pursuit, const Ellipsoid* whole, const Columns* columns, Cut* cut
) noexcept nogil:
    """From the pursuit's best split of the rows that `whole` whitened. False if there is none."""
    cdef Mixture mixture
    cdef double before, likelihood = -INFINITY
    cdef index g, p = whole.p
    project(pursuit, pursuit.split.direction)
    for g in range(pursuit.points.groups):
        pursuit.multiplier[g] = where_less(
            splat(pursuit.split.place), pursuit.projection[g], pursuit.pool[g], splat(0))
    for _ in range(MOST_EM_STEPS):
        mean_multiple_of_z(pursuit, pursuit.direction)
        if not normalise(pursuit.direction, p) or pursuit.context.stopped:
            return False
        project(pursuit, pursuit.direction)
        to_normal(whole, pursuit.direction, cut.normal)
        fit_components(pursuit, blur_along(columns, cut.normal, p), &mixture)
        before, likelihood = likelihood, assign_rows(pursuit, &mixture)
        if not likelihood > before + STILL:
            break

    cdef double place = boundary(&mixture)
    cut.offset = place + dot(cut.normal, whole.location, p)
    # One normal law, of variance 1, has a mean log-likelihood of -1/2.
    if not (
        pursuit.pool_weight / pursuit.points.repetition * (2 * likelihood + 1)
        > (LEAST_EVIDENCE + EVIDENCE_PER_COLUMN * p) / mixture.bulk.share
        and LEAST_CLOUD < mixture.cloud.share < mixture.bulk.share
        and place - mixture.bulk.centre > NEAREST_CUT * sqrt(mixture.bulk.variance)
    ):
        return False
    cdef double height = valley_height(pursuit, &mixture, place)
    cut.is_deep = height < DEEP_VALLEY
    return cut.is_deep or (height < 1 and mixture.cloud.share < LARGEST_SHALLOW_CLOUD)


cdef inline void apply_cut(const Cut* cut, Points* points, const vec* pool) noexcept nogil:
    """The pool's rows on the bulk's side become the members. Overwrites the distances."""
    project_points(points, cut.normal)
    select_members(points, pool, cut.offset)
