/* The second half of a long message's buffer is inaccessible, on the side that the argument names.
 */
#include <sys/mman.h>

#include "sockets.h"

enum { HALF = 1 << 18 };

int main(int count, char **arguments)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    char *data = mmap(NULL, 2 * HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (strcmp(arguments[1], rank == 0 ? "send" : "receive") == 0)
        CHECK_EQ(mprotect(data + HALF, HALF, PROT_NONE), 0);
    if (rank == 0)
        MPI_Send(data, 2 * HALF, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(data, 2 * HALF, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
