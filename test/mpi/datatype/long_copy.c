/* Unaligned copies within a rank, on both sides of the length at which they go past the caches. */
/* test: ranks=1 */
#include <mpi.h>
#include <string.h>

#include "check.h"

enum { MIB = 1 << 20, ROOM = 6 * MIB, FROM = 3, TO = 77 };

static void check_and_clear(char *to, const char *from, int bytes)
{
    CHECK(memcmp(to + TO, from + FROM, bytes) == 0);
    CHECK(to[TO - 1] == 0 && to[TO + bytes] == 0);
    memset(to, 0, ROOM);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    char *from = allocate(ROOM, 1), *to = allocate(ROOM, 1);
    memset(to, 0, ROOM);
    for (int i = 0; i < ROOM; i++)
        from[i] = (char)(1 + i % 251);
    for (int bytes = 4 * MIB - 1; bytes < 4 * MIB + 100; bytes += 19) {
        int position = TO;
        MPI_Pack(from + FROM, bytes, MPI_BYTE, to, ROOM, &position, MPI_COMM_SELF);
        check_and_clear(to, from, bytes);
        MPI_Allgather(from + FROM, bytes, MPI_BYTE, to + TO, bytes, MPI_BYTE, MPI_COMM_SELF);
        check_and_clear(to, from, bytes);
    }
    free(from);
    free(to);
    return MPI_Finalize();
}
