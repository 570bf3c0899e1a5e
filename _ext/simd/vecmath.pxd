# exp and log on vectors, within 3 ulp unless stated. The polynomials are Chebyshev fits.

from libc.math cimport M_LN2, M_SQRT2

from simd.lanes cimport (
    ABREAST, INTEGER_BIAS, LANES, exponent_to_low_bits, index, inlined, lookup16,
    low_bits_to_exponent, splat, times_power_of_two, vec, vmax, vmin, where_less,
)

cdef extern from * nogil:
    const double ATANH_RANGE "0.17"  # of `atanh_tail`
    const double LOG2_E "1.4426950408889634"
    const double HALF_LOG_TWO_PI "0.9189385332046728"
    # log 2 in two parts. The first has so few bits that its product with an exponent is exact.
    const double LOG_TWO_HIGH "0.6931471803691238"
    const double LOG_TWO_LOW "1.9082149292705877e-10"
    const double EXPONENT_BIAS "1023.0"  # of a double
    const double SIGNED_BIAS "0x1.8p52"  # as INTEGER_BIAS, for numbers of either sign

    const double LARGEST_EXPONENT "700.0"  # exp of it is 1e304, which leaves room for a factor
    const double VANISHING_EXPONENT "(-709.0)"  # where `exp_in_range` gives exactly 0
    # Between this and its negative, the product of two weights is neither infinite nor subnormal.
    const double LARGEST_LOG_WEIGHT "345.0"
    const double LARGEST_LOG_ARGUMENT "1e307"  # `vlog` doubles its argument on the way
    # Stand-ins for 0 and infinity, where a quotient, a logarithm or a sum has to stay finite.
    const double NEAR_ZERO "1e-300"
    const double NEAR_INFINITY "1e300"


cdef struct Exponential:
    vec value
    vec less_one  # without cancellation, as from expm1


cdef inline Exponential scaled_rise(vec scale, vec rise) noexcept nogil:
    """scale * (1 + rise), for a power of 2 and the expm1 of what is left of the argument."""
    cdef Exponential result
    result.value = scale * rise + scale
    result.less_one = scale * rise + (scale - 1)
    return result


cdef inline Exponential exp_in_range(vec x) noexcept nogil:
    """For -709 <= x <= 709. The low end gives exactly 0."""
    cdef double rounder = SIGNED_BIAS + EXPONENT_BIAS
    cdef vec biased = x * LOG2_E + rounder
    cdef vec k = biased - rounder
    cdef vec r = x - k * LOG_TWO_HIGH - k * LOG_TWO_LOW
    cdef vec r2 = r * r
    cdef vec r4 = r2 * r2
    cdef vec low = (0.5000000000000001 + r * 0.16666666666666669) + r2 * (
        0.04166666666662413 + r * 0.008333333333330062)
    cdef vec high = (0.0013888888917213717 + r * 0.00019841269863053618) + r2 * (
        2.4801521295954376e-05 + r * 2.7557268459997064e-06) + r4 * (
        2.7620088445409746e-07 + r * 2.510038549551032e-08)
    return scaled_rise(low_bits_to_exponent(biased), r + r2 * (low + r4 * high))


cdef inline Exponential exp_pair(vec x) noexcept nogil:
    """exp(x) and exp(x) - 1. They stop growing at LARGEST_EXPONENT."""
    return exp_in_range(vmin(vmax(x, splat(VANISHING_EXPONENT)), splat(LARGEST_EXPONENT)))


cdef inline vec vexp(vec x) noexcept nogil:
    return exp_pair(x).value


cdef inline vec root_of_two(vec biased) noexcept nogil:
    """2 ** (j / 16), for the j in the low bits. Only with eight lanes."""
    cdef const double* roots = [
        1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916, 1.189207115002721,
        1.241857812073484, 1.2968395546510096, 1.3542555469368927, 1.4142135623730951,
        1.4768261459394993, 1.5422108254079407, 1.6104903319492543, 1.681792830507429,
        1.7562521603732995, 1.8340080864093424, 1.9152065613971474,
    ]
    return lookup16(roots, biased)


