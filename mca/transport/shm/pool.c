/* Blocks that two busy processes pass back and forth. A ring's cache lines move between the cores
 * twice for each packet: to the receiver when it reads them, and back when the sender next writes
 * there. A block that we have just read is already in our cache.
 *
 * Whoever receives a block keeps it, and a sender that has none uses its ring. So blocks need no
 * flow control. A pool lives as long as the inbox that reads from it, and the inbox's ring names
 * it, so that the other side writes only to blocks that will be read. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mca/transport/shm/shm.h"

typedef struct pool_offer {
    opal_name sender;
    uint64_t cookie; /* as in an shm_offer */
    uint64_t id;
} pool_offer;

int64_t shm_most_pools;
static int64_t pool_count;

/* Takes over the segment, which is the blocks and then the shuttle. Its maker is side 0. */
static void adopt(shm_inbox *inbox, opal_segment segment, uint64_t id, bool side)
{
    OPAL_ASSERT(!inbox->pool);
    shm_pool *pool = inbox->pool = opal_alloc(1, sizeof *pool);
    *pool = (shm_pool){.segment = segment, .id = id, .side = side, .has_shuttle = !side};
    pool->block_bytes = ((segment.bytes - sizeof *pool->shuttle) / SHM_BLOCKS) & -OPAL_CACHE_LINE;
    pool->shuttle = (shm_slot *)shm_block(pool, SHM_BLOCKS);
    for (; pool->held < SHM_BLOCKS / 2; pool->held++)
        pool->stack[pool->held].block = side * SHM_BLOCKS / 2 + pool->held;
    inbox->end.ring->pool = id;
    pool_count++;
}

static bool has_lapped(const shm_end *end)
{
    return end->bytes >= end->data_bytes || end->packets >= end->slot_count;
}

void shm_seek_pool(opal_peer *peer, size_t block_bytes)
{
    shm_link *link = peer->link;
    shm_inbox *inbox = shm_inbox_of(peer);
    if (inbox && inbox->pool && inbox->pool->id == link->end.ring->pool)
        link->pool = inbox->pool;
    /* The process with the lower cookie creates the pool, once both rings have wrapped around. */
    if (!inbox || inbox->pool || shm_self.cookie > link->address.cookie ||
        pool_count >= shm_most_pools || !has_lapped(&inbox->end) || !has_lapped(&link->end))
        return;
    opal_segment segment;
    int fd = opal_segment_create(&segment, SHM_BLOCKS * block_bytes + sizeof(shm_slot));
    if (fd < 0)
        return;
    pool_offer offer = {
        .sender = opal_self->name, .cookie = link->address.cookie, .id = opal_random() | 1};
    adopt(inbox, segment, offer.id, 0);
    inbox->pool->shuttle->number = 1; /* as if the other side had passed it to us */
    opal_oob_send(&link->end.other, OPAL_OOB_POOL, &offer, sizeof offer, fd);
    close(fd);
}

void shm_read_pool_offer(opal_oob_message *message)
{
    pool_offer offer;
    if (message->bytes != sizeof offer || message->fd < 0)
        return;
    memcpy(&offer, message->data, sizeof offer);
    if (offer.cookie != shm_self.cookie || pool_count >= shm_most_pools)
        return;
    opal_peer *peer = opal_peer_get(offer.sender);
    shm_inbox *inbox = shm_inbox_of(peer);
    opal_segment segment;
    if (inbox && !inbox->pool && opal_segment_attach(&segment, message->fd) == 0) {
        if (segment.bytes >= sizeof(shm_slot))
            adopt(inbox, segment, offer.id, 1);
        else
            opal_segment_detach(&segment);
    }
    opal_peer_release(peer);
}

bool shm_find_block(shm_pool *pool, size_t bytes)
{
    OPAL_ASSERT(pool->held >= 0 && pool->held <= SHM_BLOCKS);
    if (!pool->held || bytes > pool->block_bytes)
        return false;
    shm_held *top = &pool->stack[pool->held - 1];
    for (int place = pool->held - 1; place >= 0; place--) {
        shm_held found = pool->stack[place];
        if (found.pages == shm_pages(bytes)) {
            pool->stack[place] = *top;
            *top = found;
            break;
        }
    }
    return true;
}

void shm_drop_pool(shm_inbox *inbox)
{
    if (!inbox->pool)
        return;
    OPAL_ASSERT(pool_count > 0);
    shm_stop_using(inbox->pool);
    opal_segment_detach(&inbox->pool->segment);
    free(inbox->pool);
    pool_count--;
}
