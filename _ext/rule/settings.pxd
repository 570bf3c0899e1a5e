# The statistical settings of the rule. Their values and reasons are in `robic/engine/settings.py`.

cdef struct Settings:
    double stray_scale
    double least_group
    double least_width
    double overlap
    double tail_degrees
    double group_cost
    double overlap_cost
    double wide_cost
    double remote_cost
    double start_cut
    double group_cut
    double remote_score
    double tied_share
    double code_cut
    double mild_beta
    double narrowing
