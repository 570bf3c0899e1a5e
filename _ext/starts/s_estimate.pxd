# The regression S-estimate with 50% breakdown: the fit with the least s in
# sum(1 - exp(-3 r^2 / 2 s^2)) = (n - p) / 2. It need only land in the right basin.
#
# Candidates are two least-absolute-deviation pilots, one of which ignores remote predictors, and
# the best of many elemental fits. Each takes a few reweighted steps, and the best are polished.

from libc.math cimport INFINITY, exp, fabs

from sums.sweep cimport Block, Rows, entry, new_column, predict, pull_at, sweep, tally_at
from design.basis cimport Basis
from runtime.context cimport Context, new_doubles
from objective.divergences cimport Loss, make_loss
from starts.elemental cimport Subsets, open_subsets, prepare_subsets, subset_count, subset_fit, try_subsets
from families.family cimport GAUSSIAN
from simd.lanes cimport LANES, SPECIALISED, clamp, index, lane, splat, vabs, vec, vmax, vmin
from runtime.linalg cimport conjugate_direction, copy, factor, failed_pivot, largest_entry, solve
from objective.passes cimport Point
from runtime.quantiles cimport lower_median, rough_quantile
from starts.leverage cimport (
    NO_CLOUD, TILTED, Leverage, mallows_rows, measure_tilt, open_leverage
)
from objective.regression cimport Solver, Step, advance, majority, point_at, resolution, reweighted_step

cdef enum:
    PILOTS = 2
    MOST_BEST_SUBSETS = 24


cdef struct Search:
    Solver* solver
    Subsets subsets
    Leverage remote
    Loss welsch
    Loss efficient
    vec* column  # scratch, one value per row
    double* pool  # candidates of p + 1 numbers each: the pilots, then the finalists
    index size
    double* central  # the second pilot, before any step on the remote rows


