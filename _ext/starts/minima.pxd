# The contest between the minima that a family's rival starts lead to, at one beta.

from objective.divergences cimport Loss
from objective.regression cimport descend
from optimize.trail cimport SAME_POINT, clear_trail, end_descent, is_within
from runtime.linalg cimport copy
from runtime.status cimport CONVERGED
from simd.lanes cimport index
from starts.adequacy cimport Adequacy, is_inadequate
from starts.search cimport (
    LIKELIHOOD_STARTS, MOST_STARTS, ROUGH, Starts, adequacy_of, admissibility, is_captured_from
)


cdef inline index find_minima(
    Starts* starts, const Loss* loss, bint warm, double** ranked
) noexcept nogil:
    """Descends roughly from every start, and ranks the distinct minima from the lowest.

    As beta falls, minima merge, and the one that appears is the likelihood's. So where every start
    agreed at the last beta, a `warm` search tries only that minimum and the likelihood fits.
    """
    cdef double losses[MOST_STARTS]
    cdef double* theta
    cdef double reached
    cdef index i, place, found = 0, p = starts.rows.p
    cdef bint is_dropped, carries_minimum = warm and starts.minimum_count == 1
    cdef index count = starts.count
    if carries_minimum:
        count = min(count, <index>LIKELIHOOD_STARTS)
    starts.fit.trail = &starts.trail
    clear_trail(&starts.trail, p)
    for i in range(-1 if carries_minimum else 0, count):
        theta = starts.minima + found * (p + 1)
        if i >= 0:  # otherwise theta is the last beta's minimum already
            copy(theta, starts.thetas + i * (p + 1), p + 1)
        is_dropped = descend(starts.fit, &starts.rows, loss, theta, ROUGH) != CONVERGED
        end_descent(&starts.trail)
        for place in range(found):
            is_dropped |= is_within(p, theta, ranked[place], SAME_POINT)
        if is_dropped:
            continue
        place, reached = found, starts.fit.optimiser.last.loss
        found += 1
        while place > 0 and reached < losses[place - 1]:
            losses[place], ranked[place] = losses[place - 1], ranked[place - 1]
            place -= 1
        losses[place], ranked[place] = reached, theta
    starts.minimum_count, starts.fit.trail = found, NULL
    return found


cdef inline index drop_inadequate(Starts* starts, double** ranked, index found) noexcept nogil:
    """Keeps the admissible minima that no other outdoes, or all if none is admissible."""
    cdef Adequacy adequacies[MOST_STARTS]
    cdef const Adequacy* best = NULL
    cdef index i, kept = 0
    for i in range(found):
        adequacies[i] = adequacy_of(starts, ranked[i])
        if admissibility(starts, adequacies + i) == CONVERGED and (
            best == NULL or adequacies[i].capped_loss < best.capped_loss
        ):
            best = adequacies + i
    if best == NULL:
        return found
    for i in range(found):
        if admissibility(starts, adequacies + i) == CONVERGED and not is_inadequate(
            starts.model.family, adequacies + i, best, starts.rows.p
        ):
            ranked[kept] = ranked[i]
            kept += 1
    return kept


cdef inline index best_minima(
    Starts* starts, const Loss* loss, bint warm, double* best, double* second
) noexcept nogil:
    """Returns how many minima it kept, at most two."""
    cdef double* ranked[MOST_STARTS]
    cdef index i, found = find_minima(starts, loss, warm, ranked)
    if found > 1:
        found = drop_inadequate(starts, ranked, found)
    for i in range(1, found):
        if is_captured_from(starts, ranked[0], ranked[i]):
            ranked[0], found = ranked[i], 1
            break
    if found > 0:
        copy(best, ranked[0], starts.rows.p + 1)
    if found > 1:
        copy(second, ranked[1], starts.rows.p + 1)
    return min(found, <index>2)
