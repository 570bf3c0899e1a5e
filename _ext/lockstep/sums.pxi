# Sums over the rows, and small symmetric systems, with one replicate in each lane. No step adds
# across lanes. It is included once for each precision of `vec`.

cdef struct Table:
    # Entry 0 of a row is its response, where the intercept's 1 would be, and entry j is z_j.
    vec* entries
    index rows
    index stride


cdef struct RowWeights:
    # Of one block, as in `Block`.
    vec matrix[BLOCK_ROWS]
    vec border[BLOCK_ROWS]
    vec vector[BLOCK_ROWS]


cdef enum Parts:
    # Of a system, that a pass adds to.
    ALL_PARTS
    NO_BORDER
    NO_VECTOR


cdef struct System:
    # For the coefficients and then log sigma.
    vec matrix[MOST_ENTRIES]  # packed
    vec vector[MOST_COLUMNS + 1]


cdef inline inlined clear_system(index k, System* system) noexcept nogil:
    cdef index i
    for i in range(packed(k)):
        system.matrix[i] = splat(0)
    for i in range(k):
        system.vector[i] = splat(0)


cdef struct StandardFit:
    # Its coefficients in sigmas, which a loop keeps in registers.
    vec coef[MOST_COLUMNS]
    vec inverse_sigma


cdef inline inlined standardise(index p, const vec* theta, StandardFit* out) noexcept nogil:
    cdef index j
    out.inverse_sigma = splat(1) / theta[p]
    for j in range(p):
        out.coef[j] = theta[j] * out.inverse_sigma


cdef inline inlined find_residuals(
    index count, index p, const StandardFit* fit, const vec* z, index stride, vec* out
) noexcept nogil:
    """Of a few rows, in sigmas."""
    cdef index j, k
    for k in range(count):
        out[k] = z[k * stride] * fit.inverse_sigma - fit.coef[0]
    for j in range(1, p):
        for k in range(count):
            out[k] -= fit.coef[j] * z[k * stride + j]


cdef inline inlined add_tile(
    index p, index low, index high, bint border, bint vector, const vec* z, index stride,
    index count, const RowWeights* weights, System* system,
) noexcept nogil:
    """Rows low .. high - 1 of the matrix, and perhaps its border and the vector, in registers."""
    cdef vec matrix[MOST_ENTRIES]
    cdef vec borders[MOST_COLUMNS]
    cdef vec vectors[MOST_COLUMNS]
    cdef vec scaled
    cdef index row, i, j
    for i in range(packed(low), packed(high)):
        matrix[i] = system.matrix[i]
    for j in range(p * border):
        borders[j] = system.matrix[packed(p) + j]
    for j in range(p * vector):
        vectors[j] = system.vector[j]
    for row in range(count):
        for i in range(low, high):
            scaled = weights.matrix[row] * z[i] if i else weights.matrix[row]
            matrix[packed(i)] += scaled
            for j in range(1, i + 1):
                matrix[packed(i) + j] += scaled * z[j]
        for j in range(p * border):
            borders[j] += weights.border[row] * z[j] if j else weights.border[row]
        for j in range(p * vector):
            vectors[j] += weights.vector[row] * z[j] if j else weights.vector[row]
        z += stride
    for i in range(packed(low), packed(high)):
        system.matrix[i] = matrix[i]
    for j in range(p * border):
        system.matrix[packed(p) + j] = borders[j]
    for j in range(p * vector):
        system.vector[j] = vectors[j]


cdef inline inlined add_tiles(
    index p, bint border, bint vector, const vec* z, index stride, index count,
    const RowWeights* weights, System* system,
) noexcept nogil:
    """In tiles that fit in the registers: the first 6 rows take 21, and the first 4 take 10."""
    cdef index beside = p * (vector + border)
    cdef index first = min(p, <index>(6 if ACCUMULATORS >= 21 else 4))
    if packed(p) + beside <= ACCUMULATORS:
        add_tile(p, 0, p, border, vector, z, stride, count, weights, system)
        return
    add_tile(p, 0, first, False, False, z, stride, count, weights, system)
    if p > first:
        add_tile(p, first, min(p, first + 2), False, False, z, stride, count, weights, system)
    if p > first + 2:
        add_tile(p, first + 2, first + 3, False, False, z, stride, count, weights, system)
    if p > first + 3:
        add_tile(p, first + 3, first + 4, False, False, z, stride, count, weights, system)
    if p > first + 4:
        add_tile(p, first + 4, p, False, False, z, stride, count, weights, system)
    add_tile(p, 0, 0, border, vector, z, stride, count, weights, system)


cdef inline outlined add_products(
    index p, Parts parts, const vec* z, index stride, index count, const RowWeights* weights,
    System* system,
) noexcept nogil:
    if parts == ALL_PARTS:
        by_size(add_tiles, p, True, True, z, stride, count, weights, system)
    elif parts == NO_BORDER:
        by_size(add_tiles, p, False, True, z, stride, count, weights, system)
    else:
        by_size(add_tiles, p, True, False, z, stride, count, weights, system)


cdef inline inlined factor_lanes(index k, vec* a, vec* least_share) noexcept nogil:
    """As `factor`. `least_share` is that of a pivot in its diagonal entry, and 0 if one failed."""
    cdef vec* row
    cdef vec pivot, ratio, least = splat(1)
    cdef index i, j, m
    for i in range(k):
        row = a + packed(i)
        for j in range(1, i):
            for m in range(j):
                row[j] -= row[m] * a[packed(j) + m]
        pivot = row[i]
        for j in range(i):
            ratio = row[j] * a[packed(j) + j]
            pivot -= ratio * row[j]
            row[j] = ratio
        ratio = pivot / vabs(row[i])
        row[i] = where_less(splat(SINGLE_PIVOT_SHARE), ratio, splat(1) / pivot, splat(0))
        least = vmin(where_less(splat(SINGLE_PIVOT_SHARE), ratio, ratio, splat(0)), least)
    least_share[0] = least


cdef inline inlined back_substitute_lanes(index k, const vec* factors, vec* x) noexcept nogil:
    cdef index i, j
    for i in range(k - 1, 0, -1):
        for j in range(i):
            x[j] -= factors[packed(i) + j] * x[i]


cdef inline inlined conjugate_lanes(index i, const vec* factors, vec* x) noexcept nogil:
    """As `conjugate_direction`."""
    cdef index j
    for j in range(i):
        x[j] = splat(0)
    x[i] = splat(1)
    back_substitute_lanes(i + 1, factors, x)


cdef struct LaneStep:
    vec direction[MOST_COLUMNS + 1]
    vec least_share  # see `factor_lanes`
    vec decrement
    vec size


cdef inline inlined solve_factorised(index k, const System* system, LaneStep* step) noexcept nogil:
    cdef vec* x = step.direction
    cdef vec scaled, decrement = splat(0), size = splat(0)
    cdef index i, j
    for i in range(k):
        x[i] = system.vector[i]
        for j in range(i):
            x[i] -= system.matrix[packed(i) + j] * x[j]
    for i in range(k):
        scaled = x[i] * system.matrix[packed(i) + i]
        decrement += scaled * x[i]
        x[i] = scaled
    back_substitute_lanes(k, system.matrix, x)
    for i in range(k):
        size = vmax(size, vabs(x[i]))
    step.decrement, step.size = decrement, size


cdef inline inlined solve_lanes(index k, System* system, LaneStep* step) noexcept nogil:
    """Leaves the matrix factorised."""
    factor_lanes(k, system.matrix, &step.least_share)
    solve_factorised(k, system, step)
