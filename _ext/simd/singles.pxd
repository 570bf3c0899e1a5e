# Vectors of floats, under the same names as the vectors of doubles, so that one source file can be
# compiled for both. Every constant that is not a whole number must go through `splat`.

from simd.lanes cimport ABREAST, LANES, index, inlined, vec as doubles
from simd.vecmath cimport LOG2_E

cdef extern from "simd/lanes.h" nogil:
    ctypedef double vec "single"

    vec splat "single_splat"(double x)
    vec where_less "single_where_less"(vec a, vec b, vec x, vec y)
    vec vmin "single_min"(vec a, vec b)
    vec vmax "single_max"(vec a, vec b)
    vec vabs "single_abs"(vec a)
    vec vsqrt "single_sqrt"(vec a)
    doubles widened_half(vec a, int half)
    bint is_any "single_any"(vec mask)
    vec low_bits_to_exponent "single_low_bits_to_exponent"(vec a)

cdef extern from * nogil:
    const double LARGEST_SINGLE "1e12"  # sums of the squares of such numbers are finite floats

cdef enum:
    SINGLE_LANES = 2 * LANES


cdef inline float* lanes_of(const vec* a) noexcept nogil:
    return <float*>a


cdef inline vec where(vec mask, vec x, vec y) noexcept nogil:
    """A mask holds 1 or 0 in each lane."""
    return where_less(splat(0), mask, x, y)


cdef inline vec is_less(vec a, vec b) noexcept nogil:
    return where_less(a, b, splat(1), splat(0))


cdef inline inlined exp2_in_place(index count, vec* x) noexcept nogil:
    """2 ** x within 3e-7, for |x| <= 120 and up to ABREAST vectors. The series is Chebyshev's."""
    cdef const double* series = [1.0, 0.693147181, 0.24022349, 0.0555038101, 0.00966636852]
    cdef vec rounder = splat((3 << 22) + 127)  # rounds x, and adds the exponent's bias
    cdef vec biased[ABREAST]
    cdef vec r[ABREAST]
    cdef index i, k
    for k in range(count):
        biased[k] = x[k] + rounder
    for k in range(count):
        r[k], x[k] = x[k] - (biased[k] - rounder), splat(0.00133813025)
    for i in range(4, -1, -1):
        for k in range(count):
            x[k] = x[k] * r[k] + splat(series[i])
    for k in range(count):
        x[k] *= low_bits_to_exponent(biased[k])


cdef inline vec vexp(vec x) noexcept nogil:
    x *= splat(LOG2_E)
    exp2_in_place(1, &x)
    return x
