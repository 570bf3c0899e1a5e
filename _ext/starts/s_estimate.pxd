# The regression S-estimate with 50% breakdown: the fit with the least s in
# sum(1 - exp(-3 r^2 / 2 s^2)) = (n - p) / 2. It need only land in the right basin.
#
# Candidates are two least-absolute-deviation pilots, one of which ignores high leverage, and the
# best of many elemental fits. Each takes a few reweighted steps, and the best are polished.

from libc.math cimport INFINITY, exp, fabs

from design.dataset cimport Dataset
from objective.divergences cimport Loss, dpd_loss
from objective.model cimport (
    IrlsStep, Model, irls_step, pass_input, resolution, shift, weighted_squares
)
from objective.passes cimport PassInput
from runtime.context cimport Context, new_doubles, new_vectors
from runtime.linalg cimport conjugate_direction, copy, failed_pivot, largest_entry
from runtime.quantiles cimport lower_median
from runtime.status cimport CONVERGED, EXACT_FIT, NOT_CONVERGED, Status
from simd.lanes cimport LANES, SPECIALISED, index, lane, vec
from simd.vecmath cimport NEAR_INFINITY, NEAR_ZERO
from starts.elemental cimport (
    Subsets, load_pilot, open_subsets, prepare_subsets, subset_count, subset_fit, try_subsets
)
from starts.leverage cimport Leverage, Rivalry, compare_with_rival, has_cloud, mallows_rows
from starts.pilots cimport least_absolute_deviations, set_median_scale
from sums.rough cimport RoughRows, load_rough_rows, open_rough_rows
from sums.rows cimport Rows, at_row, design_row

cdef enum:
    PILOTS = 2
    MOST_BEST_SUBSETS = 24  # more find nothing further in the breakdown tests
    MOST_CANDIDATES = PILOTS + MOST_BEST_SUBSETS
    MOST_POLISHING_STEPS = 60  # ten are usual; a scale that falls to rounding takes about 40
    QUICK_STEPS = 2  # rank the candidates, as in Salibian-Barrera and Yohai's fast-S
    QUICK_RESCUES = 2  # directions that a candidate may repair before it is ranked
    RIVAL_STEPS = 4  # bring a pilot near enough to an efficient fit to be compared

cdef extern from * nogil:
    const double WELSCH_POWER "3.0"  # at which half of the loss is spent on clean normal rows
    const double RIVAL_POWER "1.0"  # still rejects a cloud, and is 65% efficient
    const double SETTLED "0.01"  # sigmas: far inside a basin
    # Any stretch under 2 still lowers the loss, and this one halves the number of steps. It is
    # unsafe while the scale falls fast.
    const double STRETCH "1.8"
    const double FAST_FALL "-0.3"
    const double APART "0.5"  # sigmas between two fits, on average, in different basins
    const double CONTESTED "1.25"  # polishing can gain this much on a rival's scale
    const double HOPELESS "3.0"  # a pilot with so many times the best scale fits nothing well
    const double CAPTURING_SHARE "0.08"  # a smaller cloud cannot capture an S-estimate
    const double INVOLVED "1e-4"  # a row's share in a direction, beyond rounding


cdef struct Candidate:
    double* theta  # ends with s
    Status status  # CONVERGED, or NOT_CONVERGED if its numbers overflowed


cdef struct SSearch:
    Model* model
    Subsets subsets
    Leverage* leverage
    Loss welsch
    Loss rival_loss
    vec* column  # scratch, one value per row
    Candidate candidates[MOST_CANDIDATES]  # the pilots, then the best subsets
    index count
    double* mallows_pilot  # before any step on the rows of high leverage


