# Admissibility across beta: a fit is not chosen if another beta of the same model shows it to be
# captured by a cloud of high leverage, or to have lost its hold on the data.

from families.family cimport Family
from fitting.beta_path cimport start_from_s_estimate
from fitting.path_state cimport BetaPath, Trial, restore_basis
from fitting.residuals cimport extra_squares, find_residuals, follows_cloud, least_cloud
from objective.divergences cimport Loss
from objective.regression cimport descend
from runtime.status cimport CAPTURED, COLLAPSED, CONVERGED
from simd.lanes cimport index, vec
from starts.adequacy cimport BOLD_GAIN, Adequacy, is_bolder, is_inadequate, is_outdone
from starts.leverage cimport mallows_rows
from starts.s_estimate cimport is_apart
from starts.search cimport ROUGH, Starts, admissibility, is_captured_from
from sums.rows cimport Rows

cdef extern from * nogil:
    # Times beta (p + 1): several times the squares that a robust rival saves by chance.
    const double CLEAR_TILT "8.0"


cdef inline bint is_captured(
    BetaPath* path, const Trial* fit, const Trial* rival, bint needs_gap
) noexcept nogil:
    """Whether `fit` follows a remote group that the rival rejects, and is worse on the other rows.

    For a location-scale family. The rival has the larger beta.
    """
    cdef const Rows* rows = &path.starts.rows
    cdef double absorbed = (fit.inlier_share - rival.inlier_share) * rows.total_weight
    if absorbed < least_cloud(rows) * (1 - 1e-9):  # allows for the rounding of the shares
        return False
    cdef vec* own = path.residuals[0]
    cdef vec* other = path.residuals[1]
    find_residuals(rows, fit.theta, fit.theta, own)
    find_residuals(rows, rival.theta, rival.theta, other)
    cdef Rows mallows = mallows_rows(&path.starts.leverage, rows)
    if not follows_cloud(rows, mallows.weight, own, other, absorbed, needs_gap):
        return False
    find_residuals(rows, fit.theta, rival.theta, own)
    return extra_squares(rows, own, other) > CLEAR_TILT * rival.beta * (rows.p + 1)


cdef inline void reject_captured(BetaPath* path, Trial* first, index count) noexcept nogil:
    """From the largest beta down, each fit meets the last one that was kept."""
    cdef bint ascending = first[0].beta < first[count - 1].beta
    cdef const Trial* rival = NULL
    cdef Trial* fit
    cdef index i
    for i in range(count):
        fit = first + (count - 1 - i if ascending else i)
        if fit.status != CONVERGED or fit.beta == 0:
            continue
        if rival != NULL and is_captured(path, fit, rival, False):
            fit.status = CAPTURED
        else:
            rival = fit


cdef inline void reject_outdone(
    const Family* family, Trial* first, index count, index p
) noexcept nogil:
    """Outside the location-scale families, each fit meets the one with the least capped loss."""
    cdef const Trial* best = NULL
    cdef index i
    for i in range(count):
        if first[i].status == CONVERGED and first[i].beta > 0 and (
            best == NULL or first[i].adequacy.capped_loss < best.adequacy.capped_loss
        ):
            best = first + i
    for i in range(count):
        if first[i].status == CONVERGED and first[i].beta > 0 and is_inadequate(
            family, &first[i].adequacy, &best.adequacy, p
        ):
            first[i].status = CAPTURED if first[i].beta < best.beta else COLLAPSED


cdef inline void reject_bold(const Rows* rows, Trial* first, index count) noexcept nogil:
    """From the least beta up, each fit meets the mildest, or the last one that clearly beat it."""
    cdef bint ascending = first[0].beta < first[count - 1].beta
    cdef const Adequacy* held = NULL
    cdef Trial* fit
    cdef index i
    for i in range(count):
        fit = first + (i if ascending else count - 1 - i)
        if fit.status != CONVERGED or fit.beta == 0:
            continue
        if held == NULL or held.capped_loss - fit.adequacy.capped_loss > BOLD_GAIN:
            held = &fit.adequacy
        elif is_bolder(&fit.adequacy, held, rows):
            fit.status = COLLAPSED


cdef inline void review_grid(BetaPath* path, Trial* first, index count) noexcept nogil:
    """Changes the status of the rejected fits. The trials are in order of beta, up or down."""
    restore_basis(path)
    if path.model.family.location_scale:
        reject_captured(path, first, count)
    else:
        reject_outdone(path.model.family, first, count, path.p)
        reject_bold(&path.starts.rows, first, count)


cdef inline bint is_pulled_by_cloud(const Starts* starts, const Trial* fit) noexcept nogil:
    """Outside the location-scale families. The rival is the MLE without the remote rows."""
    return starts.mallows_theta != NULL and (
        is_outdone(&fit.adequacy, &starts.mallows_adequacy, starts.rows.p)
        and is_captured_from(starts, fit.theta, starts.mallows_theta))


cdef inline void review_alone(BetaPath* path, Trial* fit, Trial* spare) noexcept nogil:
    """A fit at a given beta has no grid to answer to, so its robust start finds it a rival.

    The verdict becomes a warning, so it takes a cloud that stands clear of the other rows.
    """
    cdef Starts* starts = &path.starts
    cdef const Loss* loss = &starts.s_search.rival_loss
    if fit.status != CONVERGED:
        return
    if not path.model.family.location_scale:
        fit.status = admissibility(starts, &fit.adequacy)
        if fit.status == CONVERGED and is_pulled_by_cloud(starts, fit):
            fit.status = CAPTURED
    elif fit.beta < loss.power.value and is_apart(path.p, fit.theta, starts.thetas):
        restore_basis(path)
        start_from_s_estimate(path, spare.theta)
        if descend(&path.fit, &starts.rows, loss, spare.theta, ROUGH) == CONVERGED:
            spare.beta, spare.inlier_share = loss.power.value, path.fit.inlier_share
            if is_captured(path, fit, spare, True):
                fit.status = CAPTURED
