/* How a leader that has met another one tells its own group. */
#include "ompi/comm/meeting.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/datatype/datatype.h"

/* What follows it is the other group's roster or, after an error, the reason. */
typedef struct announcement {
    int64_t error;
    uint64_t bytes;
} announcement;

/* In place of an error: the members widen their cards, and another announcement follows. */
enum { WIDEN = -1 };

void ompi_meeting_await_group(ompi_comm *local)
{
    ompi_barrier(local, OMPI_BLOCKING);
}

ompi_meeting ompi_meeting_begin(ompi_comm *local)
{
    return (ompi_meeting){.local = local,
                          .ours = ompi_roster_of(local->group, ompi_context_random())};
}

void ompi_meeting_receive(ompi_meeting *meeting, const void *roster, size_t bytes, int error_class)
{
    if (ompi_roster_is_sound(roster, bytes))
        meeting->theirs = memcpy(opal_alloc(1, bytes), roster, bytes);
    else
        meeting->error = ompi_error(error_class, "the other side sent a malformed list of members");
}

static int broadcast(void *data, size_t bytes, int leader, ompi_comm *local)
{
    return ompi_bcast(data, (int64_t)bytes, ompi_type(MPI_BYTE), leader, local, OMPI_BLOCKING);
}

/* Collective. A group that was on one host opens its network transports, and swaps new cards. */
static int widen(ompi_comm *local)
{
    opal_peers_widen();
    char *cards = opal_alloc(local->size, OPAL_CARD_MAX);
    const opal_card *own = opal_peer_card(opal_self);
    memcpy(cards + (size_t)local->rank * OPAL_CARD_MAX, own, own->bytes);
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    int error =
        ompi_allgather(MPI_IN_PLACE, 0, byte, cards, OPAL_CARD_MAX, byte, local, OMPI_BLOCKING);
    for (size_t rank = 0, used; !error && rank < (size_t)local->size; rank++) {
        opal_peer *peer = opal_peer_introduce(cards + rank * OPAL_CARD_MAX, OPAL_CARD_MAX, &used);
        if (peer)
            opal_peer_release(peer);
    }
    free(cards);
    return error;
}

/* How many of a sound roster's processes have a door, or are on another host if that counts. */
static uint64_t count_networked(const ompi_roster *roster, bool abroad_counts)
{
    uint64_t count = 0;
    const unsigned char *next = roster->cards;
    for (uint64_t rank = 0; rank < roster->size; rank++) {
        const opal_card *card = (const opal_card *)next;
        count +=
            card->door.port || (abroad_counts && card->contact.host != opal_contact_self()->host);
        next += card->bytes;
    }
    return count;
}

int ompi_meeting_widen_for(ompi_meeting *meeting, const ompi_roster *theirs)
{
    if (!count_networked(theirs, true) ||
        count_networked(meeting->ours, false) == meeting->ours->size)
        return MPI_SUCCESS;
    ompi_comm *local = meeting->local;
    int error = broadcast(&(announcement){WIDEN}, sizeof(announcement), local->rank, local);
    if (!error)
        error = widen(local);
    uint64_t context = meeting->ours->context;
    free(meeting->ours);
    meeting->ours = ompi_roster_of(local->group, context);
    return error;
}

/* Moves what the leader has to say out of the meeting. */
static void *prepare(ompi_meeting *meeting, announcement *head)
{
    head->error = meeting->error;
    if (meeting->error) {
        char *reason = opal_strdup(ompi_error_last_reason());
        head->bytes = strlen(reason) + 1;
        return reason;
    }
    ompi_roster *roster = meeting->theirs;
    meeting->theirs = NULL;
    roster->context = OPAL_MAX(roster->context, meeting->ours->context);
    head->bytes = roster->bytes;
    return roster;
}

