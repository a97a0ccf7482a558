/* The transport from a process to itself, so that the layer above needs no special case. */
#include <stdlib.h>
#include <string.h>

#include "opal/peer/endpoint.h"
#include "opal/progress/lock.h"

typedef struct packet {
    opal_list link;
    size_t bytes;
    _Alignas(8) char data[];
} packet;

static opal_list queue = OPAL_LIST_INIT(queue);
static opal_list reads = OPAL_LIST_INIT(reads); /* that a thread will copy without the lock */
static packet *reserved;
static size_t queued_bytes;

enum { PIECE = 32 * OPAL_KIB, QUEUE_BYTES = 256 * OPAL_KIB };

static packet *take(void)
{
    if (opal_list_empty(&queue))
        return NULL;
    packet *first = OPAL_CONTAINER(queue.next, packet, link);
    opal_list_remove(&first->link);
    queued_bytes -= sizeof *first + first->bytes;
    return first;
}

static opal_read *take_read(void)
{
    if (opal_list_empty(&reads))
        return NULL;
    opal_read *first = OPAL_CONTAINER(reads.next, opal_read, link);
    opal_list_remove(&first->link);
    return first;
}

static void copy(const opal_read *read)
{
    memmove(read->into, (const void *)(uintptr_t)read->region.words[0], read->bytes);
}

static int deliver_all(void);
static const opal_poller poller = {deliver_all, NULL};

static int deliver_all(void)
{
    int count = 0;
    for (packet *next; (next = take()); count++) {
        opal_peer_events.deliver(opal_self, next->data, next->bytes);
        free(next);
    }
    opal_read *read = take_read();
    if (opal_list_empty(&reads))
        opal_poller_remove(&poller);
    if (!read)
        return count;
    bool unlocked = opal_unlocked_begin((int64_t)read->bytes);
    copy(read);
    opal_unlocked_end(unlocked);
    read->done(read, true);
    return count + 1;
}

static void limits(const opal_peer *peer, opal_link_limits *out)
{
    *out = (opal_link_limits){.packet = PIECE + 128, .fragment = PIECE, .eager = PIECE};
}

static void disconnect(opal_peer *peer)
{
    for (opal_read *read; (read = take_read());)
        read->done(read, false);
    OPAL_LIST_EACH (each, &queue, packet, link)
        free(each);
    opal_list_init(&queue);
    queued_bytes = 0;
    opal_poller_remove(&poller);
}

static void *reserve(opal_peer *peer, size_t bytes)
{
    if (queued_bytes > QUEUE_BYTES)
        return NULL;
    reserved = opal_resize(NULL, 1, sizeof *reserved + bytes);
    return reserved->data;
}

static void commit(opal_peer *peer, size_t bytes)
{
    reserved->bytes = bytes;
    queued_bytes += sizeof *reserved + bytes;
    opal_list_append(&queue, &reserved->link);
    opal_poller_add(&poller);
}

static bool register_region(opal_peer *peer, const void *start, size_t bytes, opal_region *region)
{
    region->words[0] = (uintptr_t)start;
    return true;
}

static void deregister_region(opal_peer *peer, const opal_region *region)
{
}

static void read_region(opal_peer *peer, opal_read *read)
{
    if (opal_threaded) {
        opal_list_append(&reads, &read->link);
        opal_poller_add(&poller);
        return;
    }
    copy(read);
    read->done(read, true);
}

const opal_transport_ops opal_loopback = {
    .shares_memory = true,
    .limits = limits,
    .disconnect = disconnect,
    .reserve = reserve,
    .commit = commit,
    .register_region = register_region,
    .deregister_region = deregister_region,
    .read = read_region,
};
