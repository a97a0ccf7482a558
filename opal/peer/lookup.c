/* Publishes our endpoint address, and looks up those of this job's other ranks at first use.
 *
 * A rank publishes through the launcher when it first starts MPI, and again in MPI_Init. Most
 * launchers show new values only after a barrier of the whole job, so a rank that has reopened its
 * transports cannot publish again. Whoever knows of its later generation takes its out-of-band
 * address from the stale value, and asks the rank itself. */
#include <inttypes.h>
#include <stdlib.h>

#include "opal/framework/pm.h"
#include "opal/peer/endpoint.h"
#include "opal/peer/table.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/util/message.h"

#define FIRST_KEY "endpoint"
#define WORLD_KEY "worldendpoint"

enum {
    MOST_REQUESTS = 128,       /* at the launcher at once; each has a buffer */
    CHECK_EVERY = 100000000,   /* ns between checks on the ranks that have not answered */
    CHECKS_BETWEEN_QUERIES = 8 /* to a rank on another host */
};

typedef struct opal_lookup {
    opal_list link; /* in one of the three lists below */
    opal_peer *peer;
    void (**callbacks)(opal_peer *peer);
    size_t callback_count;
    opal_pm_request request;
    bool asks_peer;
    opal_connection *query;
    unsigned checks;
} lookup;

static opal_list queued = OPAL_LIST_INIT(queued);
static opal_list at_launcher = OPAL_LIST_INIT(at_launcher);
static opal_list at_peer = OPAL_LIST_INIT(at_peer);
static int request_count;
static opal_watch *check_timer;

static bool has_published, world_has_published;
static uint32_t published_generation; /* ours, in the latest value */
static bool has_met_job;              /* since the transports were opened */
static bool is_serving;
static uint32_t *generations; /* by rank, or NULL; 0 stands for the first */

/* Generations */

uint32_t opal_generation_of(int rank)
{
    if (rank == opal_process.rank)
        return opal_self->endpoint->generation;
    return generations && generations[rank] ? generations[rank] : 1;
}

bool opal_any_rank_has_reopened(void)
{
    return generations || opal_self->endpoint->generation > 1;
}

void opal_note_generation(int rank, uint32_t generation)
{
    if (rank == opal_process.rank || generation <= opal_generation_of(rank))
        return;
    if (!generations)
        generations = opal_alloc_sparse(opal_process.size, sizeof *generations);
    generations[rank] = generation;
    opal_peer *peer = opal_job_peers[rank];
    if (peer && peer->endpoint && peer->endpoint->generation < generation) {
        peer->endpoint_is_current = false;
        opal_peer_disconnect(peer);
    }
}

/* Taking in endpoint addresses */

static void finish(opal_peer *peer)
{
    lookup *ended = peer->lookup;
    peer->lookup = NULL;
    opal_list_remove(&ended->link);
    opal_connection_free(ended->query);
    for (size_t i = 0; i < ended->callback_count; i++)
        ended->callbacks[i](peer);
    free(ended->callbacks);
    free(ended);
}

/* Within one generation an endpoint address only grows, by network transports and a listener. */
static bool supersedes(const opal_endpoint *endpoint, const opal_endpoint *old)
{
    if (endpoint->generation != old->generation)
        return endpoint->generation > old->generation;
    return endpoint->bytes > old->bytes || (endpoint->listener.port && !old->listener.port);
}

/* Takes ownership of `endpoint`. */
static void accept_endpoint(opal_peer *peer, opal_endpoint *endpoint)
{
    const opal_endpoint *old = peer->endpoint;
    bool in_job = opal_peer_in_job(peer);
    if (peer == opal_self || (old && !supersedes(endpoint, old))) {
        free(endpoint);
    } else {
        if (old && endpoint->generation > old->generation)
            opal_peer_disconnect(peer);
        if (!old && !in_job)
            opal_peer_watch_other_job();
        free(peer->endpoint);
        peer->endpoint = endpoint;
        if (!in_job)
            opal_heartbeat_start(peer);
    }
    peer->endpoint_is_current =
        !in_job || peer == opal_self ||
        peer->endpoint->generation >= opal_generation_of((int)peer->name.rank);
    if (!peer->failed)
        peer->state = OPAL_PEER_PRESENT;
    opal_peer_events.introduced(peer);
    if (peer->endpoint_is_current && peer->lookup && peer->lookup->asks_peer)
        finish(peer);
}

