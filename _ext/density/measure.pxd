# The state of one law's descent, and one evaluation: the loss and its derivatives at a point,
# with steps that suit it, in coordinates that count each parameter in its width.

from libc.math cimport fabs

from density.evaluator cimport LawLoss, Evaluator, Points, place_stencil, prepare_loss
from density.law cimport MOST_PAIRS, MOST_PARAMETERS, Law, is_bounded, scale_of
from density.quadrature cimport interquartile_range, shape_information
from density.steps cimport BROKEN_CUT, FEWEST_ULPS, STEP_SHARE, StepAdvice, advise_step, exact_step
from density.sums cimport NewtonSums, sum_newton
from optimize.newton cimport Optimiser
from runtime.linalg cimport copy, packed
from simd.lanes cimport index, lane

cdef enum:
    MOST_STEP_TRIALS = 8  # enough to correct a first guess by 40 orders of magnitude

cdef extern from * nogil:
    const double WIDEST "8.0"  # in long moves
    const double UNKNOWN_WIDTH_GROWTH "1e6"  # in one trial
    const double FAR_TOO_SHORT "1024.0"  # such a step costs the curvature six digits


cdef struct LawFit:
    Evaluator evaluator
    Optimiser optimiser
    double neutral[MOST_PARAMETERS]  # a parameter runs to a limit by moving away from this
    bint may_move_end  # of the support
    double narrowest  # a law whose quartiles are closer has collapsed

    # Of one descent
    const Points* rows
    const Points* condensed  # few rows that stand for them
    double power
    index levels
    index evaluations
    index moves
    index singular_moves
    index budget
    bint inspected
    bint kinked  # then the information stands in for the Hessian
    bint held[MOST_PARAMETERS]
    double first_width[MOST_PARAMETERS]  # 0 until it is known
    double loss_factor  # makes the loss a log-likelihood in size

    # Of the last admissible point
    double point[MOST_PARAMETERS]
    double step[MOST_PARAMETERS]  # for the next evaluation
    double width[MOST_PARAMETERS]
    double unit[MOST_PARAMETERS]  # of the optimiser's coordinates
    double noise
    index valley_axis  # the least determined shape
    double valley_variance
    double spread
    NewtonSums sums  # in those coordinates
    double hessian[MOST_PAIRS]  # the optimiser's copy


cdef inline double long_move(const LawFit* fit, const double* point, index j) noexcept nogil:
    """A change of coordinate j that gives a clearly different law, even if the data cannot tell."""
    cdef const Law* law = &fit.evaluator.law
    if is_bounded(law, j):
        return 1
    if j == law.loc_at:
        return max(fit.spread, scale_of(law, fit.evaluator.stencil.parameters))
    return max(fabs(point[j]), fit.first_width[j])


cdef inline void guess_steps(LawFit* fit, const double* point, double spread) noexcept nogil:
    """For a point about which nothing is known. `spread` is that of the data."""
    cdef const Law* law = &fit.evaluator.law
    cdef double width
    cdef index j
    for j in range(law.parameters):
        width = spread if j == law.loc_at else 1 if is_bounded(law, j) else fabs(point[j])
        fit.step[j] = exact_step(STEP_SHARE * (width if width > 0 else 1), point[j])


cdef inline bint adjust_steps(
    LawFit* fit, const double* point, const LawLoss* law_loss, const NewtonSums* sums,
    bint* may_grow,
) noexcept nogil:
    """Returns whether the steps that gave these sums were good enough."""
    cdef const Law* law = &fit.evaluator.law
    cdef const double* used = fit.evaluator.stencil.step
    cdef StepAdvice advice
    cdef bint has_units, is_known, good = True
    cdef double widest, information
    cdef index j
    fit.noise = 0
    for j in range(law.parameters):
        has_units = j < law.shapes and not is_bounded(law, j)
        is_known = not has_units or fit.first_width[j] > 0
        widest = WIDEST * long_move(fit, point, j) if is_known else UNKNOWN_WIDTH_GROWTH * used[j]
        # The law's own information is right even far from the data, but only shapes have it free.
        information = shape_information(&fit.evaluator.quadrature, j) if j < law.shapes else (
            max(sums.information[packed(j) + j], 0.0 if fit.kinked else sums.axes[j].second)
            / sums.weight)
        advice = advise_step(
            used[j], point[j], has_units, widest, information, &sums.axes[j], sums.weight,
            fit.kinked,
        )
        if lane(law_loss.log_integral.broken[j], 0):
            advice.step, advice.too_long = exact_step(used[j] / BROKEN_CUT, point[j]), True
        may_grow[j] = may_grow[j] and not advice.too_long
        if advice.too_long or (may_grow[j] and advice.step > FAR_TOO_SHORT * used[j]):
            fit.step[j], good = advice.step, False
        else:
            fit.step[j] = min(advice.step, (4 if may_grow[j] else 1) * used[j])
        fit.width[j] = advice.width
        fit.noise = max(fit.noise, advice.noise, FEWEST_ULPS * fabs(point[j]) / advice.width)
    return good


cdef inline void change_units(LawFit* fit, const double* point, NewtonSums* sums) noexcept nogil:
    cdef double ratio[MOST_PARAMETERS]
    cdef index i, j
    if fit.loss_factor == 0:
        fit.loss_factor = fit.rows.total_weight / sums.weight
    sums.loss *= fit.loss_factor
    for i in range(fit.evaluator.law.parameters):
        if fit.first_width[i] == 0:
            fit.first_width[i] = fit.width[i]
        fit.unit[i] = min(fit.width[i], long_move(fit, point, i))
        ratio[i] = fit.unit[i] / fit.evaluator.stencil.step[i]
        sums.score[i] *= fit.loss_factor * ratio[i]
        for j in range(i + 1):
            sums.hessian[packed(i) + j] *= fit.loss_factor * ratio[i] * ratio[j]
            sums.information[packed(i) + j] *= fit.loss_factor * ratio[i] * ratio[j]


cdef inline bint measure(LawFit* fit, const double* point) noexcept nogil:
    """Evaluates there, with steps that suit it. False if it is inadmissible."""
    cdef Evaluator* evaluator = &fit.evaluator
    cdef LawLoss law_loss
    cdef NewtonSums sums
    cdef bint may_grow[MOST_PARAMETERS]
    cdef index j, k = evaluator.law.parameters
    for j in range(k):
        may_grow[j] = True
    for _ in range(MOST_STEP_TRIALS):
        fit.evaluations += 1
        place_stencil(evaluator, point, fit.step, fit.levels)
        if not prepare_loss(evaluator, fit.power, 0, &law_loss):
            return False
        sum_newton(evaluator, fit.rows, &law_loss, &sums)
        if evaluator.law.context.stopped or not (fabs(sums.loss) < 1e300 and sums.weight > 0):
            return False
        fit.spread = interquartile_range(&evaluator.quadrature) * scale_of(
            &evaluator.law, evaluator.stencil.parameters)
        if adjust_steps(fit, point, &law_loss, &sums, may_grow):
            break
    for j in range(k):
        if fit.power == 0 and sums.axes[j].broken > 0:  # a likelihood may not lose any row
            return False
    change_units(fit, point, &sums)
    fit.sums = sums
    copy(fit.point, point, k)
    return True
