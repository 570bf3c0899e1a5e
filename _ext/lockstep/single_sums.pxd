# sums.pxi in single precision, and the Gaussian's weights there.

from lockstep.limits cimport BLOCK_ROWS, LEAST_PIVOT_SHARE, MOST_COLUMNS, MOST_ENTRIES  # no-cython-lint
from runtime.linalg cimport packed  # no-cython-lint
from simd.lanes cimport ACCUMULATORS, by_size, index, inlined, outlined  # no-cython-lint
from simd.singles cimport splat, vabs, vec, vexp, vmax, vmin, vsqrt, where_less  # no-cython-lint

cdef extern from * nogil:
    const double LEAST_LOG_WEIGHT "-40.0"  # no row counts from here, and no product is subnormal


cdef struct Terms:
    vec score
    vec h_eta_eta
    vec scale_score
    vec h_eta_scale
    vec h_scale_scale


include "objective/gaussian_terms.pxi"
include "lockstep/sums.pxi"


cdef inline outlined weigh_rows(vec power, index count, vec* r, vec* weight) noexcept nogil:
    """Also draws in the residuals whose weight is nil."""
    cdef vec slope = power * splat(-0.5), bound = vsqrt(splat(LEAST_LOG_WEIGHT) / slope)
    cdef index row
    for row in range(count):
        r[row] = vmax(vmin(r[row], bound), -bound)
        weight[row] = vexp(slope * r[row] * r[row])
