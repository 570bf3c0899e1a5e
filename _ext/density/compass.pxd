# The end of a descent whose loss has kinks, as the Laplace law's has at every row. The minimum is
# usually on one of them, where no derivative leads. So this compares the loss itself at the points
# of a stencil, moves to the lowest, and shrinks the stencil when that is its centre.

from density.descent cimport verdict
from density.evaluator cimport Evaluator, place_stencil, spread_log_integrals, sum_losses
from density.law cimport MOST_PAIRS, MOST_PARAMETERS
from density.measure cimport LawFit, measure
from density.quadrature cimport find_log_integrals
from density.stencil cimport point_at, points_of
from objective.divergences cimport Loss, make_loss
from runtime.status cimport COLLAPSED, NOT_CONVERGED, Status
from simd.lanes cimport index, lane

cdef enum:
    MOST_MOVES = 300  # it takes about 30
    MOVES_TO_WIDEN = 3  # so many in a row show that the minimum is still far off

cdef extern from * nogil:
    const double FIRST_REACH "4.0"  # in widths, times the rows: a few kinks away
    const double LONGEST_REACH "0.25"
    # Newton's last step leaves an error far under its length. This search's does not.
    const double TOLERANCE_POWER "1.4"


cdef inline bint move_to_lowest(LawFit* fit, double* point, const double* step) noexcept nogil:
    """Moves to the stencil's point of least loss. False if that is its centre."""
    cdef Evaluator* evaluator = &fit.evaluator
    cdef Loss loss = make_loss(evaluator.divergence, fit.power, NULL)
    cdef double log_integrals[1 + 2 * MOST_PAIRS]
    cdef double losses[1 + 2 * MOST_PAIRS]
    cdef index i, j, n, best = 0, k = evaluator.law.parameters, points = points_of(k, 1)
    place_stencil(evaluator, point, step, 1)
    if not find_log_integrals(&evaluator.quadrature, fit.power, evaluator.log_integrals):
        return False
    spread_log_integrals(evaluator, fit.power, evaluator.x)
    for n in range(points):
        log_integrals[n] = lane(evaluator.x[n], 0)
    sum_losses(
        evaluator, fit.rows, &loss, evaluator.stencil.parameters, points, log_integrals, losses)
    for n in range(points):
        if losses[n] < losses[best] and log_integrals[n] - log_integrals[n] == 0:
            best = n
    for i in range(k):
        for j in range(i + 1):
            n = best - point_at(i, j, 1)
            if n == 0 or n == 1:
                point[i] += (1 - 2 * n) * step[i]
                point[j] += (1 - 2 * n) * step[j] * (j < i)
    return best > 0


cdef inline Status search_by_compass(LawFit* fit, double* point, double tolerance) noexcept nogil:
    """From the last admissible point. The tolerance is that of Newton's last step."""
    tolerance = tolerance ** TOLERANCE_POWER
    cdef double step[MOST_PARAMETERS]
    cdef double reach = min(max(FIRST_REACH / fit.rows.count, tolerance), LONGEST_REACH)
    cdef index j, run = 0, k = fit.evaluator.law.parameters
    for j in range(k):
        point[j] = fit.point[j]
    for _ in range(MOST_MOVES):
        if reach < tolerance or fit.evaluator.law.context.stopped:
            break
        for j in range(k):
            step[j] = 0 if fit.held[j] else reach * fit.unit[j]
        if not move_to_lowest(fit, point, step):
            run, reach = 0, 0.25 * reach
            continue
        run += 1
        if run >= MOVES_TO_WIDEN:
            reach = min(2 * reach, LONGEST_REACH)
    if not measure(fit, point):
        return NOT_CONVERGED
    if fit.spread < fit.narrowest:
        return COLLAPSED
    return verdict(fit, point) if reach < tolerance else NOT_CONVERGED
