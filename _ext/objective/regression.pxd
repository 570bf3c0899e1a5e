# The sum of rho over a regression's rows, as an `Objective` for the optimiser.
#
# Its local coordinates are the coefficients, in sigmas for a location-scale family, and then the
# log of the dispersion, where that is estimated. Its fallback is weighted least squares.

from libc.math cimport exp, fabs, log, sqrt

from families.family cimport Family, Passes
from objective.alpha_steps cimport advance_alpha, dispersion_reach, score_alpha
from objective.divergences cimport Loss, UnitChange, unit_change
from objective.exact_fit cimport judge_vanished_scale
from objective.model cimport (
    IrlsStep, Model, estimates_dispersion, estimates_scale, eta_rounding, irls_step, pass_input,
    passes_for, resolution, run_pass, run_totals_pass, shift, weighted_squares,
)
from objective.passes cimport (
    NEWTON_H_SCALE_SCALE, NEWTON_INLIERS, NEWTON_LOSS, SUM_OF_SQUARED_WEIGHTS, SUM_OF_WEIGHTS,
    PassInput, Scores, fill_term_moments,
)
from optimize.newton cimport Optimiser, minimise, open_optimiser
from optimize.objective cimport Evaluation, Objective, Step, StepRules
from optimize.trail cimport Trail, joins_trail
from runtime.linalg cimport dot, largest_entry, packed, solve
from runtime.status cimport COLLAPSED, CONVERGED, NOT_CONVERGED, RUNNING, Status
from simd.lanes cimport index, largest, splat, vec, vmax
from simd.vecmath cimport NEAR_ZERO
from sums.products cimport total_at, vector_at
from sums.rows cimport BLOCK, Rows, blocks_of, coefficient_count, majority, predict_log_scale_ratio
from sums.sweep cimport new_sums

cdef extern from * nogil:
    # A Newton step could leave its basin if it moves the fit by a third of a sigma on average, or
    # changes the dispersion by more than half.
    const double SAFE_DECREMENT "0.1"  # per row
    const double SAFE_SCALE_STEP "0.5"
    # Basins are about one sigma wide, or two units of a link.
    const double SCALED_RADIUS "1.0"
    const double LINK_RADIUS "2.0"
    # Where reweighting only creeps. On a link's scale the fallback is stretched, and so does less.
    const double SCALED_FLAT_SIZE "0.1"
    const double LINK_FLAT_SIZE "1e-3"
    const double LEAST_VARIANCE_RATIO "1e-14"  # below it a difference of squares has no digits
    const double LARGEST_SCALE_RATIO "2.0"  # of sigma after a reweighted step to sigma before it
    # A sigma that falls by a ratio between these has further to go, so the ratio is taken to the
    # power 1.5. A steeper fall could overshoot, and a gentler one is near its end.
    const double STEEP_FALL "0.5"
    const double GENTLE_FALL "0.9"
    # A spike has its weight on p rows and a few more. A poor model spreads it over more than this.
    const double SPIKE_SHARE "0.15"
    const double VANISHED_LOG_RATIO "20.0"  # a row with 1e-9 of the typical sigma

    # Alpha, for counts as the share that it adds to the variance.
    const double NARROW "1e-7"  # any less is 0, to the tolerance of a fit
    const double FIRST_WIDENING "1e-3"  # the least that a descent starts from
    const double LARGEST_ALPHA "1e6"  # the law is then all at the ends of its support
    const double LEAST_GAMMA_ALPHA "1e-24"  # the responses then agree with the fit to 12 digits


cdef struct Regression:
    Model* model
    Optimiser optimiser
    double min_inlier_share  # that a fit must have, where the family's own rule is no majority
    Scores* scores  # see `PassInput`
    Trail* trail  # or NULL. A descent that joins it ends, as not converged.

    # Of the current or last descent
    const Rows* rows  # only while it runs
    const Passes* passes
    PassInput at  # the last point
    double* newton_sums
    double least_dispersion  # for sigma, the resolution when last computed


cdef inline void open_regression(Regression* fit, Model* model, index p) noexcept nogil:
    fit.model, fit.newton_sums = model, new_sums(model.context, p)
    fit.scores, fit.trail = NULL, NULL
    open_optimiser(&fit.optimiser, model.context, p + 1)


cdef inline double scale_of(const Regression* fit) noexcept nogil:
    return fit.at.dispersion if fit.model.family.location_scale else 1


cdef inline bint has_vanished_row(const Rows* rows, const double* theta) noexcept nogil:
    """A variance model can send the sigma of a few rows to 0, and fit those exactly."""
    cdef vec ratio[BLOCK]
    cdef vec lowest = splat(0)
    cdef index block, groups, g
    if largest_entry(theta + rows.p, rows.q) < 1:
        return False  # over the rows, log sigma then has a standard deviation near 1 at most
    for block in range(blocks_of(rows.groups)):
        groups = min(<index>BLOCK, rows.groups - block * BLOCK)
        predict_log_scale_ratio(rows, block * BLOCK, groups, theta, ratio)
        for g in range(groups):
            lowest = vmax(-ratio[g], lowest)
    return largest(lowest) > VANISHED_LOG_RATIO


