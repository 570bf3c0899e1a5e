# What a kernel borrows from its caller: memory, spare threads, and a chance to be interrupted.

from simd.lanes cimport LANES, index, vec

ctypedef void (*SlabWork)(void* job, index slab) noexcept nogil

cdef enum:
    POLL_INTERVAL = 200000000  # multiply-adds between two checks for Ctrl-C: tens of milliseconds
    ROW_WORK = 100  # about the multiply-adds that it takes to read a row and find its terms


cdef struct Context:
    void* owner
    # Returns 64-byte-aligned memory that lives as long as the owner, or NULL once stopped.
    void* (*allocate)(void* owner, index size) noexcept nogil
    # NULL without spare threads. Otherwise runs the work on slabs 0 .. count - 1, in any order.
    void (*run_in_parallel)(void* owner, SlabWork work, void* job, index count) noexcept nogil
    void (*check_interrupt)(void* owner) noexcept nogil
    index work_since_check
    # Set by an interrupt or a failed allocation. Every loop then unwinds, and no result is used.
    bint stopped


cdef inline void* allocate(Context* context, index count, index size) noexcept nogil:
    return context.allocate(context.owner, count * size)


cdef inline double* new_doubles(Context* context, index count) noexcept nogil:
    return <double*>allocate(context, count, sizeof(double))


cdef inline vec* new_vectors(Context* context, index count) noexcept nogil:
    return <vec*>allocate(context, count, LANES * sizeof(double))


cdef inline void poll(Context* context, index work) noexcept nogil:
    """Counts some multiply-adds, and checks for an interrupt once there have been enough."""
    context.work_since_check += work
    if context.work_since_check > POLL_INTERVAL:
        context.work_since_check = 0
        context.check_interrupt(context.owner)


cdef inline void for_each_slab(
    Context* context, SlabWork work, void* job, index count, index work_per_slab
) noexcept nogil:
    cdef index slab
    if count > 1 and context.run_in_parallel != NULL and not context.stopped:
        context.run_in_parallel(context.owner, work, job, count)
        return
    for slab in range(count):
        if not context.stopped:
            work(job, slab)
            poll(context, work_per_slab)
