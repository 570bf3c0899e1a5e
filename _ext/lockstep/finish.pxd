# A team's rough fit is brought to double precision in two passes. The first finds only the
# gradient, and steps with the rough Hessian. The second confirms the minimum, and judges it.

from libc.math cimport exp

from fitting.plan cimport PathPoint
from lockstep.double_sums cimport (
    ALL_PARTS, NO_VECTOR, LaneStep, RowWeights, StandardFit, System, Table, add_products,
    clear_system, conjugate_lanes, find_residuals, solve_factorised, solve_lanes, standardise,
)
from lockstep.limits cimport BLOCK_ROWS, MOST_COLUMNS, MOST_REQUESTS
from lockstep.team cimport RoughFit
from objective.divergences cimport Loss, Terms
from objective.gaussian_passes cimport (
    INLIER_BOUND, integral_score, log_height, summed_rho, terms_of
)
from objective.statistics cimport EMPIRICAL_TRACE, NOTHING, Request
from runtime.linalg cimport packed
from simd.lanes cimport (
    ABREAST, LANES, by_size, in_runs, index, inlined, outlined, splat, vec, vmax, vmin, where_less,
    widened,
)
from simd.vecmath cimport (
    HALF_LOG_TWO_PI, LOG2_E, NEAR_INFINITY, Exponential, exp_pair, quick_exp2, vlog
)


cdef struct Judged:
    # One request's sums: G, and the judging weights less one.
    System system
    vec less_one


cdef struct Finished:
    vec theta[MOST_COLUMNS + 1]
    System newton  # factorised
    vec size  # of the step, in sigmas; huge where there is none
    vec pivot_ratio  # the largest over the least
    vec inliers
    vec loss[MOST_REQUESTS]  # these two as in `Statistics`
    vec empirical_trace[MOST_REQUESTS]
    vec unit_factor[MOST_REQUESTS]  # see `UnitChange`


cdef struct FittedRows:
    # One block, under the fitting loss.
    vec residual[BLOCK_ROWS]
    vec scale_score[BLOCK_ROWS]  # without the integral's part


# What each loop over the rows keeps in registers: its parameters, and then its sums.

cdef struct ScorePass:
    StandardFit fit
    Loss loss
    vec score[MOST_COLUMNS]
    vec scale_score


cdef struct NewtonPass:
    StandardFit fit
    Loss loss
    vec scale_score
    vec h_scale_scale
    vec inliers


cdef struct JudgingPass:
    Loss loss
    vec own_integral_score  # that of the fitting loss
    vec g_scale_scale
    vec less_one


cdef inline inlined weigh(
    index count, const Loss* loss, const vec* r, Exponential* out
) noexcept nogil:
    """As `gaussian_weight`."""
    cdef vec exponent[ABREAST]
    cdef index k
    for k in range(count):
        exponent[k] = r[k] * r[k]
    for k in range(count):
        exponent[k] = LOG2_E * log_height(loss) - 0.5 * LOG2_E * loss.positive_power * exponent[k]
    quick_exp2(count, exponent, out)


cdef inline inlined add_scores(
    index count, index first, index p, const vec* z, index stride, ScorePass* run
) noexcept nogil:
    cdef vec r[ABREAST]
    cdef Exponential weight[ABREAST]
    cdef Terms terms
    cdef index j, k
    find_residuals(count, p, &run.fit, z + first * stride, stride, r)
    weigh(count, &run.loss, r, weight)
    for k in range(count):
        terms_of(&run.loss, r[k], weight[k].value, &terms)
        for j in range(p):
            run.score[j] += terms.score * z[(first + k) * stride + j] if j else terms.score
        run.scale_score += terms.scale_score


cdef inline inlined set_newton_weights(
    index count, index first, index p, const vec* z, index stride, NewtonPass* run,
    FittedRows* rows, RowWeights* out,
) noexcept nogil:
    cdef vec r[ABREAST]
    cdef Exponential weight[ABREAST]
    cdef Terms terms
    cdef index k
    find_residuals(count, p, &run.fit, z + first * stride, stride, r)
    weigh(count, &run.loss, r, weight)
    for k in range(count):
        terms_of(&run.loss, r[k], weight[k].value, &terms)
        rows.residual[first + k], rows.scale_score[first + k] = r[k], terms.scale_score
        out.matrix[first + k], out.border[first + k] = terms.h_eta_eta, terms.h_eta_scale
        out.vector[first + k] = terms.score
        run.scale_score += terms.scale_score
        run.h_scale_scale += terms.h_scale_scale
        run.inliers = where_less(
            r[k] * r[k], splat(INLIER_BOUND ** 2), run.inliers + 1, run.inliers)


