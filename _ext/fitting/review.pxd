# Doubts about a fit, which change nothing in it. A single fit at a given beta warns of them. In a
# guarded selection they say only that the rule should look at the data.

from fitting.path_state cimport BetaPath, Trial, restore_basis
from runtime.status cimport CAPTURED, CONVERGED
from starts.adequacy cimport is_outdone
from starts.s_estimate cimport is_apart, is_tilted
from starts.search cimport Starts, admissibility, is_captured_from


cdef inline void review(BetaPath* path, Trial* fit) noexcept nogil:
    """Its rival is its robust start: the S-estimate, or the MLE without the remote rows."""
    cdef Starts* starts = &path.starts
    if fit.status != CONVERGED or fit.beta == 0:
        return
    if path.model.family.location_scale:
        if is_apart(path.p, fit.theta, starts.thetas):
            restore_basis(path)
            if path.plan.count > 1 or is_tilted(
                &starts.s_search, &starts.rows, fit.theta, starts.thetas
            ):
                fit.status = CAPTURED
        return
    fit.status = admissibility(starts, &fit.adequacy)
    if fit.status == CONVERGED and starts.mallows_theta != NULL and (
        is_outdone(&fit.adequacy, &starts.mallows_adequacy, path.p)
        and is_captured_from(starts, fit.theta, starts.mallows_theta)
    ):
        fit.status = CAPTURED
