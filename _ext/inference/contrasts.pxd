# The standard errors of some contrasts of the coefficients, and Satterthwaite's degrees of freedom
# for each, which count the noise of both the meat and the bread. docs/inference.md gives the
# formula.

from libc.math cimport sqrt

from inference.cluster_dof cimport (
    ClusterTotals, Influences, cluster_dof, gather_contrasts, sum_cluster_influences
)
from inference.sandwich cimport MOST_BREAD_NOISE, Sandwich, multiply
from runtime.context cimport Context, allocate, new_doubles, new_vectors, poll
from runtime.linalg cimport dot, largest_entry
from simd.lanes cimport LANES, groups_of, index, splat, total, vec
from sums.rows cimport BLOCK, blocks_of, predict


cdef struct ContrastSums:
    # A row's share is its part of the contrast's variance, under the model.
    vec shares
    vec squared_shares
    vec squared_noise
    double variance  # of the contrast, scaled to a largest entry of 1


cdef struct Contrasts:
    index capacity  # the most contrasts
    double* matrix  # (count, p), which the caller fills and `find_errors` overwrites
    double* through_meat  # likewise: a row of the design times these is its influence
    double* through_bread
    ContrastSums* sums
    Influences influences  # only with clusters or lags
    double* error  # the results
    double* dof  # not yet bounded, and NaN where the contrast has no variance


cdef inline void open_contrasts(
    Contrasts* contrasts, const Sandwich* sandwich, index count, index p
) noexcept nogil:
    cdef Context* context = sandwich.sweeper.context
    contrasts.capacity = count
    if sandwich.clusters.exist:
        contrasts.influences.through_meat = new_vectors(context, p)
        contrasts.influences.through_bread = new_vectors(context, p)
        contrasts.influences.moment = new_vectors(context, p)
    contrasts.matrix = new_doubles(context, count * p)
    contrasts.through_meat = new_doubles(context, count * p)
    contrasts.through_bread = new_doubles(context, count * p)
    contrasts.sums = <ContrastSums*>allocate(context, count, sizeof(ContrastSums))
    contrasts.error, contrasts.dof = new_doubles(context, count), new_doubles(context, count)


cdef inline void start_contrast(
    Contrasts* contrasts, index number, const Sandwich* sandwich
) noexcept nogil:
    """Its size is set aside, so that nothing overflows in any units."""
    cdef index j, p = sandwich.rows.p
    cdef double* contrast = contrasts.matrix + number * p
    cdef double* through_bread = contrasts.through_bread + number * p
    cdef ContrastSums* sums = contrasts.sums + number
    cdef double size = max(largest_entry(contrast, p), 1e-300), shrink = 1 / size
    for j in range(p):
        contrast[j] *= shrink
    multiply(p, p, sandwich.bread, sandwich.size, contrast, contrasts.through_meat + number * p)
    multiply(p, p, sandwich.covariance, p, contrast, through_bread)
    sums.shares = sums.squared_shares = sums.squared_noise = splat(0)
    sums.variance = dot(contrast, through_bread, p)
    contrasts.error[number] = 0 if sums.variance < 0 else size * sqrt(sums.variance)


cdef inline void add_influences(
    Contrasts* contrasts, index number, const Sandwich* sandwich, index first, index groups
) noexcept nogil:
    cdef vec meat[BLOCK]
    cdef vec bread[BLOCK]
    cdef const vec* f = sandwich.rows.weight + first
    cdef const vec* variance = sandwich.score_variance + first
    cdef const vec* curvature_noise = sandwich.curvature_noise + first
    cdef ContrastSums sums = contrasts.sums[number]
    cdef vec share, noise
    cdef index g, p = sandwich.rows.p
    predict(&sandwich.rows, first, groups, contrasts.through_meat + number * p, meat)
    predict(&sandwich.rows, first, groups, contrasts.through_bread + number * p, bread)
    for g in range(groups):
        share, noise = variance[g] * meat[g] * meat[g], curvature_noise[g] * meat[g] * bread[g]
        sums.shares += f[g] * share
        sums.squared_shares += f[g] * share * share
        sums.squared_noise += f[g] * noise * noise
    contrasts.sums[number] = sums


cdef inline void find_cluster_dofs(
    Contrasts* contrasts, index count, const Sandwich* sandwich
) noexcept nogil:
    cdef Influences influences = contrasts.influences
    cdef ClusterTotals totals
    cdef index group, first, lanes, i, p = sandwich.rows.p
    for group in range(groups_of(count)):
        if sandwich.sweeper.context.stopped:
            return
        first = group * LANES
        lanes = min(<index>LANES, count - first)
        gather_contrasts(
            sandwich, contrasts.through_meat + first * p, lanes, influences.through_meat)
        gather_contrasts(
            sandwich, contrasts.through_bread + first * p, lanes, influences.through_bread)
        sum_cluster_influences(sandwich, influences, &totals)
        for i in range(lanes):
            contrasts.dof[first + i] = cluster_dof(
                sandwich, &totals, i, contrasts.sums[first + i].variance)


cdef inline void find_independent_dofs(
    Contrasts* contrasts, index count, const Sandwich* sandwich
) noexcept nogil:
    """The design is read once, whatever the count."""
    cdef Context* context = sandwich.sweeper.context
    cdef const ContrastSums* sums
    cdef double shares, noise
    cdef index number, block, first, groups, p = sandwich.rows.p
    for block in range(blocks_of(sandwich.rows.groups)):
        first = block * BLOCK
        groups = min(<index>BLOCK, sandwich.rows.groups - first)
        for number in range(count):
            add_influences(contrasts, number, sandwich, first, groups)
        poll(context, 2 * count * p * groups * LANES)
        if context.stopped:
            return
    for number in range(count):
        sums = contrasts.sums + number
        shares = total(sums.shares)
        noise = 2 * total(sums.squared_noise) / (sums.variance * sums.variance)
        if noise > MOST_BREAD_NOISE:
            noise = MOST_BREAD_NOISE
        contrasts.dof[number] = 1 / (total(sums.squared_shares) / (shares * shares) + noise)


cdef inline void find_errors(
    Contrasts* contrasts, index count, const Sandwich* sandwich
) noexcept nogil:
    """After `find_covariance`."""
    cdef index number, p = sandwich.rows.p
    for number in range(count):
        start_contrast(contrasts, number, sandwich)
        poll(sandwich.sweeper.context, 2 * p * p)
    if sandwich.clusters.exist:
        find_cluster_dofs(contrasts, count, sandwich)
    else:
        find_independent_dofs(contrasts, count, sandwich)
