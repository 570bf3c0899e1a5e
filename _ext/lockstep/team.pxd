# A team: one replicate for each lane of a vector of floats. Each keeps its own data set and basis,
# so that the general solver can take over any fit at any moment.

from design.basis cimport Basis, open_basis
from design.dataset cimport Dataset, open_dataset
from fitting.path_state cimport BetaPath, Trial, enter_model, new_trials
from lockstep.double_sums cimport Table as DoubleTable
from lockstep.limits cimport LARGEST_RESPONSE, MOST_COLUMNS, MOST_ENTRIES
from lockstep.single_sums cimport Table
from runtime.context cimport Context, allocate, new_vectors
from simd.lanes cimport LANES, index, largest, splat as double_splat, vabs, vec as doubles, vmax
from simd.singles cimport SINGLE_LANES, lanes_of, splat, vec, where
from sums.rows cimport at_row, design_row


cdef struct Theta:
    # One theta for each lane.
    vec at[MOST_COLUMNS + 1]  # ends with sigma


cdef struct RoughFit:
    # The lanes' fits at one beta, in single precision.
    Theta theta
    vec hessian[MOST_ENTRIES]  # factorised, from before the last step
    vec inliers
    vec collapsed  # a mask


cdef struct Member:
    Dataset data
    Basis basis
    Trial* trials
    doubles* mallows_weight
    bint knows_mallows_weight  # for the current model


cdef struct Team:
    BetaPath* path
    Member members[SINGLE_LANES]
    index size  # the members in use
    Table table
    DoubleTable halves[2]  # the same rows, for the first and the last lanes
    vec* per_row  # scratch
    vec* mallows_weight
    RoughFit* rough  # one per point of the plan

    # Masks of lanes
    vec eligible  # whose data suits the lanes
    vec safe  # whose current model has not been given up to the general solver
    index width  # of the current model, which has full rank in the eligible lanes


cdef inline void open_team(
    Team* team, BetaPath* path, const Dataset* description, index width
) noexcept nogil:
    cdef Context* context = path.model.context
    cdef index i, n = description.n, points = path.plan.count
    cdef Member* member
    team.path = path
    for i in range(SINGLE_LANES):
        member = team.members + i
        member.data = description[0]
        open_dataset(&member.data, context)
        open_basis(&member.basis, &member.data, path.basis.sweeper, width)
        member.trials = new_trials(context, path.plan, width + 1)
        member.mallows_weight = new_vectors(context, member.data.rows.groups)
    team.table.entries, team.table.rows = <vec*>new_vectors(context, n * width), n
    for i in range(2):
        team.halves[i].entries, team.halves[i].rows = new_vectors(context, n * width), n
    team.per_row = <vec*>new_vectors(context, n)
    team.mallows_weight = <vec*>new_vectors(context, n)
    team.rough = <RoughFit*>allocate(context, points, sizeof(RoughFit))


cdef inline void turn_to(Team* team, index lane) noexcept nogil:
    """Points the general solver at one member."""
    cdef BetaPath* path = team.path
    path.basis = path.model.basis = &team.members[lane].basis
    path.trials = team.members[lane].trials
    path.variance.source = path.basis.data
    path.starts.leverage.basis = path.basis
    path.starts.leverage.mallows_weight = team.members[lane].mallows_weight


cdef inline void enter_member(Team* team, index lane) noexcept nogil:
    """Readies the general solver for the team's current model on one member."""
    turn_to(team, lane)
    enter_model(team.path, team.width)
    team.path.starts.leverage.known = team.members[lane].knows_mallows_weight


cdef inline bint is_set(const vec* mask, index lane) noexcept nogil:
    return lanes_of(mask)[lane] > 0


cdef inline void read_lane(const vec* theta, index count, index lane, double* out) noexcept nogil:
    cdef index j
    for j in range(count):
        out[j] = lanes_of(theta + j)[lane]


cdef inline void write_lane(
    vec* theta, index count, index lane, const double* values
) noexcept nogil:
    cdef index j
    for j in range(count):
        lanes_of(theta + j)[lane] = values[j]


cdef inline void take_where(vec mask, index p, const Theta* source, Theta* target) noexcept nogil:
    cdef index j
    for j in range(p + 1):
        target.at[j] = where(mask, source.at[j], target.at[j])


cdef inline bint suits_lanes(const Basis* basis, index width) noexcept nogil:
    """Ordinary numbers, unit weights, full rank, and a row to spare for each column."""
    cdef const Dataset* data = basis.data
    cdef doubles response = double_splat(0), weight = double_splat(0)
    cdef index g
    if data.unusable or basis.has_nonfinite or basis.has_far_rows or basis.rank < width:
        return False
    for g in range(data.rows.groups):
        response, weight = vmax(vabs(data.rows.y[g]), response), vmax(data.rows.weight[g], weight)
    return (
        data.rows.total_weight == data.n and largest(weight) == 1 and data.n > 2 * width
        and largest(response) < LARGEST_RESPONSE)


cdef inline void lay_out(Team* team, index width) noexcept nogil:
    """Copies the members' rows into the tables, after their bases are built.

    A lane without an eligible member repeats one, and its results are not read.
    """
    cdef const Basis* sources[SINGLE_LANES]
    cdef const Basis* stand_in = NULL
    cdef const double* row
    cdef double* entry
    cdef float* single
    cdef index lane, i, j
    team.eligible = splat(0)
    for lane in range(team.size):
        if suits_lanes(&team.members[lane].basis, width):
            lanes_of(&team.eligible)[lane], stand_in = 1, &team.members[lane].basis
    if stand_in == NULL:
        return
    for lane in range(SINGLE_LANES):
        sources[lane] = stand_in
        if is_set(&team.eligible, lane):
            sources[lane] = &team.members[lane].basis
    team.table.stride = team.halves[0].stride = team.halves[1].stride = width
    for i in range(team.table.rows):
        for lane in range(SINGLE_LANES):
            row = design_row(&sources[lane].rows, i)
            entry = <double*>(team.halves[lane // LANES].entries + i * width) + lane % LANES
            single = lanes_of(team.table.entries + i * width) + lane
            single[0] = entry[0] = at_row(sources[lane].rows.y, i)
            for j in range(1, width):
                single[j * SINGLE_LANES] = entry[j * LANES] = row[j * LANES]
