# The search for a curve's basin, from a rough guess and among outliers.
#
# A track takes damped steps on Welsch's loss, whose width ends near the S-scale of the residuals.
# There are three kinds. A graduated track begins nearly as least squares, so that it feels a
# feature which the guess misses, and narrows step by step. A direct track ignores the outliers from
# the first. The third is graduated, without a run of the rows. Each runs from the guess, and then
# from points around it: a few, and many more while the best fit's residuals follow a pattern.
# Last come tracks from the best points of a scan between the bounds, where those are finite.
#
# The constants were tuned on the first four curves, and Eckerle4, of benchmarks/curves.py.

from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.string cimport memcmp, memcpy, memset

from curves.box cimport Box, correlation, load_responses, open_box, place_in_box, scan_box
from curves.damping cimport FIRST_DAMPING, Stepper, damped_step, distance_between
from curves.derivatives cimport find_tangent
from curves.function cimport Curve, bounded, go_to, try_point
from objective.divergences cimport DPD, Loss, make_loss
from objective.gaussian_passes cimport gaussian_weight, standard_residual
from runtime.context cimport new_doubles, new_vectors
from runtime.linalg cimport copy
from runtime.random cimport uniform
from simd.lanes cimport clamp, index, splat, total, vec
from starts.pilots cimport set_median_scale
from starts.s_estimate cimport WELSCH_POWER
from sums.rows cimport Rows, at_row

cdef enum TrackKind:
    GRADUATED
    DIRECT
    WITHOUT_RUN
    KINDS_OF_TRACK

cdef enum:
    UNANIMOUS_TRACKS = 4  # suffice if they all agree
    LEAST_TRACKS = 6  # otherwise; more find under 1% more good fits at 50 rows
    FEW_ROWS = 30  # with fewer, a pattern seldom shows, and rival basins are many
    TRACKS_FOR_FEW_ROWS = 9
    MOST_TRACKS = 60
    CONFIRMATIONS = 16  # of the best basin. Its pattern is then put down to the data or the curve.
    TRACK_STEPS = 25  # most take under 8; this many narrow the width to the rounding of exact data
    TRACK_PASSES = 2  # of reweighting in each step; more find fewer good fits
    POINTS_PER_SIDE = 64  # of the box, in one scan: about the calls of two tracks
    MOST_SCANS = 16  # they find one basin in a thousand, as of a narrow peak or a fast wave
    SCALE_STEPS = 3  # of Newton's, from the median residual: they leave under 1% of error

cdef extern from * nogil:
    const double FIRST_WIDTH "0.5"  # of the curve's extent: it takes in a feature that is misplaced
    const double LEAST_FIRST_WIDTH "3.0"  # in S-scales, as are the next two
    const double LAST_WIDTH "0.75"  # wider than the S-estimate's 0.58, which converges slowly
    const double JUDGING_WIDTH "1.2"
    const double NARROWING "0.4"  # in each step; a slower one finds no more
    const double TRACK_SETTLED "0.1"  # in widths: far inside a basin
    const double SAME_BASIN "0.12"  # in S-scales; fits that differ in one row are further apart
    const double RUN_SHARE "0.3"  # of the rows: room for a run of a fifth
    # Outliers in a run have one cause, so each costs less than a lone one, which costs 1.
    const double COST_IN_RUN "0.4"
    const double COST_OF_RUN "0.4"  # times log n, for the choice of its place
    const double SCATTER "1.2"  # in the log of a parameter: a guess is off by a factor of about 3
    const double SHARE_SHIFTED "0.6"  # of the points around the guess; the others are scaled
    # Correlations with the responses. A point of the box is worth a track from this share of the
    # best fit's, and scans go on while the best fit's leaves most of the variance.
    const double PROMISING_SHARE "0.8"
    const double TELLING_CORRELATION "0.7"
    const double CAPPED_RESIDUAL "2.0"  # in S-scales, so that an outlier counts as a large residual
    # A pattern is an autocorrelation that chance passes in 2% of fits, and that matters.
    const double PATTERN_QUANTILE "2.0"
    const double LEAST_PATTERN "0.1"


