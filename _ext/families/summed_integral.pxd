# Power integrals in any family of counts with a dispersion.
#
# A short law is summed by its recurrence. Any other needs only its log-density: one row's sums then
# run over panels of counts, outwards from the mean. A long panel is summed by Gauss's rule for
# sums, so a law of any width costs some tens of panels.

from libc.math cimport INFINITY, exp, fabs, floor, sqrt

from families.escort cimport MOMENTS, EscortSums, add_term, clear_sums, write_moments
from families.family cimport Density, Observations, PowerIntegral
from families.recurred_integral cimport LogDensity, Recurrence
from simd.lanes cimport LANES, index, lane, largest, splat, total, vec, vmax, where_zero
from simd.vecmath cimport NEAR_INFINITY, exp_weight
from sums.rows cimport Saturated

cdef enum:
    NODES = 8  # per panel
    NODE_GROUPS = NODES // LANES
    NEWTON_STEPS = 4  # take the nodes from an error of 0.01 to rounding
    LONG_PANEL = 2000  # its nodes start within 1e-5, so half as many steps do
    MOST_PANELS = 200  # on each side; 110 reach from the middle of 1e15 trials to both ends
    STEPS_PER_ROW = 128 * NODE_GROUPS  # of a recurrence, which cost about as much as its panels

cdef extern from * nogil:
    # Within these bounds a panel's error is near 1e-12. It is no longer than this many standard
    # deviations of the escort law, or half its distance from the mean if that is more, and than
    # its distance from an end of the support, where the density is singular.
    const double PANEL_WIDTH "2.5"
    const double EXACT_MARGIN "16.0"  # nearer an end, counts are summed one by one
    const double NEGLIGIBLE "1e-13"  # a panel's share of the sum
    # A recurrence does not rescale its terms. Up to this, the largest of 1,024 is over 1e-121.
    const double LARGEST_RECURRED_EXPONENT "40.0"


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
    LogDensity log_density
    # A count beyond which the escort law has nothing that matters.
    vec (*last_count)(const Recurrence* rows) noexcept nogil
    void (*recur)(const Recurrence* rows, PowerIntegral* out) noexcept nogil


cdef struct Panel:
    double length
    vec offset[NODE_GROUPS]  # of each node from the first count
    vec weight[NODE_GROUPS]


cdef struct PanelSums:
    double level  # the terms are relative to exp(level), which follows the largest so far
    EscortSums lanes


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
    double first, PanelSums* sums,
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
            (<vec*>&sums.lanes)[i] *= shrink
    for g in range(NODE_GROUPS):
        term = panel.weight[g] * exp_weight(exponent * density[g].log.value - sums.level).value
        added += term
        add_term(&sums.lanes, term, &density[g].log)
    return total(added) / total(sums.lanes.terms)


cdef inline void sum_row(
    const CountLaw* law, double power, double eta, double trials, double dispersion,
    PowerIntegral* out,
) noexcept nogil:
    """By panels. Every lane of `out` gets the result."""
    cdef vec etas[NODE_GROUPS]
    cdef vec sizes[NODE_GROUPS]
    cdef Observations row = Observations(
        NODE_GROUPS, NULL, &sizes[0], NULL, NULL, &etas[0], dispersion, NULL, NULL)
    cdef Shape shape = law.shape(eta, trials, dispersion)
    cdef double exponent = 1 + power, width = PANEL_WIDTH * shape.spread / sqrt(exponent)
    cdef double edge, behind, ahead, length, start = floor(shape.mean)
    cdef Panel panel
    cdef PanelSums sums
    cdef index i, upwards
    for i in range(NODE_GROUPS):
        etas[i], sizes[i] = splat(eta), splat(trials)
    clear_sums(&sums.lanes)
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
    for i in range(MOMENTS):
        (<vec*>&sums.lanes)[i] = splat(total((<vec*>&sums.lanes)[i]))
    write_moments(&sums.lanes, exponent, out)
    out.log.value += sums.level


cdef inline void sum_group(
    const CountLaw* law, double power, vec eta, vec trials, double dispersion, vec wanted,
    PowerIntegral* out,
) noexcept nogil:
    """Sets the lanes of `out` in which `wanted` is 1, by whichever way is shorter."""
    cdef Recurrence rows = Recurrence(1 + power, eta, trials, dispersion, splat(0))
    cdef PowerIntegral found
    cdef double last_eta = INFINITY, last_trials = 0
    cdef index i, j
    rows.last = where_zero(wanted, splat(0), law.last_count(&rows))
    if rows.exponent <= LARGEST_RECURRED_EXPONENT and (
        largest(rows.last) <= STEPS_PER_ROW * total(wanted)
    ):
        law.recur(&rows, &found)
        for i in range(MOMENTS):
            (<vec*>out)[i] = where_zero(wanted, (<vec*>out)[i], (<vec*>&found)[i])
        return
    for j in range(LANES):
        if lane(wanted, j) == 0:
            continue
        if lane(eta, j) != last_eta or lane(trials, j) != last_trials:  # rows often repeat
            last_eta, last_trials = lane(eta, j), lane(trials, j)
            sum_row(law, power, last_eta, last_trials, dispersion, &found)
        for i in range(MOMENTS):
            (<double*>out)[i * LANES + j] = lane((<vec*>&found)[i], 0)
