/* The transport's operations, and what the coming and going of connections means for a peer. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/transport/tcp/tcp.h"
#include "opal/framework/pm.h"
#include "opal/util/message.h"

/* When a rank dies, its launcher should be the first to say so, since it knows why. */
enum { LAUNCHERS_HEAD_START = TCP_SECOND, GOODBYES_HEAD_START = 10 * TCP_MILLISECOND };

typedef struct region {
    uint64_t id;
    const void *start;
    size_t bytes;
} region;

static opal_map links; /* by the address of their peer, which may use another transport */

static tcp_link *link_of(opal_peer *peer)
{
    tcp_link *link = opal_map_get(&links, (uintptr_t)peer);
    if (!link) {
        link = opal_alloc(1, sizeof *link);
        link->peer = peer;
        opal_list_init(&link->connections);
        opal_list_init(&link->reads);
        opal_map_put(&links, (uintptr_t)peer, link);
    }
    return link;
}

/* Choosing the connection to write to */

static bool we_give_way(const tcp_link *link)
{
    opal_name ours = opal_self->name, theirs = link->peer->name;
    return ours.job != theirs.job ? ours.job > theirs.job : ours.rank > theirs.rank;
}

/* A connection that the peer made and will keep, or NULL. */
static tcp_connection *lasting_connection(tcp_link *link)
{
    tcp_connection *latest = NULL;
    OPAL_LIST_EACH (connection, &link->connections, tcp_connection, in_link)
        if (!connection->ours && connection->instance == link->address.instance &&
            (!connection->crossed || we_give_way(link)))
            latest = connection;
    return latest;
}

/* One connection for both ways saves a descriptor, and lets replies carry the acknowledgements. */
static void merge_crossed_connections(tcp_link *link)
{
    tcp_connection *old = link->writer, *kept = lasting_connection(link);
    if (!old || !old->ours || !old->crossed || !kept || !we_give_way(link))
        return;
    tcp_output_control(&kept->output, TCP_FRAME_AFTER, (tcp_control){.id = old->serial});
    tcp_connection_leave(old);
    link->writer = kept;
    tcp_connection_flush(kept);
}

void tcp_link_welcomed(tcp_link *link, tcp_connection *connection)
{
    link->writer = connection;
    link->said_goodbye = false;
    merge_crossed_connections(link);
}

void tcp_link_accept(void *context, const opal_incoming *incoming)
{
    const uint64_t *request = incoming->request.arguments;
    opal_peer *peer = opal_peer_get(
        (opal_name){.job = request[TCP_REQUEST_JOB], .rank = request[TCP_REQUEST_RANK]});
    tcp_link *link = link_of(peer);
    if (peer->failed || peer == opal_self || request[TCP_REQUEST_SERIAL] <= link->last_serial) {
        close(incoming->fd);
        opal_peer_release(peer);
        return;
    }
    link->last_serial = request[TCP_REQUEST_SERIAL];
    link->said_goodbye = false;
    bool on_host = opal_ip_scope(incoming->request.dialled) == OPAL_SCOPE_LOOPBACK;
    tcp_connection *connection = tcp_connection_new(link, incoming->fd, on_host);
    connection->serial = request[TCP_REQUEST_SERIAL];
    connection->instance = request[TCP_REQUEST_INSTANCE];
    connection->crossed = connection->instance == link->address.instance &&
                          (link->dial || (link->writer && link->writer->ours));
    opal_incoming_welcome(incoming, connection->crossed);
    merge_crossed_connections(link);
    opal_peer_release(peer);
}

/* Where frames for the peer go, or NULL if it is lost or gone. */
static tcp_output *output_of(tcp_link *link)
{
    if (!link->writer && !link->dial && !link->failure_timer && !link->gone &&
        link->peer->link == link) {
        link->writer = lasting_connection(link);
        if (!link->writer)
            tcp_dial_start(link);
    }
    if (link->writer)
        return &link->writer->output;
    return link->dial ? &link->dial->output : NULL;
}

static void flush(tcp_link *link)
{
    if (link->writer)
        tcp_connection_flush(link->writer);
}

/* Losing the peer */

