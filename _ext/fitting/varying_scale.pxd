# The variance model of beta="auto". Where a fit with one sigma shows a trend in the size of its
# residuals, the grid is fitted again with log sigma following that trend, and is then checked.

from design.dataset cimport Array
from design.variance cimport load_variance, open_variance
from fitting.beta_path cimport keep_trial
from fitting.comparison cimport choose_by_residuals
from fitting.descent cimport TOLERANCE, descend_safely
from fitting.path_state cimport BetaPath, Trial, model_rows, set_variance_model, widen_theta
from fitting.residuals cimport (
    Band, add_to_band, beyond, empty_band, find_residuals, is_group, least_cloud, mean_sign, within
)
from fitting.variance_trend cimport Knots, find_knots, has_variance_trend, normal_score
from objective.divergences cimport Loss
from objective.gaussian_passes cimport INLIER_BOUND
from objective.regression cimport descend
from runtime.context cimport new_vectors
from runtime.linalg cimport copy
from runtime.quantiles cimport WeightedValue
from runtime.status cimport CONVERGED
from simd.lanes cimport index, splat, total, vec
from sums.rows cimport Rows, predict

cdef extern from * nogil:
    # A variance model may raise the plain sum of squares by the first factor, and by the second
    # times p / n for the noise of its weights.
    const double SQUARES_SLACK "1.05"
    const double SQUARES_NOISE "4.0"
    const double SWALLOWED_SIGN "0.9"  # unequal variance is symmetric, and a cloud is not


cdef struct Trend:
    double* coef  # of the index that `has_variance_trend` finds, in the standard basis
    vec* scores  # its normal scores, which are the model's one column; NULL until a fit needs them


cdef inline bint find_trend(BetaPath* path, const Trial* constant, Trend* trend) noexcept nogil:
    """In the residuals of a fit with one sigma. Returns whether the trend is clear."""
    find_residuals(&path.starts.rows, constant.theta, constant.theta, path.residuals[0])
    return has_variance_trend(&path.model, &path.starts.rows, path.residuals[0], trend.coef)


cdef inline void sharpen_trend(
    BetaPath* path, Trial* constant, const Loss* loss, Trend* trend
) noexcept nogil:
    """The trend becomes part of the result, so it must not carry the error of a rough fit."""
    copy(path.theta, constant.theta, path.p + 1)
    if descend(&path.fit, &path.starts.rows, loss, path.theta, TOLERANCE) == CONVERGED:
        copy(constant.theta, path.theta, path.p + 1)
        find_trend(path, constant, trend)


cdef inline bint load_trend(
    BetaPath* path, const Trial* constant, Trend* trend, WeightedValue* items, Knots* knots
) noexcept nogil:
    """Makes the trend's normal scores the column of log sigma. Returns whether they vary."""
    cdef const Rows* sample = &path.starts.rows
    cdef Rows rows = model_rows(path)
    cdef index g
    if trend.scores == NULL:
        trend.scores = new_vectors(path.model.context, rows.groups)
        open_variance(path.variance, path.basis.data, path.basis.sweeper, 1)
    if path.model.context.stopped:
        return False
    find_residuals(sample, constant.theta, constant.theta, path.residuals[0])
    find_knots(sample, path.residuals[0], trend.coef, path.residuals[1], items, knots)
    predict(&rows, 0, rows.groups, trend.coef, trend.scores)
    for g in range(rows.groups):
        trend.scores[g] = normal_score(knots, trend.scores[g])
    load_variance(path.variance, Array(<const char*>trend.scores, sizeof(double), 0))
    return path.variance.basis.rank == 2


cdef inline bint keeps_the_mean(
    BetaPath* path, const Trial* varying, const Trial* constant
) noexcept nogil:
    """Where the mean is wrong, weights fit its quiet end and ruin the other; and a wide local
    sigma can take in a cloud of outliers. A variance model must do neither."""
    cdef const Rows* rows = &path.starts.rows
    cdef Rows plain = rows[0]
    cdef vec* varying_z = path.residuals[0]
    cdef vec* constant_z = path.residuals[1]
    cdef vec f, eta, residual, count = splat(0), squares = splat(0), constant_squares = splat(0)
    cdef Band swallowed = empty_band()
    cdef index g
    plain.q = 0
    find_residuals(rows, varying.theta, varying.theta, varying_z)
    find_residuals(&plain, constant.theta, constant.theta, constant_z)
    # Over the varying fit's inliers, with both fits' residuals in the one constant sigma.
    for g in range(rows.groups):
        f = within(varying_z[g], INLIER_BOUND, rows.weight[g])
        predict(rows, g, 1, varying.theta, &eta)
        residual = within(
            varying_z[g], INLIER_BOUND, (rows.y[g] - eta) * (1 / constant.theta[rows.p]))
        count += f
        squares += f * residual * residual
        constant_squares += f * constant_z[g] * constant_z[g]
        add_to_band(&swallowed, constant_z[g], beyond(constant_z[g], INLIER_BOUND, f))
    if total(swallowed.weight) >= least_cloud(rows) and (
        mean_sign(&swallowed) > SWALLOWED_SIGN and is_group(&swallowed, rows)
    ):
        return False
    cdef double slack = SQUARES_SLACK + SQUARES_NOISE * rows.p / total(count)
    return total(squares) <= slack * total(constant_squares)


cdef inline Trial* fit_varying_scale(
    BetaPath* path, const Trial* constant, Trial* grid
) noexcept nogil:
    """Fits `grid` under the loaded trend, and returns its choice.

    If that is no better than `constant`, it returns NULL and goes back to one sigma.
    """
    cdef const Trial* last = NULL  # that converged
    cdef const Loss* loss
    cdef index i
    set_variance_model(path, True)
    for i in range(path.plan.grid_size):
        if last == NULL:
            copy(path.theta, constant.theta, path.p + 1)
            widen_theta(path, path.theta)
        else:
            copy(path.theta, last.theta, path.p + path.q + 1)
        loss = &path.plan.points[i].loss
        keep_trial(path, loss, descend_safely(path, loss), grid + i)
        if grid[i].status == CONVERGED:
            last = grid + i
    cdef Trial* best = choose_by_residuals(path, grid)
    if best == NULL or not keeps_the_mean(path, best, constant):
        set_variance_model(path, False)
        return NULL
    return best
