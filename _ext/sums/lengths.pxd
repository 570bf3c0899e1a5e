# z' inverse(A) z for each row z of a design, which gives its leverage under any weights.

from runtime.linalg cimport conjugate_direction, packed
from simd.lanes cimport ABREAST, in_runs, index, inlined, splat, vec
from sums.rows cimport Rows


cdef inline void find_directions(index p, const double* factors, double* directions) noexcept nogil:
    """From A's `factor`: the packed rows of inverse(L), with the inverse pivots for its 1s."""
    cdef index i
    for i in range(p):
        conjugate_direction(i, factors, directions + packed(i))
        directions[packed(i) + i] = factors[packed(i) + i]


cdef inline inlined lengths_abreast(
    index count, index first, index p, const vec* z, index stride, const double* directions,
    vec* out,
) noexcept nogil:
    cdef vec along[ABREAST]
    cdef vec squares[ABREAST]
    cdef index i, j, k
    for k in range(count):
        squares[k] = splat(0)
    for i in range(p):
        for k in range(count):
            along[k] = z[(first + k) * stride + i]
        for j in range(i):
            for k in range(count):
                along[k] += directions[packed(i) + j] * z[(first + k) * stride + j]
        for k in range(count):
            squares[k] += along[k] * along[k] * directions[packed(i) + i]
    for k in range(count):
        out[first + k] = squares[k]


cdef inline void squared_lengths(
    const Rows* rows, index first, index groups, const double* directions, vec* out
) noexcept nogil:
    in_runs(
        lengths_abreast, groups, rows.p, rows.z + first * rows.stride, rows.stride, directions, out)
