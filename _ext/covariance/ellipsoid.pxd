# A location and a covariance. The covariance is held as its whitening matrix W, which is lower
# triangular: z = W (x - location) has the identity for its covariance.
#
# Sums are taken of z, and W is then corrected. So an ill-conditioned covariance loses no more
# digits than the data does, as in repeated Cholesky QR.

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, log, sqrt
from libc.string cimport memset

from covariance.columns cimport Columns
from runtime.context cimport Context, new_doubles
from runtime.linalg cimport copy, dot, factor, packed
from simd.lanes cimport index, inlined, splat, vec

cdef enum:
    TOGETHER = 4  # groups whitened at once, which hides the latency of each one's sum
    COLUMNS_AT_ONCE = 2  # their sums then fill the 16 registers of AVX2

cdef extern from * nogil:
    const double FLAT_NOISE "0.5"  # a coordinate of z with this much rounding is nothing else
    # In spreads. Blurred by this much, a column's levels no longer stand apart.
    const double DISCRETE_BLUR "0.5"


cdef struct Ellipsoid:
    index p
    double* location
    double* whitening  # packed; it follows the location in memory


cdef inline void open_ellipsoid(Ellipsoid* shape, Context* context, index p) noexcept nogil:
    shape.p, shape.location = p, new_doubles(context, p + packed(p))
    shape.whitening = shape.location + p


cdef inline void copy_ellipsoid(Ellipsoid* target, const Ellipsoid* source) noexcept nogil:
    copy(target.location, source.location, source.p + packed(source.p))


cdef inline void set_unit_sphere(Ellipsoid* shape) noexcept nogil:
    cdef index j
    memset(shape.location, 0, (shape.p + packed(shape.p)) * sizeof(double))
    for j in range(shape.p):
        shape.whitening[packed(j) + j] = 1


cdef inline void inflate(Ellipsoid* shape, double ratio) noexcept nogil:
    """Multiplies the covariance."""
    cdef double shrink = 1 / sqrt(ratio)
    cdef index i
    for i in range(packed(shape.p)):
        shape.whitening[i] *= shrink


cdef inline double log_determinant(const Ellipsoid* shape) noexcept nogil:
    """Of the covariance."""
    cdef double result = 0
    cdef index j
    for j in range(shape.p):
        result -= 2 * log(shape.whitening[packed(j) + j])
    return result


cdef inline inlined whiten_columns(
    index count, const double* whitening, index first, vec** z, vec* length
) noexcept nogil:
    """In place: `count` columns from `first` on, of TOGETHER groups. They share each load of z."""
    cdef vec value[COLUMNS_AT_ONCE][TOGETHER]
    cdef index c, i, k
    for c in range(count):
        for i in range(TOGETHER):
            value[c][i] = splat(0)
    for k in range(first):
        for i in range(TOGETHER):
            for c in range(count):
                value[c][i] += whitening[packed(first + c) + k] * z[i][k]
    for c in range(count - 1, -1, -1):
        for i in range(TOGETHER):
            for k in range(c + 1):
                value[c][i] += whitening[packed(first + c) + first + k] * z[i][first + k]
        for i in range(TOGETHER):  # only now, since the last group may stand in for several
            z[i][first + c] = value[c][i]
            length[i] += value[c][i] * value[c][i]


