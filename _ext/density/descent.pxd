# A law's loss as an `Objective`.
#
# Parameters that give no law, or no finite M, are inadmissible: a step to them is shortened.

from libc.math cimport fabs, isfinite

from density.description cimport Regularity, describe, inspect_law
from density.law cimport MOST_PAIRS, MOST_PARAMETERS, is_bounded
from density.measure cimport LawFit, measure
from density.sums cimport drop_held
from density.valleys cimport (
    SAFE_DECREMENT, UNIDENTIFIED, factor_blend, find_valley, free_score, hold_runaway,
    is_well_curved, least_determined, return_to_floor,
)
from optimize.newton cimport minimise, open_optimiser
from optimize.objective cimport Evaluation, Objective, Step, StepRules
from runtime.linalg cimport copy, largest_entry, packed, solve
from runtime.status cimport COLLAPSED, CONVERGED, INVALID, NOT_CONVERGED, RUNNING, Status
from simd.lanes cimport index

cdef enum:
    MOST_RETREATS = 10  # from inadmissible parameters, each by three quarters
    UNIDENTIFIED_MOVES = 3  # a start may be a singular point of a sound law
    MOVES_TO_INSPECTION = 12  # a descent that takes more may be pushing an end of the support
    DAMPINGS = 4  # each three times the last, so that the information ends up dominant
    KINKED_EVALUATIONS = 10  # derivatives have then done what they can

cdef extern from * nogil:
    const double FLAT_STEP "1e-3"  # in widths; a shorter damped step shows a saddle
    const double MOST_NOISE "1e-2"  # in widths; a longer step is never put down to rounding
    const double LONGEST_STEP "1.5"  # in long moves, lest a shape leap to where the loss is flat
    const double SPIKE_RATIO "1e-4"  # of the law's interquartile range to the data's: a collapse


cdef inline bint needs_inspection(const LawFit* fit) noexcept nogil:
    """Once in a descent, on a sign of a kink or of an end that moves."""
    return not fit.inspected and (fit.evaluator.quadrature.has_narrow_panel or (
        fit.may_move_end and (fit.moves == MOVES_TO_INSPECTION or not fit.evaluator.law.shapes)))


cdef inline Status move_to(void* model, double* point) noexcept nogil:
    """Evaluates at the point, or at an admissible one on the way. Then looks for what Newton's
    method cannot cope with: a collapse, a kink, a moving end, and parameters without effect."""
    cdef LawFit* fit = <LawFit*>model
    cdef Regularity found
    cdef double variance
    cdef index j, retreats = 0, k = fit.evaluator.law.parameters
    if fit.evaluations >= fit.budget:
        return NOT_CONVERGED
    while not measure(fit, point):
        if fit.loss_factor == 0 or fit.evaluator.law.context.stopped:
            return INVALID
        retreats += 1
        if retreats > MOST_RETREATS:
            return NOT_CONVERGED
        for j in range(k):
            point[j] = 0.25 * point[j] + 0.75 * fit.point[j]
    return_to_floor(fit, point)
    if fit.spread < fit.narrowest:
        return COLLAPSED
    if needs_inspection(fit):
        found = inspect_law(&fit.evaluator, fit.width)
        if found.moves_end >= 0 and fit.may_move_end:
            return NOT_CONVERGED
        fit.inspected, fit.kinked = True, found.kinked and (
            fit.evaluator.quadrature.has_narrow_panel)
        if fit.kinked:
            fit.budget, fit.levels = fit.evaluations + KINKED_EVALUATIONS, 1
        return move_to(model, point)
    fit.moves += 1
    least_determined(fit, k, &variance)
    if variance > UNIDENTIFIED and fit.singular_moves == fit.moves - 1:
        fit.singular_moves += 1
        return RUNNING if fit.moves < UNIDENTIFIED_MOVES or is_well_curved(fit) else NOT_CONVERGED
    while hold_runaway(fit):
        pass
    find_valley(fit)
    return RUNNING


cdef inline void evaluate(void* model, const double* point, Evaluation* out) noexcept nogil:
    cdef LawFit* fit = <LawFit*>model
    cdef index k = fit.evaluator.law.parameters
    out.loss, out.scale = fit.sums.loss, 1 if fit.evaluator.law.discrete else fit.spread
    free_score(fit, out.score)
    copy(
        out.hessian, &fit.sums.information[0] if fit.kinked else &fit.sums.hessian[0], packed(k))
    drop_held(k, fit.held, fit.rows.total_weight, out.hessian)


