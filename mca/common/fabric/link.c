/* The transport's operations, and the life of a link from first use to goodbye. */
#include "mca/common/fabric/link.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "opal/oob/network.h"
#include "opal/progress/event.h"

enum {
    NAP = FABRIC_MILLISECOND,                /* the longest sleep when nothing would wake us */
    GOODBYE_TIME = 100 * FABRIC_MILLISECOND, /* a peer that misses it learns by a ping */
    HEADROOM = 128,                          /* for our header and the core's */
    DRAIN_TURNS = 1024,                      /* at most, since other peers may keep sending */
};

fabric_endpoint fabric_self;
int64_t fabric_eager_limit, fabric_timeout;
uint64_t fabric_instance;
opal_list fabric_links = OPAL_LIST_INIT(fabric_links);
opal_counter *fabric_bytes_sent, *fabric_bytes_read;
bool fabric_closing;

static uint64_t secret[2];
static opal_map by_instance, by_peer;
static opal_list deferred_work = OPAL_LIST_INIT(deferred_work);
static opal_watch *wait_watch;
static bool stopped;

/* The table */

fabric_link *fabric_link_find(uint64_t instance)
{
    return opal_map_get(&by_instance, instance);
}

fabric_link *fabric_link_to(uint64_t instance)
{
    fabric_link *link = fabric_link_find(instance);
    if (OPAL_LIKELY(link))
        return link;
    link = opal_alloc(1, sizeof *link);
    link->instance = instance;
    opal_list_init(&link->in_deferred_work);
    opal_list_init(&link->queue);
    opal_list_init(&link->out_of_order);
    opal_list_init(&link->reads);
    opal_list_init(&link->waiting_reads);
    opal_list_append(&fabric_links, &link->in_all);
    opal_map_put(&by_instance, instance, link);
    return link;
}

void fabric_link_set_address(fabric_link *link, const void *address, size_t bytes)
{
    link->address = memcpy(opal_alloc(1, bytes + 1), address, bytes);
    link->address_bytes = bytes;
}

void fabric_link_defer_work(fabric_link *link)
{
    if (opal_list_empty(&link->in_deferred_work)) {
        opal_list_append(&deferred_work, &link->in_deferred_work);
        opal_wake_threads();
    }
}

static void release_end(fabric_link *link)
{
    if (link->end)
        fabric.release(link);
    link->end = NULL;
}

static void free_link(fabric_link *link)
{
    fabric_regions_free(link);
    fabric_copies_free(&link->out_of_order);
    opal_list_remove(&link->in_all);
    opal_list_remove(&link->in_deferred_work);
    opal_map_remove(&by_instance, link->instance);
    opal_connection_free(link->ping);
    free(link->address);
    free(link->trouble);
    free(link);
}

/* Links and peers. An ended link stays while its peer may name it, so that late packets for a peer
 * that has closed are dropped. */

static void detach(fabric_link *link)
{
    link->peer = NULL;
    fabric_link_defer_work(link);
}

static void attach(fabric_link *link, opal_peer *peer)
{
    link->peer = peer;
    link->sibling = opal_map_get(&by_peer, (uintptr_t)peer);
    opal_map_put(&by_peer, (uintptr_t)peer, link);
    for (fabric_link **place = &link->sibling, *older; (older = *place);) {
        if (older->state >= FABRIC_LOST && older != peer->link) {
            *place = older->sibling;
            detach(older);
        } else {
            place = &older->sibling;
        }
    }
}

opal_peer *fabric_link_peer(fabric_link *link)
{
    if (OPAL_UNLIKELY(!link->peer) && !stopped) {
        attach(link, opal_peer_get(link->name));
        opal_peer_release(link->peer);
    }
    return link->peer;
}

void fabric_link_end(fabric_link *link, int state)
{
    if (link->state >= FABRIC_LOST)
        return;
    link->state = state;
    if (link->end && fabric.cut)
        fabric.cut(link);
    fabric_copies_free(&link->queue);
    fabric_regions_end(link);
    fabric_link_defer_work(link);
    if (link->peer)
        opal_peer_dismiss(link->peer);
}

