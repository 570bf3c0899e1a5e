# Derivatives in the parameters, from central differences.
#
# Besides its centre, a stencil has two points along each axis and along the diagonal of each pair
# of axes. A second level repeats them at twice the distance, which raises the order from 2 to 4.
# Steps can then be long enough for the rounding of a log-density not to show in its curvature.
#
# The points are ordered as a packed triangle, so those that vary only the shapes come first.

from libc.math cimport INFINITY

from density.law cimport MOST_PAIRS, MOST_PARAMETERS, Law, from_coordinate
from runtime.linalg cimport copy, packed
from simd.lanes cimport index, splat, vabs, vec, where_less

cdef extern from * nogil:
    const double LARGEST_DIFFERENCE "1e140"  # products of two are finite


cdef struct Stencil:
    index levels
    double centre[MOST_PARAMETERS]  # in coordinates
    double step[MOST_PARAMETERS]
    double* parameters  # (points, parameters)


cdef struct Jet:
    # A function and its derivatives, counted per step. Those that do not exist are 0.
    vec value
    vec first[MOST_PARAMETERS]
    vec second[MOST_PAIRS]
    # Along each axis: the sizes of two higher differences, which are 0 with one level...
    vec third[MOST_PARAMETERS]
    vec fourth[MOST_PARAMETERS]
    vec broken[MOST_PARAMETERS]  # ...and 1 where the value is finite, but has no derivatives


cdef inline index points_of(index axes, index levels) noexcept nogil:
    return 1 + 2 * levels * packed(axes)


cdef inline index point_at(index i, index j, index levels) noexcept nogil:
    """The first point for the axes j <= i. They run: +1, -1, and then +2, -2 steps."""
    return 1 + 2 * levels * (packed(i) + j)


cdef inline void fill_stencil(Stencil* stencil, const Law* law) noexcept nogil:
    cdef index i, j, n, k = law.parameters, count = 2 * stencil.levels
    cdef double moved[MOST_PARAMETERS][4]
    cdef double* point = stencil.parameters
    for i in range(k):
        point[i] = from_coordinate(stencil.centre[i], law.lower[i], law.upper[i]).value
        for n in range(count):
            moved[i][n] = from_coordinate(
                stencil.centre[i] + (1 + n // 2) * (1 - 2 * (n % 2)) * stencil.step[i],
                law.lower[i], law.upper[i],
            ).value
    for i in range(k):
        for j in range(i + 1):
            for n in range(count):
                point += k
                copy(point, stencil.parameters, k)
                point[i], point[j] = moved[i][n], moved[j][n]


cdef inline vec or_zero(vec difference) noexcept nogil:
    return where_less(vabs(difference), splat(LARGEST_DIFFERENCE), difference, splat(0))


cdef inline void differentiate(
    const vec* values, index stride, index axes, index levels, Jet* jet
) noexcept nogil:
    """From a function's values at the points, which lie `stride` apart.

    `first` to `fourth` are the central differences of those orders, along one axis or diagonal.
    """
    cdef vec first, second, third, fourth, centre = values[0], zero = splat(0)
    cdef vec diagonal[MOST_PARAMETERS]
    cdef const vec* near
    cdef index i, j
    jet.value = centre
    for i in range(axes):
        for j in range(i, -1, -1):
            near = values + point_at(i, j, levels) * stride
            first, second = near[0] - near[stride], (near[0] - centre) + (near[stride] - centre)
            third = fourth = zero  # how far the second level is from what the first predicts
            if levels == 2:
                third = (near[2 * stride] - near[3 * stride]) - 2 * first
                fourth = (near[2 * stride] - centre) + (near[3 * stride] - centre) - 4 * second
                second -= fourth * (1 / 12.0)
            if j < i:
                jet.second[packed(i) + j] = or_zero(0.5 * (second - diagonal[i] - diagonal[j]))
                continue
            diagonal[i], jet.second[packed(i) + i] = second, or_zero(second)
            jet.first[i] = or_zero(0.5 * first - third * (1 / 12.0))
            jet.third[i], jet.fourth[i] = vabs(or_zero(third)), vabs(or_zero(fourth))
            jet.broken[i] = where_less(
                vabs(first) + vabs(second), splat(LARGEST_DIFFERENCE), zero,
                where_less(splat(-INFINITY), centre, splat(1), zero))
