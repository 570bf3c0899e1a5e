# The starts of a team, in single precision: least squares, and the steps of starts/s_estimate.pxd.
#
# The candidates and the constants are that file's, and it still tests for a cloud. It also
# repeats, for one lane, any stage that was too ill-conditioned here.

from fitting.path_state cimport BetaPath
from lockstep.elemental cimport choose_subsets
from lockstep.limits cimport BLOCK_ROWS, LEAST_SIGMA, MOST_COLUMNS
from lockstep.single_sums cimport (
    NO_BORDER, Bell, LaneStep, RowWeights, StandardFit, System, Table, add_products, clear_system,
    find_residuals, make_bell, solve_lanes, standardise, weigh,
)
from lockstep.team cimport Team, Theta, enter_member, is_set, read_lane, take_where, write_lane
from runtime.linalg cimport largest_entry
from runtime.quantiles cimport QUANTILE_RATIO
from simd.lanes cimport ABREAST, by_size, in_runs, index, inlined
from simd.singles cimport (
    LARGEST_SINGLE, is_any, is_less, lanes_of, splat, vabs, vec, vexp, vmax, vmin, vsqrt, where,
    where_less,
)
from starts.leverage cimport mallows_rows
from starts.pilots cimport (
    LAD_SETTLED, LAD_SMOOTHING, LEAST_LAD_SHRINK, MEDIAN_IN_SIGMAS, MOST_LAD_STEPS,
    ROUGH_MAD_TO_SIGMA, least_absolute_deviations, least_lad_steps,
)
from starts.s_estimate cimport (
    APART, CONTESTED, FAST_FALL, MOST_CANDIDATES, MOST_POLISHING_STEPS, PILOTS, QUICK_RESCUES,
    QUICK_STEPS, SETTLED, STRETCH, WELSCH_POWER, Candidate, SSearch, best_subset_count, is_captured,
    refine,
)
from starts.search cimport Starts
from sums.rows cimport Rows, at_row, majority_of

cdef extern from * nogil:
    # Stand-ins for 0 and infinity, well inside the range of a float.
    const double SINGLE_NEAR_ZERO "1e-30"
    const double SINGLE_NEAR_INFINITY "1e30"
    const double LEAST_MALLOWS_WEIGHT "1e-20"  # as good as 0, without subnormal products
    const double LEAST_SQUARES_LEFT "1e-4"  # by a step, as a share; less has under three digits
    const double LONGEST_SINGLE_LEAP "256.0"  # between two probes for a median; it cannot overflow


cdef enum Weighting:
    SQUARES
    ABSOLUTE
    MALLOWS_ABSOLUTE
    WELSCH


cdef struct Reweighted:
    LaneStep step
    vec weight  # the sum of the rows' own weights
    vec squares  # of the standard residuals: weighted, or for absolute deviations truncated


cdef struct Pass:
    # What `reweigh` keeps in registers.
    StandardFit fit
    Bell bell
    vec weight  # these two as in `Reweighted`
    vec squares


cdef inline inlined weigh_by_welsch(
    index count, index first, index p, const vec* z, index stride, Pass* run, RowWeights* out
) noexcept nogil:
    cdef vec r[ABREAST]
    cdef vec weight[ABREAST]
    cdef index k
    find_residuals(count, p, &run.fit, z + first * stride, stride, r)
    weigh(count, &run.bell, r, weight)
    for k in range(count):
        out.matrix[first + k], out.vector[first + k] = weight[k], weight[k] * r[k]
        run.weight += weight[k]
        run.squares += weight[k] * r[k] * r[k]


