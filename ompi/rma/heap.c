/* The heap is one sparse memory file, mapped in chunks. A block's size is rounded up to a power of
 * two, which costs only address space, and freed blocks wait in a list for each size. A block that
 * is larger than a chunk has a mapping of its own. Beyond MOST_KEPT, a freed block gives back all
 * its pages but the first, and a chunk goes with its last block. */
#include "ompi/rma/heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "opal/registry/registry.h"
#include "opal/util/list.h"
#include "opal/util/process.h"

enum {
    CHUNK_ORDER = 25,
    CHUNK_BYTES = 1 << CHUNK_ORDER,
    MOST_KEPT = 64 * OPAL_MIB, /* of freed blocks that keep their pages */
    MOST_MAPPINGS = 16 * 1024, /* of other heaps; Linux allows a process 65,530 in all by default */
};

static bool enabled;

static const opal_param params[] = {
    {"rma_shared_alloc_mem", OPAL_PARAM_BOOL, &enabled, "true", .level = 4,
     .help = "Whether MPI_Alloc_mem gives memory that the host's other ranks can map. That speeds "
             "up windows over it, but fork() must copy it, and it seldom has huge pages"},
    {0}};
OPAL_CORE_PARAMS(params)

typedef struct chunk {
    opal_list link;
    char *start;
    size_t bytes;
    int64_t offset; /* in the file */
    char *snapshot; /* during a fork */
    size_t blocks_in_use;
    opal_list freed;
} chunk;

typedef struct freed_block {
    opal_list in_order, in_chunk;
    chunk *home;
    size_t kept; /* what it adds to kept_bytes */
} freed_block;

static int heap_fd = -1;
static bool in_child; /* whose chunks are private memory */
static struct stat heap_file;
static int64_t file_bytes;
static size_t page_bytes;

static opal_list chunks = OPAL_LIST_INIT(chunks);
static pthread_mutex_t chunks_lock = PTHREAD_MUTEX_INITIALIZER; /* fork() takes no other */
static chunk *latest;                                           /* from which new blocks are cut */
static size_t used_bytes;                                       /* of that one */
static opal_list freed[CHUNK_ORDER + 1];
static size_t kept_bytes;

/* Forking */

static void copy_used_pages(const chunk *from, char *to)
{
    off_t end = from->offset + (off_t)from->bytes;
    off_t first = lseek(heap_fd, from->offset, SEEK_DATA);
    while (first >= 0 && first < end) {
        off_t hole = lseek(heap_fd, first, SEEK_HOLE);
        hole = hole <= first ? end : OPAL_MIN(hole, end);
        memcpy(to + (first - from->offset), from->start + (first - from->offset), hole - first);
        first = lseek(heap_fd, hole, SEEK_DATA);
    }
}

/* The copy is made before the fork, since the parent may change the memory right after it. */
static void take_snapshots(void)
{
    pthread_mutex_lock(&chunks_lock);
    OPAL_LIST_EACH (each, &chunks, chunk, link) {
        each->snapshot = in_child ? MAP_FAILED
                                  : mmap(NULL, each->bytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (each->snapshot != MAP_FAILED)
            copy_used_pages(each, each->snapshot);
    }
}

static void drop_snapshots(void)
{
    OPAL_LIST_EACH (each, &chunks, chunk, link)
        if (each->snapshot != MAP_FAILED)
            munmap(each->snapshot, each->bytes);
    pthread_mutex_unlock(&chunks_lock);
}

/* With no room for a snapshot, a private mapping at least keeps the child's stores to itself. */
static void install_snapshot(const chunk *in)
{
    if (in->snapshot != MAP_FAILED &&
        mremap(in->snapshot, in->bytes, in->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, in->start) !=
            MAP_FAILED)
        return;
    if (mmap(in->start, in->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, heap_fd,
             in->offset) == MAP_FAILED)
        munmap(in->start, in->bytes);
}

static void install_snapshots(void)
{
    if (!in_child) {
        OPAL_LIST_EACH (each, &chunks, chunk, link)
            install_snapshot(each);
        close(heap_fd);
    }
    in_child = true;
    pthread_mutex_unlock(&chunks_lock);
}

/* Allocating */

/* Memory files are then charged at the first touch, so running out would raise SIGBUS. */
static bool overcommit_is_strict(void)
{
    static int mode;
    FILE *file = mode ? NULL : fopen("/proc/sys/vm/overcommit_memory", "re");
    if (!mode)
        mode = file ? fgetc(file) : EOF;
    if (file)
        fclose(file);
    return mode == '2';
}

/* The shm transport holds the shmem framework, whose choice shows that memory files work. */
static bool is_useful(void)
{
    const opal_component *shmem = opal_registry_component(OPAL_SHMEM, 0);
    return enabled && !in_child && opal_process.local_size > 1 && shmem &&
           strcmp(shmem->name, "memfd") == 0 && !overcommit_is_strict();
}

static bool open_heap(void)
{
    if (heap_fd >= 0)
        return true;
    int fd = memfd_create("sonde-heap", MFD_CLOEXEC);
    if (fd < 0)
        return false;
    if (fstat(fd, &heap_file) != 0 ||
        pthread_atfork(take_snapshots, drop_snapshots, install_snapshots) != 0) {
        close(fd);
        return false;
    }
    for (int order = 0; order <= CHUNK_ORDER; order++)
        opal_list_init(&freed[order]);
    heap_fd = fd;
    page_bytes = sysconf(_SC_PAGESIZE);
    return true;
}

/* The kernel would grant any size, and kill us when the pages are touched. To grow a file past its
 * limit would raise SIGXFSZ. */
static bool may_grow(size_t bytes)
{
    struct sysinfo host;
    struct rlimit limit;
    return sysinfo(&host) == 0 && bytes / host.mem_unit < host.totalram &&
           getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           file_bytes + bytes + page_bytes <= limit.rlim_cur;
}

static chunk *new_chunk(size_t bytes)
{
    if (!may_grow(bytes))
        return NULL;
    bytes += -bytes % page_bytes;
    pthread_mutex_lock(&chunks_lock);
    char *start = ftruncate(heap_fd, file_bytes + (off_t)bytes) == 0
                      ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, heap_fd, file_bytes)
                      : MAP_FAILED;
    chunk *added = NULL;
    if (start != MAP_FAILED) {
        added = opal_alloc(1, sizeof *added);
        *added = (chunk){.start = start, .bytes = bytes, .offset = file_bytes};
        opal_list_init(&added->freed);
        opal_list_append(&chunks, &added->link);
        file_bytes += (int64_t)bytes;
    }
    pthread_mutex_unlock(&chunks_lock);
    return added;
}

