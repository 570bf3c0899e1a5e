# The families: the log-density and log M of a group of rows, with their derivatives.
#
# Each family is one block, joined to the rest by the dispatchers at the end.
# Gaussian values are in the units of the current scale; the other families leave that to
# the divergence.

from libc.math cimport log1p, sqrt

from families.count_integral cimport Curve, IntegralTable, count_log_integral
from families.counts cimport Chances, binomial_deviance, binomial_saturated, deviance, logistic, poisson_saturated
from simd.lanes cimport clamp, inlined, nearest_integer, splat, vabs, vec, vmax, vmin, where_less
from simd.vecmath cimport vexp, vlog

cdef enum Family:
    GAUSSIAN
    POISSON
    BERNOULLI
    BINOMIAL
    EXPONENTIAL


cdef struct Observed:
    vec y  # for the Gaussian, the standard residual
    vec trials
    vec saturated  # the part of the log-density that does not depend on eta


cdef struct Density:
    Curve log  # derivatives in eta
    vec information  # minus the expected bend


cdef struct Power:
    double value
    double log_one_plus
    IntegralTable* table


cdef struct Mass:
    Curve log
    vec information  # minus the bend of the log-density, averaged under p^(1 + power)


cdef inline Power make_power(double value, IntegralTable* table) noexcept nogil:
    return Power(value, log1p(value), table)


cdef inline Curve curve(vec value, vec slope, vec curvature) noexcept nogil:
    cdef Curve result
    result.value, result.slope, result.curvature = value, slope, curvature
    return result


cdef inline vec is_count(vec y) noexcept nogil:
    """1 for a non-negative integer, else 0."""
    return where_less(splat(0), vabs(nearest_integer(vabs(y)) - y), splat(0), splat(1))


# Gaussian

cdef inline vec standard_residual(vec y, vec eta, double inverse_sigma) noexcept nogil:
    """Clamped so that its fourth power is finite."""
    return clamp((y - eta) * inverse_sigma, 1e75)


cdef inline inlined gaussian_density(vec z, Density* out) noexcept nogil:
    out.log = curve(-0.5 * z * z, z, splat(-1))
    out.information = splat(1)


cdef inline inlined gaussian_mass(const Power* power, Mass* out) noexcept nogil:
    out.log = curve(splat(-0.5 * power.log_one_plus), splat(0), splat(0))
    out.information = splat(1)


# Poisson

cdef inline void poisson_density(const Observed* row, vec eta, Density* out) noexcept nogil:
    cdef vec mean = vexp(eta)
    out.log = curve(row.saturated - deviance(row.y, mean, eta), row.y - mean, -mean)
    out.information = mean


cdef inline void poisson_mass(const Power* power, vec eta, Mass* out) noexcept nogil:
    out.log = count_log_integral(power.table, False, power.value, eta, splat(1))


# Bernoulli: the binomial with one trial, in closed form

cdef inline void bernoulli_density(const Observed* row, vec eta, Density* out) noexcept nogil:
    cdef Chances chances = logistic(eta)
    out.information = chances.success * chances.failure
    out.log = curve(
        where_less(row.y, splat(0.5), chances.log_failure, chances.log_success),
        where_less(row.y, splat(0.5), -chances.success, chances.failure),
        -out.information,
    )


cdef inline void bernoulli_mass(const Power* power, vec eta, Mass* out) noexcept nogil:
    cdef double exponent = 1 + power.value
    cdef Chances plain = logistic(-vabs(eta)), tilted = logistic(-exponent * vabs(eta))
    cdef vec slope = exponent * (tilted.success - plain.success)
    out.log = curve(
        exponent * plain.log_failure - tilted.log_failure,
        where_less(eta, splat(0), slope, -slope),
        exponent * (exponent * tilted.success * tilted.failure - out.information),
    )


# Binomial

cdef inline void binomial_density(const Observed* row, vec eta, Density* out) noexcept nogil:
    cdef Chances chances = logistic(eta)
    out.information = row.trials * chances.success * chances.failure
    out.log = curve(
        row.saturated - binomial_deviance(row.y, row.trials, &chances),
        row.y * chances.failure - (row.trials - row.y) * chances.success,
        -out.information,
    )


