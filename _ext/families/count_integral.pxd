# The power integral of Poisson and binomial rows: log M = log sum_k p(k)^(1 + power), with its
# derivatives in eta.
#
# `summed_log_integral` is the definition, at a cost bounded for every mean. An `IntegralTable`
# holds polynomial pieces of it, each fitted on first use and then shared by all threads and calls.

from libc.math cimport M_PI, cos
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from families.counts cimport (
    Chances, binomial_half_deviance, binomial_saturated, half_deviance, logistic, poisson_saturated
)
from runtime.atomics cimport SEQUENTIAL, load_pointer, swap_pointer
from simd.lanes cimport (
    INTEGER_BIAS, LANES, index, inlined, largest, low_bits, nearest_integer, splat, transpose, vabs,
    vec, vmax, vmin, vsqrt, where_less,
)
from simd.vecmath cimport NEAR_INFINITY, exp_weight, vexp, vlog, vlog1p
from sums.rows cimport BLOCK

cdef extern from "<stdlib.h>" nogil:
    void* aligned_alloc(size_t alignment, size_t size)

cdef enum:
    NODES = 8  # per piece: one cache line, and enough for double precision at the width below
    NODE_GROUPS = NODES // LANES
    # At powers up to 1 these cover |eta| <= 32 and |eta| <= 25.6.
    POISSON_PIECES = 640
    BINOMIAL_PIECES = 256
    TABULATED_TRIALS = 1024  # larger numbers of trials seldom repeat
    MOST_TERMS = 200  # on each side of the mode; the terms are negligible after about 40

cdef extern from * nogil:
    # Past exp(34) counts stop being exact doubles, and log M is a straight line to rounding.
    const double LARGEST_LOG_MEAN "34.0"
    const double LEAST_LOG_MEAN "(-1e290)"  # times any count that is summed, it is finite
    const double NEGLIGIBLE_TERM "1e-18"  # as a share of the sum: under its rounding
    # From this variance on the sums cancel to less than their rounding, and the asymptote is the
    # better slope.
    const double ASYMPTOTIC_VARIANCE "1e13"
    # Over max(2, 1 + power). The nearest complex singularity of log M is pi over that away.
    const double PIECE_WIDTH "0.2"


cdef struct EtaDerivatives:
    vec value
    vec eta
    vec eta_eta


cdef struct IntegralTable:
    # Entry 0 is the Poisson's, and entry m the binomial's with m trials. Each is NULL or an array
    # of pieces, and each piece is NULL or the coefficients of its polynomial on (-1, 1).
    double** pieces[TABULATED_TRIALS + 1]


cdef struct Layout:
    # Of one law's pieces along eta.
    double power
    double origin
    double width
    index pieces


cdef struct Count:
    bint binomial
    vec trials
    vec mean
    vec log_mean
    Chances chances


cdef inline vec log_probability(const Count* count, vec k) noexcept nogil:
    if count.binomial:
        return binomial_saturated(k, count.trials) - binomial_half_deviance(
            k, count.trials, &count.chances)
    return poisson_saturated(k) - half_deviance(k, count.mean, count.log_mean)


