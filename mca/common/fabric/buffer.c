/* Memory for frames: a pool of pinned buffers that grows on demand, and plain copies. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "mca/common/fabric/link.h"

enum { SLAB_BUFFERS = 32 };

typedef struct slab {
    struct slab *older;
    fabric_op ops[SLAB_BUFFERS];
} slab;

static slab *slabs;
static opal_list spare = OPAL_LIST_INIT(spare); /* the last is the likeliest to be cached */

static size_t buffer_bytes(void)
{
    return (fabric_self.frame_bytes + OPAL_CACHE_LINE - 1) & -(size_t)OPAL_CACHE_LINE;
}

static void grow(void)
{
    size_t bytes = SLAB_BUFFERS * buffer_bytes();
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return;
    /* Before Linux 5.12, a fork would leave the device with pages that are no longer ours. */
    madvise(memory, bytes, MADV_DONTFORK);
    fabric_pin *pin = fabric_pin_new(memory, bytes, FABRIC_WRITABLE | FABRIC_FOR_FRAMES, NULL);
    if (!pin) {
        munmap(memory, bytes);
        return;
    }
    slab *added = opal_alloc(1, sizeof *added);
    added->older = slabs;
    slabs = added;
    for (int i = 0; i < SLAB_BUFFERS; i++) {
        added->ops[i] = (fabric_op){.data = memory + i * buffer_bytes(), .pin = pin};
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
        fabric_pin_put(newest->ops[0].pin);
        munmap(newest->ops[0].data, SLAB_BUFFERS * buffer_bytes());
        free(newest);
    }
    opal_list_init(&spare);
}

fabric_copy *fabric_copy_of(const void *frame, size_t bytes)
{
    fabric_copy *copy = opal_resize(NULL, 1, sizeof *copy + bytes);
    copy->bytes = bytes;
    copy->descriptor = NULL;
    memcpy(copy->data, frame, bytes);
    return copy;
}

void fabric_copies_free(opal_list *copies)
{
    OPAL_LIST_EACH (copy, copies, fabric_copy, item) {
        if (copy->descriptor)
            fabric.decline(copy->descriptor);
        free(copy);
    }
    opal_list_init(copies);
}
