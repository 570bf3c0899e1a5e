# The sum of rho over a curve's rows, as an `Objective` for the optimiser.
#
# At each point it is the objective of the tangent regression, whose coordinates it shares. Its
# Hessian leaves out the curve's own curvature, which is dear and small, unless the descent is slow.
# Its fallback is the damped step.

cimport objective.regression as regression
from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.string cimport memset

from curves.damping cimport (
    FIRST_DAMPING, Stepper, damped_step, hold, is_blocked, normal_equations, summed_loss, try_move
)
from curves.derivatives cimport find_curvature, find_tangent
from curves.function cimport Curve, bounded, go_to, try_point
from objective.divergences cimport Loss
from objective.model cimport IrlsStep, estimates_scale, irls_step, pass_input, resolution
from objective.passes cimport PassInput
from optimize.newton cimport LOSS_ROUNDING, minimise
from optimize.objective cimport Evaluation, Objective, Step, StepRules
from runtime.context cimport allocate, new_doubles
from runtime.linalg cimport copy, factor, packed
from runtime.status cimport CONVERGED, NOT_CONVERGED, RUNNING, Status
from simd.lanes cimport index
from sums.products cimport vector_at
from sums.rows cimport Rows

cdef enum:
    QUICK_STEPS = 8  # without the curvature; most descents take under 6
    FALLBACK_PASSES = 2  # of reweighting, which costs less than a new tangent
    MOST_ROUNDS = 4  # of descents with some parameters pinned

cdef extern from * nogil:
    const double CURVE_TOLERANCE "1e-6"  # in sigmas; the last step is taken too
    # A column with less of its squared length outside the earlier columns is the differences'
    # error. NIST's Bennett5, whose parameters can just be told apart, has a hundred times as much.
    const double ALIASED_SHARE "1e-11"
    const double NO_EFFECT "1e-14"  # the weighted mean square of a column whose largest entry is 1
    const double STALLED_GAIN "1e-10"  # per row
    const double STALLED_SCALE "1e-4"  # the change in log sigma
    const double LARGEST_STEP_NOISE "1e-3"  # in sigmas; a longer step is tried, however noisy
    const double PIN_PROBE "1e-4"  # in sigmas: far over the distance left to a kink after a stall


cdef enum Role:
    # Of a parameter at the current point
    FREE
    BOUNDED
    ALIASED  # it has no effect, or none that earlier parameters cannot match
    # No step lowers the loss, though the derivative says that one would: the loss has a kink there,
    # or the curve ends.
    PINNED


cdef struct CurveDescent:
    Curve* curve
    Stepper* stepper
    regression.Regression tangent
    Role* roles
    double inflation  # of the normal equations of the free parameters
    double* work
    index steps
    bint stalled
    bint with_curvature


cdef inline void open_descent(CurveDescent* run, Stepper* stepper) noexcept nogil:
    cdef Curve* curve = stepper.curve
    run.curve, run.stepper = curve, stepper
    regression.open_regression(&run.tangent, &curve.model, curve.p)
    run.roles = <Role*>allocate(curve.context, curve.p, sizeof(Role))
    run.work = new_doubles(curve.context, packed(curve.p + 1))


cdef inline void set_role(CurveDescent* run, index j, Role role) noexcept nogil:
    run.roles[j], run.stepper.held[j] = role, role != FREE


cdef inline bint find_aliased(CurveDescent* run) noexcept nogil:
    """Holds the first free parameter that is aliased. Returns whether there was one."""
    cdef const double* sums = run.stepper.sums
    cdef index j, p = run.curve.p
    cdef double inflation, least = max(ALIASED_SHARE, run.curve.precision)
    copy(run.work, sums, packed(p))
    hold(run.stepper.held, p, run.work)
    run.inflation = factor(p, run.work)
    for j in range(p):
        inflation = sums[packed(j) + j] * run.work[packed(j) + j]
        if run.roles[j] == FREE and not 0 < inflation * least < 1:
            set_role(run, j, ALIASED)
            return True
    return False


cdef inline void assign_roles(CurveDescent* run, double sigma) noexcept nogil:
    cdef Curve* curve = run.curve
    cdef const double* sums = run.stepper.sums
    cdef index j, p = curve.p
    normal_equations(run.stepper, &curve.rows, run.tangent.at.fitting, sigma, curve.tangent_theta)
    for j in range(p):
        if run.roles[j] == PINNED:
            set_role(run, j, PINNED)
        elif not sums[packed(j) + j] > NO_EFFECT * curve.rows.total_weight:
            set_role(run, j, ALIASED)
        else:
            set_role(run, j, BOUNDED if is_blocked(curve, j, sums[vector_at(p) + j]) else FREE)
    while find_aliased(run):
        pass


