# The rule behind every default: accounts of the data compete by their likelihood.
#
# An account is a division of the rows, with a fit to the good ones. Each is found by EM from a
# start, with a group of outliers or without, under the law named or its wider one. A less plain
# account must win by its cost. docs/defaults.md gives the reasons.

from libc.math cimport INFINITY, copysign, fabs, sqrt

from rule.division cimport inherit_group, refit, seed_group, split_rows
from rule.mixture cimport (
    IN_RESIDUALS, IN_UNITS, NO_GROUP, Expectation, GroupKind, Mixture, Parts, expect, find_shares,
    fit_group, open_mixture,
)
from rule.screens cimport Shape, may_hide_dispersion, may_hide_group, shape_of
from rule.settings cimport Settings
from rule.subject cimport Subject
from runtime.context cimport Context, new_vectors
from simd.lanes cimport index, splat, total, vabs, vec, vmax, where_less, where_zero
from sums.rows cimport majority_of, store_group

cdef enum:
    MOST_STARTS = 7  # a subject gives up to four, and the rule adds up to three
    MOST_TURNS = 3  # of the score; rows that can only be judged by each other take turns for ever
    MOST_STEPS = 25  # three to six are usual

# These only spare steps that would change no choice.
cdef extern from * nogil:
    # Weights of rows, over the root of their total. So many at 3 sigma move a fit by thrice as many
    # standard errors.
    const double SETTLED_ROWS "0.04"
    const double SAME_ROWS "0.12"  # two accounts that differ by less are one
    const double SETTLED_SCORE "0.05"
    const double CARE "0.1"  # multiplies both while a row is borderline
    const double GAINS_TO_COME "6.0"  # times the last, as if each were 6/7 of the one before
    const double EARLY_OVERLAP "2.0"  # times the final bound, while the fit is still rough


cdef struct Account:
    bint is_wide
    GroupKind group
    double score  # less the costs; minus infinity for none
    double group_weight
    double excluded_weight  # of the remote rows


cdef struct Contest:
    Mixture mixture
    vec* starts[MOST_STARTS]  # each is 1 in the rows that it takes for good, and 0 in the others
    index start_count
    const vec* described  # the start whose fit the mixture still describes, or NULL
    Account best
    Shape shape
    vec* good  # the best account's probabilities
    vec* group
    vec* score
    vec* remote


cdef inline void open_contest(
    Contest* contest, const Settings* settings, const Subject* subject
) noexcept nogil:
    """After the subject's context, groups and `fit_group` are set."""
    cdef Context* context = subject.context
    cdef index i
    open_mixture(&contest.mixture, context, subject.groups)
    contest.mixture.settings, contest.mixture.subject = settings, subject
    if subject.fit_group != NULL:
        contest.mixture.group_log_density = new_vectors(context, subject.groups)
    for i in range(MOST_STARTS):
        contest.starts[i] = new_vectors(context, subject.groups)
    contest.good = new_vectors(context, subject.groups)
    contest.group = new_vectors(context, subject.groups)
    contest.remote = new_vectors(context, subject.groups)
    contest.score = new_vectors(context, subject.groups)
    contest.start_count = 0


cdef inline double difference(const Subject* subject, const vec* a, const vec* b) noexcept nogil:
    """Between two divisions, as a weight of rows."""
    cdef vec weight = splat(0)
    cdef index g
    for g in range(subject.groups):
        weight += subject.frequency[g] * vabs(a[g] - b[g])
    return total(weight)


cdef inline vec* next_start(Contest* contest) noexcept nogil:
    """To be filled, and then followed by `add_start`."""
    return contest.starts[contest.start_count]


cdef inline void add_start(Contest* contest) noexcept nogil:
    """Unless it is there already."""
    cdef index i
    for i in range(contest.start_count):
        if not difference(contest.mixture.subject, contest.starts[i], next_start(contest)):
            return
    contest.start_count += 1


cdef inline void start_from(Contest* contest, const vec* good) noexcept nogil:
    """From the rows that are more likely good than not."""
    cdef index g
    for g in range(contest.mixture.subject.groups):
        next_start(contest)[g] = where_less(good[g], splat(0.5), splat(0), splat(1))
    add_start(contest)


cdef inline void start_from_all_rows(Contest* contest) noexcept nogil:
    cdef index g
    for g in range(contest.mixture.subject.groups):
        next_start(contest)[g] = splat(1)
    add_start(contest)


