# The Gaussian's row formulas. They are included once for each precision of `vec`.

cdef inline inlined weighted_terms(
    vec power, vec centre, vec r, vec weight, Terms* out
) noexcept nogil:
    """The parts of the terms that are multiples of the weight. `centre` is `squared_centre`."""
    cdef vec along_s = r * r - centre
    cdef vec shared = 2 - power * along_s
    out.score = weight * r
    out.h_eta_eta = weight * (shared - (1 + power * centre))
    out.h_eta_scale = out.score * shared
    out.scale_score = weight * along_s
    out.h_scale_scale = weight * (shared * along_s + 2 * centre)
