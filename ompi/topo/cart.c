/* Cartesian grids. Ranks run through a grid in row-major order. */
#include "generated/topo.h"
#include "ompi/comm/life.h"
#include "ompi/core/error.h"
#include "ompi/topo/shape.h"

/* The coordinate within a dimension, wrapped if it is periodic, or -1 if it lies outside. */
static int wrap(const ompi_topology *topology, int dimension, int64_t coordinate)
{
    int length = topology->grid.dims[dimension];
    if (topology->grid.periods[dimension])
        return (int)((coordinate % length + length) % length);
    return coordinate >= 0 && coordinate < length ? (int)coordinate : -1;
}

/* The difference in rank between neighbours along a dimension. */
static int stride_of(const ompi_topology *topology, int dimension)
{
    int stride = 1;
    for (int i = dimension + 1; i < topology->grid.ndims; i++)
        stride *= topology->grid.dims[i];
    return stride;
}

static int coordinate_of(const ompi_topology *topology, int rank, int dimension)
{
    return rank / stride_of(topology, dimension) % topology->grid.dims[dimension];
}

static int shifted(const ompi_topology *topology, int rank, int dimension, int64_t distance)
{
    int from = coordinate_of(topology, rank, dimension);
    int to = wrap(topology, dimension, from + distance);
    return to < 0 ? MPI_PROC_NULL : rank + (to - from) * stride_of(topology, dimension);
}

/* Gives a communicator the grid of those dimensions that are kept, or of all if `kept` is NULL. */
static void attach_grid(ompi_comm *comm, int ndims, const int dims[], const int periods[],
                        const int kept[])
{
    size_t room = ndims;
    ompi_topology *topology = ompi_topology_new(MPI_CART, 4 * room);
    topology->grid.dims = topology->numbers;
    topology->grid.periods = topology->numbers + room;
    topology->sources = topology->destinations = topology->numbers + 2 * room;
    for (int i = 0; i < ndims; i++) {
        if (kept && !kept[i])
            continue;
        topology->grid.dims[topology->grid.ndims] = dims[i];
        topology->grid.periods[topology->grid.ndims++] = periods[i];
    }
    for (int i = 0; i < topology->grid.ndims; i++) {
        topology->sources[topology->source_count++] = shifted(topology, comm->rank, i, -1);
        topology->sources[topology->source_count++] = shifted(topology, comm->rank, i, 1);
    }
    topology->destination_count = topology->source_count;
    comm->topology = topology;
}

static int measure_grid(const ompi_comm *comm, int ndims, const int dims[], int *size)
{
    if (comm->remote)
        return ompi_comm_check_intra(comm, "comm");
    if (ndims < 0)
        return ompi_negative(MPI_ERR_DIMS, "ndims", ndims);
    *size = 1;
    for (int i = 0; i < ndims; i++) {
        if (dims[i] <= 0)
            return ompi_error(MPI_ERR_DIMS, "dims[%d] is %d, which is not positive", i, dims[i]);
        if (dims[i] > comm->size / *size)
            return ompi_error(MPI_ERR_ARG, "dims make a grid larger than the %d ranks of comm",
                              comm->size);
        *size *= dims[i];
    }
    return MPI_SUCCESS;
}

int ompi_cart_create(ompi_comm *comm_old, int ndims, const int dims[], const int periods[],
                     int reorder, ompi_comm **comm_cart)
{
    int size = 0;
    int error = measure_grid(comm_old, ndims, dims, &size);
    if (!error)
        error = ompi_topology_child(comm_old, size, comm_cart);
    if (*comm_cart)
        attach_grid(*comm_cart, ndims, dims, periods, NULL);
    return error;
}

int ompi_cart_map(ompi_comm *comm, int ndims, const int dims[], const int periods[], int *newrank)
{
    int size = 0;
    int error = measure_grid(comm, ndims, dims, &size);
    if (!error)
        *newrank = comm->rank < size ? comm->rank : MPI_UNDEFINED;
    return error;
}

/* Appends the ranks that differ from `rank` only in the kept dimensions from `from` on, a row at a
 * time. `volume` is the number of ranks that those dimensions span. */
