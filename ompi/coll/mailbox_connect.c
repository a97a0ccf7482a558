/* Connects mailboxes, by out-of-band messages.
 *
 * The first to need a mailbox says hello. Each side then offers its segment, maps the other's, and
 * says whether that worked. So a descriptor is sent only to a process that has just been heard
 * from, and does not wait in a socket, where it would count against a limit for the whole user. */
#include <string.h>

#include "ompi/coll/coll.h"
#include "ompi/coll/mailbox.h"
#include "opal/framework/shmem.h"
#include "opal/util/counter.h"

typedef enum outcome { UNKNOWN, MAPPED, FAILED } outcome;

typedef struct handshake {
    int32_t rank;    /* the sender's, in the job */
    int32_t index;   /* of the mailbox in the sender's segment, whose descriptor may come along */
    int32_t outcome; /* of the sender's attempt to map the receiver's segment */
} handshake;

typedef struct connection {
    coll_mailbox mailbox;
    int index, their_index;
    bool greeted, offered, reported;
    outcome ours, theirs;
} connection;

coll_segment *coll_own_segment;

static int own_descriptor = -1;
static opal_map connections; /* by rank in the job */
static opal_counter *mapped;

__attribute__((constructor)) static void make_counter(void)
{
    mapped = opal_counter_named("coll_shared_segments", OPAL_COUNTER_LEVEL,
                                "Segments of shared memory that are mapped for collectives");
}

static connection *connection_with(int rank)
{
    connection *found = opal_map_get(&connections, rank);
    if (found)
        return found;
    found = opal_alloc(1, sizeof *found);
    found->mailbox.peer = opal_peer_of_rank(rank);
    opal_list_init(&found->mailbox.out.queue);
    opal_list_init(&found->mailbox.in.queue);
    opal_list_init(&found->mailbox.in_active);
    found->index = (int)connections.count;
    opal_map_put(&connections, rank, found);
    return found;
}

static void check_room(connection *pair)
{
    if (!coll_own_segment || pair->index >= COLL_MAILBOXES)
        pair->ours = FAILED;
}

/* The cells are in the segment of the lower rank, and each side's slots in its own. */
static void conclude(connection *pair)
{
    coll_mailbox *mailbox = &pair->mailbox;
    if (pair->ours == FAILED || pair->theirs == FAILED) {
        mailbox->state = COLL_REFUSED;
    } else if (pair->ours == MAPPED && pair->theirs == MAPPED) {
        bool is_higher = (uint64_t)opal_process.rank > mailbox->peer->name.rank;
        coll_cell(*cells)[2] = is_higher ? mailbox->theirs->mailboxes[pair->their_index].cells
                                         : coll_own_segment->mailboxes[pair->index].cells;
        mailbox->out.cells = cells[is_higher];
        mailbox->in.cells = cells[!is_higher];
        mailbox->out.slots = coll_own_segment->slots[pair->index];
        mailbox->in.slots = mailbox->theirs->slots[pair->their_index];
        mailbox->state = COLL_CONNECTED;
    } else {
        return;
    }
    coll_mailbox_resume(mailbox);
}

static void tell(connection *pair, const opal_address *to, bool offering)
{
    handshake said = {.rank = opal_process.rank, .index = pair->index, .outcome = pair->ours};
    pair->greeted = true;
    pair->offered |= offering;
    pair->reported = pair->ours != UNKNOWN;
    if (opal_oob_send(to, OPAL_OOB_MAILBOX, &said, sizeof said, offering ? own_descriptor : -1))
        pair->theirs = FAILED;
}

static outcome map_theirs(connection *pair, int descriptor, int index)
{
    opal_segment segment;
    if (index < 0 || index >= COLL_MAILBOXES || opal_segment_attach(&segment, descriptor))
        return FAILED;
    if (segment.bytes < sizeof(coll_segment)) {
        opal_segment_detach(&segment);
        return FAILED;
    }
    pair->mailbox.theirs = segment.start;
    pair->their_index = index;
    mapped->value++;
    return MAPPED;
}

static void take_handshake(opal_oob_message *message)
{
    handshake heard;
    if (message->bytes != sizeof heard)
        return;
    memcpy(&heard, message->data, sizeof heard);
    if (heard.rank < 0 || heard.rank >= opal_process.size || heard.rank == opal_process.rank)
        return;
    connection *pair = connection_with(heard.rank);
    if (pair->mailbox.state != COLL_CONNECTING)
        return;
    check_room(pair);
    pair->mailbox.address = message->from;
    if (heard.outcome != UNKNOWN)
        pair->theirs = heard.outcome == MAPPED ? MAPPED : FAILED;
    if (message->fd >= 0 && pair->ours == UNKNOWN)
        pair->ours = map_theirs(pair, message->fd, heard.index);

    bool offering = !pair->offered && pair->ours != FAILED;
    if (pair->theirs != FAILED && (offering || (pair->ours != UNKNOWN && !pair->reported)))
        tell(pair, &message->from, offering);
    conclude(pair);
}

/* The transports hold the shmem framework open. */
static void open_once(void)
{
    static bool opened;
    if (opened)
        return;
    opened = true;
    opal_segment segment;
    own_descriptor = opal_segment_create(&segment, sizeof(coll_segment));
    coll_own_segment = segment.start;
    mapped->value += coll_own_segment != NULL;
    opal_oob_subscribe(OPAL_OOB_MAILBOX, take_handshake);
}

static bool needs_greeting(const connection *pair)
{
    return !pair->greeted && pair->mailbox.state == COLL_CONNECTING;
}

/* The peer has been looked up. */
static void greet(opal_peer *peer)
{
    bool shares_memory = peer->endpoint && opal_peer_shares_memory(peer);
    if (shares_memory)
        open_once();
    connection *pair = connection_with((int)peer->name.rank);
    if (!needs_greeting(pair))
        return;
    check_room(pair);
    if (shares_memory)
        tell(pair, &peer->endpoint->oob, false);
    else
        pair->theirs = FAILED;
    conclude(pair);
}

/* A process of another job is forgotten when nothing refers to it, and not at the same time by the
 * other side. So such pairs have no mailbox. */
coll_mailbox *coll_mailbox_with(opal_peer *peer)
{
    if (peer == opal_self || !opal_peer_in_job(peer))
        return NULL;
    connection *pair = connection_with((int)peer->name.rank);
    if (needs_greeting(pair))
        opal_peer_look_up(peer, greet);
    return &pair->mailbox;
}

static bool has_message_of(const opal_list *queue, const ompi_object *comm)
{
    OPAL_LIST_EACH (message, queue, coll_message, link)
        if (&message->route->comm->object == comm)
            return true;
    return false;
}

void ompi_coll_visit_awaited(const ompi_object *comm,
                             void (*visit)(void *state, const opal_peer *peer), void *state)
{
    const connection *pair;
    for (size_t cursor = 0; (pair = opal_map_next(&connections, &cursor));)
        if (has_message_of(&pair->mailbox.in.queue, comm) ||
            has_message_of(&pair->mailbox.out.queue, comm))
            visit(state, pair->mailbox.peer);
}
