/* What each rank of a job is doing, and the report made from those states. mpirun uses this too. */
#ifndef OMPI_DIAGNOSE_PICTURE_H
#define OMPI_DIAGNOSE_PICTURE_H

#include <signal.h>

#include "ompi/diagnose/site.h"

/* Under --get-stack-traces, a thread that gets this sends its stack to mpirun. */
#define OMPI_SAMPLE_SIGNAL (SIGRTMAX - 5)

typedef enum ompi_presence {
    OMPI_SILENT, /* it has not answered */
    OMPI_UNSTARTED,
    OMPI_FINALISED,
    OMPI_EXITED,
    OMPI_BUSY,    /* inside MPI, and may go on by itself */
    OMPI_BLOCKED, /* only a rank in `awaited` can end its wait */
    OMPI_PRESENCES
} ompi_presence;

enum { OMPI_STATE_TEXT = 512, OMPI_STATE_RUNS = 128 };

/* One rank's state. It is sent as raw bytes, between processes of one installation. */
typedef struct ompi_state {
    uint32_t presence;
    uint32_t any;         /* any one rank in `awaited` can end the wait */
    uint64_t collective;  /* equal in all ranks that are in the same collective, or 0 */
    uint64_t fingerprint; /* under --check, it changes whenever the rank advances */
    char doing[OMPI_STATE_TEXT];
    char pattern[OMPI_STATE_TEXT]; /* the same, with peers counted from its own rank */
    char near_miss[OMPI_STATE_TEXT];
    ompi_site site;
    uint32_t outside;       /* it also waits for a process of another job */
    uint32_t behind_record; /* under --replay, the recorded run got further */
    uint32_t run_count;
    struct ompi_rank_run {
        int32_t first, last;
    } awaited[OMPI_STATE_RUNS]; /* ranks of the job; in a collective, all its members */
} ompi_state;

/* Makes unchecked bytes safe to use in a job of this size. */
void ompi_state_tame(ompi_state *state, int size);

/* Whether every rank is blocked, waits for no other job, and waits for some rank that is not in the
 * same collective as itself. */
bool ompi_picture_is_closed(const ompi_state *states, int size);

/* Prints indented lines: who does what, a cycle of waits, and near misses. */
void ompi_picture_print(FILE *out, const ompi_state *states, int size);

#endif
