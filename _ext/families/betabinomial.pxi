# The beta-binomial family: successes among m trials whose chance is beta-distributed, with the
# parameters a = pi / alpha and b = (1 - pi) / alpha, where pi has log-odds eta.
#
# The log-density is the binomial's saturated part, less the half-deviances of the 2 x 2 table
# [[y, m - y], [a, b]], plus what Stirling's formula leaves of the gammas of a, b and a + b.

from libc.math cimport INFINITY, exp, sqrt

from families.counts cimport (
    Chances, binomial_saturated, cell_deviance, count_density_unit, logistic
)
from families.family cimport (
    Assessment, Density, Derivatives, Observations, Power, PowerIntegral, assess_against,
    integral_without_dispersion, set_dispersion_information, without_dispersion,
)
from families.interpolated_integral cimport summed_power_integral
from families.recurred_integral cimport Recurrence, recur
from families.stirling cimport Scaled, rising_error, stirling_error
from families.summed_integral cimport CountLaw, Shape
from simd.lanes cimport clamp, index, splat, vabs, vec, vmax, vmin, where_less, where_zero
from simd.vecmath cimport vlog, vlog1p

cdef extern from * nogil:
    const double BETABINOMIAL_ETA_RANGE "100.0"  # outside it the log-density is a line in eta


cdef struct BetaBinomialStep:
    vec trials
    vec p
    vec q
    vec a
    vec b


cdef void betabinomial_log_density(const Observations* rows, Density* out) noexcept nogil:
    if rows.dispersion == 0:
        binomial_log_density(rows, out)
        without_dispersion(rows, out)
        return
    cdef double alpha = rows.dispersion
    cdef vec size = splat(1 / alpha), y, m, eta, p, q, a, b, share, gap, shrink
    cdef vec a_deviance, b_deviance, in_a, in_b, in_a_a, in_b_b
    cdef Scaled size_error = stirling_error(size), error, a_rest, b_rest, size_rest
    cdef Chances chances
    cdef index g
    for g in range(rows.groups):
        y, m, eta = rows.y[g], rows.trials[g], clamp(rows.eta[g], BETABINOMIAL_ETA_RANGE)
        chances = logistic(eta)
        p, q, share = chances.success, chances.failure, splat(1) / (m + size)
        a, b, shrink = size * p, size * q, size * share
        gap = (y * q - (m - y) * p) * shrink  # the first cell, less its expectation
        error = stirling_error(a)
        a_rest = rising_error(a, &error, y)
        error = stirling_error(b)
        b_rest = rising_error(b, &error, m - y)
        size_rest = rising_error(size, &size_error, m)
        a_deviance = cell_deviance(a, (y + a) * shrink, -gap)
        b_deviance = cell_deviance(b, (m - y + b) * shrink, gap)

        # a and b times the derivatives in each, at a constant a + b.
        in_a, in_b = a_rest.first - a_deviance + gap, b_rest.first - b_deviance - gap
        in_a_a = a_rest.second - a * y / (y + a)
        in_b_b = b_rest.second - b * (m - y) / (m - y + b)
        out[g].log.eta = q * in_a - p * in_b
        out[g].log.eta_eta = q * q * in_a_a + p * p * in_b_b + (q - p) * out[g].log.eta
        out[g].log.s = a_deviance + b_deviance - a_rest.first - b_rest.first + size_rest.first
        out[g].log.eta_s = p * in_b_b - q * in_a_a - out[g].log.eta
        out[g].log.s_s = in_a_a + in_b_b + m * shrink - size_rest.second - out[g].log.s
        out[g].log.value = (
            rows.saturated[g].log_density + a_rest.value + b_rest.value - size_rest.value
            - a_deviance - b_deviance - cell_deviance(y, m * (y + a) * share, gap)
            - cell_deviance(m - y, m * (m - y + b) * share, -gap)
            + vmin(out[g].log.eta * (rows.eta[g] - eta), splat(0)))
        # The inverse variance of y / (m p q), which is near the Fisher information.
        out[g].information, out[g].inlier = m * p * q * (1 + alpha) * shrink, splat(1)
        set_dispersion_information(out + g)


