# A Gaussian regression as the rule's subject: least squares, with one sigma or with a trend in it.

from libc.math cimport INFINITY, fabs, log, sqrt

from fitting.scale_trend cimport Trend, TrendRows, find_index, fit_slope
from objective.model cimport Model, resolution
from rule.accounts cimport Contest
from rule.subject cimport Description, Refit
from runtime.context cimport new_doubles, new_vectors
from runtime.linalg cimport factor, packed, solve
from simd.lanes cimport clamp, index, splat, total, vec, vmax, vmin, where_zero
from simd.vecmath cimport HALF_LOG_TWO_PI, NEAR_ZERO, vexp
from sums.lengths cimport find_directions, squared_lengths
from sums.products cimport Block, total_at, vector_at
from sums.rows cimport Rows
from sums.sweep cimport sweep, sweep_totals

cdef enum:  # the totals of `fill_residuals`, over the good rows that vote
    SQUARES
    DEGREES_OF_FREEDOM
    GOOD_WEIGHT  # of all the good rows

cdef extern from * nogil:
    const double LARGEST_DEVIATION "1e150"  # its square is finite
    const double LEAST_DEGREES "0.5"  # of freedom; with fewer no residual is left to give sigma


cdef struct NormalSubject:
    Model* model
    Rows rows
    const vec* vote
    const vec* offset  # standardised, or NULL; the rows' response is without it
    double* theta  # the last fit, whose normal equations are in the model's `irls_sums`
    double* directions
    Trend trend
    bint varies  # the last fit follows the trend

    # During a refit
    const Refit* wanted
    Description* out
    vec* mean
    vec* room
    # NULL until a trend is tried
    vec* index
    vec* inverse_ratio  # of each row's sigma to that at an index of 0
    vec* voting_weight


cdef inline void open_normal_subject(NormalSubject* subject, Model* model) noexcept nogil:
    cdef index groups = model.basis.rows.groups
    subject.model, subject.index = model, NULL
    subject.mean = new_vectors(model.context, groups)
    subject.room = new_vectors(model.context, groups)


