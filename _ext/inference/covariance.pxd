# The default covariance of the coefficients: a sandwich whose scores are corrected for leverage.
# docs/inference.md gives the formulas.

from inference.cluster_meat cimport find_cluster_meat, sum_cluster_scores
from inference.corrections cimport describe_rows, find_room
from inference.sandwich cimport LEAST_ROOM, SCORE, Sandwich, multiply
from runtime.context cimport Context, poll
from runtime.linalg cimport factor, packed, solve
from simd.lanes cimport index, splat, vec, vmax, vsqrt, where_less, where_zero
from sums.products cimport Block
from sums.rows cimport Rows
from sums.sweep cimport sweep


cdef struct MeatInput:
    const Sandwich* sandwich
    bint corrects  # the scores for leverage


cdef inline void absorb_sampling_weights(Sandwich* sandwich) noexcept nogil:
    """Each row becomes one draw, whose terms are its weight times its own."""
    cdef vec weight
    cdef index g
    for g in range(sandwich.rows.groups):
        weight = sandwich.rows.weight[g]
        sandwich.score[g] *= weight
        sandwich.scale_score[g] *= weight
        sandwich.h_eta_eta[g] *= weight
        sandwich.irls_weight[g] *= weight
        sandwich.is_drawn[g] = where_zero(weight, splat(0), splat(1))
    sandwich.sampling_weight, sandwich.rows.weight = sandwich.rows.weight, sandwich.is_drawn


cdef inline void fill_meat(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    cdef const Sandwich* sandwich = (<const MeatInput*>parameters).sandwich
    cdef bint corrects = (<const MeatInput*>parameters).corrects
    cdef vec f, score, scale_score, squares = splat(0)
    cdef index g, at
    for g in range(block.groups):
        at = block.first + g
        f, score, scale_score = rows.weight[at], sandwich.score[at], sandwich.scale_score[at]
        if corrects:
            score *= sandwich.inflation[at]
        if corrects and sandwich.lacks_room:
            score = where_less(
                splat(LEAST_ROOM), sandwich.room[at], score,
                sandwich.typical_score * vsqrt(vmax(sandwich.score_variance[at], splat(0))),
            )
        block.matrix_weight[g], block.border_weight[g] = f * score * score, f * score * scale_score
        block.scale_matrix_weight[g] = f * scale_score * scale_score
        block.vector_weight[g] = block.scale_vector_weight[g] = splat(0)
        squares += block.scale_matrix_weight[g]
    block.totals[0] = squares


cdef inline void find_independent_meat(Sandwich* sandwich, bint corrects) noexcept nogil:
    cdef MeatInput source = MeatInput(sandwich, corrects)
    cdef index i, j, size = sandwich.size
    sweep(sandwich.sweeper, &sandwich.rows, NULL, fill_meat, &source, sandwich.sums)
    for i in range(size):
        for j in range(i + 1):
            sandwich.meat[i * size + j] = sandwich.meat[j * size + i] = sandwich.sums[packed(i) + j]


cdef inline void find_bread(Sandwich* sandwich) noexcept nogil:
    cdef Context* context = sandwich.sweeper.context
    cdef double* row
    cdef index i, j, size = sandwich.size
    sandwich.conditioning = max(factor(size, sandwich.hessian), sandwich.conditioning)
    for i in range(sandwich.rows.p):
        row = sandwich.bread + i * size
        for j in range(size):
            row[j] = i == j
        solve(size, sandwich.hessian, row, row)
        poll(context, size * size)
        if context.stopped:
            return


cdef inline void multiply_out(const Sandwich* sandwich, double* out) noexcept nogil:
    """out, (p, p), becomes bread * meat * bread'."""
    cdef Context* context = sandwich.sweeper.context
    cdef index i, j, p = sandwich.rows.p, size = sandwich.size
    for i in range(p):
        if context.stopped:
            return
        multiply(size, size, sandwich.meat, size, sandwich.bread + i * size, sandwich.column)
        multiply(size, i + 1, sandwich.bread, size, sandwich.column, out + i * p)
        for j in range(i):
            out[j * p + i] = out[i * p + j]
        poll(context, 2 * size * size)


cdef inline void find_covariance(Sandwich* sandwich) noexcept nogil:
    if sandwich.counts_rows:
        absorb_sampling_weights(sandwich)
    find_room(sandwich)
    describe_rows(sandwich)
    if sandwich.clusters.exist:
        find_cluster_meat(sandwich)
    else:
        find_independent_meat(sandwich, True)
    find_bread(sandwich)
    multiply_out(sandwich, sandwich.covariance)


cdef inline void find_plain_covariance(Sandwich* sandwich, double* out) noexcept nogil:
    """After `find_covariance`: the sandwich without any correction for a small sample."""
    if sandwich.clusters.exist:
        sum_cluster_scores(sandwich, SCORE, 1)
    else:
        find_independent_meat(sandwich, False)
    multiply_out(sandwich, out)
