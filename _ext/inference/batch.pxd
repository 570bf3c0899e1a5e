# The standard errors of finished fits, one on each replicate.

from design.dataset cimport open_dataset
from fitting.batch cimport (
    Batch, Stack, is_design_shared, model_width, point_to_replicate, replicate_of
)
from fitting.estimate cimport (
    Estimate, open_estimate, place_estimate, place_variance, reload_response
)
from inference.regression cimport ErrorWorkspace, find_estimate_errors, open_error_workspace
from inference.sandwich cimport Sampling
from objective.divergences cimport Loss
from runtime.context cimport Context
from runtime.status cimport CONVERGED
from simd.lanes cimport index


cdef struct Finished:
    # One entry per replicate, as the fitting kernels left it.
    const index* model  # a row of the batch's table
    const signed char* status
    const double* scaling
    const double* user_scaling
    const double* log_unit
    const double* coef
    const double* dispersion
    const index* loss  # a position in `losses`
    const Loss* losses
    const double* scale_coef  # or NULL


cdef struct Errors:
    index width  # all of the candidates' columns
    double* error  # (replicates, width), in the user's units; only a model's own are written
    double* dof  # likewise
    double* sure_inliers  # (replicates,): as in `ErrorWorkspace`


cdef struct BatchWorkspace:
    const Batch* batch
    Stack labels  # of the clusters
    ErrorWorkspace one


cdef inline void open_batch_workspace(
    BatchWorkspace* space, const Batch* batch, index q, Sampling sampling, Context* context
) noexcept nogil:
    """After the estimate's data is described. A variance model has q columns."""
    cdef Estimate* estimate = &space.one.estimate
    space.batch, space.one.shares_design = batch, is_design_shared(batch)
    point_to_replicate(batch, &estimate.data, 0)
    open_dataset(&estimate.data, context)
    open_estimate(estimate, batch.width, q)
    open_error_workspace(&space.one, batch.width, q, sampling)


cdef inline void find_replicate_errors(
    BatchWorkspace* space, const Finished* fits, index replicate, const Errors* out
) noexcept nogil:
    cdef ErrorWorkspace* one = &space.one
    cdef Estimate* estimate = &one.estimate
    cdef const Batch* batch = space.batch
    cdef const int* columns = batch.columns + fits.model[replicate] * batch.width
    cdef const double* coef = fits.coef + replicate * batch.width
    cdef const double* scale_coef
    cdef index j, width = model_width(batch, fits.model[replicate])
    cdef index entries = 2 * (estimate.data.scaling.predictors + 1)
    point_to_replicate(batch, &estimate.data, replicate)
    reload_response(&estimate.data, fits.scaling + replicate * entries, fits.log_unit[replicate])
    one.sandwich.labels = replicate_of(&space.labels, replicate)
    entries = one.user_scaling.predictors + 1
    one.user_scaling.centre = <double*>fits.user_scaling + 2 * replicate * entries
    one.user_scaling.spread = one.user_scaling.centre + entries
    estimate.loss = fits.losses[fits.loss[replicate]]
    place_estimate(estimate, columns, coef, width, fits.dispersion[replicate])
    if fits.scale_coef != NULL and not estimate.data.context.stopped:
        scale_coef = fits.scale_coef + replicate * estimate.variance.width
        if scale_coef[0] == scale_coef[0]:  # an exact fit does without its variance model
            place_variance(estimate, replicate_of(&batch.scale_x, replicate), scale_coef)

    find_estimate_errors(one, columns, coef, width)
    out.sure_inliers[replicate] = one.sure_inliers
    for j in range(width):
        out.error[replicate * out.width + columns[j]] = one.contrasts.error[j]
        out.dof[replicate * out.width + columns[j]] = one.contrasts.dof[j]


cdef inline void find_batch_errors(
    BatchWorkspace* space, const Finished* fits, const Errors* out
) noexcept nogil:
    """Of the fits that converged."""
    cdef index replicate
    for replicate in range(space.batch.replicates):
        if fits.status[replicate] == CONVERGED and not space.one.estimate.data.context.stopped:
            find_replicate_errors(space, fits, replicate, out)
