/* How groups are stored, and how their members are found. */
#include "ompi/core/group.h"

#include <limits.h>
#include <stdlib.h>

#include "generated/group.h"
#include "ompi/core/error.h"
#include "ompi/core/hooks.h"
#include "opal/framework/pm.h"

static ompi_group empty = {.rank = MPI_UNDEFINED};

__attribute__((constructor)) static void predefine_empty(void)
{
    ompi_object_predefine(&empty, OMPI_GROUP, MPI_GROUP_EMPTY, NULL);
}

static void destroy(void *object)
{
    ompi_group *group = object;
    for (int rank = 0; group->members && rank < group->size; rank++)
        opal_peer_release(group->members[rank]);
    free(group->members);
    opal_map_clear(&group->places);
    opal_ranks_clear(&group->job_ranks);
    if (group->hierarchy)
        ompi_hooks.free_hierarchy(group);
    opal_hostmap_free(group->hostmap);
    ompi_release(group->session);
    free(group);
}

int ompi_group_free(ompi_group **group)
{
    if (*group != &empty) {
        if ((*group)->object.references == (*group)->communicators)
            return ompi_error(MPI_ERR_GROUP, "group has already been freed");
        ompi_release(*group);
    }
    *group = NULL;
    return MPI_SUCCESS;
}

/* Making groups */

static ompi_group *allocate(ompi_session *session, int size)
{
    ompi_group *group = opal_resize(NULL, 1, sizeof *group);
    *group = (ompi_group){.size = size, .rank = MPI_UNDEFINED, .session = ompi_retain(session)};
    ompi_object_init(group, OMPI_GROUP, destroy);
    return group;
}

/* A scan, as most lists are never searched again and so need no index. */
static int own_rank(opal_ranks *job_ranks)
{
    if (!job_ranks->list)
        return opal_ranks_find(job_ranks, opal_process.rank);
    for (int rank = 0; rank < job_ranks->size; rank++)
        if (job_ranks->list[rank] == opal_process.rank)
            return rank;
    return -1;
}

ompi_group *ompi_group_of_ranks(ompi_session *session, opal_ranks *job_ranks)
{
    if (job_ranks->size == 0)
        return ompi_retain(&empty);
    ompi_group *group = allocate(session, job_ranks->size);
    int rank = own_rank(job_ranks);
    if (rank >= 0)
        group->rank = rank;
    if (!job_ranks->list) {
        opal_run run = job_ranks->runs[0];
        group->slots = (ompi_peer_slots){opal_job_peers + run.first, run.stride, run.count};
    }
    group->job_ranks = *job_ranks;
    *job_ranks = (opal_ranks){0};
    return group;
}

static ompi_group *with_other_jobs(ompi_session *session, opal_peer *const *peers, int size)
{
    ompi_group *group = allocate(session, size);
    group->members = opal_alloc(size, sizeof(opal_peer *));
    group->slots = (ompi_peer_slots){group->members, 1, size};
    for (int rank = 0; rank < size; rank++) {
        group->members[rank] = opal_peer_retain(peers[rank]);
        group->spans_jobs |= peers[rank]->name.job != peers[0]->name.job;
        if (peers[rank] == opal_self)
            group->rank = rank;
    }
    return group;
}

ompi_group *ompi_group_new(ompi_session *session, opal_peer *const *peers, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (!opal_peer_in_job(peers[rank]))
            return with_other_jobs(session, peers, size);
    opal_ranks job_ranks = {0};
    for (int rank = 0; rank < size; rank++)
        opal_ranks_append(&job_ranks, (opal_run){(int)peers[rank]->name.rank, 1, 1});
    return ompi_group_of_ranks(session, &job_ranks);
}

static ompi_group *of_run(ompi_session *session, opal_run run)
{
    opal_ranks job_ranks = {0};
    opal_ranks_append(&job_ranks, run);
    return ompi_group_of_ranks(session, &job_ranks);
}

ompi_group *ompi_group_of_job(ompi_session *session)
{
    return of_run(session, (opal_run){0, 1, opal_process.size});
}

ompi_group *ompi_group_of_self(ompi_session *session)
{
    return of_run(session, (opal_run){opal_process.rank, 1, 1});
}

static void append_members(opal_ranks *job_ranks, const ompi_group *group, opal_run ranks)
{
    while (ranks.count > 0)
        opal_ranks_append(job_ranks, opal_ranks_take(&group->job_ranks, &ranks));
}

ompi_group *ompi_group_select_ranks(ompi_group *group, const opal_ranks *ranks)
{
    if (ranks->size == group->size && ranks->run_count == 1 && ranks->runs[0].first == 0)
        return ompi_retain(group);
    if (group->members) {
        opal_peer **peers = opal_alloc(ranks->size, sizeof(opal_peer *));
        for (int i = 0; i < ranks->size; i++)
            peers[i] = group->members[opal_ranks_at(ranks, i)];
        ompi_group *selection = ompi_group_new(group->session, peers, ranks->size);
        free(peers);
        return selection;
    }
    opal_ranks job_ranks = {0};
    for (opal_run rest = {0, 1, ranks->size}; rest.count > 0;)
        append_members(&job_ranks, group, opal_ranks_take(ranks, &rest));
    return ompi_group_of_ranks(group->session, &job_ranks);
}

