# Finding unequal variance: a test for a trend in the size of the residuals, and the one column of
# log sigma that follows it.
#
# The trend is a linear index of the model's columns, so it serves a variance that grows with one
# column, with the mean, or in one group. The column is that index's normal score, which keeps a
# remote row from deciding the model, and a new row's sigma within the range of the data's.

from libc.math cimport sqrt

from fitting.residuals cimport CLEAR, within
from objective.gaussian_passes cimport INLIER_BOUND
from objective.model cimport Model
from runtime.linalg cimport factor, packed, solve
from runtime.quantiles cimport WeightedValue, sort_weighted
from simd.lanes cimport LANES, index, splat, vabs, vec, vmax, vmin
from sums.products cimport Block, total_at, vector_at
from sums.rows cimport Rows, at_row, predict
from sums.sweep cimport sweep

cdef enum:
    KNOTS = 9  # at the normal scores -2, -1.5, ..., 2

cdef enum:  # the totals of the test's pass
    TREND_WEIGHT
    TREND_SIZE
    TREND_SQUARED_SIZE

cdef extern from * nogil:
    const double TEST_QUANTILE "3.09"  # normal, at the 0.1% level: equal variances seldom switch
    # In large samples a trend must also matter: its standard deviation, over the mean size.
    const double LEAST_TREND "0.15"


cdef struct Knots:
    # The normal score is linear between them, and constant outside.
    double at[KNOTS]
    double score[KNOTS]


cdef inline void fill_sizes(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    cdef const vec* residual = <const vec*>parameters + block.first
    cdef vec f, size
    cdef index g
    for g in range(block.groups):
        f = within(residual[g], CLEAR, rows.weight[block.first + g])
        size = vmin(vabs(residual[g]), splat(INLIER_BOUND))
        block.matrix_weight[g] = block.border_weight[g] = f
        block.vector_weight[g] = f * size
        block.totals[TREND_WEIGHT] += f
        block.totals[TREND_SIZE] += f * size
        block.totals[TREND_SQUARED_SIZE] += f * size * size


cdef inline double chi_squared_quantile(double df) noexcept nogil:
    """At TEST_QUANTILE, by Wilson and Hilferty's approximation."""
    return df * (1 - 2 / (9 * df) + TEST_QUANTILE * sqrt(2 / (9 * df))) ** 3


cdef inline bint has_variance_trend(
    Model* model, const Rows* rows, const vec* residual, double* trend
) noexcept nogil:
    """Koenker's test, which needs no normality: regresses the capped sizes on the columns."""
    cdef Rows plain = rows[0]
    cdef double* sums = model.spare_sums
    cdef index j, p = rows.p, df = p - rows.intercept
    if df < 1:
        return False
    plain.q = 0
    sweep(model.sweeper, &plain, NULL, fill_sizes, residual, sums)
    cdef double weight = sums[total_at(p, TREND_WEIGHT)]
    cdef double mean = sums[total_at(p, TREND_SIZE)] / weight
    cdef double squares = sums[total_at(p, TREND_SQUARED_SIZE)] - weight * mean * mean
    for j in range(p):
        trend[j] = sums[vector_at(p) + j] - mean * sums[packed(p) + j]
    factor(p, sums)
    cdef double explained = solve(p, sums, trend, trend)
    return explained > weight * (LEAST_TREND * mean) ** 2 and (
        weight * explained > chi_squared_quantile(df) * squares)


cdef inline void find_knots(
    const Rows* rows, const vec* residual, const double* trend, vec* scratch,
    WeightedValue* items, Knots* knots,
) noexcept nogil:
    """Quantiles of the index, without the clear outliers. Equal knots share their mean score."""
    # The normal distribution function at the scores -2 to 0.
    cdef const double* levels = [0.02275, 0.06681, 0.15866, 0.30854, 0.5]
    cdef double passed = 0, weight = 0, level
    cdef index row, k, first, last, count = 0
    predict(rows, 0, rows.groups, trend, scratch)
    for row in range(rows.groups * LANES):
        if at_row(rows.weight, row) > 0 and abs(at_row(residual, row)) <= CLEAR:
            items[count] = WeightedValue(at_row(scratch, row), at_row(rows.weight, row))
            weight += items[count].weight
            count += 1
    sort_weighted(items, count)
    row = 0
    for k in range(KNOTS):
        level = levels[k] if k <= KNOTS // 2 else 1 - levels[KNOTS - 1 - k]
        while row < count - 1 and passed + items[row].weight < level * weight:
            passed += items[row].weight
            row += 1
        knots.at[k] = items[row].value
    cdef double rounding = 1e-9 * (knots.at[KNOTS - 1] - knots.at[0])
    first = 0
    while first < KNOTS:
        last = first
        while last < KNOTS - 1 and knots.at[last + 1] - knots.at[first] <= rounding:
            last += 1
        for k in range(first, last + 1):
            knots.at[k], knots.score[k] = knots.at[first], 0.25 * (first + last) - 2
        first = last + 1


cdef inline vec normal_score(const Knots* knots, vec position) noexcept nogil:
    cdef vec score = splat(knots.score[0])
    cdef double width
    cdef index k
    for k in range(1, KNOTS):
        width = knots.at[k] - knots.at[k - 1]
        if width > 0:
            score += (knots.score[k] - knots.score[k - 1]) / width * vmin(
                vmax(position - knots.at[k - 1], splat(0)), splat(width))
    return score
