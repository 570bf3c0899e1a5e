# Every model on every replicate. Models that extend one another share a basis.

from libc.math cimport log
from libc.string cimport memcpy

from design.basis cimport Basis, open_basis
from design.dataset cimport Array, Dataset, load_response, locate_used_predictors, open_dataset
from design.scaling cimport response_spread
from design.variance cimport VarianceDesign, load_variance, open_variance
from fitting.automatic cimport Chooser, open_chooser
from fitting.model_fits cimport ModelOutput, fit_model
from fitting.path_state cimport BetaPath, enter_nested_models, open_path
from fitting.plan cimport PathPlan
from runtime.context cimport Context
from simd.lanes cimport index
from sums.sweep cimport Sweeper, open_sweeper


cdef struct Stack:
    # One array for each replicate.
    Array first
    index step  # in bytes, to the next replicate; 0 where they share the array


cdef struct DataSummary:
    double total_weight
    double log_unit  # the statistics are those of y in units of exp(log_unit)
    bint unusable  # a value is not finite, or outside the support


cdef struct Batch:
    index replicates
    index rows
    Stack x
    Stack y
    Stack weight
    Stack offset
    Stack trials
    Stack scale_x  # the columns of a variance model
    index scale_predictors  # their number
    const char* used_columns  # NULL, or per predictor: whether any model may hold it
    index models
    index width
    const int* columns  # (models, width), padded with -1

    # The output
    index slots
    ModelOutput fits  # (replicates, models, slots)
    index* rank  # (replicates, models)
    DataSummary* summary  # (replicates,)
    double* scaling  # (replicates, 2, predictors + 1): centres, then spreads
    index* rows_off_centre  # (replicates, predictors)


cdef inline Array replicate_of(const Stack* stack, index replicate) noexcept nogil:
    cdef Array array = stack.first
    if array.base != NULL:
        array.base += replicate * stack.step
    return array


cdef inline void point_to_replicate(
    const Batch* batch, Dataset* data, index replicate
) noexcept nogil:
    data.x, data.y = replicate_of(&batch.x, replicate), replicate_of(&batch.y, replicate)
    data.weight = replicate_of(&batch.weight, replicate)
    data.offset = replicate_of(&batch.offset, replicate)
    data.trials = replicate_of(&batch.trials, replicate)


cdef inline void load_replicate(
    const Batch* batch, BetaPath* path, index replicate, bint same_design
) noexcept nogil:
    cdef Dataset* data = path.basis.data
    cdef index predictors = data.scaling.predictors
    cdef double* scaling = batch.scaling + replicate * 2 * (predictors + 1)
    cdef index* rows_off_centre = batch.rows_off_centre + replicate * predictors
    cdef DataSummary* summary = batch.summary + replicate
    point_to_replicate(batch, data, replicate)
    if same_design and scaling != data.scaling.centre:
        memcpy(scaling, data.scaling.centre, 2 * (predictors + 1) * sizeof(double))
        memcpy(rows_off_centre, data.rows_off_centre, predictors * sizeof(index))
    data.scaling.centre, data.scaling.spread = scaling, scaling + predictors + 1
    data.rows_off_centre = rows_off_centre
    if not same_design:
        locate_used_predictors(data, batch.used_columns)
    load_response(data)
    if path.has_given_variance and not data.context.stopped:
        load_variance(path.variance, replicate_of(&batch.scale_x, replicate))
        data.unusable |= path.variance.basis.has_nonfinite
    summary.total_weight = data.rows.total_weight
    summary.log_unit = data.log_density_unit + log(response_spread(&data.scaling))
    summary.unusable |= data.unusable


cdef inline index model_width(const Batch* batch, index model) noexcept nogil:
    cdef index width = 0
    while width < batch.width and batch.columns[model * batch.width + width] >= 0:
        width += 1
    return width


