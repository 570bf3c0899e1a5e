# A sweep: one pass over the rows that yields a loss, a gradient and a matrix.
#
# Block by block it predicts eta, lets a `Fill` turn that into three weights per row, and adds up
# the weighted products of the columns. Slabs of blocks are summed apart and then added in order,
# so the result does not depend on how many threads took part.

from libc.string cimport memset

from runtime.context cimport Context, for_each_slab, allocate
from simd.lanes cimport (
    ACCUMULATORS, LANES, SPECIALISED, by_size, groups_of, index, inlined, prefetch, splat, total,
    totals, vec,
)
from runtime.linalg cimport packed

cdef enum:
    BLOCK = 256 // LANES  # in groups of LANES rows
    SLAB = 32 * BLOCK
    TILE_ROWS = 2 + ACCUMULATORS // 12
    TILE_COLUMNS = 4  # a tile may read this many vectors past the last column
    TILE_GROUPS = TILE_ROWS * TILE_COLUMNS // LANES


cdef struct Rows:
    vec* z  # group g of column j is z[g * stride + j]
    index stride
    index p  # the leading columns in use
    bint intercept  # column 0 is exactly 1 wherever the weight is positive
    index groups
    double total_weight
    vec* weight  # 0 in padding and dropped rows, whose other entries are harmless
    vec* y
    vec* offset  # these three may be NULL
    vec* trials
    vec* saturated


cdef struct Block:
    index first  # group
    index groups
    vec eta[BLOCK]
    vec square[BLOCK]  # multiplies z z'
    vec cross[BLOCK]  # multiplies z
    vec score[BLOCK]  # multiplies z
    vec corner  # these four are summed as they stand
    vec scale_score
    vec loss
    vec tally


ctypedef void (*Fill)(const void* context, const Rows* rows, Block* block) noexcept nogil


cdef struct Sweeper:
    Context* context
    vec* slab_sums


cdef struct Sweep:
    const Rows* rows
    const double* coef
    Fill fill
    const void* context
    vec* sums


# The sums of a sweep over p columns are, in order: the packed matrix of `square`, `cross`,
# `corner` (so far a packed matrix of p + 1 rows), `score`, `scale_score`, `loss` and `tally`.

cdef inline index pull_at(index p) noexcept nogil:
    return packed(p + 1)


cdef inline index loss_at(index p) noexcept nogil:
    return pull_at(p) + p + 1


cdef inline index tally_at(index p) noexcept nogil:
    return loss_at(p) + 1


cdef inline index sums_groups(index p) noexcept nogil:
    return groups_of(tally_at(p) + 1)


cdef inline double* new_sums(Context* context, index p) noexcept nogil:
    return <double*>allocate(context, sums_groups(p), sizeof(vec))


cdef inline vec* new_column(Context* context, index groups) noexcept nogil:
    return <vec*>allocate(context, groups, sizeof(vec))


cdef inline index slabs_of(index groups) noexcept nogil:
    return (groups + SLAB - 1) // SLAB


cdef inline void open_sweeper(Sweeper* sweeper, Context* context, index groups, index p) noexcept nogil:
    sweeper.context = context
    sweeper.slab_sums = NULL
    if groups > SLAB:
        sweeper.slab_sums = new_column(context, slabs_of(groups) * sums_groups(p))


