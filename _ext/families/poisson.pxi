# The Poisson family: counts with mean exp(eta).

from families.count_integral cimport EtaDerivatives, count_log_integrals
from families.counts cimport (
    count_density_unit, is_count, log_count, log_half_more, poisson_saturated
)
from families.family cimport (
    Assessment, Density, Observations, Power, PowerIntegral, assess_count, set_canonical_integral
)
from simd.lanes cimport index, splat, vec, vmax, vmin, where_zero
from simd.vecmath cimport LARGEST_EXPONENT, Exponential, exp_weight
from sums.rows cimport BLOCK, Saturated


cdef vec poisson_in_support(vec y, vec trials) noexcept nogil:
    return is_count(y)


cdef Saturated poisson_saturated_part(vec y, vec trials) noexcept nogil:
    return Saturated(poisson_saturated(y), log_count(y))


cdef vec poisson_link(vec y, vec trials, double typical) noexcept nogil:
    return log_half_more(y)


cdef void poisson_log_density(const Observations* rows, Density* out) noexcept nogil:
    """From the mean's ratio to the count, so that large counts lose no digits."""
    cdef Exponential ratio
    cdef vec y, mean, log_ratio
    cdef index g
    for g in range(rows.groups):
        y = rows.y[g]
        log_ratio = vmin(rows.eta[g], splat(LARGEST_EXPONENT)) - rows.saturated[g].eta
        ratio = exp_weight(log_ratio)
        mean = vmax(y, splat(1)) * ratio.value
        out[g].log.value = rows.saturated[g].log_density - where_zero(
            y, mean, y * (ratio.less_one - log_ratio))
        out[g].log.eta, out[g].log.eta_eta = y - mean, -mean
        out[g].information, out[g].inlier = mean, splat(1)


cdef void poisson_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    cdef EtaDerivatives log_m[BLOCK]
    cdef index g
    count_log_integrals(power.table, power.value, rows.groups, rows.eta, False, NULL, log_m)
    for g in range(rows.groups):
        set_canonical_integral(log_m[g], density + g, out + g)


cdef void poisson_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef index g
    for g in range(rows.groups):
        assess_count(rows.saturated[g].log_density, splat(1), density + g, out + g)


register_family(
    name="poisson",
    narrow=None,
    location_scale=False,
    log_response=False,
    discrete=True,
    has_dispersion=False,
    has_trials=False,
    spike_prone=False,
    informative_link=True,
    tabulates_integral=True,
    in_support=poisson_in_support,
    saturated=poisson_saturated_part,
    link=poisson_link,
    density_unit=count_density_unit,
    log_density=poisson_log_density,
    log_power_integral=poisson_log_power_integral,
    assess=poisson_assess,
    passes=general_passes(),
)
