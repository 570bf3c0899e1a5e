# Descent to a local minimum of an `Objective`: Newton steps inside a trust region, and the
# objective's fallback step where Newton's is unsafe. A step that raises the loss is halved.

from libc.math cimport INFINITY, fabs

from optimize.objective cimport Evaluation, Objective, Step
from runtime.context cimport Context, new_doubles
from runtime.linalg cimport (
    conjugate_direction, copy, dot, factor_sized, failed_pivot, largest_entry, solve_sized
)
from runtime.status cimport COLLAPSED, CONVERGED, NOT_CONVERGED, RUNNING, SEPARATED, Status
from simd.lanes cimport SPECIALISED, by_size, index, inlined

cdef enum:
    MOST_STEPS = 400  # fits take about 4; this many can still cross the whole range of a double
    STEPS_BEFORE_NOISE = 3  # until then, a step over the tolerance is not put down to rounding
    STEPS_BEFORE_STRETCH = 8  # by then an ordinary convex fit has converged
    MOST_SLIGHT_RISES = 20  # with more, a descent is circling on a plateau; most have none
    SHRINKS_TO_COLLAPSE = 2  # steps in a row that narrow a fit which is already too narrow

cdef extern from * nogil:
    # Under both of these a Newton step is in its quadratic regime, and cannot raise the loss.
    const double SURE_SIZE "0.01"
    const double SURE_DECREMENT "1e-4"  # per row
    const double LOSS_ROUNDING "1e-12"  # relative; a smaller rise is no rise
    const double SLIGHT_RISE "1e-4"  # per row; an overshoot of any length raises the loss more
    const double LARGEST_NOISE "0.1"  # a longer step is real, however noisy the data
    # Far from its minimum an exponential loss allows Newton only steps of about 1.
    const double CRAWLING_SIZE "0.5"
    const double FAR_SIZE "0.3"  # after a longer fallback step, Newton's would be unsafe too
    const double SHRINKING_RATIO "0.9"  # of the scale, in one step
    # A real step with less curvature per row than this leads to infinity: the data is separated.
    const double NO_CURVATURE "1e-10"
    # Steps along negative curvature start short and stay under the width of a basin.
    const double FIRST_SADDLE_STEP "0.1"
    const double LONGEST_SADDLE_STEP "0.4"


cdef struct Optimiser:
    # After a descent that converged, these are from within the tolerance of the minimum.
    Evaluation last  # with its Hessian factorised
    double inflation  # of that Hessian: see `factor`

    double* direction
    double* origin  # where the last watched step began


cdef struct Descent:
    Optimiser* optimiser
    const Objective* objective
    double* theta
    double tolerance
    Step step
    double origin_loss
    double origin_scale
    bint watched  # the last step was long enough to have raised the loss
    bint far  # too far from a minimum to try Newton's step
    double stretch  # grows while steps along a flat loss succeed
    double radius  # of the trust region
    index steps
    index shrinks
    index slight_rises


cdef inline void open_optimiser(
    Optimiser* optimiser, Context* context, index theta_length
) noexcept nogil:
    optimiser.direction = new_doubles(context, theta_length)
    optimiser.origin = new_doubles(context, theta_length)


cdef inline inlined newton_sized(index k, Optimiser* optimiser, Step* step) noexcept nogil:
    cdef double registers[SPECIALISED]
    cdef double* x = &registers[0] if k <= SPECIALISED else optimiser.direction
    cdef double* hessian = optimiser.last.hessian
    cdef double inflation, decrement
    cdef index j
    for j in range(k):
        x[j] = optimiser.last.score[j]
    factor_sized(k, hessian, &inflation)
    solve_sized(k, hessian, x, x, &decrement)
    step.exists, step.size = inflation + decrement < INFINITY, largest_entry(x, k)
    step.decrement, optimiser.inflation = decrement, inflation
    for j in range(k):
        optimiser.direction[j] = x[j]


cdef inline inlined find_newton_step(Descent* run) noexcept nogil:
    cdef index k = run.objective.coordinates
    if k <= SPECIALISED:
        by_size(newton_sized, k, run.optimiser, &run.step)
    else:
        newton_sized(k, run.optimiser, &run.step)


cdef inline inlined find_fallback_step(Descent* run) noexcept nogil:
    run.step = run.objective.fallback_step(
        run.objective.model, run.theta, run.optimiser.direction, &run.optimiser.last)


cdef inline inlined advance(Descent* run, double length) noexcept nogil:
    run.objective.advance(run.objective.model, run.theta, run.optimiser.direction, length)


cdef inline bint is_negligible(const Descent* run) noexcept nogil:
    """Both the Newton step and its effect on the loss are under the tolerance, or are rounding."""
    cdef const Objective* objective = run.objective
    cdef double size = run.step.size, tolerance = run.tolerance, rows = objective.total_weight
    if not run.step.exists:
        return False
    if size < tolerance and run.step.decrement < tolerance * tolerance * rows:
        return True
    if not size < LARGEST_NOISE or run.steps < STEPS_BEFORE_NOISE:
        return False
    cdef double noise = objective.step_noise(objective.model, run.theta)
    cdef double curvature = max(rows, 1 / run.optimiser.last.hessian[0])
    return size < max(tolerance, noise) and run.step.decrement < noise * noise * curvature


