# One replicate: reads the caller's strided arrays, finds robust centres and spreads, and lays
# out everything but the design.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, log

from design.scaling cimport Scaling
from families.family cimport Family
from runtime.atomics cimport SEQUENTIAL, atomic_store
from runtime.context cimport ROW_WORK, Context, allocate, for_each_slab, new_vectors
from runtime.linalg cimport copy
from runtime.quantiles cimport keep_between, weighted_median
from runtime.random cimport uniform
from simd.lanes cimport (
    LANES, clamp, groups_of, index, largest, spaced, splat, total, vabs, vec, vmax, vmin,
    where_less, where_zero,
)
from simd.vecmath cimport NEAR_ZERO, bounded_log
from sums.rows cimport SLAB, Rows, Saturated, slabs_of

cdef enum:
    PROBES = 1024  # rows that centres and spreads are taken from; they need only be roughly right
    FEW = 8  # with no more probes off the centre, a column is searched in full
    ENOUGH_OFF_CENTRE = 64  # values for a spread; that search ends once it has them

cdef extern from * nogil:
    const double LARGEST_SIZE "1e300"  # of a spread, its inverse, or a standardised response
    const double LARGEST_OFFSET "1e290"  # leaves room for the rest of eta
    # A known sigma is kept within this factor of the response's spread, so their ratio is finite.
    const double SCALE_RANGE "1e150"
    # The response's spread grows by this factor until its fill values are under LARGEST_SIZE.
    const double FILL_ROOM "1e8"


cdef struct Array:
    const char* base  # NULL where the caller gave none
    index row_step
    index column_step


cdef struct Dataset:
    # The caller's description
    const Family* family
    double known_scale  # in the user's units; 0 where there is none
    index n
    Array x
    Array y
    Array weight
    Array offset
    Array trials
    Scaling scaling  # its arrays are written here
    index* rows_off_centre  # written here, per predictor; exact up to FEW

    # What `load_response` finds
    Rows rows  # without a design
    index live  # rows of positive weight
    double typical  # size of the response in `rows`
    double magnitude  # of the numbers that it was computed from, whose rounding it carries
    # These two are 1 for a family without trials.
    double largest_trials
    double bernoulli_variance  # at the mean share of successes
    double log_density_unit  # see `Family.density_unit`
    index unusable  # a value is not finite, or outside the support; threads set it atomically
    bint has_no_logarithm  # the family takes log y, and every response is 0

    Context* context
    index overflowed  # a standardised response is over LARGEST_SIZE; likewise atomic
    index* probes  # see `choose_probes`
    index probe_count
    double* values  # scratch for medians: twice the groups that the probes fill
    double* value_weights  # NULL unless there are weights, and every row is a probe


cdef inline void open_probes(Dataset* data) noexcept nogil:
    """What `locate` needs, after the context and the description are set."""
    cdef Context* context = data.context
    cdef index most = min(data.n, <index>PROBES)
    data.probes = <index*>allocate(context, most, sizeof(index))
    data.values = <double*>new_vectors(context, 2 * groups_of(most))
    data.value_weights = NULL
    if data.weight.base != NULL and data.n <= PROBES:
        data.value_weights = <double*>new_vectors(context, 2 * groups_of(most))


cdef inline void open_dataset(Dataset* data, Context* context) noexcept nogil:
    """Allocates, after the caller has set its description."""
    cdef Rows* rows = &data.rows
    data.context = context
    open_probes(data)
    rows.groups = groups_of(data.n)
    rows.weight, rows.y = new_vectors(context, rows.groups), new_vectors(context, rows.groups)
    rows.offset, rows.trials, rows.saturated, rows.w = NULL, NULL, NULL, NULL
    rows.q = rows.w_stride = 0
    if data.offset.base != NULL and not data.family.location_scale:
        rows.offset = new_vectors(context, rows.groups)  # or it is taken from the response
    if data.family.discrete:
        rows.saturated = <Saturated*>allocate(context, rows.groups, sizeof(Saturated))
    if data.family.has_trials:
        rows.trials = new_vectors(context, rows.groups)


cdef inline double element(const Array* array, index row, index column) noexcept nogil:
    return (<const double*>(array.base + row * array.row_step + column * array.column_step))[0]


cdef inline vec read_group(const Array* array, index group, index column, index n) noexcept nogil:
    """Lanes past row n are 0."""
    cdef index i, row = group * LANES
    cdef vec tail
    if row + LANES <= n:
        return spaced(
            array.base + row * array.row_step + column * array.column_step, array.row_step)
    tail = splat(0)
    for i in range(n - row):
        (<double*>&tail)[i] = element(array, row + i, column)
    return tail


cdef inline vec read_live(
    const Dataset* data, const Array* array, index group, index column, vec* bad
) noexcept nogil:
    """Dropped rows read as 0. So do non-finite values, which also set `bad`."""
    cdef vec value = where_zero(
        data.rows.weight[group], splat(0), read_group(array, group, column, data.n))
    bad[0] = where_less(value - value, splat(1), bad[0], splat(1))
    return where_less(value - value, splat(1), value, splat(0))


