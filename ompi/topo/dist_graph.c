/* Distributed graphs, of which a process knows only its own edges. */
#include <limits.h>

#include "generated/topo.h"
#include "ompi/coll/coll.h"
#include "ompi/comm/life.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "ompi/topo/shape.h"

static bool is_array(const int weights[])
{
    return weights && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
}

/* Where a process lists its own neighbours, it may leave gaps of MPI_PROC_NULL, as a grid does. */
typedef enum gaps { NO_GAPS, GAPS } gaps;

static int check_ranks(const ompi_comm *comm, const char *name, const int ranks[], int64_t count,
                       gaps allowed)
{
    if (count > 0 && !ranks)
        return ompi_bad_pointer(name);
    for (int64_t i = 0; i < count; i++)
        if (ranks[i] == MPI_PROC_NULL ? allowed == NO_GAPS : ranks[i] < 0 || ranks[i] >= comm->size)
            return ompi_error(MPI_ERR_RANK, "%s[%lld] is %d, and the communicator has %d ranks",
                              name, (long long)i, ranks[i], comm->size);
    return MPI_SUCCESS;
}

static int check_weights(const char *name, const int weights[], int64_t count)
{
    if (count > 0 && !is_array(weights))
        return ompi_error(MPI_ERR_ARG, "%s is no array, and the graph is weighted", name);
    for (int64_t i = 0; i < count; i++)
        if (weights[i] < 0)
            return ompi_error(MPI_ERR_ARG, "%s[%lld] is %d, which is negative", name, (long long)i,
                              weights[i]);
    return MPI_SUCCESS;
}

/* A topology with room for its edges and none in it yet. */
static ompi_topology *begin(size_t indegree, size_t outdegree, bool weighted)
{
    ompi_topology *topology = ompi_topology_new(MPI_DIST_GRAPH, 2 * (indegree + outdegree));
    topology->sources = topology->numbers;
    topology->destinations = topology->sources + indegree;
    topology->distributed.source_weights = topology->destinations + outdegree;
    topology->distributed.destination_weights = topology->distributed.source_weights + indegree;
    topology->distributed.weighted = weighted;
    return topology;
}

/* An edge as one of its ends sees it. */
typedef struct edge_end {
    int neighbour, weight;
    int outgoing;
} edge_end;

static void add_end(ompi_topology *topology, int neighbour, int weight, bool outgoing)
{
    if (outgoing) {
        topology->distributed.destination_weights[topology->destination_count] = weight;
        topology->destinations[topology->destination_count++] = neighbour;
    } else {
        topology->distributed.source_weights[topology->source_count] = weight;
        topology->sources[topology->source_count++] = neighbour;
    }
}

int ompi_dist_graph_create_adjacent(ompi_comm *comm_old, int indegree, const int sources[],
                                    const int sourceweights[], int outdegree,
                                    const int destinations[], const int destweights[],
                                    ompi_info *info, int reorder, ompi_comm **comm_dist_graph)
{
    /* MPI_UNWEIGHTED for a side with no edges does not hide the weights of the other side. */
    bool weighted = (sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED) ||
                    (indegree > 0 && is_array(sourceweights)) ||
                    (outdegree > 0 && is_array(destweights));
    int error = ompi_comm_check_intra(comm_old, "comm_old");
    if (!error)
        error = check_ranks(comm_old, "sources", sources, indegree, GAPS);
    if (!error)
        error = check_ranks(comm_old, "destinations", destinations, outdegree, GAPS);
    if (!error && weighted)
        error = check_weights("sourceweights", sourceweights, indegree);
    if (!error && weighted)
        error = check_weights("destweights", destweights, outdegree);
    if (!error)
        error = ompi_topology_child(comm_old, comm_old->size, comm_dist_graph);
    if (error)
        return error;

    ompi_topology *topology = begin(indegree, outdegree, weighted);
    for (int i = 0; i < indegree; i++)
        add_end(topology, sources[i], weighted ? sourceweights[i] : 0, false);
    for (int i = 0; i < outdegree; i++)
        add_end(topology, destinations[i], weighted ? destweights[i] : 0, true);
    (*comm_dist_graph)->topology = topology;
    ompi_comm_apply_hints(*comm_dist_graph, info);
    return MPI_SUCCESS;
}

/* The edges that one process names in MPI_Dist_graph_create. */
typedef struct edge_list {
    int source_count;
    const int *sources, *degrees, *destinations;
    const int *weights; /* or MPI_UNWEIGHTED */
} edge_list;

/* Ends of edges, grouped by the rank that they go to or come from. */
typedef struct edge_buffer {
    int64_t *bytes, *offsets; /* by rank */
    edge_end *ends;
    size_t count;
} edge_buffer;

static edge_buffer edge_buffer_new(int size)
{
    return (edge_buffer){.bytes = opal_alloc(size, sizeof(int64_t)),
                         .offsets = opal_alloc(size, sizeof(int64_t))};
}

static void edge_buffer_free(edge_buffer *all)
{
    free(all->bytes);
    free(all->offsets);
    free(all->ends);
}

/* Makes room for the bytes that have been counted. */
static void lay_out(edge_buffer *all, int size)
{
    int64_t total = 0;
    for (int rank = 0; rank < size; rank++) {
        all->offsets[rank] = total;
        total += all->bytes[rank];
    }
    all->count = total / sizeof(edge_end);
    all->ends = opal_alloc(all->count, sizeof(edge_end));
}