static void append_subgrid(opal_ranks *ranks, const ompi_topology *topology, const int kept[],
                           int from, int volume, int rank)
{
    int ndims = topology->grid.ndims, dim = from;
    const int *dims = topology->grid.dims;
    for (; dim < ndims && (!kept[dim] || dims[dim] == 1); dim++)
        volume /= dims[dim];
    int stride = volume; /* adjacent kept dimensions count as one */
    for (; dim < ndims && (kept[dim] || dims[dim] == 1); dim++)
        stride /= dims[dim];
    opal_run row = {rank - rank % volume / stride * stride, stride, volume / stride};
    int next = dim;
    while (next < ndims && !kept[next])
        next++;
    if (next == ndims)
        opal_ranks_append(ranks, row);
    for (int i = 0; next < ndims && i < row.count; i++)
        append_subgrid(ranks, topology, kept, dim, stride, row.first + i * stride);
}

int ompi_cart_sub(ompi_comm *comm, const int remain_dims[], ompi_comm **newcomm)
{
    if (!remain_dims && comm->topology->grid.ndims > 0)
        return ompi_bad_pointer("remain_dims");
    int error = ompi_comm_synchronize_parent(comm);
    if (error)
        return error;
    const ompi_topology *whole = comm->topology;
    opal_ranks ranks = {0};
    if (remain_dims)
        append_subgrid(&ranks, whole, remain_dims, 0, comm->size, comm->rank);
    else /* a grid of no dimensions has one rank */
        opal_ranks_append(&ranks, (opal_run){comm->rank, 1, 1});
    ompi_group *group = ompi_group_select_ranks(comm->group, &ranks);
    *newcomm = ompi_comm_child(comm, group, NULL, opal_ranks_at(&ranks, 0));
    attach_grid(*newcomm, whole->grid.ndims, whole->grid.dims, whole->grid.periods, remain_dims);
    ompi_release(group);
    opal_ranks_clear(&ranks);
    return MPI_SUCCESS;
}

int ompi_cart_coords(ompi_comm *comm, int rank, int maxdims, int coords[])
{
    if (rank < 0 || rank >= comm->size)
        return ompi_bad_rank("rank", rank, comm->size);
    if (maxdims < comm->topology->grid.ndims)
        return ompi_error(MPI_ERR_ARG, "maxdims is %d, and the grid has %d dimensions", maxdims,
                          comm->topology->grid.ndims);
    for (int i = 0; i < comm->topology->grid.ndims; i++)
        coords[i] = coordinate_of(comm->topology, rank, i);
    return MPI_SUCCESS;
}

int ompi_cart_get(ompi_comm *comm, int maxdims, int dims[], int periods[], int coords[])
{
    const ompi_topology *topology = comm->topology;
    int count = OPAL_MIN(maxdims, topology->grid.ndims);
    for (int i = 0; i < count; i++) {
        dims[i] = topology->grid.dims[i];
        periods[i] = topology->grid.periods[i];
        coords[i] = coordinate_of(topology, comm->rank, i);
    }
    return MPI_SUCCESS;
}

int ompi_cart_rank(ompi_comm *comm, const int coords[], int *rank)
{
    const ompi_topology *topology = comm->topology;
    if (!coords && topology->grid.ndims > 0)
        return ompi_bad_pointer("coords");
    int place = 0;
    for (int i = 0; i < topology->grid.ndims; i++) {
        int length = topology->grid.dims[i], coordinate = wrap(topology, i, coords[i]);
        if (coordinate < 0)
            return ompi_error(MPI_ERR_ARG,
                              "coords[%d] is %d, in a dimension of length %d that is not periodic",
                              i, coords[i], length);
        place = place * length + coordinate;
    }
    *rank = place;
    return MPI_SUCCESS;
}

int ompi_cart_shift(ompi_comm *comm, int direction, int disp, int *rank_source, int *rank_dest)
{
    if (direction < 0 || direction >= comm->topology->grid.ndims)
        return ompi_error(MPI_ERR_DIMS, "direction is %d, and the grid has %d dimensions",
                          direction, comm->topology->grid.ndims);
    *rank_source = shifted(comm->topology, comm->rank, direction, -(int64_t)disp);
    *rank_dest = shifted(comm->topology, comm->rank, direction, disp);
    return MPI_SUCCESS;
}
