# What to fit and measure, turned once into the kernels' structs; and the kernels' enums, by name.

cimport cython
from libc.stdlib cimport calloc

from families.count_integral cimport IntegralTable, free_table
from families.family cimport Family
from fitting.plan cimport GIVEN, LIKELIHOOD, LOWEST, ROBUST, PathPlan, PathPoint, Start
from lockstep.batch cimport suits_lockstep
from objective.divergences cimport (
    DPD, GAMMA_DIVERGENCE, Divergence, Loss, UnitChange, make_loss, unit_change
)
from objective.statistics cimport (
    EMPIRICAL_TRACE, EXPECTED_TRACE, H_SCORE, NOTHING, TOTAL_VARIANCE, Measure, Request, Statistics,
    prepare_request,
)
from runtime.context cimport allocate
from runtime.status cimport (
    CAPTURED, COLLAPSED, CONVERGED, EXACT_FIT, INVALID, NOT_CONVERGED, SEPARATED
)
from simd.lanes cimport index

STATUS_CODES = {
    "converged": CONVERGED, "exact_fit": EXACT_FIT, "collapsed": COLLAPSED, "separated": SEPARATED,
    "not_converged": NOT_CONVERGED, "invalid": INVALID, "captured": CAPTURED,
}
cdef dict DIVERGENCES = {"dpd": DPD, "gamma": GAMMA_DIVERGENCE}
cdef dict STARTS = {"robust": ROBUST, "lowest": LOWEST, "mle": LIKELIHOOD, "given": GIVEN}
cdef dict MEASURES = {
    None: NOTHING, "empirical_trace": EMPIRICAL_TRACE, "expected_trace": EXPECTED_TRACE,
    "h_score": H_SCORE, "total_variance": TOTAL_VARIANCE,
}
cdef Statistics _example  # NumPy derives a struct's dtype from a view of one
cdef object STATISTICS = np.asarray(<Statistics[:1]>&_example).dtype


cdef Divergence read_divergence(name) except *:
    return <Divergence><int>DIVERGENCES[name]


@cython.final
cdef class Table:
    """Owns an `IntegralTable`."""

    cdef IntegralTable* table

    def __cinit__(self):
        self.table = <IntegralTable*>calloc(1, sizeof(IntegralTable))
        if self.table == NULL:
            raise MemoryError

    def __dealloc__(self):
        free_table(self.table)


@cython.final
cdef class Losses:
    """Makes losses, and keeps their tables alive."""

    cdef const Family* family
    cdef KernelFamily owner
    cdef Divergence divergence
    cdef object table_of
    cdef dict tables

    def __init__(self, KernelFamily family not None, divergence, table_of):
        self.owner, self.family = family, &family.family
        self.divergence = read_divergence(divergence)
        self.table_of, self.tables = table_of, {}

    cdef Loss loss(self, double power) except *:
        if not self.family.tabulates_integral:
            return make_loss(self.divergence, power, NULL)
        cdef Table table = self.tables.setdefault(power, self.table_of(power))
        return make_loss(self.divergence, power, table.table)

    cdef Request request(self, const Loss* fitting, measure, double power) except *:
        cdef Request request
        request.measure = <Measure><int>MEASURES[measure]
        request.judging = request.joint = self.loss(power)
        if request.measure == EXPECTED_TRACE:
            request.joint = self.loss(fitting.power.value + power)
        prepare_request(&request, self.family, fitting)
        return request


@cython.final
cdef class Plan:
    cdef PathPlan path
    cdef Losses losses
    cdef Host host
    cdef readonly bint suits_lockstep

    def __init__(
        self, Losses losses not None, start, points, bint is_guarded, settings=None,
        KernelFamily narrow=None, KernelFamily wide=None,
    ):
        cdef index i, j, count = len(points), requests = len(points[0].requests)
        self.losses, self.host = losses, Host(None, None)
        cdef PathPoint* point = <PathPoint*>allocate(&self.host.context, count, sizeof(PathPoint))
        cdef Request* request = <Request*>allocate(
            &self.host.context, count * requests, sizeof(Request))
        self.host.finish()
        self.path.points, self.path.count, self.path.requests = point, count, requests
        self.path.gaussian, self.path.start = gaussian_family(), <Start><int>STARTS[start]
        self.path.is_guarded = is_guarded
        if settings is not None:
            self.path.is_automatic, self.path.settings = True, settings._asdict()
            self.path.narrow = &narrow.family
            self.path.wide = NULL if wide is None else &wide.family
        for i in range(count):
            beta, slot, begins_grid, is_reviewed, wanted = points[i]
            point[i] = PathPoint(losses.loss(beta), slot, begins_grid, is_reviewed, request)
            for j in range(requests):
                request[0] = losses.request(&point[i].loss, wanted[j][0], wanted[j][1])
                self.path.needs_jacobian |= request.measure == TOTAL_VARIANCE
                request += 1
        self.suits_lockstep = losses.family == gaussian_family() and suits_lockstep(&self.path)


cdef const Family* gaussian_family() except NULL:
    return &(<KernelFamily>FAMILIES["gaussian"]).family


def to_user_units(values, divergence, double power, log_unit, rows):
    result = np.array(values, float, order="C")
    cdef double[:, ::1] table = result.reshape(len(result), result.size // max(len(result), 1))
    cdef const double[:] units = log_unit, totals = rows
    cdef Loss loss = make_loss(read_divergence(divergence), power, NULL)
    cdef UnitChange change
    cdef index i, j
    for i in range(table.shape[0]):
        change = unit_change(&loss, units[i])
        for j in range(table.shape[1]):
            if table[i, j] - table[i, j] == 0:  # an infinite value stays so
                table[i, j] = change.factor * table[i, j] + 2 * totals[i] * change.shift
    return result
