# The high-breakdown start: peel detached rows off a sample, until none can be found.
#
# Rough ellipsoids are grown to their bulk: from a projection, from the covariance of all that is
# left, and from the columns' medians. Only the last depends on the coordinates. A determinant never
# decides between a fit with a cloud and one without, since in many dimensions it prefers the
# first. A projection with a second mode is kept as a cut, for the rule to judge.

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from covariance.bulk cimport concentrate, grow, normal_bound
from covariance.ellipsoid cimport (
    Ellipsoid, copy_ellipsoid, inflate, log_determinant, open_ellipsoid, set_unit_sphere, to_normal
)
from covariance.moments cimport Moments, fit_members, measure
from covariance.points cimport Points, majority_bound, select_members
from covariance.projections cimport (
    PROMISING_SPLIT, PROMISING_VARIANCE, Pursuit, measure_along, open_pursuit, project, pursue
)
from runtime.context cimport new_doubles, new_vectors
from runtime.linalg cimport dot
from simd.lanes cimport index, vec

cdef enum:
    MOST_PEELINGS = 8  # more clouds than this are small enough for the distances to show

cdef enum Outcome:
    NOTHING_NEW
    PEELED
    PLANE  # a majority lies on one, and so does the trial

cdef extern from * nogil:
    # Peeling less of the rows, and of the log determinant, cannot have uncovered a cloud.
    const double NOTABLE_SHARE "0.04"
    const double NOTABLE_SHRINKAGE "0.5"
    # Times the median squared distance. Rows beyond go first, so the rest keep their digits.
    const double GROSS "1e4"


cdef struct Cut:
    # A second mode lies where normal'x > offset.
    double* normal
    double offset


cdef struct Search:
    Moments* moments
    Points* sample
    Pursuit pursuit
    vec* pool  # the weights of the rows that have not been peeled off
    double pool_weight
    Ellipsoid whole  # the fit to the pool
    Ellipsoid trial
    Ellipsoid core  # the pool's most concentrated majority, scaled to describe normal rows
    double core_volume  # its log determinant, before that scaling
    Cut cuts[MOST_PEELINGS]
    index cut_count


cdef inline void open_search(Search* search, Moments* moments, Points* sample) noexcept nogil:
    cdef index i
    for i in range(MOST_PEELINGS):
        search.cuts[i].normal = new_doubles(moments.context, sample.p)
    search.moments, search.sample = moments, sample
    search.pool = new_vectors(moments.context, sample.groups)
    open_pursuit(&search.pursuit, moments.context, sample)
    search.pursuit.pool, search.pursuit.z = search.pool, moments.chunks.rows.z
    open_ellipsoid(&search.whole, moments.context, sample.p)
    open_ellipsoid(&search.trial, moments.context, sample.p)
    open_ellipsoid(&search.core, moments.context, sample.p)


cdef inline void take_members_as_pool(Search* search) noexcept nogil:
    memcpy(search.pool, search.sample.member, search.sample.groups * sizeof(vec))
    search.pool_weight = search.sample.member_weight


cdef inline Outcome peel(Search* search, bint only_if_notable) noexcept nogil:
    """Grows the trial to its bulk, which becomes the pool."""
    cdef Points* sample = search.sample
    cdef Ellipsoid* trial = &search.trial
    if not concentrate(search.moments, sample, search.pool, trial):
        return PLANE
    measure(search.moments, sample, trial)
    cdef double volume = log_determinant(trial)
    cdef double median = normal_bound(sample.member_weight, sample.p, 0)
    cdef double inflation = max(majority_bound(sample, search.pool) / median, 1.0)
    if not volume >= search.core_volume:
        search.core_volume = volume
        copy_ellipsoid(&search.core, trial)
        inflate(&search.core, inflation)
    if not grow(search.moments, sample, search.pool, trial, inflation):
        return PLANE

    cdef bint notable = (
        sample.member_weight < (1 - NOTABLE_SHARE) * search.pool_weight
        or log_determinant(trial) < log_determinant(&search.whole) - NOTABLE_SHRINKAGE)
    if notable or not only_if_notable:
        take_members_as_pool(search)
        copy_ellipsoid(&search.whole, trial)
    if not notable:
        return NOTHING_NEW
    search.core_volume = INFINITY
    return PEELED


cdef inline Outcome fit_pool(Search* search) noexcept nogil:
    """The sample's members become the pool."""
    take_members_as_pool(search)
    measure(search.moments, search.sample, &search.whole)
    if fit_members(search.moments, search.sample, &search.whole, True):
        return PEELED
    copy_ellipsoid(&search.trial, &search.whole)
    return PLANE


cdef inline void keep_cut(Search* search) noexcept nogil:
    cdef Cut* cut = &search.cuts[search.cut_count]
    if search.pursuit.split.cost < PROMISING_SPLIT:
        to_normal(&search.whole, search.pursuit.split.direction, cut.normal)
        cut.offset = search.pursuit.split.place + dot(
            cut.normal, search.whole.location, search.sample.p)
        search.cut_count += 1


cdef inline Outcome peel_along_projection(Search* search) noexcept nogil:
    cdef Points* sample = search.sample
    cdef Pursuit* pursuit = &search.pursuit
    if not pursuit.narrow.cost < PROMISING_VARIANCE:
        return NOTHING_NEW
    project(pursuit, pursuit.narrow.direction)
    measure_along(pursuit, pursuit.narrow.place)
    select_members(sample, search.pool, majority_bound(sample, search.pool))
    copy_ellipsoid(&search.trial, &search.whole)
    if not fit_members(search.moments, sample, &search.trial, True):
        return PLANE
    return peel(search, False)


cdef inline Outcome peel_once(Search* search) noexcept nogil:
    """Tries each way in turn, until one of them removes a notable share of the pool."""
    measure(search.moments, search.sample, &search.whole)
    pursue(&search.pursuit)
    keep_cut(search)
    cdef Outcome outcome = peel_along_projection(search)
    if outcome == NOTHING_NEW:
        copy_ellipsoid(&search.trial, &search.whole)
        outcome = peel(search, False)
    if outcome == NOTHING_NEW:
        # This start depends on the coordinates, so it must not decide about a borderline row.
        set_unit_sphere(&search.trial)
        outcome = peel(search, True)
    return outcome


cdef inline Outcome peel_sample(Search* search) noexcept nogil:
    cdef Points* sample = search.sample
    search.core_volume, search.cut_count = INFINITY, 0
    set_unit_sphere(&search.whole)
    measure(search.moments, sample, &search.whole)
    select_members(sample, sample.weight, GROSS * max(majority_bound(sample, sample.weight), 1.0))
    cdef Outcome outcome = fit_pool(search)
    for _ in range(MOST_PEELINGS):
        if outcome != PEELED or search.moments.context.stopped:
            break
        outcome = peel_once(search)
    if outcome == PEELED:
        copy_ellipsoid(&search.core, &search.whole)
    return outcome


cdef inline bint find_bulk(Search* search, Points* points, Ellipsoid* bulk) noexcept nogil:
    """The bulk becomes the members of all the points. False if it lies on a plane, even with its
    discrete columns blurred."""
    if peel_sample(search) == PLANE:
        copy_ellipsoid(bulk, &search.trial)
        return False

    # Rows that were peeled off with a cloud, but belong to the bulk, now come back.
    copy_ellipsoid(bulk, &search.whole)
    memset(points.member, 0, points.groups * sizeof(vec))
    points.member_weight = search.pool_weight / search.sample.total_weight * points.total_weight
    return grow(search.moments, points, points.weight, bulk, 1)
