# The degrees of freedom of contrasts, where rows are clustered or form a time series. Each lane
# holds one contrast. docs/inference.md gives the formula.

from libc.math cimport sqrt

from inference.clusters cimport ABSENT, NO_LAGS, Clusters, Visit, table_row, visit_to
from inference.sandwich cimport (
    CURVATURE_NOISE, IRLS_WEIGHT, LEAST_ROOM, MOST_BREAD_NOISE, SCORE_SPREAD, SCORE_VARIANCE,
    Sandwich,
)
from runtime.context cimport poll
from runtime.linalg cimport packed
from simd.lanes cimport LANES, SPECIALISED, by_size, index, inlined, splat, vec, vmax, vmin
from sums.rows cimport coefficient_count

cdef extern from * nogil:
    # Student's 97.5% point is about the normal one times 1 + this / dof: (1.96 ** 2 + 1) / 4.
    const double WIDENING_PER_INVERSE_DOF "1.21"


cdef struct Influences:
    # Each is p vectors. A row of the decorrelated design times the first two is how the row enters
    # the contrasts, through the meat and through the bread.
    vec* through_meat
    vec* through_bread
    vec* moment  # scratch: a cluster's sum of IRLS weight * influence * design


cdef struct InfluenceSums:
    # Over the rows of one cluster.
    vec common_spread  # the spread of its part of the contrast, if its scores were all alike
    vec own_variance  # the variance of that part, if they were independent
    vec bread_noise
    vec weighted_squares


cdef struct ClusterTotals:
    # A cluster's share is its part of the contrast's variance, under the model.
    vec shares
    vec squared_shares
    vec absorbed  # by the fit
    vec squared_noise


cdef inline void gather_contrasts(
    const Sandwich* sandwich, const double* contrasts, index count, vec* out
) noexcept nogil:
    """From up to LANES rows of p coefficients of z, to those of the decorrelated design."""
    cdef index i, j, p = sandwich.rows.p
    for j in range(p):
        out[j] = splat(0)
        for i in range(count):
            (<double*>(out + j))[i] = contrasts[i * p + j]
    for i in range(1, p):
        for j in range(i):
            out[j] += sandwich.gram_factors[packed(i) + j] * out[i]


cdef inline inlined add_influence(
    index p, const double* design, const double* own, double sign, const Influences* influences,
    InfluenceSums* sums,
) noexcept nogil:
    """Of one row of the table. `own` points at the columns that follow its designs."""
    cdef vec meat = splat(0), bread = splat(0), weighted
    cdef index j
    for j in range(p):
        meat += design[j] * influences.through_meat[j]
        bread += design[j] * influences.through_bread[j]
    weighted = sign * own[<int>IRLS_WEIGHT] * meat
    sums.common_spread += sign * own[<int>SCORE_SPREAD] * meat
    sums.own_variance += sign * own[<int>SCORE_VARIANCE] * meat * meat
    sums.bread_noise += sign * own[<int>CURVATURE_NOISE] * meat * bread
    sums.weighted_squares += weighted * meat
    for j in range(p):
        influences.moment[j] += design[j] * weighted


cdef inline inlined visit_clusters(
    index p, const Sandwich* sandwich, Influences influences, ClusterTotals* out
) noexcept nogil:
    cdef Clusters clusters = sandwich.clusters  # so the compiler knows that no store changes it
    cdef const double* factors = sandwich.gram_factors
    cdef const double* design
    cdef double correlation = sandwich.correlation
    cdef index cluster, row, j, k = coefficient_count(&sandwich.rows)
    cdef InfluenceSums sums
    cdef ClusterTotals totals
    cdef Visit visit
    cdef vec share, length
    totals.shares = totals.squared_shares = totals.absorbed = totals.squared_noise = splat(0)
    for cluster in range(clusters.count):
        visit = visit_to(&clusters, cluster)
        if visit.restarts:
            sums.common_spread = sums.own_variance = splat(0)
            sums.bread_noise = sums.weighted_squares = splat(0)
            for j in range(p):
                influences.moment[j] = splat(0)
        for row in range(visit.first, visit.end):
            design = table_row(&clusters, row)
            add_influence(p, design, design + k, 1, &influences, &sums)
        if visit.leaving != ABSENT:
            design = table_row(&clusters, visit.leaving)
            add_influence(p, design, design + k, -1, &influences, &sums)

        length = splat(0)
        for j in range(p):
            length += influences.moment[j] * influences.moment[j] * factors[packed(j) + j]
        share = (
            correlation * sums.common_spread * sums.common_spread
            + (1 - correlation) * sums.own_variance)
        totals.shares += share
        totals.squared_shares += share * share
        totals.absorbed += share * vmin(
            length / vmax(sums.weighted_squares, splat(1e-300)), splat(1))
        totals.squared_noise += sums.bread_noise * sums.bread_noise
        poll(clusters.context, 4 * LANES * p * (1 + visit.end - visit.first))
        if clusters.context.stopped:
            break
    out[0] = totals


cdef inline void sum_cluster_influences(
    const Sandwich* sandwich, Influences influences, ClusterTotals* out
) noexcept nogil:
    cdef vec registers[SPECIALISED]
    if sandwich.rows.p <= SPECIALISED:
        influences.moment = registers
        by_size(visit_clusters, sandwich.rows.p, sandwich, influences, out)
    else:
        visit_clusters(sandwich.rows.p, sandwich, influences, out)


cdef inline double cluster_dof(
    const Sandwich* sandwich, const ClusterTotals* totals, index lane, double variance
) noexcept nogil:
    """Of the contrast in one lane, which has that variance.

    The fit absorbs part of each cluster's error, which leaves the customary standard error too
    small where few clusters decide a contrast. The degrees of freedom make up for that too.
    """
    cdef const Clusters* clusters = &sandwich.clusters
    cdef double window = clusters.window, shares = (<const double*>&totals.shares)[lane]
    cdef double squared_shares = (<const double*>&totals.squared_shares)[lane]
    cdef double absorbed = (<const double*>&totals.absorbed)[lane]
    cdef double noise = (<const double*>&totals.squared_noise)[lane]
    cdef double overlap = (2 * window * window + 1) / (3 * window)  # Bartlett's weights, squared
    cdef double kept = sandwich.correction * max(1 - absorbed / shares, LEAST_ROOM) ** (
        1 + min(sandwich.beta, 1.0))
    cdef double dof = 1 / (
        overlap * squared_shares / (shares * shares)
        + min(2 * noise / (window * variance * variance), MOST_BREAD_NOISE)
        + max(1 / sqrt(kept) - 1, 0.0) / WIDENING_PER_INVERSE_DOF)
    if clusters.lags == NO_LAGS and not dof < clusters.count - 1:
        return clusters.count - 1
    return dof
