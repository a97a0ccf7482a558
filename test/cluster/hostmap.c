/* The launcher's map puts two ranks on one host just if they are, and all ranks can be looked up at
 * once. */
#include <mpi.h>

#include "check.h"
#include "opal/framework/pm.h"
#include "opal/progress/lock.h"

int main(void)
{
    MPI_Init(NULL, NULL);
    int size = opal_process.size, length;
    opal_mapping mapping = {0};
    opal_lock_mutex();
    ((const opal_pm_ops *)opal_registry_ops(OPAL_PM))->map_ranks(&mapping);
    opal_unlock_mutex();
    opal_hostmap *map = opal_hostmap_new(&mapping, size);
    CHECK(map);

    char own[MPI_MAX_PROCESSOR_NAME], other[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(own, &length);
    MPI_Request *sends = allocate(size, sizeof(MPI_Request));
    for (int rank = 0; rank < size; rank++)
        MPI_Isend(own, length + 1, MPI_CHAR, rank, 0, MPI_COMM_WORLD, &sends[rank]);
    for (int rank = 0; rank < size; rank++) {
        MPI_Recv(other, sizeof other, MPI_CHAR, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(opal_hostmap_host(map, rank) == opal_hostmap_host(map, opal_process.rank),
                 strcmp(own, other) == 0);
    }
    MPI_Waitall(size, sends, MPI_STATUSES_IGNORE);
    free(sends);
    opal_hostmap_free(map);
    return MPI_Finalize();
}
