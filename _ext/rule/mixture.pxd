# The expectation step of EM: which rows are good, which are strays, and which form a group.
#
# A good row's residual is standard normal, a stray's follows a wide Cauchy law, and a group is
# normal about a centre of its own. Each residual is taken as if its row were left out of the fit.
# Rows that are remote in X have their own shares of outliers, and so have those that are tied.

from libc.math cimport M_PI, exp, log, sqrt

from rule.settings cimport Settings
from rule.subject cimport Description, Subject, open_description
from runtime.context cimport ROW_WORK, Context, new_vectors, poll
from simd.lanes cimport (
    LANES, clamp, index, splat, total, vabs, vec, vmax, vmin, vsqrt, where_less, where_zero
)
from simd.vecmath cimport HALF_LOG_TWO_PI, LARGEST_LOG_WEIGHT, NEAR_ZERO, exp_weight, vlog

cdef extern from * nogil:
    const double LARGEST_RESIDUAL "1e120"  # a stray's density is then still a double
    const double LARGEST_LEVERAGE "1e240"  # its square, so that a fill value in X keeps their ratio
    # Only strays beyond 3 sigma count towards their share, so that a start's cut does not linger.
    const double STRAY_SQUARE "9.0"
    const double BORDERLINE "0.15"  # a probability so near a half may end on either side


cdef enum GroupKind:
    NO_GROUP
    IN_RESIDUALS
    IN_UNITS


cdef struct Mixture:
    const Settings* settings
    const Subject* subject
    Description rows
    # What `leave_out` makes of that description, in its memory
    vec* deleted  # the residual from the fit without the row
    vec* square  # its square, over its variance
    vec* height  # the root of the inverse of that variance
    vec* remote  # 1 or 0
    double restriction  # of the log-likelihood, for the parameters

    vec* good  # the rows' probabilities; the rest is a stray's
    vec* group
    vec* score  # each row's part of the log-likelihood
    vec* weight  # scratch
    vec* group_log_density  # where the subject fits the group


cdef struct Shares:
    double good
    double group
    double stray


cdef struct Tally:
    vec rows
    vec group
    vec stray


cdef struct Group:
    GroupKind kind
    double centre
    double width


cdef struct Parts:
    Shares ordinary
    Shares remote
    Shares tied
    Group group


cdef struct Expectation:
    double score  # the log-likelihood of the rows that vote
    # Total weights of rows
    double good
    double group
    double overlap  # that is in doubt between the good rows and the group
    double excluded  # that are remote, and are not good
    double borderline  # that are as likely to be good as not
    double change  # of the good rows in this step


cdef inline void open_mixture(Mixture* mixture, Context* context, index groups) noexcept nogil:
    open_description(&mixture.rows, context, groups)
    mixture.deleted, mixture.square = mixture.rows.residual, mixture.rows.leverage
    mixture.remote, mixture.height = mixture.rows.distance, new_vectors(context, groups)
    mixture.good, mixture.group = new_vectors(context, groups), new_vectors(context, groups)
    mixture.score = new_vectors(context, groups)
    mixture.weight, mixture.group_log_density = new_vectors(context, groups), NULL


cdef inline double remote_distance(const Mixture* mixture, double fitted_weight) noexcept nogil:
    """Wilson and Hilferty's quantile of chi-squared, widened for a row outside the fit."""
    cdef double p = mixture.subject.parameters, variance = 2 / (9 * p)
    if not mixture.subject.has_remote_rows:
        return LARGEST_LEVERAGE
    cdef double root = 1 - variance + mixture.settings.remote_score * sqrt(variance)
    return p * root * root * root * (fitted_weight / max(fitted_weight - p, 1.0)) ** 2


