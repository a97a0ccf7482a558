/* Packs and unpacks groups. */
#include "ompi/comm/packed_group.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/comm/introduce.h"

ompi_packed_group *ompi_packed_group_of(const ompi_group *group, uint64_t context)
{
    ompi_group_await_endpoints(group);
    size_t bytes = sizeof(ompi_packed_group);
    for (int rank = 0; rank < group->size; rank++)
        bytes += opal_peer_endpoint(ompi_group_peer(group, rank))->bytes;
    ompi_packed_group *packed_group = opal_alloc(1, bytes);
    *packed_group = (ompi_packed_group){
        .bytes = bytes, .context = context, .size = group->size, .maker = group->rank};
    unsigned char *next = packed_group->members;
    for (int rank = 0; rank < group->size; rank++) {
        const opal_endpoint *endpoint = opal_peer_endpoint(ompi_group_peer(group, rank));
        next = mempcpy(next, endpoint, endpoint->bytes);
    }
    return packed_group;
}

ompi_packed_group *ompi_packed_group_in_job(const ompi_group *group, uint64_t context)
{
    ompi_generations list = ompi_generations_of(group);
    size_t rank_bytes = opal_ranks_packed_bytes(&group->job_ranks);
    size_t bytes = sizeof(ompi_packed_group) + rank_bytes + list.count * sizeof *list.runs;
    ompi_packed_group *packed_group = opal_alloc(1, bytes);
    *packed_group =
        (ompi_packed_group){.bytes = bytes,
                            .context = context,
                            .size = group->size,
                            .maker = group->rank,
                            .in_job = true,
                            .reopened = ompi_generations_have_reopened(list.runs, list.count)};
    opal_ranks_pack(&group->job_ranks, packed_group->members);
    memcpy(packed_group->members + rank_bytes, list.runs, list.count * sizeof *list.runs);
    free(list.runs);
    return packed_group;
}

static ompi_group *introduce_in_job(const ompi_packed_group *packed_group, ompi_session *session)
{
    size_t room = packed_group->bytes - sizeof *packed_group;
    opal_ranks job_ranks = {0};
    size_t used = opal_ranks_unpack(&job_ranks, packed_group->members, room, opal_process.size);
    ompi_group *group = ompi_group_of_ranks(session, &job_ranks);
    const ompi_generation_run *runs = (const void *)(packed_group->members + used);
    if ((uint64_t)group->size == packed_group->size &&
        ompi_generations_note(group, runs, (room - used) / sizeof *runs))
        return group;
    ompi_release(group);
    return NULL;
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
    if (packed_group->in_job)
        return introduce_in_job(packed_group, session);
    int size = (int)packed_group->size, count = 0;
    opal_peer **peers = opal_alloc(size, sizeof *peers);
    size_t room = packed_group->bytes - sizeof *packed_group;
    for (size_t offset = 0, used = 0; count < size; count++, offset += used) {
        peers[count] = opal_peer_introduce(packed_group->members + offset, room - offset, &used);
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
