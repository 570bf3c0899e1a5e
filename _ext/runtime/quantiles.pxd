# Medians, rough quantiles and sorting.

from libc.math cimport sqrt
from libc.stdlib cimport qsort

from simd.lanes cimport index, splat, total, vec, where_less

cdef extern from * nogil:
    const double QUANTILE_RATIO "1.2"  # good enough for a start, after about five passes
    const double LONGEST_LEAP "1e20"
    const double LARGEST_BOUND "1e280"  # one more leap cannot overflow


cdef struct WeightedValue:
    double value
    double weight


cdef inline index move_to_front(
    double* values, index count, double pivot, bint ties_too
) noexcept nogil:
    cdef index i, front = 0
    cdef double value
    for i in range(count):
        value = values[i]
        values[i] = values[front]
        values[front] = value
        front += value <= pivot if ties_too else value < pivot
    return front


cdef inline double lower_median(double* values, index count) noexcept nogil:
    """Of count >= 1 values, none of them NaN. Reorders them."""
    cdef index front, rank = (count - 1) // 2
    cdef double a, b, pivot
    while count > 1:
        a, b = values[0], values[count - 1]
        pivot = max(min(a, b), min(max(a, b), values[count // 2]))
        front = move_to_front(values, count, pivot, False)
        if front == 0:
            front = move_to_front(values, count, pivot, True)
            if rank < front:
                return pivot
        if rank < front:
            count = front
        else:
            values += front
            count -= front
            rank -= front
    return values[0]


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


cdef inline int compare_doubles(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*>first)[0], b = (<const double*>second)[0]
    return (a > b) - (a < b)


cdef inline void sort(double* values, index count) noexcept nogil:
    qsort(values, count, sizeof(double), compare_doubles)


cdef inline void sort_weighted(WeightedValue* items, index count) noexcept nogil:
    qsort(items, count, sizeof(WeightedValue), compare_doubles)
