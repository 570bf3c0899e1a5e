# The robust lasso path. Each step lowers the penalty, admits the terms that one scan favours, and
# alternates robustness weights with coordinate descent on that working set.
#
# A column's penalty is proportional to its weighted standard deviation, so its units do not matter.

from libc.math cimport copysign, fabs, sqrt

from runtime.context cimport new_doubles, new_vectors, poll
from simd.lanes cimport LANES, index, splat, total, vec, vmax
from simd.vecmath cimport exp_weight
from sparse.response cimport Response, least_dispersion, residual_quantile
from sparse.screening cimport Screen, list_absent_terms
from sparse.submodel cimport (
    Submodel, add_term, clear_terms, column_at, has_room, inner, keep_terms, reweigh_model,
    sum_of, term_width, weigh_column,
)

cdef extern from * nogil:
    const double PENALTY_RATIO "0.8"  # per step: few terms enter at once, and scans stay few
    const double SWEEP_TOLERANCE "1e-3"  # of the squared threshold: the order of terms is settled
    const double LONGEST_MOVE "1.0"  # of eta's root mean square, where the loss is not quadratic
    # A row's guard falls by a factor e for this much excess in its remote cells' squares: a lone
    # cell at four standard deviations leaves it a tenth.
    const double GUARD_SCALE "4.0"
    const double FIRST_GAMMA_ALPHA "0.01"  # from below, so that outliers start out rejected

cdef enum:
    LEAST_ADMITTED = 10  # terms in one step; a large working set admits half its own size
    MOST_SWEEPS = 10
    REWEIGHINGS = 2  # per step
    FIRST_REWEIGHINGS = 8  # for the fixed columns alone


cdef struct Lasso:
    Submodel model
    double penalty  # per unit of weight, so that it does not follow the dispersion
    double threshold  # the same, as the size of a z statistic that a column needs
    double trusted_share  # of the rows, by their guards
    double* mean  # these two are weighted, and per column
    double* spread  # the root of a sum of squares
    double* strength  # per held term: the size of its part of eta
    vec* frequency  # of the rows that this path is fitted to; the caller sets it
    vec* weighted


cdef inline void open_lasso(Lasso* lasso) noexcept nogil:
    """After its model."""
    cdef Submodel* model = &lasso.model
    lasso.mean = new_doubles(model.context, model.capacity)
    lasso.spread = new_doubles(model.context, model.capacity)
    lasso.strength = new_doubles(model.context, model.capacity)
    lasso.frequency = new_vectors(model.context, model.groups)
    lasso.weighted = new_vectors(model.context, model.groups)


cdef inline void guard_rows(Lasso* lasso, double remote) noexcept nogil:
    """Rows with remote cells in the working set lose weight, whatever their residuals."""
    cdef Submodel* model = &lasso.model
    cdef const vec* frequency = lasso.frequency
    cdef vec cell, excess, trusted = splat(0)
    cdef index g, j
    for g in range(model.groups):
        excess = splat(0)
        for j in range(model.width):
            cell = column_at(model, j)[g]
            excess += vmax(cell * cell - remote * remote, splat(0))
        model.response.frequency[g] = frequency[g] * exp_weight(excess * (-1 / GUARD_SCALE)).value
        trusted += model.response.frequency[g]
    lasso.trusted_share = total(trusted) / sum_of(model, frequency)


cdef inline void measure_columns(Lasso* lasso, double weight) noexcept nogil:
    cdef Submodel* model = &lasso.model
    cdef bint intercept = model.table.data.scaling.intercept
    cdef double square, variance
    cdef index j
    for j in range(model.width):
        weigh_column(model, column_at(model, j), lasso.weighted)
        square = inner(model, lasso.weighted, column_at(model, j))
        lasso.mean[j] = sum_of(model, lasso.weighted) / weight if intercept and j else 0
        variance = square - weight * lasso.mean[j] * lasso.mean[j]
        lasso.spread[j] = sqrt(variance) if variance > 1e-12 * square else 0