/* Progress */

/* Returns how much moved. `drained` says that the driver holds no completions. */
static int do_deferred_work(fabric_link *link, bool drained)
{
    if (link->state >= FABRIC_LOST) {
        if (!drained || link->holds)
            return 0;
        release_end(link);
        opal_list_remove(&link->in_deferred_work);
        if (!link->peer)
            free_link(link);
        return 1;
    }
    int events = fabric_push_queue(link) + fabric_push_reads(link);
    link->moved |= events > 0;
    bool waits = !opal_list_empty(&link->queue) || !opal_list_empty(&link->waiting_reads) ||
                 (link->greeted && !link->flowing);
    if (!waits || link->state == FABRIC_BROKEN)
        opal_list_remove(&link->in_deferred_work);
    return events;
}

static int progress(void)
{
    int events = fabric.poll();
    bool drained = events == 0;
    OPAL_LIST_EACH (link, &deferred_work, fabric_link, in_deferred_work)
        events += do_deferred_work(link, drained);
    return events;
}

static int64_t arm(bool sleeping)
{
    bool will_wake = sleeping && wait_watch && fabric.arm();
    if (wait_watch)
        opal_watch_set(wait_watch, will_wake ? OPAL_READABLE : 0, 0);
    return will_wake && opal_list_empty(&deferred_work) ? 0 : NAP;
}

static const opal_poller poller = {progress, arm};

static void on_wake(void *context, int events)
{
    opal_watch_set(wait_watch, 0, 0);
}

/* Operations */

static size_t write_address(void *out)
{
    fabric_identity identity = {.instance = fabric_instance, .secret = {secret[0], secret[1]}};
    memcpy(out, &identity, sizeof identity);
    memcpy((char *)out + sizeof identity, fabric_self.address, fabric_self.address_bytes);
    return sizeof identity + fabric_self.address_bytes;
}

static uint64_t sign_welcome(const uint64_t key[2], uint64_t caller)
{
    return opal_sign(key, &caller, sizeof caller) | 1;
}

uint64_t fabric_welcome(uint64_t caller)
{
    return sign_welcome(secret, caller);
}

void fabric_check_welcome(fabric_link *link)
{
    if (!link->welcome || !link->expected_welcome)
        return;
    link->proved = link->welcome == link->expected_welcome;
    if (!link->proved)
        fabric_break(link, "Something else listens at its address");
}

static uint64_t network(void)
{
    return fabric_self.network;
}

static opal_verdict connect_peer(opal_peer *peer, const void *address, size_t bytes)
{
    fabric_identity identity;
    if (bytes <= sizeof identity || bytes > OPAL_TRANSPORT_ADDRESS_MAX)
        return opal_unavailable("Its address is malformed.");
    memcpy(&identity, address, sizeof identity);
    fabric_link *link = fabric_link_to(identity.instance);
    if (link->peer && link->peer != peer)
        return opal_unavailable("Its address is that of another process.");
    if (!link->address) {
        link->name = peer->name;
        link->contact = opal_contact_of(opal_peer_endpoint(peer));
        fabric_link_set_address(link, (const char *)address + sizeof identity,
                                bytes - sizeof identity);
    }
    link->expected_welcome = sign_welcome(identity.secret, fabric_instance);
    fabric_check_welcome(link);
    peer->link = link;
    if (!link->peer)
        attach(link, peer);
    return opal_available();
}

static void limits(const opal_peer *peer, opal_link_limits *out)
{
    size_t packet = fabric_self.frame_bytes - sizeof(fabric_frame);
    *out = (opal_link_limits){.packet = packet,
                              .fragment = fabric_self.frame_bytes - HEADROOM,
                              .eager = fabric_eager_limit};
}

static void drain(opal_peer *peer)
{
    if (!opal_map_get(&by_peer, (uintptr_t)peer))
        return;
    for (int turn = 0; turn < DRAIN_TURNS && fabric.poll(); turn++)
        continue;
}

