# Vectors of floats, under the same names as the vectors of doubles, so that one source file can be
# compiled for both. Every constant that is not a whole number must go through `splat`.

from simd.lanes cimport LANES

cdef extern from "simd/lanes.h" nogil:
    ctypedef double vec "single"

    vec splat "single_splat"(double x)
    vec where_less "single_where_less"(vec a, vec b, vec x, vec y)
    vec vmin "single_min"(vec a, vec b)
    vec vmax "single_max"(vec a, vec b)
    vec vabs "single_abs"(vec a)
    vec vsqrt "single_sqrt"(vec a)
    bint is_any "single_any"(vec mask)
    vec low_bits_to_exponent "single_low_bits_to_exponent"(vec a)

cdef enum:
    SINGLE_LANES = 2 * LANES


cdef inline float* lanes_of(const vec* a) noexcept nogil:
    return <float*>a


cdef inline vec where(vec mask, vec x, vec y) noexcept nogil:
    """A mask holds 1 or 0 in each lane."""
    return where_less(splat(0), mask, x, y)


cdef inline vec is_less(vec a, vec b) noexcept nogil:
    return where_less(a, b, splat(1), splat(0))


cdef inline vec vexp(vec x) noexcept nogil:
    """For |x| <= 80, within 1 ulp and the rounding of x. The polynomial is a Chebyshev fit."""
    cdef vec rounder = splat(12582912.0 + 127), exponent = x * splat(1.4426950408889634)
    cdef vec biased = exponent + rounder
    cdef vec r = exponent - (biased - rounder)
    return low_bits_to_exponent(biased) * (1 + r * (splat(0.693147188) + r * (
        splat(0.240226508) + r * (splat(0.055503571) + r * (splat(0.009618081) + r * (
            splat(0.001339088) + r * splat(0.000154536)))))))
