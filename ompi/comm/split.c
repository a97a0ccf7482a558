/* MPI_Comm_split: one allgather, from which each member works out its own group. A large
 * communicator takes the way of split_routed.c instead. */
#include "ompi/comm/split.h"

#include <stdlib.h>

#include "generated/comm.h"
#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "opal/param/param.h"

static int64_t allgather_limit;

static const opal_param params[] = {
    {"comm_split_allgather_limit", OPAL_PARAM_INT, &allgather_limit, "1024", .min = 0,
     .max = INT32_MAX, .unit = "ranks", .level = 6,
     .help = "The largest communicator that is split with an allgather; the same on all ranks"},
    {0}};
OPAL_CORE_PARAMS(params)

typedef struct choice {
    int64_t colour, key;
} choice;

static int by_key_and_rank(const void *left, const void *right)
{
    const ompi_split_member *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

opal_ranks ompi_split_order(ompi_split_member *members, size_t count)
{
    size_t sorted = 1;
    while (sorted < count && by_key_and_rank(&members[sorted - 1], &members[sorted]) < 0)
        sorted++;
    if (sorted < count)
        qsort(members, count, sizeof *members, by_key_and_rank);
    opal_ranks ranks = {0};
    for (size_t i = 0; i < count; i++)
        opal_ranks_append(&ranks, (opal_run){.first = members[i].rank, .stride = 1, .count = 1});
    return ranks;
}

/* The members of `from` that chose this colour, in order. */
static ompi_group *members_with(ompi_group *from, const choice *choices, int64_t colour)
{
    ompi_split_member *members = opal_resize(NULL, from->size, sizeof *members);
    size_t count = 0;
    for (int rank = 0; rank < from->size; rank++)
        if (choices[rank].colour == colour)
            members[count++] = (ompi_split_member){.key = (int)choices[rank].key, .rank = rank};
    opal_ranks ranks = ompi_split_order(members, count);
    ompi_group *group = ompi_group_select_ranks(from, &ranks);
    opal_ranks_clear(&ranks);
    free(members);
    return group;
}

/* Finds those who share our colour among the processes that `comm` receives from. The group stays
 * NULL if we have no colour. */
static int gather_group(ompi_comm *comm, choice ours, ompi_group **group)
{
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    choice *choices = opal_resize(NULL, comm->peer_count, sizeof *choices);
    int error =
        ompi_allgather(&ours, sizeof ours, byte, choices, sizeof ours, byte, comm, OMPI_BLOCKING);
    if (!error && ours.colour != OMPI_NO_COLOUR)
        *group = members_with(ompi_comm_targets(comm), choices, ours.colour);
    free(choices);
    return error;
}

/* Routing is built on point-to-point messages, which go on waiting when a third rank fails. */
static bool suits_routing(const ompi_comm *comm)
{
    return comm->size > allgather_limit && !comm->remote && ompi_group_in_job(comm->group) &&
           !opal_process.fault_tolerant;
}

int ompi_comm_split_by(ompi_comm *comm, int64_t colour, int key, ompi_comm **newcomm)
{
    uint64_t context = ompi_context_derive(comm, colour);
    choice ours = {.colour = colour, .key = key};
    ompi_group *group = NULL, *remote = NULL;
    int error = suits_routing(comm) ? ompi_split_routed(comm, colour, key, &group)
                                    : gather_group(comm, ours, comm->remote ? &remote : &group);
    if (comm->remote) {
        /* Even after an error, since the rest of our group may be waiting for us. */
        int local_error = gather_group(comm->local, ours, &group);
        error = error ? error : local_error;
    }
    if (!error)
        ompi_coll_confirm(comm);
    if (!error && group && (!remote || remote->size > 0))
        *newcomm = ompi_comm_new(comm->session, group, remote, context, comm);
    ompi_release(group);
    ompi_release(remote);
    return error;
}

int ompi_comm_split(ompi_comm *comm, int color, int key, ompi_comm **newcomm)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return ompi_error(MPI_ERR_ARG, "color is %d, which is negative and not MPI_UNDEFINED",
                          color);
    return ompi_comm_split_by(comm, color == MPI_UNDEFINED ? OMPI_NO_COLOUR : color, key, newcomm);
}
