# A robust quadratic approximation to any family's log-likelihood, at some linear predictor.
#
# A row's robustness weight falls with its deviance. The dispersion is always estimated, in the wide
# family where there is one, since the terms that a model still lacks look like overdispersion.
# This only guides the search: the divergences proper then fit whatever it proposes.

from libc.math cimport fabs, log, pow, sqrt

from design.dataset cimport Dataset, standardised_known_scale
from families.family cimport Assessment, Density, Family, Observations
from objective.passes cimport observe
from runtime.context cimport new_vectors, poll
from runtime.quantiles cimport rough_quantile, sort
from simd.lanes cimport LANES, index, splat, total, vec, vmax, vmin, where_zero
from simd.vecmath cimport exp_weight
from sums.rows cimport BLOCK, Rows, at_row

cdef extern from * nogil:
    # Outside the Gaussian, weights fall only past this deviance, or rare events would be lost.
    const double PLATEAU "4.0"
    const double PLATEAU_VARIANCE "0.9"  # what those weights leave of a normal variance
    const double MEDIAN_DEVIANCE "0.455"  # that of chi-squared on one degree of freedom
    # Outside the Gaussian, the variance stays under these shares of what the median deviance
    # implies: on a path, where outliers have yet to be found, and in a refit.
    const double PATH_VARIANCE_CAP "0.5"
    const double REFIT_VARIANCE_CAP "0.8"
    const double LEAST_KEPT_SHARE "0.5"  # of the weight; with less, the dispersion is too small
    const double SETTLED_RATIO "2.0"  # weights are taken again after a larger change of variance
    const double LEAST_SIGMA "1e-10"  # of the response's spread: rounding passes for no noise
    const double LEAST_GAMMA_ALPHA "1e-12"
    const double LARGEST_ALPHA "100.0"
    const double LARGEST_DEVIANCE "1e200"

cdef enum:
    MOST_RESCALINGS = 30


cdef struct Response:
    Dataset* data
    const vec* precision  # of each row, beside that of a typical one; 1 without such weights
    vec* eta  # with the offset
    vec* frequency  # the rows' own, times any guard against remote cells
    vec* score  # these two include the frequency and the robustness weight
    vec* weight
    vec* deviance
    double beta  # weights are exp(-beta deviance / 2)
    double dispersion
    double kept  # the total of the frequencies times the robustness weights
    double loss  # about -2 log-likelihood, with a bounded share from each row


cdef struct RowSums:
    # Sums over the rows, with their frequencies.
    double rows
    double kept  # of the robustness weights, which the next two also carry
    double pearson  # squared residuals
    double size  # of a count: what alpha is multiplied by in its variance
    double loss


cdef inline void open_response(
    Response* response, Dataset* data, const vec* precision
) noexcept nogil:
    cdef index groups = data.rows.groups
    response.precision = precision
    response.data, response.eta = data, new_vectors(data.context, groups)
    response.frequency = new_vectors(data.context, groups)
    response.score = new_vectors(data.context, groups)
    response.weight = new_vectors(data.context, groups)
    response.deviance = new_vectors(data.context, groups)


cdef inline vec link_residual(const Dataset* data, const vec* eta, index g) noexcept nogil:
    """What a group's responses say of their eta, less `eta`, which may be NULL."""
    cdef const Rows* rows = &data.rows
    cdef vec linked = data.family.link(
        rows.y[g], rows.trials[g] if rows.trials != NULL else splat(1), data.typical)
    return linked if eta == NULL else linked - eta[g]


