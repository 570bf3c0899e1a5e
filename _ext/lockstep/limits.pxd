# What the lockstep solver takes on. Everything else goes to the general one.

from simd.lanes cimport SPECIALISED

cdef enum:
    MOST_COLUMNS = SPECIALISED
    MOST_ENTRIES = (MOST_COLUMNS + 1) * (MOST_COLUMNS + 2) // 2  # of a triangle, with log sigma
    MOST_ROWS = 512  # past here the lanes' rows outgrow the second cache, and gain little
    MOST_REQUESTS = 8  # kinds of statistics on one grid
    BLOCK_ROWS = 56  # their weights and their part of the table stay in the first cache

cdef extern from * nogil:
    const double LEAST_BETA "1e-3"  # nearer 0, single precision loses the slope in beta
    # These keep a residual's rounding in single precision under 1e-4 sigmas, at typical rows.
    const double LARGEST_RESPONSE "1e4"  # standardised
    const double LEAST_SIGMA "2e-3"
    const double SINGLE_PIVOT_SHARE "2e-5"  # a hundred times the rounding of single precision