cdef inline Status move_to(void* regression, double* theta) noexcept nogil:
    cdef Regression* fit = <Regression*>regression
    cdef const Family* family = fit.model.family
    cdef double* dispersion = theta + coefficient_count(fit.rows)
    if fit.trail != NULL and joins_trail(fit.trail, theta):
        return NOT_CONVERGED
    if not dispersion[0] > fit.least_dispersion and estimates_dispersion(fit.model):
        if family.discrete:
            dispersion[0] = 0  # the narrow family, which is a fit like any other
        elif not family.location_scale:
            return COLLAPSED
        else:
            fit.least_dispersion = resolution(fit.model, fit.rows.p, theta)
            if not dispersion[0] > fit.least_dispersion:
                dispersion[0] = fit.least_dispersion
                return judge_vanished_scale(fit.model, fit.rows, theta)
    if (family.narrow != NULL and dispersion[0] > LARGEST_ALPHA) or (
        fit.rows.q and has_vanished_row(fit.rows, theta)
    ):
        return COLLAPSED
    fit.at.dispersion, fit.at.cached = dispersion[0], False
    return RUNNING


cdef inline void evaluate(void* regression, const double* theta, Evaluation* out) noexcept nogil:
    cdef Regression* fit = <Regression*>regression
    cdef double* sums = fit.newton_sums
    cdef index k = coefficient_count(fit.rows)
    run_pass(fit.model, fit.rows, theta, fit.passes.newton, &fit.at, sums)
    fit.at.cached = fit.at.cache != NULL
    if fit.at.dispersion == 0:  # any positive curvature holds it there
        sums[total_at(k, NEWTON_H_SCALE_SCALE)] = fit.rows.total_weight
    out[0] = Evaluation(sums[total_at(k, NEWTON_LOSS)], scale_of(fit), sums, sums + vector_at(k))


cdef inline double scale_ratio(const IrlsStep* step) noexcept nogil:
    """The fixed-point update of sigma. Far from a solution its denominator can be negative."""
    cdef double squares = weighted_squares(step) - step.decrement
    cdef double effective_rows = weighted_squares(step) - step.scale_score
    if not LARGEST_SCALE_RATIO ** 2 * effective_rows > squares:
        return LARGEST_SCALE_RATIO
    return sqrt(max(squares / effective_rows, LEAST_VARIANCE_RATIO))


cdef inline void score_log_scales(
    const Regression* fit, const IrlsStep* step, double* direction
) noexcept nogil:
    """Extends a variance model's step to the intercept of log sigma, by a Schur complement.

    The weights favour the quiet rows, so a separate step for that intercept can lead uphill.
    """
    cdef index p = fit.rows.p, q = fit.rows.q, k = p + q
    cdef double* sums = fit.model.irls_sums
    cdef double* border = sums + packed(k)
    cdef double score = step.scale_score - dot(border, direction, k)
    direction[k] = score / max(step.scale_weight - solve(k, sums, border, border), NEAR_ZERO)
    shift(k, direction, border, -direction[k])
    # Scoring for log sigma minimises no bound, so its steps are kept short.
    cdef double length = SAFE_SCALE_STEP / max(largest_entry(direction + p, q + 1), SAFE_SCALE_STEP)
    shift(q + 1, direction + p, direction + p, length - 1)


cdef inline Step fallback_step(
    void* regression, const double* theta, double* direction, Evaluation* out
) noexcept nogil:
    cdef Regression* fit = <Regression*>regression
    cdef IrlsStep step = irls_step(fit.model, fit.rows, &fit.at, theta, direction)
    cdef index k = coefficient_count(fit.rows)
    cdef double ratio
    fit.at.cached = fit.at.cache != NULL
    out.loss, out.scale = step.loss, scale_of(fit)
    if fit.rows.q:
        score_log_scales(fit, &step, direction)
        step.size = largest_entry(direction, k + 1)
    elif estimates_scale(fit.model):
        ratio = scale_ratio(&step)
        direction[k] = (1.5 if STEEP_FALL < ratio < GENTLE_FALL else 1) * log(ratio)
        step.size = max(step.size, fabs(ratio - 1))
    elif estimates_dispersion(fit.model):
        direction[k] = score_alpha(fit.model, k, theta[k], &step, fit.optimiser.last.hessian)
        step.size = max(step.size, fabs(direction[k]))
    return Step(step.exists, step.size, step.decrement)


cdef inline bint is_safe(
    void* regression, const double* direction, double decrement
) noexcept nogil:
    cdef const Regression* fit = <Regression*>regression
    if not fit.model.family.location_scale:
        return True
    return decrement <= SAFE_DECREMENT * fit.rows.total_weight and not (
        estimates_dispersion(fit.model)
        and fabs(direction[coefficient_count(fit.rows)]) > SAFE_SCALE_STEP)