cdef inline void pin(CurveDescent* run, double sigma) noexcept nogil:
    """After a stall: the free parameters that cannot move downhill alone, or else all of them."""
    cdef Curve* curve = run.curve
    cdef Stepper* stepper = run.stepper
    cdef const Loss* loss = run.tangent.at.fitting
    cdef double before = summed_loss(curve, curve.rows.offset, loss, sigma)
    cdef index j, p = curve.p, pinned = 0
    stepper.damping = FIRST_DAMPING  # the stall has driven it up
    for j in range(p):
        memset(stepper.move, 0, p * sizeof(double))
        stepper.move[j] = PIN_PROBE * (sigma if stepper.sums[vector_at(p) + j] > 0 else -sigma)
        if run.roles[j] == FREE and not (
            try_move(stepper) and summed_loss(curve, curve.trial, loss, sigma) < before
        ):
            set_role(run, j, PINNED)
            pinned += 1
    if pinned:
        return
    for j in range(p):
        if run.roles[j] == FREE:
            set_role(run, j, PINNED)


cdef inline Status move_to(void* descent, double* theta) noexcept nogil:
    cdef CurveDescent* run = <CurveDescent*>descent
    cdef Curve* curve = run.curve
    cdef index p = curve.p
    if not go_to(curve, theta):  # a step away from a saddle is not tried first
        go_to(curve, run.stepper.target)
        copy(theta, curve.at, p)
    if not find_tangent(curve, theta[p]):
        return NOT_CONVERGED
    run.tangent.least_dispersion = resolution(&curve.model, p, curve.tangent_theta)
    cdef Status status = regression.move_to(&run.tangent, curve.tangent_theta)
    theta[p] = curve.tangent_theta[p]
    assign_roles(run, theta[p])
    if run.stalled:
        pin(run, theta[p])
    run.steps, run.stalled = run.steps + 1, False
    return status


cdef inline void evaluate(void* descent, const double* theta, Evaluation* out) noexcept nogil:
    cdef CurveDescent* run = <CurveDescent*>descent
    cdef Curve* curve = run.curve
    cdef bint curved = run.with_curvature or run.steps > QUICK_STEPS
    cdef index i
    if curved:
        find_curvature(curve, run.tangent.at.fitting, run.work, NULL)
    regression.evaluate(&run.tangent, curve.tangent_theta, out)
    if curved:
        for i in range(packed(curve.p)):
            out.hessian[i] -= theta[curve.p] * curve.curvature[i]
    hold(run.stepper.held, curve.p, out.hessian)


cdef inline Step fallback_step(
    void* descent, const double* theta, double* direction, Evaluation* out
) noexcept nogil:
    cdef CurveDescent* run = <CurveDescent*>descent
    cdef Curve* curve = run.curve
    cdef Stepper* stepper = run.stepper
    cdef const PassInput* at = &run.tangent.at
    cdef index j, p = curve.p
    cdef double sigma = theta[p]
    cdef Rows moved = curve.rows
    cdef IrlsStep sums
    out.loss, out.scale = summed_loss(curve, moved.offset, at.fitting, sigma), sigma
    if damped_step(stepper, at.fitting, sigma, FALLBACK_PASSES):
        moved.offset = curve.trial
    direction[p] = 0
    if estimates_scale(&curve.model):
        sums = irls_step(&curve.model, &moved, at, curve.tangent_theta, direction)
        sums.decrement = 0
        direction[p] = log(regression.scale_ratio(&sums))
    for j in range(p):
        direction[j] = stepper.move[j] / sigma
    run.stalled = fabs(direction[p]) < STALLED_SCALE and (
        stepper.gain < STALLED_GAIN * curve.rows.total_weight)
    return Step(True, max(stepper.distance, fabs(direction[p])), 2 * stepper.gain)


cdef inline void advance(
    void* descent, double* theta, const double* direction, double length
) noexcept nogil:
    cdef CurveDescent* run = <CurveDescent*>descent
    cdef Curve* curve = run.curve
    cdef index j, p = curve.p
    cdef double sigma = theta[p]
    # The fallback's own step goes to the very point that it tried, so that no call is repeated.
    cdef bint tried = length == 1
    for j in range(p):
        tried &= direction[j] == run.stepper.move[j] / sigma
    for j in range(p):
        if tried:
            theta[j] = run.stepper.target[j]
        elif run.roles[j] == FREE:
            theta[j] = bounded(curve, j, theta[j] + curve.unit[j] * sigma * length * direction[j])
    if estimates_scale(&curve.model):
        theta[p] *= exp(length * direction[p])


cdef inline double rounding(const CurveDescent* run) noexcept nogil:
    """Of a residual, in sigmas."""
    cdef const Curve* curve = run.curve
    cdef double noise = max(run.tangent.least_dispersion, curve.precision * curve.magnitude)
    return noise / curve.tangent_theta[curve.p]


cdef inline double loss_at_scale(void* descent, const Evaluation* now, double scale) noexcept nogil:
    return regression.loss_at_scale(&(<CurveDescent*>descent).tangent, now, scale)


