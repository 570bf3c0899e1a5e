# The errors of a model without predictors, from each row's influence on one parameter at a time.
#
# The parameter is a regression on a constant, whose bread passes both of a row's scores unchanged.
# So one sample has the same errors as an intercept, a law's location and a mean vector.

from libc.math cimport sqrt

from inference.contrasts cimport Contrasts, find_errors, open_contrasts
from inference.covariance cimport find_covariance
from inference.sandwich cimport Sampling, Sandwich, open_sandwich
from runtime.context cimport Context, new_vectors, poll
from simd.lanes cimport LANES, groups_of, index, splat, total, vec
from sums.products cimport TILE_COLUMNS
from sums.rows cimport Rows
from sums.sweep cimport Sweeper, open_sweeper


cdef struct Sample:
    Sweeper sweeper
    Sandwich sandwich  # the caller fills its beta, its labels and its rows' terms
    Contrasts contrasts
    vec* frequency
    double error  # the results
    double dof  # not yet bounded


cdef inline void open_sample(Sample* sample, Context* context, Sampling sampling) noexcept nogil:
    cdef Sandwich* sandwich = &sample.sandwich
    cdef Rows* rows = &sandwich.rows
    cdef index g, groups = groups_of(sampling.n)
    open_sweeper(&sample.sweeper, context, groups, 1)
    open_sandwich(sandwich, &sample.sweeper, groups, 1, 0, sampling)
    open_contrasts(&sample.contrasts, sandwich, 1, 1)
    sample.frequency = new_vectors(context, groups)
    sandwich.size, sandwich.unit_exponent, sandwich.log_scale_ratio = 2, 0, NULL
    rows.groups, rows.p, rows.stride, rows.intercept = groups, 1, 1, True
    rows.q, rows.offset, rows.z = 0, NULL, new_vectors(context, groups + TILE_COLUMNS)
    if not context.stopped:
        for g in range(groups):
            rows.z[g] = splat(1)


cdef inline void find_as_intercept(Sample* sample) noexcept nogil:
    cdef Sandwich* sandwich = &sample.sandwich
    sandwich.rows.weight = sample.frequency
    # The first row of this matrix's inverse is (1, 1).
    sandwich.hessian[0], sandwich.hessian[1], sandwich.hessian[2] = 2, -1, 1
    sample.contrasts.matrix[0] = 1
    find_covariance(sandwich)
    find_errors(&sample.contrasts, 1, sandwich)
    sample.error, sample.dof = sample.contrasts.error[0], sample.contrasts.dof[0]


cdef inline void find_by_moments(Sample* sample) noexcept nogil:
    """For independent rows, once `find_as_intercept` has found their inflation.

    The influences on a scale or a shape are far from normal, so the degrees of freedom follow from
    how much their squares vary.
    """
    cdef const Sandwich* sandwich = &sample.sandwich
    cdef vec square, rows = splat(0), squares = splat(0), fourth_powers = splat(0)
    cdef index g
    for g in range(sandwich.rows.groups):
        square = sandwich.score[g] * sandwich.inflation[g]
        square *= square
        rows += sample.frequency[g]
        squares += sample.frequency[g] * square
        fourth_powers += sample.frequency[g] * square * square
    cdef double variance = total(squares)
    sample.error = sqrt(variance)
    sample.dof = 2 / max(total(fourth_powers) / (variance * variance) - 1 / total(rows), 0.0)
    poll(sample.sweeper.context, sandwich.rows.groups * LANES)
