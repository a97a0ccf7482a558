/* Deals in rounds, each over only the targets that still have room. */
#include "ompi/tools/mpirun/placement/deal.h"

#include <stdlib.h>

#include "opal/util/base.h"

int deal(const deal_target *targets, int target_count, int first, int count, int *result)
{
    struct open_target {
        int index, room;
    } *open = opal_alloc(target_count, sizeof *open);
    for (int i = 0; i < target_count; i++) {
        open[i].index = (first + i) % target_count;
        open[i].room = targets[open[i].index].room;
    }
    int dealt = 0;
    for (int open_count = target_count; open_count > 0 && dealt < count;) {
        int kept = 0;
        for (struct open_target *next = open; next < open + open_count; next++) {
            OPAL_ASSERT(targets[next->index].hand > 0);
            for (int left = targets[next->index].hand; left > 0 && next->room > 0 && dealt < count;
                 left--, next->room--)
                result[dealt++] = next->index;
            if (next->room > 0)
                open[kept++] = *next;
        }
        open_count = kept;
    }
    free(open);
    return dealt;
}

void deal_sort(int *result, int count, int target_count)
{
    int *shares = opal_alloc(target_count, sizeof *shares);
    for (int i = 0; i < count; i++)
        shares[result[i]]++;
    for (int target = 0; target < target_count; target++)
        while (shares[target]-- > 0)
            *result++ = target;
    free(shares);
}