cdef inline index best_subset_count(index p) noexcept nogil:
    """More with more columns, where a subset's first score says less."""
    return min(min(2 + p * (p + 6) // 16, <index>MOST_BEST_SUBSETS), subset_count(p))


cdef inline void open_s_search(
    SSearch* search, Model* model, Leverage* leverage, index groups, index p
) noexcept nogil:
    cdef Context* context = model.context
    cdef double* thetas = new_doubles(context, MOST_CANDIDATES * (p + 1))
    cdef index i
    search.model, search.leverage = model, leverage
    search.welsch = dpd_loss(WELSCH_POWER)
    search.rival_loss = dpd_loss(RIVAL_POWER)
    open_rough_rows(&model.rough, context, groups, p)
    open_subsets(&search.subsets, context, groups, p)
    search.column, search.mallows_pilot = new_vectors(context, groups), new_doubles(context, p + 1)
    if not context.stopped:
        for i in range(MOST_CANDIDATES):
            search.candidates[i].theta = thetas + i * (p + 1)


cdef inline void rescue(SSearch* search, const Rows* rows, double* theta) noexcept nogil:
    """No weighted row depends on some direction. Move along it onto the median of those that do."""
    cdef Model* model = search.model
    cdef double* direction = model.irls_direction
    cdef double* moves = <double*>search.column
    cdef const double* z
    cdef index row, j, count = 0, p = rows.p, pivot = failed_pivot(p, model.irls_sums)
    cdef double rate, size, residual
    for j in range(p):
        direction[j] = 0
    conjugate_direction(pivot, model.irls_sums, direction)
    cdef double threshold = INVOLVED * largest_entry(direction, p)
    for row in range(rows.groups * LANES):
        z = design_row(rows, row)
        rate, size, residual = 0, 0, at_row(rows.y, row)
        for j in range(p):
            rate += z[j * LANES] * direction[j]
            size = max(size, fabs(z[j * LANES]))
            residual -= z[j * LANES] * theta[j]
        if at_row(rows.weight, row) > 0 and fabs(rate) > threshold * size:
            moves[count] = residual / rate
            count += fabs(moves[count]) < NEAR_INFINITY
    if count:
        shift(p, theta, direction, lower_median(moves, count))


cdef inline void refine(
    SSearch* search, const Rows* rows, Candidate* candidate, index steps, index rescues
) noexcept nogil:
    """Reweighted steps, each with a Newton step for log s, until they are short."""
    cdef Model* model = search.model
    cdef double* theta = candidate.theta
    cdef index p = rows.p, done = 0
    cdef double excess, change, least, length = 1
    cdef PassInput at
    cdef IrlsStep step
    while done < steps and not model.context.stopped:
        at = pass_input(model, model.gaussian, &search.welsch, theta[p])
        step = irls_step(model, rows, &at, theta, model.irls_direction)
        # By how much the left side of the equation for s will exceed the right, after the step.
        excess = 0.5 * (
            rows.total_weight + p - WELSCH_POWER * step.decrement) - step.robustness_weight
        change = excess / max(WELSCH_POWER * weighted_squares(&step), fabs(excess) + NEAR_ZERO)
        shift(p, theta, model.irls_direction, length * theta[p])
        theta[p] *= exp(change)
        if not step.exists and rescues > 0:
            rescue(search, rows, theta)
            rescues -= 1
            continue
        least = resolution(model, p, theta)
        done += 1
        if not theta[p] > least:
            theta[p] = least  # an exact fit, unless a stretched or a first step only passed one
            if length == 1 and done > 1:
                break
            length = 1
        elif step.exists and step.size < SETTLED and fabs(change) < SETTLED:
            break
        else:
            length = STRETCH if change > FAST_FALL else 1
    candidate.status = (
        CONVERGED if theta[p] + resolution(model, p, theta) < INFINITY else NOT_CONVERGED)


cdef inline bint is_apart(index p, const double* theta, const double* rival) noexcept nogil:
    cdef double distance = 0
    cdef index j
    for j in range(p):
        distance += ((theta[j] - rival[j]) / rival[p]) ** 2
    return distance > APART * APART


cdef inline Candidate* best_candidate(SSearch* search, index p, const double* rival) noexcept nogil:
    """The least scale; or, with a rival, the least among those apart from it. NULL for none."""
    cdef Candidate* best = NULL
    cdef Candidate* each
    cdef index i
    for i in range(search.count):
        each = search.candidates + i
        if each.status == CONVERGED and (rival == NULL or is_apart(p, each.theta, rival)) and (
            best == NULL or each.theta[p] < best.theta[p]
        ):
            best = each
    return best


cdef inline void refine_quickly(
    SSearch* search, const Rows* rows, Candidate* candidate
) noexcept nogil:
    """Wide models take one more step."""
    refine(search, rows, candidate, QUICK_STEPS + (rows.p > SPECIALISED), QUICK_RESCUES)
    search.count += 1


cdef inline void add_pilots(SSearch* search, const Rows* rows, const double* origin) noexcept nogil:
    cdef Rows mallows = mallows_rows(search.leverage, rows)
    cdef double* theta
    cdef index i, p = rows.p
    search.count = 0
    for i in range(PILOTS):
        theta = search.candidates[i].theta
        copy(theta, origin, p + 1)
        least_absolute_deviations(search.model, <const Rows*>&mallows if i else rows, theta)
        set_median_scale(search.model, rows, search.column, theta)
        if i:
            copy(search.mallows_pilot, theta, p + 1)
        refine_quickly(search, rows, search.candidates + i)


cdef inline void choose_subsets(
    SSearch* search, const Rows* rows, bint sampled, const double* pilot
) noexcept nogil:
    """The best elemental fits become the candidates after the pilots."""
    cdef const Dataset* data = search.model.basis.data
    cdef Context* context = search.model.context
    cdef Candidate* kept = search.candidates + PILOTS
    cdef RoughRows* rough = &search.model.rough
    cdef vec scores
    cdef double kept_scores[MOST_BEST_SUBSETS]
    cdef index batch, i, k, worst = 0, p = rows.p, count = best_subset_count(p)
    prepare_subsets(
        &search.subsets, rows, sampled or data.weight.base != NULL,
        <index>rows.total_weight if sampled else data.live,
    )
    if rough.loaded:
        load_pilot(rough, rows, pilot, search.column)
    for i in range(count):
        kept_scores[i] = INFINITY
        copy(kept[i].theta, pilot, p + 1)
    for batch in range(subset_count(p) // LANES):
        if context.stopped:
            break
        try_subsets(&search.subsets, context, rows, rough, batch * LANES, pilot, &scores)
        for k in range(LANES):
            if lane(scores, k) < kept_scores[worst]:
                kept_scores[worst] = lane(scores, k)
                subset_fit(&search.subsets, p, k, kept[worst].theta)
                for i in range(count):
                    worst = i if kept_scores[i] > kept_scores[worst] else worst


cdef inline void add_best_subsets(
    SSearch* search, const Rows* rows, bint sampled, const double* pilot
) noexcept nogil:
    cdef Candidate* kept = search.candidates + PILOTS
    cdef index i, count = best_subset_count(rows.p)
    choose_subsets(search, rows, sampled, pilot)
    for i in range(count):
        set_median_scale(search.model, rows, search.column, kept[i].theta)
        refine_quickly(search, rows, kept + i)


cdef inline Candidate* polish_best(SSearch* search, const Rows* rows) noexcept nogil:
    """The best candidate, and its rival if that is close. NULL if every candidate has failed."""
    cdef index p = rows.p
    cdef Candidate* best = best_candidate(search, p, NULL)
    cdef Candidate* second
    cdef bint contested
    while best != NULL:
        second = best_candidate(search, p, best.theta)
        contested = second != NULL and second.theta[p] < CONTESTED * best.theta[p]
        refine(search, rows, best, MOST_POLISHING_STEPS, p)
        if contested:
            refine(search, rows, second, MOST_POLISHING_STEPS, p)
            if second.status == CONVERGED and second.theta[p] < best.theta[p]:
                return second
        if best.status == CONVERGED:
            break
        best = best_candidate(search, p, NULL)
    return best


cdef inline bint is_tilted(
    SSearch* search, const Rows* rows, const double* theta, const double* rival
) noexcept nogil:
    """Whether theta follows a remote cloud that the rival rejects, and fits the others worse."""
    mallows_rows(search.leverage, rows)
    cdef Rivalry rivalry = compare_with_rival(
        search.leverage, search.model.gaussian, rows, theta, rival)
    # Were theta right, the gain would be chi-squared on p degrees of freedom, times about 2.5
    # for the inefficiency of an S-estimate. The bound is far into that tail.
    return has_cloud(&rivalry, rows, CAPTURING_SHARE) and (
        rivalry.gain > rivalry.dispersion * (4 * rows.p + 20))


cdef inline bint is_captured(SSearch* search, const Rows* rows, const double* best) noexcept nogil:
    """Whether the Mallows pilot, which this improves, shows that a remote cloud tilted `best`."""
    cdef Model* model = search.model
    cdef double* rival = search.mallows_pilot
    cdef index p = rows.p
    if not rival[p] < HOPELESS * best[p] or not is_apart(p, rival, best):
        return False
    mallows_rows(search.leverage, rows)
    cdef Rivalry rivalry = compare_with_rival(search.leverage, model.gaussian, rows, best, rival)
    if not has_cloud(&rivalry, rows, CAPTURING_SHARE):
        return False
    cdef PassInput at = pass_input(model, model.gaussian, &search.rival_loss, rival[p])
    for _ in range(RIVAL_STEPS):
        irls_step(model, rows, &at, rival, model.irls_direction)
        shift(p, rival, model.irls_direction, rival[p])
    set_median_scale(model, rows, search.column, rival)
    return is_tilted(search, rows, best, rival)


cdef inline Status s_estimate(
    SSearch* search, const Rows* rows, bint sampled, double typical, double* theta
) noexcept nogil:
    """`typical` is the size of y. EXACT_FIT means that the majority of the rows lies on theta."""
    cdef Model* model = search.model
    cdef index j, p = rows.p
    cdef Candidate* best = search.candidates
    for j in range(p):
        theta[j] = 0
    theta[p] = typical
    cdef bint searched = not set_median_scale(model, rows, search.column, theta)
    if searched:
        if not model.basis.has_far_rows and not model.context.stopped:
            load_rough_rows(&model.rough, rows)
        add_pilots(search, rows, theta)
        best = best_candidate(search, p, NULL)
        add_best_subsets(search, rows, sampled, theta if best == NULL else best.theta)
    else:
        copy(best.theta, theta, p + 1)
        best.status, search.count = CONVERGED, 1

    best = polish_best(search, rows)
    model.rough.loaded = False
    if best == NULL:
        return NOT_CONVERGED
    if searched and is_captured(search, rows, best.theta):
        copy(best.theta, search.mallows_pilot, p + 1)

    # With exactly half of the spare rows on the fit, every small scale solves the equation.
    cdef double scale = best.theta[p]
    cdef bint exact = set_median_scale(model, rows, search.column, best.theta)
    if not exact:
        best.theta[p] = scale
    copy(theta, best.theta, p + 1)
    return EXACT_FIT if exact else CONVERGED
