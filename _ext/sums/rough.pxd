# Normal equations in single precision, for the search among starts of a wide model.
#
# Residuals and weights are still found in double precision, so the rounding is only a small share
# of each step, and later steps correct it.

from libc.string cimport memset

from runtime.context cimport Context, new_vectors
from runtime.linalg cimport packed
from simd.lanes cimport (
    LANES, SPECIALISED, clamp, index, inlined, narrow, splat, total, totals, vabs, vec, where_less
)
from simd.singles cimport (
    SINGLE_LANES, lanes_of, splat as single_splat, vec as single, widened_half
)
from sums.products cimport TILE_COLUMNS, TILE_GROUPS, TILE_ROWS, TOTALS, Block, sums_size, total_at
from sums.rows cimport SLAB, Rows
from sums.sweep cimport Fill, Sweeper, sweep

cdef enum:
    STRETCH_LENGTH = 1024 // SINGLE_LANES  # vectors of rows whose left factors fit the first cache

cdef extern from * nogil:
    # Between these, the products of a weight are neither subnormal nor infinite as floats.
    const double LEAST_SINGLE_WEIGHT "1e-25"
    const double LARGEST_SINGLE_WEIGHT "1e20"
    const double LARGEST_SINGLE_ENTRY "1e35"  # its square overflows, which fails the pass


cdef struct RoughRows:
    bint loaded  # otherwise the rest is not in use
    index length  # of a column, in vectors
    single* z  # column by column
    single* matrix_weight
    single* vector_weight

    # Of the current pass
    Fill fill
    const void* parameters
    vec* totals  # apart, since this may live in a Python object, which is not aligned for them


cdef inline void open_rough_rows(
    RoughRows* rough, Context* context, index groups, index p
) noexcept nogil:
    cdef index length = (min(groups, <index>SLAB) + 1) // 2
    if p > SPECIALISED:
        rough.z = <single*>new_vectors(context, length * (p + TILE_COLUMNS))
        rough.matrix_weight = <single*>new_vectors(context, length)
        rough.vector_weight = <single*>new_vectors(context, length)
        rough.totals = new_vectors(context, TOTALS)


cdef inline void load_rough_rows(RoughRows* rough, const Rows* rows) noexcept nogil:
    """Copies the design, which must have no far rows, to single precision.

    It does nothing for a narrow model, which has its own loops, or for rows that threads share.
    """
    cdef vec entry
    cdef index g, j, length = (rows.groups + 1) // 2
    rough.length = length
    rough.loaded = (
        rows.p > SPECIALISED and rows.groups <= SLAB
        and 1 <= rows.total_weight < LARGEST_SINGLE_WEIGHT)
    if not rough.loaded:
        return
    rough.matrix_weight[length - 1] = rough.vector_weight[length - 1] = single_splat(0)
    memset(rough.z + rows.p * length, 0, TILE_COLUMNS * length * sizeof(single))
    for j in range(rows.p):
        rough.z[(j + 1) * length - 1] = single_splat(0)
    for g in range(rows.groups):
        for j in range(rows.p):
            entry = clamp(rows.z[g * rows.stride + j], LARGEST_SINGLE_ENTRY)
            narrow(lanes_of(rough.z + j * length) + g * LANES, entry)


cdef inline inlined narrow_weight(single* column, index group, vec weight) noexcept nogil:
    narrow(lanes_of(column) + group * LANES, where_less(
        vabs(weight), splat(LEAST_SINGLE_WEIGHT), splat(0), weight))


cdef inline vec widened_pairs(single a) noexcept nogil:
    """A vector of doubles with the same total as `a`."""
    return widened_half(a, 0) + widened_half(a, 1)


cdef inline void fill_and_keep(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef RoughRows* rough = <RoughRows*>parameters
    cdef index g, i
    rough.fill(rough.parameters, rows, block)
    for g in range(block.groups):
        narrow_weight(rough.matrix_weight, block.first + g, block.matrix_weight[g])
        narrow_weight(rough.vector_weight, block.first + g, block.vector_weight[g])
    for i in range(TOTALS):
        rough.totals[i] += block.totals[i]


cdef inline inlined multiply_columns(
    index height, const single* left, const single* z, index length, index count, vec* tile
) noexcept nogil:
    """`height` interleaved columns of `left` against TILE_COLUMNS of z, over `count` vectors."""
    cdef single running[TILE_ROWS * TILE_COLUMNS]
    cdef vec wide[TILE_ROWS * TILE_COLUMNS]
    cdef index g, i, j
    for i in range(TILE_ROWS * TILE_COLUMNS):
        running[i] = single_splat(0)
    for g in range(count):
        for j in range(TILE_COLUMNS):
            for i in range(height):
                running[i * TILE_COLUMNS + j] += left[g * height + i] * z[j * length + g]
    for i in range(TILE_ROWS * TILE_COLUMNS):
        wide[i] = widened_pairs(running[i])
    for i in range(TILE_GROUPS):
        tile[i] = totals(wide + i * LANES)


cdef inline inlined add_tiles(
    index height, const single* left, const single* z, index length, index count, index band,
    index p, double* sums,
) noexcept nogil:
    """Rows band .. band + height - 1 of the sums. Row p + 1 is the vector, which comes alone."""
    cdef vec tile[TILE_GROUPS]
    cdef index i, j, column = 0
    while column < min(band + height, p):
        multiply_columns(height, left, z + column * length, length, count, tile)
        for i in range(min(height, p - band) if band < p else 1):
            for j in range(min(<index>TILE_COLUMNS, min(band + i + 1, p) - column)):
                sums[packed(band + i) + column + j] += (<double*>tile)[i * TILE_COLUMNS + j]
        column += TILE_COLUMNS


cdef inline void add_stretch(
    const RoughRows* rough, index p, index first, index count, double* sums
) noexcept nogil:
    cdef single left[STRETCH_LENGTH * TILE_ROWS]
    cdef const single* z = rough.z + first
    cdef const single* weight = rough.matrix_weight + first
    cdef index g, i, band = 0, length = rough.length
    while band < p:
        for g in range(count):
            for i in range(TILE_ROWS):
                left[g * TILE_ROWS + i] = weight[g] * z[(band + i) * length + g]
        add_tiles(TILE_ROWS, left, z, length, count, band, p, sums)
        band += TILE_ROWS
    add_tiles(1, rough.vector_weight + first, z, length, count, p + 1, p, sums)


cdef inline void rough_sweep(
    Sweeper* sweeper, RoughRows* rough, const Rows* rows, const double* coef, Fill fill,
    const void* parameters, double* sums,
) noexcept nogil:
    """As `sweep`, without the border. The rows must have the design that was loaded."""
    cdef index i, first = 0, p = rows.p
    rough.fill, rough.parameters = fill, parameters
    for i in range(TOTALS):
        rough.totals[i] = splat(0)
    sweep(sweeper, rows, coef, fill_and_keep, rough, NULL)
    memset(sums, 0, sums_size(p) * sizeof(double))
    while first < rough.length and not sweeper.context.stopped:
        add_stretch(rough, p, first, min(<index>STRETCH_LENGTH, rough.length - first), sums)
        first += STRETCH_LENGTH
    for i in range(TOTALS):
        sums[total_at(p, i)] = total(rough.totals[i])
