/* A seccomp filter on two system calls. */
#ifndef TEST_FILTER_H
#define TEST_FILTER_H

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "check.h"

/* `action` is kill, trap, errno or allow. It holds for the calling thread, or else for all. */
static inline void install_filter(const char *action, int call, int other_call, bool all_threads)
{
    uint32_t answer = strcmp(action, "kill") == 0    ? SECCOMP_RET_KILL_PROCESS
                      : strcmp(action, "trap") == 0  ? SECCOMP_RET_TRAP
                      : strcmp(action, "errno") == 0 ? SECCOMP_RET_ERRNO | EPERM
                                                     : SECCOMP_RET_ALLOW;
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other_call, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, answer),
    };
    struct sock_fprog filter = {LENGTH(code), code};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
    long flags = all_threads ? SECCOMP_FILTER_FLAG_TSYNC : 0;
    CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter), 0);
}

#endif
