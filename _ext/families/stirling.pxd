# The log-gamma function, as the error of Stirling's formula:
#
#     log Gamma(x) = (x - 1/2) log x - x + log(2 pi) / 2 + error(x)
#
# Densities written with it keep their digits as a dispersion tends to 0, where differences of
# log-gammas would cancel.

from simd.lanes cimport index, largest, splat, vec, vmin, where_less
from simd.vecmath cimport NEAR_INFINITY, vlog, vlog1p

cdef enum:
    SHIFT = 8  # from here, seven terms of the series reach rounding


cdef struct Scaled:
    # A function of x, with x times its first derivative and x^2 times its second.
    vec value
    vec first
    vec second


cdef inline Scaled stirling_series(vec x) noexcept nogil:
    cdef const double* terms = [
        1 / 12.0, -1 / 360.0, 1 / 1260.0, -1 / 1680.0, 1 / 1188.0, -691 / 360360.0, 1 / 156.0
    ]
    cdef vec inverse = splat(1) / x, t = inverse * inverse
    cdef Scaled error
    cdef index i
    error.value = error.first = error.second = splat(0)
    for i in range(6, -1, -1):  # term i multiplies x ** -(2 i + 1)
        error.value = error.value * t + terms[i]
        error.first = error.first * t - (2 * i + 1) * terms[i]
        error.second = error.second * t + (2 * i + 1) * (2 * i + 2) * terms[i]
    error.value *= inverse
    error.first *= inverse
    error.second *= inverse
    return error


cdef inline Scaled stirling_error(vec x) noexcept nogil:
    """For 1e-200 <= x."""
    cdef vec limit = splat(SHIFT)
    if not largest(limit - x) > 0:
        return stirling_series(x)

    # Gamma(x + SHIFT) = Gamma(x) x P(x), where P is the product of x + 1, ..., x + SHIFT - 1.
    cdef vec small = vmin(x, limit), raised = small + limit
    cdef Scaled series = stirling_series(where_less(x, limit, raised, x)), error
    cdef vec product = splat(1), slope = splat(0), curvature = splat(0), factor
    cdef index i
    for i in range(1, SHIFT):
        factor = small + <double>i
        curvature = curvature * factor + 2 * slope
        slope = slope * factor + product
        product *= factor
    cdef vec share = small / raised, log_share = vlog(share), over = small / product
    cdef vec square = raised * raised
    slope, curvature = slope * over, curvature * over * small
    error.value = series.value - (small + 0.5) * log_share - limit + vlog(
        square * square * square * raised / product)
    error.first = share * (series.first - 0.5) - small * log_share - 0.5 - slope
    error.second = (
        share * share * (series.second + 0.5) + small * (share - 1) + 0.5 + slope * slope
        - curvature)
    error.value = where_less(x, limit, error.value, series.value)
    error.first = where_less(x, limit, error.first, series.first)
    error.second = where_less(x, limit, error.second, series.second)
    return error


cdef inline Scaled rising_error(vec x, const Scaled* at_x, vec k) noexcept nogil:
    """What is left of log Gamma(x + k) - log Gamma(x) after the terms of the form x log x - x.

    `at_x` is the Stirling error of x. The derivatives are in x.
    """
    cdef vec huge = splat(NEAR_INFINITY), total = vmin(x + k, huge)
    cdef vec share = x / total, rest = k / total
    cdef Scaled at_total = stirling_error(total), result
    result.value = at_total.value - at_x.value - 0.5 * vlog1p(vmin(k / x, huge))
    result.first = share * at_total.first - at_x.first + 0.5 * rest
    result.second = share * share * at_total.second - at_x.second - 0.5 * rest * (1 + share)
    return result
