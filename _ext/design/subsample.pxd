# The rows that starts are searched on: all of a small data set, or a weighted sample of a large
# one. Rows of high leverage are oversampled, so that small groups are represented.

from libc.string cimport memset

from design.basis cimport Basis
from families.family cimport Family
from runtime.context cimport ROW_WORK, Context, allocate, new_vectors, poll
from runtime.random cimport uniform
from simd.lanes cimport (
    LANES, groups_of, index, lane, largest, splat, total, vec, vmax, vmin, where_less
)
from sums.products cimport TILE_COLUMNS
from sums.rows cimport Rows, Saturated, design_row

cdef enum:
    # A start need only find the basin. These pin each coefficient to a small part of sigma.
    LEAST_ROWS = 1024
    ROWS_PER_COLUMN = 24
    PER_GROUP = 16  # rows drawn from even the smallest level of a factor

cdef extern from * nogil:
    const double LARGEST_RATE "1e290"  # times a weight, this is still finite
    const double ENOUGH_SHARE "0.9"  # of the wanted rows; more is not worth another pass


cdef struct Subsample:
    const Family* family
    bint partial  # otherwise the search uses every row
    index capacity  # in groups
    index size
    index* source  # the row of the data that each row came from
    Rows rows


cdef inline index wanted_rows(index p) noexcept nogil:
    return max(<index>LEAST_ROWS, ROWS_PER_COLUMN * p)


cdef inline index most_rows(index p) noexcept nogil:
    """Half as many again as a sample expects. Data of this size is not worth sampling."""
    return (wanted_rows(p) + PER_GROUP * p) * 3 // 2


cdef inline void open_subsample(
    Subsample* sample, const Basis* basis, index p, index q
) noexcept nogil:
    cdef Context* context = basis.data.context
    cdef Rows* rows = &sample.rows
    sample.family, rows[0] = basis.data.family, basis.rows
    sample.capacity = groups_of(most_rows(p))
    if basis.data.n <= most_rows(1):
        sample.capacity = basis.rows.groups
        return
    sample.source = <index*>allocate(context, sample.capacity * LANES, sizeof(index))
    rows.z = new_vectors(context, sample.capacity * p + TILE_COLUMNS)
    rows.weight = new_vectors(context, sample.capacity)
    rows.y = new_vectors(context, sample.capacity)
    if rows.offset != NULL:
        rows.offset = new_vectors(context, sample.capacity)
    if rows.trials != NULL:
        rows.trials = new_vectors(context, sample.capacity)
    if rows.saturated != NULL:
        rows.saturated = <Saturated*>allocate(context, sample.capacity, sizeof(Saturated))
    rows.w = new_vectors(context, sample.capacity * q)


cdef inline double sampling_rate(const Basis* basis, index p) noexcept nogil:
    """Per unit of weight. A heavy row is drawn only once, so the others must make up the number."""
    cdef const Rows* rows = &basis.rows
    cdef double wanted = wanted_rows(p), rate = min(wanted / rows.total_weight, LARGEST_RATE)
    cdef vec certain, rest
    cdef index g
    while basis.data.weight.base != NULL and not basis.data.context.stopped:
        certain = rest = splat(0)
        for g in range(rows.groups):
            certain += where_less(rate * rows.weight[g], splat(1), splat(0), splat(1))
            rest += where_less(rate * rows.weight[g], splat(1), rows.weight[g], splat(0))
        poll(basis.data.context, ROW_WORK * rows.groups)
        if total(rest) == 0 or rate == LARGEST_RATE or (
            total(certain) + rate * total(rest) > ENOUGH_SHARE * wanted
        ):
            break
        rate = min((wanted - total(certain)) / total(rest), LARGEST_RATE)
    return rate


cdef inline void draw_subsample(Subsample* sample, const Basis* basis) noexcept nogil:
    """Stratified sampling with unequal chances. Call it straight after `build_basis`.

    A row with a chance of 1 is taken. The others' chances are laid end to end, and one row is
    drawn from each unit of that length. A drawn row is weighted by the inverse of its chance.
    """
    cdef const Rows* rows = &basis.rows
    cdef double* weight = <double*>sample.rows.weight
    cdef index g, i, j, p = basis.rank, strata = 0, size = 0
    sample.partial = p > 0 and basis.data.n > most_rows(p)
    if not sample.partial:
        return
    cdef double rate = sampling_rate(basis, p), boost = PER_GROUP / rows.total_weight
    cdef double passed = 0, target = uniform(0), chance, drawn = 0
    cdef vec chances
    for g in range(rows.groups):
        chances = vmin(vmax(rate * rows.weight[g], boost * basis.leverage[g]), splat(1))
        if passed + total(chances) <= target and largest(chances) < 1:
            passed += total(chances)
            continue
        for i in range(LANES):
            chance = lane(chances, i)
            passed += chance if chance < 1 else 0
            while (chance == 1 or passed > target) and size < sample.capacity * LANES:
                sample.source[size] = g * LANES + i
                weight[size] = lane(rows.weight[g], i) / chance
                drawn += weight[size]
                size += 1
                if chance == 1:
                    break
                strata += 1
                target = strata + uniform(strata)

    sample.size, sample.rows.total_weight = size, size
    sample.rows.groups, sample.rows.stride = groups_of(size), p
    memset(sample.rows.z, 0, sample.rows.groups * p * sizeof(vec))
    for i in range(sample.rows.groups * LANES):
        weight[i] = weight[i] * (size / drawn) if i < size else 0
    for i in range(size):
        for j in range(p):
            design_row(&sample.rows, i)[j * LANES] = design_row(rows, sample.source[i])[j * LANES]


cdef inline void gather(
    const Subsample* sample, const vec* column, vec* target, double padding
) noexcept nogil:
    cdef index i
    if column != NULL:
        for i in range(sample.rows.groups * LANES):
            (<double*>target)[i] = (
                (<const double*>column)[sample.source[i]] if i < sample.size else padding)


cdef inline void gather_variance_columns(const Subsample* sample, const Rows* rows) noexcept nogil:
    """The padding repeats the last row."""
    cdef index i, j, row
    for i in range(sample.rows.groups * LANES):
        row = sample.source[min(i, sample.size - 1)]
        for j in range(rows.q):
            (<double*>(sample.rows.w + i // LANES * rows.q + j))[i % LANES] = lane(
                rows.w[row // LANES * rows.w_stride + j], row % LANES)


cdef inline Rows sampled_rows(Subsample* sample, const Rows* rows) noexcept nogil:
    """The sample with the current response and columns of `rows`."""
    if not sample.partial:
        return rows[0]
    gather(sample, rows.y, sample.rows.y, 1)
    gather(sample, rows.offset, sample.rows.offset, 0)
    gather(sample, rows.trials, sample.rows.trials, 1)
    sample.rows.p, sample.rows.q, sample.rows.w_stride = rows.p, rows.q, rows.q
    cdef const Rows* some = &sample.rows
    cdef index g
    if rows.saturated != NULL:
        for g in range(some.groups):
            some.saturated[g] = sample.family.saturated(
                some.y[g], some.trials[g] if some.trials != NULL else splat(1))
    if rows.q:
        gather_variance_columns(sample, rows)
    return sample.rows
