# A team's rough fits along one grid of beta, in single precision.
#
# Each lane moves to its next beta as soon as it has converged, so none waits for another. It takes
# safe Newton steps, or reweighted ones far from a minimum. At a saddle, or if its loss rises, the
# general solver makes that one fit.

from fitting.descent cimport RANKING_TOLERANCE
from fitting.path_state cimport BetaPath, model_rows
from fitting.plan cimport PathPoint
from lockstep.history cimport History, clear_history, extrapolate, remember
from lockstep.limits cimport BLOCK_ROWS, LEAST_SIGMA
from lockstep.single_sums cimport (
    ALL_PARTS, Bell, LaneStep, RowWeights, StandardFit, System, Table, Terms, add_products,
    clear_system, conjugate_lanes, find_residuals, make_bell, solve_lanes, standardise, weigh,
    weighted_terms,
)
from lockstep.team cimport (
    RoughFit, Team, Theta, enter_member, is_set, read_lane, take_where, write_lane
)
from objective.divergences cimport Loss
from objective.gaussian_passes cimport INLIER_BOUND, integral_score, squared_centre
from objective.regression cimport (
    GENTLE_FALL, LARGEST_SCALE_RATIO, SAFE_DECREMENT, SAFE_SCALE_STEP, SCALED_FLAT_SIZE,
    SCALED_RADIUS, STEEP_FALL, descend,
)
from optimize.newton cimport FAR_SIZE, SURE_SIZE
from runtime.linalg cimport packed
from runtime.status cimport COLLAPSED, CONVERGED, NOT_CONVERGED, Status
from simd.lanes cimport ABREAST, by_size, in_runs, index, inlined
from simd.singles cimport (
    SINGLE_LANES, is_any, is_less, lanes_of, splat, vabs, vec, vexp, vmax, vsqrt, where, where_less
)
from sums.rows cimport Rows, majority_of

cdef enum:
    MOST_STEPS = 16  # at one beta; most fits take two
    MOST_STEPS_ON_A_MINORITY = 3  # the general solver ends a collapse sooner

cdef extern from * nogil:
    # That last step is taken, and one more in double precision, which leaves about its cube.
    const double SINGLE_TOLERANCE "7e-4"
    const double SINGLE_LOSS_ROUNDING "2e-6"  # relative, in single precision


cdef struct LaneLoss:
    # A `Loss` for each lane, since each is at its own beta.
    vec power
    vec log_one_plus
    vec centre  # see `squared_centre`
    vec integral_score  # summed over the rows
    vec unit_exponent


cdef struct Walk:
    # Where each lane is along the grid, which is the plan's points first .. end - 1.
    index first
    index end
    vec place  # the number of its point
    index handed_over[SINGLE_LANES]  # the last point at which the general solver took over, or -1
    History history
    Theta theta
    LaneLoss loss
    vec steps  # at this beta

    # Masks
    vec moving
    vec afresh  # this descent began at the start, and not near the last minimum
    vec reweighting  # the next step is not Newton's
    vec at_saddle  # the Hessian here was not positive definite
    vec watched  # the last step was long enough to have raised the loss

    # Where a watched step began
    Theta origin
    vec origin_loss  # at the present sigma


cdef struct Evaluation:
    System system
    LaneStep step
    vec weight  # the sum of the robustness weights
    vec inliers
    vec scale_score


cdef struct Pass:
    # What `evaluate` keeps in registers.
    StandardFit fit
    Bell bell
    vec power
    vec centre
    vec reweighting
    vec weight  # from here on, sums over the rows
    vec inliers
    vec scale_score
    vec h_scale_scale


cdef inline inlined evaluate_rows(
    index count, index first, index p, const vec* z, index stride, Pass* run, RowWeights* out
) noexcept nogil:
    cdef vec r[ABREAST]
    cdef vec weight[ABREAST]
    cdef Terms terms
    cdef index k
    find_residuals(count, p, &run.fit, z + first * stride, stride, r)
    weigh(count, &run.bell, r, weight)
    for k in range(count):
        weighted_terms(run.power, run.centre, r[k], weight[k], &terms)
        run.weight += weight[k]
        run.inliers = where_less(
            r[k] * r[k], splat(INLIER_BOUND ** 2), run.inliers + 1, run.inliers)
        run.scale_score += terms.scale_score
        run.h_scale_scale += terms.h_scale_scale
        out.matrix[first + k] = where(run.reweighting, weight[k], terms.h_eta_eta)
        out.border[first + k], out.vector[first + k] = terms.h_eta_scale, terms.score


