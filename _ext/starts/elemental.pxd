# Elemental fits: exact fits through random subsets of p rows, one per lane, and their scores.

from libc.math cimport floor

from runtime.context cimport Context, allocate, new_doubles, new_vectors, poll
from runtime.random cimport uniform
from simd.lanes cimport (
    LANES, SPECIALISED, by_size, clamp, gathered, index, inlined, lane, narrow, splat, totals, vec,
    vmin, where_less,
)
from simd.singles cimport LARGEST_SINGLE, splat as single_splat, vec as single, vmin as single_min
from sums.rough cimport RoughRows, narrow_weight, widened_pairs
from sums.rows cimport Rows, design_row, predict

cdef enum:
    MOST_SUBSETS = 512  # about the number that robustbase's lmrob draws
    # A subset costs p^3, and is ever less likely to be clean. Past the first width the total cost
    # is held level, and past the second there are none.
    WIDE = 100
    WIDEST = 256

cdef extern from * nogil:
    # A row adds no direction if orthogonalising leaves less of its squared length than this.
    const double SINGULAR_SHARE "1e-14"
    const double MOST_SLOTS "1e15"  # under 2 ** 53, so that draws are exact as doubles


cdef struct Subsets:
    index width  # of the table of draws
    index count
    index slots  # that the draws are from; a row has one per unit of weight
    index* draws  # (count, width): distinct within a subset, and the same for every data set
    double* cumulative  # weights, where rows have unequal chances
    bint weighted
    vec* directions  # (p, p + 1): orthogonalised rows, each with its 1 / length^2
    vec* solution