cdef inline void fill_least_squares(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    cdef const NormalSubject* subject = <const NormalSubject*>parameters
    cdef vec weight
    cdef index g, at
    for g in range(block.groups):
        at = block.first + g
        weight = subject.wanted.weight[at]
        if subject.varies:
            weight *= subject.inverse_ratio[at] * subject.inverse_ratio[at]
        block.matrix_weight[g], block.border_weight[g] = weight, splat(0)
        block.vector_weight[g] = weight * clamp(rows.y[at], LARGEST_DEVIATION)


cdef inline void fill_residuals(
    const void* parameters, const Rows* rows, Block* block
) noexcept nogil:
    """The residuals are not yet divided by sigma."""
    cdef const NormalSubject* subject = <const NormalSubject*>parameters
    cdef Description* out = subject.out
    cdef vec weight, residual, squares = splat(0), degrees = splat(0), good = splat(0)
    cdef index g, at
    squared_lengths(rows, block.first, block.groups, subject.directions, out.distance + block.first)
    for g in range(block.groups):
        at = block.first + g
        weight, out.leverage[at] = subject.wanted.weight[at], out.distance[at]
        residual = out.residual[at] = clamp(rows.y[at] - block.eta[g], LARGEST_DEVIATION)
        subject.mean[at] = block.eta[g]
        if subject.offset != NULL:
            subject.mean[at] += subject.offset[at]
        if subject.varies:
            out.leverage[at] *= subject.inverse_ratio[at] * subject.inverse_ratio[at]
            residual *= subject.inverse_ratio[at]
            good += weight * subject.inverse_ratio[at] * subject.inverse_ratio[at]
        else:
            good += weight
        subject.room[at] = vmax(
            1 - vmin(weight, subject.wanted.good[at]) * out.leverage[at], splat(0))
        weight = where_zero(subject.vote[at], splat(0), weight)
        squares += weight * residual * residual
        degrees += weight * subject.room[at]
    block.totals[SQUARES], block.totals[DEGREES_OF_FREEDOM] = squares, degrees
    block.totals[GOOD_WEIGHT] = good


cdef inline bint solve_least_squares(NormalSubject* subject) noexcept nogil:
    """Sets theta, and the rows' residuals and leverages. Returns whether sigma is a number."""
    cdef Model* model = subject.model
    cdef const Rows* rows = &subject.rows
    cdef double* sums = model.irls_sums
    cdef double* totals = model.spare_sums
    cdef index p = rows.p
    sweep(model.sweeper, rows, NULL, fill_least_squares, subject, sums)
    factor(p, sums)
    solve(p, sums, sums + vector_at(p), subject.theta)
    find_directions(p, sums, subject.directions)
    sweep_totals(model.sweeper, rows, subject.theta, fill_residuals, subject, totals)
    cdef double degrees = totals[total_at(p, DEGREES_OF_FREEDOM)]
    subject.theta[p] = model.known_scale or sqrt(totals[total_at(p, SQUARES)] / degrees)
    if model.context.stopped or model.known_scale:
        return not model.context.stopped
    return degrees > LEAST_DEGREES and (
        resolution(model, p, subject.theta) < subject.theta[p] < INFINITY)


cdef inline bint follow_trend(NormalSubject* subject, bint is_new) noexcept nogil:
    """Fits the trend to the last residuals. A new one takes its index from the last means too."""
    cdef Model* model = subject.model
    cdef const vec* weight = subject.wanted.weight
    cdef index g, groups = subject.rows.groups
    if subject.index == NULL:
        subject.index, subject.inverse_ratio, subject.voting_weight = (
            new_vectors(model.context, groups), new_vectors(model.context, groups),
            new_vectors(model.context, groups))
    if model.context.stopped:
        return False
    cdef TrendRows rows = TrendRows(
        groups, weight, subject.mean, subject.out.residual, subject.room, subject.index)
    if is_new and not find_index(
        &subject.trend, &rows, subject.theta[subject.rows.p], subject.voting_weight
    ):
        return False
    for g in range(groups):
        subject.voting_weight[g] = where_zero(subject.vote[g], splat(0), weight[g])
    rows.weight = subject.voting_weight
    fit_slope(&subject.trend, &rows)
    for g in range(groups):
        subject.inverse_ratio[g] = vexp(-subject.trend.slope * subject.index[g])
    return True


cdef inline double scale_under_trend(const NormalSubject* subject) noexcept nogil:
    """Sigma at an index of 0, after `follow_trend`."""
    cdef vec squares = splat(0), degrees = splat(0), residual
    cdef index g
    for g in range(subject.rows.groups):
        residual = subject.out.residual[g] * subject.inverse_ratio[g]
        squares += subject.voting_weight[g] * residual * residual
        degrees += subject.voting_weight[g] * subject.room[g]
    return sqrt(total(squares) / total(degrees))


cdef inline double trend_score(const NormalSubject* subject) noexcept nogil:
    """Of the squared standard residuals on the means, over the good rows."""
    cdef vec count = splat(0), first = count, second = count, excess = count, product = count
    cdef vec weight, mean, square
    cdef index g
    for g in range(subject.rows.groups):
        weight, square = subject.wanted.weight[g], subject.out.residual[g] * subject.out.residual[g]
        mean = where_zero(weight, weight, subject.mean[g])
        square = weight * where_zero(weight, weight, square - subject.room[g])
        count += weight
        first += weight * mean
        second += weight * mean * mean
        excess += square
        product += square * mean
    cdef double centre = total(first) / total(count)
    return fabs(total(product) - centre * total(excess)) / sqrt(
        2 * max(total(second) - centre * total(first), NEAR_ZERO))


cdef inline bint refit_normal(void* model, const Refit* wanted, Description* out) noexcept nogil:
    cdef NormalSubject* subject = <NormalSubject*>model
    cdef index g, p = subject.rows.p
    subject.wanted, subject.out = wanted, out
    if wanted.is_first:
        subject.varies = False
    if not solve_least_squares(subject):
        return False
    if wanted.is_wide and wanted.is_first:
        subject.varies = follow_trend(subject, True)
        if not (subject.varies and solve_least_squares(subject)):
            return False
    cdef double sigma = subject.theta[p]
    cdef double good_weight = subject.model.spare_sums[total_at(p, GOOD_WEIGHT)]
    if wanted.is_wide:
        follow_trend(subject, False)
        sigma = scale_under_trend(subject)
    cdef double top = -log(sigma) - HALF_LOG_TWO_PI
    for g in range(subject.rows.groups):
        out.distance[g] *= good_weight
        out.residual[g], out.saturated[g] = out.residual[g] * (1 / sigma), splat(top)
        if wanted.is_wide:
            out.residual[g] *= subject.inverse_ratio[g]
            out.saturated[g] -= subject.trend.slope * subject.index[g]
    out.dispersion_score = 0 if wanted.is_wide else trend_score(subject)
    return fabs(top) < INFINITY


cdef inline double fit_kept_normal(
    NormalSubject* subject, Contest* contest, const vec* kept, Trend* trend
) noexcept nogil:
    """Least squares on the rows that are kept, and the best account's trend if it has one.

    Returns sigma, or 0 if there is none.
    """
    cdef Refit wanted = Refit(contest.good, kept, False, True)
    subject.wanted, subject.out, subject.varies = &wanted, &contest.mixture.rows, False
    subject.vote = kept
    if not solve_least_squares(subject):
        return 0
    subject.vote = contest.mixture.subject.vote
    if contest.best.is_wide and follow_trend(subject, True):
        trend[0] = subject.trend
        trend.intercept = log(scale_under_trend(subject))
    return subject.theta[subject.rows.p]