cdef inline inlined evaluate(
    index p, const Table* table, const Walk* walk, Evaluation* out
) noexcept nogil:
    """A reweighting lane gets the normal equations, and no step in sigma."""
    cdef Pass run
    cdef RowWeights weights
    cdef const vec* z
    cdef vec* border = out.system.matrix + packed(p)
    cdef index j, count, first = 0, stride = table.stride
    clear_system(p + 1, &out.system)
    standardise(p, walk.theta.at, &run.fit)
    make_bell(walk.loss.power, &run.bell)
    run.power, run.centre, run.reweighting = walk.loss.power, walk.loss.centre, walk.reweighting
    run.weight = run.inliers = splat(0)
    run.scale_score = walk.loss.integral_score
    run.h_scale_scale = run.power * walk.loss.integral_score
    while first < table.rows:
        z, count = table.entries + first * stride, min(<index>BLOCK_ROWS, table.rows - first)
        in_runs(evaluate_rows, count, p, z, stride, &run, &weights)
        add_products(p, ALL_PARTS, z, stride, count, &weights, &out.system)
        first += count
    for j in range(p):
        border[j] *= 1 - run.reweighting
    border[p] = where(run.reweighting, splat(1), run.h_scale_scale)
    out.weight, out.inliers, out.scale_score = run.weight, run.inliers, run.scale_score
    out.system.vector[p] = out.scale_score * (1 - run.reweighting)
    solve_lanes(p + 1, &out.system, &out.step)


cdef inline vec reweighted_scale_ratio(const Walk* walk, const Evaluation* at) noexcept nogil:
    """As `scale_ratio`, and stretched as in `fallback_step`."""
    cdef vec rows = walk.loss.centre * at.weight - walk.loss.integral_score
    cdef vec squares = rows + at.scale_score - at.step.decrement
    cdef vec most = splat(LARGEST_SCALE_RATIO)
    cdef vec ratio = where_less(
        squares, most * most * rows, vsqrt(vmax(squares / rows, splat(0))), most)
    cdef vec falling = is_less(splat(STEEP_FALL), ratio) * is_less(ratio, splat(GENTLE_FALL))
    return ratio * where(falling, vsqrt(ratio), splat(1))


cdef inline inlined take_step(
    index p, const Table* table, Walk* walk, const Evaluation* at, vec* converged, vec* stuck
) noexcept nogil:
    """Each moving lane steps, turns to reweighting, or is stuck and needs the general solver.

    The conditions are masks, so a product is "and", `vmax` is "or", and 1 - mask is "not".
    """
    cdef const LaneStep* step = &at.step
    cdef vec* theta = walk.theta.at
    cdef vec change = step.direction[p], exists = is_less(splat(0), step.least_share)
    cdef index j

    # The step on offer. `safe` is as `is_safe`, for Newton's.
    cdef vec safe = exists * is_less(step.decrement, splat(SAFE_DECREMENT * table.rows)) * is_less(
        vabs(change), splat(SAFE_SCALE_STEP))
    cdef vec ratio = where(
        walk.reweighting, reweighted_scale_ratio(walk, at), vexp(where(safe, change, splat(0))))
    cdef vec size = where(walk.reweighting, vmax(step.size, vabs(ratio - 1)), step.size)
    cdef vec negligible = is_less(size, splat(SINGLE_TOLERANCE))

    # What makes a lane stuck
    cdef vec loss = walk.loss.integral_score - at.weight  # without its constant, and times beta
    cdef vec risen = walk.watched * is_less(
        walk.origin_loss + splat(SINGLE_LOSS_ROUNDING) * at.weight, loss)
    cdef vec creeping = walk.at_saddle * is_less(size, splat(SCALED_FLAT_SIZE))
    cdef vec too_long = safe * is_less(splat(SCALED_RADIUS), size)
    cdef vec on_minority = is_less(at.inliers, splat(majority_of(table.rows, p)))
    cdef vec most_steps = where(on_minority, splat(MOST_STEPS_ON_A_MINORITY), splat(MOST_STEPS))
    cdef vec sound = is_less(splat(LEAST_SIGMA), theta[p] * ratio) * where(
        walk.reweighting, exists * (1 - creeping), 1 - too_long)
    sound *= (1 - risen) * (1 - on_minority * negligible) * is_less(walk.steps, most_steps)
    stuck[0] = walk.moving * (1 - sound)
    take_where(stuck[0] * risen, p, &walk.origin, &walk.theta)

    # The others go on.
    cdef vec stepping = walk.moving * sound * vmax(safe, walk.reweighting)
    cdef vec newton = stepping * (1 - walk.reweighting)
    converged[0] = newton * negligible
    walk.watched, walk.origin = newton * is_less(splat(SURE_SIZE), size), walk.theta
    walk.origin_loss = loss * vexp(walk.loss.unit_exponent * where(safe, change, splat(0)))
    walk.at_saddle = (1 - walk.reweighting) * (1 - exists)
    walk.reweighting = walk.moving * sound * where(
        walk.reweighting, is_less(splat(FAR_SIZE), size), 1 - safe)
    walk.steps += 1
    for j in range(p):
        theta[j] = where(stepping, theta[j] + theta[p] * step.direction[j], theta[j])
    theta[p] = where(stepping, theta[p] * ratio, theta[p])


