# Predicts the fit at the next beta from the last few, by Hermite's polynomial in Newton's form.

from sums.sweep cimport loss_at, new_column
from runtime.context cimport Context
from objective.divergences cimport Loss
from simd.lanes cimport LANES, groups_of, index, largest, splat, vabs, vec, vmax
from runtime.linalg cimport last_direction, packed
from objective.regression cimport Solver, has_free_scale

cdef enum:
    DEPTH = 6


cdef struct History:
    index count
    double nodes[DEPTH]  # newest first; a fit with a known slope stands twice
    vec* differences  # (groups of theta, DEPTH): divided differences over the leading nodes
    double* slope


cdef inline void open_history(History* history, Context* context, index p) noexcept nogil:
    history.differences = new_column(context, DEPTH * groups_of(p + 1))
    history.slope = <double*>new_column(context, groups_of(p + 1))


cdef inline void find_slope(
    const Solver* solver, index p, double rows, const Loss* loss, double sigma, double* slope
) noexcept nogil:
    """Of a Gaussian fit with a free scale, in beta.

    The gradient's derivative in beta is the Hessian's last column over -2 beta, apart from its
    last entry. So the slope needs no pass over the rows, only the last column of inverse(H).
    """
    cdef double beta = loss.power.value, share = 1 / (1 + beta)
    cdef double weight = rows - beta * (
        solver.hessian[loss_at(p)] - rows * loss.penalty * loss.gaussian_excess)
    cdef double rest = -weight * share * share
    cdef index j
    if loss.penalty > 0:
        rest = rows * (1 + loss.gaussian_excess) * beta * share * share * (2 + 0.5 * beta) - weight
    last_direction(p + 1, solver.hessian, slope)
    rest *= solver.hessian[packed(p + 1) - 1] * sigma * loss.inverse
    for j in range(p + 1):
        slope[j] *= rest
    slope[p] += 0.5 * sigma * loss.inverse


cdef inline void add_node(
    History* history, index p, double node, const double* theta, const double* slope
) noexcept nogil:
    """With a slope, the node repeats the last one."""
    cdef vec* differences
    cdef vec newer, older
    cdef index g, i
    history.count = min(history.count + 1, <index>DEPTH)
    for g in range(groups_of(p + 1)):
        differences = history.differences + g * DEPTH
        newer = (<const vec*>theta)[g]
        for i in range(history.count - 1):
            older, differences[i] = differences[i], newer
            if i == 0 and slope != NULL:
                newer = (<const vec*>slope)[g]
            else:
                newer = (newer - older) * (1 / (node - history.nodes[i]))
        differences[history.count - 1] = newer
    for i in range(DEPTH - 1, 0, -1):
        history.nodes[i] = history.nodes[i - 1]
    history.nodes[0] = node


cdef inline void remember(
    History* history, const Solver* solver, index p, double rows, const Loss* loss,
    const double* theta,
) noexcept nogil:
    """A fit that has just converged."""
    if has_free_scale(solver) and loss.power.value > 1e-3:  # nearer 0 the slope loses its digits
        find_slope(solver, p, rows, loss, theta[p], history.slope)
        add_node(history, p, loss.power.value, theta, NULL)
        add_node(history, p, loss.power.value, theta, history.slope)
    else:
        history.count = min(history.count, <index>3)  # higher degrees only amplify
        add_node(history, p, loss.power.value, theta, NULL)


cdef inline void extrapolate(History* history, index p, double beta, double* theta) noexcept nogil:
    """Stays at the last fit, and forgets the rest, if the polynomial leads far from it."""
    cdef const vec* differences
    cdef vec value, move = splat(0)
    cdef index g, i, groups = groups_of(p + 1)
    for g in range(groups):
        differences = history.differences + g * DEPTH
        value = splat(0)
        for i in range(history.count - 1, 0, -1):
            value = (value + differences[i]) * (beta - history.nodes[i - 1])
        (<vec*>theta)[g] = differences[0] + value
        move = vmax(vabs(value), move)
    cdef double sigma = (<double*>(history.differences + p // LANES * DEPTH))[p % LANES]
    if not largest(move) < 0.2 * sigma:
        for g in range(groups):
            (<vec*>theta)[g] = history.differences[g * DEPTH]
        history.count = 0
