# The points that some descents of one loss have passed through. A later descent that joins them
# would only end where they did.

from libc.math cimport fabs

from runtime.context cimport Context, new_doubles
from runtime.linalg cimport copy
from simd.lanes cimport index

cdef enum:
    MOST_POINTS = 32  # a contest among starts seldom passes more, and then forgets the later ones

cdef extern from * nogil:
    const double SAME_POINT "1e-2"  # in units of the link
    # A step that ends within this share of its own length from a point was aimed at it.
    const double CLOSING_RATIO "0.25"
    const double WIDEST_JOIN "0.125"  # far inside a basin


cdef struct Trail:
    index p  # coefficients. The dispersion can differ only if they do, in all but symmetric data.
    double* points
    index count
    index earlier  # the points of finished descents
    double last_step  # of the current one


cdef inline void open_trail(Trail* trail, Context* context, index p) noexcept nogil:
    trail.points = new_doubles(context, MOST_POINTS * p)


cdef inline void clear_trail(Trail* trail, index p) noexcept nogil:
    trail.p, trail.count, trail.earlier, trail.last_step = p, 0, 0, 0


cdef inline bint is_within(index p, const double* a, const double* b, double reach) noexcept nogil:
    cdef index j
    for j in range(p):
        if fabs(a[j] - b[j]) > reach:
            return False
    return True


cdef inline bint joins_trail(Trail* trail, const double* theta) noexcept nogil:
    """Otherwise it adds the point."""
    cdef double reach = min(max(CLOSING_RATIO * trail.last_step, SAME_POINT), WIDEST_JOIN)
    cdef index i
    for i in range(trail.earlier):
        if is_within(trail.p, theta, trail.points + i * trail.p, reach):
            return True
    if trail.count < MOST_POINTS:
        copy(trail.points + trail.count * trail.p, theta, trail.p)
        trail.count += 1
    return False


cdef inline void end_descent(Trail* trail) noexcept nogil:
    trail.earlier, trail.last_step = trail.count, 0
