/* The transport's operations, and what the coming and going of connections means for a peer. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/transport/tcp/tcp.h"
#include "opal/util/message.h"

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

/* The latest connection that the peer made, or NULL. */
static tcp_connection *accepted_connection(tcp_link *link)
{
    tcp_connection *latest = NULL;
    OPAL_LIST_EACH (connection, &link->connections, tcp_connection, in_link)
        if (!connection->ours && connection->instance == link->address.instance)
            latest = connection;
    return latest;
}

/* One connection for both ways saves a descriptor, and lets replies carry the acknowledgements. */
static void accept_request(tcp_link *link, const opal_incoming *incoming)
{
    const uint64_t *request = incoming->request.arguments;
    tcp_dial *crossed = request[TCP_REQUEST_INSTANCE] == link->address.instance ? link->dial : NULL;
    bool ours_wins = crossed && !we_give_way(link);
    if (link->peer->failed || request[TCP_REQUEST_SERIAL] <= link->last_serial ||
        (ours_wins && crossed->rival >= 0)) {
        close(incoming->fd);
        return;
    }
    if (ours_wins) { /* if we hung up before the peer has seen our request, it would dial again */
        crossed->rival = incoming->fd;
        return;
    }
    link->last_serial = request[TCP_REQUEST_SERIAL];
    link->said_goodbye = false;
    opal_incoming_welcome(incoming);
    bool on_host = opal_ip_scope(incoming->request.dialled) == OPAL_SCOPE_LOOPBACK;
    tcp_connection *connection = tcp_connection_new(link, incoming->fd, on_host);
    connection->instance = request[TCP_REQUEST_INSTANCE];
    if (crossed)
        tcp_dial_succeed(crossed, connection);
}

void tcp_link_accept(void *context, const opal_incoming *incoming)
{
    const uint64_t *request = incoming->request.arguments;
    opal_peer *peer = opal_peer_get(
        (opal_name){.job = request[TCP_REQUEST_JOB], .rank = request[TCP_REQUEST_RANK]});
    accept_request(link_of(peer), incoming);
    opal_peer_release(peer);
}

/* Where frames for the peer go, or NULL if it is lost or gone. */
static tcp_output *output_of(tcp_link *link)
{
    if (!link->writer && !link->dial && !link->lost && !link->gone && link->peer->link == link) {
        link->writer = accepted_connection(link);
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

static void lose(tcp_link *link, bool ended, const char *reason)
{
    if (!link->lost)
        opal_peer_lose(link->peer, ended,
                       " over TCP.\n%s.\nIf it is running, check the firewall, or name a network "
                       "that the hosts share with \"--mca transport_tcp_if_include\".",
                       reason);
    link->lost = true;
}

void tcp_link_unreachable(tcp_link *link, const char *reason)
{
    if (link->said_goodbye) {
        link->gone = true;
        fail_reads(link);
    } else {
        lose(link, link->peer->name.job == opal_process.job, reason);
    }
}

void tcp_link_ended(tcp_link *link, bool was_writer, const char *reason)
{
    opal_peer *peer = link->peer;
    bool known = peer->endpoint || peer->name.job == opal_process.job;
    if (reason && known) {
        link->silent = reason == tcp_silence;
        lose(link, !link->silent, reason);
    } else if (!reason) {
        link->said_goodbye = true;
        if (was_writer)
            fail_reads(link);
    }
}

/* Packets */

static _Alignas(8) char discarded[TCP_PACKET];

static void *reserve(opal_peer *peer, size_t bytes)
{
    tcp_link *link = peer->link;
    tcp_output *output = output_of(link);
    if (OPAL_UNLIKELY(!output))
        return link->gone ? discarded : NULL;
    return link->writer && output->sent == output->filled ? tcp_output_reserve(output, bytes)
                                                          : NULL;
}

static void commit(opal_peer *peer, size_t bytes)
{
    tcp_link *link = peer->link;
    if (OPAL_LIKELY(link->writer))
        tcp_connection_commit(link->writer, bytes);
}

static void limits(const opal_peer *peer, opal_link_limits *out)
{
    *out = (opal_link_limits){
        .packet = TCP_PACKET, .fragment = TCP_FRAGMENT, .eager = tcp_eager_limit};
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
    tcp_recall_loans(name->words[TCP_REGION_ID]);
    free(opal_map_get(&link->regions, name->words[TCP_REGION_ID]));
    opal_map_remove(&link->regions, name->words[TCP_REGION_ID]);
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
    if (registered && request.bytes <= registered->bytes)
        tcp_output_lend(output, registered->id, registered->start, request.bytes);
    else
        tcp_output_control(output, TCP_FRAME_REFUSAL, request);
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
    read->region.words[TCP_REGION_ARRIVED] = 0;
    opal_list_append(&link->reads, &read->link);
    tcp_output_control(
        output, TCP_FRAME_READ,
        (tcp_control){.id = read->region.words[TCP_REGION_ID], .bytes = read->bytes});
    flush(link);
}

opal_read *tcp_link_take_read(tcp_link *link, tcp_control answer)
{
    OPAL_LIST_EACH (read, &link->reads, opal_read, link) {
        if (read->region.words[TCP_REGION_ID] == answer.id &&
            answer.bytes <= read->bytes - read->region.words[TCP_REGION_ARRIVED]) {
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

static void drain(opal_peer *peer)
{
    tcp_link *link = opal_map_get(&links, (uintptr_t)peer);
    if (link && !link->silent)
        OPAL_LIST_EACH (connection, &link->connections, tcp_connection, in_link)
            tcp_connection_drain(connection);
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
    link->lost = false;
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