cdef inline inlined reweigh_sized(
    index p, const Team* team, Weighting weighting, const vec* theta, Reweighted* out
) noexcept nogil:
    cdef const Table* table = &team.table
    cdef vec r, f
    cdef Pass run
    cdef RowWeights weights
    cdef System system
    cdef const vec* z
    cdef index row, count, first = 0, stride = table.stride
    clear_system(p, &system)
    standardise(p, theta, &run.fit)
    make_bell(splat(WELSCH_POWER), &run.bell)
    run.weight = run.squares = splat(0)
    while first < table.rows:
        z, count = table.entries + first * stride, min(<index>BLOCK_ROWS, table.rows - first)
        if weighting == WELSCH:
            in_runs(weigh_by_welsch, count, p, z, stride, &run, &weights)
        else:
            for row in range(count):
                find_residuals(1, p, &run.fit, z + row * stride, stride, &r)
                f = team.mallows_weight[first + row] if weighting == MALLOWS_ABSOLUTE else splat(1)
                run.weight += f
                if weighting == SQUARES:
                    run.squares += r * r
                else:
                    run.squares += f * vmin(r * r, splat(1))
                    f /= vmax(vabs(r), splat(LAD_SMOOTHING))
                weights.matrix[row], weights.vector[row] = f, f * r
        add_products(p, NO_BORDER, z, stride, count, &weights, &system)
        first += count
    solve_lanes(p, &system, &out.step)
    out.weight, out.squares = run.weight, run.squares


cdef inline void reweigh(
    const Team* team, Weighting weighting, const Theta* theta, Reweighted* out
) noexcept nogil:
    """One pass, and the step of weighted least squares from it."""
    by_size(reweigh_sized, team.width, team, weighting, &theta.at[0], out)


cdef inline vec move(
    index p, vec moving, const LaneStep* step, vec length, vec factor, Theta* theta, vec* failed
) noexcept nogil:
    """The `moving` lanes take the step, and scale sigma. Returns those that could."""
    cdef index j
    cdef vec sigma = theta.at[p] * factor
    cdef vec sound = is_less(splat(0), step.least_share) * is_less(splat(LEAST_SIGMA), sigma)
    sound *= is_less(step.size, splat(1 / LEAST_SIGMA ** 2))
    failed[0] += moving * (1 - sound)
    moving *= sound
    for j in range(p):
        theta.at[j] = where(
            moving, theta.at[j] + length * theta.at[p] * step.direction[j], theta.at[j])
    theta.at[p] = where(moving, sigma, theta.at[p])
    return moving


cdef inline void set_origin(const Team* team, Theta* theta) noexcept nogil:
    """The response is standardised, so its typical size is 1."""
    cdef index j
    for j in range(team.width + 1):
        theta.at[j] = splat(j == team.width)


cdef inline void least_squares(Team* team, Theta* theta) noexcept nogil:
    """The second step restores the digits that sigma lost in the first."""
    cdef Reweighted found
    cdef vec left, failed = splat(0)
    set_origin(team, theta)
    for _ in range(2):
        reweigh(team, SQUARES, theta, &found)
        left = vmax(found.squares - found.step.decrement, found.squares * splat(LEAST_SQUARES_LEFT))
        left = vsqrt(left / found.weight)
        team.safe = move(team.width, team.safe, &found.step, splat(1), left, theta, &failed)


cdef inline void take_back(Team* team, index lane, const double* own, Theta* theta) noexcept nogil:
    """What the general solver made of a step that single precision could not take."""
    cdef index p = team.width
    if LEAST_SIGMA < own[p] < LARGEST_SINGLE and largest_entry(own, p) < LARGEST_SINGLE:
        write_lane(theta.at, p + 1, lane, own)
    else:
        lanes_of(&team.safe)[lane] = 0


cdef inline void find_pilots(
    Team* team, Weighting weighting, Theta* theta
) noexcept nogil:
    """As `least_absolute_deviations`, which takes over in the lanes where a step fails."""
    cdef Reweighted found
    cdef Theta start = theta[0]
    cdef Starts* starts = &team.path.starts
    cdef Rows rows
    cdef double own[MOST_COLUMNS + 1]
    cdef vec shrink, moving = team.safe, failed = splat(0)
    cdef index iteration, lane
    for iteration in range(MOST_LAD_STEPS):
        reweigh(team, weighting, theta, &found)
        shrink = vmin(vmax(2 * found.squares / found.weight, splat(LEAST_LAD_SHRINK)), splat(1))
        moving = move(team.width, moving, &found.step, splat(1), shrink, theta, &failed)
        if iteration >= least_lad_steps(team.width):
            moving *= 1 - is_less(splat(LAD_SETTLED), shrink)
        if not is_any(moving):
            break
    for lane in range(team.size):
        if is_set(&failed, lane):
            enter_member(team, lane)
            rows = starts.rows
            if weighting == MALLOWS_ABSOLUTE:
                rows = mallows_rows(&starts.leverage, &starts.rows)
            read_lane(start.at, team.width + 1, lane, own)
            least_absolute_deviations(starts.model, &rows, own)
            take_back(team, lane, own, theta)


