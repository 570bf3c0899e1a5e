# Where descents begin: the maximum likelihood fit, the S-estimate, and for the other families a
# contest between several outlier-resistant starts.

from libc.math cimport INFINITY, fabs

from sums.sweep cimport Rows, loss_at, new_column, predict, tally_at
from design.basis cimport Basis
from runtime.context cimport Context, new_doubles
from optimize.newton cimport descend
from objective.divergences cimport Loss, make_loss
from families.family cimport BERNOULLI, GAUSSIAN, can_collapse, linked
from simd.lanes cimport LANES, index, splat, vec
from runtime.linalg cimport copy
from objective.passes cimport Point, fill_newton
from runtime.quantiles cimport lower_median
from starts.leverage cimport TILTED, mallows_rows, measure_tilt
from starts.s_estimate cimport (
    MOST_BEST_SUBSETS, PILOTS, Search, candidate, open_search, s_estimate, set_median_scale
)
from objective.regression cimport (
    CONVERGED, Solver, Status, has_free_scale, least_squares, point_at, resolution,
    rests_on_few_rows, visit_rows,
)
from design.subsample cimport Subsample, open_subsample, sampled_rows

cdef enum:
    MOST_STARTS = PILOTS + MOST_BEST_SUBSETS + 2


cdef struct Starts:
    Solver* solver
    Search search
    Subsample sample
    Loss likelihood
    vec* linked  # the response on the scale of eta
    Rows rows  # that the starts were found on
    double* thetas  # in the standard basis
    index count
    double* trials  # the distinct minima that they led to at the last beta
    index found


cdef inline void open_starts(Starts* starts, Solver* solver, index p, bint robust) noexcept nogil:
    cdef Basis* basis = solver.basis
    cdef Context* context = basis.data.context
    starts.solver = solver
    starts.likelihood = make_loss(False, 0, NULL)
    if solver.family != GAUSSIAN:
        starts.linked = new_column(context, basis.rows.groups)
    if robust:
        open_subsample(&starts.sample, basis, p)
        open_search(&starts.search, solver, starts.sample.capacity, p)
        starts.thetas = new_doubles(context, MOST_STARTS * (p + 1))
        starts.trials = new_doubles(context, MOST_STARTS * (p + 1))


cdef inline Rows linked_rows(Starts* starts, const Rows* rows) noexcept nogil:
    """A Gaussian problem whose fits are rough fits of the real one."""
    cdef Rows result = rows[0]
    cdef index g
    for g in range(rows.groups):
        starts.linked[g] = linked(
            starts.solver.family, rows.y[g], rows.trials[g] if rows.trials != NULL else splat(1),
            starts.solver.basis.data.typical,
        )
        if rows.offset != NULL:
            starts.linked[g] -= rows.offset[g]
    result.y, result.offset = starts.linked, NULL
    return result


cdef inline void rough_likelihood_fit(
    Starts* starts, const Rows* rows, double* theta
) noexcept nogil:
    """Least squares: the answer for the Gaussian, and a place to descend from for the others."""
    cdef Solver* solver = starts.solver
    cdef Rows gaussian = rows[0] if solver.family == GAUSSIAN else linked_rows(starts, rows)
    least_squares(solver, &gaussian, &starts.likelihood, theta)
    if not has_free_scale(solver):
        theta[rows.p] = solver.fixed_scale if solver.family == GAUSSIAN else 1


cdef inline void raise_min_inlier_share(Starts* starts, const Rows* rows, const double* theta) noexcept nogil:
    """A fit has collapsed if it describes far fewer rows than some start does."""
    cdef Solver* solver = starts.solver
    cdef Point point = point_at(solver, solver.family, &starts.likelihood, 1)
    if can_collapse(solver.family):
        visit_rows(solver, rows, theta, fill_newton, &point, solver.normal)
        solver.min_inlier_share = max(
            solver.min_inlier_share, 0.8 * (solver.normal[tally_at(rows.p)] - rows.p) / rows.total_weight)


cdef inline Status likelihood_start(Starts* starts, const Rows* rows, double* theta) noexcept nogil:
    rough_likelihood_fit(starts, rows, theta)
    if starts.solver.family == GAUSSIAN:
        return CONVERGED
    return descend(starts.solver, rows, &starts.likelihood, theta, 1e-2)


