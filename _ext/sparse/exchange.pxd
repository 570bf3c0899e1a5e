# The local search from a lasso solution: drop the terms that do not pay their way, add the best
# absent ones, and go on while that helps (a "climb"). It undoes the lasso's shrinkage and its
# false entries, and lets outliers stand out that only the full model exposes.

from libc.math cimport INFINITY

from runtime.context cimport new_doubles
from simd.lanes cimport index, splat, vabs, vec, where_less
from sparse.refit cimport Refit, partial_score, refit, wald_statistics
from sparse.screening cimport Screen, list_absent_terms
from sparse.shortlist cimport Shortlist, is_new_minimum, record
from sparse.submodel cimport Submodel, add_term, column_at, copy_fit, keep_terms, term_width

cdef extern from * nogil:
    const double COMMON_BETA "0.5"  # of every fit that is recorded, so that their values compare
    const double FAINT_BETA "0.005"  # rejects only what lies some 30 sigmas away
    # The share of its charge that a term must gain to stay, while exploring. With many true terms
    # absent the noise seems large, and the full charge would drop the others one after another.
    const double LENIENCY "0.45"
    const double LEAST_IMPROVEMENT "1.0"  # a smaller one is within the refits' tolerance
    # As for the criterion's charge, but by the rows that a fit keeps: one that passes through half
    # of the rows and rejects the rest must not win.
    const double CROWDING "1.5"
    const double LEAST_SPARE "0.01"

cdef enum:
    LOOKAHEAD = 3  # terms added before any is dropped, since some pay only together
    SPARE_ROUNDS = 10  # of a climb, beyond one per term: a wild fit can creep down without end
    RESCORED = 16  # terms of a scan whose exact scores are compared
    FEW_WEAK = 6  # with more terms that do not pay, a third of them leave at once
    MOST_REPLACED = 8  # terms of the best model, so that scans stay few
    NEIGHBOURING_SIZES = 3  # on each side of the best model's, for criteria that differ from ours


cdef struct Exchange:
    const double* size_charges  # for a model of each size, up to one more than the most
    double column_charge  # for each column of a term beyond its first

    Refit fit
    double value  # its loss and its charges
    bint is_exploring  # with lenient charges and a path's own beta, so that nothing is recorded
    Submodel best
    double best_value
    Screen* screen
    Shortlist* shortlist
    double* merit  # these two are per held term
    double* stays


cdef inline void open_exchange(
    Exchange* search, Screen* screen, Shortlist* shortlist
) noexcept nogil:
    """After its models."""
    search.screen, search.shortlist, search.best_value = screen, shortlist, INFINITY
    search.merit = new_doubles(search.best.context, search.best.capacity)
    search.stays = new_doubles(search.best.context, search.best.capacity)


cdef inline double charge_for(const Exchange* search, index term) noexcept nogil:
    """As the last to enter the present model."""
    cdef const Submodel* model = &search.fit.model
    cdef const double* charges = search.size_charges + max(model.size - 1, 0)
    return charges[1] - charges[0] + search.column_charge * (term_width(model.terms, term) - 1)


cdef inline void settle(Exchange* search) noexcept nogil:
    """Refits the model after a change of terms, and records it."""
    cdef Submodel* model = &search.fit.model
    refit(&search.fit, False)
    if model.context.stopped:
        return
    search.value = search.fit.loss + (
        search.size_charges[model.size]
        + search.column_charge * (model.width - model.fixed - model.size)
    ) / max(LEAST_SPARE, 1 - CROWDING * model.width / max(model.response.kept, 1e-300))
    if search.is_exploring:
        return
    record(search.shortlist, model, search.value)
    if search.value < search.best_value and model.size <= search.shortlist.most:
        search.best_value = search.value
        copy_fit(&search.best, model)


cdef inline void rank_terms(Exchange* search) noexcept nogil:
    """By what each gains beyond its charge."""
    cdef Submodel* model = &search.fit.model
    cdef double share = LENIENCY if search.is_exploring else 1
    cdef index i
    wald_statistics(&search.fit, search.merit)
    for i in range(model.size):
        search.merit[i] -= share * charge_for(search, model.held[i])
        if search.merit[i] != search.merit[i]:
            search.merit[i] = -INFINITY


cdef inline void drop_weakest(Exchange* search, double* merit, index count) noexcept nogil:
    """Of terms with equal merits, the later ones go first."""
    cdef Submodel* model = &search.fit.model
    cdef index i, weakest
    for i in range(model.size):
        search.stays[i] = 1
    for _ in range(count):
        weakest = -1
        for i in range(model.size):
            if search.stays[i] and (weakest < 0 or merit[i] <= merit[weakest]):
                weakest = i
        search.stays[weakest] = 0
    keep_terms(model, search.stays, 1)


