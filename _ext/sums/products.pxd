# Weighted sums of the design's columns and of their products, over one block of rows.
#
# With z a row of the design, the sums are one array:
#
#     sum(matrix_weight z z')   packed, p rows
#     sum(border_weight z)      then totals[0]: so far a packed matrix of p + 1 rows
#     sum(vector_weight z)      then totals[1]: a vector of p + 1 entries
#     totals[2], totals[3]
#
# The last row and entry are where a dispersion parameter joins the coefficients. Each kind of pass
# names its four totals in an enum. With a variance model, p counts its columns too.

from libc.string cimport memset

from runtime.linalg cimport packed
from simd.lanes cimport (
    ACCUMULATORS, LANES, SPECIALISED, by_size, groups_of, index, inlined, prefetch, splat, total,
    totals, vec,
)
from sums.rows cimport BLOCK, Memo, Rows, coefficient_count

cdef enum:
    TOTALS = 4
    # A tile of the matrix fills half of the accumulators.
    TILE_ROWS = 2 + ACCUMULATORS // 12
    TILE_COLUMNS = 4  # a tile may read this many vectors past the last column
    TILE_GROUPS = TILE_ROWS * TILE_COLUMNS // LANES


cdef struct Block:
    index first  # group
    index groups
    vec eta[BLOCK]
    vec matrix_weight[BLOCK]
    vec border_weight[BLOCK]
    vec vector_weight[BLOCK]
    vec totals[TOTALS]
    # Only with a variance model, for its columns. They meet z with the border's weights.
    vec log_scale_ratio[BLOCK]
    vec scale_matrix_weight[BLOCK]
    vec scale_vector_weight[BLOCK]
    Memo memo


cdef inline index vector_at(index p) noexcept nogil:
    return packed(p + 1)


cdef inline index total_at(index p, index which) noexcept nogil:
    return vector_at(p) - 1 if which == 0 else vector_at(p) + p + which - 1


cdef inline index sums_size(index p) noexcept nogil:
    return total_at(p, TOTALS - 1) + 1