cdef inline EtaDerivatives summed_log_integral(
    bint binomial, double power, vec eta, vec trials
) noexcept nogil:
    """Binomial rows must have eta <= 0.

    The terms form a smooth bell, so a wide one is sampled at every `stride`-th count: the error
    of that trapezoid rule is below exp(-38).
    """
    cdef double exponent = 1 + power
    cdef Count count
    cdef vec variance, mode, last = trials
    count.binomial = binomial
    count.trials = trials
    count.log_mean = vmin(vmax(eta, splat(LEAST_LOG_MEAN)), splat(LARGEST_LOG_MEAN))
    if binomial:
        count.chances = logistic(count.log_mean)
        count.mean = trials * count.chances.success
        variance = count.mean * count.chances.failure
        mode = count.mean + count.chances.success
    else:
        count.mean = variance = mode = vexp(count.log_mean)
        last = splat(NEAR_INFINITY)
    mode = nearest_integer(vmax(mode - 0.5, splat(0)))

    # The rule's error is exp(-2 (pi width / stride)^2) for a normal bell. The 1.5 is a margin.
    cdef vec width = vsqrt(variance * (1 / exponent))
    cdef vec stride = nearest_integer(vmax((width - 1.5) * (1 / 1.45) - 0.5, splat(1)))
    cdef vec top = log_probability(&count, mode)
    cdef vec rest = splat(0), first = splat(0), second = splat(0), gap, k, inside, term
    cdef int side, step
    for side in range(-1, 2, 2):
        for step in range(1, MOST_TERMS):
            gap = stride * <double>(side * step)
            k = mode + gap
            inside = vmin(vmax(k, splat(0)), last)
            term = exp_weight(exponent * (log_probability(&count, inside) - top)).value
            term = where_less(vabs(k - inside), splat(0.5), term, splat(0))
            rest += term
            first += term * gap
            second += term * gap * gap
            if not largest(term - NEGLIGIBLE_TERM * rest) > 0:
                break

    cdef vec shift = first / (1 + rest)
    cdef vec beyond = eta - count.log_mean
    cdef EtaDerivatives log_m
    log_m.value = exponent * top + vlog1p(rest) + vlog(stride)
    log_m.value -= 0.5 * power * vmax(beyond, splat(0))
    log_m.eta = exponent * (shift + (mode - count.mean))
    log_m.eta_eta = exponent * (exponent * (second / (1 + rest) - shift * shift) - variance)
    log_m.eta = where_less(variance, splat(ASYMPTOTIC_VARIANCE), log_m.eta, splat(-0.5 * power) * (
        count.chances.failure - count.chances.success if binomial else splat(1)))
    log_m.eta_eta = where_less(splat(0), beyond, splat(0), log_m.eta_eta)
    return log_m