cdef struct CurveSearch:
    Curve* curve
    Stepper* stepper
    Box box
    Loss welsch  # of power 1, so that sigma is its width
    Loss s_loss
    const index* orders  # (predictors, n): the rows in the order of each predictor
    index predictors
    double* reach  # the change in each parameter that moves the guess by its own extent
    double* theta  # of the current track
    double* best  # ends with its S-scale, which is infinite until there is one
    vec* best_values
    vec* kept_weight
    index confirmations  # tracks that have since led to the same basin


cdef inline void open_search(CurveSearch* search, Stepper* stepper) noexcept nogil:
    cdef Curve* curve = stepper.curve
    search.curve, search.stepper = curve, stepper
    search.welsch, search.s_loss = make_loss(DPD, 1, NULL), make_loss(DPD, WELSCH_POWER, NULL)
    open_box(&search.box, curve)
    search.reach = new_doubles(curve.context, curve.p)
    search.theta = new_doubles(curve.context, curve.p + 1)
    search.kept_weight = new_vectors(curve.context, curve.rows.groups)
    search.best_values = new_vectors(curve.context, curve.rows.groups)


cdef inline double s_scale(CurveSearch* search) noexcept nogil:
    """Of the residuals at the current point. It solves the equation of starts/s_estimate.pxd, but
    for the scale alone, since a step in the parameters would cost calls."""
    cdef Curve* curve = search.curve
    cdef double* theta = curve.tangent_theta
    cdef index g, p = curve.p
    cdef vec r, weight, weights, squares, inverse_scale
    cdef double excess
    if set_median_scale(&curve.model, &curve.rows, curve.spare, theta):
        return theta[p]
    for _ in range(SCALE_STEPS):
        weights, squares, inverse_scale = splat(0), splat(0), splat(1 / theta[p])
        for g in range(curve.rows.groups):
            r = standard_residual(curve.rows.y[g], curve.rows.offset[g], inverse_scale)
            weight = curve.rows.weight[g] * gaussian_weight(&search.s_loss, r).value
            weights += weight
            squares += weight * r * r
        excess = 0.5 * (curve.rows.total_weight + p) - total(weights)
        theta[p] *= exp(excess / max(WELSCH_POWER * total(squares), fabs(excess) + 1e-300))
    return theta[p]


cdef inline bint is_in_best_basin(CurveSearch* search) noexcept nogil:
    cdef Curve* curve = search.curve
    cdef double scale = search.best[curve.p]
    return scale < INFINITY and SAME_BASIN > distance_between(
        curve, curve.rows.offset, search.best_values, &search.welsch, scale)


cdef inline double judged_loss(CurveSearch* search, const vec* values, double width) noexcept nogil:
    """Welsch's loss, less a discount for one run of rows that lie on one side of the curve.

    Without it, a peak gains by widening through part of a run of outliers on its flank.
    """
    cdef Curve* curve = search.curve
    cdef vec r, weight, losses = splat(0), inverse_width = splat(1 / width)
    cdef index g, i, k, row, n = curve.data.n
    cdef double loss, cost, above, below, saving = 0
    for g in range(curve.rows.groups):
        r = standard_residual(curve.rows.y[g], values[g], inverse_width)
        weight = gaussian_weight(&search.welsch, r).value
        curve.spare[g] = curve.rows.weight[g] * (splat(1) - weight)
        losses += curve.spare[g]
    for k in range(search.predictors):
        above = below = 0  # the savings of the best runs that end at this row
        for i in range(n):
            row = search.orders[k * n + i]
            loss, cost = at_row(curve.spare, row), COST_IN_RUN * at_row(curve.rows.weight, row)
            if at_row(curve.rows.y, row) > at_row(values, row):
                above, below = max(above + loss - cost, 0), max(below - cost, 0)
            else:
                above, below = max(above - cost, 0), max(below + loss - cost, 0)
            saving = max(saving, above, below)
    return total(losses) - max(saving - COST_OF_RUN * log(curve.rows.total_weight), 0)


