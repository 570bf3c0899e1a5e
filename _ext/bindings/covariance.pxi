# Location and covariance: the fits, and what results compute from them on request.

cimport cython
from libc.math cimport NAN
from libc.string cimport memcpy

cimport covariance.ellipsoid as ellipsoids
cimport covariance.estimator as estimators
cimport covariance.information as information
cimport covariance.moments as scatter_moments
cimport covariance.points as point_sets
from covariance.automatic cimport fit_automatically
from design.dataset cimport Dataset, bounded_size
from fitting.batch cimport Stack, replicate_of
from objective.divergences cimport Divergence, Loss, make_loss
from rule.settings cimport Settings
from runtime.linalg cimport dot, packed
from runtime.status cimport EXACT_FIT, Status
from simd.lanes cimport index
from sums.rows cimport at_row


@cython.final
cdef class CovarianceArrays:
    cdef readonly object status, beta, location, covariance, whitening, flat, captured
    cdef readonly object discrete, set_aside


cdef struct CovarianceOutput:
    signed char* status
    double* beta
    double* location
    double* covariance
    double* whitening
    char* flat
    char* captured
    char* discrete  # these two are per replicate, and the others per slot
    char* set_aside


cdef void store_covariance(
    estimators.Estimator* estimator, const CovarianceOutput* out, index slot
) noexcept nogil:
    """In the user's units."""
    cdef const ellipsoids.Ellipsoid* fit = &estimator.fit
    cdef const double* spread = estimator.data.scaling.spread
    cdef double* column = estimator.moments.mean
    cdef index i, j, p = fit.p
    cdef double* location = out.location + slot * p
    cdef double* covariance = out.covariance + slot * p * p
    cdef double* whitening = out.whitening + slot * p * p
    out.captured[slot] = estimators.is_captured(estimator)

    # The covariance's Cholesky factor borrows the room of the whitening matrix.
    for j in range(p):
        ellipsoids.root_column(fit, j, column)
        for i in range(p):
            whitening[i * p + j] = column[i] * spread[i]
    for i in range(p):
        for j in range(i + 1):
            covariance[i * p + j] = covariance[j * p + i] = dot(
                whitening + i * p, whitening + j * p, j + 1)
    for i in range(p):
        location[i] = estimator.data.scaling.centre[i] + spread[i] * fit.location[i]
        out.flat[slot * p + i] = (
            ellipsoids.noise(fit, &estimator.moments.columns, i) > ellipsoids.FLAT_NOISE)
        for j in range(i + 1):
            whitening[i * p + j] = fit.whitening[packed(i) + j] / spread[j]


