# Where descents begin. A location-scale family has one robust start, the S-estimate. The others
# have several, whose minima then compete in minima.pxd.

from design.basis cimport Basis
from design.subsample cimport Subsample, open_subsample
from families.family cimport Family
from objective.exact_fit cimport (
    FEW_ROWS, MINORITY, NOISELESS, Plane, classify_plane, is_on_few_rows
)
from objective.model cimport (
    Model, estimates_dispersion, estimates_scale, pass_input, run_totals_pass
)
from objective.passes cimport NEWTON_INLIERS, PassInput
from objective.regression cimport Regression, descend
from optimize.trail cimport Trail, open_trail
from runtime.context cimport Context, new_doubles, new_vectors
from runtime.linalg cimport copy
from runtime.status cimport COLLAPSED, CONVERGED, EXACT_FIT, SEPARATED, Status
from simd.lanes cimport index, splat, vec
from starts.adequacy cimport (
    Adequacy, describes_minority, deviance_cap, measure_adequacy, nearly_separates
)
from starts.leverage cimport (
    Leverage, Rivalry, compare_with_rival, has_cloud, mallows_rows, open_leverage
)
from starts.pilots cimport least_squares, set_median_scale, set_scale_of_outliers
from starts.s_estimate cimport MOST_CANDIDATES, Candidate, SSearch, open_s_search, s_estimate
from sums.products cimport total_at
from sums.rows cimport Rows

cdef enum:
    LIKELIHOOD_STARTS = 2  # with all rows, and with Mallows weights
    MOST_STARTS = LIKELIHOOD_STARTS + MOST_CANDIDATES

cdef extern from * nogil:
    const double ROUGH "1e-2"  # a tolerance that is enough to tell two minima apart
    # A fit with a fifth fewer inliers than some start has lost more than noise explains.
    const double KEPT_INLIERS "0.8"
    # A mean that is exponential in x lets a smaller cloud capture a fit than a linear one does.
    const double LINK_CAPTURING_SHARE "0.04"
    const double CLEAR_GAIN "8.0"  # chi-squared on one degree of freedom, at the 0.5% level
    # A first alpha. A larger one could swallow the outliers. Where most responses are tied, their
    # S-scale is 0 and says nothing, so a mild one stands in.
    const double LARGEST_FIRST_ALPHA "4.0"
    const double TIED_FIRST_ALPHA "0.05"


cdef struct Starts:
    Regression* fit
    Model* model
    SSearch s_search
    Subsample sample
    Leverage leverage
    Trail trail
    vec* linked  # the response on the scale of eta

    # Of the current model
    Rows rows  # the sample, on which starts are found and fits are compared
    double cap  # see `deviance_cap`; 0 until it is needed
    Plane plane  # what the S-estimate's inliers lie on, where its scale is 0
    double* thetas  # in the standard basis, and without a variance model
    index count
    bint has_every_start
    double* mallows_theta  # NULL, or the start that is the likelihood's fit with Mallows weights
    Adequacy mallows_adequacy
    double* minima  # the distinct ones that the starts led to at the last beta
    index minimum_count


cdef inline void open_starts(
    Starts* starts, Regression* fit, index p, index q, bint robust
) noexcept nogil:
    cdef Basis* basis = fit.model.basis
    cdef Context* context = fit.model.context
    starts.fit, starts.model = fit, fit.model
    open_subsample(&starts.sample, basis, p, q)
    open_leverage(&starts.leverage, basis, starts.sample.capacity, p)
    if not fit.model.family.location_scale:
        starts.linked = new_vectors(context, basis.rows.groups)
        open_trail(&starts.trail, context, p)
    if robust:
        open_s_search(&starts.s_search, fit.model, &starts.leverage, starts.sample.capacity, p)
        starts.thetas = new_doubles(context, MOST_STARTS * (p + 1))
        starts.minima = new_doubles(context, MOST_STARTS * (p + 1))


cdef inline void forget_starts(Starts* starts) noexcept nogil:
    """For a new model, after `rows` is set."""
    starts.leverage.known, starts.cap, starts.plane = False, 0, MINORITY
    starts.count, starts.minimum_count, starts.mallows_theta = 0, 0, NULL
    starts.fit.min_inlier_share, starts.has_every_start = 0, False


