/* Packs and unpacks groups. */
#include "ompi/comm/packed_group.h"

#include <stdlib.h>
#include <string.h>

ompi_packed_group *ompi_packed_group_of(const ompi_group *group, uint64_t context)
{
    size_t bytes = sizeof(ompi_packed_group);
    for (int rank = 0; rank < group->size; rank++)
        bytes += opal_peer_endpoint(ompi_group_peer(group, rank))->bytes;
    ompi_packed_group *packed_group = opal_alloc(1, bytes);
    *packed_group = (ompi_packed_group){
        .bytes = bytes, .context = context, .size = group->size, .maker = group->rank};
    unsigned char *next = packed_group->endpoints;
    for (int rank = 0; rank < group->size; rank++) {
        const opal_endpoint *endpoint = opal_peer_endpoint(ompi_group_peer(group, rank));
        next = mempcpy(next, endpoint, endpoint->bytes);
    }
    return packed_group;
}

static bool has_repeats(ompi_group *group)
{
    for (int rank = 0; rank < group->size; rank++)
        if (ompi_group_find(group, ompi_group_peer(group, rank)) != rank)
            return true;
    return false;
}

ompi_group *ompi_packed_group_introduce(const ompi_packed_group *packed_group,
                                        ompi_session *session)
{
    int size = (int)packed_group->size, count = 0;
    opal_peer **peers = opal_alloc(size, sizeof *peers);
    size_t room = packed_group->bytes - sizeof *packed_group;
    for (size_t offset = 0, used = 0; count < size; count++, offset += used) {
        peers[count] = opal_peer_introduce(packed_group->endpoints + offset, room - offset, &used);
        if (!peers[count])
            break;
    }
    ompi_group *group = count == size ? ompi_group_new(session, peers, size) : NULL;
    while (count > 0)
        opal_peer_release(peers[--count]);
    free(peers);
    if (group && has_repeats(group)) {
        ompi_release(group);
        return NULL;
    }
    return group;
}
