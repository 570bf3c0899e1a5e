# The power integral of any family of counts with a dispersion, from its log-density alone.
#
# The derivatives of log M are moments of the log-density's derivatives under the escort law. Those
# sums run over panels of counts, outwards from the mean. A long panel is summed by Gauss's rule for
# sums, so a law of any width costs some tens of panels. For one dispersion and number of trials
# the result is smooth in eta, so a block of rows interpolates it from a few values.

from libc.math cimport INFINITY, M_PI, cos, exp, fabs, floor, log, sqrt

from families.family cimport Density, Observations, PowerIntegral
from simd.lanes cimport (
    LANES, index, largest, splat, total, vabs, vec, vmax, vmin, where_zero
)
from simd.vecmath cimport exp_weight
from sums.rows cimport BLOCK, at_row

cdef enum:
    NODES = 8  # per panel
    NODE_GROUPS = NODES // LANES
    NEWTON_STEPS = 4  # take the nodes from an error of 0.01 to rounding
    MOST_PANELS = 200  # on each side; 110 reach from the middle of 1e15 trials to both ends
    MOMENTS = 9  # the fields of a PowerIntegral
    MOST_POINTS = 64  # of an interpolation

cdef extern from * nogil:
    # Within these bounds a panel's error is near 1e-12. It is no longer than this many standard
    # deviations of the escort law, or half its distance from the mean if that is more, and than
    # its distance from an end of the support, where the density is singular.
    const double PANEL_WIDTH "2.5"
    const double EXACT_MARGIN "16.0"  # nearer an end, counts are summed one by one
    const double NEGLIGIBLE "1e-13"  # a panel's share of the sum
    const double INTERPOLATION_ERROR "1e-9"
    const double LONGEST_REACH "4.0"  # in eta, from the block's centre, at powers up to 1


cdef struct Shape:
    # Of one row's law.
    double mean
    double spread  # its standard deviation, or the length of its exponential tail if longer
    double last  # the largest count
    bint rises_to_first  # so that a negligible panel is no reason to stop
    bint rises_to_last


cdef struct CountLaw:
    Shape (*shape)(double eta, double trials, double dispersion) noexcept nogil
    vec (*saturated)(vec y, vec trials) noexcept nogil
    void (*log_density)(const Observations* rows, Density* out) noexcept nogil


cdef struct Panel:
    double length
    vec offset[NODE_GROUPS]  # of each node from the first count
    vec weight[NODE_GROUPS]


cdef struct EscortSums:
    # Relative to exp(level), which follows the largest term so far.
    double level
    vec mass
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
    cdef double norm, share = (NODES / length) ** 2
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
        (<double*>panel.offset)[i] = (
            legendre[i] + share * ((2.0 * i + 1) / NODES - 1 - legendre[i]))
    for g in range(NODE_GROUPS):
        t = panel.offset[g]
        for _ in range(NEWTON_STEPS):
            value, previous, slope, previous_slope = splat(1), splat(0), splat(0), splat(0)
            squares, norm = splat(0), 1
            for j in range(NODES):
                norm *= recurrence[j] if j else 1
                squares += value * value * (1 / norm)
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
    cdef vec saturated[NODE_GROUPS]
    cdef Density density[NODE_GROUPS]
    cdef Observations nodes = row[0]
    cdef vec term, added = splat(0), top = splat(-INFINITY)
    cdef index g, i
    for g in range(NODE_GROUPS):
        y[g] = first + panel.offset[g]
        saturated[g] = law.saturated(y[g], row.trials[g])
    nodes.y, nodes.saturated = y, saturated
    law.log_density(&nodes, density)
    for g in range(NODE_GROUPS):
        top = vmax(density[g].log.value, top)
    cdef double shrink, level = exponent * largest(top)
    if level > sums.level:
        shrink, sums.level = exp(sums.level - level), level
        for i in range(MOMENTS):
            (&sums.mass)[i] *= shrink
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
    sums.mass += added
    return total(added) / total(sums.mass)


cdef inline void sum_row(
    const CountLaw* law, double power, double eta, double trials, double dispersion, double* out
) noexcept nogil:
    """Writes the fields of a `PowerIntegral`, in order."""
    cdef vec etas[NODE_GROUPS]
    cdef vec sizes[NODE_GROUPS]
    cdef Observations row = Observations(
        NODE_GROUPS, NULL, &sizes[0], NULL, NULL, &etas[0], dispersion, NULL)
    cdef Shape shape = law.shape(eta, trials, dispersion)
    cdef double exponent = 1 + power, width = PANEL_WIDTH * shape.spread / sqrt(exponent)
    cdef double edge, behind, ahead, length, start = floor(shape.mean)
    cdef Panel panel
    cdef EscortSums sums
    cdef index i, upwards
    for i in range(NODE_GROUPS):
        etas[i], sizes[i] = splat(eta), splat(trials)
    for i in range(MOMENTS):
        (&sums.mass)[i] = splat(0)
    sums.level, panel.length = -1e300, 0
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

    cdef double over = 1 / total(sums.mass)
    cdef double mean_eta = total(sums.eta) * over, mean_s = total(sums.s) * over
    out[6], out[7] = -total(sums.eta_eta) * over, -total(sums.eta_s) * over
    out[8] = -total(sums.s_s) * over
    out[0], out[1], out[3] = sums.level - log(over), exponent * mean_eta, exponent * mean_s
    out[2] = exponent * (exponent * (total(sums.eta_squared) * over - mean_eta ** 2) - out[6])
    out[4] = exponent * (exponent * (total(sums.eta_times_s) * over - mean_eta * mean_s) - out[7])
    out[5] = exponent * (exponent * (total(sums.s_squared) * over - mean_s ** 2) - out[8])


