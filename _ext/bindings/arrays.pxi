# Between NumPy arrays and the kernels' pointers.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer

from design.dataset cimport Array
from fitting.batch cimport Stack
from simd.lanes cimport index

import numpy as np

cdef object empty = np.empty, zeros = np.zeros
cdef object INDEX = np.dtype(np.intp), CODE = np.dtype(np.int8), FLAG = np.dtype(np.bool_)


cdef struct View:
    # Several times faster to get than a memoryview, which shows in a fit of ten microseconds.
    # The caller keeps the array alive.
    char* base
    index shape[4]
    index strides[4]


cdef View view_of(array, int ndim, index itemsize) except *:
    cdef Py_buffer buffer
    cdef View view
    cdef int axis
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    cdef bint expected = buffer.ndim == ndim and buffer.itemsize == itemsize
    view.base = <char*>buffer.buf
    if expected:
        for axis in range(ndim):
            view.shape[axis], view.strides[axis] = buffer.shape[axis], buffer.strides[axis]
    PyBuffer_Release(&buffer)
    if not expected:
        raise TypeError(f"the kernels need {ndim} axes of {itemsize}-byte items here")
    return view


cdef void* address_of(array) except NULL:
    """Of a contiguous array."""
    cdef Py_buffer buffer
    PyObject_GetBuffer(array, &buffer, 0)
    PyBuffer_Release(&buffer)
    return buffer.buf


cdef Stack stack_of(array, int ndim) except *:
    """For floats of shape (replicates or 1, n) or (replicates or 1, n, columns), or None."""
    if array is None:
        return Stack(Array(NULL, 0, 0), 0)
    cdef View view = view_of(array, ndim, sizeof(double))
    return Stack(
        Array(view.base, view.strides[1], view.strides[2] if ndim == 3 else 0),
        view.strides[0] if view.shape[0] > 1 else 0,
    )


cdef Array vector_of(const double[:] values) noexcept:
    if values.shape[0] == 0:
        return Array(NULL, 0, 0)
    return Array(<const char*>&values[0], values.strides[0], 0)
