# Rows that share one value, as in a rating or an amount that is often zero. A continuous law could
# close in on them until its likelihood is infinite, so they get no vote.

from libc.math cimport INFINITY, fabs

from simd.lanes cimport LANES, index, largest, splat, total, vabs, vec, vmax, where_less, where_zero
from sums.rows cimport at_row

cdef enum:
    CANDIDATES = 4  # find every value that holds over a fifth of the weight

cdef extern from * nogil:
    # Values are tied if they differ by the rounding of some sums of the large ones. The largest
    # may be a fill value, and so may any past this size; those say nothing of the others' digits.
    const double TIE_TOLERANCE "1e-12"
    const double LARGEST_ORDINARY "1e3"


cdef inline double tie_tolerance(const vec* values, const vec* weight, index groups) noexcept nogil:
    """For values in the user's units."""
    cdef vec size, value, bound = splat(INFINITY)
    cdef index g
    for _ in range(2):
        size = splat(0)
        for g in range(groups):
            value = where_zero(weight[g], size, vabs(values[g]))
            size = vmax(where_less(value, bound, value, size), size)
        bound = splat(largest(size))
    return TIE_TOLERANCE * min(largest(size), LARGEST_ORDINARY)


cdef inline void find_frequent_values(
    const vec* values, const vec* weight, index groups, double tolerance, double* found
) noexcept nogil:
    """By the counters of Misra and Gries (1982). They may hold rare values too."""
    cdef double counts[CANDIDATES]
    cdef double value, count, spent
    cdef index row, k, least
    for k in range(CANDIDATES):
        found[k] = counts[k] = 0
    for row in range(groups * LANES):
        value, count, least = at_row(values, row), at_row(weight, row), 0
        for k in range(CANDIDATES):
            if fabs(value - found[k]) <= tolerance:
                counts[k] += count
                break
            least = k if counts[k] < counts[least] else least
        else:
            spent = min(counts[least], count)
            for k in range(CANDIDATES):
                counts[k] -= spent
            if count > spent:
                found[least], counts[least] = value, count - spent


cdef inline bint withdraw_tied_votes(
    const vec* values, const vec* weight, index groups, double least_weight, vec* vote
) noexcept nogil:
    """Of the commonest value, if it holds over the least weight. Returns whether it does."""
    cdef double candidates[CANDIDATES]
    cdef double tied_value = 0, most = least_weight, count
    cdef vec tolerance = splat(tie_tolerance(values, weight, groups)), tied, zero = splat(0)
    cdef index g, k
    find_frequent_values(values, weight, groups, largest(tolerance), candidates)
    for k in range(CANDIDATES):
        tied = zero
        for g in range(groups):
            tied += where_less(tolerance, vabs(values[g] - candidates[k]), zero, weight[g])
        count = total(tied)
        if count > most or (count == most > least_weight and candidates[k] < tied_value):
            most, tied_value = count, candidates[k]
    if most == least_weight:
        return False
    for g in range(groups):
        vote[g] = where_less(tolerance, vabs(values[g] - tied_value), weight[g], zero)
    return True
