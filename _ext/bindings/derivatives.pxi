# Gradients and Hessians in the coefficients, from a design and each row's terms in eta.

from design.dataset cimport Array, read_group
from runtime.context cimport new_vectors
from runtime.linalg cimport packed
from simd.lanes cimport groups_of, index, splat
from sums.products cimport TILE_COLUMNS, Block
from sums.rows cimport Rows
from sums.sweep cimport Sweeper, new_sums, open_sweeper, sweep


cdef inline double weighted(double weight, double left, double right) noexcept nogil:
    """A row without weight gives 0, even if its design overflows."""
    return weight * left * right if weight != 0 else 0


def row_gradients(
    const double[:, :] design not None, index p, const double[::1] slope not None,
    const double[::1] scale_slope not None,
):
    cdef index i, j
    cdef double[:, ::1] out = empty((design.shape[0], design.shape[1]))
    with nogil:
        for i in range(design.shape[0]):
            for j in range(design.shape[1]):
                out[i, j] = weighted(slope[i] if j < p else scale_slope[i], design[i, j], 1)
    return out.base


def row_hessians(
    const double[:, :] design not None, index p, const double[::1] h_eta_eta not None,
    const double[::1] h_eta_scale not None, const double[::1] h_scale_scale not None,
):
    cdef index i, j, k, size = design.shape[1]
    cdef double second
    cdef double[:, :, ::1] out = empty((design.shape[0], size, size))
    with nogil:
        for i in range(design.shape[0]):
            for j in range(size):
                for k in range(j + 1):
                    second = h_eta_scale[i] if k < p else h_scale_scale[i]
                    out[i, j, k] = out[i, k, j] = weighted(
                        h_eta_eta[i] if j < p else second, design[i, j], design[i, k])
    return out.base


cdef struct ProductsInput:
    index n
    Array design  # without a base where the rows hold it already
    Array weights


cdef void fill_products(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    cdef const ProductsInput* source = <const ProductsInput*>parameters
    cdef index g, j, group
    for g in range(block.groups):
        group = block.first + g
        block.matrix_weight[g] = read_group(&source.weights, group, 0, source.n)
        block.border_weight[g] = block.vector_weight[g] = splat(0)
        for j in range(0 if source.design.base == NULL else rows.p):
            rows.z[group * rows.p + j] = read_group(&source.design, group, j, source.n)


cdef object products_of(Sweeper* sweeper, const Rows* rows, ProductsInput source, double* sums):
    cdef index i, j, p = rows.p
    cdef double[:, ::1] out = empty((p, p))
    sweep(sweeper, rows, NULL, fill_products, &source, sums)
    for i in range(p):
        for j in range(i + 1):
            out[i, j] = out[j, i] = sums[packed(i) + j]
    return out.base


def products(const double[:, :] design not None, const double[:] weights not None):
    cdef index n = design.shape[0], p = design.shape[1]
    if not (n and p):
        return zeros((p, p))
    cdef Array columns = Array(<const char*>&design[0, 0], design.strides[0], design.strides[1])
    cdef Host host = Host(None, None)
    cdef Sweeper sweeper
    cdef Rows rows
    rows.groups, rows.p, rows.q, rows.stride, rows.intercept = groups_of(n), p, 0, p, False
    rows.z = new_vectors(&host.context, rows.groups * p + TILE_COLUMNS)
    cdef double* sums = new_sums(&host.context, p)
    open_sweeper(&sweeper, &host.context, rows.groups, p)
    host.finish()
    found = products_of(&sweeper, &rows, ProductsInput(n, columns, vector_of(weights)), sums)
    host.finish()
    return found
