# Forwards to optimize/trail.pxd, for search.pxd and minima.pxd.

from optimize.trail cimport (  # no-cython-lint
    SAME_POINT, Trail, clear_trail, end_descent, is_within, open_trail
)