cdef inline bint begin(Contest* contest, const vec* start, const Account* account) noexcept nogil:
    cdef Mixture* mixture = &contest.mixture
    cdef index g
    for g in range(mixture.subject.groups):
        mixture.good[g], mixture.group[g] = start[g], splat(0)
    if contest.described != start and not refit(mixture, account.is_wide, True):
        contest.described = NULL
        return False
    contest.described = start
    return account.group == NO_GROUP or (
        account.is_wide != contest.best.is_wide and contest.best.group != NO_GROUP
        and inherit_group(mixture, contest.group)
    ) or seed_group(mixture)


cdef inline bint has_valley(
    const Mixture* mixture, const Expectation* found, double slack
) noexcept nogil:
    """Otherwise the group is a tail of the good rows."""
    return found.group >= mixture.settings.least_group and (
        found.overlap <= slack * mixture.settings.overlap * found.group)


cdef inline bint is_best_already(const Contest* contest, const Account* account) noexcept nogil:
    cdef const Account* best = &contest.best
    return best.score > -INFINITY and best.is_wide == account.is_wide and (
        (best.group == account.group or best.score > account.score + 2)
        and difference(contest.mixture.subject, contest.good, contest.mixture.good) < (
            SAME_ROWS * sqrt(contest.mixture.subject.total_weight)))


cdef inline double cost_of(
    const Mixture* mixture, const Account* account, double overlap
) noexcept nogil:
    cdef const Settings* settings = mixture.settings
    cdef double cost = account.is_wide * settings.wide_cost
    if account.group != NO_GROUP:
        cost += settings.group_cost + mixture.subject.group_parameters
        cost += settings.overlap_cost * overlap
    return cost


cdef inline bint settle(Contest* contest, Account* account) noexcept nogil:
    """EM, after `begin`. Returns whether the account holds, and could be the best."""
    cdef Mixture* mixture = &contest.mixture
    cdef bint has_group = account.group != NO_GROUP
    cdef Expectation found
    cdef Parts parts
    cdef double before, gain, care, rise = 0
    cdef double settled_rows = SETTLED_ROWS * sqrt(mixture.subject.total_weight)
    # See `wins`.
    cdef bint may_win_by_less = contest.best.excluded_weight > 1 or mixture.subject.is_binary
    cdef double bar = -INFINITY if may_win_by_less else contest.best.score
    cdef index step, turns = 0
    parts.group.kind, parts.group.width = account.group, 1
    for step in range(MOST_STEPS):
        if step:
            contest.described = NULL
            if not refit(mixture, account.is_wide, False):
                return False
        find_shares(mixture, &parts)
        if has_group and not fit_group(mixture, &parts.group):
            return False
        found = expect(mixture, &parts)
        before = account.score
        account.score = found.score - cost_of(mixture, account, found.overlap)
        turns += (account.score - before) * rise < 0
        rise = account.score - before
        gain = fabs(rise)
        if (has_group and not has_valley(mixture, &found, EARLY_OVERLAP)) or (
            not account.score + GAINS_TO_COME * gain > bar
        ) or is_best_already(contest, account):
            return False
        care = CARE if found.borderline else 1
        if found.change < care * settled_rows or gain < care * SETTLED_SCORE or turns == MOST_TURNS:
            break
    account.group_weight, account.excluded_weight = found.group, found.excluded
    return (not has_group or has_valley(mixture, &found, 1)) and found.good + 1 > majority_of(
        mixture.subject.total_weight, <index>mixture.subject.parameters)


cdef inline double gain_on_shared_outliers(const Contest* contest) noexcept nogil:
    """Of the mixture's account over the best, in the rows that both reject."""
    cdef const Mixture* mixture = &contest.mixture
    cdef vec gain = splat(0), shared
    cdef index g
    for g in range(mixture.subject.groups):
        shared = (1 - mixture.good[g]) * (1 - contest.good[g])
        gain += shared * (mixture.score[g] - contest.score[g])
    return total(gain)


