# The Gaussian's own versions of the four busiest passes, for one sigma. tests/test_contract.py
# holds them to the general ones in passes.pxd.
#
# They gain in three ways: log M is the same in every row, so it stays out of the loop; every term
# is a polynomial in the residual r times one weight; and data of one block keeps its weights from
# one pass to the next.

from families.family cimport Passes
from objective.divergences cimport Loss, Terms
from objective.passes cimport (
    G_SCALE_SCALE, IRLS_LOSS, IRLS_ROBUSTNESS_WEIGHT, IRLS_SCALE_SCORE, IRLS_SCALE_WEIGHT,
    JUDGING_LOSS, NEWTON_H_SCALE_SCALE, NEWTON_INLIERS, NEWTON_LOSS, NEWTON_SCALE_SCORE, PassInput,
)
from runtime.linalg cimport last_direction, packed
from simd.lanes cimport clamp, index, inlined, splat, vabs, vec, where_less
from simd.vecmath cimport Exponential, exp_weight
from sums.products cimport Block, total_at
from sums.rows cimport BLOCK, Rows

cdef extern from * nogil:
    const double LARGEST_RESIDUAL "1e75"  # in sigmas; its fourth power is finite
    const double INLIER_BOUND "3.0"  # in sigmas: the usual rule, which holds 99.7% of clean rows


cdef struct Weighted:
    # A block's standard residuals, and its weights under the fitting loss.
    vec residual[BLOCK]
    vec weight[BLOCK]  # times the frequency
    vec less_one  # the sum of frequency * (weight - 1)
    vec frequency  # the sum


cdef inline vec standard_residual(vec y, vec eta, vec inverse_sigma) noexcept nogil:
    return clamp((y - eta) * inverse_sigma, LARGEST_RESIDUAL)


cdef inline vec if_inlier(vec residual, vec value) noexcept nogil:
    return where_less(splat(INLIER_BOUND), vabs(residual), splat(0), value)


cdef inline double log_height(const Loss* loss) noexcept nogil:
    """Of the weight at r = 0."""
    return 0.5 * loss.positive_power * loss.normalising * loss.power.log_one_plus


cdef inline double squared_centre(const Loss* loss) noexcept nogil:
    """The r^2 at which the weighted part of a row's score in s is 0."""
    return 1 - loss.normalising * loss.power.value


cdef inline Exponential gaussian_weight(const Loss* loss, vec r) noexcept nogil:
    return exp_weight(log_height(loss) - 0.5 * loss.positive_power * r * r)


include "objective/gaussian_terms.pxi"


cdef inline inlined terms_of(const Loss* loss, vec r, vec weight, Terms* out) noexcept nogil:
    weighted_terms(splat(loss.power.value), splat(squared_centre(loss)), r, weight, out)


cdef inline double integral_score(const Loss* loss) noexcept nogil:
    """What M adds to each row's score in s. Its second derivative is the power times this."""
    return loss.integral_weight * (1 + loss.gaussian_excess) * loss.power.value


cdef inline vec summed_rho(const Loss* loss, vec less_one, vec frequency) noexcept nogil:
    return loss.integral_weight * loss.gaussian_excess * frequency - loss.inverse_power * less_one


cdef inline inlined weigh(
    const PassInput* at, const Rows* rows, const Block* block, Weighted* out
) noexcept nogil:
    """Two short loops: the processor overlaps the long chains of exp only in a short body."""
    if at.cached:
        return
    cdef Loss loss = at.fitting[0]
    cdef const vec* y = rows.y + block.first
    cdef const vec* f = rows.weight + block.first
    cdef vec inverse_sigma = splat(1 / at.dispersion)
    cdef vec less_one = splat(0), frequency = splat(0)
    cdef Exponential raised
    cdef index g, groups = block.groups
    for g in range(groups):
        out.residual[g] = standard_residual(y[g], block.eta[g], inverse_sigma)
        frequency += f[g]
    for g in range(groups):
        raised = gaussian_weight(&loss, out.residual[g])
        out.weight[g] = f[g] * raised.value
        less_one += f[g] * raised.less_one
    out.less_one, out.frequency = less_one, frequency


# In each pass, local copies of the losses tell the compiler that no store can change them.

