/* mpirun's descendants, none of which outlives it.
 *
 * mpirun is two processes. The first only guards the second, which is the parent of the ranks and
 * does all the work. Each adopts the orphans below it and removes them if the other is killed. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_FAMILY_H
#define OMPI_TOOLS_MPIRUN_DAEMON_FAMILY_H

#include <signal.h>
#include <sys/types.h>

/* Tells the second process that the first has died. */
#define FAMILY_ORPHANED SIGRTMIN

/* The signal mask that mpirun was started with. */
extern sigset_t family_first_mask;

/* Returns in the second process only, with the signals that it must handle blocked and in `set`.
 * The first closes `private_fd` unless that is -1. */
void family_found(sigset_t *set, int private_fd);

/* The same for a process that another launcher guards, which therefore stays one. */
void family_adopt(sigset_t *set);

/* Signals everything below a process. */
void family_signal(pid_t ancestor, int signal);

/* Kills and reaps everything below this process. */
void family_remove(void);

#endif
