/* The launch framework: how mpirun starts a process here, or hands a whole job to a launcher that
 * reaches other hosts. Only mpirun uses it, from its one thread. */
#ifndef OPAL_FRAMEWORK_LAUNCH_H
#define OPAL_FRAMEWORK_LAUNCH_H

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "opal/registry/registry.h"

typedef struct opal_launch_request {
    const char *program; /* a path, not searched for */
    char *const *arguments, *const *environment;
    const char *wdir;      /* or NULL */
    int streams[3];        /* become descriptors 0 to 2; each is that number or above 2 */
    int inherited;         /* a close-on-exec descriptor that stays open, under its number */
    const cpu_set_t *cpus; /* NULL: not bound */
    size_t cpus_bytes;
    const sigset_t *signals; /* the signal mask */
    struct rlimit files;     /* RLIMIT_NOFILE */
} opal_launch_request;

typedef struct opal_handover {
    int size;
    const char *const *hosts; /* of each rank */
    bool oversubscribed;      /* some host has more ranks than slots */
    bool labelled;            /* each line of output should show its rank */
    int stdin_rank;           /* or -1 */
    const char *complaints;   /* a file for the reason, if the launcher fails silently */
} opal_handover;

/* A command line, whose words are followed by NULL. A zeroed one is empty. */
typedef struct opal_command {
    char **words;
    size_t count;
} opal_command;

/* A component provides exactly one of the two operations. */
typedef struct opal_launch_ops {
    /* Starts a child that is killed if the caller dies. Returns its pid, or minus an errno value.
     */
    pid_t (*start)(const opal_launch_request *request);

    /* Writes the start of a command that runs what is added to it once for each rank, unbound, with
     * our environment and a PMI or PMIx server. */
    opal_verdict (*hand_over)(const opal_handover *job, opal_command *command);
} opal_launch_ops;

/* For components. */

/* The parameter launch_agent. */
extern OPAL_API const char *opal_launch_agent;

/* Whether a program can be run. `package` tells the user where it comes from. */
OPAL_API opal_verdict opal_launch_find(const char *program, const char *package);

OPAL_API void opal_command_add(opal_command *command, const char *format, ...) OPAL_PRINTF(2, 3);

#define OPAL_COMMAND_ADD_WORDS(command, ...)                                                       \
    for (const char *const *word_ = (const char *const[]){__VA_ARGS__, NULL}; *word_; word_++)     \
    opal_command_add(command, "%s", *word_)

/* Makes a file that our children can read at `path` until we exit. Returns its descriptor. */
enum { OPAL_LAUNCH_PATH_MAX = 64 };
OPAL_API int opal_launch_file(char path[OPAL_LAUNCH_PATH_MAX]);

#endif
