/* Maps and unmaps the segments that the shmem components create. */
#include "opal/framework/shmem.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/registry/registry.h"

static int create_with(const opal_shmem_ops *ops, opal_segment *segment, size_t bytes)
{
    *segment = (opal_segment){0};
    struct rlimit limit; /* to grow a file past it would raise SIGXFSZ */
    if (bytes > INT64_MAX || (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur))
        return -EFBIG;
    int fd = ops->create(OPAL_MAX(bytes, 1));
    if (fd < 0)
        return fd;
    int error = opal_segment_attach(segment, fd);
    if (error) {
        close(fd);
        return -error;
    }
    return fd;
}

int opal_segment_create(opal_segment *segment, size_t bytes)
{
    return create_with(opal_registry_ops(OPAL_SHMEM), segment, bytes);
}

int opal_segment_attach(opal_segment *segment, int fd)
{
    *segment = (opal_segment){0};
    struct stat file;
    if (fstat(fd, &file) != 0)
        return errno;
    void *start = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return errno;
    *segment = (opal_segment){start, file.st_size};
    return 0;
}

void opal_segment_detach(opal_segment *segment)
{
    if (segment->start)
        munmap(segment->start, segment->bytes);
    *segment = (opal_segment){0};
}

int opal_shmem_try(const opal_shmem_ops *ops)
{
    opal_segment segment;
    int fd = create_with(ops, &segment, 1);
    if (fd < 0)
        return -fd;
    close(fd);
    opal_segment_detach(&segment);
    return 0;
}
