# What a kernel borrows from its caller: memory, spare threads, and a chance to be interrupted.

from simd.lanes cimport index

ctypedef void (*SlabWork)(void* job, index slab) noexcept nogil

cdef enum:
    # Multiply-adds between two looks at the outside world: some tens of milliseconds.
    POLL_INTERVAL = 200000000


cdef struct Crew:
    void* owner
    # Returns 64-byte-aligned memory that lives as long as the owner, or NULL once stopped.
    void* (*allocate)(void* owner, index size) noexcept nogil
    # NULL without spare threads. Otherwise runs the work on slabs 0 .. count - 1, in any order.
    void (*spread)(void* owner, SlabWork work, void* job, index count) noexcept nogil
    void (*poll)(void* owner) noexcept nogil
    index unpolled
    # Set by `allocate` or `poll`. Every loop then unwinds, and the results are discarded.
    bint stopped


cdef inline void* take(Crew* crew, index count, index size) noexcept nogil:
    return crew.allocate(crew.owner, count * size)


cdef inline double* doubles(Crew* crew, index count) noexcept nogil:
    return <double*>take(crew, count, sizeof(double))


cdef inline void charge(Crew* crew, index work) noexcept nogil:
    crew.unpolled += work
    if crew.unpolled > POLL_INTERVAL:
        crew.unpolled = 0
        crew.poll(crew.owner)


cdef inline void for_each_slab(
    Crew* crew, SlabWork work, void* job, index count, index work_per_slab
) noexcept nogil:
    cdef index slab
    if count > 1 and crew.spread != NULL and not crew.stopped:
        crew.spread(crew.owner, work, job, count)
        return
    for slab in range(count):
        if not crew.stopped:
            work(job, slab)
            charge(crew, work_per_slab)
