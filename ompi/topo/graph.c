/* Graphs that every process knows in full. */
#include "generated/topo.h"
#include "ompi/core/error.h"
#include "ompi/topo/shape.h"

/* Where a node's edges start; for the node after the last, the number of edges. */
static int first_edge(const int index[], int node)
{
    return node > 0 ? index[node - 1] : 0;
}

static int check_graph(const ompi_comm *comm, int nnodes, const int index[], const int edges[])
{
    if (comm->remote)
        return ompi_comm_check_intra(comm, "comm");
    if (nnodes < 0 || nnodes > comm->size)
        return ompi_error(MPI_ERR_ARG, "nnodes is %d, and the communicator has %d ranks", nnodes,
                          comm->size);
    for (int node = 0; node < nnodes; node++)
        if (index[node] < first_edge(index, node))
            return ompi_error(MPI_ERR_ARG, "index[%d] is %d, which is less than %d", node,
                              index[node], first_edge(index, node));
    int edge_count = first_edge(index, nnodes);
    if (edge_count > 0 && !edges)
        return ompi_bad_pointer("edges");
    for (int i = 0; i < edge_count; i++)
        if (edges[i] < 0 || edges[i] >= nnodes)
            return ompi_error(MPI_ERR_ARG, "edges[%d] is %d, and the graph has %d nodes", i,
                              edges[i], nnodes);
    return MPI_SUCCESS;
}

static int degree_of(const ompi_topology *topology, int node)
{
    return topology->graph.index[node] - first_edge(topology->graph.index, node);
}

static int *neighbours_of(const ompi_topology *topology, int node)
{
    return topology->graph.edges + first_edge(topology->graph.index, node);
}

static void attach_graph(ompi_comm *comm, const int index[], const int edges[])
{
    int nodes = comm->size, edge_count = first_edge(index, nodes);
    ompi_topology *topology = ompi_topology_new(MPI_GRAPH, (size_t)nodes + edge_count);
    topology->graph.index = topology->numbers;
    topology->graph.edges = topology->numbers + nodes;
    ompi_copy_numbers(topology->graph.index, nodes, index, nodes);
    ompi_copy_numbers(topology->graph.edges, edge_count, edges, edge_count);
    topology->source_count = topology->destination_count = degree_of(topology, comm->rank);
    topology->sources = topology->destinations = neighbours_of(topology, comm->rank);
    comm->topology = topology;
}

int ompi_graph_create(ompi_comm *comm_old, int nnodes, const int index[], const int edges[],
                      int reorder, ompi_comm **comm_graph)
{
    int error = check_graph(comm_old, nnodes, index, edges);
    if (!error)
        error = ompi_topology_child(comm_old, nnodes, comm_graph);
    if (*comm_graph)
        attach_graph(*comm_graph, index, edges);
    return error;
}

int ompi_graph_map(ompi_comm *comm, int nnodes, const int index[], const int edges[], int *newrank)
{
    int error = check_graph(comm, nnodes, index, edges);
    if (!error)
        *newrank = comm->rank < nnodes ? comm->rank : MPI_UNDEFINED;
    return error;
}

int ompi_graphdims_get(ompi_comm *comm, int *nnodes, int *nedges)
{
    *nnodes = comm->size;
    *nedges = first_edge(comm->topology->graph.index, *nnodes);
    return MPI_SUCCESS;
}

int ompi_graph_get(ompi_comm *comm, int maxindex, int maxedges, int index[], int edges[])
{
    int nodes = comm->size, edge_count = first_edge(comm->topology->graph.index, nodes);
    ompi_copy_numbers(index, maxindex, comm->topology->graph.index, nodes);
    ompi_copy_numbers(edges, maxedges, comm->topology->graph.edges, edge_count);
    return MPI_SUCCESS;
}

int ompi_graph_neighbors_count(ompi_comm *comm, int rank, int *nneighbors)
{
    if (rank < 0 || rank >= comm->size)
        return ompi_bad_rank("rank", rank, comm->size);
    *nneighbors = degree_of(comm->topology, rank);
    return MPI_SUCCESS;
}

int ompi_graph_neighbors(ompi_comm *comm, int rank, int maxneighbors, int neighbors[])
{
    int degree = 0;
    int error = ompi_graph_neighbors_count(comm, rank, &degree);
    if (!error)
        ompi_copy_numbers(neighbors, maxneighbors, neighbours_of(comm->topology, rank), degree);
    return error;
}
