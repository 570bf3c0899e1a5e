# One row's power integral, in any family of counts with a dispersion, from its log-density alone.
#
# The derivatives of log M are moments of the log-density's derivatives under the escort law. Those
# sums run over panels of counts, outwards from the mean. A long panel is summed by Gauss's rule for
# sums, so a law of any width costs some tens of panels.

from libc.math cimport INFINITY, exp, fabs, floor, log, sqrt

from families.family cimport Density, Observations
from simd.lanes cimport LANES, index, largest, splat, total, vec, vmax
from simd.vecmath cimport NEAR_INFINITY, exp_weight
from sums.rows cimport Saturated

cdef enum:
    NODES = 8  # per panel
    NODE_GROUPS = NODES // LANES
    NEWTON_STEPS = 4  # take the nodes from an error of 0.01 to rounding
    LONG_PANEL = 2000  # its nodes start within 1e-5, so half as many steps do
    MOST_PANELS = 200  # on each side; 110 reach from the middle of 1e15 trials to both ends
    MOMENTS = 9  # the fields of `Moments`

cdef extern from * nogil:
    # Within these bounds a panel's error is near 1e-12. It is no longer than this many standard
    # deviations of the escort law, or half its distance from the mean if that is more, and than
    # its distance from an end of the support, where the density is singular.
    const double PANEL_WIDTH "2.5"
    const double EXACT_MARGIN "16.0"  # nearer an end, counts are summed one by one
    const double NEGLIGIBLE "1e-13"  # a panel's share of the sum


cdef struct Shape:
    # Of one row's law.
    double mean
    double spread  # its standard deviation, or the length of its exponential tail if longer
    double last  # the largest count
    bint rises_to_first  # so that a negligible panel is no reason to stop
    bint rises_to_last


cdef struct CountLaw:
    Shape (*shape)(double eta, double trials, double dispersion) noexcept nogil
    vec (*saturated)(vec y, vec trials) noexcept nogil  # only its log-density
    void (*log_density)(const Observations* rows, Density* out) noexcept nogil


cdef struct Panel:
    double length
    vec offset[NODE_GROUPS]  # of each node from the first count
    vec weight[NODE_GROUPS]


cdef struct Moments:
    # One lane of a `PowerIntegral`, in the same order: log M and its derivatives come first.
    double value
    double eta
    double eta_eta
    double s
    double eta_s
    double s_s
    double information_eta_eta
    double information_eta_s
    double information_s_s


cdef struct EscortSums:
    # Relative to exp(level), which follows the largest term so far. After it come MOMENTS sums:
    # of the terms, and of the terms times each derivative of the log-density or product of two.
    double level
    vec terms
    vec eta
    vec s
    vec eta_squared
    vec eta_times_s
    vec s_squared
    vec eta_eta
    vec eta_s
    vec s_s


