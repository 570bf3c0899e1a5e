# optimize/extrapolation.pxd for a team, whose lanes reach their minima at different moments.
#
# It is the same polynomial, so that where a path forks both solvers take the same branch.

from fitting.beta_path cimport LONGEST_EXTRAPOLATION
from lockstep.team cimport Theta
from optimize.extrapolation cimport DEPTH
from simd.lanes cimport index, inlined
from simd.singles cimport is_less, splat, vabs, vec, vmax, vmin, where


cdef struct History:
    vec count
    vec nodes[DEPTH]
    Theta differences[DEPTH]  # 0 from a lane's count on


cdef inline inlined clear_history(index p, History* history) noexcept nogil:
    cdef index i, j
    history.count = splat(0)
    for i in range(DEPTH):
        history.nodes[i] = splat(0)
        for j in range(p + 1):
            history.differences[i].at[j] = splat(0)


cdef inline inlined remember(
    index p, History* history, vec arrived, vec beta, const Theta* point, const Theta* slope
) noexcept nogil:
    """Adds the node twice, for the point and for its slope, in the lanes that have `arrived`."""
    # `once` and `twice` are the divided differences after the node's first and second addition.
    cdef vec inverse_gap[DEPTH]
    cdef vec once, twice, older
    cdef Theta* differences = history.differences
    cdef index i, j
    for i in range(DEPTH - 2):
        inverse_gap[i] = where(
            arrived * is_less(splat(i), history.count), splat(1) / (beta - history.nodes[i]),
            splat(0),
        )
    for j in range(p + 1):
        once, twice = point.at[j], slope.at[j]
        older = differences[0].at[j]
        differences[0].at[j] = where(arrived, once, older)
        for i in range(DEPTH - 1):
            if i < DEPTH - 2:
                once = (once - older) * inverse_gap[i]
            older = differences[i + 1].at[j]
            differences[i + 1].at[j] = where(arrived, twice, older)
            if i < DEPTH - 2:
                twice = (twice - once) * inverse_gap[i]
    for i in range(DEPTH - 1, -1, -1):
        history.nodes[i] = where(arrived, history.nodes[i - 2] if i > 1 else beta, history.nodes[i])
    history.count = vmin(history.count + 2 * arrived, splat(DEPTH))


cdef inline inlined extrapolate(
    index p, History* history, vec arrived, vec beta, Theta* point
) noexcept nogil:
    """Moves those lanes' point, the last minimum, towards the one at `beta`."""
    cdef Theta moves
    cdef vec longest = splat(0)
    cdef index i, j
    for j in range(p + 1):
        moves.at[j] = splat(0)
        for i in range(DEPTH - 1, 0, -1):
            moves.at[j] = (moves.at[j] + history.differences[i].at[j]) * (
                beta - history.nodes[i - 1])
        longest = vmax(longest, vabs(moves.at[j]))
    cdef vec near = arrived * is_less(longest, splat(LONGEST_EXTRAPOLATION) * point.at[p])
    history.count *= 1 - (arrived - near)
    for j in range(p + 1):
        point.at[j] = where(near, point.at[j] + moves.at[j], point.at[j])
