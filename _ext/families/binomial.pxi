# The binomial family: successes among some trials, with log-odds eta.

from families.count_integral cimport EtaDerivatives, count_log_integrals
from families.counts cimport (
    binomial_saturated, count_density_unit, is_count, log_count, log_half_more, logistic
)
from families.family cimport (
    Assessment, Density, Observations, Power, PowerIntegral, assess_count, set_canonical_integral
)
from simd.lanes cimport index, splat, vabs, vec, vmax, vmin, where_less, where_zero
from simd.vecmath cimport Exponential, exp_weight, vlog1p
from sums.rows cimport BLOCK, Saturated

cdef extern from * nogil:
    const double LARGEST_LOG_ODDS_RATIO "345.0"  # past it the log-density is a line in eta


cdef vec binomial_in_support(vec y, vec trials) noexcept nogil:
    return where_less(trials, y, splat(0), is_count(y))


cdef vec binomial_link(vec y, vec trials, double typical) noexcept nogil:
    return log_half_more(y) - log_half_more(trials - y)


cdef inline vec turned_log_ratio(const Observations* rows, index g) noexcept nogil:
    """Of the fitted odds to the row's own, both for its rarer outcome."""
    cdef vec gap = rows.eta[g] - rows.saturated[g].eta
    return where_less(rows.trials[g] - rows.y[g], rows.y[g], -gap, gap)


cdef Saturated binomial_saturated_part(vec y, vec trials) noexcept nogil:
    return Saturated(binomial_saturated(y, trials), where_zero(
        vmin(y, trials - y), splat(0), log_count(y) - log_count(trials - y)))


cdef void binomial_log_density(const Observations* rows, Density* out) noexcept nogil:
    """From the ratio of the odds to the row's own, so that large counts lose no digits.

    Each row is turned so that its rarer outcome is the success. Two loops overlap better than one.
    """
    cdef Exponential ratios[BLOCK]
    cdef vec y, trials, rare, log_ratio, own_chance, rise, shrink, success, failure, score
    cdef index g
    for g in range(rows.groups):
        ratios[g] = exp_weight(vmin(turned_log_ratio(rows, g), splat(LARGEST_LOG_ODDS_RATIO)))
    for g in range(rows.groups):
        y, trials, log_ratio = rows.y[g], rows.trials[g], turned_log_ratio(rows, g)
        rare = vmin(y, trials - y)
        own_chance = rare / trials
        # (1 + the odds) over (1 + the row's own odds), less 1
        rise = where_zero(rare, ratios[g].value, own_chance * ratios[g].less_one)
        shrink = splat(1) / (1 + rise)
        success = where_zero(rare, splat(1), own_chance) * ratios[g].value * shrink
        failure = (1 - own_chance) * shrink
        score = rare * failure - (trials - rare) * success
        out[g].log.value = rows.saturated[g].log_density + (rare * log_ratio - trials * (
            vlog1p(rise) + vmax(log_ratio - LARGEST_LOG_ODDS_RATIO, splat(0))))
        out[g].information, out[g].inlier = trials * success * failure, splat(1)
        out[g].log.eta = where_less(rare, y, -score, score)
        out[g].log.eta_eta = -out[g].information


cdef void binomial_log_power_integral(
    const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
) noexcept nogil:
    cdef EtaDerivatives log_m[BLOCK]
    cdef vec mirrored[BLOCK]
    cdef index g
    for g in range(rows.groups):
        mirrored[g] = -vabs(rows.eta[g])  # M is even in eta
    count_log_integrals(power.table, power.value, rows.groups, mirrored, True, rows.trials, log_m)
    for g in range(rows.groups):
        log_m[g].eta = where_less(rows.eta[g], splat(0), log_m[g].eta, -log_m[g].eta)
        set_canonical_integral(log_m[g], density + g, out + g)


cdef void binomial_assess(
    const Observations* rows, const Density* density, Assessment* out
) noexcept nogil:
    cdef vec skew
    cdef index g
    for g in range(rows.groups):
        skew = 1 - 2 * logistic(rows.eta[g]).success
        assess_count(rows.saturated[g].log_density, skew, density + g, out + g)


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
    saturated=binomial_saturated_part,
    link=binomial_link,
    density_unit=count_density_unit,
    log_density=binomial_log_density,
    log_power_integral=binomial_log_power_integral,
    assess=binomial_assess,
    passes=general_passes(),
)
