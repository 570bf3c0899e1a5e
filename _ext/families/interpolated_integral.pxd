# The power integrals of a block of counts with a dispersion.
#
# For one dispersion and number of trials they are smooth in eta, so most rows interpolate them from
# a few sums, and the next blocks of the slab use the same interpolant. Other rows are summed.

from libc.math cimport INFINITY, M_PI, cos, fabs, log, sqrt
from libc.string cimport memset

from families.escort cimport MOMENTS
from families.family cimport Observations, PowerIntegral
from families.summed_integral cimport CountLaw, sum_group
from simd.lanes cimport (
    LANES, groups_of, index, lane, splat, total, vabs, vec, vmax, vmin, where_less, where_zero
)
from sums.rows cimport BLOCK, Memo, at_row

cdef enum:
    MOST_POINTS = 64  # enough for the longest reach

cdef extern from * nogil:
    const double INTERPOLATION_ERROR "1e-9"
    const double LONGEST_REACH "4.0"  # in eta, from the block's centre, at powers up to 1
    const double SLAB_MARGIN "1.2"  # a slab's range of eta over its first block's, for normal eta
    const double LEAST_RADIUS "1e-9"  # so that rows with equal eta still have an interval
    const double ON_NODE "1e-100"  # in place of a gap of 0, so that the node's value prevails


cdef struct Interpolant:
    double power
    double trials
    double centre
    double radius
    index points  # 0 where interpolation does not pay
    double nodes[MOST_POINTS]  # Chebyshev's, on (-1, 1)
    double weights[MOST_POINTS]
    double values[MOST_POINTS][MOMENTS]


cdef inline bint is_live(const Observations* rows, index row) noexcept nogil:
    return rows.weight == NULL or at_row(rows.weight, row) > 0


cdef inline double trials_at(const Observations* rows, index row) noexcept nogil:
    return 1 if rows.trials == NULL else at_row(rows.trials, row)


cdef inline vec needs_sum(
    const Interpolant* curve, const Observations* rows, const vec* eta, index g
) noexcept nogil:
    """1 in the live rows of a group that the interpolant does not cover, and else 0."""
    cdef vec one = splat(1), missed = one
    if curve.points:
        missed = where_less(splat(curve.radius), vabs(eta[g] - curve.centre), one, splat(0))
        if rows.trials != NULL:
            missed = where_zero(vabs(rows.trials[g] - curve.trials), missed, one)
    return missed if rows.weight == NULL else where_zero(rows.weight[g], splat(0), missed)


cdef inline void place_interpolant(
    Interpolant* curve, const Observations* rows, const double* eta
) noexcept nogil:
    """Around the bulk of the rows, for those with the first row's number of trials."""
    # The nearest complex singularity of log M is about this far from the real line.
    cdef double distance = M_PI / max(2.0, 1 + curve.power)
    cdef double reach = LONGEST_REACH * distance / (M_PI / 2)
    cdef double centre = 0, low = INFINITY, high = -INFINITY
    cdef index row, count = 0
    for row in range(rows.groups * LANES):
        if is_live(rows, row):
            centre += eta[row]
            count += 1
    centre, count = centre / max(count, <index>1), 0
    curve.trials, curve.points = trials_at(rows, 0), 0
    for row in range(rows.groups * LANES):
        if is_live(rows, row) and trials_at(rows, row) == curve.trials and (
            fabs(eta[row] - centre) < reach
        ):
            low, high, count = min(low, eta[row]), max(high, eta[row]), count + 1
    if count == 0:
        return
    cdef double radius = 0.5 * (high - low) + LEAST_RADIUS
    if rows.groups == BLOCK:
        radius = max(radius, min(SLAB_MARGIN * radius, reach))
    cdef double rate = log((distance + sqrt(distance * distance + radius * radius)) / radius)
    cdef index points = min(<index>(-log(INTERPOLATION_ERROR) / rate) + 1, <index>MOST_POINTS)
    curve.centre, curve.radius = 0.5 * (low + high), radius
    curve.points = points if points < count else 0


