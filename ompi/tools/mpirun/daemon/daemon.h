/* The daemon, which serves the ranks of one host: it starts them, is their PMI server, carries
 * their streams and signals, and sees that nothing of them is left. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_DAEMON_H
#define OMPI_TOOLS_MPIRUN_DAEMON_DAEMON_H

#include <stdbool.h>

/* In the child that mpirun has forked, with a socket to it. If it `serves`, the process at the
 * other end of OPAL_PMI_SERVED_FD is the only rank of the first job. */
_Noreturn void daemon_run_local(int fd, bool serves);

/* On another host, given the words after --daemon. */
_Noreturn void daemon_run_remote(char **words);

#endif
