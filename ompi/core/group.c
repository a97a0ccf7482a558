/* Groups and the operations on them, all in linear time. */
#include "ompi/core/group.h"

#include <stdlib.h>
#include <string.h>

#include "generated/group.h"
#include "ompi/core/error.h"
#include "opal/framework/pm.h"

/* Up to this size, a scan finds a member sooner than a map does. */
enum { SMALL_GROUP = 16 };

static ompi_group empty = {.rank = MPI_UNDEFINED};

__attribute__((constructor)) static void predefine_empty(void)
{
    ompi_object_predefine(&empty, OMPI_GROUP, MPI_GROUP_EMPTY, NULL);
}

static void destroy(void *object)
{
    ompi_group *group = object;
    for (int rank = 0; rank < group->size; rank++)
        opal_peer_release(group->peers[rank]);
    opal_map_clear(&group->places);
    free(group->hosts);
    ompi_release(group->session);
    free(group);
}

/* A group with no members yet and room for `size`, which append() must then fill. */
static ompi_group *begin(ompi_session *session, int size)
{
    if (size == 0)
        return ompi_retain(&empty);
    ompi_group *group = opal_resize(NULL, 1, sizeof *group + (size_t)size * sizeof(opal_peer *));
    *group = (ompi_group){
        .rank = MPI_UNDEFINED, .peers = (opal_peer **)(group + 1), .session = ompi_retain(session)};
    ompi_object_init(group, OMPI_GROUP, destroy);
    return group;
}

static void append(ompi_group *group, opal_peer *peer)
{
    if (peer == opal_self)
        group->rank = group->size;
    group->peers[group->size++] = opal_peer_retain(peer);
    group->spans_jobs |= peer->name.job != group->peers[0]->name.job;
}

ompi_group *ompi_group_new(ompi_session *session, opal_peer *const *peers, int size)
{
    ompi_group *group = begin(session, size);
    for (int rank = 0; rank < size; rank++)
        append(group, peers[rank]);
    return group;
}

ompi_group *ompi_group_of_job(ompi_session *session)
{
    ompi_group *group = begin(session, opal_process.size);
    for (int rank = 0; rank < opal_process.size; rank++) {
        opal_peer *peer = opal_peer_get((opal_name){opal_process.job, rank});
        append(group, peer);
        opal_peer_release(peer);
    }
    return group;
}

ompi_group *ompi_group_of_self(ompi_session *session)
{
    return ompi_group_new(session, &opal_self, 1);
}

static bool is_identity(const int *ranks, int count)
{
    for (int i = 0; i < count; i++)
        if (ranks[i] != i)
            return false;
    return true;
}

ompi_group *ompi_group_select(ompi_group *group, const int *ranks, int count)
{
    if (count == group->size && is_identity(ranks, count))
        return ompi_retain(group);
    ompi_group *selection = begin(group->session, count);
    for (int i = 0; i < count; i++)
        append(selection, group->peers[ranks[i]]);
    return selection;
}

int ompi_group_find(ompi_group *group, const opal_peer *peer)
{
    if (group->size <= SMALL_GROUP) {
        for (int rank = 0; rank < group->size; rank++)
            if (group->peers[rank] == peer)
                return rank;
        return MPI_UNDEFINED;
    }
    if (group->places.count == 0)
        for (int rank = 0; rank < group->size; rank++)
            opal_map_put(&group->places, (uintptr_t)group->peers[rank], &group->peers[rank]);
    opal_peer **place = opal_map_get(&group->places, (uintptr_t)peer);
    return place ? (int)(place - group->peers) : MPI_UNDEFINED;
}

static bool holds(ompi_group *group, const opal_peer *peer)
{
    return ompi_group_find(group, peer) != MPI_UNDEFINED;
}

int ompi_group_overlap(const ompi_group *group, ompi_group *other)
{
    if (group == other)
        return group->size;
    int count = 0;
    for (int rank = 0; rank < group->size; rank++)
        count += holds(other, group->peers[rank]);
    return count;
}

uint64_t ompi_group_hash(uint64_t seed, const ompi_group *group)
{
    uint64_t hash = opal_mix(seed, group->size);
    for (int rank = 0; rank < group->size; rank++)
        hash = opal_hash(hash, &group->peers[rank]->name, sizeof(opal_name));
    return hash;
}

int ompi_group_size(ompi_group *group, int *size)
{
    *size = group->size;
    return MPI_SUCCESS;
}

int ompi_group_rank(ompi_group *group, int *rank)
{
    *rank = group->rank;
    return MPI_SUCCESS;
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

int ompi_group_compare(ompi_group *group1, ompi_group *group2, int *result)
{
    size_t bytes = (size_t)group1->size * sizeof(opal_peer *);
    if (group1->size != group2->size)
        *result = MPI_UNEQUAL;
    else if (group1 == group2 || memcmp(group1->peers, group2->peers, bytes) == 0)
        *result = MPI_IDENT;
    else
        *result = ompi_group_overlap(group1, group2) == group1->size ? MPI_SIMILAR : MPI_UNEQUAL;
    return MPI_SUCCESS;
}

static int check_rank(const ompi_group *group, const char *name, int index, int64_t rank)
{
    if (rank >= 0 && rank < group->size)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_RANK, "%s[%d] names rank %lld, and the group has %d ranks", name,
                      index, (long long)rank, group->size);
}

