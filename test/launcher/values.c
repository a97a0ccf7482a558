/* Values of every awkward length pass through the process manager unchanged. */
/* test: ranks=0,3 */
#include <mpi.h>

#include "check.h"
#include "opal/framework/pm.h"
#include "opal/peer/peer.h"
#include "opal/progress/lock.h"

static const size_t lengths[] = {0, 1, 255, 256, 257, 512, OPAL_ENDPOINT_MAX};

static void make_value(int rank, int index, char key[2], unsigned char *value)
{
    key[0] = (char)('a' + index);
    key[1] = '\0';
    uint64_t state = test_seed() + (uint64_t)rank * LENGTH(lengths) + (uint64_t)index;
    for (size_t i = 0; i < lengths[index]; i++)
        value[i] = (unsigned char)random_below(&state, 256);
}

static void values_arrive_whole(const opal_pm_ops *pm)
{
    char key[2];
    unsigned char expected[OPAL_ENDPOINT_MAX], got[OPAL_ENDPOINT_MAX];
    for (int i = 0; i < LENGTH(lengths); i++) {
        make_value(opal_process.rank, i, key, expected);
        pm->put(key, expected, lengths[i]);
    }
    pm->fence();
    for (int rank = 0; rank < opal_process.size; rank++) {
        for (int i = 0; i < LENGTH(lengths); i++) {
            make_value(rank, i, key, expected);
            CHECK_EQ(pm->get(rank, key, got, sizeof got), lengths[i]);
            CHECK_EQ(memcmp(got, expected, lengths[i]), 0);
        }
        CHECK_EQ(pm->get(rank, key, got, OPAL_ENDPOINT_MAX - 1), -1);
        CHECK_EQ(pm->get(rank, "absent", got, sizeof got), -1);
    }
}

int main(void)
{
    MPI_Init(NULL, NULL);
    opal_lock_mutex();
    values_arrive_whole(opal_registry_ops(OPAL_PM));
    opal_unlock_mutex();
    printf("local size %d\n", opal_process.local_size);
    MPI_Finalize();
    return 0;
}
