/* Copies between the devices of one host: the receiver's invitations, and the sender's mappings.
 *
 * Mapping takes far longer than most copies, so a sender caches its mappings. It identifies an
 * allocation by its serial, and so notices a new one at an old address. A mapping keeps freed
 * memory from being reused, so invitations also list the allocations that were freed recently. */
#include <stdlib.h>

#include "ompi/p2p/device.h"
#include "ompi/p2p/protocol.h"
#include "opal/framework/gpu.h"
#include "opal/util/counter.h"

enum {
    LEAST_BYTES = 8 * OPAL_KIB, /* less is not worth a mapping */
    MOST_KEPT = 256,            /* of cached IPC handles, and of mappings */
    MOST_GONE = 8,
    NAP = 20000, /* ns; nothing wakes us when a copy is done */
};

static bool enabled;

static const opal_param params[] = {
    {"gpu_ipc", OPAL_PARAM_BOOL, &enabled, "true", .level = 4,
     .help = "Whether long messages on one host go straight from device to device"},
    {0}};
OPAL_CORE_PARAMS(params)

typedef struct invitation {
    uint64_t vendor, address;
    opal_allocation allocation;
    opal_ipc_handle handle;
    uint64_t gone[MOST_GONE]; /* serials */
} invitation;

static uint64_t vendor(void)
{
    const char *name = opal_registry_component(OPAL_ACCELERATOR, 0)->name;
    return opal_hash(0, name, strlen(name));
}

static bool applies(const ompi_transfer *transfer)
{
    return enabled && transfer->stage && transfer->stage->memory.kind == OPAL_MEMORY_DEVICE &&
           !transfer->stage->spoiled && ompi_channel_connect(ompi_channel_of(transfer->peer)) &&
           opal_peer_shares_memory(transfer->peer);
}

static bool holds(const opal_allocation *allocation, uint64_t address, uint64_t bytes)
{
    return bytes <= allocation->bytes && address - allocation->start <= allocation->bytes - bytes;
}

/* The receiver */

typedef struct offer {
    opal_allocation allocation;
    opal_ipc_handle handle;
    bool refused;
} offer;

static offer offers[MOST_KEPT];
static int offer_count;
static uint64_t gone[MOST_GONE], gone_count;

static const offer *offer_of(void *context, const opal_allocation *allocation)
{
    for (int i = 0; i < offer_count; i++)
        if (memcmp(&offers[i].allocation, allocation, sizeof *allocation) == 0)
            return &offers[i];
    for (int i = offer_count - 1; i >= 0; i--) {
        if (!opal_allocation_is_alive(&offers[i].allocation)) {
            gone[gone_count++ % MOST_GONE] = offers[i].allocation.serial;
            offers[i] = offers[--offer_count];
        }
    }
    offer *made = &offers[offer_count < MOST_KEPT ? offer_count++ : MOST_KEPT - 1];
    made->allocation = *allocation;
    made->refused = opal_accelerator->share(context, allocation, &made->handle) != 0;
    return made;
}

/* Fills in where the sender is to write, if that memory can be shared. */
static bool name_target(const ompi_transfer *transfer, void *start, int64_t bytes, invitation *sent)
{
    sent->address = (uintptr_t)start;
    if (!opal_accelerator->locate(start, &sent->allocation) ||
        !holds(&sent->allocation, sent->address, bytes))
        return false;
    if (transfer->peer == opal_self)
        return true;
    const offer *known = offer_of(transfer->stage->memory.context, &sent->allocation);
    sent->handle = known->handle;
    return !known->refused;
}

static bool name_landing(const ompi_transfer *transfer, int64_t bytes, invitation *sent)
{
    char *landing = opal_gpu_scratch_take(transfer->stage->memory.context, bytes);
    if (landing && name_target(transfer, landing, bytes, sent))
        transfer->stage->landing = landing;
    else
        opal_gpu_scratch_give(landing);
    return transfer->stage->landing;
}

bool ompi_ipc_invite(ompi_transfer *transfer, const void *accept, size_t accept_bytes)
{
    const ompi_datatype *type = transfer->type;
    int64_t bytes = OPAL_MIN(transfer->total, transfer->bytes);
    if (bytes < LEAST_BYTES || !applies(transfer))
        return false;
    void *start = ompi_displace(transfer->buffer, type->true_lb + transfer->skip);
    bool is_contiguous = type->dense || (type->solid && transfer->count == 1);
    invitation sent = {0};
    if (!(is_contiguous && name_target(transfer, start, bytes, &sent)) &&
        !name_landing(transfer, bytes, &sent))
        return false;
    sent.vendor = vendor();
    memcpy(sent.gone, gone, sizeof gone);
    ompi_packet_send(transfer->peer, accept, accept_bytes, &sent, sizeof sent);
    return true;
}

/* The sender */

typedef struct mapping {
    opal_list link;
    opal_name owner;
    void *context;
    opal_allocation theirs, ours;
    char *start; /* NULL if it was refused */
    int writes;  /* under way */
} mapping;

static opal_list mappings = OPAL_LIST_INIT(mappings); /* the least recently used first */
static int mapping_count;

/* Frees a mapping unless it is in use. After a reset of the device there is nothing to unmap. */
static void drop(mapping *old)
{
    if (old->writes)
        return;
    if (old->start && opal_allocation_is_alive(&old->ours))
        opal_accelerator->unmap(old->context, old->start);
    opal_list_remove(&old->link);
    mapping_count--;
    free(old);
}