cdef inline double update_coordinate(
    Lasso* lasso, index j, double threshold, double longest
) noexcept nogil:
    """Soft thresholding. The intercept moves with the column, as if that were centred.

    Returns the size of the move, as a z statistic.
    """
    cdef Submodel* model = &lasso.model
    cdef Response* response = &model.response
    cdef const vec* column = column_at(model, j)
    cdef double spread = lasso.spread[j], mean = lasso.mean[j], now = model.coef[j] * spread
    cdef double target, move
    cdef index g
    if spread == 0:
        return 0
    target = now + inner(model, column, response.score) / spread
    target = copysign(max(fabs(target) - threshold, 0.0), target)
    move = min(max(target - now, -longest), longest)
    if move == 0 or move != move:
        return 0
    model.coef[j] = (now + move) / spread
    model.coef[0] -= mean * move / spread
    for g in range(model.groups):
        response.score[g] -= move / spread * response.weight[g] * (column[g] - mean)
    return fabs(move)


cdef inline double first_penalty(const Lasso* lasso, double weight) noexcept nogil:
    """One step under the penalty at which the first column would enter."""
    cdef const Submodel* model = &lasso.model
    cdef double score, penalty = 0
    cdef index j
    for j in range(model.fixed, model.width):
        if lasso.spread[j] > 0:
            score = fabs(inner(model, column_at(model, j), model.response.score))
            penalty = max(penalty, PENALTY_RATIO * score / (lasso.spread[j] * sqrt(weight)))
    return penalty


cdef inline void coordinate_descent(Lasso* lasso) noexcept nogil:
    """At the present weights."""
    cdef Submodel* model = &lasso.model
    cdef double weight = sum_of(model, model.response.weight), largest_move
    cdef bint is_quadratic = model.table.data.family.location_scale
    cdef double longest = 1e300 if is_quadratic else LONGEST_MOVE * sqrt(weight)
    cdef index j
    if not weight > 0:
        lasso.threshold = 0
        return
    measure_columns(lasso, weight)
    if lasso.penalty == 0:
        lasso.penalty = first_penalty(lasso, weight)
    lasso.threshold = lasso.penalty * sqrt(weight)
    for _ in range(MOST_SWEEPS if is_quadratic else MOST_SWEEPS // 2):
        largest_move = 0
        for j in range(model.width):
            largest_move = max(largest_move, update_coordinate(
                lasso, j, lasso.threshold if j >= model.fixed else 0, longest))
        poll(model.context, 2 * model.width * model.groups * LANES)
        if largest_move ** 2 <= SWEEP_TOLERANCE * lasso.threshold ** 2 or model.context.stopped:
            break


cdef inline void measure_terms(Lasso* lasso) noexcept nogil:
    cdef const Submodel* model = &lasso.model
    cdef index i, j = model.fixed
    for i in range(model.size):
        lasso.strength[i] = 0
        for _ in range(term_width(model.terms, model.held[i])):
            lasso.strength[i] += (model.coef[j] * lasso.spread[j]) ** 2
            j += 1


cdef inline void begin_path(Lasso* lasso, double remote) noexcept nogil:
    """Fits the fixed columns."""
    cdef Submodel* model = &lasso.model
    cdef index j
    clear_terms(model)
    for j in range(model.width):
        model.coef[j] = 0
    if model.table.data.scaling.intercept:
        model.coef[0] = residual_quantile(model.table.data, model.table.data.rows.offset, 0.5)
    model.response.dispersion = least_dispersion(model.table.data)
    if not model.table.data.family.discrete:
        model.response.dispersion = max(model.response.dispersion, FIRST_GAMMA_ALPHA)
    lasso.penalty = 0
    guard_rows(lasso, remote)
    for _ in range(FIRST_REWEIGHINGS):
        reweigh_model(model, True)
        coordinate_descent(lasso)


cdef inline void advance_path(Lasso* lasso, Screen* screen) noexcept nogil:
    """One step. Afterwards the model holds just the terms with a coefficient, of known strength."""
    cdef Submodel* model = &lasso.model
    cdef index i
    lasso.penalty *= PENALTY_RATIO
    list_absent_terms(screen, model, max(model.size // 2, <index>LEAST_ADMITTED))
    for i in range(screen.listed):
        if has_room(model, screen.terms[i]):
            add_term(model, screen.terms[i])
    guard_rows(lasso, screen.remote)
    for _ in range(REWEIGHINGS):
        reweigh_model(model, True)
        coordinate_descent(lasso)
    measure_terms(lasso)
    keep_terms(model, lasso.strength, 1e-300)