static int order_of(size_t bytes, size_t alignment)
{
    return 64 - __builtin_clzll(OPAL_MAX(OPAL_MAX(bytes, alignment), sizeof(freed_block)) - 1);
}

static void *cut_block(size_t bytes)
{
    size_t offset = used_bytes + -used_bytes % OPAL_MIN(bytes, page_bytes);
    if (!latest || offset + bytes > CHUNK_BYTES) {
        chunk *added = new_chunk(CHUNK_BYTES);
        if (!added)
            return NULL;
        latest = added;
        offset = 0;
    }
    used_bytes = offset + bytes;
    latest->blocks_in_use++;
    return latest->start + offset;
}

static void unlist(freed_block *block)
{
    opal_list_remove(&block->in_order);
    opal_list_remove(&block->in_chunk);
    kept_bytes -= block->kept;
}

void *ompi_heap_allocate(size_t bytes, size_t alignment)
{
    if (!is_useful() || !open_heap() || alignment > page_bytes)
        return NULL;
    int order = order_of(bytes, alignment);
    if (order > CHUNK_ORDER) {
        chunk *own = new_chunk(bytes);
        return own ? own->start : NULL;
    }
    if (opal_list_empty(&freed[order]))
        return cut_block((size_t)1 << order);
    freed_block *block = OPAL_CONTAINER(freed[order].prev, freed_block, in_order);
    unlist(block);
    block->home->blocks_in_use++;
    return block;
}

static chunk *chunk_with(const void *start, size_t bytes)
{
    OPAL_LIST_EACH (each, &chunks, chunk, link) {
        size_t before = (uintptr_t)start - (uintptr_t)each->start;
        if (before < each->bytes && bytes <= each->bytes - before)
            return each;
    }
    return NULL;
}

static void free_chunk(chunk *old)
{
    OPAL_LIST_EACH (block, &old->freed, freed_block, in_chunk)
        unlist(block);
    pthread_mutex_lock(&chunks_lock);
    opal_list_remove(&old->link);
    madvise(old->start, old->bytes, MADV_REMOVE);
    munmap(old->start, old->bytes);
    pthread_mutex_unlock(&chunks_lock);
    free(old);
}

bool ompi_heap_free(void *memory, size_t bytes, size_t alignment)
{
    chunk *home = chunk_with(memory, bytes);
    if (!home)
        return false;
    int order = order_of(bytes, alignment);
    size_t kept = (size_t)1 << order;
    bool too_much = kept_bytes + kept > MOST_KEPT;
    if (order > CHUNK_ORDER || (--home->blocks_in_use == 0 && too_much && home != latest)) {
        free_chunk(home);
        return true;
    }
    if (too_much && kept > page_bytes) {
        madvise((char *)memory + page_bytes, kept - page_bytes, MADV_REMOVE);
        kept = page_bytes;
    }
    freed_block *block = memory;
    *block = (freed_block){.home = home, .kept = kept};
    opal_list_append(&freed[order], &block->in_order);
    opal_list_append(&home->freed, &block->in_chunk);
    kept_bytes += kept;
    return true;
}

/* Sharing */

static int mappings;

ompi_heap_place ompi_heap_locate(const void *start, size_t bytes)
{
    const chunk *home = in_child ? NULL : chunk_with(start, bytes);
    if (!home)
        return (ompi_heap_place){0};
    return (ompi_heap_place){.device = heap_file.st_dev,
                             .inode = heap_file.st_ino,
                             .offset = home->offset + ((const char *)start - home->start),
                             .fd = heap_fd};
}

/* In another PID namespace the path names some other file, which must not even be opened. */
void *ompi_heap_map(pid_t process, const ompi_heap_place *place, size_t bytes,
                    opal_segment *mapping)
{
    if (mappings == MOST_MAPPINGS)
        return NULL;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)process, place->fd);
    struct stat file;
    if (stat(path, &file) != 0 || file.st_dev != place->device || file.st_ino != place->inode)
        return NULL;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    int64_t before = place->offset % sysconf(_SC_PAGESIZE);
    char *start =
        mmap(NULL, before + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, place->offset - before);
    close(fd);
    if (start == MAP_FAILED)
        return NULL;
    *mapping = (opal_segment){start, before + bytes};
    mappings++;
    return start + before;
}

void ompi_heap_unmap(opal_segment *mapping)
{
    mappings -= mapping->start != NULL;
    opal_segment_detach(mapping);
}
