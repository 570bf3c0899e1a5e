# The rows of a regression, laid out for vector code: in groups of LANES, column by column.

from libc.math cimport trunc
from libc.string cimport memcpy

from simd.lanes cimport (
    ABREAST, LANES, SPECIALISED, by_size, clamp, in_runs, index, inlined, splat, vec
)

cdef enum:
    BLOCK = 256 // LANES  # groups handled at a time, so that their terms stay in the first cache
    SLAB = 32 * BLOCK  # groups in one thread's task: some tens of microseconds

cdef extern from * nogil:
    const double LARGEST_LOG_SCALE_RATIO "50.0"  # past the digits of a double, and still finite


cdef struct Memo:
    # What a family may keep from one block of a slab for the next, within one pass.
    index count  # of its own items; 0 at the first block
    double space[2200]  # three interpolants: a pass evaluates at most three powers


cdef struct Saturated:
    # Each row's own best fit under the narrow count family, which depends on no parameter.
    vec log_density
    vec eta  # 0 where that would be infinite


cdef struct Rows:
    vec* z  # the design: group g of column j is z[g * stride + j]
    index stride
    index p  # the leading columns in use
    bint intercept  # column 0 is exactly 1 wherever the weight is positive
    index groups
    double total_weight
    vec* weight  # frequencies; 0 in padding and dropped rows, whose other entries are harmless
    vec* y
    vec* offset  # these three may be NULL
    vec* trials
    Saturated* saturated
    # A variance model: log sigma varies with q more columns, laid out as z is. Else q is 0.
    vec* w
    index w_stride
    index q


cdef inline index coefficient_count(const Rows* rows) noexcept nogil:
    """Those of eta, and then those of log sigma apart from its constant."""
    return rows.p + rows.q


cdef inline index blocks_of(index groups) noexcept nogil:
    return (groups + BLOCK - 1) // BLOCK


cdef inline index slabs_of(index groups) noexcept nogil:
    return (groups + SLAB - 1) // SLAB


cdef inline double* design_row(const Rows* rows, index row) noexcept nogil:
    """Column j of the row is at design_row(rows, row)[j * LANES]."""
    return <double*>(rows.z + row // LANES * rows.stride) + row % LANES


cdef inline double at_row(const vec* column, index row) noexcept nogil:
    return (<const double*>column)[row]


cdef inline double majority_of(double n, index p) noexcept nogil:
    """floor((n + p + 1) / 2), the count that gives a regression its highest breakdown point."""
    return min(trunc(0.5 * (n + p + 1)), n)


cdef inline double majority(const Rows* rows) noexcept nogil:
    return majority_of(rows.total_weight, rows.p)


cdef inline inlined predict_sized(
    index p, const vec* z, index stride, index groups, const double* coef, vec* eta
) noexcept nogil:
    cdef vec a[SPECIALISED]
    cdef vec value
    cdef index g, j
    for j in range(p):
        a[j] = splat(coef[j])
    for g in range(groups):
        value = a[0] * z[0]
        for j in range(1, p):
            value += a[j] * z[j]
        eta[g] = value
        z += stride


cdef inline inlined predict_wide(
    index count, index first, index p, const vec* z, index stride, const double* coef, vec* eta
) noexcept nogil:
    """A few groups, which share each load of a coefficient."""
    cdef vec value[ABREAST]
    cdef index j, k
    for k in range(count):
        value[k] = splat(0)
    for j in range(p):
        for k in range(count):
            value[k] += coef[j] * z[(first + k) * stride + j]
    for k in range(count):
        eta[first + k] = value[k]


cdef inline void predict(
    const Rows* rows, index first, index groups, const double* coef, vec* eta
) noexcept nogil:
    """The linear predictor of some groups, offset included."""
    cdef const vec* z = rows.z + first * rows.stride
    cdef index g, p = rows.p
    if p <= SPECIALISED:
        by_size(predict_sized, p, z, rows.stride, groups, coef, eta)
    else:
        in_runs(predict_wide, groups, p, z, rows.stride, coef, eta)
    if rows.offset != NULL:
        for g in range(groups):
            eta[g] += rows.offset[first + g]


cdef inline void predict_log_scale_ratio(
    const Rows* rows, index first, index groups, const double* coef, vec* out
) noexcept nogil:
    """Of each row's sigma to the typical one. `coef` is as for `predict`, and goes on past p."""
    cdef vec value
    cdef index g, j
    for g in range(groups):
        value = splat(0)
        for j in range(rows.q):
            value += coef[rows.p + j] * rows.w[(first + g) * rows.w_stride + j]
        out[g] = clamp(value, LARGEST_LOG_SCALE_RATIO)


cdef inline void store_group(double* target, index group, index n, vec values) noexcept nogil:
    """Into a plain array of n rows."""
    if (group + 1) * LANES <= n:
        memcpy(target + group * LANES, &values, sizeof(vec))
    else:
        memcpy(target + group * LANES, &values, (n - group * LANES) * sizeof(double))
