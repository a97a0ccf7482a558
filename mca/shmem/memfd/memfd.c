/* Segments in anonymous memory files, which need no file system. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "opal/framework/shmem.h"
#include "opal/registry/registry.h"

/* The kernel would grant any size, and then kill a process when the pages are touched. */
static bool exceeds_memory(size_t bytes)
{
    struct sysinfo host;
    return sysinfo(&host) == 0 && bytes / host.mem_unit > host.totalram + host.totalswap;
}

/* No quota applies to these files, so pages can come on first touch, like a process's own. */
static int create(size_t bytes)
{
    if (exceeds_memory(bytes))
        return -ENOMEM;
    int fd = memfd_create("sonde", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    if (ftruncate(fd, bytes) != 0) {
        int error = errno;
        close(fd);
        return -error;
    }
    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK); /* so that no peer can truncate our mapping */
    return fd;
}

static const opal_shmem_ops ops = {.create = create};

static opal_verdict probe(void)
{
    int error = opal_shmem_try(&ops);
    return error ? opal_unavailable("memfd_create: %s", strerror(error)) : opal_available();
}

OPAL_COMPONENT(shmem, memfd, .help = "Shared memory in anonymous memory files", .priority = 50,
               .probe = probe, .ops = &ops);
