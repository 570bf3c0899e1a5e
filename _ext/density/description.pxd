# How well the law at a stencil's centre describes some rows, whatever the divergence.

from libc.math cimport INFINITY, NAN

from density.evaluator cimport (
    LawLoss, Evaluator, Points, nodes_as_rows, place_stencil, prepare_loss
)
from density.law cimport MOST_PARAMETERS, loc_of, scale_of
from density.mesh cimport NODES, node_groups
from density.quadrature cimport Quadrature, normalise
from density.steps cimport STEP_SHARE, exact_step
from density.sums cimport NewtonSums, sum_newton
from runtime.linalg cimport copy, packed
from simd.lanes cimport index, largest, splat, vec, vmax

cdef extern from * nogil:
    const double INLIER_TAIL "0.00135"  # as beyond three standard deviations of a normal law
    # The fourth difference of the log-density over its second is about 1 for |y - a|, and 0.1
    # for |y - a| ** 1.5.
    const double KINK_RATIO "0.25"
    # The mass that an end of the support crosses per width is 2 for an exponential law's, and
    # falls to this if the density vanishes as the cube root of the distance.
    const double ABRUPT_END "0.4"


cdef struct Description:
    double inliers  # their weight
    double misfit  # their mean squared gap between the law's distribution function and their own


cdef struct Regularity:
    bint kinked  # the log-density has no second derivative in some parameter
    index moves_end  # a parameter that moves an end where the density does not vanish, or -1


cdef inline double level_at(const Quadrature* quadrature, double x, index* node) noexcept nogil:
    """The distribution function, interpolated. Calls with ascending x share the cursor `node`."""
    cdef const double* nodes = quadrature.mesh.x
    cdef index i = node[0], count = quadrature.mesh.panels * NODES
    while i < count and nodes[i] < x:
        i += 1
    node[0] = i
    if i == count:
        return 1
    if i == 0:  # a row may lie on the end of the support
        return 0 if x < quadrature.mesh.law.low else quadrature.level[0]
    return quadrature.level[i] - (quadrature.level[i] - quadrature.level[i - 1]) * (
        (nodes[i] - x) / (nodes[i] - nodes[i - 1]))


cdef inline Description describe(
    const Evaluator* evaluator, const Points* rows, double* inlier_weights
) noexcept nogil:
    """The centre is normalised. `inlier_weights` may be NULL."""
    cdef const double* y = <const double*>rows.y
    cdef const double* weight = <const double*>rows.weight
    cdef double loc = loc_of(&evaluator.law, evaluator.stencil.parameters)
    cdef double scale = scale_of(&evaluator.law, evaluator.stencil.parameters)
    cdef double level, f, rank, inliers = 0, levels = 0, products = 0, ranks = 0
    cdef index row, node = 0
    for row in range(rows.count):
        level = level_at(&evaluator.quadrature, (y[row] - loc) / scale, &node)
        f = weight[row] / rows.total_weight if INLIER_TAIL < level < 1 - INLIER_TAIL else 0
        if inlier_weights != NULL:
            inlier_weights[row] = f * rows.total_weight
        rank = inliers + 0.5 * f
        inliers += f
        levels += f * level * level
        products += f * level * rank
        ranks += f * rank * rank
    return Description(
        inliers * rows.total_weight,
        (levels - (2 * products - ranks / inliers) / inliers) / inliers if inliers > 0 else NAN,
    )


cdef inline bint may_have_end(Evaluator* evaluator) noexcept nogil:
    """One that moves: by a location or a scale, or because the density is 0 at some node."""
    cdef Quadrature* quadrature = &evaluator.quadrature
    cdef vec depth = splat(0)
    cdef index g
    if not normalise(quadrature):
        return False
    for g in range(node_groups(&quadrature.mesh)):
        depth = vmax(-quadrature.table[g], depth)
    return largest(depth) == INFINITY or evaluator.law.parameters > evaluator.law.shapes


cdef inline Regularity inspect_law(Evaluator* evaluator, const double* width) noexcept nogil:
    """By differences at the nodes, which crowd around any kink or end. It moves the stencil."""
    cdef Regularity found = Regularity(False, -1)
    cdef double centre[MOST_PARAMETERS]
    cdef double step[MOST_PARAMETERS]
    cdef double crossed, most = ABRUPT_END
    cdef LawLoss likelihood
    cdef NewtonSums sums
    cdef index j, k = evaluator.law.parameters
    copy(centre, evaluator.stencil.centre, k)
    for j in range(k):
        step[j] = exact_step(2 * STEP_SHARE * width[j], centre[j])
    place_stencil(evaluator, centre, step, 2)
    if not prepare_loss(evaluator, 0, 0, &likelihood):
        return found
    cdef Points nodes = nodes_as_rows(evaluator)
    sum_newton(evaluator, &nodes, &likelihood, &sums)
    for j in range(k):
        if sums.axes[j].fourth > KINK_RATIO * max(
            sums.axes[j].second, sums.information[packed(j) + j], STEP_SHARE ** 3
        ):
            found.kinked = True
        # Where half of the mass is lost, it is the parameter that has left its own range.
        crossed = sums.axes[j].broken * width[j] / step[j] if sums.axes[j].broken < 0.5 else 0
        if crossed > most:
            found.moves_end, most = j, crossed
    return found
