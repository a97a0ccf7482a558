/* More windows over MPI_Alloc_mem than a process may have mappings leave it room to map. */
/* test: ranks=2 timeout=300 slow */
#include <sys/mman.h>

#include "windows.h"

enum { WINDOWS = 66000 };

int main(void)
{
    static MPI_Win wins[WINDOWS];
    int *cells, one = 1;
    start_mpi();
    MPI_Alloc_mem(WINDOWS * sizeof *cells, MPI_INFO_NULL, &cells);
    for (int i = 0; i < WINDOWS; i++) {
        cells[i] = i;
        MPI_Win_create(&cells[i], sizeof *cells, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &wins[i]);
        MPI_Win_lock(MPI_LOCK_SHARED, !rank, 0, wins[i]);
        MPI_Accumulate(&one, 1, MPI_INT, !rank, 0, 1, MPI_INT, MPI_SUM, wins[i]);
        MPI_Win_unlock(!rank, wins[i]);
    }
    CHECK(mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win_free(&wins[i]);
        CHECK_EQ(cells[i], i + 1);
    }
    MPI_Free_mem(cells);
    return MPI_Finalize();
}
