# The binomial family: successes among some trials, with log-odds eta.

from families.count_integral cimport EtaDerivatives, count_log_integrals
from families.counts cimport (
    Chances, binomial_half_deviance, binomial_saturated, count_density_unit, is_count,
    log_half_more, logistic,
)
from families.family cimport (
    Assessment, Density, Observations, Power, PowerIntegral, assess_count, set_canonical_integral
)
from simd.lanes cimport index, splat, vabs, vec, where_less
from sums.rows cimport BLOCK


cdef vec binomial_in_support(vec y, vec trials) noexcept nogil:
    return where_less(trials, y, splat(0), is_count(y))


cdef vec binomial_link(vec y, vec trials, double typical) noexcept nogil:
    return log_half_more(y) - log_half_more(trials - y)


cdef void binomial_log_density(const Observations* rows, Density* out) noexcept nogil:
    cdef Chances chances
    cdef vec y, trials
    cdef index g
    for g in range(rows.groups):
        chances, y, trials = logistic(rows.eta[g]), rows.y[g], rows.trials[g]
        out[g].information, out[g].inlier = trials * chances.success * chances.failure, splat(1)
        out[g].log.value = rows.saturated[g] - binomial_half_deviance(y, trials, &chances)
        out[g].log.eta = y * chances.failure - (trials - y) * chances.success
        out[g].log.eta_eta = -out[g].information


cdef void binomial_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    cdef EtaDerivatives log_m[BLOCK]
    cdef vec mirrored[BLOCK]
    cdef index g
    for g in range(rows.groups):
        mirrored[g] = -vabs(rows.eta[g])  # M is even in eta
    count_log_integrals(power.table, power.value, rows.groups, mirrored, rows.trials, log_m)
    for g in range(rows.groups):
        log_m[g].eta = where_less(rows.eta[g], splat(0), log_m[g].eta, -log_m[g].eta)
        set_canonical_integral(log_m[g], density + g, out + g)


cdef void binomial_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef index g
    for g in range(rows.groups):
        assess_count(rows.saturated[g], 1 - 2 * logistic(rows.eta[g]).success, density + g, out + g)


register_family(
    name="binomial",
    narrow=None,
    location_scale=False,
    log_response=False,
    discrete=True,
    has_dispersion=False,
    has_trials=True,
    spike_prone=False,
    informative_link=True,
    tabulates_integral=True,
    in_support=binomial_in_support,
    saturated=binomial_saturated,
    link=binomial_link,
    density_unit=count_density_unit,
    log_density=binomial_log_density,
    log_power_integral=binomial_log_power_integral,
    assess=binomial_assess,
    passes=general_passes(),
)
