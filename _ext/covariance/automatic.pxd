# The fit under beta="auto": an efficient beta, on the rows that the search takes for the bulk.

from libc.math cimport expm1, log, round, sqrt

from covariance.broadening cimport broaden_bulk, flagged_weight, is_one_level, is_too_narrow
from covariance.descent cimport FINE_STEP
from covariance.ellipsoid cimport copy_ellipsoid, kullback_leibler, set_unit_sphere
from covariance.estimator cimport Estimator, descend_fit, has_solid_bulk
from covariance.points cimport Points, independent_members
from runtime.linalg cimport packed
from runtime.status cimport CONVERGED, EXACT_FIT, Status
from simd.lanes cimport index

cdef enum:
    HALVINGS = 3  # of the automatic beta, before it gives way to 0
    BROAD_HALVINGS = 2  # for a long tail; any more, and its farthest rows would rule the fit

cdef extern from * nogil:
    const double AUTOMATIC_EFFICIENCY "0.92"  # of the covariance's shape, on normal data
    # Beyond this the rows near the centre so outweigh the rest that a few can take over.
    const double LARGEST_BETA_TIMES_P "2.5"
    # Of the Kullback-Leibler loss that sampling causes anyway.
    const double HARMLESS_SHARE "0.1"
    const double STRAY_ROWS "3.0"  # so few may be a normal tail, and may cause as much loss again
    const double ROUGH_SHARE "0.05"  # of the sampling error: enough to compare two fits
    const double FEW_FLAGS "0.1"  # of a broadened bulk: as many as real tables are apt to spoil


cdef inline double mild_beta(index p) noexcept nogil:
    """The shape's efficiency is (1 + beta^2 / (1 + 2 beta)) ** -(p / 2 + 2). To three places."""
    cdef double excess = expm1(-log(AUTOMATIC_EFFICIENCY) / (0.5 * p + 2))
    cdef double beta = min(excess + sqrt(excess * (1 + excess)), LARGEST_BETA_TIMES_P / p)
    return round(1000 * beta) / 1000


cdef inline bint stays_by_rival(
    Estimator* estimator, double tolerance, double allowed_loss
) noexcept nogil:
    return descend_fit(estimator, tolerance) == CONVERGED and kullback_leibler(
        &estimator.rival, &estimator.fit, estimator.moments.mean) < allowed_loss


cdef inline Status fit_unswayed(Estimator* estimator) noexcept nogil:
    """The fit to all the rows, unless the detached ones sway it; then the fit to the bulk."""
    cdef Points* points = &estimator.points
    cdef double sampling_loss = 0.5 * (points.p + packed(points.p)) / independent_members(points)
    cdef double rough = ROUGH_SHARE * sqrt(sampling_loss), harmless = HARMLESS_SHARE * sampling_loss
    cdef Status status
    if points.total_weight - points.member_weight <= STRAY_ROWS * points.repetition:
        harmless = sampling_loss
    copy_ellipsoid(&estimator.fit, &estimator.bulk)
    estimator.sets_aside = points.member_weight < points.total_weight
    if estimator.sets_aside and estimator.beta:
        status = descend_fit(estimator, rough)
        if status != CONVERGED:
            return status
        copy_ellipsoid(&estimator.rival, &estimator.fit)
        estimator.sets_aside = False
        # A rough fit may still be creeping towards the cloud, so the fine one is checked too.
        if stays_by_rival(estimator, rough, harmless) and stays_by_rival(
            estimator, FINE_STEP, harmless
        ):
            return CONVERGED
        estimator.sets_aside = True
        copy_ellipsoid(&estimator.fit, &estimator.rival)
    return descend_fit(estimator, FINE_STEP)


cdef inline Status fit_bulk(Estimator* estimator) noexcept nogil:
    """At a mild beta, which is lowered if the fit collapses, or closes in on a column's ties."""
    cdef Status status
    estimator.beta = mild_beta(estimator.points.p)
    for _ in range(HALVINGS + 1):
        status = fit_unswayed(estimator)
        if status == CONVERGED or (
            status == EXACT_FIT and not estimator.moments.columns.any_discrete
        ):
            return status
        estimator.beta *= 0.5
    estimator.beta = 0
    return fit_unswayed(estimator)


cdef inline Status fit_broadly(Estimator* estimator) noexcept nogil:
    """To a broadened bulk. Beta is lowered until the fit describes nearly all of that."""
    cdef Points* points = &estimator.points
    if not broaden_bulk(&estimator.search, points, &estimator.fit):
        return EXACT_FIT
    copy_ellipsoid(&estimator.bulk, &estimator.fit)
    cdef Status status = fit_bulk(estimator)
    for _ in range(BROAD_HALVINGS):
        if status != CONVERGED or not estimator.beta or (
            flagged_weight(points, points.member) <= FEW_FLAGS * points.member_weight
        ):
            break
        estimator.beta *= 0.5
        status = fit_unswayed(estimator)
    return status


cdef inline Status fit_automatically(Estimator* estimator) noexcept nogil:
    cdef Points* points = &estimator.points
    estimator.beta, estimator.sets_aside = mild_beta(points.p), False
    cdef Status status = fit_bulk(estimator) if has_solid_bulk(estimator) else estimator.bulk_status
    if status == CONVERGED and is_too_narrow(points, &estimator.fit, estimator.moments.mean):
        return fit_broadly(estimator)
    if status == EXACT_FIT and is_one_level(&estimator.moments, points, &estimator.fit):
        set_unit_sphere(&estimator.fit)  # nothing can grow out of a plane
        return fit_broadly(estimator)
    return status
