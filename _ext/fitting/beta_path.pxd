# One model on one data set, at one beta after another: chooses where each descent starts.
#
# A fit continues from those at the betas before it where it can. At the beginning of a grid, and
# where that fails, it begins afresh from the plan's kind of start.

from libc.math cimport INFINITY

from design.basis cimport Basis, from_columns, reweigh_basis, to_columns
from design.scaling cimport from_user, response_spread
from design.variance cimport from_user_scale_coef
from families.family cimport Family, Power
from fitting.descent cimport RANKING_TOLERANCE, descend_safely
from fitting.path_state cimport BetaPath, Trial, model_rows, restore_basis, widen_theta
from fitting.plan cimport GIVEN, LIKELIHOOD, LOWEST, ROBUST, PathPoint
from objective.divergences cimport Loss
from objective.model cimport estimates_dispersion
from objective.regression cimport descend, is_spike, loss_at_scale
from optimize.extrapolation cimport extrapolate, remember
from runtime.linalg cimport copy
from runtime.status cimport (
    COLLAPSED, CONVERGED, EXACT_FIT, NOT_CONVERGED, RUNNING, SEPARATED, Status
)
from simd.lanes cimport index, vec
from starts.adequacy cimport Adequacy, describes_minority
from starts.minima cimport best_minima
from starts.search cimport (
    Starts, adequacy_of, admissibility, find_every_start, find_rival_starts, find_s_start,
    least_squares_start, likelihood_start, raise_min_inlier_share,
)
from sums.rows cimport Rows

cdef extern from * nogil:
    const double LONGEST_EXTRAPOLATION "0.2"  # in sigmas or units of the link: inside a basin
    const double LEAST_BETA_WITH_SLOPE "1e-3"  # nearer 0 the slope loses its digits


cdef inline bint weigh_rows_equally(BetaPath* path) noexcept nogil:
    """The likelihood gives far rows their full weight, so its basis must."""
    cdef Basis* basis = path.basis
    cdef index g
    restore_basis(path)
    if not basis.has_far_rows:
        return True
    for g in range(basis.rows.groups):
        basis.row_weight[g] = basis.rows.weight[g]
    return reweigh_basis(basis, path.p)


cdef inline Status fit_from_likelihood(BetaPath* path, const Loss* loss) noexcept nogil:
    if not weigh_rows_equally(path):
        return NOT_CONVERGED
    cdef Rows rows = model_rows(path)
    cdef Status status = CONVERGED
    if loss.power.value == 0:
        least_squares_start(&path.starts, &rows, path.theta)
    else:
        status = likelihood_start(&path.starts, &rows, path.theta)
        raise_min_inlier_share(&path.starts, &rows, path.theta)
    widen_theta(path, path.theta)
    return descend_safely(path, loss) if status == CONVERGED else status


cdef inline Status fit_from_given(BetaPath* path, const Loss* loss) noexcept nogil:
    cdef const Basis* basis = path.basis
    restore_basis(path)
    copy(path.columns, path.plan.given, path.width)
    from_user(&basis.data.scaling, path.nested_columns, path.width, path.columns)
    from_columns(basis, path.p, path.columns, path.theta)
    if path.varies:
        from_user_scale_coef(path.variance, path.plan.given + path.width, path.theta + path.p)
    else:
        path.theta[path.p] = path.model.known_scale or (
            path.plan.given[path.width] / response_spread(&basis.data.scaling))
    return descend_safely(path, loss)


cdef inline void start_from_history(BetaPath* path, const Loss* loss) noexcept nogil:
    cdef double unit = path.fit.optimiser.last.scale if path.model.family.location_scale else 1
    extrapolate(
        &path.history, loss.power.log_one_plus, LONGEST_EXTRAPOLATION * unit, <vec*>path.theta)
    if not path.theta[path.p + path.q] > 0:  # alpha moves on a scale of its own
        path.theta[path.p + path.q] = path.fit.at.dispersion


cdef inline void start_from_s_estimate(const BetaPath* path, double* theta) noexcept nogil:
    copy(theta, path.starts.thetas, path.p + 1)
    widen_theta(path, theta)


