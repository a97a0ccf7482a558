/* Intercommunicators from two intracommunicators, and the way back. */
#include <stdlib.h>
#include <string.h>

#include "generated/comm.h"
#include "ompi/coll/coll.h"
#include "ompi/comm/introduce.h"
#include "ompi/comm/leader_exchange.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"
#include "ompi/p2p/p2p.h"

/* How one leader addresses the other. */
typedef struct bridge {
    ompi_comm *comm;
    int rank, tag;
} bridge;

static int swap(bridge way, const void *ours, uint64_t our_bytes, void *theirs,
                uint64_t their_bytes)
{
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    ompi_request *receive = ompi_post_recv(theirs, (int64_t)their_bytes, byte, way.rank, way.tag,
                                           way.comm, OMPI_CONTEXT_LEADERS);
    ompi_request *send = ompi_post_send(ours, (int64_t)our_bytes, byte, way.rank, way.tag, way.comm,
                                        OMPI_CONTEXT_LEADERS);
    int send_error = ompi_request_await(send, NULL);
    int receive_error = ompi_request_await(receive, NULL);
    return receive_error ? receive_error : send_error;
}

static void swap_groups(ompi_leader_exchange *exchange, bridge way)
{
    const ompi_packed_group *ours = exchange->ours;
    uint64_t bytes;
    exchange->error = swap(way, &ours->bytes, sizeof bytes, &bytes, sizeof bytes);
    if (exchange->error)
        return;
    void *theirs = opal_alloc(1, bytes);
    exchange->error = swap(way, ours, ours->bytes, theirs, bytes);
    if (!exchange->error)
        ompi_leader_exchange_receive(exchange, theirs, bytes, MPI_ERR_INTERN);
    free(theirs);
}

static int check_bridge(bridge way, const ompi_comm *local)
{
    if (!way.comm)
        return ompi_error(MPI_ERR_COMM, "peer_comm is not a communicator at the local leader");
    if (way.rank < 0 || way.rank >= way.comm->peer_count)
        return ompi_bad_rank("remote_leader", way.rank, way.comm->peer_count);
    if (ompi_group_find(local->group, ompi_comm_peer(way.comm, way.rank)) != MPI_UNDEFINED)
        return ompi_error(MPI_ERR_RANK, "remote_leader is a member of local_comm");
    return MPI_SUCCESS;
}

/* Finds out whether both groups are within one job. */
static int compare_jobs(bridge way, const ompi_group *group, bool *in_job)
{
    struct {
        uint64_t job, in_job;
    } ours = {opal_process.job, ompi_group_in_job(group)}, theirs = {0};
    int error = swap(way, &ours, sizeof ours, &theirs, sizeof theirs);
    *in_job = ours.in_job && theirs.in_job && ours.job == theirs.job;
    return error;
}

static ompi_leader_exchange lead(ompi_comm *local, bridge way)
{
    bool in_job = false;
    int error = check_bridge(way, local);
    if (!error)
        error = compare_jobs(way, local->group, &in_job);
    if (error)
        return (ompi_leader_exchange){.error = error};
    ompi_leader_exchange exchange =
        in_job ? ompi_leader_exchange_begin_in_job(local) : ompi_leader_exchange_begin(local);
    exchange.bridge = way.comm;
    swap_groups(&exchange, way);
    return exchange;
}

int ompi_intercomm_create(ompi_comm *local_comm, int local_leader, ompi_comm *peer_comm,
                          int remote_leader, int tag, ompi_comm **newintercomm)
{
    int error = ompi_comm_check_intra(local_comm, "local_comm");
    if (error)
        return error;
    if (local_leader < 0 || local_leader >= local_comm->size)
        return ompi_bad_rank("local_leader", local_leader, local_comm->size);
    ompi_leader_exchange_await_group(local_comm);
    ompi_leader_exchange exchange = {0};
    if (local_comm->rank == local_leader)
        exchange = lead(local_comm, (bridge){peer_comm, remote_leader, tag});
    return ompi_leader_exchange_conclude(&exchange, local_comm, local_leader, newintercomm);
}

/* An order that both sides agree on, for when they give the same `high`. */
static bool comes_first(const ompi_group *group, const ompi_group *other)
{
    opal_name ours = ompi_group_name(group, 0), theirs = ompi_group_name(other, 0);
    return ours.job != theirs.job ? ours.job < theirs.job : ours.rank < theirs.rank;
}

/* Both groups have been introduced to every member, so only `high` is exchanged. */
int ompi_intercomm_merge(ompi_comm *intercomm, int high, ompi_comm **newintracomm)
{
    if (!intercomm->remote)
        return ompi_error(MPI_ERR_COMM, "intercomm is not an intercommunicator");
    uint64_t context = ompi_context_derive(intercomm, 0);
    /* The host map of a group with several jobs reads every address. */
    if (!ompi_group_in_job(intercomm->group) || !ompi_group_in_job(intercomm->remote))
        ompi_group_await_endpoints(intercomm->group);
    int ours = high != 0, theirs;
    int error = ompi_allreduce(&ours, &theirs, 1, ompi_type(MPI_INT), ompi_lookup(MPI_MAX, OMPI_OP),
                               intercomm, OMPI_BLOCKING);
    if (error)
        return error;
    ompi_coll_confirm(intercomm);
    ompi_group *local = intercomm->group, *remote = intercomm->remote;
    bool first = ours != theirs ? ours < theirs : comes_first(local, remote);
    ompi_group *both = ompi_group_concatenate(first ? local : remote, first ? remote : local);
    *newintracomm = ompi_comm_new(intercomm->session, both, NULL, context, intercomm);
    ompi_release(both);
    return MPI_SUCCESS;
}