cdef Shape betabinomial_shape(double eta, double trials, double alpha) noexcept nogil:
    cdef double p = 1 / (1 + exp(-eta)), q = 1 / (1 + exp(eta))
    cdef double inflation = (1 + trials * alpha) / (1 + alpha)
    cdef double spread = max(sqrt(trials * p * q * inflation), max(p, q) * inflation)
    return Shape(trials * p, spread, trials, p < alpha, q < alpha)


cdef vec betabinomial_last_count(const Recurrence* rows) noexcept nogil:
    return rows.trials


cdef inline void betabinomial_step(
    const void* parameters, double count, Derivatives* log
) noexcept nogil:
    """With j failures after the step, the ratio is (j + 1) (a + count) / ((count + 1) (b + j))."""
    cdef const BetaBinomialStep* law = <const BetaBinomialStep*>parameters
    cdef vec p = law.p, q = law.q, failures = vmax(law.trials - (count + 1), splat(0))
    cdef vec over_a = splat(1) / (law.a + count), over_b = splat(1) / (law.b + failures)
    cdef vec a_share = law.a * over_a, a_rest = count * over_a
    cdef vec b_share = law.b * over_b, b_rest = failures * over_b
    log.value += vlog((law.a + count) * over_b * (failures + 1) * (1 / (count + 1)))
    log.eta += a_share * q + b_share * p
    log.s += a_rest - b_rest
    log.eta_eta += a_share * q * (a_rest * q - p) + b_share * p * (q - b_rest * p)
    log.eta_s -= a_share * a_rest * q + b_share * b_rest * p
    log.s_s += a_share * a_rest - b_share * b_rest


cdef void betabinomial_recur(const Recurrence* rows, PowerIntegral* out) noexcept nogil:
    """It counts the rarer outcome, so that the sums start near the mode and keep their digits."""
    cdef Recurrence rarer = rows[0]
    rarer.eta = -vabs(rows.eta)
    cdef Chances chances = logistic(rarer.eta)
    cdef vec p = chances.success, q = chances.failure
    cdef double size = 1 / rows.dispersion
    cdef BetaBinomialStep law = BetaBinomialStep(rows.trials, p, q, size * p, size * q)
    cdef vec falls_from = where_less(law.b, splat(1), splat(INFINITY), (rows.trials + 1) * p)
    recur(&rarer, betabinomial_log_density, betabinomial_step, &law, falls_from, out)
    cdef vec sign = where_less(splat(0), rows.eta, splat(-1), splat(1))
    out.log.eta *= sign
    out.log.eta_s *= sign
    out.information_eta_s *= sign


cdef void betabinomial_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    if rows.dispersion == 0:
        binomial_log_power_integral(rows, density, power, out)
        integral_without_dispersion(rows, out)
        return
    cdef CountLaw law
    law.shape, law.saturated = betabinomial_shape, binomial_saturated
    law.log_density = betabinomial_log_density
    law.last_count, law.recur = betabinomial_last_count, betabinomial_recur
    summed_power_integral(
        &law, rows, power.value, -BETABINOMIAL_ETA_RANGE, BETABINOMIAL_ETA_RANGE, out)


cdef void betabinomial_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef double correlation = rows.dispersion / (1 + rows.dispersion)
    cdef vec inflation, y
    cdef index g
    for g in range(rows.groups):
        y, inflation = rows.y[g], vlog1p((rows.trials[g] - 1) * correlation)
        # At an end of the support, some law gives the row a probability of 1.
        inflation = where_zero(vmin(y, vmax(rows.trials[g] - y, splat(0))), splat(0), inflation)
        assess_against(rows.saturated[g].log_density, inflation, density + g, out + g)


register_family(
    name="betabinomial",
    narrow="binomial",
    location_scale=False,
    log_response=False,
    discrete=True,
    has_dispersion=True,
    has_trials=True,
    spike_prone=False,
    informative_link=True,
    tabulates_integral=True,
    in_support=binomial_in_support,
    saturated=binomial_saturated_part,
    link=binomial_link,
    density_unit=count_density_unit,
    log_density=betabinomial_log_density,
    log_power_integral=betabinomial_log_power_integral,
    assess=betabinomial_assess,
    passes=general_passes(),
)