cdef inline Status fit_from_s_estimate(BetaPath* path, const Loss* loss) noexcept nogil:
    restore_basis(path)
    cdef Rows rows = model_rows(path)
    if path.search_status == RUNNING:
        path.search_status = find_s_start(&path.starts, &rows)
    if path.search_status > EXACT_FIT:
        return path.search_status
    start_from_s_estimate(path, path.theta)
    return descend_safely(path, loss)


cdef inline bint is_lower_on_all_rows(
    BetaPath* path, const Loss* loss, double* theta, double* other
) noexcept nogil:
    """A sample can rank two minima wrongly."""
    cdef Rows rows = model_rows(path)
    if descend(&path.fit, &rows, loss, theta, RANKING_TOLERANCE) != CONVERGED:
        return False
    cdef double reached = path.fit.optimiser.last.loss
    return descend(&path.fit, &rows, loss, other, RANKING_TOLERANCE) != CONVERGED or (
        reached < path.fit.optimiser.last.loss)


cdef inline Status fit_from_rivals(BetaPath* path, const Loss* loss, bint warm) noexcept nogil:
    """Outside the location-scale families, where several starts compete at every beta.

    They compete on the sample, and the winner is finished on all rows. Where they agreed at the
    last beta (`warm` says that there was one) and still do, the fit continues from its history.
    """
    cdef Starts* starts = &path.starts
    cdef bint was_alone = (
        warm and not path.basis.reweighed and starts.minimum_count == 1)
    restore_basis(path)
    if path.search_status == RUNNING:
        find_rival_starts(starts)
        path.search_status = CONVERGED

    cdef double* first = path.rivals
    cdef double* second = path.rivals + path.p + 1
    if was_alone:
        start_from_history(path, loss)
        if not starts.sample.partial:
            copy(starts.minima, path.theta, path.p + 1)
    cdef index found = best_minima(starts, loss, warm, first, second)
    if was_alone and starts.minimum_count == 1:
        if not starts.sample.partial:
            copy(path.theta, first, path.p + 1)
        if descend_safely(path, loss) == CONVERGED:
            return CONVERGED
    path.history.count = 0
    if found == 2 and starts.sample.partial and (
        is_lower_on_all_rows(path, loss, second, first)
    ):
        first, second = second, first
    for _ in range(found):
        restore_basis(path)
        copy(path.theta, first, path.p + 1)
        if descend_safely(path, loss) == CONVERGED:
            return CONVERGED
        first = second
    return NOT_CONVERGED if warm else fit_from_likelihood(path, loss)


cdef inline Status fit_robustly(BetaPath* path, const Loss* loss) noexcept nogil:
    if path.model.family.location_scale:
        return fit_from_s_estimate(path, loss)
    return fit_from_rivals(path, loss, False)


cdef inline void return_to_standard_basis(BetaPath* path) noexcept nogil:
    """With `path.theta`."""
    if path.basis.reweighed:
        to_columns(path.basis, path.p, path.theta, path.width, path.columns)
        restore_basis(path)
        path.history.count = 0
        from_columns(path.basis, path.p, path.columns, path.theta)


cdef inline bint has_collapsed(BetaPath* path, const Adequacy* adequacy) noexcept nogil:
    """Outside the location-scale families, just after the descent.

    A law that can narrow without end has collapsed once it describes a minority. The others have
    a bounded loss, and sound minima of that kind, unless the weight lies on a few rows.
    """
    cdef const Family* family = path.model.family
    cdef Rows rows = model_rows(path)
    if not describes_minority(adequacy, &path.starts.rows):
        return False
    return (family.has_dispersion and not family.discrete) or is_spike(&path.fit, &rows, path.theta)


cdef inline double keep_if_lower(BetaPath* path, Status status, double least) noexcept nogil:
    """The descent that has just ended, if its loss is under `least`. Returns the lesser."""
    if status != CONVERGED:
        return least
    cdef Adequacy adequacy
    cdef double reached = loss_at_scale(&path.fit, &path.fit.optimiser.last, 1)
    if not reached < least:
        return least
    return_to_standard_basis(path)
    if not path.model.family.location_scale:
        adequacy = adequacy_of(&path.starts, path.theta)
        if has_collapsed(path, &adequacy):
            return least
    copy(path.lowest, path.theta, path.p + path.q + 1)
    return reached


