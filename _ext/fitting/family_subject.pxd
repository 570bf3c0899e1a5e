# Any other regression as the rule's subject: its family's maximum likelihood, by Newton's method.

from libc.math cimport fabs, sqrt

from families.family cimport Assessment, Density, Family, Observations
from fitting.path_state cimport BetaPath, widen_theta
from objective.model cimport Model
from objective.passes cimport observe
from objective.regression cimport descend
from rule.subject cimport Description, Refit
from runtime.status cimport CONVERGED
from simd.lanes cimport clamp, index, splat, total, vec, vmax, vmin, vsqrt, where_less
from simd.vecmath cimport NEAR_ZERO
from starts.search cimport least_squares_start
from sums.lengths cimport find_directions, squared_lengths
from sums.products cimport Block, total_at
from sums.rows cimport BLOCK, Rows
from sums.sweep cimport sweep_totals

cdef enum:  # the totals of `fill_description`, over the good rows
    INFORMATION
    EXCESS
    EXCESS_VARIANCE

cdef extern from * nogil:
    const double EM_TOLERANCE "0.03"  # the last step is taken too, which squares the error
    const double LARGEST_DEVIANCE "1e200"
    const double FAR_DEVIANCE "9.0"  # three sigmas


cdef struct FamilySubject:
    BetaPath* path
    Rows rows  # with the response that the two laws take
    const Family* narrow
    const Family* wide
    double* theta  # the last fit
    double* directions
    Description* out  # during a refit


cdef inline void fill_description(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const FamilySubject* subject = <const FamilySubject*>parameters
    cdef const Family* family = subject.path.model.family
    cdef Description* out = subject.out
    cdef Density density[BLOCK]
    cdef Assessment found[BLOCK]
    cdef Observations seen = observe(
        rows, block.first, block.groups, block.eta, subject.theta[rows.p + rows.q])
    cdef double typical = subject.path.basis.data.typical
    cdef vec size, weight, gap, secant, information
    cdef index g, at
    if rows.q:
        seen.log_scale_ratio = block.log_scale_ratio
    family.log_density(&seen, density)
    family.assess(&seen, density, found)
    squared_lengths(rows, block.first, block.groups, subject.directions, out.distance + block.first)
    for g in range(block.groups):
        at, weight = block.first + g, seen.weight[g]
        size = vsqrt(vmax(clamp(found[g].deviance, LARGEST_DEVIANCE), splat(0)))
        out.residual[at] = where_less(density[g].log.eta, splat(0), -size, size)
        out.saturated[at] = found[g].saturated - 0.5 * where_less(
            found[g].deviance, splat(0), found[g].deviance, splat(0))
        # Far from its response, a row's deviance is no parabola, and its secant is the safer guide.
        gap = seen.eta[g] - family.link(
            seen.y[g], seen.trials[g] if family.has_trials else splat(1), typical)
        secant = vmin(size * size / (gap * gap + NEAR_ZERO), density[g].information)
        information = where_less(splat(FAR_DEVIANCE), size * size, secant, density[g].information)
        out.leverage[at] = clamp(information * out.distance[at], LARGEST_DEVIANCE)
        block.totals[INFORMATION] += weight * clamp(density[g].information, LARGEST_DEVIANCE)
        block.totals[EXCESS] += weight * clamp(found[g].excess, LARGEST_DEVIANCE)
        block.totals[EXCESS_VARIANCE] += weight * clamp(found[g].excess_variance, LARGEST_DEVIANCE)


cdef inline bint maximise_likelihood(
    BetaPath* path, const Rows* rows, double* theta, bint afresh
) noexcept nogil:
    """Of the model's current family."""
    if afresh:
        least_squares_start(&path.starts, rows, theta)
        widen_theta(path, theta)
    return descend(&path.fit, rows, &path.model.likelihood, theta, EM_TOLERANCE) == CONVERGED


cdef inline Rows reweighted(const Rows* rows, const vec* weight) noexcept nogil:
    cdef Rows result = rows[0]
    cdef vec count = splat(0)
    cdef index g
    for g in range(rows.groups):
        count += weight[g]
    result.weight, result.total_weight = <vec*>weight, total(count)
    return result


cdef inline bint refit_family(void* owner, const Refit* wanted, Description* out) noexcept nogil:
    cdef FamilySubject* subject = <FamilySubject*>owner
    cdef BetaPath* path = subject.path
    cdef Model* model = &path.model
    cdef const Family* named = model.family
    cdef Rows rows = reweighted(&subject.rows, wanted.weight)
    cdef double* totals = model.spare_sums
    cdef index g, k = rows.p + rows.q
    subject.out, model.family = out, subject.wide if wanted.is_wide else subject.narrow
    cdef bint has_fit = maximise_likelihood(path, &rows, subject.theta, wanted.is_first)
    if has_fit:
        find_directions(rows.p, path.fit.optimiser.last.hessian, subject.directions)
        sweep_totals(model.sweeper, &rows, subject.theta, fill_description, subject, totals)
        for g in range(rows.groups):
            out.distance[g] *= totals[total_at(k, INFORMATION)]
        out.dispersion_score = totals[total_at(k, EXCESS)] / (
            sqrt(totals[total_at(k, EXCESS_VARIANCE)]) + NEAR_ZERO)
        out.dispersion_score += rows.p / sqrt(2 * rows.total_weight)  # used up by the coefficients
        if not named.discrete:  # the gamma can be the narrower law too
            out.dispersion_score = fabs(out.dispersion_score)
    model.family = named
    return has_fit and not model.context.stopped
