# What a family is to the rest of the kernels: some traits, and functions that are called once per
# block of rows. Each family fills this in, in a file of its own.
#
# A row's law has up to two predictors: eta, for its mean, and s, the log of its dispersion
# parameter (sigma, or alpha). A family supplies the derivatives of the log-density and of log M,
# where M, the power integral, is the integral or sum of p^(1 + power).

from libc.math cimport log1p

from families.count_integral cimport EtaDerivatives, IntegralTable
from simd.lanes cimport index, inlined, splat, vabs, vec
from sums.rows cimport Memo, Rows, Saturated
from sums.sweep cimport Fill


cdef struct Derivatives:
    # A family without a dispersion sets only the first three.
    vec value
    vec eta
    vec eta_eta
    vec s
    vec eta_s
    vec s_s


cdef struct Observations:
    # Consecutive groups of rows, and their parameters.
    index groups
    const vec* y
    const vec* trials  # only where the family has them
    const Saturated* saturated
    const vec* weight  # NULL, or 0 for rows whose results need only be finite
    const vec* eta
    double dispersion
    const vec* log_scale_ratio  # NULL, or log(the row's own sigma / `dispersion`)
    Memo* memo  # or NULL


cdef struct Density:
    Derivatives log
    # Positive stand-ins for -log.eta_eta and -log.s_s. The first is about the Fisher information.
    vec information
    vec dispersion_information
    vec inlier  # 1 where the response lies in the body of its law, else 0


cdef struct Power:
    double value
    double log_one_plus
    IntegralTable* table  # for the families that tabulate M


cdef struct PowerIntegral:
    Derivatives log
    # Minus the log-density's second derivatives, averaged under the escort law p^(1 + power) / M.
    vec information_eta_eta
    vec information_eta_s
    vec information_s_s


cdef struct Assessment:
    # How well a row is described, on a scale that a narrow family and its wide one share.
    vec deviance  # twice the log-density's shortfall from `saturated`
    vec saturated  # the most that any eta could give the row, roughly
    # For a narrow family, the row's score for more dispersion, and the variance of that score.
    vec excess
    vec excess_variance


cdef struct Passes:
    # The sweeps that the solver makes most. objective/passes.pxd has versions for any family, and
    # says what each sums; a family may bring faster ones.
    Fill newton
    Fill irls
    Fill gradient_products
    Fill judging_loss
    index cache_size  # bytes that they can use to keep one block's terms between passes
    # NULL, or the derivative of a minimum in beta, from its last Newton pass.
    void (*slope_in_beta)(
        const void* parameters, const Rows* rows, const double* sums, double* slope
    ) noexcept nogil


cdef struct Family:
    # eta is the location of y, and the dispersion its scale sigma. Then y is standardised, the
    # derivatives count eta in sigmas, densities are those of y / (sigma sqrt(2 pi)), and least
    # squares is the maximum likelihood fit.
    bint location_scale
    bint log_response  # the rows hold log y, and the density is that of log y
    bint discrete
    bint has_dispersion
    bint has_trials
    bint spike_prone  # an unbounded density lets a few rows with a small mean lower the loss
    bint informative_link  # one response says something about the size of its eta
    bint tabulates_integral
    # For a wide family, the one that it extends, and else NULL. A discrete one is that at 0.
    const Family* narrow

    vec (*in_support)(vec y, vec trials) noexcept nogil  # 1 or 0, for a finite y
    Saturated (*saturated)(vec y, vec trials) noexcept nogil
    # A rough value of eta from one response, for starts. `typical` is the size of y.
    vec (*link)(vec y, vec trials, double typical) noexcept nogil
    # About 1 / p(y) at a typical response. Densities are multiplied by it, so that the constants
    # in rho do not swallow them.
    double (*density_unit)(double typical) noexcept nogil
    void (*log_density)(const Observations* rows, Density* out) noexcept nogil
    void (*log_power_integral)(
        const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
    ) noexcept nogil
    void (*assess)(const Observations* rows, const Density* density, Assessment* out) noexcept nogil
    Passes passes


cdef inline Power make_power(double value, IntegralTable* table) noexcept nogil:
    return Power(value, log1p(value), table)


cdef inline inlined set_canonical_integral(
    EtaDerivatives log_m, const Density* density, PowerIntegral* out
) noexcept nogil:
    """Under a canonical link the information does not depend on y, so averaging leaves it."""
    out.log.value, out.log.eta, out.log.eta_eta = log_m.value, log_m.eta, log_m.eta_eta
    out.information_eta_eta = density.information


cdef inline void without_dispersion(const Observations* rows, Density* out) noexcept nogil:
    """Completes a narrow family's density as that of its wide one at a dispersion of 0."""
    cdef index g
    for g in range(rows.groups):
        out[g].log.s = out[g].log.eta_s = out[g].log.s_s = out[g].dispersion_information = splat(0)


cdef inline void integral_without_dispersion(
    const Observations* rows, PowerIntegral* out
) noexcept nogil:
    cdef index g
    for g in range(rows.groups):
        out[g].log.s = out[g].log.eta_s = out[g].log.s_s = splat(0)
        out[g].information_eta_s = out[g].information_s_s = splat(0)


cdef inline inlined set_dispersion_information(Density* row) noexcept nogil:
    """Where the expectation would take a sum over the support."""
    row.dispersion_information = vabs(row.log.s_s)


cdef inline inlined assess_against(
    vec narrow_saturated, vec log_inflation, const Density* row, Assessment* out
) noexcept nogil:
    """For a law whose variance is that of the narrow family times exp(log_inflation)."""
    out.saturated = narrow_saturated - 0.5 * log_inflation
    out.deviance = 2 * (out.saturated - row.log.value)
    out.excess = out.excess_variance = splat(0)


cdef inline inlined assess_count(
    vec saturated, vec skew, const Density* row, Assessment* out
) noexcept nogil:
    """Dean's score for overdispersion, damped where the mean is tiny. `skew` is the slope of the
    log variance in eta."""
    cdef vec damping = splat(1) / (1 + row.information), score = row.log.eta
    assess_against(saturated, splat(0), row, out)
    out.excess = (score * (score - skew) - row.information) * damping
    out.excess_variance = 2 * (row.information * damping) * (row.information * damping)
