# Many small Gaussian fits at once, with one replicate in each lane.
#
#     search.pxd   the starts, in single precision
#     path.pxd     rough fits along each grid of beta, in single precision
#     finish.pxd   the last steps and the statistics, in double precision
#
# A lane's numbers never meet another's, so a result does not depend on its neighbours. A model
# that a lane gives up is fitted from the beginning by the general solver.

from fitting.automatic cimport Chooser
from fitting.batch cimport (
    Batch, is_design_shared, last_nested_model, load_replicate, model_width, output_of
)
from fitting.descent cimport STALE_HESSIAN, TOLERANCE
from fitting.model_fits cimport (
    ModelOutput, fit_model, record_automatic_fit, record_point, record_statistics
)
from fitting.path_state cimport BetaPath, Trial, enter_nested_models, restore_basis
from fitting.plan cimport LIKELIHOOD, ROBUST, PathPlan, PathPoint
from lockstep.finish cimport Finished, finish, sharpen, widen
from lockstep.limits cimport LEAST_BETA, MOST_REQUESTS
from lockstep.path cimport follow_grid
from lockstep.search cimport least_squares, s_estimate
from lockstep.team cimport Team, Theta, enter_member, is_set, lay_out, open_team, read_lane, turn_to
from objective.statistics cimport (
    EMPIRICAL_TRACE, EXPECTED_TRACE, NOTHING, Request, Statistics, no_statistics,
    set_location_scale_traces,
)
from runtime.context cimport ROW_WORK, Context, allocate, poll
from runtime.status cimport COLLAPSED, CONVERGED
from simd.lanes cimport LANES, index
from simd.singles cimport SINGLE_LANES, is_any, lanes_of
from sums.rows cimport at_row, majority_of

cdef enum:
    FINISHING_PASSES = 2  # the second is for the few fits that single precision left rougher
    # About the passes of a search and of each point after it, for polling.
    SEARCH_PASSES = 20
    POINT_PASSES = 2

cdef extern from * nogil:
    const double LONGEST_ROUGH_ERROR "1e-2"  # a rough fit further off was no minimum


cdef inline bint suits_lockstep(const PathPlan* plan) noexcept nogil:
    cdef const PathPoint* point
    cdef index i, j
    for i in range(plan.count):
        point = plan.points + i
        for j in range(plan.requests):
            if point.requests[j].measure not in (NOTHING, EMPIRICAL_TRACE, EXPECTED_TRACE):
                return False
        if point.loss.power.value < LEAST_BETA:
            return False
    return plan.requests <= MOST_REQUESTS and (
        plan.start == ROBUST or (plan.start == LIKELIHOOD and not plan.is_automatic))


cdef inline Statistics lane_statistics(
    const Finished* found, index lane, index p, const Request* request, index number
) noexcept nogil:
    """Of one request, which has this number at its point."""
    cdef Statistics statistics = no_statistics()
    if request.measure != NOTHING:
        statistics.loss = at_row(&found.loss[number], lane)
    if request.measure == EMPIRICAL_TRACE:
        statistics.empirical_trace = at_row(&found.empirical_trace[number], lane)
    elif request.measure == EXPECTED_TRACE:
        set_location_scale_traces(
            request, p, True, at_row(&found.unit_factor[number], lane), &statistics)
    return statistics


cdef inline bint needs_another_pass(const Finished* found, index lane) noexcept nogil:
    """By the tolerance, and by the test of `is_hessian_stale`."""
    cdef double wanted = min(TOLERANCE, STALE_HESSIAN / at_row(&found.pivot_ratio, lane) ** 2)
    return wanted <= at_row(&found.size, lane) < LONGEST_ROUGH_ERROR


cdef inline void keep_finished(
    Team* team, index member, index number, const Finished* found, const ModelOutput* output
) noexcept nogil:
    """One member's fit at this point of the plan. The member gives up unless it is a minimum."""
    cdef const PathPlan* plan = team.path.plan
    cdef const PathPoint* point = plan.points + number
    cdef Trial* trial = team.members[member].trials + number
    cdef index i, lane = member % LANES, p = team.width, n = team.table.rows
    cdef double inliers = at_row(&found.inliers, lane)
    if not (at_row(&found.size, lane) < TOLERANCE and inliers >= majority_of(n, p)):
        lanes_of(&team.safe)[member] = 0
    for i in range(p + 1):
        trial.theta[i] = at_row(found.theta + i, lane)
    for i in range(plan.requests):
        output.statistics[point.slot * plan.requests + i] = lane_statistics(
            found, lane, p, point.requests + i, i)


