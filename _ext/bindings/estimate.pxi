# What a finished fit computes on request: per-row derivatives, G, H and their trace.


cdef Scaling _coordinates(
    const double* scaling, index size, bint intercept, bint polynomial
) noexcept nogil:
    return Scaling(intercept, polynomial, size - 1, <double*>scaling, <double*>scaling + size)


cdef Array _vector(const double[:] values) noexcept:
    return Array(<const char*>&values[0], values.strides[0], 0)


cdef inline void _store(double* target, vec values, index group, index n) noexcept nogil:
    if (group + 1) * LANES <= n:
        memcpy(target + group * LANES, &values, sizeof(vec))
    else:
        memcpy(target + group * LANES, &values, (n - group * LANES) * sizeof(double))


def user_coefficients(
    double[:, :, ::1] coef not None, const int[::1] columns not None,
    const double[:, :, ::1] scalings not None, bint intercept, bint polynomial, bint differences,
):
    cdef Scaling scaling
    cdef index replicate, i
    with nogil:
        for replicate in range(coef.shape[0]):
            scaling = _coordinates(&scalings[replicate, 0, 0], scalings.shape[2], intercept, polynomial)
            for i in range(coef.shape[1]):
                to_user(&scaling, &columns[0], coef.shape[2], &coef[replicate, i, 0], differences)


def design(
    const double[:, :] x not None, const int[::1] columns not None,
    const double[:, ::1] scalings not None, bint intercept, bint polynomial,
):
    cdef index g, j, predictor, n = x.shape[0]
    cdef Scaling scaling = _coordinates(&scalings[0, 0], scalings.shape[1], intercept, polynomial)
    cdef Array source = Array(NULL, x.strides[0], x.strides[1])
    cdef double[:, ::1] out = np.empty((columns.shape[0], n))
    cdef vec values
    if n and x.shape[1]:
        source.base = <const char*>&x[0, 0]
    with nogil:
        for g in range(groups_of(n)):
            for j in range(columns.shape[0]):
                predictor = predictor_of(&scaling, columns[j])
                values = splat(1)
                if predictor >= 0:
                    values = design_column(&scaling, columns[j], read_group(&source, g, predictor, n))
                _store(&out[j, 0], values, g, n)
    return out.base.T


def row_terms(
    int family, bint gamma, double power, masses, double log_unit, const double[:] y not None,
    const double[:] eta not None, const double[:] trials not None,
):
    cdef list held = []
    cdef Loss loss = _loss(gamma, power, masses, held)
    cdef Array responses = _vector(y), predictions = _vector(eta), sizes = _vector(trials)
    cdef index g, i, n = y.shape[0]
    cdef double[:, ::1] out = np.empty((8, n))
    cdef Observed row
    cdef Density fitted
    cdef Exponential raised
    cdef Terms terms
    cdef vec predicted
    terms.scale_score = terms.h_scale_scale = terms.cross = splat(0)
    with nogil:
        for g in range(groups_of(n)):
            row.y, predicted = read_group(&responses, g, 0, n), read_group(&predictions, g, 0, n)
            row.trials = vmax(read_group(&sizes, g, 0, n), splat(1))
            row.saturated = saturated(<Family>family, row.y, row.trials)
            if family == GAUSSIAN:
                row.y = standard_residual(row.y, predicted, 1)
                raised = gaussian_weight(&loss, row.y)
                gaussian_terms(&loss, row.y, raised.value, &terms)
                add_gaussian_mass(&loss, raised.less_one, splat(1), &terms)
            else:
                density(<Family>family, &row, predicted, &fitted)
                terms_of(<Family>family, &loss, log_unit, &row, predicted, &fitted, &terms)
            for i in range(8):
                _store(&out[i, 0], (<vec*>&terms)[i], g, n)
    return out.base