cdef inline inlined find_slope(
    index p, const Walk* walk, const Evaluation* at, Theta* slope
) noexcept nogil:
    """As `gaussian_slope_in_beta`, but in log(1 + beta), and where the gradient is not quite 0."""
    cdef const LaneLoss* loss = &walk.loss
    cdef vec share = splat(1) / (1 + loss.power), half = splat(0.5)
    cdef vec rest = loss.integral_score * share * (2 + half * loss.power) - (
        at.weight * loss.centre * loss.centre)
    cdef vec unit = walk.theta.at[p] * (1 + loss.power) / loss.power
    cdef index j
    conjugate_lanes(p, at.system.matrix, slope.at)
    rest *= at.system.matrix[packed(p + 1) - 1]
    for j in range(p + 1):
        slope.at[j] = unit * (
            slope.at[j] * rest - (1 + half * loss.power * loss.centre) * at.step.direction[j])
    slope.at[p] += half * unit


cdef inline void set_loss(Walk* walk, vec mask, const Loss* loss, index rows) noexcept nogil:
    cdef LaneLoss* own = &walk.loss
    own.power = where(mask, splat(loss.power.value), own.power)
    own.log_one_plus = where(mask, splat(loss.power.log_one_plus), own.log_one_plus)
    own.centre = where(mask, splat(squared_centre(loss)), own.centre)
    own.integral_score = where(mask, splat(rows * integral_score(loss)), own.integral_score)
    own.unit_exponent = where(mask, splat(loss.unit_exponent), own.unit_exponent)


cdef inline void leave_point(const Team* team, Walk* walk, vec mask, index number) noexcept nogil:
    """These lanes, which are all at this point, go to the next one. After the last they stop."""
    cdef const PathPoint* following = team.path.plan.points + min(number + 1, walk.end - 1)
    walk.place += mask
    walk.moving *= is_less(walk.place, splat(walk.end))
    set_loss(walk, mask, &following.loss, team.table.rows)


cdef inline inlined keep_fit(
    index p, vec mask, const Theta* theta, const Evaluation* at, RoughFit* fit
) noexcept nogil:
    cdef index i
    take_where(mask, p, theta, &fit.theta)
    for i in range(packed(p + 1)):
        fit.hessian[i] = where(mask, at.system.matrix[i], fit.hessian[i])
    fit.inliers = where(mask, at.inliers, fit.inliers)


cdef inline Status hand_over(Team* team, Walk* walk, index lane, const Loss* loss) noexcept nogil:
    """The lane's next step then confirms the general solver's minimum, and finds its slope."""
    cdef BetaPath* path = team.path
    cdef index p = team.width
    enter_member(team, lane)
    cdef Rows rows = model_rows(path)
    read_lane(walk.theta.at, p + 1, lane, path.theta)
    cdef Status status = descend(&path.fit, &rows, loss, path.theta, RANKING_TOLERANCE)
    lanes_of(&walk.steps)[lane] = 0
    if status == CONVERGED:
        write_lane(walk.theta.at, p + 1, lane, path.theta)
    return status


