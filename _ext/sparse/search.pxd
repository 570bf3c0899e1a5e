# The sparse search of one data set: robust lasso paths, and local searches from their solutions.
#
# Outliers can hide the true terms from any one path, so there are seven, each proof against its own
# kind. The first trusts nearly everything, and is the best guide on clean data. The second
# distrusts remote cells of X. The others leave out the rows on one side, since a large group of
# outliers is hardest to see when it lies to one side, and then these paths hardly meet it. Three of
# them choose those rows again at each step, since outliers stand out more with each true term.

from libc.math cimport INFINITY

from design.dataset cimport Array, Dataset, choose_probes, load_response, open_dataset
from runtime.context cimport Context
from simd.lanes cimport index, splat, vec, where_less
from sparse.exchange cimport (
    Exchange, climb_from, explain_outliers, open_exchange, survey_neighbours
)
from sparse.lasso cimport Lasso, advance_path, begin_path, open_lasso
from sparse.refit cimport open_refit
from sparse.response cimport link_residual, residual_quantile
from sparse.screening cimport Screen, open_screen
from sparse.shortlist cimport Shortlist, clear_shortlist
from sparse.submodel cimport Submodel, TermList, open_submodel
from sparse.table cimport WideTable, load_table, open_table

cdef extern from * nogil:
    const double MILD_BETA "0.15"  # nearly as efficient as least squares
    const double PATH_BETA "0.5"  # for the paths that must resist more
    const double FILL_CELL "1e3"  # spreads from the centre: no path trusts a cell beyond this
    const double REMOTE_CELL "3.7"  # 2.5 normal standard deviations
    const double TRIMMED_SHARE "0.4"  # about the most outliers that the fits can then reject
    const double RETRIMMED_SHARE "0.3"  # less will do where the choice of rows keeps improving
    # Of the best model's longer tail. The other paths cover larger groups, so this keeps more rows.
    const double LAST_TRIMMED_SHARE "0.22"
    const double TAIL_SHARE "0.15"  # at each end of the residuals, to tell which tail is longer

    # A path ends at any of these.
    const double LAST_THRESHOLD "1.3"  # a z statistic; below it the lasso admits mostly noise
    const double MOST_ACTIVE_SHARE "0.5"  # columns per row; with more, residuals say little
    const double LEAST_TRUSTED_SHARE "0.4"  # of the rows; with fewer, remote cells are the rule

cdef enum:
    MOST_PATH_STEPS = 60  # the penalty has then fallen a millionfold
    UNTRIMMED_TERMS = 8  # with fewer, the residuals are mostly signal, which a trim would cut off
    SPARE_ROWS = 8  # per column; the lasso then ranks terms much as a refit would
    SPARE_TERMS = 16  # so that a path goes some way even where the best model is empty


cdef struct Trim:
    # Leaves out a share of the rows: those with the highest residuals (side 1), or the lowest (-1).
    double side
    double share


cdef struct PathRule:
    double beta
    double remote  # cells beyond this many spreads are distrusted
    Trim retrim  # at each step from UNTRIMMED_TERMS terms on, by the path's own residuals


cdef struct SparseSearch:
    WideTable table
    Screen screen
    Lasso lasso
    Exchange exchange  # the caller sets its charges


cdef inline bint has_passed_signal(const SparseSearch* search) noexcept nogil:
    """With rows to spare, a term that would pay its way cannot hide behind many that do not."""
    cdef const Submodel* model = &search.lasso.model
    return (
        search.table.data.live > SPARE_ROWS * model.width
        and model.size > 2 * search.exchange.best.size + SPARE_TERMS
        and search.lasso.threshold ** 2 < search.exchange.size_charges[1])


cdef inline bint is_at_end(const SparseSearch* search) noexcept nogil:
    cdef const Lasso* lasso = &search.lasso
    cdef const Submodel* model = &lasso.model
    return (
        not lasso.threshold > LAST_THRESHOLD or has_passed_signal(search)
        or model.size == model.terms.count or model.width >= model.capacity
        or model.width - model.fixed > MOST_ACTIVE_SHARE * search.table.data.live
        or lasso.trusted_share < LEAST_TRUSTED_SHARE)


cdef inline void trim_rows(Lasso* lasso, const vec* eta, Trim trim) noexcept nogil:
    """By the residuals from `eta`."""
    cdef Dataset* data = lasso.model.table.data
    cdef double side = trim.side
    cdef double bound = residual_quantile(data, eta, 0.5 + side * (0.5 - trim.share))
    cdef index g
    for g in range(data.rows.groups):
        lasso.frequency[g] = where_less(
            splat(0), (link_residual(data, eta, g) - bound) * side, splat(0), data.rows.weight[g])


