# What the caller asks of every model: the points of a path along beta, and what to measure at each.
# bindings/plan.pxi fills it in.

from families.family cimport Family
from objective.divergences cimport Loss
from objective.statistics cimport Request
from rule.settings cimport Settings
from simd.lanes cimport index


cdef enum Start:
    ROBUST
    LOWEST
    LIKELIHOOD
    GIVEN


cdef struct PathPoint:
    Loss loss
    index slot  # in the output
    bint begins_grid  # otherwise it may start from the point before it
    bint is_reviewed  # see review.pxd
    const Request* requests


cdef struct PathPlan:
    const PathPoint* points
    index count
    index requests  # per point
    bint needs_jacobian  # some request is for TOTAL_VARIANCE
    const Family* gaussian  # see `Model`
    Start start
    bint is_guarded  # a fit that is not admissible then fails
    const double* given  # the user's coefficients, then the dispersion or those of log sigma

    # For beta="auto", whose one point has the mild beta
    bint is_automatic
    Settings settings
    # The laws that the accounts may have
    const Family* narrow  # the family named, in a form that can be compared with the wider one
    const Family* wide  # or NULL; the Gaussian's is itself, with a trend in sigma


cdef inline bint searches_for_starts(const PathPlan* plan) noexcept nogil:
    return plan.start == ROBUST or plan.start == LOWEST
