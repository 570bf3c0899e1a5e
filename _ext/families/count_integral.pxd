# The power integral of Poisson and binomial rows: log M = log sum_k p(k)^(1 + power), with its
# derivatives in eta.
#
# `summed_log_integral` is the definition, at a cost bounded for every mean. An `IntegralTable`
# holds polynomial pieces of it, each fitted on first use and then shared by all threads and calls.

from libc.math cimport M_PI, cos
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from families.counts cimport (
    Chances, binomial_half_deviance, binomial_saturated, half_deviance, logistic, poisson_saturated
)
from runtime.atomics cimport SEQUENTIAL, load_pointer, swap_pointer
from simd.lanes cimport (
    LANES, gathered, index, lane, largest, nearest_integer, splat, vabs, vec, vmax, vmin, vsqrt,
    where_less,
)
from simd.vecmath cimport exp_weight, vexp, vlog, vlog1p

cdef enum:
    NODES = 13  # per piece: enough for double precision at the width chosen below
    NODE_GROUPS = (NODES + LANES - 1) // LANES
    # At powers up to 1 these cover |eta| <= 32 and |eta| <= 25.6.
    POISSON_PIECES = 320
    BINOMIAL_PIECES = 128
    TABULATED_TRIALS = 1024  # larger numbers of trials seldom repeat


cdef struct EtaDerivatives:
    vec value
    vec eta
    vec eta_eta


cdef struct IntegralTable:
    # Entry 0 is the Poisson's, and entry m the binomial's with m trials. Each is NULL or an array
    # of pieces, and each piece is NULL or its Chebyshev coefficients.
    double** pieces[TABULATED_TRIALS + 1]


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
    # Past exp(34) counts stop being exact doubles, and log M is a straight line to rounding.
    count.log_mean = vmin(vmax(eta, splat(-1e290)), splat(34))
    if binomial:
        count.chances = logistic(count.log_mean)
        count.mean = trials * count.chances.success
        variance = count.mean * count.chances.failure
        mode = count.mean + count.chances.success
    else:
        count.mean = variance = mode = vexp(count.log_mean)
        last = splat(1e300)
    mode = nearest_integer(vmax(mode - 0.5, splat(0)))

    cdef vec width = vsqrt(variance * (1 / exponent))
    cdef vec stride = nearest_integer(vmax((width - 1.5) * (1 / 1.45) - 0.5, splat(1)))
    cdef vec top = log_probability(&count, mode)
    cdef vec rest = splat(0), first = splat(0), second = splat(0), gap, k, inside, term
    cdef int side, step
    for side in range(-1, 2, 2):
        for step in range(1, 200):
            gap = stride * <double>(side * step)
            k = mode + gap
            inside = vmin(vmax(k, splat(0)), last)
            term = exp_weight(exponent * (log_probability(&count, inside) - top)).value
            term = where_less(vabs(k - inside), splat(0.5), term, splat(0))
            rest += term
            first += term * gap
            second += term * gap * gap
            if not largest(term - 1e-18 * rest) > 0:
                break

    cdef vec shift = first / (1 + rest)
    cdef vec beyond = eta - count.log_mean
    cdef EtaDerivatives log_m
    log_m.value = exponent * top + vlog1p(rest) + vlog(stride)
    log_m.value -= 0.5 * power * vmax(beyond, splat(0))
    log_m.eta = exponent * (shift + (mode - count.mean))
    log_m.eta_eta = exponent * (exponent * (second / (1 + rest) - shift * shift) - variance)
    # Here the sums cancel to less than their rounding, and the asymptote is the better value.
    log_m.eta = where_less(variance, splat(1e13), log_m.eta, splat(-0.5 * power) * (
        count.chances.failure - count.chances.success if binomial else splat(1)))
    log_m.eta_eta = where_less(splat(0), beyond, splat(0), log_m.eta_eta)
    return log_m


cdef inline void fit_piece(
    double* chebyshev, bint binomial, double power, double left, double width, double trials
) noexcept nogil:
    cdef vec values[NODE_GROUPS]
    cdef double* value = <double*>values
    cdef double nodes[NODE_GROUPS * LANES]
    cdef double previous, current, height
    cdef index i, j
    for i in range(NODE_GROUPS * LANES):
        nodes[i] = cos(M_PI * (min(i, NODES - 1) + 0.5) / NODES)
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