cdef inline void follow_path(SparseSearch* search, PathRule rule) noexcept nogil:
    """On the rows of `lasso.frequency`.

    It climbs from the first solution, the last, and each that has doubled in size.
    """
    cdef Lasso* lasso = &search.lasso
    cdef Submodel* model = &lasso.model
    cdef bint is_last, retrims = rule.retrim.share > 0, is_waiting = retrims
    cdef index step, next_size = <index>UNTRIMMED_TERMS if retrims else 1
    if model.context.stopped:
        return
    model.response.beta, search.screen.remote = rule.beta, rule.remote
    begin_path(lasso, rule.remote)
    for step in range(MOST_PATH_STEPS):
        is_waiting = is_waiting and model.size < UNTRIMMED_TERMS
        if retrims and not is_waiting:
            trim_rows(lasso, model.response.eta, rule.retrim)
        advance_path(lasso, &search.screen)
        if model.context.stopped:
            return
        is_last = is_at_end(search) or step == MOST_PATH_STEPS - 1
        if is_last or (model.size >= next_size and not is_waiting):
            climb_from(&search.exchange, model, lasso.strength, is_last)
            next_size = 2 * model.size + 1
        if is_last:
            return


cdef inline void follow_path_from_all_rows(SparseSearch* search, PathRule rule) noexcept nogil:
    cdef const Dataset* data = search.table.data
    cdef index g
    for g in range(data.rows.groups):
        search.lasso.frequency[g] = data.rows.weight[g]
    follow_path(search, rule)


cdef inline double longer_tail(Dataset* data, const vec* eta) noexcept nogil:
    """1 if the residuals reach further above their median than below it, and else -1."""
    cdef double low = residual_quantile(data, eta, TAIL_SHARE)
    cdef double high = residual_quantile(data, eta, 1 - TAIL_SHARE)
    return 1 if low + high > 2 * residual_quantile(data, eta, 0.5) else -1


cdef inline void follow_paths(SparseSearch* search) noexcept nogil:
    cdef Dataset* data = search.table.data
    cdef const vec* best_eta = search.exchange.best.response.eta
    cdef Trim none = Trim(0, 0), tail
    cdef index i
    follow_path_from_all_rows(search, PathRule(MILD_BETA, FILL_CELL, none))
    follow_path_from_all_rows(search, PathRule(PATH_BETA, REMOTE_CELL, none))
    if not (data.family.informative_link and search.exchange.best_value < INFINITY):
        return
    for i in range(2):
        trim_rows(&search.lasso, data.rows.offset, Trim(-1 if i else 1, TRIMMED_SHARE))
        follow_path(search, PathRule(PATH_BETA, FILL_CELL, none))
    for i in range(2):
        tail = Trim(-1 if i else 1, RETRIMMED_SHARE)
        follow_path_from_all_rows(search, PathRule(MILD_BETA, FILL_CELL, tail))
    tail = Trim(longer_tail(data, best_eta), LAST_TRIMMED_SHARE)
    trim_rows(&search.lasso, best_eta, tail)
    follow_path(search, PathRule(MILD_BETA, FILL_CELL, tail))


cdef inline void open_sparse_search(
    SparseSearch* search, const TermList* terms, index most_columns, Shortlist* shortlist
) noexcept nogil:
    """After the table is loaded."""
    cdef const WideTable* table = &search.table
    cdef Exchange* exchange = &search.exchange
    cdef index fixed = table.data.scaling.intercept + terms.starts[0]
    cdef index columns = table.data.scaling.intercept + terms.starts[terms.count]
    # A fit needs spare rows to tell its noise by.
    cdef index capacity = max(min(columns, most_columns, table.data.live - 2), fixed)
    open_screen(&search.screen, table)
    open_submodel(&search.lasso.model, table, terms, capacity)
    open_submodel(&exchange.fit.model, table, terms, capacity)
    open_submodel(&exchange.best, table, terms, capacity)
    open_lasso(&search.lasso)
    open_refit(&exchange.fit)
    open_exchange(exchange, &search.screen, shortlist)


cdef inline void search_sparse(
    SparseSearch* search, Dataset* data, Array x, index width, const TermList* terms,
    index most_columns, Shortlist* shortlist, Context* context,
) noexcept nogil:
    """Fills the shortlist, unless the data is unusable. `data` describes all but x."""
    clear_shortlist(shortlist)
    data.unusable = 0
    open_dataset(data, context)
    open_table(&search.table, data, x, width)
    if context.stopped:
        return
    choose_probes(data)
    load_response(data)
    if context.stopped or data.live == 0:
        return
    load_table(&search.table)
    if context.stopped:
        return
    data.unusable |= search.table.has_nonfinite
    if data.unusable or data.has_no_logarithm:
        return
    open_sparse_search(search, terms, most_columns, shortlist)
    if context.stopped:
        return
    follow_paths(search)
    if search.exchange.best_value < INFINITY and not context.stopped:
        explain_outliers(&search.exchange)
        survey_neighbours(&search.exchange)
