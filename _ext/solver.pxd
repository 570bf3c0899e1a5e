# Descent to a local minimum: Newton steps, and weighted least-squares steps where Newton's are
# unsafe. A step that raises the loss is halved.
#
# theta holds p coefficients in the basis, then sigma (1 outside the Gaussian family).

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, log, sqrt, trunc

from accumulate cimport BLOCK, Fill, Rows, Sweeper, loss_at, new_sums, pull_at, sweep, tally_at
from basis cimport Basis
from crew cimport Crew, doubles, take
from divergences cimport Loss, rescaled_loss
from families cimport GAUSSIAN, Family
from lanes cimport index, inlined
from linalg cimport conjugate_direction, dot, factor, failed_pivot, largest_entry, solve
from passes cimport Point, Weighed, fill_newton, fill_reweighted

cdef enum Status:
    CONVERGED
    EXACT_FIT
    COLLAPSED
    SEPARATED
    NOT_CONVERGED
    INVALID

cdef enum:
    ITERATIONS = 400


cdef struct Solver:
    Basis* basis
    Sweeper* sweeper
    Family family
    double fixed_scale  # in standardised units; 0 where sigma is estimated
    double least_share  # of the rows, that a fit outside the Gaussian family must describe
    double* hessian  # the sums of the last Newton pass, with H factorised
    double* normal  # the same for the last reweighted pass
    double* step
    double* origin  # of the last step
    double inflation  # of that H: see `factor`
    Point point  # of that pass
    Weighed* kept


cdef struct Step:
    double size  # the largest change of a parameter, in sigmas
    double decrement  # twice the predicted fall of the loss
    double scale_ratio


cdef inline void open_solver(Solver* solver, Basis* basis, index p) noexcept nogil:
    cdef Crew* crew = basis.data.crew
    solver.basis, solver.sweeper, solver.family = basis, basis.sweeper, basis.data.family
    solver.hessian, solver.normal = new_sums(crew, p), new_sums(crew, p)
    solver.step, solver.origin = doubles(crew, p + 1), doubles(crew, p + 1)
    solver.kept = NULL
    if solver.family == GAUSSIAN and basis.rows.groups <= BLOCK:
        solver.kept = <Weighed*>take(crew, 1, sizeof(Weighed))


cdef inline bint has_free_scale(const Solver* solver) noexcept nogil:
    return solver.family == GAUSSIAN and solver.fixed_scale == 0


cdef inline Point point_at(
    const Solver* solver, Family family, const Loss* loss, double sigma
) noexcept nogil:
    return Point(family, 1 / sigma, solver.basis.data.log_unit, loss, loss, loss, NULL, NULL, False)


cdef inline void visit_rows(
    Solver* solver, const Rows* rows, const double* theta, Fill fill, const Point* point,
    double* sums,
) noexcept nogil:
    if point.recalled:
        theta = NULL
    sweep(solver.sweeper, rows, theta, fill, point, sums)


cdef inline double majority(const Rows* rows) noexcept nogil:
    return min(trunc(0.5 * (rows.count + rows.p + 1)), rows.count)


cdef inline double resolution(const Solver* solver, index p, const double* theta) noexcept nogil:
    """Residuals under this are the rounding of the data."""
    cdef double size = solver.basis.data.rounding
    cdef index j
    for j in range(p):
        size += fabs(theta[j]) * solver.basis.noise[j]
    return max(4 * DBL_EPSILON * size, 1e-300)


cdef inline double arithmetic_noise(index p, const double* theta) noexcept nogil:
    """The rounding of eta."""
    return 8 * DBL_EPSILON * largest_entry(theta, p)


cdef inline Status settle_vanished_scale(
    Solver* solver, const Rows* rows, const Loss* loss, double* theta
) noexcept nogil:
    """Sigma is down to rounding: either most rows lie on the fit, or it has collapsed."""
    cdef index p = rows.p
    theta[p] = resolution(solver, p, theta)
    if not arithmetic_noise(p, theta) < 1e-6 * solver.basis.data.typical:
        return COLLAPSED  # a few huge rows have drowned the digits of the others
    cdef Point point = point_at(solver, GAUSSIAN, loss, theta[p])
    sweep(solver.sweeper, rows, theta, fill_newton, &point, solver.hessian)
    return EXACT_FIT if solver.hessian[tally_at(p)] >= majority(rows) else COLLAPSED