cdef inline void compete(CurveSearch* search, double scale) noexcept nogil:
    """Makes the current point the best one, if it is better. `scale` is its S-scale.

    The S-scale alone would give up a few telling rows, such as the top of a peak, for a slightly
    closer fit to the others. So a wider loss judges, at the lesser of the two scales.
    """
    cdef Curve* curve = search.curve
    cdef double width = JUDGING_WIDTH * min(scale, search.best[curve.p])
    if search.best[curve.p] == INFINITY or (
        judged_loss(search, curve.rows.offset, width)
        < judged_loss(search, search.best_values, width)
    ):
        copy(search.best, curve.at, curve.p)
        memcpy(search.best_values, curve.rows.offset, curve.rows.groups * sizeof(vec))
        search.best[curve.p], search.confirmations = scale, 0


cdef inline bint settle(CurveSearch* search, bint graduated) noexcept nogil:
    """Takes damped steps from the current point, until the width is its last and they are short.

    Returns early, with False, if it joins the best fit's basin.
    """
    cdef Curve* curve = search.curve
    cdef Stepper* stepper = search.stepper
    cdef double scale, width = 0
    cdef index step
    stepper.damping = FIRST_DAMPING
    for step in range(TRACK_STEPS):
        scale = s_scale(search)
        if not find_tangent(curve, max(width, scale)):
            break
        if graduated and step == 0:
            width = max(FIRST_WIDTH * curve.extent, LEAST_FIRST_WIDTH * scale)
        width = max(width, LAST_WIDTH * scale)
        memset(stepper.held, 0, curve.p * sizeof(bint))
        damped_step(stepper, &search.welsch, width, TRACK_PASSES)
        go_to(curve, stepper.target)
        if is_in_best_basin(search):
            return False
        if width == LAST_WIDTH * scale and stepper.distance < TRACK_SETTLED:
            break
        width *= NARROWING if stepper.distance > TRACK_SETTLED else NARROWING * NARROWING
    return True


cdef inline bint settle_without_run(CurveSearch* search, index key) noexcept nogil:
    """Leaves out a run of rows along one predictor, which may be a run of outliers."""
    cdef Rows* rows = &search.curve.rows
    cdef Rows whole = rows[0]
    cdef double* weight = <double*>search.kept_weight
    cdef index i, n = search.curve.data.n, count = <index>(RUN_SHARE * n)
    cdef const index* order = search.orders + key % search.predictors * n
    # Multiples of the golden ratio spread evenly, however few are taken.
    cdef index first = <index>((key * 0.6180339887 % 1) * (n - count + 1))
    memcpy(weight, rows.weight, rows.groups * sizeof(vec))
    for i in range(first, first + count):
        rows.total_weight -= weight[order[i]]
        weight[order[i]] = 0
    rows.weight = search.kept_weight
    cdef bint is_new = rows.total_weight < 2 * rows.p or settle(search, True)
    rows.weight, rows.total_weight = whole.weight, whole.total_weight
    return is_new


