# The linear predictor of finished fits, at any rows. It works in standardised coordinates, where
# raw powers of a year or a timestamp do not cancel.

from design.dataset cimport Array, read_group
from design.scaling cimport LARGEST_VALUE, Scaling, design_column, predictor_of
from simd.lanes cimport clamp, index, splat, vec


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
