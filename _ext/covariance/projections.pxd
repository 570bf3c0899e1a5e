# Projection pursuit for a direction in which a cloud of rows lies apart from the rest.
#
# In many dimensions a tight cloud hides from every determinant: with it the covariance is smaller
# than without. But along one direction of the whitened rows it shows as skewness or as a second
# mode. Each search is the fixed-point iteration of FastICA, from a start that depends on neither
# the coordinates nor the order of the rows.

from libc.math cimport INFINITY, fabs, log, sqrt
from libc.string cimport memset

from covariance.points cimport LEAST_CLOUD, LEAST_DISTANCE, Points, weight_inside
from runtime.context cimport Context, new_doubles, new_vectors, poll
from runtime.linalg cimport copy, dot
from runtime.quantiles cimport quantile, rough_quantile
from simd.lanes cimport (
    LANES, index, lane, largest, splat, total, vabs, vec, vmax, vmin, where_less, where_zero
)
from sums.products cimport add_column_sums, sum_of_products
from sums.rows cimport Rows, at_row, predict

cdef enum Contrast:
    SKEWNESS  # finds a cloud of up to about a third of the rows
    PEAKEDNESS  # too much of it or too little: two opposite clouds, a plane, or a large cloud
    CONTRASTS

cdef enum:
    # Of one direction. With a cloud in sight it needs about five, and more columns delay that.
    LEAST_TURNS = 5
    MOST_TURNS = 20
    LEAST_STARTS = 3
    MOST_STARTS = 24
    TRIMMINGS = 2  # steps of each kind that judge a projection, which need only be rough

cdef extern from * nogil:
    const double ALIGNED "0.999"  # the cosine of a turn that ends the iteration
    # Each contrast g is t, clamped to a range so that no single far row steers the search. That of
    # skewness runs from the mean to here, where a cloud of 30% lies; that of peakedness, to +-1.
    const double SKEWNESS_CAP "1.5"
    const double WINDOW "9.0"  # variances: the bulk of a projection is within 3 sigma
    const double MEDIAN_SQUARE "0.455"  # of a standard normal value
    # Of the whole projection's. A bulk with more has left out nothing that matters.
    const double PROMISING_VARIANCE "0.6"
    const double PROMISING_SPLIT "0.1"  # a normal law costs 0.37, and a clear second mode under 0
    const double OBVIOUS_SPLIT "-1.5"  # a fifth of the rows, 8 sigma away: enough is found


cdef struct Finding:
    # The best direction so far, by one measure.
    double* direction
    double place  # along it
    double cost


cdef struct Pursuit:
    Context* context
    Points* points  # its distances are overwritten
    const vec* pool
    double pool_weight
    const vec* z  # the pool's whitened rows, as `whiten` lays them out
    vec* length  # of each row of the pool, squared
    vec* projection
    vec* multiplier  # of each row, for `mean_multiple_of_z`
    double* direction
    double* start
    double* turned

    Finding narrow  # a bulk with its centre at `place`; the cost is its variance
    Finding split  # a cloud beyond `place`; see `judge_split`


cdef inline void open_pursuit(Pursuit* pursuit, Context* context, Points* points) noexcept nogil:
    pursuit.context, pursuit.points = context, points
    pursuit.length = new_vectors(context, points.groups)
    pursuit.projection = new_vectors(context, points.groups)
    pursuit.multiplier = new_vectors(context, points.groups)
    pursuit.direction = new_doubles(context, points.p)
    pursuit.start, pursuit.turned = new_doubles(context, points.p), new_doubles(context, points.p)
    pursuit.narrow.direction = new_doubles(context, points.p)
    pursuit.split.direction = new_doubles(context, points.p)


cdef inline void project(Pursuit* pursuit, const double* direction) noexcept nogil:
    cdef Rows rows
    rows.z, rows.offset = <vec*>pursuit.z + 1, NULL
    rows.p, rows.stride = pursuit.points.p, pursuit.points.p + 1
    predict(&rows, 0, pursuit.points.groups, direction, pursuit.projection)


