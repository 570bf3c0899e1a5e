# Descent to a local minimum: Newton steps, and weighted least-squares steps where Newton's are
# unsafe. A step that raises the loss is halved.

from libc.math cimport INFINITY, fabs, log, sqrt

from sums.sweep cimport Rows, loss_at, pull_at, tally_at
from objective.divergences cimport Loss, rescaled_loss
from families.family cimport GAUSSIAN
from simd.lanes cimport SPECIALISED, by_size, index, inlined
from runtime.linalg cimport (
    conjugate_direction, copy, dot, factor_sized, failed_pivot, largest_entry, solve_sized
)
from objective.passes cimport fill_newton
from objective.regression cimport (
    COLLAPSED, CONVERGED, ITERATIONS, NOT_CONVERGED, RUNNING, SEPARATED, Solver, Status, Step,
    advance, arithmetic_noise, has_free_scale, majority, point_at, resolution, reweighted_step,
    settle_vanished_scale, visit_rows,
)


cdef struct Descent:
    Solver* solver
    const Rows* rows
    const Loss* loss
    double* theta
    double tolerance  # at the end, the solver's `hessian` and `point` are this near the minimum
    Status status
    Step step
    double value  # of the loss at theta
    double accepted  # the same where the last step began
    bint watched  # that step was long enough to have raised the loss
    bint far  # too far from a minimum to try Newton's step
    double stretch  # grows while steps along a flat loss succeed
    double radius  # the longest step
    double floor  # of sigma
    index steps
    index shrinking  # steps in a row towards a collapse


cdef inline double near_exp(double change) noexcept nogil:
    """To the second order that Newton's method needs."""
    return 1 + change * (1 + 0.5 * change)


cdef inline inlined newton_sized(index k, Solver* solver, index p, Step* step) noexcept nogil:
    cdef double registers[SPECIALISED]
    cdef double* x = &registers[0] if k <= SPECIALISED else solver.step
    cdef double* hessian = solver.hessian
    cdef double inflation, decrement
    cdef index j
    for j in range(k):
        x[j] = hessian[pull_at(p) + j]
    factor_sized(k, hessian, &inflation)
    solve_sized(k, hessian, x, x, &decrement)
    step.size = largest_entry(x, k) if inflation + decrement < INFINITY else -1
    step.decrement, solver.inflation = decrement, inflation
    for j in range(k):
        solver.step[j] = x[j]


cdef inline inlined newton_step(Solver* solver, index p, Step* step) noexcept nogil:
    """From the sums in `hessian`. Size -1 unless H is positive definite."""
    cdef index k = p + has_free_scale(solver)
    if k <= SPECIALISED:
        by_size(newton_sized, k, solver, p, step)
    else:
        newton_sized(k, solver, p, step)


cdef inline void leave_saddle(
    Solver* solver, index p, double* theta, double length
) noexcept nogil:
    """A short step downhill along a direction of negative curvature."""
    cdef index k = p + has_free_scale(solver), pivot = failed_pivot(k, solver.hessian), j
    for j in range(p + 1):
        solver.step[j] = 0
    conjugate_direction(pivot, solver.hessian, solver.step)
    length /= largest_entry(solver.step, k)
    if dot(solver.step, solver.hessian + pull_at(p), k) < 0:
        length = -length
    advance(p, theta, solver.step, length, near_exp(length * solver.step[p]))


cdef inline bint runs_away(const Solver* solver, const Rows* rows, const Step* step) noexcept nogil:
    """The step is real but the loss has no curvature along it."""
    return step.decrement < 1e-10 * rows.total_weight * dot(solver.step, solver.step, rows.p)


