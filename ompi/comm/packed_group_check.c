/* Checks the layout of a packed group that was received. It stands alone, so it can be fuzzed. */
#include <limits.h>

#include "ompi/comm/packed_group.h"
#include "ompi/core/comm.h"

bool ompi_packed_group_is_sound(const void *data, size_t bytes, bool in_job)
{
    const ompi_packed_group *packed_group = data;
    if (bytes < sizeof *packed_group || packed_group->bytes != bytes ||
        packed_group->maker >= packed_group->size || packed_group->size > INT_MAX ||
        packed_group->context == 0 || packed_group->context % OMPI_CONTEXT_OFFSETS ||
        packed_group->in_job != in_job)
        return false;
    if (in_job)
        return true; /* its runs are checked as they are unpacked */
    size_t room = bytes - sizeof *packed_group, used = 0;
    for (uint64_t rank = 0; rank < packed_group->size; rank++) {
        const opal_endpoint *endpoint = (const opal_endpoint *)(packed_group->members + used);
        if (room - used < sizeof *endpoint || endpoint->bytes < sizeof *endpoint ||
            endpoint->bytes > room - used || endpoint->bytes % _Alignof(opal_endpoint))
            return false;
        used += endpoint->bytes;
    }
    return used == room;
}