cdef struct Interval:
    double centre
    double radius
    double trials
    index points  # 0 where interpolation does not pay


cdef inline bint is_live(const Observations* rows, index row) noexcept nogil:
    return rows.weight == NULL or at_row(rows.weight, row) > 0


cdef inline double trials_at(const Observations* rows, index row) noexcept nogil:
    return 1 if rows.trials == NULL else at_row(rows.trials, row)


cdef inline Interval plan_interpolation(
    const Observations* rows, const double* eta, double power
) noexcept nogil:
    """Around the bulk of the rows, for those with the first row's number of trials."""
    # The nearest complex singularity of log M is about this far from the real line.
    cdef double distance = M_PI / max(2.0, 1 + power), reach = LONGEST_REACH * distance / (M_PI / 2)
    cdef double centre = 0, low = INFINITY, high = -INFINITY, trials = trials_at(rows, 0)
    cdef index row, count = 0
    for row in range(rows.groups * LANES):
        if is_live(rows, row):
            centre += eta[row]
            count += 1
    centre, count = centre / max(count, <index>1), 0
    for row in range(rows.groups * LANES):
        if is_live(rows, row) and trials_at(rows, row) == trials and (
            fabs(eta[row] - centre) < reach
        ):
            low, high, count = min(low, eta[row]), max(high, eta[row]), count + 1
    if count == 0:
        return Interval(0, 0, trials, 0)
    cdef double radius = 0.5 * (high - low) + 1e-9
    cdef double rate = log((distance + sqrt(distance * distance + radius * radius)) / radius)
    cdef index points = min(<index>(-log(INTERPOLATION_ERROR) / rate) + 1, <index>MOST_POINTS)
    return Interval(0.5 * (low + high), radius, trials, points if points < count else 0)


cdef inline void interpolate(
    const CountLaw* law, const Observations* rows, const vec* eta, double power,
    const Interval* interval, PowerIntegral* out,
) noexcept nogil:
    """By the barycentric formula at Chebyshev's points. Rows outside get the nearest end."""
    cdef double values[MOST_POINTS][MOMENTS]
    cdef double points[MOST_POINTS]
    cdef double weights[MOST_POINTS]
    cdef vec sums[MOMENTS]
    cdef vec x, gap, factor, factors
    cdef index g, i, j
    for j in range(interval.points):
        points[j] = cos(M_PI * (j + 0.5) / interval.points)
        weights[j] = sqrt(1 - points[j] * points[j]) * (-1 if j % 2 else 1)
        sum_row(
            law, power, interval.centre + interval.radius * points[j], interval.trials,
            rows.dispersion, values[j],
        )
    for g in range(rows.groups):
        x = vmin(vmax((eta[g] - interval.centre) * (1 / interval.radius), splat(-1)), splat(1))
        factors = splat(0)
        for i in range(MOMENTS):
            sums[i] = splat(0)
        for j in range(interval.points):
            gap = x - points[j]
            factor = splat(weights[j]) / where_zero(vabs(gap), splat(1e-100), gap)
            factors += factor
            for i in range(MOMENTS):
                sums[i] += factor * values[j][i]
        factors = splat(1) / factors
        for i in range(MOMENTS):
            (<vec*>(out + g))[i] = sums[i] * factors


cdef inline void summed_power_integral(
    const CountLaw* law, const Observations* rows, double power, double lowest, double highest,
    PowerIntegral* out,
) noexcept nogil:
    """With eta held between `lowest` and `highest`."""
    cdef vec bounded[BLOCK]
    cdef const double* eta = <const double*>bounded
    cdef double values[MOMENTS]
    cdef double last_eta = INFINITY, last_trials = 0
    cdef index g, i, row
    for g in range(rows.groups):
        bounded[g] = vmin(vmax(rows.eta[g], splat(lowest)), splat(highest))
        for i in range(MOMENTS):
            (<vec*>(out + g))[i] = splat(0)
    cdef Interval interval = plan_interpolation(rows, eta, power)
    if interval.points:
        interpolate(law, rows, bounded, power, &interval, out)
    for row in range(rows.groups * LANES):
        if not is_live(rows, row) or (
            interval.points and trials_at(rows, row) == interval.trials
            and fabs(eta[row] - interval.centre) <= interval.radius
        ):
            continue
        if eta[row] != last_eta or trials_at(rows, row) != last_trials:
            last_eta, last_trials = eta[row], trials_at(rows, row)
            sum_row(law, power, last_eta, last_trials, rows.dispersion, values)
        for i in range(MOMENTS):
            (<double*>(out + row // LANES))[i * LANES + row % LANES] = values[i]
