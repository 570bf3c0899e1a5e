# Medians, rough quantiles and sorting.

from libc.math cimport INFINITY, sqrt
from libc.stdlib cimport qsort

from simd.lanes cimport (
    LANES, index, inlined, largest, pack_between, splat, total, unaligned, vec, vmax, vmin,
    where_less,
)

cdef enum:
    PIVOT_GROUPS = 2  # each round then keeps about 1 / LANES of the values
    PIVOTS = PIVOT_GROUPS * LANES
    BISECTIONS = 5  # narrow a rough quantile's 20% to 0.6%

cdef extern from * nogil:
    # A sum of fractional weights that should reach a target may round to this share of it.
    const double WEIGHT_SLACK "(1 - 1e-12)"
    const double QUANTILE_RATIO "1.2"  # good enough for a start, after about five passes
    const double LONGEST_LEAP "1e20"
    const double LARGEST_BOUND "1e280"  # one more leap cannot overflow


cdef struct Bracket:
    double low  # under the median
    double high  # at or over it
    double passed  # the weight at or under `low`


cdef inline inlined find_bracket(
    const double* values, const double* weights, index count, double wanted, Bracket* out
) noexcept nogil:
    """Among a few evenly spaced values, each of which one lane ranks."""
    cdef vec pivots[PIVOT_GROUPS]
    cdef vec within[PIVOT_GROUPS]
    cdef vec low = splat(-INFINITY), high = splat(INFINITY), passed = splat(0)
    cdef double weight = 1
    cdef index g, i
    for i in range(PIVOTS):
        (<double*>pivots)[i] = values[i * count // PIVOTS]
    for g in range(PIVOT_GROUPS):
        within[g] = splat(0)
    for i in range(count):
        if weights != NULL:
            weight = weights[i]
        for g in range(PIVOT_GROUPS):
            within[g] += where_less(pivots[g], splat(values[i]), splat(0), splat(weight))
    for g in range(PIVOT_GROUPS):
        low = where_less(within[g], splat(wanted), vmax(pivots[g], low), low)
        passed = where_less(within[g], splat(wanted), vmax(within[g], passed), passed)
        high = where_less(within[g], splat(wanted), high, vmin(pivots[g], high))
    out.low, out.high, out.passed = largest(low), -largest(-high), largest(passed)


cdef inline index keep_between(
    double* values, double* weights, index count, double low, double high
) noexcept nogil:
    """Moves the values strictly between these to the front, with any weights. Returns how many."""
    cdef index g, i, kept = 0
    cdef vec group
    cdef double value
    for g in range(count // LANES):
        group = unaligned(values + g * LANES)
        if weights != NULL:
            pack_between(weights + kept, unaligned(weights + g * LANES), group, low, high)
        kept += pack_between(values + kept, group, group, low, high)
    for i in range(count // LANES * LANES, count):
        values[kept] = value = values[i]
        if weights != NULL:
            weights[kept] = weights[i]
        kept += (low < value) & (value < high)
    return kept


cdef inline inlined select_median(
    double* values, double* weights, index count, double* median
) noexcept nogil:
    """Brackets the median, keeps the values inside the bracket, and repeats until none is left.

    It is inlined, so that a NULL for the weights costs nothing.
    """
    cdef Bracket bracket
    cdef index i
    cdef double wanted = count if weights == NULL else 0
    if weights != NULL:
        for i in range(count):
            wanted += weights[i]
    wanted *= 0.5 * WEIGHT_SLACK
    median[0] = INFINITY
    while count:
        find_bracket(values, weights, count, wanted, &bracket)
        median[0], wanted = min(bracket.high, median[0]), wanted - bracket.passed
        if count <= PIVOTS:  # every value was ranked
            return
        count = keep_between(values, weights, count, bracket.low, bracket.high)


cdef inline double lower_median(double* values, index count) noexcept nogil:
    """Of count >= 1 values, none of them NaN or minus infinity. Overwrites them."""
    cdef double median
    select_median(values, <double*>NULL, count, &median)
    return median


cdef inline double weighted_median(double* values, double* weights, index count) noexcept nogil:
    """The `lower_median` of values that are repeated by their weights, which may be NULL."""
    cdef double median
    if weights == NULL:
        return lower_median(values, count)
    select_median(values, weights, count, &median)
    return median


cdef inline double weight_within(
    const vec* values, const vec* weight, index groups, double bound
) noexcept nogil:
    cdef vec within = splat(0)
    cdef index g
    for g in range(groups):
        within += where_less(splat(bound), values[g], splat(0), weight[g])
    return total(within)


cdef inline double rough_quantile(
    const vec* values, const vec* weight, index groups, double target, double guess, double floor
) noexcept nogil:
    """The least bound >= floor > 0 with `target` of the weight at or under it, to within 20%."""
    if not floor < LARGEST_BOUND:
        return floor
    cdef double low = max(guess if guess < LARGEST_BOUND else LARGEST_BOUND, floor)
    cdef double middle, high = low, leap = 2
    if weight_within(values, weight, groups, high) >= target:
        while True:
            if high <= floor:
                return floor
            low = max(high / leap, floor)
            if weight_within(values, weight, groups, low) < target:
                break
            high = low
            leap = min(leap * leap, LONGEST_LEAP)
    else:
        while low < LARGEST_BOUND:
            high = low * leap
            if weight_within(values, weight, groups, high) >= target:
                break
            low = high
            leap = min(leap * leap, LONGEST_LEAP)
    while high > QUANTILE_RATIO * low:
        middle = low * sqrt(high / low)
        if weight_within(values, weight, groups, middle) >= target:
            high = middle
        else:
            low = middle
    return high


cdef inline double quantile(
    const vec* values, const vec* weight, index groups, double target, double guess, double floor
) noexcept nogil:
    """The bound of `rough_quantile`, to within 0.6%. It can end up to 20% under the floor."""
    cdef double middle, high = rough_quantile(values, weight, groups, target, guess, floor)
    cdef double low = high / QUANTILE_RATIO
    for _ in range(BISECTIONS):
        middle = 0.5 * (low + high)
        if weight_within(values, weight, groups, middle) >= target:
            high = middle
        else:
            low = middle
    return high


cdef inline int compare_doubles(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*>first)[0], b = (<const double*>second)[0]
    return (a > b) - (a < b)


cdef inline void sort(double* values, index count) noexcept nogil:
    qsort(values, count, sizeof(double), compare_doubles)
