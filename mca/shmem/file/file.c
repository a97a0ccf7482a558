/* Segments in files that have no name, in the first folder that has room. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "opal/framework/shmem.h"
#include "opal/registry/registry.h"

static const char *directory;

static const opal_param params[] = {
    {.name = "shmem_file_directory",
     .type = OPAL_PARAM_TEXT,
     .value = &directory,
     .fallback = "/dev/shm",
     .level = 3,
     .help =
         "Where to make segments; $TMPDIR, /tmp and /var/tmp serve when it is full or read-only"},
    {0},
};

static int open_unnamed(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return fd >= 0 ? fd : -errno;
    char *path = opal_format("%s/sonde.XXXXXX", folder);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    else
        fd = -errno;
    free(path);
    return fd;
}

/* Takes every block now, because a page that the file system cannot supply later is a SIGBUS. */
static int reserve(int fd, size_t bytes)
{
    struct statvfs disk; /* a hopeless attempt would fill the disk for a moment */
    if (fstatvfs(fd, &disk) == 0 && disk.f_blocks > 0 && bytes / disk.f_frsize > disk.f_bavail)
        return ENOSPC;
    int error;
    do
        error = posix_fallocate(fd, 0, bytes);
    while (error == EINTR);
    return error;
}

static int create_in(const char *folder, size_t bytes)
{
    int fd = open_unnamed(folder);
    if (fd < 0)
        return fd;
    int error = reserve(fd, bytes);
    if (error)
        close(fd);
    return error ? -error : fd;
}

static int create(size_t bytes)
{
    const char *folders[] = {directory, getenv("TMPDIR"), "/tmp", "/var/tmp"};
    int first_error = 0;
    for (size_t i = 0; i < OPAL_LENGTH(folders); i++) {
        if (!folders[i] || !*folders[i])
            continue;
        int fd = create_in(folders[i], bytes);
        if (fd >= 0)
            return fd;
        opal_verbose(OPAL_SHMEM, 1, "cannot have %zu bytes in %s: %s.", bytes, folders[i],
                     strerror(-fd));
        first_error = first_error ? first_error : fd;
    }
    return first_error;
}

static const opal_shmem_ops ops = {.create = create};

static opal_verdict probe(void)
{
    int error = opal_shmem_try(&ops);
    if (error)
        return opal_unavailable("no folder takes a segment (%s: %s)", directory, strerror(error));
    return opal_available();
}

OPAL_COMPONENT(shmem, file, .help = "Shared memory in unnamed files", .priority = 10,
               .params = params, .probe = probe, .ops = &ops);
