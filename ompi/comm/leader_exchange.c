/* The leader exchange: how a leader passes the other side's group on to its own. */
#include "ompi/comm/leader_exchange.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/coll/coll.h"
#include "ompi/comm/introduce.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"

/* The header of a broadcast. The other side's packed group follows, or an error's reason. */
typedef struct announcement {
    int64_t error;
    uint64_t bytes;
} announcement;

/* In place of an error: the members call open_network(), and another announcement follows. */
enum { OPEN_NETWORK = -1 };

void ompi_leader_exchange_await_group(ompi_comm *local)
{
    ompi_barrier(local, OMPI_BLOCKING);
}

ompi_leader_exchange ompi_leader_exchange_begin(ompi_comm *local)
{
    return (ompi_leader_exchange){
        .local = local, .ours = ompi_packed_group_of(local->group, ompi_context_random())};
}

ompi_leader_exchange ompi_leader_exchange_begin_in_job(ompi_comm *local)
{
    return (ompi_leader_exchange){
        .local = local, .ours = ompi_packed_group_in_job(local->group, ompi_context_random())};
}

void ompi_leader_exchange_receive(ompi_leader_exchange *exchange, const void *packed_group,
                                  size_t bytes, int error_class)
{
    bool in_job = exchange->ours && exchange->ours->in_job;
    if (ompi_packed_group_is_sound(packed_group, bytes, in_job))
        exchange->theirs = memcpy(opal_alloc(1, bytes), packed_group, bytes);
    else
        exchange->error =
            ompi_error(error_class, "the other side sent a malformed list of members");
}

static int broadcast(void *data, size_t bytes, int leader, ompi_comm *local)
{
    return ompi_bcast(data, (int64_t)bytes, ompi_type(MPI_BYTE), leader, local, OMPI_BLOCKING);
}

/* Collective. A group that was on one host opens its network transports, and its members exchange
 * their new endpoint addresses. */
static int open_network(ompi_comm *local)
{
    opal_peers_open_network();
    char *endpoints = opal_alloc(local->size, OPAL_ENDPOINT_MAX);
    const opal_endpoint *own = opal_peer_endpoint(opal_self);
    memcpy(endpoints + (size_t)local->rank * OPAL_ENDPOINT_MAX, own, own->bytes);
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    int error = ompi_allgather(MPI_IN_PLACE, 0, byte, endpoints, OPAL_ENDPOINT_MAX, byte, local,
                               OMPI_BLOCKING);
    for (size_t rank = 0, used; !error && rank < (size_t)local->size; rank++) {
        opal_peer *peer =
            opal_peer_introduce(endpoints + rank * OPAL_ENDPOINT_MAX, OPAL_ENDPOINT_MAX, &used);
        if (peer)
            opal_peer_release(peer);
    }
    free(endpoints);
    return error;
}

/* How many processes of a sound packed group have an out-of-band listener, or, with
 * `abroad_counts`, are on another host. */
static uint64_t count_networked(const ompi_packed_group *packed_group, bool abroad_counts)
{
    uint64_t count = 0;
    const unsigned char *next = packed_group->members;
    for (uint64_t rank = 0; rank < packed_group->size; rank++) {
        const opal_endpoint *endpoint = (const opal_endpoint *)next;
        count += endpoint->listener.port ||
                 (abroad_counts && endpoint->oob.host != opal_oob_self()->host);
        next += endpoint->bytes;
    }
    return count;
}

int ompi_leader_exchange_open_network(ompi_leader_exchange *exchange,
                                      const ompi_packed_group *theirs)
{
    if (!count_networked(theirs, true) ||
        count_networked(exchange->ours, false) == exchange->ours->size)
        return MPI_SUCCESS;
    ompi_comm *local = exchange->local;
    int error = broadcast(&(announcement){OPEN_NETWORK}, sizeof(announcement), local->rank, local);
    if (!error)
        error = open_network(local);
    uint64_t context = exchange->ours->context;
    free(exchange->ours);
    exchange->ours = ompi_packed_group_of(local->group, context);
    return error;
}

/* Fills in the announcement and returns its body, which the caller frees. */
static void *prepare(ompi_leader_exchange *exchange, announcement *head)
{
    head->error = exchange->error;
    if (exchange->error) {
        char *reason = opal_strdup(ompi_error_last_reason());
        head->bytes = strlen(reason) + 1;
        return reason;
    }
    ompi_packed_group *packed_group = exchange->theirs;
    exchange->theirs = NULL;
    packed_group->context = OPAL_MAX(packed_group->context, exchange->ours->context);
    packed_group->reopened |= exchange->ours->reopened;
    head->bytes = packed_group->bytes;
    return packed_group;
}

