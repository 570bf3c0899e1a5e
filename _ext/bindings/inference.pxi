# The default covariance and its degrees of freedom: of one fit, of a batch, and from influences.

cimport cython
from libc.math cimport sqrt

cimport inference.sample as samples
from design.dataset cimport Array, read_group
from design.scaling cimport Scaling
from fitting.batch cimport Batch, Stack, replicate_of
from inference.batch cimport (
    BatchWorkspace, Errors, Finished, find_batch_errors, open_batch_workspace
)
from inference.clusters cimport (
    NO_LAGS, Clusters, cluster_product, open_clusters, put_group, start_table, sum_cluster_products
)
from inference.contrasts cimport Contrasts, find_errors
from inference.covariance cimport find_plain_covariance
from inference.joint cimport joint_dof
from inference.regression cimport (
    ErrorWorkspace, find_estimate_errors, open_error_workspace, to_standardised
)
from inference.sandwich cimport LEAST_ROOM, Sampling, Sandwich
from inference.student cimport DOF_SHIFT, student_quantiles
from objective.divergences cimport Loss
from runtime.context cimport Context, allocate, new_vectors
from runtime.linalg cimport copy, packed
from simd.lanes cimport groups_of, index, splat, vec
from sums.rows cimport BLOCK, Rows, blocks_of, store_group

INFERENCE_CONSTANTS = {"least_room": LEAST_ROOM, "dof_shift": DOF_SHIFT}


cdef object copy_of(const void* values, tuple shape):
    out = empty(shape)
    copy(<double*>address_of(out), <const double*>values, out.size)
    return out


cdef Sampling sampling_of(data_sets) except *:
    return Sampling(
        data_sets.x.shape[1], data_sets.cluster is not None,
        NO_LAGS if data_sets.hac is None else data_sets.hac, data_sets.weight_kind == "sampling",
    )


def cluster_products(data_sets, const double[::1] weights not None, scores):
    cdef Host host = Host(None, None)
    cdef Sampling sampling = sampling_of(data_sets)
    cdef Clusters clusters
    cdef index g, i, j, n = sampling.n, width = scores.shape[1]
    cdef double[:, ::1] out = empty((width, width))
    cdef Array source = stack_of(scores[None], 3).first, frequencies = vector_of(weights)
    labels = data_sets.cluster_codes()
    open_clusters(&clusters, &host.context, n, sampling.has_labels, sampling.lags, width + 1)
    if not clusters.exist or not weights.shape[0] == len(scores) == n:
        raise ValueError("the scores must be those of data with clusters or lags")
    host.finish()
    start_table(&clusters, stack_of(labels, 2).first, &weights[0], width + 1)
    with nogil:
        for g in range(groups_of(n)):
            for j in range(width):
                clusters.columns[j] = read_group(&source, g, j, n)
            clusters.columns[width] = read_group(&frequencies, g, 0, n)
            put_group(&clusters, g)
        sum_cluster_products(&clusters, width, width, width)
        for i in range(width):
            for j in range(width):
                out[i, j] = cluster_product(&clusters, i, j)
    host.finish()
    return out.base


cdef void load_rows(vec* target, Array source, index column, index n, double absent) noexcept nogil:
    """Every row of a source that does not exist has the value `absent`."""
    cdef index g
    if source.base == NULL:
        source = Array(<const char*>&absent, 0, 0)
    for g in range(groups_of(n)):
        target[g] = read_group(&source, g, column, n)