cdef inline Step damped_step(
    void* model, const double* point, double* direction, Evaluation* out
) noexcept nogil:
    """Adds information to the Hessian until it is positive definite, or takes that alone."""
    cdef LawFit* fit = <LawFit*>model
    cdef double factors[MOST_PAIRS]
    cdef double damping = 0.125
    cdef index k = fit.evaluator.law.parameters
    for _ in range(0 if fit.kinked else DAMPINGS):  # a kinked loss has no Hessian to damp
        if factor_blend(fit, 1, damping, factors):
            factor_blend(fit, 1, 2 * damping, factors)  # well away from a singular matrix
            break
        damping *= 3
    else:
        factor_blend(fit, 0, 1, factors)
    free_score(fit, direction)
    cdef double decrement = solve(k, factors, direction, direction)
    return Step(isfinite(decrement), largest_entry(direction, k), decrement)


cdef inline bint is_safe(void* model, const double* direction, double decrement) noexcept nogil:
    cdef const LawFit* fit = <LawFit*>model
    return fit.power == 0 or decrement < SAFE_DECREMENT * fit.rows.total_weight


cdef inline void advance(
    void* model, double* point, const double* direction, double length
) noexcept nogil:
    cdef LawFit* fit = <LawFit*>model
    cdef index j
    for j in range(fit.evaluator.law.shapes):
        if is_bounded(&fit.evaluator.law, j) and fabs(length * direction[j]) > 0:
            length *= min(LONGEST_STEP / fabs(length * direction[j] * fit.unit[j]), 1.0)
    for j in range(fit.evaluator.law.parameters):
        point[j] += length * direction[j] * fit.unit[j]


cdef inline void bisect(void* model, double* point, const double* other) noexcept nogil:
    cdef index j
    for j in range((<LawFit*>model).evaluator.law.parameters):
        point[j] = 0.5 * (point[j] + other[j])


cdef inline double loss_at_scale(void* model, const Evaluation* now, double scale) noexcept nogil:
    return now.loss


cdef inline double step_noise(void* model, const double* point) noexcept nogil:
    return min((<LawFit*>model).noise, MOST_NOISE)


cdef inline Status verdict(void* model, const double* point) noexcept nogil:
    cdef LawFit* fit = <LawFit*>model
    if fit.power == 0:
        return CONVERGED
    cdef double inliers = describe(&fit.evaluator, fit.condensed, NULL).inliers
    return CONVERGED if inliers > 0.5 * fit.condensed.total_weight * (1 + 1e-12) else COLLAPSED


cdef inline void open_fit(LawFit* fit) noexcept nogil:
    """After its evaluator is open."""
    open_optimiser(&fit.optimiser, fit.evaluator.law.context, MOST_PARAMETERS)


cdef inline Status descend_law(LawFit* fit, double* point, double tolerance) noexcept nogil:
    """In place. The rows, power, levels, budget, steps and any holds are set."""
    cdef Objective objective
    cdef double score[MOST_PARAMETERS]
    cdef index j, k = fit.evaluator.law.parameters
    fit.evaluations = fit.moves = fit.singular_moves = 0
    fit.loss_factor, fit.valley_variance, fit.inspected, fit.kinked = 0, 0, False, False
    for j in range(k):
        fit.first_width[j] = 0
    objective.model, objective.context = fit, fit.evaluator.law.context
    objective.coordinates = objective.theta_length = k
    objective.total_weight = fit.rows.total_weight
    objective.rules = StepRules(1, FLAT_STEP, False, False, 0)
    objective.move_to, objective.evaluate = move_to, evaluate
    objective.fallback_step, objective.is_safe = damped_step, is_safe
    objective.advance, objective.bisect, objective.verdict = advance, bisect, verdict
    objective.loss_at_scale, objective.step_noise = loss_at_scale, step_noise
    fit.optimiser.last.hessian, fit.optimiser.last.score = fit.hessian, score
    return minimise(&fit.optimiser, &objective, point, tolerance)
