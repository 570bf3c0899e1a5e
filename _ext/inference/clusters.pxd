# Sums over rows whose errors may be correlated.
#
# Newey and West's estimate with L lags is the clustered one whose clusters are all the windows of
# L + 1 consecutive rows, each at a weight of 1 / (L + 1). So one code serves `cluster` and `hac`.
#
# The rows are first copied into a table, row by row and in the order of their clusters. One running
# sum then visits every cluster in turn: it restarts at each label, or drops the row that has left
# the window. So neither time nor memory grows with the number of clusters or of lags.

from libc.string cimport memset

from design.dataset cimport Array, element
from runtime.context cimport Context, allocate, new_vectors, poll
from simd.lanes cimport LANES, groups_of, index, splat, transpose, vec, where_zero

cdef enum:
    NO_LAGS = -1
    ABSENT = -1  # in place of a row


cdef struct Clusters:
    Context* context
    bint exist  # otherwise the rows are independent, and nothing else is set
    index n
    index lags  # NO_LAGS where there are labels
    index window  # how many clusters each row is in
    index count

    index* position  # of each row in the table; ABSENT for a row of weight 0
    index labels_in_use  # with lags, each row has a label of its own
    index* first_row  # in the table, of each label in use; and last the number of rows
    index* next_row  # scratch for sorting, per label
    index stride  # vectors in a row of the table
    vec* table
    vec* columns  # of the one group of rows that is on its way into the table

    vec* running  # scratch for `sum_cluster_products`
    vec* is_scaled
    vec* products  # its result; see `cluster_product`


cdef struct Visit:
    # How the running sum gets from one cluster to the next, in rows of the table.
    bint restarts
    index first  # the rows from `first` up to `end` enter
    index end
    index leaving  # or ABSENT


cdef inline void open_clusters(
    Clusters* clusters, Context* context, index n, bint has_labels, index lags, index width
) noexcept nogil:
    """For a table of at most `width` columns."""
    cdef index stride = groups_of(width)
    clusters.context, clusters.exist = context, has_labels or lags != NO_LAGS
    clusters.n, clusters.lags, clusters.window = n, lags, max(lags + 1, 1)
    if not clusters.exist:
        return
    clusters.position = <index*>allocate(context, n, sizeof(index))
    clusters.first_row = <index*>allocate(context, n + 1, sizeof(index))
    clusters.next_row = <index*>allocate(context, n, sizeof(index))
    clusters.table = new_vectors(context, n * stride)
    clusters.columns = new_vectors(context, LANES * stride)
    clusters.running = new_vectors(context, stride)
    clusters.is_scaled = new_vectors(context, stride)
    clusters.products = new_vectors(context, width * stride)


cdef inline void start_table(
    Clusters* clusters, Array labels, const double* weight, index width
) noexcept nogil:
    """A counting sort by the labels, which are whole numbers under n.

    A row of weight 0 is left out, so it leaves no gap in a series.
    """
    cdef index* position = clusters.position
    cdef index* next_row = clusters.next_row
    cdef index i, size, n = clusters.n, rows = 0, in_use = 0
    cdef double label
    memset(next_row, 0, n * sizeof(index))
    for i in range(n):
        label = i if labels.base == NULL else element(&labels, i, 0)
        position[i] = ABSENT
        if weight[i] > 0 and 0 <= label < n:
            position[i] = <index>label
            next_row[position[i]] += 1
    for i in range(n):
        size = next_row[i]
        clusters.first_row[in_use] = next_row[i] = rows
        rows += size
        in_use += size > 0
    clusters.first_row[in_use] = rows
    for i in range(n):
        if position[i] != ABSENT:
            next_row[position[i]] += 1
            position[i] = next_row[position[i]] - 1
    clusters.labels_in_use, clusters.count = in_use, in_use + clusters.window - 1
    clusters.stride = groups_of(width)
    memset(clusters.columns, 0, LANES * clusters.stride * sizeof(vec))


cdef inline void put_group(const Clusters* clusters, index group) noexcept nogil:
    """Moves `columns` into the table."""
    cdef const index* position = clusters.position + group * LANES
    cdef index i, part, stride = clusters.stride
    cdef index rows = min(<index>LANES, clusters.n - group * LANES)
    cdef vec square[LANES]
    for part in range(stride):
        for i in range(LANES):
            square[i] = clusters.columns[part * LANES + i]
        transpose(square)
        for i in range(LANES):
            if i < rows and position[i] != ABSENT:
                clusters.table[position[i] * stride + part] = square[i]


cdef inline const double* table_row(const Clusters* clusters, index row) noexcept nogil:
    return <const double*>(clusters.table + row * clusters.stride)


cdef inline Visit visit_to(const Clusters* clusters, index cluster) noexcept nogil:
    cdef Visit visit
    visit.restarts = clusters.window == 1 or cluster == 0
    visit.first = clusters.first_row[min(cluster, clusters.labels_in_use)]
    visit.end = clusters.first_row[min(cluster + 1, clusters.labels_in_use)]
    visit.leaving = ABSENT
    if cluster >= clusters.window and not visit.restarts:
        visit.leaving = cluster - clusters.window
    return visit


cdef inline void add_table_row(
    const Clusters* clusters, index row, double sign, index scale_column, index vectors
) noexcept nogil:
    cdef const vec* values = clusters.table + row * clusters.stride
    cdef vec scale = splat(sign * table_row(clusters, row)[scale_column])
    cdef index k
    for k in range(vectors):
        clusters.running[k] += values[k] * where_zero(clusters.is_scaled[k], splat(sign), scale)


cdef inline void sum_cluster_products(
    const Clusters* source, index width, index scaled, index scale_column
) noexcept nogil:
    """Adds up uu', where u is a cluster's sum of the table's first `width` columns.

    The first `scaled` of them are multiplied, row by row, by the entry in `scale_column`.
    """
    cdef Clusters clusters = source[0]  # so that the compiler knows that no store changes it
    cdef index cluster, row, i, k, vectors = groups_of(width)
    cdef Visit visit
    cdef vec entry
    memset(clusters.products, 0, width * clusters.stride * sizeof(vec))
    for i in range(vectors * LANES):
        (<double*>clusters.is_scaled)[i] = i < scaled
    for cluster in range(clusters.count):
        visit = visit_to(&clusters, cluster)
        for k in range(vectors if visit.restarts else 0):
            clusters.running[k] = splat(0)
        for row in range(visit.first, visit.end):
            add_table_row(&clusters, row, 1, scale_column, vectors)
        if visit.leaving != ABSENT:
            add_table_row(&clusters, visit.leaving, -1, scale_column, vectors)
        for k in range(vectors):
            entry = clusters.running[k]
            for i in range(k * LANES, width):
                clusters.products[i * clusters.stride + k] += (<double*>clusters.running)[i] * entry
        poll(clusters.context, width * (width + visit.end - visit.first))
        if clusters.context.stopped:
            return


cdef inline double cluster_product(const Clusters* clusters, index i, index j) noexcept nogil:
    """An entry of the sum of uu', with Bartlett's weights where there are lags."""
    return (<double*>(clusters.products + max(i, j) * clusters.stride))[min(i, j)] / clusters.window
