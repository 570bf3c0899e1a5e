# What a family is to the rest of the kernels: some traits, and functions that are called once per
# block of rows. Each family fills this in, in a file of its own.
#
# A row's law has up to two predictors: eta, for its mean, and s, the log of its dispersion
# parameter (sigma, or alpha). A family supplies the derivatives of the log-density and of log M,
# where M, the power integral, is the integral or sum of p^(1 + power).

from libc.math cimport log1p

from families.count_integral cimport EtaDerivatives, IntegralTable
from simd.lanes cimport index, inlined, vec
from sums.rows cimport Rows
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
    const vec* saturated
    const vec* eta
    double dispersion


cdef struct Density:
    Derivatives log
    # Positive stand-ins for -log.eta_eta and -log.s_s. The first is the Fisher information.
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
    bint has_dispersion
    bint has_trials
    bint unbounded_density  # so that a spike on a few rows can lower the loss
    bint informative_link  # one response says something about the size of its eta
    bint tabulates_integral

    vec (*in_support)(vec y, vec trials) noexcept nogil  # 1 or 0, for a finite y
    vec (*saturated)(vec y, vec trials) noexcept nogil  # see `Rows`
    # A rough value of eta from one response, for starts. `typical` is the size of y.
    vec (*link)(vec y, vec trials, double typical) noexcept nogil
    # About 1 / p(y) at a typical response. Densities are multiplied by it, so that the constants
    # in rho do not swallow them.
    double (*density_unit)(double typical) noexcept nogil
    void (*log_density)(const Observations* rows, Density* out) noexcept nogil
    void (*log_power_integral)(
        const Observations* rows, const Density* density, const Power* power, PowerIntegral* out
    ) noexcept nogil
    Passes passes


cdef inline Power make_power(double value, IntegralTable* table) noexcept nogil:
    return Power(value, log1p(value), table)


cdef inline inlined set_canonical_integral(
    EtaDerivatives log_m, const Density* density, PowerIntegral* out
) noexcept nogil:
    """Under a canonical link the information does not depend on y, so averaging leaves it."""
    out.log.value, out.log.eta, out.log.eta_eta = log_m.value, log_m.eta, log_m.eta_eta
    out.information_eta_eta = density.information