cdef inline void leave_out(Mixture* mixture, double fitted_weight) noexcept nogil:
    """After a fit to the good rows.

    No prediction counts as vaguer than a stray, so a row that alone decides a coefficient is good.
    Each parameter uses up one row's density, as in restricted maximum likelihood.
    """
    cdef const Subject* subject = mixture.subject
    cdef const Description* rows = &mixture.rows
    cdef double least_room = 1 / (mixture.settings.stray_scale * mixture.settings.stray_scale)
    cdef vec remote = splat(remote_distance(mixture, fitted_weight)), one = splat(1)
    cdef vec f, leverage, used, inflation, precision, score = splat(0)
    cdef index g
    for g in range(subject.groups):
        f, leverage = subject.frequency[g], vmin(rows.leverage[g], splat(LARGEST_LEVERAGE))
        used = vmin(mixture.good[g] * leverage * vmin(f, one), one)
        inflation = one / vmax(1 - used, splat(least_room))
        precision = one / (1 + leverage * inflation)
        score -= used * vmax(f, one) * where_zero(f, f, rows.saturated[g])
        mixture.deleted[g] = clamp(rows.residual[g] * inflation, LARGEST_RESIDUAL)
        mixture.square[g] = mixture.deleted[g] * mixture.deleted[g] * precision
        mixture.height[g] = vsqrt(vmax(precision, splat(least_room)))
        mixture.remote[g] = where_less(remote, rows.distance[g] * inflation, one, splat(0))
    mixture.restriction = total(score)


cdef inline Shares shares_of(const Tally* tally) noexcept nogil:
    """Half of a good row and half of a stray are added, which is Jeffreys' prior."""
    cdef double rows = total(tally.rows), stray = total(tally.stray), group = total(tally.group)
    cdef double unit = 1 / (rows + 1), good = max(rows - stray - group, 0.0)
    return Shares((good + 0.5) * unit, group * unit, (stray + 0.5) * unit)


cdef inline void add_rows(Tally* tally, const Mixture* mixture, index g, vec weight) noexcept nogil:
    tally.rows += weight
    tally.stray += weight * where_less(
        mixture.square[g], splat(STRAY_SQUARE), splat(0), 1 - mixture.good[g] - mixture.group[g])
    tally.group += weight * mixture.group[g]


cdef inline void find_shares(const Mixture* mixture, Parts* parts) noexcept nogil:
    """Tied rows have no vote, so excluding them would cost nothing.

    They are a code if most of them lie far off, and otherwise are judged as ordinary rows.
    """
    cdef const Subject* subject = mixture.subject
    cdef Tally ordinary = Tally(splat(0), splat(0), splat(0)), remote = ordinary, tied = ordinary
    cdef vec cut = splat(mixture.settings.code_cut ** 2), balance = splat(0), weight
    cdef index g
    for g in range(subject.groups):
        add_rows(&ordinary, mixture, g, subject.vote[g] * (1 - mixture.remote[g]))
        add_rows(&remote, mixture, g, subject.vote[g] * mixture.remote[g])
    for g in range(subject.groups if subject.vote != subject.frequency else 0):
        weight = subject.frequency[g] - subject.vote[g]
        add_rows(&tied, mixture, g, weight)
        balance += where_less(cut, mixture.square[g], weight, -weight)
    parts.ordinary, parts.remote = shares_of(&ordinary), shares_of(&remote)
    parts.tied = shares_of(&tied if total(balance) > 0 else &ordinary)


cdef inline vec by_class(
    const Mixture* mixture, index g, double ordinary, double remote, double tied
) noexcept nogil:
    return where_zero(
        mixture.subject.vote[g], splat(tied),
        where_zero(mixture.remote[g], splat(ordinary), splat(remote)))


cdef inline const vec* grouped_values(const Mixture* mixture, GroupKind kind) noexcept nogil:
    if kind == IN_RESIDUALS:
        return mixture.deleted
    return mixture.subject.response


cdef inline bint fit_group(Mixture* mixture, Group* group) noexcept nogil:
    """Its width has a floor, or it could close in on a few rows."""
    cdef const Subject* subject = mixture.subject
    cdef const vec* values = grouped_values(mixture, group.kind)
    cdef vec* weight = mixture.weight
    cdef vec count = splat(0), first = count, second = count, saturated = count, gap
    cdef index g
    for g in range(subject.groups):
        weight[g] = subject.frequency[g] * mixture.group[g]
    if values == NULL:
        return subject.fit_group(subject.model, weight, mixture.group_log_density)
    for g in range(subject.groups):
        count += weight[g]
        first += weight[g] * clamp(values[g], LARGEST_RESIDUAL)
        saturated += weight[g] * mixture.rows.saturated[g]
    group.centre = total(first) / total(count)
    for g in range(subject.groups):
        gap = clamp(values[g], LARGEST_RESIDUAL) - group.centre
        second += weight[g] * gap * gap
    cdef double least = 1
    if group.kind == IN_UNITS:
        least = mixture.settings.least_width
        least *= exp(-total(saturated) / total(count) - HALF_LOG_TWO_PI)
        # No probability is over 1.
        least = max(least, exp(-HALF_LOG_TWO_PI) * subject.is_discrete)
    group.width = max(sqrt(total(second) / total(count)), least)
    return group.width < LARGEST_RESIDUAL


