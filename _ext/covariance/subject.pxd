# A location and a covariance as the rule's subject.
#
# The law named is the normal, and the wider one is Student's. Each row is described by its density
# under the fit to the other rows, since in many dimensions a row holds itself in. Its residual is
# the root of the deviance of its distance. A group is a second cloud of the good rows' shape.

from libc.math cimport M_PI, lgamma, log, sqrt
from libc.string cimport memset

from covariance.ellipsoid cimport (
    Ellipsoid, copy_ellipsoid, log_determinant, open_ellipsoid, to_normal
)
from covariance.moments cimport Moments, fit_members, measure
from covariance.points cimport Points, project_points
from covariance.search cimport Cut, Search
from rule.accounts cimport (
    Contest, add_start, find_best_account, keep_good_rows, next_start, open_contest,
    start_from_all_rows,
)
from rule.settings cimport Settings
from rule.subject cimport Description, Refit, Subject
from runtime.context cimport new_doubles, new_vectors
from runtime.linalg cimport dot, packed
from simd.lanes cimport index, splat, total, vec, vmax, vmin, vsqrt, where_less, where_zero
from simd.vecmath cimport HALF_LOG_TWO_PI, vlog

cdef enum:
    FIRST_WIDE_STEPS = 2  # of Student's EM, which then goes on with that of the account

cdef extern from * nogil:
    const double LEAST_ROOM "1e-9"  # of the determinant without a row, over that with it
    const double LARGEST_DISTANCE "1e250"  # squared


cdef struct CloudSubject:
    Subject subject
    Contest contest
    Moments* moments
    Points* points  # its members and distances are those of the last fit
    const Ellipsoid* bulk  # where each account's first fit begins
    Ellipsoid shape
    double* centre  # of a group; then scratch
    double* direction


cdef inline bint fit_cloud(CloudSubject* own, const vec* weight, bint is_wide) noexcept nogil:
    """One step from the last distances. Student's law weighs far rows down."""
    cdef Points* points = own.points
    cdef double tail = own.contest.mixture.settings.tail_degrees
    cdef vec count = splat(0)
    cdef index g
    for g in range(points.groups):
        points.member[g] = weight[g]
        if is_wide:
            points.member[g] *= splat(tail + points.p) / (tail + points.distance[g])
        count += points.member[g]
    points.member_weight = total(count)
    if not fit_members(own.moments, points, &own.shape, True):
        return False
    measure(own.moments, points, &own.shape)
    return not own.moments.context.stopped


cdef inline vec own_weight(vec weight, vec frequency) noexcept nogil:
    """The part of a row's weight that one copy of it has."""
    return weight / vmax(frequency, splat(1))


cdef inline void describe_cloud(
    CloudSubject* own, const Refit* wanted, Description* out
) noexcept nogil:
    """A new row's law, given a fit to n normal ones, is Student's on n - p degrees of freedom."""
    cdef const Points* points = own.points
    cdef double p = points.p, fitted = points.member_weight
    cdef vec count = splat(0), fourth = splat(0), used, others, room, distance, growth, deviance
    cdef index g
    for g in range(points.groups):
        count += wanted.weight[g]
    cdef double rows = total(count), degrees = max(rows - 1 - p, 1.0)
    cdef double inflation = (rows + 1) / degrees
    if wanted.is_wide:
        degrees = 1 / (1 / degrees + 1 / own.contest.mixture.settings.tail_degrees)
    cdef double top = lgamma(0.5 * (degrees + p)) - lgamma(0.5 * degrees) - 0.5 * (
        p * log(degrees * M_PI * inflation) + log_determinant(&own.shape))
    for g in range(points.groups):
        distance = vmin(points.distance[g], splat(LARGEST_DISTANCE))
        fourth += wanted.weight[g] * vmin(distance, splat(rows)) * vmin(distance, splat(rows))
        used = own_weight(points.member[g], points.weight[g])
        others = splat(1) / vmax(fitted - used, splat(LEAST_ROOM))
        room = vmax(1 - used * distance * others, splat(LEAST_ROOM))
        distance *= (fitted * fitted / inflation) * others * others / room
        growth = vlog(1 + distance * (1 / degrees))
        deviance = (degrees + p) * (growth - log(1 + p / degrees)) - p * vlog(
            vmax(distance * (1 / p), splat(1)))
        deviance = vmax(where_less(distance, splat(p), splat(0), deviance), splat(0))
        out.residual[g] = vsqrt(deviance)
        out.saturated[g] = top + 0.5 * (deviance - vlog(room) - (degrees + p) * growth)
        out.leverage[g] = out.distance[g] = splat(0)
    # Mardia's kurtosis
    out.dispersion_score = (total(fourth) / rows - p * (p + 2) * (rows - 1) / (rows + 1)) / sqrt(
        8 * p * (p + 2) / rows)


