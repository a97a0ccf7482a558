/* What C gets for the sentinels of sentinels.F90. It stands in for the calls whose arguments leave
 * no other trace. */
#include <mpi.h>

#include "check.h"

void check_in_c(const void *status, const void *statuses);

void check_in_c(const void *status, const void *statuses)
{
#ifdef SONDE_MPI
    CHECK(status == MPI_F_STATUS_IGNORE && statuses == MPI_F_STATUSES_IGNORE);
    CHECK(status == MPI_F08_STATUS_IGNORE && statuses == MPI_F08_STATUSES_IGNORE);
#endif
}

int MPI_Comm_spawn(const char *command, char *argv[], int maxprocs, MPI_Info info, int root,
                   MPI_Comm comm, MPI_Comm *intercomm, int errcodes[])
{
    CHECK(argv == MPI_ARGV_NULL && errcodes == MPI_ERRCODES_IGNORE);
    return MPI_SUCCESS;
}

int MPI_Comm_spawn_multiple(int count, char *commands[], char **argvs[], const int maxprocs[],
                            const MPI_Info infos[], int root, MPI_Comm comm, MPI_Comm *intercomm,
                            int errcodes[])
{
    CHECK(argvs == MPI_ARGVS_NULL && errcodes == MPI_ERRCODES_IGNORE);
    return MPI_SUCCESS;
}

int MPI_Register_datarep(const char *name, MPI_Datarep_conversion_function *read,
                         MPI_Datarep_conversion_function *write,
                         MPI_Datarep_extent_function *extent, void *state)
{
    CHECK(!read && !write);
    return MPI_SUCCESS;
}

int MPI_Dist_graph_create_adjacent(MPI_Comm comm, int indegree, const int sources[],
                                   const int source_weights[], int outdegree,
                                   const int destinations[], const int weights[], MPI_Info info,
                                   int reorder, MPI_Comm *graph)
{
    CHECK(weights == (outdegree ? MPI_UNWEIGHTED : MPI_WEIGHTS_EMPTY));
    return PMPI_Dist_graph_create_adjacent(comm, indegree, sources, source_weights, outdegree,
                                           destinations, weights, info, reorder, graph);
}
