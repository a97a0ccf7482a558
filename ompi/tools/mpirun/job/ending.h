/* How jobs end: what counts as a failure, who is named for it, and with which status. */
#ifndef OMPI_TOOLS_MPIRUN_JOB_ENDING_H
#define OMPI_TOOLS_MPIRUN_JOB_ENDING_H

#include "ompi/tools/mpirun/job/job.h"

/* Why all jobs must end. */
typedef struct job_failure {
    bool begun;
    bool hurried; /* by a signal or the time-out: we wait for no slow reader */
    int signal;   /* that mpirun has received, or 0 */
    int status;
    char *message; /* or NULL */
} job_failure;

extern const job_failure *const failure;

bool ending_has_begun(void);

/* Ends every job. Only the first failure is reported. */
void ending_fail(int status, const char *format, ...) OPAL_PRINTF(2, 3);

/* The same, unless the job is still spawning: then only the spawn fails, and the job may be freed.
 */
void ending_fail_job(job_state *job, int status, const char *format, ...) OPAL_PRINTF(3, 4);

/* Ends every job in a hurry. `receiver` is "mpirun" or names a daemon. */
void ending_interrupt(int signal, const char *receiver);
void ending_time_out(void);

/* A rank has left without starting MPI, and others wait for it. */
void ending_rank_absent(job_rank *rank);

/* --check has found an error, so the status is 1 where it would be 0. */
void ending_note_finding(void);

/* `how` is a sentence that names the host, with no full stop. */
void ending_host_lost(int daemon, int status, const char *how, const char *advice);

/* The messages FAILED, ABORTED, DISCONNECTED, ENDED and ALONE. */
void ending_take_failure(message *in);
void ending_take_abort(message *in);
void ending_take_disconnection(message *in);
void ending_take_end(message *in);
void ending_take_status(message *in);

/* Fixes the message and the status. Ends that we cause from now on are not judged. */
void ending_settle(void);

/* Whether a rank has called MPI_Abort since then, while none had ended. */
bool ending_was_aborted(void);

/* Prints the one message, if there is one. */
void ending_report(void);

/* mpirun's exit status. */
int ending_status(void);

#endif