cdef inline bint is_live(const Dataset* data, index row) noexcept nogil:
    return data.weight.base == NULL or element(&data.weight, row, 0) > 0


cdef inline void choose_probes(Dataset* data) noexcept nogil:
    """One live row from each stretch of the data, at a random place so that no period matters."""
    cdef index stretch, first, length, start, i, row
    cdef index stretches = min(data.n, <index>PROBES)
    data.probe_count = 0
    for stretch in range(stretches):
        first, length, start = stretch, 1, 0
        if data.n > stretches:
            first = stretch * data.n // stretches
            length = (stretch + 1) * data.n // stretches - first
            start = <index>(uniform(stretch) * length)
        for i in range(start, start + length):
            row = first + (i if i < length else i - length)
            if is_live(data, row):
                data.probes[data.probe_count] = row
                data.probe_count += 1
                break


cdef inline double value_at(
    const Dataset* data, const Array* array, index column, index row
) noexcept nogil:
    cdef double value = element(array, row, column)
    if array == &data.y and data.family.location_scale and data.offset.base != NULL:
        value -= element(&data.offset, row, 0)
    return value


cdef inline double bounded_size(double size) noexcept nogil:
    return min(max(size, 1 / LARGEST_SIZE), LARGEST_SIZE)


cdef inline index search_off_centre(
    Dataset* data, const Array* array, index column, double centre
) noexcept nogil:
    """Puts the first non-zero distances of all the rows in `values`. Returns their number."""
    cdef index row, count = 0
    cdef double distance
    for row in range(data.n):
        distance = fabs(value_at(data, array, column, row) - centre)
        if distance > 0 and is_live(data, row):
            data.values[count] = distance
            count += 1
            if count == ENOUGH_OFF_CENTRE:
                break
    return count


cdef inline void read_probes(
    const Dataset* data, const Array* array, index column, double* values, double* weights
) noexcept nogil:
    """`weights` may be NULL."""
    cdef const index* probes = data.probes
    cdef Array source = array[0]
    cdef index i, count = data.probe_count
    if array == &data.y and data.offset.base != NULL:
        for i in range(count):
            values[i] = value_at(data, array, column, probes[i])
    elif count == data.n:
        for i in range(groups_of(count)):
            (<vec*>values)[i] = read_group(&source, i, column, count)
    else:
        for i in range(count):
            values[i] = element(&source, probes[i], column)
    if weights != NULL:
        for i in range(count):
            weights[i] = element(&data.weight, probes[i], 0)


cdef inline index locate(
    Dataset* data, const Array* array, index column, bint centred, double* centre, double* spread
) noexcept nogil:
    """The centre is the probes' median, or 0 unless `centred`. The spread is the median of the
    non-zero distances from it. Returns the number of those distances.
    """
    cdef index g, count = data.probe_count, room = groups_of(count) * LANES
    # A median overwrites its values and weights, so it is given copies.
    cdef double* values = data.values
    cdef double* weights = data.value_weights
    cdef double* probed = values + room
    cdef double* probed_weights = NULL if weights == NULL else weights + room
    cdef double middle = 0
    read_probes(data, array, column, probed, probed_weights)
    count = keep_between(probed, probed_weights, count, -INFINITY, INFINITY)
    if centred and count:
        copy(values, probed, count)
        if weights != NULL:
            copy(weights, probed_weights, count)
        middle = weighted_median(values, weights, count)
    centre[0] = middle
    for g in range(groups_of(count)):
        (<vec*>values)[g] = vmin(vabs((<vec*>probed)[g] - middle), splat(DBL_MAX))
    if weights != NULL:
        copy(weights, probed_weights, count)
    cdef index off_centre = keep_between(values, weights, count, 0, INFINITY)
    if off_centre <= FEW and data.n > PROBES:
        off_centre = search_off_centre(data, array, column, middle)
    spread[0] = bounded_size(weighted_median(values, weights, off_centre)) if off_centre else 1
    return off_centre


cdef inline void locate_used_predictors(Dataset* data, const char* used) noexcept nogil:
    """`used` is a mask, or NULL for all. The others keep the user's units."""
    cdef Scaling* scaling = &data.scaling
    cdef index j
    choose_probes(data)
    for j in range(scaling.predictors):
        if used != NULL and not used[j]:
            scaling.centre[j], scaling.spread[j], data.rows_off_centre[j] = 0, 1, data.n
            continue
        data.rows_off_centre[j] = locate(
            data, &data.x, j, scaling.intercept or scaling.polynomial, scaling.centre + j,
            scaling.spread + j,
        )


cdef inline void locate_predictors(Dataset* data) noexcept nogil:
    locate_used_predictors(data, NULL)