/* Counts an end, and stores it too once there is room. */
static void put(edge_buffer *all, int rank, edge_end end)
{
    if (all->ends)
        all->ends[(all->offsets[rank] + all->bytes[rank]) / sizeof end] = end;
    all->bytes[rank] += sizeof end;
}

static void put_edges(edge_buffer *all, const edge_list *list)
{
    int64_t edge = 0;
    for (int i = 0; i < list->source_count; i++) {
        for (int k = 0; k < list->degrees[i]; k++, edge++) {
            int source = list->sources[i], destination = list->destinations[edge];
            int weight = list->weights == MPI_UNWEIGHTED ? 0 : list->weights[edge];
            put(all, source,
                (edge_end){.neighbour = destination, .weight = weight, .outgoing = true});
            put(all, destination,
                (edge_end){.neighbour = source, .weight = weight, .outgoing = false});
        }
    }
}

/* Sends each edge to both its ends. */
static int deliver_edges(ompi_comm *comm, const edge_list *list, edge_buffer *in)
{
    edge_buffer out = edge_buffer_new(comm->size);
    put_edges(&out, list);
    lay_out(&out, comm->size);
    for (int rank = 0; rank < comm->size; rank++)
        out.bytes[rank] = 0;
    put_edges(&out, list);

    ompi_datatype *number = ompi_type(MPI_INT64_T), *byte = ompi_type(MPI_BYTE);
    int error = ompi_alltoall(out.bytes, 1, number, in->bytes, 1, number, comm, OMPI_BLOCKING);
    if (!error) {
        lay_out(in, comm->size);
        error = ompi_alltoallv(out.ends, (ompi_numbers){out.bytes, true},
                               (ompi_numbers){out.offsets, true}, byte, in->ends,
                               (ompi_numbers){in->bytes, true}, (ompi_numbers){in->offsets, true},
                               byte, comm, OMPI_BLOCKING);
    }
    edge_buffer_free(&out);
    return error;
}

static int gather_topology(ompi_comm *comm, const edge_list *list, ompi_topology **topology)
{
    edge_buffer in = edge_buffer_new(comm->size);
    int error = deliver_edges(comm, list, &in);
    size_t outdegree = 0;
    for (size_t i = 0; !error && i < in.count; i++)
        outdegree += in.ends[i].outgoing;
    if (!error && OPAL_MAX(outdegree, in.count - outdegree) > INT_MAX)
        error = ompi_error(MPI_ERR_ARG, "this process has more edges than an int can count");
    if (!error) {
        *topology = begin(in.count - outdegree, outdegree, list->weights != MPI_UNWEIGHTED);
        for (size_t i = 0; i < in.count; i++)
            add_end(*topology, in.ends[i].neighbour, in.ends[i].weight, in.ends[i].outgoing);
    }
    edge_buffer_free(&in);
    return error;
}

static int check_edges(const ompi_comm *comm, const edge_list *list)
{
    int64_t edges = 0;
    for (int i = 0; i < list->source_count; i++) {
        if (list->degrees[i] < 0)
            return ompi_error(MPI_ERR_ARG, "degrees[%d] is %d, which is negative", i,
                              list->degrees[i]);
        edges += list->degrees[i];
    }
    int error = check_ranks(comm, "sources", list->sources, list->source_count, NO_GAPS);
    if (!error)
        error = check_ranks(comm, "destinations", list->destinations, edges, NO_GAPS);
    if (!error && list->weights != MPI_UNWEIGHTED)
        error = check_weights("weights", list->weights, edges);
    return error;
}

int ompi_dist_graph_create(ompi_comm *comm_old, int n, const int sources[], const int degrees[],
                           const int destinations[], const int weights[], ompi_info *info,
                           int reorder, ompi_comm **comm_dist_graph)
{
    edge_list list = {.source_count = n,
                      .sources = sources,
                      .degrees = degrees,
                      .destinations = destinations,
                      .weights = weights};
    int error = ompi_comm_check_intra(comm_old, "comm_old");
    if (!error)
        error = check_edges(comm_old, &list);
    if (error)
        return error;
    ompi_comm *comm = ompi_comm_child(comm_old, comm_old->group, NULL, 0);
    error = gather_topology(comm_old, &list, &comm->topology);
    if (error) {
        ompi_release(comm);
        return error;
    }
    ompi_coll_confirm(comm_old);
    ompi_comm_apply_hints(comm, info);
    *comm_dist_graph = comm;
    return MPI_SUCCESS;
}

int ompi_dist_graph_neighbors_count(ompi_comm *comm, int *indegree, int *outdegree, int *weighted)
{
    *indegree = comm->topology->source_count;
    *outdegree = comm->topology->destination_count;
    *weighted = comm->topology->distributed.weighted;
    return MPI_SUCCESS;
}

int ompi_dist_graph_neighbors(ompi_comm *comm, int maxindegree, int sources[], int sourceweights[],
                              int maxoutdegree, int destinations[], int destweights[])
{
    const ompi_topology *topology = comm->topology;
    int indegree = topology->source_count, outdegree = topology->destination_count;
    ompi_copy_numbers(sources, maxindegree, topology->sources, indegree);
    ompi_copy_numbers(destinations, maxoutdegree, topology->destinations, outdegree);
    if (!topology->distributed.weighted)
        return MPI_SUCCESS;
    if (is_array(sourceweights))
        ompi_copy_numbers(sourceweights, maxindegree, topology->distributed.source_weights,
                          indegree);
    if (is_array(destweights))
        ompi_copy_numbers(destweights, maxoutdegree, topology->distributed.destination_weights,
                          outdegree);
    return MPI_SUCCESS;
}
