# The state of the fit of one data set, and the fits at a given beta.

from libc.math cimport isnan

from covariance.bulk cimport outer_edge
from covariance.columns cimport describe_columns
from covariance.descent cimport FINE_STEP, Target, descend
from covariance.ellipsoid cimport Ellipsoid, copy_ellipsoid, open_ellipsoid, set_unit_sphere
from covariance.moments cimport Moments, open_moments
from covariance.points cimport (
    FARTHEST, LEAST_CLOUD, Points, draw_sample, load_points, open_points, open_source, sample_size,
    set_majority, weight_inside,
)
from covariance.repetition cimport Repeats, count_repeats, has_point_mass, remove_copies
from covariance.search cimport Search, find_bulk, open_search
from design.dataset cimport Dataset, locate_predictors
from objective.divergences cimport Divergence
from runtime.context cimport Context, allocate, new_vectors
from runtime.quantiles cimport WeightedValue
from runtime.status cimport CONVERGED, EXACT_FIT, INVALID, RUNNING, Status
from simd.lanes cimport LANES, index, vec


cdef struct Estimator:
    Dataset data  # the caller sets its `x` and `weight`
    Points points
    Points sample
    Moments moments
    Search search
    WeightedValue* sorted_rows  # of the sample
    bint has_point_mass
    vec* point_mass  # the weights of its rows, which the points then lack
    Divergence divergence
    double reach  # of the standardised values
    Status bulk_status  # RUNNING until the search has run
    Ellipsoid bulk  # the mean and covariance of the points' members
    Ellipsoid rival  # the automatic fit to the bulk alone

    # The result
    Ellipsoid fit
    double beta
    bint sets_aside  # only the members were fitted


cdef inline void open_estimator(
    Estimator* estimator, Context* context, index n, index p, Divergence divergence
) noexcept nogil:
    cdef Points* sample = &estimator.points
    estimator.divergence = divergence
    open_source(&estimator.data, context, n, p)
    open_points(&estimator.points, context, n, p)
    if sample_size(n, p) < n:
        sample = &estimator.sample
        open_points(sample, context, sample_size(n, p), p)
    open_moments(&estimator.moments, context, n, p)
    open_search(&estimator.search, &estimator.moments, sample, estimator.points.groups)
    estimator.sorted_rows = <WeightedValue*>allocate(
        context, sample.groups * LANES, sizeof(WeightedValue))
    estimator.point_mass = new_vectors(context, estimator.points.groups)
    open_ellipsoid(&estimator.bulk, context, p)
    open_ellipsoid(&estimator.rival, context, p)
    open_ellipsoid(&estimator.fit, context, p)


cdef inline Repeats survey_points(Estimator* estimator, double absent_weight) noexcept nogil:
    """Sets all that follows from the weights: the majority, the sample, ties and copies."""
    cdef Points* points = &estimator.points
    cdef Points* sample = estimator.search.sample
    cdef index n = estimator.data.n
    set_majority(points, absent_weight)
    if sample != points:
        draw_sample(sample, points, n, sample_size(n, points.p))
    describe_columns(&estimator.moments.columns, &estimator.data, sample)
    cdef Repeats repeats = count_repeats(sample, estimator.sorted_rows, estimator.moments.mean)
    sample.repetition = repeats.typical
    if sample != points:
        points.repetition = max(repeats.typical, points.total_weight / n)
    return repeats


cdef inline void load_estimator(
    Estimator* estimator, double absent_weight, bint removes_point_mass
) noexcept nogil:
    """`absent_weight` is that of rows which are left out, but count against a majority."""
    cdef Points* points = &estimator.points
    locate_predictors(&estimator.data)
    estimator.reach = load_points(points, &estimator.data)
    estimator.bulk_status, estimator.has_point_mass = INVALID, False
    if isnan(estimator.reach) or not points.total_weight > 0 or estimator.data.context.stopped:
        return
    estimator.bulk_status = RUNNING
    cdef Repeats repeats = survey_points(estimator, absent_weight)
    if removes_point_mass and has_point_mass(estimator.search.sample, &repeats):
        estimator.has_point_mass = True
        absent_weight += remove_copies(
            points, repeats.commonest.value, estimator.point_mass, estimator.moments.mean)
        survey_points(estimator, absent_weight)


cdef inline bint has_solid_bulk(Estimator* estimator) noexcept nogil:
    """Searches, if that is still to do. Otherwise `bulk_status` says what is wrong."""
    if estimator.bulk_status == RUNNING:
        estimator.bulk_status = (
            CONVERGED if find_bulk(&estimator.search, &estimator.points, &estimator.bulk)
            else EXACT_FIT)
    copy_ellipsoid(&estimator.fit, &estimator.bulk)
    return estimator.bulk_status == CONVERGED


cdef inline Status descend_fit(Estimator* estimator, double tolerance) noexcept nogil:
    cdef Points* points = &estimator.points
    cdef Target target = Target(
        estimator.divergence, estimator.beta, points.weight, points.total_weight)
    if estimator.sets_aside:
        target.weight, target.total_weight = points.member, points.member_weight
    return descend(&estimator.moments, points, &target, &estimator.fit, tolerance)


cdef inline Status fit_from_mle(Estimator* estimator, double beta) noexcept nogil:
    """The minimum reached from the mean and covariance of all the rows."""
    cdef Status status = INVALID
    estimator.beta, estimator.sets_aside = 0, False
    if estimator.bulk_status != INVALID and estimator.reach < FARTHEST:
        set_unit_sphere(&estimator.fit)
        status = descend_fit(estimator, FINE_STEP)
    estimator.beta = beta
    return descend_fit(estimator, FINE_STEP) if status == CONVERGED and beta > 0 else status


cdef inline Status fit_robustly(Estimator* estimator, double beta) noexcept nogil:
    """The minimum reached from the core of the bulk, or failing that from all of the bulk."""
    estimator.beta, estimator.sets_aside = beta, False
    if not has_solid_bulk(estimator):
        return estimator.bulk_status
    copy_ellipsoid(&estimator.fit, &estimator.search.core)
    cdef Status status = descend_fit(estimator, FINE_STEP)
    if status <= EXACT_FIT:
        return status
    copy_ellipsoid(&estimator.fit, &estimator.bulk)
    return descend_fit(estimator, FINE_STEP)


cdef inline bint is_captured(const Estimator* estimator) noexcept nogil:
    """Whether the fit that has just converged takes in most of a detached cloud."""
    cdef const Points* points = &estimator.points
    if estimator.bulk_status != CONVERGED:
        return False
    cdef double bound = outer_edge(points)
    cdef double detached = points.total_weight - points.member_weight
    cdef double taken = (
        weight_inside(points, points.weight, bound) - weight_inside(points, points.member, bound))
    return detached >= LEAST_CLOUD * points.total_weight and taken > 0.5 * detached
