# The state of the fit of one data set, and the fits at a given beta.

from libc.math cimport isnan

from covariance.bulk cimport outer_edge
from covariance.columns cimport describe_columns, merge_rounded_ties
from covariance.descent cimport FINE_STEP, Target, descend
from covariance.ellipsoid cimport Ellipsoid, copy_ellipsoid, open_ellipsoid, set_unit_sphere
from covariance.moments cimport Moments, fit_members, measure, open_moments
from covariance.points cimport (
    FARTHEST, LEAST_CLOUD, Points, draw_sample, load_points, open_points, open_source, sample_size,
    set_majority, weight_inside,
)
from covariance.search cimport Search, find_bulk, open_search
from covariance.subject cimport CloudSubject, judge_cloud, open_cloud_subject
from design.dataset cimport Dataset, locate_predictors
from objective.divergences cimport Divergence
from rule.mixture cimport NO_GROUP
from rule.settings cimport Settings
from runtime.context cimport Context
from runtime.status cimport CONVERGED, EXACT_FIT, INVALID, RUNNING, Status
from simd.lanes cimport index


cdef struct Estimator:
    Dataset data  # the caller sets its `x` and `weight`
    Points points
    Points sample
    Moments moments
    Search search
    CloudSubject cloud
    Divergence divergence
    double reach  # of the standardised values
    Status bulk_status  # RUNNING until the search has run
    Ellipsoid bulk  # the mean and covariance of the points' members

    # The result
    Ellipsoid fit
    double beta
    bint sets_aside  # only the members were fitted


cdef inline void open_estimator(
    Estimator* estimator, Context* context, index n, index p, Divergence divergence,
    const Settings* settings,
) noexcept nogil:
    cdef Points* sample = &estimator.points
    estimator.divergence = divergence
    open_source(&estimator.data, context, n, p)
    open_points(&estimator.points, context, n, p)
    if sample_size(n, p) < n:
        sample = &estimator.sample
        open_points(sample, context, sample_size(n, p), p)
    open_moments(&estimator.moments, context, n, p)
    open_search(&estimator.search, &estimator.moments, sample)
    open_cloud_subject(&estimator.cloud, settings, &estimator.moments, &estimator.points)
    open_ellipsoid(&estimator.bulk, context, p)
    open_ellipsoid(&estimator.fit, context, p)


cdef inline void load_estimator(Estimator* estimator, double absent_weight) noexcept nogil:
    """`absent_weight` is that of rows which are left out, but count against a majority."""
    cdef Points* points = &estimator.points
    cdef Points* sample = estimator.search.sample
    cdef index n = estimator.data.n
    locate_predictors(&estimator.data)
    estimator.reach, estimator.bulk_status = load_points(points, &estimator.data), INVALID
    if isnan(estimator.reach) or not points.total_weight > 0 or estimator.data.context.stopped:
        return
    estimator.bulk_status = RUNNING
    merge_rounded_ties(points, &estimator.data, estimator.reach)
    set_majority(points, absent_weight)
    if sample != points:
        draw_sample(sample, points, n, sample_size(n, points.p))
    describe_columns(&estimator.moments.columns, &estimator.data, sample)


cdef inline bint settle_bulk(Estimator* estimator) noexcept nogil:
    """For a given beta. Returns False if it lies on a plane.

    Distances cannot part a near cloud from the bulk, so the rule judges any second mode.
    """
    cdef Search* search = &estimator.search
    cdef Points* points = &estimator.points
    if not find_bulk(search, points, &estimator.bulk):
        return False
    if search.cut_count:
        judge_cloud(&estimator.cloud, search, &estimator.bulk)
    elif not estimator.moments.columns.any_discrete:  # whose blur may have hidden a plane
        return True
    measure(&estimator.moments, points, &estimator.bulk)
    if not fit_members(&estimator.moments, points, &estimator.bulk, False):
        return False
    if search.cut_count and estimator.cloud.contest.best.group != NO_GROUP:
        copy_ellipsoid(&search.core, &estimator.bulk)
    return True


cdef inline bint has_solid_bulk(Estimator* estimator) noexcept nogil:
    """Searches, if that is still to do. Otherwise `bulk_status` says what is wrong."""
    if estimator.bulk_status == RUNNING:
        estimator.bulk_status = CONVERGED if settle_bulk(estimator) else EXACT_FIT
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