cdef inline void load_slab(void* job, index slab) noexcept nogil:
    cdef Dataset* data = <Dataset*>job
    cdef const Family* family = data.family
    cdef Rows* rows = &data.rows
    cdef double centre = data.scaling.centre[data.scaling.predictors], one = 1
    cdef double shrink = 1 / data.scaling.spread[data.scaling.predictors]
    cdef Array ones = Array(<const char*>&one, 0, 0)
    cdef const Array* weight = &data.weight if data.weight.base != NULL else &ones
    cdef vec y, offset = splat(0), trials = splat(1), bad = splat(0), reach = splat(0), possible
    cdef index g
    for g in range(slab * SLAB, min((slab + 1) * SLAB, rows.groups)):
        rows.weight[g] = read_group(weight, g, 0, data.n)
        y = read_live(data, &data.y, g, 0, &bad)
        if data.offset.base != NULL:
            offset = read_live(data, &data.offset, g, 0, &bad)
        if family.location_scale:
            y = clamp(clamp(y - offset, DBL_MAX) - centre, DBL_MAX) * shrink
            y = where_zero(rows.weight[g], splat(0), y)
            reach = vmax(vabs(y), reach)
            rows.y[g] = clamp(y, LARGEST_SIZE)
            continue
        if rows.offset != NULL:
            rows.offset[g] = clamp(offset, LARGEST_OFFSET)
        if data.trials.base != NULL:
            trials = vmax(read_live(data, &data.trials, g, 0, &bad), splat(1))
        if rows.trials != NULL:
            rows.trials[g] = trials
        possible = family.in_support(y, trials)
        bad = where_zero(rows.weight[g], bad, vmax(bad, 1 - possible))
        rows.y[g] = where_zero(possible, splat(1), y)  # every family allows 1
        if rows.saturated != NULL:
            rows.saturated[g] = family.saturated(rows.y[g], trials)
    if largest(bad) > 0:
        atomic_store(&data.unusable, 1, SEQUENTIAL)
    if largest(reach) > LARGEST_SIZE:
        atomic_store(&data.overflowed, 1, SEQUENTIAL)


cdef inline void count_rows(Dataset* data) noexcept nogil:
    """Sets the total weight, the live rows, and what a beta-binomial needs of the trials."""
    cdef Rows* rows = &data.rows
    cdef vec weight = splat(0), live = splat(0), trials = splat(1), successes = splat(0)
    cdef double chance
    cdef index g
    rows.total_weight, data.live = data.n, data.n
    if data.weight.base != NULL and not data.context.stopped:
        for g in range(rows.groups):
            weight += rows.weight[g]
            live += where_zero(rows.weight[g], splat(0), splat(1))
        rows.total_weight, data.live = total(weight), <index>total(live)
    data.bernoulli_variance = 1
    if data.family.has_trials and not data.context.stopped:
        for g in range(rows.groups):
            trials = vmax(rows.trials[g], trials)
            successes += rows.weight[g] * (rows.y[g] + 0.5) / (rows.trials[g] + 1)
        chance = total(successes) / max(rows.total_weight, NEAR_ZERO)
        data.bernoulli_variance = chance * (1 - chance)
    data.largest_trials = largest(trials)


cdef inline bint take_logarithms(Rows* rows) noexcept nogil:
    """Replaces each response by its log. Returns whether any response was positive.

    A zero is read as a time that was rounded down: as half of the least positive one.
    """
    cdef vec least = splat(DBL_MAX), positive
    cdef index g
    for g in range(rows.groups):
        positive = where_zero(rows.weight[g], splat(0), rows.y[g])
        least = vmin(where_zero(positive, least, positive), least)
    least = splat(-0.5 * largest(-least))
    for g in range(rows.groups):
        positive = where_zero(rows.y[g], least, rows.y[g])
        rows.y[g] = bounded_log(positive)
    return largest(least) < 0.5 * DBL_MAX


cdef inline void load_response(Dataset* data) noexcept nogil:
    """After `locate_predictors`. Only a location-scale family's response is standardised."""
    cdef double* centre = data.scaling.centre + data.scaling.predictors
    cdef double* spread = data.scaling.spread + data.scaling.predictors
    cdef bint standardised = data.family.location_scale
    cdef double size, unused, offset_size = 0
    if not locate(data, &data.y, 0, standardised and data.scaling.intercept, centre, &size):
        size = bounded_size(fabs(centre[0])) if centre[0] != 0 else 1
    spread[0] = max(size, data.known_scale / SCALE_RANGE) if standardised else 1
    data.log_density_unit = 0 if standardised else log(data.family.density_unit(size))
    data.unusable = 0
    while True:
        data.overflowed = 0
        for_each_slab(data.context, load_slab, data, slabs_of(data.rows.groups), ROW_WORK * data.n)
        if not data.overflowed or data.context.stopped:
            break
        spread[0] *= FILL_ROOM

    if standardised and data.offset.base != NULL:
        if not locate(data, &data.offset, 0, False, &unused, &offset_size):
            offset_size = 0
    data.typical = bounded_size(size / spread[0])
    data.magnitude = 1
    if standardised:
        data.magnitude = fabs(centre[0]) / spread[0] + offset_size / spread[0] + data.typical
    count_rows(data)
    data.has_no_logarithm = (
        data.family.log_response and not data.context.stopped and not take_logarithms(&data.rows))


cdef inline double standardised_known_scale(const Dataset* data) noexcept nogil:
    """0 where there is none."""
    if data.known_scale == 0:
        return 0
    return bounded_size(data.known_scale / data.scaling.spread[data.scaling.predictors])