cdef inline inlined find_distances(
    index p, const Table* table, const vec* theta, vec* out
) noexcept nogil:
    cdef StandardFit fit
    cdef vec r
    cdef index row, stride = table.stride
    standardise(p, theta, &fit)
    for row in range(table.rows):
        find_residuals(1, p, &fit, table.entries + row * stride, stride, &r)
        out[row] = vabs(r)


cdef inline void set_median_scale(Team* team, Theta* theta) noexcept nogil:
    """Each lane makes the probes that `rough_quantile` would, in units of its guess of sigma.

    `low` and `high` bracket the majority's distance, and each is 0 until it is known.
    """
    cdef const Table* table = &team.table
    cdef vec* distance = team.per_row
    cdef index row, p = team.width
    cdef vec within, other, enough, moving = team.safe, leap = splat(2)
    cdef vec probe = splat(MEDIAN_IN_SIGMAS), low = splat(0), high = splat(0)
    cdef vec short_of_majority = splat(majority_of(table.rows, p) - 0.5)
    by_size(find_distances, p, table, &theta.at[0], distance)
    while is_any(moving):
        within = other = splat(0)
        for row in range(0, table.rows - 1, 2):
            within = where_less(distance[row], probe, within + 1, within)
            other = where_less(distance[row + 1], probe, other + 1, other)
        if table.rows % 2:
            other += is_less(distance[table.rows - 1], probe)
        enough = is_less(short_of_majority, within + other)
        high, low = where(moving * enough, probe, high), where(moving * (1 - enough), probe, low)
        probe = where(low, where(high, low * vsqrt(high / low), low * leap), high / leap)
        leap = vmin(leap * leap, splat(LONGEST_SINGLE_LEAP))
        team.safe *= where(moving, is_in_range(probe * theta.at[p]), splat(1))
        moving *= team.safe * where(
            low * high, is_less(splat(QUANTILE_RATIO) * low, high), splat(1))
    theta.at[p] *= where(team.safe, splat(ROUGH_MAD_TO_SIGMA) * high, splat(1))


cdef inline vec is_in_range(vec distance) noexcept nogil:
    """Wide enough for any probe of a sound scale."""
    return is_less(splat(LEAST_SIGMA ** 2), distance) * is_less(distance, splat(LARGEST_SINGLE))


cdef inline void refine_lanes(
    Team* team, vec moving, Theta* theta, index steps, index rescues
) noexcept nogil:
    """As `refine`, which takes over in the lanes where a step fails."""
    cdef Reweighted found
    cdef Theta start = theta[0]
    cdef Starts* starts = &team.path.starts
    cdef double own[MOST_COLUMNS + 1]
    cdef Candidate candidate
    cdef index lane
    cdef vec excess, change, failed = splat(0), length = splat(1), power = splat(WELSCH_POWER)
    cdef vec rows = splat(team.table.rows + team.width)
    moving *= team.safe
    for _ in range(steps):
        if not is_any(moving):
            break
        reweigh(team, WELSCH, theta, &found)
        excess = splat(0.5) * (rows - power * found.step.decrement) - found.weight
        change = excess / vmax(power * found.squares, vabs(excess) + splat(SINGLE_NEAR_ZERO))
        moving = move(team.width, moving, &found.step, length, vexp(change), theta, &failed)
        moving *= 1 - is_less(vmax(found.step.size, vabs(change)), splat(SETTLED))
        length = where_less(splat(FAST_FALL), change, splat(STRETCH), splat(1))
    for lane in range(team.size):
        if is_set(&failed, lane):
            enter_member(team, lane)
            read_lane(start.at, team.width + 1, lane, own)
            candidate.theta = own
            refine(&starts.s_search, &starts.rows, &candidate, steps, rescues)
            take_back(team, lane, own, theta)


