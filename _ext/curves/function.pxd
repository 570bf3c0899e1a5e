# A curve on its rows: the values of the user's function at the current point, and at one trial
# point. Calls are the main cost, so neither is ever computed twice.
#
# theta holds the p parameters and then sigma. The rows are those of a Gaussian regression, the
# tangent model, whose offset is the curve and whose design is the Jacobian. So the regression's
# passes give all of the sums.

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs
from libc.string cimport memcmp, memset

from design.basis cimport Basis
from design.dataset cimport Dataset
from families.family cimport Family
from objective.model cimport Model, open_model
from runtime.context cimport Context, allocate, new_doubles, new_vectors
from runtime.linalg cimport copy, packed
from simd.lanes cimport groups_of, index, vec
from sums.products cimport TILE_COLUMNS
from sums.rows cimport Rows
from sums.sweep cimport Sweeper, open_sweeper


cdef struct UserFunction:
    void* owner
    # Each returns whether it gave finite numbers, which are in the units of the rows.
    bint (*values)(void* owner, const double* theta, vec* out) noexcept nogil
    bint (*jacobian)(void* owner, const double* theta, vec* design) noexcept nogil  # or NULL
    const double* start  # the user's guess, which also tells the size of each parameter
    const double* lower  # it is never called beyond these
    const double* upper


cdef struct Curve:
    UserFunction function
    Context* context
    index p
    Rows rows  # the offset holds the values at `at`
    double response_unit  # of the rows, in the user's units
    double* at
    vec* trial  # the values at `trial_at`
    double* trial_at
    vec* spare  # one value per row
    double* probe  # a theta

    # Set by derivatives.pxd
    bint has_tangent
    double* unit  # a column of the design is the derivative times this; 0 if that vanishes
    double* step  # of the next forward difference
    double* span  # over which each derivative is expected to stay about the same
    double precision  # of the function's values, relative to their magnitude
    double magnitude  # these two are of the values, without the wild rows
    double extent
    double ceiling  # larger values are far beyond the responses
    vec* axis_seconds  # laid out as the design: the second differences along each parameter
    double* curvature  # packed: the second derivatives, summed with the rows' scores

    # What the regression's code expects to find
    Dataset data
    Basis basis
    Sweeper sweeper
    Model model
    double* tangent_theta  # the current point in the tangent model: zeros, and then sigma


cdef inline double* new_zeros(Context* context, index count) noexcept nogil:
    cdef double* values = new_doubles(context, count)
    if values != NULL:
        memset(values, 0, count * sizeof(double))
    return values


cdef inline void open_curve(
    Curve* curve, Context* context, const Family* gaussian, index n, index p
) noexcept nogil:
    """The struct holds zeros, but for the function. The caller then fills in y and the weights."""
    cdef Rows* rows = &curve.rows
    cdef index j, groups = groups_of(n)
    curve.context, curve.p, curve.precision = context, p, DBL_EPSILON
    rows.groups, rows.p, rows.stride = groups, p, p
    rows.z = new_vectors(context, groups * p + TILE_COLUMNS)
    rows.y, rows.weight = new_vectors(context, groups), new_vectors(context, groups)
    rows.offset, curve.trial = new_vectors(context, groups), new_vectors(context, groups)
    curve.spare, curve.curvature = new_vectors(context, groups), new_doubles(context, packed(p))
    curve.at, curve.trial_at = new_doubles(context, p), new_doubles(context, p)
    curve.probe, curve.tangent_theta = new_doubles(context, p + 1), new_zeros(context, p + 1)
    curve.unit, curve.step = new_zeros(context, p), new_zeros(context, p)
    curve.span = new_zeros(context, p)

    curve.data.context, curve.data.family, curve.data.n, curve.data.live = context, gaussian, n, n
    curve.data.typical = 1
    curve.basis.data, curve.basis.sweeper, curve.basis.rows = &curve.data, &curve.sweeper, rows[0]
    curve.basis.noise = new_zeros(context, p)
    open_sweeper(&curve.sweeper, context, groups, p)
    open_model(&curve.model, &curve.basis, gaussian, p)
    if context.stopped:
        return
    memset(rows.z, 0, (groups * p + TILE_COLUMNS) * sizeof(vec))
    for j in range(p):
        curve.at[j] = curve.trial_at[j] = NAN


cdef inline bint is_same_point(const Curve* curve, const double* a, const double* b) noexcept nogil:
    return a[0] == b[0] and memcmp(a, b, curve.p * sizeof(double)) == 0


cdef inline bint is_allowed(const Curve* curve, index j, double value) noexcept nogil:
    return curve.function.lower[j] <= value <= curve.function.upper[j] and value - value == 0


cdef inline double bounded(const Curve* curve, index j, double value) noexcept nogil:
    return min(max(value, curve.function.lower[j]), curve.function.upper[j])


cdef inline double typical_size(const Curve* curve, index j) noexcept nogil:
    """Of a parameter. It is 0 where the start gives no hint."""
    cdef double guess = fabs(curve.function.start[j])
    return max(guess, fabs(curve.at[j])) if guess else 0


cdef inline bint call(Curve* curve, const double* theta, vec* out) noexcept nogil:
    cdef index j
    for j in range(curve.p):
        if not is_allowed(curve, j, theta[j]):
            return False
    return not curve.context.stopped and curve.function.values(curve.function.owner, theta, out)


cdef inline void forget_trial(Curve* curve) noexcept nogil:
    curve.trial_at[0] = NAN


cdef inline bint try_point(Curve* curve, const double* theta) noexcept nogil:
    """Whether the curve is finite at theta. If so, `trial` holds its values."""
    if is_same_point(curve, theta, curve.trial_at):
        return True
    forget_trial(curve)
    if not call(curve, theta, curve.trial):
        return False
    copy(curve.trial_at, theta, curve.p)
    return True


cdef inline bint go_to(Curve* curve, const double* theta) noexcept nogil:
    """Makes theta the current point, if the curve is finite there."""
    if is_same_point(curve, theta, curve.at):
        return True
    if not try_point(curve, theta):
        return False
    curve.rows.offset, curve.trial = curve.trial, curve.rows.offset
    curve.at, curve.trial_at = curve.trial_at, curve.at
    curve.has_tangent = False
    return True
