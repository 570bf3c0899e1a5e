# The derivatives of a curve at its current point, by differences whose steps adapt to the curve.
#
# A step in proportion to the parameter fails for a baseline near 0 and for a position on an axis
# of timestamps. So each is set from how far the last one moved the curve.

from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport fabs, sqrt

from curves.function cimport Curve, call, forget_trial, is_allowed, typical_size
from objective.divergences cimport Loss
from objective.gaussian_passes cimport gaussian_weight, standard_residual
from runtime.context cimport new_vectors
from runtime.linalg cimport copy, packed
from runtime.quantiles cimport rough_quantile
from simd.lanes cimport (
    LANES, clamp, index, largest, splat, total, vabs, vec, vmax, vmin, where_less, where_zero
)
from sums.rows cimport Rows

cdef enum:
    MOST_RETRIES = 3  # of one difference, with a better step

cdef extern from * nogil:
    const double WILD "1e4"  # sigmas; a row so far off has no say in the steps
    const double FILL_RATIO "1e6"  # a response so far above nine tenths of them is a fill value
    const double FIRST_STEP "1e-7"  # of the parameter: a little over the root of the precision
    const double STEP_SLACK "100.0"  # a step within this factor of the ideal leaves 6 digits
    const double STEP_GROWTH "1e4"  # after a difference that was lost in rounding
    const double LONGEST_STEP "0.1"  # of the parameter's typical size
    const double LEAST_ROUNDINGS "30.0"  # a smaller difference is no derivative
    # Of the curve's extent. A parameter near 0 then still has six digits in its derivative.
    const double LEAST_SPAN "1e-4"
    const double WORST_PRECISION "1e-5"  # a rougher function has no usable derivative
    # In spreads of y. A steeper curve owes more rounding to a few rows only, which must not make
    # the noise of the others pass for none.
    const double LARGEST_TERM "1e9"
    const double LARGEST_COLUMN "1e100"  # for a wild row, so that its products stay finite


cdef inline void set_ceiling(Curve* curve) noexcept nogil:
    """Once the rows are loaded."""
    cdef const Rows* rows = &curve.rows
    cdef vec most = splat(0)
    cdef index g
    for g in range(rows.groups):
        curve.spare[g] = vabs(rows.y[g])
        most = vmax(curve.spare[g], most)
    cdef double typical = rough_quantile(
        curve.spare, rows.weight, rows.groups, 0.9 * rows.total_weight, largest(most), 1e-300)
    curve.ceiling = 10 * min(largest(most), FILL_RATIO * typical)


cdef inline vec if_tame(const Curve* curve, index g, vec value, vec otherwise) noexcept nogil:
    """`value`, except in a row that has no weight or is wild: one at a remote x, where the curve
    dwarfs the responses. Such a row would dictate the steps, and spoil them for all others."""
    cdef vec distance = vabs(curve.rows.y[g] - curve.rows.offset[g])
    cdef vec far = where_less(splat(curve.ceiling), vabs(curve.rows.offset[g]), distance, splat(0))
    value = where_less(splat(WILD * curve.tangent_theta[curve.p]), far, otherwise, value)
    return where_zero(curve.rows.weight[g], otherwise, value)


cdef inline double largest_tame(const Curve* curve, const vec* column, index stride) noexcept nogil:
    cdef vec most = splat(0)
    cdef index g
    for g in range(curve.rows.groups):
        most = vmax(if_tame(curve, g, vabs(column[g * stride]), splat(0)), most)
    return largest(most)


cdef inline void measure_values(Curve* curve) noexcept nogil:
    cdef vec low = splat(DBL_MAX), high = splat(-DBL_MAX)
    cdef index g
    for g in range(curve.rows.groups):
        low = vmin(if_tame(curve, g, curve.rows.offset[g], low), low)
        high = vmax(if_tame(curve, g, curve.rows.offset[g], high), high)
    curve.magnitude = max(max(largest(high), largest(-low)), 0.0)
    curve.extent = max(largest(high) + largest(-low), 0.0)


cdef inline void scale_column(Curve* curve, index j, double size, double per) noexcept nogil:
    """The column holds the changes for a step of `per`. The largest, `size`, becomes 1."""
    cdef vec* column = curve.rows.z + j
    cdef double factor = 1 / size if size > 1e-300 else 0
    cdef index g
    for g in range(curve.rows.groups):
        column[g * curve.p] = clamp(column[g * curve.p] * factor, LARGEST_COLUMN)
    curve.unit[j] = per * factor


cdef inline double capped_step(const Curve* curve, index j, double step) noexcept nogil:
    cdef double size = typical_size(curve, j)
    step = min(step, LONGEST_STEP * size) if size else step
    return max(step, 4 * DBL_EPSILON * fabs(curve.at[j]))


