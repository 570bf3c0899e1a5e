# Standardised coordinates: each predictor and the response less a centre, over a spread.
#
# Design column 0 is the intercept, if there is one. A polynomial's columns are the powers of its
# standardised predictor; without an intercept each is also multiplied by the raw predictor.

from libc.math cimport fabs

from simd.lanes cimport clamp, index, splat, vec


cdef struct Coordinates:
    bint intercept
    bint polynomial
    index predictors
    double* centre  # one per predictor, then the response's
    double* spread


cdef inline index predictor_of(const Coordinates* frame, index column) noexcept nogil:
    """-1 for the intercept."""
    if frame.intercept and column == 0:
        return -1
    return 0 if frame.polynomial else column - frame.intercept


cdef inline double lead_size(const Coordinates* frame) noexcept nogil:
    return 1 if frame.intercept else fabs(frame.centre[0]) + frame.spread[0]


cdef inline vec design_column(const Coordinates* frame, index column, vec x) noexcept nogil:
    """From the values x of the column's predictor. Always finite."""
    cdef index predictor = predictor_of(frame, column)
    cdef vec value = clamp((x - frame.centre[predictor]) * (1 / frame.spread[predictor]), 1e306)
    cdef vec product
    if not frame.polynomial:
        return value
    product = splat(1) if frame.intercept else clamp(x * (1 / lead_size(frame)), 1e306)
    for _ in range(column):
        product = clamp(product * value, 1e306)
    return product


cdef inline void shift_polynomial(double* coef, index width, double shift) noexcept nogil:
    """Turn the coefficients of f(t) into those of f(t + shift)."""
    cdef index i, k
    for i in range(width - 1):
        for k in range(width - 2, i - 1, -1):
            coef[k] += shift * coef[k + 1]


cdef inline void to_user(
    const Coordinates* frame, const int* columns, index width, double* coef, bint differences
) noexcept nogil:
    """In place. NaN marks an aliased column. With `differences` the map is linear."""
    cdef double unit = frame.spread[frame.predictors], size
    cdef index j, predictor
    if frame.polynomial:
        for j in range(width - 1, -1, -1):
            if coef[j] != coef[j]:
                width = j
        shift_polynomial(coef, width, -frame.centre[0] / frame.spread[0])
        size = unit / lead_size(frame)
        for j in range(width):
            coef[j] = coef[j] * size if coef[j] != 0 else 0
            size /= frame.spread[0]
    else:
        for j in range(frame.intercept, width):
            predictor = predictor_of(frame, columns[j])
            if coef[j] == coef[j] and coef[j] != 0:
                if frame.intercept:
                    coef[0] -= coef[j] * (frame.centre[predictor] / frame.spread[predictor])
                coef[j] = coef[j] * unit / frame.spread[predictor]
        if frame.intercept:
            coef[0] *= unit
    if frame.intercept and not differences:
        coef[0] += frame.centre[frame.predictors]


cdef inline void from_user(
    const Coordinates* frame, const int* columns, index width, double* coef
) noexcept nogil:
    cdef double unit = frame.spread[frame.predictors], size
    cdef index j, predictor
    if frame.intercept:
        coef[0] -= frame.centre[frame.predictors]
    if frame.polynomial:
        size = lead_size(frame) / unit
        for j in range(width):
            coef[j] *= size
            size *= frame.spread[0]
        shift_polynomial(coef, width, frame.centre[0] / frame.spread[0])
        return
    for j in range(frame.intercept, width):
        predictor = predictor_of(frame, columns[j])
        if frame.intercept:
            coef[0] += coef[j] * frame.centre[predictor]
        coef[j] *= frame.spread[predictor] / unit
    if frame.intercept:
        coef[0] /= unit
