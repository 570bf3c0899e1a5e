# The rows of one multivariate data set, standardised and laid out for vector code, and the sample
# of them that the search uses. A "spread" is the unit of a standardised column, about its MAD. A
# "pool" is an array like `weight`, with 0 for the rows that are out of the running.

from libc.math cimport NAN, trunc
from libc.string cimport memset

from design.dataset cimport Array, Dataset, open_probes, read_group, read_live
from design.scaling cimport design_column
from runtime.context cimport Context, allocate, new_doubles, new_vectors, poll
from runtime.quantiles cimport quantile, weight_within
from runtime.random cimport uniform
from simd.lanes cimport (
    LANES, clamp, groups_of, index, largest, splat, total, vabs, vec, vmax, where_less, where_zero
)
from sums.rows cimport Rows, at_row, predict

cdef enum:
    # The search need only tell the bulk from what lies apart, which these many rows do.
    LEAST_SAMPLE = 1536
    SAMPLE_PER_COLUMN = 40

cdef extern from * nogil:
    const double FARTHEST "1e100"  # in spreads; values stop here, so that distances are finite
    const double LEAST_DISTANCE "1e-30"  # squared; any less is rounding
    const double LEAST_CLOUD "0.05"  # of the rows; fewer can stand apart by chance
    const double SUM_SLACK "0.999999999"  # sums of fractional weights can fall short by rounding
    const double OVER_HALF "0.500001"  # even after that slack, under any weights


cdef struct Points:
    index p
    index groups
    vec* x  # group g of column j is x[g * p + j]
    vec* weight  # frequencies; 0 in padding and in dropped rows
    double total_weight
    double majority  # the weight that a fit must describe

    vec* distance  # squared, from the ellipsoid that was last measured
    vec* member  # `weight` in the rows that are being fitted, and 0 in the others
    double member_weight


cdef inline index sample_size(index n, index p) noexcept nogil:
    return min(n, max(<index>LEAST_SAMPLE, SAMPLE_PER_COLUMN * p))


cdef inline void open_points(Points* points, Context* context, index n, index p) noexcept nogil:
    points.p, points.groups = p, groups_of(n)
    points.x = new_vectors(context, points.groups * p)
    points.weight = new_vectors(context, points.groups)
    points.distance = new_vectors(context, points.groups)
    points.member = new_vectors(context, points.groups)


cdef inline void open_source(Dataset* data, Context* context, index n, index p) noexcept nogil:
    """The part of a `Dataset` that reads, centres and scales predictors."""
    memset(data, 0, sizeof(Dataset))
    data.context, data.n = context, n
    data.scaling.intercept, data.scaling.predictors = True, p
    data.scaling.centre, data.scaling.spread = new_doubles(context, p), new_doubles(context, p)
    data.rows_off_centre = <index*>allocate(context, p, sizeof(index))
    open_probes(data)


cdef inline void read_weights(const Array* array, index n, vec* out) noexcept nogil:
    """1 in every row, where there is no array."""
    cdef double one = 1
    cdef Array ones = Array(<const char*>&one, 0, 0)
    cdef index g
    if array.base == NULL:
        array = &ones
    for g in range(groups_of(n)):
        out[g] = read_group(array, g, 0, n)


cdef inline double load_points(Points* points, Dataset* data) noexcept nogil:
    """Returns the largest size of a value: at most FARTHEST, or NaN if one is not finite."""
    cdef vec value, weight = splat(0), bad = splat(0), reach = splat(0)
    cdef index g, j, p = points.p
    read_weights(&data.weight, data.n, points.weight)
    data.rows.weight = points.weight
    for g in range(points.groups):
        weight += points.weight[g]
        for j in range(p):
            value = design_column(&data.scaling, j + 1, read_live(data, &data.x, g, j, &bad))
            value = where_zero(points.weight[g], splat(0), clamp(value, FARTHEST))
            reach = vmax(vabs(value), reach)
            points.x[g * p + j] = value
        poll(data.context, 100 * p)
        if data.context.stopped:
            break
    points.total_weight = total(weight)
    return NAN if largest(bad) > 0 else largest(reach)


cdef inline void set_majority(Points* points, double absent_weight) noexcept nogil:
    """floor((n + p + 1) / 2), for the highest breakdown point. n counts the absent rows too."""
    cdef double n = points.total_weight + absent_weight
    points.majority = SUM_SLACK * min(
        max(trunc(0.5 * (n + points.p + 1)), OVER_HALF * n), points.total_weight)


cdef inline void draw_sample(
    Points* sample, const Points* points, index n, index size
) noexcept nogil:
    """One row from each of `size` strata of equal weight, so a heavy row comes several times."""
    cdef double stratum = points.total_weight / size, passed = at_row(points.weight, 0)
    cdef double share = min(stratum, 1.0)
    cdef index i, j, row = 0, p = points.p
    memset(sample.x, 0, sample.groups * p * sizeof(vec))
    memset(sample.weight, 0, sample.groups * sizeof(vec))
    for i in range(size):
        while passed <= (i + uniform(i)) * stratum and row < n - 1:
            row += 1
            passed += at_row(points.weight, row)
        (<double*>sample.weight)[i] = share
        for j in range(p):
            (<double*>(sample.x + i // LANES * p + j))[i % LANES] = at_row(
                points.x + row // LANES * p + j, row % LANES)
    sample.total_weight = share * size
    sample.majority = SUM_SLACK * min(
        max(points.majority / points.total_weight * sample.total_weight,
            0.5 * (sample.total_weight + p + 1)),
        sample.total_weight)


cdef inline void project_points(const Points* points, const double* coef, vec* out) noexcept nogil:
    """coef'x, for each row."""
    cdef Rows rows
    rows.z, rows.offset, rows.p, rows.stride = points.x, NULL, points.p, points.p
    predict(&rows, 0, points.groups, coef, out)


cdef inline double weight_inside(
    const Points* points, const vec* pool, double bound
) noexcept nogil:
    """Of the rows in the pool whose distance is at most the bound."""
    return weight_within(points.distance, pool, points.groups, bound)


cdef inline double majority_bound(const Points* points, const vec* pool) noexcept nogil:
    """The distance that has a majority of the rows within it, all from the pool."""
    return quantile(points.distance, pool, points.groups, points.majority, points.p, LEAST_DISTANCE)


cdef inline void select_members(Points* points, const vec* pool, double bound) noexcept nogil:
    """Those of the pool whose distance is at most the bound."""
    cdef vec weight = splat(0)
    cdef index g
    for g in range(points.groups):
        points.member[g] = where_less(splat(bound), points.distance[g], splat(0), pool[g])
        weight += points.member[g]
    points.member_weight = total(weight)
