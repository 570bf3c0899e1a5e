# One model on one data set, along a grid of beta: chooses each start, descends, and reports.

from libc.math cimport NAN

from sums.sweep cimport Rows, loss_at, new_column, sweep
from design.basis cimport Basis, build_basis, from_columns, rank_of, reweigh_basis, to_columns
from design.scaling cimport from_user
from runtime.context cimport Context, new_doubles
from optimize.newton cimport descend
from objective.divergences cimport Loss
from optimize.extrapolation cimport History, extrapolate, open_history, remember
from families.family cimport GAUSSIAN
from objective.statistics cimport MARKS, NOTHING, Judge, Judgement, open_judge, pass_judgement
from simd.lanes cimport LANES, groups_of, index
from runtime.linalg cimport copy
from objective.passes cimport Point, fill_weights
from objective.regression cimport (
    CONVERGED, EXACT_FIT, INVALID, NOT_CONVERGED, SEPARATED, Solver, Status, has_free_scale,
    open_solver, point_at,
)
from starts.search cimport (
    Starts, best_minima, find_robust_starts, likelihood_start, open_starts, raise_min_inlier_share,
    rough_likelihood_fit,
)
from design.subsample cimport draw_subsample

cdef enum Start:
    ROBUST
    LIKELIHOOD
    GIVEN


cdef struct PathPoint:
    # One beta on the way.
    Loss loss
    index slot  # in the output
    bint warm  # may start from the stop before it
    const Judgement* judgements


cdef struct PathPlan:
    const PathPoint* stops
    index count
    index judgements  # per stop
    bint variances  # some judgement needs them
    Start start
    const double* given  # in the user's units; sigma follows the coefficients
    double scale  # likewise; 0 where it is estimated


cdef struct Report:
    # Arrays with one entry per slot.
    signed char* status
    double* coef  # of the standardised columns
    index coef_step
    double* scale  # standardised; for an exact fit, the size of rounding
    double* marks  # mark m of judgement s is marks[(s * MARKS + m) * marks_step + slot]
    index marks_step


cdef struct Path:
    const PathPlan* path_plan
    Basis* basis
    Solver solver
    Starts starts
    Judge judge
    const int* nested_columns  # the columns that the basis was built on
    index nested_width
    index width  # of the model
    index p  # its rank
    bint searched  # `starts` holds this model's
    double* theta
    double* rivals  # two more thetas
    double* columns
    History history


cdef inline void open_path(
    Path* path, const PathPlan* path_plan, Basis* basis, index p
) noexcept nogil:
    cdef Context* context = basis.data.context
    path.path_plan, path.basis = path_plan, basis
    open_solver(&path.solver, basis, p)
    open_starts(&path.starts, &path.solver, p, path_plan.start == ROBUST)
    open_judge(&path.judge, &path.solver, p, path_plan.variances)
    open_history(&path.history, context, p)
    path.theta = <double*>new_column(context, groups_of(p + 1))
    path.rivals, path.columns = new_doubles(context, 2 * (p + 1)), new_doubles(context, p)


cdef inline void enter_nested_models(Path* path, const int* columns, index width) noexcept nogil:
    path.nested_columns, path.nested_width = columns, width
    path.basis.rows.total_weight = path.basis.data.rows.total_weight
    build_basis(path.basis, columns, width)
    if path.path_plan.start == ROBUST and not path.basis.data.context.stopped:
        draw_subsample(&path.starts.sample, path.basis)


cdef inline Rows model_rows(const Path* path) noexcept nogil:
    cdef Rows rows = path.basis.rows
    rows.p = path.p
    return rows


cdef inline void restore_basis(Path* path) noexcept nogil:
    if path.basis.reweighed:
        enter_nested_models(path, path.nested_columns, path.nested_width)


cdef inline bint weigh_rows_equally(Path* path) noexcept nogil:
    """The likelihood gives far rows their full weight, so its basis must."""
    cdef Basis* basis = path.basis
    cdef index g
    restore_basis(path)
    if not basis.has_far_rows:
        return True
    for g in range(basis.rows.groups):
        basis.row_weight[g] = basis.rows.weight[g]
    return reweigh_basis(basis, path.p)


cdef inline Status descend_safely(Path* path, const Loss* loss, double* theta) noexcept nogil:
    """Descends on all rows; again, in a basis made for the fit, if the first served it badly."""
    cdef Solver* solver = &path.solver
    cdef Basis* basis = path.basis
    cdef Rows rows = model_rows(path)
    cdef Status status = descend(solver, &rows, loss, theta, 1e-7)
    if not (
        (status == CONVERGED and solver.inflation > 1e8) or status == NOT_CONVERGED
        or (status == SEPARATED and basis.has_far_rows)
    ) or loss.power.value == 0:
        return status
    cdef Point point = point_at(solver, solver.family, loss, theta[path.p])
    point.column = basis.row_weight
    sweep(solver.sweeper, &rows, theta, fill_weights, &point, NULL)
    to_columns(basis, path.p, theta, path.width, path.columns)
    path.history.count = 0
    if not reweigh_basis(basis, path.p):
        return SEPARATED if status == SEPARATED else NOT_CONVERGED
    from_columns(basis, path.p, path.columns, theta)
    rows = model_rows(path)
    return descend(solver, &rows, loss, theta, 1e-7)


cdef inline Status fit_from_likelihood(Path* path, const Loss* loss) noexcept nogil:
    if not weigh_rows_equally(path):
        return NOT_CONVERGED
    cdef Rows rows = model_rows(path)
    cdef Status status = CONVERGED
    if loss.power.value == 0:
        rough_likelihood_fit(&path.starts, &rows, path.theta)
    else:
        status = likelihood_start(&path.starts, &rows, path.theta)
        if path.solver.family != GAUSSIAN:
            raise_min_inlier_share(&path.starts, &rows, path.theta)
    return descend_safely(path, loss, path.theta) if status == CONVERGED else status


