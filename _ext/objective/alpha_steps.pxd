# How a descent moves the alpha of a wide family.
#
# The optimiser works in log alpha. But near 0 the loss of counts is a parabola in alpha itself, and
# may be least at 0, so there the steps follow that parabola. k is the number of coefficients, and
# alpha's entry comes after theirs.

from libc.math cimport M_LN2, exp

from design.dataset cimport Dataset
from objective.model cimport IrlsStep, Model
from runtime.linalg cimport dot, failed_pivot
from simd.lanes cimport index
from simd.vecmath cimport NEAR_ZERO

cdef extern from * nogil:
    const double NEAR_NARROW "0.5"  # the share that alpha adds to the variance of a typical count
    const double FASTEST_NARROWING "0.02"  # per step, so that four steps check the way to 0
    const double LONGEST_ALPHA_STEP "1.0"  # in its log; a longer one can swallow the outliers


cdef inline double dispersion_reach(const Model* model) noexcept nogil:
    """What alpha is multiplied by in the variance of a typical count."""
    cdef const Dataset* data = model.basis.data
    return data.largest_trials - 1 if model.family.has_trials else data.typical


cdef inline bint is_near_narrow(const Model* model, double alpha) noexcept nogil:
    return model.family.discrete and alpha * dispersion_reach(model) < NEAR_NARROW


cdef inline double bounded_alpha_step(double change) noexcept nogil:
    return min(max(change, -LONGEST_ALPHA_STEP), LONGEST_ALPHA_STEP)


cdef inline double score_alpha(
    const Model* model, index k, double alpha, const IrlsStep* step, const double* hessian
) noexcept nogil:
    """The scoring step in log alpha, where the factorised Hessian gave no Newton step."""
    cdef double change = bounded_alpha_step(step.scale_score / (step.scale_weight + NEAR_ZERO))
    if change > 0 and is_near_narrow(model, alpha) and failed_pivot(k + 1, hessian) == k:
        # The parabola is concave in log alpha only under half of its minimum. Scoring would creep
        # there, and doubling is safe.
        return max(change, M_LN2)
    return change


cdef inline double advance_alpha(
    const Model* model, index k, const double* score, const double* direction, double length,
    double* alpha,
) noexcept nogil:
    """Returns the length of the step that the coefficients should take with it.

    Alpha may move more or less than the direction says, but only where the whole step then still
    leads downhill. Otherwise no halving of it would lower the loss.
    """
    cdef double change = length * direction[k], bounded = bounded_alpha_step(change)
    if change < 0 and score[k] < 0 and is_near_narrow(model, alpha[0]):
        change = max(change, -0.5)  # where the parabola's minimum reaches 0
        alpha[0] *= max((1 + 2 * change) / (1 + change), FASTEST_NARROWING)
        return length
    alpha[0] *= exp(bounded)
    if bounded != change and dot(direction, score, k) < 0:
        return length * bounded / change
    return length