def influence_errors(fitted, influence, bint of_locations, check):
    cdef Host host = Host(None, check)
    cdef Sampling sampling = sampling_of(fitted.data)
    cdef const double[:] betas = fitted.beta
    cdef index replicate, j, g, n = sampling.n, count = influence.own.shape[2]
    for part in influence:
        if part is not None and part.shape != (len(betas), n, count):
            raise ValueError("the influences must be those of the data's rows")
    labels = fitted.data.cluster_codes()
    cdef Stack frequency = stack_of(fitted.data.weights, 2), clusters = stack_of(labels, 2)
    cdef Stack irls = stack_of(fitted.robustness, 2), own = stack_of(influence.own, 3)
    cdef Stack others = stack_of(influence.others, 3), curvature = stack_of(influence.curvature, 3)
    cdef double[:, ::1] errors = empty((len(betas), count)), dof = empty((len(betas), count))
    inflation = empty((len(betas), n))
    cdef double* inflations = <double*>address_of(inflation)

    cdef samples.Sample sample
    cdef Sandwich* sandwich = &sample.sandwich
    samples.open_sample(&sample, &host.context, sampling)
    host.finish()
    cdef bint by_moments = not (of_locations or sandwich.clusters.exist or sampling.counts_rows)
    with nogil:
        for replicate in range(betas.shape[0]):
            sandwich.beta, sandwich.labels = betas[replicate], replicate_of(&clusters, replicate)
            load_rows(sample.frequency, replicate_of(&frequency, replicate), 0, n, 1)
            for j in range(count):
                if host.context.stopped:
                    break
                load_rows(sandwich.score, replicate_of(&own, replicate), j, n, 0)
                if j == 0 or not by_moments:
                    load_rows(sandwich.irls_weight, replicate_of(&irls, replicate), 0, n, 0)
                    load_rows(sandwich.scale_score, replicate_of(&others, replicate), j, n, 0)
                    if curvature.first.base == NULL:
                        load_rows(sandwich.h_eta_eta, replicate_of(&irls, replicate), 0, n, 0)
                    else:
                        load_rows(sandwich.h_eta_eta, replicate_of(&curvature, replicate), j, n, 0)
                    samples.find_as_intercept(&sample)
                if by_moments:
                    samples.find_by_moments(&sample)
                errors[replicate, j], dof[replicate, j] = sample.error, sample.dof
            for g in range(groups_of(n) if count else 0):
                store_group(inflations + replicate * n, g, n, sandwich.inflation[g])
    host.finish()
    return errors.base, dof.base, inflation


@cython.final
cdef class FitCovariance:
    """Its methods share a workspace, so they hold the GIL."""

    cdef ErrorWorkspace space
    cdef Host host
    cdef object held
    cdef index n
    cdef index p
    cdef readonly object stderr
    cdef readonly object dof

    def __init__(self, fit, candidates, user_scaling, double outlier_tail):
        cdef ErrorWorkspace* space = &self.space
        cdef const int* columns = <const int*>address_of(fit.columns)
        cdef const double* coef = <const double*>address_of(fit.coef)
        cdef index width = len(fit.coef)
        labels = fit.data.cluster_codes()
        self.host, self.held = Host(None, None), (fit, fit.data.arrays(), labels)
        restore_estimate(&space.estimate, fit, self.host)
        open_error_workspace(space, width, space.estimate.rows.q, sampling_of(fit.data))
        self.host.finish()
        space.user_scaling = scaling_of(
            user_scaling, candidates.schema.intercept, candidates.polynomial)
        space.outlier_tail, space.shares_design = outlier_tail, False
        space.sandwich.labels = stack_of(labels, 2).first
        with nogil:
            find_estimate_errors(space, columns, coef, width)
        self.host.finish()
        self.n, self.p = space.estimate.data.n, space.estimate.width
        self.stderr = copy_of(space.contrasts.error, (width,))
        self.dof = copy_of(space.contrasts.dof, (width,))

    @property
    def sure_inliers(self):
        return self.space.sure_inliers

    @property
    def cluster_count(self):
        return self.space.sandwich.clusters.count

    @property
    def matrix(self):
        return copy_of(self.space.sandwich.covariance, (self.p, self.p))

    @property
    def room(self):
        return copy_of(self.space.sandwich.room, (self.n,))

    @property
    def inflation(self):
        return copy_of(self.space.sandwich.inflation, (self.n,))

    @property
    def to_standardised(self):
        cdef double[:, ::1] out = empty((self.p, self.p))
        cdef index j
        for j in range(self.p):
            to_standardised(&self.space, j, &out[j, 0])
        return out.base.T

    @property
    def gram_root(self):
        cdef const double* factors = self.space.sandwich.gram_factors
        cdef double[:, ::1] out = zeros((self.p, self.p))
        cdef index i, j
        for j in range(self.p):
            if factors[packed(j) + j] > 0:
                out[j, j] = 1 / sqrt(factors[packed(j) + j])
            for i in range(j + 1, self.p):
                out[i, j] = factors[packed(i) + j] * out[j, j]
        return out.base

    def plain_matrix(self):
        cdef double[:, ::1] out = empty((self.p, self.p))
        find_plain_covariance(&self.space.sandwich, &out[0, 0])
        self.host.finish()
        return out.base

    def products(self, const double[:] weights not None):
        cdef Sandwich* sandwich = &self.space.sandwich
        cdef Rows rows = sandwich.rows
        if weights.shape[0] != self.n:
            raise ValueError("there must be one weight for each row")
        rows.q = 0
        found = products_of(
            sandwich.sweeper, &rows, ProductsInput(self.n, Array(NULL, 0, 0), vector_of(weights)),
            sandwich.sums,
        )
        self.host.finish()
        return found

    def separate_dof(self, const double[:, ::1] matrix not None):
        cdef Contrasts* contrasts = &self.space.contrasts
        cdef double[::1] out = empty(matrix.shape[0])
        cdef index count, first = 0
        while first < matrix.shape[0] and not self.host.context.stopped:
            count = min(contrasts.capacity, matrix.shape[0] - first)
            copy(contrasts.matrix, &matrix[first, 0], count * self.p)
            find_errors(contrasts, count, &self.space.sandwich)
            copy(&out[first], contrasts.dof, count)
            first += count
        self.host.finish()
        return out.base

    def joint_dof(self, const double[:, ::1] matrix not None):
        if not 0 < matrix.shape[0] <= self.p == matrix.shape[1]:
            raise ValueError("there may be at most one contrast for each coefficient")
        copy(self.space.contrasts.matrix, &matrix[0, 0], matrix.shape[0] * self.p)
        found = joint_dof(&self.space.contrasts, matrix.shape[0], &self.space.sandwich)
        self.host.finish()
        return found