cdef inline bint refit_cloud(void* model, const Refit* wanted, Description* out) noexcept nogil:
    cdef CloudSubject* own = <CloudSubject*>model
    if wanted.is_first:
        copy_ellipsoid(&own.shape, own.bulk)
        measure(own.moments, own.points, &own.shape)
    for _ in range(FIRST_WIDE_STEPS if wanted.is_first and wanted.is_wide else 1):
        if not fit_cloud(own, wanted.weight, wanted.is_wide):
            return False
    describe_cloud(own, wanted, out)
    return True


cdef inline void measure_from_group(
    CloudSubject* own, const vec* weight, double group_weight, vec* out
) noexcept nogil:
    """Squared distances from the group's mean, in the metric of the last fit."""
    cdef const Points* points = own.points
    cdef vec moment
    cdef index g, j, p = points.p
    for j in range(p):
        moment = splat(0)
        for g in range(points.groups):
            moment += weight[g] * points.x[g * p + j]
        own.centre[j] = total(moment) / group_weight - own.shape.location[j]
    for j in range(p):
        own.direction[j] = dot(own.shape.whitening + packed(j), own.centre, j + 1)
    to_normal(&own.shape, own.direction, own.centre)
    project_points(points, own.centre, out)
    cdef double shift = dot(own.direction, own.direction, p) + 2 * dot(
        own.centre, own.shape.location, p)
    for g in range(points.groups):
        out[g] = vmax(points.distance[g] - 2 * out[g] + shift, splat(0))
        out[g] = vmin(out[g], splat(LARGEST_DISTANCE))


cdef inline bint fit_second_cloud(void* model, const vec* weight, vec* log_density) noexcept nogil:
    cdef CloudSubject* own = <CloudSubject*>model
    cdef const Points* points = own.points
    cdef vec count = splat(0), squares = splat(0), stretch
    cdef index g
    for g in range(points.groups):
        count += weight[g]
    cdef double rows = total(count), least = own.contest.mixture.settings.least_width
    if not rows > 1:
        return False
    measure_from_group(own, weight, rows, log_density)
    for g in range(points.groups):
        stretch = splat(rows) / (rows - own_weight(weight[g], points.weight[g]))
        log_density[g] *= stretch * stretch
        squares += weight[g] * log_density[g]
    cdef double variance = max(total(squares) / (rows * points.p), least * least)
    cdef double top = -points.p * (HALF_LOG_TWO_PI + 0.5 * log(variance)) - 0.5 * log_determinant(
        &own.shape)
    for g in range(points.groups):
        log_density[g] = top - (0.5 / variance) * log_density[g]
    return variance < LARGEST_DISTANCE


cdef inline void open_cloud_subject(
    CloudSubject* own, const Settings* settings, Moments* moments, Points* points
) noexcept nogil:
    cdef Subject* subject = &own.subject
    own.moments, own.points = moments, points
    memset(subject, 0, sizeof(Subject))
    subject.model, subject.refit, subject.fit_group = own, refit_cloud, fit_second_cloud
    subject.context, subject.groups, subject.parameters = moments.context, points.groups, points.p
    subject.frequency = subject.vote = points.weight
    subject.has_wide_law, subject.group_parameters = True, points.p + 2
    open_contest(&own.contest, settings, subject)
    open_ellipsoid(&own.shape, moments.context, points.p)
    own.centre = new_doubles(moments.context, points.p)
    own.direction = new_doubles(moments.context, points.p)


cdef inline void start_from_members(CloudSubject* own, const Cut* cut) noexcept nogil:
    """Those on the near side of the cut, unless that is NULL."""
    cdef const Points* points = own.points
    cdef vec* start = next_start(&own.contest)
    cdef vec is_member
    cdef index g
    if cut != NULL:
        project_points(points, cut.normal, start)
    for g in range(points.groups):
        is_member = where_less(points.member[g], points.weight[g], splat(0), splat(1))
        start[g] = is_member if cut == NULL else where_less(
            splat(cut.offset), start[g], splat(0), is_member)
    add_start(&own.contest)


cdef inline void judge_cloud(
    CloudSubject* own, const Search* search, const Ellipsoid* bulk
) noexcept nogil:
    """The members are the search's bulk. They become the best account's good rows."""
    cdef Points* points = own.points
    own.bulk, own.subject.total_weight = bulk, points.total_weight
    start_from_members(own, NULL)
    if search.cut_count:
        start_from_members(own, &search.cuts[0])
        start_from_members(own, &search.cuts[search.cut_count - 1])
    start_from_all_rows(&own.contest)
    find_best_account(&own.contest)
    points.member_weight = keep_good_rows(&own.contest, points.weight, points.member)
