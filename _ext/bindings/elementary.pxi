# The vector functions on their own, so that tests can measure their accuracy.

from design.dataset cimport Array, read_group
from simd.lanes cimport groups_of, index, vec
from simd.vecmath cimport Exponential, exp_pair, exp_weight, quick_exp2, vlog, vlog1p
from sums.rows cimport store_group


cdef int apply_elementary(str name, vec x, vec* out) except -1:
    cdef Exponential raised
    if name == "exp":
        out[0] = exp_pair(x).value
    elif name == "expm1":
        out[0] = exp_pair(x).less_one
    elif name == "exp_weight":
        out[0] = exp_weight(x).value
    elif name == "expm1_weight":
        out[0] = exp_weight(x).less_one
    elif name == "quick_exp2":
        quick_exp2(1, &x, &raised)
        out[0] = raised.value
    elif name == "log":
        out[0] = vlog(x)
    elif name == "log1p":
        out[0] = vlog1p(x)
    else:
        raise KeyError(name)
    return 0


def elementary(str name, const double[:] x not None):
    cdef Array source = vector_of(x)
    cdef index g, n = x.shape[0]
    cdef double[::1] out = empty(n)
    cdef vec values
    for g in range(groups_of(n)):
        apply_elementary(name, read_group(&source, g, 0, n), &values)
        store_group(&out[0], g, n, values)
    return out.base
