# The tails of mixtures of laws of counts.

from design.dataset cimport Array, read_group
from families.count_tails cimport Tails, urn_tails
from runtime.context cimport poll
from simd.lanes cimport LANES, groups_of, index, splat, vec, vmax
from sums.rows cimport store_group


def count_tails(
    KernelFamily family not None, const double[:] y not None, eta, const double[:] trials not None,
    double alpha, const double[:] weights not None, index most_terms,
):
    cdef Host host = Host(None, None)
    cdef index g, member, n = y.shape[0]
    cdef Array responses = vector_of(y), sizes = vector_of(trials)
    cdef Array predictors = stack_of(eta.T[None], 3).first
    cdef double[:, ::1] out = empty((2, n))
    cdef vec counts, group_trials
    cdef Tails mixed, own
    if eta.shape != (weights.shape[0], n) or trials.shape[0] != n:
        raise ValueError("eta must have a row for each weight, and a column for each y and trials")
    with nogil:
        for g in range(groups_of(n)):
            counts, mixed = read_group(&responses, g, 0, n), Tails(splat(0), splat(0))
            group_trials = vmax(read_group(&sizes, g, 0, n), splat(1))
            for member in range(weights.shape[0]):
                own = urn_tails(
                    &family.family, counts, read_group(&predictors, g, member, n), group_trials,
                    alpha, most_terms,
                )
                mixed.at_most += weights[member] * own.at_most
                mixed.at_least += weights[member] * own.at_least
            store_group(&out[0, 0], g, n, mixed.at_most)
            store_group(&out[1, 0], g, n, mixed.at_least)
            poll(&host.context, weights.shape[0] * LANES * most_terms)
            if host.context.stopped:
                break
    host.finish()
    return out.base