static bool is_stale(const mapping *old, const invitation *news)
{
    const opal_allocation *live = &news->allocation;
    if (old->theirs.serial == live->serial)
        return old->start && !opal_allocation_is_alive(&old->ours);
    for (int i = 0; i < MOST_GONE; i++)
        if (old->theirs.serial == news->gone[i])
            return true;
    return old->theirs.start < live->start + live->bytes &&
           live->start < old->theirs.start + old->theirs.bytes;
}

static bool is_from(const mapping *each, const opal_peer *peer)
{
    return each->owner.job == peer->name.job && each->owner.rank == peer->name.rank;
}

static mapping *new_mapping(const opal_peer *peer, void *context, const invitation *news)
{
    mapping *made = opal_alloc(1, sizeof *made);
    *made = (mapping){.owner = peer->name, .context = context, .theirs = news->allocation};
    void *start;
    int code = opal_accelerator->map(context, &news->handle, &start);
    if (code)
        opal_verbose(OPAL_ACCELERATOR, 1, "cannot map a peer's device memory, and stages: %s.",
                     opal_accelerator->explain(code));
    else if (opal_accelerator->locate(start, &made->ours))
        made->start = start;
    else
        opal_accelerator->unmap(context, start);
    if (mapping_count >= MOST_KEPT)
        drop(OPAL_CONTAINER(mappings.next, mapping, link));
    opal_list_append(&mappings, &made->link);
    mapping_count++;
    return made;
}

static mapping *mapping_for(const opal_peer *peer, void *context, const invitation *news)
{
    mapping *found = NULL;
    OPAL_LIST_EACH (each, &mappings, mapping, link) {
        if (!is_from(each, peer))
            continue;
        if (is_stale(each, news))
            drop(each);
        else if (each->theirs.serial == news->allocation.serial && each->context == context)
            found = each;
    }
    if (!found)
        return new_mapping(peer, context, news);
    opal_list_remove(&found->link);
    opal_list_append(&mappings, &found->link);
    return found;
}

typedef struct device_write {
    opal_list link;
    ompi_request *request;
    mapping *through; /* NULL in a message to ourselves */
    void *event;
} device_write;

static opal_list writes = OPAL_LIST_INIT(writes);
static opal_counter *written;

__attribute__((constructor)) static void make_counter(void)
{
    written = opal_counter_named("gpu_ipc_bytes", OPAL_COUNTER_TOTAL,
                                 "Bytes sent straight from device to device");
}

/* If the copy failed, the message is sent again as DATA packets, which report any further fault. */
static void end_write(device_write *done, int code)
{
    ompi_request *request = done->request;
    ompi_transfer *transfer = &request->transfer;
    if (done->through)
        done->through->writes--;
    opal_list_remove(&done->link);
    free(done);
    if (code) {
        ompi_channel_send(transfer->peer, &transfer->outgoing);
        return;
    }
    written->value += transfer->total;
    ompi_control_packet packet = {.type = OMPI_PACKET_WRITTEN, .token = transfer->token};
    ompi_packet_send(transfer->peer, &packet, sizeof packet, NULL, 0);
    ompi_send_finish(request, MPI_SUCCESS);
}

static int poll_writes(void);

static int64_t arm(bool sleeping)
{
    return NAP;
}

static const opal_poller poller = {poll_writes, arm};

/* Writes mostly complete in order, so only the oldest is polled. */
static int poll_writes(void)
{
    int ended = 0;
    for (; !opal_list_empty(&writes); ended++) {
        device_write *oldest = OPAL_CONTAINER(writes.next, device_write, link);
        bool over;
        int code = opal_accelerator->poll(oldest->request->transfer.stage->memory.context,
                                          oldest->event, &over);
        if (!over)
            return ended;
        end_write(oldest, code);
    }
    opal_poller_remove(&poller);
    return ended;
}

/* Without a kernel, many small blocks are gathered faster on the host. */
static bool queue_write(const ompi_transfer *transfer, char *to)
{
    void *context = transfer->stage->memory.context;
    const ompi_datatype *type = transfer->type;
    ompi_packing packing = {to, transfer->buffer, true};
    if (ompi_device_is_regular(type, transfer->skip, transfer->total))
        return !ompi_device_queue(context, packing, type, transfer->skip, transfer->total);
    return ompi_device_queue_kernels(context, packing, type, transfer->skip, transfer->total);
}

static bool begin_write(ompi_request *request, mapping *through, char *to)
{
    const ompi_transfer *transfer = &request->transfer;
    void *context = transfer->stage->memory.context, *event;
    if (!queue_write(transfer, to) || opal_accelerator->mark(context, &event)) {
        opal_accelerator->finish(context);
        return false;
    }
    device_write *begun = opal_alloc(1, sizeof *begun);
    *begun = (device_write){.request = request, .through = through, .event = event};
    if (through)
        through->writes++;
    opal_list_append(&writes, &begun->link);
    opal_poller_add(&poller);
    return true;
}

bool ompi_ipc_follow(ompi_request *request, const void *packet, size_t bytes)
{
    const ompi_transfer *transfer = &request->transfer;
    invitation news;
    if (bytes != sizeof news || !applies(transfer))
        return false;
    memcpy(&news, packet, sizeof news);
    if (news.vendor != vendor() || !holds(&news.allocation, news.address, transfer->total))
        return false;
    if (transfer->peer == opal_self)
        return begin_write(request, NULL, (char *)news.address);
    mapping *through = mapping_for(transfer->peer, transfer->stage->memory.context, &news);
    char *to = ompi_displace(through->start, (int64_t)(news.address - news.allocation.start));
    return through->start && holds(&through->ours, (uintptr_t)to, transfer->total) &&
           begin_write(request, through, to);
}

void ompi_ipc_close(void)
{
    OPAL_LIST_EACH (each, &mappings, mapping, link)
        drop(each);
    offer_count = 0;
}
