/* The pool of device memory. Freeing any would wait for all the program's kernels, which may be
 * waiting for a message, so it only grows. Sizes are powers of two. */
#include <pthread.h>
#include <stdlib.h>

#include "opal/framework/gpu.h"

enum { LEAST_BYTES = 64 * OPAL_KIB };

static int64_t limit;

static const opal_param params[] = {
    {"gpu_scratch_size", OPAL_PARAM_SIZE, &limit, "1G", .level = 4,
     .help = "The most device memory that a rank allocates for collectives and packing"},
    {0}};
OPAL_CORE_PARAMS(params)

typedef struct pooled {
    void *context, *start;
    size_t bytes;
    opal_allocation allocation;
    bool taken;
} pooled;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pooled *pool;
static int count;
static size_t total;

bool opal_allocation_is_alive(const opal_allocation *allocation)
{
    opal_allocation now;
    return opal_accelerator->locate((void *)allocation->start, &now) &&
           now.serial == allocation->serial;
}

static pooled *find(void *context, size_t least, size_t most)
{
    for (int i = count - 1; i >= 0; i--) {
        pooled *each = &pool[i];
        if (each->taken || each->context != context || each->bytes < least || each->bytes > most)
            continue;
        if (opal_allocation_is_alive(&each->allocation))
            return each;
        total -= each->bytes;
        *each = pool[--count];
    }
    return NULL;
}

static pooled *add(void *context, size_t bytes)
{
    pooled made = {.context = context, .bytes = bytes};
    if (total + bytes > (size_t)limit || opal_gpu_callbacks ||
        opal_gpu->allocate(context, bytes, &made.start))
        return NULL;
    if (!opal_accelerator->locate(made.start, &made.allocation)) {
        opal_gpu->release(context, made.start);
        return NULL;
    }
    total += bytes;
    pool = opal_resize(pool, count + 1, sizeof *pool);
    pool[count] = made;
    return &pool[count++];
}

void *opal_gpu_scratch_take(void *context, size_t bytes)
{
    if (!opal_gpu || bytes > (size_t)limit)
        return NULL;
    size_t rounded = LEAST_BYTES;
    while (rounded < bytes)
        rounded *= 2;
    pthread_mutex_lock(&mutex);
    pooled *found = find(context, rounded, rounded);
    if (!found)
        found = add(context, rounded);
    if (!found)
        found = find(context, rounded, SIZE_MAX);
    void *start = NULL;
    if (found) {
        found->taken = true;
        start = found->start;
    }
    pthread_mutex_unlock(&mutex);
    return start;
}

void opal_gpu_scratch_give(void *start)
{
    if (!start)
        return;
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < count; i++)
        if (pool[i].start == start)
            pool[i].taken = false;
    pthread_mutex_unlock(&mutex);
}

void opal_gpu_scratch_close(void)
{
    for (int i = 0; i < count; i++)
        if (opal_allocation_is_alive(&pool[i].allocation))
            opal_gpu->release(pool[i].context, pool[i].start);
    free(pool);
    pool = NULL;
    count = 0;
    total = 0;
}
