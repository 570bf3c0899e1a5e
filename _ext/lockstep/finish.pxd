# A team's rough fit is brought to double precision in two passes. The first finds only the
# gradient, and steps with the rough Hessian. The second confirms the minimum, and judges it.

from libc.math cimport exp

from fitting.beta_path cimport PathPoint
from lockstep.double_sums cimport (
    ALL_PARTS, NO_VECTOR, VECTOR_ONLY, LaneStep, RowWeights, System, Table, add_products,
    block_length, clear_system, conjugate_lanes, find_standard_residuals, solve_factorised,
    solve_lanes,
)
from lockstep.limits cimport BLOCK_ROWS, MOST_COLUMNS, MOST_REQUESTS
from lockstep.team cimport RoughFit
from objective.divergences cimport Loss, Terms
from objective.gaussian_passes cimport (
    gaussian_weight, if_inlier, integral_score, log_height, summed_rho, terms_of
)
from objective.statistics cimport HALF_LOG_TWO_PI, NOTHING
from runtime.linalg cimport packed
from simd.lanes cimport LANES, by_size, index, inlined, outlined, splat, vec, where_less, widened
from simd.vecmath cimport Exponential, exp_pair, vlog


cdef struct Judged:
    # One request's sums: G, and the judging weights less one.
    System system
    vec less_one


cdef struct Finished:
    vec theta[MOST_COLUMNS + 1]
    vec size  # of the step, in sigmas; huge where there is none
    vec inliers
    vec loss[MOST_REQUESTS]  # these two as in `Statistics`
    vec empirical_trace[MOST_REQUESTS]
    vec unit_factor[MOST_REQUESTS]  # see `UnitChange`


cdef struct FittedRows:
    # One block, under the fitting loss.
    vec residual[BLOCK_ROWS]
    vec weight[BLOCK_ROWS]


cdef inline outlined set_newton_weights(
    const Loss* fitting, index p, index count, FittedRows* rows, RowWeights* weights,
    System* system, vec* inliers,
) noexcept nogil:
    cdef Loss loss = fitting[0]
    cdef vec scale_score = splat(0), h_scale_scale = splat(0), within = splat(0)
    cdef Terms terms
    cdef index row
    for row in range(count):
        rows.weight[row] = gaussian_weight(&loss, rows.residual[row]).value
    for row in range(count):
        terms_of(&loss, rows.residual[row], rows.weight[row], &terms)
        weights.matrix[row], weights.border[row] = terms.h_eta_eta, terms.h_eta_scale
        weights.vector[row] = terms.score
        scale_score += terms.scale_score
        h_scale_scale += terms.h_scale_scale
        within += if_inlier(rows.residual[row], splat(1))
    system.vector[p] += scale_score + count * integral_score(&loss)
    system.matrix[packed(p + 1) - 1] += (
        h_scale_scale + count * integral_score(&loss) * loss.power.value)
    inliers[0] += within


cdef inline outlined set_judging_weights(
    const Loss* own_loss, const Loss* other_loss, index p, index count, const FittedRows* rows,
    RowWeights* weights, Judged* out,
) noexcept nogil:
    cdef Loss fitting = own_loss[0], judging = other_loss[0]
    cdef vec less_one = splat(0), corner = splat(0)
    cdef Exponential raised
    cdef Terms own, other
    cdef index row
    for row in range(count):
        raised = gaussian_weight(&judging, rows.residual[row])
        weights.vector[row] = raised.value
        less_one += raised.less_one
    for row in range(count):
        terms_of(&fitting, rows.residual[row], rows.weight[row], &own)
        terms_of(&judging, rows.residual[row], weights.vector[row], &other)
        own.scale_score += integral_score(&fitting)
        other.scale_score += integral_score(&judging)
        weights.matrix[row] = own.score * other.score
        weights.border[row] = 0.5 * (own.score * other.scale_score + own.scale_score * other.score)
        corner += own.scale_score * other.scale_score
    out.system.matrix[packed(p + 1) - 1] += corner
    out.less_one += less_one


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


cdef inline inlined advance(index p, const LaneStep* step, vec* theta) noexcept nogil:
    cdef index j
    for j in range(p):
        theta[j] += theta[p] * step.direction[j]
    theta[p] *= 1 + step.direction[p] * (1 + 0.5 * step.direction[p])


