# One replicate: reads the caller's strided arrays, finds robust centres and spreads, and lays
# out everything but the design.

from libc.math cimport fabs, isfinite, log

from sums.sweep cimport SLAB, Rows, new_column, slabs_of
from design.scaling cimport Scaling
from runtime.context cimport Context, new_doubles, for_each_slab, allocate
from families.family cimport GAUSSIAN, Family, density_unit, in_support, saturated
from simd.lanes cimport (
    LANES, SEQUENTIAL, atomic_store, clamp, groups_of, index, largest, spaced, splat, total, vabs,
    vec, vmax, where_less, where_zero,
)
from runtime.quantiles cimport lower_median, uniform

cdef enum:
    PROBES = 1024  # rows that centres and spreads are taken from
    FEW = 8


cdef struct Array:
    const char* base  # NULL where the caller gave none
    index row_step
    index column_step


cdef struct Dataset:
    Context* context
    Family family
    index n
    Array x
    Array y
    Array weight
    Array offset
    Array trials
    Scaling scaling
    index* varied  # per predictor, the rows off its centre; exact up to FEW
    Rows rows  # without a design
    index live  # rows of positive weight
    double typical  # size of the response in `rows`
    double rounding  # size of the numbers it was computed from
    double log_unit  # densities are multiplied by exp(log_unit), besides the response's spread
    index unusable  # a value is not finite, or outside the support
    index overflowed
    index* probes
    index probe_count
    double* values


cdef inline void open_dataset(Dataset* data, Context* context) noexcept nogil:
    """Allocates. The caller has set the family, n and the arrays."""
    cdef Rows* rows = &data.rows
    cdef bint gaussian = data.family == GAUSSIAN
    data.context = context
    data.probes = <index*>allocate(context, min(data.n, <index>PROBES), sizeof(index))
    data.values = new_doubles(context, min(data.n, <index>PROBES))
    rows.groups = groups_of(data.n)
    rows.weight = new_column(context, rows.groups)
    rows.y = new_column(context, rows.groups)
    rows.offset = rows.trials = rows.saturated = NULL
    if not gaussian:
        rows.saturated = new_column(context, rows.groups)
        if data.offset.base != NULL:
            rows.offset = new_column(context, rows.groups)
        if data.trials.base != NULL:
            rows.trials = new_column(context, rows.groups)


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
    if array == &data.y and data.family == GAUSSIAN and data.offset.base != NULL:
        value -= element(&data.offset, row, 0)
    return value


cdef inline index locate(
    Dataset* data, const Array* array, index column, bint centred, double* centre, double* spread
) noexcept nogil:
    """The median, or 0, and the median of the non-zero distances from it. Returns their number."""
    cdef double* values = data.values
    cdef double value
    cdef index i, count = 0, varied = 0
    for i in range(data.probe_count):
        values[count] = value_at(data, array, column, data.probes[i])
        count += isfinite(values[count]) != 0
    centre[0] = lower_median(values, count) if centred and count else 0
    for i in range(count):
        values[varied] = fabs(values[i] - centre[0])
        varied += values[varied] > 0
    if varied <= FEW and data.n > PROBES:
        varied = 0
        for i in range(data.n):
            value = fabs(value_at(data, array, column, i) - centre[0])
            if value > 0 and is_live(data, i):
                values[varied] = value
                varied += 1
                if varied == 8 * FEW:
                    break
    spread[0] = min(max(lower_median(values, varied), 1e-300), 1e300) if varied else 1
    return varied


cdef inline void locate_predictors(Dataset* data) noexcept nogil:
    cdef Scaling* scaling = &data.scaling
    cdef index j
    choose_probes(data)
    for j in range(scaling.predictors):
        data.varied[j] = locate(
            data, &data.x, j, scaling.intercept or scaling.polynomial, scaling.centre + j,
            scaling.spread + j,
        )


cdef inline void load_slab(void* job, index slab) noexcept nogil:
    cdef Dataset* data = <Dataset*>job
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
        if data.family == GAUSSIAN:
            y = where_zero(rows.weight[g], splat(0), (clamp(y - offset, 1e308) - centre) * shrink)
            reach = vmax(vabs(y), reach)
            rows.y[g] = clamp(y, 1e300)
            continue
        if rows.offset != NULL:
            rows.offset[g] = clamp(offset, 1e290)
        if rows.trials != NULL:
            trials = rows.trials[g] = vmax(read_live(data, &data.trials, g, 0, &bad), splat(1))
        possible = in_support(data.family, y, trials)
        bad = vmax(bad, 1 - possible)
        rows.y[g] = where_zero(possible, splat(0), y)
        rows.saturated[g] = saturated(data.family, rows.y[g], trials)
    if largest(bad) > 0:
        atomic_store(&data.unusable, 1, SEQUENTIAL)
    if largest(reach) > 1e300:
        atomic_store(&data.overflowed, 1, SEQUENTIAL)


cdef inline void load_response(Dataset* data) noexcept nogil:
    """After `locate_predictors`."""
    cdef Rows* rows = &data.rows
    cdef double* centre = data.scaling.centre + data.scaling.predictors
    cdef double* spread = data.scaling.spread + data.scaling.predictors
    cdef bint gaussian = data.family == GAUSSIAN
    cdef double size, unused, offset_size = 0
    cdef vec count = splat(0), live = splat(0)
    cdef index g
    if not locate(data, &data.y, 0, gaussian and data.scaling.intercept, centre, &size):
        size = min(max(fabs(centre[0]), 1e-300), 1e300) if centre[0] != 0 else 1
    spread[0] = size if gaussian else 1
    data.log_unit = 0 if gaussian else log(density_unit(data.family, size))
    data.unusable = 0
    while True:
        data.overflowed = 0
        for_each_slab(data.context, load_slab, data, slabs_of(rows.groups), 100 * data.n)
        if not data.overflowed or spread[0] > 1e16:
            break
        spread[0] *= 1e8

    if gaussian and data.offset.base != NULL:
        if not locate(data, &data.offset, 0, False, &unused, &offset_size):
            offset_size = 0
    data.typical = size / spread[0]
    data.rounding = (fabs(centre[0]) + offset_size + size) / spread[0] if gaussian else 1
    rows.total_weight, data.live = data.n, data.n
    if data.weight.base != NULL and not data.context.stopped:
        for g in range(rows.groups):
            count += rows.weight[g]
            live += where_zero(rows.weight[g], splat(0), splat(1))
        rows.total_weight, data.live = total(count), <index>total(live)
