# The high-breakdown start: peel detached rows off a sample, until none can be found.
#
# A cloud that projection pursuit shows as a second mode is cut off. Otherwise rough ellipsoids are
# grown to their bulk: from a projection, from the covariance of all that is left, and from the
# columns' medians. Only the last depends on the coordinates. A determinant never decides between a
# fit with a cloud and one without, since in many dimensions it prefers the former.

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from covariance.bulk cimport concentrate, grow, normal_bound
from covariance.ellipsoid cimport (
    Ellipsoid, copy_ellipsoid, inflate, log_determinant, open_ellipsoid, set_unit_sphere
)
from covariance.moments cimport Moments, fit_members, measure
from covariance.points cimport Points, independent_members, majority_bound, select_members
from covariance.projections cimport (
    PROMISING_SPLIT, PROMISING_VARIANCE, Pursuit, measure_along, open_pursuit, project, pursue
)
from covariance.valley cimport Cut, apply_cut, find_cut
from runtime.context cimport new_doubles, new_vectors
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
    vec* uncut  # the weights of all the points that lie on the bulk's side of every cut


cdef inline void open_search(
    Search* search, Moments* moments, Points* sample, index all_groups
) noexcept nogil:
    cdef index i
    for i in range(MOST_PEELINGS):
        search.cuts[i].normal = new_doubles(moments.context, sample.p)
    search.uncut = new_vectors(moments.context, all_groups)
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
    cdef double median = normal_bound(independent_members(sample), sample.p, 0)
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


cdef inline Outcome cut_at_valley(Search* search) noexcept nogil:
    cdef Cut* cut = &search.cuts[search.cut_count]
    if not (
        search.pursuit.split.cost < PROMISING_SPLIT
        and find_cut(&search.pursuit, &search.whole, &search.moments.columns, cut)
    ):
        return NOTHING_NEW
    apply_cut(cut, search.sample, search.pool)
    if search.sample.member_weight < search.sample.majority:
        return NOTHING_NEW
    search.cut_count += 1
    search.core_volume = INFINITY
    return fit_pool(search)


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
    cdef Outcome outcome = cut_at_valley(search)
    if outcome == NOTHING_NEW:
        outcome = peel_along_projection(search)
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


cdef inline void apply_cuts(
    Search* search, Points* points, double least_weight, bint only_deep
) noexcept nogil:
    """Sets `uncut`, by the cuts that leave at least this weight. Overwrites the members."""
    cdef index i, size = points.groups * sizeof(vec)
    memcpy(search.uncut, points.weight, size)
    for i in range(search.cut_count):
        if only_deep and not search.cuts[i].is_deep:
            continue
        apply_cut(&search.cuts[i], points, search.uncut)
        if points.member_weight >= least_weight:
            memcpy(search.uncut, points.member, size)


cdef inline bint find_bulk(Search* search, Points* points, Ellipsoid* bulk) noexcept nogil:
    """The bulk becomes the members of all the points. False if it lies on a plane."""
    if peel_sample(search) == PLANE:
        copy_ellipsoid(bulk, &search.trial)
        return False

    apply_cuts(search, points, points.majority, False)
    # Rows that were peeled off with a cloud, but belong to the bulk, now come back.
    copy_ellipsoid(bulk, &search.whole)
    memset(points.member, 0, points.groups * sizeof(vec))
    points.member_weight = search.pool_weight / search.sample.total_weight * points.total_weight
    if not grow(search.moments, points, search.uncut, bulk, 1):
        return False
    if search.moments.columns.any_discrete:  # their blur may have hidden a plane
        measure(search.moments, points, bulk)
        return fit_members(search.moments, points, bulk, False)
    return True