/* Tells the other leader whether our group is ready, and returns an error unless both are. */
static int swap_readiness(const ompi_meeting *meeting, opal_peer *other, uint64_t key, int error)
{
    bool written = opal_peer_write(other, key, &error, sizeof error);
    ompi_flush_letters();
    opal_letter *letter = NULL;
    opal_waiter waiter = {0};
    while (written && !error && !(letter = opal_contact_take(key)) && !other->failed &&
           !(meeting->bridge && meeting->bridge->revoked))
        opal_wait(&waiter);
    bool ready =
        letter && letter->bytes == sizeof error && !memcmp(letter->data, &error, sizeof error);
    opal_letter_free(letter);
    return error || ready ? error : MPIX_ERR_PROC_FAILED;
}

/* A process that lets go of one of another job cuts their links, with whatever is in them. That may
 * be happening now, for an earlier communicator. So nobody sends until every member of both groups
 * holds the other group, and until it has seen which of its own links were cut. */
static int await_both_groups(const ompi_meeting *meeting, ompi_comm *local, int leader,
                             const ompi_roster *roster, const ompi_group *remote, int error)
{
    if (!error)
        error = ompi_barrier(local, OMPI_BLOCKING);
    int outcome = error;
    if (local->rank == leader)
        outcome = swap_readiness(meeting, remote->peers[roster->maker], roster->context, error);
    if (!error)
        error = broadcast(&outcome, sizeof outcome, leader, local);
    if (!error && outcome)
        return ompi_error(outcome, "a member of the other group has failed or given up");
    bool linked = false;
    for (int rank = 0; rank < remote->size; rank++)
        linked |= remote->peers[rank]->transport != NULL;
    if (linked)
        ompi_collect_letters();
    return error;
}

/* A leader comes here even with an error of its own group's, since the other one awaits its word.
 */
static int join_groups(const ompi_meeting *meeting, ompi_comm *local, int leader,
                       const ompi_roster *roster, int error, ompi_comm **inter)
{
    ompi_group *remote = ompi_roster_introduce(roster, local->session);
    if (!remote)
        error = ompi_error(MPI_ERR_OTHER, "the other side sent a malformed address");
    else if (ompi_group_overlap(remote, local->group) > 0)
        error = ompi_error(MPI_ERR_COMM, "the local and the remote group have a member in common");
    else if (local->group->spans_jobs || remote->spans_jobs ||
             remote->peers[0]->name.job != opal_self->name.job)
        error = await_both_groups(meeting, local, leader, roster, remote, error);
    if (!error)
        *inter = ompi_comm_new(local->session, local->group, remote, roster->context, local);
    ompi_release(remote);
    return error;
}

int ompi_meeting_conclude(ompi_meeting *meeting, ompi_comm *local, int leader, ompi_comm **inter)
{
    announcement head = {0};
    bool leading = local->rank == leader;
    void *body = leading ? prepare(meeting, &head) : NULL;
    free(meeting->ours);
    free(meeting->theirs);
    int error = broadcast(&head, sizeof head, leader, local);
    while (!error && head.error == WIDEN && !(error = widen(local)))
        error = broadcast(&head, sizeof head, leader, local);
    if (!error && !body)
        body = opal_alloc(1, head.bytes);
    if (!error)
        error = broadcast(body, head.bytes, leader, local);
    if (!error && head.error)
        error = ompi_error((int)head.error, "%s", (const char *)body);
    if (!error || (leading && !head.error))
        error = join_groups(meeting, local, leader, body, error, inter);
    free(body);
    if (!error)
        ompi_coll_confirm(local);
    return error;
}

void ompi_flush_letters(void)
{
    opal_waiter waiter = {0};
    while (!opal_contact_idle())
        opal_wait(&waiter);
}

void ompi_collect_letters(void)
{
    uint64_t key = opal_random();
    if (opal_contact_send(opal_contact_self(), key, "", 0, -1) != 0)
        return;
    opal_waiter waiter = {0};
    opal_letter *last;
    while (!(last = opal_contact_take(key)))
        opal_wait(&waiter);
    opal_letter_free(last);
}
