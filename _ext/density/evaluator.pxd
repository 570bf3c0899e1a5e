# The loss of a law on some rows, and its derivatives, at one stencil.
#
# The law's function is called on a block of rows at all of the points at once. The values are kept
# while the stencil stays, so another power costs no call. Derivatives are counted per step.

from libc.math cimport log
from libc.string cimport memcmp

from density.law cimport MOST_PAIRS, MOST_PARAMETERS, Law, loc_of, scale_of, tabulate
from density.mesh cimport MOST_PANELS, NODES, node_groups
from density.quadrature cimport Quadrature, find_log_integrals, open_quadrature
from density.stencil cimport Jet, Stencil, differentiate, fill_stencil, point_at, points_of
from families.family cimport Density, Derivatives, PowerIntegral
from objective.divergences cimport (
    Divergence, Loss, Terms, chain_rule, likelihood_terms, make_loss
)
from runtime.context cimport Context, allocate, new_doubles, new_vectors, poll
from runtime.linalg cimport copy, packed
from simd.lanes cimport LANES, index, splat, total, vec

cdef enum:
    TABLE_SIZE = 32768  # values from one call: they stay in the cache, and dwarf its overhead
    LEAST_BLOCK = 512  # rows, so that a stencil of many points still has long arrays
    VALUE_WORK = 200  # of one log-density, in multiply-adds, for polling


cdef struct Points:
    # Values of y in ascending order. The last group is filled with copies of weight 0.
    const vec* y
    const vec* weight
    index count
    index groups
    double total_weight


cdef struct LawLoss:
    # The divergence at one power, with log M and its derivatives at the stencil.
    Loss loss
    Jet* log_integral


cdef struct RowTerms:
    vec rho
    vec weight  # the robustness weight w
    vec along[MOST_PARAMETERS]  # the gradient of log w, over the power
    vec score[MOST_PARAMETERS]  # minus the gradient of rho
    vec hessian[MOST_PAIRS]


cdef struct Evaluator:
    Law law
    Stencil stencil
    Quadrature quadrature
    Divergence divergence
    double log_unit
    Jet* jets  # room for three
    double* log_integrals  # of the standard law, at the last power
    index table_groups
    vec* x
    vec* table
    const vec* tabulated  # the y whose values the table holds at this stencil, or NULL
    vec* node_y


# Takes one group of rows: its number, its weights, and the log-density.
ctypedef void (*Visit)(void* job, index group, vec weight, const Jet* log_density) noexcept nogil


