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
        ABREAST

    void by_size(...)
    void in_runs(...)

    vec splat(double x)
    double lane(vec a, index i)
    index low_bits(const vec* a, index i)  # of lane i
    vec where_less(vec a, vec b, vec x, vec y)
    # These two return b where either argument is NaN.
    vec vmin(vec a, vec b)
    vec vmax(vec a, vec b)
    vec vabs(vec a)
    vec vsqrt(vec a)
    # The shuffles that are one instruction at every width. A pair is two neighbouring lanes.
    vec firsts_of_pairs(vec a, vec b)  # a0 b0 a2 b2 ...
    vec seconds_of_pairs(vec a, vec b)
    vec even_pairs(vec a, vec b)  # those of a, and then those of b
    vec odd_pairs(vec a, vec b)
    vec unaligned(const double* first)
    vec spaced(const char* first, index step)
    vec gathered(const double** tables, index entry)
    # Writes the lanes of a whose key is strictly between the bounds, and returns their number. It
    # may overwrite up to LANES values.
    index pack_between(double* out, vec a, vec key, double low, double high)
    vec widened(const float* first)
    void narrow(float* first, vec a)
    vec lookup16(const double* table, vec low_bits)
    vec times_power_of_two(vec a, vec floored)
    vec low_bits_to_exponent(vec a)
    vec exponent_to_low_bits(vec a)

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)
    const double INTEGER_BIAS "0x1p52"  # adding it rounds a number into the low bits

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
    cdef vec shift = splat(INTEGER_BIAS)
    return where_less(a, shift, (a + shift) - shift, a)


cdef inline vec sums_within_pairs(vec a, vec b) noexcept nogil:
    return firsts_of_pairs(a, b) + seconds_of_pairs(a, b)


cdef inline vec sums_of_pairs(vec a, vec b) noexcept nogil:
    return even_pairs(a, b) + odd_pairs(a, b)


cdef inline double total(vec a) noexcept nogil:
    for _ in range(LANES // 4):
        a = sums_of_pairs(a, a)
    return lane(a, 0) + lane(a, 1)


cdef inline vec totals(const vec* a) noexcept nogil:
    """Lane i is the total of a[i]: far cheaper than LANES separate totals."""
    if LANES == 2:
        return sums_within_pairs(a[0], a[1])
    cdef vec low = sums_of_pairs(sums_within_pairs(a[0], a[1]), sums_within_pairs(a[2], a[3]))
    if LANES == 4:
        return low
    return sums_of_pairs(
        low, sums_of_pairs(sums_within_pairs(a[4], a[5]), sums_within_pairs(a[6], a[7])))


cdef inline inlined transpose(vec* a) noexcept nogil:
    """LANES vectors, in place."""
    cdef vec before[LANES]
    cdef index i, half = LANES // 2
    for i in range(half):
        a[2 * i], a[2 * i + 1] = (
            firsts_of_pairs(a[2 * i], a[2 * i + 1]), seconds_of_pairs(a[2 * i], a[2 * i + 1]))
    for _ in range(LANES // 4):
        for i in range(LANES):
            before[i] = a[i]
        for i in range(half):
            a[i] = even_pairs(before[i // 2 * 4 + i % 2], before[i // 2 * 4 + i % 2 + 2])
            a[i + half] = odd_pairs(before[i // 2 * 4 + i % 2], before[i // 2 * 4 + i % 2 + 2])


cdef inline double largest(vec a) noexcept nogil:
    for _ in range(LANES // 4):
        a = vmax(even_pairs(a, a), odd_pairs(a, a))
    return max(lane(a, 0), lane(a, 1))
