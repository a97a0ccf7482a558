/* Keeps freed work space in lists, one for each power of two. */
#include "ompi/coll/memory.h"

#include <stdlib.h>

enum { SMALLEST_ORDER = 6, LARGEST_ORDER = 19, MOST_KEPT = 8 * OPAL_MIB };

typedef struct spare {
    struct spare *next;
} spare;

static spare *spares[LARGEST_ORDER + 1];
static size_t kept;

/* The logarithm of the size that is allocated for a request. */
static int order_of(size_t bytes)
{
    return bytes <= 1 << SMALLEST_ORDER ? SMALLEST_ORDER : 64 - __builtin_clzll(bytes - 1);
}

void *coll_memory_get(size_t bytes)
{
    int order = order_of(bytes);
    if (order > LARGEST_ORDER)
        return malloc(bytes);
    spare *found = spares[order];
    if (!found)
        return malloc((size_t)1 << order);
    spares[order] = found->next;
    kept -= (size_t)1 << order;
    return found;
}

void coll_memory_put(void *memory, size_t bytes)
{
    int order = order_of(bytes);
    if (order > LARGEST_ORDER || kept + ((size_t)1 << order) > MOST_KEPT) {
        free(memory);
        return;
    }
    spare *freed = memory;
    freed->next = spares[order];
    spares[order] = freed;
    kept += (size_t)1 << order;
}

void coll_memory_trim(void)
{
    for (int order = SMALLEST_ORDER; order <= LARGEST_ORDER; order++) {
        while (spares[order]) {
            spare *next = spares[order]->next;
            free(spares[order]);
            spares[order] = next;
        }
    }
    kept = 0;
}
