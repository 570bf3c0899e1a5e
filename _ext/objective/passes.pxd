# The fills that apply a loss to the rows: for Newton steps, for reweighted steps, and for judging
# a finished fit. One loop serves the Gaussian, with its scale, and one all other families.

from sums.sweep cimport BLOCK, Block, Rows
from objective.divergences cimport (
    Loss, Terms, Tilted, add_gaussian_mass, combine, expected_product, gaussian_terms,
    gaussian_weight, tilted,
)
from families.family cimport (
    GAUSSIAN, Density, Family, Mass, Observed, density, gaussian_density, if_inlier, mass,
    standard_residual,
)
from simd.lanes cimport index, inlined, splat, vec
from simd.vecmath cimport Exponential


cdef struct Weighed:
    # A block of Gaussian rows: their standard residuals, and weights under the fitting loss.
    vec z[BLOCK]
    vec weight[BLOCK]  # times the frequency
    vec less_one  # the sum of frequency * (weight - 1)
    vec count


cdef struct Point:
    # What a pass needs besides the coefficients.
    Family family
    double inverse_sigma  # 1 / sigma
    double log_unit  # of the other families' densities
    const Loss* fitting
    const Loss* judging
    const Loss* joint  # has the sum of those two powers
    vec* column  # the output of `fill_weights`
    Weighed* kept  # NULL, or where data of a single block is kept between passes
    bint recalled  # `kept` already holds this point


cdef enum Purpose:
    NEWTON
    REWEIGHTED
    WEIGHTS
    EMPIRICAL
    JUDGED_LOSS
    HYVARINEN


cdef inline inlined observe(const Rows* rows, index group, Observed* row) noexcept nogil:
    row.y, row.saturated = rows.y[group], rows.saturated[group]
    row.trials = rows.trials[group] if rows.trials != NULL else splat(1)


cdef inline inlined terms_of(
    Family family, const Loss* loss, double log_unit, const Observed* row, vec eta,
    const Density* fitted, Terms* out,
) noexcept nogil:
    cdef Mass row_mass
    mass(family, &loss.power, row, eta, fitted.information, &row_mass)
    combine(loss, log_unit, fitted, &row_mass, out)


cdef inline inlined fill_unscaled(
    Purpose purpose, const Point* point, const Rows* rows, Block* block
) noexcept nogil:
    cdef Family family = point.family
    cdef Observed row
    cdef Density fitted
    cdef Terms own, other
    cdef vec f, eta
    cdef index g
    for g in range(block.groups):
        f, eta = rows.weight[block.first + g], block.eta[g]
        observe(rows, block.first + g, &row)
        density(family, &row, eta, &fitted)
        block.square[g] = block.cross[g] = block.score[g] = splat(0)
        if purpose != JUDGED_LOSS:
            terms_of(family, point.fitting, point.log_unit, &row, eta, &fitted, &own)
        if purpose == EMPIRICAL or purpose == JUDGED_LOSS:
            terms_of(family, point.judging, point.log_unit, &row, eta, &fitted, &other)
            block.loss += f * other.rho
            if purpose == EMPIRICAL:
                block.square[g] = f * own.score * other.score
        elif purpose == WEIGHTS:
            point.column[block.first + g] = f * own.weight
        else:
            block.square[g] = f * (own.curvature if purpose == NEWTON else own.irls_weight)
            block.score[g] = f * own.score
            block.loss += f * own.rho
            block.tally += if_inlier(family, &fitted, f)
            block.corner += f * own.weight
            block.scale_score += f * own.weight * own.weight


cdef inline inlined weigh(
    const Point* point, const Rows* rows, const Block* block, Weighed* out
) noexcept nogil:
    """Two short loops: the processor overlaps the long chains of exp only in a short body."""
    cdef Loss loss = point.fitting[0]
    cdef const vec* y = rows.y + block.first
    cdef const vec* f = rows.weight + block.first
    cdef double inverse_sigma = point.inverse_sigma
    cdef vec less_one = splat(0), count = splat(0)
    cdef Exponential raised
    cdef index g, groups = block.groups
    for g in range(groups):
        out.z[g] = standard_residual(y[g], block.eta[g], inverse_sigma)
        count += f[g]
    for g in range(groups):
        raised = gaussian_weight(&loss, out.z[g])
        out.weight[g] = f[g] * raised.value
        less_one += f[g] * raised.less_one
    out.less_one, out.count = less_one, count


