# Nodes and weights for integrals, or sums, over a standard law's support.
#
# The support is mapped onto a line t, on which a power-law tail or a pole at an end decays
# exponentially. Panels of 16 Gauss-Legendre nodes cover part of that line, and can be split or
# added. A discrete law's panels are runs of integers. A short run is summed whole; a long one is
# summed as the polynomial through 16 of its terms.

from libc.math cimport ceil, fabs, floor, isfinite, log, rint, sqrt

from density.law cimport Law, to_coordinate
from runtime.context cimport Context, new_doubles
from runtime.linalg cimport copy, dot, factor, packed, solve
from simd.lanes cimport LANES, index, splat, vabs, vec, where_less
from simd.vecmath cimport Exponential, exp_pair, vexp, vlog, vlog1p

cdef enum:
    NODES = 16
    NODE_PAIRS = 136  # packed(NODES)
    MOST_PANELS = 256
    SHORTEST_SAMPLED_RUN = 64  # so that its nodes round to distinct integers
    FIRST_PANELS = 12

cdef extern from * nogil:
    const double LONGEST_TAIL "300.0"  # in t, from the centre
    const double LARGEST_LOG "690.0"
    const double NEAREST_TO_END "1e-12"  # relative to an end other than 0: four digits are left
    const double LARGEST_COUNT "4e15"  # whole numbers are exact up to twice this
    const double QUARTILES_APART "1.349"  # in standard deviations of a normal law


cdef struct Rule:
    # On [-1, 1].
    double node[NODES]
    double weight[NODES]
    double null[NODES]  # gives 0 for a polynomial of degree 14, so that it measures the error


cdef struct Mesh:
    const Law* law
    Rule gauss
    double centre  # in x. On the whole line, x = centre + spread sinh(t).
    double spread
    double limit[2]  # of the edges
    index panels
    double* edge  # in t; for a discrete law, the first integer of each panel
    double* old_edge
    # For each node. The integral of f is the sum of weight exp(log_jacobian) f(x).
    double* x
    double* t
    double* log_jacobian
    double* weight
    double* null  # two rules that estimate a panel's error
    double* other_null


cdef inline void set_null_rule(Rule* rule) noexcept nogil:
    """The divided difference through all of the nodes, with weights as large as the rule's own."""
    cdef index i, j
    cdef double product, size = 0
    for i in range(NODES):
        product = 1
        for j in range(NODES):
            product *= rule.node[i] - rule.node[j] if j != i else 1
        rule.null[i] = 1 / product
        size += fabs(rule.null[i])
    for i in range(NODES):
        rule.null[i] *= 2 / size


cdef inline void open_mesh(Mesh* mesh, const Law* law) noexcept nogil:
    cdef Context* context = law.context
    cdef const double* nodes = [
        0.09501250983763744, 0.2816035507792589, 0.45801677765722737, 0.6178762444026438,
        0.755404408355003, 0.8656312023878318, 0.9445750230732326, 0.9894009349916499,
    ]
    cdef const double* weights = [
        0.18945061045506864, 0.18260341504492364, 0.16915651939500265, 0.1495959888165767,
        0.12462897125553407, 0.0951585116824926, 0.062253523938647456, 0.027152459411754176,
    ]
    cdef index i, half = NODES // 2, size = MOST_PANELS * NODES
    for i in range(half):
        mesh.gauss.node[half + i], mesh.gauss.node[half - 1 - i] = nodes[i], -nodes[i]
        mesh.gauss.weight[half + i] = mesh.gauss.weight[half - 1 - i] = weights[i]
    set_null_rule(&mesh.gauss)
    mesh.law, mesh.panels = law, 0
    mesh.edge = new_doubles(context, MOST_PANELS + 1)
    mesh.old_edge = new_doubles(context, MOST_PANELS + 1)
    mesh.x, mesh.t = new_doubles(context, size), new_doubles(context, size)
    mesh.log_jacobian, mesh.weight = new_doubles(context, size), new_doubles(context, size)
    mesh.null, mesh.other_null = new_doubles(context, size), new_doubles(context, size)


cdef inline index node_groups(const Mesh* mesh) noexcept nogil:
    return mesh.panels * NODES // LANES


