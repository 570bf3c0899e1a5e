# How a start or a descent ends. docs/method.md describes each.

cdef enum Status:
    # Ordered: the first two can be selected, and of the failures a lower one says more.
    CONVERGED
    EXACT_FIT
    COLLAPSED
    SEPARATED
    NOT_CONVERGED
    INVALID
    CAPTURED  # only in comparison with other fits
    RUNNING  # never leaves the kernels