cdef inline void finish_point(
    Team* team, index half, index number, const ModelOutput* outputs
) noexcept nogil:
    """One of the plan's points, for the half of the team that a vector of doubles holds."""
    cdef const PathPlan* plan = team.path.plan
    cdef const PathPoint* point = plan.points + number
    cdef index lane, member, p = team.width, waiting = 0
    cdef bint waits[LANES]
    cdef Finished found
    for lane in range(LANES):
        member = half * LANES + lane
        waits[lane] = (
            is_set(&team.safe, member) and not is_set(&team.rough[number].collapsed, member))
        waiting += waits[lane]
    if not waiting:
        return
    widen(p, &point.loss, team.rough + number, half, &found)
    sharpen(p, team.halves + half, &point.loss, &found)
    for attempt in range(FINISHING_PASSES):
        finish(p, team.halves + half, point, plan.requests, &found)
        for lane in range(LANES):
            if waits[lane] and (
                attempt == FINISHING_PASSES - 1 or not needs_another_pass(&found, lane)
            ):
                member = half * LANES + lane
                keep_finished(team, member, number, &found, outputs + member)
                waits[lane], waiting = False, waiting - 1
        if not waiting:
            return


cdef inline void record_points(Team* team, index member, const ModelOutput* output) noexcept nogil:
    cdef BetaPath* path = team.path
    cdef Trial* trial
    cdef index i
    for i in range(path.plan.count):
        trial = path.trials + i
        trial.status, trial.beta = CONVERGED, path.plan.points[i].loss.power.value
        if is_set(&team.rough[i].collapsed, member):
            trial.status = COLLAPSED
            record_statistics(path, path.plan.points + i, COLLAPSED, output)
        record_point(path, i, trial.theta, output)


cdef inline void fit_every_grid(
    Team* team, const Theta* start, const ModelOutput* outputs
) noexcept nogil:
    cdef const PathPlan* plan = team.path.plan
    cdef index half, i, end, first = 0
    for end in range(1, plan.count + 1):
        if end == plan.count or plan.points[end].begins_grid:
            follow_grid(team, start, first, end)
            first = end
    for half in range(2):
        for i in range(plan.count):
            finish_point(team, half, i, outputs)


cdef inline void fit_lanes(Team* team, Theta* start, const ModelOutput* outputs) noexcept nogil:
    """Finds the start, and then everything that the lanes can do from it."""
    cdef const PathPlan* plan = team.path.plan
    if plan.start == ROBUST:
        s_estimate(team, start)
    else:
        least_squares(team, start)
    if not plan.is_automatic:
        fit_every_grid(team, start, outputs)
    poll(
        team.path.model.context,
        ROW_WORK * SINGLE_LANES * team.table.rows * (SEARCH_PASSES + POINT_PASSES * plan.count),
    )


cdef inline index record_member(
    Team* team, index member, Chooser* chooser, const Theta* start, const ModelOutput* output
) noexcept nogil:
    """The lanes' fits, or the general solver's if the member gave up. Returns the model's rank."""
    cdef BetaPath* path = team.path
    if not is_set(&team.safe, member):
        turn_to(team, member)
        return fit_model(chooser, team.width, output)
    enter_member(team, member)
    if path.plan.start == ROBUST:  # the automatic fit begins there
        read_lane(start.at, team.width + 1, member, path.starts.thetas)
        path.search_status = CONVERGED
    if path.plan.is_automatic:
        record_automatic_fit(chooser, True, output)
    else:
        record_points(team, member, output)
    return team.width


cdef inline void fit_team(
    const Batch* batch, Team* team, Chooser* chooser, index replicate, index model
) noexcept nogil:
    """One model, on the team's replicates, which begin at this one."""
    cdef ModelOutput outputs[SINGLE_LANES]
    cdef Theta start
    cdef index member, first = replicate * batch.models + model
    team.width, team.safe = model_width(batch, model), team.eligible
    for member in range(team.size):
        outputs[member] = output_of(batch, first + member * batch.models, team.path.plan.requests)
        team.members[member].knows_mallows_weight = False
    if is_any(team.safe):
        fit_lanes(team, &start, outputs)
    if team.path.model.context.stopped:
        return
    for member in range(team.size):
        batch.rank[first + member * batch.models] = record_member(
            team, member, chooser, &start, outputs + member)
        restore_basis(team.path)


cdef inline void fit_in_lockstep(const Batch* batch, Chooser* chooser) noexcept nogil:
    cdef BetaPath* path = chooser.path
    cdef Context* context = path.model.context
    cdef Team* team = <Team*>allocate(context, 1, sizeof(Team))
    cdef const int* columns
    cdef index member, first, last, model, width, replicate = 0
    cdef bint same_design, shared = is_design_shared(batch)
    if context.stopped:
        return
    open_team(team, path, path.basis.data, batch.width)
    while replicate < batch.replicates:
        team.size, first = min(<index>SINGLE_LANES, batch.replicates - replicate), 0
        same_design = shared and replicate > 0
        while first < batch.models:
            last = last_nested_model(batch, first)
            columns, width = batch.columns + last * batch.width, model_width(batch, last)
            for member in range(team.size):
                if context.stopped:
                    return
                turn_to(team, member)
                if first == 0:
                    load_replicate(batch, path, replicate + member, same_design)
                # With one design and one set of nested models, the last team's bases still serve.
                if not (same_design and first == 0 and last == batch.models - 1):
                    enter_nested_models(path, columns, width)
                batch.summary[replicate + member].unusable |= path.basis.has_nonfinite
            if context.stopped:
                return
            lay_out(team, width)
            for model in range(first, last + 1):
                fit_team(batch, team, chooser, replicate, model)
            first = last + 1
        replicate += team.size
