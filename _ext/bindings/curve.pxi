# A curve on one data set, which calls the user's function from the kernels.

cimport cython
from libc.string cimport memcpy

from curves.damping cimport Stepper, open_stepper
from curves.derivatives cimport (
    find_curvature, find_tangent, measure_precision, set_ceiling, sharpen_tangent
)
from curves.descent cimport (
    ALIASED, BOUNDED, FREE, PINNED, CurveDescent, descend_curve, exact_hessian, open_descent
)
from curves.function cimport Curve, go_to, open_curve
from curves.search cimport CurveSearch, open_search, s_scale, search_curve
from curves.subject cimport CurveSubject, judge_curve, open_curve_subject
from design.dataset cimport LARGEST_SIZE, Array, read_group
from fitting.scale_trend cimport Trend
from objective.divergences cimport Loss
from objective.statistics cimport (
    Assessor, Request, Statistics, find_statistics, no_statistics, open_assessor
)
from rule.accounts cimport store_probabilities
from rule.settings cimport Settings
from runtime.context cimport POLL_INTERVAL, new_vectors, poll
from runtime.linalg cimport packed
from simd.lanes cimport LANES, clamp, index, splat, total, vec, vmax
from sums.rows cimport store_group

CURVE_ROLES = {FREE: "free", BOUNDED: "bounded", ALIASED: "aliased", PINNED: "pinned"}
cdef str NOT_REPEATABLE = "the curve fails at parameters where it was finite before"
cdef str NO_DERIVATIVE = "the curve has no derivative here: it is not finite on either side"
cdef object NDARRAY = np.ndarray, FLOAT = np.dtype(float)


