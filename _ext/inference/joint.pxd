# The degrees of freedom of several contrasts together, for independent rows: those of the Wishart
# matrix that varies as much as their estimated covariance. docs/inference.md gives the formula.
#
# Its inner products become plain sums of squares once the contrasts are orthonormal under them.

from libc.math cimport sqrt

from inference.contrasts cimport Contrasts
from inference.sandwich cimport MOST_BREAD_NOISE, Sandwich, add_multiple, multiply
from runtime.context cimport Context, poll
from runtime.linalg cimport LEAST_PIVOT, copy, dot, packed
from simd.lanes cimport LANES, index, splat, total, vec
from sums.products cimport Block
from sums.rows cimport BLOCK, Rows, blocks_of, predict
from sums.sweep cimport sweep


cdef inline void orthonormalise_rows(
    const Sandwich* sandwich, double* rows, index count, const double* metric
) noexcept nogil:
    """Gram-Schmidt, of (count, p) under a (p, p) metric. A row without length becomes 0."""
    cdef Context* context = sandwich.sweeper.context
    cdef double* image = sandwich.column
    cdef double* row
    cdef double length
    cdef index i, j, p = sandwich.rows.p
    for i in range(count):
        row = rows + i * p
        for _ in range(2):  # the second round removes what rounding left of the earlier rows
            multiply(p, p, metric, p, row, image)
            for j in range(i):
                add_multiple(row, -dot(rows + j * p, image, p), rows + j * p, p)
        length = dot(row, image, p)
        for j in range(p):
            row[j] *= 1 / sqrt(length) if length > LEAST_PIVOT else 0
        poll(context, 6 * p * p)
        if context.stopped:
            return


cdef inline void fill_variance_products(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const vec* variance = (<const Sandwich*>parameters).score_variance + block.first
    cdef index g
    for g in range(block.groups):
        block.matrix_weight[g] = rows.weight[block.first + g] * variance[g]
        block.border_weight[g] = block.vector_weight[g] = splat(0)


cdef inline void find_joint_influences(
    Contrasts* contrasts, index count, Sandwich* sandwich
) noexcept nogil:
    """Afterwards `matrix` is `through_meat`, made orthonormal under the model's meat."""
    cdef Rows leading = sandwich.rows
    cdef double* metric = sandwich.meat
    cdef double* contrast
    cdef index i, j, p = leading.p
    orthonormalise_rows(sandwich, contrasts.matrix, count, sandwich.covariance)
    for i in range(count):
        contrast = contrasts.matrix + i * p
        multiply(p, p, sandwich.bread, sandwich.size, contrast, contrasts.through_meat + i * p)
        multiply(p, p, sandwich.covariance, p, contrast, contrasts.through_bread + i * p)
        poll(sandwich.sweeper.context, 2 * p * p)
    leading.q = 0
    sweep(sandwich.sweeper, &leading, NULL, fill_variance_products, sandwich, sandwich.sums)
    for i in range(p):
        for j in range(i + 1):
            metric[i * p + j] = metric[j * p + i] = sandwich.sums[packed(i) + j]
    copy(contrasts.matrix, contrasts.through_meat, count * p)
    orthonormalise_rows(sandwich, contrasts.matrix, count, metric)


cdef inline double joint_dof(Contrasts* contrasts, index count, Sandwich* sandwich) noexcept nogil:
    """After `find_covariance`. It is not yet bounded."""
    cdef Context* context = sandwich.sweeper.context
    cdef const Rows* rows = &sandwich.rows
    cdef vec unit[BLOCK]  # a row's influence on one contrast, in each of the three forms
    cdef vec meat[BLOCK]
    cdef vec bread[BLOCK]
    cdef vec unit_squares[BLOCK]  # their sums of squares and products over the contrasts
    cdef vec meat_squares[BLOCK]
    cdef vec bread_squares[BLOCK]
    cdef vec products[BLOCK]
    cdef vec f, share, noise, squared_shares = splat(0), squared_noise = splat(0)
    cdef index block, first, groups, g, i, p = rows.p
    find_joint_influences(contrasts, count, sandwich)
    for block in range(blocks_of(rows.groups)):
        if context.stopped:
            break
        first = block * BLOCK
        groups = min(<index>BLOCK, rows.groups - first)
        for g in range(groups):
            unit_squares[g] = meat_squares[g] = bread_squares[g] = products[g] = splat(0)
        for i in range(count):
            predict(rows, first, groups, contrasts.matrix + i * p, unit)
            predict(rows, first, groups, contrasts.through_meat + i * p, meat)
            predict(rows, first, groups, contrasts.through_bread + i * p, bread)
            for g in range(groups):
                unit_squares[g] += unit[g] * unit[g]
                meat_squares[g] += meat[g] * meat[g]
                bread_squares[g] += bread[g] * bread[g]
                products[g] += meat[g] * bread[g]
        for g in range(groups):
            f, noise = rows.weight[first + g], sandwich.curvature_noise[first + g]
            share = sandwich.score_variance[first + g] * unit_squares[g]
            squared_shares += f * share * share
            squared_noise += f * (
                noise * meat_squares[g] * (noise * bread_squares[g])
                + noise * products[g] * (noise * products[g]))
        poll(context, 3 * count * p * groups * LANES)
    cdef double entries = packed(count), bread_noise = total(squared_noise) / entries
    if bread_noise > MOST_BREAD_NOISE:
        bread_noise = MOST_BREAD_NOISE
    return 1 / (total(squared_shares) / entries + bread_noise)
