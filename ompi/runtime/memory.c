/* MPI_Alloc_mem, and the question whether device memory is supported. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "generated/session.h"
#include "ompi/core/error.h"
#include "ompi/core/info.h"
#include "ompi/rma/heap.h"
#include "ompi/runtime/runtime.h"
#include "opal/framework/accelerator.h"
#include "opal/progress/lock.h"
#include "opal/rcache/rcache.h"
#include "opal/registry/registry.h"
#include "opal/util/map.h"

typedef struct allocation {
    size_t bytes, alignment;
} allocation;

/* What MPI_Alloc_mem has handed out, so that a wrong base is an error and not a crash. */
static opal_map allocations;

int ompi_alloc_mem(MPI_Aint size, ompi_info *info, void *baseptr)
{
    if (size < 0)
        return ompi_bad_length("size", size);
    if (!baseptr)
        return ompi_bad_pointer("baseptr");
    int64_t alignment = ompi_info_integer(info, "mpi_minimum_memory_alignment", 0);
    if (alignment < OPAL_CACHE_LINE || (alignment & (alignment - 1)) != 0)
        alignment = OPAL_CACHE_LINE;

    void *memory = ompi_heap_allocate(size, alignment);
    if (!memory && posix_memalign(&memory, alignment, OPAL_MAX(size, 1)) != 0)
        return ompi_error(MPI_ERR_NO_MEM, "size is %" PRId64 ", which is more than there is", size);
    allocation *made = opal_alloc(1, sizeof *made);
    *made = (allocation){.bytes = size, .alignment = alignment};
    opal_map_put(&allocations, (uintptr_t)memory, made);
    opal_rcache_retain(memory, size);
    memcpy(baseptr, &memory, sizeof memory);
    return MPI_SUCCESS;
}

int ompi_free_mem(void *base)
{
    if (!base)
        return MPI_SUCCESS;
    allocation *made = opal_map_get(&allocations, (uintptr_t)base);
    if (!made)
        return ompi_error(MPI_ERR_BASE, "base is %p, which is not from MPI_Alloc_mem, or is freed",
                          base);
    opal_map_remove(&allocations, (uintptr_t)base);
    opal_rcache_release(base, made->bytes);
    if (!ompi_heap_free(base, made->bytes, made->alignment))
        free(base);
    free(made);
    return MPI_SUCCESS;
}

int ompi_query_support(const char *accelerator)
{
    opal_lock();
    bool works = opal_accelerator_works(accelerator);
    opal_unlock();
    return works;
}
