# beta="auto": the mildest of a few betas that the data shows no need to leave.
#
# `fit_grid` fits the grid roughly, on the sample. `settle` then chooses among those fits, and
# finishes only the winner on all of the rows. The rules are in comparison.pxd, ties.pxd and
# varying_scale.pxd, and docs/defaults.md states each.

from libc.math cimport INFINITY, fabs, sqrt

from design.basis cimport to_columns
from fitting.beta_path cimport fit_afresh, fit_at_beta, keep_trial, start_from_s_estimate
from fitting.comparison cimport choose_by_adequacy, choose_by_residuals, has_distinct_outliers
from fitting.descent cimport descend_safely
from fitting.path_state cimport BetaPath, Trial, restore_basis, set_variance_model
from fitting.plan cimport ROBUST, PathPoint
from fitting.review cimport is_pulled_by_cloud
from fitting.ties cimport find_tied_value, start_from_tied_value
from fitting.variance_trend cimport Knots
from fitting.varying_scale cimport Trend, find_trend, fit_varying_scale, load_trend, sharpen_trend
from objective.divergences cimport Loss
from objective.exact_fit cimport TIES
from objective.model cimport estimates_scale
from runtime.context cimport Context, allocate, new_doubles
from runtime.linalg cimport copy
from runtime.quantiles cimport WeightedValue
from runtime.status cimport COLLAPSED, CONVERGED, EXACT_FIT, INVALID, NOT_CONVERGED, Status
from simd.lanes cimport LANES, index
from starts.adequacy cimport Adequacy
from sums.rows cimport coefficient_count

cdef extern from * nogil:
    const double SCREEN_QUANTILE "2.5"  # passed by 1% of narrow data sets, which then cost more
    const double PLANNED_OUTLIERS "0.25"  # more rejected rows than this suggest a wrong family
    # Times outliers / sqrt(n). An overdispersion that accounts for them mostly scores over 2.
    const double SCORE_PER_OUTLIER "1.25"


cdef struct Decision:
    # What was decided for one model.
    double beta
    double comparable_loss  # see `Adequacy`; infinite without a fit
    bint doubts_family  # a wide family is worth trying
    bint is_pulled_by_cloud  # even the best fit of the grid; outside the location-scale families
    bint holds_scale  # sigma is not estimated, since it would collapse onto ties
    double outlier_share  # of the rows, by the best fit with one sigma, if that was estimated
    bint has_variance_trend  # that fit shows one...
    bint models_variance  # ...and the fit that was kept follows it
    Knots knots


cdef struct Chooser:
    BetaPath* path
    Trend trend
    WeightedValue* items  # scratch for sorting the sample


cdef inline void open_chooser(Chooser* chooser, BetaPath* path, index p) noexcept nogil:
    cdef Context* context = path.model.context
    chooser.path, chooser.trend.scores = path, NULL
    if path.plan.grid_size and path.model.family.location_scale:
        path.starts.leverage.recentres = True
        chooser.trend.coef = new_doubles(context, p)
        chooser.items = <WeightedValue*>allocate(
            context, path.starts.sample.capacity * LANES, sizeof(WeightedValue))


cdef inline void fit_grid(BetaPath* path) noexcept nogil:
    """Into the trials. The plan's points are the grid, strongest first, then the last resorts."""
    cdef const PathPoint* points = path.plan.points
    cdef Status status
    cdef index i
    for i in range(path.plan.grid_size):
        path.rough = path.plan.start == ROBUST
        status = fit_at_beta(path, points + i)
        if status == COLLAPSED and path.rough and path.starts.sample.partial:
            path.rough = False  # a bare majority of all the rows can be a minority of the sample
            status = fit_afresh(path, &points[i].loss)
        keep_trial(path, &points[i].loss, status, path.trials + i)


cdef inline bint doubts_family(const BetaPath* path, const Trial* fit) noexcept nogil:
    """A cheap screen, on a narrow family's fit, by a score test for dispersion on its inliers."""
    cdef const Adequacy* sums = &fit.adequacy
    if fit.status != CONVERGED:
        return fit.status != INVALID
    cdef double n = path.starts.rows.total_weight, outliers = n - sums.inliers
    # The second term restores what the coefficients have used up.
    cdef double z = sums.excess / sqrt(sums.excess_variance) + path.p / sqrt(2 * sums.inliers)
    cdef double score = z if path.model.family.discrete else fabs(z)  # the gamma can be narrower
    if not has_distinct_outliers(path, sums):
        return score > SCREEN_QUANTILE or outliers > PLANNED_OUTLIERS * (n - path.p)
    # The wide family would win by swallowing them, so only the inliers may call for it. The cap
    # hides most of the dispersion of counts, so their score can afford no higher bound.
    if path.model.family.discrete:
        return score > SCREEN_QUANTILE
    return score > max(SCREEN_QUANTILE, SCORE_PER_OUTLIER * outliers / sqrt(n))