opal_peer *opal_peer_introduce(const void *bytes, size_t available, size_t *used)
{
    opal_endpoint *endpoint = opal_endpoint_read(bytes, available);
    if (!endpoint)
        return NULL;
    *used = endpoint->bytes;
    opal_peer *peer = opal_peer_get(endpoint->name);
    if (opal_peer_in_job(peer))
        opal_note_generation((int)peer->name.rank, endpoint->generation);
    accept_endpoint(peer, endpoint);
    return peer;
}

/* Takes in the launcher's answer, whose length is -1 if it has none. Returns whether it is sound.
 */
static bool accept_value(opal_peer *peer, const void *value, ssize_t length)
{
    opal_endpoint *endpoint = length < 0 ? NULL : opal_endpoint_read(value, length);
    if (endpoint)
        accept_endpoint(peer, endpoint);
    return endpoint != NULL;
}

/* In a fault-tolerant job the rank died before it published. In any other it is an error, but only
 * once something is to be sent there. */
static void note_unpublished(opal_peer *peer)
{
    if (!opal_process.fault_tolerant) {
        peer->unpublished = true;
        return;
    }
    if (!peer->endpoint) {
        peer->endpoint = opal_alloc(1, sizeof *peer->endpoint);
        *peer->endpoint = (opal_endpoint){.bytes = sizeof *peer->endpoint, .name = peer->name};
    }
    peer->endpoint_is_current = true;
    opal_peer_fail(peer);
}

/* Asking the rank itself */

/* The rank has closed the generation that we know of, or ended. Its transport will find that out
 * from the stale address, as it would have from the one that we asked for. */
static void give_up(opal_peer *peer)
{
    if (peer->endpoint->generation == 0)
        opal_peer_fail(peer);
    peer->endpoint_is_current = true;
    opal_peer_events.introduced(peer);
    finish(peer);
}

/* A query carries our own endpoint address, so that the answer needs no look-up. */
static void send_query(lookup *asking)
{
    const opal_endpoint *ours = opal_self->endpoint;
    opal_contact to = opal_contact_of(asking->peer->endpoint);
    opal_connection_free(asking->query);
    opal_oob_post(&to, OPAL_OOB_ENDPOINT_QUERY, ours, ours->bytes, &asking->query);
}

static void check_queries(void *context, int events)
{
    OPAL_LIST_EACH (asking, &at_peer, lookup, link) {
        opal_peer *peer = asking->peer;
        opal_connection_end end =
            asking->query ? opal_connection_state(asking->query) : OPAL_CONNECTION_UNDER_WAY;
        bool lost = end != OPAL_CONNECTION_UNDER_WAY && end != OPAL_CONNECTION_DONE;
        if (lost || peer->failed || opal_peer_has_departed(peer))
            give_up(peer);
        else if (end == OPAL_CONNECTION_DONE && ++asking->checks % CHECKS_BETWEEN_QUERIES == 0)
            send_query(asking); /* it may have closed before its answer left */
    }
    if (opal_list_empty(&at_peer))
        opal_watch_set(check_timer, 0, 0);
    opal_wake_threads();
}

static void ask_peer(lookup *asking)
{
    if (!check_timer)
        check_timer = opal_watch_new(-1, check_queries, NULL);
    if (opal_list_empty(&at_peer))
        opal_watch_set(check_timer, 0, CHECK_EVERY);
    opal_list_remove(&asking->link);
    opal_list_append(&at_peer, &asking->link);
    asking->asks_peer = true;
    send_query(asking);
}