cdef inline double* entry(const Rows* rows, index row) noexcept nogil:
    """Column j of the row is at entry(rows, row)[j * LANES]."""
    return <double*>(rows.z + row // LANES * rows.stride) + row % LANES


cdef inline inlined predict_sized(
    index p, const vec* z, index stride, index groups, const double* coef, vec* eta
) noexcept nogil:
    cdef vec a[SPECIALISED]
    cdef vec value
    cdef index g, j
    for j in range(p):
        a[j] = splat(coef[j])
    for g in range(groups):
        value = a[0] * z[0]
        for j in range(1, p):
            value += a[j] * z[j]
        eta[g] = value
        z += stride


cdef inline void predict(
    const Rows* rows, index first, index groups, const double* coef, vec* eta
) noexcept nogil:
    cdef const vec* z = rows.z + first * rows.stride
    cdef index g, j, p = rows.p
    cdef vec even, odd
    if p <= SPECIALISED:
        by_size(predict_sized, p, z, rows.stride, groups, coef, eta)
    else:
        for g in range(groups):
            even = splat(0)
            odd = coef[p - 1] * z[p - 1] if p % 2 else even
            for j in range(0, p - 1, 2):
                even += coef[j] * z[j]
                odd += coef[j + 1] * z[j + 1]
            eta[g] = even + odd
            z += rows.stride
    if rows.offset != NULL:
        for g in range(groups):
            eta[g] += rows.offset[first + g]


cdef inline inlined add_product(vec* running, index slot, vec a, vec b) noexcept nogil:
    if 0 <= slot < ACCUMULATORS:
        running[slot] += a * b


cdef inline inlined add_band(
    index p, index start, const vec* z, index stride, const Block* block, vec* sums, bint fresh
) noexcept nogil:
    """The sums from `start` on that fit in registers. The compiler drops all the others."""
    cdef vec running[ACCUMULATORS]
    cdef vec left, column
    cdef vec one = splat(1)  # stands for column 0, so that its products become additions
    cdef index g, i, j
    for i in range(ACCUMULATORS):
        running[i] = splat(0)
    for g in range(block.groups):
        for i in range(p):
            column = z[i] if i else one
            left = block.square[g] * column
            for j in range(p):
                if j <= i:
                    add_product(running, packed(i) + j - start, left, z[j] if j else one)
            add_product(running, packed(p) + i - start, block.cross[g], column)
            add_product(running, pull_at(p) + i - start, block.score[g], column)
        z += stride
    add_product(running, pull_at(p) - 1 - start, block.corner, one)
    add_product(running, loss_at(p) - 1 - start, block.scale_score, one)
    add_product(running, loss_at(p) - start, block.loss, one)
    add_product(running, tally_at(p) - start, block.tally, one)
    for i in range(ACCUMULATORS // LANES):
        g = start // LANES + i
        if g < sums_groups(p):
            left = totals(running + i * LANES)
            sums[g] = left if fresh else sums[g] + left


cdef inline inlined add_narrow(
    index p, const vec* z, index stride, const Block* block, vec* sums, bint fresh
) noexcept nogil:
    # Spelled out, since compilers do not unroll a loop around a loop of unknown length.
    add_band(p, 0, z, stride, block, sums, fresh)
    if tally_at(p) >= ACCUMULATORS:
        add_band(p, ACCUMULATORS, z, stride, block, sums, fresh)
    if tally_at(p) >= 2 * ACCUMULATORS:
        add_band(p, 2 * ACCUMULATORS, z, stride, block, sums, fresh)
    if tally_at(p) >= 3 * ACCUMULATORS:
        add_band(p, 3 * ACCUMULATORS, z, stride, block, sums, fresh)
    if tally_at(p) >= 4 * ACCUMULATORS:
        add_band(p, 4 * ACCUMULATORS, z, stride, block, sums, fresh)
    if tally_at(p) >= 5 * ACCUMULATORS:
        add_band(p, 5 * ACCUMULATORS, z, stride, block, sums, fresh)


cdef inline const char* multiply_tile(
    const vec* left, const vec* z, index stride, index groups, vec* tile, const char* ahead
) noexcept nogil:
    """Also prefetches from `ahead`, and returns how far that got."""
    cdef vec running[TILE_ROWS * TILE_COLUMNS]
    cdef index i, j
    for i in range(TILE_ROWS * TILE_COLUMNS):
        running[i] = splat(0)
    for _ in range(groups):
        for j in range(TILE_COLUMNS):
            for i in range(TILE_ROWS):
                running[i * TILE_COLUMNS + j] += left[i] * z[j]
        left += TILE_ROWS
        z += stride
        prefetch(ahead)
        ahead += sizeof(vec)
    for i in range(TILE_GROUPS):
        tile[i] = totals(running + i * LANES)
    return ahead


cdef inline void add_wide(
    index p, const vec* z, index stride, const Block* block, double* sums, bint fresh
) noexcept nogil:
    """A tiled product. Its left factor has p + 2 rows: square * z, then cross, then pull."""
    cdef vec left[BLOCK * TILE_ROWS]
    cdef vec tile[TILE_GROUPS]
    cdef const char* next_block = <const char*>(z + block.groups * stride)
    cdef const char* ahead = next_block
    cdef index band_number, band, tile_number, column, row, i, j, g
    cdef index span = block.groups * stride * sizeof(vec)
    if fresh:
        memset(sums, 0, sums_groups(p) * sizeof(vec))
    for band_number in range((p + 1) // TILE_ROWS + 1):
        band = band_number * TILE_ROWS
        for i in range(TILE_ROWS):
            row = band + i
            if row < p:
                for g in range(block.groups):
                    left[g * TILE_ROWS + i] = block.square[g] * z[g * stride + row]
            else:
                for g in range(block.groups):
                    left[g * TILE_ROWS + i] = block.cross[g] if row == p else block.score[g]
        for tile_number in range((min(band + TILE_ROWS, p) - 1) // TILE_COLUMNS + 1):
            column = tile_number * TILE_COLUMNS
            if ahead - next_block >= span:
                ahead = next_block + span - block.groups * sizeof(vec)
            ahead = multiply_tile(left, z + column, stride, block.groups, tile, ahead)
            for i in range(min(<index>TILE_ROWS, p + 2 - band)):
                row = band + i
                for j in range(min(<index>TILE_COLUMNS, min(row + 1, p) - column)):
                    sums[packed(row) + column + j] += (<double*>tile)[i * TILE_COLUMNS + j]
    sums[pull_at(p) - 1] += total(block.corner)
    sums[loss_at(p) - 1] += total(block.scale_score)
    sums[loss_at(p)] += total(block.loss)
    sums[tally_at(p)] += total(block.tally)


cdef inline void sweep_slab(void* job, index slab) noexcept nogil:
    cdef const Sweep* task = <Sweep*>job
    cdef const Rows* rows = task.rows
    cdef index p = rows.p, first = slab * SLAB, end = min(first + SLAB, rows.groups)
    cdef const vec* z
    cdef vec* sums
    cdef Block block
    block.first = first
    while block.first < end:
        block.groups = min(<index>BLOCK, end - block.first)
        if task.coef != NULL:
            predict(rows, block.first, block.groups, task.coef, block.eta)
        block.corner = block.scale_score = block.loss = block.tally = splat(0)
        task.fill(task.context, rows, &block)
        if task.sums != NULL:
            z = rows.z + block.first * rows.stride
            sums = task.sums + slab * sums_groups(p)
            if p <= SPECIALISED and rows.intercept:
                by_size(add_narrow, p, z, rows.stride, &block, sums, block.first == first)
            else:
                add_wide(p, z, rows.stride, &block, <double*>sums, block.first == first)
        block.first += BLOCK


cdef inline void sweep(
    Sweeper* sweeper, const Rows* rows, const double* coef, Fill fill, const void* context,
    double* sums,
) noexcept nogil:
    """Without `coef` nothing is predicted, and without `sums` nothing is added up."""
    cdef Sweep task = Sweep(rows, coef, fill, context, <vec*>sums)
    cdef index slab, i, slabs = slabs_of(rows.groups), size = sums_groups(rows.p)
    cdef index work = min(rows.groups, <index>SLAB) * LANES * (size * LANES + 100)
    if slabs > 1 and sums != NULL:
        task.sums = sweeper.slab_sums
    for_each_slab(sweeper.context, sweep_slab, &task, slabs, work)
    if slabs > 1 and sums != NULL:
        for i in range(size):
            (<vec*>sums)[i] = task.sums[i]
        for slab in range(1, slabs):
            for i in range(size):
                (<vec*>sums)[i] += task.sums[slab * size + i]