cdef inline inlined fill_gaussian(
    Purpose purpose, const Point* point, const Rows* rows, Block* block
) noexcept nogil:
    # Local copies tell the compiler that stores to the block cannot change them.
    cdef Loss fitting = point.fitting[0], judging = point.judging[0]
    cdef const vec* f = rows.weight + block.first
    cdef index g, groups = block.groups
    cdef Weighed local
    cdef Weighed* weighed = &local if point.kept == NULL else point.kept
    cdef Density fitted
    cdef Exponential raised
    cdef Terms own, other, sums
    cdef vec z, less_one = splat(0), tally = splat(0), squares = splat(0)
    sums.scale_score = sums.h_scale_scale = splat(0)
    if not point.recalled:
        weigh(point, rows, block, weighed)

    for g in range(groups):
        z = weighed.z[g]
        gaussian_terms(&fitting, z, weighed.weight[g], &own)
        block.square[g] = block.cross[g] = block.score[g] = splat(0)
        if purpose == NEWTON:
            block.square[g], block.cross[g], block.score[g] = own.curvature, own.cross, own.score
            sums.scale_score += own.scale_score
            sums.h_scale_scale += own.h_scale_scale
            gaussian_density(z, &fitted)
            tally += if_inlier(GAUSSIAN, &fitted, f[g])
        elif purpose == REWEIGHTED:
            block.square[g], block.score[g] = own.irls_weight, own.score
            sums.scale_score += own.scale_score
            squares += own.score * z
            tally += own.weight
        elif purpose == WEIGHTS:
            point.column[block.first + g] = own.weight
        elif purpose == HYVARINEN:
            squares += own.curvature
            tally += own.score * gaussian_weight(&fitting, z).value * z
        else:
            raised = gaussian_weight(&judging, z)
            less_one += f[g] * raised.less_one
            if purpose == EMPIRICAL:
                gaussian_terms(&judging, z, raised.value, &other)
                add_gaussian_mass(&fitting, less_one, f[g], &own)
                add_gaussian_mass(&judging, less_one, splat(1), &other)
                # The symmetric part of G, which has the same trace against a symmetric matrix.
                block.square[g] = own.score * other.score
                block.cross[g] = 0.5 * (own.score * other.scale_score + own.scale_score * other.score)
                squares += own.scale_score * other.scale_score

    if purpose == EMPIRICAL or purpose == JUDGED_LOSS:
        add_gaussian_mass(&judging, less_one, weighed.count, &sums)
    else:
        add_gaussian_mass(&fitting, weighed.less_one, weighed.count, &sums)
    block.corner = sums.h_scale_scale if purpose == NEWTON else squares
    block.scale_score, block.loss, block.tally = sums.scale_score, sums.rho, tally


cdef inline inlined fill_family(
    Purpose purpose, const void* point, const Rows* rows, Block* block
) noexcept nogil:
    if (<const Point*>point).family == GAUSSIAN:
        fill_gaussian(purpose, <const Point*>point, rows, block)
    else:
        fill_unscaled(purpose, <const Point*>point, rows, block)


cdef inline void fill_newton(const void* point, const Rows* rows, Block* block) noexcept nogil:
    """The Hessian, minus the gradient, the loss, and the weight of the rows described.

    Without a scale, its two sums hold those of the robustness weights and of their squares.
    """
    fill_family(NEWTON, point, rows, block)


cdef inline void fill_reweighted(const void* point, const Rows* rows, Block* block) noexcept nogil:
    """Weighted normal equations. The corner is sum(w z^2) and the tally is sum(w)."""
    fill_family(REWEIGHTED, point, rows, block)


cdef inline void fill_weights(const void* point, const Rows* rows, Block* block) noexcept nogil:
    """Stores each row's robustness weight."""
    fill_family(WEIGHTS, point, rows, block)


cdef inline void fill_empirical(const void* point, const Rows* rows, Block* block) noexcept nogil:
    """G and the judging loss."""
    fill_family(EMPIRICAL, point, rows, block)


cdef inline void fill_judged_loss(const void* point, const Rows* rows, Block* block) noexcept nogil:
    fill_family(JUDGED_LOSS, point, rows, block)


cdef inline void fill_hyvarinen(const void* point, const Rows* rows, Block* block) noexcept nogil:
    """The corner sums the bends, and the tally the squared pulls. Gaussian only."""
    fill_gaussian(HYVARINEN, <const Point*>point, rows, block)


cdef inline Tilted tilt_row(
    const Point* point, const Loss* loss, const Observed* row, vec eta, vec information
) noexcept nogil:
    cdef double power = loss.power.value
    cdef Mass row_mass
    mass(point.family, &loss.power, row, eta, information, &row_mass)
    return tilted(
        power, row_mass.log.value + power * point.log_unit, row_mass.log.slope,
        row_mass.log.curvature, row_mass.information,
    )


cdef inline vec expected_pulls(const Point* point, const Observed* row, vec eta) noexcept nogil:
    """The product of the fitting and judging pulls, averaged over the fitted distribution."""
    cdef Density fitted
    density(point.family, row, eta, &fitted)
    cdef Tilted fit = tilt_row(point, point.fitting, row, eta, fitted.information), joint = fit
    cdef Tilted judge = tilt_row(point, point.judging, row, eta, fitted.information)
    if point.joint != point.fitting:
        joint = tilt_row(point, point.joint, row, eta, fitted.information)
    return expected_product(point.fitting, point.judging, &fit, &judge, &joint)


cdef inline void fill_expected(const void* context, const Rows* rows, Block* block) noexcept nogil:
    """The expectation of the coefficients' block of G."""
    cdef const Point* point = <const Point*>context
    cdef Observed row
    cdef index g
    for g in range(block.groups):
        observe(rows, block.first + g, &row)
        block.square[g] = rows.weight[block.first + g] * expected_pulls(point, &row, block.eta[g])
        block.cross[g] = block.score[g] = splat(0)
