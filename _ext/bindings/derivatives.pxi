# Gradients and Hessians in the coefficients, from a design and each row's terms in eta.

from design.dataset cimport Array, read_group
from runtime.context cimport new_vectors
from runtime.linalg cimport packed
from simd.lanes cimport groups_of, index
from sums.products cimport TILE_COLUMNS, Block, vector_at
from sums.rows cimport Rows
from sums.sweep cimport Sweeper, new_sums, open_sweeper, sweep


def row_gradients(
    const double[:, :] design not None, const double[::1] slope not None, const double[::1] scale
):
    cdef index i, j, p = design.shape[1]
    cdef bint scaled = scale is not None
    cdef double[:, ::1] out = empty((design.shape[0], p + scaled))
    with nogil:
        for i in range(design.shape[0]):
            for j in range(p):
                out[i, j] = slope[i] * design[i, j] if slope[i] != 0 else 0
            if scaled:
                out[i, p] = scale[i]
    return out.base


def row_hessians(
    const double[:, :] design not None, const double[::1] h_eta_eta not None,
    const double[::1] h_eta_scale, const double[::1] h_scale_scale,
):
    cdef index i, j, k, p = design.shape[1]
    cdef bint scaled = h_eta_scale is not None
    cdef double[:, :, ::1] out = empty((design.shape[0], p + scaled, p + scaled))
    with nogil:
        for i in range(design.shape[0]):
            for j in range(p):
                for k in range(j + 1):
                    out[i, j, k] = (
                        h_eta_eta[i] * design[i, j] * design[i, k] if h_eta_eta[i] != 0 else 0)
                    out[i, k, j] = out[i, j, k]
                if scaled:
                    out[i, j, p] = h_eta_scale[i] * design[i, j] if h_eta_scale[i] != 0 else 0
                    out[i, p, j] = out[i, j, p]
            if scaled:
                out[i, p, p] = h_scale_scale[i]
    return out.base


cdef struct ProductsInput:
    index n
    Array design
    Array weights  # (n, 3)


cdef void fill_products(const void* parameters, const Rows* rows, Block* block) noexcept nogil:
    cdef const ProductsInput* source = <const ProductsInput*>parameters
    cdef index g, j, group
    for g in range(block.groups):
        group = block.first + g
        block.matrix_weight[g] = read_group(&source.weights, group, 0, source.n)
        block.border_weight[g] = read_group(&source.weights, group, 1, source.n)
        block.vector_weight[g] = read_group(&source.weights, group, 2, source.n)
        for j in range(rows.p):
            rows.z[group * rows.p + j] = read_group(&source.design, group, j, source.n)


def products(const double[:, :] design not None, const double[:, :] weights not None):
    cdef index i, j, n = design.shape[0], p = design.shape[1]
    cdef ProductsInput source = ProductsInput(
        n, Array(<const char*>&design[0, 0], design.strides[0], design.strides[1]),
        Array(<const char*>&weights[0, 0], weights.strides[1], weights.strides[0]),
    )
    cdef Host host = Host(None, None)
    cdef Sweeper sweeper
    cdef Rows rows
    rows.groups, rows.p, rows.stride, rows.intercept = groups_of(n), p, p, False
    rows.z = new_vectors(&host.context, rows.groups * p + TILE_COLUMNS)
    cdef double* sums = new_sums(&host.context, p)
    open_sweeper(&sweeper, &host.context, rows.groups, p)
    host.finish()
    with nogil:
        sweep(&sweeper, &rows, NULL, fill_products, &source, sums)
    host.finish()
    cdef double[:, ::1] out = empty((p + 1, p + 1))
    for i in range(p):
        out[p, i], out[i, p] = sums[packed(p) + i], sums[vector_at(p) + i]
        for j in range(i + 1):
            out[i, j] = out[j, i] = sums[packed(i) + j]
    return out.base