cdef inline void advance(
    void* regression, double* theta, const double* direction, double length
) noexcept nogil:
    cdef Regression* fit = <Regression*>regression
    cdef index p = fit.rows.p, k = coefficient_count(fit.rows)
    cdef double change
    if estimates_dispersion(fit.model) and not estimates_scale(fit.model):
        length = advance_alpha(fit.model, k, fit.optimiser.last.score, direction, length, theta + k)
    if fit.trail != NULL:
        fit.trail.last_step = fabs(length) * largest_entry(direction, p)
    shift(p, theta, direction, length * theta[k] if fit.model.family.location_scale else length)
    shift(k - p, theta + p, direction + p, length)
    if estimates_scale(fit.model):
        # Newton's method needs exp only to the second order.
        change = length * direction[k]
        theta[k] *= (
            1 + change * (1 + 0.5 * change) if fabs(change) <= SAFE_SCALE_STEP else exp(change))


cdef inline void bisect(void* regression, double* theta, const double* other) noexcept nogil:
    cdef index j, k = coefficient_count((<Regression*>regression).rows)
    for j in range(k):
        theta[j] = 0.5 * (theta[j] + other[j])
    theta[k] = other[k] * sqrt(theta[k] / other[k]) if theta[k] > 0 else other[k]


cdef inline double loss_at_scale(
    void* regression, const Evaluation* now, double scale
) noexcept nogil:
    cdef const Regression* fit = <Regression*>regression
    if now.scale == scale:
        return now.loss
    cdef UnitChange change = unit_change(fit.at.fitting, log(now.scale / scale))
    return change.factor * now.loss + change.shift * fit.rows.total_weight


cdef inline double step_noise(void* regression, const double* theta) noexcept nogil:
    cdef const Regression* fit = <Regression*>regression
    return eta_rounding(fit.rows.p, theta) / scale_of(fit)


cdef inline bint is_spike(Regression* fit, const Rows* rows, const double* theta) noexcept nogil:
    """By Kish's effective sample size of the robustness weights."""
    cdef double* sums = fit.model.spare_sums
    cdef index p = rows.p
    run_totals_pass(fit.model, rows, theta, fill_term_moments, &fit.at, sums)
    return not sums[total_at(p, SUM_OF_WEIGHTS)] ** 2 > (
        (p + SPIKE_SHARE * rows.total_weight) * sums[total_at(p, SUM_OF_SQUARED_WEIGHTS)])


cdef inline Status verdict(void* regression, const double* theta) noexcept nogil:
    """A robust fit with too few inliers has collapsed onto them."""
    cdef Regression* fit = <Regression*>regression
    cdef const Rows* rows = fit.rows
    cdef double inliers = fit.newton_sums[total_at(coefficient_count(rows), NEWTON_INLIERS)]
    if fit.at.fitting.power.value == 0:
        return CONVERGED
    if fit.model.family.location_scale:
        return CONVERGED if inliers >= majority(rows) else COLLAPSED
    if inliers >= fit.min_inlier_share * rows.total_weight or not is_spike(fit, rows, theta):
        return CONVERGED
    return COLLAPSED


cdef inline void bound_dispersion(Regression* fit, double* theta) noexcept nogil:
    cdef Model* model = fit.model
    cdef index p = fit.rows.p
    fit.least_dispersion = LEAST_GAMMA_ALPHA
    if estimates_scale(model):
        fit.least_dispersion = resolution(model, p, theta)
    elif model.family.discrete and estimates_dispersion(model):
        fit.least_dispersion = NARROW / dispersion_reach(model)
        # A descent cannot leave 0, where the loss is flat in log alpha.
        theta[p] = max(theta[p], min(FIRST_WIDENING / dispersion_reach(model), 1.0))


cdef inline Status descend(
    Regression* fit, const Rows* rows, const Loss* loss, double* theta, double tolerance
) noexcept nogil:
    """To a local minimum of the loss on these rows, from theta and in place."""
    cdef Model* model = fit.model
    cdef index k = coefficient_count(rows)
    cdef Objective objective = Objective(
        fit, model.context, k + estimates_dispersion(model), k + 1, rows.total_weight,
        StepRules(SCALED_RADIUS, SCALED_FLAT_SIZE, True, False, 0),
        move_to, evaluate, fallback_step, is_safe, advance, bisect, loss_at_scale, step_noise,
        verdict,
    )
    if not model.family.location_scale:
        objective.rules = StepRules(LINK_RADIUS, LINK_FLAT_SIZE, False, loss.power.value == 0, k)
    fit.rows, fit.at = rows, pass_input(model, model.family, loss, theta[k])
    fit.passes, fit.at.scores = passes_for(model, model.family, rows), fit.scores
    if fit.passes.cache_size:
        fit.at.cache = model.cache
    bound_dispersion(fit, theta)
    return minimise(&fit.optimiser, &objective, theta, tolerance)
