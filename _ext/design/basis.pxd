# An orthonormal basis for a chain of nested models: z = T u, with T triangular, so the leading
# columns of z span each model of the chain. The only code that reads the predictors' rows.
#
# T comes from Cholesky QR, repeated while a column is too close to its predecessors to trust.
# The standard basis bounds the influence of far rows. Where a fit weighs the rows so differently
# that its Hessian is ill-conditioned, `reweigh_basis` orthonormalises under that fit's weights.

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, pow, sqrt
from libc.string cimport memset

from sums.sweep cimport (
    TILE_COLUMNS, Block, Rows, Sweeper, loss_at, new_column, new_sums, sweep, tally_at
)
from design.scaling cimport design_column, predictor_of
from runtime.context cimport Context, poll, new_doubles, allocate
from design.dataset cimport Dataset, read_live
from simd.lanes cimport clamp, index, largest, splat, vabs, vec, vmax, vsqrt, where_less, where_zero
from runtime.linalg cimport dot, packed

cdef enum:
    ROUNDS = 8


cdef struct Basis:
    Dataset* data
    Sweeper* sweeper
    Rows rows
    vec* row_weight  # under which z is orthonormal; after `build_basis`, times |z|^2
    const int* columns  # of the design
    index* kept  # the position in `columns` of each of the `rank` columns that is not aliased
    index rank
    double* transform  # packed T
    double* gain  # multiplies u first, so that nothing overflows
    double* magnitude  # of the numbers that each u was computed from
    double* noise  # the rounding of each z, in units of epsilon
    double* correction  # packed: the factor of T found in this round
    double* gram
    double* overlap
    double reach  # rows with a larger |u| are far
    bint has_far_rows
    bint has_nonfinite
    bint reweighed
    bint final_round


cdef inline void open_basis(Basis* basis, Dataset* data, Sweeper* sweeper, index p) noexcept nogil:
    cdef Context* context = data.context
    basis.data, basis.sweeper = data, sweeper
    basis.rows = data.rows
    basis.rows.intercept = data.scaling.intercept
    basis.rows.z = new_column(context, data.rows.groups * p + TILE_COLUMNS)
    basis.row_weight = new_column(context, data.rows.groups)
    basis.kept = <index*>allocate(context, p, sizeof(index))
    basis.transform, basis.correction = new_doubles(context, packed(p)), new_doubles(context, packed(p))
    basis.gain, basis.magnitude = new_doubles(context, p), new_doubles(context, p)
    basis.noise, basis.overlap = new_doubles(context, p), new_doubles(context, p)
    basis.gram = new_sums(context, p)


cdef inline vec read_column(const Basis* basis, index j, index group, vec* bad) noexcept nogil:
    cdef const Dataset* data = basis.data
    cdef index column = basis.columns[basis.kept[j]]
    cdef index predictor = predictor_of(&data.scaling, column)
    cdef vec value = splat(1)
    if predictor >= 0:
        value = design_column(&data.scaling, column, read_live(data, &data.x, group, predictor, bad))
    return where_zero(data.rows.weight[group], splat(0), value)


cdef inline void fill_gram(const Basis* basis, Block* block) noexcept nogil:
    cdef index g
    for g in range(block.groups):
        block.square[g] = basis.row_weight[block.first + g]
        block.cross[g] = block.score[g] = splat(0)
        block.tally += block.square[g]


cdef inline void fill_loaded(const void* context, const Rows* rows, Block* block) noexcept nogil:
    """Writes u into z. The loss counts non-finite values, and the corner counts far rows."""
    cdef Basis basis = (<const Basis*>context)[0]
    cdef vec* z = rows.z + block.first * rows.stride
    cdef vec* extent = block.eta
    cdef vec value, shrink, bad = splat(0), reach = splat(basis.reach)
    cdef index g, j, groups = block.groups, first = block.first, stride = rows.stride
    for g in range(groups):
        extent[g] = reach
    for j in range(rows.p):
        for g in range(groups):
            value = clamp(read_column(&basis, j, first + g, &bad) * basis.gain[j], 1e100)
            extent[g] = vmax(vabs(value), extent[g])
            z[g * stride + j] = value
    block.loss = bad
    if not basis.reweighed:
        for g in range(groups):
            shrink = reach / extent[g]
            basis.row_weight[first + g] = rows.weight[first + g] * shrink * shrink
            block.corner += where_less(reach, extent[g], splat(1), splat(0))
    fill_gram(&basis, block)