cdef inline Rows linked_rows(Starts* starts, const Rows* rows) noexcept nogil:
    """A Gaussian problem with one sigma, whose fits are rough fits of the real one."""
    cdef Rows result = rows[0]
    cdef index g
    result.q = 0
    if starts.model.family.location_scale:
        return result
    for g in range(rows.groups):
        starts.linked[g] = starts.model.family.link(
            rows.y[g], rows.trials[g] if rows.trials != NULL else splat(1),
            starts.model.basis.data.typical,
        )
        if rows.offset != NULL:
            starts.linked[g] -= rows.offset[g]
    result.y, result.offset = starts.linked, NULL
    return result


cdef inline void set_dispersion(const Model* model, index p, double* theta) noexcept nogil:
    """Turns a fit of the linked rows, which ends with its sigma, into a start for the model."""
    cdef const Family* family = model.family
    if not estimates_dispersion(model):
        theta[p] = model.known_scale if family.location_scale else 1
    elif not family.location_scale:
        # Alpha adds itself to the variance of a log, and itself over p q to that of a log-odds.
        theta[p] = min(model.basis.data.bernoulli_variance * theta[p] ** 2, LARGEST_FIRST_ALPHA)


cdef inline void least_squares_start(
    Starts* starts, const Rows* rows, double* theta
) noexcept nogil:
    cdef Rows linked = linked_rows(starts, rows)
    least_squares(starts.model, &linked, theta)
    set_dispersion(starts.model, rows.p, theta)


cdef inline Status likelihood_start(Starts* starts, const Rows* rows, double* theta) noexcept nogil:
    """Without any variance model."""
    least_squares_start(starts, rows, theta)
    if starts.model.family.location_scale:
        return CONVERGED
    return descend(starts.fit, rows, &starts.model.likelihood, theta, ROUGH)


cdef inline void raise_min_inlier_share(
    Starts* starts, const Rows* rows, const double* theta
) noexcept nogil:
    """A fit is a spike if it has far fewer inliers than some start has."""
    cdef Model* model = starts.model
    if not model.family.spike_prone:
        return
    cdef PassInput at = pass_input(model, model.family, &model.likelihood, theta[rows.p])
    run_totals_pass(model, rows, theta, model.family.passes.newton, &at, model.spare_sums)
    cdef double inliers = model.spare_sums[total_at(rows.p, NEWTON_INLIERS)]
    starts.fit.min_inlier_share = max(
        starts.fit.min_inlier_share, KEPT_INLIERS * (inliers - rows.p) / rows.total_weight)


cdef inline Status find_s_start(Starts* starts, const Rows* all_rows) noexcept nogil:
    """For a location-scale family. If it has not failed, the start is the first of `thetas`."""
    cdef Model* model = starts.model
    cdef double* theta = starts.thetas
    cdef vec* scratch = model.basis.leverage  # the subsample has been drawn
    cdef Rows some = linked_rows(starts, &starts.rows), rows = linked_rows(starts, all_rows)
    cdef Status status = s_estimate(
        &starts.s_search, &some, starts.sample.partial, model.basis.data.typical, theta)
    set_dispersion(model, rows.p, theta)
    starts.count = 1
    if status > EXACT_FIT or not estimates_scale(model):
        return status
    if status == EXACT_FIT and starts.sample.partial:
        status = EXACT_FIT if set_median_scale(model, &rows, scratch, theta) else CONVERGED
    if status == EXACT_FIT:
        starts.plane = classify_plane(model, &rows, theta)
    elif model.basis.data.weight.base != NULL and is_on_few_rows(model, &rows, theta):
        starts.plane = FEW_ROWS
    if starts.plane != MINORITY and starts.plane != NOISELESS:
        set_scale_of_outliers(&rows, scratch, theta)
    return EXACT_FIT if starts.plane == NOISELESS else CONVERGED


cdef inline Adequacy adequacy_of(Starts* starts, const double* theta) noexcept nogil:
    cdef const Family* family = starts.model.family
    if starts.cap == 0:
        starts.cap = deviance_cap(family, &starts.rows)
    return measure_adequacy(
        starts.model.context, family, &starts.rows,
        mallows_rows(&starts.leverage, &starts.rows).weight, starts.cap, theta,
    )


