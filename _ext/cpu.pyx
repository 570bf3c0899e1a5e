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


def runnable():
    return ("baseline",) + ("avx2",) * has_avx2 + ("avx512",) * (has_avx2 and has_avx512)
