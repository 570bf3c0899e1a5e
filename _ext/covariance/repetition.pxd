# How often the rows repeat, by their weights or as copies.
#
# Copies are no new evidence of a gap: a bootstrap sample, or rows that each stand for a thousand
# people, would otherwise make every chance gap look certain. And many copies of one row, a
# point mass, would draw any robust fit onto themselves, even from within the bulk.

from libc.math cimport exp, fabs, log

from covariance.points cimport LEAST_CLOUD, Points, project_points
from runtime.quantiles cimport WeightedValue, sort_weighted
from runtime.random cimport uniform
from simd.lanes cimport LANES, index, splat, total, vabs, vec, where_zero
from sums.rows cimport at_row

cdef extern from * nogil:
    # A row with this many times the copies of any other is a filled-in value, and no observation.
    const double POINT_MASS_RATIO "8.0"
    # In spreads. The search peels off a farther point mass, whose key may also have lost digits.
    const double NEAR_MASS "10.0"


cdef struct Repeats:
    double typical  # the geometric mean of a row's number of copies, at least 1
    WeightedValue commonest  # the key of the most repeated row, and its copies
    double runner_up  # the copies of the next one, at least 1


cdef inline void set_keys(Points* points, double* work) noexcept nogil:
    """The distances become an arbitrary projection, in which only copies agree."""
    cdef index j
    for j in range(points.p):
        work[j] = uniform(j)
    project_points(points, work)


cdef inline index merge_copies(const Points* points, WeightedValue* rows) noexcept nogil:
    """Lists the distinct keys, each with its total weight. Returns their number."""
    cdef index i, count = 0, distinct = 0
    for i in range(points.groups * LANES):
        rows[count] = WeightedValue(at_row(points.distance, i), at_row(points.weight, i))
        count += rows[count].weight > 0
    sort_weighted(rows, count)
    for i in range(count):
        if distinct > 0 and rows[i].value == rows[distinct - 1].value:
            rows[distinct - 1].weight += rows[i].weight
        else:
            rows[distinct] = rows[i]
            distinct += 1
    return distinct


cdef inline Repeats count_repeats(Points* points, WeightedValue* rows, double* work) noexcept nogil:
    """`work` holds p numbers. The commonest row is not typical, since it may be a fill value."""
    cdef Repeats repeats = Repeats(1, WeightedValue(0, 1), 1)
    cdef double weight, logs = 0
    cdef index i
    set_keys(points, work)
    for i in range(merge_copies(points, rows)):
        weight = rows[i].weight
        repeats.runner_up = max(repeats.runner_up, min(weight, repeats.commonest.weight))
        if weight > repeats.commonest.weight:
            repeats.commonest = rows[i]
        if weight != 1:
            logs += weight * log(weight)
    cdef double most = repeats.commonest.weight, others = points.total_weight - most
    if others > 0:
        repeats.typical = max(min(exp((logs - most * log(most)) / others), most), 1.0)
    return repeats


cdef inline bint has_point_mass(const Points* points, const Repeats* repeats) noexcept nogil:
    """A near one, of a minority. A majority at one point is an exact fit."""
    cdef double copies = repeats.commonest.weight
    return (
        copies >= max(POINT_MASS_RATIO * repeats.runner_up, LEAST_CLOUD * points.total_weight)
        and points.total_weight - copies >= points.majority
        and fabs(repeats.commonest.value) < NEAR_MASS * points.p)


cdef inline double remove_copies(
    Points* points, double key, vec* removed, double* work
) noexcept nogil:
    """Moves the weights of the rows with this key into `removed`, and returns their total."""
    cdef vec weight = splat(0)
    cdef index g
    set_keys(points, work)
    for g in range(points.groups):
        removed[g] = where_zero(vabs(points.distance[g] - key), points.weight[g], splat(0))
        points.weight[g] -= removed[g]
        weight += removed[g]
    points.total_weight -= total(weight)
    return total(weight)
