# The Python side of a `Context`: memory, threads and interrupts.

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    ALIGNMENT = 64
    HUGE_BLOCK = 1 << 22


@cython.final
cdef class _Slabs:
    """One parallel sweep. Every thread that calls it claims slabs until none is left."""

    cdef SlabWork work
    cdef void* job
    cdef index count
    cdef index claimed
    cdef index busy

    def __call__(self):
        with nogil:
            while self.run_one():
                pass

    cdef bint run_one(self) noexcept nogil:
        atomic_add(&self.busy, 1, SEQUENTIAL)
        cdef index slab = atomic_add(&self.claimed, 1, SEQUENTIAL)
        if slab < self.count:
            self.work(self.job, slab)
        atomic_add(&self.busy, -1, SEQUENTIAL)
        return slab < self.count

    cdef void close(self) noexcept nogil:
        """After this the job is never touched, even by a thread that starts late."""
        atomic_add(&self.claimed, self.count, SEQUENTIAL)
        while atomic_load(&self.busy, SEQUENTIAL):
            sched_yield()


@cython.final
cdef class _Host:
    """Lives for one call. `finish` raises whatever stopped the kernel."""

    cdef Context context
    cdef void** newest  # each small block starts with a pointer to the one before it
    cdef list arrays
    cdef object enlist
    cdef object check
    cdef object error

    def __cinit__(self, enlist, check):
        self.enlist, self.check, self.arrays = enlist, check, []
        self.context = Context(<void*>self, _allocate, NULL, _poll, 0, False)
        if enlist is not None:
            self.context.spread = _spread

    def __dealloc__(self):
        cdef void** block
        while self.newest != NULL:
            block = self.newest
            self.newest = <void**>block[0]
            free(block)

    cdef void stop(self, error) noexcept:
        self.error = error
        self.context.stopped = True

    cdef finish(self):
        error, self.error = self.error, None
        if error is not None:
            raise error


cdef void* _allocate(void* owner, index size) noexcept nogil:
    cdef void** block = NULL
    cdef char* start
    if (<_Host>owner).context.stopped:
        return NULL
    if size < HUGE_BLOCK:
        block = <void**>malloc(sizeof(void*) + ALIGNMENT + size)
    if block != NULL:
        block[0] = (<_Host>owner).newest
        (<_Host>owner).newest = block
        start = <char*>(block + 1)
    else:
        start = _allocate_array(owner, size + ALIGNMENT)
    return start + (-<size_t>start) % ALIGNMENT


cdef char* _allocate_array(void* owner, index size) noexcept with gil:
    """NumPy asks for huge pages, and raises a MemoryError that states the size."""
    cdef unsigned char[::1] view
    try:
        view = np.empty(size, np.uint8)
        (<_Host>owner).arrays.append(view)
        return <char*>&view[0]
    except BaseException as error:
        (<_Host>owner).stop(error)
        return NULL


cdef void _poll(void* owner) noexcept with gil:
    try:
        PyErr_CheckSignals()
        if (<_Host>owner).check is not None:
            (<_Host>owner).check()
    except BaseException as error:
        (<_Host>owner).stop(error)


cdef void _spread(void* owner, SlabWork work, void* job, index count) noexcept with gil:
    cdef Context* context = &(<_Host>owner).context
    cdef _Slabs slabs = None
    try:
        slabs = _Slabs()
        slabs.work, slabs.job, slabs.count = work, job, count
        (<_Host>owner).enlist(slabs)
        with nogil:
            while not context.stopped and slabs.run_one():
                poll(context, POLL_INTERVAL // 8)
    except BaseException as error:
        (<_Host>owner).stop(error)
    if slabs is not None:
        with nogil:
            slabs.close()