cdef inline void fill_corrected(const void* context, const Rows* rows, Block* block) noexcept nogil:
    """Multiplies z by the correction, four groups at a time."""
    cdef const Basis* basis = <const Basis*>context
    cdef const double* row
    cdef vec* z[4]
    cdef vec value[4]
    cdef vec length[4]
    cdef index g, i, j, k, p = rows.p, end = block.first + block.groups
    for g in range(block.first, end, 4):
        for i in range(4):
            z[i] = rows.z + min(g + i, end - 1) * rows.stride
            length[i] = splat(0)
        for j in range(p - 1, -1, -1):
            row = basis.correction + packed(j)
            for i in range(4):
                value[i] = splat(0)
            for k in range(j + 1):
                for i in range(4):
                    value[i] += row[k] * z[i][k]
            for i in range(4):
                z[i][j] = value[i]
                length[i] += value[i] * value[i]
        if basis.final_round:
            for i in range(min(<index>4, end - g)):
                basis.row_weight[g + i] *= length[i]
    if not basis.final_round:
        fill_gram(basis, block)


cdef inline void combine_rows(
    double* out, index j, const double* factors, index count, const double* matrix
) noexcept nogil:
    """out[:j + 1] = the first `count` rows of a packed triangular matrix, times `factors`."""
    cdef index i, k
    memset(out, 0, (j + 1) * sizeof(double))
    for i in range(count):
        for k in range(i + 1):
            out[k] += factors[i] * matrix[packed(i) + k]


cdef inline bint find_correction(Basis* basis, index p) noexcept nogil:
    """Gram-Schmidt on the Gram matrix, and the update of T. Returns whether it was the last.

    A column that is aliased, or not yet trusted, is left out of the later ones. Until the end,
    `noise` marks the trusted columns.
    """
    cdef double* gram = basis.gram
    cdef double* overlap = basis.overlap
    cdef double* row
    cdef double rest, extent, shrink = 1 / gram[tally_at(p)]
    cdef index i, j
    cdef bint settled = True
    for i in range(packed(p)):
        gram[i] *= shrink
    if basis.rows.intercept and gram[0] > 0:
        gram[0] = 1  # as it is but for rounding
    for j in range(p):
        poll(basis.data.context, 8 * j * j)
        if basis.data.context.stopped:
            return True
        row = basis.correction + packed(j)
        rest = gram[packed(j) + j]
        gram[packed(j) + j] = sqrt(rest)
        for i in range(j):
            overlap[i] = -dot(basis.correction + packed(i), gram + packed(j), i + 1)
            overlap[i] *= basis.noise[i]
            rest -= overlap[i] * overlap[i]
        combine_rows(row, j, overlap, j, basis.correction)
        row[j] = 1
        extent = 0
        for i in range(j + 1):
            extent += fabs(row[i]) * gram[packed(i) + i]
        extent *= 1e-8 * extent
        basis.noise[j] = rest > extent > 1e-290
        shrink = 1 / sqrt(max(rest, extent)) if extent > 1e-290 else 0
        for i in range(j + 1):
            row[i] *= shrink

        # A column is aliased once the rounding of its ingredients is a fair part of it.
        combine_rows(overlap, j, row, j + 1, basis.transform)
        extent = 0
        for i in range(j + 1):
            extent += fabs(overlap[i]) * basis.magnitude[i]
        if not 0 < extent * DBL_EPSILON < 0.25:
            memset(row, 0, (j + 1) * sizeof(double))
            basis.noise[j] = 0
        elif basis.noise[j] == 0:
            settled = False

    for j in range(p - 1, -1, -1):
        combine_rows(overlap, j, basis.correction + packed(j), j + 1, basis.transform)
        basis.noise[j] = 0
        for i in range(j + 1):
            basis.transform[packed(j) + i] = overlap[i]
            basis.noise[j] += fabs(overlap[i]) * basis.magnitude[i]
    return settled


