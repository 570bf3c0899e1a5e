# The sum of rho over a regression's rows, as an `Objective` for the optimiser.
#
# Its local coordinates are the coefficients, in sigmas for a location-scale family, and then the
# log of the dispersion, where that is estimated. Its fallback is weighted least squares.

from libc.math cimport exp, fabs, log, sqrt

from objective.divergences cimport Loss, UnitChange, unit_change
from objective.exact_fit cimport judge_vanished_scale
from objective.model cimport (
    IrlsStep, Model, estimates_dispersion, estimates_scale, eta_rounding, irls_step, pass_input,
    resolution, run_pass, shift, weighted_squares,
)
from objective.passes cimport (
    NEWTON_INLIERS, NEWTON_LOSS, SUM_OF_SQUARED_WEIGHTS, SUM_OF_WEIGHTS, PassInput,
    fill_term_moments,
)
from optimize.newton cimport Optimiser, minimise, open_optimiser
from optimize.objective cimport Evaluation, Objective, Step, StepRules
from runtime.status cimport COLLAPSED, CONVERGED, RUNNING, Status
from simd.lanes cimport index
from sums.products cimport total_at, vector_at
from sums.rows cimport Rows, majority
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
    # A spike has its weight on p rows and a few more. A poor model spreads it over more than this.
    const double SPIKE_SHARE "0.15"


cdef struct Regression:
    Model* model
    Optimiser optimiser
    double min_inlier_share  # that a fit must have, where the family's own rule is no majority

    # Of the current or last descent
    const Rows* rows
    PassInput at  # the last point
    double* newton_sums
    double least_scale  # the resolution, when last computed


cdef inline void open_regression(Regression* fit, Model* model, index p) noexcept nogil:
    fit.model, fit.newton_sums = model, new_sums(model.context, p)
    open_optimiser(&fit.optimiser, model.context, p + 1)


cdef inline double scale_of(const Regression* fit) noexcept nogil:
    return fit.at.dispersion if fit.model.family.location_scale else 1


cdef inline Status move_to(void* regression, double* theta) noexcept nogil:
    cdef Regression* fit = <Regression*>regression
    cdef index p = fit.rows.p
    if not theta[p] > fit.least_scale and estimates_scale(fit.model):
        fit.least_scale = resolution(fit.model, p, theta)
        if not theta[p] > fit.least_scale:
            theta[p] = fit.least_scale
            return judge_vanished_scale(fit.model, fit.rows, theta)
    fit.at.dispersion, fit.at.cached = theta[p], False
    return RUNNING


cdef inline void evaluate(void* regression, const double* theta, Evaluation* out) noexcept nogil:
    cdef Regression* fit = <Regression*>regression
    cdef double* sums = fit.newton_sums
    cdef index p = fit.rows.p
    run_pass(fit.model, fit.rows, theta, fit.at.family.passes.newton, &fit.at, sums)
    fit.at.cached = fit.at.cache != NULL
    out[0] = Evaluation(sums[total_at(p, NEWTON_LOSS)], scale_of(fit), sums, sums + vector_at(p))


cdef inline double scale_ratio(const IrlsStep* step) noexcept nogil:
    """The fixed-point update of sigma. Far from a solution its denominator can be negative."""
    cdef double squares = weighted_squares(step) - step.decrement
    cdef double effective_rows = weighted_squares(step) - step.scale_score
    if not 4 * effective_rows > squares:
        return 2
    return sqrt(max(squares / effective_rows, LEAST_VARIANCE_RATIO))


cdef inline Step fallback_step(
    void* regression, const double* theta, double* direction, Evaluation* out
) noexcept nogil:
    cdef Regression* fit = <Regression*>regression
    cdef IrlsStep step = irls_step(fit.model, fit.rows, &fit.at, theta, direction)
    cdef double ratio
    fit.at.cached = fit.at.cache != NULL
    out.loss, out.scale = step.loss, scale_of(fit)
    if estimates_scale(fit.model):
        ratio = scale_ratio(&step)
        # A falling scale has further to go than one step says.
        direction[fit.rows.p] = (1.5 if 0.5 < ratio < 0.9 else 1) * log(ratio)
        step.size = max(step.size, fabs(ratio - 1))
    return Step(step.exists, step.size, step.decrement)


