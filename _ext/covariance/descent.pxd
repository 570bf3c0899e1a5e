# Descent to a local minimum of either divergence, by reweighting.
#
# Newton's method would factorise a Hessian of order p^2 / 2, so it is not used. With
# w = exp(-beta distance / 2), Jensen's inequality bounds the loss by a function whose minimum is
# the weighted mean and a multiple of the weighted covariance. Each step goes there, so the loss
# never rises. Near the minimum the steps are stretched by the inverse of their expected rate.

from libc.math cimport INFINITY, exp, log, log1p, sqrt

from covariance.bulk cimport outer_edge
from covariance.ellipsoid cimport FLAT_NOISE, Ellipsoid, largest_noise
from covariance.moments cimport Moments, adopt_moments, measure, take_moments
from covariance.points cimport Points, weight_inside
from objective.divergences cimport DPD, Divergence
from runtime.linalg cimport dot, packed
from runtime.status cimport COLLAPSED, CONVERGED, EXACT_FIT, NOT_CONVERGED, Status
from simd.lanes cimport index, vec

cdef enum:
    MOST_REWEIGHTINGS = 2000  # ten are usual; near a fork between two minima they get slow
    MOST_ROOT_STEPS = 50

cdef extern from * nogil:
    const double FINE_STEP "1e-9"  # in whitened coordinates
    const double NEAR_STEP "0.2"  # a shorter step is linear, so it can be stretched
    const double LONGEST_STRETCH "1.8"  # under 2, it converges wherever the plain step does
    const double STEP_NOISE "0.01"  # of the bound on the rounding, which is far from sharp
    const double LARGEST_GROWTH "4.0"  # DPD: of the covariance in one step, over gamma's


cdef struct Target:
    # The loss to minimise, and the rows that it is summed over.
    Divergence divergence
    double beta
    const vec* weight
    double total_weight


cdef inline double dpd_multiple(
    const Target* target, const Moments* moments, index p
) noexcept nogil:
    """The t at which t times the weighted covariance minimises the bound on the DPD.

    With s = 1 - 1 / t, it solves log(s) + beta p s / 2 = level. That is convex in log(s), so
    Newton's method from above never overshoots.
    """
    cdef double beta = target.beta, slope = 0.5 * beta * p, mean_distance = 0, change, s
    cdef index j
    for j in range(p):
        mean_distance += moments.squares[j]
    cdef double level = (
        log(beta * target.total_weight / moments.weight) - (0.5 * p + 1) * log1p(beta)
        - 0.5 * beta * (mean_distance - p))
    cdef double log_s = min(level, log1p(-1 / (LARGEST_GROWTH * (1 + beta))))
    for _ in range(MOST_ROOT_STEPS):
        s = exp(log_s)
        change = (log_s + slope * s - level) / (1 + slope * s)
        if not change > 1e-14:
            break
        log_s -= change
    return 1 / (1 - s)


cdef inline double plan_step(const Target* target, Moments* moments, index p) noexcept nogil:
    """Turns the moments into the next mean and covariance of z. Returns the step's length."""
    cdef double* scatter = moments.scatter
    cdef double multiple = 1 + target.beta, squares = dot(moments.mean, moments.mean, p), change
    cdef index i, j
    if target.beta and target.divergence == DPD:
        multiple = dpd_multiple(target, moments, p)
    for i in range(packed(p)):
        scatter[i] *= multiple
    for j in range(p):
        change = scatter[packed(j) + j] - 1
        squares += dot(scatter + packed(j), scatter + packed(j), j) + 0.5 * change * change

    cdef double stretch = min(1 + target.beta, LONGEST_STRETCH)
    if squares < NEAR_STEP * NEAR_STEP:
        for i in range(packed(p)):
            scatter[i] *= stretch
        for j in range(p):
            moments.mean[j] *= stretch
            scatter[packed(j) + j] -= stretch - 1
    return sqrt(squares)


cdef inline bint holds_majority(const Points* points) noexcept nogil:
    return weight_inside(points, points.weight, outer_edge(points)) >= points.majority


cdef inline Status descend(
    Moments* moments, Points* points, const Target* target, Ellipsoid* shape, double tolerance
) noexcept nogil:
    """In place, until a step is under the tolerance. It takes that step too."""
    cdef double length, rounding
    cdef bint resolved
    for _ in range(MOST_REWEIGHTINGS):
        take_moments(moments, points, shape, target.weight, target.beta, False)
        if moments.context.stopped or not moments.weight > 1e-300:
            return COLLAPSED
        length = plan_step(target, moments, points.p)
        resolved = adopt_moments(moments, shape)
        rounding = largest_noise(shape, &moments.columns)
        if not length + rounding < INFINITY:
            return COLLAPSED
        if resolved and rounding > FLAT_NOISE:
            measure(moments, points, shape)
            return EXACT_FIT if not target.beta or holds_majority(points) else COLLAPSED
        # Each step tries to take back the rounding that the last one added to the variances.
        if resolved and length < tolerance + rounding * (STEP_NOISE + sqrt(points.p) * rounding):
            return CONVERGED if not target.beta or holds_majority(points) else COLLAPSED
    return NOT_CONVERGED
