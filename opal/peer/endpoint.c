/* Writes and reads endpoint addresses, and chooses a transport from two of them. */
#include "opal/peer/endpoint.h"

#include <string.h>

/* An endpoint address's fixed part is followed by one of these for each transport, each with the
 * transport's address, padded to 8 bytes. */
typedef struct entry {
    uint64_t name; /* a hash of the transport's name and its network */
    int32_t priority;
    uint32_t address_bytes;
} entry;

static size_t entry_bytes(const entry *item)
{
    return sizeof *item + (((size_t)item->address_bytes + 7) & ~(size_t)7);
}

static const entry *entry_at(const opal_endpoint *endpoint, size_t offset)
{
    return (const entry *)((const char *)endpoint + offset);
}

static uint64_t name_of(const opal_component *transport)
{
    const opal_transport_ops *ops = transport->ops;
    return opal_hash(ops->network ? ops->network() : 0, transport->name, strlen(transport->name));
}

static const entry *find(const opal_endpoint *endpoint, uint64_t name)
{
    for (size_t at = sizeof *endpoint; at < endpoint->bytes;
         at += entry_bytes(entry_at(endpoint, at)))
        if (entry_at(endpoint, at)->name == name)
            return entry_at(endpoint, at);
    return NULL;
}

opal_endpoint *opal_endpoint_make(opal_name name, uint32_t generation)
{
    opal_endpoint *endpoint =
        opal_alloc(1, OPAL_ENDPOINT_MAX + sizeof(entry) + OPAL_TRANSPORT_ADDRESS_MAX);
    *endpoint = (opal_endpoint){
        .bytes = sizeof *endpoint, .generation = generation, .name = name, .oob = *opal_oob_self()};
    const opal_component *transport;
    for (int i = 0; (transport = opal_registry_component(OPAL_TRANSPORT, i)); i++) {
        const opal_transport_ops *ops = transport->ops;
        entry *item = (entry *)entry_at(endpoint, endpoint->bytes);
        *item = (entry){
            .name = name_of(transport), .priority = transport->priority, .address_bytes = 0};
        item->address_bytes = ops->address ? ops->address(item + 1) : 0;
        if (endpoint->bytes + entry_bytes(item) <= OPAL_ENDPOINT_MAX)
            endpoint->bytes += entry_bytes(item);
    }
    return endpoint;
}

opal_endpoint *opal_endpoint_read(const void *bytes, size_t available)
{
    opal_endpoint head;
    if (available < sizeof head)
        return NULL;
    memcpy(&head, bytes, sizeof head);
    if (head.bytes < sizeof head || head.bytes > OPAL_MIN(available, OPAL_ENDPOINT_MAX))
        return NULL;
    size_t at = sizeof head;
    for (entry item; at + sizeof item <= head.bytes; at += entry_bytes(&item))
        memcpy(&item, (const char *)bytes + at, sizeof item);
    return at == head.bytes ? memcpy(opal_alloc(1, at), bytes, at) : NULL;
}

const void *opal_peer_address(opal_peer *peer, const opal_transport_ops *ops, size_t *bytes)
{
    const opal_component *transport;
    for (int i = 0; (transport = opal_registry_component(OPAL_TRANSPORT, i)); i++) {
        const entry *there =
            transport->ops == ops ? find(opal_peer_endpoint(peer), name_of(transport)) : NULL;
        if (there) {
            *bytes = there->address_bytes;
            return there + 1;
        }
    }
    return NULL;
}

const opal_rdma_ops *opal_peers_rdma(void)
{
    const opal_component *transport, *best = NULL;
    for (int i = 0; (transport = opal_registry_component(OPAL_TRANSPORT, i)); i++)
        if (!((const opal_transport_ops *)transport->ops)->shares_memory &&
            (!best || transport->priority > best->priority))
            best = transport;
    const opal_rdma_ops *rdma = best ? ((const opal_transport_ops *)best->ops)->rdma : NULL;
    return rdma && rdma->traits() ? rdma : NULL;
}

opal_route opal_endpoint_route(const opal_endpoint *ours, const opal_endpoint *theirs)
{
    opal_route route = {0};
    int64_t best = INT64_MIN;
    const opal_component *transport;
    for (int i = 0; (transport = opal_registry_component(OPAL_TRANSPORT, i)); i++) {
        const opal_transport_ops *ops = transport->ops;
        const entry *here = find(ours, name_of(transport));
        const entry *there = find(theirs, name_of(transport));
        if (!here || !there || (ops->shares_memory && ours->oob.host != theirs->oob.host))
            continue;
        int64_t merit = (int64_t)here->priority + there->priority;
        if (!route.transport || merit > best ||
            (merit == best && here->name > name_of(route.transport))) {
            route = (opal_route){.transport = transport,
                                 .address = there + 1,
                                 .address_bytes = there->address_bytes};
            best = merit;
        }
    }
    return route;
}