static void fail_reads(tcp_link *link)
{
    opal_list failed = OPAL_LIST_INIT(failed); /* their callbacks may start others */
    OPAL_LIST_EACH (read, &link->reads, opal_read, link) {
        opal_list_remove(&read->link);
        opal_list_append(&failed, &read->link);
    }
    OPAL_LIST_EACH (connection, &link->connections, tcp_connection, in_link) {
        if (connection->read)
            opal_list_append(&failed, &connection->read->link);
        connection->read = NULL;
    }
    OPAL_LIST_EACH (read, &failed, opal_read, link) {
        opal_list_remove(&read->link);
        read->done(read, false);
    }
}

static void cancel_failure_timer(tcp_link *link)
{
    opal_watch_free(link->failure_timer);
    link->failure_timer = NULL;
}

static void report_loss(void *context, int events)
{
    tcp_link *link = context;
    opal_peer *peer = link->peer;
    if (link->said_goodbye && !link->broken) {
        cancel_failure_timer(link);
        link->gone = true;
        fail_reads(link);
        return;
    }
    opal_watch_set(link->failure_timer, 0, 0);
    const char *whose = peer->name.job == opal_process.job ? "" : " of another job";
    char *text = opal_format("cannot reach rank %" PRIu64 "%s over TCP.\n%s.\n"
                             "If it is running, check the firewall, or name a network that the "
                             "hosts share with \"--mca transport_tcp_if_include\".",
                             peer->name.rank, whose, link->trouble);
    bool expected = opal_process.fault_tolerant || peer->failed;
    /* The peer may be waiting for a send that we have reported as done. */
    if (!expected && peer->name.job == opal_process.job)
        opal_fatal("%s", text);
    if (expected || (link->broken && !link->silent))
        opal_verbose(OPAL_TRANSPORT, 1, "%s", text);
    else
        opal_warn("%s", text);
    free(text);
    opal_peer_fail(peer);
}

static bool loss_ends_job(const tcp_link *link)
{
    return link->peer->name.job == opal_process.job && !opal_process.fault_tolerant;
}

void tcp_link_lose(tcp_link *link, const char *reason)
{
    if (link->failure_timer)
        return;
    bool excused = link->said_goodbye && !link->broken;
    snprintf(link->trouble, sizeof link->trouble, "%s", reason);
    link->failure_timer = opal_watch_new(-1, report_loss, link);
    opal_watch_set(link->failure_timer, 0,
                   loss_ends_job(link) && !excused ? LAUNCHERS_HEAD_START : GOODBYES_HEAD_START);
}

void tcp_link_ended(tcp_link *link, bool was_writer, const char *reason)
{
    opal_peer *peer = link->peer;
    bool known = peer->endpoint || peer->name.job == opal_process.job;
    if (reason && known) {
        link->silent = reason == tcp_silence;
        link->broken = true;
        tcp_link_lose(link, reason);
    } else if (!reason) {
        link->said_goodbye = true;
        if (was_writer)
            fail_reads(link);
    }
    if (opal_list_empty(&link->connections))
        opal_peer_dismiss(peer);
}

/* Packets */

static _Alignas(8) char discarded[TCP_PACKET];

static void *reserve(opal_peer *peer, size_t bytes)
{
    tcp_link *link = peer->link;
    tcp_output *output = output_of(link);
    if (OPAL_UNLIKELY(!output))
        return link->gone ? discarded : NULL;
    return link->writer && tcp_output_empty(output) ? tcp_output_reserve(output, bytes) : NULL;
}

static void commit(opal_peer *peer, size_t bytes)
{
    tcp_link *link = peer->link;
    if (OPAL_LIKELY(link->writer))
        tcp_connection_commit(link->writer, bytes);
}

static void limits(const opal_peer *peer, opal_link_limits *out)
{
    *out =
        (opal_link_limits){.packet = TCP_PACKET, .fragment = TCP_FRAGMENT, .eager = TCP_FRAGMENT};
}

static bool idle(void)
{
    return tcp_dials_idle() && tcp_connections_idle();
}

/* Regions, which are sent from the user's buffer and received into it with no staging copy. */

static bool register_region(opal_peer *peer, const void *start, size_t bytes, opal_region *name)
{
    static uint64_t count;
    tcp_link *link = peer->link;
    region *registered = opal_alloc(1, sizeof *registered);
    *registered = (region){.id = tcp_self.instance + count++, .start = start, .bytes = bytes};
    opal_map_put(&link->regions, registered->id, registered);
    *name = (opal_region){.words = {registered->id}};
    return true;
}

static void deregister_region(opal_peer *peer, const opal_region *name)
{
    tcp_link *link = opal_map_get(&links, (uintptr_t)peer);
    if (!link)
        return;
    tcp_recall_loans(name->words[0]);
    free(opal_map_get(&link->regions, name->words[0]));
    opal_map_remove(&link->regions, name->words[0]);
}

