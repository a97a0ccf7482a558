/* mpirun's command line. */
#ifndef OMPI_TOOLS_MPIRUN_CLI_OPTIONS_H
#define OMPI_TOOLS_MPIRUN_CLI_OPTIONS_H

#include "ompi/tools/mpirun/daemon/job.h"
#include "opal/util/text_file.h"

typedef enum output_tags { TAGS_NONE, TAGS_FULL, TAGS_RANK } output_tags;

typedef struct mpirun_options {
    job_plan plan;      /* a count of 0 is left to the placement */
    bool serve;         /* there is no plan: we spawn for the process that started us */
    bool relay;         /* there is none yet: another launcher has started us for one rank */
    const char *parent; /* the spawner's port, if we are a deputy or its relay */
    const char *bind_to, *map_by, *cpu_list;
    int cpus_per_rank, ranks_per_host;
    bool use_threads;  /* a slot is a hardware thread, not a core */
    int slots;         /* of the hosts that were named, or 0 */
    int universe_size; /* 0 until the placement fills it in */
    int stdin_rank;    /* or -1 */
    int timeout;       /* in seconds, or 0 */
    output_tags tags;
    bool merge_errors, fault_tolerant;
    bool verbose, report_bindings, show_allocation;
} mpirun_options;

extern mpirun_options options;

/* Fills in `options` and puts parameters into the environment, or exits with one line. */
void options_read(char **arguments);

/* Prints a line about the command line, or about a line of an application file, and exits. */
_Noreturn void options_refuse(const char *format, ...) OPAL_PRINTF(1, 2);

/* If set, it takes that line to the mpirun above us, and returns our exit status. */
extern int (*options_messenger)(int status, const char *text);

/* A whole number from `least` up, or else a refusal that names `what`. */
int options_number(const char *what, const char *text, int least);

/* Reads a file that an option names, or else refuses. `kind` is "host" or "application". */
opal_text_file options_read_file(const char *kind, const char *path);

#endif
