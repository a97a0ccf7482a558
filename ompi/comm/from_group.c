/* Communicators with no parent. Their members meet out of band, on a tree: the generations of their
 * endpoint addresses go up, merged into runs, and all of them come down with the context.
 *
 * The key of these messages is a hash of the tag and the groups. No member sends again before it
 * has its answer, so successive calls with the same key cannot mix. */
#include <stdlib.h>
#include <string.h>

#include "generated/comm.h"
#include "ompi/comm/introduce.h"
#include "ompi/comm/leader_exchange.h"
#include "ompi/comm/life.h"
#include "ompi/core/error.h"

/* Of a k-nomial tree, whose subtrees are intervals of ranks. */
enum { RADIX = 4 };

/* An empty message in its place says that a member has failed. */
typedef struct summary {
    uint64_t context; /* on the way down */
    ompi_generation_run runs[];
} summary;

typedef struct outcome {
    bool failed;
    uint64_t context;
    ompi_generations generations;
} outcome;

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

static bool send_summary(opal_peer *to, uint64_t key, const outcome *ours)
{
    size_t run_bytes = ours->generations.count * sizeof(ompi_generation_run);
    summary *message = opal_alloc(1, sizeof *message + run_bytes);
    message->context = ours->context;
    if (run_bytes)
        memcpy(message->runs, ours->generations.runs, run_bytes);
    bool written = write_to(to, key, message, ours->failed ? 0 : sizeof *message + run_bytes);
    free(message);
    return written;
}

static void add_summary(opal_peer *from, uint64_t key, outcome *ours)
{
    opal_oob_message *message = read_from(from, key);
    if (message && message->bytes > sizeof(summary)) {
        const summary *theirs = (const summary *)message->data;
        ours->context = theirs->context;
        for (size_t i = 0; i < (message->bytes - sizeof *theirs) / sizeof *theirs->runs; i++)
            ompi_generations_append(&ours->generations, theirs->runs[i]);
    } else {
        ours->failed = true;
    }
    opal_oob_message_free(message);
}

/* The distance to the child after the one at `distance`. */
static int64_t next_child(int64_t distance)
{
    int64_t step = 1;
    while (step * RADIX <= distance)
        step *= RADIX;
    return distance + step;
}

/* One pass up the tree and down again, which is also a barrier. Every live member gets an answer,
 * even after one has failed. The caller frees the generations. */
static outcome traverse(const ompi_group *group, uint64_t key)
{
    int rank = group->rank;
    int64_t span = 1; /* of our subtree */
    while (span < group->size && rank % (span * RADIX) == 0)
        span *= RADIX;
    int64_t end = OPAL_MIN(span, group->size - rank);

    outcome ours = {0};
    ompi_generations_append(&ours.generations,
                            (ompi_generation_run){1, opal_generation_of(opal_process.rank)});
    for (int64_t child = 1; child < end; child = next_child(child))
        add_summary(ompi_group_peer(group, rank + (int)child), key, &ours);
    if (rank == 0) {
        ours.context = ompi_context_random();
    } else {
        opal_peer *parent = ompi_group_peer(group, (int)(rank - rank % (span * RADIX)));
        bool written = send_summary(parent, key, &ours);
        ours.generations.count = 0;
        if (written)
            add_summary(parent, key, &ours);
        else
            ours.failed = true;
    }
    for (int64_t child = 1; child < end; child = next_child(child))
        send_summary(ompi_group_peer(group, rank + (int)child), key, &ours);
    ompi_flush_oob_messages();
    return ours;
}

/* Introduces the members of a group to one another, and gives them a context. */
static int assemble(ompi_group *group, uint64_t key, uint64_t *context)
{
    opal_peers_meet_job();
    outcome all = traverse(group, key);
    const ompi_generations *list = &all.generations;
    bool reopened = ompi_generations_have_reopened(list->runs, list->count);
    bool sound = !all.failed && all.context && all.context % OMPI_CONTEXT_OFFSETS == 0 &&
                 ompi_generations_note(group, list->runs, list->count);
    free(list->runs);
    if (!sound)
        return member_failed();
    ompi_introduce(group, group, reopened);
    ompi_watch_next_host(group);
    *context = all.context;
    if (!reopened)
        return MPI_SUCCESS;
    /* A member that got a packet before it knew the sender's generation would answer to a stale
     * address. */
    outcome again = traverse(group, key);
    free(again.generations.runs);
    return again.failed ? member_failed() : MPI_SUCCESS;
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
    error = assemble(group, key_of(stringtag, group), &context);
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
    error = assemble(local_group, key, &context);
    ompi_comm *local = error ? NULL : ompi_comm_new_private(local_group, context, NULL);
    ompi_leader_exchange exchange = {0};
    if (local_group->rank == local_leader) {
        bool in_job = ompi_group_in_job(local_group) && ompi_group_in_job(remote_group);
        if (local)
            exchange = in_job ? ompi_leader_exchange_begin_in_job(local)
                              : ompi_leader_exchange_begin(local);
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