cdef inline void* publish(void** cell, void* block) noexcept nogil:
    """Stores a new block unless another thread was first. Returns what the cell then holds."""
    if not swap_pointer(cell, NULL, block):
        free(block)
    return load_pointer(cell, SEQUENTIAL)


cdef inline void share_piece(
    IntegralTable* table, index law, index slot, const double* chebyshev
) noexcept nogil:
    """Without memory the piece is not stored, and is fitted again when it is next needed."""
    cdef void** pieces = <void**>publish(
        <void**>table.pieces + law,
        calloc(BINOMIAL_PIECES if law else POISSON_PIECES, sizeof(double*)),
    )
    cdef void* piece = malloc(NODES * sizeof(double)) if pieces != NULL else NULL
    if piece != NULL:
        publish(pieces + slot, memcpy(piece, chebyshev, NODES * sizeof(double)))


cdef inline void free_table(IntegralTable* table) noexcept nogil:
    cdef index law, slot
    for law in range(TABULATED_TRIALS + 1 if table != NULL else 0):
        if table.pieces[law] != NULL:
            for slot in range(BINOMIAL_PIECES if law else POISSON_PIECES):
                free(table.pieces[law][slot])
            free(table.pieces[law])
    free(table)


cdef inline EtaDerivatives count_log_integral(
    IntegralTable* table, bint binomial, double power, vec eta, vec trials
) noexcept nogil:
    """Binomial rows must have eta <= 0."""
    cdef EtaDerivatives log_m
    if power == 0:
        log_m.value = log_m.eta = log_m.eta_eta = splat(0)
        return log_m

    # The nearest complex singularity is pi / max(2, 1 + power) away, which sets the width.
    cdef double width = 0.4 / max(2.0, 1 + power)
    cdef index pieces = BINOMIAL_PIECES if binomial else POISSON_PIECES
    cdef double origin = width * (-pieces if binomial else -(pieces // 2))
    cdef vec position = (eta - origin) * (1 / width)
    cdef vec outside = where_less(vabs(position - 0.5 * pieces), splat(0.5 * pieces + 1e-9),
                                  trials - <double>TABULATED_TRIALS, splat(1))
    if largest(outside) > 0:
        return summed_log_integral(binomial, power, eta, trials)

    cdef vec slot = nearest_integer(vmin(vmax(position - 0.5, splat(0)), splat(pieces - 1)))
    cdef const double* series[LANES]
    cdef double unshared[LANES][NODES]
    cdef double** pieces_of_law
    cdef index i, j, law
    for i in range(LANES):
        law, j = <index>lane(trials, i) if binomial else 0, <index>lane(slot, i)
        pieces_of_law = <double**>load_pointer(<void**>table.pieces + law, SEQUENTIAL)
        series[i] = NULL
        if pieces_of_law != NULL:
            series[i] = <double*>load_pointer(<void**>pieces_of_law + j, SEQUENTIAL)
        if series[i] == NULL:
            fit_piece(unshared[i], binomial, power, origin + width * j, width, lane(trials, i))
            series[i] = unshared[i]
            share_piece(table, law, j, unshared[i])

    # Clenshaw's recurrence, differentiated twice.
    cdef vec x = (eta - (origin + width * slot)) * (2 / width) - 1
    cdef vec twice = 2 * x
    cdef vec b = splat(0), b_next = b, d = b, d_next = b, e = b, e_next = b
    for j in range(NODES - 1, 0, -1):
        e, e_next = twice * e + (4 * d - e_next), e
        d, d_next = twice * d + (2 * b - d_next), d
        b, b_next = twice * b + (gathered(series, j) - b_next), b
    log_m.value = gathered(series, 0) + (x * b - b_next)
    log_m.eta = (b + x * d - d_next) * (2 / width)
    log_m.eta_eta = (2 * d + x * e - e_next) * (4 / (width * width))
    return log_m