cdef inline Status admissibility(const Starts* starts, const Adequacy* fit) noexcept nogil:
    """Of a robust minimum, outside the location-scale families."""
    cdef const Family* family = starts.model.family
    if describes_minority(fit, &starts.rows):
        return COLLAPSED
    if family.discrete and not family.has_dispersion and starts.mallows_theta != NULL and (
        nearly_separates(fit, &starts.mallows_adequacy, starts.rows.p)
    ):
        return SEPARATED
    return CONVERGED


cdef inline double* add_start(Starts* starts, const double* theta) noexcept nogil:
    cdef double* start = starts.thetas + starts.count * (starts.rows.p + 1)
    copy(start, theta, starts.rows.p + 1)
    starts.count += 1
    raise_min_inlier_share(starts, &starts.rows, start)
    return start


cdef inline void add_s_candidates(Starts* starts) noexcept nogil:
    """Every candidate of the last S-search."""
    cdef const Candidate* candidate
    cdef index i
    for i in range(starts.s_search.count):
        candidate = starts.s_search.candidates + i
        if candidate.status == CONVERGED:
            set_dispersion(starts.model, starts.rows.p, candidate.theta)
            add_start(starts, candidate.theta)


cdef inline void find_narrow_starts(Starts* starts) noexcept nogil:
    """Two likelihood fits, and every candidate of an S-search on the link's scale."""
    cdef double* theta = starts.minima
    cdef Rows some = mallows_rows(&starts.leverage, &starts.rows)
    if likelihood_start(starts, &starts.rows, theta) == CONVERGED:
        add_start(starts, theta)
    if likelihood_start(starts, &some, theta) == CONVERGED:
        starts.mallows_theta = add_start(starts, theta)
    if starts.model.family.informative_link:
        some = linked_rows(starts, &starts.rows)
        s_estimate(&starts.s_search, &some, starts.sample.partial, 1, theta)
        add_s_candidates(starts)


cdef inline void find_wide_starts(Starts* starts) noexcept nogil:
    """The S-estimate on the link's scale, and the narrow family's fit with Mallows weights.

    Both take alpha from the S-scale, since the likelihood's alpha would swallow the outliers.
    """
    cdef Model* model = starts.model
    cdef const Family* family = model.family
    cdef double* theta = starts.minima
    cdef double alpha = TIED_FIRST_ALPHA * model.basis.data.bernoulli_variance
    cdef Rows some = linked_rows(starts, &starts.rows)
    cdef Status status = s_estimate(&starts.s_search, &some, starts.sample.partial, 1, theta)
    if status == CONVERGED:
        set_dispersion(model, some.p, theta)
        alpha = theta[some.p]
    if status <= EXACT_FIT:
        add_start(starts, theta)[some.p] = alpha
    some = mallows_rows(&starts.leverage, &starts.rows)
    model.family = family.narrow
    status = likelihood_start(starts, &some, theta)
    model.family, theta[some.p] = family, alpha
    if status == CONVERGED:
        starts.mallows_theta = add_start(starts, theta)


cdef inline void find_rival_starts(Starts* starts) noexcept nogil:
    if starts.model.family.narrow == NULL:
        find_narrow_starts(starts)
    else:
        find_wide_starts(starts)
    if starts.mallows_theta != NULL:
        starts.mallows_adequacy = adequacy_of(starts, starts.mallows_theta)


cdef inline void find_every_start(Starts* starts) noexcept nogil:
    """After the robust start's search. Only a narrow family has all of its candidates already."""
    if starts.model.family.has_dispersion and not starts.has_every_start:
        add_s_candidates(starts)
    starts.has_every_start = True


cdef inline bint is_captured_from(
    const Starts* starts, const double* theta, const double* rival
) noexcept nogil:
    """The rival rejects a cloud that theta follows, and fits the other rows clearly better."""
    cdef Rivalry rivalry = compare_with_rival(
        &starts.leverage, starts.model.family, &starts.rows, theta, rival)
    return has_cloud(&rivalry, &starts.rows, LINK_CAPTURING_SHARE) and (
        rivalry.gain > CLEAR_GAIN * max(rivalry.dispersion, 1.0))
