/* No rank leaves a constructor of communicators before all have entered it. Programs count on that
 * to keep their rounds of messages apart. */
/* test: ranks=2,5 */
/* test: ranks=4 SONDE_MCA_coll_shared_after=0 */
#include <mpi.h>
#include <stdbool.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD

typedef enum constructor {
    DUP,
    DUP_WITH_INFO,
    IDUP,
    CREATE_OF_ONE,
    SPLIT_OF_NONE,
    SPLIT_TYPE,
    /* Those above take an intercommunicator too. */
    CREATE_GROUP,
    CREATE_FROM_GROUP,
    CART_OF_ONE,
    CART_SUB,
    GRAPH_OF_ONE,
    DIST_GRAPH,
    DIST_GRAPH_ADJACENT,
    INTERCOMM_CREATE,
    INTERCOMM_FROM_GROUPS,
    CONNECT,
    MERGE,
    CONSTRUCTORS
} constructor;

static int rank, size;
static MPI_Comm half, inter, line;
static MPI_Group everyone, ours, theirs;
static char port[MPI_MAX_PORT_NAME];

static MPI_Comm construct(constructor which, MPI_Comm parent)
{
    const int zero = 0, one = 1, other_leader = !(rank % 2);
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Request request;
    MPI_Group first;
    switch (which) {
    case DUP:
        MPI_Comm_dup(parent, &comm);
        break;
    case DUP_WITH_INFO:
        MPI_Comm_dup_with_info(parent, MPI_INFO_NULL, &comm);
        break;
    case IDUP:
        MPI_Comm_idup(parent, &comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case CREATE_OF_ONE:
        MPI_Group_incl(parent == inter ? ours : everyone, 1, &zero, &first);
        MPI_Comm_create(parent, first, &comm);
        MPI_Group_free(&first);
        break;
    case SPLIT_OF_NONE:
        MPI_Comm_split(parent, MPI_UNDEFINED, 0, &comm);
        break;
    case SPLIT_TYPE:
        MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
        break;
    case CREATE_GROUP:
        MPI_Comm_create_group(parent, everyone, 0, &comm);
        break;
    case CREATE_FROM_GROUP:
        MPI_Comm_create_from_group(everyone, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        break;
    case CART_OF_ONE:
        MPI_Cart_create(parent, 1, &one, &zero, false, &comm);
        break;
    case CART_SUB:
        MPI_Cart_sub(line, &zero, &comm);
        break;
    case GRAPH_OF_ONE:
        MPI_Graph_create(parent, 1, &zero, &zero, false, &comm);
        break;
    case DIST_GRAPH:
        MPI_Dist_graph_create(parent, 0, NULL, NULL, NULL, MPI_UNWEIGHTED, MPI_INFO_NULL, false,
                              &comm);
        break;
    case DIST_GRAPH_ADJACENT:
        MPI_Dist_graph_create_adjacent(parent, 0, NULL, MPI_UNWEIGHTED, 0, NULL, MPI_UNWEIGHTED,
                                       MPI_INFO_NULL, false, &comm);
        break;
    case INTERCOMM_CREATE:
        MPI_Intercomm_create(half, 0, parent, other_leader, 0, &comm);
        break;
    case INTERCOMM_FROM_GROUPS:
        MPI_Intercomm_create_from_groups(ours, 0, theirs, 0, "halves", MPI_INFO_NULL,
                                         MPI_ERRORS_ARE_FATAL, &comm);
        break;
    case CONNECT:
        (rank % 2 ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, half, &comm);
        break;
    default:
        MPI_Intercomm_merge(inter, rank % 2, &comm);
    }
    return comm;
}

/* Whoever leaves tells the late rank, which must have heard from nobody when it enters. */
static void waits_for_a_late_rank(constructor which, MPI_Comm parent, int late)
{
    MPI_Barrier(WORLD);
    for (int look = 0, left_early; rank == late && look < 4; look++) {
        usleep(1000);
        MPI_Iprobe(MPI_ANY_SOURCE, which, WORLD, &left_early, MPI_STATUS_IGNORE);
        CHECK_EQ(left_early ? which : CONSTRUCTORS, CONSTRUCTORS);
    }
    MPI_Comm comm = construct(which, parent);
    if (rank != late)
        MPI_Send(NULL, 0, MPI_INT, late, which, WORLD);
    for (int other = 1; rank == late && other < size; other++)
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, which, WORLD, MPI_STATUS_IGNORE);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
}

static void starting_a_duplicate_waits_for_nobody(void)
{
    MPI_Comm comm;
    MPI_Request request;
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, rank - 1, CONSTRUCTORS, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &comm, &request);
    if (rank < size - 1)
        MPI_Send(NULL, 0, MPI_INT, rank + 1, CONSTRUCTORS, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    inter = construct(INTERCOMM_CREATE, WORLD);
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, false, &line);
    MPI_Comm_group(WORLD, &everyone);
    MPI_Comm_group(inter, &ours);
    MPI_Comm_remote_group(inter, &theirs);
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);

    for (constructor which = 0; which < CONSTRUCTORS; which++) {
        for (int late = 0; late < size; late++) {
            waits_for_a_late_rank(which, WORLD, late);
            if (which < CREATE_GROUP)
                waits_for_a_late_rank(which, inter, late);
        }
    }
    starting_a_duplicate_waits_for_nobody();
    return MPI_Finalize();
}
