/* A nonblocking or persistent collective never reads a block that goes nowhere. Here each such
 * block lies in a page that cannot be read. */
/* test: ranks=1,2,9 */
#include <mpi.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

enum { MOST_RANKS = 9 };

static int rank, size;
static bool persistent;
static int *readable, *forbidden; /* the start of a page between two others, and its end */

#define RUN(Name, name, ...)                                                                       \
    do {                                                                                           \
        MPI_Request request;                                                                       \
        if (persistent) {                                                                          \
            MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request);                               \
            MPI_Start(&request);                                                                   \
        } else {                                                                                   \
            MPI_I##name(__VA_ARGS__, &request);                                                    \
        }                                                                                          \
        MPI_Wait(&request, MPI_STATUS_IGNORE);                                                     \
        if (persistent)                                                                            \
            MPI_Request_free(&request);                                                            \
    } while (0)

static void check_neighbours(int got[2])
{
    CHECK_EQ(got[0], rank - 1);
    CHECK_EQ(got[1], rank < size - 1 ? rank + 1 : -1);
    got[0] = got[1] = -1;
}

static void blocks_for_missing_neighbours_are_not_read(MPI_Comm line)
{
    int *pair = size == 1   ? forbidden
                : rank == 0 ? readable - 1
                            : forbidden - 1 - (rank < size - 1);
    if (rank > 0)
        pair[0] = rank;
    if (rank < size - 1)
        pair[1] = rank;
    int got[] = {-1, -1}, counts[] = {1, 1}, displs[] = {0, 1};
    MPI_Aint offsets[] = {0, sizeof(int)};
    MPI_Datatype types[] = {MPI_INT, MPI_INT};
    RUN(Neighbor_alltoall, neighbor_alltoall, pair, 1, MPI_INT, got, 1, MPI_INT, line);
    check_neighbours(got);
    RUN(Neighbor_alltoallv, neighbor_alltoallv, pair, counts, displs, MPI_INT, got, counts, displs,
        MPI_INT, line);
    check_neighbours(got);
    RUN(Neighbor_alltoallw, neighbor_alltoallw, pair, counts, offsets, types, got, counts, offsets,
        types, line);
    check_neighbours(got);
    RUN(Neighbor_allgather, neighbor_allgather, pair + (rank == 0), 1, MPI_INT, got, 1, MPI_INT,
        line);
    check_neighbours(got);
}

static void the_block_that_a_root_keeps_in_place_is_not_read(int root)
{
    int *all = root == 0 ? readable - 1 : forbidden - root;
    int counts[MOST_RANKS], displs[MOST_RANKS], got = -1;
    for (int i = 0; i < size; i++) {
        counts[i] = 1;
        displs[i] = i;
        if (i != root)
            all[i] = i;
    }
    void *own = rank == root ? MPI_IN_PLACE : &got;
    RUN(Scatter, scatter, all, 1, MPI_INT, own, 1, MPI_INT, root, MPI_COMM_WORLD);
    CHECK_EQ(got, rank == root ? -1 : rank);
    got = -1;
    RUN(Scatterv, scatterv, all, counts, displs, MPI_INT, own, 1, MPI_INT, root, MPI_COMM_WORLD);
    CHECK_EQ(got, rank == root ? -1 : rank);
}

static void the_last_input_of_an_exclusive_scan_is_not_read(void)
{
    int one = 1, sum = 0;
    RUN(Exscan, exscan, rank == size - 1 ? forbidden : &one, &sum, 1, MPI_INT, MPI_SUM,
        MPI_COMM_WORLD);
    CHECK_EQ(sum, rank);
}

int main(int argc, char **argv)
{
    MPI_Comm line;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){false}, false, &line);
    size_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_READ | PROT_WRITE) == 0);
    readable = (int *)(pages + page);
    forbidden = (int *)(pages + 2 * page);

    for (int form = 0; form < 2; form++) {
        persistent = form;
        blocks_for_missing_neighbours_are_not_read(line);
        the_block_that_a_root_keeps_in_place_is_not_read(0);
        the_block_that_a_root_keeps_in_place_is_not_read(size - 1);
        the_last_input_of_an_exclusive_scan_is_not_read();
    }
    MPI_Comm_free(&line);
    return MPI_Finalize();
}
