# Passes over the rows: their distances from an ellipsoid, and their weighted mean and covariance.
#
# Rows are whitened a chunk at a time, so that z stays in the cache, and `sweep` adds them up.

from libc.string cimport memset

from covariance.columns cimport Columns
from covariance.ellipsoid cimport (
    FLAT_NOISE, Ellipsoid, blur_discrete_columns, largest_noise, noise, reshape, whiten
)
from covariance.points cimport Points, sample_size
from runtime.context cimport Context, allocate, new_doubles, new_vectors, poll
from runtime.linalg cimport packed
from simd.lanes cimport LANES, groups_of, index, splat, vec
from simd.vecmath cimport exp_weight
from sums.products cimport TILE_COLUMNS, Block, sums_groups
from sums.rows cimport Rows
from sums.sweep cimport Fill, Sweeper, new_sums, open_sweeper, sweep

cdef enum:
    MOST_REFITS = 20  # each resolves six more digits of a spread, and values span a hundred

cdef extern from * nogil:
    # Of each second moment. It is above their rounding, so every covariance can be factorised.
    const double RIDGE "1e-12"
    const double RESOLVED "1e6"  # a pivot this far under its second moment has lost six digits


cdef struct ChunkSums:
    # Adds up weighted products of the columns of z, over one chunk of rows after another.
    Sweeper sweeper
    Rows rows  # one chunk
    index capacity  # in groups
    double* part  # the sums of one chunk


cdef struct Moments:
    Context* context
    Columns columns
    ChunkSums chunks
    double* sums
    # Of z, from the last pass.
    double weight
    double* mean
    double* scatter  # packed: the covariance about that mean
    double* squares  # the second moments about 0


cdef struct Weighting:
    const vec* weight
    const vec* distance
    double beta


cdef inline void open_chunk_sums(
    ChunkSums* chunks, Context* context, index capacity, index width, bint intercept
) noexcept nogil:
    memset(&chunks.rows, 0, sizeof(Rows))
    chunks.rows.p = chunks.rows.stride = width
    chunks.rows.intercept, chunks.capacity = intercept, capacity
    chunks.rows.z = new_vectors(context, capacity * width + TILE_COLUMNS)
    chunks.part = new_sums(context, width)
    open_sweeper(&chunks.sweeper, context, capacity, width)


cdef inline void add_chunk(
    ChunkSums* chunks, Fill fill, const void* parameters, double* sums, bint fresh
) noexcept nogil:
    cdef index i
    sweep(
        &chunks.sweeper, &chunks.rows, NULL, fill, parameters,
        sums if fresh else chunks.part)
    if not fresh:
        for i in range(sums_groups(chunks.rows.p)):
            (<vec*>sums)[i] += (<vec*>chunks.part)[i]


cdef inline void open_moments(Moments* moments, Context* context, index n, index p) noexcept nogil:
    """A chunk holds the whole of the search's sample."""
    moments.context = context
    open_chunk_sums(&moments.chunks, context, groups_of(sample_size(n, p)), p + 1, True)
    moments.sums, moments.scatter = new_sums(context, p + 1), new_doubles(context, packed(p))
    moments.mean, moments.squares = new_doubles(context, p), new_doubles(context, p)
    moments.columns.rounding = new_doubles(context, p)
    moments.columns.discrete = <bint*>allocate(context, p, sizeof(bint))


cdef inline void whiten_chunk(
    Moments* moments, Points* points, const Ellipsoid* shape, index first
) noexcept nogil:
    cdef Rows* rows = &moments.chunks.rows
    rows.groups = min(moments.chunks.capacity, points.groups - first)
    if not moments.context.stopped:
        whiten(shape, points.x + first * points.p, rows.groups, rows.z, points.distance + first)
        poll(moments.context, rows.groups * LANES * (packed(points.p) + 10))


cdef inline void measure(Moments* moments, Points* points, const Ellipsoid* shape) noexcept nogil:
    """Sets the distances. Of a sample, it also leaves all of z in the chunk."""
    cdef index first = 0
    while first < points.groups:
        whiten_chunk(moments, points, shape, first)
        first += moments.chunks.capacity


cdef inline void fill_weights(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const Weighting* weighting = <const Weighting*>parameters
    cdef const vec* weight = weighting.weight + block.first
    cdef const vec* distance = weighting.distance + block.first
    cdef double rate = -0.5 * weighting.beta
    cdef index g
    for g in range(block.groups):
        block.matrix_weight[g] = weight[g]
        block.border_weight[g] = block.vector_weight[g] = splat(0)
    if rate:
        for g in range(block.groups):
            block.matrix_weight[g] *= exp_weight(rate * distance[g]).value


cdef inline void take_moments(
    Moments* moments, Points* points, const Ellipsoid* shape, const vec* weight, double beta,
    bint measured,
) noexcept nogil:
    """Under the weights times exp(-beta distance / 2). `measured` spares whitening a sample."""
    cdef const double* sums = moments.sums
    cdef Weighting weighting
    cdef index i, j, first = 0
    while first < points.groups:
        if not measured or points.groups > moments.chunks.capacity:
            whiten_chunk(moments, points, shape, first)
        weighting = Weighting(weight + first, points.distance + first, beta)
        add_chunk(&moments.chunks, fill_weights, &weighting, moments.sums, first == 0)
        first += moments.chunks.capacity

    moments.weight = sums[0]
    cdef double share = 1 / sums[0]
    for i in range(points.p):
        moments.mean[i] = share * sums[packed(i + 1)]
        moments.squares[i] = share * sums[packed(i + 1) + i + 1]
        for j in range(i + 1):
            moments.scatter[packed(i) + j] = (
                share * sums[packed(i + 1) + j + 1] - moments.mean[i] * moments.mean[j])


cdef inline bint adopt_moments(Moments* moments, Ellipsoid* shape) noexcept nogil:
    """Moves the ellipsoid to the mean and scatter. Returns whether they had enough digits.

    The rounding of the data is added to the scatter, so no direction gets narrower than that.
    """
    cdef double floor, variance
    cdef index j
    for j in range(shape.p):
        floor = noise(shape, &moments.columns, j)
        variance = moments.scatter[packed(j) + j]
        moments.scatter[packed(j) + j] += floor * floor + RIDGE * max(moments.squares[j], variance)
    reshape(shape, moments.mean, moments.scatter)
    poll(moments.context, 4 * shape.p * packed(shape.p))
    for j in range(shape.p):
        if not moments.squares[j] * moments.scatter[packed(j) + j] < RESOLVED:
            return False
    return True


cdef inline bint fit_members(
    Moments* moments, Points* points, Ellipsoid* shape, bint blurred
) noexcept nogil:
    """Their mean and covariance, after `measure`. Returns False if they lie on a plane."""
    cdef index attempt
    for attempt in range(MOST_REFITS):
        take_moments(moments, points, shape, points.member, 0, attempt == 0)
        if blurred and moments.columns.any_discrete:
            blur_discrete_columns(shape, &moments.columns, moments.scatter)
        if moments.context.stopped or adopt_moments(moments, shape):
            break
    return not largest_noise(shape, &moments.columns) > FLAT_NOISE
