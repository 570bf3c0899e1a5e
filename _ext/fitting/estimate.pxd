# A finished fit, set up again on its data so that more can be computed from it. Nothing descends.
#
# Its linear predictor becomes the rows' offset, and its coefficients in the basis are then 0. So
# the passes see exactly the fit's predictions, whatever the basis is.

from libc.string cimport memset

from design.basis cimport Basis, keep_every_column, open_basis, reweigh_basis
from design.dataset cimport LARGEST_OFFSET, Array, Dataset, standardised_known_scale
from design.predictor cimport linear_predictor
from design.variance cimport (
    VarianceDesign, attach_variance, from_user_scale_coef, load_variance, open_variance
)
from families.family cimport Family
from objective.divergences cimport Loss
from objective.model cimport (
    Model, estimates_dispersion, open_model, pass_input, passes_for, run_pass
)
from objective.passes cimport PassInput, WeightsInput, fill_weights
from objective.statistics cimport Assessor, open_assessor
from runtime.context cimport Context, new_doubles, new_vectors
from runtime.linalg cimport factor
from simd.lanes cimport clamp, index, splat, vec, where_zero
from sums.products cimport Block
from sums.rows cimport BLOCK, Rows, blocks_of, coefficient_count, predict_log_scale_ratio
from sums.sweep cimport Sweeper, new_sums, open_sweeper, sweep


cdef struct Estimate:
    Dataset data
    Loss loss
    const int* columns  # none of them aliased
    index width
    double dispersion
    vec* eta
    vec* log_scale_ratio  # NULL without a variance model
    VarianceDesign variance
    Sweeper sweeper
    Rows rows
    double* theta

    # Set by `weigh_estimate`
    Basis basis  # orthonormal under the robustness weights
    Model model
    Assessor assessor
    PassInput at
    double* hessian  # factorised


cdef inline void place_variance(
    Estimate* estimate, Array columns, index predictors, const double* scale_coef
) noexcept nogil:
    """After `place_estimate`. `scale_coef` is the user's."""
    cdef Context* context = estimate.data.context
    cdef Rows* rows = &estimate.rows
    open_variance(&estimate.variance, &estimate.data, &estimate.sweeper, predictors)
    estimate.log_scale_ratio = new_vectors(context, rows.groups)
    if context.stopped:
        return
    load_variance(&estimate.variance, columns)
    attach_variance(&estimate.variance, rows)
    from_user_scale_coef(&estimate.variance, scale_coef, estimate.theta + rows.p)
    estimate.theta[coefficient_count(rows)] = estimate.dispersion
    predict_log_scale_ratio(rows, 0, rows.groups, estimate.theta, estimate.log_scale_ratio)


cdef inline void place_estimate(Estimate* estimate, const double* coef, index q) noexcept nogil:
    """After the data is loaded. `coef` is standardised, and a variance model has q columns."""
    cdef const Dataset* data = &estimate.data
    cdef vec* eta = new_vectors(data.context, data.rows.groups)
    cdef index block, first, g
    cdef index p = estimate.width
    open_sweeper(&estimate.sweeper, data.context, data.rows.groups, p + q)
    estimate.theta = new_doubles(data.context, p + q + 1)
    if data.context.stopped:
        return
    memset(estimate.theta, 0, p * sizeof(double))
    estimate.theta[p], estimate.eta, estimate.log_scale_ratio = estimate.dispersion, eta, NULL
    estimate.rows = data.rows
    estimate.rows.offset, estimate.rows.p, estimate.rows.stride = eta, p, p
    estimate.rows.intercept = data.scaling.intercept
    for block in range(blocks_of(data.rows.groups)):
        first = block * BLOCK
        linear_predictor(
            &data.scaling, estimate.columns, coef, estimate.width, &data.x, data.n, first,
            min(<index>BLOCK, data.rows.groups - first), eta + first,
        )
    for g in range(data.rows.groups):
        if data.rows.offset != NULL:
            eta[g] = clamp(eta[g] + data.rows.offset[g], LARGEST_OFFSET)
        eta[g] = where_zero(data.rows.weight[g], splat(0), eta[g])


cdef inline void fill_estimate_weights(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    """The weights need only the predictors, so they can be found before there is a design."""
    cdef const Estimate* estimate = <const Estimate*>parameters
    cdef WeightsInput weights = WeightsInput(estimate.at, estimate.basis.row_weight)
    cdef index g
    for g in range(block.groups):
        block.eta[g] = estimate.eta[block.first + g]
        if rows.q:
            block.log_scale_ratio[g] = estimate.log_scale_ratio[block.first + g]
    fill_weights(&weights, rows, block)


cdef inline void weigh_estimate(Estimate* estimate, const Family* gaussian) noexcept nogil:
    """Builds the basis and the Hessian."""
    cdef Dataset* data = &estimate.data
    cdef Basis* basis = &estimate.basis
    cdef Model* model = &estimate.model
    cdef Rows* rows = &estimate.rows
    cdef index k = coefficient_count(rows)
    open_basis(basis, data, &estimate.sweeper, rows.p)
    open_model(model, basis, gaussian, k)
    open_assessor(&estimate.assessor, model, k, False)
    estimate.hessian = new_sums(data.context, k)
    if data.context.stopped:
        return
    model.known_scale, rows.z = standardised_known_scale(data), basis.rows.z
    estimate.at = pass_input(model, model.family, &estimate.loss, estimate.dispersion)
    sweep(&estimate.sweeper, rows, NULL, fill_estimate_weights, estimate, NULL)
    keep_every_column(basis, estimate.columns, rows.p)
    reweigh_basis(basis, rows.p)
    run_pass(
        model, rows, estimate.theta, passes_for(model, model.family, rows).newton, &estimate.at,
        estimate.hessian,
    )
    factor(k + estimates_dispersion(model), estimate.hessian)
