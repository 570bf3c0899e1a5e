# Each row's leverage, and what follows from it: how far the fit has shrunk the row's score, and how
# much that score varies under the model.

from libc.math cimport sqrt

from inference.sandwich cimport LEAST_ROOM, Sandwich
from runtime.context cimport poll
from runtime.linalg cimport copy, factor, packed
from simd.lanes cimport LANES, index, largest, splat, total, vec, vmax, vmin
from simd.vecmath cimport vexp, vlog
from sums.lengths cimport find_directions, squared_lengths
from sums.products cimport Block, total_at
from sums.rows cimport BLOCK, Rows, blocks_of
from sums.sweep cimport sweep

cdef enum:  # the totals of the pass that gives the leverages
    SUM_OF_IRLS_WEIGHTS
    SUM_OF_ETA_CURVATURES
    SUM_OF_SQUARED_ETA_SCORES


cdef inline void fill_irls_products(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const Sandwich* sandwich = <const Sandwich*>parameters
    cdef vec f, weights = splat(0), curvatures = splat(0), squares = splat(0)
    cdef index g, at
    for g in range(block.groups):
        at = block.first + g
        f = rows.weight[at]
        block.matrix_weight[g] = f * sandwich.irls_weight[at]
        block.border_weight[g] = block.vector_weight[g] = splat(0)
        weights += block.matrix_weight[g]
        curvatures += f * sandwich.h_eta_eta[at]
        squares += f * sandwich.score[at] * sandwich.score[at]
    block.totals[SUM_OF_IRLS_WEIGHTS], block.totals[SUM_OF_ETA_CURVATURES] = weights, curvatures
    block.totals[SUM_OF_SQUARED_ETA_SCORES] = squares


cdef inline void find_room(Sandwich* sandwich) noexcept nogil:
    cdef Rows leading = sandwich.rows
    cdef double* sums = sandwich.sums
    cdef double* directions = sandwich.directions
    cdef const vec* weight
    cdef vec* room
    cdef index block, first, groups, g, p = leading.p
    leading.q = 0
    sweep(sandwich.sweeper, &leading, NULL, fill_irls_products, sandwich, sums)
    sandwich.conditioning = factor(p, sums)
    copy(sandwich.gram_factors, sums, packed(p))
    find_directions(p, sums, directions)
    for block in range(blocks_of(leading.groups)):
        first = block * BLOCK
        groups = min(<index>BLOCK, leading.groups - first)
        weight, room = sandwich.irls_weight + first, sandwich.room + first
        squared_lengths(&leading, first, groups, directions, room)
        for g in range(groups):
            room[g] = 1 - weight[g] * room[g]
        poll(sandwich.sweeper.context, groups * LANES * packed(p))
        if sandwich.sweeper.context.stopped:
            return


cdef inline void describe_rows(Sandwich* sandwich) noexcept nogil:
    """After `find_room`, whose totals it reads: the rest of what is kept of each row."""
    cdef Sandwich local = sandwich[0]  # so that the compiler knows that no store changes it
    cdef index g, p = local.rows.p
    cdef const double* sums = local.sums
    cdef double curvature_per_weight = (
        sums[total_at(p, SUM_OF_ETA_CURVATURES)] / sums[total_at(p, SUM_OF_IRLS_WEIGHTS)])
    # A robust fit leans about 1 + beta times as hard on a row that it accepts, so this is HC2 at
    # beta = 0 and HC3 from 1.
    cdef double exponent = -0.5 * (1 + min(local.beta, 1.0))
    cdef vec variance, room, expected = splat(0), least_room = splat(1)
    for g in range(local.rows.groups):
        variance = local.irls_weight[g]
        local.curvature_noise[g] = local.h_eta_eta[g] - curvature_per_weight * variance
        if local.log_scale_ratio != NULL:
            variance *= vexp(-local.unit_exponent * local.log_scale_ratio[g])
        if local.counts_rows:
            variance *= local.sampling_weight[g]
        local.score_variance[g] = variance
        room = vmax(local.room[g], splat(LEAST_ROOM))  # a weight under 1 allows a leverage over 1
        least_room = vmin(room, least_room)
        expected += local.rows.weight[g] * variance * room
        local.inflation[g] = exponent * vlog(room)
    for g in range(local.rows.groups):  # apart, since long chains overlap only in a short body
        local.inflation[g] = vexp(local.inflation[g])
    sandwich.lacks_room = largest(-least_room) == -LEAST_ROOM
    sandwich.typical_score = sqrt(
        sums[total_at(p, SUM_OF_SQUARED_ETA_SCORES)] / max(total(expected), 1e-300))