cdef inline Step reweighted_step(
    Solver* solver, const Rows* rows, const Point* point, const double* theta
) noexcept nogil:
    """Weighted least squares, and the scale that goes with it. A singular system gives size -1."""
    cdef double* sums = solver.normal
    cdef index p = rows.p
    cdef Step step
    visit_rows(solver, rows, theta, fill_reweighted, point, sums)
    cdef double squares = sums[pull_at(p) - 1]
    cdef double effective_rows = squares - sums[loss_at(p) - 1]
    cdef bint singular = factor(p, sums) == INFINITY
    step.decrement = solve(p, sums, sums + pull_at(p), solver.step)
    step.size = -1 if singular else largest_entry(solver.step, p)
    step.scale_ratio = 2
    if 4 * effective_rows > squares - step.decrement:
        # The floor is where the subtraction has lost its digits.
        step.scale_ratio = sqrt(max((squares - step.decrement) / effective_rows, 1e-14))
    return step


cdef inline inlined advance(
    index p, double* theta, const double* step, double length, double scale_ratio
) noexcept nogil:
    cdef index j
    length *= theta[p]
    for j in range(p):
        theta[j] += length * step[j]
    theta[p] *= scale_ratio


cdef inline void least_squares(
    Solver* solver, const Rows* rows, const Loss* likelihood, double* theta
) noexcept nogil:
    """The Gaussian maximum likelihood fit, refined until the scale has all its digits."""
    cdef index j, p = rows.p
    cdef double squares
    cdef Point point
    cdef Step step
    for j in range(p):
        theta[j] = 0
    theta[p] = solver.basis.data.typical
    for _ in range(ITERATIONS):
        point = point_at(solver, GAUSSIAN, likelihood, theta[p])
        step = reweighted_step(solver, rows, &point, theta)
        squares = solver.normal[pull_at(p) - 1] / rows.count
        if squares > 1e8:  # residuals this large may have been clamped
            theta[p] *= sqrt(squares)
            continue
        advance(p, theta, solver.step, 1, sqrt(max(squares - step.decrement / rows.count, 1e-14)))
        if squares - step.decrement / rows.count > 1e-6 * squares or (
            not theta[p] > resolution(solver, p, theta) or solver.sweeper.crew.stopped
        ):
            break


cdef inline double near_exp(double change) noexcept nogil:
    """To the second order that Newton's method needs."""
    return 1 + change * (1 + 0.5 * change)


cdef inline Step newton_step(Solver* solver, index p) noexcept nogil:
    """From the sums in `hessian`. Size -1 unless H is positive definite."""
    cdef index k = p + has_free_scale(solver)
    cdef Step step
    solver.inflation = factor(k, solver.hessian)
    step.decrement = solve(k, solver.hessian, solver.hessian + pull_at(p), solver.step)
    step.size = largest_entry(solver.step, k)
    if not solver.inflation + step.decrement < INFINITY:
        step.size = -1
    step.scale_ratio = 1
    return step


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
    return step.decrement < 1e-10 * rows.count * dot(solver.step, solver.step, rows.p)


cdef inline bint is_negligible(
    const Solver* solver, const Rows* rows, const Step* step, const double* theta, double tolerance
) noexcept nogil:
    """Both the Newton step and its effect on the loss are under the tolerance, or are rounding."""
    if not 0 <= step.size < 0.1 + tolerance:
        return False
    cdef double noise = arithmetic_noise(rows.p, theta) * solver.point.precision
    if not step.size < max(tolerance, noise):
        return False
    noise *= noise / solver.hessian[0] if solver.family != GAUSSIAN else noise * rows.count
    return step.decrement < max(tolerance * tolerance * rows.count, noise)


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
    return sums[tally_at(p)] >= solver.least_share * rows.count or (
        sums[pull_at(p) - 1] ** 2 > (p + 0.15 * rows.count) * sums[loss_at(p) - 1])


cdef inline bint is_safe(const Solver* solver, const Rows* rows, const Step* step) noexcept nogil:
    """A long Newton step could carry a Gaussian fit out of its basin."""
    if step.size < 0 or solver.family != GAUSSIAN:
        return step.size >= 0
    return step.decrement <= 0.1 * rows.count and not (
        has_free_scale(solver) and fabs(solver.step[rows.p]) > 0.5)


