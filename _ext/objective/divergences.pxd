# The divergences: a family's log-density and log M become rho and its derivatives.
#
# Values are relative to a unit U: they are those of the density U p. `rescaled_loss` and
# `unit_factor` convert. For the Gaussian U is sigma sqrt(2 pi), and eta counts in sigmas.

from libc.math cimport exp, expm1, fabs

from families.count_integral cimport IntegralTable
from families.family cimport Density, Mass, Power, make_power
from simd.lanes cimport inlined, splat, vec, vmax, vmin
from simd.vecmath cimport Exponential, exp_pair, exp_weight


cdef struct Loss:
    Power power
    double positive  # the power; in place of 0, one so small that it gives the limit exactly
    double inverse  # of that
    double decay  # rho scales as U ** -decay
    double tilt  # the gamma-divergence takes tilt * log M from the log-density...
    double penalty  # ...where DPD adds penalty * (M - 1) to rho
    double gaussian_excess  # M - 1


cdef struct Terms:
    vec rho
    vec weight  # (U p) ** power, normalised for the gamma-divergence
    vec score  # minus the derivative in eta
    vec curvature
    vec irls_weight  # a positive stand-in for `curvature`
    vec scale_score
    vec h_scale_scale
    vec cross


cdef struct Tilted:
    # The distribution p^(1 + power) / M, and the moments of one score under it.
    vec log_mass
    vec mean
    vec variance


cdef inline Loss make_loss(bint gamma, double power, IntegralTable* table) noexcept nogil:
    cdef Loss loss
    cdef double share = 1 / (1 + power)
    loss.power = make_power(power, table)
    loss.positive = max(power, 1e-200)
    loss.inverse = 1 / loss.positive
    loss.decay = power * share if gamma else power
    loss.tilt = share if gamma else 0
    loss.penalty = 0 if gamma else share
    loss.gaussian_excess = expm1(-0.5 * loss.power.log_one_plus)
    return loss


cdef inline Exponential gaussian_weight(const Loss* loss, vec z) noexcept nogil:
    cdef double half = 0.5 * loss.positive
    return exp_weight(half * loss.tilt * loss.power.log_one_plus - half * z * z)


cdef inline inlined gaussian_terms(const Loss* loss, vec z, vec weight, Terms* out) noexcept nogil:
    """The parts that are multiples of the weight, which may include a frequency.

    In log sigma the log-density has the derivatives z^2 - 1 and -2 z^2, and log M is a line.
    """
    cdef double power = loss.power.value, centre = 1 - loss.tilt * power
    cdef vec scale_slope = z * z - centre
    cdef vec held = 2 - power * scale_slope
    out.weight = out.irls_weight = weight
    out.score = weight * z
    out.curvature = weight * (held - (1 + power * centre))
    out.cross = out.score * held
    out.scale_score = weight * scale_slope
    out.h_scale_scale = weight * (held * scale_slope + 2 * centre)


cdef inline inlined add_gaussian_mass(
    const Loss* loss, vec less_one, vec rows, Terms* out
) noexcept nogil:
    """Completes the terms of one row, or their sums over many. `less_one` is the weight less 1."""
    cdef double steady = loss.penalty * (1 + loss.gaussian_excess) * loss.power.value
    out.rho = loss.penalty * loss.gaussian_excess * rows - loss.inverse * less_one
    out.scale_score += steady * rows
    out.h_scale_scale += steady * loss.power.value * rows


cdef inline inlined combine(
    const Loss* loss, double log_unit, const Density* row, const Mass* mass, Terms* out
) noexcept nogil:
    """For the families without a scale. The Gaussian's log M is the same in every row, so its
    terms, above, leave that part out of the loop."""
    cdef double power = loss.power.value
    cdef vec held, log_mass = mass.log.value + power * log_unit
    cdef vec level = vmax(row.log.value + log_unit - loss.tilt * log_mass, splat(-1e307))
    cdef vec slope = row.log.slope - loss.tilt * mass.log.slope
    cdef vec curvature = row.log.curvature - loss.tilt * mass.log.curvature
    cdef Exponential raised = exp_weight(vmin(power * level, splat(345)))

    # Products start from the weight, whose exact zero silences an outlier of any size.
    out.weight = raised.value
    out.score = out.weight * slope
    out.rho = -loss.inverse * raised.less_one if power > 0 else -level
    out.irls_weight = out.weight * row.information
    out.curvature = -(power * out.score * slope + out.weight * curvature)
    if loss.penalty > 0 and power > 0:
        raised = exp_pair(log_mass)
        held = loss.penalty * raised.value
        out.rho += loss.penalty * raised.less_one
        out.score -= held * mass.log.slope
        out.curvature += held * (mass.log.slope * mass.log.slope + mass.log.curvature)
        out.irls_weight += held * mass.log.slope * mass.log.slope


cdef inline double unit_factor(const Loss* loss, double log_unit) noexcept nogil:
    """Takes derivatives of rho from the unit exp(log_unit) to the unit 1."""
    return exp(-loss.decay * log_unit)


cdef inline double rescaled_loss(
    const Loss* loss, double log_unit, double rho, double rows
) noexcept nogil:
    """Takes a sum of rho over `rows` rows from the unit exp(log_unit) to the unit 1."""
    if loss.decay == 0:
        return rho + rows * log_unit
    cdef double exponent = -loss.decay * log_unit
    cdef double change = expm1(exponent) if fabs(exponent) < 0.01 else exp(exponent) - 1
    return (1 + change) * rho - rows * change / (loss.decay * (1 + loss.power.value))


cdef inline Tilted tilted(
    double power, vec log_mass, vec slope, vec curvature, vec information
) noexcept nogil:
    cdef double share = 1 / (1 + power)
    cdef Tilted result
    result.log_mass = log_mass
    result.mean = share * slope
    result.variance = share * (share * curvature + information)
    return result


cdef inline vec expected_product(
    const Loss* fitting, const Loss* judging, const Tilted* fit, const Tilted* judge,
    const Tilted* joint,
) noexcept nogil:
    """The model's expectation of the product of two pulls; `joint` has the sum of the powers.

    With a judging power of 0 it is also the expected second derivative of rho.
    """
    if fitting.tilt > 0:
        return exp_pair(
            joint.log_mass - fitting.decay * fit.log_mass - judging.decay * judge.log_mass
        ).value * (joint.variance + (joint.mean - fit.mean) * (joint.mean - judge.mean))
    return (
        exp_pair(joint.log_mass).value * (joint.variance + joint.mean * joint.mean)
        - exp_pair(fit.log_mass + judge.log_mass).value * fit.mean * judge.mean
    )
