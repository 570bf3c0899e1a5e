# A few of the table's terms, with their exact columns and coefficients. The lasso's working set is
# one, and so is the model that the local search stands on.

from libc.string cimport memmove, memset

from design.dataset cimport Dataset
from runtime.context cimport Context, allocate, new_doubles, new_vectors, poll
from runtime.linalg cimport copy, dot
from simd.lanes cimport LANES, index, splat, total, vec, where_zero
from sparse.response cimport Response, open_response, reweigh, shift_eta
from sparse.table cimport WideTable, read_exact


cdef struct TermList:
    # Term t is made of columns[starts[t] : starts[t + 1]]. Those before starts[0] are always kept.
    index count
    const index* starts
    const index* columns


cdef struct Submodel:
    const WideTable* table
    const TermList* terms
    Context* context
    index groups
    index capacity  # in columns
    index fixed  # the leading columns, which never leave: any intercept, and the kept ones
    index width
    index size  # in terms, besides the fixed columns
    index* held  # the terms, in the order of their columns
    char* holds  # per term of the list
    vec* z  # column by column
    double* coef
    Response response


cdef inline index term_width(const TermList* terms, index term) noexcept nogil:
    return terms.starts[term + 1] - terms.starts[term]


cdef inline vec* column_at(const Submodel* model, index position) noexcept nogil:
    return model.z + position * model.groups


cdef inline double inner(const Submodel* model, const vec* a, const vec* b) noexcept nogil:
    return dot(<const double*>a, <const double*>b, model.groups * LANES)


cdef inline double sum_of(const Submodel* model, const vec* values) noexcept nogil:
    cdef vec running = splat(0)
    cdef index g
    for g in range(model.groups):
        running += values[g]
    return total(running)


cdef inline void weigh_column(const Submodel* model, const vec* column, vec* out) noexcept nogil:
    cdef index g
    for g in range(model.groups):
        out[g] = model.response.weight[g] * column[g]


cdef inline void open_submodel(
    Submodel* model, const WideTable* table, const TermList* terms, index capacity
) noexcept nogil:
    """With the fixed columns alone, which `capacity` must hold."""
    cdef Dataset* data = table.data
    cdef index g, j, intercept = data.scaling.intercept
    model.table, model.terms, model.context = table, terms, data.context
    model.groups, model.capacity, model.size = data.rows.groups, capacity, 0
    model.fixed = model.width = intercept + terms.starts[0]
    model.held = <index*>allocate(data.context, capacity, sizeof(index))
    model.holds = <char*>allocate(data.context, terms.count, 1)
    model.z = new_vectors(data.context, capacity * model.groups)
    model.coef = new_doubles(data.context, capacity)
    open_response(&model.response, data, table.precision)
    if data.context.stopped:
        return
    memset(model.holds, 0, terms.count)
    if intercept:
        for g in range(model.groups):
            model.z[g] = where_zero(data.rows.weight[g], splat(0), splat(1))
    for j in range(terms.starts[0]):
        read_exact(table, terms.columns[j], column_at(model, intercept + j))


cdef inline void clear_terms(Submodel* model) noexcept nogil:
    cdef index i
    for i in range(model.size):
        model.holds[model.held[i]] = False
    model.size, model.width = 0, model.fixed


cdef inline bint has_room(const Submodel* model, index term) noexcept nogil:
    return model.width + term_width(model.terms, term) <= model.capacity


cdef inline void add_term(Submodel* model, index term) noexcept nogil:
    """With coefficients of 0."""
    cdef index j
    for j in range(model.terms.starts[term], model.terms.starts[term + 1]):
        read_exact(model.table, model.terms.columns[j], column_at(model, model.width))
        model.coef[model.width] = 0
        model.width += 1
    model.held[model.size], model.holds[term] = term, True
    model.size += 1


cdef inline void keep_terms(Submodel* model, double* merit, double least) noexcept nogil:
    """Removes those whose merit, by position, is under `least`. The merits close up too."""
    cdef index i, j, term, width, source = model.fixed, size = model.size
    model.size, model.width = 0, model.fixed
    for i in range(size):
        term = model.held[i]
        width = term_width(model.terms, term)
        if merit[i] < least:
            model.holds[term] = False
            for j in range(source, source + width):
                shift_eta(&model.response, column_at(model, j), -model.coef[j])
        else:
            if source > model.width:
                memmove(model.coef + model.width, model.coef + source, width * sizeof(double))
                memmove(column_at(model, model.width), column_at(model, source),
                        width * model.groups * sizeof(vec))
            model.held[model.size], merit[model.size] = term, merit[i]
            model.size += 1
            model.width += width
        source += width


cdef inline void copy_fit(Submodel* target, const Submodel* source) noexcept nogil:
    """The target must have room. It takes the source's weights, and the rows' own frequencies."""
    cdef index i, rows = source.groups * LANES
    clear_terms(target)
    target.size, target.width = source.size, source.width
    for i in range(source.size):
        target.held[i], target.holds[source.held[i]] = source.held[i], True
    copy(target.coef, source.coef, source.width)
    copy(<double*>target.z, <const double*>source.z, source.width * rows)
    copy(<double*>target.response.eta, <const double*>source.response.eta, rows)
    copy(<double*>target.response.score, <const double*>source.response.score, rows)
    copy(<double*>target.response.weight, <const double*>source.response.weight, rows)
    copy(<double*>target.response.frequency, <const double*>source.table.data.rows.weight, rows)
    target.response.dispersion = source.response.dispersion


cdef inline void combine(const Submodel* model, const double* coef, vec* out) noexcept nogil:
    cdef const vec* column
    cdef index g, j
    for g in range(model.groups):
        out[g] = splat(0)
    for j in range(model.width):
        column = column_at(model, j)
        for g in range(model.groups):
            out[g] += coef[j] * column[g]
    poll(model.context, model.width * model.groups * LANES)


cdef inline double reweigh_model(Submodel* model, bint by_median) noexcept nogil:
    """See `reweigh`. eta is computed afresh, since a fill value ruins a running sum."""
    cdef const vec* offset = model.table.data.rows.offset
    cdef index g
    combine(model, model.coef, model.response.eta)
    if offset != NULL:
        for g in range(model.groups):
            model.response.eta[g] += offset[g]
    return reweigh(&model.response, model.width, by_median)