cdef inline void mean_multiple_of_z(Pursuit* pursuit, double* out) noexcept nogil:
    """Over the pool, with each row times its multiplier."""
    cdef index j, p = pursuit.points.p, groups = pursuit.points.groups
    cdef double share = 1 / pursuit.pool_weight
    memset(out, 0, p * sizeof(double))
    add_column_sums(pursuit.multiplier, pursuit.z + 1, p + 1, p, groups, out)
    for j in range(p):
        out[j] *= share
    poll(pursuit.context, 8 * LANES * groups * p)


cdef inline bint normalise(double* direction, index p) noexcept nogil:
    cdef double length = sqrt(dot(direction, direction, p))
    cdef double shrink = 1 / length
    cdef index j
    for j in range(p):
        direction[j] *= shrink
    return 0 < length < INFINITY


cdef inline bint turn(Pursuit* pursuit, Contrast contrast) noexcept nogil:
    """direction = mean(g(t) z) - mean(g'(t)) direction. Returns whether it still moves."""
    cdef vec t, clamped, slope = splat(0)
    cdef vec low = splat(0 if contrast == SKEWNESS else -1)
    cdef vec high = splat(SKEWNESS_CAP if contrast == SKEWNESS else 1)
    cdef index g, j, p = pursuit.points.p
    project(pursuit, pursuit.direction)
    for g in range(pursuit.points.groups):
        t = pursuit.projection[g]
        clamped = vmin(vmax(t, low), high)
        pursuit.multiplier[g] = pursuit.pool[g] * clamped
        slope += where_zero(vabs(t - clamped), pursuit.pool[g], splat(0))
    mean_multiple_of_z(pursuit, pursuit.turned)
    cdef double mean_slope = total(slope) / pursuit.pool_weight
    for j in range(p):
        pursuit.turned[j] -= mean_slope * pursuit.direction[j]
    if not normalise(pursuit.turned, p):
        return False
    cdef double cosine = fabs(dot(pursuit.turned, pursuit.direction, p))
    copy(pursuit.direction, pursuit.turned, p)
    return cosine < ALIGNED


cdef inline void measure_along(Pursuit* pursuit, double centre) noexcept nogil:
    cdef vec offset
    cdef index g
    for g in range(pursuit.points.groups):
        offset = pursuit.projection[g] - centre
        pursuit.points.distance[g] = offset * offset


cdef inline void keep_if_better(
    Finding* best, const Pursuit* pursuit, double sign, double place, double cost
) noexcept nogil:
    cdef index j
    if cost < best.cost:
        best.place, best.cost = sign * place, cost
        for j in range(pursuit.points.p):
            best.direction[j] = sign * pursuit.direction[j]


cdef inline void judge_split(Pursuit* pursuit, double place) noexcept nogil:
    """Two-means of the projection. The cost is -2 times the gain in mean log-likelihood."""
    cdef vec weight, weights, values
    cdef double share = 0, above = 0, below = 0
    cdef index g
    for _ in range(TRIMMINGS + 1):
        weights = values = splat(0)
        for g in range(pursuit.points.groups):
            weight = where_less(splat(place), pursuit.projection[g], pursuit.pool[g], splat(0))
            weights += weight
            values += weight * pursuit.projection[g]
        share = total(weights) / pursuit.pool_weight
        above = total(values) / total(weights)
        below = -above * share / (1 - share)  # the projection has mean 0, and variance 1
        place = 0.5 * (above + below)
    if not LEAST_CLOUD < share < 1 - LEAST_CLOUD:
        return
    cdef double entropy = -share * log(share) - (1 - share) * log(1 - share)
    keep_if_better(
        &pursuit.split, pursuit, 1 if share < 0.5 else -1, place,
        log(max(1 + above * below, 1e-15)) + 2 * entropy)