/* The rank of this job whose endpoint address the message holds, or NULL. */
static opal_peer *introduce_sender(const opal_oob_message *message)
{
    const opal_endpoint *claimed = (const opal_endpoint *)message->data;
    if (message->bytes < sizeof *claimed || claimed->name.job != opal_process.job ||
        claimed->name.rank >= (uint64_t)opal_process.size)
        return NULL;
    size_t used;
    opal_peer *peer = opal_peer_introduce(message->data, message->bytes, &used);
    if (peer)
        opal_peer_release(peer);
    return peer;
}

static void read_answer(opal_oob_message *message)
{
    introduce_sender(message);
}

/* A rank that has ended since it asked is no failure. */
static void read_query(opal_oob_message *message)
{
    opal_peer *peer = introduce_sender(message);
    if (!peer)
        return;
    opal_contact to = opal_contact_of(peer->endpoint);
    opal_oob_post(&to, OPAL_OOB_ENDPOINT, opal_self->endpoint, opal_self->endpoint->bytes, NULL);
}

void opal_peers_serve_endpoint(void)
{
    if (is_serving || opal_self->endpoint->generation == published_generation)
        return;
    is_serving = true;
    opal_outstanding_work++;
}

/* Asking the launcher */

static const char *current_key(void)
{
    return world_has_published ? WORLD_KEY : FIRST_KEY;
}

static int take_replies(void);
static const opal_poller poller = {take_replies, NULL};

static void send_requests(void)
{
    while (request_count < MOST_REQUESTS && !opal_list_empty(&queued)) {
        lookup *next = OPAL_CONTAINER(queued.next, lookup, link);
        opal_list_remove(&next->link);
        opal_list_append(&at_launcher, &next->link);
        if (request_count++ == 0) {
            opal_poller_add(&poller);
            opal_event_urgency(1);
        }
        next->request = (opal_pm_request){.rank = (int)next->peer->name.rank,
                                          .key = current_key(),
                                          .data = opal_resize(NULL, 1, OPAL_ENDPOINT_MAX),
                                          .room = OPAL_ENDPOINT_MAX,
                                          .unfenced = !world_has_published};
        opal_pm_get_nb(&next->request);
    }
}

static void take_reply(lookup *answered)
{
    opal_peer *peer = answered->peer;
    if (--request_count == 0) {
        opal_poller_remove(&poller);
        opal_event_urgency(-1);
    }
    if (!accept_value(peer, answered->request.data, answered->request.bytes) &&
        !peer->endpoint_is_current) {
        note_unpublished(peer);
        opal_peer_events.introduced(peer);
    }
    free(answered->request.data);
    if (peer->endpoint_is_current || peer->unpublished)
        finish(peer);
    else
        ask_peer(answered);
}

static int take_replies(void)
{
    int count = 0;
    OPAL_LIST_EACH (each, &at_launcher, lookup, link) {
        if (each->request.done) {
            take_reply(each);
            count++;
        }
    }
    send_requests();
    return count;
}

static void begin(opal_peer *peer, bool through_launcher)
{
    OPAL_ASSERT(opal_peer_in_job(peer) && !peer->lookup);
    lookup *begun = peer->lookup = opal_alloc(1, sizeof *begun);
    begun->peer = peer;
    opal_list_append(&queued, &begun->link);
    if (through_launcher)
        send_requests();
    else
        ask_peer(begun);
}

void opal_peer_look_up(opal_peer *peer, void (*then)(opal_peer *peer))
{
    if (!peer->lookup && !peer->endpoint_is_current && !peer->unpublished && opal_peer_in_job(peer))
        begin(peer, !peer->endpoint);
    lookup *pending = peer->lookup;
    if (then && pending) {
        pending->callbacks =
            opal_resize(pending->callbacks, pending->callback_count + 1, sizeof then);
        pending->callbacks[pending->callback_count++] = then;
    } else if (then) {
        then(peer);
    }
}