cdef const void* address_or_null(array) except? NULL:
    if array is None:
        return NULL
    return address_of(array)


def standard_errors(
    Losses losses not None, data_sets, bint polynomial, candidates, known_scale, fits,
    double outlier_tail, enlist, check,
):
    cdef Batch batch
    cdef BatchWorkspace space
    describe_data(
        data_sets, losses.family, polynomial, known_scale, &batch, &space.one.estimate.data)
    labels = data_sets.cluster_codes()
    space.labels = stack_of(labels, 2)
    space.one.user_scaling = Scaling(
        candidates.schema.intercept, candidates.polynomial, fits.user_scaling.shape[2] - 1, NULL,
        NULL,
    )
    batch.columns, batch.width = <const int*>address_of(candidates.columns), fits.coef.shape[1]
    if fits.coef.shape != (batch.replicates, candidates.columns.shape[1]):
        raise ValueError("the fits are not those of these replicates and candidates")
    space.one.outlier_tail = outlier_tail

    cdef Host host = Host(enlist, check)
    cdef Loss* at_betas = <Loss*>allocate(&host.context, len(fits.betas), sizeof(Loss))
    cdef index number, q = 0 if fits.scale_coef is None else fits.scale_coef.shape[1] - 1
    open_batch_workspace(&space, &batch, q, sampling_of(data_sets), &host.context)
    host.finish()
    for number, beta in enumerate(fits.betas):
        at_betas[number] = losses.loss(beta)
    cdef Finished finished = Finished(
        <const index*>address_of(fits.model), <const signed char*>address_of(fits.status),
        <const double*>address_of(fits.scaling), <const double*>address_of(fits.user_scaling),
        <const double*>address_of(fits.log_unit),
        <const double*>address_of(fits.coef), <const double*>address_of(fits.dispersion),
        <const index*>address_of(fits.beta_index), at_betas,
        <const double*>address_or_null(fits.scale_coef),
    )

    shape = batch.replicates, len(candidates.all_columns)
    error, dof, sure_inliers = zeros(shape), np.ones(shape), zeros(batch.replicates)
    cdef Errors out = Errors(
        shape[1], <double*>address_of(error), <double*>address_of(dof),
        <double*>address_of(sure_inliers),
    )
    with nogil:
        find_batch_errors(&space, &finished, &out)
    host.finish()
    return error, dof, sure_inliers


def t_quantiles(const double[::1] series not None, const double[:] dof not None):
    cdef Array source = vector_of(dof)
    cdef index block, first, groups, g, n = dof.shape[0]
    cdef double[::1] out = empty(n)
    cdef vec values[BLOCK]
    with nogil:
        for block in range(blocks_of(groups_of(n))):
            first = block * BLOCK
            groups = min(<index>BLOCK, groups_of(n) - first)
            for g in range(groups):
                values[g] = read_group(&source, first + g, 0, n)
            student_quantiles(&series[0], series.shape[0], groups, values)
            for g in range(groups):
                store_group(&out[0], first + g, n, values[g])
    return out.base
