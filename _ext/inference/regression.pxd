# The standard errors of one finished regression fit.
#
# Most standardised designs are well conditioned as they are, so the covariance is first found
# without a basis. Only where that proves unsafe is it found again in the orthonormal one.

from libc.math cimport NAN
from libc.string cimport memcmp, memcpy, memset

from design.basis cimport open_basis, to_columns
from design.dataset cimport Array
from design.predictor cimport design_entries
from design.scaling cimport Scaling, to_user
from families.family cimport Density, Family, Observations
from fitting.estimate cimport Estimate, absorb_predictor, build_weighted_basis
from inference.contrasts cimport Contrasts, find_errors, open_contrasts
from inference.covariance cimport find_covariance
from inference.sandwich cimport Sampling, Sandwich, open_sandwich
from objective.divergences cimport Terms
from objective.passes cimport NEWTON_INLIERS, add_scale_terms, apply_loss, block_density
from runtime.context cimport Context, allocate, new_doubles, poll
from simd.lanes cimport (
    LANES, groups_of, index, largest, splat, vabs, vec, vmax, where_less, where_zero
)
from simd.vecmath cimport vexp
from sums.products cimport Block, total_at
from sums.rows cimport BLOCK, Rows, blocks_of, coefficient_count
from sums.sweep cimport ROW_WORK, sweep

cdef extern from * nogil:
    # A sandwich loses up to the square of its conditioning, so this keeps ten digits.
    const double WORST_PLAIN_CONDITIONING "1e3"
    const double LARGEST_PLAIN_ENTRY "1e6"  # of the design; far below where any product overflows


cdef struct ErrorWorkspace:
    # The caller's description
    Estimate estimate
    # Takes the coefficients to the user's. It is the data's own, unless that was whitened.
    Scaling user_scaling
    double outlier_tail
    bint shares_design  # the next estimate has the same predictors and weights

    # What `find_estimate_errors` finds
    Sandwich sandwich
    Contrasts contrasts  # of the user's coefficients, the aliased ones included
    bint in_basis  # the sandwich is in the orthonormal basis, and not in the standardised design
    double sure_inliers  # see `if_sure_inlier`

    # The plain design that is in memory: its columns, their number (0 for none), and its centres
    # and spreads.
    int* loaded
    index loaded_width
    Scaling loaded_scaling
    double* unit  # scratch for one column of the map to the user's coefficients
    double* image


cdef inline void open_error_workspace(
    ErrorWorkspace* space, index p, index q, Sampling sampling
) noexcept nogil:
    """After `open_estimate`, with the same p and q."""
    cdef Estimate* estimate = &space.estimate
    cdef Context* context = estimate.data.context
    open_basis(&estimate.basis, &estimate.data, &estimate.sweeper, p)
    open_sandwich(&space.sandwich, &estimate.sweeper, estimate.data.rows.groups, p, q, sampling)
    open_contrasts(&space.contrasts, &space.sandwich, groups_of(p) * LANES, p)
    space.loaded, space.loaded_width = <int*>allocate(context, p, sizeof(int)), 0
    space.unit, space.image = new_doubles(context, p), new_doubles(context, p)


cdef inline bint is_design_loaded(const ErrorWorkspace* space) noexcept nogil:
    cdef const Scaling* scaling = &space.estimate.data.scaling
    cdef index p = space.estimate.width, size = scaling.predictors * sizeof(double)
    return (
        space.shares_design and space.loaded_width == p
        and memcmp(space.loaded, space.estimate.columns, p * sizeof(int)) == 0
        and memcmp(space.loaded_scaling.centre, scaling.centre, size) == 0
        and memcmp(space.loaded_scaling.spread, scaling.spread, size) == 0)


cdef inline bint load_plain_design(ErrorWorkspace* space) noexcept nogil:
    """The standardised columns, in the basis's memory. Returns whether they are safe to use."""
    cdef Estimate* estimate = &space.estimate
    cdef const vec* f = estimate.rows.weight
    cdef vec* z = estimate.rows.z
    cdef vec value, reach = splat(0)
    cdef index block, g, j, column, p = estimate.width, groups = estimate.rows.groups
    cdef Scaling scaling = estimate.data.scaling
    cdef Array x = estimate.data.x
    if is_design_loaded(space):
        return True
    for block in range(blocks_of(groups)):
        for j in range(p):
            column = estimate.columns[j]
            for g in range(block * BLOCK, min((block + 1) * BLOCK, groups)):
                value = design_entries(&scaling, &x, estimate.data.n, g, column)
                z[g * p + j] = value = where_zero(f[g], splat(0), value)
                reach = vmax(vabs(value), reach)
        poll(estimate.data.context, BLOCK * LANES * (p + ROW_WORK))
        if estimate.data.context.stopped:
            return False
    memcpy(space.loaded, estimate.columns, p * sizeof(int))
    space.loaded_width, space.loaded_scaling = p, scaling
    return largest(reach) < LARGEST_PLAIN_ENTRY


