/* Writes and reads a rank's record. */
#include "ompi/diagnose/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/util/message.h"
#include "opal/util/process.h"

#define MAGIC "sonderecord"

typedef struct header {
    char magic[sizeof MAGIC];
    uint32_t version;
    int32_t rank, size;
} header;

_Static_assert(sizeof(header) == sizeof(ompi_entry), "the header takes the first entry's place");

/* A chunk is a whole number of the largest pages. */
enum { CHUNK_ENTRIES = 8192, CHUNK_BYTES = CHUNK_ENTRIES * sizeof(ompi_entry) };

static struct {
    char *path;
    int fd;
    size_t used;       /* entries, with the header */
    ompi_entry *chunk; /* the last one, or NULL */
} file;

static char *path_in(const char *folder)
{
    return opal_format("%s/rank-%d.record", folder, opal_process.rank);
}

static _Noreturn void cannot_write(int error)
{
    opal_fatal("cannot write the record %s: %s.", file.path, strerror(error));
}

void ompi_record_create(const char *folder)
{
    file.path = path_in(folder);
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        cannot_write(errno);
    header first = {.magic = MAGIC,
                    .version = OMPI_RECORD_VERSION,
                    .rank = opal_process.rank,
                    .size = opal_process.size};
    file.fd = open(file.path, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (file.fd < 0 || write(file.fd, &first, sizeof first) != sizeof first)
        cannot_write(errno);
    file.used = 1;
}

static void unmap_chunk(void)
{
    if (file.chunk)
        munmap(file.chunk, CHUNK_BYTES);
    file.chunk = NULL;
}

/* The room is reserved first, since a full disk would otherwise show as SIGBUS. */
static void map_chunk(void)
{
    unmap_chunk();
    off_t offset = (off_t)(file.used / CHUNK_ENTRIES * CHUNK_BYTES);
    int error = posix_fallocate(file.fd, offset, CHUNK_BYTES);
    if (error)
        cannot_write(error);
    file.chunk = mmap(NULL, CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd, offset);
    if (file.chunk == MAP_FAILED)
        cannot_write(errno);
}

ompi_entry *ompi_record_append(ompi_entry entry)
{
    if (!file.chunk || file.used % CHUNK_ENTRIES == 0)
        map_chunk();
    ompi_entry *stored = &file.chunk[file.used++ % CHUNK_ENTRIES];
    uint16_t kind = entry.kind;
    entry.kind = 0;
    *stored = entry;
    atomic_signal_fence(memory_order_seq_cst); /* a kill must not leave half an entry */
    stored->kind = kind;
    return stored;
}

void ompi_record_trim(void)
{
    unmap_chunk();
    if (ftruncate(file.fd, (off_t)(file.used * sizeof(ompi_entry))) != 0)
        cannot_write(errno);
}

static void check_header(const char *path, const header *first)
{
    if (memcmp(first->magic, MAGIC, sizeof MAGIC) != 0)
        opal_fatal("cannot replay %s, which is no record.", path);
    if (first->version != OMPI_RECORD_VERSION)
        opal_fatal("cannot replay %s, which has format %u. This release reads format %d.", path,
                   first->version, OMPI_RECORD_VERSION);
    if (first->rank != opal_process.rank || first->size != opal_process.size)
        opal_fatal("cannot replay %s, which is of rank %d in a job of %d. This job has %d ranks.",
                   path, first->rank, first->size, opal_process.size);
}

const ompi_entry *ompi_record_read(const char *folder, size_t *count)
{
    char *path = path_in(folder);
    struct stat about;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &about) != 0)
        opal_fatal("cannot read the record %s: %s.", path, strerror(errno));
    size_t whole = (size_t)about.st_size / sizeof(ompi_entry);
    const header *first = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (whole == 0 || first == MAP_FAILED)
        opal_fatal("cannot replay %s, which is no record.", path);
    check_header(path, first);
    close(fd);
    free(path);
    const ompi_entry *entries = (const ompi_entry *)(first + 1);
    for (*count = 0; *count < whole - 1 && entries[*count].kind;)
        ++*count;
    return entries;
}
