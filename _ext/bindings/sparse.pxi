# The call that proposes supports for one data set with many columns.

from design.dataset cimport Dataset
from fitting.batch cimport Batch, point_to_replicate
from simd.lanes cimport index
from sparse.search cimport SparseSearch, search_sparse
from sparse.shortlist cimport LEADERS, Shortlist
from sparse.submodel cimport TermList


def propose_supports(
    KernelFamily family not None, data_sets, const double[:] precision not None,
    double known_scale, const index[::1] starts not None, columns,
    const double[::1] size_charges not None, double column_charge, index most_columns, enlist,
    check,
):
    cdef index most = size_charges.shape[0] - 2
    cdef Batch batch
    cdef Dataset data
    cdef double centre, spread
    describe_data(data_sets, &family.family, False, known_scale, &batch, &data)
    point_to_replicate(&batch, &data, 0)
    # The table standardises the predictors, which leaves the data set with the response alone.
    cdef index width = data.scaling.predictors
    data.scaling.predictors, data.scaling.centre, data.scaling.spread = 0, &centre, &spread

    cdef TermList terms = TermList(
        starts.shape[0] - 1, &starts[0], <const index*>address_of(columns))
    values = empty(LEADERS + most + 1)
    supports = empty((LEADERS + most + 1, most), np.intc)
    cdef Shortlist shortlist
    shortlist.most, shortlist.values = most, <double*>address_of(values)
    shortlist.supports = <int*>address_of(supports)

    cdef Host host = Host(enlist, check)
    cdef SparseSearch search
    search.exchange.size_charges, search.exchange.column_charge = &size_charges[0], column_charge
    search.table.given_precision = vector_of(precision)
    with nogil:
        search_sparse(
            &search, &data, data.x, width, &terms, most_columns, &shortlist, &host.context)
    host.finish()
    return values, supports, bool(data.unusable)
