/* For each named process set that has this rank, prints its place and the sum of the job's ranks.
 */
#include <mpi.h>
#include <stdio.h>

static void show(MPI_Session session, const char *name)
{
    MPI_Group group;
    int rank, sum, own;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &own);
    MPI_Group_free(&group);
    MPI_Group_from_session_pset(session, name, &group);
    MPI_Group_rank(group, &rank);
    if (rank != MPI_UNDEFINED) {
        MPI_Comm comm;
        MPI_Info info;
        char size[16];
        MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm);
        MPI_Session_get_pset_info(session, name, &info);
        MPI_Info_get_string(info, "mpi_size", &(int){sizeof size}, size, &(int){0});
        printf("%s %d of %s: %d\n", name, rank, size, sum);
        MPI_Info_free(&info);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&group);
}

int main(void)
{
    MPI_Session session;
    int count;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    for (int i = 2; i < count; i++) {
        char name[MPI_MAX_PSET_NAME_LEN];
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &(int){sizeof name}, name);
        show(session, name);
    }
    return MPI_Session_finalize(&session);
}
