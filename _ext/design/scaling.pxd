# The scaling to standardised coordinates: each predictor and the response less a centre, over a
# spread. It keeps every sum in range, whatever the user's units.
#
# Design column 0 is the intercept, if there is one. A polynomial's columns are the powers of its
# standardised predictor; without an intercept each is also multiplied by the raw predictor.

from libc.math cimport fabs

from simd.lanes cimport clamp, index, splat, vec

cdef extern from * nogil:
    const double LARGEST_VALUE "1e306"  # standardised values stop here, so that they stay finite


cdef struct Scaling:
    bint intercept
    bint polynomial
    index predictors
    double* centre  # one per predictor, then the response's
    double* spread


cdef inline index predictor_of(const Scaling* scaling, index column) noexcept nogil:
    """-1 for the intercept."""
    if scaling.intercept and column == 0:
        return -1
    return 0 if scaling.polynomial else column - scaling.intercept


cdef inline double response_spread(const Scaling* scaling) noexcept nogil:
    return scaling.spread[scaling.predictors]


cdef inline double raw_size(const Scaling* scaling) noexcept nogil:
    """What the raw predictor is divided by, in a polynomial without an intercept."""
    return 1 if scaling.intercept else fabs(scaling.centre[0]) + scaling.spread[0]


cdef inline vec design_column(const Scaling* scaling, index column, vec x) noexcept nogil:
    """From the values x of the column's predictor. Always finite."""
    cdef index predictor = predictor_of(scaling, column)
    cdef vec value = clamp(
        (x - scaling.centre[predictor]) * (1 / scaling.spread[predictor]), LARGEST_VALUE)
    cdef vec product
    if not scaling.polynomial:
        return value
    product = splat(1)
    if not scaling.intercept:
        product = clamp(x * (1 / raw_size(scaling)), LARGEST_VALUE)
    for _ in range(column):
        product = clamp(product * value, LARGEST_VALUE)
    return product


cdef inline void shift_polynomial(double* coef, index width, double shift) noexcept nogil:
    """Turn the coefficients of f(t) into those of f(t + shift)."""
    cdef index i, k
    for i in range(width - 1):
        for k in range(width - 2, i - 1, -1):
            coef[k] += shift * coef[k + 1]


cdef inline void to_user(
    const Scaling* scaling, const int* columns, index width, double* coef, bint differences
) noexcept nogil:
    """In place. NaN marks an aliased column. With `differences` the map is linear."""
    cdef double y_spread = response_spread(scaling), size
    cdef index j, predictor
    if scaling.polynomial:
        for j in range(width - 1, -1, -1):
            if coef[j] != coef[j]:
                width = j
        shift_polynomial(coef, width, -scaling.centre[0] / scaling.spread[0])
        size = y_spread / raw_size(scaling)
        for j in range(width):
            coef[j] = coef[j] * size if coef[j] != 0 else 0
            size /= scaling.spread[0]
    else:
        for j in range(scaling.intercept, width):
            predictor = predictor_of(scaling, columns[j])
            if coef[j] == coef[j] and coef[j] != 0:
                if scaling.intercept:
                    coef[0] -= coef[j] * (scaling.centre[predictor] / scaling.spread[predictor])
                coef[j] = coef[j] * y_spread / scaling.spread[predictor]
        if scaling.intercept:
            coef[0] *= y_spread
    if scaling.intercept and not differences:
        coef[0] += scaling.centre[scaling.predictors]


cdef inline void from_user(
    const Scaling* scaling, const int* columns, index width, double* coef
) noexcept nogil:
    """The inverse of `to_user`."""
    cdef double y_spread = response_spread(scaling), size
    cdef index j, predictor
    if scaling.intercept:
        coef[0] -= scaling.centre[scaling.predictors]
    if scaling.polynomial:
        size = raw_size(scaling) / y_spread
        for j in range(width):
            coef[j] *= size
            size *= scaling.spread[0]
        shift_polynomial(coef, width, scaling.centre[0] / scaling.spread[0])
        return
    for j in range(scaling.intercept, width):
        predictor = predictor_of(scaling, columns[j])
        if scaling.intercept:
            coef[0] += coef[j] * scaling.centre[predictor]
        coef[j] *= scaling.spread[predictor] / y_spread
    if scaling.intercept:
        coef[0] /= y_spread
