# A finished fit, set up again on its data so that more can be computed from it. Nothing descends.

from libc.math cimport log
from libc.string cimport memset

from design.basis cimport Basis, keep_every_column, open_basis, reweigh_basis
from design.dataset cimport (
    LARGEST_OFFSET, Array, Dataset, count_rows, load_slab, standardised_known_scale, take_logarithms
)
from design.predictor cimport linear_predictor
from design.scaling cimport response_spread
from design.variance cimport (
    VarianceDesign, attach_variance, from_user_scale_coef, load_variance, open_variance
)
from families.family cimport Density, Family, Observations
from objective.divergences cimport Loss, Terms
from objective.model cimport Model, estimates_dispersion, open_model, passes_for, run_pass
from objective.passes cimport PassInput, apply_loss, block_density, input_at
from objective.statistics cimport Assessor, open_assessor
from runtime.context cimport Context, allocate, for_each_slab, new_doubles, new_vectors
from runtime.linalg cimport factor
from simd.lanes cimport clamp, index, splat, vec, vmin, where_zero
from sums.products cimport Block
from sums.rows cimport (
    BLOCK, Rows, blocks_of, coefficient_count, predict_log_scale_ratio, slabs_of
)
from sums.sweep cimport Sweeper, new_sums, open_sweeper, sweep

cdef extern from * nogil:
    # A row with less counts for less in the basis. A zero count whose fill values put its mean at 0
    # fits perfectly and says nothing; at its full weight it would alias the columns.
    const double LEAST_INFORMATION "1e-6"


cdef struct Estimate:
    Dataset data
    Loss loss
    int* columns  # those that are not aliased
    index width
    double dispersion
    vec* eta
    vec* log_scale_ratio  # only with a variance model
    VarianceDesign variance
    Sweeper sweeper
    Rows rows
    double* theta
    PassInput at

    # Set by `weigh_estimate`
    Basis basis  # orthonormal under the robustness weights
    Model model
    Assessor assessor
    double* hessian  # factorised


cdef inline void open_estimate(Estimate* estimate, index p, index q) noexcept nogil:
    """After `open_dataset`. For at most p columns, and a variance model of q, or 0 for none."""
    cdef Dataset* data = &estimate.data
    open_sweeper(&estimate.sweeper, data.context, data.rows.groups, p + q)
    estimate.eta = new_vectors(data.context, data.rows.groups)
    estimate.columns = <int*>allocate(data.context, p, sizeof(int))
    estimate.theta = new_doubles(data.context, p + q + 1)
    if q:
        open_variance(&estimate.variance, data, &estimate.sweeper, q)
        estimate.log_scale_ratio = new_vectors(data.context, data.rows.groups)


cdef inline void reload_response(
    Dataset* data, const double* scaling, double log_unit
) noexcept nogil:
    """`load_response` in the fit's own centres and spreads, which saves finding their medians."""
    data.scaling.centre = <double*>scaling
    data.scaling.spread = data.scaling.centre + data.scaling.predictors + 1
    data.log_density_unit = 0
    if not data.family.location_scale:
        data.log_density_unit = log_unit - log(response_spread(&data.scaling))
    for_each_slab(data.context, load_slab, data, slabs_of(data.rows.groups), 100 * data.n)
    count_rows(data)
    if data.family.log_response and not data.context.stopped:
        take_logarithms(&data.rows)


cdef inline void place_estimate(
    Estimate* estimate, const int* columns, const double* coef, index width, double dispersion
) noexcept nogil:
    """After the response is loaded and the loss is set. `coef` is standardised, and NaN where a
    column is aliased."""
    cdef const Dataset* data = &estimate.data
    cdef const Loss* loss = &estimate.loss
    cdef index j, p = 0
    for j in range(width):
        estimate.columns[p], estimate.theta[p] = columns[j], coef[j]
        p += coef[j] == coef[j]
    estimate.width = p
    estimate.theta[p] = estimate.dispersion = dispersion
    estimate.rows = data.rows
    estimate.rows.p, estimate.rows.stride, estimate.rows.intercept = p, p, data.scaling.intercept
    estimate.at = input_at(data.family, dispersion, data.log_density_unit, loss)


cdef inline void place_variance(
    Estimate* estimate, Array columns, const double* scale_coef
) noexcept nogil:
    """After `place_estimate`. `scale_coef` is the user's."""
    cdef Rows* rows = &estimate.rows
    load_variance(&estimate.variance, columns)
    attach_variance(&estimate.variance, rows)
    from_user_scale_coef(&estimate.variance, scale_coef, estimate.theta + rows.p)
    estimate.theta[coefficient_count(rows)] = estimate.dispersion
    predict_log_scale_ratio(rows, 0, rows.groups, estimate.theta, estimate.log_scale_ratio)


cdef inline void absorb_predictor(Estimate* estimate) noexcept nogil:
    """The linear predictor becomes the rows' offset, and the coefficients become 0. So the passes
    see exactly the fit's predictions, whatever the basis is."""
    cdef const Dataset* data = &estimate.data
    cdef vec* eta = estimate.eta
    cdef index block, first, g
    for block in range(blocks_of(data.rows.groups)):
        first = block * BLOCK
        linear_predictor(
            &data.scaling, estimate.columns, estimate.theta, estimate.width, &data.x, data.n, first,
            min(<index>BLOCK, data.rows.groups - first), eta + first,
        )
    for g in range(data.rows.groups):
        if data.rows.offset != NULL:
            eta[g] = clamp(eta[g] + data.rows.offset[g], LARGEST_OFFSET)
        eta[g] = where_zero(data.rows.weight[g], splat(0), eta[g])
    memset(estimate.theta, 0, estimate.width * sizeof(double))
    estimate.rows.offset = eta


cdef inline void fill_estimate_weights(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    """The weights need only the predictors, so they can be found before there is a design."""
    cdef const Estimate* estimate = <const Estimate*>parameters
    cdef Density density[BLOCK]
    cdef Terms terms[BLOCK]
    cdef index g
    for g in range(block.groups):
        block.eta[g] = estimate.eta[block.first + g]
        if rows.q:
            block.log_scale_ratio[g] = estimate.log_scale_ratio[block.first + g]
    cdef Observations seen = block_density(&estimate.at, rows, block, density)
    apply_loss(&estimate.at, &estimate.loss, &seen, density, terms)
    for g in range(block.groups):
        estimate.basis.row_weight[block.first + g] = seen.weight[g] * vmin(
            terms[g].weight, terms[g].irls_weight * (1 / LEAST_INFORMATION))


cdef inline void build_weighted_basis(Estimate* estimate) noexcept nogil:
    """After `absorb_predictor` and `open_basis`."""
    estimate.rows.z = estimate.basis.rows.z
    sweep(&estimate.sweeper, &estimate.rows, NULL, fill_estimate_weights, estimate, NULL)
    keep_every_column(&estimate.basis, estimate.columns, estimate.width)
    reweigh_basis(&estimate.basis, estimate.width)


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
    model.known_scale = standardised_known_scale(data)
    build_weighted_basis(estimate)
    run_pass(
        model, rows, estimate.theta, passes_for(model, model.family, rows).newton, &estimate.at,
        estimate.hessian,
    )
    factor(k + estimates_dispersion(model), estimate.hessian)
