# The two minima of a selection: over beta for each model, and then over the models.
#
# A value is +inf where a fit cannot be chosen, and -inf where it is exact.

from libc.math cimport INFINITY
from libc.string cimport memcpy

from fitting.batch cimport Batch
from runtime.status cimport CONVERGED, EXACT_FIT
from simd.lanes cimport index


cdef inline index lowest_value(const double* value, tuple betas) except -1:
    """Of a model's exact fits, the one with the smallest beta is reported."""
    cdef index k, at = 0
    for k in range(1, len(betas)):
        if value[k] < value[at] or (value[k] == -INFINITY and betas[k] < betas[at]):
            at = k
    return at


def best_betas(FitArrays fits not None, values, index first_slot, tuple betas, bint is_guarded):
    cdef const Batch* batch = &fits.batch
    cdef index cell, k, slot, at, count = len(betas), width = batch.width
    cdef index cells = batch.replicates * batch.models
    shape = batch.replicates, batch.models
    if values is None:
        values = zeros((*shape, count))
    elif values.shape != (*shape, count):
        raise ValueError(f"a criterion's values must have shape {(*shape, count)}")
    status, best, chosen = empty((*shape, count), CODE), empty(shape), empty(shape, INDEX)
    coef, dispersion = empty((*shape, width)), empty(shape)

    cdef const signed char* found = batch.fits.status
    cdef const signed char* verdict = (
        batch.fits.reviewed_status if is_guarded else batch.fits.status)
    cdef double* value = <double*>address_of(values)
    cdef signed char* code = <signed char*>address_of(status)
    cdef double* least = <double*>address_of(best)
    cdef index* beta_index = <index*>address_of(chosen)
    cdef double* best_coef = <double*>address_of(coef)
    cdef double* best_dispersion = <double*>address_of(dispersion)
    for cell in range(cells):
        slot = cell * batch.slots + first_slot
        for k in range(count):
            code[k] = found[slot + k]
            if code[k] != CONVERGED or value[k] != value[k]:
                value[k] = -INFINITY if code[k] == EXACT_FIT else INFINITY
        # A fit that the review rejected keeps its value, unless that would have it chosen.
        at = lowest_value(value, betas)
        while code[at] != verdict[slot + at]:
            code[at], value[at] = verdict[slot + at], INFINITY
            at = lowest_value(value, betas)
        least[cell], beta_index[cell] = value[at], at
        best_dispersion[cell] = batch.fits.dispersion[slot + at]
        memcpy(
            best_coef + cell * width, batch.fits.coef + (slot + at) * width, width * sizeof(double))
        value += count
        code += count
    return values, status, best, chosen, coef, dispersion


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
