/* How jobs end: what counts as a failure, who is named for it, and with which status. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_ENDING_H
#define OMPI_TOOLS_MPIRUN_DAEMON_ENDING_H

#include <signal.h>

#include "ompi/tools/mpirun/daemon/job.h"

/* Takes the blocked signals that family_found() returned. */
void ending_open(const sigset_t *signals);

/* For --serve: takes the process at the other end of `fd` as the only rank of the first job. */
void ending_adopt_owner(int fd);
bool ending_is_owner(const job_rank *rank);

/* Runs the loop until nothing of any job is left, and returns mpirun's exit status. */
int ending_wait(void);

bool ending_has_begun(void);

/* Ends every job. Only the first failure is reported. */
void ending_fail(int status, const char *format, ...) OPAL_PRINTF(2, 3);

/* What the server sees. `text` may be NULL. An absent rank left without starting MPI, and others
 * wait for it. None of these frees a job or closes a connection. */
void ending_rank_aborted(job_rank *rank, int code, const char *text);
void ending_rank_disconnected(job_rank *rank);
void ending_rank_absent(job_rank *rank);

#endif