cdef inline void plan_step(Curve* curve, index j, double unit) noexcept nogil:
    """Balances rounding against curvature. A change of `unit` moves the curve by 1."""
    cdef double sigma = curve.tangent_theta[curve.p]
    cdef double size = curve.magnitude or sigma
    cdef double least = max(min(sigma, size), LEAST_SPAN * (curve.extent or size))
    curve.span[j] = max(min(fabs(curve.at[j]), unit * curve.extent), unit * least)
    cdef double rounding = unit * curve.precision * size
    curve.step[j] = capped_step(
        curve, j, max(sqrt(rounding) * sqrt(curve.span[j]), 10 * LEAST_ROUNDINGS * rounding))


cdef inline double probe_along(Curve* curve, index j, double step) noexcept nogil:
    """Puts the values a step away, on either side, in `spare`. Returns that step, or 0."""
    cdef double here = curve.at[j]
    cdef double room = max(curve.function.upper[j] - here, here - curve.function.lower[j])
    step = min(step, 0.5 * room)
    copy(curve.probe, curve.at, curve.p)
    for _ in range(2):
        curve.probe[j] = here + step
        if call(curve, curve.probe, curve.spare):
            return curve.probe[j] - here
        step = -step
    return 0


cdef inline bint difference_column(Curve* curve, index j) noexcept nogil:
    """False if the curve is finite on neither side."""
    cdef vec* column = curve.rows.z + j
    cdef double taken, size, step = curve.step[j] or FIRST_STEP * (fabs(curve.at[j]) or 1)
    cdef double last_step = 0, last_size = 0
    cdef index g, retries
    cdef bint is_jump = False
    for retries in range(MOST_RETRIES + 1):
        step = capped_step(curve, j, step)
        taken = probe_along(curve, j, step)
        if taken == 0:
            scale_column(curve, j, 0, 0)
            curve.step[j] = 0
            return retries > 0
        for g in range(curve.rows.groups):
            column[g * curve.p] = curve.spare[g] - curve.rows.offset[g]
        size = largest_tame(curve, column, curve.p)
        is_jump = step * STEP_SLACK < last_step and 2 * size > last_size > 0
        last_step, last_size = step, size
        if size > LEAST_ROUNDINGS * curve.precision * curve.magnitude:
            plan_step(curve, j, fabs(taken) / size)
            if step / STEP_SLACK < curve.step[j] < step * STEP_SLACK:
                break
            step = curve.step[j]
        else:
            size, curve.step[j] = 0, 0
            if capped_step(curve, j, step * STEP_GROWTH) == step:
                break
            step *= STEP_GROWTH
            if curve.at[j] == 0:  # it may be in the units of the response
                step = max(step, FIRST_STEP * curve.response_unit)
    if is_jump:  # the difference did not shrink with the step, so it is no derivative
        size = curve.step[j] = 0
    scale_column(curve, j, size, taken)
    return True


cdef inline bint find_tangent(Curve* curve, double sigma) noexcept nogil:
    """Makes the Jacobian the design. False if it has none."""
    cdef const double* at = curve.at
    cdef index j
    curve.tangent_theta[curve.p] = sigma
    if curve.has_tangent:
        return True
    measure_values(curve)
    # A user's derivative is often NaN at a row such as x = 0, where differences are fine.
    cdef bint given = curve.function.jacobian != NULL and not curve.context.stopped and (
        curve.function.jacobian(curve.function.owner, at, curve.rows.z))
    cdef double terms = curve.magnitude + 1  # the responses' spread is about 1
    for j in range(curve.p):
        if given:
            scale_column(curve, j, largest_tame(curve, curve.rows.z + j, curve.p), 1)
            plan_step(curve, j, curve.unit[j])
        elif not difference_column(curve, j):
            return False
        terms += min(fabs(at[j] / curve.unit[j]), LARGEST_TERM) if curve.unit[j] else 0
    curve.data.magnitude, curve.has_tangent = terms, True  # whose rounding the values carry
    return True


cdef inline void measure_precision(Curve* curve) noexcept nogil:
    """After `find_tangent`. A function may compute in single precision, or solve an equation.

    Over such short steps, the third difference of a smooth function is only its noise.
    """
    cdef const double* factors = [-1.0, 3.0, -3.0, 1.0]
    cdef double step
    cdef index g, j, k
    forget_trial(curve)
    for g in range(curve.rows.groups):
        curve.trial[g] = -curve.rows.offset[g]
    for k in range(1, 4):
        for j in range(curve.p):
            step = (curve.at[j] + 10 * curve.step[j]) - curve.at[j]
            curve.probe[j] = curve.at[j] + k * step * is_allowed(curve, j, curve.at[j] + 3 * step)
        if not call(curve, curve.probe, curve.spare):
            return
        for g in range(curve.rows.groups):
            curve.trial[g] += factors[k] * curve.spare[g]
    cdef double noise = largest_tame(curve, curve.trial, 1) / (4 * curve.magnitude + 1e-300)
    if noise > STEP_SLACK * curve.precision:
        curve.precision, curve.has_tangent = min(noise, WORST_PRECISION), False


