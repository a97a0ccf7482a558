/* Communicators with no parent. Their members may lack each other's current endpoint addresses, so
 * each sends its own to a leader out of band, and the packed group comes back down a tree.
 *
 * The key of these messages is a hash of the tag and the groups. No member sends again before it
 * has its answer, so successive calls with the same key cannot mix. */
#include <stdlib.h>
#include <string.h>

#include "generated/comm.h"
#include "ompi/comm/leader_exchange.h"
#include "ompi/comm/life.h"
#include "ompi/core/error.h"
#include "opal/peer/oob.h"

enum { FAN_OUT = 16 };

static int member_failed(void)
{
    return ompi_error(MPIX_ERR_PROC_FAILED, "a member of the group has failed");
}

static bool write_to(opal_peer *peer, uint64_t key, const void *data, size_t bytes)
{
    return opal_peer_write(peer, opal_hash(key, &opal_self->name, sizeof(opal_name)), data, bytes);
}

/* Waits for a process's out-of-band message with this key. Returns NULL if the process fails. */
static opal_oob_message *read_from(opal_peer *peer, uint64_t key)
{
    key = opal_hash(key, &peer->name, sizeof(opal_name));
    opal_waiter waiter = {.nap = OPAL_LONG_WAIT};
    int64_t overdue = opal_now() + OPAL_LONG_WAIT;
    opal_oob_message *message;
    while (!(message = opal_oob_take(key)) && !peer->failed) {
        if (waiter.nap && opal_now() > overdue) {
            opal_peer_await_start(peer); /* only the launcher knows if it has exited */
            waiter.nap = 0;
        } else {
            opal_wait(&waiter);
        }
    }
    return message;
}

static bool take_endpoint_of(opal_peer *member, uint64_t key)
{
    opal_oob_message *message = read_from(member, key);
    if (!message)
        return false;
    size_t used;
    opal_peer *peer = opal_peer_introduce(message->data, message->bytes, &used);
    opal_oob_message_free(message);
    bool is_member = peer == member;
    if (peer)
        opal_peer_release(peer);
    return is_member;
}

/* Our place in the tree, whose root is the leader. */
static int64_t place_in(const ompi_group *group, int leader)
{
    return ((int64_t)group->rank - leader + group->size) % group->size;
}

static opal_peer *member_at(const ompi_group *group, int leader, int64_t place)
{
    return ompi_group_peer(group, (leader + place) % group->size);
}

/* Sends our children their answer: the packed group, or if that is NULL, an empty message. */
static void pass_down(const ompi_group *group, int leader, uint64_t key,
                      const ompi_packed_group *packed_group)
{
    int64_t first = place_in(group, leader) * FAN_OUT + 1;
    for (int64_t place = first; place < OPAL_MIN(first + FAN_OUT, group->size); place++)
        write_to(member_at(group, leader, place), key,
                 packed_group ? (const void *)packed_group : "",
                 packed_group ? packed_group->bytes : 0);
    ompi_flush_oob_messages();
}

/* Reads from every live member, even after one has failed, so that each gets an answer. */
static int lead(const ompi_group *group, uint64_t key, uint64_t *context)
{
    bool complete = true;
    for (int rank = 0; rank < group->size; rank++)
        if (rank != group->rank)
            complete &= take_endpoint_of(ompi_group_peer(group, rank), key);
    *context = ompi_context_random();
    ompi_packed_group *packed_group = complete ? ompi_packed_group_of(group, *context) : NULL;
    pass_down(group, group->rank, key, packed_group);
    free(packed_group);
    return complete ? MPI_SUCCESS : member_failed();
}

static int follow(const ompi_group *group, int leader, uint64_t key, uint64_t *context)
{
    _Alignas(opal_endpoint) unsigned char
        endpoint[OPAL_ENDPOINT_MAX]; /* ours may change during a wait */
    size_t bytes = opal_peer_endpoint(opal_self)->bytes;
    memcpy(endpoint, opal_peer_endpoint(opal_self), bytes);
    opal_peer *above = member_at(group, leader, (place_in(group, leader) - 1) / FAN_OUT);
    bool written = write_to(ompi_group_peer(group, leader), key, endpoint, bytes);
    opal_oob_message *answer =
        written || above != ompi_group_peer(group, leader) ? read_from(above, key) : NULL;
    const ompi_packed_group *packed_group = answer ? (const ompi_packed_group *)answer->data : NULL;
    ompi_group *members = NULL;
    if (packed_group && ompi_packed_group_is_sound(packed_group, answer->bytes)) {
        members = ompi_packed_group_introduce(packed_group, group->session);
        *context = packed_group->context;
    }
    pass_down(group, leader, key, members ? packed_group : NULL);
    int error = members ? MPI_SUCCESS : member_failed();
    ompi_release(members);
    opal_oob_message_free(answer);
    return error;
}

