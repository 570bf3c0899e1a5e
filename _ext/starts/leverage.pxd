# Rows with remote predictors: weights that ignore them, and a test for a fit that a cloud of
# them has captured.

from sums.sweep cimport Rows, new_column, predict
from design.basis cimport Basis
from runtime.context cimport Context, poll
from families.family cimport GAUSSIAN, Density, Family, Observed, density, standard_residual
from simd.lanes cimport index, splat, total, vec, vmax, vmin, where_less
from runtime.linalg cimport packed
from objective.passes cimport observe
from runtime.quantiles cimport rough_quantile
from objective.regression cimport majority


cdef enum Tilt:
    NO_CLOUD
    CLOUD  # the best fit follows a remote cloud that its rival rejects...
    TILTED  # ...at a clear cost to the rows that both accept


cdef struct Leverage:
    const Basis* basis
    vec* mallows_weight  # the rows' weights, shrunk where the predictors are remote
    vec* standardised  # scratch: one group of u


cdef inline void open_leverage(
    Leverage* remote, const Basis* basis, index groups, index p
) noexcept nogil:
    remote.basis = basis
    remote.mallows_weight = new_column(basis.data.context, groups)
    remote.standardised = new_column(basis.data.context, p)


cdef inline Rows mallows_rows(Leverage* remote, const Rows* rows) noexcept nogil:
    """The same rows, with little weight on those whose predictors lie far from the medians."""
    cdef Context* context = remote.basis.data.context
    cdef const double* transform
    cdef vec* u = remote.standardised
    cdef vec* distance = remote.mallows_weight
    cdef vec value, ratio
    cdef index g, i, j
    for g in range(rows.groups):
        value = splat(0)
        poll(context, 8 * rows.p * rows.p)
        for j in range(0 if context.stopped else rows.p):
            transform = remote.basis.transform + packed(j)
            ratio = rows.z[g * rows.stride + j]
            for i in range(j):
                ratio -= transform[i] * u[i]
            u[j] = ratio * (1 / transform[j])
            value += u[j] * u[j]
        distance[g] = vmin(value, splat(1e290))
    cdef double usual = 1.5 * rough_quantile(
        distance, rows.weight, rows.groups, majority(rows), 1.5 * rows.p, 1.5)
    for g in range(rows.groups):
        ratio = splat(usual) / vmax(distance[g], splat(usual))
        ratio *= ratio
        remote.mallows_weight[g] = rows.weight[g] * ratio * ratio * ratio
    cdef Rows central = rows[0]
    central.weight = remote.mallows_weight
    return central


cdef inline vec squared_residual(
    Family family, const Rows* rows, index group, const double* theta, double scale, vec* level
) noexcept nogil:
    """Pearson's, up to 100. Also gives the log-density."""
    cdef Observed row
    cdef Density fitted
    cdef vec eta
    predict(rows, group, 1, theta, &eta)
    if family == GAUSSIAN:
        row.y = standard_residual(rows.y[group], eta, 1 / scale)
    else:
        observe(rows, group, &row)
    density(family, &row, eta, &fitted)
    level[0] = vmax(fitted.log.value, splat(-1e100))
    return vmin(fitted.log.slope * fitted.log.slope / (fitted.information + 1e-300), splat(100))


cdef inline Tilt measure_tilt(
    const Leverage* remote, Family family, const Rows* rows, const double* best,
    const double* rival,
) noexcept nogil:
    """A large cloud can buy the least loss by tilting the fit, since it then counts as inliers."""
    cdef vec f, own, other, own_level, other_level, zero = splat(0), within = splat(9)
    cdef vec cloud = zero, shared = zero, squares = zero, gain = zero
    cdef index g, p = rows.p
    for g in range(rows.groups):
        own = squared_residual(family, rows, g, best, rival[p], &own_level)
        other = squared_residual(family, rows, g, rival, rival[p], &other_level)
        f = where_less(own, within, rows.weight[g], zero)
        cloud += where_less(
            remote.mallows_weight[g], 0.15 * f, where_less(other, within, zero, f), zero)
        f = where_less(other, within, f, zero)
        shared += f
        squares += f * other
        gain += f * (other_level - own_level)
    if total(cloud) <= max((0.08 if family == GAUSSIAN else 0.04) * rows.total_weight, 3.0):
        return NO_CLOUD
    # Were `best` right, the statistic would be chi-squared: on one degree of freedom between two
    # efficient fits, and on several against an S-estimate, which is far from efficient.
    cdef double dispersion = total(squares) / max(total(shared), 1.0)
    cdef double critical = 8 * max(dispersion, 1.0)
    if family == GAUSSIAN:
        critical = dispersion * (4 * p + 20)
    return TILTED if 2 * total(gain) > critical else CLOUD