cdef inline inlined sharpen_sized(
    index p, const Table* table, const Loss* fitting, const RoughFit* rough, index half, vec* theta
) noexcept nogil:
    cdef Loss loss = fitting[0]
    cdef vec r[BLOCK_ROWS]
    cdef vec scale_score = splat(table.rows * integral_score(&loss))
    cdef RowWeights weights
    cdef System system
    cdef LaneStep step
    cdef Terms terms
    cdef const vec* z
    cdef index i, row, count, first = 0, length = block_length(table)
    cdef double height = exp(log_height(&loss))  # which the rough weights leave out
    for i in range(p + 1):
        theta[i] = widened(<const float*>(rough.theta.at + i) + half * LANES)
        system.vector[i] = splat(0)
    while first < table.rows:
        z, count = table.entries + first * table.stride, min(length, table.rows - first)
        find_standard_residuals(p, z, table.stride, count, theta, r)
        for row in range(count):
            terms_of(&loss, r[row], gaussian_weight(&loss, r[row]).value, &terms)
            weights.vector[row] = terms.score
            scale_score += terms.scale_score
        add_products(p, VECTOR_ONLY, z, table.stride, count, &weights, &system)
        first += count
    system.vector[p] = scale_score
    for i in range(p + 1):
        system.vector[i] *= 1 / height
    for i in range(packed(p + 1)):
        system.matrix[i] = widened(<const float*>(rough.hessian + i) + half * LANES)
    solve_factorised(p + 1, &system, &step)
    advance(p, &step, theta)


cdef inline void sharpen(
    index p, const Table* table, const Loss* fitting, const RoughFit* rough, index half, vec* theta
) noexcept nogil:
    """Of the first or the second `half` of the rough fit's lanes."""
    by_size(sharpen_sized, p, table, fitting, rough, half, theta)


cdef inline inlined finish_sized(
    index p, const Table* table, const PathPoint* point, index requests, Finished* out
) noexcept nogil:
    cdef Judged judged[MOST_REQUESTS]
    cdef FittedRows rows
    cdef RowWeights weights
    cdef System newton
    cdef LaneStep step
    cdef const vec* z
    cdef const Loss* judging
    cdef index i, count, first = 0, length = block_length(table)
    cdef vec loss, log_unit = vlog(out.theta[p]) + HALF_LOG_TWO_PI
    cdef Exponential factor
    clear_system(p + 1, &newton)
    out.inliers = splat(0)
    for i in range(requests):
        clear_system(p + 1, &judged[i].system)
        judged[i].less_one = splat(0)
    while first < table.rows:
        z, count = table.entries + first * table.stride, min(length, table.rows - first)
        find_standard_residuals(p, z, table.stride, count, out.theta, rows.residual)
        set_newton_weights(&point.loss, p, count, &rows, &weights, &newton, &out.inliers)
        add_products(p, ALL_PARTS, z, table.stride, count, &weights, &newton)
        for i in range(requests):
            set_judging_weights(
                &point.loss, &point.requests[i].judging, p, count, &rows, &weights, judged + i)
            add_products(p, NO_VECTOR, z, table.stride, count, &weights, &judged[i].system)
        first += count

    solve_lanes(p + 1, &newton, &step)
    out.size = where_less(splat(0), step.least_share, step.size, splat(1e300))
    advance(p, &step, out.theta)
    for i in range(requests):
        judging = &point.requests[i].judging
        loss = summed_rho(judging, judged[i].less_one, splat(table.rows))
        # As `unit_change`, whose limit at a power of 0 the positive power gives.
        factor = exp_pair(-positive_exponent(judging) * log_unit)
        out.loss[i] = factor.value * loss - factor.less_one * (
            table.rows / (positive_exponent(judging) * (1 + judging.power.value)))
        find_trace(p + 1, newton.matrix, judged[i].system.matrix, out.empirical_trace + i)
        out.empirical_trace[i] *= factor.value
        out.unit_factor[i] = factor.value


cdef inline double positive_exponent(const Loss* loss) noexcept nogil:
    return loss.unit_exponent or loss.positive_power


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
