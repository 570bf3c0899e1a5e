# The meat of the sandwich where rows are clustered or form a time series.

from libc.math cimport NAN

from inference.clusters cimport (
    NO_LAGS, Clusters, cluster_product, put_group, start_table, sum_cluster_products
)
from inference.sandwich cimport (
    CORRECTED_SCORE, CURVATURE_NOISE, IRLS_WEIGHT, LEAST_ROOM, ROW_COLUMNS, SCALE_SCORE, SCORE,
    SCORE_SPREAD, SCORE_VARIANCE, SUMMED_COLUMNS, Sandwich, add_multiple,
)
from runtime.context cimport poll
from runtime.linalg cimport dot, packed
from simd.lanes cimport LANES, index, splat, total, vec, vmax, vsqrt
from sums.rows cimport coefficient_count


cdef struct RowTotals:
    double frequency
    double squared_score
    double score_variance


cdef inline RowTotals tabulate_rows(Sandwich* sandwich) noexcept nogil:
    cdef Clusters* clusters = &sandwich.clusters
    cdef index g, i, j, p = sandwich.rows.p, q = sandwich.rows.q
    start_table(clusters, sandwich.labels, <const double*>sandwich.rows.weight, p + q + ROW_COLUMNS)

    cdef Sandwich local = sandwich[0]  # so that the compiler knows that no store changes it
    cdef vec* columns = clusters.columns
    cdef vec* own = columns + p + q
    cdef const vec* z
    cdef vec f, value, variance, rows = splat(0), squares = splat(0), variances = splat(0)
    for g in range(local.rows.groups):
        z, f = local.rows.z + g * local.rows.stride, local.rows.weight[g]
        variance = local.score_variance[g]
        for j in range(p):
            value = z[j]
            for i in range(j):
                value += local.directions[packed(j) + i] * z[i]
            columns[j] = value
        own[<int>SCALE_SCORE], own[<int>SCORE] = f * local.scale_score[g], f * local.score[g]
        for j in range(q):
            columns[p + j] = own[<int>SCALE_SCORE] * local.rows.w[g * local.rows.w_stride + j]
        own[<int>SCORE_SPREAD] = f * vsqrt(vmax(variance, splat(0)))
        # Only the part of the inflation that is due to beta, since `correction` does the rest.
        own[<int>CORRECTED_SCORE] = (
            own[<int>SCORE] * local.inflation[g] * vsqrt(vmax(local.room[g], splat(LEAST_ROOM))))
        own[<int>SCORE_VARIANCE] = f * variance
        own[<int>CURVATURE_NOISE] = f * local.curvature_noise[g]
        own[<int>IRLS_WEIGHT] = f * local.irls_weight[g]
        rows += f
        squares += own[<int>SCORE] * local.score[g]
        variances += own[<int>SCORE_VARIANCE]
        put_group(&local.clusters, g)
        poll(clusters.context, LANES * packed(p))
        if clusters.context.stopped:
            break
    return RowTotals(total(rows), total(squares), total(variances))


cdef inline void sum_cluster_scores(
    Sandwich* sandwich, index score_column, double factor
) noexcept nogil:
    """Sets the meat from the table, with `score_column` for each row's score in eta."""
    cdef const double* factors = sandwich.gram_factors
    cdef double* meat = sandwich.meat
    cdef index i, j, p = sandwich.rows.p, size = sandwich.size
    cdef index k = coefficient_count(&sandwich.rows)
    sum_cluster_products(&sandwich.clusters, k + SUMMED_COLUMNS, p, k + score_column)
    for i in range(size):
        for j in range(size):
            meat[i * size + j] = factor * cluster_product(&sandwich.clusters, i, j)
    # From the decorrelated design back to z: L meat L'.
    for i in range(p - 1, 0, -1):
        for j in range(i):
            add_multiple(meat + i * size, factors[packed(i) + j], meat + j * size, size)
        for j in range(size):
            meat[j * size + i] += dot(factors + packed(i), meat + j * size, i)
        poll(sandwich.clusters.context, 2 * i * size)
        if sandwich.clusters.context.stopped:
            return


cdef inline double score_correlation(const Sandwich* sandwich, RowTotals rows) noexcept nogil:
    """By moments: the products of two scores in a cluster, over what a correlation of 1 gives."""
    cdef index k = coefficient_count(&sandwich.rows)
    cdef double observed = cluster_product(&sandwich.clusters, k + SCORE, k + SCORE)
    cdef double possible = cluster_product(&sandwich.clusters, k + SCORE_SPREAD, k + SCORE_SPREAD)
    cdef double ratio = (observed / rows.squared_score - 1) / (possible / rows.score_variance - 1)
    return min(ratio, 1.0) if ratio > 0 else 0


cdef inline void find_cluster_meat(Sandwich* sandwich) noexcept nogil:
    """At beta = 0 it is CR1, or Newey and West's own."""
    cdef RowTotals rows = tabulate_rows(sandwich)
    cdef double n = rows.frequency, count = sandwich.clusters.count
    if sandwich.clusters.context.stopped:
        return
    sandwich.correction = 1
    if sandwich.clusters.lags == NO_LAGS:
        sandwich.correction = NAN
        if count > 1:
            sandwich.correction = (
                count / (count - 1) * max(n - 1, 1.0) / max(n - sandwich.rows.p, 1.0))
    sum_cluster_scores(sandwich, CORRECTED_SCORE, sandwich.correction)
    sandwich.correlation = score_correlation(sandwich, rows)