cdef inline double central_step(const Curve* curve, index j) noexcept nogil:
    """0 for a parameter that has no effect, or no room on both sides."""
    cdef double here = curve.at[j], step = capped_step(
        curve, j, max(sqrt(curve.step[j]) * sqrt(curve.span[j]), curve.step[j]))
    step = min(step, 0.5 * min(curve.function.upper[j] - here, here - curve.function.lower[j]))
    return (here + step) - here if curve.unit[j] and step >= curve.step[j] else 0


cdef inline bint second_difference(
    Curve* curve, index j, index k, const double* steps, bint sharpens
) noexcept nogil:
    """Along parameters j and k at once, into `spare`. It can sharpen column j on the way."""
    cdef vec* ahead = curve.trial
    cdef vec* behind = curve.spare
    cdef index g, side
    cdef double factor = curve.unit[j] / (2 * steps[j])
    forget_trial(curve)
    for side in range(-1, 2, 2):
        copy(curve.probe, curve.at, curve.p)
        curve.probe[j], curve.probe[k] = (
            curve.at[j] + side * steps[j], curve.at[k] + side * steps[k])
        if not call(curve, curve.probe, ahead if side > 0 else behind):
            return False
    for g in range(curve.rows.groups):
        if sharpens:
            curve.rows.z[g * curve.p + j] = clamp((ahead[g] - behind[g]) * factor, LARGEST_COLUMN)
        behind[g] = (ahead[g] - curve.rows.offset[g]) + (behind[g] - curve.rows.offset[g])
    return True


cdef inline void sharpen_tangent(Curve* curve, double* steps) noexcept nogil:
    """After `find_tangent`. Central differences have half as many digits again."""
    cdef index j
    if curve.function.jacobian != NULL:
        return
    for j in range(curve.p):
        steps[j] = central_step(curve, j)
        if steps[j]:
            second_difference(curve, j, j, steps, True)


cdef inline double scored_sum(const Curve* curve, const Loss* loss, const vec* x) noexcept nogil:
    cdef vec r, running = splat(0), inverse_sigma = splat(1 / curve.tangent_theta[curve.p])
    cdef index g
    for g in range(curve.rows.groups):
        r = standard_residual(curve.rows.y[g], curve.rows.offset[g], inverse_sigma)
        running += curve.rows.weight[g] * gaussian_weight(loss, r).value * r * x[g]
    return total(running)


cdef inline void find_curvature(
    Curve* curve, const Loss* loss, double* steps, double* per_row
) noexcept nogil:
    """After `find_tangent`, in p (p + 1) calls. Central differences also sharpen the Jacobian.

    The second derivatives are in the coordinates of the design. `per_row`, unless it is NULL,
    takes them as padded columns, in packed order.
    """
    cdef index g, j, k, p = curve.p, groups = curve.rows.groups
    cdef vec* second = curve.spare
    cdef double along_j, along_k
    cdef bint found, differenced = curve.function.jacobian == NULL
    if curve.axis_seconds == NULL:
        curve.axis_seconds = new_vectors(curve.context, groups * p)
    if curve.context.stopped:
        return
    for j in range(p):
        steps[j] = central_step(curve, j)
        for k in range(j, -1, -1):
            found = steps[j] and steps[k] and second_difference(
                curve, j, k, steps, differenced and j == k)
            if j == k and not found:  # then no pair with j is tried
                steps[j] = 0
            along_j = curve.unit[j] / steps[j] if found else 0
            along_k = curve.unit[k] / steps[k] if found else 0
            for g in range(groups):
                if not found:
                    second[g] = splat(0)
                elif j == k:
                    curve.axis_seconds[g * p + j] = second[g]
                else:
                    second[g] = 0.5 * (
                        second[g] - curve.axis_seconds[g * p + j] - curve.axis_seconds[g * p + k])
                second[g] = clamp(second[g] * along_j * along_k, DBL_MAX)
            curve.curvature[packed(j) + k] = scored_sum(curve, loss, second)
            if per_row != NULL:
                copy(per_row + (packed(j) + k) * groups * LANES, <double*>second, groups * LANES)