cdef inline void set_sampled_rule(const Rule* gauss, double count, Rule* rule) noexcept nogil:
    """For the midpoints of `count` equal cells. Its weights sum every polynomial of degree 15
    exactly, which is a linear system in the polynomials that are orthonormal on those points."""
    cdef double values[NODES][NODES]
    cdef double gram[NODE_PAIRS]
    cdef double column[NODES]
    cdef double before, after = 0
    cdef index i, m
    for i in range(NODES):
        rule.node[i] = (2 * floor(0.5 * count * (1 + gauss.node[i])) + 1) / count - 1
        values[0][i], column[i] = sqrt(gauss.weight[i]), 2.0 * (i == 0)
    for m in range(1, NODES):
        before, after = after, m * sqrt((1 - (m / count) ** 2) / (4.0 * m * m - 1))
        for i in range(NODES):
            values[m][i] = (
                rule.node[i] * values[m - 1][i] - before * values[max(m - 2, 0)][i]) / after
    for m in range(NODES):
        for i in range(m + 1):
            gram[packed(m) + i] = dot(values[m], values[i], NODES)
    factor(NODES, gram)
    solve(NODES, gram, column, column)
    for i in range(NODES):
        rule.weight[i] = 0
        for m in range(NODES):
            rule.weight[i] += values[0][i] * values[m][i] * column[m]
    set_null_rule(rule)


cdef inline void place_rule(
    Mesh* mesh, index panel, const Rule* rule, double* position
) noexcept nogil:
    cdef index i, first = panel * NODES
    cdef double half = 0.5 * (mesh.edge[panel + 1] - mesh.edge[panel])
    for i in range(NODES):
        position[first + i] = mesh.edge[panel] + half * (1 + rule.node[i])
        mesh.weight[first + i], mesh.null[first + i] = half * rule.weight[i], half * rule.null[i]
        mesh.other_null[first + i] = half * rule.null[i] * rule.node[i]


cdef inline double count_to_line(const Mesh* mesh, double x) noexcept nogil:
    """A discrete law needs t only to extrapolate its tails."""
    return log(1 + fabs(x - mesh.centre)) * (1 if x > mesh.centre else -1)


cdef inline void place_counts(Mesh* mesh, index panel) noexcept nogil:
    cdef Rule rule
    cdef index i, first = panel * NODES
    cdef double count = mesh.edge[panel + 1] - mesh.edge[panel], inverse_jacobian
    if count > NODES:
        set_sampled_rule(&mesh.gauss, count, &rule)
        place_rule(mesh, panel, &rule, mesh.x)
    for i in range(first, first + NODES):
        if count > NODES:
            mesh.x[i] = rint(mesh.x[i] - 0.5)
        else:
            mesh.x[i] = mesh.edge[panel] + min(<double>(i - first), count - 1)
            mesh.weight[i], mesh.null[i], mesh.other_null[i] = i - first < count, 0, 0
        mesh.t[i] = count_to_line(mesh, mesh.x[i])
        mesh.log_jacobian[i] = fabs(mesh.t[i])
        inverse_jacobian = 1 / (1 + fabs(mesh.x[i] - mesh.centre))
        mesh.weight[i] *= inverse_jacobian
        mesh.null[i] *= inverse_jacobian
        mesh.other_null[i] *= inverse_jacobian


cdef inline void map_to_support(const Mesh* mesh, vec t, vec* x, vec* log_jacobian) noexcept nogil:
    cdef double low = mesh.law.low, high = mesh.law.high
    cdef Exponential grown
    cdef vec small, gap
    if isfinite(low) and isfinite(high):
        small = vexp(-vabs(t))
        gap = (high - low) * small / (1 + small)
        x[0] = where_less(t, splat(0), low + gap, high - gap)
        log_jacobian[0] = log(high - low) - vabs(t) - 2 * vlog1p(small)
    elif isfinite(low):
        x[0], log_jacobian[0] = low + vexp(t), t
    elif isfinite(high):
        x[0], log_jacobian[0] = high - vexp(-t), -t
    else:
        grown = exp_pair(t)
        x[0] = mesh.centre + 0.5 * mesh.spread * (grown.less_one + grown.less_one / grown.value)
        log_jacobian[0] = log(0.5 * mesh.spread) + vlog(grown.value + splat(1) / grown.value)


cdef inline void place_nodes(Mesh* mesh) noexcept nogil:
    cdef index panel, g
    if mesh.law.discrete:
        for panel in range(mesh.panels):
            place_counts(mesh, panel)
        return
    for panel in range(mesh.panels):
        place_rule(mesh, panel, &mesh.gauss, mesh.t)
    for g in range(node_groups(mesh)):
        map_to_support(mesh, (<vec*>mesh.t)[g], <vec*>mesh.x + g, <vec*>mesh.log_jacobian + g)


cdef inline double end_on_line(const Mesh* mesh, bint upper) noexcept nogil:
    cdef double edge = mesh.edge[mesh.panels if upper else 0]
    return count_to_line(mesh, edge - 0.5) if mesh.law.discrete else edge


cdef inline bint can_extend(const Mesh* mesh, bint upper) noexcept nogil:
    return mesh.edge[mesh.panels] < mesh.limit[1] if upper else mesh.edge[0] > mesh.limit[0]