cdef inline void open_evaluator(Evaluator* evaluator) noexcept nogil:
    """After its law is set."""
    cdef Context* context = evaluator.law.context
    cdef index points = points_of(evaluator.law.parameters, 2)
    evaluator.stencil.levels, evaluator.tabulated = 0, NULL
    evaluator.stencil.parameters = new_doubles(context, points * evaluator.law.parameters)
    open_quadrature(&evaluator.quadrature, &evaluator.law, &evaluator.stencil)
    evaluator.jets = <Jet*>allocate(context, 3, sizeof(Jet))
    evaluator.log_integrals = new_doubles(context, points)
    evaluator.table_groups = max(<index>TABLE_SIZE, points * LEAST_BLOCK) // LANES
    evaluator.x = new_vectors(context, evaluator.table_groups)
    evaluator.table = new_vectors(context, evaluator.table_groups)
    evaluator.node_y = new_vectors(context, MOST_PANELS * NODES // LANES)


cdef inline void place_stencil(
    Evaluator* evaluator, const double* centre, const double* step, index levels
) noexcept nogil:
    cdef Stencil* stencil = &evaluator.stencil
    cdef index k = evaluator.law.parameters
    if levels == stencil.levels and not (
        memcmp(centre, stencil.centre, k * sizeof(double))
        or memcmp(step, stencil.step, k * sizeof(double))
    ):
        return
    stencil.levels, evaluator.tabulated = levels, NULL
    copy(stencil.centre, centre, k)
    copy(stencil.step, step, k)
    fill_stencil(stencil, &evaluator.law)
    if evaluator.law.shapes:
        evaluator.quadrature.tabulated = evaluator.quadrature.normalised = False


cdef inline double log_integral_at(
    const Evaluator* evaluator, double power, index point, index point_of_shapes
) noexcept nogil:
    cdef const double* parameters = evaluator.stencil.parameters + point * evaluator.law.parameters
    return evaluator.log_integrals[point_of_shapes] - power * log(
        scale_of(&evaluator.law, parameters))


cdef inline void spread_log_integrals(
    const Evaluator* evaluator, double power, vec* out
) noexcept nogil:
    """To every point of the stencil, from the point that has the same shapes."""
    cdef index i, j, n, point, twin, levels = evaluator.stencil.levels
    cdef index shapes = evaluator.law.shapes
    out[0] = splat(log_integral_at(evaluator, power, 0, 0))
    for i in range(evaluator.law.parameters):
        for j in range(i + 1):
            for n in range(2 * levels):
                point = point_at(i, j, levels) + n
                twin = point if i < shapes else point_at(j, j, levels) + n if j < shapes else 0
                out[point] = splat(log_integral_at(evaluator, power, point, twin))


cdef inline bint prepare_loss(
    Evaluator* evaluator, double power, index slot, LawLoss* out
) noexcept nogil:
    """In one of the three slots. False if the centre is not a law, or has no finite M."""
    if not find_log_integrals(&evaluator.quadrature, power, evaluator.log_integrals):
        return False
    out.loss = make_loss(evaluator.divergence, power, NULL)
    out.log_integral = evaluator.jets + slot
    spread_log_integrals(evaluator, power, evaluator.x)
    differentiate(
        evaluator.x, 1, evaluator.law.parameters, evaluator.stencil.levels, out.log_integral)
    return True


cdef inline void partial_terms(
    const Loss* loss, double log_unit, vec log_density, vec log_integral, Terms* out
) noexcept nogil:
    """The chain rule, with the log-density itself as eta and log M as s."""
    cdef vec zero = splat(0), one = splat(1)
    cdef Density density
    cdef PowerIntegral integral
    density.log = Derivatives(log_density, one, zero, zero, zero, zero)
    integral.log = Derivatives(log_integral, zero, zero, one, zero, zero)
    density.information = density.dispersion_information = zero
    if loss.power.value > 0:
        chain_rule(True, loss, log_unit, &density, &integral, out)
    else:
        likelihood_terms(True, log_unit, &density, out)


cdef inline void find_row_terms(
    const Evaluator* evaluator, const LawLoss* law_loss, const Jet* p, bint curvature,
    RowTerms* out,
) noexcept nogil:
    cdef const Jet* m = law_loss.log_integral
    cdef Terms by
    cdef vec with_p, with_m
    cdef index i, j, pair
    partial_terms(&law_loss.loss, evaluator.log_unit, p.value, m.value, &by)
    out.rho, out.weight = by.rho, by.weight
    for i in range(evaluator.law.parameters):
        out.along[i] = p.first[i] - law_loss.loss.normalising * m.first[i]
        out.score[i] = by.score * p.first[i] + by.scale_score * m.first[i]
        with_p = by.h_eta_eta * p.first[i] + by.h_eta_scale * m.first[i]
        with_m = by.h_eta_scale * p.first[i] + by.h_scale_scale * m.first[i]
        for j in range(i + 1 if curvature else 0):
            pair = packed(i) + j
            out.hessian[pair] = with_p * p.first[j] + with_m * m.first[j] - (
                by.score * p.second[pair] + by.scale_score * m.second[pair])


cdef inline index tabulate_block(
    Evaluator* evaluator, const Points* rows, index first, const double* parameters, index points
) noexcept nogil:
    """As many groups from `first` on as the table holds. Returns their number."""
    cdef index groups = min(rows.groups - first, evaluator.table_groups // points)
    evaluator.tabulated = NULL
    tabulate(
        &evaluator.law, rows.y + first, groups, parameters, points, evaluator.x, evaluator.table)
    poll(evaluator.law.context, groups * LANES * points * VALUE_WORK)
    return groups


cdef inline void visit_rows(
    Evaluator* evaluator, const Points* rows, Visit visit, void* job
) noexcept nogil:
    cdef index k = evaluator.law.parameters, levels = evaluator.stencil.levels
    cdef index g, first = 0, groups = rows.groups
    cdef Jet log_density
    while first < rows.groups and not evaluator.law.context.stopped:
        if evaluator.tabulated != rows.y:
            groups = tabulate_block(
                evaluator, rows, first, evaluator.stencil.parameters, points_of(k, levels))
        for g in range(groups):
            differentiate(evaluator.table + g, groups, k, levels, &log_density)
            visit(job, first + g, rows.weight[first + g], &log_density)
        first += groups
    evaluator.tabulated = rows.y if groups == rows.groups else NULL


cdef inline void sum_losses(
    Evaluator* evaluator, const Points* rows, const Loss* loss, const double* parameters,
    index points, const double* log_integrals, double* losses,
) noexcept nogil:
    """At any points, without derivatives. Without `log_integrals` the power must be 0."""
    cdef index point, g, groups, first = 0
    cdef Terms terms
    cdef vec rho
    for point in range(points):
        losses[point] = 0
    while first < rows.groups and not evaluator.law.context.stopped:
        groups = tabulate_block(evaluator, rows, first, parameters, points)
        for point in range(points):
            rho = splat(0)
            for g in range(groups):
                partial_terms(
                    loss, evaluator.log_unit, evaluator.table[point * groups + g],
                    splat(0 if log_integrals == NULL else log_integrals[point]), &terms,
                )
                rho += rows.weight[first + g] * terms.rho
            losses[point] += total(rho)
        first += groups


cdef inline Points nodes_as_rows(Evaluator* evaluator) noexcept nogil:
    """Sums over these are expectations under the law at the centre, which is normalised."""
    cdef const Quadrature* quadrature = &evaluator.quadrature
    cdef const double* parameters = evaluator.stencil.parameters
    cdef double loc = loc_of(&evaluator.law, parameters)
    cdef double scale = scale_of(&evaluator.law, parameters)
    cdef index g, groups = node_groups(&quadrature.mesh)
    for g in range(groups):
        evaluator.node_y[g] = loc + scale * (<vec*>quadrature.mesh.x)[g]
    if evaluator.tabulated == evaluator.node_y:
        evaluator.tabulated = NULL
    return Points(evaluator.node_y, <vec*>quadrature.node_mass, groups * LANES, groups, 1)