cdef inline Status fit_from_given(Path* path, const Loss* loss) noexcept nogil:
    cdef const Basis* basis = path.basis
    cdef double unit = basis.data.scaling.spread[basis.data.scaling.predictors]
    restore_basis(path)
    copy(path.columns, path.path_plan.given, path.width)
    from_user(&basis.data.scaling, path.nested_columns, path.width, path.columns)
    from_columns(basis, path.p, path.columns, path.theta)
    path.theta[path.p] = path.path_plan.given[path.width] / unit
    return descend_safely(path, loss, path.theta)


cdef inline Status fit_robustly(Path* path, const Loss* loss, bint warm) noexcept nogil:
    cdef index p = path.p
    cdef bint same_basis = not path.basis.reweighed
    restore_basis(path)
    cdef Rows rows = model_rows(path)
    if not path.searched:
        find_robust_starts(&path.starts, &rows)
        path.searched = True
    if path.solver.family == GAUSSIAN:
        copy(path.theta, path.starts.thetas, p + 1)
        return descend_safely(path, loss, path.theta)

    cdef double rival
    cdef bint was_alone = warm and same_basis and path.starts.found == 1
    cdef double* first = path.rivals
    cdef double* second = path.rivals + p + 1
    cdef index found = best_minima(&path.starts, loss, warm, first, second)
    if found == 1 and was_alone and path.starts.found == 1:
        extrapolate(&path.history, p, loss.power.value, path.theta)
        if descend_safely(path, loss, path.theta) == CONVERGED:
            return CONVERGED
    path.history.count = 0
    if found == 2 and path.starts.sample.partial:
        # A sample can rank two minima wrongly.
        if descend(&path.solver, &rows, loss, second, 1e-3) == CONVERGED:
            rival = path.solver.hessian[loss_at(p)]
            if descend(&path.solver, &rows, loss, first, 1e-3) != CONVERGED or (
                rival < path.solver.hessian[loss_at(p)]
            ):
                first, second = second, first
    for _ in range(found):
        restore_basis(path)
        copy(path.theta, first, p + 1)
        if descend_safely(path, loss, path.theta) == CONVERGED:
            return CONVERGED
        first = second
    return NOT_CONVERGED if warm else fit_from_likelihood(path, loss)


cdef inline Status fit_at_beta(Path* path, const PathPoint* stop) noexcept nogil:
    cdef const Loss* loss = &stop.loss
    cdef Start start = path.path_plan.start
    cdef Status status = NOT_CONVERGED
    cdef bint warm = stop.warm and path.history.count > 0
    if warm and start == ROBUST and path.solver.family != GAUSSIAN:
        # This estimate is the lowest of several minima, which have to be compared again.
        status = fit_robustly(path, loss, True)
    elif warm:
        extrapolate(&path.history, path.p, loss.power.value, path.theta)
        status = descend_safely(path, loss, path.theta)
    if status != CONVERGED:
        path.history.count = 0
        if start == LIKELIHOOD or loss.power.value == 0:
            status = fit_from_likelihood(path, loss)
        elif start == GIVEN:
            status = fit_from_given(path, loss)
        else:
            status = fit_robustly(path, loss, False)
    if status == CONVERGED:
        remember(&path.history, &path.solver, path.p, path.basis.rows.total_weight, loss, path.theta)
    return status


cdef inline void record(
    Path* path, const PathPoint* stop, Status status, const Report* report
) noexcept nogil:
    cdef double* coef = report.coef + stop.slot * report.coef_step
    cdef double marks[MARKS]
    cdef bint admissible = status == CONVERGED or status == EXACT_FIT
    cdef Rows rows = model_rows(path)
    cdef index i, j
    report.status[stop.slot] = status
    report.scale[stop.slot] = path.theta[path.p] if admissible else NAN
    for j in range(report.coef_step):
        coef[j] = 0 if admissible else NAN
    if admissible:
        to_columns(path.basis, path.p, path.theta, path.width, coef)
    for i in range(path.path_plan.judgements):
        for j in range(MARKS):
            marks[j] = NAN
        if status == CONVERGED and stop.judgements[i].measure != NOTHING:
            pass_judgement(&path.judge, stop.judgements + i, &rows, path.width, path.theta, marks)
        for j in range(MARKS):
            report.marks[(i * MARKS + j) * report.marks_step + stop.slot] = marks[j]


cdef inline index fit_model(Path* path, index width, const Report* report) noexcept nogil:
    """Fits the first `width` columns of the chain at every stop. Returns their rank."""
    cdef const PathPlan* path_plan = path.path_plan
    cdef Basis* basis = path.basis
    cdef const PathPoint* stop
    cdef index i
    restore_basis(path)
    path.width, path.p = width, rank_of(basis, width)
    path.searched, path.history.count, path.solver.min_inlier_share = False, 0, 0
    # Whole vectors are extrapolated, so a wider model must leave nothing behind.
    for i in range(path.p, groups_of(path.p + 1) * LANES):
        path.theta[i] = path.history.slope[i] = 0
    path.solver.fixed_scale = path_plan.scale / basis.data.scaling.spread[basis.data.scaling.predictors]
    cdef bint valid = 0 < path.p < basis.rows.total_weight and not (
        basis.data.unusable or basis.has_nonfinite
        or (has_free_scale(&path.solver) and basis.data.live <= path.p))
    for i in range(path_plan.count):
        if basis.data.context.stopped:
            break
        stop = path_plan.stops + i
        record(path, stop, fit_at_beta(path, stop) if valid else INVALID, report)
    return path.p