cdef inline void fill_gaussian_newton(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Loss loss = at.fitting[0]
    cdef Weighted local
    cdef Weighted* found = &local if at.cache == NULL else <Weighted*>at.cache
    cdef const vec* f = rows.weight + block.first
    cdef vec scale_score = splat(0), h_scale_scale = splat(0), inliers = splat(0)
    cdef Terms terms
    cdef index g, groups = block.groups
    weigh(at, rows, block, found)
    for g in range(groups):
        terms_of(&loss, found.residual[g], found.weight[g], &terms)
        inliers += if_inlier(found.residual[g], f[g])
        block.matrix_weight[g], block.border_weight[g] = terms.h_eta_eta, terms.h_eta_scale
        block.vector_weight[g] = terms.score
        scale_score += terms.scale_score
        h_scale_scale += terms.h_scale_scale
    block.totals[NEWTON_H_SCALE_SCALE] = (
        h_scale_scale + integral_score(&loss) * loss.power.value * found.frequency)
    block.totals[NEWTON_SCALE_SCORE] = scale_score + integral_score(&loss) * found.frequency
    block.totals[NEWTON_LOSS] = summed_rho(&loss, found.less_one, found.frequency)
    block.totals[NEWTON_INLIERS] = inliers


cdef inline void fill_gaussian_irls(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Loss loss = at.fitting[0]
    cdef Weighted local
    cdef Weighted* found = &local if at.cache == NULL else <Weighted*>at.cache
    cdef vec scale_score = splat(0), squares = splat(0), weights = splat(0), weight
    cdef Terms terms
    cdef index g, groups = block.groups
    weigh(at, rows, block, found)
    for g in range(groups):
        weight = found.weight[g]
        terms_of(&loss, found.residual[g], weight, &terms)
        squares += terms.score * found.residual[g]
        block.matrix_weight[g], block.border_weight[g] = weight, splat(0)
        block.vector_weight[g] = terms.score
        scale_score += terms.scale_score
        weights += weight
    block.totals[IRLS_SCALE_WEIGHT] = 2 * squares
    block.totals[IRLS_SCALE_SCORE] = scale_score + integral_score(&loss) * found.frequency
    block.totals[IRLS_LOSS] = summed_rho(&loss, found.less_one, found.frequency)
    block.totals[IRLS_ROBUSTNESS_WEIGHT] = weights


cdef inline inlined judge_block(
    bint with_products, const PassInput* at, const Rows* rows, Block* block
) noexcept nogil:
    cdef Loss fitting = at.fitting[0], judging = at.judging[0]
    cdef Weighted local
    cdef Weighted* found = &local if at.cache == NULL else <Weighted*>at.cache
    cdef const vec* f = rows.weight + block.first
    cdef vec r, less_one = splat(0), g_scale_scale = splat(0)
    cdef Exponential raised
    cdef Terms own, other
    cdef index g, groups = block.groups
    weigh(at, rows, block, found)
    for g in range(groups):
        r = found.residual[g]
        raised = gaussian_weight(&judging, r)
        less_one += f[g] * raised.less_one
        block.matrix_weight[g] = block.border_weight[g] = block.vector_weight[g] = splat(0)
        if with_products:
            terms_of(&fitting, r, found.weight[g], &own)
            terms_of(&judging, r, raised.value, &other)
            own.scale_score += integral_score(&fitting) * f[g]
            other.scale_score += integral_score(&judging)
            block.matrix_weight[g] = own.score * other.score
            block.border_weight[g] = 0.5 * (
                own.score * other.scale_score + own.scale_score * other.score)
            g_scale_scale += own.scale_score * other.scale_score
    block.totals[G_SCALE_SCALE] = g_scale_scale
    block.totals[JUDGING_LOSS] = summed_rho(&judging, less_one, found.frequency)


cdef inline void fill_gaussian_gradient_products(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    judge_block(True, <const PassInput*>parameters, rows, block)


cdef inline void fill_gaussian_judging_loss(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    judge_block(False, <const PassInput*>parameters, rows, block)


cdef inline void gaussian_slope_in_beta(
    const void* parameters, const Rows* rows, const double* sums, double* slope
) noexcept nogil:
    """Of (coefficients, sigma), where sigma is estimated and H is factorised.

    The gradient's derivative in beta is the Hessian's last column over -2 beta, apart from its
    last entry. So the slope needs no pass over the rows, only the last column of inverse(H).
    """
    cdef const PassInput* at = <const PassInput*>parameters
    cdef const Loss* loss = at.fitting
    cdef index j, p = rows.p
    cdef double n = rows.total_weight, beta = loss.power.value, share = 1 / (1 + beta)
    cdef double weight = n - beta * (
        sums[total_at(p, NEWTON_LOSS)] - n * loss.integral_weight * loss.gaussian_excess)
    cdef double rest = -weight * share * share
    if loss.integral_weight > 0:
        rest = n * (1 + loss.gaussian_excess) * beta * share * share * (2 + 0.5 * beta) - weight
    last_direction(p + 1, sums, slope)
    rest *= sums[packed(p + 1) - 1] * at.dispersion * loss.inverse_power
    for j in range(p + 1):
        slope[j] *= rest
    slope[p] += 0.5 * at.dispersion * loss.inverse_power


cdef inline Passes gaussian_passes() noexcept nogil:
    return Passes(
        fill_gaussian_newton, fill_gaussian_irls, fill_gaussian_gradient_products,
        fill_gaussian_judging_loss, sizeof(Weighted), gaussian_slope_in_beta,
    )