cdef inline bint is_negligible(const Descent* run) noexcept nogil:
    """Both the Newton step and its effect on the loss are under the tolerance, or are rounding."""
    cdef const Solver* solver = run.solver
    cdef double size = run.step.size, tolerance = run.tolerance, count = run.rows.total_weight
    if 0 <= size < tolerance and run.step.decrement < tolerance * tolerance * count:
        return True
    if not 0 <= size < 0.1 or run.steps < 3:
        return False
    cdef double noise = arithmetic_noise(run.rows.p, run.theta) * solver.point.inverse_sigma
    return size < max(tolerance, noise) and run.step.decrement < noise * noise * (
        count if solver.family == GAUSSIAN else 1 / solver.hessian[0])


cdef inline bint describes_enough(
    const Solver* solver, const Rows* rows, const Loss* loss
) noexcept nogil:
    """At the last Newton pass. A fit that does not has collapsed onto a few rows."""
    cdef const double* sums = solver.hessian
    cdef index p = rows.p
    if loss.power.value == 0:
        return True
    if solver.family == GAUSSIAN:
        return sums[tally_at(p)] >= majority(rows)
    # A poor model also describes few rows, but it does not put all its weight on them.
    return sums[tally_at(p)] >= solver.min_inlier_share * rows.total_weight or (
        sums[pull_at(p) - 1] ** 2 > (p + 0.15 * rows.total_weight) * sums[loss_at(p) - 1])


cdef inline bint is_safe(const Solver* solver, const Rows* rows, const Step* step) noexcept nogil:
    """A long Newton step could carry a Gaussian fit out of its basin."""
    if step.size < 0 or solver.family != GAUSSIAN:
        return step.size >= 0
    return step.decrement <= 0.1 * rows.total_weight and not (
        has_free_scale(solver) and fabs(solver.step[rows.p]) > 0.5)


cdef inline bint has_risen(
    const Solver* solver, const Rows* rows, const Loss* loss, const double* theta, double value,
    double before,
) noexcept nogil:
    cdef index p = rows.p
    cdef double slack = 1e-12 + arithmetic_noise(p, theta) * solver.point.inverse_sigma
    if theta[p] != solver.origin[p]:
        value = rescaled_loss(loss, log(theta[p] / solver.origin[p]), value, rows.total_weight)
    return not value <= before + slack * (fabs(before) + rows.total_weight)


cdef inline void begin_descent(
    Descent* run, Solver* solver, const Rows* rows, const Loss* loss, double* theta,
    double tolerance,
) noexcept nogil:
    run.solver, run.rows, run.loss, run.theta = solver, rows, loss, theta
    run.tolerance, run.status = tolerance, RUNNING
    run.watched, run.far, run.shrinking = False, False, 0
    run.stretch, run.radius = 1, 1 if solver.family == GAUSSIAN else 2
    run.floor = resolution(solver, rows.p, theta) if has_free_scale(solver) else 0
    solver.inflation = 1
    solver.point = point_at(solver, solver.family, loss, 1)
    solver.point.kept = solver.kept


cdef inline inlined evaluate(Descent* run) noexcept nogil:
    cdef Solver* solver = run.solver
    cdef index p = run.rows.p
    if not run.theta[p] > run.floor:
        run.floor = resolution(solver, p, run.theta)
        if not run.theta[p] > run.floor:
            run.status = settle_vanished_scale(solver, run.rows, run.loss, run.theta)
            return
    solver.point.inverse_sigma, solver.point.recalled = 1 / run.theta[p], False
    if run.far:
        run.step = reweighted_step(solver, run.rows, &solver.point, run.theta)
    else:
        visit_rows(solver, run.rows, run.theta, fill_newton, &solver.point, solver.hessian)
    solver.point.recalled = solver.kept != NULL
    run.value = (solver.normal if run.far else solver.hessian)[loss_at(p)]


cdef inline void retreat(Descent* run) noexcept nogil:
    cdef const double* origin = run.solver.origin
    cdef index j, p = run.rows.p
    for j in range(p):
        run.theta[j] = 0.5 * (run.theta[j] + origin[j])
    run.theta[p] = origin[p] * sqrt(run.theta[p] / origin[p])
    run.stretch, run.radius, run.far = 1, max(0.5 * run.radius, 1.0), False


