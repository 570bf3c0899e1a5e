# The fills that apply a loss to the rows: for Newton steps, for reweighted steps, and for judging
# a finished fit. Each is compiled once for the Gaussian and once for the other families.

from accumulate cimport BLOCK, Block, Rows
from divergences cimport Loss, Terms, Tilted, combine, expected_product, gaussian_weight, tilted
from families cimport (
    GAUSSIAN, Density, Family, Mass, Observed, density, if_described, mass, standard_residual
)
from lanes cimport index, inlined, splat, vec
from vecmath cimport Exponential


cdef struct Weighed:
    # A block of Gaussian rows: their standard residuals, and weights under the fitting loss.
    vec z[BLOCK]
    Exponential weight[BLOCK]


cdef struct Point:
    # What a pass needs besides the coefficients.
    Family family
    double precision  # 1 / sigma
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
    row.y, row.peak = rows.y[group], rows.peak[group]
    row.trials = rows.trials[group] if rows.trials != NULL else splat(1)


cdef inline void weigh(
    const Loss* shared, const vec* z, index groups, Exponential* out
) noexcept nogil:
    """A loop of its own: the processor overlaps the long chains of exp only in a short body."""
    cdef Loss loss = shared[0]
    cdef index g
    for g in range(groups):
        out[g] = gaussian_weight(&loss, z[g])


cdef inline inlined terms_of(
    Family family, const Loss* loss, double log_unit, const Observed* row, vec eta,
    const Density* fitted, const Exponential* known_weight, Terms* out,
) noexcept nogil:
    cdef Mass row_mass
    mass(family, &loss.power, row, eta, fitted.information, &row_mass)
    combine(family, loss, log_unit, fitted, &row_mass, known_weight, out)


cdef inline inlined fill_rows(
    Family family, Purpose purpose, const Point* at, const Rows* shared_rows, Block* block
) noexcept nogil:
    # Local copies tell the compiler that stores to the block cannot change them.
    cdef Point point = at[0]
    cdef Rows rows = shared_rows[0]
    cdef Loss fitting = point.fitting[0], judging = point.judging[0]
    cdef vec corner = splat(0), scale_pull = corner, loss = corner, tally = corner, f, eta
    cdef Observed row
    cdef Density fitted
    cdef Terms own, other
    cdef index g, first = block.first, groups = block.groups
    cdef bint scaled = family == GAUSSIAN
    cdef bint judged = purpose == EMPIRICAL or purpose == JUDGED_LOSS
    cdef Weighed local
    cdef Weighed* weighed = &local if point.kept == NULL else point.kept
    cdef Exponential other_weight[BLOCK]
    if scaled and not point.recalled:
        for g in range(groups):
            weighed.z[g] = standard_residual(rows.y[first + g], block.eta[g], point.precision)
        if purpose != JUDGED_LOSS:
            weigh(point.fitting, weighed.z, groups, weighed.weight)
    if scaled and judged:
        weigh(point.judging, weighed.z, groups, other_weight)

    for g in range(groups):
        f, eta = rows.weight[first + g], block.eta[g]
        if scaled:
            row.y = weighed.z[g]
        else:
            observe(&rows, first + g, &row)
        density(family, &row, eta, &fitted)
        if purpose != JUDGED_LOSS:
            terms_of(family, &fitting, point.log_unit, &row, eta, &fitted, weighed.weight + g, &own)
        if judged:
            terms_of(family, &judging, point.log_unit, &row, eta, &fitted, other_weight + g, &other)
            loss += f * other.rho
        block.cross[g] = block.pull[g] = splat(0)

        if purpose == NEWTON:
            block.square[g] = f * own.bend
            block.pull[g] = f * own.pull
            loss += f * own.rho
            tally += if_described(family, &fitted, f)
            if scaled:
                block.cross[g] = f * own.cross
                corner += f * own.scale_bend
                scale_pull += f * own.scale_pull
            else:
                corner += f * own.weight
                scale_pull += f * own.weight * own.weight
        elif purpose == REWEIGHTED:
            block.square[g] = f * own.working
            block.pull[g] = f * own.pull
            tally += f * own.weight
            loss += f * own.rho
            if scaled:
                corner += block.pull[g] * fitted.log.slope
                scale_pull += f * own.scale_pull
        elif purpose == WEIGHTS:
            point.column[first + g] = f * own.weight
        elif purpose == EMPIRICAL:
            # The symmetric part of G, which has the same trace against a symmetric matrix.
            block.square[g] = f * own.pull * other.pull
            if scaled:
                block.cross[g] = 0.5 * f * (
                    own.pull * other.scale_pull + own.scale_pull * other.pull)
                corner += f * own.scale_pull * other.scale_pull
        elif purpose == HYVARINEN:
            block.square[g] = splat(0)
            loss += f * own.bend
            tally += f * own.pull * own.pull
        else:
            block.square[g] = splat(0)
    block.corner, block.scale_pull, block.loss, block.tally = corner, scale_pull, loss, tally


cdef inline inlined fill_family(
    Purpose purpose, const void* context, const Rows* rows, Block* block
) noexcept nogil:
    cdef const Point* point = <const Point*>context
    if point.family == GAUSSIAN:
        fill_rows(GAUSSIAN, purpose, point, rows, block)
    else:
        fill_rows(point.family, purpose, point, rows, block)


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
    """The sums of the bends and of the squared pulls. Gaussian only."""
    fill_rows(GAUSSIAN, HYVARINEN, <const Point*>point, rows, block)


cdef inline Tilted tilt_row(
    const Point* point, const Loss* loss, const Observed* row, vec eta, vec information
) noexcept nogil:
    cdef double power = loss.power.value
    cdef Mass row_mass
    mass(point.family, &loss.power, row, eta, information, &row_mass)
    return tilted(
        power, row_mass.log.value + power * point.log_unit, row_mass.log.slope,
        row_mass.log.bend, row_mass.information,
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
        block.cross[g] = block.pull[g] = splat(0)