cdef inline bint has_risen(Descent* run) noexcept nogil:
    """Also counts the slight rises."""
    cdef const Objective* objective = run.objective
    cdef double slack = LOSS_ROUNDING + objective.step_noise(objective.model, run.theta)
    cdef double loss = objective.loss_at_scale(
        objective.model, &run.optimiser.last, run.origin_scale)
    if loss <= run.origin_loss + slack * (fabs(run.origin_loss) + objective.total_weight):
        return False
    run.slight_rises += loss < run.origin_loss + SLIGHT_RISE * objective.total_weight
    return True


cdef inline bint is_collapsing(Descent* run) noexcept nogil:
    """Spares the long descent to a scale of 0."""
    cdef const Objective* objective = run.objective
    cdef bint shrinking = (
        run.watched and run.optimiser.last.scale < SHRINKING_RATIO * run.origin_scale
        and objective.verdict(objective.model, run.theta) == COLLAPSED)
    run.shrinks = run.shrinks + 1 if shrinking else 0
    return run.shrinks == SHRINKS_TO_COLLAPSE


cdef inline void retreat(Descent* run) noexcept nogil:
    """Halves the last step, which raised the loss."""
    run.objective.bisect(run.objective.model, run.theta, run.optimiser.origin)
    run.stretch, run.radius, run.far = 1, max(0.5 * run.radius, 1.0), False


cdef inline void leave_saddle(Descent* run, index pivot) noexcept nogil:
    """A short step downhill along a direction of negative curvature."""
    cdef Optimiser* optimiser = run.optimiser
    cdef index j, k = run.objective.coordinates
    for j in range(k):
        optimiser.direction[j] = 0
    conjugate_direction(pivot, optimiser.last.hessian, optimiser.direction)
    cdef double length = min(FIRST_SADDLE_STEP * run.stretch, LONGEST_SADDLE_STEP)
    length /= largest_entry(optimiser.direction, k)
    advance(run, -length if dot(optimiser.direction, optimiser.last.score, k) < 0 else length)
    run.stretch *= 2


cdef inline Status take_bounded_step(Descent* run) noexcept nogil:
    """The step that was found: stretched, and then cut to the trust region."""
    cdef const Objective* objective = run.objective
    cdef const double* direction = run.optimiser.direction
    cdef double length = max(1.0, 0.5 * run.stretch)
    cdef index diverging = objective.rules.diverging_coordinates
    if diverging and run.step.decrement < (
        NO_CURVATURE * objective.total_weight * dot(direction, direction, diverging)
    ):
        return SEPARATED
    if length * run.step.size > run.radius:
        length = run.radius / run.step.size
        run.radius *= 2
    advance(run, length)
    return RUNNING


cdef inline Status take_fallback_step(Descent* run) noexcept nogil:
    cdef const Objective* objective = run.objective
    cdef index pivot
    if not run.far:
        find_fallback_step(run)
    if not run.step.exists and objective.rules.diverging_coordinates:
        return SEPARATED

    if not run.far and run.step.size < objective.rules.flat_size:
        pivot = failed_pivot(objective.coordinates, run.optimiser.last.hessian)
        if pivot < objective.coordinates:
            advance(run, 1)
            leave_saddle(run, pivot)
            return RUNNING
    if objective.rules.fallback_majorises:
        run.far = run.step.size > FAR_SIZE
        advance(run, 1)
        return RUNNING
    run.stretch *= 2
    return take_bounded_step(run)


cdef inline Status take_step(Descent* run) noexcept nogil:
    cdef const Objective* objective = run.objective
    cdef Optimiser* optimiser = run.optimiser
    cdef bint crawling, safe = not run.far and run.step.exists and objective.is_safe(
        objective.model, optimiser.direction, run.step.decrement)
    run.watched = not safe or run.step.size > SURE_SIZE or (
        run.step.decrement > SURE_DECREMENT * objective.total_weight)
    if run.watched:
        run.origin_loss, run.origin_scale = optimiser.last.loss, optimiser.last.scale
        copy(optimiser.origin, run.theta, objective.theta_length)
    if not safe:
        return take_fallback_step(run)
    crawling = run.steps > STEPS_BEFORE_STRETCH and run.step.size > CRAWLING_SIZE
    run.stretch = 2 * run.stretch if crawling and objective.rules.convex else 1
    return take_bounded_step(run)


cdef inline Status iterate(Descent* run) noexcept nogil:
    """Evaluate, check the last step, test for convergence, and step."""
    cdef const Objective* objective = run.objective
    cdef Status status = objective.move_to(objective.model, run.theta)
    if status != RUNNING:
        return status
    if run.far:
        find_fallback_step(run)
    else:
        objective.evaluate(objective.model, run.theta, &run.optimiser.last)

    if run.watched and has_risen(run):
        retreat(run)
        return NOT_CONVERGED if run.slight_rises > MOST_SLIGHT_RISES else RUNNING

    if not run.far:
        find_newton_step(run)
        if is_negligible(run):
            status = objective.verdict(objective.model, run.theta)
            advance(run, 1)
            return status
        if is_collapsing(run):
            return COLLAPSED
    return take_step(run)


cdef inline Status minimise(
    Optimiser* optimiser, const Objective* objective, double* theta, double tolerance
) noexcept nogil:
    """From theta, in place, until the step is under the tolerance. It takes that step too."""
    cdef Descent run
    cdef Status status
    run.optimiser, run.objective, run.theta, run.tolerance = optimiser, objective, theta, tolerance
    run.watched, run.far, run.shrinks, run.slight_rises = False, False, 0, 0
    run.stretch, run.radius, optimiser.inflation = 1, objective.rules.radius, 1
    for run.steps in range(MOST_STEPS):
        if objective.context.stopped:
            break
        status = iterate(&run)
        if status != RUNNING:
            return status
    return NOT_CONVERGED
