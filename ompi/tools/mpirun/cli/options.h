/* mpirun's command line. table.h says how to add an option. */
#ifndef OMPI_TOOLS_MPIRUN_CLI_OPTIONS_H
#define OMPI_TOOLS_MPIRUN_CLI_OPTIONS_H

#include "ompi/tools/mpirun/placement/plan.h"
#include "ompi/tools/mpirun/placement/policy.h"

typedef enum output_tags { TAGS_NONE, TAGS_FULL, TAGS_RANK } output_tags;

typedef struct mpirun_options {
    job_plan plan;
    placement_policy placement;
    int universe_size; /* 0 until the placement fills it in */
    bool report_bindings, show_allocation, do_not_launch;

    int timeout; /* in seconds, or 0 */
    bool fault_tolerant, verbose;

    /* stream_options.c */
    int stdin_rank; /* or -1 */
    output_tags tags;
    bool merge_errors;

    /* launch_options.c */
    bool serve;         /* there is no plan: we spawn for the process that started us */
    bool relay;         /* there is none yet: another launcher has started us for one rank */
    const char *parent; /* the spawner's port, if we are a deputy or its relay */
    int literal_words;  /* the next command has so many, whatever they look like */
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

#endif