cdef inline void judge_bulk(Pursuit* pursuit) noexcept nogil:
    """Concentrates on a majority of the projection, and widens that to its bulk."""
    cdef Points* points = pursuit.points
    cdef vec weight, weights, values, squares
    cdef double bound = MEDIAN_SQUARE, centre = 0, variance = 0, blur = 0
    cdef index g, step
    for step in range(2 * TRIMMINGS):
        measure_along(pursuit, centre)
        if step == 0:  # what the rows lack of a variance of 1 is the blur of discrete columns
            blur = 1 - sum_of_products(
                pursuit.pool, points.distance, points.groups) / pursuit.pool_weight
        if step < TRIMMINGS:
            bound = rough_quantile(
                points.distance, pursuit.pool, points.groups, points.majority, bound,
                LEAST_DISTANCE)
        else:
            bound = WINDOW * (variance if step > TRIMMINGS else bound / MEDIAN_SQUARE)
        weights = values = squares = splat(0)
        for g in range(points.groups):
            weight = where_less(splat(bound), points.distance[g], splat(0), pursuit.pool[g])
            weights += weight
            values += weight * pursuit.projection[g]
            squares += weight * points.distance[g]
        centre, variance = total(values) / total(weights), total(squares) / total(weights)
    keep_if_better(&pursuit.narrow, pursuit, 1, centre, variance + blur)


cdef inline void aim_at_row(Pursuit* pursuit, double share) noexcept nogil:
    """At the row that has this share of the pool nearer to the centre."""
    cdef index g, i, j, p = pursuit.points.p, groups = pursuit.points.groups
    cdef vec top = splat(0), bound = splat(quantile(
        pursuit.length, pursuit.pool, groups, share * pursuit.pool_weight, p, LEAST_DISTANCE))
    for g in range(groups):
        top = vmax(where_less(bound, pursuit.length[g], top, pursuit.length[g]), top)
    cdef double length = largest(top)
    for i in range(groups * LANES):
        if at_row(pursuit.length, i) == length:
            for j in range(p):
                pursuit.direction[j] = lane(pursuit.z[i // LANES * (p + 1) + 1 + j], i % LANES)
            return


cdef inline bint is_known(const Pursuit* pursuit, const Finding* best) noexcept nogil:
    return fabs(dot(pursuit.direction, best.direction, pursuit.points.p)) > ALIGNED


cdef inline void judge_direction(Pursuit* pursuit, bint as_bulk_too) noexcept nogil:
    project(pursuit, pursuit.direction)
    if not is_known(pursuit, &pursuit.split):
        judge_split(pursuit, 1)
        judge_split(pursuit, -1)
    if as_bulk_too and not is_known(pursuit, &pursuit.narrow):
        judge_bulk(pursuit)


cdef inline void follow_start(Pursuit* pursuit) noexcept nogil:
    """From the current direction, under each contrast."""
    cdef index contrast, p = pursuit.points.p
    if not normalise(pursuit.direction, p) or pursuit.context.stopped:
        return
    judge_direction(pursuit, False)  # the turns may lead away from a large tight cloud
    copy(pursuit.start, pursuit.direction, p)
    for contrast in range(CONTRASTS):
        copy(pursuit.direction, pursuit.start, p)
        for _ in range(min(LEAST_TURNS + p // 2, <index>MOST_TURNS)):
            if not turn(pursuit, <Contrast>contrast):
                break
        judge_direction(pursuit, True)


cdef inline void pursue(Pursuit* pursuit) noexcept nogil:
    """After `measure` with the fit to the pool. A finding without promise keeps its first cost."""
    cdef Points* points = pursuit.points
    cdef index g, row, rows = min(LEAST_STARTS + points.p // 2, <index>MOST_STARTS)
    pursuit.pool_weight = weight_inside(points, pursuit.pool, INFINITY)
    pursuit.narrow.cost, pursuit.split.cost = PROMISING_VARIANCE, PROMISING_SPLIT
    memset(pursuit.narrow.direction, 0, points.p * sizeof(double))
    memset(pursuit.split.direction, 0, points.p * sizeof(double))
    for g in range(points.groups):
        pursuit.length[g] = where_zero(pursuit.pool[g], splat(0), points.distance[g])
        pursuit.multiplier[g] = pursuit.pool[g] * pursuit.length[g]
    # The vector of skewness points along most clouds. So does any row of a tight one, and those
    # rows are all about equally long: one of a few evenly spaced quantiles falls among them.
    mean_multiple_of_z(pursuit, pursuit.direction)
    follow_start(pursuit)
    for row in range(rows):
        if pursuit.split.cost < OBVIOUS_SPLIT:
            break
        aim_at_row(pursuit, (row + 0.5) / rows)
        follow_start(pursuit)
