# The divergences. One chain rule turns any family's log-density l and log M into rho and its
# derivatives:
#
#     DPD     rho = (1 - w) / power + (M - 1) / (1 + power)       w = exp(power l)
#     gamma   rho = (1 - w) / power       w = exp(power (l - log M / (1 + power)))
#
# Values are relative to a unit U: they are those of the density U p, which keeps them near 1.
# `unit_change` converts them.

from libc.math cimport exp, expm1, fabs

from families.count_integral cimport IntegralTable
from families.family cimport Density, Derivatives, Power, PowerIntegral, make_power
from simd.lanes cimport inlined, splat, vec, vmax, vmin
from simd.vecmath cimport LARGEST_EXPONENT, LARGEST_LOG_WEIGHT, Exponential, exp_pair, exp_weight

cdef extern from * nogil:
    const double LEAST_LOG_DENSITY "(-1e307)"  # in place of -infinity, which times 0 is NaN
    const double EXPM1_RANGE "0.01"  # outside it exp(x) - 1 keeps 14 digits, and is much faster
    const double VANISHING_POWER "1e-200"  # gives the limit at 0 exactly


cdef enum Divergence:
    DPD
    GAMMA_DIVERGENCE


cdef struct Loss:
    Power power
    double positive_power  # VANISHING_POWER in place of 0
    double inverse_power  # of that
    double unit_exponent  # apart from a constant, rho scales as U ** -unit_exponent
    double normalising  # the gamma-divergence takes this times log M from the log-density...
    double integral_weight  # ...where DPD adds this times (M - 1) to rho
    double gaussian_excess  # M - 1 for the Gaussian, which is the same in every row


cdef struct Terms:
    # Of one group of rows. Scores are minus the first derivatives of rho, and h_* the second.
    vec rho
    vec weight  # the robustness weight w
    vec score
    vec h_eta_eta
    vec irls_weight  # a positive stand-in for h_eta_eta
    vec scale_score  # these four are in s, and only for a family with a dispersion
    vec h_eta_scale
    vec h_scale_scale
    vec irls_scale_weight


cdef struct UnitChange:
    # A row's rho becomes factor * rho + shift, so its derivatives take the factor.
    double factor
    double shift


cdef struct Escort:
    # The escort law p^(1 + power) / M, and the moments of two of the model's scores under it.
    vec log_integral
    vec first_mean
    vec second_mean
    vec covariance


cdef inline Loss make_loss(
    Divergence divergence, double power, IntegralTable* table
) noexcept nogil:
    """The divergences differ only in the numbers that this sets."""
    cdef Loss loss
    cdef double share = 1 / (1 + power)
    loss.power = make_power(power, table)
    loss.positive_power = max(power, VANISHING_POWER)
    loss.inverse_power = 1 / loss.positive_power
    loss.unit_exponent = power if divergence == DPD else power * share
    loss.normalising = 0 if divergence == DPD else share
    loss.integral_weight = share if divergence == DPD else 0
    loss.gaussian_excess = expm1(-0.5 * loss.power.log_one_plus)
    return loss


cdef inline Loss dpd_loss(double power) noexcept nogil:
    """For a family that has no table of M. At a power of 0 it is any family's likelihood."""
    return make_loss(DPD, power, NULL)


cdef inline inlined likelihood_terms(
    bint has_dispersion, double log_unit, const Density* density, Terms* out
) noexcept nogil:
    """At power 0, rho is minus the log-density."""
    out.rho, out.weight = -vmax(density.log.value + log_unit, splat(LEAST_LOG_DENSITY)), splat(1)
    out.score, out.h_eta_eta = density.log.eta, -density.log.eta_eta
    out.irls_weight = density.information
    if has_dispersion:
        out.scale_score, out.h_eta_scale = density.log.s, -density.log.eta_s
        out.h_scale_scale, out.irls_scale_weight = -density.log.s_s, density.dispersion_information


