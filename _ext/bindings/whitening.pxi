# The rows of data with precision weights, made ready to be fitted. See models/linear/whitening.py.

from libc.string cimport memcpy

from design.dataset cimport (
    Array, Dataset, locate, locate_used_predictors, open_probes, read_group
)
from design.predictor cimport design_entries
from design.scaling cimport Scaling, predictor_of
from fitting.batch cimport Batch, Stack, is_design_shared, point_to_replicate, replicate_of
from runtime.linalg cimport copy
from simd.lanes cimport groups_of, index, vec
from sums.rows cimport BLOCK, blocks_of, store_group


def robust_scaling(data_sets, bint polynomial):
    cdef Host host = Host(None, None)
    cdef Batch batch
    cdef Dataset data
    describe_data(data_sets, gaussian_family(), polynomial, None, &batch, &data)
    cdef index replicate, predictors = data.scaling.predictors
    cdef double[:, :, ::1] scaling = empty((batch.replicates, 2, predictors + 1))
    off_centre = empty((batch.replicates, predictors), INDEX)
    cdef index* counts = <index*>address_of(off_centre)
    cdef double unused
    data.context = &host.context
    point_to_replicate(&batch, &data, 0)
    open_probes(&data)
    host.finish()
    with nogil:
        for replicate in range(batch.replicates):
            point_to_replicate(&batch, &data, replicate)
            data.scaling.centre = &scaling[replicate, 0, 0]
            data.scaling.spread = &scaling[replicate, 1, 0]
            data.rows_off_centre = counts + replicate * predictors
            if replicate and is_design_shared(&batch):
                copy(data.scaling.centre, &scaling[0, 0, 0], 2 * (predictors + 1))
                memcpy(data.rows_off_centre, counts, predictors * sizeof(index))
            else:
                locate_used_predictors(&data, batch.used_columns)
            locate(
                &data, &data.y, 0, data.scaling.intercept, &scaling[replicate, 0, predictors],
                &unused,
            )
            data.scaling.spread[predictors] = 1
    return scaling.base, off_centre


def whitened_design(
    const int[::1] columns not None, const double[:, :, ::1] scaling not None, bint intercept,
    bint polynomial, x, factors,
):
    cdef Scaling each = scaling_of(scaling, intercept, polynomial)
    cdef Stack points = stack_of(x, 3), all_factors = stack_of(factors, 2)
    cdef Array source, factor
    cdef index replicate, block, g, j, predictor, n = x.shape[1]
    cdef double[:, :, ::1] out = empty((scaling.shape[0], columns.shape[0], n))
    cdef vec value
    with nogil:
        for replicate in range(scaling.shape[0]):
            source, factor = replicate_of(&points, replicate), replicate_of(&all_factors, replicate)
            for block in range(blocks_of(groups_of(n))):
                for j in range(columns.shape[0]):
                    predictor = predictor_of(&each, columns[j])
                    for g in range(block * BLOCK, min((block + 1) * BLOCK, groups_of(n))):
                        value = design_entries(&each, &source, n, g, columns[j])
                        if predictor >= 0:  # a gap becomes NaN, for the fit to notice
                            value += 0 * read_group(&source, g, predictor, n)
                        store_group(
                            &out[replicate, j, 0], g, n, value * read_group(&factor, g, 0, n))
            next_scaling(&each)
    return out.base.transpose(0, 2, 1)
