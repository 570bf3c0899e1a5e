# A second look at an automatic fit that rejects many rows.
#
# The search looks for a normal majority, and so finds one even in a table that is only skewed: its
# densest part. Such a bulk is broadened, until only far rows and separate clouds are left outside.

from libc.math cimport INFINITY

from covariance.bulk cimport normal_bound, outer_edge
from covariance.ellipsoid cimport Ellipsoid
from covariance.moments cimport Moments, fit_members, measure
from covariance.points cimport (
    Points, independent_members, majority_bound, select_members, weight_inside
)
from covariance.search cimport Search, apply_cuts
from runtime.linalg cimport dot, packed
from simd.lanes cimport index, splat, total, vabs, vec, where_less

cdef enum:
    MOST_BROADENINGS = 20  # each reaches 1.7 times as far, so they span any tail of real data

cdef extern from * nogil:
    const double FLAG_SCORE "2.78"  # the normal score of the cut-off, which one row in 370 passes
    const double MANY_FLAGS "0.2"  # of the rows; fewer are not worth a second look
    const double LARGEST_CLOUD "0.35"  # of the rows: a third, and a little of the bulk's own tail
    const double SKEW_SCORE "3.5"  # a normal bulk passes it once in 4,000 tables
    const double MOST_SKEW_ROWS "500.0"  # a skew that takes more rows to show does not matter
    const double SAME_LEVEL "1e-6"  # in spreads: far above rounding, and far below the next level
    # Times the edge, in squared distance. A tail is followed across any narrower gap.
    const double TAIL_REACH "3.0"
    const double REJOIN_SCORE "2.33"  # a row that a cut took returns inside the 99% ellipsoid
    const double ENDLESS_ROWS "1e9"  # with so many, `normal_bound` is a quantile of chi-squared


cdef inline double flag_bound(const Points* points) noexcept nogil:
    """About the square of the cut-off that the user sees."""
    return normal_bound(independent_members(points), points.p, FLAG_SCORE)


cdef inline double flagged_weight(const Points* points, const vec* pool) noexcept nogil:
    return weight_inside(points, pool, INFINITY) - weight_inside(points, pool, flag_bound(points))


cdef inline double largest_cloud(const Points* points) noexcept nogil:
    """Its weight, with one row to spare."""
    return LARGEST_CLOUD * points.total_weight + points.repetition


cdef inline bint is_skewed(const Points* points, const Ellipsoid* fit, double* work) noexcept nogil:
    """Tests the members that are not flagged. `work` holds p numbers.

    Under a normal law, z (distance - p - 2) has the mean 0 and the covariance 2 (p + 2) I.
    """
    cdef double bound = flag_bound(points), inside = weight_inside(points, points.member, bound)
    cdef double squares = 0
    cdef vec moment
    cdef index g, j, p = points.p
    for j in range(p):
        moment = splat(0)
        for g in range(points.groups):
            moment += where_less(
                splat(bound), points.distance[g], splat(0),
                points.member[g] * (points.distance[g] - (p + 2.0))
                * (points.x[g * p + j] - fit.location[j]))
        work[j] = total(moment) / inside
        squares += dot(fit.whitening + packed(j), work, j + 1) ** 2
    cdef double rows = min(inside / points.repetition, MOST_SKEW_ROWS)
    return rows * squares / (2 * (p + 2)) > normal_bound(ENDLESS_ROWS, p, SKEW_SCORE)


cdef inline bint is_too_narrow(
    const Points* points, const Ellipsoid* fit, double* work
) noexcept nogil:
    """Whether the fit that has just converged flags a tail, rather than outliers.

    A bulk that looks normal stands, however many rows it rejects, as the model has it.
    """
    return flagged_weight(points, points.weight) > MANY_FLAGS * points.total_weight and (
        is_skewed(points, fit, work))


cdef inline bint is_one_level(
    Moments* moments, Points* points, const Ellipsoid* plane
) noexcept nogil:
    """Whether a plane leaves out many rows, and holds only one level of a discrete column."""
    cdef vec other_levels
    cdef index g, j
    if not moments.columns.any_discrete:
        return False
    measure(moments, points, plane)
    select_members(points, points.weight, TAIL_REACH * outer_edge(points))
    if points.member_weight >= (1 - MANY_FLAGS) * points.total_weight:
        return False
    for j in range(points.p):
        other_levels = splat(0)
        for g in range(points.groups):
            other_levels += where_less(
                splat(SAME_LEVEL), vabs(points.x[g * points.p + j] - plane.location[j]),
                points.member[g], splat(0))
        if moments.columns.discrete[j] and total(other_levels) == 0:
            return True
    return False


cdef inline bint broaden_bulk(Search* search, Points* points, Ellipsoid* bulk) noexcept nogil:
    """From a narrow ellipsoid. Sets the members, and returns False if they lie on a plane."""
    cdef Moments* moments = search.moments
    cdef double before = 0
    cdef vec near = splat(
        normal_bound(points.total_weight / points.repetition, points.p, REJOIN_SCORE))
    cdef index g
    cdef double least_bulk = max(points.total_weight - largest_cloud(points), points.majority)
    apply_cuts(search, points, least_bulk, True)
    for _ in range(MOST_BROADENINGS):
        measure(moments, points, bulk)
        for g in range(points.groups):
            search.uncut[g] = where_less(
                points.distance[g], near, points.weight[g], search.uncut[g])
        select_members(points, search.uncut, TAIL_REACH * outer_edge(points))
        if points.member_weight < points.majority:
            select_members(points, search.uncut, majority_bound(points, search.uncut))
        if points.member_weight <= before or moments.context.stopped:
            break
        before = points.member_weight
        if not fit_members(moments, points, bulk, True):
            return False
    measure(moments, points, bulk)  # the blur of discrete columns may have hidden a plane
    return fit_members(moments, points, bulk, False)
