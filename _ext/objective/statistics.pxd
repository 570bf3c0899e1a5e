# What criteria need from a fit: the judging loss, tr(G inverse(H)), and a few other sums.

from libc.math cimport INFINITY, NAN, log

from design.basis cimport Basis, to_columns
from design.scaling cimport response_spread, to_user
from families.family cimport Density, Family, Observations, Passes
from objective.divergences cimport Loss, UnitChange, dpd_loss, unit_change
from objective.gaussian_passes cimport LARGEST_RESIDUAL
from objective.model cimport Model, estimates_dispersion, passes_for, run_pass, run_totals_pass
from objective.passes cimport (
    JUDGING_LOSS, SUM_OF_CURVATURES, SUM_OF_SQUARED_SCORES, ExpectedProducts, PassInput,
    expect_products, fill_expected_products, fill_term_moments, input_at, observe,
)
from runtime.context cimport new_doubles
from runtime.linalg cimport factor, quadratic_form, solve, trace
from simd.lanes cimport index, lane, splat, vec
from simd.vecmath cimport HALF_LOG_TWO_PI
from sums.products cimport total_at
from sums.rows cimport Rows, coefficient_count
from sums.sweep cimport new_sums


cdef enum Measure:
    NOTHING
    EMPIRICAL_TRACE
    EXPECTED_TRACE
    H_SCORE
    TOTAL_VARIANCE


cdef struct Statistics:
    # In the units of the standardised response. Each measure sets some, and leaves the rest NaN.
    double loss  # both traces: the sum of the judging rho
    double empirical_trace
    double expected_trace
    double coefficient_trace  # EXPECTED_TRACE: the share of one coefficient
    # H_SCORE: with D = (p^beta - 1) / beta as a function of y, the sums of D'' and of D'^2.
    double second_derivative
    double squared_derivative
    # The trace of the sandwich covariance of (coefficients, sigma), in the user's units.
    double total_variance


cdef struct Request:
    Measure measure
    Loss judging
    Loss joint  # has the sum of the fitting and judging powers
    # A location-scale family's expected traces do not depend on the data: those of one
    # coefficient and of the scale, relative to sigma.
    double coefficient_trace
    double scale_trace


cdef struct Assessor:
    # The workspace of `find_statistics`.
    Model* model
    double* products
    double* expected_hessian
    double* work
    double* jacobian  # of the user's coefficients in the basis's


cdef inline void open_assessor(
    Assessor* assessor, Model* model, index p, bint needs_jacobian
) noexcept nogil:
    assessor.model = model
    assessor.products = new_sums(model.context, p)
    assessor.expected_hessian = new_sums(model.context, p)
    assessor.work = new_doubles(model.context, p + 1)
    assessor.jacobian = new_doubles(model.context, p * p if needs_jacobian else 0)


cdef inline void prepare_request(
    Request* request, const Family* family, const Loss* fitting
) noexcept nogil:
    """After its measure and losses are set. Any one row gives a location-scale family's traces."""
    if request.measure != EXPECTED_TRACE or not family.location_scale:
        return
    cdef Loss likelihood = dpd_loss(0)
    cdef PassInput at = input_at(family, 1, 0, fitting)
    at.judging, at.joint = &request.judging, &request.joint
    cdef vec zero = splat(0)
    cdef Rows rows
    rows.y, rows.weight, rows.trials, rows.saturated = &zero, &zero, NULL, NULL
    cdef Observations seen = observe(&rows, 0, 1, &zero, 1)
    cdef Density density
    cdef ExpectedProducts g, h
    family.log_density(&seen, &density)
    expect_products(&at, &seen, &density, &g)
    at.judging = &likelihood
    expect_products(&at, &seen, &density, &h)
    request.coefficient_trace = lane(g.eta_eta / h.eta_eta, 0)
    request.scale_trace = lane(g.s_s / h.s_s, 0)


cdef inline Statistics no_statistics() noexcept nogil:
    return Statistics(NAN, NAN, NAN, NAN, NAN, NAN, NAN)


cdef inline void set_location_scale_traces(
    const Request* request, index p, bint estimates_scale, double unit_factor, Statistics* out
) noexcept nogil:
    """The expected traces of a location-scale family with one sigma. They need no pass."""
    out.coefficient_trace = unit_factor * request.coefficient_trace
    out.expected_trace = unit_factor * (
        p * request.coefficient_trace + estimates_scale * request.scale_trace)


