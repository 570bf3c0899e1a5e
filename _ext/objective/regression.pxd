# The solver's workspace, and its weighted least-squares steps.
#
# theta holds p coefficients in the basis, then sigma (1 outside the Gaussian family).

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, sqrt, trunc

from sums.sweep cimport (
    BLOCK, Fill, Rows, Sweeper, entry, loss_at, new_sums, predict, pull_at, sweep, tally_at
)
from design.basis cimport Basis
from runtime.context cimport Context, new_doubles, allocate
from objective.divergences cimport Loss
from families.family cimport GAUSSIAN, Family
from simd.lanes cimport LANES, index, inlined, lane, vec
from runtime.linalg cimport factor, largest_entry, solve
from objective.passes cimport Point, Weighed, fill_newton, fill_reweighted

cdef enum Status:
    CONVERGED
    EXACT_FIT
    COLLAPSED
    SEPARATED
    NOT_CONVERGED
    INVALID
    RUNNING

cdef enum:
    ITERATIONS = 400


cdef struct Solver:
    Basis* basis
    Sweeper* sweeper
    Family family
    double fixed_scale  # in standardised units; 0 where sigma is estimated
    double min_inlier_share  # of the rows, that a fit outside the Gaussian family must describe
    double* hessian  # the sums of the last Newton pass, with H factorised
    double* normal  # the same for the last reweighted pass
    double* step
    double* origin  # where the last step began
    double inflation  # of that H: see `factor`
    Point point  # of that pass
    Weighed* kept
    index* distinct_rows


cdef struct Step:
    double size  # the largest change of a parameter, in sigmas
    double decrement  # twice the predicted fall of the loss
    double scale_ratio


cdef inline void open_solver(Solver* solver, Basis* basis, index p) noexcept nogil:
    cdef Context* context = basis.data.context
    solver.basis, solver.sweeper, solver.family = basis, basis.sweeper, basis.data.family
    solver.hessian, solver.normal = new_sums(context, p), new_sums(context, p)
    solver.step, solver.origin = new_doubles(context, p + 1), new_doubles(context, p + 1)
    solver.distinct_rows = <index*>allocate(context, p, sizeof(index))
    solver.kept = NULL
    if solver.family == GAUSSIAN and basis.rows.groups <= BLOCK:
        solver.kept = <Weighed*>allocate(context, 1, sizeof(Weighed))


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
    return min(trunc(0.5 * (rows.total_weight + rows.p + 1)), rows.total_weight)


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


cdef inline bint is_same_row(const Rows* rows, index first, index second) noexcept nogil:
    cdef index j
    for j in range(rows.p - 1, -1, -1):
        if entry(rows, first)[j * LANES] != entry(rows, second)[j * LANES]:
            return False
    return (<const double*>rows.y)[first] == (<const double*>rows.y)[second]


cdef inline bint rests_on_few_rows(
    Solver* solver, const Rows* rows, const double* theta
) noexcept nogil:
    """At most p distinct rows are inliers, and some row is not. Any p rows lie on some fit."""
    cdef index g, i, k, distinct = 0
    cdef bint known, some_outlier = False
    cdef vec eta
    for g in range(rows.groups):
        predict(rows, g, 1, theta, &eta)
        for i in range(LANES):
            if lane(rows.weight[g], i) == 0:
                continue
            if not fabs(lane(rows.y[g] - eta, i)) <= 3 * theta[rows.p]:
                some_outlier = True
                continue
            known = False
            for k in range(distinct):
                known = known or is_same_row(rows, solver.distinct_rows[k], g * LANES + i)
            if not known:
                if distinct == rows.p:
                    return False
                solver.distinct_rows[distinct] = g * LANES + i
                distinct += 1
    return some_outlier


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
    if solver.hessian[tally_at(p)] < majority(rows) or rests_on_few_rows(solver, rows, theta):
        return COLLAPSED
    return EXACT_FIT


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
    theta[p] *= scale_ratio
    for j in range(p):
        theta[j] += length * step[j]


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
        squares = solver.normal[pull_at(p) - 1] / rows.total_weight
        if squares > 1e8:  # residuals this large may have been clamped
            theta[p] *= sqrt(squares)
            continue
        advance(p, theta, solver.step, 1, sqrt(max(squares - step.decrement / rows.total_weight, 1e-14)))
        if squares - step.decrement / rows.total_weight > 1e-6 * squares or (
            not theta[p] > resolution(solver, p, theta) or solver.sweeper.context.stopped
        ):
            break
