# The fixed pseudo-random numbers that pick rows. They have no state, so every fit is repeatable.

from libc.stdint cimport uint64_t

from simd.lanes cimport index


cdef inline double uniform(uint64_t key) noexcept nogil:
    """A number in [0, 1) that depends on `key` alone (the SplitMix64 mixing function)."""
    key = (key + 1) * 0x9E3779B97F4A7C15ULL
    key = (key ^ (key >> 30)) * 0xBF58476D1CE4E5B9ULL
    key = (key ^ (key >> 27)) * 0x94D049BB133111EBULL
    return <double><index>((key ^ (key >> 31)) >> 11) * 1.1102230246251565e-16  # 2 ** -53
