# What the default covariance of one fit is computed from, and what is kept of it.
#
# It needs only a design and each row's terms, so it serves one fit, a batch, and any model that
# can be linearised. Everything is in the coordinates of that design, with eta counted in sigmas.
# The covariance is bread * meat * bread': the inverse Hessian, around the products of the scores.

from design.dataset cimport Array
from inference.clusters cimport Clusters, open_clusters
from runtime.context cimport Context, new_doubles, new_vectors
from runtime.linalg cimport dot, packed
from simd.lanes cimport SPECIALISED, by_size, index, inlined, vec
from sums.rows cimport Rows
from sums.sweep cimport Sweeper, new_sums

cdef extern from * nogil:
    # With less than this of 1 - leverage left, a row's residual says nothing about its variance.
    const double LEAST_ROOM "0.01"
    # The most that the noise of the bread adds to 1 / dof. It is a first-order estimate, which a
    # single row can blow up.
    const double MOST_BREAD_NOISE "0.15"

# The columns of the clusters' table. These follow p for the decorrelated design and q for the
# scores of a variance model. All but the design are multiplied by the row's frequency.
cdef enum:
    SCALE_SCORE
    SCORE
    SCORE_SPREAD  # the root of `score_variance`
    SUMMED_COLUMNS  # the meat needs those so far
    CORRECTED_SCORE = SUMMED_COLUMNS
    SCORE_VARIANCE
    CURVATURE_NOISE
    IRLS_WEIGHT
    ROW_COLUMNS


cdef struct Sampling:
    # How the rows were drawn.
    index n
    bint has_labels  # of clusters
    index lags
    bint counts_rows  # the weights are sampling weights, so a row is one draw whatever its weight


cdef struct Sandwich:
    Sweeper* sweeper

    # The caller's description
    Rows rows  # only the designs and the frequencies are used, and there is no offset
    index size  # of theta: p, then q, and last the log dispersion if that is estimated
    double beta
    double unit_exponent  # see `Loss`
    double* hessian  # packed; it is overwritten by its factors
    vec* score  # these four are each row's `Terms`
    vec* scale_score
    vec* h_eta_eta
    vec* irls_weight
    const vec* log_scale_ratio  # NULL without a variance model
    Array labels  # of the clusters, if there are any

    # What `find_covariance` finds
    double* gram_factors  # L and 1/D, where L D L' = sum(frequency * irls_weight * z z')
    double* directions  # as `find_directions` has them. They turn z into the decorrelated design.
    vec* room  # one less the weighted leverage of each row, or of one copy of it
    vec* inflation  # undoes the shrinkage of a residual towards its own fit
    vec* score_variance  # under the model, apart from a common factor
    vec* curvature_noise  # h_eta_eta, less what the row's weight leads one to expect
    double typical_score  # what a row without room takes for its score, if its variance is 1
    bint lacks_room  # some row does
    double* bread  # (p, size): the coefficients' rows of the inverse Hessian
    double* covariance  # (p, p)
    double conditioning  # the worst that `factor` reported

    # With sampling weights
    bint counts_rows
    const vec* sampling_weight
    vec* is_drawn  # 1 or 0, which takes the place of the frequency

    # With clusters or lags
    Clusters clusters
    double correction  # of the meat, for few clusters
    double correlation  # of two scores in one cluster

    # Scratch
    double* sums
    double* meat  # (size, size)
    double* column


cdef inline void open_sandwich(
    Sandwich* sandwich, Sweeper* sweeper, index groups, index p, index q, Sampling sampling
) noexcept nogil:
    """For at most p columns, and q of a variance model."""
    cdef Context* context = sweeper.context
    cdef index size = p + q + 1
    sandwich.sweeper = sweeper
    sandwich.score = new_vectors(context, groups)
    sandwich.scale_score = new_vectors(context, groups)
    sandwich.h_eta_eta = new_vectors(context, groups)
    sandwich.irls_weight = new_vectors(context, groups)
    sandwich.room, sandwich.inflation = new_vectors(context, groups), new_vectors(context, groups)
    sandwich.score_variance = new_vectors(context, groups)
    sandwich.curvature_noise = new_vectors(context, groups)
    sandwich.hessian, sandwich.sums = new_sums(context, p + q), new_sums(context, p + q)
    sandwich.bread = new_doubles(context, p * size)
    sandwich.covariance = new_doubles(context, p * p)
    sandwich.meat, sandwich.column = new_doubles(context, size * size), new_doubles(context, size)
    sandwich.gram_factors = new_doubles(context, packed(p))
    sandwich.directions = new_doubles(context, packed(p))
    sandwich.counts_rows = sampling.counts_rows
    if sampling.counts_rows:
        sandwich.is_drawn = new_vectors(context, groups)
    open_clusters(
        &sandwich.clusters, context, sampling.n, sampling.has_labels, sampling.lags,
        p + q + ROW_COLUMNS,
    )


cdef inline inlined multiply_sized(
    index width, index height, const double* matrix, index stride, const double* x, double* out
) noexcept nogil:
    cdef index i
    for i in range(height):
        out[i] = dot(matrix + i * stride, x, width)


cdef inline void multiply(
    index width, index height, const double* matrix, index stride, const double* x, double* out
) noexcept nogil:
    """out = matrix x, where the rows of the matrix begin `stride` apart."""
    if width <= SPECIALISED:
        by_size(multiply_sized, width, height, matrix, stride, x, out)
    else:
        multiply_sized(width, height, matrix, stride, x, out)


cdef inline void add_multiple(
    double* target, double factor, const double* source, index count
) noexcept nogil:
    cdef index j
    for j in range(count):
        target[j] += factor * source[j]
