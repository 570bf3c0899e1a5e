# The fit under beta="auto": the rule's best account says which rows to set aside, and the others
# are fitted at a mild beta.

from libc.math cimport round, sqrt

from covariance.descent cimport FINE_STEP
from covariance.ellipsoid cimport copy_ellipsoid
from covariance.estimator cimport Estimator, descend_fit
from covariance.search cimport find_bulk
from covariance.subject cimport judge_cloud
from rule.settings cimport Settings
from runtime.status cimport CONVERGED, EXACT_FIT, INVALID, Status
from simd.lanes cimport index


cdef inline double mild_beta(const Settings* settings, index p) noexcept nogil:
    """The loss of efficiency is about beta^2 (p / 2 + 2), and is kept that of a regression."""
    return round(1000 * settings.mild_beta * sqrt(1.5 / (0.5 * p + 2))) / 1000


cdef inline Status fit_automatically(Estimator* estimator) noexcept nogil:
    """Maximum likelihood stands if the mild fit fails, as by closing in on ties."""
    cdef const Settings* settings = estimator.cloud.contest.mixture.settings
    cdef index p = estimator.points.p
    estimator.beta, estimator.sets_aside = mild_beta(settings, p), False
    if estimator.bulk_status == INVALID:
        return INVALID
    estimator.bulk_status = EXACT_FIT
    if not find_bulk(&estimator.search, &estimator.points, &estimator.fit):
        return EXACT_FIT
    judge_cloud(&estimator.cloud, &estimator.search, &estimator.fit)
    estimator.beta, estimator.sets_aside = 0, True
    cdef Status status = descend_fit(estimator, FINE_STEP)
    if status != CONVERGED:
        return status
    copy_ellipsoid(&estimator.bulk, &estimator.fit)
    estimator.beta = mild_beta(settings, p)
    if descend_fit(estimator, FINE_STEP) != CONVERGED:
        estimator.beta = 0
        copy_ellipsoid(&estimator.fit, &estimator.bulk)
    return CONVERGED