@cython.final
cdef class CurveSolver:
    """Its methods hold the GIL, which the user's function needs."""

    cdef Curve curve
    cdef Stepper stepper
    cdef CurveDescent descent
    cdef CurveSearch searcher
    cdef Assessor assessor
    cdef Host host
    cdef Losses losses
    cdef object function, jacobian, conform, x, limits, arguments
    cdef double* argument_values
    cdef vec* factors  # take each row from the user's units
    cdef object refusal  # the last error that stood for a value that is not finite

    def __init__(
        self, Losses losses not None, function, jacobian, conform, x,
        const double[:] y not None, const double[:] weights, const double[:] units not None,
        const double[:, ::1] limits not None,
    ):
        cdef Curve* curve = &self.curve
        cdef index g, n = y.shape[0], p = limits.shape[1]
        self.host, self.losses = Host(None, None), losses
        self.function, self.jacobian, self.conform, self.x = function, jacobian, conform, x
        self.limits, self.arguments = limits, empty(p)
        self.argument_values = <double*>address_of(self.arguments)
        curve.function.owner, curve.function.values = <void*>self, curve_values
        if jacobian is not None:
            curve.function.jacobian = curve_jacobian
        curve.function.start = &limits[0, 0]
        curve.function.lower, curve.function.upper = &limits[1, 0], &limits[2, 0]
        open_curve(curve, &self.host.context, losses.family, n, p)
        open_stepper(&self.stepper, curve)
        open_descent(&self.descent, &self.stepper)
        open_search(&self.searcher, &self.stepper)
        open_assessor(&self.assessor, &curve.model, p, False)
        self.factors, curve.response_unit = new_vectors(curve.context, curve.rows.groups), units[0]
        self.host.finish()

        cdef double one = 1
        cdef Array responses = vector_of(y), row_units = vector_of(units)
        cdef Array frequencies = Array(<char*>&one, 0, 0) if weights is None else vector_of(weights)
        cdef vec rows = splat(0)
        for g in range(curve.rows.groups):
            self.factors[g] = splat(1) / vmax(read_group(&row_units, g, 0, n), splat(1e-300))
            curve.rows.y[g] = clamp(read_group(&responses, g, 0, n) * self.factors[g], LARGEST_SIZE)
            curve.rows.weight[g] = read_group(&frequencies, g, 0, n)
            rows += curve.rows.weight[g]
        curve.rows.total_weight, curve.tangent_theta[p] = total(rows), 1
        set_ceiling(curve)

    @property
    def precision(self):
        return self.curve.precision

    @precision.setter
    def precision(self, double value):
        self.curve.precision = value

    cdef bint read(self, function, const double* theta, vec* out, index columns) noexcept:
        """Calls the function, or with some `columns` the Jacobian."""
        cdef index g, j, n = self.curve.data.n, stride = max(columns, 1)
        cdef vec value, zeros_if_finite = splat(0)
        cdef View view
        cdef Array array
        memcpy(self.argument_values, theta, self.curve.p * sizeof(double))
        try:
            try:
                found = function(self.x, *self.arguments)
            except (ArithmeticError, ValueError) as error:  # as for a logarithm of -1
                self.refusal = error
                return False
            if columns or type(found) is not NDARRAY or found.dtype is not FLOAT or (
                found.shape != (n,) or not found.flags.aligned
            ):
                found = self.conform(found, n, columns)
            view = view_of(found, 2 if columns else 1, sizeof(double))
        except BaseException as error:
            self.host.stop(error)
            return False
        array = Array(view.base, view.strides[0], view.strides[1] if columns else 0)
        for g in range(self.curve.rows.groups):
            for j in range(stride):
                value = read_group(&array, g, j, n)
                zeros_if_finite += value - value
                out[g * stride + j] = clamp(value * self.factors[g], LARGEST_SIZE)
        poll(&self.host.context, POLL_INTERVAL // 100)  # a compiled function would not
        return total(zeros_if_finite) == 0

    cdef double* point_of(self, theta) except NULL:
        if len(theta) != self.curve.p + 1:
            raise ValueError("theta must hold the parameters and sigma")
        return <double*>address_of(theta)

    def is_finite_at(self, theta):
        cdef bint finite = go_to(&self.curve, self.point_of(theta))
        self.host.finish()
        return finite

    cdef double* place(self, theta) except NULL:
        """At a point where the curve was finite before."""
        if not self.is_finite_at(theta):
            raise ValueError(NOT_REPEATABLE) from self.refusal
        return self.point_of(theta)

    def begin(self, theta):
        cdef double* point = self.place(theta)
        point[self.curve.p] = s_scale(&self.searcher)
        if find_tangent(&self.curve, point[self.curve.p]):
            measure_precision(&self.curve)
        self.host.finish()

    def search(self, theta, const index[:, ::1] orders not None):
        cdef double* point = self.place(theta)
        self.searcher.orders, self.searcher.predictors = &orders[0, 0], orders.shape[0]
        find_tangent(&self.curve, point[self.curve.p])
        search_curve(&self.searcher, point)
        self.host.finish()

    def descend(self, theta, double beta, bint holds_scale):
        cdef double* point = self.place(theta)
        cdef Loss loss = self.losses.loss(beta)
        self.curve.model.known_scale = point[self.curve.p] * holds_scale
        status = descend_curve(&self.descent, &loss, point)
        self.host.finish()
        return status, tuple([CURVE_ROLES[self.descent.roles[j]] for j in range(self.curve.p)])

    def judge(
        self, settings, theta, guess, const double[:] offset not None, double known_scale,
        bint has_wide_law,
    ):
        cdef double* point = self.place(theta)
        cdef const double* first = self.point_of(guess)
        cdef Settings values = settings._asdict()
        cdef CurveSubject own
        cdef Trend trend
        cdef Array offsets = vector_of(offset)
        cdef index g, n = self.curve.data.n
        cdef vec* shift = new_vectors(self.curve.context, self.curve.rows.groups)
        open_curve_subject(&own, &self.stepper, &values, has_wide_law)
        self.host.finish()
        for g in range(self.curve.rows.groups):
            shift[g] = clamp(read_group(&offsets, g, 0, n) * self.factors[g], LARGEST_SIZE)
        own.offset = shift
        self.curve.model.known_scale = known_scale
        judge_curve(&own, first, point, &trend)
        self.host.finish()
        probability = empty(n)
        store_probabilities(&own.contest, n, <double*>address_of(probability))
        return probability, trend if trend.slope == trend.slope else None

    cdef values_of(self, const vec* first, index columns):
        """(n, columns), from the layout of a design."""
        cdef index g, j, n = self.curve.data.n
        cdef double[:, ::1] out = empty((columns, n))
        for g in range(self.curve.rows.groups):
            for j in range(columns):
                store_group(&out[j, 0], g, n, first[g * columns + j])
        return out.base.T

    cdef units(self):
        return np.array([self.curve.unit[j] for j in range(self.curve.p)])

    cdef int differentiate(self, theta, bint centrally, double* second_derivatives) except -1:
        cdef double* point = self.place(theta)
        cdef Loss likelihood = self.losses.loss(0)
        cdef bint found = find_tangent(&self.curve, point[self.curve.p])
        if found and second_derivatives != NULL:
            find_curvature(&self.curve, &likelihood, self.descent.work, second_derivatives)
        elif found and centrally:
            sharpen_tangent(&self.curve, self.descent.work)
        self.host.finish()
        if not found:
            raise ValueError(NO_DERIVATIVE) from self.refusal
        return 0

    def tangent(self, theta, bint centrally=False):
        self.differentiate(theta, centrally, NULL)
        values = self.values_of(self.curve.rows.offset, 1)[:, 0]
        return values, self.values_of(self.curve.rows.z, self.curve.p), self.units()

    def second_derivatives(self, theta):
        cdef double[:, ::1] out = zeros((packed(self.curve.p), self.curve.rows.groups * LANES))
        self.differentiate(theta, True, &out[0, 0])
        return out.base[:, : self.curve.data.n].T, self.units()

    def statistics(self, theta, double beta, bint holds_scale, requests):
        cdef double* point = self.place(theta)
        cdef Loss loss = self.losses.loss(beta)
        cdef Curve* curve = &self.curve
        cdef Request request
        cdef Statistics statistics
        curve.model.known_scale = point[curve.p] * holds_scale
        cdef bint smooth = exact_hessian(&self.descent, &loss, point)
        self.host.finish()
        found = []
        for measure, power in requests:
            request = self.losses.request(&loss, measure, beta if power is None else power)
            statistics = no_statistics()
            if smooth and measure != "total_variance":  # that one needs a linear model's basis
                find_statistics(
                    &self.assessor, &request, &curve.rows, curve.p, self.descent.tangent.at,
                    curve.tangent_theta, self.descent.tangent.optimiser.last.hessian, &statistics,
                )
            found.append(statistics)
        self.host.finish()
        return found


cdef bint curve_values(void* owner, const double* theta, vec* out) noexcept with gil:
    cdef CurveSolver solver = <CurveSolver>owner
    return solver.read(solver.function, theta, out, 0)


cdef bint curve_jacobian(void* owner, const double* theta, vec* design) noexcept with gil:
    cdef CurveSolver solver = <CurveSolver>owner
    return solver.read(solver.jacobian, theta, design, solver.curve.p)
