# The power integrals of short laws of counts, with one row in each lane.
#
# The ratio of one count's probability to the one before it is far cheaper than a log-density, so
# the sums start from the log-density of 0 and step through the counts.

from families.escort cimport EscortSums, add_term, clear_sums, write_moments
from families.family cimport Density, Derivatives, Observations, PowerIntegral
from simd.lanes cimport index, inlined, largest, splat, vec, vmin, where_less
from simd.vecmath cimport exp_weight
from sums.rows cimport Saturated

cdef enum:
    STEPS_PER_CHECK = 4  # for the end of the tail

cdef extern from * nogil:
    # A term's share of the sum. The rest of the tail is then under 1e-11 of every moment.
    const double NEGLIGIBLE_TERM "1e-16"

# Takes the log-density and its derivatives from `count` to the next one.
ctypedef void (*Step)(const void* parameters, double count, Derivatives* log) noexcept nogil
ctypedef void (*LogDensity)(const Observations* rows, Density* out) noexcept nogil


cdef struct Recurrence:
    double exponent
    vec eta
    vec trials
    double dispersion
    vec last  # the largest count to add


cdef inline inlined recur(
    const Recurrence* rows, LogDensity log_density, Step step, const void* parameters,
    vec falls_from, PowerIntegral* out,
) noexcept nogil:
    """Beyond the count `falls_from`, each probability is less than the one before it."""
    cdef vec zero = splat(0), term, is_open
    cdef Saturated saturated = Saturated(zero, zero)  # some law is certain of a count of 0
    cdef Observations first = Observations(
        1, &zero, &rows.trials, &saturated, NULL, &rows.eta, rows.dispersion, NULL, NULL)
    cdef Density density
    log_density(&first, &density)

    cdef Derivatives log = density.log
    cdef EscortSums sums
    cdef index count
    clear_sums(&sums)
    for count in range(<index>largest(rows.last) + 1):
        term = exp_weight(rows.exponent * vmin(log.value, zero)).value
        add_term(&sums, where_less(rows.last, splat(count), zero, term), &log)
        if count % STEPS_PER_CHECK == STEPS_PER_CHECK - 1:
            is_open = where_less(
                falls_from, splat(count), term - NEGLIGIBLE_TERM * sums.terms, splat(1))
            if not largest(where_less(splat(count), rows.last, is_open, zero)) > 0:
                break
        step(parameters, count, &log)
    write_moments(&sums, rows.exponent, out)