cdef inline double residual_quantile(Dataset* data, const vec* eta, double level) noexcept nogil:
    """Among the probed rows. The level is under 1."""
    cdef vec residual
    cdef index i
    for i in range(data.probe_count):
        residual = link_residual(data, eta, data.probes[i] // LANES)
        data.values[i] = at_row(&residual, data.probes[i] % LANES)
    sort(data.values, data.probe_count)
    return data.values[<index>(level * data.probe_count)]


cdef inline double least_dispersion(const Dataset* data) noexcept nogil:
    if data.family.location_scale:
        return max(LEAST_SIGMA, standardised_known_scale(data))
    return 0 if data.family.discrete else LEAST_GAMMA_ALPHA


cdef inline RowSums weigh_rows(Response* response) noexcept nogil:
    cdef const Family* family = response.data.family
    cdef const Rows* rows = &response.data.rows
    cdef Density density[BLOCK]
    cdef Assessment assessed[BLOCK]
    cdef Observations seen
    cdef double plateau = 0 if family.location_scale else PLATEAU
    cdef double unit = 1 / response.dispersion if family.location_scale else 1
    cdef vec count = splat(0), kept = splat(0), pearson = splat(0), size = splat(0), loss = splat(0)
    cdef vec frequency, precision, deviance, robustness, weight, score
    cdef index first = 0, g, i
    while first < rows.groups:
        seen = observe(
            rows, first, min(rows.groups - first, <index>BLOCK), response.eta + first,
            response.dispersion)
        family.log_density(&seen, density)
        family.assess(&seen, density, assessed)
        for i in range(seen.groups):
            g = first + i
            frequency, precision = response.frequency[g], response.precision[g]
            deviance = vmin(assessed[i].deviance * precision, splat(LARGEST_DEVIANCE))
            robustness = exp_weight(-0.5 * response.beta * vmax(deviance - plateau, splat(0))).value
            weight = frequency * robustness
            kept += weight
            size += weight * (rows.trials[g] - 1 if rows.trials != NULL else rows.y[g])
            weight *= precision
            score = where_zero(weight, splat(0), density[i].log.eta)
            response.deviance[g], response.score[g] = deviance, weight * score * unit
            response.weight[g] = where_zero(
                weight, splat(0), weight * density[i].information * (unit * unit))
            count += frequency
            pearson += weight * score * (score / vmax(density[i].information, splat(1e-100)))
            loss += frequency * (
                vmin(deviance, splat(plateau)) + 2 / response.beta * (1 - robustness)
                - 2 * assessed[i].saturated)
        first += BLOCK
    poll(response.data.context, 200 * response.data.n)
    return RowSums(total(count), total(kept), total(pearson), total(size), total(loss))


cdef inline double median_ratio(const Response* response, const RowSums* sums) noexcept nogil:
    return rough_quantile(
        response.deviance, response.frequency, response.data.rows.groups, 0.5 * sums.rows,
        MEDIAN_DEVIANCE, 1e-30) / MEDIAN_DEVIANCE


cdef inline double variance_ratio(
    const Response* response, const RowSums* sums, index coefficients, bint by_median
) noexcept nogil:
    """The variance that the rows show, over the one that they were weighed with."""
    if not sums.kept > LEAST_KEPT_SHARE * sums.rows:
        return max(median_ratio(response, sums), SETTLED_RATIO)
    cdef double ratio = sums.pearson / max(sums.kept - coefficients, 0.25 * sums.kept)
    if response.data.family.location_scale:
        return median_ratio(response, sums) if by_median else (1 + response.beta) * ratio
    # A skewed law can widen to swallow its outliers. The median forbids that, but cannot stand
    # alone, since small counts have too few values.
    return min(ratio / PLATEAU_VARIANCE, median_ratio(response, sums) * (
        PATH_VARIANCE_CAP if by_median else REFIT_VARIANCE_CAP))


cdef inline double rescale(Response* response, const RowSums* sums, double ratio) noexcept nogil:
    """Multiplies the variance by `ratio`, within its bounds. Returns the ratio that it reached."""
    cdef const Dataset* data = response.data
    cdef double before = response.dispersion, least = least_dispersion(data), size
    if data.family.location_scale:
        response.dispersion = max(least, before * sqrt(ratio))
        return (response.dispersion / before) ** 2
    if not data.family.discrete:
        response.dispersion = min(max(least, before * ratio), LARGEST_ALPHA)
        return response.dispersion / before
    size = max(sums.size / sums.kept, 1e-3) if sums.kept > 0 else data.typical
    response.dispersion = min(max(least, (ratio * (1 + before * size) - 1) / size), LARGEST_ALPHA)
    return (1 + response.dispersion * size) / (1 + before * size)


cdef inline double gaussian_loss(const RowSums* sums, double beta, double sigma) noexcept nogil:
    """The gamma-divergence on a log scale, where a useless column lowers it by a chi-squared."""
    cdef double calibration = pow(1 + 2 * beta, 1.5) / (1 + beta) ** 2
    return 2 * sums.rows * calibration * (
        log(sigma) / (1 + beta) - log(max(sums.kept / sums.rows, 1e-300)) / beta)


cdef inline double reweigh(Response* response, index coefficients, bint by_median) noexcept nogil:
    """At a new eta. Returns the relative change in the variance.

    With `by_median` the dispersion resists outliers that the weights have yet to find.
    """
    cdef const Family* family = response.data.family
    cdef RowSums sums
    cdef double ratio = 1
    for _ in range(MOST_RESCALINGS):
        sums = weigh_rows(response)
        response.kept, response.loss = sums.kept, sums.loss
        if family.location_scale:
            response.loss = gaussian_loss(&sums, response.beta, response.dispersion)
        if family.has_dispersion:
            ratio = rescale(
                response, &sums, variance_ratio(response, &sums, coefficients, by_median))
        if 1 / SETTLED_RATIO < ratio < SETTLED_RATIO or response.data.context.stopped:
            break
    return fabs(ratio - 1)


cdef inline void shift_eta(Response* response, const vec* column, double amount) noexcept nogil:
    """The scores follow the quadratic approximation, and the weights stay."""
    cdef index g
    for g in range(response.data.rows.groups):
        response.eta[g] += amount * column[g]
        response.score[g] -= amount * column[g] * response.weight[g]