cdef inline Status finish(
    BetaPath* path, const Trial* grid, const Trial* chosen, Decision* decision
) noexcept nogil:
    """Descends from one of the grid's rough fits to the minimum on all of the rows."""
    decision.beta, path.rough = chosen.beta, False
    restore_basis(path)
    copy(path.theta, chosen.theta, coefficient_count(&path.starts.rows) + 1)
    return descend_safely(path, &path.plan.points[chosen - grid].loss)


cdef inline Status finish_with_held_scale(BetaPath* path, Decision* decision) noexcept nogil:
    """From theta, whose sigma is that of the rows off some ties, at the first last resort."""
    cdef const Loss* loss = &path.plan.points[path.plan.grid_size].loss
    path.rough, path.model.known_scale = False, path.theta[path.p]
    decision.holds_scale, decision.beta = True, loss.power.value
    return descend_safely(path, loss)


cdef inline bint finish_with_varying_scale(
    Chooser* chooser, Trial* constant, Decision* decision, double* trend_columns
) noexcept nogil:
    """Returns whether that worked. If not, the path has one sigma again."""
    cdef BetaPath* path = chooser.path
    cdef Trial* spare_grid = path.trials + path.plan.grid_size
    sharpen_trend(path, constant, &path.plan.points[constant - path.trials].loss, &chooser.trend)
    to_columns(path.basis, path.p, chooser.trend.coef, path.width, trend_columns)
    if not load_trend(path, constant, &chooser.trend, chooser.items, &decision.knots):
        return False
    cdef const Trial* varying = fit_varying_scale(path, constant, spare_grid)
    if varying == NULL:
        return False
    decision.models_variance = finish(path, spare_grid, varying, decision) == CONVERGED
    if not decision.models_variance:
        restore_basis(path)
        set_variance_model(path, False)
    return decision.models_variance


cdef inline Status settle_location_scale(
    Chooser* chooser, Decision* decision, double* trend_columns
) noexcept nogil:
    cdef BetaPath* path = chooser.path
    cdef Trial* grid = path.trials
    cdef Trial* mildest = grid + path.plan.grid_size - 1
    cdef Trial* strongest = NULL  # that converged
    cdef index i
    cdef double tied_value
    if path.starts.plane == TIES and not path.varies:
        start_from_s_estimate(path, path.theta)
        return finish_with_held_scale(path, decision)
    for i in range(path.plan.grid_size - 1, -1, -1):
        if grid[i].status == EXACT_FIT:
            return finish(path, grid, grid + i, decision)
        if grid[i].status == CONVERGED:
            strongest = grid + i

    cdef Trial* chosen = choose_by_residuals(path, grid)
    if estimates_scale(&path.model) and not path.varies:
        if chosen != NULL:
            decision.outlier_share = 1 - chosen.inlier_share
            decision.has_variance_trend = find_trend(path, chosen, &chooser.trend)
        if (chosen != mildest or decision.has_variance_trend) and (
            find_tied_value(path, strongest, chooser.items, &tied_value)
        ):
            # A stronger fit, or a varying sigma, would only close in on the ties.
            if mildest.status != CONVERGED:
                start_from_tied_value(path, tied_value)
                return finish_with_held_scale(path, decision)
            chosen = mildest
        elif decision.has_variance_trend and path.plan.may_model_variance:
            if finish_with_varying_scale(chooser, chosen, decision, trend_columns):
                return CONVERGED
    return NOT_CONVERGED if chosen == NULL else finish(path, grid, chosen, decision)


cdef inline Status settle_other_family(BetaPath* path, Decision* decision) noexcept nogil:
    cdef Trial* chosen = choose_by_adequacy(path, path.trials)
    if chosen == NULL:
        return NOT_CONVERGED
    decision.comparable_loss = chosen.adequacy.comparable_loss
    decision.doubts_family = doubts_family(path, chosen)
    decision.is_pulled_by_cloud = is_pulled_by_cloud(&path.starts, chosen)
    return finish(path, path.trials, chosen, decision)


cdef inline Status fit_last_resort(
    BetaPath* path, const Loss* loss, Decision* decision
) noexcept nogil:
    """At a beta below the grid, where the grid gave no fit."""
    cdef Trial* trial = path.trials
    path.rough = False
    decision.beta, decision.doubts_family = loss.power.value, True
    keep_trial(path, loss, fit_afresh(path, loss), trial)
    if trial.status == CONVERGED and not path.model.family.location_scale:
        decision.comparable_loss = trial.adequacy.comparable_loss
    return trial.status


cdef inline Status settle(
    Chooser* chooser, Decision* decision, double* trend_columns
) noexcept nogil:
    """After the grid is fitted. Leaves the fit in `path.theta`."""
    cdef BetaPath* path = chooser.path
    cdef Status status
    cdef index i
    path.rough = True
    if path.model.family.location_scale:
        status = settle_location_scale(chooser, decision, trend_columns)
    else:
        status = settle_other_family(path, decision)
    for i in range(path.plan.grid_size, path.plan.count):
        if status <= EXACT_FIT or decision.holds_scale:
            break
        status = fit_last_resort(path, &path.plan.points[i].loss, decision)
    if status > EXACT_FIT:
        decision.comparable_loss = INFINITY
    path.rough = False
    return status
