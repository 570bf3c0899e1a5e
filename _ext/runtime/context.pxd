# What a kernel borrows from its caller: memory, spare threads, and a chance to be interrupted.

from simd.lanes cimport index

ctypedef void (*SlabWork)(void* job, index slab) noexcept nogil

cdef enum:
    # Multiply-adds between two looks at the outside world: some tens of milliseconds.
    POLL_INTERVAL = 200000000


cdef struct Context:
    void* owner
    # Returns 64-byte-aligned memory that lives as long as the owner, or NULL once stopped.
    void* (*allocate)(void* owner, index size) noexcept nogil
    # NULL without spare threads. Otherwise runs the work on slabs 0 .. count - 1, in any order.
    void (*spread)(void* owner, SlabWork work, void* job, index count) noexcept nogil
    void (*poll)(void* owner) noexcept nogil
    index unpolled
    # Set by `allocate` or `poll`. Every loop then unwinds, and the results are discarded.
    bint stopped


cdef inline void* allocate(Context* context, index count, index size) noexcept nogil:
    return context.allocate(context.owner, count * size)


cdef inline double* new_doubles(Context* context, index count) noexcept nogil:
    return <double*>allocate(context, count, sizeof(double))


cdef inline void poll(Context* context, index work) noexcept nogil:
    context.unpolled += work
    if context.unpolled > POLL_INTERVAL:
        context.unpolled = 0
        context.poll(context.owner)


cdef inline void for_each_slab(
    Context* context, SlabWork work, void* job, index count, index work_per_slab
) noexcept nogil:
    cdef index slab
    if count > 1 and context.spread != NULL and not context.stopped:
        context.spread(context.owner, work, job, count)
        return
    for slab in range(count):
        if not context.stopped:
            work(job, slab)
            poll(context, work_per_slab)