cdef inline inlined chain_rule(
    bint has_dispersion, const Loss* loss, double log_unit, const Density* density,
    const PowerIntegral* integral, Terms* out,
) noexcept nogil:
    """For a positive power."""
    cdef const Derivatives* log_p = &density.log
    cdef const Derivatives* log_m = &integral.log
    cdef double power = loss.power.value, share = loss.normalising
    cdef vec log_integral = log_m.value + power * log_unit
    cdef vec level = vmax(log_p.value + log_unit - share * log_integral, splat(LEAST_LOG_DENSITY))
    cdef Exponential raised = exp_weight(vmin(power * level, splat(LARGEST_LOG_WEIGHT)))

    # Products start from the weight, whose exact zero silences an outlier of any size.
    cdef vec weight = raised.value, along_eta = log_p.eta - share * log_m.eta, along_s
    cdef vec weighted_m
    cdef Terms terms
    terms.weight, terms.rho = weight, -loss.inverse_power * raised.less_one
    terms.score, terms.irls_weight = weight * along_eta, weight * density.information
    terms.h_eta_eta = -(
        power * terms.score * along_eta + weight * (log_p.eta_eta - share * log_m.eta_eta))
    if has_dispersion:
        along_s = log_p.s - share * log_m.s
        terms.scale_score = weight * along_s
        terms.irls_scale_weight = weight * density.dispersion_information
        terms.h_eta_scale = -(
            power * terms.score * along_s + weight * (log_p.eta_s - share * log_m.eta_s))
        terms.h_scale_scale = -(
            power * terms.scale_score * along_s + weight * (log_p.s_s - share * log_m.s_s))

    if loss.integral_weight > 0:  # DPD
        raised = exp_weight(vmin(log_integral, splat(LARGEST_EXPONENT)))
        weighted_m = loss.integral_weight * raised.value
        terms.rho += loss.integral_weight * raised.less_one
        terms.score -= weighted_m * log_m.eta
        terms.h_eta_eta += weighted_m * (log_m.eta * log_m.eta + log_m.eta_eta)
        terms.irls_weight += weighted_m * log_m.eta * log_m.eta
        if has_dispersion:
            terms.scale_score -= weighted_m * log_m.s
            terms.h_eta_scale += weighted_m * (log_m.eta * log_m.s + log_m.eta_s)
            terms.h_scale_scale += weighted_m * (log_m.s * log_m.s + log_m.s_s)

    out.rho, out.weight, out.score = terms.rho, terms.weight, terms.score
    out.h_eta_eta, out.irls_weight = terms.h_eta_eta, terms.irls_weight
    if has_dispersion:
        out.scale_score, out.h_eta_scale = terms.scale_score, terms.h_eta_scale
        out.h_scale_scale, out.irls_scale_weight = terms.h_scale_scale, terms.irls_scale_weight


cdef inline UnitChange unit_change(const Loss* loss, double log_unit) noexcept nogil:
    """From the unit exp(log_unit) to the unit 1."""
    if loss.unit_exponent == 0:
        return UnitChange(1, log_unit)
    cdef double exponent = min(-loss.unit_exponent * log_unit, LARGEST_EXPONENT)
    cdef double factor = exp(exponent)
    cdef double less_one = expm1(exponent) if fabs(exponent) < EXPM1_RANGE else factor - 1
    return UnitChange(factor, -less_one / (loss.unit_exponent * (1 + loss.power.value)))


cdef inline Escort escort_law(
    double power, double log_unit, const PowerIntegral* integral, bint first_is_s, bint second_is_s
) noexcept nogil:
    """For the scores in eta and eta, eta and s, or s and s. They follow from log M."""
    cdef const Derivatives* log_m = &integral.log
    cdef double share = 1 / (1 + power)
    cdef Escort law
    law.log_integral = log_m.value + power * log_unit
    law.first_mean = share * (log_m.s if first_is_s else log_m.eta)
    law.second_mean = share * (log_m.s if second_is_s else log_m.eta)
    if first_is_s:
        law.covariance = share * (share * log_m.s_s + integral.information_s_s)
    elif second_is_s:
        law.covariance = share * (share * log_m.eta_s + integral.information_eta_s)
    else:
        law.covariance = share * (share * log_m.eta_eta + integral.information_eta_eta)
    return law


cdef inline vec expected_product(
    const Loss* fitting, const Loss* judging, const Escort* fit, const Escort* judge,
    const Escort* joint,
) noexcept nogil:
    """The model's expectation of one loss's score times the other's, averaged over both orders.

    `joint` has the sum of the powers. With a judging power of 0 this is also the expected second
    derivative of rho.
    """
    if fitting.normalising > 0:  # the gamma-divergence
        return exp_pair(
            joint.log_integral - fitting.unit_exponent * fit.log_integral
            - judging.unit_exponent * judge.log_integral
        ).value * (joint.covariance + 0.5 * (
            (joint.first_mean - fit.first_mean) * (joint.second_mean - judge.second_mean)
            + (joint.second_mean - fit.second_mean) * (joint.first_mean - judge.first_mean)))
    return exp_pair(joint.log_integral).value * (
        joint.covariance + joint.first_mean * joint.second_mean
    ) - exp_pair(fit.log_integral + judge.log_integral).value * 0.5 * (
        fit.first_mean * judge.second_mean + fit.second_mean * judge.first_mean)