cdef void store_no_covariance(const CovarianceOutput* out, index slot, index p) noexcept nogil:
    cdef index i
    for i in range(slot * p * p, (slot + 1) * p * p):
        out.location[i // p] = out.covariance[i] = out.whitening[i] = NAN


cdef void store_findings(
    const estimators.Estimator* estimator, const CovarianceOutput* out, index replicate
) noexcept nogil:
    cdef const point_sets.Points* points = &estimator.points
    cdef index i, n = estimator.data.n
    cdef char* set_aside = out.set_aside + replicate * n
    for i in range(points.p):
        out.discrete[replicate * points.p + i] = estimator.moments.columns.discrete[i]
    if estimator.sets_aside:
        for i in range(n):
            set_aside[i] = at_row(points.member, i) < at_row(points.weight, i)


def fit_covariances(
    x, weights, divergence_name, start, tuple betas, settings, double absent_weight, check
):
    cdef CovarianceArrays result = CovarianceArrays.__new__(CovarianceArrays)
    cdef View shape = view_of(x, 3, sizeof(double))
    cdef Stack rows = stack_of(x, 3), frequencies = stack_of(weights, 2)
    cdef index replicates = shape.shape[0], n = shape.shape[1], p = shape.shape[2]
    cdef index replicate, slot, i, slots = 1 if betas is None else len(betas)
    cdef bint automatic = betas is None, from_mle = STARTS[start] == LIKELIHOOD
    cdef Divergence divergence = read_divergence(divergence_name)
    result.status, result.beta = empty((replicates, slots), CODE), empty((replicates, slots))
    result.location = empty((replicates, slots, p))
    result.covariance = empty((replicates, slots, p, p))
    result.whitening = empty((replicates, slots, p, p))
    result.flat = zeros((replicates, slots, p), FLAG)
    result.captured = zeros((replicates, slots), FLAG)
    result.discrete, result.set_aside = zeros((replicates, p), FLAG), zeros((replicates, n), FLAG)
    cdef CovarianceOutput out = CovarianceOutput(
        <signed char*>address_of(result.status), <double*>address_of(result.beta),
        <double*>address_of(result.location), <double*>address_of(result.covariance),
        <double*>address_of(result.whitening), <char*>address_of(result.flat),
        <char*>address_of(result.captured), <char*>address_of(result.discrete),
        <char*>address_of(result.set_aside),
    )
    if not automatic:
        for i in range(replicates * slots):
            out.beta[i] = betas[i % slots]

    cdef Host host = Host(None, check)
    cdef Settings values = settings._asdict()
    cdef estimators.Estimator estimator
    cdef Status status
    with nogil:
        estimators.open_estimator(&estimator, &host.context, n, p, divergence, &values)
        for slot in range(replicates * slots):
            replicate = slot // slots
            if slot % slots == 0 and not host.context.stopped:
                estimator.data.x = replicate_of(&rows, replicate)
                estimator.data.weight = replicate_of(&frequencies, replicate)
                estimators.load_estimator(&estimator, absent_weight)
            if host.context.stopped:
                break
            if automatic:
                status = fit_automatically(&estimator)
            elif from_mle or out.beta[slot] == 0:
                status = estimators.fit_from_mle(&estimator, out.beta[slot])
            else:
                status = estimators.fit_robustly(&estimator, out.beta[slot])
            out.status[slot], out.beta[slot] = status, estimator.beta
            if status <= EXACT_FIT:
                store_covariance(&estimator, &out, slot)
                store_findings(&estimator, &out, replicate)
            else:
                store_no_covariance(&out, slot, p)
    host.finish()
    return result


@cython.final
cdef class FittedRows:
    """Data sets, each with a location and a whitening matrix in the user's units."""

    cdef Host host
    cdef object arrays  # keeps the pointers alive
    cdef Stack rows, frequencies
    cdef const double* location
    cdef const double* whitening
    cdef index replicates, n, p
    cdef Dataset data
    cdef point_sets.Points points
    cdef scatter_moments.Moments moments
    cdef ellipsoids.Ellipsoid shape

    def __cinit__(self, x, weights, location, whitening, check):
        cdef View shape = view_of(x, 3, sizeof(double))
        self.host, self.arrays = Host(None, check), (x, weights, location, whitening)
        self.rows, self.frequencies = stack_of(x, 3), stack_of(weights, 2)
        self.location = <const double*>address_of(location)
        self.whitening = <const double*>address_of(whitening)
        self.replicates, self.n, self.p = len(location), shape.shape[1], shape.shape[2]
        point_sets.open_source(&self.data, &self.host.context, self.n, self.p)
        point_sets.open_points(&self.points, &self.host.context, self.n, self.p)
        scatter_moments.open_moments(&self.moments, &self.host.context, self.n, self.p)
        ellipsoids.open_ellipsoid(&self.shape, &self.host.context, self.p)
        self.host.finish()

    cdef bint load(self, index replicate) noexcept nogil:
        """Scales each column by its spread about the earlier ones. False once interrupted."""
        cdef index i, j, p = self.p
        cdef const double* whitening = self.whitening + replicate * p * p
        cdef double* spread = self.data.scaling.spread
        if self.host.context.stopped:
            return False
        for i in range(p):
            self.data.scaling.centre[i] = self.location[replicate * p + i]
            self.shape.location[i], spread[i] = 0, bounded_size(1 / whitening[i * p + i])
            for j in range(i + 1):
                self.shape.whitening[packed(i) + j] = whitening[i * p + j] * spread[j]
        self.data.x = replicate_of(&self.rows, replicate)
        self.data.weight = replicate_of(&self.frequencies, replicate)
        point_sets.load_points(&self.points, &self.data)
        return not self.host.context.stopped

    def squared_distances(self):
        result = empty((self.replicates, self.n))
        cdef double* out = <double*>address_of(result)
        cdef index replicate
        with nogil:
            for replicate in range(self.replicates):
                if self.load(replicate):
                    scatter_moments.measure(&self.moments, &self.points, &self.shape)
                    memcpy(out + replicate * self.n, self.points.distance, self.n * sizeof(double))
        self.host.finish()
        return result

    def losses(self, divergence, double power):
        result = empty(self.replicates)
        cdef double* out = <double*>address_of(result)
        cdef Loss judging = make_loss(read_divergence(divergence), power, NULL)
        cdef index replicate
        with nogil:
            for replicate in range(self.replicates):
                if self.load(replicate):
                    out[replicate] = information.judging_loss(
                        &self.moments, &self.points, &self.shape, &judging)
        self.host.finish()
        return result

    def information(self, divergence_name, const double[:] betas, const double[:] powers):
        cdef Divergence divergence = read_divergence(divergence_name)
        cdef index replicate, k = self.p + packed(self.p)
        cdef bint judges = powers is not None
        hessians, products = empty((self.replicates, k, k)), empty((self.replicates * judges, k, k))
        cdef double* hessian = <double*>address_of(hessians)
        cdef double* product = <double*>address_of(products)
        cdef information.Information info
        with nogil:
            information.open_information(&info, &self.moments, &self.points)
            for replicate in range(self.replicates):
                if self.load(replicate):
                    info.fitting = make_loss(divergence, betas[replicate], NULL)
                    if judges:
                        info.judging = make_loss(divergence, powers[replicate], NULL)
                    information.take_information(
                        &info, &self.shape, hessian + replicate * k * k,
                        product + replicate * k * k if judges else NULL)
        self.host.finish()
        return hessians, products

    def influences(
        self, divergence_name, const double[:] betas, const double[:, :, ::1] through,
        bint of_locations,
    ):
        cdef Divergence divergence = read_divergence(divergence_name)
        cdef index replicate, count = through.shape[1], size = count * self.n
        if through.shape[0] != self.replicates or through.shape[2] != self.p + packed(self.p):
            raise ValueError("through must have a column for each parameter of each fit")
        result = empty((3 if of_locations else 1, self.replicates, count, self.n))
        cdef double* out = <double*>address_of(result)
        cdef information.Information info
        with nogil:
            information.open_information(&info, &self.moments, &self.points)
            for replicate in range(self.replicates if count else 0):
                if self.load(replicate):
                    info.fitting = make_loss(divergence, betas[replicate], NULL)
                    information.take_influences(
                        &info, &self.shape, &through[replicate, 0, 0], count, self.n,
                        out + replicate * size, self.replicates * size if of_locations else 0)
        self.host.finish()
        return result