cdef inline index sums_groups(index p) noexcept nogil:
    return groups_of(sums_size(p))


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
            left = block.matrix_weight[g] * column
            for j in range(p):
                if j <= i:
                    add_product(running, packed(i) + j - start, left, z[j] if j else one)
            add_product(running, packed(p) + i - start, block.border_weight[g], column)
            add_product(running, vector_at(p) + i - start, block.vector_weight[g], column)
        z += stride
    for i in range(TOTALS):
        add_product(running, total_at(p, i) - start, block.totals[i], one)
    for i in range(ACCUMULATORS // LANES):
        g = start // LANES + i
        if g < sums_groups(p):
            left = totals(running + i * LANES)
            sums[g] = left if fresh else sums[g] + left


cdef inline inlined add_narrow(
    index p, const vec* z, index stride, const Block* block, vec* sums, bint fresh
) noexcept nogil:
    """For a constant p <= SPECIALISED and an intercept."""
    # Spelled out, since compilers do not unroll a loop around a loop of unknown length.
    add_band(p, 0, z, stride, block, sums, fresh)
    if sums_size(p) > ACCUMULATORS:
        add_band(p, ACCUMULATORS, z, stride, block, sums, fresh)
    if sums_size(p) > 2 * ACCUMULATORS:
        add_band(p, 2 * ACCUMULATORS, z, stride, block, sums, fresh)
    if sums_size(p) > 3 * ACCUMULATORS:
        add_band(p, 3 * ACCUMULATORS, z, stride, block, sums, fresh)
    if sums_size(p) > 4 * ACCUMULATORS:
        add_band(p, 4 * ACCUMULATORS, z, stride, block, sums, fresh)
    if sums_size(p) > 5 * ACCUMULATORS:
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
    index p, const vec* z, index stride, const Block* block, index height, double* sums
) noexcept nogil:
    """Tiled. The left factor's `height` rows are the weighted z, the border and the vector."""
    cdef vec left[BLOCK * TILE_ROWS]
    cdef vec tile[TILE_GROUPS]
    cdef const char* next_block = <const char*>(z + block.groups * stride)
    cdef const char* ahead = next_block
    cdef index band_number, band, tile_number, column, row, i, j, g
    cdef index span = block.groups * stride * sizeof(vec)
    for band_number in range((height - 1) // TILE_ROWS + 1):
        band = band_number * TILE_ROWS
        for i in range(TILE_ROWS):
            row = band + i
            if row < p:
                for g in range(block.groups):
                    left[g * TILE_ROWS + i] = block.matrix_weight[g] * z[g * stride + row]
            else:
                for g in range(block.groups):
                    left[g * TILE_ROWS + i] = (
                        block.border_weight[g] if row == p else block.vector_weight[g])
        for tile_number in range((min(band + TILE_ROWS, p) - 1) // TILE_COLUMNS + 1):
            column = tile_number * TILE_COLUMNS
            if ahead - next_block >= span:
                ahead = next_block + span - block.groups * sizeof(vec)
            ahead = multiply_tile(left, z + column, stride, block.groups, tile, ahead)
            for i in range(min(<index>TILE_ROWS, height - band)):
                row = band + i
                for j in range(min(<index>TILE_COLUMNS, min(row + 1, p) - column)):
                    sums[packed(row) + column + j] += (<double*>tile)[i * TILE_COLUMNS + j]


cdef inline double sum_of_products(const vec* left, const vec* right, index groups) noexcept nogil:
    cdef vec running = splat(0)
    cdef index g
    for g in range(groups):
        running += left[g] * right[g]
    return total(running)


cdef inline void add_column_sums(
    const vec* weight, const vec* z, index stride, index columns, index groups, double* out
) noexcept nogil:
    """Adds each column's weighted sum to `out`. LANES columns share a pass and a reduction."""
    cdef vec running[LANES]
    cdef index offsets[LANES]
    cdef vec sums
    cdef index g, i, number, first
    for number in range(groups_of(columns)):
        first = number * LANES
        for i in range(LANES):
            running[i], offsets[i] = splat(0), min(first + i, columns - 1)
        for g in range(groups):
            for i in range(LANES):
                running[i] += weight[g] * z[g * stride + offsets[i]]
        sums = totals(running)
        for i in range(min(<index>LANES, columns - first)):
            out[first + i] += (<double*>&sums)[i]


cdef inline void add_row(
    const Rows* rows, const Block* block, const vec* with_z, const vec* with_w, index count,
    double* out,
) noexcept nogil:
    """One row of the sums: some weights against every column of z, and `count` columns of w."""
    cdef const vec* z = rows.z + block.first * rows.stride
    cdef const vec* w = rows.w + block.first * rows.w_stride
    add_column_sums(with_z, z, rows.stride, rows.p, block.groups, out)
    add_column_sums(with_w, w, rows.w_stride, count, block.groups, out + rows.p)


cdef inline void add_variance_columns(
    const Rows* rows, const Block* block, double* sums
) noexcept nogil:
    """Everything after the first p rows of the matrix."""
    cdef vec with_z[BLOCK]
    cdef vec with_w[BLOCK]
    cdef vec column
    cdef index g, j, q = rows.q, k = coefficient_count(rows)
    for j in range(q):
        for g in range(block.groups):
            column = rows.w[(block.first + g) * rows.w_stride + j]
            with_z[g] = block.border_weight[g] * column
            with_w[g] = block.scale_matrix_weight[g] * column
        add_row(rows, block, with_z, with_w, j + 1, sums + packed(rows.p + j))
    add_row(rows, block, block.border_weight, block.scale_matrix_weight, q, sums + packed(k))
    add_row(rows, block, block.vector_weight, block.scale_vector_weight, q, sums + vector_at(k))


cdef inline inlined add_totals(index k, const Block* block, double* sums) noexcept nogil:
    cdef index i
    for i in range(TOTALS):
        sums[total_at(k, i)] += total(block.totals[i])


cdef inline inlined add_block(
    const Rows* rows, const Block* block, vec* sums, bint fresh
) noexcept nogil:
    """Adds the block to `sums`, or overwrites them if they are `fresh`."""
    cdef const vec* z = rows.z + block.first * rows.stride
    cdef index p = rows.p, k = coefficient_count(rows)
    if p <= SPECIALISED and rows.intercept and k == p:
        by_size(add_narrow, p, z, rows.stride, block, sums, fresh)
        return
    if fresh:
        memset(sums, 0, sums_groups(k) * sizeof(vec))
    add_wide(p, z, rows.stride, block, p + 2 if k == p else p, <double*>sums)
    if k > p:
        add_variance_columns(rows, block, <double*>sums)
    add_totals(k, block, <double*>sums)
