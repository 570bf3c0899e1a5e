# The compiler's atomic operations, for the few cells that threads share.

from simd.lanes cimport index

cdef extern from * nogil:
    enum:
        SEQUENTIAL "__ATOMIC_SEQ_CST"

    index atomic_load "__atomic_load_n"(index* cell, int order)
    index atomic_add "__atomic_fetch_add"(index* cell, index amount, int order)
    void atomic_store "__atomic_store_n"(index* cell, index value, int order)
    void* load_pointer "__atomic_load_n"(void** cell, int order)
    bint swap_pointer "__sync_bool_compare_and_swap"(void** cell, void* expected, void* value)
