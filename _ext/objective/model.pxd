# A regression model on some rows: its workspace, and what can be computed at any theta.
#
# theta holds p coefficients in the basis, then those of a variance model if there is one, and last
# the dispersion parameter: sigma, alpha, or by the usual convention 1 for a family that has none.

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from design.basis cimport Basis
from families.family cimport Family, Passes
from objective.divergences cimport Loss, dpd_loss
from objective.passes cimport (
    IRLS_LOSS, IRLS_ROBUSTNESS_WEIGHT, IRLS_SCALE_SCORE, IRLS_SCALE_WEIGHT, PassInput,
    general_passes, input_at,
)
from runtime.context cimport Context, allocate, new_doubles
from runtime.linalg cimport factor, largest_entry, solve
from simd.lanes cimport index, inlined
from simd.vecmath cimport NEAR_ZERO
from sums.products cimport total_at, vector_at
from sums.rough cimport RoughRows, rough_sweep
from sums.rows cimport BLOCK, Rows, coefficient_count
from sums.sweep cimport Fill, Sweeper, new_sums, sweep, sweep_totals

cdef extern from * nogil:
    const double ROUGH_INFLATION "1e3"  # leaves a step in single precision about four digits
    const double LEAST_ROUGH_WEIGHT "1e-6"  # of all rows together, beside those that round to 0


cdef struct Model:
    Basis* basis
    Sweeper* sweeper
    Context* context
    const Family* family
    const Family* gaussian  # the working family of least squares and the S-estimate
    Passes general_passes
    Loss likelihood
    double known_scale  # standardised; 0 where there is none
    double* irls_sums
    double* irls_direction  # for the starts
    double* spare_sums  # for a pass whose result is read at once
    index* spare_rows  # likewise, p row numbers
    void* cache  # see `PassInput`
    RoughRows rough  # loaded during the S-search


cdef struct IrlsStep:
    # Weighted least squares for the coefficients, and the sums that a step in the scale needs.
    bint exists  # otherwise the step leaves some direction out
    double size
    double decrement  # the fall in the weighted squares
    double loss
    double scale_weight
    double scale_score
    double robustness_weight


cdef inline void open_model(
    Model* model, Basis* basis, const Family* gaussian, index p
) noexcept nogil:
    """p is the most coefficients of any model, those of log sigma included."""
    cdef Context* context = basis.data.context
    model.basis, model.sweeper, model.context = basis, basis.sweeper, context
    model.family, model.gaussian = basis.data.family, gaussian
    model.general_passes = general_passes()
    model.likelihood, model.known_scale = dpd_loss(0), 0
    model.irls_sums, model.spare_sums = new_sums(context, p), new_sums(context, p)
    model.irls_direction = new_doubles(context, p + 1)
    model.spare_rows = <index*>allocate(context, p, sizeof(index))
    model.cache, model.rough.loaded = NULL, False
    if model.family.passes.cache_size and basis.rows.groups <= BLOCK:
        model.cache = allocate(context, 1, model.family.passes.cache_size)


cdef inline bint estimates_dispersion(const Model* model) noexcept nogil:
    return model.family.has_dispersion and model.known_scale == 0


cdef inline bint estimates_scale(const Model* model) noexcept nogil:
    return model.family.location_scale and model.known_scale == 0


cdef inline PassInput pass_input(
    const Model* model, const Family* family, const Loss* loss, double dispersion
) noexcept nogil:
    return input_at(
        family, dispersion, 0 if family.location_scale else model.basis.data.log_density_unit, loss)


cdef inline const Passes* passes_for(
    const Model* model, const Family* family, const Rows* rows
) noexcept nogil:
    """A family's own passes need not know of variance models."""
    return &model.general_passes if rows.q else &family.passes


cdef inline inlined run_pass(
    Model* model, const Rows* rows, const double* theta, Fill fill, const PassInput* at,
    double* sums,
) noexcept nogil:
    sweep(model.sweeper, rows, <const double*>NULL if at.cached else theta, fill, at, sums)


cdef inline inlined run_totals_pass(
    Model* model, const Rows* rows, const double* theta, Fill fill, const PassInput* at,
    double* sums,
) noexcept nogil:
    """For a pass whose matrix and vector are not needed."""
    sweep_totals(model.sweeper, rows, <const double*>NULL if at.cached else theta, fill, at, sums)


cdef inline double resolution(const Model* model, index p, const double* theta) noexcept nogil:
    """Residuals under this are the rounding of the data. Sigma is never taken to be less."""
    cdef double size = model.basis.data.magnitude
    cdef index j
    for j in range(p):
        size += fabs(theta[j]) * model.basis.noise[j]
    # Each of those numbers has taken about four roundings.
    return max(4 * DBL_EPSILON * size, NEAR_ZERO)


cdef inline double eta_rounding(index p, const double* theta) noexcept nogil:
    """Of a predicted eta: several roundings of its largest term, since z is of order 1."""
    return 8 * DBL_EPSILON * largest_entry(theta, p)


cdef inline bint factor_normal_equations(
    Model* model, const Rows* rows, const double* theta, Fill fill, const void* parameters
) noexcept nogil:
    """Into `irls_sums`. Returns whether they are positive definite."""
    cdef double* sums = model.irls_sums
    cdef index p = coefficient_count(rows)
    if model.rough.loaded:
        rough_sweep(model.sweeper, &model.rough, rows, theta, fill, parameters, sums)
        if sums[0] > LEAST_ROUGH_WEIGHT and factor(p, sums) < ROUGH_INFLATION:
            return True
    sweep(model.sweeper, rows, theta, fill, parameters, sums)
    return factor(p, sums) < INFINITY


cdef inline IrlsStep irls_step(
    Model* model, const Rows* rows, const PassInput* at, const double* theta, double* direction
) noexcept nogil:
    """Leaves the factorised normal equations in `irls_sums`."""
    cdef double* sums = model.irls_sums
    cdef index p = coefficient_count(rows)
    cdef IrlsStep step
    step.exists = factor_normal_equations(
        model, rows, <const double*>NULL if at.cached else theta,
        passes_for(model, at.family, rows).irls, at,
    )
    step.decrement = solve(p, sums, sums + vector_at(p), direction)
    step.size, step.loss = largest_entry(direction, p), sums[total_at(p, IRLS_LOSS)]
    step.scale_weight = sums[total_at(p, IRLS_SCALE_WEIGHT)]
    step.scale_score = sums[total_at(p, IRLS_SCALE_SCORE)]
    step.robustness_weight = sums[total_at(p, IRLS_ROBUSTNESS_WEIGHT)]
    return step


cdef inline double weighted_squares(const IrlsStep* step) noexcept nogil:
    """Of a location-scale family's standard residuals, before the step."""
    return 0.5 * step.scale_weight


cdef inline inlined shift(
    index p, double* theta, const double* direction, double length
) noexcept nogil:
    cdef index j
    for j in range(p):
        theta[j] += length * direction[j]