cdef inline bint is_safe(void* descent, const double* direction, double decrement) noexcept nogil:
    """Only the curve can tell. The next point's values are needed anyway, so this costs no call."""
    cdef CurveDescent* run = <CurveDescent*>descent
    cdef Curve* curve = run.curve
    cdef double* theta = run.work
    cdef index p = curve.p
    cdef double sigma = curve.tangent_theta[p], rows = curve.rows.total_weight
    cdef Evaluation trial
    if not regression.is_safe(&run.tangent, direction, decrement):
        return False
    copy(theta, curve.at, p)
    theta[p] = sigma
    advance(run, theta, direction, 1)
    if not try_point(curve, theta):
        return False
    trial.loss = summed_loss(curve, curve.trial, run.tangent.at.fitting, theta[p])
    trial.scale = theta[p]
    cdef double slack = LOSS_ROUNDING * rows + rounding(run) * sqrt(rows)
    return loss_at_scale(run, &trial, sigma) < run.tangent.optimiser.last.loss + slack


cdef inline void bisect(void* descent, double* theta, const double* other) noexcept nogil:
    regression.bisect(&(<CurveDescent*>descent).tangent, theta, other)


cdef inline double step_noise(void* descent, const double* theta) noexcept nogil:
    """That of the values, and what the errors of the differences add to the score."""
    cdef const CurveDescent* run = <CurveDescent*>descent
    cdef const Curve* curve = run.curve
    cdef double differences = sqrt(curve.precision / curve.rows.total_weight) * run.inflation
    return max(rounding(run), min(differences, LARGEST_STEP_NOISE))


cdef inline Status verdict(void* descent, const double* theta) noexcept nogil:
    cdef CurveDescent* run = <CurveDescent*>descent
    return regression.verdict(&run.tangent, run.curve.tangent_theta)


cdef inline void begin(CurveDescent* run, const Loss* loss, double sigma) noexcept nogil:
    cdef Curve* curve = run.curve
    cdef index j
    run.tangent.rows, run.tangent.passes = &curve.rows, &curve.model.family.passes
    run.tangent.at = pass_input(&curve.model, curve.model.family, loss, sigma)
    run.steps, run.stalled, run.stepper.damping = 0, False, FIRST_DAMPING
    run.stepper.move[0] = INFINITY  # no step has been tried
    copy(run.stepper.target, curve.at, curve.p)
    for j in range(curve.p):
        run.roles[j] = FREE


cdef inline bint has_pinned(const CurveDescent* run) noexcept nogil:
    cdef index j
    for j in range(run.curve.p):
        if run.roles[j] == PINNED:
            return True
    return False


cdef inline Status descend_curve(CurveDescent* run, const Loss* loss, double* theta) noexcept nogil:
    """To a local minimum of the loss, from theta and in place. The curve is finite at theta."""
    cdef Curve* curve = run.curve
    cdef index p = curve.p
    cdef Status status = RUNNING
    cdef Evaluation reached
    cdef double rows = curve.rows.total_weight
    cdef Objective problem = Objective(
        run, curve.context, p + estimates_scale(&curve.model), p + 1, rows,
        StepRules(INFINITY, regression.SCALED_FLAT_SIZE, True, False, 0),
        move_to, evaluate, fallback_step, is_safe, advance, bisect, loss_at_scale, step_noise,
        verdict,
    )
    reached.loss, reached.scale, run.with_curvature = INFINITY, theta[p], False
    for _ in range(MOST_ROUNDS):
        begin(run, loss, theta[p])
        status = minimise(&run.tangent.optimiser, &problem, theta, CURVE_TOLERANCE)
        # Once the others have moved, a pinned parameter may be free again.
        if status != CONVERGED or not has_pinned(run) or not (
            loss_at_scale(run, &run.tangent.optimiser.last, reached.scale)
            < reached.loss - STALLED_GAIN * rows
        ):
            break
        reached = run.tangent.optimiser.last
    if status == CONVERGED and not go_to(curve, theta):  # the last step is not tried first
        copy(theta, curve.at, p)
    return status


cdef inline bint exact_hessian(CurveDescent* run, const Loss* loss, double* theta) noexcept nogil:
    """At a minimum, factorised in the optimiser's last evaluation. False if there is no tangent."""
    cdef Evaluation* found = &run.tangent.optimiser.last
    cdef index k = run.curve.p + estimates_scale(&run.curve.model)
    begin(run, loss, theta[run.curve.p])
    if move_to(run, theta) != RUNNING:
        return False
    run.with_curvature = True
    evaluate(run, theta, found)
    if factor(k, found.hessian) == INFINITY:  # at a kink, second differences mean nothing
        run.with_curvature = False
        evaluate(run, theta, found)
        factor(k, found.hessian)
    return True