static void deregister_all(tcp_link *link)
{
    region *registered;
    for (size_t cursor = 0; (registered = opal_map_next(&link->regions, &cursor));) {
        tcp_recall_loans(registered->id);
        free(registered);
    }
    opal_map_clear(&link->regions);
}

void tcp_link_serve(tcp_link *link, tcp_control request)
{
    const region *registered = opal_map_get(&link->regions, request.id);
    tcp_output *output = output_of(link);
    if (!output)
        return;
    bool allowed = registered && request.bytes <= registered->bytes;
    tcp_output_control(output, allowed ? TCP_FRAME_DATA : TCP_FRAME_REFUSAL, request);
    /* Splice only if a lost link ends the job. A program that survives the loss reuses its buffer,
     * while the peer may still be reading the spliced pages. */
    if (allowed)
        tcp_output_lend(output, registered->id, registered->start, request.bytes,
                        loss_ends_job(link));
    flush(link);
}

static void read_region(opal_peer *peer, opal_read *read)
{
    tcp_link *link = peer->link;
    tcp_output *output = output_of(link);
    if (!output) {
        read->done(read, false);
        return;
    }
    opal_list_append(&link->reads, &read->link);
    tcp_output_control(output, TCP_FRAME_READ,
                       (tcp_control){.id = read->region.words[0], .bytes = read->bytes});
    flush(link);
}

opal_read *tcp_link_take_read(tcp_link *link, tcp_control answer)
{
    OPAL_LIST_EACH (read, &link->reads, opal_read, link) {
        if (read->region.words[0] == answer.id && read->bytes == answer.bytes) {
            opal_list_remove(&read->link);
            return read;
        }
    }
    return NULL;
}

/* The life of a link */

static size_t write_address(void *out)
{
    memcpy(out, &tcp_self, sizeof tcp_self);
    return sizeof tcp_self;
}

static void widen(void)
{
    opal_verdict verdict = tcp_listen();
    if (!verdict.ok)
        opal_fatal("%s.", verdict.reason);
}

static opal_verdict connect_peer(opal_peer *peer, const void *bytes, size_t length)
{
    if (length != sizeof(tcp_address))
        return opal_unavailable("Its address is malformed.");
    tcp_link *link = link_of(peer);
    memcpy(&link->address, bytes, length);
    link->on_host = opal_peer_endpoint(peer)->oob.host == opal_oob_self()->host;
    link->gone = false;
    peer->link = link;
    return opal_available();
}

/* Reading one connection may end another that was paused behind it, so each turn starts afresh. */
static void drain(opal_peer *peer)
{
    tcp_link *link = opal_map_get(&links, (uintptr_t)peer);
    for (bool again = link && !link->silent; again;) {
        again = false;
        OPAL_LIST_EACH (connection, &link->connections, tcp_connection, in_link) {
            again = !connection->paused && !connection->drained;
            if (again) {
                tcp_connection_drain(connection);
                break;
            }
        }
    }
}

/* Stops writing. Unless the peer has failed, what is under way goes on, and so does reading. */
static void disconnect(opal_peer *peer)
{
    tcp_link *link = link_of(peer);
    if (peer->link == link)
        peer->link = NULL;
    link->writer = NULL;
    if (link->dial)
        tcp_dial_detach(link->dial, !peer->failed);
    if (peer->failed)
        OPAL_LIST_EACH (connection, &link->connections, tcp_connection, in_link)
            tcp_connection_abandon(connection);
    cancel_failure_timer(link);
    deregister_all(link);
    fail_reads(link);
}

static void forget(opal_peer *peer)
{
    tcp_link *link = opal_map_get(&links, (uintptr_t)peer);
    if (!link)
        return;
    disconnect(peer);
    OPAL_LIST_EACH (connection, &link->connections, tcp_connection, in_link)
        tcp_connection_leave(connection);
    opal_map_remove(&links, (uintptr_t)peer);
    free(link);
}

const opal_transport_ops tcp_ops = {
    .address = write_address,
    .widen = widen,
    .connect = connect_peer,
    .limits = limits,
    .disconnect = disconnect,
    .forget = forget,
    .reserve = reserve,
    .commit = commit,
    .idle = idle,
    .register_region = register_region,
    .deregister_region = deregister_region,
    .read = read_region,
    .drain = drain,
};
