# Replicates x models x betas -> arrays.


@cython.final
cdef class Masses:
    cdef IntegralTable* table

    def __cinit__(self):
        self.table = <IntegralTable*>calloc(1, sizeof(IntegralTable))
        if self.table == NULL:
            raise MemoryError

    def __dealloc__(self):
        free_table(self.table)


cdef Loss _loss(bint gamma, double power, masses, list held) except *:
    cdef Masses owner = masses(power)
    held.append(owner)
    return make_loss(gamma, power, NULL if owner is None else owner.table)


@cython.final
cdef class Plan:
    cdef Family family
    cdef PathPlan path_plan
    cdef _Host host
    cdef list held

    def __init__(self, int family, bint gamma, int start, stops, masses):
        cdef index i, j, count = len(stops), width = len(stops[0][3])
        self.family, self.host, self.held = <Family>family, _Host(None, None), []
        cdef PathPoint* stop = <PathPoint*>allocate(&self.host.context, count, sizeof(PathPoint))
        cdef Judgement* judgement = <Judgement*>allocate(
            &self.host.context, count * width, sizeof(Judgement))
        self.host.finish()
        self.path_plan = PathPlan(stop, count, width, False, <Start>start, NULL, 0)
        for i in range(count):
            beta, slot, warm, judgements = stops[i]
            stop[i] = PathPoint(_loss(gamma, beta, masses, self.held), slot, warm, judgement)
            for j in range(width):
                measure, power = judgements[j]
                judgement.measure = <Measure><int>measure
                judgement.judging = judgement.joint = _loss(gamma, power, masses, self.held)
                if judgement.measure == EXPECTED_TRACE:
                    judgement.joint = _loss(gamma, beta + power, masses, self.held)
                    judgement.coefficient_trace = gaussian_trace(&stop[i].loss, judgement, False)
                    judgement.scale_trace = gaussian_trace(&stop[i].loss, judgement, True)
                self.path_plan.variances |= judgement.measure == TOTAL_VARIANCE
                judgement += 1


cdef struct Stack:
    Array first
    index step  # to the next replicate; 0 where they share it


cdef struct Batch:
    index replicates
    Stack x
    Stack y
    Stack weight
    Stack offset
    Stack trials
    index models
    index width
    const int* columns  # (models, width), padded with -1
    Report report
    double* scalings  # (replicates, 2, predictors + 1)
    double* facts  # (replicates, FACTS + models + predictors)


cdef enum:
    FACTS = 3  # the total weight, the log unit, and whether the data is unusable


cdef Stack _stack(const double[:, :] array) noexcept:
    if array is None:
        return Stack(Array(NULL, 0, 0), 0)
    return Stack(
        Array(<const char*>&array[0, 0], array.strides[1], 0),
        array.strides[0] if array.shape[0] > 1 else 0,
    )


cdef inline Array _replicate(const Stack* stack, index replicate) noexcept nogil:
    cdef Array array = stack.first
    if array.base != NULL:
        array.base += replicate * stack.step
    return array


cdef inline index _model_width(const Batch* batch, index model) noexcept nogil:
    cdef index width = 0
    while width < batch.width and batch.columns[model * batch.width + width] >= 0:
        width += 1
    return width


cdef index _chain_end(const Batch* batch, index first) noexcept nogil:
    """The last of the models from `first` on in which each extends the one before it."""
    cdef const int* columns
    cdef index j
    while first + 1 < batch.models:
        columns = batch.columns + first * batch.width
        for j in range(_model_width(batch, first)):
            if columns[j] != columns[batch.width + j]:
                return first
        first += 1
    return first


cdef void _select_replicate(
    const Batch* batch, Dataset* data, index replicate, bint same_design
) noexcept nogil:
    cdef index j, size = data.scaling.predictors + 1
    cdef double* scaling = batch.scalings + replicate * 2 * size
    cdef double* facts = batch.facts + replicate * (FACTS + batch.models + size - 1)
    data.x, data.y = _replicate(&batch.x, replicate), _replicate(&batch.y, replicate)
    data.weight = _replicate(&batch.weight, replicate)
    data.offset = _replicate(&batch.offset, replicate)
    data.trials = _replicate(&batch.trials, replicate)
    if same_design and scaling != data.scaling.centre:
        memcpy(scaling, data.scaling.centre, 2 * size * sizeof(double))
    data.scaling.centre, data.scaling.spread = scaling, scaling + size
    if not same_design:
        locate_predictors(data)
    load_response(data)
    facts[0], facts[1] = data.rows.total_weight, data.log_unit
    facts[2] += data.unusable
    for j in range(size - 1):
        facts[FACTS + batch.models + j] = data.varied[j]


