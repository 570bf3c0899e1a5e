# A sweep: one pass over the rows that yields a matrix, a vector and some totals.
#
# Block by block it predicts eta, lets a `Fill` turn that into weights, and adds up the weighted
# products of the columns. Slabs of blocks are summed apart and then added in order, so the result
# does not depend on how many threads took part.

from libc.string cimport memset

from runtime.context cimport ROW_WORK, Context, for_each_slab, new_vectors
from simd.lanes cimport LANES, index, splat, vec
from sums.products cimport TOTALS, Block, add_block, add_totals, sums_groups
from sums.rows cimport (
    BLOCK, SLAB, Rows, coefficient_count, predict, predict_log_scale_ratio, slabs_of
)

# Sets the block's three weights and its totals, which start at 0.
ctypedef void (*Fill)(const void* parameters, const Rows* rows, Block* block) noexcept nogil


cdef struct Sweeper:
    Context* context
    vec* slab_sums


cdef struct Sweep:
    const Rows* rows
    const double* coef
    Fill fill
    const void* parameters
    vec* sums
    bint totals_only  # the rest of the sums is left at 0


cdef inline double* new_sums(Context* context, index p) noexcept nogil:
    return <double*>new_vectors(context, sums_groups(p))


cdef inline void open_sweeper(
    Sweeper* sweeper, Context* context, index groups, index p
) noexcept nogil:
    sweeper.context = context
    sweeper.slab_sums = NULL
    if groups > SLAB:
        sweeper.slab_sums = new_vectors(context, slabs_of(groups) * sums_groups(p))


cdef inline void sweep_slab(void* job, index slab) noexcept nogil:
    cdef const Sweep* task = <Sweep*>job
    cdef const Rows* rows = task.rows
    cdef index i, first = slab * SLAB, end = min(first + SLAB, rows.groups)
    cdef index size = sums_groups(coefficient_count(rows))
    cdef Block block
    block.first, block.memo.count = first, 0
    if task.totals_only:
        memset(task.sums + slab * size, 0, size * sizeof(vec))
    while block.first < end:
        block.groups = min(<index>BLOCK, end - block.first)
        if task.coef != NULL:
            predict(rows, block.first, block.groups, task.coef, block.eta)
            if rows.q:
                predict_log_scale_ratio(
                    rows, block.first, block.groups, task.coef, block.log_scale_ratio)
        for i in range(TOTALS):
            block.totals[i] = splat(0)
        task.fill(task.parameters, rows, &block)
        if task.totals_only:
            add_totals(coefficient_count(rows), &block, <double*>(task.sums + slab * size))
        elif task.sums != NULL:
            add_block(rows, &block, task.sums + slab * size, block.first == first)
        block.first += BLOCK


cdef inline void run_sweep(Sweeper* sweeper, Sweep* task) noexcept nogil:
    cdef const Rows* rows = task.rows
    cdef vec* sums = task.sums
    cdef index slab, i, slabs = slabs_of(rows.groups), size = sums_groups(coefficient_count(rows))
    cdef index work = min(rows.groups, <index>SLAB) * LANES * (size * LANES + ROW_WORK)
    if slabs > 1 and sums != NULL:
        task.sums = sweeper.slab_sums
    for_each_slab(sweeper.context, sweep_slab, task, slabs, work)
    if slabs > 1 and sums != NULL:
        for i in range(size):
            sums[i] = task.sums[i]
        for slab in range(1, slabs):
            for i in range(size):
                sums[i] += task.sums[slab * size + i]


cdef inline void sweep(
    Sweeper* sweeper, const Rows* rows, const double* coef, Fill fill, const void* parameters,
    double* sums,
) noexcept nogil:
    """Without `coef` nothing is predicted, and without `sums` nothing is added up."""
    cdef Sweep task = Sweep(rows, coef, fill, parameters, <vec*>sums, False)
    run_sweep(sweeper, &task)


cdef inline void sweep_totals(
    Sweeper* sweeper, const Rows* rows, const double* coef, Fill fill, const void* parameters,
    double* sums,
) noexcept nogil:
    """As `sweep`, but it adds up only the totals, and so saves the products of the columns."""
    cdef Sweep task = Sweep(rows, coef, fill, parameters, <vec*>sums, True)
    run_sweep(sweeper, &task)