cdef inline void find_best(
    index p, const Theta* candidates, index count, const Theta* rival, Theta* best
) noexcept nogil:
    """As `best_candidate`. Where there is none, sigma is huge."""
    cdef vec better, gap, distance
    cdef index i, j
    best[0] = candidates[0]
    best.at[p] = splat(SINGLE_NEAR_INFINITY)
    for i in range(count):
        better = is_less(candidates[i].at[p], best.at[p])
        if rival != NULL:
            distance = splat(0)
            for j in range(p):
                gap = candidates[i].at[j] - rival.at[j]
                distance += gap * gap
            better *= is_less(splat(APART * APART) * rival.at[p] * rival.at[p], distance)
        take_where(better, p, candidates + i, best)


cdef inline void load_mallows_weights(Team* team) noexcept nogil:
    cdef BetaPath* path = team.path
    cdef index lane, row
    for row in range(team.table.rows):
        team.mallows_weight[row] = splat(1)
    for lane in range(team.size):
        if is_set(&team.safe, lane):
            enter_member(team, lane)
            mallows_rows(&path.starts.leverage, &path.starts.rows)
            team.members[lane].knows_mallows_weight = True
            for row in range(team.table.rows):
                lanes_of(team.mallows_weight + row)[lane] = max(
                    at_row(path.starts.leverage.mallows_weight, row), LEAST_MALLOWS_WEIGHT)


cdef inline void add_best_subsets(Team* team, const Theta* pilot, Theta* kept) noexcept nogil:
    cdef index i, count = best_subset_count(team.width)
    choose_subsets(team, pilot, count, kept)
    for i in range(count):
        set_median_scale(team, kept + i)
        refine_lanes(team, splat(1), kept + i, QUICK_STEPS, QUICK_RESCUES)


cdef inline void escape_clouds(Team* team, const Theta* mallows_pilot, Theta* best) noexcept nogil:
    """The Mallows pilot replaces `best` in the lanes where a remote cloud has captured that."""
    cdef BetaPath* path = team.path
    cdef SSearch* search = &path.starts.s_search
    cdef double own[MOST_COLUMNS + 1]
    cdef index lane, p = team.width
    for lane in range(team.size):
        if is_set(&team.safe, lane):
            enter_member(team, lane)
            read_lane(best.at, p + 1, lane, own)
            read_lane(mallows_pilot.at, p + 1, lane, search.mallows_pilot)
            if is_captured(search, &path.starts.rows, own):
                write_lane(best.at, p + 1, lane, search.mallows_pilot)


cdef inline void s_estimate(Team* team, Theta* best) noexcept nogil:
    cdef Theta candidates[MOST_CANDIDATES]
    cdef Theta origin, mallows_pilot, second
    cdef index i, p = team.width, count = PILOTS + best_subset_count(p)
    set_origin(team, &origin)
    set_median_scale(team, &origin)
    load_mallows_weights(team)
    for i in range(PILOTS):
        candidates[i] = origin
        find_pilots(team, MALLOWS_ABSOLUTE if i else ABSOLUTE, candidates + i)
        set_median_scale(team, candidates + i)
        mallows_pilot = candidates[i]
        refine_lanes(team, splat(1), candidates + i, QUICK_STEPS, QUICK_RESCUES)
    find_best(p, candidates, PILOTS, NULL, best)
    add_best_subsets(team, best, candidates + PILOTS)

    find_best(p, candidates, count, NULL, best)
    find_best(p, candidates, count, best, &second)
    cdef vec contested = is_less(second.at[p], splat(CONTESTED) * best.at[p])
    take_where(1 - contested, p, best, &second)
    refine_lanes(team, splat(1), best, MOST_POLISHING_STEPS, p)
    refine_lanes(team, contested, &second, MOST_POLISHING_STEPS, p)
    take_where(contested * is_less(second.at[p], best.at[p]), p, &second, best)
    escape_clouds(team, &mallows_pilot, best)

    # The majority may lie on the fit exactly, which only double precision can tell.
    second = best[0]
    set_median_scale(team, &second)
    team.safe *= is_less(splat(LEAST_SIGMA), second.at[p])