cdef void _fit_chain(
    const Batch* batch, Path* path, index replicate, index first, index last, bint built
) noexcept nogil:
    cdef double* facts = batch.facts + replicate * (
        FACTS + batch.models + path.basis.data.scaling.predictors)
    cdef index model, place
    cdef Report report
    if not built:
        enter_nested_models(path, batch.columns + last * batch.width, _model_width(batch, last))
    facts[2] += path.basis.has_nonfinite
    for model in range(first, last + 1):
        place = (replicate * batch.models + model) * path.path_plan.count
        report = batch.report
        report.status += place
        report.coef += place * report.coef_step
        report.scale += place
        report.marks += place
        facts[FACTS + model] = fit_model(path, _model_width(batch, model), &report)


cdef void _fit_batch(
    const Batch* batch, const PathPlan* path_plan, Dataset* data, Context* context
) noexcept nogil:
    cdef Sweeper sweeper
    cdef Basis basis
    cdef Path path
    cdef index replicate, last, first = 0
    cdef bint shared = batch.replicates > 1 and batch.x.step == 0 and batch.weight.step == 0
    data.offset, data.trials = batch.offset.first, batch.trials.first
    data.varied = <index*>allocate(context, data.scaling.predictors, sizeof(index))
    open_dataset(data, context)
    open_sweeper(&sweeper, context, data.rows.groups, batch.width)
    open_basis(&basis, data, &sweeper, batch.width)
    open_path(&path, path_plan, &basis, batch.width)

    # A shared design is factorised once per chain; otherwise the response is loaded once.
    while shared and first < batch.models:
        last = _chain_end(batch, first)
        for replicate in range(batch.replicates):
            if context.stopped:
                return
            _select_replicate(batch, data, replicate, first > 0 or replicate > 0)
            _fit_chain(batch, &path, replicate, first, last, replicate > 0)
        first = last + 1
    for replicate in range(0 if shared else batch.replicates):
        first = 0
        while first < batch.models and not context.stopped:
            if first == 0:
                _select_replicate(batch, data, replicate, False)
            last = _chain_end(batch, first)
            _fit_chain(batch, &path, replicate, first, last, False)
            first = last + 1


def fit(
    Plan plan not None, const int[:, ::1] columns not None, bint intercept, bint polynomial,
    const double[:, :, :] x not None, const double[:, :] y not None, const double[:, :] weights,
    const double[:, :] offset, const double[:, :] trials, double scale, const double[::1] given,
    enlist, check,
):
    cdef index replicates = y.shape[0], models = columns.shape[0], predictors = x.shape[2]
    cdef index stops = plan.path_plan.count, width = columns.shape[1]
    status = np.empty((replicates, models, stops), np.int8)
    coef = np.empty((replicates, models, stops, width))
    # The scale comes first, so that the array is never empty.
    marks = np.empty((1 + plan.path_plan.judgements * MARKS, replicates, models, stops))
    scalings = np.empty((replicates, 2, predictors + 1))
    facts = np.zeros((replicates, FACTS + models + predictors))

    cdef Batch batch
    batch.replicates, batch.models, batch.width = replicates, models, width
    batch.columns = &columns[0, 0]
    batch.x = Stack(Array(NULL, x.strides[1], x.strides[2]), x.strides[0] if x.shape[0] > 1 else 0)
    if predictors:
        batch.x.first.base = <const char*>&x[0, 0, 0]
    batch.y, batch.weight = _stack(y), _stack(weights)
    batch.offset, batch.trials = _stack(offset), _stack(trials)
    cdef index cells = replicates * models * stops
    cdef double* scales = <double*>_address(marks)
    batch.report = Report(
        <signed char*>_address(status), <double*>_address(coef), width, scales, scales + cells,
        cells,
    )
    batch.scalings, batch.facts = <double*>_address(scalings), <double*>_address(facts)

    cdef PathPlan path_plan = plan.path_plan
    path_plan.scale = scale
    if given is not None:
        path_plan.given = &given[0]
    cdef Dataset data
    data.family, data.n = plan.family, y.shape[1]
    data.scaling = Scaling(intercept, polynomial, predictors, NULL, NULL)
    cdef _Host host = _Host(enlist, check)
    with nogil:
        _fit_batch(&batch, &path_plan, &data, &host.context)
    host.finish()
    return status, coef, marks, scalings, facts


cdef void* _address(array) except NULL:
    """Of a fresh contiguous array; several times faster than a memoryview."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address