cdef inline inlined set_judging_weights(
    index count, index first, JudgingPass* run, const FittedRows* rows, RowWeights* out
) noexcept nogil:
    """After `set_newton_weights`, whose scores stay. The border is left twice too large."""
    cdef Exponential weight[ABREAST]
    cdef vec own_score, own_scale_score
    cdef Terms other
    cdef index k
    weigh(count, &run.loss, rows.residual + first, weight)
    for k in range(count):
        terms_of(&run.loss, rows.residual[first + k], weight[k].value, &other)
        other.scale_score += integral_score(&run.loss)
        own_score = out.vector[first + k]
        own_scale_score = rows.scale_score[first + k] + run.own_integral_score
        out.matrix[first + k] = own_score * other.score
        out.border[first + k] = own_score * other.scale_score + own_scale_score * other.score
        run.g_scale_scale += own_scale_score * other.scale_score
        run.less_one += weight[k].less_one


cdef inline inlined add_judging_weights(
    index count, index first, JudgingPass* run, const FittedRows* rows
) noexcept nogil:
    cdef Exponential weight[ABREAST]
    cdef index k
    weigh(count, &run.loss, rows.residual + first, weight)
    for k in range(count):
        run.less_one += weight[k].less_one


cdef inline outlined add_judging_loss(
    const Loss* judging, index count, const FittedRows* rows, Judged* out
) noexcept nogil:
    """`judge_block` without G, which the expected trace does not need."""
    cdef JudgingPass run
    run.loss, run.less_one = judging[0], splat(0)
    in_runs(add_judging_weights, count, &run, rows)
    out.less_one += run.less_one


cdef inline outlined judge_block(
    const Loss* fitting, const Loss* judging, index p, index count, const FittedRows* rows,
    RowWeights* weights, Judged* out,
) noexcept nogil:
    cdef JudgingPass run
    run.loss, run.own_integral_score = judging[0], splat(integral_score(fitting))
    run.g_scale_scale = run.less_one = splat(0)
    in_runs(set_judging_weights, count, &run, rows, weights)
    out.system.matrix[packed(p + 1) - 1] += run.g_scale_scale
    out.less_one += run.less_one


cdef inline inlined find_trace(index k, const vec* factors, const vec* g, vec* out) noexcept nogil:
    """As `trace`."""
    cdef vec x[MOST_COLUMNS + 1]
    cdef vec form, across, result = splat(0)
    cdef index pivot, i, j
    for pivot in range(k):
        conjugate_lanes(pivot, factors, x)
        form = splat(0)
        for i in range(pivot + 1):
            across = splat(0)
            for j in range(i):
                across += g[packed(i) + j] * x[j]
            form += x[i] * (2 * across + g[packed(i) + i] * x[i])
        result += form * factors[packed(pivot) + pivot]
    out[0] = result


cdef inline vec pivot_ratio(index k, const vec* factors) noexcept nogil:
    cdef vec least = factors[0], most = factors[0]
    cdef index j
    for j in range(1, k):
        least, most = vmin(least, factors[packed(j) + j]), vmax(most, factors[packed(j) + j])
    return most / least


cdef inline inlined advance(index p, const LaneStep* step, vec* theta) noexcept nogil:
    cdef index j
    for j in range(p):
        theta[j] += theta[p] * step.direction[j]
    theta[p] *= 1 + step.direction[p] * (1 + 0.5 * step.direction[p])


cdef inline inlined sharpen_sized(
    index p, const Table* table, const Loss* fitting, Finished* out
) noexcept nogil:
    cdef ScorePass run
    cdef LaneStep step
    cdef index j, stride = table.stride
    standardise(p, out.theta, &run.fit)
    run.loss, run.scale_score = fitting[0], splat(table.rows * integral_score(fitting))
    for j in range(p):
        run.score[j] = splat(0)
    in_runs(add_scores, table.rows, p, <const vec*>table.entries, stride, &run)
    for j in range(p):
        out.newton.vector[j] = run.score[j]
    out.newton.vector[p] = run.scale_score
    solve_factorised(p + 1, &out.newton, &step)
    advance(p, &step, out.theta)