cdef inline void begin_afresh(
    Team* team, Walk* walk, index lane, const Theta* start
) noexcept nogil:
    """After a collapse: at the same beta if the descent began elsewhere, and else at the next."""
    cdef index number = <index>lanes_of(&walk.place)[lane]
    cdef vec mask = splat(0)
    lanes_of(&mask)[lane] = 1
    if is_set(&walk.afresh, lane):
        team.rough[number].collapsed += mask
        leave_point(team, walk, mask, number)
    take_where(mask, team.width, start, &walk.theta)
    walk.afresh = vmax(walk.afresh, mask)
    lanes_of(&walk.history.count)[lane], walk.handed_over[lane] = 0, -1


cdef inline void free_lane(Team* team, Walk* walk, index lane, const Theta* start) noexcept nogil:
    """One that is stuck. If that happens twice at one beta, it gives up the model."""
    cdef index number = <index>lanes_of(&walk.place)[lane]
    cdef Status status = NOT_CONVERGED
    if walk.handed_over[lane] != number:
        status = hand_over(team, walk, lane, &team.path.plan.points[number].loss)
    walk.handed_over[lane] = number
    if status == COLLAPSED:
        begin_afresh(team, walk, lane, start)
    elif status != CONVERGED:
        lanes_of(&walk.moving)[lane] = lanes_of(&team.safe)[lane] = 0


cdef inline inlined arrive(
    index p, Team* team, Walk* walk, const Evaluation* at, vec converged
) noexcept nogil:
    """Keeps the fits of the lanes that have converged, and predicts those at their next betas."""
    cdef Theta slope
    cdef vec here, unkept = converged
    cdef index number = walk.first
    find_slope(p, walk, at, &slope)
    remember(p, &walk.history, converged, walk.loss.log_one_plus, &walk.theta, &slope)
    while is_any(unkept):
        here = unkept * is_less(walk.place, splat(number + 0.5))
        if is_any(here):
            keep_fit(p, here, &walk.theta, at, team.rough + number)
            leave_point(team, walk, here, number)
        unkept, number = unkept - here, number + 1
    extrapolate(p, &walk.history, converged, walk.loss.log_one_plus, &walk.theta)
    walk.steps *= 1 - converged
    walk.afresh *= 1 - converged


cdef inline inlined follow_sized(
    index p, Team* team, const Theta* start, index first, index end
) noexcept nogil:
    cdef Walk walk
    cdef Evaluation at
    cdef vec converged, stuck
    cdef index lane
    walk.first, walk.end, walk.place = first, end, splat(first)
    walk.theta = walk.origin = start[0]
    walk.steps = walk.reweighting = walk.at_saddle = walk.watched = splat(0)
    walk.moving, walk.afresh, walk.origin_loss = team.safe, splat(1), splat(0)
    clear_history(p, &walk.history)
    for lane in range(SINGLE_LANES):
        walk.handed_over[lane] = -1
    set_loss(&walk, splat(1), &team.path.plan.points[first].loss, team.table.rows)

    while is_any(walk.moving) and not team.path.model.context.stopped:
        evaluate(p, &team.table, &walk, &at)
        take_step(p, &team.table, &walk, &at, &converged, &stuck)
        if is_any(converged):
            arrive(p, team, &walk, &at, converged)
        if is_any(stuck):
            for lane in range(team.size):
                if is_set(&stuck, lane):
                    free_lane(team, &walk, lane, start)


cdef inline void follow_grid(Team* team, const Theta* start, index first, index end) noexcept nogil:
    """Writes `team.rough` at the plan's points first .. end - 1."""
    cdef index i, j
    for i in range(first, end):
        team.rough[i].collapsed = team.rough[i].inliers = splat(0)
        team.rough[i].theta = start[0]  # harmless numbers, for the lanes that give up
        for j in range(packed(team.width + 1)):
            team.rough[i].hessian[j] = splat(0)
    by_size(follow_sized, team.width, team, start, first, end)
