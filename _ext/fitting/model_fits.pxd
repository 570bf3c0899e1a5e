# Everything that a plan asks of one model, written to the output.

from libc.math cimport INFINITY, NAN
from libc.string cimport memset

from design.basis cimport to_columns
from design.variance cimport to_user_scale_coef
from fitting.automatic cimport Chooser, Decision, fit_grid, settle
from fitting.beta_path cimport fit_at_beta, keep_trial, remember_fit
from fitting.path_state cimport BetaPath, Trial, can_be_fitted, enter_model, model_rows
from fitting.plan cimport ALONE, NO_REVIEW, PathPoint
from fitting.review cimport review_alone, review_grid
from objective.statistics cimport NOTHING, Statistics, find_statistics, no_statistics
from runtime.status cimport CONVERGED, EXACT_FIT, INVALID, Status
from simd.lanes cimport index
from sums.rows cimport Rows


cdef struct ModelOutput:
    # Arrays with one entry per slot. Failed fits have NaN.
    signed char* status
    signed char* reviewed_status  # after the comparison with the other betas
    double* coef  # (slots, width), of the standardised columns
    index width
    double* dispersion  # standardised
    double* scale_coef  # (slots, scale_width): of log sigma, in the user's units
    index scale_width  # 0 where there can be no variance model
    Statistics* statistics  # (slots, requests)

    # One per model, and NULL unless beta is "auto".
    Decision* decision
    double* trend  # (width,): the standardised columns' index of the variance


cdef inline void record_fit(
    BetaPath* path, index slot, Status status, const double* theta, const ModelOutput* output
) noexcept nogil:
    cdef double* coef = output.coef + slot * output.width
    cdef double* scale_coef = output.scale_coef + slot * output.scale_width
    cdef index j
    output.status[slot] = output.reviewed_status[slot] = status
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
    """Of the fit at theta and in this point's trial; then makes the review that is due."""
    cdef const PathPoint* points = path.plan.points
    cdef index i, first = number
    record_fit(path, points[number].slot, path.trials[number].status, theta, output)
    if points[number].review == NO_REVIEW or path.trials[number].status == INVALID:
        return
    while not points[first].begins_grid:
        first -= 1
    if points[number].review == ALONE:
        review_alone(path, path.trials + number, path.trials + path.plan.count)
    else:
        review_grid(path, path.trials + first, number + 1 - first)
    for i in range(first, number + 1):
        output.reviewed_status[points[i].slot] = path.trials[i].status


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


cdef inline void clear_decision(const ModelOutput* output) noexcept nogil:
    if output.decision != NULL:
        memset(output.decision, 0, sizeof(Decision))
        output.decision.comparable_loss = INFINITY


cdef inline void record_settled(Chooser* chooser, const ModelOutput* output) noexcept nogil:
    """What beta="auto" makes of the trials on its grid."""
    cdef Status status = settle(chooser, output.decision, output.trend)
    record_fit(chooser.path, 0, status, chooser.path.theta, output)


cdef inline index fit_model(
    Chooser* chooser, index width, const ModelOutput* output
) noexcept nogil:
    """Fits the first `width` of the nested columns. Returns their rank."""
    cdef BetaPath* path = chooser.path
    enter_model(path, width)
    cdef bint valid = can_be_fitted(path) and not path.model.context.stopped
    clear_decision(output)
    if not path.plan.grid_size:
        fit_points(path, valid, output)
    elif valid:
        fit_grid(path)
        record_settled(chooser, output)
    else:
        record_fit(path, 0, INVALID, NULL, output)
    return path.p