/* Introduces the members of a group to one another, and gives them a context. */
static int assemble(ompi_group *group, int leader, uint64_t key, uint64_t *context)
{
    int error =
        group->rank == leader ? lead(group, key, context) : follow(group, leader, key, context);
    if (!error)
        ompi_watch_next_host(group);
    return error;
}

static int check_arguments(const char *stringtag, const ompi_errhandler *errhandler)
{
    if (strnlen(stringtag, MPI_MAX_STRINGTAG_LEN + 1) > MPI_MAX_STRINGTAG_LEN)
        return ompi_error(MPI_ERR_ARG, "stringtag is longer than MPI_MAX_STRINGTAG_LEN");
    return ompi_errhandler_check(errhandler, OMPI_COMM);
}

static uint64_t key_of(const char *stringtag, const ompi_group *group)
{
    return ompi_group_hash(opal_hash(0, stringtag, strlen(stringtag)), group);
}

static void equip(ompi_comm *comm, const ompi_info *info, ompi_errhandler *errhandler)
{
    comm->object.errhandler = ompi_retain(errhandler);
    ompi_comm_apply_hints(comm, info);
}

int ompi_comm_create_from_group(ompi_group *group, const char *stringtag, ompi_info *info,
                                ompi_errhandler *errhandler, ompi_comm **newcomm)
{
    int error = check_arguments(stringtag, errhandler);
    if (error || group->rank == MPI_UNDEFINED)
        return error;
    uint64_t context = 0;
    error = assemble(group, 0, key_of(stringtag, group), &context);
    if (error)
        return error;
    *newcomm = ompi_comm_new(group->session, group, NULL, context, NULL);
    equip(*newcomm, info, errhandler);
    return MPI_SUCCESS;
}

/* One leader sends first and the other answers. One with no packed group sends an empty message. */
static void swap_groups(ompi_leader_exchange *exchange, opal_peer *other, uint64_t key)
{
    const void *ours = exchange->ours ? (void *)exchange->ours : "";
    size_t bytes = exchange->ours ? exchange->ours->bytes : 0;
    bool first = memcmp(&opal_self->name, &other->name, sizeof(opal_name)) < 0;
    opal_oob_message *message =
        !first || write_to(other, key, ours, bytes) ? read_from(other, key) : NULL;
    if (!first)
        write_to(other, key, ours, bytes);
    ompi_flush_oob_messages();
    if (message && message->bytes)
        ompi_leader_exchange_receive(exchange, message->data, message->bytes, MPI_ERR_INTERN);
    else
        exchange->error = ompi_error(MPIX_ERR_PROC_FAILED, "a member of remote_group has failed");
    opal_oob_message_free(message);
}

static int check_sides(ompi_group *local, int local_leader, ompi_group *remote, int remote_leader)
{
    if (local->rank == MPI_UNDEFINED)
        return ompi_error(MPI_ERR_GROUP, "this process is not in local_group");
    if (local_leader < 0 || local_leader >= local->size)
        return ompi_bad_rank("local_leader", local_leader, local->size);
    if (remote_leader < 0 || remote_leader >= remote->size)
        return ompi_bad_rank("remote_leader", remote_leader, remote->size);
    if (ompi_group_overlap(local, remote) > 0)
        return ompi_error(MPI_ERR_GROUP, "local_group and remote_group have a member in common");
    return MPI_SUCCESS;
}

int ompi_intercomm_create_from_groups(ompi_group *local_group, int local_leader,
                                      ompi_group *remote_group, int remote_leader,
                                      const char *stringtag, ompi_info *info,
                                      ompi_errhandler *errhandler, ompi_comm **newintercomm)
{
    int error = check_arguments(stringtag, errhandler);
    if (error || local_group->size == 0 || remote_group->size == 0)
        return error;
    error = check_sides(local_group, local_leader, remote_group, remote_leader);
    if (error)
        return error;

    uint64_t key = key_of(stringtag, local_group) + key_of(stringtag, remote_group);
    uint64_t context = 0;
    error = assemble(local_group, local_leader, key, &context);
    ompi_comm *local = error ? NULL : ompi_comm_new_private(local_group, context, NULL);
    ompi_leader_exchange exchange = {0};
    if (local_group->rank == local_leader) {
        if (local)
            exchange = ompi_leader_exchange_begin(local);
        swap_groups(&exchange, ompi_group_peer(remote_group, remote_leader), key);
    }
    if (error) {
        free(exchange.theirs);
        return error;
    }
    error = ompi_leader_exchange_conclude(&exchange, local, local_leader, newintercomm);
    ompi_release(local);
    if (!error)
        equip(*newintercomm, info, errhandler);
    return error;
}
