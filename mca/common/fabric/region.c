/* Rendezvous messages, which the receiver reads from the sender's memory. A key may be too long for
 * an opal_region, so it travels ahead in a frame of its own, and the region holds only its id. */
#include <stdlib.h>
#include <string.h>

#include "mca/common/fabric/link.h"

/* Short enough for the watchdog to see a long read move. */
enum { LONGEST_PIECE = 16 * OPAL_MIB, REGION_HEAD = offsetof(fabric_remote_region, key.data) };

typedef struct registration {
    void *pin;
} registration;

typedef struct fetch {
    fabric_op op; /* the current piece */
    opal_list item;
    opal_read *read; /* NULL once it has been reported as failed */
    fabric_remote_region *remote;
    size_t done;
} fetch;

/* A read that the library emulates in software may go on after its failure has been reported, into
 * memory that the program has freed by then. And UCX 1.13 aborts when it cannot answer one. Neither
 * matters if the failure ends the job. */
static bool allows_reads(const fabric_link *link)
{
    return fabric_self.longest_read && link->state == FABRIC_ALIVE &&
           (fabric_self.device_reads || opal_is_vital(link->name));
}

/* The sender */

bool fabric_register(opal_peer *peer, const void *start, size_t bytes, opal_region *region)
{
    static uint64_t count;
    fabric_link *link = peer->link;
    fabric_remote_region remote = {.id = ++count, .bytes = bytes};
    void *pin;
    if (!link->proved || !allows_reads(link) || bytes <= (size_t)fabric_eager_limit ||
        !fabric.pin((void *)start, bytes, FABRIC_FOR_PEER, &pin))
        return false;
    if (!fabric.key(pin, start, &remote.key)) {
        fabric.unpin(pin);
        return false;
    }
    registration *registered = opal_alloc(1, sizeof *registered);
    registered->pin = pin;
    opal_map_put(&link->registered, remote.id, registered);
    fabric_send(link, FABRIC_REGION, &remote, REGION_HEAD + remote.key.bytes);
    *region = (opal_region){.words = {remote.id, fabric_instance}};
    return true;
}

static void free_registration(registration *registered)
{
    fabric.unpin(registered->pin);
    free(registered);
}

void fabric_deregister(opal_peer *peer, const opal_region *region)
{
    fabric_link *link = peer->link;
    uint64_t id = region->words[0];
    registration *registered = opal_map_get(&link->registered, id);
    if (!registered)
        return;
    opal_map_remove(&link->registered, id);
    free_registration(registered);
    fabric_send(link, FABRIC_RETRACT, &id, sizeof id);
}

/* The receiver */

static fabric_remote_region *remove_remote_region(fabric_link *link, uint64_t id)
{
    fabric_remote_region *remote = opal_map_get(&link->remote_regions, id);
    if (remote)
        opal_map_remove(&link->remote_regions, id);
    return remote;
}

bool fabric_take_region(fabric_link *link, const void *body, size_t bytes)
{
    const fabric_remote_region *remote = body;
    if (bytes < REGION_HEAD || bytes > sizeof *remote || remote->key.bytes != bytes - REGION_HEAD)
        return false;
    free(remove_remote_region(link, remote->id));
    opal_map_put(&link->remote_regions, remote->id,
                 memcpy(opal_alloc(1, sizeof *remote), remote, bytes));
    return true;
}

bool fabric_take_retraction(fabric_link *link, const void *body, size_t bytes)
{
    if (bytes != sizeof(uint64_t))
        return false;
    free(remove_remote_region(link, *(const uint64_t *)body));
    return true;
}

static void finish(fetch *ended, bool ok)
{
    opal_read *read = ended->read;
    opal_list_remove(&ended->item);
    fabric.unpin(ended->op.pin);
    free(ended->remote);
    free(ended);
    if (read)
        read->done(read, ok);
}

static void move_to(opal_list *list, fetch *moved)
{
    opal_list_remove(&moved->item);
    opal_list_append(list, &moved->item);
}

void fabric_read_completed(fabric_op *op, bool ok)
{
    fetch *current = OPAL_CONTAINER(op, fetch, op);
    if (ok) {
        current->done += op->bytes;
        fabric_bytes_read->value += op->bytes;
    }
    if (ok && current->read && current->done < current->read->bytes) {
        move_to(&op->link->waiting_reads, current);
        fabric_link_defer_work(op->link);
    } else {
        finish(current, ok);
    }
}

int fabric_push_reads(fabric_link *link)
{
    int count = 0;
    for (; !opal_list_empty(&link->waiting_reads) && fabric_has_room(link); count++) {
        fetch *next = OPAL_CONTAINER(link->waiting_reads.next, fetch, item);
        size_t longest = OPAL_MIN(fabric_self.longest_read, LONGEST_PIECE);
        /* NOLINTNEXTLINE(*unix.Malloc): a read leaves its list before it is freed */
        next->op.data = (char *)next->read->into + next->done;
        next->op.bytes = OPAL_MIN(next->read->bytes - next->done, longest);
        fabric_outcome outcome = fabric.read(&next->op, &next->remote->key, next->done);
        if (outcome == FABRIC_BUSY)
            break;
        move_to(&link->reads, next);
        if (outcome == FABRIC_POSTED)
            fabric_note_posted(link);
        else
            fabric_read_completed(&next->op, outcome == FABRIC_DONE);
    }
    return count;
}

void fabric_read(opal_peer *peer, opal_read *read)
{
    fabric_link *link = peer->link;
    bool usable = allows_reads(link) && read->region.words[1] == link->instance;
    fabric_remote_region *remote =
        usable ? remove_remote_region(link, read->region.words[0]) : NULL;
    void *pin;
    if (!remote || read->bytes > remote->bytes ||
        !fabric.pin(read->into, read->bytes, FABRIC_FOR_READER, &pin)) {
        free(remote);
        read->done(read, false);
        return;
    }
    fetch *added = opal_alloc(1, sizeof *added);
    *added = (fetch){
        .op = {.kind = FABRIC_READ, .link = link, .pin = pin}, .read = read, .remote = remote};
    opal_list_append(&link->waiting_reads, &added->item);
    fabric_greet(link);
    fabric_link_defer_work(link);
}

/* Ending */

void fabric_regions_end(fabric_link *link)
{
    void *entry;
    for (size_t cursor = 0; (entry = opal_map_next(&link->registered, &cursor));)
        free_registration(entry);
    for (size_t cursor = 0; (entry = opal_map_next(&link->remote_regions, &cursor));)
        free(entry);
    opal_map_clear(&link->registered);
    opal_map_clear(&link->remote_regions);

    OPAL_LIST_EACH (waiting, &link->waiting_reads, fetch, item)
        finish(waiting, false);
    OPAL_LIST_EACH (posted, &link->reads, fetch, item) {
        opal_read *read = posted->read;
        posted->read = NULL;
        if (read)
            read->done(read, false);
    }
}

void fabric_regions_free(fabric_link *link)
{
    OPAL_LIST_EACH (posted, &link->reads, fetch, item)
        finish(posted, false);
}
