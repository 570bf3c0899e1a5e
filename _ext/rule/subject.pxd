# All that the rule knows of a model: it can be fitted to weighted rows, and describes each row.

from runtime.context cimport Context, new_vectors
from simd.lanes cimport index, vec


cdef struct Description:
    # Of every row, under one fit. All are finite, also in rows without weight.
    vec* residual  # about standard normal in a good row
    vec* saturated  # the row's log-density, plus half of its squared residual
    vec* leverage  # that one copy of the row would have at full weight
    vec* distance  # squared, of its predictors: on average the number of parameters
    double dispersion_score  # about standard normal, and large where the wider law would gain


cdef struct Refit:
    const vec* good  # each row's probability of following the model
    const vec* weight  # that, times its frequency
    bint is_wide  # fit the law with one more parameter, in place of the one named
    bint is_first  # of its account; later ones may continue from the fit before


cdef struct Subject:
    void* model
    Context* context
    index groups
    double total_weight
    const vec* frequency
    const vec* vote  # the frequency, or 0 in a row whose density must not count
    double parameters
    bint has_remote_rows  # it has predictors
    bint is_discrete
    bint is_binary
    bint is_signed  # otherwise a residual is a distance, and only large ones are positive
    bint has_wide_law
    # Fills the description. It may stop short of the maximum likelihood. False if there is no fit.
    bint (*refit)(void* model, const Refit* wanted, Description* out) noexcept nogil
    # A group of outliers may be normal in the data's own units: in the response, unless that is
    # NULL; or as this function, unless it is NULL, gives each row's log-density for some weights.
    const vec* response
    bint (*fit_group)(void* model, const vec* weight, vec* log_density) noexcept nogil
    double group_parameters  # of that function's group, with its width and share; each costs 1


cdef inline void open_description(Description* rows, Context* context, index groups) noexcept nogil:
    rows.residual, rows.saturated = new_vectors(context, groups), new_vectors(context, groups)
    rows.leverage, rows.distance = new_vectors(context, groups), new_vectors(context, groups)