cdef inline index last_nested_model(const Batch* batch, index first) noexcept nogil:
    """The last of the models from `first` on in which each extends the one before it."""
    cdef const int* columns
    cdef index j
    while first + 1 < batch.models:
        columns = batch.columns + first * batch.width
        for j in range(model_width(batch, first)):
            if columns[j] != columns[batch.width + j]:
                return first
        first += 1
    return first


cdef inline ModelOutput output_of(const Batch* batch, index number, index requests) noexcept nogil:
    """Of one model of one replicate, counted over all."""
    cdef ModelOutput output = batch.fits
    cdef index cell = number * batch.slots
    output.status += cell
    output.doubt += cell
    output.coef += cell * output.width
    output.dispersion += cell
    if output.scale_width:
        output.scale_coef += cell * output.scale_width
    if requests:
        output.statistics += cell * requests
    if output.decision != NULL:
        output.decision += number
        output.verdicts.outlier_probability += number * batch.rows
        output.verdicts.set_aside += number * batch.rows
        output.verdicts.is_remote += number * batch.rows
    return output


cdef inline void fit_nested_models(
    const Batch* batch, Chooser* chooser, index replicate, index first, index last, bint has_basis
) noexcept nogil:
    cdef BetaPath* path = chooser.path
    cdef index model, number
    cdef ModelOutput output
    if not has_basis:
        enter_nested_models(path, batch.columns + last * batch.width, model_width(batch, last))
    batch.summary[replicate].unusable |= path.basis.has_nonfinite
    for model in range(first, last + 1):
        number = replicate * batch.models + model
        output = output_of(batch, number, path.plan.requests)
        batch.rank[number] = fit_model(chooser, model_width(batch, model), &output)


cdef inline bint is_design_shared(const Batch* batch) noexcept nogil:
    return batch.replicates > 1 and batch.x.step == 0 and batch.weight.step == 0


cdef struct Workspace:
    Sweeper sweeper
    Basis basis
    BetaPath path
    VarianceDesign variance
    Chooser chooser


cdef inline void open_workspace(
    Workspace* space, const Batch* batch, const PathPlan* plan, Dataset* data, Context* context
) noexcept nogil:
    cdef index q = batch.scale_predictors
    point_to_replicate(batch, data, 0)
    open_dataset(data, context)
    open_sweeper(&space.sweeper, context, data.rows.groups, batch.width + q)
    open_basis(&space.basis, data, &space.sweeper, batch.width)
    open_path(&space.path, plan, &space.basis, &space.variance, batch.width, q)
    open_chooser(&space.chooser, &space.path, batch.width, q)
    space.path.has_given_variance = batch.scale_x.first.base != NULL
    if space.path.has_given_variance:
        open_variance(&space.variance, data, &space.sweeper, batch.scale_predictors)


cdef inline void fit_on_shared_design(const Batch* batch, Chooser* chooser) noexcept nogil:
    """Builds each basis once, for all replicates."""
    cdef index replicate, last, first = 0
    while first < batch.models:
        last = last_nested_model(batch, first)
        for replicate in range(batch.replicates):
            if chooser.path.model.context.stopped:
                return
            load_replicate(batch, chooser.path, replicate, first > 0 or replicate > 0)
            fit_nested_models(batch, chooser, replicate, first, last, replicate > 0)
        first = last + 1


cdef inline void fit_replicate(
    const Batch* batch, Chooser* chooser, index replicate
) noexcept nogil:
    """Loads its response once, for all models."""
    cdef index last, first = 0
    while first < batch.models and not chooser.path.model.context.stopped:
        if first == 0:
            load_replicate(batch, chooser.path, replicate, False)
        last = last_nested_model(batch, first)
        fit_nested_models(batch, chooser, replicate, first, last, False)
        first = last + 1


cdef inline void fit_in_turn(const Batch* batch, Chooser* chooser) noexcept nogil:
    """By the general solver, one fit after another."""
    cdef index replicate
    if is_design_shared(batch):
        fit_on_shared_design(batch, chooser)
    else:
        for replicate in range(batch.replicates):
            fit_replicate(batch, chooser, replicate)
