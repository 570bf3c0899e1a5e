# Standardised coefficients put to use: predictions, the design, and the user's coefficients.

from design.dataset cimport Array
from design.predictor cimport design_entries, linear_predictor, prediction_errors
from design.scaling cimport LARGEST_VALUE, Scaling, to_user
from fitting.batch cimport Stack, replicate_of
from runtime.context cimport new_vectors, poll
from simd.lanes cimport LANES, clamp, groups_of, index, vec
from sums.rows cimport BLOCK, Rows, blocks_of, store_group
from sums.rows cimport predict as predict_rows


cdef Scaling scaling_of(const double[:, :, ::1] scaling, bint intercept, bint polynomial) noexcept:
    """Of the first replicate."""
    cdef double* centre = <double*>&scaling[0, 0, 0]
    return Scaling(intercept, polynomial, scaling.shape[2] - 1, centre, centre + scaling.shape[2])


cdef inline void next_scaling(Scaling* scaling) noexcept nogil:
    scaling.centre += 2 * (scaling.predictors + 1)
    scaling.spread += 2 * (scaling.predictors + 1)


def to_user_coefficients(
    double[:, :, ::1] coef not None, const int[::1] columns not None,
    const double[:, :, ::1] scaling not None, bint intercept, bint polynomial, bint differences,
):
    cdef Scaling each = scaling_of(scaling, intercept, polynomial)
    cdef index replicate, i
    with nogil:
        for replicate in range(coef.shape[0]):
            for i in range(coef.shape[1]):
                to_user(&each, &columns[0], coef.shape[2], &coef[replicate, i, 0], differences)
            next_scaling(&each)


def predict(
    const double[:, ::1] coef not None, const int[::1] columns not None,
    const double[:, :, ::1] scaling not None, bint intercept, bint polynomial, x,
):
    cdef Scaling each = scaling_of(scaling, intercept, polynomial)
    cdef Stack points = stack_of(x, 3)
    cdef Array source
    cdef index replicate, block, first, groups, g, n = x.shape[1]
    cdef double[:, ::1] out = empty((coef.shape[0], n))
    cdef vec eta[BLOCK]
    with nogil:
        for replicate in range(coef.shape[0]):
            source = replicate_of(&points, replicate)
            for block in range(blocks_of(groups_of(n))):
                first = block * BLOCK
                groups = min(<index>BLOCK, groups_of(n) - first)
                linear_predictor(
                    &each, &columns[0], &coef[replicate, 0], coef.shape[1], &source, n, first,
                    groups, eta,
                )
                for g in range(groups):
                    store_group(&out[replicate, 0], first + g, n, eta[g])
            next_scaling(&each)
    return out.base


def predict_with_errors(
    const double[::1] coef not None, const double[:, ::1] root not None,
    const int[::1] columns not None, const double[:, :, ::1] scaling not None, bint intercept,
    bint polynomial, x,
):
    cdef Host host = Host(None, None)
    cdef Scaling first = scaling_of(scaling, intercept, polynomial)
    cdef Array source = stack_of(x[None], 3).first
    cdef index block, start, g, j, n = len(x), p = columns.shape[0]
    cdef double[:, ::1] out = empty((2, n))
    cdef vec eta[BLOCK]
    cdef vec error[BLOCK]
    cdef Rows rows
    if not coef.shape[0] == root.shape[0] == root.shape[1] == p:
        raise ValueError("the coefficients and their root must be those of the columns")
    rows.z, rows.p, rows.stride, rows.offset = new_vectors(&host.context, BLOCK * p), p, p, NULL
    host.finish()
    with nogil:
        for block in range(blocks_of(groups_of(n))):
            start = block * BLOCK
            rows.groups = min(<index>BLOCK, groups_of(n) - start)
            for j in range(p):
                for g in range(rows.groups):
                    rows.z[g * p + j] = design_entries(&first, &source, n, start + g, columns[j])
            predict_rows(&rows, 0, rows.groups, &coef[0], eta)
            prediction_errors(&rows, &root[0, 0], error)
            for g in range(rows.groups):
                store_group(&out[0, 0], start + g, n, clamp(eta[g], LARGEST_VALUE))
                store_group(&out[1, 0], start + g, n, error[g])
            poll(&host.context, BLOCK * LANES * p * p)
            if host.context.stopped:
                break
    host.finish()
    return out.base


def design(
    const int[::1] columns not None, const double[:, :, ::1] scaling not None, bint intercept,
    bint polynomial, x,
):
    cdef Scaling first = scaling_of(scaling, intercept, polynomial)
    cdef Array source = stack_of(x[None], 3).first
    cdef index g, j, n = len(x)
    cdef double[:, ::1] out = empty((columns.shape[0], n))
    with nogil:
        for g in range(groups_of(n)):
            for j in range(columns.shape[0]):
                store_group(&out[j, 0], g, n, design_entries(&first, &source, n, g, columns[j]))
    return out.base.T
