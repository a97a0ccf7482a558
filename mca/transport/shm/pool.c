/* Blocks that two busy processes pass back and forth. A ring's lines change cores twice for each
 * packet, as the writer must win them back. A block that we have just read is ours already.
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

/* Takes over the segment, and half of its blocks from `first` on. */
static void adopt(shm_inbox *inbox, opal_segment segment, uint64_t id, int first)
{
    shm_pool *pool = inbox->pool = opal_alloc(1, sizeof *pool);
    *pool = (shm_pool){.segment = segment, .id = id, .block_bytes = segment.bytes / SHM_BLOCKS};
    while (pool->held < SHM_BLOCKS / 2)
        pool->stack[pool->held++] = (shm_held){first++};
    inbox->end.ring->pool = id;
    pool_count++;
}

void shm_offer_pool(opal_peer *peer, size_t block_bytes)
{
    shm_link *link = peer->link;
    shm_inbox *inbox = shm_inbox_of(peer);
    /* One of the two makes it, once both have been round their rings. */
    if (shm_self.cookie > link->address.cookie || pool_count >= shm_most_pools || !inbox ||
        inbox->pool || inbox->end.bytes < inbox->end.data_bytes)
        return;
    opal_segment segment;
    int fd = opal_segment_create(&segment, SHM_BLOCKS * block_bytes);
    if (fd < 0)
        return;
    pool_offer offer = {opal_self->name, link->address.cookie, opal_random() | 1};
    adopt(inbox, segment, offer.id, 0);
    opal_contact_send(&link->end.other, OPAL_LETTER_POOL, &offer, sizeof offer, fd);
    close(fd);
}

void shm_read_pool_offer(opal_letter *letter)
{
    pool_offer offer;
    if (letter->bytes != sizeof offer || letter->fd < 0)
        return;
    memcpy(&offer, letter->data, sizeof offer);
    if (offer.cookie != shm_self.cookie || pool_count >= shm_most_pools)
        return;
    opal_peer *peer = opal_peer_get(offer.sender);
    shm_inbox *inbox = shm_inbox_of(peer);
    opal_segment segment;
    if (inbox && !inbox->pool && opal_segment_attach(&segment, letter->fd) == 0)
        adopt(inbox, segment, offer.id, SHM_BLOCKS / 2);
    opal_peer_release(peer);
}

shm_pool *shm_find_lender(opal_peer *peer, size_t bytes)
{
    const shm_inbox *inbox = shm_inbox_of(peer);
    shm_pool *pool = inbox ? inbox->pool : NULL;
    if (!pool || pool->id != ((shm_link *)peer->link)->end.ring->pool || !pool->held ||
        bytes > pool->block_bytes)
        return NULL;
    shm_held *top = &pool->stack[pool->held - 1];
    for (int place = pool->held - 1; place >= 0; place--) {
        shm_held found = pool->stack[place];
        if (found.pages == shm_pages(bytes)) {
            pool->stack[place] = *top;
            *top = found;
            break;
        }
    }
    return pool;
}

void shm_drop_pool(shm_inbox *inbox)
{
    if (!inbox->pool)
        return;
    opal_segment_detach(&inbox->pool->segment);
    free(inbox->pool);
    pool_count--;
}
