/* How the ranks of a host share out its adapters. */
/* test: ranks=0 */
#include "check.h"
#include "mca/common/fabric/adapter.c" // NOLINT(bugprone-suspicious-include): it is not exported
#include "opal/util/hostmap.h"

enum { MOST = 16 };

int64_t fabric_rails = FABRIC_RAILS_MAX;
opal_process_info opal_process;

static int our_package;

/* An adapter's folder is the digit of its package. */
opal_distance opal_device_distance(const char *folder)
{
    return *folder - '0' == our_package ? OPAL_DISTANCE_SAME_NUMA_NODE
                                        : OPAL_DISTANCE_OTHER_PACKAGE;
}

/* The job's ranks are dealt round four hosts, and we are on the first. */
const opal_hostmap *opal_pm_hostmap(void)
{
    static opal_hostmap *map;
    opal_mapping mapping = {0};
    opal_hostmap_free(map);
    opal_mapping_parse(&mapping, "(vector,(0,4,1))");
    return map = opal_hostmap_new(&mapping, 4 * opal_process.local_size);
}

static void each_adapter_serves_equally_many_ranks_near_it(int packages, int count, int ranks,
                                                           bool cyclic)
{
    int users[MOST] = {0};
    for (int rank = 0; rank < ranks; rank++) {
        fabric_adapter adapters[MOST];
        for (int i = 0; i < count; i++)
            adapters[i] =
                (fabric_adapter){.folder = {'0' + i / (count / packages)}, .context = &users[i]};
        opal_process = (opal_process_info){.rank = 4 * rank, .local_size = ranks};
        our_package = cyclic ? rank % packages : rank / (ranks / packages);
        int rails = fabric_choose_adapters(adapters, count);
        CHECK_EQ(rails, OPAL_MIN(OPAL_MAX(count / ranks, 1), FABRIC_RAILS_MAX));
        for (int i = 0; i < rails; i++) {
            CHECK_EQ(*adapters[i].folder - '0', our_package);
            ++*(int *)adapters[i].context;
        }
    }
    for (int i = 0; i < count; i++)
        CHECK(ranks * FABRIC_RAILS_MAX < count ? users[i] <= 1
                                               : users[i] == OPAL_MAX(ranks / count, 1));
}

int main(void)
{
    for (int packages = 1; packages <= 4; packages *= 2)
        for (int count = packages; count <= MOST; count *= 2)
            for (int ranks = packages; ranks <= 64; ranks *= 2)
                for (int cyclic = 0; cyclic < 2; cyclic++)
                    each_adapter_serves_equally_many_ranks_near_it(packages, count, ranks, cyclic);
}