def expected_terms(
    int family, bint gamma, double power, double judging_power, masses, double log_unit,
    const double[:] eta not None, const double[:] trials not None,
):
    cdef list held = []
    cdef Loss fitting = _loss(gamma, power, masses, held)
    cdef Loss judging = _loss(gamma, judging_power, masses, held)
    cdef Loss joint = _loss(gamma, power + judging_power, masses, held)
    cdef Point point = Point(
        <Family>family, 1, log_unit, &fitting, &judging, &joint, NULL, NULL, False)
    cdef Array predictions = _vector(eta), sizes = _vector(trials)
    cdef index g, n = eta.shape[0]
    cdef double[::1] out = np.empty(n)
    cdef Observed row
    row.y = row.saturated = splat(0)
    with nogil:
        for g in range(groups_of(n)):
            row.trials = vmax(read_group(&sizes, g, 0, n), splat(1))
            _store(&out[0], expected_pulls(&point, &row, read_group(&predictions, g, 0, n)), g, n)
    return out.base


def row_gradients(
    const double[:, :] design not None, const double[::1] slope not None, const double[::1] scale
):
    cdef index i, j, p = design.shape[1]
    cdef bint scaled = scale is not None
    cdef double[:, ::1] out = np.empty((design.shape[0], p + scaled))
    with nogil:
        for i in range(design.shape[0]):
            for j in range(p):
                out[i, j] = slope[i] * design[i, j] if slope[i] != 0 else 0
            if scaled:
                out[i, p] = scale[i]
    return out.base


def row_hessians(
    const double[:, :] design not None, const double[::1] curvature not None, const double[::1] cross,
    const double[::1] corner,
):
    cdef index i, j, k, p = design.shape[1]
    cdef bint scaled = cross is not None
    cdef double[:, :, ::1] out = np.empty((design.shape[0], p + scaled, p + scaled))
    with nogil:
        for i in range(design.shape[0]):
            for j in range(p):
                for k in range(j + 1):
                    out[i, j, k] = curvature[i] * design[i, j] * design[i, k] if curvature[i] != 0 else 0
                    out[i, k, j] = out[i, j, k]
                if scaled:
                    out[i, j, p] = cross[i] * design[i, j] if cross[i] != 0 else 0
                    out[i, p, j] = out[i, j, p]
            if scaled:
                out[i, p, p] = corner[i]
    return out.base


cdef struct _Products:
    index n
    Array design
    Array weights  # (n, 3)


cdef void _fill_products(const void* context, const Rows* rows, Block* block) noexcept nogil:
    cdef const _Products* source = <const _Products*>context
    cdef index g, j, group
    for g in range(block.groups):
        group = block.first + g
        block.square[g] = read_group(&source.weights, group, 0, source.n)
        block.cross[g] = read_group(&source.weights, group, 1, source.n)
        block.score[g] = read_group(&source.weights, group, 2, source.n)
        for j in range(rows.p):
            rows.z[group * rows.p + j] = read_group(&source.design, group, j, source.n)


def products(const double[:, :] design not None, const double[:, :] weights not None):
    cdef index i, j, n = design.shape[0], p = design.shape[1]
    cdef _Products source = _Products(
        n, Array(<const char*>&design[0, 0], design.strides[0], design.strides[1]),
        Array(<const char*>&weights[0, 0], weights.strides[1], weights.strides[0]),
    )
    cdef _Host host = _Host(None, None)
    cdef Sweeper sweeper
    cdef Rows rows
    rows.groups, rows.p, rows.stride, rows.intercept = groups_of(n), p, p, False
    rows.z = new_column(&host.context, rows.groups * p + TILE_COLUMNS)
    cdef double* sums = new_sums(&host.context, p)
    open_sweeper(&sweeper, &host.context, rows.groups, p)
    host.finish()
    with nogil:
        sweep(&sweeper, &rows, NULL, _fill_products, &source, sums)
    host.finish()
    cdef double[:, ::1] out = np.empty((p + 1, p + 1))
    for i in range(p):
        out[p, i], out[i, p] = sums[packed(p) + i], sums[packed(p + 1) + i]
        for j in range(i + 1):
            out[i, j] = out[j, i] = sums[packed(i) + j]
    return out.base


def trace_of_ratio(const double[:, ::1] g not None, const double[:, ::1] h not None):
    cdef index i, j, k = h.shape[0]
    cdef double[:, ::1] work = np.empty((3, packed(k)))
    for i in range(k):
        for j in range(i + 1):
            work[0, packed(i) + j] = h[i, j]
            work[1, packed(i) + j] = 0.5 * (g[i, j] + g[j, i])
    factor(k, &work[0, 0])
    return trace(k, &work[0, 0], &work[1, 0], &work[2, 0])