cdef inline void whiten(
    const Ellipsoid* shape, const vec* x, index groups, vec* z, vec* distance
) noexcept nogil:
    """Each group of z gets p + 1 columns: ones, and then the coordinates."""
    cdef vec* out[TOGETHER]
    cdef const vec* source[TOGETHER]
    cdef vec length[TOGETHER]
    cdef vec centre
    cdef index team, first, g, i, j, p = shape.p
    for team in range((groups + TOGETHER - 1) // TOGETHER):
        first = team * TOGETHER
        for i in range(TOGETHER):
            g = min(first + i, groups - 1)
            out[i], source[i] = z + g * (p + 1) + 1, x + g * p
            z[g * (p + 1)], length[i] = splat(1), splat(0)
        for j in range(p):
            centre = splat(shape.location[j])
            for i in range(TOGETHER):
                out[i][j] = source[i][j] - centre
        # From the last column back, since each needs the earlier ones as they were.
        j = p
        while j >= COLUMNS_AT_ONCE:
            j -= COLUMNS_AT_ONCE
            whiten_columns(COLUMNS_AT_ONCE, shape.whitening, j, out, length)
        if j:
            whiten_columns(1, shape.whitening, 0, out, length)
        for i in range(TOGETHER):
            distance[min(first + i, groups - 1)] = length[i]


cdef inline void unwhiten(const Ellipsoid* shape, double* z, index first) noexcept nogil:
    """z becomes inverse(W) z. Its entries before `first` are taken for 0, and left alone."""
    cdef const double* row
    cdef index j
    for j in range(first, shape.p):
        row = shape.whitening + packed(j)
        z[j] = (z[j] - dot(row + first, z + first, j - first)) / row[j]


cdef inline void to_normal(
    const Ellipsoid* shape, const double* direction, double* normal
) noexcept nogil:
    """direction'z is normal'x, apart from a constant."""
    cdef index i, j
    for j in range(shape.p):
        normal[j] = 0
        for i in range(j, shape.p):
            normal[j] += direction[i] * shape.whitening[packed(i) + j]


cdef inline void root_column(const Ellipsoid* shape, index j, double* out) noexcept nogil:
    """Column j of inverse(W), the covariance's Cholesky factor."""
    memset(out, 0, shape.p * sizeof(double))
    out[j] = 1
    unwhiten(shape, out, j)


cdef inline double noise(const Ellipsoid* shape, const Columns* columns, index j) noexcept nogil:
    """The rounding of coordinate j of z."""
    cdef double result = 0
    cdef index k
    for k in range(j + 1):
        result += fabs(shape.whitening[packed(j) + k]) * (
            columns.rounding[k] + 4 * DBL_EPSILON * fabs(shape.location[k]))
    return result


cdef inline double largest_noise(const Ellipsoid* shape, const Columns* columns) noexcept nogil:
    """Above FLAT_NOISE the ellipsoid lies in a plane."""
    cdef double result = 0
    cdef index j
    for j in range(shape.p):
        result = max(result, noise(shape, columns, j))
    return result


cdef inline void blur_discrete_columns(
    const Ellipsoid* shape, const Columns* columns, double* scatter
) noexcept nogil:
    """Adds to a covariance of z what independent noise in the discrete columns of x would."""
    cdef const double* whitening = shape.whitening
    cdef index i, j, k
    for k in range(shape.p):
        if not columns.discrete[k]:
            continue
        for i in range(k, shape.p):
            for j in range(k, i + 1):
                scatter[packed(i) + j] += (
                    DISCRETE_BLUR * DISCRETE_BLUR * whitening[packed(i) + k]
                    * whitening[packed(j) + k])


cdef inline void reshape(Ellipsoid* shape, double* mean, double* scatter) noexcept nogil:
    """To the given mean and positive definite covariance of z. Leaves the latter factorised."""
    cdef double* row
    cdef const double* earlier
    cdef double ratio
    cdef index i, j, k, p = shape.p
    unwhiten(shape, mean, 0)
    factor(p, scatter)
    for j in range(p):
        shape.location[j] += mean[j]
        row = shape.whitening + packed(j)
        for i in range(j):
            ratio, earlier = scatter[packed(j) + i], shape.whitening + packed(i)
            for k in range(i + 1):
                row[k] -= ratio * earlier[k]
    for j in range(p):
        ratio = sqrt(scatter[packed(j) + j])
        for k in range(j + 1):
            shape.whitening[packed(j) + k] *= ratio
