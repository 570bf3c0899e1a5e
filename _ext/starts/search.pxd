# Where descents begin. A location-scale family has one robust start, the S-estimate. The others
# have several, and the lowest of the minima that they lead to wins.

from libc.math cimport fabs

from design.basis cimport Basis
from design.subsample cimport Subsample, open_subsample, sampled_rows
from objective.divergences cimport Loss
from objective.exact_fit cimport rests_on_few_rows
from objective.model cimport Model, estimates_dispersion, estimates_scale, pass_input, run_pass
from objective.passes cimport NEWTON_INLIERS, PassInput
from objective.regression cimport Regression, descend
from runtime.context cimport Context, new_doubles, new_vectors
from runtime.linalg cimport copy
from runtime.status cimport CONVERGED, EXACT_FIT, Status
from simd.lanes cimport index, splat, vec
from starts.leverage cimport Rivalry, compare_with_rival, has_cloud, mallows_rows
from starts.pilots cimport least_squares, set_median_scale, set_scale_of_outliers
from starts.s_estimate cimport MOST_CANDIDATES, SSearch, open_s_search, s_estimate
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
    const double CLOUD_SHARE "0.04"
    const double CLEAR_GAIN "8.0"  # chi-squared on one degree of freedom, at the 0.5% level


cdef struct Starts:
    Regression* fit
    Model* model
    SSearch s_search
    Subsample sample
    vec* linked  # the response on the scale of eta
    Rows rows  # that the starts were found on
    double* thetas  # in the standard basis
    index count
    double* minima  # the distinct ones that they led to at the last beta
    index minimum_count


cdef inline void open_starts(Starts* starts, Regression* fit, index p, bint robust) noexcept nogil:
    cdef Basis* basis = fit.model.basis
    cdef Context* context = fit.model.context
    starts.fit, starts.model = fit, fit.model
    if not fit.model.family.location_scale:
        starts.linked = new_vectors(context, basis.rows.groups)
    if robust:
        open_subsample(&starts.sample, basis, p)
        open_s_search(&starts.s_search, fit.model, starts.sample.capacity, p)
        starts.thetas = new_doubles(context, MOST_STARTS * (p + 1))
        starts.minima = new_doubles(context, MOST_STARTS * (p + 1))


cdef inline Rows linked_rows(Starts* starts, const Rows* rows) noexcept nogil:
    """A Gaussian problem whose fits are rough fits of the real one."""
    cdef Rows result = rows[0]
    cdef index g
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
    if not estimates_dispersion(model):
        theta[p] = model.known_scale if model.family.location_scale else 1


cdef inline void least_squares_start(
    Starts* starts, const Rows* rows, double* theta
) noexcept nogil:
    cdef Rows linked = linked_rows(starts, rows)
    least_squares(starts.model, &linked, theta)
    set_dispersion(starts.model, rows.p, theta)


cdef inline Status likelihood_start(Starts* starts, const Rows* rows, double* theta) noexcept nogil:
    least_squares_start(starts, rows, theta)
    if starts.model.family.location_scale:
        return CONVERGED
    return descend(starts.fit, rows, &starts.model.likelihood, theta, ROUGH)


cdef inline void raise_min_inlier_share(
    Starts* starts, const Rows* rows, const double* theta
) noexcept nogil:
    """A fit has collapsed if it has far fewer inliers than some start has."""
    cdef Model* model = starts.model
    if model.family.location_scale or not model.family.unbounded_density:
        return
    cdef PassInput at = pass_input(model, model.family, &model.likelihood, theta[rows.p])
    run_pass(model, rows, theta, model.family.passes.newton, &at, model.spare_sums)
    cdef double inliers = model.spare_sums[total_at(rows.p, NEWTON_INLIERS)]
    starts.fit.min_inlier_share = max(
        starts.fit.min_inlier_share, KEPT_INLIERS * (inliers - rows.p) / rows.total_weight)


