# A finished fit, set up again on its data so that more can be computed from it. Nothing descends.
#
# Its linear predictor becomes the rows' offset, and its coefficients in the basis are then 0. So
# the passes see exactly the fit's predictions, whatever the basis is.

from libc.string cimport memset

from design.basis cimport Basis, keep_every_column, open_basis, reweigh_basis
from design.dataset cimport LARGEST_OFFSET, Dataset, standardised_known_scale
from design.predictor cimport linear_predictor
from families.family cimport Family
from objective.divergences cimport Loss
from objective.model cimport Model, estimates_dispersion, open_model, pass_input, run_pass
from objective.passes cimport PassInput, WeightsInput, fill_weights
from objective.statistics cimport Assessor, open_assessor
from runtime.context cimport new_doubles, new_vectors
from runtime.linalg cimport factor
from simd.lanes cimport clamp, index, splat, vec, where_zero
from sums.products cimport Block
from sums.rows cimport BLOCK, Rows, blocks_of
from sums.sweep cimport Sweeper, new_sums, open_sweeper, sweep


cdef struct Estimate:
    Dataset data
    Loss loss
    const int* columns  # none of them aliased
    index width
    double dispersion
    vec* eta

    # Set by `weigh_estimate`
    Sweeper sweeper
    Basis basis  # orthonormal under the robustness weights
    Rows rows
    Model model
    Assessor assessor
    PassInput at
    double* theta
    double* hessian  # factorised


cdef inline void place_estimate(Estimate* estimate, const double* coef) noexcept nogil:
    """After the data is loaded. `coef` is of the standardised columns."""
    cdef const Dataset* data = &estimate.data
    cdef vec* eta = new_vectors(data.context, data.rows.groups)
    cdef index block, first, g
    estimate.eta = eta
    for block in range(0 if data.context.stopped else blocks_of(data.rows.groups)):
        first = block * BLOCK
        linear_predictor(
            &data.scaling, estimate.columns, coef, estimate.width, &data.x, data.n, first,
            min(<index>BLOCK, data.rows.groups - first), eta + first,
        )
    for g in range(0 if data.context.stopped else data.rows.groups):
        if data.rows.offset != NULL:
            eta[g] = clamp(eta[g] + data.rows.offset[g], LARGEST_OFFSET)
        eta[g] = where_zero(data.rows.weight[g], splat(0), eta[g])


cdef inline void fill_weights_at_offset(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef index g
    for g in range(block.groups):
        block.eta[g] = rows.offset[block.first + g]
    fill_weights(parameters, rows, block)


cdef inline void weigh_estimate(Estimate* estimate, const Family* gaussian) noexcept nogil:
    """Builds the basis and the Hessian."""
    cdef Dataset* data = &estimate.data
    cdef Basis* basis = &estimate.basis
    cdef Model* model = &estimate.model
    cdef index p = estimate.width
    open_sweeper(&estimate.sweeper, data.context, data.rows.groups, p)
    open_basis(basis, data, &estimate.sweeper, p)
    open_model(model, basis, gaussian, p)
    open_assessor(&estimate.assessor, model, p, False)
    estimate.theta, estimate.hessian = new_doubles(data.context, p + 1), new_sums(data.context, p)
    if data.context.stopped:
        return
    model.known_scale = standardised_known_scale(data)
    memset(estimate.theta, 0, p * sizeof(double))
    estimate.theta[p] = estimate.dispersion
    estimate.at = pass_input(model, model.family, &estimate.loss, estimate.dispersion)

    # The weights need only eta, so they can be found before there is a design.
    cdef WeightsInput weights = WeightsInput(estimate.at, basis.row_weight)
    estimate.rows = basis.rows
    estimate.rows.offset, estimate.rows.p, estimate.rows.stride = estimate.eta, p, p
    sweep(&estimate.sweeper, &estimate.rows, NULL, fill_weights_at_offset, &weights, NULL)
    keep_every_column(basis, estimate.columns, p)
    reweigh_basis(basis, p)
    run_pass(
        model, &estimate.rows, estimate.theta, model.family.passes.newton, &estimate.at,
        estimate.hessian,
    )
    factor(p + estimates_dispersion(model), estimate.hessian)