cdef inline void follow_track(CurveSearch* search, index number) noexcept nogil:
    """From the current point."""
    cdef index kind = number % KINDS_OF_TRACK
    cdef bint is_new = kind != WITHOUT_RUN or settle_without_run(search, number // KINDS_OF_TRACK)
    if is_new and settle(search, kind == GRADUATED):
        compete(search, s_scale(search))
    else:
        search.confirmations += 1


cdef inline bint has_pattern(CurveSearch* search) noexcept nogil:
    """Whether the best fit's capped residuals resemble their neighbours' along some predictor."""
    cdef Curve* curve = search.curve
    cdef vec* capped = curve.spare
    cdef vec sums = splat(0), squares = splat(0), inverse_scale = splat(1 / search.best[curve.p])
    cdef const index* order
    cdef index g, i, k, n = curve.data.n
    cdef double products
    for g in range(curve.rows.groups):
        capped[g] = clamp(
            (curve.rows.y[g] - search.best_values[g]) * inverse_scale, CAPPED_RESIDUAL)
        sums += capped[g]
        squares += capped[g] * capped[g]
    cdef double centre = total(sums) ** 2 / n
    cdef double bound = max(PATTERN_QUANTILE / sqrt(n), LEAST_PATTERN) * (total(squares) - centre)
    for k in range(search.predictors):
        order, products = search.orders + k * n, 0
        for i in range(1, n):
            products += at_row(capped, order[i - 1]) * at_row(capped, order[i])
        if products - centre > bound:
            return True
    return False


cdef inline void scatter(CurveSearch* search, index key) noexcept nogil:
    """A point around the guess. Most parameters move by a factor. One whose reach is small beside
    it may be a position, and may move by that reach."""
    cdef Curve* curve = search.curve
    cdef double guess, share, way
    cdef index j
    for j in range(curve.p):
        guess = curve.function.start[j]
        share, way = uniform((key << 20) + 2 * j), uniform((key << 20) + 2 * j + 1)
        if guess == 0 or (way < SHARE_SHIFTED and search.reach[j] < 0.5 * fabs(guess)):
            guess += 2 * SCATTER * (2 * share - 1) * (search.reach[j] or 1)
        else:
            guess *= exp(SCATTER * (2 * share - 1))
        search.theta[j] = bounded(curve, j, guess)


cdef inline void restore_signs(CurveSearch* search) noexcept nogil:
    """A width that enters only as its square keeps the sign of the guess."""
    cdef Curve* curve = search.curve
    cdef index j
    for j in range(curve.p):
        if search.best[j] * curve.function.start[j] < 0:
            search.best[j] = -search.best[j]
            if not try_point(curve, search.best) or memcmp(
                curve.trial, search.best_values, curve.rows.groups * sizeof(vec)
            ):
                search.best[j] = -search.best[j]


cdef inline bint is_finished(CurveSearch* search, index tracks) noexcept nogil:
    cdef index least = UNANIMOUS_TRACKS if search.confirmations == tracks - 1 else LEAST_TRACKS
    if tracks < (TRACKS_FOR_FEW_ROWS if search.curve.data.n < FEW_ROWS else least):
        return False
    return search.confirmations >= CONFIRMATIONS or not has_pattern(search)


cdef inline void track_from(CurveSearch* search, const double* point) noexcept nogil:
    if go_to(search.curve, point):
        follow_track(search, GRADUATED)


cdef inline void search_box(CurveSearch* search) noexcept nogil:
    """From its middle, where SciPy's curve_fit begins, and then from what the scans find."""
    cdef Box* box = &search.box
    cdef index scan, side, count = POINTS_PER_SIDE * box.sides
    load_responses(box)
    place_in_box(box, 0)
    track_from(search, box.point)
    for scan in range(MOST_SCANS):
        scan_box(box, 1 + scan * count, count)
        for side in range(2):
            if box.strength[side] > max(PROMISING_SHARE * correlation(box, search.best_values), 0):
                track_from(search, box.found[side])
        if search.curve.context.stopped or (
            correlation(box, search.best_values) > TELLING_CORRELATION and not has_pattern(search)
        ):
            return


cdef inline void search_curve(CurveSearch* search, double* theta) noexcept nogil:
    """The curve is at the guess, with its tangent. Leaves the best point and its scale in theta."""
    cdef Curve* curve = search.curve
    cdef index j, track
    search.best, search.confirmations, theta[curve.p] = theta, 0, INFINITY
    for j in range(curve.p):
        search.reach[j] = fabs(curve.unit[j]) * curve.extent
    for track in range(MOST_TRACKS):
        if track < KINDS_OF_TRACK:
            copy(search.theta, curve.function.start, curve.p)
        else:
            scatter(search, track)
        if go_to(curve, search.theta):
            follow_track(search, track)
        if curve.context.stopped or is_finished(search, track + 1):
            break
    if search.box.sides and not curve.context.stopped:
        search_box(search)
    restore_signs(search)
