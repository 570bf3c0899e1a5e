# A few hundred weighted rows that stand for a large sample in the sum of any smooth function.
#
# The sorted values are cut into bins, each narrow beside the data's spread and beside its distance
# from an end of the support. A bin becomes the two points that share its first three moments, which
# is Gauss's rule for its own distribution. The error falls as the fourth power of the bins' width.

from libc.math cimport fabs, sqrt

from simd.lanes cimport LANES, index, splat, total, unaligned, vec

cdef extern from * nogil:
    const double BIN_WIDTH "0.03"  # in spreads: a normal law's sums are then right to 1e-9
    const double WIDENS_BEYOND "3.0"  # spreads from the centre


cdef struct Weighted:
    double* y
    double* weight
    index count


cdef struct Binning:
    double centre
    double spread
    double low  # the support
    double high


cdef inline void append(Weighted* rows, double y, double weight) noexcept nogil:
    rows.y[rows.count], rows.weight[rows.count] = y, weight
    rows.count += 1


cdef inline void merge_ties(
    const double* y, const double* weight, index count, Weighted* out
) noexcept nogil:
    """Of sorted values. The weights may be NULL."""
    cdef index row
    out.count = 0
    for row in range(count):
        if row == 0 or y[row] != y[row - 1]:
            append(out, y[row], 0)
        out.weight[out.count - 1] += 1 if weight == NULL else weight[row]


cdef inline void append_bin(
    const double* y, const double* weight, index count, Weighted* out
) noexcept nogil:
    """Of at least three distinct values."""
    cdef double origin = y[count // 2], length = y[count - 1] - y[0]
    cdef double moments[4]  # the weight, and then the means of the powers of (y - origin) / length
    cdef double last_term
    cdef vec sums[4]
    cdef vec z, term
    cdef index m, g, row, whole_groups = count // LANES
    for m in range(4):
        sums[m], moments[m] = splat(0), 0
    for g in range(whole_groups):
        z, term = (unaligned(y + g * LANES) - origin) / splat(length), unaligned(weight + g * LANES)
        for m in range(4):
            sums[m] += term
            term *= z
    for row in range(whole_groups * LANES, count):
        last_term = weight[row]
        for m in range(4):
            moments[m] += last_term
            last_term *= (y[row] - origin) / length
    for m in range(4):
        moments[m] = (moments[m] + total(sums[m])) / (moments[0] if m else 1)
    cdef double mean = moments[1], variance = moments[2] - mean * mean
    if not variance > 1e-12:  # one row has nearly all of the weight
        append(out, origin + length * mean, moments[0])
        return
    # The two points lie `half_gap` to either side of the mean plus `shift`.
    cdef double shift = (moments[3] - mean * (3 * variance + mean * mean)) / (2 * variance)
    cdef double half_gap = sqrt(shift * shift + variance), share = 0.5 * (1 + shift / half_gap)
    append(out, max(origin + length * (mean + shift - half_gap), y[0]), moments[0] * share)
    append(
        out, min(origin + length * (mean + shift + half_gap), y[count - 1]),
        moments[0] * (1 - share),
    )


cdef inline void condense(
    const Weighted* rows, const Binning* binning, Weighted* out
) noexcept nogil:
    """The rows are sorted and distinct. `out` has room for as many."""
    cdef index row, end, first = 0
    cdef double y, room, last
    out.count = 0
    while first < rows.count:
        y = rows.y[first]
        room = min(fabs(y - binning.low), fabs(binning.high - y))
        last = y + BIN_WIDTH * min(
            max(binning.spread, fabs(y - binning.centre) / WIDENS_BEYOND), 2 * room)
        end = first + 1
        while end < rows.count and rows.y[end] <= last:
            end += 1
        if end - first > 2:
            append_bin(rows.y + first, rows.weight + first, end - first, out)
        else:
            for row in range(first, end):
                append(out, rows.y[row], rows.weight[row])
        first = end
