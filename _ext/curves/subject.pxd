# A curve as the rule's subject: the Gaussian regression on its tangent, which follows each fit.

from libc.math cimport INFINITY, NAN, sqrt
from libc.string cimport memset

from curves.damping cimport FIRST_DAMPING, Stepper, damped_step
from curves.derivatives cimport find_tangent
from curves.function cimport Curve, go_to
from fitting.normal_subject cimport (
    NormalSubject, fit_kept_normal, open_normal_subject, refit_normal
)
from fitting.scale_trend cimport Trend
from rule.accounts cimport (
    Contest, add_start, find_best_account, keep_good_rows, next_start, open_contest,
    start_from_all_rows,
)
from rule.settings cimport Settings
from rule.subject cimport Description, Refit, Subject
from rule.ties cimport withdraw_tied_votes
from runtime.context cimport new_doubles, new_vectors
from runtime.linalg cimport copy, packed
from simd.lanes cimport clamp, index, splat, total, vabs, vec, where_less
from simd.vecmath cimport NEAR_ZERO

cdef enum:
    ANCHORS = 2  # the search's basin, and least squares
    MOST_FOLLOWING_STEPS = 30  # from a rough guess; from a fit nearby, one or two

cdef extern from * nogil:
    const double TANGENT_REACH "0.3"  # in sigmas: over so short a step the tangent is the curve
    const double LARGEST_GAP "1e150"  # its square is finite


cdef struct CurveSubject:
    Subject subject
    Contest contest
    NormalSubject normal
    Stepper* stepper
    const vec* offset  # the user's, in the rows' units
    double* anchors[ANCHORS]  # each account begins at the one that is nearest its rows
    vec* anchor_values[ANCHORS]
    vec* weight  # of the rows in a fit
    vec* mean
    vec* vote


cdef inline double mean_square(
    const vec* weight, const Curve* curve, const vec* values
) noexcept nogil:
    cdef vec gap, squares = splat(0), count = splat(0)
    cdef index g
    for g in range(curve.rows.groups):
        gap = clamp(curve.rows.y[g] - values[g], LARGEST_GAP)
        squares += weight[g] * gap * gap
        count += weight[g]
    return total(squares) / total(count)


cdef inline bint follow(CurveSubject* own, const vec* weight) noexcept nogil:
    """Least squares, until the tangent can do the rest. False if there is no tangent."""
    cdef Stepper* stepper = own.stepper
    cdef Curve* curve = stepper.curve
    cdef vec count = splat(0)
    cdef double sigma
    cdef index g, step
    cdef bint has_tangent = False
    for g in range(curve.rows.groups):
        count += weight[g]
    curve.rows.weight, curve.rows.total_weight = <vec*>weight, total(count)
    stepper.damping = FIRST_DAMPING
    for step in range(MOST_FOLLOWING_STEPS):
        if step:
            go_to(curve, stepper.target)
        sigma = sqrt(mean_square(weight, curve, curve.rows.offset)) + NEAR_ZERO
        has_tangent = sigma < INFINITY and find_tangent(curve, sigma)
        memset(stepper.held, 0, curve.p * sizeof(bint))
        if not (has_tangent and damped_step(stepper, &curve.model.likelihood, sigma, 1)) or (
            stepper.distance < TANGENT_REACH
        ):
            break
    curve.rows.weight = <vec*>own.subject.frequency
    curve.rows.total_weight = own.subject.total_weight
    for g in range(curve.rows.groups):
        own.normal.rows.y[g] = curve.rows.y[g] - curve.rows.offset[g]
        own.mean[g] = curve.rows.offset[g] + own.offset[g]
    return has_tangent


cdef inline bint go_to_nearest(CurveSubject* own, const vec* weight) noexcept nogil:
    """Of the anchors, unless the present point is nearer."""
    cdef Curve* curve = own.stepper.curve
    cdef const double* nearest = curve.at
    cdef double square, least = mean_square(weight, curve, curve.rows.offset)
    cdef index i
    for i in range(ANCHORS):
        square = mean_square(weight, curve, own.anchor_values[i])
        if not square >= least:
            nearest, least = own.anchors[i], square
    return go_to(curve, nearest)


