# Densities. `_kernels/density.pyi` describes these calls.

cimport density.condense as condensing
cimport density.descent as law_descent
cimport density.description as law_description
cimport density.evaluator as law_evaluator
cimport density.law as laws
cimport density.sums as law_sums
cimport density.valleys as valleys
from density.compass cimport search_by_compass
from density.measure cimport LawFit, guess_steps
from density.mesh cimport NODES
from density.quadrature cimport normalise
from density.stencil cimport Jet
from libc.math cimport INFINITY
from libc.string cimport memcpy

from objective.divergences cimport Loss, make_loss
from runtime.context cimport new_doubles
from runtime.linalg cimport packed
from runtime.status cimport CONVERGED, NOT_CONVERGED, Status
from simd.lanes cimport LANES, groups_of, index, splat, vec
from sums.rows cimport store_group

MOST_LAW_PARAMETERS = laws.MOST_PARAMETERS


def merge_ties(double[::1] y not None, double[::1] weights):
    cdef double[::1] values = empty(y.shape[0]), totals = empty(y.shape[0])
    cdef condensing.Weighted out = condensing.Weighted(&values[0], &totals[0], 0)
    condensing.merge_ties(&y[0], NULL if weights is None else &weights[0], y.shape[0], &out)
    return values.base[:out.count], totals.base[:out.count]


def condense(
    double[::1] y not None, double[::1] weights not None, double centre, double spread,
    double low, double high,
):
    cdef double[::1] values = empty(y.shape[0]), totals = empty(y.shape[0])
    cdef condensing.Weighted rows = condensing.Weighted(&y[0], &weights[0], y.shape[0])
    cdef condensing.Weighted out = condensing.Weighted(&values[0], &totals[0], 0)
    cdef condensing.Binning binning = condensing.Binning(centre, spread, low, high)
    condensing.condense(&rows, &binning, &out)
    return values.base[:out.count].copy(), totals.base[:out.count].copy()


@cython.final
cdef class LawRows:
    cdef Host host
    cdef law_evaluator.Points points

    def __cinit__(self, const double[::1] y not None, const double[::1] weights not None):
        cdef index row, count = y.shape[0], groups = groups_of(count)
        cdef double total_weight = 0
        self.host = Host(None, None)
        cdef double* values = new_doubles(&self.host.context, groups * LANES)
        cdef double* padded = new_doubles(&self.host.context, groups * LANES)
        self.host.finish()
        for row in range(groups * LANES):
            values[row] = y[min(row, count - 1)]
            padded[row] = weights[row] if row < count else 0
            total_weight += padded[row]
        self.points = law_evaluator.Points(<vec*>values, <vec*>padded, count, groups, total_weight)


cdef struct LawRowOutput:
    # Arrays with the rows on their last axis. Any may be NULL.
    const law_evaluator.Evaluator* evaluator
    const law_evaluator.LawLoss* law_loss
    index count
    double* log_density
    double* scores
    double* hessians


cdef void store_law_rows(void* job, index group, vec f, const Jet* log_density) noexcept nogil:
    cdef LawRowOutput* out = <LawRowOutput*>job
    cdef law_evaluator.RowTerms terms
    cdef index i, j, n = out.count, k = out.evaluator.law.parameters
    if out.log_density != NULL:
        store_group(out.log_density, group, n, log_density.value)
        return
    law_evaluator.find_row_terms(
        out.evaluator, out.law_loss, log_density, out.hessians != NULL, &terms)
    for i in range(k):
        store_group(out.scores + i * n, group, n, terms.score[i])
        for j in range(k if out.hessians != NULL else 0):
            store_group(
                out.hessians + (i * k + j) * n, group, n,
                terms.hessian[packed(max(i, j)) + min(i, j)],
            )


cdef object symmetric_array(const double* triangle, index k):
    cdef double[:, ::1] out = empty((k, k))
    cdef index i, j
    for i in range(k):
        for j in range(i + 1):
            out[i, j] = out[j, i] = triangle[packed(i) + j]
    return out.base


cdef void call_log_density(
    void* owner, const double* x, index x_rows, index count, const double* parameters,
    index points, double* out,
) noexcept with gil:
    """The function gets arrays of its own, so it may keep or change them."""
    cdef LawSolver solver = <LawSolver>owner
    cdef const laws.Law* law = &solver.fit.evaluator.law
    cdef double* columns
    cdef index i, j
    try:
        if not solver.host.context.stopped:
            at = empty((x_rows, count)) if x_rows > 1 else empty(count)
            shapes = empty((law.shapes, points, 1))
            memcpy(address_of(at), x, x_rows * count * sizeof(double))
            columns = <double*>address_of(shapes) if law.shapes else NULL
            for j in range(law.shapes):
                for i in range(points):
                    columns[j * points + i] = parameters[i * law.parameters + j]
            values = solver.function(at, shapes)
            if values.nbytes != points * count * sizeof(double):
                raise TypeError("the kernels need one double for each point and each value")
            memcpy(out, address_of(values), points * count * sizeof(double))
            return
    except BaseException as error:
        solver.host.stop(error)
    for i in range(points * count):
        out[i] = -INFINITY


