# An orthonormal basis for some nested models: z = T u, where u is the standardised design and T is
# triangular, so the leading columns of z span each model. The only code that reads the predictors.
#
# T comes from Cholesky QR, repeated while a column is too close to its predecessors to trust.
# The standard basis bounds the influence of far rows. Where a fit weighs the rows so differently
# that its Hessian is ill-conditioned, `reweigh_basis` orthonormalises under that fit's weights.

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, pow, sqrt
from libc.string cimport memset

from design.dataset cimport Dataset, read_live
from design.scaling cimport design_column, predictor_of
from runtime.context cimport ROW_WORK, Context, allocate, new_doubles, new_vectors, poll
from runtime.linalg cimport LEAST_PIVOT, dot, packed
from simd.lanes cimport (
    ABREAST, SPECIALISED, by_size, clamp, index, inlined, largest, splat, vabs, vec, vmax, vsqrt,
    where_less, where_zero,
)
from sums.products cimport TILE_COLUMNS, Block, total_at
from sums.rows cimport Rows
from sums.sweep cimport Sweeper, new_sums, sweep

cdef enum:
    ROUNDS = 8  # each gains four digits on a nearly aliased column, and a double has sixteen

cdef enum:  # the totals of a Gram pass
    FAR_ROWS
    NONFINITE_VALUES
    GRAM_WEIGHT

cdef extern from * nogil:
    const double FAR "1e3"  # spreads from the centre; no sample of ordinary data gets there
    const double LARGEST_ENTRY "1e100"  # of the design, so that weighted products are finite
    # A Gram matrix squares the rounding: a pivot under this share has under half its digits.
    const double TRUSTED_PIVOT_SHARE "1e-8"
    const double ALIASED_NOISE "0.25"  # the share of a column that may be its ingredients' rounding


cdef struct Basis:
    Dataset* data
    Sweeper* sweeper
    Rows rows
    vec* row_weight  # under which z is orthonormal
    vec* leverage  # row_weight |z|^2; it takes over that memory once z is final
    const int* columns  # of the design
    index* kept  # the position in `columns` of each of the `rank` columns that is not aliased
    index rank
    double* transform  # packed T
    double* gain  # multiplies u first, so that nothing overflows
    double* magnitude  # of the numbers that each u was computed from
    double* noise  # the rounding of each z, in units of epsilon
    double* correction  # packed: the factor of T found in this round
    double* gram
    double* overlap  # scratch, one per column
    bint* trusted  # the columns that this round can orthogonalise later ones against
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
    basis.rows.z = new_vectors(context, data.rows.groups * p + TILE_COLUMNS)
    basis.leverage = basis.row_weight = new_vectors(context, data.rows.groups)
    basis.kept = <index*>allocate(context, p, sizeof(index))
    basis.transform = new_doubles(context, packed(p))
    basis.correction = new_doubles(context, packed(p))
    basis.gain, basis.magnitude = new_doubles(context, p), new_doubles(context, p)
    basis.noise, basis.overlap = new_doubles(context, p), new_doubles(context, p)
    basis.trusted = <bint*>allocate(context, p, sizeof(bint))
    basis.gram = new_sums(context, p)


cdef inline vec read_column(const Basis* basis, index j, index group, vec* bad) noexcept nogil:
    cdef const Dataset* data = basis.data
    cdef index column = basis.columns[basis.kept[j]]
    cdef index predictor = predictor_of(&data.scaling, column)
    cdef vec value = splat(1)
    if predictor >= 0:
        value = read_live(data, &data.x, group, predictor, bad)
        value = design_column(&data.scaling, column, value)
    return where_zero(data.rows.weight[group], splat(0), value)


cdef inline void fill_gram(const Basis* basis, Block* block) noexcept nogil:
    cdef index g
    for g in range(block.groups):
        block.matrix_weight[g] = basis.row_weight[block.first + g]
        block.border_weight[g] = block.vector_weight[g] = splat(0)
        block.totals[GRAM_WEIGHT] += block.matrix_weight[g]


