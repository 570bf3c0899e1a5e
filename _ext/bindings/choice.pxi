# The two minima of a selection: over beta for each model, and then over the models.
#
# A value is +inf where a fit cannot be chosen, and -inf where it is exact.

from libc.math cimport INFINITY

from runtime.status cimport CONVERGED, EXACT_FIT, INVALID
from simd.lanes cimport index


cdef inline index lowest_value(const double* value, tuple betas) except -1:
    """Of a model's exact fits, the one with the smallest beta is reported."""
    cdef index k, at = 0
    for k in range(1, len(betas)):
        if value[k] < value[at] or (value[k] == -INFINITY and betas[k] < betas[at]):
            at = k
    return at


def best_betas(statuses, values, tuple betas):
    cdef View table = view_of(statuses, 3, 1)
    cdef index cell, k, at, count = table.shape[2]
    shape = table.shape[0], table.shape[1]
    if values is None:
        values = zeros((*shape, count))
    elif values.shape != (*shape, count) or len(betas) != count:
        raise ValueError(f"a criterion's values must have shape {(*shape, count)}")
    status, best, chosen = empty((*shape, count), CODE), empty(shape), empty(shape, INDEX)

    cdef const signed char* found = <const signed char*>address_of(statuses)
    cdef double* value = <double*>address_of(values)
    cdef signed char* code = <signed char*>address_of(status)
    cdef double* least = <double*>address_of(best)
    cdef index* beta_index = <index*>address_of(chosen)
    for cell in range(table.shape[0] * table.shape[1]):
        for k in range(count):
            code[k] = found[k]
            if code[k] != CONVERGED or value[k] != value[k]:
                value[k] = -INFINITY if code[k] == EXACT_FIT else INFINITY
        at = lowest_value(value, betas)
        least[cell], beta_index[cell] = value[at], at
        value += count
        code += count
        found += count
    return values, status, best, chosen


def best_models(values, ranks):
    cdef View table = view_of(values, 2, sizeof(double))
    winners = empty(table.shape[0], INDEX)
    cdef const double* value = <const double*>address_of(values)
    cdef const index* rank = <const index*>address_of(ranks)
    cdef index* winner = <index*>address_of(winners)
    cdef index replicate, model, at, models = table.shape[1]
    for replicate in range(table.shape[0]):
        at = 0
        for model in range(1, models):
            # Among exact fits the smallest model wins.
            if value[model] < value[at] or (value[model] == -INFINITY and rank[model] < rank[at]):
                at = model
        winner[replicate] = at
        value += models
        rank += models
    return winners


def outcomes(values, statuses, beta_indices, winners):
    cdef View table = view_of(statuses, 3, 1)
    cdef index replicate, cell, k, models = table.shape[1], count = table.shape[2]
    failures, codes = empty(table.shape[0], FLAG), empty(table.shape[0], CODE)
    cdef const double* value = <const double*>address_of(values)
    cdef const signed char* status = <const signed char*>address_of(statuses)
    cdef const index* beta_index = <const index*>address_of(beta_indices)
    cdef const index* winner = <const index*>address_of(winners)
    cdef char* failed = <char*>address_of(failures)
    cdef signed char* code = <signed char*>address_of(codes)
    for replicate in range(table.shape[0]):
        cell = replicate * models + winner[replicate]
        failed[replicate] = value[cell] == INFINITY
        code[replicate] = INVALID if failed[replicate] else status[cell * count + beta_index[cell]]
        # The failure with the lowest code says most. A converged fit here has no finite value.
        for k in range(models * count if failed[replicate] else 0):
            if EXACT_FIT < status[replicate * models * count + k] < code[replicate]:
                code[replicate] = status[replicate * models * count + k]
    return failures, codes