cdef inline void find_expected_traces(
    Assessor* assessor, const Request* request, const Rows* rows, PassInput at,
    const double* theta, double unit_factor, Statistics* out,
) noexcept nogil:
    cdef Model* model = assessor.model
    cdef index p = rows.p, k = coefficient_count(rows) + estimates_dispersion(model)
    if model.family.location_scale and not rows.q:
        set_location_scale_traces(request, p, k > p, unit_factor, out)
        return
    cdef double* g = assessor.products
    cdef double* h = assessor.expected_hessian
    run_pass(model, rows, theta, fill_expected_products, &at, g)
    at.judging = &model.likelihood
    run_pass(model, rows, theta, fill_expected_products, &at, h)
    factor(k, h)
    cdef double whole = trace(k, h, g, assessor.work)
    cdef double of_coefficients = whole if k == p else trace(p, h, g, assessor.work)
    out.expected_trace = unit_factor * whole
    out.coefficient_trace = unit_factor * (of_coefficients / p)


cdef inline double total_variance(
    Assessor* assessor, const double* hessian, index p, index width, double sigma
) noexcept nogil:
    """The trace of J inverse(H) G inverse(H) J', for the Jacobian J and the G in `products`."""
    cdef const Basis* basis = assessor.model.basis
    cdef double* work = assessor.work
    cdef double variance, result = 0
    cdef index i, j, k = p + estimates_dispersion(assessor.model)
    for j in range(p):
        for i in range(p):
            work[i] = i == j
        to_columns(basis, p, work, width, assessor.jacobian + j * width)
        to_user(&basis.data.scaling, basis.columns, width, assessor.jacobian + j * width, True)
    for i in range(k):
        for j in range(p):
            work[j] = assessor.jacobian[j * width + basis.kept[i]] if i < p else 0
        work[p] = response_spread(&basis.data.scaling) if i == p else 0
        solve(k, hessian, work, work)
        quadratic_form(k, assessor.products, work, &variance)
        result += variance
    return result * sigma * sigma


cdef inline void find_statistics(
    Assessor* assessor, const Request* request, const Rows* rows, index width, PassInput at,
    const double* theta, const double* hessian, Statistics* out,
) noexcept nogil:
    """Of the fit at theta, whose factorised Hessian is given. The model has `width` columns."""
    cdef Model* model = assessor.model
    cdef const Family* family = model.family
    cdef Measure measure = request.measure
    cdef double* sums = assessor.products
    cdef const Passes* passes = passes_for(model, family, rows)
    cdef index p = coefficient_count(rows)
    if not at.cached:
        at.dispersion = theta[p]
    at.judging, at.joint = &request.judging, &request.joint
    cdef UnitChange change = UnitChange(1, 0)
    if family.location_scale:
        change = unit_change(at.judging, HALF_LOG_TWO_PI + log(at.dispersion))

    if measure == H_SCORE:
        at.cached = False
        run_totals_pass(model, rows, theta, fill_term_moments, &at, sums)
        change.factor /= at.dispersion
        out.second_derivative = (
            -sums[total_at(p, SUM_OF_CURVATURES)] * change.factor / at.dispersion)
        out.squared_derivative = sums[total_at(p, SUM_OF_SQUARED_SCORES)] * change.factor ** 2
        return
    if measure == EXPECTED_TRACE:
        run_totals_pass(model, rows, theta, passes.judging_loss, &at, sums)
    else:
        run_pass(model, rows, theta, passes.gradient_products, &at, sums)
    if measure == TOTAL_VARIANCE:
        out.total_variance = total_variance(assessor, hessian, p, width, theta[p])
        return

    out.loss = change.factor * sums[total_at(p, JUDGING_LOSS)] + change.shift * rows.total_weight
    if request.judging.power.value == 0 and out.loss > 0.1 * LARGEST_RESIDUAL ** 2:
        out.loss = INFINITY  # a residual was clamped, so the sum is unknown
    if measure == EMPIRICAL_TRACE:
        out.empirical_trace = change.factor * trace(
            p + estimates_dispersion(model), hessian, sums, assessor.work)
    else:
        find_expected_traces(assessor, request, rows, at, theta, change.factor, out)