cdef inline Status fit_from_every_start(BetaPath* path, const Loss* loss) noexcept nogil:
    """The minimum with the least loss on all of the rows. Descents that fail have no say."""
    cdef Starts* starts = &path.starts
    cdef Status status = fit_robustly(path, loss)
    if status == EXACT_FIT or path.model.context.stopped:
        return status
    cdef double least = keep_if_lower(path, status, INFINITY)
    restore_basis(path)
    find_every_start(starts)
    cdef Rows rows = model_rows(path)
    cdef index i
    for i in range(starts.count):
        copy(path.theta, starts.thetas + i * (path.p + 1), path.p + 1)
        widen_theta(path, path.theta)
        least = keep_if_lower(
            path, descend(&path.fit, &rows, loss, path.theta, RANKING_TOLERANCE), least)

    # A spike is judged against its own start, so the robust one must not raise the MLE's bar.
    cdef double robust_share = path.fit.min_inlier_share
    path.fit.min_inlier_share = 0
    least = keep_if_lower(path, fit_from_likelihood(path, loss), least)
    if least < INFINITY:
        restore_basis(path)
        copy(path.theta, path.lowest, path.p + path.q + 1)
        path.fit.min_inlier_share = 0
        status = descend_safely(path, loss)
    elif status == CONVERGED:
        status = COLLAPSED
    path.fit.min_inlier_share = robust_share
    return status


cdef inline Status fit_afresh(BetaPath* path, const Loss* loss) noexcept nogil:
    path.history.count = 0
    if path.plan.start == LIKELIHOOD or loss.power.value == 0:
        return fit_from_likelihood(path, loss)
    if path.plan.start == GIVEN:
        return fit_from_given(path, loss)
    if path.plan.start == LOWEST:
        return fit_from_every_start(path, loss)
    return fit_robustly(path, loss)


cdef inline void remember_fit(BetaPath* path, const Power* beta) noexcept nogil:
    """One that has just converged, for the next to start from.

    The history is a function of log(1 + beta), in which a path bends least.
    """
    cdef Rows rows = model_rows(path)
    cdef bint has_slope = (
        path.fit.passes.slope_in_beta != NULL and estimates_dispersion(&path.model)
        and beta.value > LEAST_BETA_WITH_SLOPE)
    cdef index g
    if has_slope:
        path.fit.passes.slope_in_beta(&path.fit.at, &rows, path.fit.newton_sums, path.slope)
        for g in range(path.history.groups):
            (<vec*>path.slope)[g] *= 1 + beta.value
    remember(
        &path.history, beta.log_one_plus, <vec*>path.theta, <vec*>path.slope if has_slope else NULL)


cdef inline Status fit_at_beta(BetaPath* path, const PathPoint* point) noexcept nogil:
    """Leaves the fit in `path.theta`."""
    cdef Status status = NOT_CONVERGED
    if not point.begins_grid and point.loss.power.value > 0 and path.plan.start != LOWEST:
        if path.plan.start == ROBUST and not path.model.family.location_scale:
            if path.history.count > 0:
                status = fit_from_rivals(path, &point.loss, True)
        elif path.history.count > 0:
            start_from_history(path, &point.loss)
            status = descend_safely(path, &point.loss)
    return CONVERGED if status == CONVERGED else fit_afresh(path, &point.loss)


cdef inline void keep_trial(
    BetaPath* path, const Loss* loss, Status status, Trial* trial
) noexcept nogil:
    """Of the fit that has just ended, whose status this settles."""
    if status <= EXACT_FIT and path.basis.data.has_no_logarithm:
        status = SEPARATED
    trial.status, trial.beta = status, loss.power.value
    if status > EXACT_FIT or trial.beta == 0:
        return
    return_to_standard_basis(path)
    copy(trial.theta, path.theta, path.p + path.q + 1)
    if path.model.family.location_scale:
        return
    trial.adequacy = adequacy_of(&path.starts, trial.theta)
    if path.plan.is_guarded:
        trial.status = admissibility(&path.starts, &trial.adequacy)
    elif has_collapsed(path, &trial.adequacy):
        trial.status = COLLAPSED