ompi_group *ompi_group_concatenate(const ompi_group *first, const ompi_group *second)
{
    ompi_session *session = first->size ? first->session : second->session;
    if (ompi_group_in_job(first) && ompi_group_in_job(second)) {
        opal_ranks job_ranks = {0};
        append_members(&job_ranks, first, (opal_run){0, 1, first->size});
        append_members(&job_ranks, second, (opal_run){0, 1, second->size});
        return ompi_group_of_ranks(session, &job_ranks);
    }
    int size = first->size + second->size;
    opal_peer **peers = opal_alloc(size, sizeof(opal_peer *));
    for (int rank = 0; rank < first->size; rank++)
        peers[rank] = ompi_group_peer(first, rank);
    for (int rank = 0; rank < second->size; rank++)
        peers[first->size + rank] = ompi_group_peer(second, rank);
    ompi_group *both = with_other_jobs(session, peers, size);
    free(peers);
    return both;
}

/* Finding members */

opal_peer *ompi_group_make_peer(const ompi_group *group, int rank)
{
    return opal_peer_of_rank(opal_ranks_at(&group->job_ranks, rank));
}

opal_name ompi_group_name(const ompi_group *group, int rank)
{
    if (group->members)
        return group->members[rank]->name;
    return (opal_name){opal_process.job, opal_ranks_at(&group->job_ranks, rank)};
}

static int find_job_rank(ompi_group *group, int job_rank)
{
    int rank = opal_ranks_find(&group->job_ranks, job_rank);
    return rank < 0 ? MPI_UNDEFINED : rank;
}

int ompi_group_find(ompi_group *group, const opal_peer *peer)
{
    if (!group->members)
        return opal_peer_in_job(peer) ? find_job_rank(group, (int)peer->name.rank) : MPI_UNDEFINED;
    if (group->places.count == 0)
        for (int rank = 0; rank < group->size; rank++)
            opal_map_put(&group->places, (uintptr_t)group->members[rank], &group->members[rank]);
    opal_peer **place = opal_map_get(&group->places, (uintptr_t)peer);
    return place ? (int)(place - group->members) : MPI_UNDEFINED;
}

int ompi_group_translate(const ompi_group *from, int rank, ompi_group *to)
{
    if (from == to)
        return rank;
    if (!from->members && !to->members)
        return find_job_rank(to, opal_ranks_at(&from->job_ranks, rank));
    const opal_peer *peer = ompi_group_peer_if_used(from, rank);
    return peer ? ompi_group_find(to, peer) : MPI_UNDEFINED;
}

/* The processes of other jobs hold our groups as `members`, and must get the same hash. */
uint64_t ompi_group_hash(uint64_t seed, const ompi_group *group)
{
    if (!group->members)
        return opal_ranks_hash(opal_mix(seed, opal_process.job), &group->job_ranks);
    if (group->spans_jobs) {
        for (int rank = 0; rank < group->size; rank++)
            seed = opal_hash(seed, &group->members[rank]->name, sizeof(opal_name));
        return seed;
    }
    opal_ranks job_ranks = {0};
    for (int rank = 0; rank < group->size; rank++)
        opal_ranks_append(&job_ranks,
                          (opal_run){(int)(group->members[rank]->name.rank & INT_MAX), 1, 1});
    seed = opal_ranks_hash(opal_mix(seed, group->members[0]->name.job), &job_ranks);
    opal_ranks_clear(&job_ranks);
    return seed;
}

void ompi_group_await_endpoints(const ompi_group *group)
{
    for (int rank = 0; rank < group->size; rank++)
        opal_peer_look_up(ompi_group_peer(group, rank), NULL);
    for (int rank = 0; rank < group->size; rank++)
        opal_peer_await_endpoint(ompi_group_peer(group, rank));
}

static opal_hostmap *hostmap_from_endpoints(const ompi_group *group)
{
    opal_mapping mapping = {0};
    for (int rank = 0; rank < group->size; rank++)
        opal_mapping_append(&mapping, opal_peer_endpoint(group->members[rank])->oob.host, 1);
    return opal_hostmap_new(&mapping, group->size);
}

const opal_hostmap *ompi_group_hostmap(ompi_group *group)
{
    OPAL_ASSERT(group->size > 0);
    if (group->hostmap)
        return group->hostmap;
    if (group->members)
        group->hostmap = hostmap_from_endpoints(group);
    else if (group->slots.count == opal_process.size && group->slots.stride == 1)
        return opal_pm_hostmap();
    else
        group->hostmap = opal_hostmap_select(opal_pm_hostmap(), &group->job_ranks);
    return group->hostmap;
}
