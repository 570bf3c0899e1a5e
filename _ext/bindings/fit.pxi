# The call that fits every model to every replicate at every beta.

cimport cython

from design.dataset cimport Dataset
from design.scaling cimport Scaling
from families.family cimport Family
from fitting.automatic cimport Decision, Verdicts
from fitting.batch cimport Batch, DataSummary, Workspace, fit_in_turn, open_workspace
from fitting.model_fits cimport ModelOutput
from fitting.plan cimport PathPlan
from lockstep.batch cimport fit_in_lockstep
from lockstep.limits cimport MOST_COLUMNS, MOST_ROWS
from objective.statistics cimport Statistics
from simd.lanes cimport index
from simd.singles cimport SINGLE_LANES

TEAM_SIZE = SINGLE_LANES

cdef DataSummary _example_summary
cdef object SUMMARY = np.asarray(<DataSummary[:1]>&_example_summary).dtype
cdef Decision _example_decision
cdef object DECISION = np.asarray(<Decision[:1]>&_example_decision).dtype


@cython.final
cdef class FitArrays:
    cdef readonly object status, doubt, coef, dispersion, scale_coef, statistics
    cdef readonly object decision, outlier_probability, set_aside, is_remote
    cdef readonly object rank, summary, scaling, rows_off_centre
    cdef Batch batch


cdef int describe_data(
    data_sets, const Family* family, bint polynomial, known_scale, Batch* batch, Dataset* data
) except -1:
    """Points the batch at the arrays of some `Data`, which the caller keeps alive."""
    x, y = data_sets.x, data_sets.y
    cdef View responses = view_of(y, 2, sizeof(double))
    batch.replicates, batch.x, batch.y = responses.shape[0], stack_of(x, 3), stack_of(y, 2)
    batch.weight, batch.offset = stack_of(data_sets.weights, 2), stack_of(data_sets.offset, 2)
    batch.trials, batch.scale_x = stack_of(data_sets.trials, 2), stack_of(data_sets.scale_x, 3)
    batch.scale_predictors = 0 if data_sets.scale_x is None else data_sets.scale_x.shape[2]
    used = data_sets.used_columns
    batch.used_columns = NULL if used is None else <char*>address_of(used)
    data.family, data.known_scale, data.n = family, known_scale or 0, responses.shape[1]
    batch.rows = data.n
    data.scaling = Scaling(
        data_sets.schema.intercept, polynomial, view_of(x, 3, sizeof(double)).shape[2], NULL, NULL)
    return 0


cdef int allocate_output(FitArrays out, Plan plan, index predictors) except -1:
    """Makes the arrays that the plan needs, and points the batch at them."""
    cdef Batch* batch = &out.batch
    replicates, models, slots = batch.replicates, batch.models, batch.slots
    out.status = empty((replicates, models, slots), CODE)
    out.doubt = empty((replicates, models, slots), CODE)
    out.coef = empty((replicates, models, slots, batch.width))
    out.dispersion = empty((replicates, models, slots))
    out.rank, out.summary = empty((replicates, models), INDEX), zeros(replicates, SUMMARY)
    out.scaling = empty((replicates, 2, predictors + 1))
    out.rows_off_centre = empty((replicates, predictors), INDEX)
    batch.fits = ModelOutput(
        <signed char*>address_of(out.status), <signed char*>address_of(out.doubt),
        <double*>address_of(out.coef), batch.width, <double*>address_of(out.dispersion), NULL, 0,
        NULL, NULL, Verdicts(NULL, NULL, NULL),
    )
    if batch.scale_x.first.base != NULL:
        batch.fits.scale_width = 1 + batch.scale_predictors
        out.scale_coef = empty((replicates, models, slots, batch.fits.scale_width))
        batch.fits.scale_coef = <double*>address_of(out.scale_coef)
    if plan.path.is_automatic:
        out.decision = empty((replicates, models), DECISION)
        out.outlier_probability = zeros((replicates, models, batch.rows))
        out.set_aside = zeros((replicates, models, batch.rows), FLAG)
        out.is_remote = zeros((replicates, models, batch.rows), FLAG)
        batch.fits.decision = <Decision*>address_of(out.decision)
        batch.fits.verdicts = Verdicts(
            <double*>address_of(out.outlier_probability), <char*>address_of(out.set_aside),
            <char*>address_of(out.is_remote))
    if plan.path.requests:
        out.statistics = empty((replicates, models, slots, plan.path.requests), STATISTICS)
        batch.fits.statistics = <Statistics*>address_of(out.statistics)
    batch.rank, batch.summary = <index*>address_of(out.rank), <DataSummary*>address_of(out.summary)
    batch.scaling = <double*>address_of(out.scaling)
    batch.rows_off_centre = <index*>address_of(out.rows_off_centre)
    return 0


def can_run_in_lockstep(Plan plan not None, data_sets, index width, known_scale):
    return (
        plan.suits_lockstep and width <= MOST_COLUMNS and data_sets.y.shape[1] <= MOST_ROWS
        and data_sets.schema.intercept and data_sets.scale_x is None and not known_scale)


def fit(
    Plan plan not None, data_sets, columns, bint polynomial, known_scale, given,
    bint lockstep, enlist, check,
):
    cdef FitArrays out = FitArrays.__new__(FitArrays)
    cdef Batch* batch = &out.batch
    cdef PathPlan path = plan.path
    cdef Dataset data
    describe_data(data_sets, plan.losses.family, polynomial, known_scale, batch, &data)
    cdef View table = view_of(columns, 2, sizeof(int))
    batch.columns = <const int*>address_of(columns)
    batch.models, batch.width = table.shape[0], table.shape[1]
    batch.slots = path.count
    if given is not None:
        path.given = <const double*>address_of(given)
    allocate_output(out, plan, data.scaling.predictors)

    cdef Host host = Host(enlist, check)
    cdef Workspace space
    cdef bint in_lockstep = lockstep and can_run_in_lockstep(
        plan, data_sets, batch.width, known_scale)
    with nogil:
        open_workspace(&space, batch, &path, &data, &host.context)
        if in_lockstep:
            fit_in_lockstep(batch, &space.chooser)
        else:
            fit_in_turn(batch, &space.chooser)
    host.finish()
    return out
