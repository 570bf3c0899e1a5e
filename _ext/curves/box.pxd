# The box of a curve's parameters that have two finite bounds, and a scan of it for starts.
#
# A point is scored by the correlation of its curve with the responses. That takes one call, and
# forgives a wrong height or level, which the first step from there mends.

from libc.math cimport isfinite, pow, sqrt

from curves.function cimport Curve, bounded, try_point
from runtime.context cimport new_doubles, new_vectors
from runtime.linalg cimport copy
from runtime.quantiles cimport lower_median
from runtime.random cimport uniform
from simd.lanes cimport clamp, index, splat, total, vec

cdef enum:
    ROOT_STEPS = 30  # of the fixed point for the sequence's ratio, which each at least halves

cdef extern from * nogil:
    # In the rows' unit, which is half of their median deviation: so about 3 sigma of normal ones.
    const double RESPONSE_CAP "8.0"


cdef struct Box:
    Curve* curve
    index sides  # the number of such parameters
    double ratio  # of Roberts' sequence in so many dimensions
    vec* response  # capped, so that outliers cannot decide, and centred
    double response_squares
    double* point
    double* found[2]  # the points of the last scan with the highest and the lowest correlation
    double strength[2]  # the sizes of those correlations


cdef inline bint is_boxed(const Curve* curve, index j) noexcept nogil:
    return isfinite(curve.function.upper[j] - curve.function.lower[j])


cdef inline void open_box(Box* box, Curve* curve) noexcept nogil:
    cdef index j
    box.curve, box.sides, box.ratio = curve, 0, 2
    for j in range(curve.p):
        box.sides += is_boxed(curve, j)
    if not box.sides:
        return
    for _ in range(ROOT_STEPS):
        box.ratio = pow(1 + box.ratio, 1.0 / (box.sides + 1))
    box.response = new_vectors(curve.context, curve.rows.groups)
    box.point = new_doubles(curve.context, curve.p)
    for j in range(2):
        box.found[j] = new_doubles(curve.context, curve.p)


cdef inline double weighted_mean(const Curve* curve, const vec* values) noexcept nogil:
    cdef vec sums = splat(0)
    cdef index g
    for g in range(curve.rows.groups):
        sums += curve.rows.weight[g] * values[g]
    return total(sums) / curve.rows.total_weight


cdef inline void load_responses(Box* box) noexcept nogil:
    cdef const Curve* curve = box.curve
    cdef vec squares = splat(0)
    cdef index g
    copy(<double*>box.response, <const double*>curve.rows.y, curve.data.n)
    cdef double centre = lower_median(<double*>box.response, curve.data.n)
    for g in range(curve.rows.groups):
        box.response[g] = clamp(curve.rows.y[g] - centre, RESPONSE_CAP)
    centre = weighted_mean(curve, box.response)
    for g in range(curve.rows.groups):
        box.response[g] -= centre
        squares += curve.rows.weight[g] * box.response[g] * box.response[g]
    box.response_squares = total(squares)


cdef inline double correlation(const Box* box, const vec* values) noexcept nogil:
    """0 for a flat curve."""
    cdef const Curve* curve = box.curve
    cdef vec centred, products = splat(0), squares = splat(0)
    cdef double mean = weighted_mean(curve, values)
    cdef index g
    for g in range(curve.rows.groups):
        centred = values[g] - mean
        products += curve.rows.weight[g] * centred * box.response[g]
        squares += curve.rows.weight[g] * centred * centred
    cdef double size = sqrt(total(squares) * box.response_squares)
    return total(products) / size if size > 0 and isfinite(size) else 0


cdef inline void place_in_box(Box* box, index number) noexcept nogil:
    """Point 0 is the middle, and any run of the others spreads evenly. A positive parameter may
    span decades, so half of its values spread evenly in their logs. The rest are as guessed."""
    cdef const Curve* curve = box.curve
    cdef double low, high, share, step = 1
    cdef index j
    for j in range(curve.p):
        box.point[j] = curve.function.start[j]
        if not is_boxed(curve, j):
            continue
        step /= box.ratio
        low, high = curve.function.lower[j], curve.function.upper[j]
        share = (0.5 + number * step) % 1
        if number and low > 0 and uniform(number * curve.p + j) < 0.5:
            box.point[j] = bounded(curve, j, pow(low, 1 - share) * pow(high, share))
        else:
            box.point[j] = bounded(curve, j, low + (high - low) * share)


cdef inline void scan_box(Box* box, index first, index count) noexcept nogil:
    """Sets `found` and `strength`, from so many of its points."""
    cdef Curve* curve = box.curve
    cdef index number, side
    cdef double value
    box.strength[0] = box.strength[1] = 0
    for number in range(first, first + count):
        place_in_box(box, number)
        if not try_point(curve, box.point):
            continue
        value = correlation(box, curve.trial)
        side = value < 0
        if abs(value) > box.strength[side]:
            box.strength[side] = abs(value)
            copy(box.found[side], box.point, curve.p)