cdef inline bint has_risen(
    const Solver* solver, const Rows* rows, const Loss* loss, const double* theta, double value,
    double before,
) noexcept nogil:
    cdef index p = rows.p
    cdef double slack = 1e-12 + arithmetic_noise(p, theta) * solver.point.precision
    if theta[p] != solver.origin[p]:
        value = rescaled_loss(loss, log(theta[p] / solver.origin[p]), value, rows.count)
    return not value <= before + slack * (fabs(before) + rows.count)


cdef inline Status descend(
    Solver* solver, const Rows* rows, const Loss* loss, double* theta, double tolerance
) noexcept nogil:
    """Moves theta to a local minimum. `hessian` and `point` are then within `tolerance` of it."""
    cdef index j, p = rows.p, shrinking = 0
    cdef bint gaussian = solver.family == GAUSSIAN, free = has_free_scale(solver)
    cdef bint watched = False, far = False  # check the last step; do not try Newton's next
    cdef double value, accepted = 0, length, stretch = 1, radius = 1 if gaussian else 2
    cdef double floor = resolution(solver, p, theta) if free else 0
    cdef double* origin = solver.origin
    cdef Point* point = &solver.point
    cdef Step step
    solver.inflation = 1
    point[0] = point_at(solver, solver.family, loss, 1)
    point.kept = solver.kept
    for _ in range(ITERATIONS):
        if solver.sweeper.crew.stopped:
            break
        if not theta[p] > floor:
            floor = resolution(solver, p, theta)
            if not theta[p] > floor:
                return settle_vanished_scale(solver, rows, loss, theta)
        point.precision, point.recalled = 1 / theta[p], False
        if far:
            step = reweighted_step(solver, rows, point, theta)
        else:
            visit_rows(solver, rows, theta, fill_newton, point, solver.hessian)
        point.recalled = point.kept != NULL
        value = (solver.normal if far else solver.hessian)[loss_at(p)]

        if watched and has_risen(solver, rows, loss, theta, value, accepted):
            for j in range(p):
                theta[j] = 0.5 * (theta[j] + origin[j])
            theta[p] = origin[p] * sqrt(theta[p] / origin[p])
            stretch, radius, far = 1, max(0.5 * radius, 1.0), False
            continue

        if not far:
            if watched and theta[p] < 0.9 * origin[p] and not describes_enough(solver, rows, loss):
                shrinking += 1
                if shrinking == 4:
                    return COLLAPSED
            else:
                shrinking = 0
            step = newton_step(solver, p)
            if is_negligible(solver, rows, &step, theta, tolerance):
                advance(p, theta, solver.step, 1, 1 + solver.step[p] if free else 1)
                return CONVERGED if describes_enough(solver, rows, loss) else COLLAPSED

        accepted, watched = value, True
        for j in range(p + 1):
            origin[j] = theta[j]
        if not far and is_safe(solver, rows, &step):
            watched = step.size > 0.01 or step.decrement > 1e-4 * rows.count
            stretch = 1
        else:
            if not far:
                step = reweighted_step(solver, rows, point, theta)
            if step.size < 0:
                if not gaussian:
                    return SEPARATED
                step.size, solver.inflation = largest_entry(solver.step, p), INFINITY
            if not free:
                step.scale_ratio = 1
            step.size = max(step.size, fabs(step.scale_ratio - 1))
            if not far and step.size < (0.1 if gaussian else 1e-3) and (
                failed_pivot(p + free, solver.hessian) < p + free
            ):
                advance(p, theta, solver.step, 1, step.scale_ratio)
                leave_saddle(solver, p, theta, min(0.1 * stretch, 0.4))
                stretch *= 2
                continue
            if gaussian:
                # Reweighting takes only part of the way that a falling scale has to go.
                far = step.size > 0.3
                if 0.5 < step.scale_ratio < 0.9:
                    step.scale_ratio *= sqrt(step.scale_ratio)
                advance(p, theta, solver.step, 1, step.scale_ratio)
                continue
            stretch *= 2

        if not gaussian and runs_away(solver, rows, &step):
            return SEPARATED
        length = max(1.0, 0.5 * stretch)
        if length * step.size > radius:
            length = radius / step.size
            radius *= 2
        advance(p, theta, solver.step, length, near_exp(length * solver.step[p]) if free else 1)
    return NOT_CONVERGED
