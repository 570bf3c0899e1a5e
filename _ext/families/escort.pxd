# The derivatives of log M are means and covariances of the log-density's own derivatives, under the
# escort law: the density to the power `exponent`, over M. These are the sums behind them.

from families.family cimport Derivatives, PowerIntegral
from simd.lanes cimport index, splat, vec
from simd.vecmath cimport vlog

cdef enum:
    MOMENTS = 9  # the vectors in `EscortSums`, and in a `PowerIntegral`


cdef struct EscortSums:
    # Of the terms, and of the terms times each derivative of the log-density or product of two.
    vec terms
    vec eta
    vec s
    vec eta_squared
    vec eta_times_s
    vec s_squared
    vec eta_eta
    vec eta_s
    vec s_s


cdef inline void clear_sums(EscortSums* sums) noexcept nogil:
    cdef index i
    for i in range(MOMENTS):
        (<vec*>sums)[i] = splat(0)


cdef inline void add_term(EscortSums* sums, vec term, const Derivatives* log) noexcept nogil:
    sums.terms += term
    sums.eta += term * log.eta
    sums.s += term * log.s
    sums.eta_squared += term * log.eta * log.eta
    sums.eta_times_s += term * log.eta * log.s
    sums.s_squared += term * log.s * log.s
    sums.eta_eta += term * log.eta_eta
    sums.eta_s += term * log.eta_s
    sums.s_s += term * log.s_s


cdef inline void write_moments(
    const EscortSums* sums, double exponent, PowerIntegral* out
) noexcept nogil:
    cdef vec over = splat(1) / sums.terms
    cdef vec mean_eta = sums.eta * over, mean_s = sums.s * over
    out.information_eta_eta = -sums.eta_eta * over
    out.information_eta_s = -sums.eta_s * over
    out.information_s_s = -sums.s_s * over
    out.log.value, out.log.eta, out.log.s = vlog(sums.terms), exponent * mean_eta, exponent * mean_s
    out.log.eta_eta = exponent * (
        exponent * (sums.eta_squared * over - mean_eta * mean_eta) - out.information_eta_eta)
    out.log.eta_s = exponent * (
        exponent * (sums.eta_times_s * over - mean_eta * mean_s) - out.information_eta_s)
    out.log.s_s = exponent * (
        exponent * (sums.s_squared * over - mean_s * mean_s) - out.information_s_s)
