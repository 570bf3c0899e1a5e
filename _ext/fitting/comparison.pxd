# Which fit of the automatic grid to take: the mildest, unless a stronger one is clearly better.
#
# A location-scale family compares residuals, and the others their `Adequacy`. Each grid is in
# descending order of beta. docs/defaults.md states the rules.

from libc.math cimport log, sqrt

from fitting.path_state cimport BetaPath, Trial
from fitting.residuals cimport (
    CLEAR, DOUBTFUL, ONE_SIDED, Band, add_to_band, beyond, empty_band, find_residuals,
    is_group, log_core_scale, mean_sign, within,
)
from fitting.review cimport is_pulled_by_cloud, reject_captured
from fitting.variance_trend cimport has_variance_trend
from runtime.status cimport CONVERGED
from simd.lanes cimport index, vec
from starts.adequacy cimport BOLD_GAIN, GAP_SHARE, Adequacy, is_bolder
from sums.rows cimport Rows, coefficient_count

cdef extern from * nogil:
    # Location-scale families. A drop in the log core scale, times the degrees of freedom, passes
    # this many times beta (p + 1) in about 1% of clean samples.
    const double TIGHTER "7.0"
    const double SYMMETRIC_GAIN "1.5"  # symmetric outliers cause no bias, so only this much counts

    # The others
    const double BETTER "4.0"  # in the capped loss: two standard errors
    const double CONTAMINATED_SHARE "0.05"  # of the rows; a clean sample has 0.3% past the cap
    const double NARROWER "1.5"  # times sqrt(n): about one standard error of `saturated_loss`
    # Per coefficient. In fewer rows a robust fit can find a tight core by overfitting.
    const double ROWS_TO_TRUST_SPREAD "15.0"


cdef inline bint beats(BetaPath* path, const Trial* strong, const Trial* mild) noexcept nogil:
    """Whether `strong` is tighter beyond chance, and gives up outliers rather than a tail."""
    cdef const Rows* rows = &path.starts.rows
    cdef vec* strong_z = path.residuals[0]
    cdef vec* mild_z = path.residuals[1]
    cdef index g, p = rows.p, k = coefficient_count(rows)
    find_residuals(rows, strong.theta, strong.theta, strong_z)
    find_residuals(rows, mild.theta, mild.theta, mild_z)
    cdef double drop = (
        log_core_scale(rows, mild_z, mild.theta[k], mild.beta)
        - log_core_scale(rows, strong_z, strong.theta[k], strong.beta))
    if not (rows.total_weight - p) * drop > TIGHTER * strong.beta * (p + 1):
        return False
    cdef Band given_up = empty_band()
    cdef vec weight
    for g in range(rows.groups):
        weight = within(mild_z[g], CLEAR, beyond(strong_z[g], DOUBTFUL, rows.weight[g]))
        add_to_band(&given_up, strong_z[g], weight)
    if mean_sign(&given_up) >= ONE_SIDED:
        return is_group(&given_up, rows)
    return drop > log(SYMMETRIC_GAIN) and not has_variance_trend(
        &path.model, rows, mild_z, path.model.irls_direction)


cdef inline Trial* choose_by_residuals(BetaPath* path, Trial* grid) noexcept nogil:
    """The mildest fit that no stronger one beats. NULL if none is admissible."""
    cdef index mild, strong, count = path.plan.grid_size
    cdef bint beaten
    reject_captured(path, grid, count)
    for mild in range(count - 1, -1, -1):
        beaten = grid[mild].status != CONVERGED
        for strong in range(mild):
            beaten = beaten or (
                grid[strong].status == CONVERGED and beats(path, grid + strong, grid + mild))
        if not beaten:
            return grid + mild
    return NULL


cdef inline bint has_distinct_outliers(const BetaPath* path, const Adequacy* fit) noexcept nogil:
    """Whether the rejected rows lie beyond a gap, as the tail of an overdispersed law does not."""
    cdef double outliers = path.starts.rows.total_weight - fit.inliers
    return fit.has_far_outliers or (
        fit.inliers >= ROWS_TO_TRUST_SPREAD * path.p and fit.near_outliers < GAP_SHARE * outliers)


cdef inline bint is_more_adequate(
    const BetaPath* path, const Trial* stronger, const Trial* held
) noexcept nogil:
    cdef const Adequacy* strong = &stronger.adequacy
    cdef const Adequacy* mild = &held.adequacy
    cdef double n = path.starts.rows.total_weight, gain = mild.capped_loss - strong.capped_loss
    if is_bolder(strong, mild, &path.starts.rows) and not is_pulled_by_cloud(&path.starts, held):
        return gain > BOLD_GAIN
    if gain > BETTER:
        return True
    if path.model.family.has_dispersion:
        # Alpha falls with beta where it had swallowed outliers.
        return (n >= ROWS_TO_TRUST_SPREAD * path.p or strong.has_far_outliers) and (
            mild.saturated_loss - strong.saturated_loss > NARROWER * sqrt(n))
    if not n - strong.inliers > 1 + CONTAMINATED_SHARE * n:
        return False
    # A mild fit can lower its capped loss by leaning towards the outliers until some are inliers.
    # It then also has more near outliers, unlike a fit that has more inliers since it is better.
    return gain > 0 or (
        mild.inliers > strong.inliers + 1 and mild.near_outliers > strong.near_outliers
        and has_distinct_outliers(path, strong))


cdef inline Trial* choose_by_adequacy(BetaPath* path, Trial* grid) noexcept nogil:
    """From the mildest fit up, each replaces the one held if it is more adequate. NULL for none."""
    cdef Trial* held = NULL
    cdef index i
    for i in range(path.plan.grid_size - 1, -1, -1):
        if grid[i].status == CONVERGED and (held == NULL or is_more_adequate(path, grid + i, held)):
            held = grid + i
    return held
