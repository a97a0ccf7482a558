/* Duplicates, and communicators over a subgroup that the user names. */
#include "generated/comm.h"
#include "ompi/coll/coll.h"
#include "ompi/comm/life.h"
#include "ompi/comm/split.h"
#include "ompi/core/attr.h"
#include "ompi/core/error.h"
#include "ompi/core/topology.h"
#include "ompi/datatype/datatype.h"
#include "ompi/p2p/p2p.h"

static int duplicate(ompi_comm *comm, const ompi_info *info, ompi_comm **newcomm)
{
    ompi_comm *copy = ompi_comm_child(comm, comm->group, comm->remote, 0);
    copy->topology = ompi_topology_retain(comm->topology);
    ompi_comm_apply_hints(copy, info);
    int error =
        comm->object.attributes ? ompi_attributes_copy(&comm->object, &copy->object) : MPI_SUCCESS;
    if (error)
        ompi_release(copy);
    else
        *newcomm = copy;
    return error;
}

int ompi_comm_dup_with_info(ompi_comm *comm, ompi_info *info, ompi_comm **newcomm)
{
    int error = ompi_comm_synchronize_parent(comm);
    return error ? error : duplicate(comm, info, newcomm);
}

int ompi_comm_idup_with_info(ompi_comm *comm, ompi_info *info, ompi_comm **newcomm,
                             ompi_request **request)
{
    ompi_request *barrier;
    int error = ompi_coll_synchronize(comm, (ompi_form){.request = &barrier});
    if (error)
        return error;
    /* A parent that is known to be revoked or failed gives no duplicate; the request says why. */
    if (barrier->complete && barrier->status.MPI_ERROR)
        ompi_context_derive(comm, 0);
    else
        error = duplicate(comm, info, newcomm);
    if (error)
        ompi_request_abandon(barrier);
    else
        *request = barrier;
    return error;
}

static int check_subgroup(const ompi_comm *comm, ompi_group *group)
{
    if (ompi_group_overlap(group, comm->group) == group->size)
        return MPI_SUCCESS;
    return ompi_error(MPI_ERR_GROUP, "group has a member that is not in the group of comm");
}

int ompi_comm_create(ompi_comm *comm, ompi_group *group, ompi_comm **newcomm)
{
    int error = check_subgroup(comm, group);
    if (error)
        return error;
    if (comm->remote) {
        int64_t colour = group->rank == MPI_UNDEFINED ? OMPI_NO_COLOUR : 0;
        return ompi_comm_split_by(comm, colour, group->rank, newcomm);
    }
    error = ompi_comm_synchronize_parent(comm);
    if (error)
        return error;
    /* Members may give different groups, which are then disjoint. */
    opal_name first = group->size ? ompi_group_name(group, 0) : (opal_name){0};
    uint64_t colour = opal_mix(first.job, first.rank);
    *newcomm = ompi_comm_child(comm, group, NULL, colour);
    return MPI_SUCCESS;
}

static int receive_context(ompi_comm *comm, const opal_peer *from, int tag, uint64_t *context)
{
    int source = ompi_group_find(comm->group, from);
    return ompi_request_await(
        ompi_post_recv(context, 1, ompi_type(MPI_UINT64_T), source, tag, comm, OMPI_CONTEXT_SETUP),
        NULL);
}

static int send_context(ompi_comm *comm, const opal_peer *to, int tag, const uint64_t *context)
{
    int dest = ompi_group_find(comm->group, to);
    return ompi_request_await(
        ompi_post_send(context, 1, ompi_type(MPI_UINT64_T), dest, tag, comm, OMPI_CONTEXT_SETUP),
        NULL);
}

/* Reduces up a binomial tree over the group, so that its root hears from every member, and then
 * passes the root's new context down. A member that misses a message passes on 0, so that no member
 * waits for ever. */
static int share_context(ompi_comm *comm, const ompi_group *group, int tag, uint64_t *context)
{
    int rank = group->rank, error = MPI_SUCCESS;
    int64_t span = 1;
    *context = ompi_context_random();
    for (; span < group->size && !(rank & span); span *= 2) {
        if (rank + span >= group->size)
            continue;
        uint64_t theirs = 0;
        int outcome = receive_context(comm, ompi_group_peer(group, rank + span), tag, &theirs);
        error = error ? error : outcome;
        if (!theirs)
            *context = 0;
    }
    if (rank > 0) {
        int outcome = send_context(comm, ompi_group_peer(group, rank - span), tag, context);
        *context = 0;
        if (!outcome)
            outcome = receive_context(comm, ompi_group_peer(group, rank - span), tag, context);
        error = error ? error : outcome;
    }
    for (span /= 2; span > 0; span /= 2) {
        if (rank + span >= group->size)
            continue;
        int outcome = send_context(comm, ompi_group_peer(group, rank + span), tag, context);
        error = error ? error : outcome;
    }
    if (!error && !*context)
        error = ompi_error(MPIX_ERR_PROC_FAILED, "a member of group has failed");
    return error;
}

int ompi_comm_create_group(ompi_comm *comm, ompi_group *group, int tag, ompi_comm **newcomm)
{
    int error = ompi_comm_check_intra(comm, "comm");
    if (!error)
        error = check_subgroup(comm, group);
    if (error || group->rank == MPI_UNDEFINED)
        return error;
    uint64_t context;
    error = share_context(comm, group, tag, &context);
    if (!error)
        *newcomm = ompi_comm_new(comm->session, group, NULL, context, comm);
    return error;
}
