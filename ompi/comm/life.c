/* What every constructor asks of its parent, and the freeing of communicators. */
#include "ompi/comm/life.h"

#include "generated/comm.h"
#include "ompi/coll/coll.h"
#include "ompi/core/attr.h"
#include "ompi/core/error.h"
#include "ompi/p2p/p2p.h"
#include "opal/util/process.h"

static bool has_dead_member(const ompi_group *group)
{
    for (int rank = 0; group && rank < group->size; rank++)
        if (ompi_group_has_failed(group, rank))
            return true;
    return false;
}

int ompi_comm_check_parent(ompi_comm *parent)
{
    int error = MPI_SUCCESS;
    if (parent->revoked)
        error = ompi_error(MPIX_ERR_REVOKED, "the communicator has been revoked");
    else if (opal_process.fault_tolerant && opal_peer_failures &&
             (has_dead_member(parent->group) || has_dead_member(parent->remote)))
        error = ompi_error(MPIX_ERR_PROC_FAILED, "a member of the communicator has failed");
    if (error)
        parent->children++; /* to stay in step with the members that have not heard yet */
    return error;
}

int ompi_comm_synchronize_parent(ompi_comm *parent)
{
    int error = ompi_coll_synchronize(parent, OMPI_BLOCKING);
    if (error)
        parent->children++; /* to stay in step with the members where it succeeded */
    return error;
}

int ompi_comm_wind_down(ompi_comm *comm)
{
    if (ompi_is_predefined(comm))
        return ompi_error(MPI_ERR_COMM, "comm is predefined, and cannot be freed");
    int error = comm->object.attributes ? ompi_attributes_delete(&comm->object) : MPI_SUCCESS;
    if (!error && comm->buffer)
        ompi_buffer_close(&comm->buffer);
    return error;
}

int ompi_comm_free(ompi_comm **comm)
{
    int error = ompi_comm_wind_down(*comm);
    if (error)
        return error;
    ompi_comm_withdraw(*comm);
    *comm = NULL;
    return MPI_SUCCESS;
}

static int delete_attributes_of(MPI_Comm handle, const ompi_session *session)
{
    ompi_comm *comm = ompi_lookup(handle, OMPI_COMM);
    return comm && comm->session == session ? ompi_attributes_clear(&comm->object) : MPI_SUCCESS;
}

/* Runs no delete callbacks: the standard promises none here, and their code may be unloaded. */
static void close_if_of_session(ompi_comm *comm, void *session)
{
    if (comm->session != session || comm->object.kind != OMPI_COMM)
        return;
    ompi_attributes_discard(&comm->object);
    if (comm->buffer)
        ompi_buffer_close(&comm->buffer);
    ompi_comm_withdraw(comm);
}

int ompi_comm_close_session(ompi_session *session)
{
    int self_error = delete_attributes_of(MPI_COMM_SELF, session);
    int world_error = delete_attributes_of(MPI_COMM_WORLD, session);
    ompi_comm_visit(close_if_of_session, session);
    return self_error ? self_error : world_error;
}
