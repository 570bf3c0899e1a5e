# The negative binomial family: counts with mean mu = exp(eta) and variance mu + alpha mu^2.
#
# With r = 1 / alpha, the log-density is in the saddle-point form of Loader (2000): the Poisson's
# saturated part, less two half-deviances, plus what Stirling's formula leaves of r's gammas.

from libc.math cimport INFINITY, exp, sqrt

from families.counts cimport cell_deviance, count_density_unit, poisson_saturated
from families.family cimport (
    Assessment, Density, Derivatives, Observations, Power, PowerIntegral, assess_against,
    integral_without_dispersion, set_dispersion_information, without_dispersion,
)
from families.interpolated_integral cimport summed_power_integral
from families.recurred_integral cimport Recurrence, recur
from families.stirling cimport Scaled, rising_error, stirling_error
from families.summed_integral cimport CountLaw, Shape
from simd.lanes cimport index, splat, vec, vmax, vmin, vsqrt
from simd.vecmath cimport NEAR_INFINITY, vexp, vlog, vlog1p

cdef extern from * nogil:
    # Outside these the log-density and log M are straight lines in eta, to rounding.
    const double NEGBIN_ETA_RANGE "200.0"
    const double NEGBIN_LARGEST_SUMMED_ETA "30.0"  # its tail's counts are still exact doubles
    const double NEGBIN_LARGEST_VALUE "1e100"  # of a count or an eta, so that products are finite
    const double NEGBIN_TAIL_DEPTH "40.0"  # minus the log of a tail that no moment can feel


cdef struct NegbinStep:
    double alpha
    vec mean_share  # mu / (1 + alpha mu)
    vec chance  # 1 / (1 + alpha mu)


cdef void negbin_log_density(const Observations* rows, Density* out) noexcept nogil:
    if rows.dispersion == 0:
        poisson_log_density(rows, out)
        without_dispersion(rows, out)
        return
    cdef double alpha = rows.dispersion
    cdef vec size = splat(1 / alpha), y, eta, mean, chance, gap, size_deviance
    cdef Scaled size_error = stirling_error(size), rest
    cdef index g
    for g in range(rows.groups):
        y = vmin(rows.y[g], splat(NEGBIN_LARGEST_VALUE))
        eta = vmin(vmax(rows.eta[g], splat(-NEGBIN_ETA_RANGE)), splat(NEGBIN_ETA_RANGE))
        mean = vexp(eta)
        chance = splat(1) / (1 + alpha * mean)
        gap = (y - mean) * chance
        size_deviance = cell_deviance(size, (size + y) * chance, -gap)
        rest = rising_error(size, &size_error, y)
        out[g].log.value = (
            rows.saturated[g].log_density + rest.value - size_deviance
            - cell_deviance(y, (1 + alpha * y) * chance * mean, gap)
            + vmax(gap * (rows.eta[g] - eta), splat(-NEAR_INFINITY)))
        out[g].information, out[g].inlier = mean * chance, splat(1)
        out[g].log.eta, out[g].log.eta_eta = gap, -mean * chance * chance * (1 + alpha * y)
        out[g].log.s, out[g].log.eta_s = size_deviance - rest.first, -gap * alpha * mean * chance
        out[g].log.s_s = gap * (gap / (size + y)) - size_deviance + rest.first + rest.second
        set_dispersion_information(out + g)


cdef Shape negbin_shape(double eta, double trials, double alpha) noexcept nogil:
    cdef double mean = exp(eta), inflation = 1 + alpha * mean
    return Shape(mean, max(sqrt(mean * inflation), inflation), INFINITY, alpha > 1, False)


cdef vec negbin_last_count(const Recurrence* rows) noexcept nogil:
    """By Bernstein's inequality."""
    cdef vec mean = vexp(rows.eta)
    cdef vec tail = (1 + rows.dispersion * mean) * (NEGBIN_TAIL_DEPTH / rows.exponent)
    return mean + vsqrt(2 * mean * tail) + tail + 1


cdef inline void negbin_step(const void* parameters, double count, Derivatives* log) noexcept nogil:
    """The ratio of the probabilities is (1 + alpha count) mu / ((count + 1) (1 + alpha mu))."""
    cdef const NegbinStep* law = <const NegbinStep*>parameters
    cdef double growth = 1 + law.alpha * count, own = law.alpha * count / growth
    cdef vec failure = law.alpha * law.mean_share, curvature = failure * law.chance
    log.value += vlog(law.mean_share * (growth / (count + 1)))
    log.eta += law.chance
    log.s += own - failure
    log.eta_eta -= curvature
    log.eta_s -= curvature
    log.s_s += own / growth - curvature


cdef void negbin_recur(const Recurrence* rows, PowerIntegral* out) noexcept nogil:
    cdef vec mean = vexp(rows.eta), chance = splat(1) / (1 + rows.dispersion * mean)
    cdef NegbinStep law = NegbinStep(rows.dispersion, mean * chance, chance)
    recur(rows, negbin_log_density, negbin_step, &law, mean, out)


cdef vec negbin_saturated(vec y, vec trials) noexcept nogil:
    return poisson_saturated(y)


cdef void negbin_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    if rows.dispersion == 0:
        poisson_log_power_integral(rows, density, power, out)
        integral_without_dispersion(rows, out)
        return
    cdef CountLaw law
    cdef index g
    law.shape, law.saturated = negbin_shape, negbin_saturated
    law.log_density, law.last_count, law.recur = negbin_log_density, negbin_last_count, negbin_recur
    summed_power_integral(
        &law, rows, power.value, -NEGBIN_ETA_RANGE, NEGBIN_LARGEST_SUMMED_ETA, out)
    for g in range(rows.groups):
        out[g].log.value += out[g].log.eta * vmin(
            vmax(rows.eta[g] - NEGBIN_LARGEST_SUMMED_ETA, splat(0)), splat(NEGBIN_LARGEST_VALUE))


cdef void negbin_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef vec inflation
    cdef index g
    for g in range(rows.groups):
        inflation = vlog1p(vmin(rows.dispersion * rows.y[g], splat(NEAR_INFINITY)))
        assess_against(rows.saturated[g].log_density, inflation, density + g, out + g)


register_family(
    name="negbin",
    narrow="poisson",
    location_scale=False,
    log_response=False,
    discrete=True,
    has_dispersion=True,
    has_trials=False,
    spike_prone=False,
    informative_link=True,
    tabulates_integral=True,
    in_support=poisson_in_support,
    saturated=poisson_saturated_part,
    link=poisson_link,
    density_unit=count_density_unit,
    log_density=negbin_log_density,
    log_power_integral=negbin_log_power_integral,
    assess=negbin_assess,
    passes=general_passes(),
)
