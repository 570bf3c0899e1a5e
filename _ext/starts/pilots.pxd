# Simple fits that the searches begin from: least squares, least absolute deviations, and scales
# from medians. All treat the rows as Gaussian, and end theta with sigma.

from libc.math cimport fabs, sqrt

from objective.gaussian_passes cimport INLIER_BOUND, standard_residual
from objective.model cimport (
    IrlsStep, Model, factor_normal_equations, irls_step, pass_input, resolution, shift,
    weighted_squares,
)
from objective.passes cimport PassInput
from objective.regression cimport LEAST_VARIANCE_RATIO
from optimize.newton cimport MOST_STEPS
from runtime.linalg cimport solve
from runtime.quantiles cimport WEIGHT_SLACK, lower_median, rough_quantile
from simd.lanes cimport LANES, index, splat, vabs, vec, vmax, vmin
from sums.products cimport Block, total_at, vector_at
from sums.rows cimport Rows, at_row, majority, predict

cdef enum:
    MOST_LAD_STEPS = 60  # at a tenth per step, enough to shrink the scale by 60 digits

cdef enum:  # the totals of a pass of least absolute deviations
    TRUNCATED_SQUARES
    LAD_WEIGHT

cdef extern from * nogil:
    const double MAD_TO_SIGMA "1.4826"
    const double MEDIAN_IN_SIGMAS "0.7"  # about its inverse, as a first guess
    # MAD_TO_SIGMA for a rough quantile, which is an upper bound and a tenth too large on average.
    const double ROUGH_MAD_TO_SIGMA "1.35"
    const double LAD_SMOOTHING "0.25"  # in sigmas; nearer residuals get equal, finite weights
    const double LEAST_LAD_SHRINK "0.1"  # of the scale in one step, lest it overshoot
    const double LAD_SETTLED "0.8"  # the scale has stopped falling once it keeps this share
    const double CLAMPED_SQUARES "1e8"  # a larger mean square may come from clamped residuals
    # If a step leaves less of the squares than this, what is left has lost digits.
    const double DIGITS_LEFT "1e-6"
    const double LARGEST_DISTANCE "1e290"


cdef inline void least_squares(Model* model, const Rows* rows, double* theta) noexcept nogil:
    """Refined until the scale has all its digits."""
    cdef index j, p = rows.p
    cdef double squares, left
    cdef PassInput at
    cdef IrlsStep step
    for j in range(p):
        theta[j] = 0
    theta[p] = model.basis.data.typical
    for _ in range(MOST_STEPS):
        at = pass_input(model, model.gaussian, &model.likelihood, theta[p])
        step = irls_step(model, rows, &at, theta, model.irls_direction)
        squares = weighted_squares(&step) / rows.total_weight
        if model.context.stopped:
            break
        if squares > CLAMPED_SQUARES:
            theta[p] *= sqrt(squares)
            continue
        left = squares - step.decrement / rows.total_weight
        shift(p, theta, model.irls_direction, theta[p])
        theta[p] *= sqrt(max(left, LEAST_VARIANCE_RATIO))
        if left > DIGITS_LEFT * squares or not theta[p] > resolution(model, p, theta):
            break


cdef inline void fill_absolute(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef vec inverse_sigma = splat((<const double*>parameters)[0])
    cdef vec r, f, squares = splat(0), weight = splat(0)
    cdef index g
    for g in range(block.groups):
        f = rows.weight[block.first + g]
        r = standard_residual(rows.y[block.first + g], block.eta[g], inverse_sigma)
        block.matrix_weight[g] = f / vmax(vabs(r), splat(LAD_SMOOTHING))
        block.vector_weight[g] = block.matrix_weight[g] * r
        block.border_weight[g] = splat(0)
        squares += f * vmin(r * r, splat(1))
        weight += f
    block.totals[TRUNCATED_SQUARES], block.totals[LAD_WEIGHT] = squares, weight


cdef inline index least_lad_steps(index p) noexcept nogil:
    """Reweighting slows with more columns."""
    return min(2 + p // 4, <index>10)


cdef inline void least_absolute_deviations(
    Model* model, const Rows* rows, double* theta
) noexcept nogil:
    """Roughly, from theta. Unlike a redescending loss, it finds the middle of every small group."""
    cdef double* sums = model.irls_sums
    cdef index iteration, p = rows.p
    cdef double inverse_sigma, shrink
    for iteration in range(0 if model.context.stopped else MOST_LAD_STEPS):
        inverse_sigma = 1 / theta[p]
        factor_normal_equations(model, rows, theta, fill_absolute, &inverse_sigma)
        solve(p, sums, sums + vector_at(p), model.irls_direction)
        shift(p, theta, model.irls_direction, theta[p])
        # At the right scale the truncated squares average about a half.
        shrink = 2 * sums[total_at(p, TRUNCATED_SQUARES)] / sums[total_at(p, LAD_WEIGHT)]
        shrink = min(max(shrink, LEAST_LAD_SHRINK), 1.0)
        theta[p] *= shrink
        if model.context.stopped or not theta[p] > resolution(model, p, theta) or (
            iteration >= least_lad_steps(p) and shrink > LAD_SETTLED
        ):
            break


cdef inline bint set_median_scale(
    const Model* model, const Rows* rows, vec* scratch, double* theta
) noexcept nogil:
    """Replaces a guess of sigma by one from the majority's residuals.

    Returns whether the majority lies on the fit. Sigma is then the resolution.
    """
    cdef index g, p = rows.p
    cdef double least = resolution(model, p, theta)
    predict(rows, 0, rows.groups, theta, scratch)
    for g in range(rows.groups):
        scratch[g] = vmin(vabs(rows.y[g] - scratch[g]), splat(LARGEST_DISTANCE))
    cdef double bound = rough_quantile(
        scratch, rows.weight, rows.groups, majority(rows) * WEIGHT_SLACK,
        MEDIAN_IN_SIGMAS * theta[p], least,
    )
    theta[p] = least if bound <= least else ROUGH_MAD_TO_SIGMA * bound
    return bound <= least


cdef inline void set_scale_of_outliers(
    const Rows* rows, vec* scratch, double* theta
) noexcept nogil:
    """Sigma from the rows off the fit, for when a few heavy rows are all that lie on it."""
    cdef double* distances = <double*>scratch
    cdef double distance, least = INLIER_BOUND * theta[rows.p]
    cdef index row, count = 0
    predict(rows, 0, rows.groups, theta, scratch)
    for row in range(rows.groups * LANES):
        distance = fabs(at_row(rows.y, row) - distances[row])
        if at_row(rows.weight, row) > 0 and least < distance < LARGEST_DISTANCE:
            distances[count] = distance
            count += 1
    if count:
        theta[rows.p] = MAD_TO_SIGMA * lower_median(distances, count)