cdef inline void fit_piece(
    double* monomial, bint binomial, double power, double left, double width, double trials
) noexcept nogil:
    """Interpolates at Chebyshev's nodes. The series falls fast, so plain powers lose nothing."""
    cdef double chebyshev[NODES]
    cdef vec values[NODE_GROUPS]
    cdef double* value = <double*>values
    cdef double nodes[NODES]
    cdef double previous, current, height
    cdef index i, j
    for i in range(NODES):
        nodes[i] = cos(M_PI * (i + 0.5) / NODES)
        value[i] = left + 0.5 * width * (1 + nodes[i])
    for i in range(NODE_GROUPS):
        values[i] = summed_log_integral(binomial, power, values[i], splat(trials)).value
    for j in range(NODES):
        chebyshev[j] = 0
    for i in range(NODES):
        height = (value[i] - value[NODES // 2]) * (2.0 / NODES)
        previous, current = nodes[i], 1
        for j in range(NODES):
            chebyshev[j] += height * current
            previous, current = current, 2 * nodes[i] * current - previous
    chebyshev[0] = 0.5 * chebyshev[0] + value[NODES // 2]
    for j in range(NODES):
        monomial[j] = 0
    for j in range(NODES - 1, -1, -1):
        height = chebyshev[j] * (1 << j - 1 if j else 1)  # times T_j's coefficient of x ** i
        for i in range(j, -1, -2):
            monomial[i] += height
            height *= -i * (i - 1.0) / ((j + i - 2) * (j - i + 2)) if i > 1 else 0


cdef inline void* publish(void** cell, void* block) noexcept nogil:
    """Stores a new block unless another thread was first. Returns what the cell then holds."""
    if not swap_pointer(cell, NULL, block):
        free(block)
    return load_pointer(cell, SEQUENTIAL)


cdef inline const double* add_piece(
    IntegralTable* table, const Layout* layout, index law, index slot
) noexcept nogil:
    """NULL without memory."""
    cdef size_t size = NODES * sizeof(double)
    cdef void** pieces = <void**>publish(
        <void**>table.pieces + law, calloc(layout.pieces, sizeof(double*)))
    cdef double* piece = <double*>aligned_alloc(size, size) if pieces != NULL else NULL
    if piece == NULL:
        return NULL
    fit_piece(
        piece, law > 0, layout.power, layout.origin + layout.width * slot, layout.width,
        max(law, <index>1),
    )
    return <double*>publish(pieces + slot, piece)


cdef inline bint find_pieces(
    IntegralTable* table, const Layout* layout, const vec* laws, const vec* slots,
    const double** out,
) noexcept nogil:
    """Of one group. The numbers have INTEGER_BIAS added. False without memory."""
    cdef void** pieces = <void**>load_pointer(<void**>table.pieces, SEQUENTIAL)
    cdef index i, law = 0
    for i in range(LANES):
        if laws != NULL:
            law = low_bits(laws, i)
            pieces = <void**>load_pointer(<void**>table.pieces + law, SEQUENTIAL)
        out[i] = NULL
        if pieces != NULL:
            out[i] = <double*>load_pointer(pieces + low_bits(slots, i), SEQUENTIAL)
        if out[i] == NULL:
            out[i] = add_piece(table, layout, law, low_bits(slots, i))
            pieces = <void**>load_pointer(<void**>table.pieces + law, SEQUENTIAL)
            if out[i] == NULL:
                return False
    return True


cdef inline void free_table(IntegralTable* table) noexcept nogil:
    cdef index law, slot
    if table == NULL:
        return
    for law in range(TABULATED_TRIALS + 1):
        if table.pieces[law] != NULL:
            for slot in range(BINOMIAL_PIECES if law else POISSON_PIECES):
                free(table.pieces[law][slot])
            free(table.pieces[law])
    free(table)


cdef inline inlined evaluate_pieces(
    const double** pieces, vec x, double width, EtaDerivatives* log_m
) noexcept nogil:
    """Each lane has its own piece. Horner's rule, differentiated twice."""
    cdef vec coef[NODES]
    cdef index i, j
    for j in range(NODE_GROUPS):
        for i in range(LANES):
            coef[j * LANES + i] = (<const vec*>pieces[i])[j]
        transpose(coef + j * LANES)
    cdef vec value = coef[NODES - 1], slope = splat(0), half_curvature = splat(0)
    for j in range(NODES - 2, -1, -1):
        half_curvature = half_curvature * x + slope
        slope = slope * x + value
        value = value * x + coef[j]
    log_m.value, log_m.eta = value, slope * (2 / width)
    log_m.eta_eta = half_curvature * (8 / (width * width))


cdef inline vec off_table(const Layout* layout, vec position, vec trials) noexcept nogil:
    """Positive in the lanes that no piece covers."""
    cdef vec half = splat(0.5 * layout.pieces)
    return where_less(
        vabs(position - half), half + 1e-9, trials - <double>TABULATED_TRIALS, splat(1))


cdef inline inlined count_log_integrals(
    IntegralTable* table, double power, index groups, const vec* eta, bint binomial,
    const vec* trials, EtaDerivatives* out,
) noexcept nogil:
    """Of one block. Binomial rows must have eta <= 0, and Poisson rows need no `trials`.

    It works in three short loops, since one long one would wait on its own loads.
    """
    cdef vec slots[BLOCK]
    cdef vec laws[BLOCK]
    cdef vec off[BLOCK]
    cdef bint tabulated[BLOCK]
    cdef const double* pieces[BLOCK * LANES]
    cdef index g, count = BINOMIAL_PIECES if binomial else POISSON_PIECES
    cdef double width = PIECE_WIDTH / max(2.0, 1 + power), inverse_width = 1 / width
    cdef Layout layout = Layout(power, -width * (count if binomial else count // 2), width, count)
    cdef vec position, any_off = splat(0)
    if power == 0:
        memset(out, 0, groups * sizeof(EtaDerivatives))
        return

    for g in range(groups):
        position = (eta[g] - layout.origin) * inverse_width
        off[g] = off_table(&layout, position, trials[g] if binomial else splat(1))
        any_off = vmax(off[g], any_off)
        slots[g] = vmin(vmax(position - 0.5, splat(0)), splat(count - 1)) + INTEGER_BIAS
        if binomial:
            laws[g] = trials[g] + INTEGER_BIAS
    cdef bint all_tabulated = not largest(any_off) > 0
    for g in range(groups):
        tabulated[g] = (all_tabulated or not largest(off[g]) > 0) and find_pieces(
            table, &layout, laws + g if binomial else NULL, slots + g, pieces + g * LANES)
    for g in range(groups):
        if tabulated[g]:
            position = layout.origin + width * (slots[g] - INTEGER_BIAS)
            position = (eta[g] - position) * (2 * inverse_width) - 1
            evaluate_pieces(pieces + g * LANES, position, width, out + g)
    for g in range(groups):
        if not tabulated[g]:
            out[g] = summed_log_integral(
                binomial, power, eta[g], trials[g] if binomial else splat(1))
