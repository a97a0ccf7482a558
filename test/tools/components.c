/* The shmem and smsc components keep the promises of their headers. */
/* test: ranks=0 SONDE_MCA_shmem=memfd */
/* test: ranks=0 SONDE_MCA_shmem=file SONDE_MCA_shmem_file_directory=/no/such/folder */
/* test: ranks=0 args=huge slow */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "check.h"
#include "opal/framework/shmem.h"
#include "opal/framework/smsc.h"
#include "opal/registry/registry.h"

static void a_segment_is_zeroed_shared_and_nameless(void)
{
    enum { BYTES = 100001 };
    opal_segment made, attached;
    int fd = opal_segment_create(&made, BYTES);
    CHECK(fd >= 0 && (fcntl(fd, F_GETFD) & FD_CLOEXEC));
    struct stat file;
    CHECK(fstat(fd, &file) == 0 && file.st_nlink == 0);
    CHECK_EQ(opal_segment_attach(&attached, fd), 0);
    close(fd);
    CHECK_EQ(attached.bytes, BYTES);
    char *writer = made.start, *reader = attached.start;
    CHECK_EQ(reader[BYTES - 1], 0);
    writer[BYTES - 1] = 7;
    opal_segment_detach(&made);
    CHECK_EQ(reader[BYTES - 1], 7);
    opal_segment_detach(&attached);
    CHECK(!attached.start);
    CHECK_EQ(opal_segment_attach(&attached, fd), EBADF);
}

static void an_impossible_size_is_an_error_and_no_signal(void)
{
    opal_segment segment;
    CHECK(opal_segment_create(&segment, SIZE_MAX) < 0);
    CHECK(opal_segment_create(&segment, (size_t)1 << 60) < 0);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){OPAL_MIB, before.rlim_max});
    CHECK_EQ(opal_segment_create(&segment, 2 * OPAL_MIB), -EFBIG);
    setrlimit(RLIMIT_FSIZE, &before);
}

static char *map(size_t bytes)
{
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

static void a_copy_is_whole_or_an_error(const opal_smsc_ops *smsc, size_t bytes)
{
    size_t page = getpagesize();
    char *from = map(bytes), *to = map(bytes);
    from[0] = 1;
    from[bytes - 1] = 2;
    CHECK_EQ(smsc->read(getpid(), to, (uintptr_t)from, bytes), 0);
    CHECK(to[0] == 1 && to[bytes - 1] == 2);
    from[bytes - 1] = 3;
    CHECK_EQ(smsc->write(getpid(), (uintptr_t)to, from, bytes), 0);
    CHECK_EQ(to[bytes - 1], 3);

    mprotect(from + bytes - page, page, PROT_NONE);
    CHECK_EQ(smsc->read(getpid(), to, (uintptr_t)from, bytes), EFAULT);
    CHECK_EQ(smsc->read(INT32_MAX, to, (uintptr_t)from, 1), ESRCH);
    munmap(from, bytes);
    munmap(to, bytes);
}

int main(int count, char **arguments)
{
    CHECK(opal_registry_acquire(OPAL_SHMEM).ok);
    a_segment_is_zeroed_shared_and_nameless();
    an_impossible_size_is_an_error_and_no_signal();
    opal_registry_release(OPAL_SHMEM);

    CHECK(opal_registry_acquire(OPAL_SMSC).ok);
    CHECK(opal_registry_ops(OPAL_SMSC));
    a_copy_is_whole_or_an_error(opal_registry_ops(OPAL_SMSC), (count > 1 ? 2050UL : 1) * OPAL_MIB);
    opal_registry_release(OPAL_SMSC);
    return 0;
}