cdef inline vec if_sure_inlier(
    const Family* family, vec y, const Density* row, double outlier_tail, vec value
) noexcept nogil:
    """`value` where both tails of the row's law surely exceed `outlier_tail`, and elsewhere 0.

    That is exact for a location-scale family. The others' tails are slow to compute, and the count
    is only a cap that is seldom reached, so a lower bound on the tails serves.
    """
    if family.location_scale:
        return row.inlier * value
    cdef vec bound = vexp(row.log.value)  # a count lies in both of its own tails
    if not family.discrete:
        # A gamma law of shape k, at x = k y / mean: each tail is at least the density of log y
        # over 1 + max(k, x).
        if not family.log_response:
            bound *= y
        bound /= 1 + vmax(row.information, -row.log.eta_eta)
    return where_less(splat(outlier_tail), bound, value, splat(0))


cdef inline void fill_terms(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    """Sums the Hessian, and keeps what the sandwich needs of each row."""
    cdef const ErrorWorkspace* space = <const ErrorWorkspace*>parameters
    cdef const Family* family = space.estimate.at.family
    cdef Density density[BLOCK]
    cdef Terms terms[BLOCK]
    cdef Observations seen = block_density(&space.estimate.at, rows, block, density)
    cdef Sandwich kept = space.sandwich  # so that the compiler knows that no store changes it
    cdef vec f, draws, inliers = splat(0)
    cdef index g, at
    apply_loss(&space.estimate.at, &space.estimate.loss, &seen, density, terms)
    for g in range(block.groups):
        at, f = block.first + g, seen.weight[g]
        kept.score[at], kept.scale_score[at] = terms[g].score, splat(0)
        kept.h_eta_eta[at], kept.irls_weight[at] = terms[g].h_eta_eta, terms[g].irls_weight
        block.matrix_weight[g] = f * terms[g].h_eta_eta
        draws = where_zero(f, splat(0), splat(1)) if kept.counts_rows else f
        inliers += if_sure_inlier(family, seen.y[g], density + g, space.outlier_tail, draws)
        if family.has_dispersion:
            kept.scale_score[at] = terms[g].scale_score
            block.border_weight[g] = f * terms[g].h_eta_scale
            add_scale_terms(block, g, f * terms[g].h_scale_scale, splat(0))
    block.totals[NEWTON_INLIERS] = inliers


cdef inline void find_own_covariance(
    ErrorWorkspace* space, bint estimates_dispersion
) noexcept nogil:
    """The covariance, in whichever design the estimate's rows hold."""
    cdef Estimate* estimate = &space.estimate
    cdef Sandwich* sandwich = &space.sandwich
    cdef index k = coefficient_count(&estimate.rows)
    sweep(&estimate.sweeper, &estimate.rows, estimate.theta, fill_terms, space, sandwich.hessian)
    sandwich.rows, sandwich.size = estimate.rows, k + estimates_dispersion
    sandwich.rows.offset = NULL
    sandwich.beta, sandwich.unit_exponent = estimate.loss.power.value, estimate.loss.unit_exponent
    sandwich.log_scale_ratio = NULL
    if estimate.rows.q:
        sandwich.log_scale_ratio = estimate.log_scale_ratio
    find_covariance(sandwich)
    space.sure_inliers = sandwich.hessian[total_at(k, NEWTON_INLIERS)]


cdef inline void to_standardised(const ErrorWorkspace* space, index j, double* out) noexcept nogil:
    """The change in the standardised coefficients, for a unit of the sandwich's coefficient j."""
    cdef const Estimate* estimate = &space.estimate
    cdef index p = estimate.width
    memset(out, 0, p * sizeof(double))
    out[j] = estimate.dispersion if estimate.data.family.location_scale else 1
    if space.in_basis:
        to_columns(&estimate.basis, p, out, p, out)


cdef inline void map_to_user(
    ErrorWorkspace* space, const int* columns, const double* coef, index width
) noexcept nogil:
    """Each of the user's coefficients, as a contrast in the design. An aliased one's is NaN."""
    cdef double* unit = space.unit
    cdef double* image = space.image
    cdef index i, j, kept, p = space.estimate.width
    for j in range(p):
        to_standardised(space, j, unit)
        kept = 0
        for i in range(width):
            image[i] = unit[kept] if coef[i] == coef[i] else NAN
            kept += coef[i] == coef[i]
        to_user(&space.user_scaling, columns, width, image, True)
        for i in range(width):
            space.contrasts.matrix[i * p + j] = image[i]


cdef inline void find_estimate_errors(
    ErrorWorkspace* space, const int* columns, const double* coef, index width
) noexcept nogil:
    """After `place_estimate` with the same columns and coefficients, and any `place_variance`."""
    cdef Estimate* estimate = &space.estimate
    cdef Context* context = estimate.data.context
    cdef bint estimates_dispersion = (
        estimate.data.family.has_dispersion and estimate.dispersion > 0
        and estimate.data.known_scale == 0)
    estimate.rows.z = estimate.basis.rows.z
    space.in_basis = not load_plain_design(space)
    if not space.in_basis:
        find_own_covariance(space, estimates_dispersion)
        space.in_basis = not space.sandwich.conditioning < WORST_PLAIN_CONDITIONING
    if space.in_basis and not context.stopped:
        space.loaded_width = 0
        absorb_predictor(estimate)
        build_weighted_basis(estimate)
        find_own_covariance(space, estimates_dispersion)
    if not context.stopped:
        map_to_user(space, columns, coef, width)
        find_errors(&space.contrasts, width, &space.sandwich)