cdef inline void prune(Exchange* search) noexcept nogil:
    """Until every term pays its way, and there are not too many."""
    cdef Submodel* model = &search.fit.model
    cdef index i, weak
    while model.size and not model.context.stopped:
        rank_terms(search)
        weak = 0
        for i in range(model.size):
            weak += search.merit[i] < 0
        if weak == 0 and model.size <= search.shortlist.most:
            return
        drop_weakest(search, search.merit, weak // 3 if weak > FEW_WEAK else 1)
        if weak > 2 * FEW_WEAK:
            refit(&search.fit, True)
        else:
            settle(search)


cdef inline void distrust_remote_rows(Submodel* model, index first, double remote) noexcept nogil:
    """For the first step with the columns from `first` on. Their residuals then decide."""
    cdef vec trusted
    cdef index g, j
    for j in range(first, model.width):
        for g in range(model.groups):
            trusted = where_less(vabs(column_at(model, j)[g]), splat(remote), splat(1), splat(0))
            model.response.weight[g] *= trusted
            model.response.score[g] *= trusted


cdef inline bint add_best_term(Exchange* search, index barred) noexcept nogil:
    """Adds the absent term with the best score, even if it does not pay. False if there is none."""
    cdef Submodel* model = &search.fit.model
    cdef Screen* screen = search.screen
    cdef double gain, best_merit = -INFINITY
    cdef index i, j, term, best = -1, width = model.width
    if model.size > search.shortlist.most or model.context.stopped:
        return False
    list_absent_terms(screen, model, RESCORED)
    for i in range(screen.listed):
        term, gain = screen.terms[i], 0
        for j in range(model.terms.starts[term], model.terms.starts[term + 1]):
            gain += partial_score(&search.fit, model.terms.columns[j], screen.remote)
        if gain > 0 and term != barred and gain - charge_for(search, term) > best_merit:
            best, best_merit = term, gain - charge_for(search, term)
    if best < 0:
        return False
    add_term(model, best)
    distrust_remote_rows(model, width, screen.remote)
    settle(search)
    return True


cdef inline void climb(Exchange* search) noexcept nogil:
    """From a settled model to a local minimum, unless an earlier climb has been this way."""
    cdef Submodel* model = &search.fit.model
    cdef double before = INFINITY
    prune(search)
    for _ in range(search.shortlist.most + SPARE_ROUNDS):
        if not search.value < before - LEAST_IMPROVEMENT or model.context.stopped:
            return
        if not (search.is_exploring or is_new_minimum(search.shortlist, model, search.value)):
            return
        before = search.value
        for _ in range(LOOKAHEAD):
            if not add_best_term(search, -1):
                break
        prune(search)


cdef inline void climb_from(
    Exchange* search, const Submodel* solution, double* strength, bint explores
) noexcept nogil:
    """From a solution and its weights. Where it has too many terms, their strengths decide."""
    cdef Submodel* model = &search.fit.model
    copy_fit(model, solution)
    if model.size > search.shortlist.most + 1:
        drop_weakest(search, strength, model.size - search.shortlist.most - 1)
    if explores:
        search.is_exploring, model.response.beta = True, solution.response.beta
        settle(search)
        climb(search)
    search.is_exploring, model.response.beta = False, COMMON_BETA
    settle(search)
    climb(search)


cdef inline void explain_outliers(Exchange* search) noexcept nogil:
    """A rare level with a large effect has only rejected rows, and so no robust score at all."""
    search.best.response.beta = FAINT_BETA
    climb_from(search, &search.best, NULL, True)


cdef inline void replace_term(Exchange* search, index position) noexcept nogil:
    """In the best model. A term hides the columns that it resembles from a scan."""
    cdef Submodel* model = &search.fit.model
    cdef index i, term = search.best.held[position]
    copy_fit(model, &search.best)
    for i in range(model.size):
        search.stays[i] = i != position
    keep_terms(model, search.stays, 1)
    settle(search)
    if add_best_term(search, term) and (
        search.value < search.best_value + charge_for(search, term)
    ):
        climb(search)


cdef inline void survey_neighbours(Exchange* search) noexcept nogil:
    """Of the best model: with a term replaced, with fewer, and with more."""
    cdef Submodel* model = &search.fit.model
    cdef index position
    for position in range(MOST_REPLACED):
        if position < search.best.size and not model.context.stopped:
            replace_term(search, search.best.size - 1 - position)
    copy_fit(model, &search.best)
    settle(search)
    for _ in range(NEIGHBOURING_SIZES):
        if model.size and not model.context.stopped:
            rank_terms(search)
            drop_weakest(search, search.merit, 1)
            settle(search)
    copy_fit(model, &search.best)
    settle(search)
    for _ in range(NEIGHBOURING_SIZES):
        add_best_term(search, -1)
