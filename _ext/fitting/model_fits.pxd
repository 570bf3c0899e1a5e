# Everything that a plan asks of one model, written to the output.

from libc.math cimport NAN
from libc.string cimport memset

from design.basis cimport to_columns
from design.variance cimport to_user_scale_coef
from fitting.automatic cimport Chooser, Decision, Verdicts, fit_automatically
from fitting.beta_path cimport fit_at_beta, keep_trial, remember_fit
from fitting.path_state cimport BetaPath, Trial, can_be_fitted, enter_model, model_rows
from fitting.plan cimport PathPoint
from fitting.review cimport review
from objective.statistics cimport NOTHING, Statistics, find_statistics, no_statistics
from runtime.status cimport CONVERGED, EXACT_FIT, INVALID, Status
from simd.lanes cimport index
from sums.rows cimport Rows


cdef struct ModelOutput:
    # Arrays with one entry per slot. Failed fits have NaN.
    signed char* status
    signed char* doubt  # the status that review.pxd would give
    double* coef  # (slots, width), of the standardised columns
    index width
    double* dispersion  # standardised
    double* scale_coef  # (slots, scale_width): of log sigma, in the user's units
    index scale_width  # 0 where there can be no variance model
    Statistics* statistics  # (slots, requests)

    # One per model, and NULL unless beta is "auto".
    Decision* decision
    Verdicts verdicts


cdef inline void record_fit(
    BetaPath* path, index slot, Status status, const double* theta, const ModelOutput* output
) noexcept nogil:
    cdef double* coef = output.coef + slot * output.width
    cdef double* scale_coef = output.scale_coef + slot * output.scale_width
    cdef index j
    output.status[slot] = output.doubt[slot] = status
    for j in range(output.scale_width):
        scale_coef[j] = NAN
    if status > EXACT_FIT:
        output.dispersion[slot] = NAN
        for j in range(output.width):
            coef[j] = NAN
        return
    output.dispersion[slot] = theta[path.p + path.q]
    to_columns(path.basis, path.p, theta, path.width, coef)
    for j in range(path.width, output.width):
        coef[j] = 0
    if path.varies:
        to_user_scale_coef(path.variance, theta + path.p, scale_coef)


cdef inline void record_statistics(
    BetaPath* path, const PathPoint* point, Status status, const ModelOutput* output
) noexcept nogil:
    cdef Statistics* statistics = output.statistics + point.slot * path.plan.requests
    cdef Rows rows = model_rows(path)
    cdef index i
    for i in range(path.plan.requests):
        statistics[i] = no_statistics()
        if status == CONVERGED and point.requests[i].measure != NOTHING:
            find_statistics(
                &path.assessor, point.requests + i, &rows, path.width, path.fit.at, path.theta,
                path.fit.optimiser.last.hessian, statistics + i,
            )


cdef inline void record_point(
    BetaPath* path, index number, const double* theta, const ModelOutput* output
) noexcept nogil:
    """Of the fit at theta and in this point's trial."""
    cdef const PathPoint* point = path.plan.points + number
    cdef Trial* trial = path.trials + number
    record_fit(path, point.slot, trial.status, theta, output)
    if point.is_reviewed:
        review(path, trial)
        output.doubt[point.slot] = trial.status


cdef inline void fit_points(BetaPath* path, bint valid, const ModelOutput* output) noexcept nogil:
    cdef const PathPoint* point
    cdef Trial* trial
    cdef Status status
    cdef index i
    for i in range(path.plan.count):
        if path.model.context.stopped:
            return
        point, trial = path.plan.points + i, path.trials + i
        status = fit_at_beta(path, point) if valid else INVALID
        record_statistics(path, point, status, output)
        if status == CONVERGED:
            remember_fit(path, &point.loss.power)
        keep_trial(path, &point.loss, status, trial)
        if trial.status != status:
            path.history.count = 0
            record_statistics(path, point, trial.status, output)
        record_point(path, i, path.theta, output)


cdef inline void record_automatic_fit(
    Chooser* chooser, bint valid, const ModelOutput* output
) noexcept nogil:
    memset(output.decision, 0, sizeof(Decision))
    output.decision.trend.slope = NAN
    cdef Status status = INVALID
    if valid:
        status = fit_automatically(chooser, output.decision, &output.verdicts)
    record_fit(
        chooser.path, 0, INVALID if output.decision.widens else status, chooser.path.theta, output)


cdef inline index fit_model(
    Chooser* chooser, index width, const ModelOutput* output
) noexcept nogil:
    """Fits the first `width` of the nested columns. Returns their rank."""
    cdef BetaPath* path = chooser.path
    enter_model(path, width)
    cdef bint valid = can_be_fitted(path) and not path.model.context.stopped
    if path.plan.is_automatic:
        record_automatic_fit(chooser, valid, output)
    else:
        fit_points(path, valid, output)
    return path.p
