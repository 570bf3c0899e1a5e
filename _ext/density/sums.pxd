# The sums over rows that descents and criteria need. Derivatives are counted per step.

from libc.math cimport INFINITY
from libc.string cimport memset

from density.evaluator cimport (
    LawLoss, Evaluator, Points, RowTerms, find_row_terms, nodes_as_rows, prepare_loss,
    visit_rows,
)
from density.law cimport MOST_PAIRS, MOST_PARAMETERS
from density.stencil cimport Jet
from runtime.linalg cimport factor, packed, trace
from simd.lanes cimport index, splat, total, vabs, vec


cdef struct AxisSums:
    # Weighted by w: what a `Jet` of the log-density says about the step along one axis.
    double second
    double third
    double fourth
    double broken


cdef struct NewtonSums:
    double loss
    double weight  # the sum of w
    double score[MOST_PARAMETERS]
    double hessian[MOST_PAIRS]
    # The sum of w times the outer product of `along`. It is never indefinite, needs no second
    # derivative, and has the Hessian's expectation where the law is right.
    double information[MOST_PAIRS]
    AxisSums axes[MOST_PARAMETERS]


cdef struct Accumulator:
    const Evaluator* evaluator
    const LawLoss* fitting
    const LawLoss* judging
    vec loss
    vec weight
    vec score[MOST_PARAMETERS]
    vec hessian[MOST_PAIRS]
    vec products[MOST_PAIRS]
    vec axes[MOST_PARAMETERS][4]


cdef struct LossAndTrace:
    double loss
    double trace


cdef inline void open_accumulator(
    Accumulator* sums, const Evaluator* evaluator, const LawLoss* fitting,
    const LawLoss* judging,
) noexcept nogil:
    cdef index k = evaluator.law.parameters
    sums.evaluator, sums.fitting, sums.judging = evaluator, fitting, judging
    sums.loss = sums.weight = splat(0)
    memset(sums.score, 0, k * sizeof(vec))
    memset(sums.hessian, 0, packed(k) * sizeof(vec))
    memset(sums.products, 0, packed(k) * sizeof(vec))
    memset(sums.axes, 0, 4 * k * sizeof(vec))


cdef inline void add_newton(void* job, index group, vec f, const Jet* log_density) noexcept nogil:
    cdef Accumulator* sums = <Accumulator*>job
    cdef RowTerms terms
    cdef index i, j
    find_row_terms(sums.evaluator, sums.fitting, log_density, True, &terms)
    cdef vec w = f * terms.weight
    sums.loss += f * terms.rho
    sums.weight += w
    for i in range(sums.evaluator.law.parameters):
        sums.score[i] += f * terms.score[i]
        sums.axes[i][0] += w * vabs(log_density.second[packed(i) + i])
        sums.axes[i][1] += w * log_density.third[i]
        sums.axes[i][2] += w * log_density.fourth[i]
        sums.axes[i][3] += w * log_density.broken[i]
        for j in range(i + 1):
            sums.hessian[packed(i) + j] += f * terms.hessian[packed(i) + j]
            sums.products[packed(i) + j] += w * terms.along[i] * terms.along[j]


cdef inline void sum_newton(
    Evaluator* evaluator, const Points* rows, const LawLoss* fitting, NewtonSums* out
) noexcept nogil:
    cdef Accumulator sums
    cdef index i, k = evaluator.law.parameters
    open_accumulator(&sums, evaluator, fitting, NULL)
    visit_rows(evaluator, rows, add_newton, &sums)
    out.loss, out.weight = total(sums.loss), total(sums.weight)
    for i in range(k):
        out.score[i] = total(sums.score[i])
        out.axes[i] = AxisSums(
            total(sums.axes[i][0]), total(sums.axes[i][1]), total(sums.axes[i][2]),
            total(sums.axes[i][3]),
        )
    for i in range(packed(k)):
        out.hessian[i], out.information[i] = total(sums.hessian[i]), total(sums.products[i])


cdef inline void add_products(void* job, index group, vec f, const Jet* log_density) noexcept nogil:
    cdef Accumulator* sums = <Accumulator*>job
    cdef RowTerms own, other
    cdef index i, j
    find_row_terms(sums.evaluator, sums.fitting, log_density, False, &own)
    find_row_terms(sums.evaluator, sums.judging, log_density, False, &other)
    sums.loss += f * other.rho
    for i in range(sums.evaluator.law.parameters):
        for j in range(i + 1):
            sums.products[packed(i) + j] += 0.5 * (
                f * own.score[i] * other.score[j] + f * own.score[j] * other.score[i])


cdef inline double sum_products(
    Evaluator* evaluator, const Points* rows, const LawLoss* fitting, const LawLoss* judging,
    double* products,
) noexcept nogil:
    """The symmetric part of the product of two losses' gradients. Returns the judging loss."""
    cdef Accumulator sums
    cdef index i
    open_accumulator(&sums, evaluator, fitting, judging)
    visit_rows(evaluator, rows, add_products, &sums)
    for i in range(packed(evaluator.law.parameters)):
        products[i] = total(sums.products[i])
    return total(sums.loss)


cdef inline bint expect_products(
    Evaluator* evaluator, double power, double judging_power, double* products, double* hessian
) noexcept nogil:
    """G and H of one row, under the law itself. False unless they are finite."""
    cdef LawLoss fitting, judging, likelihood
    if not (
        prepare_loss(evaluator, power + judging_power, 0, &fitting)
        and prepare_loss(evaluator, power, 0, &fitting)
        and prepare_loss(evaluator, judging_power, 1, &judging)
        and prepare_loss(evaluator, 0, 2, &likelihood)
    ):
        return False
    cdef Points nodes = nodes_as_rows(evaluator)
    sum_products(evaluator, &nodes, &fitting, &judging, products)
    sum_products(evaluator, &nodes, &fitting, &likelihood, hessian)
    return True


cdef inline void drop_held(
    index k, const bint* held, double diagonal, double* matrix
) noexcept nogil:
    cdef index i, j
    for i in range(k):
        for j in range(i + 1):
            if held[i] or held[j]:
                matrix[packed(i) + j] = diagonal if i == j else 0


cdef inline LossAndTrace find_loss_and_trace(
    Evaluator* evaluator, const Points* rows, double power, double judging_power, bint expected,
    bint kinked, const bint* held,
) noexcept nogil:
    """A held parameter adds as much to the trace as each of the others."""
    cdef LawLoss fitting, judging
    cdef NewtonSums sums
    cdef double products[MOST_PAIRS]
    cdef double work[MOST_PARAMETERS]
    cdef double* hessian = &sums.information[0] if kinked else &sums.hessian[0]
    cdef index j, k = evaluator.law.parameters, free = 0
    if not (
        prepare_loss(evaluator, power, 0, &fitting)
        and prepare_loss(evaluator, judging_power, 1, &judging)
    ):
        return LossAndTrace(INFINITY, INFINITY)
    cdef double loss = sum_products(evaluator, rows, &fitting, &judging, products)
    if not loss < 1e300:  # the likelihood of an impossible row
        return LossAndTrace(INFINITY, INFINITY)
    if not expected:
        sum_newton(evaluator, rows, &fitting, &sums)
    elif not expect_products(evaluator, power, judging_power, products, hessian):
        return LossAndTrace(loss, INFINITY)
    for j in range(k):
        free += not held[j]
    drop_held(k, held, 1, hessian)
    drop_held(k, held, 0, products)
    factor(k, hessian)
    return LossAndTrace(loss, trace(k, hessian, products, work) * k / max(free, 1))
