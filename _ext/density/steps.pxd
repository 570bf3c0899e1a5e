# The step of the differences along each axis. It follows the parameter's "width": the move that
# changes a typical row's log-density by about 1. So it needs no knowledge of the units.

from libc.math cimport exp2, fabs, floor, log2, sqrt

from density.sums cimport AxisSums

cdef extern from * nogil:
    # In widths. With two levels, truncation and rounding then both cost about 1e-10.
    const double STEP_SHARE "0.005"
    # Beside a moving end of the support, the step may shrink to this share of that.
    const double LEAST_SHARE "0.004"
    # The third difference, over the first. The gradient's error is a twentieth of its square.
    const double MOST_THIRD "5e-4"
    const double CLEAR_THIRD "0.02"  # too large for rounding
    const double BROKEN_SHARE "1e-9"  # of the weight; rows with less change nothing
    const double BROKEN_CUT "16.0"  # divides a step that leads to a value that is not finite
    const double FEWEST_ULPS "1e-15"  # relative to the coordinate


cdef struct StepAdvice:
    double width
    double step
    double noise  # of the gradient, in widths
    bint too_long  # the derivatives that it gave are of no use


cdef inline double exact_step(double step, double coordinate) noexcept nogil:
    """A power of two, so that adding it to the coordinate rounds nothing."""
    return exp2(floor(log2(max(step, FEWEST_ULPS * fabs(coordinate), 1e-300))))


cdef inline StepAdvice advise_step(
    double step, double coordinate, bint has_units, double widest, double information,
    const AxisSums* sums, double weight, bint kinked,
) noexcept nogil:
    """From the sums that this step gave, and a row's information per squared step.

    `has_units` says that the coordinate is the parameter itself, in units that are unknown.
    """
    cdef StepAdvice advice
    cdef double slope = sqrt(information)
    advice.width = min(step / slope, widest) if slope > 0 else widest
    cdef double wanted = STEP_SHARE * advice.width
    cdef double least = LEAST_SHARE * (
        min(wanted, STEP_SHARE * fabs(coordinate)) if has_units else wanted)
    cdef double third = sums.third / (weight * slope) if slope > 0 else 0
    advice.noise = sums.fourth / (weight * slope) if slope > 0 else 0
    if kinked:
        wanted *= LEAST_SHARE
    elif sums.broken > BROKEN_SHARE * weight:
        wanted = min(wanted, max(step / BROKEN_CUT, least))
    elif third > CLEAR_THIRD or advice.noise < 0.7 * third:  # rounding has more of the fourth
        wanted = min(wanted, max(step * sqrt(MOST_THIRD / third), least))
    # A step that is nearly right stays, since each change moves the minimum by its error.
    advice.step = step if 0.7 * step < wanted < 4 * step else exact_step(wanted, coordinate)
    advice.too_long = advice.step < step / 4
    return advice