@cython.final
cdef class LawSolver:
    cdef Host host
    cdef object function
    cdef LawFit fit
    cdef law_evaluator.Evaluator* evaluator
    cdef index k
    cdef double spread
    cdef LawRows rows  # the last that were used, whose address the evaluator remembers

    def __cinit__(self, function, layout, divergence, double log_unit, quartiles):
        cdef laws.Law* law = &self.fit.evaluator.law
        cdef index j
        self.host, self.function, self.evaluator = Host(None, None), function, &self.fit.evaluator
        self.k = law.parameters = len(layout.lower)
        if not 0 < self.k <= laws.MOST_PARAMETERS:
            raise ValueError("the kernels cannot take this many parameters")
        law.context, law.log_density, law.owner = &self.host.context, call_log_density, <void*>self
        law.shapes, law.discrete = layout.shapes, layout.discrete
        law.loc_at = law.shapes if layout.loc is None else -1
        law.scale_at = self.k - 1 if layout.scale is None else -1
        law.loc, law.scale = layout.loc or 0, layout.scale or 1
        law.low, law.high = layout.support
        self.fit.may_move_end = layout.may_move_end
        for j in range(self.k):
            law.lower[j], law.upper[j] = layout.lower[j], layout.upper[j]
            self.fit.neutral[j] = laws.to_coordinate(layout.neutral[j], law.lower[j], law.upper[j])
        for j in range(3):
            self.evaluator.quadrature.quartiles[j] = quartiles[j]
        self.spread = quartiles[2] - quartiles[0]
        self.fit.narrowest = 0 if law.discrete else law_descent.SPIKE_RATIO * self.spread
        self.evaluator.divergence = read_divergence(divergence)
        self.evaluator.log_unit = log_unit
        law_evaluator.open_evaluator(self.evaluator)
        law_descent.open_fit(&self.fit)
        self.host.finish()

    cdef const law_evaluator.Points* use(self, LawRows rows) noexcept:
        if rows is not self.rows:
            self.rows, self.evaluator.tabulated = rows, NULL
        return &rows.points

    cdef bint prepare(self, double power, law_evaluator.LawLoss* out) except -1:
        cdef bint admissible = law_evaluator.prepare_loss(self.evaluator, power, 0, out)
        self.host.finish()
        return admissible

    def position(self, const double[:] parameters not None):
        cdef const laws.Law* law = &self.evaluator.law
        cdef double[:, ::1] out = empty((3, self.k))
        cdef index j
        for j in range(self.k):
            out[0, j] = laws.to_coordinate(parameters[j], law.lower[j], law.upper[j])
        guess_steps(&self.fit, &out[0, 0], self.spread)
        for j in range(self.k):
            out[1, j] = out[2, j] = self.fit.step[j]
        return out.base

    def parameters(self, const double[:, :] coordinates not None):
        cdef const laws.Law* law = &self.evaluator.law
        cdef double[:, :, ::1] out = empty((3, coordinates.shape[0], self.k))
        cdef laws.Mapped mapped
        cdef index i, j
        for i in range(coordinates.shape[0]):
            for j in range(self.k):
                mapped = laws.from_coordinate(coordinates[i, j], law.lower[j], law.upper[j])
                out[0, i, j], out[1, i, j] = mapped.value, mapped.slope
                out[2, i, j] = mapped.relative_curvature
        return out.base

    def descend(
        self, LawRows rows not None, LawRows condensed not None,
        const double[:, ::1] start not None, double power, double tolerance, index levels,
        index budget, tuple held=(),
    ):
        cdef LawFit* fit = &self.fit
        cdef double[:, ::1] out = empty((3, self.k))
        cdef double* point = &out[0, 0]
        cdef Status status
        cdef index j
        fit.rows, fit.condensed = self.use(rows), &condensed.points
        fit.power, fit.levels, fit.budget = power, levels, budget
        for j in range(self.k):
            point[j], fit.step[j], fit.held[j] = start[0, j], start[1, j], j in held
        with nogil:
            status = law_descent.descend_law(fit, point, tolerance)
            if fit.kinked and (status == CONVERGED or status == NOT_CONVERGED):
                status = search_by_compass(fit, point, tolerance)
        self.host.finish()
        for j in range(self.k):
            out[1, j], out[2, j] = fit.step[j], fit.width[j]
            if status != CONVERGED and fit.loss_factor:
                point[j] = fit.point[j]
        held = tuple([j for j in range(self.k) if fit.held[j]])
        loss = fit.sums.loss / fit.loss_factor if fit.loss_factor else INFINITY
        return status, out.base, loss, held, fit.kinked

    def least_determined(self):
        cdef double variance = 0
        cdef index found = valleys.least_determined(&self.fit, self.k, &variance)
        return found, variance > valleys.UNIDENTIFIED and not valleys.is_well_curved(&self.fit)

    def place(self, const double[:, ::1] position not None, index levels=2):
        law_evaluator.place_stencil(self.evaluator, &position[0, 0], &position[1, 0], levels)

    def mass(self):
        normalise(&self.evaluator.quadrature)
        self.host.finish()
        return self.evaluator.quadrature.mass

    def log_integral(self, double power):
        cdef law_evaluator.LawLoss law_loss
        if not self.prepare(power, &law_loss):
            return INFINITY
        return law_evaluator.log_integral_at(self.evaluator, power, 0, 0)

    def loss(self, LawRows rows not None, double power):
        cdef Loss loss = make_loss(self.evaluator.divergence, power, NULL)
        cdef double result = INFINITY, log_integral = self.log_integral(power)
        if log_integral < INFINITY:
            law_evaluator.sum_losses(
                self.evaluator, self.use(rows), &loss, self.evaluator.stencil.parameters, 1,
                &log_integral, &result,
            )
        self.host.finish()
        return result

    def likelihood_losses(self, LawRows rows not None, const double[:, ::1] parameters not None):
        cdef Loss loss = make_loss(DPD, 0, NULL)
        cdef double[::1] out = empty(parameters.shape[0])
        cdef index first = 0, most = self.evaluator.table_groups // 8
        while first < out.shape[0]:
            law_evaluator.sum_losses(
                self.evaluator, self.use(rows), &loss, &parameters[first, 0],
                min(most, out.shape[0] - first), NULL, &out[first],
            )
            first += most
        self.host.finish()
        return out.base

    def loss_and_trace(
        self, LawRows rows not None, double power, double judging_power, bint expected,
        bint kinked, tuple held,
    ):
        cdef bint is_held[laws.MOST_PARAMETERS]
        cdef index j
        for j in range(self.k):
            is_held[j] = j in held
        cdef law_sums.LossAndTrace found = law_sums.find_loss_and_trace(
            self.evaluator, self.use(rows), power, judging_power, expected, kinked, is_held)
        self.host.finish()
        return found.loss, found.trace

    def describe(self, LawRows rows not None):
        cdef double[:, ::1] out = empty((2, rows.points.count))
        cdef LawRowOutput job = LawRowOutput(
            self.evaluator, NULL, rows.points.count, &out[0, 0], NULL, NULL)
        self.require_law(0)
        law_evaluator.visit_rows(self.evaluator, self.use(rows), store_law_rows, &job)
        self.host.finish()
        misfit = law_description.describe(self.evaluator, &rows.points, &out[1, 0]).misfit
        return out.base[0], out.base[1], misfit

    def moving_end(self, const double[::1] widths not None):
        cdef index found = -1
        if law_description.may_have_end(self.evaluator):
            found = law_description.inspect_law(self.evaluator, &widths[0]).moves_end
        self.host.finish()
        return None if found < 0 else found

    cdef law_evaluator.LawLoss require_law(self, double power) except *:
        cdef law_evaluator.LawLoss law_loss
        if not self.prepare(power, &law_loss):
            raise ValueError(f"the density to the power {1 + power:g} has no finite integral")
        return law_loss

    def nodes(self):
        self.require_law(0)
        cdef const double* x = self.evaluator.quadrature.mesh.x
        cdef index i, count = self.evaluator.quadrature.mesh.panels * NODES
        cdef double[:, ::1] out = empty((2, count))
        for i in range(count):
            out[0, i], out[1, i] = x[i], self.evaluator.quadrature.level[i]
        return out.base

    def row_derivatives(self, LawRows rows not None, double power, bint curvature):
        cdef law_evaluator.LawLoss law_loss = self.require_law(power)
        cdef index n = rows.points.count
        scores, hessians = empty((self.k, n)), None
        cdef LawRowOutput job = LawRowOutput(
            self.evaluator, &law_loss, n, NULL, <double*>address_of(scores), NULL)
        if curvature:
            hessians = empty((self.k, self.k, n))
            job.hessians = <double*>address_of(hessians)
        law_evaluator.visit_rows(self.evaluator, self.use(rows), store_law_rows, &job)
        self.host.finish()
        return scores, hessians

    def hessian(self, LawRows rows not None, double power, bint kinked):
        cdef law_evaluator.LawLoss law_loss = self.require_law(power)
        cdef law_sums.NewtonSums sums
        law_sums.sum_newton(self.evaluator, self.use(rows), &law_loss, &sums)
        self.host.finish()
        return symmetric_array(&sums.information[0] if kinked else &sums.hessian[0], self.k)

    def expected_products(self, double power):
        cdef double products[laws.MOST_PAIRS]
        cdef double hessian[laws.MOST_PAIRS]
        cdef bint finite = law_sums.expect_products(self.evaluator, power, power, products, hessian)
        self.host.finish()
        if not finite:
            return None
        return symmetric_array(products, self.k), symmetric_array(hessian, self.k)