cdef inline bint is_safe(
    void* regression, const double* direction, double decrement
) noexcept nogil:
    cdef const Regression* fit = <Regression*>regression
    if estimates_dispersion(fit.model) and fabs(direction[fit.rows.p]) > SAFE_SCALE_STEP:
        return False
    return not fit.model.family.location_scale or (
        decrement <= SAFE_DECREMENT * fit.rows.total_weight)


cdef inline void advance(
    void* regression, double* theta, const double* direction, double length
) noexcept nogil:
    cdef const Regression* fit = <Regression*>regression
    cdef index p = fit.rows.p
    cdef double change
    shift(p, theta, direction, length * theta[p] if fit.model.family.location_scale else length)
    if estimates_dispersion(fit.model):
        # Newton's method needs exp only to the second order.
        change = length * direction[p]
        theta[p] *= 1 + change * (1 + 0.5 * change) if fabs(change) <= 0.5 else exp(change)


cdef inline void bisect(void* regression, double* theta, const double* other) noexcept nogil:
    cdef index j, p = (<Regression*>regression).rows.p
    for j in range(p):
        theta[j] = 0.5 * (theta[j] + other[j])
    theta[p] = other[p] * sqrt(theta[p] / other[p])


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


cdef inline bint is_spike(Regression* fit, const double* theta) noexcept nogil:
    """By Kish's effective sample size of the robustness weights."""
    cdef double* sums = fit.model.spare_sums
    cdef index p = fit.rows.p
    run_pass(fit.model, fit.rows, theta, fill_term_moments, &fit.at, sums)
    return not sums[total_at(p, SUM_OF_WEIGHTS)] ** 2 > (
        (p + SPIKE_SHARE * fit.rows.total_weight) * sums[total_at(p, SUM_OF_SQUARED_WEIGHTS)])


cdef inline Status verdict(void* regression, const double* theta) noexcept nogil:
    """A robust fit with too few inliers has collapsed onto them."""
    cdef Regression* fit = <Regression*>regression
    cdef const Rows* rows = fit.rows
    cdef double inliers = fit.newton_sums[total_at(rows.p, NEWTON_INLIERS)]
    if fit.at.fitting.power.value == 0:
        return CONVERGED
    if fit.model.family.location_scale:
        return CONVERGED if inliers >= majority(rows) else COLLAPSED
    if inliers >= fit.min_inlier_share * rows.total_weight or not is_spike(fit, theta):
        return CONVERGED
    return COLLAPSED


cdef inline Status descend(
    Regression* fit, const Rows* rows, const Loss* loss, double* theta, double tolerance
) noexcept nogil:
    """To a local minimum of the loss on these rows, from theta and in place."""
    cdef Model* model = fit.model
    cdef index p = rows.p
    cdef Objective objective = Objective(
        fit, model.context, p + estimates_dispersion(model), p + 1, rows.total_weight,
        StepRules(SCALED_RADIUS, SCALED_FLAT_SIZE, True, False, 0),
        move_to, evaluate, fallback_step, is_safe, advance, bisect, loss_at_scale, step_noise,
        verdict,
    )
    if not model.family.location_scale:
        objective.rules = StepRules(LINK_RADIUS, LINK_FLAT_SIZE, False, loss.power.value == 0, p)
    fit.rows, fit.at = rows, pass_input(model, model.family, loss, theta[p])
    fit.at.cache = model.cache
    fit.least_scale = resolution(model, p, theta) if estimates_scale(model) else 0
    return minimise(&fit.optimiser, &objective, theta, tolerance)
