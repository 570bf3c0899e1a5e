# A law that the kernels know only through a function for its log-density.
#
# The function is that of a standard law, and takes the leading parameters, the "shapes". A location
# and a scale may follow, which the kernels apply themselves. Descents work in coordinates that have
# no bounds: the log of a parameter with one bound, and the logit of one with two.

from libc.math cimport INFINITY, exp, isfinite, log

from runtime.context cimport Context
from simd.lanes cimport LANES, index, splat, vabs, vec, vmax, vmin, where_less

cdef enum:
    MOST_PARAMETERS = 16  # one evaluation then asks for the density at 545 points
    MOST_PAIRS = 136  # packed(MOST_PARAMETERS)


cdef struct Law:
    Context* context
    # Fills out (points, count). x is (x_rows, count), with one row or one for each point.
    void (*log_density)(
        void* owner, const double* x, index x_rows, index count, const double* parameters,
        index points, double* out,
    ) noexcept nogil
    void* owner
    index parameters
    index shapes
    index loc_at  # the position of a free location, or -1
    index scale_at
    double loc  # these two, where they are fixed
    double scale
    double low  # the standard law's support lies within these, whatever its shapes
    double high
    bint discrete
    double lower[MOST_PARAMETERS]
    double upper[MOST_PARAMETERS]


cdef struct Mapped:
    # A parameter as a function of its coordinate.
    double value
    double slope
    double relative_curvature  # the second derivative over the first


cdef inline bint is_bounded(const Law* law, index j) noexcept nogil:
    return isfinite(law.lower[j]) or isfinite(law.upper[j])


cdef inline Mapped from_coordinate(double u, double low, double high) noexcept nogil:
    cdef double share, rest
    if isfinite(low) and isfinite(high):
        share, rest = 1 / (1 + exp(-u)), 1 / (1 + exp(u))
        return Mapped(low + (high - low) * share, (high - low) * share * rest, rest - share)
    if isfinite(low):
        return Mapped(low + exp(u), exp(u), 1)
    if isfinite(high):
        return Mapped(high - exp(-u), exp(-u), -1)
    return Mapped(u, 1, 0)


cdef inline double to_coordinate(double value, double low, double high) noexcept nogil:
    """Not finite unless the value lies strictly between the bounds."""
    if not isfinite(low) and not isfinite(high):
        return value
    return (log(value - low) if isfinite(low) else 0) - (log(high - value) if isfinite(high) else 0)


cdef inline double loc_of(const Law* law, const double* parameters) noexcept nogil:
    return law.loc if law.loc_at < 0 else parameters[law.loc_at]


cdef inline double scale_of(const Law* law, const double* parameters) noexcept nogil:
    return law.scale if law.scale_at < 0 else parameters[law.scale_at]


cdef inline vec where_finite(vec a, vec x, vec y) noexcept nogil:
    return where_less(vabs(a), splat(INFINITY), x, y)


cdef inline vec where_supported(const Law* law, vec x, vec inside, vec outside) noexcept nogil:
    cdef vec moved = vabs(x - vmin(vmax(x, splat(law.low)), splat(law.high)))
    return where_less(moved, splat(5e-324), inside, outside)  # NaN, for an infinite x


cdef inline double supported_value(const Law* law) noexcept nogil:
    if law.discrete:
        return min(max(0.0, law.low), law.high)
    return from_coordinate(0, law.low, law.high).value


cdef inline void tabulate_standard(
    const Law* law, const vec* x, index x_rows, index groups, const double* parameters,
    index points, vec* table,
) noexcept nogil:
    """(points, groups): the log-density, with -inf in place of any value that is not finite."""
    cdef index i
    law.log_density(
        law.owner, <const double*>x, x_rows, groups * LANES, parameters, points, <double*>table)
    for i in range(points * groups):
        table[i] = where_finite(table[i], table[i], splat(-INFINITY))


cdef inline void tabulate(
    const Law* law, const vec* y, index groups, const double* parameters, index points, vec* x,
    vec* table,
) noexcept nogil:
    """The same for y. x is as large as the table. The function sees no x outside its support."""
    cdef index point, g, x_rows = points if law.parameters > law.shapes else 1
    cdef double loc, scale, log_scale
    cdef vec standard, spare = splat(supported_value(law))
    for point in range(x_rows):
        loc = loc_of(law, parameters + point * law.parameters)
        scale = 1 / scale_of(law, parameters + point * law.parameters)
        for g in range(groups):
            standard = (y[g] - loc) * scale
            x[point * groups + g] = where_supported(law, standard, standard, spare)
    tabulate_standard(law, x, x_rows, groups, parameters, points, table)
    for point in range(points):
        loc = loc_of(law, parameters + point * law.parameters)
        scale = scale_of(law, parameters + point * law.parameters)
        log_scale, scale = log(scale), 1 / scale
        for g in range(groups):
            table[g] = where_supported(
                law, (y[g] - loc) * scale, table[g] - log_scale, splat(-INFINITY))
        table += groups
