# Rows of high leverage: Mallows weights that ignore them, and a test for a fit that a cloud of
# them has captured.

from design.basis cimport Basis
from families.family cimport Density, Family, Observations
from objective.passes cimport observe
from runtime.context cimport Context, new_vectors, poll
from runtime.linalg cimport packed
from runtime.quantiles cimport rough_quantile
from simd.lanes cimport index, lane, splat, total, vec, vmax, vmin, where_less
from simd.vecmath cimport NEAR_ZERO
from sums.rows cimport BLOCK, Rows, blocks_of, majority, predict

cdef extern from * nogil:
    # Weights are full out to this multiple of the majority's squared distance. They then fall as
    # its sixth power, which is faster than the square of any residual can grow.
    const double FULL_WEIGHT_DISTANCE "1.5"
    const double HIGH_LEVERAGE_WEIGHT "0.15"  # reached at twice the majority's squared distance
    const double TYPICAL_SQUARE "1.5"  # of a normal column, in its median distances
    const double LARGEST_SQUARE "1e290"  # so that multiples of it are finite
    # Of the squared distance at which the weights fall. A shorter move changes them little, and
    # is all that chance gives from about 100 rows on.
    const double LEAST_MOVE "0.008"
    const double INLIER_SQUARE "9.0"  # of a Pearson residual: three standard deviations
    const double LEAST_CLOUD "3.0"  # rows; fewer are not a cloud


cdef struct Leverage:
    const Basis* basis
    vec* mallows_weight  # the rows' weights, shrunk where the predictors are remote
    bint known  # they are those of the current model
    bint recentres  # see `mallows_rows`
    vec* centre  # of the standardised columns, the same in every lane; 0 is their medians
    vec* standardised  # scratch: one group of those columns


cdef struct Rivalry:
    # How a fit compares with a rival, in total weights of rows.
    double cloud  # of high leverage, and inliers of the fit but not of the rival
    double gain  # twice the rival's extra log-likelihood on the inliers of both
    double dispersion  # the rival's mean squared Pearson residual there


cdef inline void open_leverage(
    Leverage* leverage, const Basis* basis, index groups, index p
) noexcept nogil:
    leverage.basis, leverage.recentres = basis, False
    leverage.centre = new_vectors(basis.data.context, p)
    leverage.mallows_weight = new_vectors(basis.data.context, groups)
    leverage.standardised = new_vectors(basis.data.context, p)


cdef inline void standardise(const Basis* basis, index p, const vec* z, vec* u) noexcept nogil:
    """Turns one group of the basis back into the standardised columns. u may be z."""
    cdef const double* transform
    cdef vec rest
    cdef index i, j
    for j in range(p):
        transform, rest = basis.transform + packed(j), z[j]
        for i in range(j):
            rest -= transform[i] * u[i]
        u[j] = rest * (1 / transform[j])


cdef inline double weigh_by_distance(Leverage* leverage, const Rows* rows) noexcept nogil:
    """Sets the Mallows weights about `centre`. Returns the squared distance at which they fall."""
    cdef Context* context = leverage.basis.data.context
    cdef vec* u = leverage.standardised
    cdef vec* distance = leverage.mallows_weight
    cdef vec squares, gap, ratio
    cdef index g, j
    for g in range(rows.groups):
        squares = splat(0)
        poll(context, 8 * rows.p * rows.p)
        if not context.stopped:
            standardise(leverage.basis, rows.p, rows.z + g * rows.stride, u)
            for j in range(rows.p):
                gap = u[j] - leverage.centre[j]
                squares += gap * gap
        distance[g] = vmin(squares, splat(LARGEST_SQUARE))
    cdef double edge = FULL_WEIGHT_DISTANCE * rough_quantile(
        distance, rows.weight, rows.groups, majority(rows), TYPICAL_SQUARE * rows.p, TYPICAL_SQUARE)
    for g in range(rows.groups):
        ratio = splat(edge) / vmax(distance[g], splat(edge))
        ratio *= ratio
        leverage.mallows_weight[g] = rows.weight[g] * ratio * ratio * ratio
    return edge


