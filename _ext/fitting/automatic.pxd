# beta="auto" for a linear predictor: the rule's best account says which rows to set aside, and the
# others are fitted at a mild beta.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from design.dataset cimport Dataset, read_live, take_logarithms
from design.scaling cimport response_spread
from fitting.beta_path cimport fit_afresh
from fitting.descent cimport descend_safely
from fitting.family_subject cimport FamilySubject, maximise_likelihood, refit_family, reweighted
from fitting.normal_subject cimport (
    NormalSubject, fill_least_squares, fit_kept_normal, open_normal_subject, refit_normal
)
from fitting.path_state cimport BetaPath, model_rows, restore_basis
from fitting.plan cimport GIVEN, searches_for_starts
from fitting.scale_trend cimport Trend
from objective.exact_fit cimport NOISELESS
from rule.accounts cimport (
    Contest, add_start, find_best_account, keep_good_rows, next_start, open_contest,
    start_from_all_rows, store_probabilities,
)
from rule.subject cimport Refit, Subject
from rule.ties cimport withdraw_tied_votes
from runtime.context cimport Context, new_doubles, new_vectors
from runtime.linalg cimport conjugate_direction, copy, factor, largest_entry, packed
from runtime.status cimport CONVERGED, EXACT_FIT, NOT_CONVERGED, RUNNING, SEPARATED, Status
from simd.lanes cimport index, splat, total, vabs, vec, where_less
from starts.leverage cimport HIGH_LEVERAGE_WEIGHT, Leverage, mallows_rows, open_leverage
from starts.s_estimate cimport INVOLVED, s_estimate
from starts.search cimport find_s_start, linked_rows
from sums.rows cimport Rows, at_row, predict
from sums.sweep cimport sweep

cdef extern from * nogil:
    const double LEAST_CLOUD_SHARE "0.1"  # a Gaussian's search rejects a smaller cloud by itself


cdef struct Decision:
    # What was decided for one model.
    double beta
    bint widens  # the wider family describes the data better, and nothing was fitted
    Trend trend  # of a Gaussian's sigma, in standardised units; its slope is NaN if there is none


cdef struct Verdicts:
    # One per row.
    double* outlier_probability
    char* set_aside
    char* is_remote


cdef struct Chooser:
    BetaPath* path
    Contest contest
    Subject subject
    NormalSubject normal
    FamilySubject other
    Leverage leverage  # of all the rows
    vec* frequency  # while the rows that are set aside have no weight in the data
    vec* vote
    vec* offset
    vec* log_response


cdef inline void open_chooser(Chooser* chooser, BetaPath* path, index p, index q) noexcept nogil:
    cdef Context* context = path.model.context
    cdef Subject* subject = &chooser.subject
    cdef const Dataset* data = path.basis.data
    chooser.path = path
    if not path.plan.is_automatic:
        return
    subject.context, subject.groups, subject.fit_group = context, data.rows.groups, NULL
    subject.group_parameters = 0
    open_contest(&chooser.contest, &path.plan.settings, subject)
    open_leverage(&chooser.leverage, path.basis, subject.groups, p)
    open_normal_subject(&chooser.normal, &path.model)
    chooser.other.path, chooser.leverage.recentres = path, True
    chooser.normal.theta = chooser.other.theta = new_doubles(context, p + q + 1)
    chooser.normal.directions = chooser.other.directions = new_doubles(context, packed(p))
    chooser.frequency = new_vectors(context, subject.groups)
    chooser.vote = new_vectors(context, subject.groups)
    chooser.offset = chooser.log_response = NULL
    if data.family.location_scale and data.offset.base != NULL:
        chooser.offset = new_vectors(context, subject.groups)
    if path.plan.narrow.log_response and not data.family.log_response:
        chooser.log_response = new_vectors(context, subject.groups)


cdef inline bint has_one_scale(const BetaPath* path) noexcept nogil:
    return path.model.family.location_scale and not path.q


cdef inline void find_votes(Chooser* chooser) noexcept nogil:
    cdef const Dataset* data = chooser.path.basis.data
    cdef Subject* subject = &chooser.subject
    cdef vec* values = chooser.contest.good  # not yet in use
    cdef vec unused = splat(0)
    cdef index g
    subject.vote = subject.frequency
    if data.family.discrete or chooser.path.model.known_scale:
        return
    for g in range(subject.groups):
        values[g] = read_live(data, &data.y, g, 0, &unused)
    if withdraw_tied_votes(
        values, subject.frequency, subject.groups,
        chooser.path.plan.settings.tied_share * subject.total_weight, chooser.vote,
    ):
        subject.vote = chooser.vote