cdef inline index best_subset_count(index p) noexcept nogil:
    return min(min(2 + p * (p + 6) // 16, <index>MOST_BEST_SUBSETS), subset_count(p))


cdef inline void open_search(Search* search, Solver* solver, index groups, index p) noexcept nogil:
    cdef Context* context = solver.sweeper.context
    search.solver = solver
    search.welsch = make_loss(False, 3, NULL)
    search.efficient = make_loss(False, 1, NULL)
    open_subsets(&search.subsets, context, groups, p)
    open_leverage(&search.remote, solver.basis, groups, p)
    search.column = new_column(context, groups)
    search.pool = new_doubles(context, (PILOTS + MOST_BEST_SUBSETS) * (p + 1))
    search.central = new_doubles(context, p + 1)


cdef inline double* candidate(const Search* search, index p, index number) noexcept nogil:
    return search.pool + number * (p + 1)


cdef inline void set_median_scale(
    const Solver* solver, const Rows* rows, vec* scratch, double* theta
) noexcept nogil:
    """Replaces the guess theta[p] by a scale from the majority's residuals."""
    cdef index g, p = rows.p
    cdef double floor = resolution(solver, p, theta)
    predict(rows, 0, rows.groups, theta, scratch)
    for g in range(rows.groups):
        scratch[g] = vmin(vabs(rows.y[g] - scratch[g]), splat(1e290))
    cdef double bound = rough_quantile(
        scratch, rows.weight, rows.groups, majority(rows) * (1 - 1e-12), 0.7 * theta[p], floor)
    theta[p] = floor if bound <= floor else 1.35 * bound


cdef inline void fill_absolute(const void* context, const Rows* rows, Block* block) noexcept nogil:
    """Reweighted least absolute deviations. The loss is the truncated squares."""
    cdef double inverse_sigma = (<const double*>context)[0]
    cdef vec z, f, loss = splat(0), tally = splat(0)
    cdef index g
    for g in range(block.groups):
        f = rows.weight[block.first + g]
        z = clamp((rows.y[block.first + g] - block.eta[g]) * inverse_sigma, 1e75)
        block.square[g] = f / vmax(vabs(z), splat(0.25))
        block.score[g] = block.square[g] * z
        block.cross[g] = splat(0)
        loss += f * vmin(z * z, splat(1))
        tally += f
    block.loss, block.tally = loss, tally


cdef inline void fit_absolute(Solver* solver, const Rows* rows, double* theta) noexcept nogil:
    """Unlike a redescending loss, this one finds the middle of every small group."""
    cdef double* sums = solver.normal
    cdef index iteration, p = rows.p
    cdef double inverse_sigma, shrink
    for iteration in range(0 if solver.sweeper.context.stopped else 60):
        inverse_sigma = 1 / theta[p]
        sweep(solver.sweeper, rows, theta, fill_absolute, &inverse_sigma, sums)
        factor(p, sums)
        solve(p, sums, sums + pull_at(p), solver.step)
        shrink = min(max(2 * sums[tally_at(p) - 1] / sums[tally_at(p)], 0.1), 1.0)
        advance(p, theta, solver.step, 1, shrink)
        if solver.sweeper.context.stopped or not theta[p] > resolution(solver, p, theta) or (
            iteration >= min(2 + p // 4, <index>10) and shrink > 0.8
        ):
            break


cdef inline void rescue(Search* search, const Rows* rows, double* theta) noexcept nogil:
    """No weighted row depends on some direction. Move along it onto the median of those that do."""
    cdef Solver* solver = search.solver
    cdef double* direction = solver.step
    cdef double* moves = <double*>search.column
    cdef const double* z
    cdef index row, j, count = 0, p = rows.p, pivot = failed_pivot(p, solver.normal)
    cdef double rate, size, residual
    for j in range(p):
        direction[j] = 0
    conjugate_direction(pivot, solver.normal, direction)
    cdef double threshold = 1e-4 * largest_entry(direction, p)
    for row in range(rows.groups * LANES):
        z = entry(rows, row)
        rate, size, residual = 0, 0, (<const double*>rows.y)[row]
        for j in range(p):
            rate += z[j * LANES] * direction[j]
            size = max(size, fabs(z[j * LANES]))
            residual -= z[j * LANES] * theta[j]
        if (<const double*>rows.weight)[row] > 0 and fabs(rate) > threshold * size:
            moves[count] = residual / rate
            count += fabs(moves[count]) < 1e305
    if count:
        rate = lower_median(moves, count)
        for j in range(p):
            theta[j] += rate * direction[j]


cdef inline void refine(
    Search* search, const Rows* rows, double* theta, index steps, index rescues
) noexcept nogil:
    """Reweighted steps, each with a Newton step for the scale, until they are short."""
    cdef Solver* solver = search.solver
    cdef index p = rows.p, done = 0
    cdef double excess, slope, change, floor, length = 1
    cdef Point point
    cdef Step step
    while done < steps and not solver.sweeper.context.stopped:
        point = point_at(solver, GAUSSIAN, &search.welsch, theta[p])
        step = reweighted_step(solver, rows, &point, theta)
        excess = 0.5 * (rows.total_weight + p) - solver.normal[tally_at(p)] - 1.5 * step.decrement
        slope = 3 * solver.normal[pull_at(p) - 1]
        change = excess / max(slope, fabs(excess) + 1e-300)
        advance(p, theta, solver.step, length, exp(change))
        if step.size < 0 and rescues > 0:
            rescue(search, rows, theta)
            rescues -= 1
            continue
        floor = resolution(solver, p, theta)
        done += 1
        if not theta[p] > floor:
            theta[p] = floor
            if length == 1 and done > 1:
                break
            length = 1
        elif 0 <= step.size < 0.01 and fabs(change) < 0.01:
            break
        else:
            # Any factor under 2 still lowers the loss, and this one halves the number of steps.
            length = 1.8 if change > -0.3 else 1
    if not theta[p] + resolution(solver, p, theta) < INFINITY:
        theta[p] = INFINITY


cdef inline bint is_apart(index p, const double* theta, const double* rival) noexcept nogil:
    cdef double distance = 0
    cdef index j
    for j in range(p):
        distance += ((theta[j] - rival[j]) / rival[p]) ** 2
    return distance > 0.25


cdef inline double* best_candidate(
    const Search* search, index p, const double* rival
) noexcept nogil:
    """The least scale; or, with a rival, the least among those clearly apart from it."""
    cdef double* best = NULL
    cdef double* theta
    cdef index i
    for i in range(search.size):
        theta = candidate(search, p, i)
        if (rival == NULL or is_apart(p, theta, rival)) and (best == NULL or theta[p] < best[p]):
            best = theta
    return best


cdef inline void add_best_subsets(
    Search* search, const Rows* rows, const double* pilot
) noexcept nogil:
    cdef Context* context = search.solver.sweeper.context
    cdef vec scores
    cdef double kept[MOST_BEST_SUBSETS]
    cdef index batch, i, k, worst = 0, p = rows.p, count = best_subset_count(p)
    for i in range(count):
        kept[i] = INFINITY
        copy(candidate(search, p, PILOTS + i), pilot, p + 1)
    for batch in range(subset_count(p) // LANES):
        if context.stopped:
            break
        try_subsets(&search.subsets, context, rows, batch * LANES, pilot, &scores)
        for k in range(LANES):
            if lane(scores, k) < kept[worst]:
                kept[worst] = lane(scores, k)
                subset_fit(&search.subsets, p, k, candidate(search, p, PILOTS + worst))
                for i in range(count):
                    worst = i if kept[i] > kept[worst] else worst
    search.size += count


cdef inline bint is_captured(Search* search, const Rows* rows, const double* best) noexcept nogil:
    """Whether the central pilot, which this improves, shows that a remote cloud tilted `best`."""
    cdef Solver* solver = search.solver
    cdef double* rival = search.central
    cdef index p = rows.p
    if not rival[p] < 3 * best[p] or not is_apart(p, rival, best) or (
        measure_tilt(&search.remote, GAUSSIAN, rows, best, rival) == NO_CLOUD
    ):
        return False
    cdef Point point = point_at(solver, GAUSSIAN, &search.efficient, rival[p])
    for _ in range(4):
        reweighted_step(solver, rows, &point, rival)
        advance(p, rival, solver.step, 1, 1)
    set_median_scale(solver, rows, search.column, rival)
    return measure_tilt(&search.remote, GAUSSIAN, rows, best, rival) == TILTED


cdef inline double* s_estimate(Search* search, const Rows* rows, bint sampled) noexcept nogil:
    """Returns the best of the pool. Its scale is at most `resolution` if the fit is exact."""
    cdef Solver* solver = search.solver
    cdef const Basis* basis = solver.basis
    cdef index i, p = rows.p, steps = 2 if p <= SPECIALISED else 3
    cdef double* theta = candidate(search, p, 0)
    cdef Rows central = mallows_rows(&search.remote, rows)
    for i in range(p):
        theta[i] = 0
    theta[p] = basis.data.typical if solver.family == GAUSSIAN else 1
    set_median_scale(solver, rows, search.column, theta)
    copy(candidate(search, p, 1), theta, p + 1)
    search.size = 1
    if theta[p] > resolution(solver, p, theta):
        search.size = PILOTS
        for i in range(PILOTS):
            theta = candidate(search, p, i)
            fit_absolute(solver, <const Rows*>&central if i else rows, theta)
            set_median_scale(solver, rows, search.column, theta)
            copy(search.central, theta, p + 1)
            refine(search, rows, theta, steps, 2)
        prepare_subsets(
            &search.subsets, rows, sampled or basis.data.weight.base != NULL,
            <index>rows.total_weight if sampled else basis.data.live,
        )
        add_best_subsets(search, rows, best_candidate(search, p, NULL))
        for i in range(PILOTS, search.size):
            theta = candidate(search, p, i)
            set_median_scale(solver, rows, search.column, theta)
            refine(search, rows, theta, steps, 2)

    cdef double* best = best_candidate(search, p, NULL)
    cdef double* second = best_candidate(search, p, best)
    cdef bint contested = second != NULL and second[p] < 1.25 * best[p]
    refine(search, rows, best, 60, p)
    if contested:
        refine(search, rows, second, 60, p)
        best = second if second[p] < best[p] else best
    if search.size > 1 and is_captured(search, rows, best):
        copy(best, search.central, p + 1)

    # With exactly half of the spare rows on the fit, every small scale solves the equation.
    cdef double scale = best[p]
    set_median_scale(solver, rows, search.column, best)
    if best[p] > resolution(solver, p, best):
        best[p] = scale
    return best