cdef inline double move_centre(Leverage* leverage, const Rows* rows) noexcept nogil:
    """To the predictors' mean under the Mallows weights. Returns the squared length of the move."""
    cdef vec* centre = leverage.centre
    cdef vec weight = splat(0), squares = splat(0)
    cdef index g, j
    for g in range(rows.groups):
        weight += leverage.mallows_weight[g]
        for j in range(rows.p):
            centre[j] += leverage.mallows_weight[g] * rows.z[g * rows.stride + j]
    for j in range(rows.p):
        centre[j] = splat(total(centre[j]) / total(weight))
    standardise(leverage.basis, rows.p, centre, centre)
    centre[0] = splat(0)  # the intercept still adds 1 to every squared distance
    for j in range(rows.p):
        squares += centre[j] * centre[j]
    return lane(squares, 0)


cdef inline Rows mallows_rows(Leverage* leverage, const Rows* rows) noexcept nogil:
    """The same rows, with little weight on those whose predictors lie far from the medians.

    A cloud of a third of the rows drags the medians so far that it no longer looks remote. With
    `recentres`, the distances are then taken again, from the mean of the rows that kept weight.
    """
    cdef Rows weighted = rows[0]
    cdef double edge
    cdef index j
    weighted.weight = leverage.mallows_weight
    if leverage.known:
        return weighted
    for j in range(rows.p):
        leverage.centre[j] = splat(0)
    edge = weigh_by_distance(leverage, rows)
    if leverage.recentres and rows.intercept and move_centre(leverage, rows) > LEAST_MOVE * edge:
        weigh_by_distance(leverage, rows)
    leverage.known = True
    return weighted


cdef inline void densities_at(
    const Family* family, const Rows* rows, index first, index groups, const double* coef,
    double dispersion, Density* out,
) noexcept nogil:
    cdef vec eta[BLOCK]
    predict(rows, first, groups, coef, eta)
    cdef Observations seen = observe(rows, first, groups, eta, dispersion)
    family.log_density(&seen, out)


cdef inline vec squared_pearson(const Density* row) noexcept nogil:
    return vmin(row.log.eta * row.log.eta / (row.information + NEAR_ZERO), splat(1e100))


cdef inline Rivalry compare_with_rival(
    const Leverage* leverage, const Family* family, const Rows* rows, const double* theta,
    const double* rival,
) noexcept nogil:
    """A large cloud can buy the least loss by tilting the fit, since it then counts as inliers.

    Both fits are taken at the rival's dispersion. Call `mallows_rows` first.
    """
    cdef Density own[BLOCK]
    cdef Density other[BLOCK]
    cdef vec f, square, zero = splat(0), within = splat(INLIER_SQUARE), lowest = splat(-1e100)
    cdef vec cloud = zero, shared = zero, squares = zero, gain = zero
    cdef index first, groups, g, block
    for block in range(blocks_of(rows.groups)):
        first = block * BLOCK
        groups = min(<index>BLOCK, rows.groups - first)
        densities_at(family, rows, first, groups, theta, rival[rows.p], own)
        densities_at(family, rows, first, groups, rival, rival[rows.p], other)
        for g in range(groups):
            square = squared_pearson(other + g)
            f = where_less(squared_pearson(own + g), within, rows.weight[first + g], zero)
            cloud += where_less(
                leverage.mallows_weight[first + g], HIGH_LEVERAGE_WEIGHT * f,
                where_less(square, within, zero, f), zero,
            )
            f = where_less(square, within, f, zero)
            shared += f
            squares += f * square
            gain += f * (vmax(other[g].log.value, lowest) - vmax(own[g].log.value, lowest))
    return Rivalry(total(cloud), 2 * total(gain), total(squares) / max(total(shared), 1.0))


cdef inline bint has_cloud(const Rivalry* rivalry, const Rows* rows, double share) noexcept nogil:
    return rivalry.cloud > max(share * rows.total_weight, LEAST_CLOUD)