cdef inline Exponential exp_weight(vec x) noexcept nogil:
    """For x <= LARGEST_EXPONENT. It is exactly 0 from -LARGEST_LOG_WEIGHT down.

    It trades digits for speed: its error is up to 2 + |x| / 2 ulp, and 40 in `less_one` near 0.
    """
    cdef vec least = splat(-LARGEST_LOG_WEIGHT)
    if LANES < 8:
        return exp_in_range(where_less(least, x, x, splat(VANISHING_EXPONENT)))

    # Eight lanes can look up 2 ** (j / 16) in one instruction, which halves the polynomial. The
    # argument is reduced in one step, whose error is under the rounding that x already has.
    cdef double rounder = SIGNED_BIAS / 16
    x = vmax(x, least - 1)
    cdef vec biased = x * LOG2_E + rounder
    cdef vec k = biased - rounder
    cdef vec r = x - k * M_LN2
    cdef vec r2 = r * r
    cdef vec series = (0.5 + r * 0.16666666665301144) + r2 * (
        0.041666666664959766 + r * 0.008333449724528355 + r2 * 0.0013889034377693012)
    cdef vec scale = times_power_of_two(root_of_two(biased), k)
    return scaled_rise(where_less(least, x, scale, splat(0)), r + r2 * series)


cdef inline inlined quick_exp2(index count, const vec* x, Exponential* out) noexcept nogil:
    """2 ** x to 12 digits, for up to ABREAST vectors. It stays at 2 ** -400 from there down."""
    cdef const double* short_series = [
        0.6931471805599453, 0.24022650691319414, 0.05550410866027587, 0.009618317140580765,
        0.0013333744338239965,
    ]
    cdef const double* long_series = [
        0.6931471805599453, 0.2402265069581299, 0.055504108664760424, 0.009618129159402558,
        0.0013333558179043112, 0.00015403455852453838, 1.525268684626772e-05,
        1.3255224878668817e-06, 1.0203121063391729e-07,
    ]
    cdef const double* series = short_series if LANES == 8 else long_series
    cdef double rounder = SIGNED_BIAS / 16 if LANES == 8 else SIGNED_BIAS + EXPONENT_BIAS
    cdef vec r[ABREAST]
    cdef vec scale[ABREAST]
    cdef vec rise[ABREAST]
    cdef vec whole
    cdef index i, k, last = 4 if LANES == 8 else 8
    for k in range(count):
        r[k] = vmax(x[k], splat(-400))
    for k in range(count):
        scale[k] = r[k] + rounder
    for k in range(count):
        whole = scale[k] - rounder
        r[k] -= whole
        scale[k] = (
            times_power_of_two(root_of_two(scale[k]), whole) if LANES == 8
            else low_bits_to_exponent(scale[k]))
        rise[k] = splat(series[last])
    for i in range(last - 1, -1, -1):
        for k in range(count):
            rise[k] = rise[k] * r[k] + series[i]
    for k in range(count):
        rise[k] *= r[k]
    for k in range(count):
        out[k] = scaled_rise(scale[k], rise[k])


cdef inline vec atanh_tail(vec s) noexcept nogil:
    """atanh(s) - s, for |s| <= 0.1716."""
    cdef vec t = s * s
    cdef vec t2 = t * t
    cdef vec low = (0.3333333333333333 + t * 0.20000000000000445) + t2 * (
        0.14285714285397716 + t * 0.11111111196783305)
    cdef vec high = (0.09090897721185992 + t * 0.07693125223970095) + t2 * (
        0.06634242840327213 + t * 0.06544814580337312)
    return s * t * (low + t2 * t2 * high)


cdef inline vec log_of_sum(double first, vec x) noexcept nogil:
    """log(first + x), for a `first` of 0 or 1. The sum is rounded only to find its exponent."""
    cdef vec biased = exponent_to_low_bits((first + x if first else x) * M_SQRT2)
    cdef vec k = biased - (INTEGER_BIAS + EXPONENT_BIAS)
    cdef vec power = low_bits_to_exponent(biased)
    cdef vec s = (x - (power - first)) / (x + (power + first if first else power))
    return k * LOG_TWO_HIGH + (2 * (s + atanh_tail(s)) + k * LOG_TWO_LOW)


cdef inline vec vlog(vec x) noexcept nogil:
    """For NEAR_ZERO <= x <= LARGEST_LOG_ARGUMENT."""
    return log_of_sum(0, x)


cdef inline vec bounded_log(vec x) noexcept nogil:
    """For any x, which it first brings into the range of `vlog`."""
    return vlog(vmin(vmax(x, splat(NEAR_ZERO)), splat(LARGEST_LOG_ARGUMENT)))


cdef inline vec vlog1p(vec x) noexcept nogil:
    """For -0.5 <= x <= LARGEST_LOG_ARGUMENT."""
    return log_of_sum(1, x)