cdef inline index subset_count(index p) noexcept nogil:
    """A multiple of every vector width. With many columns few subsets are free of outliers."""
    if p > WIDEST:
        return 0
    if p > WIDE:
        return MOST_SUBSETS * (WIDE * WIDE * WIDE) // (p * p * p) // 8 * 8
    return min((p * (p + 8) + 7) // 8 * 8, <index>MOST_SUBSETS)


cdef inline void open_subsets(
    Subsets* subsets, Context* context, index groups, index p
) noexcept nogil:
    subsets.width = min(p, <index>WIDEST)
    subsets.count = subset_count(min(p, <index>WIDE))  # the most of any model up to p columns
    subsets.slots = 0
    subsets.draws = <index*>allocate(context, subsets.count * subsets.width, sizeof(index))
    subsets.cumulative = new_doubles(context, groups * LANES)
    subsets.directions = new_vectors(context, subsets.width * (subsets.width + 1))
    subsets.solution = new_vectors(context, subsets.width)


cdef inline void make_draws(Subsets* subsets, index slots) noexcept nogil:
    cdef index* draws
    cdef index subset, i, drawn, key
    cdef bint repeated
    subsets.slots = slots
    for subset in range(subsets.count):
        draws = subsets.draws + subset * subsets.width
        drawn, key = 0, subset << 32
        while drawn < subsets.width:
            draws[drawn] = <index>(uniform(key) * slots)
            key += 1
            repeated = False
            for i in range(drawn):
                repeated |= draws[i] == draws[drawn]
            drawn += not repeated or drawn >= slots  # with too few rows, some must repeat


cdef inline void prepare_subsets(
    Subsets* subsets, const Rows* rows, bint weighted, index live
) noexcept nogil:
    """A row of weight 3 has three slots, so it is drawn just as three copies would be."""
    cdef index i, slots = max(<index>min(floor(rows.total_weight + 0.5), MOST_SLOTS), live)
    cdef double running = 0
    if slots != subsets.slots:
        make_draws(subsets, slots)
    subsets.weighted = weighted
    if weighted:
        for i in range(rows.groups * LANES):
            running += (<const double*>rows.weight)[i]
            subsets.cumulative[i] = running * (slots / rows.total_weight)


cdef inline index row_of_draw(const Subsets* subsets, const Rows* rows, index draw) noexcept nogil:
    cdef index half, row = 0, length = rows.groups * LANES
    if not subsets.weighted:
        return draw
    while length > 1:
        half = length // 2
        row += half if subsets.cumulative[row + half - 1] <= draw + 0.5 else 0
        length -= half
    return row


cdef inline vec lanes_dot(index p, const vec* a, const vec* b) noexcept nogil:
    cdef vec even = splat(0), odd = a[p - 1] * b[p - 1] if p % 2 else even
    cdef index j
    for j in range(0, p - 1, 2):
        even += a[j] * b[j]
        odd += a[j + 1] * b[j + 1]
    return even + odd


cdef inline inlined meet_row(
    index p, index i, vec* row, vec response, vec* directions, vec* solution
) noexcept nogil:
    """The least change of each lane's solution that meets its row i too. It overwrites the row."""
    cdef vec shares[WIDEST]
    cdef vec* stored = directions + i * (p + 1)
    cdef const vec* earlier
    cdef vec share, residual = response - lanes_dot(p, row, solution)
    cdef vec length = lanes_dot(p, row, row)
    cdef index j, k, m
    # Classical Gram-Schmidt, whose products do not wait for each other.
    for k in range(i):
        earlier = directions + k * (p + 1)
        shares[k] = lanes_dot(p, row, earlier) * earlier[p]
    for k in range(0, i - i % 4, 4):  # four at a time, to store less
        earlier = directions + k * (p + 1)
        for j in range(p):
            share = row[j]
            for m in range(4):
                share -= shares[k + m] * earlier[m * (p + 1) + j]
            row[j] = share
    for k in range(i - i % 4, i):
        earlier = directions + k * (p + 1)
        share = shares[k]
        for j in range(p):
            row[j] -= share * earlier[j]
    share = lanes_dot(p, row, row)
    stored[p] = where_less(SINGULAR_SHARE * length, share, splat(1) / share, splat(0))
    share = residual * stored[p]
    for j in range(p):
        stored[j] = row[j]
        solution[j] += share * row[j]


cdef inline inlined fit_subsets(
    index p, Subsets* subsets, const Rows* rows, index first, const double* pilot
) noexcept nogil:
    cdef const double* source[LANES]
    cdef const double* response[LANES]
    cdef vec registers[SPECIALISED]
    cdef vec* row
    cdef index i, j, k, picked
    for j in range(p):
        subsets.solution[j] = splat(pilot[j])
    for i in range(p):
        for k in range(LANES):
            picked = row_of_draw(subsets, rows, subsets.draws[(first + k) * subsets.width + i])
            source[k] = design_row(rows, picked)
            response[k] = <const double*>rows.y + picked
        row = &registers[0] if p <= SPECIALISED else subsets.directions + i * (p + 1)
        for j in range(p):
            row[j] = gathered(source, j * LANES)
        meet_row(p, i, row, gathered(response, 0), subsets.directions, subsets.solution)


cdef inline inlined score_sized(
    index p, const Subsets* subsets, const Rows* rows, double inverse_sigma, vec* scores
) noexcept nogil:
    # All the subsets share each load of a row, and their sums run side by side.
    cdef const double* coef = <const double*>subsets.solution
    cdef const vec* z = rows.z
    cdef vec residual[LANES]
    cdef vec running[LANES]
    cdef index k, g, j
    for k in range(LANES):
        running[k] = splat(0)
    for g in range(rows.groups):
        for k in range(LANES):
            residual[k] = rows.y[g]
        for j in range(p):
            for k in range(LANES):
                residual[k] -= coef[j * LANES + k] * z[j]
        for k in range(LANES):
            residual[k] *= inverse_sigma
            running[k] += rows.weight[g] * vmin(residual[k] * residual[k], splat(1))
        z += rows.stride
    scores[0] = totals(running)


cdef inline void load_pilot(
    RoughRows* rough, const Rows* rows, const double* pilot, vec* scratch
) noexcept nogil:
    """For `score_roughly`: the rows' weights, and the pilot's standard residuals."""
    cdef vec inverse_sigma = splat(1 / pilot[rows.p])
    cdef index g
    predict(rows, 0, rows.groups, pilot, scratch)
    for g in range(rows.groups):
        narrow_weight(rough.matrix_weight, g, rows.weight[g])
        narrow_weight(rough.vector_weight, g, clamp(
            (rows.y[g] - scratch[g]) * inverse_sigma, LARGEST_SINGLE))


cdef inline void score_roughly(
    index p, const Subsets* subsets, const RoughRows* rough, const double* pilot, vec* scores
) noexcept nogil:
    """`score_sized` in single precision, as changes of the pilot, which keeps their digits."""
    cdef float changes[WIDEST * LANES]
    cdef single residual[2][LANES]
    cdef single running[LANES]
    cdef single weight
    cdef vec wide[LANES]
    cdef index groups[2]
    cdef index g, i, j, k, length = rough.length
    for j in range(p):
        narrow(changes + j * LANES, clamp(
            (subsets.solution[j] - pilot[j]) * (1 / pilot[p]), LARGEST_SINGLE))
    for k in range(LANES):
        running[k] = single_splat(0)
    for g in range(0, length, 2):  # two vectors of rows share each load of a change
        for i in range(2):
            groups[i] = min(g + i, length - 1)
            for k in range(LANES):
                residual[i][k] = rough.vector_weight[groups[i]]
        for j in range(p):
            for k in range(LANES):
                for i in range(2):
                    residual[i][k] -= changes[j * LANES + k] * rough.z[j * length + groups[i]]
        for i in range(2):
            weight = rough.matrix_weight[g + i] if g + i < length else single_splat(0)
            for k in range(LANES):
                running[k] += weight * single_min(
                    residual[i][k] * residual[i][k], single_splat(1))
    for k in range(LANES):
        wide[k] = widened_pairs(running[k])
    scores[0] = totals(wide)


cdef inline void try_subsets(
    Subsets* subsets, Context* context, const Rows* rows, const RoughRows* rough, index first,
    const double* pilot, vec* scores,
) noexcept nogil:
    """Fits subsets first .. first + LANES - 1, and scores them by their truncated squares.

    Each fit is the smallest change of `pilot` that meets its rows, so a singular subset keeps
    the pilot in the directions that it says nothing about. The pilot's scale is the truncation.
    """
    cdef index p = rows.p
    if p <= SPECIALISED:
        by_size(fit_subsets, p, subsets, rows, first, pilot)
        by_size(score_sized, p, subsets, rows, 1 / pilot[p], scores)
    else:
        fit_subsets(p, subsets, rows, first, pilot)
        if rough.loaded:
            score_roughly(p, subsets, rough, pilot, scores)
        else:
            score_sized(p, subsets, rows, 1 / pilot[p], scores)
    poll(context, LANES * p * (p * p + rows.groups * LANES))


cdef inline void subset_fit(const Subsets* subsets, index p, index k, double* theta) noexcept nogil:
    cdef index j
    for j in range(p):
        theta[j] = lane(subsets.solution[j], k)