/* Tells the other leader whether our group is ready, and returns an error unless both are. */
static int swap_readiness(const ompi_leader_exchange *exchange, opal_peer *other, uint64_t key,
                          int error)
{
    bool written = opal_peer_write(other, key, &error, sizeof error);
    ompi_flush_oob_messages();
    opal_oob_message *message = NULL;
    opal_waiter waiter = {0};
    while (written && !error && !(message = opal_oob_take(key)) && !other->failed &&
           !(exchange->bridge && exchange->bridge->revoked))
        opal_wait(&waiter);
    bool ready =
        message && message->bytes == sizeof error && !memcmp(message->data, &error, sizeof error);
    opal_oob_message_free(message);
    return error || ready ? error : MPIX_ERR_PROC_FAILED;
}

/* A process that drops its last reference to a peer of another job closes their links, and loses
 * whatever is in flight. That may be happening now, for an earlier communicator. So no member sends
 * until every member of both groups holds the other group, and until it has seen which of its own
 * links were closed. Within a job, the same wait lets all note the generations first. */
static int await_both_groups(const ompi_leader_exchange *exchange, ompi_comm *local, int leader,
                             const ompi_packed_group *packed_group, const ompi_group *remote,
                             int error)
{
    if (!error)
        error = ompi_barrier(local, OMPI_BLOCKING);
    int outcome = error;
    if (local->rank == leader)
        outcome = swap_readiness(exchange, ompi_group_peer(remote, packed_group->maker),
                                 packed_group->context, error);
    if (!error)
        error = broadcast(&outcome, sizeof outcome, leader, local);
    if (!error && outcome)
        return ompi_error(outcome, "a member of the other group has failed or given up");
    bool linked = false;
    for (int rank = 0; !packed_group->in_job && rank < remote->size; rank++)
        linked |= ompi_group_peer(remote, rank)->transport != NULL;
    if (linked)
        ompi_collect_oob_messages();
    return error;
}

/* A leader comes here even after an error in its group, as the other one awaits its answer. */
static int join_groups(const ompi_leader_exchange *exchange, ompi_comm *local, int leader,
                       const ompi_packed_group *packed_group, int error, ompi_comm **inter)
{
    ompi_group *remote = ompi_packed_group_introduce(packed_group, local->session);
    if (!remote) {
        error = ompi_error(MPI_ERR_OTHER, "the other side sent a malformed address");
    } else if (ompi_group_overlap(remote, local->group) > 0) {
        error = ompi_error(MPI_ERR_COMM, "the local and the remote group have a member in common");
    } else {
        if (packed_group->in_job)
            ompi_introduce(local->group, remote, packed_group->reopened);
        if (packed_group->reopened || !ompi_group_in_job(local->group) ||
            !ompi_group_in_job(remote))
            error = await_both_groups(exchange, local, leader, packed_group, remote, error);
    }
    if (!error)
        *inter = ompi_comm_new(local->session, local->group, remote, packed_group->context, local);
    ompi_release(remote);
    return error;
}

int ompi_leader_exchange_conclude(ompi_leader_exchange *exchange, ompi_comm *local, int leader,
                                  ompi_comm **inter)
{
    announcement head = {0};
    bool leading = local->rank == leader;
    void *body = leading ? prepare(exchange, &head) : NULL;
    free(exchange->ours);
    free(exchange->theirs);
    int error = broadcast(&head, sizeof head, leader, local);
    while (!error && head.error == OPEN_NETWORK && !(error = open_network(local)))
        error = broadcast(&head, sizeof head, leader, local);
    if (!error && !body)
        body = opal_alloc(1, head.bytes);
    if (!error)
        error = broadcast(body, head.bytes, leader, local);
    if (!error && head.error)
        error = ompi_error((int)head.error, "%s", (const char *)body);
    if (!error || (leading && !head.error))
        error = join_groups(exchange, local, leader, body, error, inter);
    free(body);
    if (!error)
        ompi_coll_confirm(local);
    return error;
}

void ompi_flush_oob_messages(void)
{
    opal_waiter waiter = {0};
    while (!opal_oob_idle())
        opal_wait(&waiter);
}

void ompi_collect_oob_messages(void)
{
    uint64_t key = opal_random();
    if (opal_oob_send(opal_oob_self(), key, "", 0, -1) != 0)
        return;
    opal_waiter waiter = {0};
    opal_oob_message *last;
    while (!(last = opal_oob_take(key)))
        opal_wait(&waiter);
    opal_oob_message_free(last);
}
