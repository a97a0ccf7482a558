/* Memory for frames: a pool of pinned buffers that grows on demand, and plain copies. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mca/common/fabric/link.h"

enum { SLAB_BUFFERS = 32, SLAB_BYTES = SLAB_BUFFERS * FABRIC_FRAME_MAX };

typedef struct slab {
    struct slab *older;
    fabric_op ops[SLAB_BUFFERS];
} slab;

static slab *slabs;
static opal_list spare = OPAL_LIST_INIT(spare); /* the last is the likeliest to be cached */

static void grow(void)
{
    char *memory =
        mmap(NULL, SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *pin;
    if (memory == MAP_FAILED)
        return;
    /* Before Linux 5.12, a fork would leave the device with pages that are no longer ours. */
    madvise(memory, SLAB_BYTES, MADV_DONTFORK);
    if (!fabric.pin(memory, SLAB_BYTES, FABRIC_FOR_FRAMES, &pin)) {
        munmap(memory, SLAB_BYTES);
        return;
    }
    slab *added = opal_alloc(1, sizeof *added);
    added->older = slabs;
    slabs = added;
    for (int i = 0; i < SLAB_BUFFERS; i++) {
        added->ops[i] = (fabric_op){.data = memory + i * FABRIC_FRAME_MAX, .pin = pin};
        fabric_buffer_give(&added->ops[i]);
    }
}

fabric_op *fabric_buffer_peek(void)
{
    if (OPAL_UNLIKELY(opal_list_empty(&spare)))
        grow();
    return opal_list_empty(&spare) ? NULL : OPAL_CONTAINER(spare.prev, fabric_op, item);
}

fabric_op *fabric_buffer_take(void)
{
    fabric_op *op = fabric_buffer_peek();
    if (op)
        opal_list_remove(&op->item);
    return op;
}

void fabric_buffer_give(fabric_op *op)
{
    opal_list_append(&spare, &op->item);
}

void fabric_buffers_free(void)
{
    while (slabs) {
        slab *newest = slabs;
        slabs = newest->older;
        fabric.unpin(newest->ops[0].pin);
        munmap(newest->ops[0].data, SLAB_BYTES);
        free(newest);
    }
    opal_list_init(&spare);
}

fabric_copy *fabric_copy_of(const void *frame, size_t bytes)
{
    fabric_copy *copy = opal_resize(NULL, 1, sizeof *copy + bytes);
    copy->bytes = bytes;
    memcpy(copy->data, frame, bytes);
    return copy;
}

void fabric_copies_free(opal_list *copies)
{
    OPAL_LIST_EACH (copy, copies, fabric_copy, item)
        free(copy);
    opal_list_init(copies);
}