cdef inline void describe_subject(Chooser* chooser) noexcept nogil:
    cdef BetaPath* path = chooser.path
    cdef const Dataset* data = path.basis.data
    cdef Subject* subject = &chooser.subject
    cdef Rows rows = model_rows(path)
    cdef vec unused = splat(0)
    cdef index g
    subject.frequency, subject.total_weight = rows.weight, rows.total_weight
    subject.parameters, subject.has_remote_rows = rows.p, rows.p > rows.intercept
    subject.has_wide_law, subject.response = path.plan.wide != NULL, NULL
    subject.is_discrete, subject.is_signed = data.family.discrete, True
    subject.is_binary = not data.family.informative_link or (
        data.family.has_trials and data.largest_trials == 1)
    find_votes(chooser)
    if chooser.offset != NULL:
        for g in range(rows.groups):
            chooser.offset[g] = read_live(data, &data.offset, g, 0, &unused) * (
                1 / response_spread(&data.scaling))
    if chooser.log_response != NULL:
        for g in range(rows.groups):
            chooser.log_response[g] = rows.y[g]
        rows.y = chooser.log_response
        take_logarithms(&rows)
    chooser.normal.rows = chooser.other.rows = rows
    chooser.normal.rows.q, chooser.normal.rows.offset = 0, NULL
    chooser.normal.vote, chooser.normal.offset = subject.vote, chooser.offset
    chooser.other.narrow, chooser.other.wide = path.plan.narrow, path.plan.wide
    if has_one_scale(path):
        subject.model, subject.refit = &chooser.normal, refit_normal
    else:
        subject.model, subject.refit = &chooser.other, refit_family
    if not (data.family.location_scale or subject.is_binary):
        subject.response = rows.y


cdef inline void start_from_fit(
    Chooser* chooser, const Rows* linked, const double* theta
) noexcept nogil:
    """From the rows near a Gaussian fit on the scale of the link."""
    cdef vec* start = next_start(&chooser.contest)
    cdef vec reach = splat(chooser.path.plan.settings.start_cut * theta[linked.p])
    cdef index g
    predict(linked, 0, linked.groups, theta, start)
    for g in range(linked.groups):
        start[g] = where_less(vabs(linked.y[g] - start[g]), reach, splat(1), splat(0))
    add_start(&chooser.contest)


cdef inline void start_from_search(Chooser* chooser) noexcept nogil:
    cdef BetaPath* path = chooser.path
    cdef Rows rows = model_rows(path)
    cdef Rows linked
    cdef double* theta = path.starts.thetas
    if not path.model.family.location_scale:
        if chooser.subject.is_binary:
            return
        linked = linked_rows(&path.starts, &path.starts.rows)
        path.search_status = s_estimate(
            &path.starts.s_search, &linked, path.starts.sample.partial, 1, theta)
    if path.search_status <= EXACT_FIT and not path.model.context.stopped:
        linked = linked_rows(&path.starts, &rows)
        start_from_fit(chooser, &linked, theta)


cdef inline void start_from_central_rows(Chooser* chooser) noexcept nogil:
    """A cloud of remote rows can win the search."""
    cdef Rows rows = model_rows(chooser.path)
    cdef vec* start = next_start(&chooser.contest)
    cdef index g
    cdef vec cloud = splat(0)
    chooser.leverage.basis, chooser.leverage.known = chooser.path.basis, False
    cdef const vec* weight = mallows_rows(&chooser.leverage, &rows).weight
    for g in range(rows.groups):
        start[g] = where_less(weight[g], HIGH_LEVERAGE_WEIGHT * rows.weight[g], splat(0), splat(1))
        cloud += rows.weight[g] * (1 - start[g])
    if total(cloud) > LEAST_CLOUD_SHARE * rows.total_weight or not has_one_scale(chooser.path):
        add_start(&chooser.contest)


cdef inline void find_starts(Chooser* chooser) noexcept nogil:
    start_from_all_rows(&chooser.contest)
    if searches_for_starts(chooser.path.plan):
        start_from_search(chooser)
        if chooser.subject.has_remote_rows:
            start_from_central_rows(chooser)


cdef inline void keep_deciding_rows(Chooser* chooser, vec* weight) noexcept nogil:
    """Rows are good after all if some coefficient would be undetermined without them."""
    cdef NormalSubject* normal = &chooser.normal
    cdef Refit wanted = Refit(NULL, weight, False, True)
    cdef Rows leading = normal.rows
    cdef double* sums = normal.model.irls_sums
    cdef vec* good = chooser.contest.good
    cdef vec* along = normal.mean
    cdef vec bound
    cdef index g, j, p = leading.p
    normal.wanted, normal.varies = &wanted, False
    sweep(normal.model.sweeper, &normal.rows, NULL, fill_least_squares, normal, sums)
    if factor(p, sums) < INFINITY:
        return
    for j in range(p):
        if sums[packed(j) + j] == 0 and not normal.model.context.stopped:
            conjugate_direction(j, sums, normal.directions)
            leading.p, bound = j + 1, splat(INVOLVED * largest_entry(normal.directions, j + 1))
            predict(&leading, 0, leading.groups, normal.directions, along)
            for g in range(leading.groups):
                good[g] = where_less(bound, vabs(along[g]), splat(1), good[g])
                weight[g] = where_less(bound, vabs(along[g]), chooser.frequency[g], weight[g])


