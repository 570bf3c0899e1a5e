"""Which kernel builds this processor and operating system can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    """
    bint has_avx2 "(HAS(\"avx2\") && HAS(\"fma\"))"
    bint has_avx512 "(HAS(\"avx512f\") && HAS(\"avx512dq\") && HAS(\"avx512vl\"))"
    const char* BUILT  # the names of the builds that were compiled, separated by spaces


def runnable():
    supported = {"baseline": True, "avx2": has_avx2, "avx512": has_avx2 and has_avx512}
    return tuple(name for name in supported if supported[name] and name in BUILT.decode().split())