cdef inline bint refit_curve(void* model, const Refit* wanted, Description* out) noexcept nogil:
    cdef CurveSubject* own = <CurveSubject*>model
    cdef const vec* weight = wanted.weight
    cdef const vec* ratio = own.normal.inverse_ratio
    cdef index g
    if wanted.is_first and not go_to_nearest(own, weight):
        return False
    if wanted.is_wide and not wanted.is_first:
        for g in range(own.subject.groups):
            own.weight[g] = weight[g] * ratio[g] * ratio[g]
        weight = own.weight
    return follow(own, weight) and refit_normal(&own.normal, wanted, out)


cdef inline void open_curve_subject(
    CurveSubject* own, Stepper* stepper, const Settings* settings, bint has_wide_law
) noexcept nogil:
    """The caller then sets the offset."""
    cdef Curve* curve = stepper.curve
    cdef Subject* subject = &own.subject
    cdef index i, p = curve.p, groups = curve.rows.groups
    memset(subject, 0, sizeof(Subject))
    subject.model, subject.refit, subject.context = own, refit_curve, curve.context
    own.stepper = stepper
    subject.groups, subject.parameters = groups, p
    subject.frequency, subject.total_weight = curve.rows.weight, curve.rows.total_weight
    subject.is_signed, subject.has_wide_law = True, has_wide_law
    open_contest(&own.contest, settings, subject)
    open_normal_subject(&own.normal, &curve.model)
    own.normal.rows = curve.rows
    own.normal.rows.y, own.normal.rows.offset = new_vectors(curve.context, groups), NULL
    own.normal.theta = new_doubles(curve.context, p + 1)
    own.normal.directions = new_doubles(curve.context, packed(p))
    own.weight, own.vote = new_vectors(curve.context, groups), new_vectors(curve.context, groups)
    own.normal.offset = own.mean = new_vectors(curve.context, groups)
    for i in range(ANCHORS):
        own.anchors[i] = new_doubles(curve.context, p)
        own.anchor_values[i] = new_vectors(curve.context, groups)


cdef inline void find_votes(CurveSubject* own) noexcept nogil:
    cdef const Curve* curve = own.stepper.curve
    cdef Subject* subject = &own.subject
    cdef index g
    for g in range(subject.groups):
        own.weight[g] = curve.rows.y[g] * curve.response_unit
    subject.vote = subject.frequency
    if not curve.model.known_scale and withdraw_tied_votes(
        own.weight, subject.frequency, subject.groups,
        own.contest.mixture.settings.tied_share * subject.total_weight, own.vote,
    ):
        subject.vote = own.vote
    own.normal.vote = subject.vote


cdef inline void drop_anchor(CurveSubject* own, index which) noexcept nogil:
    """At the present point."""
    cdef const Curve* curve = own.stepper.curve
    cdef index g
    copy(own.anchors[which], curve.at, curve.p)
    for g in range(curve.rows.groups):
        own.anchor_values[which][g] = curve.rows.offset[g]


cdef inline void judge_curve(
    CurveSubject* own, const double* guess, double* theta, Trend* trend
) noexcept nogil:
    """The curve is at theta, a robust fit with its scale. That becomes a rough fit to the good
    rows, whose sigma is 0 if they leave it none."""
    cdef Curve* curve = own.stepper.curve
    cdef Contest* contest = &own.contest
    cdef vec reach = splat(contest.mixture.settings.start_cut * theta[curve.p])
    cdef index g
    find_votes(own)
    drop_anchor(own, 0)
    for g in range(curve.rows.groups):
        next_start(contest)[g] = where_less(
            vabs(curve.rows.y[g] - curve.rows.offset[g]), reach, splat(1), splat(0))
    add_start(contest)
    start_from_all_rows(contest)
    if go_to(curve, guess):
        follow(own, own.subject.frequency)
    drop_anchor(own, 1)

    find_best_account(contest)
    keep_good_rows(contest, own.subject.frequency, own.weight)
    trend.slope, theta[curve.p] = NAN, 0
    if go_to_nearest(own, own.weight) and follow(own, own.weight):
        theta[curve.p] = fit_kept_normal(&own.normal, contest, own.weight, trend)
        copy(theta, curve.at, curve.p)
