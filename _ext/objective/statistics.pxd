# What criteria need from a converged fit, in the standardised units of the response.

from libc.math cimport INFINITY, log

from sums.sweep cimport Rows, loss_at, new_sums, pull_at, tally_at
from design.basis cimport Basis, to_columns
from design.scaling cimport to_user
from runtime.context cimport Context, new_doubles
from objective.divergences cimport (
    Loss, Tilted, expected_product, make_loss, rescaled_loss, tilted, unit_factor
)
from families.family cimport GAUSSIAN
from simd.lanes cimport index, lane, splat
from runtime.linalg cimport factor, quadratic_form, solve, trace
from objective.passes cimport Point, fill_empirical, fill_expected, fill_hyvarinen, fill_judged_loss
from objective.regression cimport Solver, has_free_scale, visit_rows

cdef enum Measure:
    NOTHING
    EMPIRICAL_TRACE  # the sum of rho_B; tr(G inverse(H))
    EXPECTED_TRACE  # the sum of rho_B; the expected trace; that of one coefficient
    H_SCORE  # the sum of D''; the sum of D'^2
    TOTAL_VARIANCE  # the trace of the sandwich covariance of (coefficients, sigma), in user units

cdef enum:
    MARKS = 3


cdef struct Judgement:
    Measure measure
    Loss judging
    Loss joint
    double coefficient_trace  # the Gaussian's expected traces, in units of sigma
    double scale_trace


cdef struct Judge:
    Solver* solver
    Loss likelihood
    double* sums
    double* expected_hessian
    double* work
    double* jacobian  # of the user's coefficients in the basis's


cdef inline void open_judge(Judge* judge, Solver* solver, index p, bint variances) noexcept nogil:
    cdef Context* context = solver.sweeper.context
    judge.solver = solver
    judge.likelihood = make_loss(False, 0, NULL)
    judge.sums, judge.expected_hessian = new_sums(context, p), new_sums(context, p)
    judge.work = new_doubles(context, p + 1)
    judge.jacobian = new_doubles(context, p * p if variances else 0)


cdef inline Tilted gaussian_tilted(const Loss* loss, bint scale) noexcept nogil:
    cdef double power = loss.power.value
    return tilted(
        power, splat(-0.5 * loss.power.log_one_plus), splat(-power if scale else 0), splat(0),
        splat(2 / (1 + power) if scale else 1),
    )


cdef inline double gaussian_trace(
    const Loss* fitting, const Judgement* judgement, bint scale
) noexcept nogil:
    """The expected G and H are diagonal. This is one entry's share of the trace."""
    cdef Loss likelihood = make_loss(False, 0, NULL)
    cdef Tilted fit = gaussian_tilted(fitting, scale)
    cdef Tilted judge = gaussian_tilted(&judgement.judging, scale)
    cdef Tilted joint = gaussian_tilted(&judgement.joint, scale)
    cdef Tilted model = gaussian_tilted(&likelihood, scale)
    return lane(
        expected_product(fitting, &judgement.judging, &fit, &judge, &joint)
        / expected_product(fitting, &likelihood, &fit, &model, &fit), 0)


cdef inline double expected_trace(
    Judge* judge, const Rows* rows, Point* point, const double* theta
) noexcept nogil:
    visit_rows(judge.solver, rows, theta, fill_expected, point, judge.sums)
    point.judging, point.joint = &judge.likelihood, point.fitting
    visit_rows(judge.solver, rows, theta, fill_expected, point, judge.expected_hessian)
    factor(rows.p, judge.expected_hessian)
    return trace(rows.p, judge.expected_hessian, judge.sums, judge.work)


cdef inline double total_variance(Judge* judge, index p, index width, double sigma) noexcept nogil:
    """With the sum of the squared gradients in `sums`."""
    cdef const Basis* basis = judge.solver.basis
    cdef double* work = judge.work
    cdef double variance, result = 0
    cdef index i, j, k = p + has_free_scale(judge.solver)
    for j in range(p):
        for i in range(p):
            work[i] = i == j
        to_columns(basis, p, work, width, judge.jacobian + j * width)
        to_user(&basis.data.scaling, basis.columns, width, judge.jacobian + j * width, True)
    for i in range(k):
        for j in range(p):
            work[j] = judge.jacobian[j * width + basis.kept[i]] if i < p else 0
        work[p] = basis.data.scaling.spread[basis.data.scaling.predictors] if i == p else 0
        solve(k, judge.solver.hessian, work, work)
        quadratic_form(k, judge.sums, work, &variance)
        result += variance
    return result * sigma * sigma


cdef inline void pass_judgement(
    Judge* judge, const Judgement* judgement, const Rows* rows, index width,
    const double* theta, double* marks,
) noexcept nogil:
    """Writes up to MARKS numbers. The solver still holds the fit's Hessian."""
    cdef Solver* solver = judge.solver
    cdef const Loss* judging = &judgement.judging
    cdef double* sums = judge.sums
    cdef index p = rows.p
    cdef bint gaussian = solver.family == GAUSSIAN, free = has_free_scale(solver)
    cdef Point point = solver.point
    if not point.recalled:
        point.inverse_sigma = 1 / theta[p]
    cdef double log_unit = 0.9189385332046728 - log(point.inverse_sigma) if gaussian else 0
    cdef double size = unit_factor(judging, log_unit)
    point.judging, point.joint = judging, &judgement.joint

    if judgement.measure == H_SCORE:
        visit_rows(solver, rows, theta, fill_hyvarinen, &point, sums)
        marks[0] = -sums[pull_at(p) - 1] * size * point.inverse_sigma ** 2
        marks[1] = sums[tally_at(p)] * (size * point.inverse_sigma) ** 2
        return
    if judgement.measure == EXPECTED_TRACE:
        visit_rows(solver, rows, theta, fill_judged_loss, &point, sums)
    else:
        visit_rows(solver, rows, theta, fill_empirical, &point, sums)
    if judgement.measure == TOTAL_VARIANCE:
        marks[0] = total_variance(judge, p, width, theta[p])
        return

    marks[0] = rescaled_loss(judging, log_unit, sums[loss_at(p)], rows.total_weight)
    if judging.decay == 0 and marks[0] > 1e149:  # a residual was clamped, so the sum is unknown
        marks[0] = INFINITY
    if judgement.measure == EMPIRICAL_TRACE:
        marks[1] = size * trace(p + free, solver.hessian, sums, judge.work)
    elif gaussian:
        marks[2] = size * judgement.coefficient_trace
        marks[1] = p * marks[2] + size * judgement.scale_trace * free
    else:
        marks[1] = expected_trace(judge, rows, &point, theta)
        marks[2] = marks[1] / p