cdef inline vec group_density(
    const Mixture* mixture, const Group* group, double log_width, index g
) noexcept nogil:
    """Over that of a good row whose residual is 0."""
    cdef const vec* values = grouped_values(mixture, group.kind)
    cdef vec gap, log_density
    if values == NULL:
        log_density = mixture.group_log_density[g] - mixture.rows.saturated[g]
    else:
        gap = (clamp(values[g], LARGEST_RESIDUAL) - group.centre) * (1 / group.width)
        log_density = -0.5 * gap * gap - log_width
        if group.kind == IN_UNITS:
            log_density -= mixture.rows.saturated[g] + HALF_LOG_TWO_PI
    return exp_weight(vmin(log_density, splat(LARGEST_LOG_WEIGHT))).value


cdef inline void find_densities(Mixture* source, const Parts* parts) noexcept nogil:
    """Sets the probabilities of the group, and in `weight` those of the good rows.

    Each loop is short, since only then do its long chains of operations overlap.
    """
    cdef Mixture mixture = source[0]  # so that the compiler knows that no store changes it
    cdef Shares near = parts.ordinary, remote = parts.remote, tied = parts.tied
    cdef Group law = parts.group
    cdef double scale = mixture.settings.stray_scale, top = sqrt(2 / M_PI) * scale
    cdef double log_width = log(law.width)
    cdef vec good, group, stray, density, inverse
    cdef index g, groups = mixture.subject.groups
    for g in range(groups):
        mixture.weight[g] = mixture.height[g] * exp_weight(-0.5 * mixture.square[g]).value
    for g in range(groups if law.kind != NO_GROUP else 0):
        mixture.group[g] = group_density(&mixture, &law, log_width, g)
    for g in range(groups):
        good = by_class(&mixture, g, near.good, remote.good, tied.good) * mixture.weight[g]
        group = by_class(&mixture, g, near.group, remote.group, tied.group) * mixture.group[g]
        stray = by_class(&mixture, g, near.stray, remote.stray, tied.stray) * (
            top * mixture.height[g] / (scale * scale + mixture.square[g]))
        density = good + group + stray + NEAR_ZERO
        inverse = splat(1) / density
        mixture.weight[g], mixture.group[g] = good * inverse, group * inverse
        mixture.score[g] = density
    for g in range(groups):
        mixture.score[g] = vlog(mixture.score[g])
    for g in range(groups if law.kind == IN_UNITS and mixture.subject.response == NULL else 0):
        # In many dimensions a far group passes the bound of `group_density`.
        mixture.score[g] += vmax(
            mixture.group_log_density[g] - mixture.rows.saturated[g] - LARGEST_LOG_WEIGHT, splat(0))


cdef inline Expectation expect(Mixture* source, const Parts* parts) noexcept nogil:
    """Sets the rows' probabilities and scores."""
    find_densities(source, parts)
    cdef Mixture mixture = source[0]
    cdef Subject subject = mixture.subject[0]
    cdef vec zero = splat(0), borderline = zero, change = zero, f, good
    cdef vec half = splat(0.5), vague = splat(1.01 / mixture.settings.stray_scale)
    cdef vec score = zero, goods = zero, groups = zero, overlap = zero, excluded = zero
    cdef index g
    for g in range(subject.groups):
        f, good = subject.frequency[g], mixture.weight[g]
        # The least weight would let a row whose prediction is so vague decide the fit.
        good = where_less(good, where_less(vague, mixture.height[g], zero, half), zero, good)
        mixture.score[g] = where_zero(
            f, zero, subject.vote[g] * (mixture.score[g] + mixture.rows.saturated[g]))
        score += mixture.score[g]
        excluded += subject.vote[g] * mixture.remote[g] * (1 - good)
        goods += f * good
        groups += f * mixture.group[g]
        overlap += f * vmin(good, mixture.group[g])
        borderline += where_less(vabs(good - 0.5), splat(BORDERLINE), f, zero)
        change += f * vabs(good - mixture.good[g])
        mixture.good[g] = good
    poll(subject.context, subject.groups * LANES * ROW_WORK)
    return Expectation(
        mixture.restriction + total(score), total(goods), total(groups), total(overlap),
        total(excluded), total(borderline), total(change))