bool opal_peer_await_endpoint(opal_peer *peer)
{
    opal_peer_look_up(peer, NULL);
    for (opal_waiter waiter = {0}; peer->lookup;)
        opal_wait(&waiter);
    return peer->endpoint_is_current;
}

bool opal_peer_await_start(opal_peer *peer)
{
    if (peer->endpoint || peer->failed)
        return !peer->failed;
    char value[OPAL_ENDPOINT_MAX];
    if (!opal_peer_in_job(peer) ||
        !accept_value(peer, value,
                      opal_pm_await((int)peer->name.rank, current_key(), value, sizeof value)))
        opal_peer_fail(peer);
    return !peer->failed;
}

bool opal_peer_introduced(const opal_peer *peer)
{
    return peer->endpoint_is_current || (has_met_job && opal_peer_in_job(peer));
}

const opal_endpoint *opal_peer_endpoint(opal_peer *peer)
{
    if (OPAL_LIKELY(peer->endpoint))
        return peer->endpoint;
    char value[OPAL_ENDPOINT_MAX];
    if (opal_peer_in_job(peer) && !peer->unpublished &&
        !accept_value(peer, value,
                      opal_pm_get((int)peer->name.rank, current_key(), value, sizeof value)))
        note_unpublished(peer);
    if (!peer->endpoint)
        opal_fatal("cannot learn where rank %" PRIu64 " is.", peer->name.rank);
    return peer->endpoint;
}

static void await_launcher(void)
{
    for (opal_waiter waiter = {0}; request_count > 0;)
        opal_wait(&waiter);
}

/* Publishing */

static void publish_first(const opal_endpoint *ours)
{
    if (has_published)
        return;
    has_published = true;
    published_generation = ours->generation;
    opal_pm_put(FIRST_KEY, ours, ours->bytes);
    opal_pm_commit();
}

void opal_peers_publish_endpoint(void)
{
    publish_first(opal_self->endpoint);
}

void opal_peers_publish_oob_address(void)
{
    opal_endpoint bare = {.bytes = sizeof bare, .name = opal_self->name, .oob = *opal_oob_self()};
    if (opal_process.spans_hosts)
        bare.listener = opal_service_open_heartbeat(OPAL_SERVICE_UNTIL_EXIT);
    publish_first(&bare);
}

void opal_peers_exchange_endpoints(void)
{
    opal_peers_publish_oob_address();
    opal_pm_put(WORLD_KEY, opal_self->endpoint, opal_self->endpoint->bytes);
    opal_pm_fence();
    published_generation = opal_self->endpoint->generation;
    world_has_published = has_met_job = true;
    opal_peer *peer; /* endpoint addresses from an earlier session may be stale */
    for (size_t cursor = 0; (peer = opal_map_next(&opal_peer_table, &cursor));) {
        if (peer->endpoint && !peer->lookup && peer != opal_self && opal_peer_in_job(peer)) {
            peer->endpoint_is_current = false;
            begin(peer, true);
        }
    }
    await_launcher();
}

void opal_peers_meet_job(void)
{
    has_met_job = true;
}

/* Opening and closing */

void opal_lookups_open(void)
{
    opal_oob_subscribe(OPAL_OOB_ENDPOINT, read_answer);
    opal_oob_subscribe(OPAL_OOB_ENDPOINT_QUERY, read_query);
}

bool opal_lookups_idle(void)
{
    return request_count == 0;
}

void opal_lookups_close(void)
{
    await_launcher(); /* its component is about to be unloaded */
    opal_oob_subscribe(OPAL_OOB_ENDPOINT, NULL);
    opal_oob_subscribe(OPAL_OOB_ENDPOINT_QUERY, NULL);
    OPAL_LIST_EACH (asking, &at_peer, lookup, link) {
        asking->callback_count = 0;
        finish(asking->peer);
    }
    opal_watch_free(check_timer);
    check_timer = NULL;
    opal_outstanding_work -= is_serving;
    is_serving = has_met_job = false;
}
