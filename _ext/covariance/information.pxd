# The judging loss and the matrices G and H of a fit, for the criteria and the standard errors.
#
# The k = p + p (p + 1) / 2 coordinates (m, a) are those in which the whitened rows have the squared
# distance d = z'(I + A) z - 2 m'z + m' inverse(I + A) m. A is symmetric; a is its lower triangle,
# with the entries off the diagonal times sqrt(2). A row's rho depends on them only through d and
# s = -log|I + A| / 2, which stand for eta and the log scale in the chain rule. At the fit:
#
#     gradient of d = (-2 z, products of z)       its Hessian is 2 I in m, and 0 in a
#     gradient of s = -1/2 on A's diagonal        its Hessian is 0 in m, and I / 2 in a
#
# Values are relative to the density at the fit's centre.

from libc.math cimport M_SQRT2
from libc.string cimport memset

from covariance.ellipsoid cimport Ellipsoid
from covariance.moments cimport (
    ChunkSums, Moments, add_chunk, measure, open_chunk_sums, whiten_chunk
)
from covariance.points cimport Points
from families.family cimport Density, PowerIntegral
from objective.divergences cimport Loss, Terms, chain_rule, likelihood_terms
from runtime.context cimport new_doubles, poll
from runtime.linalg cimport dot, packed
from simd.lanes cimport LANES, clamp, index, splat, total, vec
from sums.products cimport Block, total_at
from sums.rows cimport BLOCK, Rows, predict, store_group
from sums.sweep cimport new_sums

cdef enum:  # the totals
    IN_S_TWICE = 0
    SLOPE_IN_D = 1  # these two only for H
    SLOPE_IN_S = 2

cdef extern from * nogil:
    # Of z. A farther row has no weight, and at beta = 0 none is so far; its products stay finite.
    const double LARGEST_COORDINATE "1e50"


cdef struct Information:
    Moments* moments
    Points* points
    ChunkSums chunks  # of the gradients of d
    Loss fitting
    Loss judging
    index first  # group of the current block
    double* hessian_sums
    double* product_sums
    double* s_gradient


cdef inline void open_information(
    Information* info, Moments* moments, Points* points
) noexcept nogil:
    cdef index j, p = points.p, k = p + packed(p)
    info.moments, info.points = moments, points
    moments.chunks.capacity = min(moments.chunks.capacity, <index>BLOCK)
    open_chunk_sums(&info.chunks, moments.context, moments.chunks.capacity, k, False)
    info.hessian_sums = new_sums(moments.context, k)
    info.product_sums = new_sums(moments.context, k)
    info.s_gradient = new_doubles(moments.context, k)
    if not moments.context.stopped:
        memset(info.s_gradient, 0, k * sizeof(double))
        for j in range(p):
            info.s_gradient[p + packed(j) + j] = -0.5


cdef inline Terms normal_terms(const Loss* loss, index p, vec distance) noexcept nogil:
    cdef Density density
    cdef PowerIntegral integral
    cdef Terms terms
    memset(&density, 0, sizeof(Density))
    memset(&integral, 0, sizeof(PowerIntegral))
    density.log.value, density.log.eta, density.log.s = -0.5 * distance, splat(-0.5), splat(-1)
    integral.log.value = splat(-0.5 * p * loss.power.log_one_plus)
    integral.log.s = splat(-loss.power.value)
    if loss.power.value:
        chain_rule(True, loss, 0, &density, &integral, &terms)
    else:
        likelihood_terms(True, 0, &density, &terms)
    return terms


