# The passes that apply a loss to the rows of any family. Each is a `Fill` for a sweep: it asks
# the family for a block's derivatives, applies the chain rule, and says what is to be summed.

from libc.string cimport memset

from families.family cimport Density, Family, Observations, Passes, PowerIntegral
from objective.divergences cimport (
    Escort, Loss, Terms, chain_rule, escort_law, expected_product, likelihood_terms
)
from simd.lanes cimport index, inlined, splat, vec
from sums.products cimport Block
from sums.rows cimport BLOCK, Memo, Rows

# The totals of each pass. All are weighted by the rows' frequencies.

cdef enum:
    # newton: the matrix is H, and the vector the score.
    NEWTON_H_SCALE_SCALE
    NEWTON_SCALE_SCORE
    NEWTON_LOSS
    NEWTON_INLIERS

cdef enum:
    # irls: the matrix and vector are the normal equations of weighted least squares.
    IRLS_SCALE_WEIGHT
    IRLS_SCALE_SCORE
    IRLS_LOSS
    IRLS_ROBUSTNESS_WEIGHT

cdef enum:
    # gradient_products: the matrix is the symmetric part of G, which has the same trace against
    # a symmetric matrix. judging_loss sums only the loss, and expected_products only the matrix.
    G_SCALE_SCALE
    JUDGING_LOSS = 2  # `add_scale_terms` writes the two before it

cdef enum:
    # term_moments
    SUM_OF_WEIGHTS
    SUM_OF_SQUARED_WEIGHTS
    SUM_OF_CURVATURES
    SUM_OF_SQUARED_SCORES


cdef struct Scores:
    vec score
    vec scale_score


cdef struct PassInput:
    # What a pass needs besides the coefficients.
    const Family* family
    double dispersion
    double log_unit  # densities are multiplied by exp(log_unit)
    const Loss* fitting
    const Loss* judging
    const Loss* joint  # has the sum of those two powers; unused where the second is 0
    void* cache  # NULL, or where a specialised pass may keep data of one block for the next
    bint cached  # it already holds these parameters
    Scores* scores  # NULL, or where `fill_newton` leaves every row's for `fill_gradient_products`


cdef struct WeightsInput:
    PassInput parameters
    vec* out


cdef inline PassInput input_at(
    const Family* family, double dispersion, double log_unit, const Loss* loss
) noexcept nogil:
    """With one loss, and nothing kept between passes."""
    return PassInput(family, dispersion, log_unit, loss, loss, loss, NULL, False, NULL)


cdef inline Observations observe(
    const Rows* rows, index first, index groups, const vec* eta, double dispersion
) noexcept nogil:
    cdef Observations seen = Observations(
        groups, rows.y + first, NULL, NULL, rows.weight + first, eta, dispersion, NULL, NULL)
    if rows.trials != NULL:
        seen.trials = rows.trials + first
    if rows.saturated != NULL:
        seen.saturated = rows.saturated + first
    return seen


cdef inline void apply_loss(
    const PassInput* at, const Loss* loss, const Observations* seen, const Density* density,
    Terms* out,
) noexcept nogil:
    cdef PowerIntegral integral[BLOCK]
    cdef Loss local = loss[0]  # so that the compiler knows that no store changes it
    cdef double log_unit = at.log_unit
    cdef bint has_dispersion = at.family.has_dispersion
    cdef index g
    if loss.power.value == 0:
        for g in range(seen.groups):
            likelihood_terms(has_dispersion, log_unit, density + g, out + g)
        return
    at.family.log_power_integral(seen, density, &loss.power, integral)
    if has_dispersion:
        for g in range(seen.groups):
            chain_rule(True, &local, log_unit, density + g, integral + g, out + g)
    else:
        for g in range(seen.groups):
            chain_rule(False, &local, log_unit, density + g, integral + g, out + g)


cdef inline Observations block_density(
    const PassInput* at, const Rows* rows, Block* block, Density* out
) noexcept nogil:
    """Every pass begins here. It also clears the block's weights."""
    cdef Observations seen = observe(rows, block.first, block.groups, block.eta, at.dispersion)
    seen.memo = <Memo*>&block.memo
    cdef index g
    for g in range(block.groups):
        block.matrix_weight[g] = block.border_weight[g] = block.vector_weight[g] = splat(0)
    if rows.q:
        seen.log_scale_ratio = block.log_scale_ratio
        for g in range(block.groups):
            block.scale_matrix_weight[g] = block.scale_vector_weight[g] = splat(0)
    at.family.log_density(&seen, out)
    return seen