cdef inline void sharpen(
    index p, const Table* table, const Loss* fitting, Finished* out
) noexcept nogil:
    """After `widen`."""
    by_size(sharpen_sized, p, table, fitting, out)


cdef inline void widen(
    index p, const Loss* fitting, const RoughFit* rough, index half, Finished* out
) noexcept nogil:
    """Takes the first or the second `half` of the rough fit's lanes into `out`."""
    cdef double height = exp(log_height(fitting))  # which the rough weights leave out
    cdef index i
    for i in range(packed(p + 1)):
        out.newton.matrix[i] = widened(<const float*>(rough.hessian + i) + half * LANES)
    for i in range(p + 1):
        out.theta[i] = widened(<const float*>(rough.theta.at + i) + half * LANES)
        out.newton.matrix[packed(i) + i] *= 1 / height


cdef inline inlined set_statistics(
    index p, const Table* table, const Request* request, Judged* judged, vec log_unit,
    index number, Finished* out,
) noexcept nogil:
    """Of the request with this number, from its sums and the factorised Hessian."""
    cdef const Loss* judging = &request.judging
    cdef vec loss = summed_rho(judging, judged.less_one, splat(table.rows))
    cdef index j
    # As `unit_change`, whose limit at a power of 0 the positive power gives.
    cdef double exponent = judging.unit_exponent or judging.positive_power
    cdef Exponential factor = exp_pair(-exponent * log_unit)
    out.unit_factor[number] = factor.value
    out.loss[number] = factor.value * loss - factor.less_one * (
        table.rows / (exponent * (1 + judging.power.value)))
    if request.measure != EMPIRICAL_TRACE:
        return
    for j in range(p):
        judged.system.matrix[packed(p) + j] *= 0.5  # see `set_judging_weights`
    find_trace(p + 1, out.newton.matrix, judged.system.matrix, out.empirical_trace + number)
    out.empirical_trace[number] *= factor.value


cdef inline inlined finish_sized(
    index p, const Table* table, const PathPoint* point, index requests, Finished* out
) noexcept nogil:
    cdef Judged judged[MOST_REQUESTS]
    cdef NewtonPass run
    cdef FittedRows rows
    cdef RowWeights weights
    cdef System* newton = &out.newton
    cdef LaneStep step
    cdef const vec* z
    cdef const Loss* judging
    cdef index i, count, first = 0, stride = table.stride
    cdef vec log_unit = vlog(out.theta[p]) + HALF_LOG_TWO_PI
    clear_system(p + 1, newton)
    standardise(p, out.theta, &run.fit)
    run.loss, run.scale_score = point.loss, splat(table.rows * integral_score(&point.loss))
    run.h_scale_scale, run.inliers = run.scale_score * point.loss.power.value, splat(0)
    for i in range(requests):
        clear_system(p + 1, &judged[i].system)
        judged[i].less_one = splat(0)
    while first < table.rows:
        z, count = table.entries + first * stride, min(<index>BLOCK_ROWS, table.rows - first)
        in_runs(set_newton_weights, count, p, z, stride, &run, &rows, &weights)
        add_products(p, ALL_PARTS, z, stride, count, &weights, newton)
        for i in range(requests):
            judging = &point.requests[i].judging
            if point.requests[i].measure == EMPIRICAL_TRACE:
                judge_block(&point.loss, judging, p, count, &rows, &weights, judged + i)
                add_products(p, NO_VECTOR, z, stride, count, &weights, &judged[i].system)
            else:
                add_judging_loss(judging, count, &rows, judged + i)
        first += count

    newton.vector[p], newton.matrix[packed(p + 1) - 1] = run.scale_score, run.h_scale_scale
    out.inliers = run.inliers
    solve_lanes(p + 1, newton, &step)
    out.size = where_less(splat(0), step.least_share, step.size, splat(NEAR_INFINITY))
    out.pivot_ratio = pivot_ratio(p + 1, newton.matrix)
    advance(p, &step, out.theta)
    for i in range(requests):
        set_statistics(p, table, point.requests + i, judged + i, log_unit, i, out)


cdef inline index count_requests(const PathPoint* point, index most) noexcept nogil:
    """The empty ones, which pad a grid's list, come last."""
    while most > 0 and point.requests[most - 1].measure == NOTHING:
        most -= 1
    return most


cdef inline void finish(
    index p, const Table* table, const PathPoint* point, index requests, Finished* out
) noexcept nogil:
    """From `out.theta`."""
    by_size(finish_sized, p, table, point, count_requests(point, requests), out)
