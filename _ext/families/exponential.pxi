# The exponential family: waiting times with mean exp(eta).

from families.family cimport Assessment, Density, Observations, Power, PowerIntegral
from simd.lanes cimport index, inlined, splat, vabs, vec, vmax, vmin, where_less, where_zero
from simd.vecmath cimport LARGEST_EXPONENT, NEAR_INFINITY, NEAR_ZERO, bounded_log, vexp, vlog

cdef extern from * nogil:
    const double EULER_GAMMA "0.5772"  # the mean of log y lies this far below eta
    const double ZERO_STAND_IN "1e-3"  # of a typical response, for the logarithm of a zero
    # From 0.1 to 4 times the mean lies 89% of a clean sample.
    const double BODY_CENTRE "2.05"
    const double BODY_RADIUS "1.95"
    const double ZERO_RATIO "0.05"  # a zero is assessed as a short time that was rounded down
    # Of the deviance, in the rows where it is under 9.
    const double DEVIANCE_MEAN "1.109"
    const double DEVIANCE_VARIANCE "2.122"


cdef vec exponential_in_support(vec y, vec trials) noexcept nogil:
    return where_less(y, splat(0), splat(0), splat(1))


cdef vec exponential_link(vec y, vec trials, double typical) noexcept nogil:
    return bounded_log(vmax(y, splat(ZERO_STAND_IN * typical))) + EULER_GAMMA


cdef double exponential_density_unit(double typical) noexcept nogil:
    return typical


cdef void exponential_log_density(const Observations* rows, Density* out) noexcept nogil:
    cdef vec y, eta, ratio, huge = splat(NEAR_INFINITY)
    cdef index g
    for g in range(rows.groups):
        y, eta = rows.y[g], rows.eta[g]
        ratio = vmin(y * vexp(-eta), huge)
        # Where exp saturates, a positive y must still become impossible.
        ratio = where_less(
            eta, splat(-LARGEST_EXPONENT), where_less(splat(0), y, huge, ratio), ratio)
        out[g].log.value, out[g].log.eta, out[g].log.eta_eta = -eta - ratio, ratio - 1, -ratio
        out[g].information = splat(1)
        out[g].inlier = where_less(
            splat(BODY_RADIUS), vabs(ratio - BODY_CENTRE), splat(0), splat(1))


cdef void exponential_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    cdef index g
    for g in range(rows.groups):
        out[g].log.value = -power.value * rows.eta[g] - power.log_one_plus
        out[g].log.eta, out[g].log.eta_eta = splat(-power.value), splat(0)
        out[g].information_eta_eta = splat(1 / (1 + power.value))


cdef inline inlined assess_exponential_deviance(vec deviance, Assessment* out) noexcept nogil:
    """On the scale of log y, which the gamma family shares."""
    out.deviance, out.saturated = deviance, splat(-1)
    out.excess, out.excess_variance = deviance - DEVIANCE_MEAN, splat(DEVIANCE_VARIANCE)


cdef void exponential_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef vec ratio
    cdef index g
    for g in range(rows.groups):
        ratio = vmax(-density[g].log.eta_eta, splat(NEAR_ZERO))
        ratio = where_zero(rows.y[g], splat(ZERO_RATIO), ratio)
        assess_exponential_deviance(2 * (ratio - 1 - vlog(ratio)), out + g)


register_family(
    name="exponential",
    narrow=None,
    location_scale=False,
    log_response=False,
    discrete=False,
    has_dispersion=False,
    has_trials=False,
    spike_prone=True,
    informative_link=True,
    tabulates_integral=False,
    in_support=exponential_in_support,
    saturated=no_saturated_part,
    link=exponential_link,
    density_unit=exponential_density_unit,
    log_density=exponential_log_density,
    log_power_integral=exponential_log_power_integral,
    assess=exponential_assess,
    passes=general_passes(),
)
