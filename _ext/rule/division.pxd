# A division of the rows: the fit to its good ones, and the first divisions that EM begins from.

from libc.math cimport exp, log

from rule.mixture cimport Mixture, leave_out
from rule.subject cimport Refit, Subject
from simd.lanes cimport index, splat, total, vec, where_less
from simd.vecmath cimport vlog

cdef enum:
    SPLIT_STEPS = 3  # of two-means; EM does the rest

cdef extern from * nogil:
    const double CUT_ROWS "50.0"  # in more, a group's cut grows, so that one good row passes it
    const double GROSS_SQUARE "9.0"  # times a new group's geometric mean; it would widen the group


cdef inline bint refit(Mixture* mixture, bint is_wide, bint is_first) noexcept nogil:
    """To the good rows, which must be a majority."""
    cdef const Subject* subject = mixture.subject
    cdef Refit wanted = Refit(mixture.good, mixture.weight, is_wide, is_first)
    cdef vec weight = splat(0)
    cdef index g
    for g in range(subject.groups):
        mixture.weight[g] = subject.frequency[g] * mixture.good[g]
        weight += mixture.weight[g]
    if subject.context.stopped or not total(weight) > 0.5 * subject.total_weight:
        return False
    if not subject.refit(subject.model, &wanted, &mixture.rows):
        return False
    leave_out(mixture, total(weight))
    return True


cdef inline void keep_larger_side(Mixture* mixture) noexcept nogil:
    """Of the group's rows that the fit rejects."""
    cdef const Subject* subject = mixture.subject
    cdef double rows = max(subject.total_weight / CUT_ROWS, 1.0)
    cdef vec cut = splat(mixture.settings.group_cut ** 2 + 2 * log(rows))
    cdef vec zero = splat(0), balance = zero, f
    cdef index g
    for g in range(subject.groups):
        mixture.group[g] = where_less(cut, mixture.square[g], mixture.group[g], zero)
        f = subject.frequency[g] * mixture.group[g]
        balance += where_less(mixture.deleted[g], zero, -f, f)
    cdef double side = -1 if total(balance) < 0 else 1
    for g in range(subject.groups):
        mixture.group[g] = where_less(zero, side * mixture.deleted[g], mixture.group[g], zero)


cdef inline double group_weight(const Mixture* mixture) noexcept nogil:
    cdef vec weight = splat(0)
    cdef index g
    for g in range(mixture.subject.groups):
        weight += mixture.subject.frequency[g] * mixture.group[g]
    return total(weight)


cdef inline bint seed_group(Mixture* mixture) noexcept nogil:
    """With the rows that the fit left out, but for gross ones. Returns whether they suffice."""
    cdef const Subject* subject = mixture.subject
    cdef double offset = 1 + subject.group_parameters  # a row within a cloud has a square of 0
    cdef vec logs = splat(0)
    cdef index g
    for g in range(subject.groups):
        mixture.group[g] = 1 - mixture.good[g]
    if subject.is_signed:  # in many dimensions a cloud can be no farther than the good rows
        keep_larger_side(mixture)
    cdef double weight = group_weight(mixture)
    if weight < mixture.settings.least_group:
        return False
    for g in range(subject.groups):
        logs += subject.frequency[g] * mixture.group[g] * vlog(mixture.square[g] + offset)
    cdef vec gross = splat(GROSS_SQUARE * exp(total(logs) / weight))
    for g in range(subject.groups):
        mixture.group[g] = where_less(gross, mixture.square[g], splat(0), mixture.group[g])
    return group_weight(mixture) >= mixture.settings.least_group


cdef inline bint inherit_group(Mixture* mixture, const vec* group) noexcept nogil:
    """Another account's, as far as the fit left it out. Returns whether those rows suffice."""
    cdef index g
    for g in range(mixture.subject.groups):
        mixture.group[g] = group[g] * (1 - mixture.good[g])
    return group_weight(mixture) >= mixture.settings.least_group


cdef inline bint split_rows(Mixture* mixture, bint is_wide) noexcept nogil:
    """A large group on one side can pass for spread in every other start.

    So the good rows here begin as the majority's side of the fit to all the rows. The cut then
    moves halfway from their fit to the centre of the others. Returns whether each fit exists.
    """
    cdef const Subject* subject = mixture.subject
    cdef vec zero = splat(0), balance = zero, others, centre, f
    cdef double cut = 0
    cdef index g, step
    for g in range(subject.groups):
        mixture.good[g] = splat(1)
    if not refit(mixture, is_wide, True):
        return False
    for g in range(subject.groups):
        balance += where_less(mixture.deleted[g], zero, subject.frequency[g], -subject.frequency[g])
    cdef double side = -1 if total(balance) < 0 else 1
    for step in range(SPLIT_STEPS):
        if step:
            if not refit(mixture, is_wide, step == 1):
                return False
            others = centre = zero
            for g in range(subject.groups):
                f = subject.frequency[g] * (1 - mixture.good[g])
                others += f
                centre += f * mixture.deleted[g]
            cut = 0.5 * side * total(centre) / total(others)
        for g in range(subject.groups):
            mixture.good[g] = where_less(side * mixture.deleted[g], splat(cut), splat(1), zero)
    return True
