# The Gaussian family: mean eta and standard deviation sigma = exp(s).

from libc.math cimport log

from families.family cimport Assessment, Density, Observations, Power, PowerIntegral, assess_against
from objective.gaussian_passes cimport gaussian_passes, if_inlier, standard_residual
from simd.lanes cimport index, splat, vec
from simd.vecmath cimport vexp


cdef vec gaussian_in_support(vec y, vec trials) noexcept nogil:
    return splat(1)


cdef vec gaussian_link(vec y, vec trials, double typical) noexcept nogil:
    return y


cdef void gaussian_log_density(const Observations* rows, Density* out) noexcept nogil:
    cdef double inverse_sigma = 1 / rows.dispersion
    cdef vec r, log_ratio = splat(0), shrink = splat(1)
    cdef index g
    for g in range(rows.groups):
        if rows.log_scale_ratio != NULL:
            log_ratio = rows.log_scale_ratio[g]
            shrink = vexp(-log_ratio)
        r = standard_residual(rows.y[g], rows.eta[g], inverse_sigma * shrink)
        out[g].log.value, out[g].log.eta = -0.5 * r * r - log_ratio, r * shrink
        out[g].log.eta_eta, out[g].log.eta_s = -shrink * shrink, -2 * r * shrink
        out[g].log.s, out[g].log.s_s = r * r - 1, -2 * r * r
        out[g].information, out[g].dispersion_information = shrink * shrink, 2 * r * r
        out[g].inlier = if_inlier(r, splat(1))


cdef void gaussian_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    cdef index g
    for g in range(rows.groups):
        out[g].log.value, out[g].log.s = splat(-0.5 * power.log_one_plus), splat(-power.value)
        out[g].log.eta = out[g].log.eta_eta = out[g].log.eta_s = out[g].log.s_s = splat(0)
        out[g].information_eta_eta, out[g].information_eta_s = density[g].information, splat(0)
        out[g].information_s_s = splat(2 / (1 + power.value))
        if rows.log_scale_ratio != NULL:
            out[g].log.value -= power.value * rows.log_scale_ratio[g]


cdef void gaussian_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef vec log_ratio = splat(0)
    cdef index g
    for g in range(rows.groups):
        if rows.log_scale_ratio != NULL:
            log_ratio = rows.log_scale_ratio[g]
        assess_against(splat(0), 2 * log_ratio, density + g, out + g)
        out[g].saturated -= log(rows.dispersion)


register_family(
    name="gaussian",
    narrow=None,
    location_scale=True,
    log_response=False,
    discrete=False,
    has_dispersion=True,
    has_trials=False,
    spike_prone=False,
    informative_link=True,
    tabulates_integral=False,
    in_support=gaussian_in_support,
    saturated=no_saturated_part,
    link=gaussian_link,
    density_unit=unit_of_one,
    log_density=gaussian_log_density,
    log_power_integral=gaussian_log_power_integral,
    assess=gaussian_assess,
    passes=gaussian_passes(),
)
