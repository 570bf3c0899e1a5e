# The Gaussian family: mean eta and standard deviation sigma = exp(s).

from families.family cimport Density, Observations, Power, PowerIntegral
from objective.gaussian_passes cimport gaussian_passes, if_inlier, standard_residual
from simd.lanes cimport index, splat, vec


cdef vec gaussian_in_support(vec y, vec trials) noexcept nogil:
    return splat(1)


cdef vec gaussian_link(vec y, vec trials, double typical) noexcept nogil:
    return y


cdef void gaussian_log_density(const Observations* rows, Density* out) noexcept nogil:
    cdef double inverse_sigma = 1 / rows.dispersion
    cdef vec r
    cdef index g
    for g in range(rows.groups):
        r = standard_residual(rows.y[g], rows.eta[g], inverse_sigma)
        out[g].log.value, out[g].log.eta, out[g].log.eta_eta = -0.5 * r * r, r, splat(-1)
        out[g].log.s, out[g].log.eta_s, out[g].log.s_s = r * r - 1, -2 * r, -2 * r * r
        out[g].information, out[g].dispersion_information = splat(1), 2 * r * r
        out[g].inlier = if_inlier(r, splat(1))


cdef void gaussian_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    cdef index g
    for g in range(rows.groups):
        out[g].log.value, out[g].log.s = splat(-0.5 * power.log_one_plus), splat(-power.value)
        out[g].log.eta = out[g].log.eta_eta = out[g].log.eta_s = out[g].log.s_s = splat(0)
        out[g].information_eta_eta, out[g].information_eta_s = splat(1), splat(0)
        out[g].information_s_s = splat(2 / (1 + power.value))


register_family(
    name="gaussian",
    location_scale=True,
    has_dispersion=True,
    has_trials=False,
    unbounded_density=True,
    informative_link=True,
    tabulates_integral=False,
    in_support=gaussian_in_support,
    saturated=no_saturated_part,
    link=gaussian_link,
    density_unit=unit_of_one,
    log_density=gaussian_log_density,
    log_power_integral=gaussian_log_power_integral,
    passes=gaussian_passes(),
)
