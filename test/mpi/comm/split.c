/* MPI_Comm_split agrees with a sort, by an allgather and when it is routed by colour. */
/* test: ranks=7 */
/* test: ranks=2,8,13 SONDE_MCA_comm_split_allgather_limit=0 */
#include <limits.h>
#include <mpi.h>

#include "check.h"

enum { MOST = 64, COLOURINGS = 5, KEYINGS = 6 };

static int me, all;

static int colour_of(int colouring, int rank, int divisor, uint64_t *seed)
{
    int random = (int)random_below(seed, divisor + 1);
    int colours[COLOURINGS] = {0, rank / divisor, rank % divisor, rank,
                               random ? INT_MAX - random : MPI_UNDEFINED};
    return colours[colouring];
}

static int key_of(int keying, int rank, uint64_t *seed)
{
    int keys[KEYINGS] = {
        0, rank, -rank, rank % 3, rank % 2 ? INT_MIN : INT_MAX, (int)random_below(seed, 5)};
    return keys[keying];
}

static void members_are_ordered_by_key_and_rank(int colouring, int keying, uint64_t *seed)
{
    int colours[MOST] = {0}, keys[MOST] = {0}, divisor = 2 + (int)random_below(seed, 3);
    for (int rank = 0; rank < all; rank++) {
        colours[rank] = colour_of(colouring, rank, divisor, seed);
        keys[rank] = key_of(keying, rank, seed);
    }
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, colours[me], keys[me], &part);
    CHECK_EQ(part == MPI_COMM_NULL, colours[me] == MPI_UNDEFINED);
    if (part == MPI_COMM_NULL)
        return;
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Comm_group(part, &group);
    for (int rank = 0; rank < all; rank++) {
        int expected = 0, actual;
        for (int other = 0; other < all; other++)
            expected += colours[other] == colours[me] &&
                        (keys[other] < keys[rank] || (keys[other] == keys[rank] && other < rank));
        MPI_Group_translate_ranks(world, 1, &rank, group, &actual);
        CHECK_EQ(actual, colours[rank] == colours[me] ? expected : MPI_UNDEFINED);
    }
    MPI_Barrier(part);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Comm_free(&part);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &all);
    CHECK(all <= MOST);
    uint64_t seed = test_seed();
    for (int colouring = 0; colouring < COLOURINGS; colouring++)
        for (int keying = 0; keying < KEYINGS; keying++)
            members_are_ordered_by_key_and_rank(colouring, keying, &seed);
    MPI_Finalize();
}
