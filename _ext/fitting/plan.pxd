# What the caller asks of every model: the points of a path along beta, and what to measure at each.
# bindings/plan.pxi fills it in.

from families.family cimport Family
from objective.divergences cimport Loss
from objective.statistics cimport Request
from simd.lanes cimport index


cdef enum Start:
    ROBUST
    LOWEST
    LIKELIHOOD
    GIVEN


cdef enum Review:
    # What follows the fit at a point: see review.pxd.
    NO_REVIEW
    GRID  # of the fits since the beginning of its grid
    ALONE


cdef struct PathPoint:
    Loss loss
    index slot  # in the output
    bint begins_grid  # otherwise it may start from the point before it
    Review review
    const Request* requests


cdef struct PathPlan:
    const PathPoint* points
    index count
    index requests  # per point
    bint needs_jacobian  # some request is for TOTAL_VARIANCE
    const Family* gaussian  # see `Model`
    Start start
    const double* given  # the user's coefficients, then the dispersion or those of log sigma
    # For beta="auto", the leading points are the grid that it chooses from. Otherwise this is 0.
    index grid_size
    bint may_model_variance
    bint is_guarded  # otherwise every minimum that is not degenerate stands, as published


cdef inline bint searches_for_starts(const PathPlan* plan) noexcept nogil:
    return plan.start == ROBUST or plan.start == LOWEST
