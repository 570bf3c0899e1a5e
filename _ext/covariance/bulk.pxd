# From a rough ellipsoid to the bulk of the rows: concentrate it on a majority, and then let it grow
# until it meets a gap. The rows beyond the gap are "detached". A long tail has no gap, so the bulk
# takes it in.
#
# The "edge" is the squared distance beyond which hardly any normal row lies.
#
# `concentrate` and `grow` work within a `pool`, and return False if a majority lies on a plane.

from libc.math cimport INFINITY, log, pow, sqrt

from covariance.ellipsoid cimport Ellipsoid, log_determinant
from covariance.moments cimport Moments, fit_members, measure
from covariance.points cimport LEAST_CLOUD, Points, majority_bound, select_members, weight_inside
from simd.lanes cimport index, splat, vec, vmax, where_zero

cdef enum:
    MOST_CONCENTRATIONS = 30  # two or three are usual; closing in on a plane takes more
    STEPS_TO_SETTLE = 6  # by then normal rows have all joined, and only a long tail still grows
    MOST_GROWTH_STEPS = 12
    BANDS = 6  # that are searched for a second mode

cdef extern from * nogil:
    const double SLOW_CONCENTRATION "0.15"  # a smaller fall of the log determinant ends it
    const double SETTLED_SHARE "0.002"  # of the members; so few more would hardly move the fit
    # Over n, it is added to the edge's squared score: half of a few rows often huddle by chance.
    const double CHANCE_HUDDLE "40.0"
    # The shell, just inside the edge, starts where this share of normal rows is left...
    const double SHELL_SHARE "0.05"
    const double SHELL_SCORE "1.645"  # ...which is at this normal score
    # A gap has this many times more rows beyond it than its shell has too many. In the tail of a
    # t law with 3 degrees of freedom the ratio is under 2.
    const double GAP_RATIO "4.0"
    # In large data the edge lies far out, and a wide cloud can reach well inside it. A nearer edge
    # lets in less of the cloud, and the bulk's lost tail partly offsets the rest.
    const double MANY_ROWS "1000.0"
    const double NEARER_SCORE "2.6"
    const double BAND "1.5"  # the ratio of squared distances across one band
    const double PLANNED_OUTLIERS "0.3"  # more rows are a long tail, unless a valley parts them


cdef inline double normal_bound(double rows, index p, double score) noexcept nogil:
    """The squared distance of a new normal row from the fit to `rows`, at a normal score.

    It is a multiple of an F quantile, here by Paulson's cube-root approximation.
    """
    cdef double dof = max(rows - p, 1.0), a = 2.0 / (9 * p), square = score * score
    cdef double b = min(2 / (9 * dof), 0.6 / (square + 2))  # past that it has no root
    cdef double root = (
        (1 - a) * (1 - b) + score * sqrt(a * (1 - b) ** 2 + b * (1 - a) ** 2 - a * b * square)
    ) / ((1 - b) ** 2 - b * square)
    return (rows + 1) * p / dof * root * root * root


cdef inline double edge(double rows, index p) noexcept nogil:
    """About one normal row in 30 sqrt(n) lies beyond, so cutting there causes no visible bias."""
    rows = max(rows, 1.0)
    return normal_bound(rows, p, sqrt(log(rows) + 3 + CHANCE_HUDDLE / rows))


cdef inline double outer_edge(const Points* points) noexcept nogil:
    """That of a fit to all the rows."""
    return edge(points.total_weight, points.p)


cdef inline bint concentrate(
    Moments* moments, Points* points, const vec* pool, Ellipsoid* shape
) noexcept nogil:
    """Concentration steps, as in FAST-MCD: refit to the nearest majority."""
    cdef double before, volume = INFINITY
    for _ in range(MOST_CONCENTRATIONS):
        measure(moments, points, shape)
        select_members(points, pool, majority_bound(points, pool))
        if not fit_members(moments, points, shape, True):
            return False
        before, volume = volume, log_determinant(shape)
        if not volume < before - SLOW_CONCENTRATION or moments.context.stopped:
            break
    return True