cdef inline void fill_hessian(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const Information* info = <const Information*>parameters
    cdef const Points* points = info.points
    cdef Terms own
    cdef vec weight
    cdef index g
    for g in range(block.groups):
        weight = points.weight[info.first + g]
        own = normal_terms(&info.fitting, points.p, points.distance[info.first + g])
        block.matrix_weight[g] = weight * own.h_eta_eta
        block.border_weight[g], block.vector_weight[g] = weight * own.h_eta_scale, splat(0)
        block.totals[IN_S_TWICE] += weight * own.h_scale_scale
        block.totals[SLOPE_IN_D] -= weight * own.score
        block.totals[SLOPE_IN_S] -= weight * own.scale_score


cdef inline void fill_products(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const Information* info = <const Information*>parameters
    cdef const Points* points = info.points
    cdef Terms own, judge
    cdef vec weight
    cdef index g
    for g in range(block.groups):
        weight = points.weight[info.first + g]
        own = normal_terms(&info.fitting, points.p, points.distance[info.first + g])
        judge = normal_terms(&info.judging, points.p, points.distance[info.first + g])
        block.matrix_weight[g], block.vector_weight[g] = weight * own.score * judge.score, splat(0)
        block.border_weight[g] = 0.5 * weight * (
            own.score * judge.scale_score + own.scale_score * judge.score)
        block.totals[IN_S_TWICE] += weight * own.scale_score * judge.scale_score


cdef inline double judging_loss(
    Moments* moments, Points* points, const Ellipsoid* shape, const Loss* judging
) noexcept nogil:
    """The sum of rho."""
    cdef vec loss = splat(0)
    cdef index g
    measure(moments, points, shape)
    for g in range(points.groups):
        loss += points.weight[g] * normal_terms(judging, points.p, points.distance[g]).rho
    return total(loss)


cdef inline void set_distance_gradients(const Rows* whitened, Rows* out) noexcept nogil:
    cdef const vec* z
    cdef vec* gradient
    cdef vec value
    cdef index g, i, j, p = whitened.p - 1
    out.groups = whitened.groups
    for g in range(out.groups):
        z, gradient = whitened.z + g * whitened.stride + 1, out.z + g * out.stride
        for i in range(p):
            value = clamp(z[i], LARGEST_COORDINATE)
            gradient[i] = -2 * value
            for j in range(i):
                gradient[p + packed(i) + j] = -0.5 * M_SQRT2 * value * gradient[j]
            gradient[p + packed(i) + i] = value * value


cdef inline void unpack(const double* sums, const double* s, index k, double* out) noexcept nogil:
    """The square matrix in (m, a), from the sums in d and s, and the gradient of s."""
    cdef const double* border = sums + packed(k)
    cdef index i, j
    for i in range(k):
        for j in range(i + 1):
            out[i * k + j] = out[j * k + i] = (
                sums[packed(i) + j] + border[i] * s[j] + s[i] * border[j]
                + sums[total_at(k, IN_S_TWICE)] * s[i] * s[j])


cdef inline void take_information(
    Information* info, const Ellipsoid* shape, double* hessian, double* products
) noexcept nogil:
    """n H, and the symmetric part of n G unless `products` is NULL."""
    cdef Moments* moments = info.moments
    cdef double* sums = info.hessian_sums
    cdef index i, p = shape.p, k = p + packed(p)
    info.first = 0
    while info.first < info.points.groups and not moments.context.stopped:
        whiten_chunk(moments, info.points, shape, info.first)
        set_distance_gradients(&moments.chunks.rows, &info.chunks.rows)
        add_chunk(&info.chunks, fill_hessian, info, sums, info.first == 0)
        if products != NULL:
            add_chunk(&info.chunks, fill_products, info, info.product_sums, info.first == 0)
        info.first += moments.chunks.capacity
    unpack(sums, info.s_gradient, k, hessian)
    if products != NULL:
        unpack(info.product_sums, info.s_gradient, k, products)
    for i in range(k):
        hessian[i * k + i] += (
            2 * sums[total_at(k, SLOPE_IN_D)] if i < p else 0.5 * sums[total_at(k, SLOPE_IN_S)])


cdef inline void take_influences(
    Information* info, const Ellipsoid* shape, const double* through, index count, index n,
    double* out, index part_step,
) noexcept nogil:
    """out, (count, n), gets each row's scores in (m, a) times each row of `through`.

    With a `part_step` it gets only the part from the scores in m. That far on comes the part from
    those in a, and as far again the row's curvature along the direction's m.
    """
    cdef Moments* moments = info.moments
    cdef Rows in_m = info.chunks.rows, in_a = info.chunks.rows
    cdef Terms terms[BLOCK]
    cdef vec along_m[BLOCK]
    cdef vec along_a[BLOCK]
    cdef vec own, others
    cdef const double* direction
    cdef double along_s, square
    cdef index g, j, first = 0, p = shape.p, k = p + packed(p)
    in_m.p, in_a.p, in_a.z = p, k - p, in_a.z + p
    while first < info.points.groups and not moments.context.stopped:
        whiten_chunk(moments, info.points, shape, first)
        set_distance_gradients(&moments.chunks.rows, &info.chunks.rows)
        for g in range(info.chunks.rows.groups):
            terms[g] = normal_terms(&info.fitting, p, info.points.distance[first + g])
        for j in range(count):
            direction = through + j * k
            along_s, square = dot(direction, info.s_gradient, k), dot(direction, direction, p)
            predict(&in_m, 0, info.chunks.rows.groups, direction, along_m)
            predict(&in_a, 0, info.chunks.rows.groups, direction + p, along_a)
            for g in range(info.chunks.rows.groups):
                own = terms[g].score * along_m[g]
                others = terms[g].score * along_a[g] + terms[g].scale_score * along_s
                store_group(out + j * n, first + g, n, own if part_step else own + others)
                if part_step:
                    store_group(out + part_step + j * n, first + g, n, others)
                    store_group(
                        out + 2 * part_step + j * n, first + g, n,
                        terms[g].h_eta_eta * along_m[g] * along_m[g] - 2 * square * terms[g].score)
        poll(moments.context, info.chunks.rows.groups * LANES * count * k)
        first += moments.chunks.capacity
