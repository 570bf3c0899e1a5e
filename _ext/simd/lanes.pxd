# The vector type. Cython takes `vec` for a double, so ordinary arithmetic on it becomes vector
# code. Two rules follow: assign a scalar through `splat`, and divide only a vec by a vec.
#
# A "group" is LANES consecutive rows, and is the unit in which the kernels count rows.

ctypedef Py_ssize_t index

cdef extern from "simd/lanes.h" nogil:
    ctypedef double vec
    ctypedef void inlined
    ctypedef void outlined

    enum:
        LANES
        ACCUMULATORS

    void by_size(...)

    vec splat(double x)
    double lane(vec a, index i)
    vec where_less(vec a, vec b, vec x, vec y)
    # These two return b where either argument is NaN.
    vec vmin(vec a, vec b)
    vec vmax(vec a, vec b)
    vec vabs(vec a)
    vec vsqrt(vec a)
    vec evens(vec a, vec b)
    vec odds(vec a, vec b)
    vec spaced(const char* first, index step)
    vec gathered(const double** tables, index entry)
    vec widened(const float* first)
    void narrow(float* first, vec a)
    vec lookup16(const double* table, vec low_bits)
    vec times_power_of_two(vec a, vec floored)
    vec low_bits_to_exponent(vec a)
    vec exponent_to_low_bits(vec a)

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)

cdef enum:
    SPECIALISED = 9  # the largest size that `by_size` takes


cdef inline index groups_of(index rows) noexcept nogil:
    return (rows + LANES - 1) // LANES


cdef inline vec clamp(vec a, double bound) noexcept nogil:
    return vmax(vmin(a, splat(bound)), splat(-bound))


cdef inline vec where_zero(vec a, vec x, vec y) noexcept nogil:
    """x where the non-negative a is zero, and y elsewhere."""
    return where_less(splat(0), a, y, x)


cdef inline vec nearest_integer(vec a) noexcept nogil:
    """For 0 <= a; doubles from 2**52 up are integers already."""
    cdef vec shift = splat(4503599627370496.0)
    return where_less(a, shift, (a + shift) - shift, a)


cdef inline vec pair_sums(vec a, vec b) noexcept nogil:
    return evens(a, b) + odds(a, b)


cdef inline double total(vec a) noexcept nogil:
    if LANES == 8:
        a = pair_sums(a, a)
    if LANES >= 4:
        a = pair_sums(a, a)
    return lane(a, 0) + lane(a, 1)


cdef inline vec totals(const vec* a) noexcept nogil:
    """Lane i is the total of a[i]: far cheaper than LANES separate totals."""
    if LANES == 2:
        return pair_sums(a[0], a[1])
    cdef vec low = pair_sums(pair_sums(a[0], a[1]), pair_sums(a[2], a[3]))
    if LANES == 4:
        return low
    return pair_sums(low, pair_sums(pair_sums(a[4], a[5]), pair_sums(a[6], a[7])))


cdef inline inlined transpose(vec* a) noexcept nogil:
    """LANES vectors, in place."""
    cdef vec before[LANES]
    cdef index i
    for _ in range(3 if LANES == 8 else LANES // 2):
        for i in range(LANES):
            before[i] = a[i]
        for i in range(LANES // 2):
            a[i] = evens(before[2 * i], before[2 * i + 1])
            a[i + LANES // 2] = odds(before[2 * i], before[2 * i + 1])


cdef inline double largest(vec a) noexcept nogil:
    if LANES == 8:
        a = vmax(evens(a, a), odds(a, a))
    if LANES >= 4:
        a = vmax(evens(a, a), odds(a, a))
    return max(lane(a, 0), lane(a, 1))