cdef inline bint orthonormalise(Basis* basis, index p) noexcept nogil:
    """Returns whether all p columns survived. An aliased one has a `noise` of 0."""
    cdef const Dataset* data = basis.data
    cdef double* gram = basis.gram
    cdef index j, predictor, attempt
    basis.rows.p = basis.rows.stride = p
    sweep(basis.sweeper, &basis.rows, NULL, fill_loaded, basis, gram)
    basis.has_nonfinite |= gram[loss_at(p)] > 0
    basis.has_far_rows |= gram[packed(p + 1) - 1] > 0
    memset(basis.transform, 0, packed(p) * sizeof(double))
    for j in range(p):
        basis.transform[packed(j) + j] = 1
        basis.magnitude[j] = 4 * sqrt(gram[packed(j) + j] / gram[tally_at(p)])
        predictor = predictor_of(&data.scaling, basis.columns[basis.kept[j]])
        if predictor >= 0 and (basis.kept[j] == 1 or not data.scaling.polynomial):
            basis.magnitude[j] += (
                basis.gain[j] * fabs(data.scaling.centre[predictor]) / data.scaling.spread[predictor])
    for attempt in range(ROUNDS):
        basis.final_round = find_correction(basis, p) or attempt == ROUNDS - 1 or data.context.stopped
        sweep(
            basis.sweeper, &basis.rows, NULL, fill_corrected, basis,
            NULL if basis.final_round else gram,
        )
        if basis.final_round:
            break
    for j in range(p):
        if basis.noise[j] == 0:
            return False
    return True


cdef inline void build_basis(Basis* basis, const int* columns, index width) noexcept nogil:
    """The standard basis. Of columns that are aliased with each other, the first is kept."""
    cdef index j, rank
    basis.columns, basis.rank = columns, width
    basis.reweighed = basis.has_far_rows = basis.has_nonfinite = False
    basis.reach = max(1e3, pow(10, width - 1)) if basis.data.scaling.polynomial else 1e3
    for j in range(width):
        basis.kept[j], basis.gain[j] = j, 1
    while basis.rank > 0 and not orthonormalise(basis, basis.rank) and not basis.data.context.stopped:
        rank = 0
        for j in range(basis.rank):
            if basis.noise[j] > 0:
                basis.kept[rank] = basis.kept[j]
                rank += 1
        basis.rank = rank


cdef inline bint reweigh_basis(Basis* basis, index p) noexcept nogil:
    """The first p columns, under the weights that the caller put in `row_weight`."""
    cdef vec top, bad = splat(0)
    cdef index g, j
    basis.reweighed = True
    for j in range(basis.rows.intercept, p):
        top = splat(1)
        for g in range(basis.rows.groups):
            top = vmax(vabs(read_column(basis, j, g, &bad)) * vsqrt(basis.row_weight[g]), top)
        basis.gain[j] = 1 / largest(top)
        poll(basis.data.context, 100 * basis.rows.groups)
    return orthonormalise(basis, p)


cdef inline index rank_of(const Basis* basis, index width) noexcept nogil:
    cdef index rank = 0
    while rank < basis.rank and basis.kept[rank] < width:
        rank += 1
    return rank


cdef inline void to_columns(
    const Basis* basis, index p, const double* coef, index width, double* out
) noexcept nogil:
    """Coefficients of z become those of the standardised columns; NaN where aliased."""
    cdef index i, j
    cdef double value
    if p < width:
        for j in range(width):
            out[j] = NAN
    for j in range(p):
        value = 0
        for i in range(j, p):
            value += coef[i] * basis.transform[packed(i) + j]
        out[basis.kept[j]] = value * basis.gain[j]


cdef inline void from_columns(
    const Basis* basis, index p, const double* columns, double* coef
) noexcept nogil:
    cdef index i, j
    for j in range(p - 1, -1, -1):
        coef[j] = columns[basis.kept[j]] / basis.gain[j]
        for i in range(j + 1, p):
            coef[j] -= coef[i] * basis.transform[packed(i) + j]
        coef[j] /= basis.transform[packed(j) + j]
