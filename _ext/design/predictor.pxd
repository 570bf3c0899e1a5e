# The linear predictor of finished fits, at any rows. It works in standardised coordinates, where
# raw powers of a year or a timestamp do not cancel.

from design.dataset cimport Array, read_group
from design.scaling cimport LARGEST_VALUE, Scaling, design_column, predictor_of
from runtime.linalg cimport largest_entry
from simd.lanes cimport clamp, index, splat, vabs, vec, vmax, vsqrt
from sums.rows cimport BLOCK, Rows, predict


cdef inline vec design_entries(
    const Scaling* scaling, const Array* x, index n, index group, index column
) noexcept nogil:
    cdef index predictor = predictor_of(scaling, column)
    if predictor < 0:
        return splat(1)
    return design_column(scaling, column, read_group(x, group, predictor, n))


cdef inline void linear_predictor(
    const Scaling* scaling, const int* columns, const double* coef, index width, const Array* x,
    index n, index first, index groups, vec* out,
) noexcept nogil:
    """Standardised, for some groups of the n rows. A coefficient of 0 or NaN adds nothing.

    Fill values can overflow with both signs; either way the row is then as far off as can be.
    """
    cdef Scaling local = scaling[0]  # so that the compiler knows that no store changes it
    cdef Array source = x[0]
    cdef double factor
    cdef index g, j, column
    for g in range(groups):
        out[g] = splat(0)
    for j in range(width):
        factor, column = coef[j], columns[j]
        for g in range(groups if factor != 0 and factor == factor else 0):
            out[g] += factor * design_entries(&local, &source, n, first + g, column)
    for g in range(groups):
        out[g] = clamp(out[g], LARGEST_VALUE)


cdef inline void prediction_errors(const Rows* block, const double* root, vec* out) noexcept nogil:
    """The standard errors of one block's predictions. It overwrites the block's design.

    The coefficients' covariance is root' root, for a root of shape (p, p). Both it and each row are
    divided by their largest entry, so that no square overflows.
    """
    cdef vec part[BLOCK]
    cdef vec size[BLOCK]
    cdef vec shrink
    cdef vec* z
    cdef index g, j, p = block.p
    cdef double unit = max(largest_entry(root, p * p), 1e-300)
    for g in range(block.groups):
        z, size[g], out[g] = block.z + g * block.stride, splat(1e-300), splat(0)
        for j in range(p):
            size[g] = vmax(vabs(z[j]), size[g])
        shrink = splat(1) / size[g]
        for j in range(p):
            z[j] *= shrink
    for j in range(p):
        predict(block, 0, block.groups, root + j * p, part)
        for g in range(block.groups):
            part[g] *= 1 / unit
            out[g] += part[g] * part[g]
    for g in range(block.groups):
        out[g] = unit * size[g] * vsqrt(out[g])
