# The gamma family: positive responses with mean mu = exp(eta) and variance alpha mu^2.
#
# Its density is that of log y. With the shape k = 1 / alpha and r = log y - eta,
#
#     l = c(k) - k (exp(r) - 1 - r),    c(k) = k log k - k - log Gamma(k)
#     log M = (1 + power) c(k) - c((1 + power) k)
#
# So M does not depend on eta, and no row gains influence from a small mean. Two variants serve
# family="exponential", whose zeros they accept: the gamma, and the same with alpha held at 1.

from libc.math cimport M_PI, log

from families.family cimport Assessment, Density, Observations, Power, PowerIntegral
from families.stirling cimport Scaled, stirling_error
from simd.lanes cimport index, splat, vec, vmax, vmin, where_less
from simd.vecmath cimport Exponential, exp_pair

cdef extern from * nogil:
    # Bounds on r, under which the squares of the derivatives are finite.
    const double GAMMA_LEAST_LOG_RATIO "(-1e100)"
    const double GAMMA_LARGEST_LOG_RATIO "200.0"


cdef inline Scaled gamma_constant(double shape) noexcept nogil:
    """c, with its first and second derivatives in s = -log(shape)."""
    cdef Scaled error = stirling_error(splat(shape)), c
    c.value = 0.5 * log(shape / (2 * M_PI)) - error.value
    c.first, c.second = error.first - 0.5, -(error.first + error.second)
    return c


cdef vec gamma_in_support(vec y, vec trials) noexcept nogil:
    return where_less(splat(0), y, splat(1), splat(0))


cdef vec gamma_link(vec log_y, vec trials, double typical) noexcept nogil:
    return log_y


cdef void gamma_log_density(const Observations* rows, Density* out) noexcept nogil:
    cdef double shape = 1 / rows.dispersion
    cdef Scaled c = gamma_constant(shape)
    cdef Exponential ratio
    cdef vec r, excess
    cdef index g
    for g in range(rows.groups):
        r = vmin(rows.y[g] - rows.eta[g], splat(GAMMA_LARGEST_LOG_RATIO))
        r = vmax(r, splat(GAMMA_LEAST_LOG_RATIO))
        ratio = exp_pair(r)
        excess = shape * (ratio.less_one - r)
        out[g].log.value, out[g].log.eta = c.value - excess, shape * ratio.less_one
        out[g].log.eta_eta, out[g].log.eta_s = -shape * ratio.value, -out[g].log.eta
        out[g].log.s, out[g].log.s_s = c.first + excess, c.second - excess
        out[g].information, out[g].inlier = splat(shape), splat(1)
        out[g].dispersion_information = excess + 0.5


cdef void gamma_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    cdef double shape = 1 / rows.dispersion, exponent = 1 + power.value
    cdef Scaled c = gamma_constant(shape), escort = gamma_constant(exponent * shape)
    cdef index g
    for g in range(rows.groups):
        out[g].log.value = exponent * c.value - escort.value
        out[g].log.s = exponent * c.first - escort.first
        out[g].log.s_s = exponent * c.second - escort.second
        out[g].log.eta = out[g].log.eta_eta = out[g].log.eta_s = out[g].information_eta_s = splat(0)
        out[g].information_eta_eta = splat(shape)
        out[g].information_s_s = -escort.first * (1 / exponent) - c.second


cdef void gamma_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef vec top = gamma_constant(1 / rows.dispersion).value
    cdef index g
    for g in range(rows.groups):
        assess_exponential_deviance(2 * (top - density[g].log.value), out + g)
        out[g].saturated = top


cdef register_gamma(
    str name, bint has_dispersion, vec (*in_support)(vec, vec) noexcept nogil
):
    register_family(
        name=name,
        narrow="log_exponential" if has_dispersion else None,
        location_scale=False,
        log_response=True,
        discrete=False,
        has_dispersion=has_dispersion,
        has_trials=False,
        spike_prone=False,
        informative_link=True,
        tabulates_integral=False,
        in_support=in_support,
        saturated=no_saturated_part,
        link=gamma_link,
        density_unit=unit_of_one,
        log_density=gamma_log_density,
        log_power_integral=gamma_log_power_integral,
        assess=gamma_assess,
        passes=general_passes(),
    )


register_gamma("log_exponential", False, exponential_in_support)
register_gamma("gamma_with_zeros", True, exponential_in_support)
register_gamma("gamma", True, gamma_in_support)