cdef inline bint wins(const Contest* contest, const Account* account) noexcept nogil:
    """A tilted fit explains a remote cloud well, and so does one that excludes it.

    So the account that excludes more remote rows must also win without the votes of the remote rows
    that it keeps. A binary row is never very unlikely, so there no remote row votes, and to exclude
    some has a cost.
    """
    cdef const Mixture* mixture = &contest.mixture
    cdef double margin = account.score - contest.best.score
    cdef double bolder = account.excluded_weight - contest.best.excluded_weight
    cdef vec remote_margin = splat(0), silent
    cdef index g
    if account.is_wide and not contest.best.is_wide and margin < INFINITY:
        margin -= max(gain_on_shared_outliers(contest), 0.0)  # they say nothing of the law
    if not (fabs(bolder) > 1 and margin < INFINITY):
        return margin > 0
    for g in range(mixture.subject.groups):
        if mixture.subject.is_binary:
            silent = vmax(mixture.remote[g], contest.remote[g])
        elif bolder > 0:
            silent = mixture.remote[g] * mixture.good[g]
        else:
            silent = contest.remote[g] * contest.good[g]
        remote_margin += silent * (mixture.score[g] - contest.score[g])
    if mixture.subject.is_binary:
        return margin - total(remote_margin) > copysign(mixture.settings.remote_cost, bolder)
    cdef bint wins_without = margin > total(remote_margin)
    return (margin > 0 and wins_without) if bolder > 0 else (margin > 0 or wins_without)


cdef inline bint try_account(
    Contest* contest, const vec* start, bint is_wide, GroupKind group
) noexcept nogil:
    """Returns whether it is the best account, or was so already."""
    cdef Account account = Account(is_wide, group, -INFINITY, 0, 0)
    cdef index g
    if not begin(contest, start, &account):
        return False
    if settle(contest, &account) and wins(contest, &account):
        contest.best, contest.shape = account, shape_of(&contest.mixture)
        for g in range(contest.mixture.subject.groups):
            contest.good[g], contest.remote[g] = contest.mixture.good[g], contest.mixture.remote[g]
            contest.group[g], contest.score[g] = contest.mixture.group[g], contest.mixture.score[g]
        return True
    return account.group != NO_GROUP and is_best_already(contest, &account)


cdef inline void try_start(Contest* contest, const vec* start, bint is_wide) noexcept nogil:
    cdef const Subject* subject = contest.mixture.subject
    contest.described = NULL
    cdef bint has_group = subject.is_signed and try_account(contest, start, is_wide, IN_RESIDUALS)
    if subject.response != NULL or subject.fit_group != NULL:
        has_group |= try_account(contest, start, is_wide, IN_UNITS)
    # Each row of a group gains over 1 on a stray, so a large one has paid its cost.
    if not (has_group and contest.best.group_weight > contest.mixture.settings.group_cost):
        try_account(contest, start, is_wide, NO_GROUP)


cdef inline void try_law(Contest* contest, bint is_wide) noexcept nogil:
    cdef index i, count = contest.start_count
    for i in range(count):
        try_start(contest, contest.starts[i], is_wide)
    if contest.mixture.subject.is_signed and may_hide_group(&contest.shape) and (
        split_rows(&contest.mixture, is_wide)
    ):
        start_from(contest, contest.mixture.good)
        if contest.start_count > count:
            try_start(contest, contest.starts[count], is_wide)


cdef inline void find_best_account(Contest* contest) noexcept nogil:
    """From the starts, which it uses up. If no account holds, every row is good."""
    cdef const Subject* subject = contest.mixture.subject
    cdef index g
    contest.best = Account(False, NO_GROUP, -INFINITY, 0, 0)
    contest.shape = Shape(INFINITY, 0, 0)
    for g in range(subject.groups):
        contest.good[g], contest.remote[g] = splat(1), splat(0)
    try_law(contest, False)
    if subject.has_wide_law and may_hide_dispersion(&contest.shape, subject.total_weight):
        start_from(contest, contest.good)
        try_law(contest, True)
    if contest.best.is_wide:  # it may have won only by a better division
        contest.start_count = 0
        start_from(contest, contest.good)
        try_start(contest, contest.starts[0], False)
    contest.start_count = 0


cdef inline double keep_good_rows(
    const Contest* contest, const vec* frequency, vec* kept
) noexcept nogil:
    """The frequencies, but 0 where the best account takes a row for an outlier. Their total."""
    cdef vec weight = splat(0)
    cdef index g
    for g in range(contest.mixture.subject.groups):
        kept[g] = where_less(contest.good[g], splat(0.5), splat(0), frequency[g])
        weight += kept[g]
    return total(weight)


cdef inline void store_probabilities(const Contest* contest, index n, double* out) noexcept nogil:
    """That each row is an outlier, into a plain array."""
    cdef const Subject* subject = contest.mixture.subject
    cdef index g
    for g in range(subject.groups):
        store_group(out, g, n, where_zero(subject.frequency[g], splat(0), 1 - contest.good[g]))