int ompi_group_translate_ranks(ompi_group *group1, int n, const int ranks1[], ompi_group *group2,
                               int ranks2[])
{
    for (int i = 0; i < n; i++)
        if (ranks1[i] != MPI_PROC_NULL && check_rank(group1, "ranks1", i, ranks1[i]))
            return MPI_ERR_RANK;
    for (int i = 0; i < n; i++) {
        int rank = ranks1[i];
        ranks2[i] = rank == MPI_PROC_NULL ? rank : ompi_group_find(group2, group1->peers[rank]);
    }
    return MPI_SUCCESS;
}

/* Appends the members of `from` that are, or are not, in `other`. */
static void append_filtered(ompi_group *group, const ompi_group *from, ompi_group *other,
                            bool inside)
{
    for (int rank = 0; rank < from->size; rank++)
        if (holds(other, from->peers[rank]) == inside)
            append(group, from->peers[rank]);
}

int ompi_group_union(ompi_group *group1, ompi_group *group2, ompi_group **newgroup)
{
    int size = group1->size + (group2->size - ompi_group_overlap(group2, group1));
    *newgroup = begin(group1->size ? group1->session : group2->session, size);
    for (int rank = 0; rank < group1->size; rank++)
        append(*newgroup, group1->peers[rank]);
    append_filtered(*newgroup, group2, group1, false);
    return MPI_SUCCESS;
}

int ompi_group_intersection(ompi_group *group1, ompi_group *group2, ompi_group **newgroup)
{
    *newgroup = begin(group1->session, ompi_group_overlap(group1, group2));
    append_filtered(*newgroup, group1, group2, true);
    return MPI_SUCCESS;
}

int ompi_group_difference(ompi_group *group1, ompi_group *group2, ompi_group **newgroup)
{
    *newgroup = begin(group1->session, group1->size - ompi_group_overlap(group1, group2));
    append_filtered(*newgroup, group1, group2, false);
    return MPI_SUCCESS;
}

/* The distinct ranks of a group that the user has listed. */
typedef struct rank_list {
    ompi_group *group;
    int count;
    int *ranks;   /* in the user's order */
    bool *listed; /* by rank */
} rank_list;

static rank_list list_new(ompi_group *group)
{
    return (rank_list){group, 0, opal_alloc(group->size, sizeof(int)),
                       opal_alloc(group->size, sizeof(bool))};
}

static int list_add(rank_list *list, const char *name, int index, int64_t rank)
{
    if (check_rank(list->group, name, index, rank))
        return MPI_ERR_RANK;
    if (list->listed[rank])
        return ompi_error(MPI_ERR_RANK, "%s[%d] names rank %d again", name, index, (int)rank);
    list->listed[rank] = true;
    list->ranks[list->count++] = (int)rank;
    return MPI_SUCCESS;
}

static int list_add_range(rank_list *list, int index, const int range[3])
{
    int first = range[0], last = range[1], stride = range[2];
    if (stride == 0 || (stride > 0 ? first > last : first < last))
        return ompi_error(MPI_ERR_ARG, "ranges[%d] cannot go from %d to %d with stride %d", index,
                          first, last, stride);
    int error = MPI_SUCCESS;
    for (int64_t rank = first; !error && (stride > 0 ? rank <= last : rank >= last); rank += stride)
        error = list_add(list, "ranges", index, rank);
    return error;
}

/* Frees the list. Unless there was an error, makes the group of its ranks or of the others. */
static int list_finish(rank_list *list, int error, bool exclude, ompi_group **newgroup)
{
    if (exclude) {
        list->count = 0;
        for (int rank = 0; rank < list->group->size; rank++)
            if (!list->listed[rank])
                list->ranks[list->count++] = rank;
    }
    if (!error)
        *newgroup = ompi_group_select(list->group, list->ranks, list->count);
    free(list->ranks);
    free(list->listed);
    return error;
}

static int from_ranks(ompi_group *group, int n, const int ranks[], bool exclude,
                      ompi_group **newgroup)
{
    rank_list list = list_new(group);
    int error = MPI_SUCCESS;
    for (int i = 0; i < n && !error; i++)
        error = list_add(&list, "ranks", i, ranks[i]);
    return list_finish(&list, error, exclude, newgroup);
}

static int from_ranges(ompi_group *group, int n, int ranges[][3], bool exclude,
                       ompi_group **newgroup)
{
    rank_list list = list_new(group);
    int error = MPI_SUCCESS;
    for (int i = 0; i < n && !error; i++)
        error = list_add_range(&list, i, ranges[i]);
    return list_finish(&list, error, exclude, newgroup);
}

int ompi_group_incl(ompi_group *group, int n, const int ranks[], ompi_group **newgroup)
{
    return from_ranks(group, n, ranks, false, newgroup);
}

int ompi_group_excl(ompi_group *group, int n, const int ranks[], ompi_group **newgroup)
{
    return from_ranks(group, n, ranks, true, newgroup);
}

int ompi_group_range_incl(ompi_group *group, int n, int ranges[][3], ompi_group **newgroup)
{
    return from_ranges(group, n, ranges, false, newgroup);
}

int ompi_group_range_excl(ompi_group *group, int n, int ranges[][3], ompi_group **newgroup)
{
    return from_ranges(group, n, ranges, true, newgroup);
}