cdef inline inlined add_scale_terms(Block* block, index g, vec matrix, vec vector) noexcept nogil:
    """The dispersion's own entries, which are the first two totals of each pass."""
    block.totals[0] += matrix
    block.totals[1] += vector
    block.scale_matrix_weight[g], block.scale_vector_weight[g] = matrix, vector


cdef inline inlined keep_scores(
    const PassInput* at, index groups, const Terms* terms, Scores* out
) noexcept nogil:
    cdef index g
    for g in range(groups):
        out[g].score = terms[g].score
    if at.family.has_dispersion:
        for g in range(groups):
            out[g].scale_score = terms[g].scale_score


cdef inline void fill_newton(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Density density[BLOCK]
    cdef Terms terms[BLOCK]
    cdef Observations seen = block_density(at, rows, block, density)
    cdef const vec* f = rows.weight + block.first
    cdef vec loss = splat(0), inliers = splat(0)
    cdef index g
    apply_loss(at, at.fitting, &seen, density, terms)
    for g in range(block.groups):
        block.matrix_weight[g] = f[g] * terms[g].h_eta_eta
        block.vector_weight[g] = f[g] * terms[g].score
        loss += f[g] * terms[g].rho
        inliers += f[g] * density[g].inlier
    block.totals[NEWTON_LOSS], block.totals[NEWTON_INLIERS] = loss, inliers
    if at.scores != NULL:
        keep_scores(at, block.groups, terms, at.scores + block.first)
    if not at.family.has_dispersion:
        return
    for g in range(block.groups):
        block.border_weight[g] = f[g] * terms[g].h_eta_scale
        add_scale_terms(block, g, f[g] * terms[g].h_scale_scale, f[g] * terms[g].scale_score)


cdef inline void fill_irls(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Density density[BLOCK]
    cdef Terms terms[BLOCK]
    cdef Observations seen = block_density(at, rows, block, density)
    cdef const vec* f = rows.weight + block.first
    cdef index g
    apply_loss(at, at.fitting, &seen, density, terms)
    for g in range(block.groups):
        block.matrix_weight[g] = f[g] * terms[g].irls_weight
        block.vector_weight[g] = f[g] * terms[g].score
        block.totals[IRLS_LOSS] += f[g] * terms[g].rho
        block.totals[IRLS_ROBUSTNESS_WEIGHT] += f[g] * terms[g].weight
    if not at.family.has_dispersion:
        return
    for g in range(block.groups):
        add_scale_terms(block, g, f[g] * terms[g].irls_scale_weight, f[g] * terms[g].scale_score)


cdef inline void fill_gradient_products(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Density density[BLOCK]
    cdef Scores computed[BLOCK]
    cdef Terms other[BLOCK]
    cdef Observations seen = block_density(at, rows, block, density)
    cdef const vec* f = rows.weight + block.first
    cdef const Scores* own = &computed[0] if at.scores == NULL else at.scores + block.first
    cdef vec loss = splat(0)
    cdef index g
    if at.scores == NULL:
        apply_loss(at, at.fitting, &seen, density, other)
        keep_scores(at, block.groups, other, computed)
    apply_loss(at, at.judging, &seen, density, other)
    for g in range(block.groups):
        block.matrix_weight[g] = f[g] * own[g].score * other[g].score
        loss += f[g] * other[g].rho
    block.totals[JUDGING_LOSS] = loss
    if not at.family.has_dispersion:
        return
    for g in range(block.groups):
        block.border_weight[g] = 0.5 * (
            f[g] * own[g].score * other[g].scale_score + f[g] * own[g].scale_score * other[g].score)
        add_scale_terms(block, g, f[g] * own[g].scale_score * other[g].scale_score, splat(0))


cdef inline void fill_judging_loss(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Density density[BLOCK]
    cdef Terms terms[BLOCK]
    cdef Observations seen = block_density(at, rows, block, density)
    cdef index g
    apply_loss(at, at.judging, &seen, density, terms)
    for g in range(block.groups):
        block.totals[JUDGING_LOSS] += rows.weight[block.first + g] * terms[g].rho


cdef inline Passes general_passes() noexcept nogil:
    return Passes(fill_newton, fill_irls, fill_gradient_products, fill_judging_loss, 0, NULL)


cdef inline void fill_weights(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    """Sums nothing, but stores each row's frequency times its robustness weight."""
    cdef const WeightsInput* task = <const WeightsInput*>parameters
    cdef Density density[BLOCK]
    cdef Terms terms[BLOCK]
    cdef Observations seen = block_density(&task.parameters, rows, block, density)
    cdef index g
    apply_loss(&task.parameters, task.parameters.fitting, &seen, density, terms)
    for g in range(block.groups):
        task.out[block.first + g] = rows.weight[block.first + g] * terms[g].weight


cdef inline void fill_term_moments(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Density density[BLOCK]
    cdef Terms terms[BLOCK]
    cdef Observations seen = block_density(at, rows, block, density)
    cdef const vec* f = rows.weight + block.first
    cdef index g
    apply_loss(at, at.fitting, &seen, density, terms)
    for g in range(block.groups):
        block.totals[SUM_OF_WEIGHTS] += f[g] * terms[g].weight
        block.totals[SUM_OF_SQUARED_WEIGHTS] += f[g] * terms[g].weight * terms[g].weight
        block.totals[SUM_OF_CURVATURES] += f[g] * terms[g].h_eta_eta
        block.totals[SUM_OF_SQUARED_SCORES] += f[g] * terms[g].score * terms[g].score


cdef struct ExpectedProducts:
    # Of the fitting and the judging scores, under the fitted law of one group of rows.
    vec eta_eta
    vec eta_s
    vec s_s


cdef inline vec expected_entry(
    const PassInput* at, const PowerIntegral* fit, const PowerIntegral* judge,
    const PowerIntegral* joint, bint first_is_s, bint second_is_s,
) noexcept nogil:
    cdef Escort laws[3]
    cdef double beta = at.fitting.power.value, judging = at.judging.power.value
    laws[0] = escort_law(beta, at.log_unit, fit, first_is_s, second_is_s)
    laws[1] = escort_law(judging, at.log_unit, judge, first_is_s, second_is_s)
    laws[2] = escort_law(beta + judging, at.log_unit, joint, first_is_s, second_is_s)
    return expected_product(at.fitting, at.judging, &laws[0], &laws[1], &laws[2])


cdef inline void expect_products(
    const PassInput* at, const Observations* seen, const Density* density, ExpectedProducts* out
) noexcept nogil:
    cdef PowerIntegral fit[BLOCK]
    cdef PowerIntegral judge[BLOCK]
    cdef PowerIntegral summed[BLOCK]
    cdef const PowerIntegral* joint = fit
    cdef index g
    at.family.log_power_integral(seen, density, &at.fitting.power, fit)
    if at.judging.power.value > 0:
        at.family.log_power_integral(seen, density, &at.judging.power, judge)
        at.family.log_power_integral(seen, density, &at.joint.power, summed)
        joint = summed
    else:  # M is 1, and of this law only log M and its slopes are used
        memset(judge, 0, seen.groups * sizeof(PowerIntegral))
    for g in range(seen.groups):
        out[g].eta_eta = expected_entry(at, fit + g, judge + g, joint + g, False, False)
        out[g].eta_s = out[g].s_s = splat(0)
        if at.family.has_dispersion:
            out[g].eta_s = expected_entry(at, fit + g, judge + g, joint + g, False, True)
            out[g].s_s = expected_entry(at, fit + g, judge + g, joint + g, True, True)


cdef inline void fill_expected_products(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const PassInput* at = <const PassInput*>parameters
    cdef Density density[BLOCK]
    cdef ExpectedProducts products[BLOCK]
    cdef Observations seen = block_density(at, rows, block, density)
    cdef const vec* f = rows.weight + block.first
    cdef index g
    expect_products(at, &seen, density, products)
    for g in range(block.groups):
        block.matrix_weight[g] = f[g] * products[g].eta_eta
        block.border_weight[g] = f[g] * products[g].eta_s
        add_scale_terms(block, g, f[g] * products[g].s_s, splat(0))