cdef inline void set_aside(Chooser* chooser) noexcept nogil:
    """Takes the outliers' weights out of the data, until `bring_back`."""
    cdef Rows* rows = &chooser.path.basis.data.rows
    memcpy(chooser.frequency, rows.weight, rows.groups * sizeof(vec))
    if keep_good_rows(&chooser.contest, chooser.frequency, rows.weight) < rows.total_weight:
        keep_deciding_rows(chooser, rows.weight)
        rows.total_weight = reweighted(rows, rows.weight).total_weight
        chooser.path.basis.rows.total_weight = rows.total_weight


cdef inline void bring_back(Chooser* chooser) noexcept nogil:
    cdef Rows* rows = &chooser.path.basis.data.rows
    memcpy(rows.weight, chooser.frequency, rows.groups * sizeof(vec))
    rows.total_weight = chooser.path.basis.rows.total_weight = chooser.subject.total_weight


cdef inline Status fit_kept_rows(Chooser* chooser, Decision* decision) noexcept nogil:
    """At the mild beta, from their maximum likelihood.

    That is the fit itself if the mild one fails, or narrows onto some of them: onto ties, onto
    rows with their own coefficients, or onto the quiet ones.
    """
    cdef BetaPath* path = chooser.path
    cdef Rows rows = model_rows(path)
    cdef double* start = chooser.normal.theta
    cdef double sigma = 0
    cdef index k = path.p + path.q
    cdef bint has_start
    if has_one_scale(path):
        sigma = fit_kept_normal(&chooser.normal, &chooser.contest, rows.weight, &decision.trend)
        has_start = sigma > 0
    else:
        has_start = maximise_likelihood(path, &rows, start, True)
    decision.beta = path.plan.points[0].loss.power.value
    if has_start and decision.beta:
        copy(path.theta, start, k + 1)
        if descend_safely(path, &path.plan.points[0].loss) == CONVERGED and (
            path.theta[k] >= path.plan.settings.narrowing * sigma
        ):
            return CONVERGED
    decision.beta = 0
    cdef Status status = fit_afresh(path, &path.model.likelihood)
    if status == CONVERGED and sigma:
        path.theta[k] = sigma
    return status


cdef inline void record_verdicts(const Chooser* chooser, const Verdicts* out) noexcept nogil:
    cdef const Contest* contest = &chooser.contest
    cdef index row, n = chooser.path.basis.data.n
    store_probabilities(contest, n, out.outlier_probability)
    for row in range(n):
        out.set_aside[row] = out.outlier_probability[row] > 0.5
    for row in range(n):
        out.is_remote[row] = at_row(contest.remote, row) > 0


cdef inline Status fit_good_rows(Chooser* chooser, Decision* decision) noexcept nogil:
    set_aside(chooser)
    cdef Status status = CONVERGED if decision.widens else fit_kept_rows(chooser, decision)
    bring_back(chooser)
    return status


cdef inline Status fit_automatically(
    Chooser* chooser, Decision* decision, const Verdicts* verdicts
) noexcept nogil:
    """Of the current model. Leaves the fit in `path.theta`, in the standard basis."""
    cdef BetaPath* path = chooser.path
    cdef Rows rows = model_rows(path)
    cdef Status status = CONVERGED
    cdef index g
    decision.beta = path.plan.points[0].loss.power.value
    if path.basis.data.has_no_logarithm:
        return SEPARATED
    if path.plan.start == GIVEN:
        return fit_afresh(path, &path.plan.points[0].loss)
    if path.model.family.location_scale and searches_for_starts(path.plan):
        if path.search_status == RUNNING:
            path.search_status = find_s_start(&path.starts, &rows)
        if path.search_status == EXACT_FIT and path.starts.plane == NOISELESS:
            return fit_afresh(path, &path.plan.points[0].loss)
    describe_subject(chooser)
    find_starts(chooser)
    find_best_account(&chooser.contest)
    if path.model.context.stopped:
        return status
    decision.widens = chooser.contest.best.is_wide and not path.model.family.has_dispersion
    status = fit_good_rows(chooser, decision)
    if status == NOT_CONVERGED:  # a fill value in X may agree with the fit, and leave it no digits
        for g in range(rows.groups):
            chooser.contest.good[g] *= 1 - chooser.contest.remote[g]
        restore_basis(path)
        status = fit_good_rows(chooser, decision)
    record_verdicts(chooser, verdicts)
    return status
