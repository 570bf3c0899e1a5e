# The solver's state while it fits one model to one data set, and how it moves to another model.
#
# beta_path.pxd chooses where each descent starts, and descent.pxd finishes it.

from design.basis cimport Basis, build_basis, rank_of
from design.dataset cimport standardised_known_scale
from design.subsample cimport draw_subsample, sampled_rows
from design.variance cimport VarianceDesign, attach_variance
from fitting.plan cimport PathPlan, searches_for_starts
from objective.model cimport Model, estimates_scale, open_model
from objective.passes cimport Scores
from objective.regression cimport Regression, open_regression
from objective.statistics cimport Assessor, open_assessor
from optimize.extrapolation cimport History, open_history
from runtime.context cimport Context, allocate, new_doubles, new_vectors
from runtime.status cimport RUNNING, Status
from simd.lanes cimport LANES, groups_of, index
from starts.adequacy cimport Adequacy
from starts.search cimport Starts, forget_starts, open_starts
from sums.rows cimport Rows


cdef struct Trial:
    # A fit, as it is kept for comparison with others.
    Status status
    double beta
    double* theta  # in the standard basis
    Adequacy adequacy  # outside the location-scale families


cdef struct BetaPath:
    const PathPlan* plan
    Basis* basis
    VarianceDesign* variance
    Model model
    Regression fit
    Starts starts
    Assessor assessor
    History history
    const int* nested_columns  # that the basis was built on
    index nested_width
    bint has_given_variance  # the user's variance model is loaded

    # The current model
    index width
    index p  # its rank
    bint varies  # it has a variance model...
    index q  # ...of this rank, apart from the constant
    Status search_status  # of its robust starts; RUNNING until they are needed
    double* theta  # these two are padded to whole vectors
    double* slope
    Trial* trials  # one per point

    # Scratch
    double* rivals  # two thetas
    double* lowest  # the theta with the least loss so far
    double* columns  # coefficients of the standardised columns


cdef inline Trial* new_trials(Context* context, const PathPlan* plan, index k) noexcept nogil:
    """For up to k coefficients."""
    cdef index i, count = plan.count
    cdef Trial* trials = <Trial*>allocate(context, count, sizeof(Trial))
    cdef double* thetas = new_doubles(context, count * (k + 1))
    if not context.stopped:
        for i in range(count):
            trials[i].theta = thetas + i * (k + 1)
    return trials


cdef inline void open_path(
    BetaPath* path, const PathPlan* plan, Basis* basis, VarianceDesign* variance, index p, index q
) noexcept nogil:
    """For models of up to p columns, and q more for log sigma."""
    cdef Context* context = basis.data.context
    cdef index k = p + q
    path.plan, path.basis, path.variance = plan, basis, variance
    open_model(&path.model, basis, plan.gaussian, k)
    open_regression(&path.fit, &path.model, k)
    if plan.requests and not basis.data.family.location_scale:
        path.fit.scores = <Scores*>allocate(context, basis.rows.groups, sizeof(Scores))
    open_starts(&path.starts, &path.fit, p, q, searches_for_starts(plan))
    open_assessor(&path.assessor, &path.model, k, plan.needs_jacobian)
    open_history(&path.history, context, groups_of(k + 1))
    path.theta = <double*>new_vectors(context, groups_of(k + 1))
    path.slope = <double*>new_vectors(context, groups_of(k + 1))
    path.rivals, path.columns = new_doubles(context, 2 * (p + 1)), new_doubles(context, p)
    path.lowest = new_doubles(context, k + 1)
    path.trials = new_trials(context, plan, k)


cdef inline void enter_nested_models(
    BetaPath* path, const int* columns, index width
) noexcept nogil:
    """Builds the basis that serves every model of the leading `columns`."""
    path.nested_columns, path.nested_width = columns, width
    path.basis.rows.total_weight = path.basis.data.rows.total_weight
    build_basis(path.basis, columns, width)
    if not path.model.context.stopped:
        draw_subsample(&path.starts.sample, path.basis)


cdef inline Rows model_rows(const BetaPath* path) noexcept nogil:
    cdef Rows rows = path.basis.rows
    rows.p = path.p
    if path.varies:
        attach_variance(path.variance, &rows)
    return rows


cdef inline void widen_theta(const BetaPath* path, double* theta) noexcept nogil:
    """A theta with one sigma becomes the same fit under the variance model."""
    cdef index j
    theta[path.p + path.q] = theta[path.p]
    for j in range(path.q):
        theta[path.p + j] = 0


cdef inline void restore_basis(BetaPath* path) noexcept nogil:
    if path.basis.reweighed:
        enter_nested_models(path, path.nested_columns, path.nested_width)


cdef inline void set_variance_model(BetaPath* path, bint varies) noexcept nogil:
    """In the standard basis."""
    cdef index i
    path.varies = varies
    cdef Rows rows = model_rows(path)
    path.q, path.starts.rows = rows.q, sampled_rows(&path.starts.sample, &rows)
    path.history.count, path.history.groups = 0, groups_of(path.p + path.q + 1)
    for i in range(path.p, path.history.groups * LANES):
        path.theta[i] = path.slope[i] = 0


cdef inline void enter_model(BetaPath* path, index width) noexcept nogil:
    """The one with the first `width` of the nested columns."""
    restore_basis(path)
    path.width, path.p = width, rank_of(path.basis, width)
    path.search_status = RUNNING
    path.model.known_scale = standardised_known_scale(path.basis.data)
    if not path.model.context.stopped:
        set_variance_model(path, path.has_given_variance)
        forget_starts(&path.starts)


cdef inline bint can_be_fitted(const BetaPath* path) noexcept nogil:
    """A scale needs more rows than coefficients, whatever their weights."""
    cdef const Basis* basis = path.basis
    cdef index k = path.p + path.q
    return 0 < path.p and k < basis.rows.total_weight and not (
        basis.data.unusable or basis.has_nonfinite
        or (estimates_scale(&path.model) and basis.data.live <= k))
