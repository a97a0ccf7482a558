/* Range locks, and sieved writes that keep every other writer's bytes.
 *
 * On a local file system the blocks are stored into a mapping, which touches nothing else and needs
 * no lock. Anywhere else the range is read, changed and written back. That is safe only if all
 * writers lock their ranges: on NFS, or where the ranks have agreed to. */
#include "ompi/io/range.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    FEWEST_BLOCKS = 16,
    MAPPED_PITCH = 2 * OPAL_KIB, /* mapping a page costs about one system call */
    REWRITTEN_PITCH = 32 * OPAL_KIB,
};

/* The lock belongs to the descriptor, and not to the process. */
static int set_lock(const ompi_io_range *range, short kind)
{
    struct flock lock = {
        .l_type = kind, .l_whence = SEEK_SET, .l_start = range->offset, .l_len = range->bytes};
    return TEMP_FAILURE_RETRY(fcntl(range->access->file->fd, F_OFD_SETLKW, &lock)) == 0 ? 0 : errno;
}

/* An NFS client drops what it has cached when it takes a lock, and sends its writes when it gives
 * one back. If the server has no locks, we ask for those two things ourselves. */
int ompi_io_range_open(ompi_io_range *range)
{
    const ompi_io_access *access = range->access;
    ompi_file *file = access->file;
    range->locked = false;
    if (!ompi_io_needs_lock(access))
        return 0;
    pthread_mutex_lock(&file->lock_turn);
    int cause = set_lock(range, access->writing || !file->readable ? F_WRLCK : F_RDLCK);
    range->locked = !cause;
    if (cause && access->atomic) {
        pthread_mutex_unlock(&file->lock_turn);
        return cause;
    }
    if (cause && file->system == OMPI_IO_NFS)
        posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

int ompi_io_range_close(ompi_io_range *range)
{
    ompi_file *file = range->access->file;
    int cause = 0;
    if (range->locked)
        cause = set_lock(range, F_UNLCK);
    else if (file->system == OMPI_IO_NFS && range->access->writing && fdatasync(file->fd) != 0)
        cause = errno;
    if (ompi_io_needs_lock(range->access))
        pthread_mutex_unlock(&file->lock_turn);
    return cause;
}

/* A store for which the disk has no room would raise SIGBUS, so the room is claimed first. Linux
 * has had MADV_POPULATE_WRITE since 5.14. */
static bool claim_room(int fd, char *mapping, int64_t offset, int64_t bytes)
{
    if (madvise(mapping, bytes, MADV_POPULATE_WRITE) == 0)
        return true;
    return errno == EINVAL && fallocate(fd, FALLOC_FL_KEEP_SIZE, offset, bytes) == 0;
}

/* Writing the last byte first makes the file long enough, and can never shorten it. */
static bool write_mapped(int fd, const ompi_io_sieve *sieve)
{
    if (ompi_io_move(fd, true, (char *)sieve->last_byte, 1, sieve->offset + sieve->bytes - 1).error)
        return false;
    int64_t before = sieve->offset % sysconf(_SC_PAGESIZE), bytes = before + sieve->bytes;
    char *mapping =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, sieve->offset - before);
    if (mapping == MAP_FAILED)
        return false;
    bool claimed = claim_room(fd, mapping, sieve->offset - before, bytes);
    if (claimed)
        sieve->store(sieve->context, mapping + before);
    munmap(mapping, bytes);
    return claimed;
}

static bool rewrite(int fd, const ompi_io_sieve *sieve)
{
    char *image = malloc(sieve->bytes);
    if (!image)
        return false;
    ompi_io_outcome outcome = ompi_io_move(fd, false, image, sieve->bytes, sieve->offset);
    if (!outcome.error) {
        memset(image + outcome.bytes, 0, sieve->bytes - outcome.bytes); /* past the file's end */
        sieve->store(sieve->context, image);
        outcome = ompi_io_move(fd, true, image, sieve->bytes, sieve->offset);
    }
    free(image);
    return !outcome.error;
}

/* The caller has the file's turn. */
static bool locks_span_hosts(ompi_file *file)
{
    if (!file->knows_lock_scope)
        file->locks_span_hosts = ompi_io_locks_span_hosts(file->fd);
    file->knows_lock_scope = true;
    return file->locks_span_hosts;
}

bool ompi_io_write_sieved(const ompi_io_range *range, const ompi_io_sieve *sieve)
{
    const ompi_io_access *access = range->access;
    ompi_file *file = access->file;
    if (!access->may_sieve || !file->readable || sieve->blocks < FEWEST_BLOCKS)
        return false;
    int64_t pitch = sieve->bytes / sieve->blocks;
    if (file->system == OMPI_IO_LOCAL)
        return pitch <= MAPPED_PITCH && write_mapped(file->fd, sieve);
    bool all_lock = file->system == OMPI_IO_NFS || access->locks_writes;
    return all_lock && range->locked && pitch <= REWRITTEN_PITCH && locks_span_hosts(file) &&
           rewrite(file->fd, sieve);
}