cdef inline Status find_s_start(Starts* starts, const Rows* rows) noexcept nogil:
    """For a location-scale family. If it has not failed, the start is the first of `thetas`."""
    cdef Model* model = starts.model
    cdef double* theta = starts.thetas
    cdef vec* scratch = model.basis.leverage  # the subsample has been drawn
    starts.rows = sampled_rows(&starts.sample, rows)
    cdef Status status = s_estimate(
        &starts.s_search, &starts.rows, starts.sample.partial, model.basis.data.typical, theta)
    set_dispersion(model, rows.p, theta)
    if status > EXACT_FIT or not estimates_scale(model):
        return status
    if status == EXACT_FIT and starts.sample.partial:
        status = EXACT_FIT if set_median_scale(model, rows, scratch, theta) else CONVERGED
    if (status == EXACT_FIT or model.basis.data.weight.base != NULL) and (
        rests_on_few_rows(model, rows, theta)
    ):
        set_scale_of_outliers(rows, scratch, theta)
        return CONVERGED
    return status


cdef inline void add_start(Starts* starts, const double* theta) noexcept nogil:
    cdef double* start = starts.thetas + starts.count * (starts.rows.p + 1)
    copy(start, theta, starts.rows.p + 1)
    starts.count += 1
    raise_min_inlier_share(starts, &starts.rows, start)


cdef inline void find_rival_starts(Starts* starts, const Rows* rows) noexcept nogil:
    """For the other families: two likelihood fits, and the S-search's candidates on the link."""
    cdef SSearch* search = &starts.s_search
    cdef double* theta = starts.minima
    cdef index i
    cdef Rows some
    starts.rows = sampled_rows(&starts.sample, rows)
    starts.count = starts.minimum_count = 0
    for i in range(LIKELIHOOD_STARTS):
        some = mallows_rows(&search.leverage, &starts.rows) if i else starts.rows
        if likelihood_start(starts, &some, theta) == CONVERGED:
            add_start(starts, theta)
    if starts.model.family.informative_link:
        some = linked_rows(starts, &starts.rows)
        s_estimate(search, &some, starts.sample.partial, 1, theta)
        for i in range(search.count):
            if search.candidates[i].status == CONVERGED:
                set_dispersion(starts.model, rows.p, search.candidates[i].theta)
                add_start(starts, search.candidates[i].theta)


cdef inline bint is_same_minimum(index p, const double* a, const double* b) noexcept nogil:
    cdef index j
    for j in range(p):
        if fabs(a[j] - b[j]) > ROUGH:
            return False
    return True


cdef inline bint is_captured(
    const Starts* starts, const double* theta, const double* rival
) noexcept nogil:
    """The rival rejects a cloud that theta follows, and fits the other rows clearly better."""
    cdef Rivalry rivalry = compare_with_rival(
        &starts.s_search.leverage, starts.model.family, &starts.rows, theta, rival)
    return has_cloud(&rivalry, &starts.rows, CLOUD_SHARE) and (
        rivalry.gain > CLEAR_GAIN * max(rivalry.dispersion, 1.0))


cdef inline index best_minima(
    Starts* starts, const Loss* loss, bint warm, double* best, double* second
) noexcept nogil:
    """Descends roughly from every start. Returns how many distinct minima it kept, at most two.

    As beta falls, minima merge, and the one that appears is the likelihood's. So where every start
    agreed at the last beta, a `warm` search tries only that minimum and the likelihood fits.
    """
    cdef double losses[MOST_STARTS]
    cdef double* ranked[MOST_STARTS]  # lowest first
    cdef double* theta
    cdef double reached
    cdef index i, place, found = 0, p = starts.rows.p
    cdef bint known, carried = warm and starts.minimum_count == 1
    for i in range(min(starts.count, <index>LIKELIHOOD_STARTS) + 1 if carried else starts.count):
        theta = starts.minima + found * (p + 1)
        if i >= carried:
            copy(theta, starts.thetas + (i - carried) * (p + 1), p + 1)
        known = descend(starts.fit, &starts.rows, loss, theta, ROUGH) != CONVERGED
        for place in range(found):
            known |= is_same_minimum(p, theta, ranked[place])
        if known:
            continue
        place, reached = found, starts.fit.optimiser.last.loss
        found += 1
        while place > 0 and reached < losses[place - 1]:
            losses[place], ranked[place] = losses[place - 1], ranked[place - 1]
            place -= 1
        losses[place], ranked[place] = reached, theta

    starts.minimum_count = found
    for i in range(1, found):
        if is_captured(starts, ranked[0], ranked[i]):
            ranked[0], found = ranked[i], 1
            break
    for i in range(min(found, <index>2)):
        copy(second if i else best, ranked[i], p + 1)
    return min(found, <index>2)