cdef inline void set_panel(Panel* panel, double length) noexcept nogil:
    """The nodes are the roots of a Gram polynomial: between the counts' and Legendre's."""
    cdef const double* legendre = [
        -0.9602898564975363, -0.7966664774136267, -0.525532409916329, -0.1834346424956498,
        0.1834346424956498, 0.525532409916329, 0.7966664774136267, 0.9602898564975363,
    ]
    cdef double recurrence[NODES]
    cdef double inverse_norm[NODES]
    cdef double share = (NODES / length) ** 2
    cdef vec t, value, previous, slope, previous_slope, squares
    cdef index g, i, j
    panel.length = length
    for i in range(NODES):
        (<double*>panel.offset)[i] = min(<double>i, length - 1)
        (<double*>panel.weight)[i] = i < length
    if length <= NODES:
        return
    for i in range(NODES):
        recurrence[i] = i * i * (1 - i * i / (length * length)) / (4.0 * i * i - 1)
        inverse_norm[i] = inverse_norm[i - 1] / recurrence[i] if i else 1
        (<double*>panel.offset)[i] = (
            legendre[i] + share * ((2.0 * i + 1) / NODES - 1 - legendre[i]))
    for g in range(NODE_GROUPS):
        t = panel.offset[g]
        for _ in range(NEWTON_STEPS if length < LONG_PANEL else NEWTON_STEPS // 2):
            value, previous, slope, previous_slope = splat(1), splat(0), splat(0), splat(0)
            squares = splat(0)
            for j in range(NODES):
                squares += value * value * inverse_norm[j]
                slope, previous_slope = value + t * slope - recurrence[j] * previous_slope, slope
                value, previous = t * value - recurrence[j] * previous, value
            t -= value / slope
        panel.offset[g] = 0.5 * (length * t + (length - 1))
        panel.weight[g] = splat(length) / squares


cdef inline double add_panel(
    const CountLaw* law, const Observations* row, double exponent, const Panel* panel,
    double first, EscortSums* sums,
) noexcept nogil:
    """`row` holds one row's parameters in every lane. Returns the panel's share of the sum."""
    cdef vec y[NODE_GROUPS]
    cdef Saturated saturated[NODE_GROUPS]
    cdef Density density[NODE_GROUPS]
    cdef Observations nodes = row[0]
    cdef vec term, added = splat(0), top = splat(-INFINITY)
    cdef index g, i
    for g in range(NODE_GROUPS):
        y[g] = first + panel.offset[g]
        saturated[g].log_density = law.saturated(y[g], row.trials[g])
    nodes.y, nodes.saturated = y, saturated
    law.log_density(&nodes, density)
    for g in range(NODE_GROUPS):
        top = vmax(density[g].log.value, top)
    cdef double shrink, level = exponent * largest(top)
    if level > sums.level:
        shrink, sums.level = exp(sums.level - level), level
        for i in range(MOMENTS):
            (&sums.terms)[i] *= shrink
    for g in range(NODE_GROUPS):
        term = panel.weight[g] * exp_weight(exponent * density[g].log.value - sums.level).value
        added += term
        sums.eta += term * density[g].log.eta
        sums.s += term * density[g].log.s
        sums.eta_squared += term * density[g].log.eta * density[g].log.eta
        sums.eta_times_s += term * density[g].log.eta * density[g].log.s
        sums.s_squared += term * density[g].log.s * density[g].log.s
        sums.eta_eta += term * density[g].log.eta_eta
        sums.eta_s += term * density[g].log.eta_s
        sums.s_s += term * density[g].log.s_s
    sums.terms += added
    return total(added) / total(sums.terms)


cdef inline void write_moments(const EscortSums* sums, double exponent, double* out) noexcept nogil:
    """The derivatives of log M are means and covariances under the escort law."""
    cdef double over = 1 / total(sums.terms)
    cdef double mean_eta = total(sums.eta) * over, mean_s = total(sums.s) * over
    cdef Moments* moments = <Moments*>out
    moments.information_eta_eta = -total(sums.eta_eta) * over
    moments.information_eta_s = -total(sums.eta_s) * over
    moments.information_s_s = -total(sums.s_s) * over
    moments.value = sums.level - log(over)
    moments.eta, moments.s = exponent * mean_eta, exponent * mean_s
    moments.eta_eta = exponent * (
        exponent * (total(sums.eta_squared) * over - mean_eta ** 2) - moments.information_eta_eta)
    moments.eta_s = exponent * (
        exponent * (total(sums.eta_times_s) * over - mean_eta * mean_s) - moments.information_eta_s)
    moments.s_s = exponent * (
        exponent * (total(sums.s_squared) * over - mean_s ** 2) - moments.information_s_s)


cdef inline void sum_row(
    const CountLaw* law, double power, double eta, double trials, double dispersion, double* out
) noexcept nogil:
    """Writes the row's `Moments`."""
    cdef vec etas[NODE_GROUPS]
    cdef vec sizes[NODE_GROUPS]
    cdef Observations row = Observations(
        NODE_GROUPS, NULL, &sizes[0], NULL, NULL, &etas[0], dispersion, NULL, NULL)
    cdef Shape shape = law.shape(eta, trials, dispersion)
    cdef double exponent = 1 + power, width = PANEL_WIDTH * shape.spread / sqrt(exponent)
    cdef double edge, behind, ahead, length, start = floor(shape.mean)
    cdef Panel panel
    cdef EscortSums sums
    cdef index i, upwards
    for i in range(NODE_GROUPS):
        etas[i], sizes[i] = splat(eta), splat(trials)
    for i in range(MOMENTS):
        (&sums.terms)[i] = splat(0)
    sums.level, panel.length = -NEAR_INFINITY, 0
    if start < EXACT_MARGIN:
        start = 0  # whole panels, and one direction
    for upwards in range(2):
        edge = start
        for _ in range(MOST_PANELS):
            behind, ahead = edge, shape.last + 1 - edge
            if not upwards:
                behind, ahead = ahead, behind
            if ahead <= 0:
                break
            length = min(max(width, 0.5 * fabs(edge - shape.mean)), behind, 0.5 * ahead)
            if behind < EXACT_MARGIN or ahead - length < EXACT_MARGIN or length < NODES:
                length = min(<double>NODES, ahead)
            if floor(length) != panel.length:
                set_panel(&panel, floor(length))
            length = panel.length
            edge += length if upwards else -length
            if add_panel(
                law, &row, exponent, &panel, edge - length if upwards else edge, &sums
            ) < NEGLIGIBLE and not (shape.rises_to_last if upwards else shape.rises_to_first):
                break
    write_moments(&sums, exponent, out)
