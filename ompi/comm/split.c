/* MPI_Comm_split: one allgather, from which each member works out its own group. */
#include "ompi/comm/split.h"

#include <stdlib.h>

#include "generated/comm.h"
#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"

typedef struct choice {
    int64_t colour;
    int32_t key, rank;
} choice;

static int by_key_and_rank(const void *left, const void *right)
{
    const choice *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* The members of `from` that chose this colour, in order. Overwrites the choices. */
static ompi_group *members_with(ompi_group *from, choice *choices, int64_t colour)
{
    int count = 0;
    for (int rank = 0; rank < from->size; rank++) {
        if (choices[rank].colour == colour)
            choices[count++] = (choice){.colour = colour, .key = choices[rank].key, .rank = rank};
    }
    qsort(choices, count, sizeof *choices, by_key_and_rank);
    int *ranks = opal_resize(NULL, count, sizeof *ranks);
    for (int i = 0; i < count; i++)
        ranks[i] = choices[i].rank;
    ompi_group *group = ompi_group_select(from, ranks, count);
    free(ranks);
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
        *group = members_with(comm->remote ? comm->remote : comm->group, choices, ours.colour);
    free(choices);
    return error;
}

int ompi_comm_split_by(ompi_comm *comm, int64_t colour, int key, ompi_comm **newcomm)
{
    uint64_t context = ompi_context_derive(comm, colour);
    choice ours = {.colour = colour, .key = key, .rank = comm->rank};
    ompi_group *group = NULL, *remote = NULL;
    int error = gather_group(comm, ours, comm->remote ? &remote : &group);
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
