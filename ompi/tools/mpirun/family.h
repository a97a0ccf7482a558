/* The processes below mpirun or a daemon.
 *
 * Each host has two processes of ours, in different process groups. The daemon is the parent of the
 * ranks. Its own parent is mpirun, or on other hosts a guard that does nothing else. Each of the
 * two adopts the orphans below it, and removes them if the other is killed. */
#ifndef OMPI_TOOLS_MPIRUN_FAMILY_H
#define OMPI_TOOLS_MPIRUN_FAMILY_H

#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "opal/util/base.h"

/* Tells a daemon that its guard has died. */
#define FAMILY_ORPHANED SIGRTMIN

/* What this process was started with, and so what its children get. */
extern sigset_t family_first_mask;
extern struct rlimit family_file_limit;

/* Open on /dev/null, and above the standard descriptors. */
extern int family_null_fd;

/* Call once, before anything else opens a descriptor. */
void family_open(void);

/* Blocks these signals, and SIGPIPE, so that a write fails instead. Adds SIGCHLD to the set. */
void family_block(sigset_t *set);

/* Forks the daemon, and returns as fork() does. */
pid_t family_fork_daemon(void);

/* Makes this process a guard, which passes on the blocked signals of the set. Returns in the daemon
 * only. */
void family_fork_under_guard(const sigset_t *set);

/* Closes the descriptors from this one up. */
void family_close_from(int first);

typedef struct child_request {
    const char *program; /* searched for in our own PATH if it has no slash */
    char *const *arguments, *const *environment;
    const char *wdir; /* or NULL */
    int streams[3];   /* become descriptors 0 to 2; each is that number or above 2 */
    int inherited;    /* a close-on-exec descriptor that stays open under its number, or -1 */
    /* The last is an own group that gets the foreground of its input, which is our terminal. */
    enum { CHILD_OUR_GROUP, CHILD_OWN_GROUP, CHILD_FOREGROUND } group;
    const unsigned long *cpus; /* NULL: not bound */
    size_t cpus_bytes;
} child_request;

/* Starts a child that is killed if we die. Returns its pid, or minus an errno value. */
pid_t family_start(const child_request *request);

typedef struct process {
    pid_t pid, parent, group, session;
    pid_t top;                         /* the child of ours that it is, or descends from */
    uint64_t blocked, ignored, caught; /* bit N - 1 stands for signal N */
    bool is_guard;
} process;

/* Says whether to leave a process alone, with all below it. */
typedef bool process_filter(const process *member);

/* Our living descendants, to free(), followed by one whose pid is 0. `spared` may be NULL. Another
 * guard is always left out: an agent may have started it on this host, and it ends by itself. */
process *family_list(process_filter *spared);

/* Signals those, and returns whether there were any. */
bool family_signal(process_filter *spared, int signal);

/* Kills those, and waits until they are gone. It reaps nothing. */
void family_remove(process_filter *spared);

/* Whether a process has a use for this signal, as it catches or blocks it. */
bool process_takes(const process *member, int signal);
bool process_ignores(const process *member, int signal);

/* Such as "SIGSEGV". */
const char *signal_name(int signal);

/* Reads a name, with or without "SIG", or a number. Returns 0 if it is neither. */
int signal_number(const char *text);

/* Such as "exited with status 3". The caller frees it. */
char *describe_wait_status(int status);

#endif