cdef inline bint has_tail(const Mesh* mesh, bint upper) noexcept nogil:
    """Whether some of the support lies beyond the panels."""
    return not mesh.law.discrete or (
        mesh.edge[mesh.panels] <= mesh.law.high if upper else mesh.edge[0] > mesh.law.low)


cdef inline bint add_edge(Mesh* mesh, double edge) noexcept nogil:
    """Appends the panel that ends there, as far as the limits allow. False if it is too much."""
    cdef double last = mesh.edge[mesh.panels]
    edge = min(rint(edge) if mesh.law.discrete else edge, mesh.limit[1])
    while edge > last:
        if mesh.panels == MOST_PANELS:
            return False
        last = last + NODES if (
            mesh.law.discrete and NODES < edge - last < SHORTEST_SAMPLED_RUN) else edge
        mesh.panels += 1
        mesh.edge[mesh.panels] = last
    return True


cdef inline void begin_edges(Mesh* mesh, double edge) noexcept nogil:
    mesh.panels, mesh.edge[0] = 0, max(rint(edge) if mesh.law.discrete else edge, mesh.limit[0])


cdef inline void set_limits(Mesh* mesh, double middle) noexcept nogil:
    cdef double low = mesh.law.low, high = mesh.law.high
    cdef double length = high - low if isfinite(high - low) else 1
    if mesh.law.discrete:
        mesh.limit[0] = max(ceil(low), -LARGEST_COUNT)
        mesh.limit[1] = min(floor(high) + 1, LARGEST_COUNT)
        return
    mesh.limit[0] = max(middle - LONGEST_TAIL, -LARGEST_LOG)
    mesh.limit[1] = min(middle + LONGEST_TAIL, LARGEST_LOG)
    if isfinite(low):
        mesh.limit[0] = max(mesh.limit[0], log(NEAREST_TO_END * fabs(low) / length))
    if isfinite(high):
        mesh.limit[1] = min(mesh.limit[1], -log(NEAREST_TO_END * fabs(high) / length))


cdef inline void lay_mesh(Mesh* mesh, const double* quartiles) noexcept nogil:
    """Around three values of x that are roughly the law's quartiles."""
    # In standard deviations. No edge is at 0, where it would hide a kink at the median.
    cdef const double* edges = [-22, -12, -7, -4.6, -2.9, -1.3, 0.1, 1.4, 2.8, 4.4, 6.6, 11, 20]
    cdef double low = mesh.law.low, high = mesh.law.high, middle = 0, spread = 0.5
    cdef index i
    mesh.centre, mesh.spread = quartiles[1], 2 * (quartiles[2] - quartiles[0]) / QUARTILES_APART
    if mesh.law.discrete:
        middle = mesh.centre = min(max(mesh.centre, low, -LARGEST_COUNT), high, LARGEST_COUNT)
        spread = max(0.5 * mesh.spread, 2.0)
    elif isfinite(low) or isfinite(high):
        middle = to_coordinate(quartiles[1], low, high)
        spread = (
            to_coordinate(quartiles[2], low, high) - to_coordinate(quartiles[0], low, high)
        ) / QUARTILES_APART
        if not isfinite(middle + spread):
            middle, spread = middle if isfinite(middle) else 0, 1
    set_limits(mesh, middle)
    begin_edges(mesh, middle + spread * edges[0])
    for i in range(1, FIRST_PANELS + 1):
        add_edge(mesh, middle + spread * edges[i])
    place_nodes(mesh)


cdef inline bint refine_mesh(Mesh* mesh, const bint* split, const bint* extend) noexcept nogil:
    """Quarters some panels, and adds two at each end that asks. False if there is no room."""
    cdef index panel, part, count = mesh.panels
    cdef double* old = mesh.old_edge
    cdef double reach
    cdef bint fits = True
    copy(old, mesh.edge, count + 1)
    reach = 0.5 * (old[count] - old[0])
    begin_edges(mesh, old[0] - 3 * reach * extend[0])
    if extend[0]:
        add_edge(mesh, old[0] - reach)
        add_edge(mesh, old[0])
    for panel in range(count):
        if split[panel]:
            for part in range(1, 4):
                add_edge(mesh, old[panel] + 0.25 * part * (old[panel + 1] - old[panel]))
        fits = add_edge(mesh, old[panel + 1])
    if extend[1]:
        add_edge(mesh, old[count] + reach)
        fits = add_edge(mesh, old[count] + 3 * reach)
    if fits:
        place_nodes(mesh)
    else:
        mesh.panels = count
        copy(mesh.edge, old, count + 1)
    return fits
