# What the optimiser asks of the function that it minimises. It knows nothing else of the model.
#
# A point `theta` is an array that only the objective interprets. Directions, scores and Hessians
# are in local coordinates that the objective chooses, such that 1 is a long step in any of them.

from runtime.context cimport Context
from runtime.status cimport Status
from simd.lanes cimport index


cdef struct Evaluation:
    double loss
    double scale  # the width of the fitted law, which the loss and the coordinates are relative to
    double* hessian  # packed. The optimiser factorises it in place.
    double* score  # minus the gradient


cdef struct Step:
    bint exists  # its matrix is positive definite
    double size  # the largest entry of the direction
    double decrement  # twice the fall of the loss that it predicts


cdef struct StepRules:
    double radius  # of the first trust region
    double flat_size  # a shorter fallback step, where Newton's fails, shows a flat loss
    # The fallback minimises a bound on the loss. It is then taken whole, and needs no Hessian.
    bint fallback_majorises
    bint convex  # so that steps may be stretched with no risk of leaving the basin
    index diverging_coordinates  # this many leading coordinates can run to infinity


cdef struct Objective:
    void* model
    Context* context
    index coordinates
    index theta_length
    double total_weight  # the loss is a sum of this many terms, each near 1 in size
    StepRules rules

    # Makes theta the current point. RUNNING, unless the model degenerates there.
    Status (*move_to)(void* model, double* theta) noexcept nogil
    void (*evaluate)(void* model, const double* theta, Evaluation* out) noexcept nogil
    # A step that does not need a positive definite Hessian. Sets the loss and the scale too.
    Step (*fallback_step)(
        void* model, const double* theta, double* direction, Evaluation* out
    ) noexcept nogil
    # Whether this Newton step is short enough to stay in its basin.
    bint (*is_safe)(void* model, const double* direction, double decrement) noexcept nogil
    void (*advance)(
        void* model, double* theta, const double* direction, double length
    ) noexcept nogil
    void (*bisect)(void* model, double* theta, const double* other) noexcept nogil
    # The loss `now`, relative to the scale of an earlier evaluation.
    double (*loss_at_scale)(void* model, const Evaluation* now, double scale) noexcept nogil
    # The rounding of a step from the current point.
    double (*step_noise)(void* model, const double* theta) noexcept nogil
    # What the last evaluated point would be as a minimum: CONVERGED, or why it is of no use.
    Status (*verdict)(void* model, const double* theta) noexcept nogil