cdef inline void fill_interpolant(
    Interpolant* curve, const CountLaw* law, double dispersion
) noexcept nogil:
    cdef PowerIntegral found
    cdef vec eta, wanted
    cdef index g, i, j, at, lanes
    for j in range(curve.points):
        curve.nodes[j] = cos(M_PI * (j + 0.5) / curve.points)
        curve.weights[j] = sqrt(1 - curve.nodes[j] * curve.nodes[j]) * (-1 if j % 2 else 1)
    memset(&found, 0, sizeof(found))
    for g in range(groups_of(curve.points)):
        lanes = min(<index>LANES, curve.points - g * LANES)
        eta, wanted = splat(curve.centre), splat(0)
        for at in range(lanes):
            (<double*>&eta)[at] += curve.radius * curve.nodes[g * LANES + at]
            (<double*>&wanted)[at] = 1
        sum_group(law, curve.power, eta, splat(curve.trials), dispersion, wanted, &found)
        for at in range(lanes):
            for i in range(MOMENTS):
                curve.values[g * LANES + at][i] = lane((<vec*>&found)[i], at)


cdef inline void interpolate(const Interpolant* curve, vec eta, vec* out) noexcept nogil:
    """By the barycentric formula. Rows outside the interval get its nearest end."""
    cdef vec sums[MOMENTS]
    cdef vec x = vmin(vmax((eta - curve.centre) * (1 / curve.radius), splat(-1)), splat(1))
    cdef vec gap, factor, factors = splat(0)
    cdef index i, j
    for i in range(MOMENTS):
        sums[i] = splat(0)
    for j in range(curve.points):
        gap = x - curve.nodes[j]
        factor = splat(curve.weights[j]) / where_zero(vabs(gap), splat(ON_NODE), gap)
        factors += factor
        for i in range(MOMENTS):
            sums[i] += factor * curve.values[j][i]
    factors = splat(1) / factors
    for i in range(MOMENTS):
        out[i] = sums[i] * factors


cdef inline Interpolant* remembered(Memo* memo, double power, Interpolant* spare) noexcept nogil:
    """The slab's interpolant at this power, which has no points if it is new."""
    cdef Interpolant* curve = spare
    cdef index i
    if memo != NULL:
        for i in range(memo.count):
            if (<Interpolant*>memo.space)[i].power == power:
                return <Interpolant*>memo.space + i
        if (memo.count + 1) * sizeof(Interpolant) <= sizeof(memo.space):
            curve = <Interpolant*>memo.space + memo.count
            memo.count += 1
    curve.power, curve.points = power, 0
    return curve


cdef inline void summed_power_integral(
    const CountLaw* law, const Observations* rows, double power, double lowest, double highest,
    PowerIntegral* out,
) noexcept nogil:
    """With eta held between `lowest` and `highest`."""
    cdef vec eta[BLOCK]
    cdef vec missed = splat(0), trials = splat(1)
    cdef Interpolant spare
    cdef Interpolant* curve = remembered(rows.memo, power, &spare)
    cdef index g
    for g in range(rows.groups):
        eta[g] = vmin(vmax(rows.eta[g], splat(lowest)), splat(highest))
        missed += needs_sum(curve, rows, eta, g)
    if 2 * total(missed) > curve.points:  # a new interpolant costs one sum for each point
        place_interpolant(curve, rows, <const double*>eta)
        fill_interpolant(curve, law, rows.dispersion)
    if curve.points:
        for g in range(rows.groups):
            interpolate(curve, eta[g], <vec*>(out + g))
    else:
        memset(out, 0, rows.groups * sizeof(PowerIntegral))
    if total(missed) == 0:
        return
    for g in range(rows.groups):
        missed = needs_sum(curve, rows, eta, g)
        if rows.trials != NULL:
            trials = rows.trials[g]
        if total(missed):
            sum_group(law, power, eta[g], trials, rows.dispersion, missed, out + g)
