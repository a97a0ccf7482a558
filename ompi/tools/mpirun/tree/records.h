/* The records that both mpirun and the daemons know, and their form in a message. */
#ifndef OMPI_TOOLS_MPIRUN_TREE_RECORDS_H
#define OMPI_TOOLS_MPIRUN_TREE_RECORDS_H

#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "ompi/tools/mpirun/placement/plan.h"
#include "ompi/tools/mpirun/tree/message.h"

/* The job of the process that has started "mpirun --serve". It has that one rank. */
enum { OWNERS_JOB = 1 };

enum { STANDARD_OUTPUT, STANDARD_ERROR, OUTPUT_STREAMS };
enum { STDIN_NONE = -1, STDIN_ALL = -2 };

/* How the ranks' standard streams are connected. */
typedef struct stream_setup {
    int terminal[OUTPUT_STREAMS]; /* whether the rank writes to a pty */
    int merged;                   /* whether one stream serves for both */
    int stdin_rank;               /* of the first job */
    enum { INPUT_INHERITED, INPUT_PIPE, INPUT_TERMINAL } input;
    struct winsize window;
} stream_setup;

/* The soft limits that follow mpirun to other hosts. The rest are a login host's own business. */
enum { PASSED_LIMITS = 3 };
extern const int passed_limits[PASSED_LIMITS];

/* What a daemon needs to know of mpirun, for all jobs. It owns its texts. */
typedef struct daemon_setup {
    struct {
        int fault_tolerant, verbose, full_topology, other_prefix;
        mode_t umask;
        rlim_t limits[PASSED_LIMITS];
        stream_setup streams;
    } fixed;
    char *cwd;
    texts environment;
} daemon_setup;

void pack_setup(message *out, const daemon_setup *setup);
void unpack_setup(message *in, daemon_setup *setup);

/* What all ranks of a job have in common. Unpacking makes copies for the caller to free. */
typedef struct job_specification {
    uint64_t id;
    int number; /* for people: 1, then counting the spawns */
    int size, universe_size;
    int origin;    /* the daemon from whose host the environment comes */
    char *parent;  /* the spawner's port in hexadecimal, or NULL */
    char *mapping; /* PMI's process mapping */
    job_plan plan;
} job_specification;

void pack_specification(message *out, const job_specification *job);
void unpack_specification(message *in, job_specification *job);

/* What a daemon knows of a rank, and reports when it matters. */
typedef struct rank_status {
    int round;       /* how many MPI programs it has run, as a script may run several */
    int wait_status; /* once it has ended */
    bool ended;
    bool open;    /* MPI is initialised */
    bool started; /* it has been */
    bool world;   /* through MPI_Init */
    bool alone;   /* it was spawned, and has let go of all other jobs */
    bool aborted;
} rank_status;

void pack_status(message *out, const rank_status *status);
void unpack_status(message *in, rank_status *status);

/* Whether an ended rank has died, or has failed before it started MPI. */
bool rank_has_failed(const rank_status *status);

/* A question about a value that a rank puts. */
typedef struct value_request {
    uint64_t job, slot;
    int32_t owner; /* the rank to wait for, or -1 if the answer is due at once */
    int32_t round; /* of the ranks that ask */
} value_request;

#endif