cdef inline void binomial_mass(const Power* power, vec trials, vec eta, Mass* out) noexcept nogil:
    out.log = count_log_integral(power.table, True, power.value, -vabs(eta), trials)
    out.log.slope = where_less(eta, splat(0), out.log.slope, -out.log.slope)


# Exponential

cdef inline void exponential_density(const Observed* row, vec eta, Density* out) noexcept nogil:
    cdef vec ratio = vmin(row.y * vexp(-eta), splat(1e300))
    # Where exp saturates, a positive y must still become impossible.
    ratio = where_less(eta, splat(-700), where_less(splat(0), row.y, splat(1e300), ratio), ratio)
    out.log = curve(-eta - ratio, ratio - 1, -ratio)
    out.information = splat(1)


cdef inline void exponential_mass(const Power* power, vec eta, Mass* out) noexcept nogil:
    out.log = curve(-power.value * eta - power.log_one_plus, splat(-power.value), splat(0))
    out.information = splat(1 / (1 + power.value))


# Dispatchers

cdef inline inlined density(
    Family family, const Observed* row, vec eta, Density* out
) noexcept nogil:
    if family == GAUSSIAN:
        gaussian_density(row.y, out)
    elif family == POISSON:
        poisson_density(row, eta, out)
    elif family == BERNOULLI:
        bernoulli_density(row, eta, out)
    elif family == BINOMIAL:
        binomial_density(row, eta, out)
    else:
        exponential_density(row, eta, out)


cdef inline inlined mass(
    Family family, const Power* power, const Observed* row, vec eta, vec information, Mass* out
) noexcept nogil:
    """`information` is the density's, which is also the mass's under a canonical link."""
    out.information = information
    if family == GAUSSIAN:
        gaussian_mass(power, out)
    elif power.value == 0:
        out.log = curve(splat(0), splat(0), splat(0))
    elif family == POISSON:
        poisson_mass(power, eta, out)
    elif family == BERNOULLI:
        bernoulli_mass(power, eta, out)
    elif family == BINOMIAL:
        binomial_mass(power, row.trials, eta, out)
    else:
        exponential_mass(power, eta, out)


cdef inline bint can_collapse(Family family) noexcept nogil:
    """Whether the density is unbounded, so that a spike on a few rows can lower the loss."""
    return family == GAUSSIAN or family == EXPONENTIAL


cdef inline vec if_inlier(Family family, const Density* row, vec weight) noexcept nogil:
    """`weight` where the response lies in the body of its distribution, else 0."""
    if family == GAUSSIAN:
        return where_less(splat(3), vabs(row.log.slope), splat(0), weight)
    if family == EXPONENTIAL:  # from 0.1 to 4 times the mean: 89% of a clean sample
        return where_less(splat(1.95), vabs(row.log.curvature + 2.05), splat(0), weight)
    return weight


cdef inline vec in_support(Family family, vec y, vec trials) noexcept nogil:
    """1 where the finite y is a possible response, else 0."""
    if family == GAUSSIAN:
        return splat(1)
    if family == EXPONENTIAL:
        return where_less(y, splat(0), splat(0), splat(1))
    if family == POISSON:
        return is_count(y)
    return where_less(trials, y, splat(0), is_count(y))


cdef inline vec saturated(Family family, vec y, vec trials) noexcept nogil:
    if family == POISSON:
        return poisson_saturated(y)
    if family == BINOMIAL:
        return binomial_saturated(y, trials)
    return splat(0)


cdef inline vec linked(Family family, vec y, vec trials, double typical) noexcept nogil:
    """A rough value of eta from one response, for starts. `typical` is the size of y."""
    if family == EXPONENTIAL:
        return vlog(vmin(vmax(y, splat(max(1e-3 * typical, 1e-300))), splat(1e307))) + 0.5772
    cdef vec log_count = vlog(vmin(y, splat(1e307)) + 0.5)
    return log_count if family == POISSON else log_count - vlog(trials - y + 0.5)


cdef inline double density_unit(Family family, double typical) noexcept nogil:
    """About 1 / p(y) at a typical response. Densities are multiplied by it, so that the
    constants in rho do not swallow them."""
    if family == EXPONENTIAL:
        return typical
    return 1 if family == BERNOULLI else sqrt(1 + typical)