cdef inline void add_start(Starts* starts, const double* theta) noexcept nogil:
    cdef index p = starts.rows.p
    cdef double* start = starts.thetas + starts.count * (p + 1)
    copy(start, theta, p)
    start[p] = 1
    starts.count += 1
    raise_min_inlier_share(starts, &starts.rows, start)


cdef inline void set_scale_of_the_rest(
    const Rows* rows, vec* scratch, double* theta
) noexcept nogil:
    """The median residual of the outliers, where a few heavy rows have left no others."""
    cdef double* distances = <double*>scratch
    cdef double distance
    cdef index row, count = 0
    predict(rows, 0, rows.groups, theta, scratch)
    for row in range(rows.groups * LANES):
        distance = fabs((<const double*>rows.y)[row] - distances[row])
        if (<const double*>rows.weight)[row] > 0 and 3 * theta[rows.p] < distance < 1e290:
            distances[count] = distance
            count += 1
    if count:
        theta[rows.p] = 1.4826 * lower_median(distances, count)


cdef inline void find_robust_starts(Starts* starts, const Rows* rows) noexcept nogil:
    cdef Solver* solver = starts.solver
    cdef Search* search = &starts.search
    cdef double* theta = starts.thetas
    cdef index i, p = rows.p
    cdef Rows subset
    starts.rows = sampled_rows(&starts.sample, rows)
    if solver.family == GAUSSIAN:
        copy(theta, s_estimate(search, &starts.rows, starts.sample.partial), p + 1)
        if not has_free_scale(solver):
            theta[p] = solver.fixed_scale
            return
        if starts.sample.partial and theta[p] <= resolution(solver, p, theta):
            set_median_scale(solver, rows, solver.basis.row_weight, theta)
        if (
            solver.basis.data.weight.base != NULL or theta[p] <= resolution(solver, p, theta)
        ) and rests_on_few_rows(solver, rows, theta):
            set_scale_of_the_rest(rows, solver.basis.row_weight, theta)
        return

    starts.count = starts.found = 0
    for i in range(2):
        subset = mallows_rows(&search.remote, &starts.rows) if i else starts.rows
        if likelihood_start(starts, &subset, starts.trials) == CONVERGED:
            add_start(starts, starts.trials)
    if solver.family != BERNOULLI:
        subset = linked_rows(starts, &starts.rows)
        s_estimate(search, &subset, starts.sample.partial)
        for i in range(search.size):
            if candidate(search, p, i)[p] < INFINITY:
                add_start(starts, candidate(search, p, i))


cdef inline bint same_minimum(index p, const double* a, const double* b) noexcept nogil:
    cdef index j
    for j in range(p):
        if fabs(a[j] - b[j]) > 0.01:
            return False
    return True


cdef inline index best_minima(
    Starts* starts, const Loss* loss, bint warm, double* best, double* second
) noexcept nogil:
    """Descends roughly from every start. Returns how many distinct minima it kept, at most two.

    As beta falls, minima merge, and the one that appears is the likelihood's. So where every start
    agreed at the last beta, a `warm` search tries only that minimum and the two likelihoods.
    """
    cdef Solver* solver = starts.solver
    cdef double values[MOST_STARTS]
    cdef double* minima[MOST_STARTS]  # lowest first
    cdef double* theta
    cdef index i, place, found = 0, p = starts.rows.p
    cdef bint carried = warm and starts.found == 1
    cdef bint known
    for i in range(min(starts.count, <index>2) + 1 if carried else starts.count):
        theta = starts.trials + found * (p + 1)
        if i >= carried:
            copy(theta, starts.thetas + (i - carried) * (p + 1), p + 1)
        known = descend(solver, &starts.rows, loss, theta, 1e-2) != CONVERGED
        for place in range(found):
            known |= same_minimum(p, theta, minima[place])
        if known:
            continue
        place = found
        found += 1
        while place > 0 and solver.hessian[loss_at(p)] < values[place - 1]:
            values[place], minima[place] = values[place - 1], minima[place - 1]
            place -= 1
        values[place], minima[place] = solver.hessian[loss_at(p)], theta

    starts.found = found
    for i in range(1, found):
        if TILTED == measure_tilt(
            &starts.search.remote, solver.family, &starts.rows, minima[0], minima[i]
        ):
            minima[0], found = minima[i], 1
            break
    for i in range(min(found, <index>2)):
        copy(second if i else best, minima[i], p + 1)
    return min(found, <index>2)
