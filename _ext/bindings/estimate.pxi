# What a finished fit computes on request, by the same code that fitted and judged it.

cimport cython

from design.dataset cimport Array, open_dataset, read_group
from families.family cimport Density, Observations
from fitting.batch cimport Batch, point_to_replicate
from fitting.estimate cimport (
    Estimate, absorb_predictor, open_estimate, place_estimate, place_variance, reload_response,
    weigh_estimate,
)
from objective.divergences cimport Loss, Terms
from objective.passes cimport (
    ExpectedProducts, PassInput, apply_loss, expect_products, input_at, observe
)
from objective.statistics cimport Request, Statistics, find_statistics, no_statistics
from runtime.context cimport new_vectors
from runtime.linalg cimport packed
from simd.lanes cimport groups_of, index, splat, vec, vmax, vmin
from simd.vecmath cimport vlog
from sums.rows cimport BLOCK, Saturated, blocks_of, store_group

cdef tuple TERM_NAMES = (
    "rho", "weight", "score", "h_eta_eta", "irls_weight", "scale_score", "h_eta_scale",
    "h_scale_scale",
)


cdef int restore_estimate(Estimate* estimate, fit, Host host) except -1:
    """From a `KernelFit`, which the caller keeps alive."""
    cdef Losses losses = fit.losses
    cdef Batch batch
    cdef index width = len(fit.coef)
    describe_data(
        fit.data, losses.family, fit.polynomial, fit.known_scale, &batch, &estimate.data)
    estimate.loss = losses.loss(fit.beta)
    point_to_replicate(&batch, &estimate.data, 0)
    open_dataset(&estimate.data, &host.context)
    open_estimate(estimate, width, batch.scale_predictors)
    host.finish()
    reload_response(&estimate.data, <const double*>address_of(fit.scaling), fit.log_unit)
    place_estimate(
        estimate, <const int*>address_of(fit.columns), <const double*>address_of(fit.coef), width,
        fit.dispersion,
    )
    if fit.scale_coef is not None and not host.context.stopped:
        place_variance(estimate, batch.scale_x.first, <const double*>address_of(fit.scale_coef))
    host.finish()
    return 0


@cython.final
cdef class KernelEstimate:
    """Its methods share a workspace, so they hold the GIL."""

    cdef Estimate estimate
    cdef Losses losses
    cdef Host host
    cdef object held
    cdef bint weighed

    def __init__(self, fit):
        self.losses, self.host = fit.losses, Host(None, None)
        self.held = fit, fit.data.arrays()
        restore_estimate(&self.estimate, fit, self.host)
        absorb_predictor(&self.estimate)

    cdef int weigh(self) except -1:
        if not self.weighed:
            weigh_estimate(&self.estimate, gaussian_family())
            self.host.finish()
            self.weighed = True
        return 0

    cdef PassInput input_for(self, const Loss* fitting) noexcept:
        cdef Estimate* estimate = &self.estimate
        return input_at(
            estimate.data.family, estimate.dispersion, estimate.data.log_density_unit, fitting)

    cdef Observations block(self, index number) noexcept:
        cdef Estimate* estimate = &self.estimate
        cdef index first = number * BLOCK
        cdef Observations seen = observe(
            &estimate.data.rows, first, min(<index>BLOCK, estimate.data.rows.groups - first),
            estimate.eta + first, estimate.dispersion,
        )
        if estimate.rows.q:
            seen.log_scale_ratio = estimate.log_scale_ratio + first
        return seen

    def statistics(self, measure, double power):
        cdef Estimate* estimate = &self.estimate
        cdef Request request = self.losses.request(&estimate.loss, measure, power)
        cdef Statistics found = no_statistics()
        self.weigh()
        find_statistics(
            &estimate.assessor, &request, &estimate.rows, estimate.width, estimate.at,
            estimate.theta, estimate.hessian, &found,
        )
        self.host.finish()
        return found

    def basis(self):
        cdef Estimate* estimate = &self.estimate
        cdef index g, i, j, n = estimate.data.n, p = estimate.width
        cdef double[:, ::1] z = empty((p, n)), transform = zeros((p, p))
        self.weigh()
        for g in range(groups_of(n)):
            for j in range(p):
                store_group(&z[j, 0], g, n, estimate.rows.z[g * p + j])
        for j in range(p):
            for i in range(j + 1):
                transform[i, j] = estimate.basis.transform[packed(j) + i] * estimate.basis.gain[i]
        return z.base.T, transform.base

    def row_terms(self, double power, const double[:] y=None):
        cdef Loss loss = self.losses.loss(power)
        cdef PassInput at = self.input_for(&loss)
        cdef index number, g, i, n = self.estimate.data.n
        cdef index count = len(TERM_NAMES) if at.family.has_dispersion else 5
        cdef double[:, ::1] out = zeros((len(TERM_NAMES), n))
        cdef Array others
        cdef Observations seen
        cdef vec responses[BLOCK]
        cdef Saturated saturated[BLOCK]
        cdef Density density[BLOCK]
        cdef Terms terms[BLOCK]
        for number in range(blocks_of(groups_of(n))):
            seen = self.block(number)
            if y is not None:
                others = vector_of(y)
                for g in range(seen.groups):
                    responses[g] = read_group(&others, number * BLOCK + g, 0, n)
                    if at.family.log_response:
                        responses[g] = vlog(vmin(vmax(responses[g], splat(1e-300)), splat(1e307)))
                    saturated[g] = at.family.saturated(
                        responses[g], seen.trials[g] if seen.trials != NULL else splat(1))
                seen.y, seen.saturated = responses, saturated
            at.family.log_density(&seen, density)
            apply_loss(&at, &loss, &seen, density, terms)
            for g in range(seen.groups):
                for i in range(count):
                    store_group(&out[i, 0], number * BLOCK + g, n, (<vec*>&terms[g])[i])
        return dict(zip(TERM_NAMES, out.base))

    def expected_products(self, double power, double judging_power):
        cdef Loss fitting = self.losses.loss(power)
        cdef Request request = self.losses.request(&fitting, "expected_trace", judging_power)
        cdef PassInput at = self.input_for(&fitting)
        cdef index number, g, n = self.estimate.data.n
        cdef double[::1] out = empty(n)
        cdef Observations seen
        cdef Density density[BLOCK]
        cdef ExpectedProducts products[BLOCK]
        at.judging, at.joint = &request.judging, &request.joint
        for number in range(blocks_of(groups_of(n))):
            seen = self.block(number)
            at.family.log_density(&seen, density)
            expect_products(&at, &seen, density, products)
            for g in range(seen.groups):
                store_group(&out[0], number * BLOCK + g, n, products[g].eta_eta)
        return out.base