cdef inline void leave_each_out(Points* points) noexcept nogil:
    """A member's distance becomes that from the fit without it, so no row can hold itself in."""
    cdef double rows = points.member_weight
    cdef vec distance
    cdef index g
    for g in range(points.groups):
        distance = points.distance[g]
        points.distance[g] = where_zero(
            points.member[g], distance, rows * distance / vmax(rows - 1 - distance, splat(1e-6)))


cdef inline bint ends_like_normal(
    const Points* points, const vec* pool, double bound
) noexcept nogil:
    """Whether the rows thin out towards the bound as normal ones do, and few are left beyond it."""
    cdef double rows = points.member_weight, expected = SHELL_SHARE * points.member_weight
    cdef double inside = weight_inside(points, pool, bound)
    cdef double shell = inside - weight_inside(
        points, pool, normal_bound(rows, points.p, SHELL_SCORE))
    cdef double excess = shell - expected - 2 * sqrt(expected)
    return (
        inside >= (1 - PLANNED_OUTLIERS) * points.total_weight
        and GAP_RATIO * excess < weight_inside(points, pool, INFINITY) - inside)


cdef inline double next_valley(const Points* points, const vec* pool, double bound) noexcept nogil:
    """The nearest distance from `bound` on where a band of rows is far thinner than a later one."""
    cdef double everything = weight_inside(points, pool, INFINITY), peak
    cdef double inside[BANDS + 1]
    cdef index i
    while True:
        for i in range(BANDS + 1):
            inside[i] = weight_inside(points, pool, bound * pow(BAND, i))
        # What lies past the last band counts as one more: a long tail is thin by then.
        peak = (everything - inside[BANDS]) / BANDS
        for i in range(1, BANDS):
            peak = max(peak, inside[i + 1] - inside[i])
        if not GAP_RATIO * (inside[1] - inside[0]) > peak:
            return bound
        bound *= sqrt(BAND)


cdef inline double first_gap(const Points* points, const vec* pool, double bound) noexcept nogil:
    """The distance that parts the bulk from the rest of the pool: `bound`, where that does."""
    cdef double rows = points.member_weight
    cdef double nearer = normal_bound(rows, points.p, NEARER_SCORE)
    if not ends_like_normal(points, pool, bound):
        if rows > MANY_ROWS and ends_like_normal(points, pool, nearer) and (
            weight_inside(points, pool, nearer) < (1 - LEAST_CLOUD) * points.total_weight
        ):
            return nearer
        bound = next_valley(points, pool, bound)
    # In a wide gap, the edge moves clear of the rows of the bulk that could fall on either side.
    cdef double inside = weight_inside(points, pool, bound)
    cdef double beyond = weight_inside(points, pool, INFINITY) - inside
    if GAP_RATIO * (weight_inside(points, pool, BAND * BAND * bound) - inside) < beyond:
        bound *= BAND
    return bound


cdef inline bint grow(
    Moments* moments, Points* points, const vec* pool, Ellipsoid* shape, double inflation
) noexcept nogil:
    """From the fit to the members, whose covariance is too small by `inflation`, to the bulk."""
    cdef double rows, bound, inside, everything = weight_inside(points, pool, INFINITY)
    cdef bint settled = False
    cdef index step
    for step in range(MOST_GROWTH_STEPS):
        measure(moments, points, shape)
        leave_each_out(points)
        rows = points.member_weight
        bound = edge(points.member_weight, points.p) * (1 if step else inflation)
        inside = weight_inside(points, pool, bound)
        if inside < points.majority:
            bound = majority_bound(points, pool)
        if step >= STEPS_TO_SETTLE or (step > 0 and inside - rows <= SETTLED_SHARE * rows):
            settled = True
        if settled:
            bound = first_gap(points, pool, bound)
        select_members(points, pool, bound)
        if (settled and points.member_weight == rows) or moments.context.stopped:
            break
        if not fit_members(moments, points, shape, True):
            return False
        if points.member_weight == everything:
            break
    return True