cdef inline inlined take_bounded_step(Descent* run) noexcept nogil:
    cdef Solver* solver = run.solver
    cdef index p = run.rows.p
    cdef double length = max(1.0, 0.5 * run.stretch)
    if solver.family != GAUSSIAN and runs_away(solver, run.rows, &run.step):
        run.status = SEPARATED
        return
    if length * run.step.size > run.radius:
        length = run.radius / run.step.size
        run.radius *= 2
    advance(
        p, run.theta, solver.step, length,
        near_exp(length * solver.step[p]) if has_free_scale(solver) else 1,
    )


cdef inline void take_reweighted_step(Descent* run) noexcept nogil:
    cdef Solver* solver = run.solver
    cdef Step* step = &run.step
    cdef index p = run.rows.p, k = p + has_free_scale(solver)
    cdef bint gaussian = solver.family == GAUSSIAN
    if not run.far:
        step[0] = reweighted_step(solver, run.rows, &solver.point, run.theta)
    if step.size < 0:
        if not gaussian:
            run.status = SEPARATED
            return
        step.size, solver.inflation = largest_entry(solver.step, p), INFINITY
    if k == p:
        step.scale_ratio = 1
    step.size = max(step.size, fabs(step.scale_ratio - 1))

    if not run.far and step.size < (0.1 if gaussian else 1e-3) and (
        failed_pivot(k, solver.hessian) < k
    ):
        # Reweighting only creeps where the loss is flat.
        advance(p, run.theta, solver.step, 1, step.scale_ratio)
        leave_saddle(solver, p, run.theta, min(0.1 * run.stretch, 0.4))
        run.stretch *= 2
    elif gaussian:
        run.far = step.size > 0.3
        if 0.5 < step.scale_ratio < 0.9:  # a falling scale has further to go than one step says
            step.scale_ratio *= sqrt(step.scale_ratio)
        advance(p, run.theta, solver.step, 1, step.scale_ratio)
    else:
        run.stretch *= 2
        take_bounded_step(run)


cdef inline inlined move(Descent* run) noexcept nogil:
    cdef Solver* solver = run.solver
    cdef const Rows* rows = run.rows
    cdef double* theta = run.theta
    cdef index p = rows.p
    if run.watched and has_risen(solver, rows, run.loss, theta, run.value, run.accepted):
        retreat(run)
        return

    if not run.far:
        newton_step(solver, p, &run.step)
        if is_negligible(run):
            advance(p, theta, solver.step, 1, 1 + solver.step[p] if has_free_scale(solver) else 1)
            run.status = CONVERGED if describes_enough(solver, rows, run.loss) else COLLAPSED
            return
        run.shrinking += 1
        if not run.watched or theta[p] >= 0.9 * solver.origin[p] or (
            describes_enough(solver, rows, run.loss)
        ):
            run.shrinking = 0
        if run.shrinking == 2:
            run.status = COLLAPSED
            return

    cdef bint crawling, safe = not run.far and is_safe(solver, rows, &run.step)
    run.watched = not safe or run.step.size > 0.01 or run.step.decrement > 1e-4 * rows.total_weight
    if run.watched:
        run.accepted = run.value
        copy(solver.origin, theta, p + 1)
    if safe:
        # Far from its minimum an exponential loss allows Newton only steps of about 1.
        crawling = run.loss.power.value == 0 and run.steps > 8 and run.step.size > 0.5
        run.stretch = 2 * run.stretch if crawling and solver.family != GAUSSIAN else 1
        take_bounded_step(run)
    else:
        take_reweighted_step(run)


cdef inline Status descend(
    Solver* solver, const Rows* rows, const Loss* loss, double* theta, double tolerance
) noexcept nogil:
    cdef Descent run
    begin_descent(&run, solver, rows, loss, theta, tolerance)
    for run.steps in range(ITERATIONS):
        if not solver.sweeper.context.stopped:
            evaluate(&run)
            if run.status == RUNNING:
                move(&run)
        if run.status != RUNNING:
            return run.status
    return NOT_CONVERGED
