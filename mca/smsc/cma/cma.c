/* Single-copy transfers through Linux cross-memory attach. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "opal/guard.h"
#include "opal/pm.h"
#include "opal/smsc.h"

#define COOKIE UINT64_C(0x736f6e6465636d61)

enum {
    LARGEST_CALL = 1024 * OPAL_MIB, /* the kernel stops short of 2 GiB */
    YAMA_ADMIN_ONLY = 2,
    YAMA_NO_ATTACH = 3,
};

typedef ssize_t vm_call(pid_t process, const struct iovec *local, unsigned long local_count,
                        const struct iovec *remote, unsigned long remote_count,
                        unsigned long flags);

static bool ptracer_set;

static int transfer(vm_call *call, pid_t process, void *local, uint64_t remote, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        size_t step = OPAL_MIN(bytes - done, LARGEST_CALL);
        struct iovec here = {(char *)local + done, step};
        struct iovec there = {(void *)(uintptr_t)(remote + done), step};
        ssize_t moved = call(process, &here, 1, &there, 1, 0);
        if (moved > 0)
            done += moved;
        else if (moved == 0 || errno != EINTR)
            return moved == 0 ? EIO : errno;
    }
    return 0;
}

static int copy_to_self(void)
{
    volatile uint64_t first = COOKIE, second = 0, third = 0;
    int error =
        transfer(process_vm_readv, getpid(), (void *)&second, (uintptr_t)&first, sizeof first);
    if (!error)
        error =
            transfer(process_vm_writev, getpid(), (void *)&second, (uintptr_t)&third, sizeof third);
    return error || third == COOKIE ? error : EIO;
}

static opal_guard guard = {.trial = copy_to_self};

static int read_from(pid_t process, void *into, uint64_t from, size_t bytes)
{
    return opal_guard_allows(&guard) ? transfer(process_vm_readv, process, into, from, bytes)
                                     : EPERM;
}

static int write_to(pid_t process, uint64_t into, const void *from, size_t bytes)
{
    return opal_guard_allows(&guard)
               ? transfer(process_vm_writev, process, (void *)from, into, bytes)
               : EPERM;
}

/* 0 where there is no Yama. */
static int yama_scope(void)
{
    char digit = '0';
    int fd = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    bool known = read(fd, &digit, 1) == 1;
    close(fd);
    return known ? digit - '0' : 0;
}

static opal_verdict probe(void)
{
    int error = opal_guard_try(&guard);
    if (error == OPAL_KILLED)
        return opal_unavailable("process_vm_readv: a seccomp filter kills the caller");
    if (error)
        return opal_unavailable("process_vm_readv: %s", strerror(error));
    int scope = yama_scope();
    if (scope == YAMA_NO_ATTACH || (scope == YAMA_ADMIN_ONLY && geteuid() != 0))
        return opal_unavailable("kernel.yama.ptrace_scope=%d forbids it between ranks", scope);
    return opal_available();
}

/* Under Yama's scope 1 only our ancestors may read us. Naming the launcher admits its descendants,
 * which are the job's ranks. Under any other scope, or with no Yama, the call has no effect. */
static opal_verdict admit_peers(void)
{
    ptracer_set = opal_process.launcher > 1 &&
                  prctl(PR_SET_PTRACER, (long)opal_process.launcher, 0L, 0L, 0L) == 0;
    return opal_available();
}

static void dismiss_peers(void)
{
    if (ptracer_set)
        prctl(PR_SET_PTRACER, 0L, 0L, 0L, 0L);
}

static const opal_smsc_ops ops = {.read = read_from, .write = write_to};

OPAL_COMPONENT(smsc, cma, .help = "Single copies through cross-memory attach (CMA)", .priority = 50,
               .probe = probe, .open = admit_peers, .close = dismiss_peers, .ops = &ops);
