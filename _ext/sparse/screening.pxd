# From a scan of the whole table to a short list of the terms that a model most lacks.

from libc.math cimport INFINITY, sqrt

from runtime.context cimport Context, allocate, for_each_slab
from simd.lanes cimport LANES, index, narrow, vec
from sparse.scan cimport scan_panel
from sparse.submodel cimport Submodel, TermList, has_room, sum_of, term_width
from sparse.table cimport PANEL, WideTable

cdef enum:
    LONGEST_LIST = 64
    SLAB_CELLS = 1 << 20  # in one thread's task

cdef extern from * nogil:
    # What each further column of a term must add to its statistic. A useless one adds 1 on average.
    const double COLUMN_HANDICAP "1.5"


cdef struct Screen:
    const WideTable* table
    double remote  # cells beyond this many spreads are distrusted
    index listed
    index[LONGEST_LIST] terms  # the best first
    double[LONGEST_LIST] merits
    float* score
    float* weight
    float* statistics  # per column
    index slab_panels


cdef inline void open_screen(Screen* screen, const WideTable* table) noexcept nogil:
    cdef Context* context = table.data.context
    screen.table = table
    screen.score = <float*>allocate(context, table.rows, sizeof(float))
    screen.weight = <float*>allocate(context, table.rows, sizeof(float))
    screen.statistics = <float*>allocate(context, table.panels * PANEL, sizeof(float))
    screen.slab_panels = SLAB_CELLS // (PANEL * table.rows) + 1


cdef inline void scan_slab(void* job, index slab) noexcept nogil:
    cdef Screen* screen = <Screen*>job
    cdef const WideTable* table = screen.table
    cdef index panel, first = slab * screen.slab_panels
    for panel in range(first, min(first + screen.slab_panels, table.panels)):
        scan_panel(
            table.cells + panel * table.rows * PANEL, table.rows, screen.score, screen.weight,
            screen.remote, table.data.scaling.intercept, screen.statistics + panel * PANEL)


cdef inline vec flushed(vec a) noexcept nogil:
    """Rounded to a multiple of about 1e-16 at the least, since subnormal floats are slow."""
    return (a + 1) - 1


cdef inline bint scan(Screen* screen, const Submodel* model) noexcept nogil:
    """Each statistic is about chi-squared for a useless column. False if no row has weight."""
    cdef const vec* weight = model.response.weight
    cdef const vec* score = model.response.score
    cdef double share = 1 / sum_of(model, weight), mean = 0
    cdef index g
    if not 0 < share < INFINITY:
        return False
    if screen.table.data.scaling.intercept:
        mean = sum_of(model, score) * share
    for g in range(model.groups):
        narrow(screen.score + g * LANES, flushed((score[g] - mean * weight[g]) * sqrt(share)))
        narrow(screen.weight + g * LANES, flushed(weight[g] * share))
    for_each_slab(
        model.context, scan_slab, screen, (screen.table.panels - 1) // screen.slab_panels + 1,
        3 * screen.slab_panels * PANEL * screen.table.rows)
    return not model.context.stopped


cdef inline void list_absent_terms(
    Screen* screen, const Submodel* model, index length
) noexcept nogil:
    """At most `length` of them, among those that the model has room for."""
    cdef const TermList* terms = model.terms
    cdef double merit, bar = -INFINITY
    cdef index term, j, at
    screen.listed, length = 0, min(length, <index>LONGEST_LIST)
    if not scan(screen, model):
        return
    for term in range(terms.count):
        merit = COLUMN_HANDICAP
        for j in range(terms.starts[term], terms.starts[term + 1]):
            merit += screen.statistics[terms.columns[j]] - COLUMN_HANDICAP
        if not merit > bar or model.holds[term] or not has_room(model, term):
            continue
        if merit == 0 and term_width(terms, term) == 1:
            continue  # a constant column
        screen.listed = min(screen.listed + 1, length)
        at = screen.listed - 1
        while at > 0 and screen.merits[at - 1] < merit:
            screen.terms[at], screen.merits[at] = screen.terms[at - 1], screen.merits[at - 1]
            at -= 1
        screen.terms[at], screen.merits[at] = term, merit
        if screen.listed == length:
            bar = screen.merits[length - 1]