static void disconnect(opal_peer *peer)
{
    fabric_link *link = peer->link;
    if (peer->failed && !opal_list_empty(&link->reads))
        fabric_link_end(link, FABRIC_LOST); /* stops the reads before their failure is reported */
    else if (peer->failed)
        fabric_break(link, "It has failed"); /* what it sent is still delivered */
    fabric_regions_end(link);
}

/* No driver says when a frame has arrived, so we ask the peer for its count. The request also tells
 * it that we may close, so that it does not treat the end of the link as a failure. */
static bool settle(fabric_link *link)
{
    if (link->state != FABRIC_ALIVE || link->packets_sent + link->packets_received == 0)
        return true;
    if (!link->parting)
        fabric_ask(link, true);
    return link->packets_confirmed == link->packets_sent && (link->told || link->excused);
}

static void forget(opal_peer *peer)
{
    fabric_link *link = opal_map_get(&by_peer, (uintptr_t)peer);
    if (link)
        opal_map_remove(&by_peer, (uintptr_t)peer);
    for (; link; link = link->sibling) {
        detach(link);
        if (peer->failed)
            fabric_link_end(link, FABRIC_LOST);
        settle(link);
    }
}

static bool idle(void)
{
    bool settled = true;
    fabric_closing = true;
    OPAL_LIST_EACH (link, &fabric_links, fabric_link, in_all) {
        if (link->peer && link->peer->failed)
            fabric_link_end(link, FABRIC_LOST);
        settled &= settle(link);
    }
    return settled;
}

const opal_transport_ops fabric_ops = {
    .address = write_address,
    .network = network,
    .connect = connect_peer,
    .limits = limits,
    .disconnect = disconnect,
    .forget = forget,
    .reserve = fabric_reserve,
    .commit = fabric_commit,
    .idle = idle,
    .register_region = fabric_register,
    .deregister_region = fabric_deregister,
    .read = fabric_read,
    .drain = drain,
};

/* Opening and closing */

static opal_counter *counter(const char *suffix, const char *what)
{
    char *name = opal_format("transport_%s_%s", fabric.name, suffix);
    char *help = opal_format("%s the transport %s", what, fabric.name);
    opal_counter *found = opal_counter_named(name, OPAL_COUNTER_TOTAL, help);
    free(name);
    free(help);
    return found;
}

void fabric_start(void)
{
    fabric_instance = opal_random();
    secret[0] = opal_random();
    secret[1] = opal_random();
    fabric_bytes_sent = counter("bytes", "Bytes sent in packets, with headers, through");
    fabric_bytes_read = counter("rdma_bytes", "Bytes read from other ranks' memory through");
    fabric_closing = stopped = false;
    wait_watch =
        fabric_self.wait_fd < 0 ? NULL : opal_watch_new(fabric_self.wait_fd, on_wake, NULL);
    opal_poller_add(&poller);
    fabric_watchdog_start();
    fabric_oob_start();
}

static bool goodbyes_have_left(void)
{
    OPAL_LIST_EACH (link, &fabric_links, fabric_link, in_all)
        if (link->state == FABRIC_ALIVE && (link->in_flight || !opal_list_empty(&link->queue)))
            return false;
    return true;
}

void fabric_stop(void)
{
    stopped = true;
    fabric_oob_stop();
    fabric_watchdog_stop();
    opal_poller_remove(&poller);
    opal_watch_free(wait_watch);
    OPAL_LIST_EACH (link, &fabric_links, fabric_link, in_all)
        if (link->greeted)
            fabric_send(link, FABRIC_BYE, "", 0);
    for (int64_t end = opal_now() + GOODBYE_TIME; !goodbyes_have_left() && opal_now() < end;)
        if (!progress())
            sched_yield();
    OPAL_LIST_EACH (link, &fabric_links, fabric_link, in_all)
        fabric_link_end(link, FABRIC_GONE);
    while (progress())
        continue;
    OPAL_LIST_EACH (link, &fabric_links, fabric_link, in_all) {
        fabric_link_end(link, FABRIC_GONE);
        release_end(link);
    }
}

void fabric_free(void)
{
    OPAL_LIST_EACH (link, &fabric_links, fabric_link, in_all)
        free_link(link);
    fabric_buffers_free();
    fabric_in_flight = 0;
}