cdef inline void fill_loaded(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    """Writes u into z. In the standard basis, it also lowers the weights of the far rows."""
    cdef Basis basis = (<const Basis*>parameters)[0]
    cdef vec* z = rows.z + block.first * rows.stride
    cdef vec* extent = block.eta  # which this pass does not predict; each row's largest |u|
    cdef vec value, shrink, bad = splat(0), reach = splat(basis.reach)
    cdef index g, j, groups = block.groups, first = block.first, stride = rows.stride
    for g in range(groups):
        extent[g] = reach
    for j in range(rows.p):
        for g in range(groups):
            value = clamp(read_column(&basis, j, first + g, &bad) * basis.gain[j], LARGEST_ENTRY)
            extent[g] = vmax(vabs(value), extent[g])
            z[g * stride + j] = value
    block.totals[NONFINITE_VALUES] = bad
    if not basis.reweighed:
        for g in range(groups):
            shrink = reach / extent[g]
            basis.row_weight[first + g] = rows.weight[first + g] * shrink * shrink
            block.totals[FAR_ROWS] += where_less(reach, extent[g], splat(1), splat(0))
    fill_gram(&basis, block)


cdef inline void fill_corrected(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    """Multiplies z by the correction, a few groups at a time."""
    cdef const Basis* basis = <const Basis*>parameters
    cdef const double* row
    cdef vec* z[ABREAST]
    cdef vec value[ABREAST]
    cdef vec length[ABREAST]
    cdef index i, j, k, p = rows.p, g = block.first, end = block.first + block.groups
    while g < end:
        for i in range(ABREAST):
            z[i] = rows.z + min(g + i, end - 1) * rows.stride
            length[i] = splat(0)
        for j in range(p - 1, -1, -1):
            row = basis.correction + packed(j)
            for i in range(ABREAST):
                value[i] = splat(0)
            for k in range(j + 1):
                for i in range(ABREAST):
                    value[i] += row[k] * z[i][k]
            for i in range(ABREAST):
                z[i][j] = value[i]
                length[i] += value[i] * value[i]
        if basis.final_round:
            for i in range(min(<index>ABREAST, end - g)):
                basis.leverage[g + i] = basis.row_weight[g + i] * length[i]
        g += ABREAST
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


cdef inline void orthogonalise_column(Basis* basis, index j) noexcept nogil:
    """Row j of the correction, by Gram-Schmidt on the Gram matrix; and whether it is trusted.

    It leaves the column's length in place of its square, on the diagonal of that matrix.
    """
    cdef double* gram = basis.gram
    cdef double* overlap = basis.overlap
    cdef double* row = basis.correction + packed(j)
    cdef double pivot = gram[packed(j) + j], extent = 0
    cdef index i
    gram[packed(j) + j] = sqrt(pivot)
    for i in range(j):
        overlap[i] = -dot(basis.correction + packed(i), gram + packed(j), i + 1)
        overlap[i] *= basis.trusted[i]
        pivot -= overlap[i] * overlap[i]
    combine_rows(row, j, overlap, j, basis.correction)
    row[j] = 1
    for i in range(j + 1):
        extent += fabs(row[i]) * gram[packed(i) + i]  # the column's length if nothing cancelled
    cdef double least_pivot = extent * (TRUSTED_PIVOT_SHARE * extent)
    basis.trusted[j] = pivot > least_pivot > LEAST_PIVOT
    cdef double shrink = 1 / sqrt(max(pivot, least_pivot)) if least_pivot > LEAST_PIVOT else 0
    for i in range(j + 1):
        row[i] *= shrink


cdef inline double corrected_row(Basis* basis, index j) noexcept nogil:
    """Puts row j of the correction times T in `overlap`. Returns the `noise` of that column."""
    cdef double noise = 0
    cdef index i
    combine_rows(basis.overlap, j, basis.correction + packed(j), j + 1, basis.transform)
    for i in range(j + 1):
        noise += fabs(basis.overlap[i]) * basis.magnitude[i]
    return noise


cdef inline bint find_correction(Basis* basis, index p) noexcept nogil:
    """One round of Cholesky QR, and the update of T. Returns whether it was the last.

    A column that is aliased, or not yet trusted, is left out of the later ones.
    """
    cdef double* gram = basis.gram
    cdef double shrink = 1 / gram[total_at(p, GRAM_WEIGHT)]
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
        orthogonalise_column(basis, j)
        # A column is aliased once the rounding of its ingredients is a fair part of it.
        if not 0 < corrected_row(basis, j) * DBL_EPSILON < ALIASED_NOISE:
            memset(basis.correction + packed(j), 0, (j + 1) * sizeof(double))
            basis.trusted[j] = False
        elif not basis.trusted[j]:
            settled = False
    for j in range(p - 1, -1, -1):  # from the last, since a row needs the old ones before it
        basis.noise[j] = corrected_row(basis, j)
        for i in range(j + 1):
            basis.transform[packed(j) + i] = basis.overlap[i]
    return settled


cdef inline bint is_aliased(const Basis* basis, index j) noexcept nogil:
    return basis.transform[packed(j) + j] == 0


cdef inline bint orthonormalise(Basis* basis, index p) noexcept nogil:
    """Returns whether all p columns survived. An aliased one is left all zero."""
    cdef const Dataset* data = basis.data
    cdef double* gram = basis.gram
    cdef index j, predictor, attempt
    basis.rows.p = basis.rows.stride = p
    sweep(basis.sweeper, &basis.rows, NULL, fill_loaded, basis, gram)
    basis.has_nonfinite |= gram[total_at(p, NONFINITE_VALUES)] > 0
    basis.has_far_rows |= gram[total_at(p, FAR_ROWS)] > 0
    memset(basis.transform, 0, packed(p) * sizeof(double))
    for j in range(p):
        basis.transform[packed(j) + j] = 1
        # Each value has taken about four roundings.
        basis.magnitude[j] = 4 * sqrt(gram[packed(j) + j] / gram[total_at(p, GRAM_WEIGHT)])
        predictor = predictor_of(&data.scaling, basis.columns[basis.kept[j]])
        if predictor >= 0 and (basis.kept[j] == 1 or not data.scaling.polynomial):
            basis.magnitude[j] += basis.gain[j] * (
                fabs(data.scaling.centre[predictor]) / data.scaling.spread[predictor])
    for attempt in range(ROUNDS):
        basis.final_round = (
            find_correction(basis, p) or attempt == ROUNDS - 1 or data.context.stopped)
        sweep(
            basis.sweeper, &basis.rows, NULL, fill_corrected, basis,
            NULL if basis.final_round else gram,
        )
        if basis.final_round:
            break
    for j in range(p):
        if is_aliased(basis, j):
            return False
    return True


cdef inline void keep_every_column(Basis* basis, const int* columns, index width) noexcept nogil:
    cdef index j
    basis.columns, basis.rank = columns, width
    basis.reweighed = basis.has_far_rows = basis.has_nonfinite = False
    basis.reach = FAR
    if basis.data.scaling.polynomial:  # ten spreads out, in the highest power
        basis.reach = max(FAR, pow(10, width - 1))
    for j in range(width):
        basis.kept[j], basis.gain[j] = j, 1


cdef inline void build_basis(Basis* basis, const int* columns, index width) noexcept nogil:
    """The standard basis. Of columns that are aliased with each other, the first is kept."""
    cdef index j, rank
    keep_every_column(basis, columns, width)
    while basis.rank > 0 and not (orthonormalise(basis, basis.rank) or basis.data.context.stopped):
        rank = 0
        for j in range(basis.rank):
            if not is_aliased(basis, j):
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
        poll(basis.data.context, ROW_WORK * basis.rows.groups)
    return orthonormalise(basis, p)


cdef inline index rank_of(const Basis* basis, index width) noexcept nogil:
    """Of the model with the first `width` columns."""
    cdef index rank = 0
    while rank < basis.rank and basis.kept[rank] < width:
        rank += 1
    return rank


cdef inline inlined to_kept_columns(
    index p, const Basis* basis, const double* coef, double* out
) noexcept nogil:
    cdef const double* transform = basis.transform
    cdef index i, j
    cdef double value
    for j in range(p):
        value = 0
        for i in range(j, p):
            value += coef[i] * transform[packed(i) + j]
        out[basis.kept[j]] = value * basis.gain[j]


cdef inline void to_columns(
    const Basis* basis, index p, const double* coef, index width, double* out
) noexcept nogil:
    """Coefficients of z become those of the standardised columns; NaN where aliased."""
    cdef index j
    if p < width:
        for j in range(width):
            out[j] = NAN
    if p <= SPECIALISED:
        by_size(to_kept_columns, p, basis, coef, out)
    else:
        to_kept_columns(p, basis, coef, out)


cdef inline void from_columns(
    const Basis* basis, index p, const double* columns, double* coef
) noexcept nogil:
    """The inverse of `to_columns`."""
    cdef index i, j
    for j in range(p - 1, -1, -1):
        coef[j] = columns[basis.kept[j]] / basis.gain[j]
        for i in range(j + 1, p):
            coef[j] -= coef[i] * basis.transform[packed(i) + j]
        coef[j] /= basis.transform[packed(j) + j]
